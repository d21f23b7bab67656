/* Where a run's chain of commits stands, and its totals so far. */
#ifndef NIGHTLOG_RECORD_CHAIN_H
#define NIGHTLOG_RECORD_CHAIN_H

#include "core/evidence.h"

struct chain { /* Starts as {0}. */
    uint64_t commits;
    struct hash head; /* The last commit's ID. */
    bool reported;
    bool has_secrets; /* Its steps were given some. */
    bool sealed;
    uint64_t steps;
    uint64_t results;
    /* The sum of the numbers of the steps with no result. If there is just one, this names it. */
    uint64_t unfinished_sum;
    uint64_t in_background; /* Steps whose processes ran on, and have not been seen to end. */
    uint64_t retries;
    uint64_t findings; /* These two count rows, and a row may take several commits. */
    uint64_t warnings;
    uint64_t prompt_tokens;
    uint64_t completion_tokens;
};

/* ST_MALFORMED, with nothing changed, unless this is the chain's next commit. */
MUST_CHECK enum status chain_extend(struct chain *chain, const struct commit *commit,
                                    struct error *err);

/* As a CBOR map. */
void chain_encode(const struct chain *chain, struct buffer *out);
MUST_CHECK bool chain_decode(struct bytes map, struct chain *out);

#endif
