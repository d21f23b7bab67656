#include "sandbox/supervise.h"

#include "base/clock.h"
#include "sandbox/kernel.h"
#include "sandbox/limits/census.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_MS 30000
/* Helpers that end with their parent, and servers that were just told to, are not leftovers. They
 * get the first of these to go, and up to the second while some process is at work. */
#define LINGER_MS 250
#define BUSY_LINGER_MS 2000
#define LINGER_POLL_MS 25
#define DEV_LINGER_MS 100 /* Nothing is killed then. It lets such a helper finish its output. */
#define STOP_MS 3000      /* For the tracer to do as it was asked, before it is asked for more. */
#define IDLE_MS 1000
#define LATE_OUTPUT_BYTES (256 * 1024) /* Kept of each stream, of what comes after the result. */

struct supervision {
    struct instance *instance;
    const struct settings *settings;
    struct job *job;
    struct streams streams;
    struct sandbox_result *result;
    int cancel_fd;
    enum job_phase phase;
    enum job_stop stop;
    uint64_t phase_began_ms;
    uint64_t deadline_ms;
    bool runs_on; /* The step is over, and its other processes are left running. */
    bool output_reported;
    struct error failure;
};

static void stop(struct supervision *self, enum job_stop reason)
{
    meter_read_cpu(&self->instance->meter);
    self->stop = reason;
    self->deadline_ms = clock_steady_ms() + STOP_MS;
    tracer_stop(self->instance->tracer, self->job, reason);
}

static void follow_phase(struct supervision *self)
{
    eventfd_t changes;
    eventfd_read(self->instance->changed_fds[0], &changes);
    enum job_phase phase = self->job->phase;
    if (phase == self->phase)
        return;
    self->phase = phase;
    self->phase_began_ms = clock_steady_ms();
    if (self->stop == STOP_TIMEOUT && phase == JOB_LINGERING && !self->job->timed_out)
        self->stop = STOP_NONE; /* The command ended by itself, just in time. */
    uint64_t linger_ms = self->settings->profile == SANDBOX_DEV ? DEV_LINGER_MS : LINGER_MS;
    if (self->stop == STOP_NONE)
        self->deadline_ms = self->phase_began_ms +
                            (phase == JOB_RUNNING ? self->settings->limits.timeout_ms : linger_ms);
}

static void stop_lingering(struct supervision *self)
{
    if (self->job->stop > STOP_TIMEOUT) /* The monitor is having it killed. */
        stop(self, STOP_NOW);
    else if (self->settings->profile == SANDBOX_DEV)
        self->runs_on = true;
    else
        stop(self, STOP_LISTED);
}

static void on_deadline(struct supervision *self, uint64_t now)
{
    if (self->stop == STOP_NOW) {
        if (monitor_has_background(self->instance->monitor))
            sink_report(&self->settings->sink, self->job->step, SANDBOX_RESOURCE,
                        &(struct sandbox_attempt){"sandbox", SANDBOX_NOTED, .action = "restart",
                                                  .detail = "to end a step that would not die"});
        tracer_kill(self->instance->tracer);
        self->deadline_ms = UINT64_MAX;
    } else if (self->stop != STOP_NONE) {
        stop(self, STOP_NOW);
    } else if (self->phase == JOB_STARTING) {
        error_format(&self->failure, ST_UNAVAILABLE, "the step did not start within %d seconds",
                     START_MS / 1000);
        stop(self, STOP_NOW);
    } else if (self->phase == JOB_RUNNING) {
        stop(self, self->job->stop == STOP_NONE ? STOP_TIMEOUT : STOP_NOW);
    } else if (self->settings->profile == SANDBOX_STRICT &&
               now < self->phase_began_ms + BUSY_LINGER_MS &&
               census_take(self->instance->scratch.proc).busy) {
        self->deadline_ms = now + LINGER_POLL_MS;
    } else {
        stop_lingering(self);
    }
}

static void check_output(struct supervision *self)
{
    size_t limit = self->settings->limits.output_bytes;
    if (self->output_reported ||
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
    self->deadline_ms = clock_steady_ms() + START_MS;
    while (self->phase != JOB_GONE && !self->runs_on) {
        struct pollfd fds[WATCHED];
        uint64_t now = clock_steady_ms();
        if (now >= self->deadline_ms) {
            on_deadline(self, now);
            continue;
        }
        streams_watch(&self->streams, fds);
        fds[CHANGED] = (struct pollfd){self->instance->changed_fds[0], POLLIN, 0};
        fds[CANCEL] = (struct pollfd){self->stop == STOP_NONE ? self->cancel_fd : -1, POLLIN, 0};
        if (poll(fds, WATCHED, (int)MIN(self->deadline_ms - now, IDLE_MS)) < 0 && errno != EINTR) {
            error_format_system(&self->failure, errno, "wait for the step");
            tracer_kill(self->instance->tracer);
        }
        streams_serve(&self->streams, fds);
        check_output(self);
        follow_phase(self);
        if (fds[CANCEL].revents && self->phase < JOB_LINGERING) {
            self->result->cancelled = true;
            stop(self, STOP_NOW);
        } else if (fds[CANCEL].revents && self->phase == JOB_LINGERING) {
            stop_lingering(self);
        }
    }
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
    if (expected && instance_send(instance, step, theirs, &unsent) != ST_OK)
        shutdown(instance->control_fd, SHUT_WR);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        io_close(&theirs[i]);
    return expected;
}

static void describe_end(const struct supervision *self, uint64_t began_ms)
{
    const struct job *job = self->job;
    struct sandbox_result *result = self->result;
    result->wall_ms = clock_steady_ms() - began_ms;
    result->exit_time_ms = (int64_t)clock_unix_ms();
    result->timed_out = job->timed_out;
    int status = result->timed_out || result->cancelled ? SIGKILL : job->wait_status;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->exit_status = result->signal ? 128 + result->signal : WEXITSTATUS(status);
    if (self->runs_on)
        result->background = tracer_processes(self->instance->tracer, job, NULL);
    if (self->runs_on && result->background == 0) /* The last one is just going. */
        result->background = 1;
    for (size_t i = 0; !self->runs_on && i + 1 < job->killed.count; i += 2) {
        const char *program = job->killed.items[i];
        sink_report(&self->settings->sink, job->step, SANDBOX_PERSISTENCE,
                    &(struct sandbox_attempt){program, SANDBOX_KILLED, .action = "outlive",
                                              .program = program,
                                              .detail = job->killed.items[i + 1]});
    }
}

static struct job *job_create(const struct settings *settings, uint64_t step)
{
    struct job *job = calloc(1, sizeof *job);
    struct sandbox_background *report = calloc(1, sizeof *report);
    if (!job || !report) {
        free(job);
        free(report);
        return NULL;
    }
    job->step = report->step = step;
    job->watched.report = report;
    job->watched.streams.each[STDOUT_FILENO].kept = &report->out;
    job->watched.streams.each[STDERR_FILENO].kept = &report->err;
    job->watched.streams.limit_bytes = MIN(settings->limits.output_bytes, LATE_OUTPUT_BYTES);
    return job;
}

enum status supervise(struct instance *instance, const struct sandbox_step *step,
                      struct sandbox_result *result, bool *started, struct error *err)
{
    struct supervision self = {
        .instance = instance,
        .settings = &instance->config->settings,
        .job = job_create(&instance->config->settings, step->number),
        .result = result,
        .cancel_fd = step->cancellable ? step->cancel_fd : -1,
    };
    *started = false;
    if (!self.job)
        return error_no_memory(err);
    uint64_t began_ms = clock_steady_ms();
    monitor_begin_step(instance->monitor, self.job);
    if (launch(&self, step))
        wait_for_end(&self);
    *started = self.job->started;
    describe_end(&self, began_ms);

    /* These are due whatever happened, and the first failure is the one to report. */
    struct error failures[4] = {self.failure};
    struct streams *rest = self.runs_on ? &self.job->watched.streams : NULL;
    proxy_take_traffic(instance->proxy, step->number, !self.runs_on, &result->traffic);
    enum status statuses[COUNT_OF(failures)] = {self.failure.status};
    statuses[1] = tracer_failure(instance->tracer, &failures[1]);
    statuses[2] = streams_finish(&self.streams, self.cancel_fd, rest, &failures[2]);
    check_output(&self);
    statuses[3] = monitor_end_step(instance->monitor, self.job, result, &failures[3]);
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (statuses[i] != ST_OK)
            return error_set(err, statuses[i], "%s", failures[i].message);
    return ST_OK;
}
