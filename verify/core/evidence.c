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
    dcbor_get_text(body, "class", &out.class);
    dcbor_get_text(body, "outcome", &out.outcome);
    if (reported)
        out.source = bytes_str("reported");
    else
        dcbor_get_text(body, "source", &out.source);
    bool target_ok =
        dcbor_get_text(body, "target", &out.target) || !dcbor_find(body, "target", &value);
    bool step_ok = read_positive(body, "step", &out.step);
    bool count_ok = read_positive(body, "count", &out.count);
    bool is_mild = one_of(out.outcome, mild) != NULL;
    out.malformed = !target_ok || !step_ok || !count_ok || !one_of(out.class, classes) ||
                    !one_of(out.source, sources) || (!is_mild && !one_of(out.outcome, grave));
    out.weight = is_mild && !out.malformed ? EVIDENCE_WARNING : EVIDENCE_FINDING;
    return out;
}

struct evidence evidence_read(const struct commit *commit, bool run_is_reported)
{
    struct bytes inner_kind, inner_body = {0};
    if (bytes_is(commit->kind, "evidence"))
        return read_body(commit->body, run_is_reported);
    if (!bytes_is(commit->kind, "reported") || !dcbor_get_text(commit->body, "kind", &inner_kind) ||
        !bytes_is(inner_kind, "evidence"))
        return (struct evidence){.weight = EVIDENCE_NONE};
    dcbor_find(commit->body, "body", &inner_body);
    return read_body(inner_body, true);
}

bool commit_begins_reported_run(const struct commit *commit)
{
    return commit->seq == 0 && bytes_is(commit->kind, "task") &&
           dcbor_is_true(commit->body, "reported");
}

const char *commit_seal_status(const struct commit *commit)
{
    static const char *const statuses[] = {"done", "failed", "cancelled", "interrupted", NULL};
    struct bytes status = {0};
    dcbor_get_text(commit->body, "status", &status);
    const char *known = one_of(status, statuses);
    return known != NULL ? known : "unknown";
}
