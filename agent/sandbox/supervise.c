#include "sandbox/supervise.h"

#include "base/clock.h"
#include "sandbox/limits/census.h"

#include <errno.h>
#include <sys/param.h>

#define START_MS 30000
/* Helpers that end with their parent, and servers that were just told to, are not leftovers. They
 * get the first of these to go, and up to the second while some process is at work. */
#define LINGER_MS 250
#define BUSY_LINGER_MS 2000
#define LINGER_POLL_MS 25
#define STOP_MS 3000 /* For the tracer to record why it kills the step. */
#define IDLE_MS 1000

struct supervision {
    struct tracer *tracer;
    struct meter *meter;
    enum tracer_phase phase;
    enum tracer_stop stop;
    uint64_t phase_began_ms;
    uint64_t deadline_ms;
    struct error failure;
};

static void stop(struct supervision *run, enum tracer_stop reason)
{
    if (run->phase != TRACER_STARTING)
        meter_read_cpu(run->meter);
    run->stop = reason;
    run->deadline_ms = reason == STOP_NOW ? UINT64_MAX : clock_steady_ms() + STOP_MS;
    tracer_stop(run->tracer, reason);
}

static void follow_phase(struct supervision *run)
{
    enum tracer_phase phase = tracer_phase(run->tracer);
    if (phase == run->phase)
        return;
    run->phase = phase;
    run->phase_began_ms = clock_steady_ms();
    if (run->stop == STOP_NONE)
        run->deadline_ms =
            run->phase_began_ms +
            (phase == TRACER_RUNNING ? run->meter->settings->limits.timeout_ms : LINGER_MS);
}

static void on_deadline(struct supervision *run, uint64_t now)
{
    if (run->stop != STOP_NONE) {
        stop(run, STOP_NOW);
    } else if (run->phase == TRACER_STARTING) {
        error_format(&run->failure, ST_UNAVAILABLE, "the sandbox did not start within %d seconds",
                     START_MS / 1000);
        stop(run, STOP_NOW);
    } else if (run->phase == TRACER_RUNNING) {
        stop(run, STOP_TIMEOUT);
    } else if (now < run->phase_began_ms + BUSY_LINGER_MS &&
               census_take(run->meter->scratch->proc).busy) {
        run->deadline_ms = now + LINGER_POLL_MS;
    } else {
        stop(run, STOP_LEFTOVERS);
    }
}

/* Does what is due, and returns how long there is until more may be. */
static int keep_time(struct supervision *run)
{
    if (clock_steady_ms() >= run->deadline_ms)
        on_deadline(run, clock_steady_ms());
    bool metered = run->phase != TRACER_STARTING && run->stop == STOP_NONE;
    bool over = false;
    if (metered && clock_steady_ms() >= run->meter->next_poll_ms &&
        (meter_poll(run->meter, &over, &run->failure) != ST_OK || over))
        stop(run, STOP_NOW);
    uint64_t now = clock_steady_ms();
    uint64_t next = MIN(run->deadline_ms, metered ? run->meter->next_poll_ms : now + IDLE_MS);
    return next > now ? (int)(next - now) : 0;
}

enum status supervise(struct tracer *tracer, struct streams *streams, struct meter *meter,
                      int cancel_fd, bool *cancelled, struct error *err)
{
    enum {
        TRACER = STREAM_COUNT,
        CANCEL,
        WATCHED
    };
    struct supervision run = {tracer, meter, .deadline_ms = clock_steady_ms() + START_MS};
    while (run.phase != TRACER_DONE) {
        struct pollfd fds[WATCHED];
        int wait_ms = keep_time(&run);
        streams_watch(streams, fds);
        fds[TRACER] = (struct pollfd){tracer_fd(tracer), POLLIN, 0};
        fds[CANCEL] = (struct pollfd){run.stop == STOP_NONE ? cancel_fd : -1, POLLIN, 0};
        if (poll(fds, WATCHED, wait_ms) < 0 && errno != EINTR) {
            error_format_system(&run.failure, errno, "wait for the step");
            stop(&run, STOP_NOW);
            break;
        }
        streams_serve(streams, fds);
        if (fds[TRACER].revents)
            follow_phase(&run);
        if (fds[CANCEL].revents) {
            *cancelled = run.phase < TRACER_LINGERING;
            stop(&run, *cancelled ? STOP_NOW : STOP_LEFTOVERS);
        }
    }
    if (run.failure.status != ST_OK)
        *err = run.failure;
    return run.failure.status;
}
