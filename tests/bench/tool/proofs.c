/* nightlog-bench proofs */
#include "base/keyfile.h"
#include "base/log_client.h"
#include "base/tile.h"
#include "bench/tool/commands.h"
#include "bench/tool/driver.h"
#include "bench/tool/util.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#define KEEP_ONE_IN 256

struct question {
    uint64_t index;
    char text[128];
};

struct proofs {
    struct tree_head tree;
    uint64_t random, replies;
    struct question *questions; /* For each client. */
    struct buffer kept;         /* Index, length, reply. */
};

static struct bytes ask(void *context, size_t client)
{
    struct proofs *proofs = context;
    struct question *question = &proofs->questions[client];
    question->index = random_next(&proofs->random) % proofs->tree.size;
    snprintf(question->text, sizeof question->text,
             "GET /v1/proof/inclusion?index=%" PRIu64 "&size=%" PRIu64
             " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
             question->index, proofs->tree.size);
    return bytes_str(question->text);
}

static void keep_some(void *context, size_t client, struct bytes body)
{
    struct proofs *proofs = context;
    if (proofs->replies++ % KEEP_ONE_IN != 0)
        return;
    buffer_append_be(&proofs->kept, 8, proofs->questions[client].index);
    buffer_append_be(&proofs->kept, 8, body.len);
    buffer_append(&proofs->kept, body);
}

static struct hash fetch_leaf(struct log_client *client, uint64_t index, uint64_t size)
{
    struct tile tile = {0, index / TILE_WIDTH, tile_width(0, index / TILE_WIDTH, size)};
    struct buffer hashes = {0};
    struct error err;
    must(log_get(client, tile_path(&tile).text, TILE_WIDTH * HASH_BYTES, &hashes, &err), &err);
    struct bytes rest = buffer_view(&hashes), before;
    struct hash leaf;
    if (!bytes_take(&rest, index % TILE_WIDTH * HASH_BYTES, &before) ||
        !bytes_take_copy(&rest, HASH_BYTES, leaf.bytes))
        die("a tile is too short");
    buffer_free(&hashes);
    return leaf;
}

static void parse_proof(struct bytes reply, struct merkle_proof *out)
{
    json_t *object = json_loadb((const char *)reply.ptr, reply.len, 0, NULL);
    const json_t *hashes = json_object_get(object, "hashes");
    for (out->count = 0; out->count < json_array_size(hashes); out->count++) {
        const char *text = json_string_value(json_array_get(hashes, out->count));
        if (out->count == MERKLE_MAX_PROOF || text == NULL ||
            !hash_parse_base64(bytes_str(text), &out->hashes[out->count]))
            die("a reply is no proof: %.*s", BYTES_ARG(reply));
    }
    json_decref(object);
}

static void check_kept(const struct proofs *proofs, struct log_client *client)
{
    struct error err;
    must(buffer_check(&proofs->kept, &err), &err);
    struct bytes rest = buffer_view(&proofs->kept), reply;
    for (uint64_t index, length; bytes_take_be(&rest, 8, &index) &&
                                 bytes_take_be(&rest, 8, &length) &&
                                 bytes_take(&rest, length, &reply);) {
        struct merkle_proof proof;
        struct hash leaf = fetch_leaf(client, index, proofs->tree.size);
        parse_proof(reply, &proof);
        must(merkle_verify_inclusion(&leaf, index, &proofs->tree, &proof, &err), &err);
    }
}

static struct tree_head fetch_tree(struct log_client *client, const char *policy_path)
{
    struct policy *policy;
    struct buffer note = {0};
    struct verified_checkpoint verified;
    struct error err;
    must(policy_load(policy_path, &policy, &err), &err);
    must(log_get(client, "/checkpoint", NOTE_MAX_BYTES, &note, &err), &err);
    must(policy_verify(policy, buffer_view(&note), &verified, &err), &err);
    buffer_free(&note);
    policy_free(policy);
    return verified.checkpoint.tree;
}

static int run_proofs(const struct options *options)
{
    struct proofs proofs = {
        .questions = allocate(required_count(options, "clients"), sizeof *proofs.questions)};
    struct log_client *client = NULL;
    struct error err;
    randombytes_buf(&proofs.random, sizeof proofs.random);
    if (options_given(options, "policy")) {
        must(log_client_open(options, &client, &err), &err);
        proofs.tree = fetch_tree(client, options_get(options, "policy"));
    } else {
        proofs.tree.size = required_count(options, "size");
    }
    struct load_result result = driver_run(options, &(struct load){ask, keep_some, &proofs});
    if (client != NULL)
        check_kept(&proofs, client);
    driver_print(&result, 1);
    log_client_close(client);
    buffer_free(&proofs.kept);
    free(proofs.questions);
    return 0;
}

static const struct option_spec proofs_options[] = {
    {"policy", "FILE", "verify the checkpoint, and one proof in 256, under this policy", 0},
    {"size", "N", "for a server that is no log: the size to put in the requests", 0},
    {0},
};

const struct command proofs_command = {
    .name = "proofs",
    .usage = "--log URL (--policy FILE | --size N) [options]",
    .summary = "Time requests for the inclusion proofs of random entries",
    .example = "nightlog-bench proofs --log http://127.0.0.1:6962 --policy log/policy "
               "--clients 64 --milliseconds 2000",
    .syntax.lists = {proofs_options, driver_options, log_client_options},
    .run = run_proofs,
};
