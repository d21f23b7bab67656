/* nightlog-bench append */
#include "base/keyfile.h"
#include "base/log_client.h"
#include "base/signer.h"
#include "bench/tool/commands.h"
#include "bench/tool/driver.h"
#include "bench/tool/util.h"
#include "bench/tool/workload.h"

#include <stdio.h>
#include <stdlib.h>

struct exchange {
    struct buffer request;
    struct hash last;
    size_t reply_at, reply_len; /* In appends.replies. */
};

struct appends {
    struct workload workload;
    struct policy *policy;
    size_t clients, batch, per_client;
    struct exchange *exchanges; /* per_client of them for each client in turn. */
    size_t *answered;           /* For each client. */
    struct buffer replies;
};

static void sign_run(void *context, size_t client)
{
    struct appends *appends = context;
    struct run_writer run = run_begin(&appends->workload, client, UINT64_MAX);
    struct buffer body = {0};
    struct error err;
    for (size_t i = 0; i < appends->per_client; i++) {
        struct exchange *exchange = &appends->exchanges[client * appends->per_client + i];
        buffer_clear(&body);
        run_write(&run, appends->batch, &body);
        exchange->last = run.head;
        buffer_printf(&exchange->request,
                      "POST /v1/commits HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                      "Content-Type: application/cbor-seq\r\nContent-Length: %zu\r\n\r\n",
                      body.len);
        buffer_append(&exchange->request, buffer_view(&body));
        must(buffer_check(&exchange->request, &err), &err);
    }
    buffer_free(&body);
}

static struct exchange *current(const struct appends *appends, size_t client)
{
    return &appends->exchanges[client * appends->per_client + appends->answered[client]];
}

static struct bytes next_request(void *context, size_t client)
{
    const struct appends *appends = context;
    if (appends->answered[client] == appends->per_client)
        return (struct bytes){0};
    return buffer_view(&current(appends, client)->request);
}

static void keep_reply(void *context, size_t client, struct bytes body)
{
    struct appends *appends = context;
    current(appends, client)->reply_at = appends->replies.len;
    current(appends, client)->reply_len = body.len;
    buffer_append(&appends->replies, body);
    appends->answered[client]++;
}

static void check_replies(void *context, size_t client)
{
    const struct appends *appends = context;
    for (size_t i = 0; i < appends->answered[client]; i++) {
        const struct exchange *exchange = &appends->exchanges[client * appends->per_client + i];
        struct bytes reply =
            bytes_of(appends->replies.ptr + exchange->reply_at, exchange->reply_len);
        struct receipt receipt;
        struct verified_checkpoint under;
        struct error err;
        if (appends->policy == NULL) {
            if (!bytes_to_u64(reply, &receipt.index))
                die("a reply is no index: %.*s", BYTES_ARG(reply));
        } else if (receipt_parse(reply, &receipt, &err) != ST_OK ||
                   receipt_verify(&receipt, &exchange->last, appends->policy, &under, &err) !=
                       ST_OK) {
            die("a bad receipt: %s", err.message);
        }
    }
}

static int run_append(const struct options *options)
{
    struct error err;
    struct appends appends = {.workload = {.origin = required_text(options, "origin"),
                                           .prefix = required_text(options, "prefix"),
                                           .blobs = options_switch(options, "blobs")},
                              .clients = required_count(options, "clients"),
                              .batch = required_count(options, "batch")};
    must(keyfile_load(required_text(options, "key"), &appends.workload.signer, &err), &err);
    if (!options_switch(options, "bare-index"))
        must(policy_load(required_text(options, "policy"), &appends.policy, &err), &err);
    appends.per_client = required_count(options, "commits") / appends.clients / appends.batch + 1;
    appends.exchanges = allocate(appends.clients * appends.per_client, sizeof *appends.exchanges);
    appends.answered = allocate(appends.clients, sizeof *appends.answered);
    on_all_cores(appends.clients, sign_run, &appends);

    struct load_result result =
        driver_run(options, &(struct load){next_request, keep_reply, &appends});
    must(buffer_check(&appends.replies, &err), &err);
    on_all_cores(appends.clients, check_replies, &appends);
    driver_print(&result, appends.batch);

    for (size_t i = 0; i < appends.clients * appends.per_client; i++)
        buffer_free(&appends.exchanges[i].request);
    free(appends.exchanges);
    free(appends.answered);
    buffer_free(&appends.replies);
    policy_free(appends.policy);
    signer_free(appends.workload.signer);
    return 0;
}

static const struct option_spec append_options[] = {
    {"key", "FILE", "the writer's key", 0},
    {"origin", "NAME", "the log's origin", 0},
    {"policy", "FILE", "verify every receipt under this policy", 0},
    {"bare-index", NULL, "the server answers with an index, not a receipt", 0},
    {"prefix", "NAME", "how the names of the runs begin", 0},
    {"commits", "N", "how many to sign; the load ends when a client has none left", 0},
    {"batch", "N", "commits in a request", 0},
    {"blobs", NULL, "give each commit a blob of 1 KB", 0},
    {0},
};

const struct command append_command = {
    .name = "append",
    .usage = "--log URL [options]",
    .summary = "Sign commits, time their appends, then verify the receipts",
    .example = "nightlog-bench append --log http://127.0.0.1:6962 --policy log/policy --key k "
               "--origin o --prefix a --clients 64 --batch 1 --commits 50000 --milliseconds 2000",
    .syntax.lists = {append_options, driver_options, log_client_options},
    .run = run_append,
};
