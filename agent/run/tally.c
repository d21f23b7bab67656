#include "run/tally.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define FIRST_REPEAT_INTERVAL_MS 1000
#define MAX_DESCRIBED_BYTES (512 * 1024) /* Of one commit, so that its blob always fits. */

struct known_target {
    enum sandbox_outcome outcome; /* The gravest. */
    /* It is pending.described[index] while `commit` is the number of the next commit. */
    uint64_t commit;
    size_t index;
};

void tally_init(struct tally *tally, uint64_t step, enum sandbox_class class)
{
    *tally = (struct tally){
        .step = step,
        .class = class,
        .known.value_size = sizeof(struct known_target),
        .due_ms = UINT64_MAX,
        .repeats_due_ms = UINT64_MAX,
        .repeat_interval_ms = FIRST_REPEAT_INTERVAL_MS,
    };
}

static bool replace(struct sandbox_attempt *owned, const struct sandbox_attempt *attempt)
{
    struct sandbox_attempt copy;
    if (!attempt_copy(&copy, attempt))
        return false;
    attempt_free(owned);
    *owned = copy;
    return true;
}

/* The slot that the target has or can have, or NULL. In a full list, the last of the milder ones
 * gives way. A slot that the target is new to comes back with no attempt. */
static struct tally_slot *claim_slot(struct tally *tally, const struct sandbox_attempt *attempt)
{
    struct tally_slot *milder = NULL;
    struct tally_slot *end = tally->slots + tally->slot_count;
    for (struct tally_slot *slot = tally->slots; slot < end; slot++) {
        if (slot->attempt.target != NULL && strcmp(slot->attempt.target, attempt->target) == 0)
            return slot;
        if (slot->attempt.outcome < attempt->outcome)
            milder = slot;
    }
    if (tally->slot_count < ROW_MAX_TARGETS)
        return &tally->slots[tally->slot_count++];
    if (milder == NULL)
        return NULL;
    tally->pending.unlisted += milder->added;
    attempt_free(&milder->attempt);
    bool was_recorded = milder < tally->slots + tally->recorded.slot_count;
    if (!was_recorded) { /* Then the list can stay in the order of the attempts. */
        memmove(milder, milder + 1, (size_t)(end - milder - 1) * sizeof *milder);
        milder = end - 1;
    }
    *milder = (struct tally_slot){.displaces = was_recorded};
    return milder;
}

static bool describe(struct tally *tally, struct known_target *known,
                     const struct sandbox_attempt *attempt)
{
    uint64_t count = attempt->count;
    if (known->commit == tally->recorded.commits + 1) {
        struct sandbox_attempt *earlier = &tally->pending.described[known->index];
        count += earlier->count;
        bool kept = attempt->outcome <= earlier->outcome || replace(earlier, attempt);
        earlier->count = count;
        return kept;
    }
    size_t index = tally->pending.described_count;
    if ((index & (index - 1)) == 0) { /* Doubles at each power of two. */
        void *grown = reallocarray(tally->pending.described, 2 * index + 1, sizeof *attempt);
        if (grown == NULL)
            return false;
        tally->pending.described = grown;
    }
    if (!attempt_copy(&tally->pending.described[index], attempt))
        return false;
    known->commit = tally->recorded.commits + 1;
    known->index = tally->pending.described_count++;
    tally->pending.described_bytes +=
        strlen(attempt->target) + strlen(attempt->program) + strlen(attempt->detail);
    return true;
}

bool tally_add(struct tally *tally, const struct sandbox_attempt *attempt, uint64_t now_ms)
{
    if ((tally->pending.count == 0 || attempt->outcome > tally->pending.lead.outcome) &&
        !replace(&tally->pending.lead, attempt))
        return false;
    tally->pending.count += attempt->count;
    struct tally_slot *slot = claim_slot(tally, attempt);
    *(slot != NULL ? &slot->added : &tally->pending.unlisted) += attempt->count;
    bool news =
        slot != NULL && (slot->attempt.target == NULL || attempt->outcome > slot->attempt.outcome);
    if (news && !replace(&slot->attempt, attempt))
        return false;

    struct hash key = hash_bytes(bytes_str(attempt->target));
    struct known_target *known = table_find(&tally->known, &key);
    if (known == NULL && (slot != NULL || tally->known.count < TALLY_MAX_TARGETS)) {
        if ((known = table_put(&tally->known, &key)) == NULL)
            return false;
        news = true;
    }
    if (known == NULL) {
        news = !tally->capped;
        tally->capped = true;
    } else {
        news |= attempt->outcome > known->outcome;
        known->outcome = MAX(known->outcome, attempt->outcome);
        bool described = known->commit == tally->recorded.commits + 1;
        if ((news || slot != NULL || described) && !describe(tally, known, attempt))
            return false;
    }

    tally->pending.has_news |= news;
    tally->due_ms = MIN(tally->due_ms, news ? now_ms + TALLY_DELAY_MS : tally->repeats_due_ms);
    if (tally->pending.described_bytes > MAX_DESCRIBED_BYTES)
        tally->due_ms = now_ms;
    return true;
}

static void clear_pending(struct tally *tally)
{
    for (size_t i = 0; i < tally->pending.described_count; i++)
        attempt_free(&tally->pending.described[i]);
    free(tally->pending.described);
    attempt_free(&tally->pending.lead);
    memset(&tally->pending, 0, sizeof tally->pending);
}

void tally_mark_recorded(struct tally *tally, const struct hash *id, uint64_t now_ms)
{
    if (tally->recorded.commits == 0)
        tally->recorded.first = *id;

    tally->recorded.outcome = MAX(tally->recorded.outcome, tally->pending.lead.outcome);
    tally->recorded.slot_count = tally->slot_count;
    tally->recorded.capped = tally->capped;
    tally->recorded.commits++;
    for (size_t i = 0; i < tally->slot_count; i++) {
        tally->slots[i].added = 0;
        tally->slots[i].displaces = false;
    }
    if (!tally->pending.has_news)
        tally->repeat_interval_ms *= 2;
    tally->repeats_due_ms = now_ms + tally->repeat_interval_ms;
    tally->due_ms = UINT64_MAX;
    clear_pending(tally);
}

void tally_free(struct tally *tally)
{
    clear_pending(tally);
    for (size_t i = 0; i < tally->slot_count; i++)
        attempt_free(&tally->slots[i].attempt);
    table_free(&tally->known);
}
