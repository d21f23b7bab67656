#include "record/retry.h"

#include "base/clock.h"
#include "base/program.h"

#include <inttypes.h>

#define LONGEST_PAUSE_MS 1000
#define SLOW_REPLY_MS 5000
#define REMINDER_MS (10 * 60 * 1000)

void retry_begin(struct retry *retry)
{
    retry->began_ms = clock_steady_ms();
    retry->said_ms = 0;
    retry->pause_ms = RETRY_POLL_MS;
}

bool retry_is_over(const struct retry *retry)
{
    return clock_steady_ms() - retry->began_ms >= retry->policy->ms ||
           (retry->policy->give_up != NULL && retry->policy->give_up()) ||
           (retry->stopped != NULL && retry->stopped(retry->context));
}

void retry_announce(struct retry *retry, const char *cause)
{
    if (retry->on_outage != NULL)
        retry->on_outage(retry->context, cause);
    uint64_t now_ms = clock_steady_ms();
    if (retry->policy->silent || (retry->said_ms != 0 && now_ms - retry->said_ms < REMINDER_MS))
        return;
    program_say("waiting for the log: %s", cause);
    retry->said_ms = now_ms;
}

bool retry_pause(struct retry *retry, const char *cause)
{
    /* One failure is no outage: an idle connection or the embedded daemon may have closed. */
    if (retry->pause_ms > RETRY_POLL_MS)
        retry_announce(retry, cause);
    for (uint64_t slept_ms = 0; slept_ms < retry->pause_ms; slept_ms += RETRY_POLL_MS) {
        if (retry_is_over(retry))
            return false;
        clock_sleep_ms(RETRY_POLL_MS);
    }
    if (retry->pause_ms < LONGEST_PAUSE_MS)
        retry->pause_ms *= 2;
    return !retry_is_over(retry);
}

bool retry_during_request(void *context)
{
    struct retry *retry = context;
    /* After a failed attempt the cause is known, and has been announced. */
    if (clock_steady_ms() - retry->began_ms >= SLOW_REPLY_MS &&
        retry->pause_ms <= 2 * RETRY_POLL_MS)
        retry_announce(retry, "it does not answer");
    return retry_is_over(retry);
}

void retry_succeeded(const struct retry *retry)
{
    if (retry->said_ms != 0)
        program_say("the log is back after %" PRIu64 " s; carrying on",
                    (clock_steady_ms() - retry->began_ms) / 1000);
}
