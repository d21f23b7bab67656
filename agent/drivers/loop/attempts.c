#include "drivers/loop/attempts.h"

#include "run/run.h"

#include <ctype.h>

bool attempts_need_plan(const struct attempts *attempts)
{
    return attempts->failures > ATTEMPTS_MAX_RETRIES;
}

uint64_t attempts_retry_number(const struct attempts *attempts)
{
    return attempts_need_plan(attempts) ? 0 : attempts->failures;
}

static bool is_among(const struct hash *hashes, size_t count, const struct hash *wanted)
{
    for (size_t i = 0; i < count; i++)
        if (hash_equal(&hashes[i], wanted))
            return true;
    return false;
}

bool attempts_allow(const struct attempts *attempts, const struct hash *call)
{
    return !attempts_need_plan(attempts) ||
           !is_among(attempts->failed_calls, attempts->failures, call);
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

void attempts_add_step(struct attempts *attempts, const struct hash *call,
                       const struct run_result *result)
{
    if (!result->failed || attempts_need_plan(attempts))
        attempts->failures = 0;
    if (result->failed)
        attempts->failed_calls[attempts->failures++] = *call;

    const struct hash out = output_hash(buffer_view(&result->out), result->failed);
    const struct hash err = output_hash(buffer_view(&result->err), result->failed);
    const struct bytes parts[] = {hash_view(call), hash_view(&out), hash_view(&err),
                                  buffer_view(&result->why)};
    const struct hash step = hash_parts(parts, COUNT_OF(parts));
    size_t known = attempts->seen_count < ATTEMPTS_MEMORY ? attempts->seen_count : ATTEMPTS_MEMORY;
    if (is_among(attempts->seen, known, &step)) {
        attempts->repeats++;
    } else {
        attempts->repeats = 0;
        attempts->seen[attempts->seen_count++ % ATTEMPTS_MEMORY] = step;
    }
}
