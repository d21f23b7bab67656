#include "service/supervisor.h"

#include "base/clock.h"
#include "base/program.h"
#include "base/strings.h"
#include "service/child.h"
#include "service/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM "nightlog-agent"
#define GRACE_MS                                                                                   \
    60000 /* For a worker that was told to stop to save its patch and seal its run.                \
           */
#define TICK_MS 1000
#define SETTLE_TRIES 3

struct slot {
    struct supervisor *supervisor;
    struct child child; /* The slot is free while its pid is 0. */
    struct task *task;  /* NULL for the first sweep of the spool. */
    json_t *ending;     /* The last report, held until the worker has cleared up. */
    uint64_t told_ms;   /* When it was told to stop, or 0. */
    struct error said;  /* Its last line on stderr. */
};

struct supervisor {
    struct supervisor_config config;
    pthread_t thread;
    int wake_fd;
    atomic_uint stops;
    bool swept;
    unsigned failed_settlings; /* In a row. */
    struct error halted;       /* ST_OK while it has not. */
    struct slot *slots;
    struct pollfd *polled;
};

static struct supervisor *_Atomic current;

void supervisor_wake(struct supervisor *supervisor)
{
    int saved = errno;
    eventfd_write(supervisor->wake_fd, 1);
    errno = saved;
}

void supervisor_stop(struct supervisor *supervisor)
{
    supervisor->stops++;
    supervisor_wake(supervisor);
}

static void on_child(int number)
{
    struct supervisor *supervisor = current;
    (void)number;
    if (supervisor != NULL)
        supervisor_wake(supervisor); /* NOLINT(bugprone-signal-handler): it only writes. */
}

static bool is_stopping(const struct supervisor *supervisor)
{
    return supervisor->stops > 0 || supervisor->halted.status != ST_OK;
}

static void halt(struct supervisor *supervisor, const char *reason)
{
    if (supervisor->halted.status != ST_OK)
        return;
    error_format(&supervisor->halted, ST_INVALID, "%s", reason);
    supervisor->config.halt(supervisor->config.context);
}

static void take_message(void *context, struct bytes line)
{
    struct slot *slot = context;
    bytes_skip_prefix(&line, PROGRAM ": ");
    line = bytes_trim(line);
    if (line.len == 0)
        return;
    error_format(&slot->said, ST_IO, "%.*s", (int)line.len, (const char *)line.ptr);
    if (slot->task == NULL) {
        program_say("%s", slot->said.message);
        return;
    }
    program_say("task %s: %s", task_id(slot->task), slot->said.message);
    task_status_set_text(slot->task->status, "progress", line);
}

static void take_report(void *context, struct bytes line)
{
    struct slot *slot = context;
    struct task *task = slot->task;
    struct error err;
    json_t *report = json_loadb((const char *)line.ptr, line.len, JSON_ALLOW_NUL, NULL);
    if (task != NULL && task_state_is_final(report)) {
        json_decref(slot->ending);
        slot->ending = report;
        return;
    }
    if (task != NULL && task_status_update(task->status, report) && task->has_request &&
        json_is_true(json_object_get(report, "recorded")) &&
        queue_drop_request(slot->supervisor->config.queue, task, &err) != ST_OK)
        program_say("task %s: %s", task_id(task), err.message);
    json_decref(report);
}

static void finish(struct queue *queue, struct task *task, const char *state, const char *reason)
{
    task_status_set_text(task->status, "state", bytes_str(state));
    task_status_set_text(task->status, "reason", bytes_str(reason));
    queue_finish(queue, task);
}

static void requeue(struct task *task)
{
    task->phase = TASK_WAITING;
    task_status_set_text(task->status, "state", bytes_str("queued"));
    json_object_set_new(task->status, "started", json_null());
    json_object_set_new(task->status, "progress", json_null());
}

/* Nothing of the task ran. If that is the doing of a worker of ours, another would fare no better;
 * if the service was stopped, the task has not had its turn. */
static void end_unbegun(struct supervisor *supervisor, struct task *task)
{
    struct queue *queue = supervisor->config.queue;
    const char *trouble = task_status_text(task->status, "reason");
    if (task->cancelled || !task->has_request)
        finish(queue, task, "cancelled", "cancelled before the run began");
    else if (trouble != NULL)
        finish(queue, task, "failed", path_format("%s, before the run began", trouble).text);
    else
        requeue(task);
}

static void note_death(const struct slot *slot, int wait_status)
{
    struct error how;
    if (WIFSIGNALED(wait_status))
        error_format(&how, ST_IO, "its worker died of signal %d", WTERMSIG(wait_status));
    else
        error_format(&how, ST_IO, "its worker gave up (%s)", slot->said.message);
    task_status_set_text(slot->task->status, "reason", bytes_str(how.message));
    program_say("task %s: %s", task_id(slot->task), how.message);
}

static void after_running(struct slot *slot, int wait_status)
{
    struct supervisor *supervisor = slot->supervisor;
    struct task *task = slot->task;
    if (slot->told_ms == 0 && !task->cancelled && !is_stopping(supervisor))
        note_death(slot, wait_status);
    if (task_left_traces(supervisor->config.queue->home, task_id(task)))
        task->phase = TASK_UNSETTLED;
    else
        end_unbegun(supervisor, task);
}

static void after_settling(struct slot *slot, int exit_status)
{
    struct supervisor *supervisor = slot->supervisor;
    if (exit_status == WORKER_NOT_BEGUN) {
        end_unbegun(supervisor, slot->task);
    } else if (is_stopping(supervisor) || ++supervisor->failed_settlings < SETTLE_TRIES) {
        slot->task->phase = TASK_UNSETTLED;
    } else {
        finish(supervisor->config.queue, slot->task, "interrupted",
               "its worker was cut short, and so was each attempt to seal its run");
    }
}

static void after_exit(struct slot *slot, int wait_status)
{
    struct supervisor *supervisor = slot->supervisor;
    struct task *task = slot->task;
    int exit_status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
    if (exit_status == WORKER_HALT)
        halt(supervisor, slot->said.message);
    if (task == NULL)
        return;
    bool was_settling = task->phase == TASK_SETTLING;
    if (slot->ending != NULL && task_status_update(task->status, slot->ending))
        queue_finish(supervisor->config.queue, task);
    else if (was_settling)
        after_settling(slot, exit_status);
    else
        after_running(slot, wait_status);
    if (was_settling && task->phase != TASK_UNSETTLED)
        supervisor->failed_settlings = 0;
}

static void tell_to_stop(struct slot *slot)
{
    const struct task *task = slot->task;
    bool cancelled = task != NULL && task->cancelled && task->phase == TASK_WORKING;
    if (slot->told_ms == 0 && (cancelled || is_stopping(slot->supervisor))) {
        slot->told_ms = clock_steady_ms();
        kill(slot->child.pid, SIGTERM);
    }
    if (slot->told_ms != 0 &&
        (slot->supervisor->stops > 1 || clock_steady_ms() - slot->told_ms > GRACE_MS))
        kill(slot->child.pid, SIGKILL);
}

static void attend(struct slot *slot)
{
    int wait_status = 0;
    bool ended = child_reap(&slot->child, &wait_status);
    line_pipe_drain(&slot->child.messages, take_message, slot);
    line_pipe_drain(&slot->child.reports, take_report, slot);
    if (!ended) {
        tell_to_stop(slot);
        return;
    }
    child_close(&slot->child);
    after_exit(slot, wait_status);
    json_decref(slot->ending);
    *slot = (struct slot){.supervisor = slot->supervisor};
}

static bool launch(struct slot *slot, const char *job, struct task *task)
{
    struct strings argv = {0};
    struct error err;
    strings_add(&argv, PROGRAM);
    strings_add(&argv, WORKER_COMMAND);
    strings_add(&argv, job);
    if (task != NULL)
        strings_add(&argv, task_id(task));
    for (char *const *flag = slot->supervisor->config.flags; *flag != NULL; flag++)
        strings_add(&argv, *flag);
    enum status st =
        argv.failed ? error_no_memory(&err) : child_start(&slot->child, argv.items, &err);
    strings_free(&argv);
    if (st != ST_OK)
        program_say("%s; trying again", err.message);
    slot->task = st == ST_OK ? task : NULL;
    return st == ST_OK;
}

/* What is left in the spool is dealt with first, by one worker at a time, and no task starts
 * meanwhile: a run that turns out not to have begun must find its name free. */
static bool is_recovering(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->config.jobs; i++) {
        const struct slot *slot = &supervisor->slots[i];
        if (slot->child.pid != 0 && (slot->task == NULL || slot->task->phase == TASK_SETTLING))
            return true;
    }
    return false;
}

static void fill(struct slot *slot)
{
    struct supervisor *supervisor = slot->supervisor;
    struct task *task;
    if (is_stopping(supervisor) || is_recovering(supervisor))
        return;
    if ((task = queue_first(supervisor->config.queue, TASK_UNSETTLED)) != NULL) {
        if (launch(slot, WORKER_SETTLE, task)) {
            task->phase = TASK_SETTLING;
            supervisor->swept = true;
        }
    } else if (!supervisor->swept) {
        supervisor->swept = launch(slot, WORKER_SETTLE, NULL);
    } else if ((task = queue_first(supervisor->config.queue, TASK_WAITING)) != NULL &&
               launch(slot, WORKER_RUN, task)) {
        task->phase = TASK_WORKING;
        task_status_set_text(task->status, "state", bytes_str("running"));
        json_object_set_new(task->status, "started", json_integer((json_int_t)clock_unix_ms()));
    }
}

/* Returns how many descriptors to wait on. */
static nfds_t tend(struct supervisor *supervisor)
{
    struct slot *slots = supervisor->slots;
    nfds_t count = 0;
    supervisor->polled[count++] = (struct pollfd){.fd = supervisor->wake_fd, .events = POLLIN};
    pthread_mutex_lock(&supervisor->config.queue->mutex);
    for (size_t i = 0; i < supervisor->config.jobs; i++)
        if (slots[i].child.pid != 0)
            attend(&slots[i]);
    for (size_t i = 0; i < supervisor->config.jobs; i++) {
        struct child *child = &slots[i].child;
        if (child->pid == 0)
            fill(&slots[i]);
        if (child->pid == 0)
            continue;
        supervisor->polled[count++] = (struct pollfd){.fd = child->reports.fd, .events = POLLIN};
        supervisor->polled[count++] = (struct pollfd){.fd = child->messages.fd, .events = POLLIN};
    }
    pthread_mutex_unlock(&supervisor->config.queue->mutex);
    return count;
}

static void *supervise(void *context)
{
    struct supervisor *supervisor = context;
    for (nfds_t count; (count = tend(supervisor)) > 1 || !is_stopping(supervisor);) {
        eventfd_t wakings;
        poll(supervisor->polled, count, TICK_MS);
        eventfd_read(supervisor->wake_fd, &wakings);
    }
    return NULL;
}

enum status supervisor_start(const struct supervisor_config *config, struct supervisor **out,
                             struct error *err)
{
    *out = NULL;
    struct supervisor *supervisor = calloc(1, sizeof *supervisor);
    if (supervisor == NULL)
        return error_no_memory(err);
    supervisor->config = *config;
    supervisor->slots = calloc(config->jobs, sizeof *supervisor->slots);
    supervisor->polled = calloc(2 * config->jobs + 1, sizeof *supervisor->polled);
    supervisor->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int code = supervisor->wake_fd < 0 ? errno : 0;
    if (supervisor->slots == NULL || supervisor->polled == NULL)
        code = ENOMEM;
    for (size_t i = 0; code == 0 && i < config->jobs; i++)
        supervisor->slots[i].supervisor = supervisor;
    const struct sigaction action = {.sa_handler = on_child, .sa_flags = SA_RESTART | SA_NOCLDSTOP};
    current = supervisor;
    sigaction(SIGCHLD, &action, NULL);
    if (code == 0)
        code = pthread_create(&supervisor->thread, NULL, supervise, supervisor);
    if (code != 0) {
        supervisor_close(supervisor);
        return error_system(err, code, "start the supervisor");
    }
    *out = supervisor;
    return ST_OK;
}

enum status supervisor_wait(struct supervisor *supervisor, struct error *err)
{
    pthread_join(supervisor->thread, NULL);
    *err = supervisor->halted;
    return err->status;
}

void supervisor_close(struct supervisor *supervisor)
{
    if (supervisor == NULL)
        return;
    current = NULL;
    if (supervisor->wake_fd >= 0)
        close(supervisor->wake_fd);
    free(supervisor->slots);
    free(supervisor->polled);
    free(supervisor);
}
