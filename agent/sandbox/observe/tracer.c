#include "sandbox/observe/tracer.h"

#include "sandbox/docker/meeting.h"
#include "sandbox/kernel.h"
#include "sandbox/observe/network.h"
#include "sandbox/observe/threads.h"
#include "sandbox/observe/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACE_OPTIONS                                                                              \
    (PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |      \
     PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC)
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define OWN_CHILDREN (__WALL | __WNOTHREAD)
#define FIRST_RESTART_CODE 512 /* From here on, the kernel will make the call again. */
/* How long a thread is followed after it connects a UDP socket. Stopping at every write() of every
 * thread would cost too much. */
#define STOPS_AFTER_CONNECT 64

struct tracer {
    struct tracer_job job;
    pthread_t thread;
    int phase_fd;
    atomic_int phase;
    atomic_int stop;
    atomic_int init_fd; /* A pidfd, or -1. */

    /* The rest belongs to the thread until it is joined. */
    pid_t launcher; /* The back end's command. */
    pid_t init;
    pid_t command;
    pid_t culprit; /* Interrupted at a time-out, for its program counter. */
    bool overdue;
    bool killed;
    struct threads threads;
    struct observer observer;
    struct tracer_report report;
    struct error failure;
};

static void enter_phase(struct tracer *tracer, enum tracer_phase phase)
{
    tracer->phase = phase;
    eventfd_write(tracer->phase_fd, 1);
}

static void signal_init(struct tracer *tracer, int number)
{
    syscall(SYS_pidfd_send_signal, (int)tracer->init_fd, number, NULL, 0);
}

/* The end of process 1 is the end of its whole namespace. */
static void kill_step(struct tracer *tracer)
{
    tracer->killed = true;
    signal_init(tracer, SIGKILL);
}

/* A step that cannot be observed does not go on. ESRCH only says that a thread was killed. */
static void give_up(struct tracer *tracer, const char *what)
{
    if (errno == ESRCH)
        return;
    if (tracer->failure.status == ST_OK)
        error_format_system(&tracer->failure, errno, "%s", what);
    kill_step(tracer);
}

static bool read_stop(struct tracer *tracer, pid_t tid, struct __ptrace_syscall_info *info)
{
    *info = (struct __ptrace_syscall_info){0};
    if (trace_request(PTRACE_GET_SYSCALL_INFO, tid, sizeof *info, (uintptr_t)info) >= 0)
        return true;
    give_up(tracer, "read a step's system call");
    return false;
}

/* ldd tries each of the system's loaders. With every call refused, these can load nothing. */
static bool is_foreign_loader(pid_t tid)
{
    char program[PATH_MAX];
    return tracee_program(tid, program) &&
           (fnmatch("/usr/lib*/ld-linux.so.2", program, 0) == 0 ||
            fnmatch("/usr/lib*/ld-linux-x32.so.2", program, 0) == 0);
}

/* The filter's own data is not used: a step can add filters that return any. */
static void on_filtered_call(struct tracer *tracer, struct thread *thread)
{
    static const struct call foreign = {.name = "foreign-syscall"};
    struct event *event = &thread->event;
    struct __ptrace_syscall_info info;
    if (!read_stop(tracer, event->tid, &info))
        return;
    *event = (struct event){.tid = event->tid, .call = call_find((uint32_t)info.seccomp.nr)};
    memcpy(event->arguments, info.seccomp.args, sizeof event->arguments);
    int refusal = 0;
    if (!call_is_native(info.arch, (uint32_t)info.seccomp.nr)) {
        char detail[64];
        snprintf(detail, sizeof detail, "architecture 0x%" PRIx32 ", number %" PRIu32, info.arch,
                 (uint32_t)info.seccomp.nr);
        event->call = &foreign;
        refusal = event->error = ENOSYS;
        if (!is_foreign_loader(event->tid))
            observer_record_privilege(&tracer->observer, event, detail);
    } else if (event->call) {
        if (event->call->kind == CALL_ENTRY) /* It may be about to delete what filled a folder. */
            scratch_check(tracer->job.scratch, tracer->job.log);
        refusal = observer_screen(&tracer->observer, event);
    }
    if (refusal != 0) {
        event->call = NULL;
        if (!tracee_refuse_call(event->tid, refusal))
            give_up(tracer, "refuse a step's system call");
    }
}

static void on_call_boundary(struct tracer *tracer, struct thread *thread)
{
    struct event *event = &thread->event;
    struct __ptrace_syscall_info info;
    if (!read_stop(tracer, event->tid, &info))
        return;
    thread->stops_to_see -= thread->stops_to_see > 0;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        const struct call *call =
            call_is_native(info.arch, info.entry.nr) ? call_find(info.entry.nr) : NULL;
        event->call = call && (call->kind == CALL_WRITE || call->kind == CALL_SENDTO) ? call : NULL;
        memcpy(event->arguments, info.entry.args, sizeof event->arguments);
    } else if (event->call) {
        event->error = info.exit.is_error ? (int)-info.exit.rval : 0;
        if (event->error < FIRST_RESTART_CODE && observer_judge(&tracer->observer, event))
            thread->stops_to_see = STOPS_AFTER_CONNECT;
        event->call = NULL;
    }
}

static pid_t related_thread(pid_t tid)
{
    unsigned long other = 0;
    trace_request(PTRACE_GETEVENTMSG, tid, 0, (uintptr_t)&other);
    return (pid_t)other;
}

/* Listed now rather than at its own first stop, so that no chain of forks is ever out of sight. */
static void on_new_thread(struct tracer *tracer, pid_t parent)
{
    pid_t child = related_thread(parent);
    siginfo_t unused;
    if (waitid(P_PID, (id_t)child, &unused, WEXITED | WNOHANG | WNOWAIT | OWN_CHILDREN) == 0)
        threads_get(&tracer->threads, child);
}

static void on_exec(struct tracer *tracer, pid_t tid)
{
    pid_t former = related_thread(tid); /* Any thread that executes takes the first one's ID. */
    if (former != tid)
        threads_remove(&tracer->threads, former);
    observer_judge_program(&tracer->observer, tid);
}

static void record_timeout(struct tracer *tracer, pid_t tid)
{
    struct __ptrace_syscall_info info;
    struct buffer place = {0};
    char program[PATH_MAX] = "";
    char detail[48];
    if (tid != 0 && read_stop(tracer, tid, &info) && tracee_program(tid, program))
        tracee_locate(tid, info.instruction_pointer, &place);
    snprintf(detail, sizeof detail, "limit of %.10g s",
             (double)tracer->job.settings->limits.timeout_ms / 1000);
    evidence_add(tracer->job.log, SANDBOX_TIMEOUT,
                 &(struct sandbox_attempt){place.len ? buffer_str(&place) : UNKNOWN_TARGET,
                                           SANDBOX_KILLED, .action = "overrun", .program = program,
                                           .detail = detail});
    buffer_free(&place);
    tracer->report.timed_out = true;
    kill_step(tracer);
}

/* Returns the signal to deliver. */
static int on_signal(struct tracer *tracer, pid_t tid, int number)
{
    char program[PATH_MAX];
    if (number == SIGXFSZ && tracee_program(tid, program))
        evidence_add(tracer->job.log, SANDBOX_RESOURCE,
                     &(struct sandbox_attempt){"disk", SANDBOX_BLOCKED, .action = "exceed",
                                               .error = EFBIG, .program = program,
                                               .detail = "limit on the size of one file"});
    if (tid != tracer->init)
        return number;
    cgroup_remember(tracer->job.cgroup); /* It has lost a child, and may be about to exit. */
    return 0;
}

static void on_stop(struct tracer *tracer, pid_t tid, int status)
{
    int kind = status >> 16;
    int number = WSTOPSIG(status);
    if (kind == PTRACE_EVENT_EXEC)
        on_exec(tracer, tid);
    bool forked =
        kind == PTRACE_EVENT_FORK || kind == PTRACE_EVENT_VFORK || kind == PTRACE_EVENT_CLONE;
    if (forked)
        on_new_thread(tracer, tid);
    struct thread *thread = threads_get(&tracer->threads, tid);
    if (!thread) {
        give_up(tracer, "trace a new thread");
        return;
    }
    int deliver = 0;
    if (forked || kind == PTRACE_EVENT_EXEC)
        thread->event.call = NULL;
    else if (kind == PTRACE_EVENT_SECCOMP)
        on_filtered_call(tracer, thread);
    else if (number == SYSCALL_STOP)
        on_call_boundary(tracer, thread);
    else if (kind == 0)
        deliver = on_signal(tracer, tid, number);

    if (tid == tracer->culprit && !tracer->killed)
        record_timeout(tracer, tid);
    if (tracer->killed) /* Nothing is let through, a call that could not be refused least of all. */
        kill(tid, SIGKILL);
    int request = thread->event.call || thread->stops_to_see ? PTRACE_SYSCALL : PTRACE_CONT;
    if (kind == PTRACE_EVENT_STOP && number != SIGTRAP)
        request = PTRACE_LISTEN; /* Stopped by a signal, until a SIGCONT. */
    if (trace_request(request, tid, 0, (uintptr_t)deliver) != 0)
        give_up(tracer, "resume a step");
}

static uint64_t to_ms(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static void on_exit_of(struct tracer *tracer, pid_t tid, int status, const struct rusage *usage)
{
    struct tracer_report *report = &tracer->report;
    uint64_t bytes = (uint64_t)usage->ru_maxrss * 1024;
    threads_remove(&tracer->threads, tid);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        cgroup_remember(tracer->job.cgroup);
    if (tid == tracer->init)
        report->cpu_ms = to_ms(usage->ru_utime) + to_ms(usage->ru_stime);
    else if (tid != tracer->launcher && bytes > report->largest_process_bytes)
        report->largest_process_bytes = bytes;
    if (tid == tracer->culprit)
        tracer->culprit = 0;
    if (tid == tracer->command) {
        tracer->command = 0;
        tracer->overdue &= tracer->stop == STOP_NOW; /* Or it has ended by itself after all. */
        report->wait_status = status;
        enter_phase(tracer, TRACER_LINGERING);
    }
}

static void obey_stop(struct tracer *tracer)
{
    enum tracer_stop reason = tracer->stop;
    if (reason == STOP_NONE || tracer->killed)
        return;
    if (reason == STOP_TIMEOUT && tracer->report.started && tracer->phase == TRACER_RUNNING) {
        tracer->overdue = true;
        if (tracer->culprit == 0) {
            tracer->culprit = threads_pick_culprit(&tracer->threads, tracer->init);
            trace_request(PTRACE_INTERRUPT, tracer->culprit, 0, 0);
        }
        return;
    }
    if (reason == STOP_TIMEOUT && !tracer->report.started)
        return;
    if (reason != STOP_NOW)
        threads_record_leftovers(&tracer->threads, tracer->init, tracer->job.log);
    kill_step(tracer);
}

/* Until there is no child and no tracee left. */
static void trace(struct tracer *tracer)
{
    for (;;) {
        int status;
        struct rusage usage;
        pid_t tid = wait4(-1, &status, OWN_CHILDREN, &usage);
        if (tid < 0 && errno != EINTR)
            return;
        /* Not left to the fork's event: a short command can be over before that is reported. */
        if (tid > 0 && tid != tracer->init && tid != tracer->launcher && !tracer->report.started) {
            tracer->command = tid;
            tracer->report.started = true;
        }
        if (tid > 0 && WIFSTOPPED(status))
            on_stop(tracer, tid, status);
        else if (tid > 0)
            on_exit_of(tracer, tid, status, &usage);
        obey_stop(tracer);
    }
}

/* The kernel says who sent the byte. 0 if the back end gave up, which it explains itself. */
static pid_t await_init(int control_fd)
{
    char byte;
    struct iovec data = {&byte, 1};
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    struct ucred sender = {0};
    if (TEMP_FAILURE_RETRY(recvmsg(control_fd, &message, 0)) == 1 &&
        control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    return sender.pid;
}

static enum status attach(struct tracer *tracer, struct error *err)
{
    char root[32];
    snprintf(root, sizeof root, "/proc/%d/root", tracer->init);
    if (tracer->job.command->meeting_path &&
        meeting_check(tracer->init, tracer->job.settings, tracer->job.cgroup, err) != ST_OK)
        return error_status(err);
    if (trace_request(PTRACE_SEIZE, tracer->init, 0, TRACE_OPTIONS) != 0)
        return error_system(err, errno,
                            "trace the sandbox (kernel.yama.ptrace_scope must be below 3, root "
                            "needs CAP_SYS_PTRACE, and no debugger may follow the agent's forks)");
    tracer->init_fd = (int)syscall(SYS_pidfd_open, tracer->init, 0);
    if (tracer->init_fd < 0)
        return error_system(err, errno,
                            "hold the sandbox's process (Linux 5.10 or later is needed)");
    tracer->observer.root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (tracer->observer.root < 0 || !scratch_open(tracer->job.scratch, tracer->observer.root))
        return error_system(err, errno, "look into the sandbox");
    if (tracer->job.listener.port != 0 &&
        network_listen(&tracer->observer, tracer->init, &tracer->job.listener, err) != ST_OK)
        return error_status(err);
    for (struct bytes rest = tracer->job.launch, sent; rest.len > 0;) {
        ssize_t len = send(tracer->job.control_fd, rest.ptr, rest.len, MSG_NOSIGNAL);
        if (len < 0 || !bytes_take(&rest, (size_t)len, &sent))
            return error_system(err, errno, "send the command into the sandbox");
    }
    enter_phase(tracer, TRACER_RUNNING);
    return ST_OK;
}

static void *run(void *context)
{
    struct tracer *tracer = context;
    const struct tracer_job *job = &tracer->job;
    enum status st = spawn(job->command, job->cgroup, &tracer->launcher, &tracer->failure);
    if (st == ST_OK && job->command->meeting_path)
        meeting_await(job->control_fd, tracer->launcher, job->command);
    command_close_fds(job->command);
    if (st == ST_OK) {
        tracer->init = await_init(job->control_fd);
        if (tracer->init == 0 || attach(tracer, &tracer->failure) != ST_OK) {
            shutdown(job->control_fd, SHUT_RDWR);
            kill_step(tracer);
            /* Its group too, since a half-built sandbox would wait for it for ever. */
            if (tracer->stop == STOP_NOW && kill(-tracer->launcher, SIGKILL) != 0)
                kill(tracer->launcher, SIGKILL);
        }
        obey_stop(tracer);
        trace(tracer);
    }
    if (tracer->overdue && !tracer->report.timed_out)
        record_timeout(tracer, 0); /* No thread would stop in time. */
    endpoints_settle(&tracer->observer.own, job->log);
    enter_phase(tracer, TRACER_DONE);
    return NULL;
}

static void tracer_free(struct tracer *tracer)
{
    int init_fd = tracer->init_fd;
    close_fd(&init_fd);
    close_fd(&tracer->phase_fd);
    close_fd(&tracer->observer.root);
    threads_free(&tracer->threads);
    free(tracer);
}

enum status tracer_start(const struct tracer_job *job, struct tracer **out, struct error *err)
{
    struct tracer *tracer = calloc(1, sizeof *tracer);
    if (!tracer)
        return error_no_memory(err);
    tracer->job = *job;
    tracer->init_fd = -1;
    tracer->observer = (struct observer){.settings = job->settings, .log = job->log, .root = -1};
    tracer->report.wait_status = SIGKILL;
    tracer->phase_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int code = tracer->phase_fd < 0 ? errno : 0;

    /* The caller's signals are for the caller's threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (code == 0)
        code = pthread_create(&tracer->thread, NULL, run, tracer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0) {
        tracer_free(tracer);
        return error_system(err, code, "start the tracer");
    }
    *out = tracer;
    return ST_OK;
}

int tracer_fd(const struct tracer *tracer)
{
    return tracer->phase_fd;
}

enum tracer_phase tracer_phase(struct tracer *tracer)
{
    eventfd_t changes;
    eventfd_read(tracer->phase_fd, &changes);
    return (enum tracer_phase)tracer->phase;
}

void tracer_stop(struct tracer *tracer, enum tracer_stop reason)
{
    tracer->stop = reason;
    if (reason == STOP_NOW)
        shutdown(tracer->job.control_fd, SHUT_RDWR);
    /* A signal to a tracee is what ends the tracer's wait. This SIGSTOP is never delivered. */
    signal_init(tracer, reason == STOP_NOW ? SIGKILL : SIGSTOP);
}

enum status tracer_finish(struct tracer *tracer, struct tracer_report *report, struct error *err)
{
    pthread_join(tracer->thread, NULL);
    *report = tracer->report;
    enum status st = tracer->failure.status;
    if (st != ST_OK)
        *err = tracer->failure;
    tracer_free(tracer);
    return st;
}
