#include "record/chain.h"

#include "base/fields.h"
#include "core/dcbor.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name;
    size_t offset;
    bool in_version_1;
} counters[] = {
    {"commits", offsetof(struct chain, commits), true},
    {"steps", offsetof(struct chain, steps), true},
    {"results", offsetof(struct chain, results), true},
    {"retries", offsetof(struct chain, retries), true},
    {"findings", offsetof(struct chain, findings), true},
    {"warnings", offsetof(struct chain, warnings), true},
    {"prompt_tokens", offsetof(struct chain, prompt_tokens), true},
    {"completion_tokens", offsetof(struct chain, completion_tokens), true},
    {"unfinished_sum", offsetof(struct chain, unfinished_sum), false},
    {"in_background", offsetof(struct chain, in_background), false},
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

static void track_steps(struct chain *chain, const struct commit *commit)
{
    int64_t step = 0;
    struct bytes value;
    if (!dcbor_get_int(commit->body, FIELD_STEP, &step) || step < 0)
        step = 0;
    if (bytes_is(commit->kind, KIND_STEP)) {
        chain->steps++;
        chain->unfinished_sum += (uint64_t)step;
    } else if (bytes_is(commit->kind, KIND_RESULT)) {
        chain->results++;
        chain->unfinished_sum -= (uint64_t)step;
        chain->in_background += dcbor_find(commit->body, FIELD_BACKGROUND, &value);
    } else if (bytes_is(commit->kind, KIND_BACKGROUND) && chain->in_background > 0) {
        chain->in_background--;
    }
    if (chain->unfinished_sum > DCBOR_MAX_INT)
        chain->unfinished_sum = 0;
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
        chain->has_secrets = dcbor_find(commit->body, FIELD_SECRETS, &names);
    }
    struct evidence evidence = evidence_read(commit, chain->reported);
    struct evidence_totals totals = {chain->findings, chain->warnings};
    evidence_count(&evidence, &totals);
    chain->commits++;
    chain->head = commit->id;
    chain->sealed = bytes_is(commit->kind, KIND_SEAL);
    track_steps(chain, commit);
    chain->retries += bytes_is(commit->kind, KIND_RETRY);
    chain->findings = totals.findings;
    chain->warnings = totals.warnings;
    if (bytes_is(commit->kind, KIND_PLAN)) {
        add_tokens(&chain->prompt_tokens, commit->body, FIELD_PROMPT_TOKENS);
        add_tokens(&chain->completion_tokens, commit->body, FIELD_COMPLETION_TOKENS);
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
        int64_t value = 0;
        if ((!dcbor_get_int(map, counters[i].name, &value) && counters[i].in_version_1) ||
            value < 0)
            return false;
        memcpy((char *)out + counters[i].offset, &value, sizeof value);
    }
    if (out->unfinished_sum == 0 && out->steps > out->results)
        out->unfinished_sum = out->steps; /* Version 1: steps ran one after another. */
    out->reported = dcbor_is_true(map, "reported");
    out->has_secrets = dcbor_is_true(map, "has_secrets");
    out->sealed = dcbor_is_true(map, "sealed");
    struct bytes head;
    return dcbor_get_bytes(map, "head", &head) && head.len == HASH_BYTES &&
           bytes_take_copy(&head, HASH_BYTES, out->head.bytes);
}
