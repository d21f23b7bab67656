/* Counts one step's attempts of one class, and says when those that are not yet recorded must be.
 *
 * They make one row of evidence, in as many commits as it takes. Anything new about the row is due
 * at once, but for a moment in which more may join it. Mere repeats are due at doubling intervals,
 * so a flood of them makes a few commits however long it lasts. */
#ifndef NIGHTLOG_RUN_TALLY_H
#define NIGHTLOG_RUN_TALLY_H

#include "base/row_merge.h"
#include "core/table.h"
#include "sandbox/events.h"

#define TALLY_MAX_TARGETS 10000
#define TALLY_DELAY_MS 300

struct tally_slot {                 /* One of the targets that the row lists. */
    struct sandbox_attempt attempt; /* The first of the gravest on that target. */
    uint64_t added;                 /* Attempts since the last commit. */
    bool displaces;                 /* The last commit left another target in this slot. */
};

struct tally {
    uint64_t step;
    enum sandbox_class class;
    struct tally_slot slots[ROW_MAX_TARGETS];
    size_t slot_count;
    struct table known; /* Of every target, by its hash. */
    bool capped;        /* There were more targets than TALLY_MAX_TARGETS. */

    struct {               /* As of the last commit. */
        struct hash first; /* The ID of the row's first commit. */
        enum sandbox_outcome outcome;
        size_t slot_count;
        bool capped;
        uint64_t commits;
    } recorded;

    struct {            /* Since then. */
        uint64_t count; /* 0: there is nothing to record. */
        uint64_t unlisted;
        struct sandbox_attempt lead; /* The first of the gravest. */
        /* One for each target that is new, graver or listed, with its count. */
        struct sandbox_attempt *described;
        size_t described_count;
        size_t described_bytes;
        bool has_news; /* More than repeats. */
    } pending;

    uint64_t due_ms; /* UINT64_MAX if nothing is pending. */
    uint64_t repeats_due_ms;
    uint64_t repeat_interval_ms;
};

void tally_init(struct tally *tally, uint64_t step, enum sandbox_class class);
/* Copies what it keeps. Times are by any one clock. False if memory ran out. */
MUST_CHECK bool tally_add(struct tally *tally, const struct sandbox_attempt *attempt,
                          uint64_t now_ms);
/* What was pending is in the commit with this ID. */
void tally_mark_recorded(struct tally *tally, const struct hash *id, uint64_t now_ms);
void tally_free(struct tally *tally);

#endif
