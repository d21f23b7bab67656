#include "sandbox/monitor.h"

#include "base/clock.h"
#include "base/thread.h"
#include "sandbox/kernel.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define IDLE_MS 1000

struct monitor {
    struct monitor_config config;
    pthread_t thread;
    pthread_mutex_t lock; /* For the rest, and for the meter. */
    struct job *foreground;
    struct job *background; /* Newest first. */
    size_t background_count;
    bool closing;
    struct error failure;
};

static void job_free(struct job *job)
{
    sandbox_background_free(job->watched.report);
    strings_free(&job->killed);
    free(job);
}

/* Sums two numbers of a file in /proc over the job's processes. */
static uint64_t sum_over(struct monitor *monitor, const struct job *job, const char *file,
                         const char *first, const char *second)
{
    struct buffer pids = {0};
    struct buffer text = {0};
    uint64_t sum = 0;
    tracer_processes(monitor->config.tracer, job, &pids);
    pid_t pid;
    for (struct bytes rest = buffer_view(&pids); bytes_take_copy(&rest, sizeof pid, &pid);)
        if (kernel_read(&text, AT_FDCWD, "/proc/%d/%s", pid, file))
            sum += kernel_field(&text, first) + kernel_field(&text, second);
    buffer_free(&pids);
    buffer_free(&text);
    return sum;
}

/* The limits are of the whole sandbox, so the step that passed one has to be picked: the one that
 * holds the most memory, or has lately written enough to account for the growth on disk. In doubt
 * it is the newest. */
static struct job *pick_culprit(struct monitor *monitor, const struct reading *reading)
{
    bool memory = reading->excess == EXCESS_MEMORY;
    struct job *culprit = monitor->foreground ? monitor->foreground : monitor->background;
    uint64_t most = !monitor->foreground ? 0
                    : memory ? sum_over(monitor, culprit, "status", "RssAnon:", "RssShmem:")
                             : reading->growth_bytes / 2;
    for (struct job *job = monitor->background; job; job = job->watched.next) {
        uint64_t amount;
        if (memory) {
            amount = sum_over(monitor, job, "status", "RssAnon:", "RssShmem:");
        } else {
            uint64_t written = sum_over(monitor, job, "io", "wchar:", "write_bytes:");
            amount = written - MIN(written, job->watched.written_bytes);
            job->watched.written_bytes = written;
        }
        if (amount > most) {
            most = amount;
            culprit = job;
        }
    }
    return culprit;
}

/* `ended` is the job of a step whose command has just exited, or NULL. */
static void enforce(struct monitor *monitor, const struct reading *reading, const struct job *ended)
{
    if (reading->excess == EXCESS_NONE && !reading->measured_disk)
        return;
    struct job *culprit = pick_culprit(monitor, reading); /* Also notes what each has written. */
    if (reading->excess == EXCESS_NONE)
        return;
    struct meter *meter = monitor->config.meter;
    if (culprit != ended) {
        meter_read_cpu(meter);
        tracer_stop(monitor->config.tracer, culprit,
                    culprit == monitor->foreground ? STOP_NOW : STOP_LISTED);
    }
    sink_report(&meter->settings->sink, culprit->step, SANDBOX_RESOURCE,
                &(struct sandbox_attempt){reading->excess == EXCESS_MEMORY ? "memory" : "disk",
                                          culprit == ended ? SANDBOX_BLOCKED : SANDBOX_KILLED,
                                          .action = "exceed", .detail = reading->detail});
}

static bool is_killing(const struct monitor *monitor)
{
    bool any = monitor->foreground && monitor->foreground->stop > STOP_TIMEOUT;
    for (const struct job *job = monitor->background; job; job = job->watched.next)
        any |= job->stop > STOP_TIMEOUT;
    return any;
}

static void fail(struct monitor *monitor, const struct error *err)
{
    monitor->failure = *err;
    tracer_kill(monitor->config.tracer);
}

static void accept_excess(struct monitor *monitor)
{
    struct error err;
    if (!is_killing(monitor) && meter_accept_excess(monitor->config.meter, &err) != ST_OK)
        fail(monitor, &err);
}

/* Polls the limits if that is due, and returns how long there is until it next may be. */
static int poll_limits(struct monitor *monitor)
{
    struct meter *meter = monitor->config.meter;
    bool runs =
        monitor->background || (monitor->foreground && monitor->foreground->phase != JOB_GONE);
    /* What a job uses while it is being killed is not held against another. */
    if (!runs || is_killing(monitor) || monitor->failure.status != ST_OK)
        return IDLE_MS;
    if (clock_steady_ms() >= meter->next_poll_ms) {
        const struct job *newest = monitor->foreground ? monitor->foreground : monitor->background;
        struct reading reading;
        struct error err;
        if (meter_poll(meter, newest->step, &reading, &err) == ST_OK)
            enforce(monitor, &reading, NULL);
        else
            fail(monitor, &err);
    }
    uint64_t now = clock_steady_ms();
    return (int)(meter->next_poll_ms - MIN(now, meter->next_poll_ms));
}

static void report_ended_jobs(struct monitor *monitor)
{
    const struct sandbox_sink *sink = &monitor->config.meter->settings->sink;
    for (struct job **link = &monitor->background, *job; (job = *link);) {
        if (job->phase != JOB_GONE) {
            link = &job->watched.next;
            continue;
        }
        *link = job->watched.next;
        monitor->background_count--;
        accept_excess(monitor);
        struct sandbox_background *report = job->watched.report;
        struct error no_memory; /* The output's buffers carry that to the sink. */
        if (streams_finish(&job->watched.streams, -1, NULL, &no_memory) != ST_OK)
            report->out.head.failed = true;
        proxy_take_traffic(monitor->config.proxy, job->step, true, &report->traffic);
        report->killed = job->killed;
        job->killed = (struct strings){0};
        if (sink->background) {
            job->watched.report = NULL;
            sink->background(sink->context, report);
        }
        job_free(job);
    }
}

/* Waits without the lock. Jobs are added only at the front, and removed only by this thread. */
static void wait_for_output(struct monitor *monitor, int wait_ms)
{
    struct job *first = monitor->background;
    size_t count = monitor->background_count * STREAM_COUNT;
    struct pollfd changed = {monitor->config.changed_fd, POLLIN, 0};
    struct pollfd *fds = count > 0 ? calloc(count + 1, sizeof *fds) : NULL;
    pthread_mutex_unlock(&monitor->lock);
    size_t used = 0;
    for (struct job *job = first; fds && job; job = job->watched.next, used += STREAM_COUNT)
        streams_watch(&job->watched.streams, fds + used);
    if (fds)
        fds[used] = changed;
    poll(fds ? fds : &changed, used + 1, wait_ms);
    used = 0;
    for (struct job *job = first; fds && job; job = job->watched.next, used += STREAM_COUNT)
        streams_serve(&job->watched.streams, fds + used);
    free(fds);
    eventfd_t changes;
    eventfd_read(monitor->config.changed_fd, &changes);
    pthread_mutex_lock(&monitor->lock);
}

static void *run(void *context)
{
    struct monitor *monitor = context;
    pthread_mutex_lock(&monitor->lock);
    for (report_ended_jobs(monitor); !monitor->closing || monitor->background;
         report_ended_jobs(monitor))
        wait_for_output(monitor, poll_limits(monitor));
    pthread_mutex_unlock(&monitor->lock);
    return NULL;
}

enum status monitor_start(const struct monitor_config *config, struct monitor **out,
                          struct error *err)
{
    struct monitor *monitor = calloc(1, sizeof *monitor);
    if (!monitor)
        return error_no_memory(err);
    monitor->config = *config;
    pthread_mutex_init(&monitor->lock, NULL);
    int code = thread_start(&monitor->thread, 0, run, monitor);
    if (code != 0) {
        free(monitor);
        return error_system(err, code, "start the sandbox's monitor");
    }
    *out = monitor;
    return ST_OK;
}

void monitor_begin_step(struct monitor *monitor, struct job *job)
{
    pthread_mutex_lock(&monitor->lock);
    meter_begin(monitor->config.meter);
    monitor->foreground = job;
    pthread_mutex_unlock(&monitor->lock);
}

enum status monitor_end_step(struct monitor *monitor, struct job *job,
                             struct sandbox_result *result, struct error *err)
{
    pthread_mutex_lock(&monitor->lock);
    struct reading reading;
    enum status st = monitor->failure.status;
    if (st != ST_OK)
        *err = monitor->failure;
    else if (job->started &&
             (st = meter_finish(monitor->config.meter, job, result, &reading, err)) == ST_OK)
        enforce(monitor, &reading, job);
    monitor->foreground = NULL;
    if (result->background > 0) {
        job->watched.written_bytes = sum_over(monitor, job, "io", "wchar:", "write_bytes:");
        job->watched.next = monitor->background;
        monitor->background = job;
        monitor->background_count++;
        eventfd_write(monitor->config.changed_fd, 1);
    } else {
        job_free(job);
    }
    accept_excess(monitor);
    pthread_mutex_unlock(&monitor->lock);
    return st;
}

bool monitor_has_background(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    bool any = monitor->background != NULL;
    pthread_mutex_unlock(&monitor->lock);
    return any;
}

void monitor_finish(struct monitor *monitor)
{
    if (!monitor)
        return;
    pthread_mutex_lock(&monitor->lock);
    monitor->closing = true;
    for (struct job *job = monitor->background; job; job = job->watched.next)
        tracer_stop(monitor->config.tracer, job, STOP_LISTED);
    pthread_mutex_unlock(&monitor->lock);
    eventfd_write(monitor->config.changed_fd, 1);
    pthread_join(monitor->thread, NULL);
    free(monitor);
}
