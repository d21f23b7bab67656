#include "drivers/loop/streak.h"

#include "run/run.h"

#include <ctype.h>

bool streak_needs_plan(const struct streak *streak)
{
    return streak->failures > STREAK_MAX_RETRIES;
}

uint64_t streak_attempt(const struct streak *streak)
{
    return streak_needs_plan(streak) ? 0 : streak->failures;
}

static bool is_among(const struct hash *hashes, size_t count, const struct hash *wanted)
{
    for (size_t i = 0; i < count; i++)
        if (hash_equal(&hashes[i], wanted))
            return true;
    return false;
}

bool streak_allows(const struct streak *streak, const struct hash *call)
{
    return !streak_needs_plan(streak) || !is_among(streak->failed_calls, streak->failures, call);
}

/* A failure that differs only in its times and process IDs is the same failure. */
static struct hash output_hash(struct bytes output, bool failed)
{
    struct buffer kept = {0};
    for (size_t i = 0; failed && i < output.len; i++)
        if (!isdigit(output.ptr[i]))
            buffer_append_be(&kept, 1, output.ptr[i]);
    struct hash hash = hash_bytes(failed && !kept.failed ? buffer_view(&kept) : output);
    buffer_free(&kept);
    return hash;
}

void streak_add_step(struct streak *streak, const struct hash *call,
                     const struct run_result *result)
{
    if (!result->failed || streak_needs_plan(streak))
        streak->failures = 0;
    if (result->failed)
        streak->failed_calls[streak->failures++] = *call;

    const struct hash out = output_hash(buffer_view(&result->out), result->failed);
    const struct hash err = output_hash(buffer_view(&result->err), result->failed);
    const struct bytes parts[] = {hash_view(call), hash_view(&out), hash_view(&err),
                                  buffer_view(&result->why)};
    const struct hash step = hash_parts(parts, COUNT_OF(parts));
    size_t known = streak->seen_count < STREAK_MEMORY ? streak->seen_count : STREAK_MEMORY;
    if (is_among(streak->seen, known, &step)) {
        streak->repeats++;
    } else {
        streak->repeats = 0;
        streak->seen[streak->seen_count++ % STREAK_MEMORY] = step;
    }
}
