/* The thread that starts a step and traces it to its end.
 *
 * ptrace ties a tracee to one thread, and that thread waits only for its own children, so the rest
 * of the process is left alone. If it dies, the kernel kills everything that it traces. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_TRACER_H
#define NIGHTLOG_SANDBOX_OBSERVE_TRACER_H

#include "sandbox/evidence.h"
#include "sandbox/limits/scratch.h"
#include "sandbox/settings.h"
#include "sandbox/spawn.h"

struct tracer;

/* All borrowed until tracer_finish(). */
struct tracer_job {
    const struct settings *settings;
    struct command *command; /* Its descriptors are closed once it has started. */
    struct cgroup *cgroup;   /* A container's are adopted here, before TRACER_RUNNING. */
    int control_fd;          /* Our end of the command's CONTROL_FD, or from meeting_open(). */
    struct bytes launch;     /* What to send there. */
    struct scratch *scratch; /* Opened here, before TRACER_RUNNING. */
    struct evidence_log *log;
    struct sandbox_listener listener;
};

enum tracer_phase {
    TRACER_STARTING,
    TRACER_RUNNING,
    TRACER_LINGERING, /* The command has exited. */
    TRACER_DONE,      /* Every process is gone. */
};

enum tracer_stop {
    STOP_NONE,
    STOP_TIMEOUT,   /* Record where the step is, then kill it. */
    STOP_LEFTOVERS, /* Record what is running, then kill it. */
    STOP_NOW,
};

struct tracer_report {
    bool started; /* The command's process came to be. */
    bool timed_out;
    int wait_status; /* The command's. */
    uint64_t cpu_ms; /* Of the processes that were waited for in the sandbox. */
    uint64_t largest_process_bytes;
};

MUST_CHECK enum status tracer_start(const struct tracer_job *job, struct tracer **out,
                                    struct error *err);
/* Readable once the phase has changed since tracer_phase() was last called. */
int tracer_fd(const struct tracer *tracer);
enum tracer_phase tracer_phase(struct tracer *tracer);
/* Does not wait. STOP_NOW may follow another reason, and cuts it short. */
void tracer_stop(struct tracer *tracer, enum tracer_stop reason);
/* Waits for the end, and frees the tracer. */
MUST_CHECK enum status tracer_finish(struct tracer *tracer, struct tracer_report *report,
                                     struct error *err);

#endif
