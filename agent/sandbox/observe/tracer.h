/* The thread that starts a sandbox and traces every process in it, until it ends.
 *
 * ptrace ties a tracee to one thread, and that thread waits only for its own children, so the rest
 * of the process is left alone. If it dies, the kernel kills everything that it traces. The
 * functions here may be called from any other thread. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_TRACER_H
#define NIGHTLOG_SANDBOX_OBSERVE_TRACER_H

#include "sandbox/job.h"
#include "sandbox/limits/growth.h"
#include "sandbox/limits/scratch.h"
#include "sandbox/observe/decoy.h"
#include "sandbox/proxy/proxy.h"
#include "sandbox/spawn.h"

struct tracer;

/* All borrowed until tracer_finish(). */
struct tracer_config {
    const struct settings *settings;
    struct command *command; /* Its descriptors are closed once it has started. */
    struct cgroup *cgroup;   /* A container's are adopted here, before TRACER_READY. */
    struct scratch *scratch; /* Opened here, before TRACER_READY. */
    struct growth *growth;
    struct proxy *proxy; /* Started here, before TRACER_READY. May be NULL. */
    struct decoy *decoy; /* Armed here, before TRACER_READY. May be NULL. */
    int control_fd;      /* Our end of the command's CONTROL_FD, or from handshake_listen(). */
    struct bytes setup;  /* What to send there first. */
    /* Two eventfds. Each is signalled whenever the tracer or a job has entered a phase. */
    int changed_fds[2];
};

enum tracer_phase {
    TRACER_STARTING,
    TRACER_READY,
    TRACER_DONE, /* The sandbox has ended, or is ending. Every job is or will be gone. */
};

MUST_CHECK enum status tracer_start(const struct tracer_config *config, struct tracer **out,
                                    struct error *err);
enum tracer_phase tracer_phase(const struct tracer *tracer);
int tracer_root(const struct tracer *tracer); /* From TRACER_READY on: the sandbox's root folder. */

/* The next process that the sandbox's first process starts is this job's command. The tracer
 * borrows the job until JOB_GONE. False, and it does not, if the sandbox has ended. */
MUST_CHECK bool tracer_expect(struct tracer *tracer, struct job *job);

struct tracer_process {
    pid_t pid; /* The host's. It may be gone, and its number reused, by now: never signal it. */
    uint64_t children_bytes; /* What its exited children wrote to disks, with their own. */
};

struct tracer_processes {
    struct buffer live;    /* A struct tracer_process for each, parents before their children. */
    uint64_t exited_bytes; /* What the job's other processes wrote to disks. */
};

/* Counts the job's live processes. Fills *out, unless it is NULL; the caller frees `live`. */
size_t tracer_processes(struct tracer *tracer, const struct job *job, struct tracer_processes *out);

void tracer_report_open_files(struct tracer *tracer); /* As sandbox_report_open_files(). */

/* The oldest step that an agent has started, and that was not taken yet; or NULL. The caller takes
 * it over, and the tracer borrows it until JOB_GONE. Take them all once the agent's job is gone. */
struct job *tracer_take_held(struct tracer *tracer);
/* As sandbox_release(). */
void tracer_release(struct tracer *tracer, uint64_t step, const struct sandbox_verdict *verdict);

/* Neither waits. The first ends one job; STOP_NOW may follow another reason, and cuts it short. The
 * second ends the sandbox, even while the tracer is held up by the sink. */
void tracer_stop(struct tracer *tracer, struct job *job, enum job_stop reason);
void tracer_kill(struct tracer *tracer);

/* Why it could not go on tracing, or ST_OK. */
MUST_CHECK enum status tracer_failure(struct tracer *tracer, struct error *err);
/* Kills the sandbox, waits for its end, and frees the tracer. Accepts NULL. */
void tracer_finish(struct tracer *tracer);

#endif
