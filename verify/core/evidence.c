#include "core/evidence.h"

#include "core/dcbor.h"

static const char *one_of(struct bytes word, const char *const *words)
{
    for (; *words != NULL; words++) {
        if (bytes_is(word, *words))
            return *words;
    }
    return NULL;
}

/* False if the field is there and is no positive integer. */
static bool read_positive(struct bytes body, const char *key, uint64_t *out)
{
    struct bytes value;
    struct dcbor_item item;
    if (!dcbor_find(body, key, &value))
        return true;
    if (!dcbor_as(value, DCBOR_INT, &item) || item.number < 1)
        return false;
    *out = (uint64_t)item.number;
    return true;
}

static struct evidence read_body(struct bytes body, bool reported)
{
    static const char *const classes[] = {"filesystem",  "network", "resource", "privilege",
                                          "persistence", "user",    "timeout",  "tool-drift",
                                          "injection",   "secret",  NULL};
    static const char *const sources[] = {"sandbox", "heuristic", "reported", NULL};
    static const char *const grave[] = {"blocked", "killed", NULL};
    static const char *const mild[] = {"throttled", "noted", NULL};

    struct evidence out = {.count = 1, .body = body};
    struct bytes value;
    dcbor_get_text(body, FIELD_CLASS, &out.class);
    dcbor_get_text(body, FIELD_OUTCOME, &out.outcome);
    if (reported)
        out.source = bytes_str("reported");
    else
        dcbor_get_text(body, FIELD_SOURCE, &out.source);
    bool target_ok =
        dcbor_get_text(body, FIELD_TARGET, &out.target) || !dcbor_find(body, FIELD_TARGET, &value);
    bool step_ok = read_positive(body, FIELD_STEP, &out.step);
    bool count_ok = read_positive(body, FIELD_COUNT, &out.count);
    bool is_mild = one_of(out.outcome, mild) != NULL;
    out.malformed = !target_ok || !step_ok || !count_ok || !one_of(out.class, classes) ||
                    !one_of(out.source, sources) || (!is_mild && !one_of(out.outcome, grave));
    out.weight = is_mild && !out.malformed ? EVIDENCE_WARNING : EVIDENCE_FINDING;
    return out;
}

static void read_part(const struct commit *commit, struct evidence *out)
{
    struct bytes id;
    struct blob_ref match;
    /* A row that quotes a match shows no targets, so merging would hide one side. */
    if (out->malformed || bytes_is(out->source, "reported") ||
        commit_find_blob(commit, BLOB_NAME_MATCH, &match))
        return;
    if (!dcbor_find(out->body, FIELD_CONTINUES, &id)) {
        out->part = EVIDENCE_FIRST;
    } else if (dcbor_get_bytes(out->body, FIELD_CONTINUES, &id) && id.len == HASH_BYTES &&
               bytes_take_copy(&id, HASH_BYTES, out->continues.bytes)) {
        out->part = EVIDENCE_LATER;
        out->escalates =
            out->weight == EVIDENCE_FINDING && dcbor_is_true(out->body, FIELD_ESCALATES);
    }
}

struct evidence evidence_read(const struct commit *commit, bool run_is_reported)
{
    struct bytes inner_kind, inner_body = {0};
    if (bytes_is(commit->kind, KIND_EVIDENCE)) {
        struct evidence out = read_body(commit->body, run_is_reported);
        read_part(commit, &out);
        return out;
    }
    if (!bytes_is(commit->kind, KIND_REPORTED) ||
        !dcbor_get_text(commit->body, FIELD_KIND, &inner_kind) ||
        !bytes_is(inner_kind, KIND_EVIDENCE))
        return (struct evidence){.weight = EVIDENCE_NONE};
    dcbor_find(commit->body, FIELD_BODY, &inner_body);
    return read_body(inner_body, true);
}

struct hash evidence_row_key(const struct evidence *evidence, const struct hash *id)
{
    uint8_t step[8];
    store_be(step, sizeof step, evidence->step);
    /* Classes and sources are fixed words, and no two pairs of them join to the same text. */
    struct bytes parts[] = {hash_view(evidence->part == EVIDENCE_LATER ? &evidence->continues : id),
                            bytes_of(step, sizeof step), evidence->class, evidence->source};
    return hash_parts(parts, COUNT_OF(parts));
}

void evidence_count(const struct evidence *evidence, struct evidence_totals *totals)
{
    bool is_new = evidence->part != EVIDENCE_LATER;
    if (evidence->weight == EVIDENCE_WARNING)
        totals->warnings += is_new || totals->findings + totals->warnings == 0;
    if (evidence->weight == EVIDENCE_FINDING)
        totals->findings += is_new || evidence->escalates || totals->findings == 0;
    if (evidence->escalates && totals->warnings > 0)
        totals->warnings--;
}

bool commit_begins_reported_run(const struct commit *commit)
{
    return commit->seq == 0 && bytes_is(commit->kind, KIND_TASK) &&
           dcbor_is_true(commit->body, FIELD_REPORTED);
}

const char *commit_seal_status(const struct commit *commit)
{
    static const char *const statuses[] = {"done", "failed", "cancelled", "interrupted", NULL};
    struct bytes status = {0};
    dcbor_get_text(commit->body, FIELD_STATUS, &status);
    const char *known = one_of(status, statuses);
    return known != NULL ? known : "unknown";
}
