#include "sandbox/observe/stops.h"

#include "base/clock.h"
#include "sandbox/kernel.h"
#include "sandbox/observe/network.h"
#include "sandbox/observe/reads.h"
#include "sandbox/observe/tracee.h"
#include "sandbox/observe/writes.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define OWN_CHILDREN (__WALL | __WNOTHREAD)
#define FIRST_RESTART_CODE 512 /* From here on, a signal came, and the call may be made again. */
/* How long a thread is followed after it connects a UDP socket. Stopping at every write() of every
 * thread would cost too much. */
#define STOPS_AFTER_CONNECT 64

#define FAIR_ROUND_EVENTS 64

static void report(const struct tracer *tracer, uint64_t step, enum sandbox_class class,
                   struct sandbox_attempt attempt)
{
    sink_report(&tracer->config.settings->sink, step, class, &attempt);
}

static struct job *newest_job(struct tracer *tracer)
{
    pthread_mutex_lock(&tracer->lock);
    struct job *job = tracer->jobs;
    pthread_mutex_unlock(&tracer->lock);
    return job;
}

/* 0 unless exactly one step has processes. */
static uint64_t only_step(struct tracer *tracer)
{
    const struct job *job = newest_job(tracer);
    return job && !job->traced.next ? job->step : 0;
}

/* What cannot be observed does not go on. ESRCH only says that a thread was killed. */
static void give_up(struct tracer *tracer, const char *what)
{
    if (errno == ESRCH)
        return;
    struct error err;
    error_format_system(&err, errno, "%s", what);
    tracer_fail(tracer, &err);
}

/* A process that forks meanwhile does not get away: its child is killed at its first stop. */
static void kill_job(struct tracer *tracer, struct job *job)
{
    job->traced.killing = true;
    for (size_t i = 0; i < tracer->threads.count; i++)
        if (tracer->threads.items[i].job == job && tracer->threads.items[i].leads_process)
            kill(tracer->threads.items[i].event.tid, SIGKILL);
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
    event->call = call_find((uint32_t)info.seccomp.nr);
    event->error = 0;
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
            scratch_check(tracer->config.scratch, &tracer->config.settings->sink,
                          only_step(tracer));
        reads_give_way(&tracer->observer, &tracer->threads, event);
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
    bool sees_writes = thread->stops_to_see > 0;
    thread->stops_to_see -= sees_writes;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        const struct call *call =
            call_is_native(info.arch, info.entry.nr) ? call_find(info.entry.nr) : NULL;
        memcpy(event->arguments, info.entry.args, sizeof event->arguments);
        bool sends = sees_writes && call && (call->kind == CALL_WRITE || call->kind == CALL_SENDTO);
        event->call = sends || call_only_reads(call, event->arguments) ? call : NULL;
    } else if (event->call) {
        event->error = info.exit.is_error ? (int)-info.exit.rval : 0;
        if (thread->job && event->error == 0) {
            writes_after_call(&tracer->observer, event, (int)info.exit.rval);
            growth_make_room(tracer->config.growth, tracer->config.scratch->proc);
        }
        if (thread->job && event->error >= FIRST_RESTART_CODE)
            network_note_interrupted(&tracer->observer, event);
        if (thread->job && event->error < FIRST_RESTART_CODE &&
            observer_judge(&tracer->observer, event) && thread->program != 0)
            thread->stops_to_see = STOPS_AFTER_CONNECT;
        event->call = NULL;
    }
}

/* With a `tid` of 0, no thread would stop in time to say where it is. */
static void time_out(struct tracer *tracer, struct job *job, pid_t tid)
{
    struct __ptrace_syscall_info info;
    struct buffer place = {0};
    char program[PATH_MAX] = "";
    char detail[48];
    if (tid != 0 && read_stop(tracer, tid, &info) && tracee_program(tid, program))
        tracee_locate(tid, info.instruction_pointer, &place);
    bool is_own =
        job->own_timeout_ms > 0; /* Like timeout(1), that breaks no limit of the user's. */
    uint64_t limit_ms = is_own ? job->own_timeout_ms : tracer->config.settings->limits.timeout_ms;
    snprintf(detail, sizeof detail, "%slimit of %.10g s", is_own ? "its own " : "",
             (double)limit_ms / 1000);
    job->timed_out = true;
    kill_job(tracer, job);
    report(tracer, job->step, SANDBOX_TIMEOUT,
           (struct sandbox_attempt){place.len ? buffer_str(&place) : UNKNOWN_TARGET,
                                    is_own ? SANDBOX_NOTED : SANDBOX_KILLED, .action = "overrun",
                                    .program = program, .detail = detail});
    buffer_free(&place);
}

/* Returns the signal to deliver. */
static int on_signal(struct tracer *tracer, const struct thread *thread, int number)
{
    char program[PATH_MAX];
    if (number == SIGXFSZ && thread->job && tracee_program(thread->event.tid, program))
        report(tracer, thread->event.step, SANDBOX_RESOURCE,
               (struct sandbox_attempt){"disk", SANDBOX_BLOCKED, .action = "exceed", .error = EFBIG,
                                        .program = program,
                                        .detail = "limit on the size of one file"});
    return thread->job ? number : 0;
}

static void resume(struct tracer *tracer, const struct thread *thread, int status, int signal)
{
    pid_t tid = thread->event.tid;
    /* Nothing is let through, a call that could not be refused least of all. */
    if (tracer->killed || (thread->job && thread->job->traced.killing))
        kill(tid, SIGKILL);
    bool follows =
        thread->event.call || thread->stops_to_see || reads_follow(&tracer->observer, thread);
    int request = follows ? PTRACE_SYSCALL : PTRACE_CONT;
    if (status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        request = PTRACE_LISTEN; /* Stopped by a signal, until a SIGCONT. */
    if (trace_request(request, tid, 0, (uintptr_t)signal) != 0)
        give_up(tracer, "resume a step");
}

static void end_job(struct tracer *tracer, struct job *job)
{
    endpoints_report(&tracer->observer.own, job->step, &tracer->config.settings->sink);
    pthread_mutex_lock(&tracer->lock);
    struct job **link = &tracer->jobs;
    while (*link != job)
        link = &(*link)->traced.next;
    *link = job->traced.next;
    pthread_mutex_unlock(&tracer->lock);
    job->phase = JOB_GONE;
    tracer_announce(tracer);
}

static void forget_thread(struct tracer *tracer, pid_t tid)
{
    const struct thread *thread = threads_find(&tracer->threads, tid);
    struct job *job = thread ? thread->job : NULL;
    if (tracer->observer.decoy)
        decoy_take_caller(tracer->observer.decoy, tid);
    if (job && thread->event.call)
        writes_after_death(&tracer->observer, &thread->event);
    pthread_mutex_lock(&tracer->lock);
    threads_remove(&tracer->threads, tid);
    pthread_mutex_unlock(&tracer->lock);
    if (job && job->traced.culprit == tid) {
        job->traced.culprit = 0;
        tracer->has_request = true; /* To pick another. */
    }
    if (job && --job->traced.thread_count == 0)
        end_job(tracer, job);
}

static struct thread *add_thread(struct tracer *tracer, pid_t tid, struct job *job,
                                 struct thread_family family)
{
    pthread_mutex_lock(&tracer->lock);
    struct thread *thread = threads_get(&tracer->threads, tid);
    if (thread && job) {
        thread->job = job;
        thread->event.step = job->step;
        thread->leads_process = family.process == tid;
        thread->family = family;
        job->traced.thread_count++;
    }
    pthread_mutex_unlock(&tracer->lock);
    if (!thread)
        give_up(tracer, "trace a new thread");
    return thread;
}

static pid_t related_thread(pid_t tid)
{
    unsigned long other = 0;
    trace_request(PTRACE_GETEVENTMSG, tid, 0, (uintptr_t)&other);
    return (pid_t)other;
}

/* A child is of its parent's job, and a child of process 1 is the expected job's command. */
static void on_fork(struct tracer *tracer, const struct thread *parent)
{
    const struct event *fork = &parent->event;
    bool leads = !fork->call || !(event_argument(fork, fork->call->flags) & CLONE_THREAD);
    pid_t child = related_thread(fork->tid);
    struct thread_family family = {.process = leads ? child : parent->family.process,
                                   .parent = parent->family.process};
    struct job *job = parent->job;
    uint64_t program = parent->program;
    bool is_command = job == NULL;
    if (is_command) {
        pthread_mutex_lock(&tracer->lock);
        job = tracer->expected;
        tracer->expected = NULL;
        pthread_mutex_unlock(&tracer->lock);
        if (!job) {
            errno = EPROTO;
            give_up(tracer, "the sandbox started a process that no step asked for");
            return;
        }
        job->started = tracer->has_run_a_step = true;
        job->traced.command = child;
        job->phase = JOB_RUNNING;
        tracer_announce(tracer);
    }
    siginfo_t unused; /* A child that was killed at once may have been reaped by now. */
    bool exists =
        waitid(P_PID, (id_t)child, &unused, WEXITED | WNOHANG | WNOWAIT | OWN_CHILDREN) == 0;
    struct thread *thread = exists ? add_thread(tracer, child, job, family) : NULL;
    if (thread)
        thread->program = program;
    if (thread && thread->first_stop != 0)
        resume(tracer, thread, thread->first_stop, 0);
    else if (thread && job->traced.killing)
        kill(child, SIGKILL);
    else if (!thread && is_command)
        end_job(tracer, job);
}

/* A parent that is killed in the middle of a fork never says whose the child is. That child has not
 * run yet, and goes the way of its parent. A thread needs no help with that. */
static void kill_strays(struct tracer *tracer)
{
    const struct threads *threads = &tracer->threads;
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].event.call && threads->items[i].event.call->kind == CALL_FORK)
            return;
    for (size_t i = 0; i < threads->count; i++) {
        pid_t tid = threads->items[i].event.tid;
        if (!threads->items[i].job && tid != tracer->init && tracee_process(tid) == tid)
            kill(tid, SIGKILL);
    }
    tracer->has_strays = false;
}

static void start_program(struct tracer *tracer, struct thread *thread,
                          struct sandbox_program *program)
{
    const struct sandbox_sink *sink = &tracer->config.settings->sink;
    program->id = ++thread->job->traced.program_count;
    program->parent = thread->program;
    program->replaces = thread->has_executed;
    thread->program = program->id;
    thread->has_executed = true;
    if (sink->program)
        sink->program(sink->context, thread->job->step, program);
    observer_judge_program(&tracer->observer, &thread->event);
}

/* The process leaves the agent's job, and is the command of a new one. */
static void hold_as_step(struct tracer *tracer, struct thread *thread,
                         const struct sandbox_program *program)
{
    struct job *own = thread->job;
    struct job *job = job_create(++own->traced.step_count);
    size_t size;
    struct error err = {ST_IO, "out of memory"};
    if (!job || !(job->held.program = program_copy(program, &size)) ||
        proxy_begin_step(tracer->config.proxy, job->step, &err) != ST_OK) {
        if (job)
            job_free(job);
        tracer_fail(tracer, &err);
        return;
    }
    pid_t tid = thread->event.tid;
    job->started = job->watched.report->was_held = true;
    job->stops_at_reads = own->stops_at_reads;
    job->wait_status = SIGKILL;
    job->phase = JOB_HELD;
    job->traced.command = tid;
    job->traced.thread_count = 1;
    pthread_mutex_lock(&tracer->lock);
    *thread = (struct thread){
        {tid, .step = job->step}, job, .leads_process = true, .family = thread->family};
    job->traced.next = tracer->jobs;
    tracer->jobs = job;
    pthread_mutex_unlock(&tracer->lock);

    own->agent->held(own->agent->context, job->step, program, tracee_reads_pipe(tid));
    pthread_mutex_lock(&tracer->lock); /* Only now, so that its end cannot be told before this. */
    struct job **last = &tracer->held;
    while (*last)
        last = &(*last)->held.next;
    *last = job;
    pthread_mutex_unlock(&tracer->lock);
    tracer_announce(tracer);
    if (--own->traced.thread_count == 0)
        end_job(tracer, own);
}

static void on_exec(struct tracer *tracer, struct thread *thread)
{
    const struct job *job = thread->job;
    struct sandbox_program program;
    thread->event.call = NULL;
    if (!program_read(&tracer->programs, &tracer->observer, thread->event.tid, &program)) {
        errno = ENOMEM;
        give_up(tracer, "read a program's arguments");
    } else if (job->agent && thread->event.tid != job->traced.command &&
               !job->agent->is_own(job->agent->context, &program)) {
        if (!job->traced.killing)
            hold_as_step(tracer, thread, &program);
    } else {
        start_program(tracer, thread, &program);
    }
}

static void release(struct tracer *tracer, struct job *job)
{
    struct thread *thread = threads_find(&tracer->threads, job->traced.command);
    struct bytes refusal = bytes_str(job->held.verdict.refusal);
    job->held.ran = refusal.len == 0;
    job->held.program->time_ms = (int64_t)clock_unix_ms();
    if (job->held.ran)
        start_program(tracer, thread, job->held.program);
    else if (!tracee_refuse_program(thread->event.tid, refusal, SANDBOX_STATUS_REFUSED))
        kill_job(tracer, job);
    job->phase = JOB_RUNNING;
    resume(tracer, thread, 0, 0);
    tracer_announce(tracer);
}

static void on_stop(struct tracer *tracer, pid_t tid, int status)
{
    struct thread *thread = threads_find(&tracer->threads, tid);
    if (!thread && !(thread = add_thread(tracer, tid, NULL, (struct thread_family){0})))
        return;
    if (!thread->job && tid != tracer->init) {
        thread->first_stop = status;
        tracer->has_strays = true;
        return;
    }

    int kind = status >> 16;
    int deliver = 0;
    reads_notice(&tracer->observer, thread);
    if (kind == PTRACE_EVENT_EXEC) {
        pid_t former = related_thread(tid); /* Any thread that executes takes the first one's ID. */
        if (former != tid)
            forget_thread(tracer, former);
        thread = threads_find(&tracer->threads, tid);
        if (thread->job)
            on_exec(tracer, thread);
        if (thread->job && thread->job->phase == JOB_HELD)
            return;
    } else if (kind == PTRACE_EVENT_FORK || kind == PTRACE_EVENT_VFORK ||
               kind == PTRACE_EVENT_CLONE) {
        on_fork(tracer, thread);
        thread = threads_find(&tracer->threads, tid);
        thread->event.call = NULL;
    } else if (kind == PTRACE_EVENT_SECCOMP) {
        on_filtered_call(tracer, thread);
    } else if (WSTOPSIG(status) == SYSCALL_STOP) {
        on_call_boundary(tracer, thread);
    } else if (kind == 0 && !(WSTOPSIG(status) == SIGSTOP && reads_take_signal(thread))) {
        deliver = on_signal(tracer, thread, WSTOPSIG(status));
    }
    struct job *job = thread->job;
    if (job && tid == job->traced.culprit && !job->traced.killing)
        time_out(tracer, job, tid);
    resume(tracer, thread, status, deliver);
}

/* Process 1 is the last to be reported gone, so this is asked of every process that is killed. */
static void notice_end_of_sandbox(struct tracer *tracer)
{
    if (tracer->phase == TRACER_DONE || !(tracer->killed || kernel_is_exiting(tracer->init)))
        return;
    tracer->phase = TRACER_DONE;
    if (tracer->killed || !tracer->has_run_a_step)
        return;
    struct sandbox_attempt loss = {"sandbox", SANDBOX_NOTED, .action = "lose",
                                   .detail = "it died, and this step's processes with it"};
    bool reported = false;
    for (const struct job *job = newest_job(tracer); job; job = job->traced.next) {
        if (job->started)
            report(tracer, job->step, SANDBOX_RESOURCE, loss);
        reported |= job->started;
    }
    loss.detail = "it died between steps";
    if (!reported)
        report(tracer, 0, SANDBOX_RESOURCE, loss);
}

/* The kernel counts such a kill before it sends the signal. */
static void notice_oom_kills(struct tracer *tracer, const struct job *job)
{
    uint64_t kills = cgroup_oom_kills(tracer->config.cgroup);
    if (kills <= tracer->oom_kills)
        return;
    char detail[48];
    snprintf(detail, sizeof detail, "limit of %" PRIu64 " bytes",
             tracer->config.settings->limits.memory_bytes);
    report(tracer, job->step, SANDBOX_RESOURCE,
           (struct sandbox_attempt){"memory", SANDBOX_KILLED, kills - tracer->oom_kills,
                                    .action = "exceed", .detail = detail});
    tracer->oom_kills = kills;
}

static uint64_t to_ms(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static void on_exit_of(struct tracer *tracer, pid_t tid, int status, const struct rusage *usage)
{
    struct thread *thread = threads_find(&tracer->threads, tid);
    struct job *job = thread ? thread->job : NULL;
    if (job) {
        pthread_mutex_lock(&tracer->lock);
        threads_count_exit(&tracer->threads, thread, (uint64_t)usage->ru_oublock * 512);
        pthread_mutex_unlock(&tracer->lock);
    }
    bool killed =
        job && thread->leads_process && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (killed)
        notice_oom_kills(tracer, job);
    if (killed || tid == tracer->init)
        notice_end_of_sandbox(tracer);
    if (job)
        job->largest_process_bytes =
            MAX(job->largest_process_bytes, (uint64_t)usage->ru_maxrss * 1024);
    const struct sandbox_sink *sink = &tracer->config.settings->sink;
    if (job && thread->has_executed && sink->program_end)
        sink->program_end(sink->context, job->step, thread->program, status);
    if (job && tid == job->traced.command) {
        /* If we did not kill it, it has ended by itself after all. */
        if (job->traced.overdue && !job->timed_out && (job->traced.killing || tracer->killed))
            time_out(tracer, job, 0);
        job->traced.command = job->traced.culprit = 0;
        job->wait_status = status;
        job->cpu_ms = to_ms(usage->ru_utime) + to_ms(usage->ru_stime);
        if (job->traced.thread_count > 1) {
            job->phase = JOB_LINGERING;
            tracer_announce(tracer);
        }
    }
    forget_thread(tracer, tid);
}

static void obey_requests(struct tracer *tracer)
{
    for (struct job *job = newest_job(tracer); job; job = job->traced.next) {
        enum job_stop reason = job->stop;
        if (reason == STOP_NONE && job->phase == JOB_HELD && job->held.has_verdict)
            release(tracer, job);
        if (reason == STOP_NONE || job->traced.killing)
            continue;
        if (reason != STOP_TIMEOUT) {
            if (reason == STOP_LISTED)
                threads_list_processes(&tracer->threads, job, &job->killed);
            kill_job(tracer, job);
        } else if (job->phase == JOB_RUNNING && job->traced.culprit == 0) {
            job->traced.overdue = true;
            job->traced.culprit = threads_pick_culprit(&tracer->threads, job);
            trace_request(PTRACE_INTERRUPT, job->traced.culprit, 0, 0);
        }
    }
}

/* False once there is no child and no tracee left. */
static bool handle_next(struct tracer *tracer, pid_t wanted, int flags)
{
    int status;
    struct rusage usage;
    pid_t tid = wait4(wanted, &status, OWN_CHILDREN | flags, &usage);
    if (tid < 0)
        return errno == EINTR;
    if (tid > 0 && WIFSTOPPED(status))
        on_stop(tracer, tid, status);
    else if (tid > 0)
        on_exit_of(tracer, tid, status, &usage);
    if (tracer->has_strays)
        kill_strays(tracer);
    if (tracer->has_request && atomic_exchange(&tracer->has_request, false))
        obey_requests(tracer);
    return true;
}

/* wait4() prefers the newest tracee, so a few busy ones could starve all that are older. Now and
 * then, each thread is asked in turn. */
void stops_handle_all(struct tracer *tracer)
{
    for (size_t events = 1; handle_next(tracer, -1, 0); events++) {
        if (events < FAIR_ROUND_EVENTS + 8 * tracer->threads.count)
            continue;
        events = 0;
        for (size_t i = 0, count = tracer->threads.count; i < MIN(count, tracer->threads.count);
             i++)
            handle_next(tracer, tracer->threads.items[i].event.tid, WNOHANG);
    }

    pthread_mutex_lock(&tracer->lock);
    tracer->phase = TRACER_DONE;
    pthread_mutex_unlock(&tracer->lock);
    for (struct job *job; (job = newest_job(tracer));)
        end_job(tracer, job);
    tracer_announce(tracer);
}
