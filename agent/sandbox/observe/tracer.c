#include "sandbox/observe/tracer.h"

#include "base/io.h"
#include "base/thread.h"
#include "sandbox/docker/handshake.h"
#include "sandbox/kernel.h"
#include "sandbox/observe/network.h"
#include "sandbox/observe/stops.h"
#include "sandbox/observe/tracee.h"
#include "sandbox/observe/writes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TRACE_OPTIONS                                                                              \
    (PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |      \
     PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC)

void tracer_announce(const struct tracer *tracer)
{
    eventfd_write(tracer->config.changed_fds[0], 1);
    eventfd_write(tracer->config.changed_fds[1], 1);
}

static void signal_init(struct tracer *tracer, int number)
{
    syscall(SYS_pidfd_send_signal, (int)tracer->init_fd, number, NULL, 0);
}

/* The end of process 1 is the end of its whole namespace. */
void tracer_kill(struct tracer *tracer)
{
    tracer->killed = true;
    signal_init(tracer, SIGKILL);
    shutdown(tracer->config.control_fd, SHUT_RDWR);
}

void tracer_fail(struct tracer *tracer, const struct error *err)
{
    pthread_mutex_lock(&tracer->lock);
    if (tracer->failure.status == ST_OK)
        tracer->failure = *err;
    pthread_mutex_unlock(&tracer->lock);
    tracer_kill(tracer);
}

/* At Yama's scope 2, tracing takes CAP_SYS_PTRACE. An ordinary user has that over bubblewrap's user
 * namespace, but not over an engine's container. Scope 3 allows no tracing, and cannot be lowered.
 */
static enum status explain_refusal(int code, bool has_engine, struct error *err)
{
    struct buffer text = {0};
    kernel_read(&text, AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope");
    uint64_t scope = kernel_field(&text, "");
    buffer_free(&text);
    const char *fix = "root needs CAP_SYS_PTRACE, and no debugger may follow the agent's forks";
    if (scope >= 3)
        fix = "kernel.yama.ptrace_scope is 3: set it to 1 in /etc/sysctl.d, and reboot";
    else if (scope == 2 && has_engine && geteuid() != 0)
        fix = "kernel.yama.ptrace_scope is 2: use --sandbox bwrap, or run "
              "sudo sysctl kernel.yama.ptrace_scope=1";
    return error_system(err, code, "trace the sandbox (%s)", fix);
}

static enum status attach(struct tracer *tracer, struct error *err)
{
    const struct tracer_config *config = &tracer->config;
    char root[32];
    snprintf(root, sizeof root, "/proc/%d/root", tracer->init);
    if (config->command->control_path &&
        handshake_check(tracer->init, config->settings, config->cgroup, err) != ST_OK)
        return error_status(err);
    if (trace_request(PTRACE_SEIZE, tracer->init, 0, TRACE_OPTIONS) != 0)
        return explain_refusal(errno, config->command->control_path != NULL, err);
    tracer->init_fd = (int)syscall(SYS_pidfd_open, tracer->init, 0);
    if (tracer->init_fd < 0)
        return error_system(err, errno,
                            "hold the sandbox's process (Linux 5.10 or later is needed)");
    tracer->observer.root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (tracer->observer.root < 0 ||
        !scratch_open(config->scratch, config->settings, tracer->observer.root))
        return error_system(err, errno, "look into the sandbox");
    if (network_listen(&tracer->observer, tracer->init, err) != ST_OK)
        return error_status(err);
    if (config->decoy)
        decoy_arm(config->decoy);
    int code = io_write_stream(config->control_fd, config->setup);
    return code == 0 ? ST_OK : error_system(err, code, "send the sandbox its settings");
}

/* Each stop and exit of a tracee sends its tracer a SIGCHLD. The kernel drops that ignored signal
 * unless this thread blocks it, in which case it wakes another thread for nothing. */
static void unblock_sigchld(void)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGCHLD);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static void *run(void *context)
{
    struct tracer *tracer = context;
    const struct tracer_config *config = &tracer->config;
    struct error err;
    enum status st = spawn(config->command, config->cgroup, &tracer->launcher, &err);
    command_close_fds(config->command);
    if (st == ST_OK && config->command->control_path)
        handshake_accept(config->control_fd, tracer->launcher);
    if (st == ST_OK && (tracer->init = spawn_await_init(config->control_fd)) != 0)
        st = attach(tracer, &err);

    /* The launcher's group too, since a half-built sandbox would wait for it for ever. */
    bool ready = st == ST_OK && tracer->init != 0;
    if (!ready && tracer->killed && tracer->launcher > 0 && kill(-tracer->launcher, SIGKILL) != 0)
        kill(tracer->launcher, SIGKILL);
    if (st != ST_OK)
        tracer_fail(tracer, &err);
    if (!ready || tracer->killed) {
        tracer_kill(tracer);
    } else {
        tracer->phase = TRACER_READY;
        tracer_announce(tracer);
    }
    unblock_sigchld();
    stops_handle_all(tracer);
    return NULL;
}

enum status tracer_start(const struct tracer_config *config, struct tracer **out, struct error *err)
{
    struct tracer *tracer = calloc(1, sizeof *tracer);
    if (!tracer)
        return error_no_memory(err);
    tracer->config = *config;
    tracer->init_fd = -1;
    tracer->observer = (struct observer){config->settings, config->proxy, .root = -1,
                                         .growth = config->growth, .decoy = config->decoy};
    pthread_mutex_init(&tracer->lock, NULL);
    int code = thread_start(&tracer->thread, 0, run, tracer);
    if (code != 0) {
        free(tracer);
        return error_system(err, code, "start the tracer");
    }
    *out = tracer;
    return ST_OK;
}

enum tracer_phase tracer_phase(const struct tracer *tracer)
{
    return tracer->phase;
}

int tracer_root(const struct tracer *tracer)
{
    return tracer->observer.root;
}

bool tracer_expect(struct tracer *tracer, struct job *job)
{
    pthread_mutex_lock(&tracer->lock);
    bool ready = tracer->phase == TRACER_READY;
    job->wait_status = SIGKILL;
    if (ready) {
        job->traced.next = tracer->jobs;
        tracer->jobs = tracer->expected = job;
    }
    pthread_mutex_unlock(&tracer->lock);
    return ready;
}

size_t tracer_processes(struct tracer *tracer, const struct job *job, struct tracer_processes *out)
{
    size_t count = 0;
    pthread_mutex_lock(&tracer->lock);
    if (out)
        *out = (struct tracer_processes){.exited_bytes = job->traced.written_bytes};
    for (size_t i = 0; i < tracer->threads.count; i++) {
        const struct thread *thread = &tracer->threads.items[i];
        if (thread->job != job || !thread->leads_process || thread->family.has_exited)
            continue;
        count++;
        struct tracer_process process = {thread->event.tid, thread->family.children_bytes};
        if (out)
            buffer_append(&out->live, bytes_of(&process, sizeof process));
    }
    pthread_mutex_unlock(&tracer->lock);
    return count;
}

void tracer_report_open_files(struct tracer *tracer)
{
    pthread_mutex_lock(&tracer->lock);
    for (size_t i = 0; i < tracer->threads.count; i++) {
        const struct thread *thread = &tracer->threads.items[i];
        if (thread->job && thread->leads_process)
            writes_report_open_files(&tracer->config.settings->sink, thread->job->step,
                                     thread->event.tid);
    }
    pthread_mutex_unlock(&tracer->lock);
}

/* A signal to a tracee is what ends the tracer's wait. This one is never delivered. */
static void wake(struct tracer *tracer)
{
    tracer->has_request = true;
    signal_init(tracer, SIGSTOP);
}

struct job *tracer_take_held(struct tracer *tracer)
{
    pthread_mutex_lock(&tracer->lock);
    struct job *job = tracer->held;
    if (job)
        tracer->held = job->held.next;
    pthread_mutex_unlock(&tracer->lock);
    return job;
}

void tracer_release(struct tracer *tracer, uint64_t step, const struct sandbox_verdict *verdict)
{
    pthread_mutex_lock(&tracer->lock);
    for (struct job *job = tracer->jobs; job; job = job->traced.next) {
        if (job->step == step && !job->held.has_verdict) {
            job->held.verdict = *verdict;
            job->held.has_verdict = true;
        }
    }
    pthread_mutex_unlock(&tracer->lock);
    wake(tracer);
}

void tracer_stop(struct tracer *tracer, struct job *job, enum job_stop reason)
{
    job->stop = reason;
    wake(tracer);
}

enum status tracer_failure(struct tracer *tracer, struct error *err)
{
    pthread_mutex_lock(&tracer->lock);
    enum status st = tracer->failure.status;
    if (st != ST_OK)
        *err = tracer->failure;
    pthread_mutex_unlock(&tracer->lock);
    return st;
}

void tracer_finish(struct tracer *tracer)
{
    if (!tracer)
        return;
    tracer_kill(tracer);
    pthread_join(tracer->thread, NULL);
    int init_fd = tracer->init_fd;
    io_close(&init_fd);
    io_close(&tracer->observer.root);
    endpoints_free(&tracer->observer.own);
    gateway_port_close(tracer->observer.gateway);
    threads_free(&tracer->threads);
    program_reader_free(&tracer->programs);
    free(tracer);
}
