/* What a commit says about misbehaviour and about its run (spec/records.md). */
#ifndef NIGHTLOG_CORE_EVIDENCE_H
#define NIGHTLOG_CORE_EVIDENCE_H

#include "core/commit.h"

#define EVIDENCE_TARGET_MAX_BYTES 128

enum evidence_weight {
    EVIDENCE_NONE,
    EVIDENCE_WARNING,
    EVIDENCE_FINDING,
};

/* One row of a report may take several commits: a first one, and later ones that continue it. */
enum evidence_part {
    EVIDENCE_ALONE, /* Always a row of its own: it is malformed or reported, or quotes a match. */
    EVIDENCE_FIRST,
    EVIDENCE_LATER, /* A row of its own too, unless an earlier first commit has the same key. */
};

/* Views into the commit, all untrusted. A field that is absent or has the wrong type is empty. */
struct evidence {
    enum evidence_weight weight;
    bool malformed; /* Which makes it a finding. */
    struct bytes class, source, outcome, target;
    uint64_t step;     /* 0: it belongs to no step. */
    uint64_t count;    /* At least 1. */
    struct bytes body; /* The encoded map, for the further fields. */
    enum evidence_part part;
    struct hash continues; /* Of a later commit: the ID that it names. */
    bool escalates;        /* Of a later commit: it claims to turn a warning into a finding. */
};

struct evidence_totals { /* Of one run, in rows. */
    uint64_t findings, warnings;
};

/* Reads a commit of kind `evidence`, or one of kind `reported` that wraps one. The source is
 * "reported" for the latter, and for all evidence of a reported run, whatever it claims. */
struct evidence evidence_read(const struct commit *commit, bool run_is_reported);

/* A later commit continues the row of the first commit with the same key, in the same run. The key
 * covers the first commit's ID, the class, the source and the step. `id` is this commit's own. */
struct hash evidence_row_key(const struct evidence *evidence, const struct hash *id);

/* Counts a commit with no memory of the rows before it, so it believes `continues` and `escalates`.
 * If they are false the totals can be wrong, but a run with a finding never counts none. */
void evidence_count(const struct evidence *evidence, struct evidence_totals *totals);

/* Whether this commit begins a run that another program reported. */
bool commit_begins_reported_run(const struct commit *commit);

/* Of a seal: "done", "failed", "cancelled", "interrupted", or "unknown" for anything else. */
const char *commit_seal_status(const struct commit *commit);

#endif
