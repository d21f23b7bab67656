#include "sandbox/monitor.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/path.h"
#include "base/thread.h"
#include "sandbox/kernel.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/vfs.h>

#define IDLE_MS 1000
#define OUTPUT_COUNT 2
#define RECOUNT_MS 250
#define RECOUNT_PAUSE_MS 2

struct monitor {
    struct monitor_config config;
    pthread_t thread;
    pthread_mutex_t lock; /* For the rest, and for the meter. */
    struct job *foreground;
    struct job *background; /* Newest first. */
    size_t background_count;
    const char *written_field; /* Of /proc/PID/io. */
    bool closing;
    struct error failure;
};

/* What the live threads of a process have written. Unlike the count of the process, that lacks its
 * exited threads, and never includes a child. */
static uint64_t written_by_threads(const struct monitor *monitor, pid_t pid, struct buffer *text)
{
    struct strings tids = {0};
    struct error gone;
    uint64_t sum = 0;
    enum status st = folder_list(path_format("/proc/%d/task", pid).text, "", &tids, &gone);
    for (size_t i = 0; st == ST_OK && i < tids.count; i++)
        if (kernel_read(text, AT_FDCWD, "/proc/%d/task/%s/io", pid, tids.items[i]))
            sum += kernel_field(text, monitor->written_field);
    strings_free(&tids);
    return sum;
}

/* What the job's processes have written since it began. Sets *lacks_ended if one has ended whose
 * exit the tracer has yet to report. That one's count is missing: the process may be gone already,
 * and many kernels show a zombie's count to root alone. */
static uint64_t written_by_job(const struct monitor *monitor, const struct job *job,
                               bool *lacks_ended)
{
    struct tracer_processes processes;
    struct tracer_process process;
    struct buffer text = {0};
    uint64_t by_threads = 0;
    uint64_t by_processes = 0;
    *lacks_ended = false;
    tracer_processes(monitor->config.tracer, job, &processes);
    for (struct bytes rest = buffer_view(&processes.live);
         bytes_take_copy(&rest, sizeof process, &process);) {
        uint64_t own = written_by_threads(monitor, process.pid, &text);
        by_threads += own;
        if (kernel_read(&text, AT_FDCWD, "/proc/%d/io", process.pid)) {
            uint64_t total = kernel_field(&text, monitor->written_field);
            own = MAX(own, total - MIN(total, process.children_bytes));
        } else {
            *lacks_ended |= kernel_is_exiting(process.pid);
        }
        by_processes += own;
    }
    buffer_free(&processes.live);
    buffer_free(&text);
    /* A parent's count may include a child that ended after the list was made, and so is not in its
     * children_bytes. For an agent that would go unnoticed, as its children are other jobs. */
    return processes.exited_bytes + (*lacks_ended || job->agent ? by_threads : by_processes);
}

/* Adds what the job has written since it was last counted to its new_bytes. */
static void count_writes(struct monitor *monitor, struct job *job)
{
    uint64_t before = job->watched.written_bytes;
    uint64_t total = written_by_job(monitor, job, &job->watched.awaits_exit);
    job->watched.new_bytes += total - MIN(total, before);
    /* Keep the higher total meanwhile, or that process's old writes would come back as new ones. */
    job->watched.written_bytes = job->watched.awaits_exit ? MAX(total, before) : total;
}

static uint64_t newly_written(struct monitor *monitor, const struct job *job)
{
    (void)monitor;
    return job->watched.new_bytes;
}

/* The disk and the processes cannot be read at one instant, so a write may be counted one measure
 * before its growth is seen. */
static uint64_t possibly_written(struct monitor *monitor, const struct job *job)
{
    (void)monitor;
    return job->watched.new_bytes + job->watched.earlier_bytes;
}

static uint64_t memory_held(struct monitor *monitor, const struct job *job)
{
    struct tracer_processes processes;
    struct tracer_process process;
    struct buffer text = {0};
    uint64_t sum = 0;
    tracer_processes(monitor->config.tracer, job, &processes);
    for (struct bytes rest = buffer_view(&processes.live);
         bytes_take_copy(&rest, sizeof process, &process);)
        if (kernel_read(&text, AT_FDCWD, "/proc/%d/status", process.pid))
            sum += kernel_field(&text, "RssAnon:") + kernel_field(&text, "RssShmem:");
    buffer_free(&processes.live);
    buffer_free(&text);
    return sum;
}

static struct job *newest_job(const struct monitor *monitor)
{
    return monitor->foreground ? monitor->foreground : monitor->background;
}

static bool is_shared(const struct monitor *monitor)
{
    return monitor->background_count + (monitor->foreground != NULL) > 1;
}

static struct job *older_job(const struct monitor *monitor, const struct job *job)
{
    return job == monitor->foreground ? monitor->background : job->watched.next;
}

/* After each measure of the disk: notes what each job has written since the one before. */
static void begin_counts(struct monitor *monitor)
{
    for (struct job *job = newest_job(monitor); job; job = older_job(monitor, job)) {
        job->watched.earlier_bytes = job->watched.new_bytes;
        job->watched.new_bytes = 0;
        count_writes(monitor, job);
    }
}

/* The job that weighs most, or NULL if none weighs more than `least`. */
static struct job *heaviest_job(struct monitor *monitor,
                                uint64_t (*weigh)(struct monitor *, const struct job *),
                                uint64_t least)
{
    struct job *heaviest = NULL;
    for (struct job *job = newest_job(monitor); job; job = older_job(monitor, job)) {
        uint64_t amount = weigh(monitor, job);
        if (amount > least) {
            least = amount;
            heaviest = job;
        }
    }
    return heaviest;
}

/* The limits are of the whole sandbox. Where several steps have processes, the one that passed a
 * limit is the one that holds the most memory, or has lately written enough to account for the
 * growth on disk. NULL if none has. */
static struct job *find_culprit(struct monitor *monitor, const struct reading *reading)
{
    if (!is_shared(monitor))
        return newest_job(monitor);
    if (reading->excess == EXCESS_MEMORY)
        return heaviest_job(monitor, memory_held, 0);
    struct job *culprit = heaviest_job(monitor, newly_written, reading->growth_bytes / 2);
    return culprit ? culprit : heaviest_job(monitor, possibly_written, reading->growth_bytes / 2);
}

/* After a pause, counts again each job that awaits an exit. False if none does. */
static bool recount(struct monitor *monitor)
{
    bool any = false;
    for (struct job *job = newest_job(monitor); job; job = older_job(monitor, job)) {
        if (!job->watched.awaits_exit)
            continue;
        clock_sleep_ms(RECOUNT_PAUSE_MS);
        count_writes(monitor, job);
        any = true;
    }
    return any;
}

/* Waits a moment for missing counts, so that a writer's exit does not get another step stopped.
 * The steps write on meanwhile, so there is no wait if one accounts for nearly all the growth. */
static void await_counts(struct monitor *monitor, uint64_t growth_bytes)
{
    if (heaviest_job(monitor, newly_written, growth_bytes - growth_bytes / 8))
        return;
    uint64_t deadline_ms = clock_steady_ms() + RECOUNT_MS;
    bool counted = true;
    while (counted && clock_steady_ms() < deadline_ms)
        counted = recount(monitor);
}

/* The job to stop when none is known to be the culprit. That is one which has just ended, as what
 * it wrote may not show; or else the newest step, which under an agent must have begun to run. */
static struct job *find_suspect(const struct monitor *monitor)
{
    struct job *newest = NULL;
    bool has_agent = monitor->foreground && monitor->foreground->agent;
    for (struct job *job = monitor->background; job; job = job->watched.next) {
        enum job_phase phase = job->phase;
        if (phase == JOB_GONE && (job->watched.executing || job->watched.report))
            return job;
        if (has_agent && !newest && phase != JOB_HELD && phase != JOB_GONE)
            newest = job;
    }
    return newest ? newest : newest_job(monitor);
}

/* `ended` is the job of a step whose command has just exited, or NULL. */
static void enforce(struct monitor *monitor, const struct reading *reading, const struct job *ended)
{
    if (reading->measured_disk)
        begin_counts(monitor);
    if (reading->excess == EXCESS_NONE)
        return;
    if (reading->excess == EXCESS_DISK && is_shared(monitor))
        await_counts(monitor, reading->growth_bytes);
    struct job *culprit = find_culprit(monitor, reading);
    /* In doubt a suspect is stopped, but it is not blamed. If that was the wrong one and the
     * files grow on, the next reading goes on to another. */
    uint64_t step = culprit ? culprit->step : 0;
    culprit = culprit ? culprit : find_suspect(monitor);
    struct meter *meter = monitor->config.meter;
    bool stops = culprit != ended && culprit->phase != JOB_GONE;
    if (stops) {
        meter_read_cpu(meter);
        tracer_stop(monitor->config.tracer, culprit,
                    culprit == monitor->foreground || culprit->watched.executing ? STOP_NOW
                                                                                 : STOP_LISTED);
    }
    sink_report(&meter->settings->sink, step, SANDBOX_RESOURCE,
                &(struct sandbox_attempt){reading->excess == EXCESS_MEMORY ? "memory" : "disk",
                                          stops ? SANDBOX_KILLED : SANDBOX_BLOCKED,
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
        uint64_t step = is_shared(monitor) ? 0 : newest_job(monitor)->step;
        struct reading reading;
        struct error err;
        if (meter_poll(meter, step, &reading, &err) == ST_OK)
            enforce(monitor, &reading, NULL);
        else
            fail(monitor, &err);
    }
    uint64_t now = clock_steady_ms();
    return (int)(meter->next_poll_ms - MIN(now, meter->next_poll_ms));
}

/* A job that ran on may have written since the last poll. Once it is forgotten, that would be held
 * against the step that runs next. */
static void check_last_writes(struct monitor *monitor)
{
    if (is_killing(monitor) || monitor->failure.status != ST_OK)
        return;
    struct reading reading;
    struct error err;
    if (meter_measure_disk(monitor->config.meter, &reading, &err) == ST_OK)
        enforce(monitor, &reading, NULL);
    else
        fail(monitor, &err);
}

static void report_ended_jobs(struct monitor *monitor)
{
    const struct sandbox_sink *sink = &monitor->config.meter->settings->sink;
    for (struct job **link = &monitor->background, *job; (job = *link);) {
        if (job->phase != JOB_GONE || job->watched.executing) {
            link = &job->watched.next;
            continue;
        }
        if (job->watched.report)
            check_last_writes(monitor);
        *link = job->watched.next;
        monitor->background_count--;
        accept_excess(monitor);
        struct sandbox_background *report = job->watched.report;
        if (!report) { /* It ended with its result. */
            job_free(job);
            continue;
        }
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
    size_t count = monitor->background_count * OUTPUT_COUNT;
    struct pollfd changed = {monitor->config.changed_fd, POLLIN, 0};
    struct pollfd *fds = count > 0 ? calloc(count + 1, sizeof *fds) : NULL;
    pthread_mutex_unlock(&monitor->lock);
    /* Only open pipes are listed: poll() takes no more entries than there may be descriptors. */
    size_t used = 0;
    struct pollfd own[STREAM_COUNT];
    for (struct job *job = first; fds && job; job = job->watched.next) {
        streams_watch(&job->watched.streams, own);
        for (size_t i = 0; i < STREAM_COUNT; i++)
            if (own[i].fd >= 0)
                fds[used++] = own[i];
    }
    if (fds)
        fds[used] = changed;
    poll(fds ? fds : &changed, used + 1, wait_ms);
    used = 0;
    for (struct job *job = first; fds && job; job = job->watched.next) {
        streams_watch(&job->watched.streams, own);
        for (size_t i = 0; i < STREAM_COUNT; i++)
            if (own[i].fd >= 0)
                own[i] = fds[used++];
        streams_serve(&job->watched.streams, own);
    }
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
    /* What goes to a disk is counted apart. On tmpfs there is only the count of all writes. */
    struct statfs disk;
    bool in_memory =
        statfs(config->meter->settings->folder, &disk) == 0 && disk.f_type == TMPFS_MAGIC;
    monitor->written_field = in_memory ? "wchar:" : "write_bytes:";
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
    meter_begin(monitor->config.meter, monitor->background != NULL);
    monitor->foreground = job;
    pthread_mutex_unlock(&monitor->lock);
}

static void add_background(struct monitor *monitor, struct job *job)
{
    job->watched.next = monitor->background;
    monitor->background = job;
    monitor->background_count++;
    eventfd_write(monitor->config.changed_fd, 1);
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
    if (result->background > 0)
        add_background(monitor, job);
    else
        job_free(job);
    accept_excess(monitor);
    pthread_mutex_unlock(&monitor->lock);
    return st;
}

void monitor_adopt_step(struct monitor *monitor, struct job *job, bool executing)
{
    pthread_mutex_lock(&monitor->lock);
    job->watched.executing = executing;
    add_background(monitor, job);
    pthread_mutex_unlock(&monitor->lock);
}

enum status monitor_end_adopted_step(struct monitor *monitor, struct job *job, bool runs_on,
                                     struct error *err)
{
    pthread_mutex_lock(&monitor->lock);
    struct reading reading;
    enum status st = meter_check_disk(monitor->config.meter, &reading, err);
    if (st == ST_OK)
        enforce(monitor, &reading, job);
    accept_excess(monitor);
    if (!runs_on) {
        sandbox_background_free(job->watched.report);
        job->watched.report = NULL;
    }
    job->watched.executing = false;
    eventfd_write(monitor->config.changed_fd, 1);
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
