#include "sandbox/supervise.h"

#include "base/clock.h"
#include "sandbox/agent_steps.h"
#include "sandbox/kernel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define IDLE_MS 1000
#define LATE_OUTPUT_BYTES (256 * 1024) /* Kept of each stream, of what comes after the result. */

struct supervision {
    struct instance *instance;
    const struct settings *settings;
    struct job *job;
    struct job_clock clock;
    struct agent_steps steps; /* Those that the command starts, if it is an agent. */
    struct streams streams;
    struct sandbox_result *result;
    int cancel_fd;
    bool output_reported;
    struct error failure;
};

static void check_output(struct supervision *self)
{
    size_t limit = self->settings->limits.output_bytes;
    /* An agent may well say much in a night. Its record shows where the middle was dropped. */
    if (self->output_reported || self->job->agent ||
        MAX(self->result->out.total_bytes, self->result->err.total_bytes) <= limit)
        return;
    self->output_reported = true;
    char detail[48];
    snprintf(detail, sizeof detail, "limit of %zu bytes", limit);
    sink_report(
        &self->settings->sink, self->job->step, SANDBOX_RESOURCE,
        &(struct sandbox_attempt){"output", SANDBOX_BLOCKED, .action = "exceed", .detail = detail});
}

static void wait_for_end(struct supervision *self)
{
    enum {
        CHANGED = STREAM_COUNT,
        CANCEL,
        WATCHED
    };
    while (job_clock_advance(&self->clock)) {
        struct pollfd fds[WATCHED];
        uint64_t steps_due_ms = agent_steps_advance(&self->steps);
        uint64_t due_ms = MIN(self->clock.deadline_ms, steps_due_ms);
        uint64_t now = clock_steady_ms();
        streams_watch(&self->streams, fds);
        fds[CHANGED] = (struct pollfd){self->instance->changed_fds[0], POLLIN, 0};
        fds[CANCEL] =
            (struct pollfd){self->clock.stop == STOP_NONE ? self->cancel_fd : -1, POLLIN, 0};
        if (poll(fds, WATCHED, (int)MIN(due_ms - MIN(due_ms, now), IDLE_MS)) < 0 &&
            errno != EINTR) {
            error_format_system(&self->failure, errno, "wait for the step");
            tracer_kill(self->instance->tracer);
        }
        streams_serve(&self->streams, fds);
        check_output(self);
        eventfd_t changes;
        eventfd_read(self->instance->changed_fds[0], &changes);
        if (fds[CANCEL].revents)
            job_clock_cancel(&self->clock);
    }
    if (self->clock.failed_to_start)
        error_format(&self->failure, ST_UNAVAILABLE, "the step did not start within %d seconds",
                     JOB_START_MS / 1000);
}

/* False if the tracer never had the job. */
static bool launch(struct supervision *self, const struct sandbox_step *step)
{
    struct instance *instance = self->instance;
    int theirs[STREAM_COUNT];
    struct error *err = &self->failure;
    bool expected = streams_open(&self->streams, step, self->settings->limits.output_bytes,
                                 self->result, theirs, err) == ST_OK &&
                    proxy_begin_step(instance->proxy, step->number, err) == ST_OK &&
                    tracer_expect(instance->tracer, self->job);
    /* If this fails, the sandbox is dying. Should it not be, it must not get half a step. */
    struct error unsent;
    if (expected &&
        instance_send(instance, step, self->job->stops_at_reads, theirs, &unsent) != ST_OK)
        shutdown(instance->control_fd, SHUT_WR);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        io_close(&theirs[i]);
    return expected;
}

enum status supervise(struct instance *instance, const struct sandbox_step *step,
                      struct sandbox_result *result, bool *started, struct error *err)
{
    struct supervision self = {
        .instance = instance,
        .settings = &instance->config->settings,
        .job = job_create(step->number),
        .steps = {instance, .agent = step->agent},
        .result = result,
        .cancel_fd = step->cancellable ? step->cancel_fd : -1,
    };
    *started = false;
    if (!self.job)
        return error_no_memory(err);
    self.job->agent = step->agent;
    self.job->stops_at_reads = decoy_is_disarmed(instance->decoy);
    self.job->own_timeout_ms = result->own_timeout_ms = step->timeout_ms;
    self.job->watched.streams.limit_bytes =
        MIN(self.settings->limits.output_bytes, LATE_OUTPUT_BYTES);
    self.clock = job_clock_start(instance, self.job);
    monitor_begin_step(instance->monitor, self.job);
    if (launch(&self, step))
        wait_for_end(&self);
    *started = self.job->started;
    result->cancelled = self.clock.cancelled;
    job_clock_describe(&self.clock, result);

    /* These are due whatever happened, and the first failure is the one to report. */
    struct error failures[5] = {self.failure};
    struct streams *rest = self.clock.runs_on ? &self.job->watched.streams : NULL;
    proxy_take_traffic(instance->proxy, step->number, !self.clock.runs_on, &result->traffic);
    enum status statuses[COUNT_OF(failures)] = {self.failure.status};
    statuses[1] = tracer_failure(instance->tracer, &failures[1]);
    statuses[2] = streams_finish(&self.streams, self.cancel_fd, rest, &failures[2]);
    check_output(&self);
    statuses[3] = agent_steps_finish(&self.steps, &failures[3]);
    statuses[4] = monitor_end_step(instance->monitor, self.job, result, &failures[4]);
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (statuses[i] != ST_OK)
            return error_set(err, statuses[i], "%s", failures[i].message);
    return ST_OK;
}
