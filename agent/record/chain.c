#include "record/chain.h"

#include "base/fields.h"
#include "core/dcbor.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name;
    size_t offset;
} counters[] = {
    {"commits", offsetof(struct chain, commits)},
    {"steps", offsetof(struct chain, steps)},
    {"results", offsetof(struct chain, results)},
    {"retries", offsetof(struct chain, retries)},
    {"findings", offsetof(struct chain, findings)},
    {"warnings", offsetof(struct chain, warnings)},
    {"prompt_tokens", offsetof(struct chain, prompt_tokens)},
    {"completion_tokens", offsetof(struct chain, completion_tokens)},
};

/* A model's server chooses these numbers, so the sum stops at the largest that a body can hold. */
static void add_tokens(uint64_t *total, struct bytes body, const char *key)
{
    int64_t count = 0;
    if (dcbor_get_int(body, key, &count) && count > 0)
        *total += (uint64_t)count;
    if (*total > DCBOR_MAX_INT)
        *total = DCBOR_MAX_INT;
}

static bool is_next(const struct chain *chain, const struct commit *commit)
{
    if (chain->sealed || commit->seq != chain->commits)
        return false;
    if (commit->seq == 0)
        return true;
    if (commit->parent_count == 0)
        return false;
    struct hash previous = commit_parent(commit, 0);
    return hash_equal(&previous, &chain->head);
}

enum status chain_extend(struct chain *chain, const struct commit *commit, struct error *err)
{
    if (!is_next(chain, commit))
        return error_set(err, ST_MALFORMED, "commit %" PRIu64 " does not continue the run",
                         commit->seq);
    if (commit->seq == 0) {
        struct bytes names;
        chain->reported = commit_begins_reported_run(commit);
        chain->has_secrets = dcbor_find(commit->body, "secrets", &names);
    }
    enum evidence_weight weight = evidence_read(commit, chain->reported).weight;
    chain->commits++;
    chain->head = commit->id;
    chain->sealed = bytes_is(commit->kind, "seal");
    chain->steps += bytes_is(commit->kind, "step");
    chain->results += bytes_is(commit->kind, "result");
    chain->retries += bytes_is(commit->kind, "retry");
    chain->findings += weight == EVIDENCE_FINDING;
    chain->warnings += weight == EVIDENCE_WARNING;
    if (bytes_is(commit->kind, "plan")) {
        add_tokens(&chain->prompt_tokens, commit->body, "prompt_tokens");
        add_tokens(&chain->completion_tokens, commit->body, "completion_tokens");
    }
    return ST_OK;
}

void chain_encode(const struct chain *chain, struct buffer *out)
{
    struct fields map = {0};
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        int64_t value;
        memcpy(&value, (const char *)chain + counters[i].offset, sizeof value);
        fields_int(&map, counters[i].name, value);
    }
    fields_bytes(&map, "head", hash_view(&chain->head));
    fields_bool(&map, "reported", chain->reported);
    fields_bool(&map, "has_secrets", chain->has_secrets);
    fields_bool(&map, "sealed", chain->sealed);
    fields_finish(&map, out);
}

bool chain_decode(struct bytes map, struct chain *out)
{
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        int64_t value;
        if (!dcbor_get_int(map, counters[i].name, &value) || value < 0)
            return false;
        memcpy((char *)out + counters[i].offset, &value, sizeof value);
    }
    out->reported = dcbor_is_true(map, "reported");
    out->has_secrets = dcbor_is_true(map, "has_secrets");
    out->sealed = dcbor_is_true(map, "sealed");
    struct bytes head;
    return dcbor_get_bytes(map, "head", &head) && head.len == HASH_BYTES &&
           bytes_take_copy(&head, HASH_BYTES, out->head.bytes);
}
