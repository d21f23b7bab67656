#include "record/destination.h"

#include "base/embedded.h"
#include "base/keyfile.h"
#include "base/program.h"
#include "base/signer.h"
#include "core/commit.h"
#include "record/seen.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_WITNESS_WAIT_MS 10000

const struct option_spec destination_options[] = {
    {"policy", "FILE", "with --log: the policy that holds the log's key", OPTION_LASTING},
    {"key", "FILE", "the agent's private key; needed with --log", OPTION_LASTING},
    {"witness-wait", "SECONDS", "how long to wait for the seal to be witnessed (default 10)",
     OPTION_LASTING},
    {0},
};

struct destination {
    const char *home;
    const char *origin;
    bool quiet;
    uint64_t witness_wait_ms;
    struct policy *policy;
    struct signer *signer;
    struct log_client *client;
    struct seen seen;
    struct log_receipt receipt;
    /* The tree of the last receipt, if that was for its last leaf. Otherwise of size 0. */
    struct merkle_frontier frontier;
};

typedef enum status attempt_fn(struct destination *destination, const void *argument,
                               struct error *err);

/* Repeats the attempt while the log is down or out of space. */
static enum status repeat(struct destination *destination, attempt_fn *attempt,
                          const void *argument, struct retry retry, struct error *err)
{
    retry_begin(&retry);
    log_client_set_cancel(destination->client, retry_during_request, &retry);
    enum status st;
    while ((st = attempt(destination, argument, err)) == ST_UNAVAILABLE || st == ST_FULL) {
        if (!retry_pause(&retry, err->message)) {
            st = error_recast(err, ST_UNAVAILABLE);
            break;
        }
    }
    log_client_set_cancel(destination->client, NULL, NULL);
    if (st == ST_OK)
        retry_succeeded(&retry);
    return st;
}

static enum status fetch_latest(struct destination *destination, struct buffer *note,
                                struct verified_checkpoint *out, struct error *err)
{
    enum status st =
        log_get(destination->client, "/v1/checkpoints/latest", NOTE_MAX_BYTES, note, err);
    if (st == ST_OK && (st = policy_verify(destination->policy, buffer_view(note), out, err)))
        return error_wrap(err, "the log is not the one that the policy names");
    return st;
}

static enum status observe(struct destination *destination, struct bytes note,
                           const struct verified_checkpoint *checkpoint,
                           const struct tree_head *extends, struct error *err)
{
    if (strcmp(checkpoint->log->origin, destination->origin) != 0)
        return error_set(err, ST_INVALID, "the log %s answers as %s", destination->origin,
                         checkpoint->log->origin);
    return seen_observe(&destination->seen, note, &checkpoint->checkpoint.tree, extends, err);
}

static enum status try_check(struct destination *destination, const void *unused, struct error *err)
{
    (void)unused;
    struct buffer note = {0};
    struct verified_checkpoint latest;
    enum status st = fetch_latest(destination, &note, &latest, err);
    if (st == ST_OK)
        st = observe(destination, buffer_view(&note), &latest, NULL, err);
    buffer_free(&note);
    return st;
}

enum status destination_check(struct destination *destination, const struct retry_policy *policy,
                              struct error *err)
{
    return repeat(destination, try_check, NULL, (struct retry){.policy = policy}, err);
}

bool destination_has_run(struct destination *destination, const char *run)
{
    struct buffer reply = {0};
    struct error ignored;
    enum status st = log_get(destination->client, path_format("/v1/runs/%s?limit=1", run).text,
                             COMMIT_MAX_BYTES, &reply, &ignored);
    buffer_free(&reply);
    return st == ST_OK;
}

/* The proof of a tree's last leaf is the right edge of the tree before that leaf. */
static void frontier_from_receipt(struct merkle_frontier *frontier, const struct receipt *receipt,
                                  const struct hash *leaf, const struct tree_head *tree)
{
    *frontier = (struct merkle_frontier){0};
    if (receipt->index + 1 != tree->size)
        return;
    size_t used = 0;
    for (unsigned level = 0; level < MERKLE_MAX_LEVELS; level++)
        if (receipt->index >> level & 1)
            frontier->peaks[level] = receipt->proof.hashes[used++];
    frontier->size = receipt->index;
    merkle_frontier_add(frontier, leaf, NULL);
}

/* Where nobody else has appended since the last receipt, adding our own commits to that tree gives
 * the new root. That shows consistency without a further request. */
static bool only_we_appended(struct merkle_frontier frontier, const struct commit_batch *batch,
                             const struct tree_head *tree)
{
    if (frontier.size == 0 || frontier.size + batch->count != tree->size)
        return false;
    for (size_t i = 0; i < batch->count; i++)
        merkle_frontier_add(&frontier, &batch->ids[i], NULL);
    struct tree_head expected = merkle_frontier_head(&frontier);
    return hash_equal(&expected.root, &tree->root);
}

static enum status try_append(struct destination *destination, const void *argument,
                              struct error *err)
{
    const struct commit_batch *batch = argument;
    const struct hash *last = &batch->ids[batch->count - 1];
    struct log_receipt *verified = &destination->receipt;
    enum status st = log_append(destination->client, destination->policy,
                                buffer_view(&batch->request), last, verified, err);
    if (st == ST_CONFLICT || st == ST_MALFORMED || st == ST_DENIED) {
        /* A log that has gone back in time refuses in these ways too. */
        struct error history;
        if (try_check(destination, NULL, &history) == ST_INVALID)
            return error_set(err, ST_INVALID, "%s", history.message);
    }
    struct receipt receipt;
    if (st == ST_OK)
        st = receipt_parse(buffer_view(&verified->text), &receipt, err);
    if (st != ST_OK)
        return st;
    const struct tree_head *tree = &verified->under.checkpoint.tree;
    struct tree_head before = merkle_frontier_head(&destination->frontier);
    bool extends = only_we_appended(destination->frontier, batch, tree);
    st = observe(destination, receipt.checkpoint, &verified->under, extends ? &before : NULL, err);
    if (st == ST_OK)
        frontier_from_receipt(&destination->frontier, &receipt, last, tree);
    return st;
}

enum status destination_append(struct destination *destination, const struct commit_batch *batch,
                               struct retry retry, struct error *err)
{
    return repeat(destination, try_append, batch, retry, err);
}

const struct log_receipt *destination_receipt(const struct destination *destination)
{
    return &destination->receipt;
}

static enum status try_find(struct destination *destination, const void *id, struct error *err)
{
    struct log_receipt *verified = &destination->receipt;
    struct receipt receipt;
    enum status st = log_get_receipt(destination->client, destination->policy, id, verified, err);
    if (st == ST_OK)
        st = receipt_parse(buffer_view(&verified->text), &receipt, err);
    return st == ST_OK ? observe(destination, receipt.checkpoint, &verified->under, NULL, err) : st;
}

enum status destination_find(struct destination *destination, const struct hash *id,
                             const struct retry_policy *policy, struct error *err)
{
    return repeat(destination, try_find, id, (struct retry){.policy = policy}, err);
}

static enum status try_witnessed(struct destination *destination, const void *id, struct error *err)
{
    enum status st = try_find(destination, id, err);
    if (st == ST_NOT_FOUND)
        return error_set(err, ST_INVALID,
                         "THE LOG HAS LOST A COMMIT THAT IT ACKNOWLEDGED: sha256:%s",
                         hash_hex(id).text);
    if (st == ST_OK && !destination->receipt.under.witnessed)
        return error_set(err, ST_UNAVAILABLE, "the quorum has not cosigned");
    return st;
}

enum status destination_await_witnesses(struct destination *destination, const struct hash *id,
                                        bool (*give_up)(void), struct error *err)
{
    if (policy_quorum_met(destination->policy, 0) || destination->witness_wait_ms == 0)
        return ST_OK;
    const struct retry_policy policy = {destination->witness_wait_ms, true, give_up};
    enum status st = repeat(destination, try_witnessed, id, (struct retry){.policy = &policy}, err);
    if (st != ST_UNAVAILABLE)
        return st;
    program_say("the seal is not witnessed yet, so for now the run verifies as incomplete "
                "(--witness-wait waits longer)");
    return ST_OK;
}

static enum status open_named(struct destination *destination, const struct options *options,
                              struct error *err)
{
    const char *policy = options_get(options, "policy");
    const char *key = options_get(options, "key");
    if (policy == NULL)
        return error_set(err, ST_USAGE, "--log needs --policy FILE, which holds the log's key");
    if (key == NULL)
        return error_set(err, ST_USAGE,
                         "--log needs --key FILE: make one with `keygen`, and have "
                         "the log's operator grant it");
    enum status st = policy_load(policy, &destination->policy, err);
    if (st == ST_OK)
        st = keyfile_load(key, &destination->signer, err);
    if (st == ST_OK)
        st = log_client_open(options, &destination->client, err);
    return st == ST_OK ? ST_OK : error_recast(err, ST_USAGE);
}

static void print_new_policy(const char *home)
{
    struct path path = path_join(home, EMBEDDED_POLICY);
    struct buffer policy = {0};
    struct error ignored;
    program_say("made a log in %s/" EMBEDDED_FOLDER ". Give an auditor its policy, %s:", home,
                path.text);
    if (file_read(path.text, POLICY_MAX_BYTES, &policy, &ignored) == ST_OK)
        fputs(buffer_str(&policy), stderr);
    buffer_free(&policy);
}

static enum status open_embedded(struct destination *destination, const struct options *options,
                                 struct error *err)
{
    const char *home = destination->home;
    const char *key = options_get(options, "key");
    if (options_given(options, "policy"))
        return error_set(err, ST_USAGE, "--policy needs --log URL; the embedded log has its own");
    if (key != NULL && keyfile_load(key, &destination->signer, err) != ST_OK)
        return error_recast(err, ST_USAGE);
    bool created = false;
    enum status st = embedded_create(home, &created, err);
    if (st == ST_OK && created && !destination->quiet)
        print_new_policy(home);
    if (st == ST_OK)
        st = policy_load(path_join(home, EMBEDDED_POLICY).text, &destination->policy, err);
    if (st == ST_OK && key == NULL)
        st = keyfile_load(path_join(home, EMBEDDED_AGENT_KEY).text, &destination->signer, err);
    return st == ST_OK ? log_client_open_embedded(home, &destination->client, err) : st;
}

static enum status find_origin(struct destination *destination, struct error *err)
{
    const struct policy_log *log = policy_log(destination->policy, 0);
    if (log == NULL)
        return error_set(err, ST_USAGE, "the policy has no `log` line");
    destination->origin = log->origin;
    for (size_t i = 1; (log = policy_log(destination->policy, i)) != NULL; i++) {
        if (strcmp(log->origin, destination->origin) == 0)
            continue;
        if (destination->quiet)
            return error_set(err, ST_USAGE, "this needs a policy that names only one log");
        struct buffer note = {0};
        struct verified_checkpoint latest;
        enum status st = fetch_latest(destination, &note, &latest, err);
        if (st == ST_OK)
            destination->origin = latest.log->origin;
        buffer_free(&note);
        return st;
    }
    return ST_OK;
}

static enum status open_any(const struct options *options, bool quiet, struct destination **out,
                            struct error *err)
{
    *out = NULL;
    if (options_home(options) == NULL)
        return error_set(err, ST_USAGE, "HOME is not set: name the agent's folder with --home DIR");
    struct destination *destination = calloc(1, sizeof *destination);
    if (destination == NULL)
        return error_no_memory(err);
    destination->home = options_home(options);
    destination->quiet = quiet;
    destination->witness_wait_ms = DEFAULT_WITNESS_WAIT_MS;
    enum status st =
        options_thousandths(options, "witness-wait", (struct option_range){0, 86400000},
                            &destination->witness_wait_ms, err);
    if (st == ST_OK)
        st = options_get(options, "log") != NULL ? open_named(destination, options, err)
                                                 : open_embedded(destination, options, err);
    if (st == ST_OK)
        st = find_origin(destination, err);
    if (st != ST_OK) {
        destination_close(destination);
        return st;
    }
    seen_init(&destination->seen, destination->home, destination->policy, destination->origin,
              destination->client);
    *out = destination;
    return ST_OK;
}

enum status destination_open(const struct options *options, struct destination **out,
                             struct error *err)
{
    return open_any(options, false, out, err);
}

enum status destination_open_quietly(const struct options *options, struct destination **out,
                                     struct error *err)
{
    return open_any(options, true, out, err);
}

const char *destination_home(const struct destination *destination)
{
    return destination->home;
}

const char *destination_origin(const struct destination *destination)
{
    return destination->origin;
}

const struct signer *destination_signer(const struct destination *destination)
{
    return destination->signer;
}

struct log_client *destination_client(const struct destination *destination)
{
    return destination->client;
}

void destination_close(struct destination *destination)
{
    if (destination == NULL)
        return;
    seen_close(&destination->seen);
    buffer_free(&destination->receipt.text);
    log_client_close(destination->client);
    signer_free(destination->signer);
    policy_free(destination->policy);
    free(destination);
}
