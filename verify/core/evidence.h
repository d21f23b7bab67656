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

/* Views into the commit, all untrusted. A field that is absent or has the wrong type is empty. */
struct evidence {
    enum evidence_weight weight;
    bool malformed; /* Which makes it a finding. */
    struct bytes class, source, outcome, target;
    uint64_t step;     /* 0: it belongs to no step. */
    uint64_t count;    /* At least 1. */
    struct bytes body; /* The encoded map, for the further fields. */
};

/* Reads a commit of kind `evidence`, or one of kind `reported` that wraps one. The source is
 * "reported" for the latter, and for all evidence of a reported run, whatever it claims. */
struct evidence evidence_read(const struct commit *commit, bool run_is_reported);

/* Whether this commit begins a run that another program reported. */
bool commit_begins_reported_run(const struct commit *commit);

/* Of a seal: "done", "failed", "cancelled", "interrupted", or "unknown" for anything else. */
const char *commit_seal_status(const struct commit *commit);

#endif
