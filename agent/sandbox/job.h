/* The processes of one step, from its start until the last of them is gone. */
#ifndef NIGHTLOG_SANDBOX_JOB_H
#define NIGHTLOG_SANDBOX_JOB_H

#include "sandbox/streams.h"

#include <stdatomic.h>

enum job_phase {
    JOB_STARTING,
    JOB_HELD, /* An agent has started it, and it waits for its verdict. */
    JOB_RUNNING,
    JOB_LINGERING, /* The command has exited, and other processes have not. */
    JOB_GONE,      /* The tracer does not touch it again. */
};

enum job_stop {
    STOP_NONE,
    STOP_TIMEOUT, /* If the command is still running: report where it is, then kill them all. */
    STOP_LISTED,  /* Put the processes in `killed`, then kill them. */
    STOP_NOW,
};

/* It belongs to the caller of sandbox_execute() until the step has
 * its result, and to the monitor if it runs on. */
struct job {
    uint64_t step;
    const struct sandbox_agent *agent; /* If it is an agent's own, or NULL. */
    uint64_t own_timeout_ms;           /* In place of the sandbox's limit, or 0. */
    bool stops_at_reads; /* It began with the filter for that, as the decoy was disarmed. */
    _Atomic enum job_phase phase;
    _Atomic enum job_stop stop; /* Set by tracer_stop(). */

    /* The tracer writes each of these before the phase in which it is read. */
    bool started;          /* The command's process came to be. */
    bool timed_out;        /* From JOB_LINGERING on, as are the next two. */
    int wait_status;       /* The command's. */
    uint64_t cpu_ms;       /* The command's, with the children that it waited for. */
    struct strings killed; /* At JOB_GONE: a program and a command line for each. */
    _Atomic uint64_t largest_process_bytes;

    struct {                             /* Of a step that an agent started. */
        struct sandbox_program *program; /* Its command, until that runs. */
        struct sandbox_verdict verdict;  /* Set under the tracer's lock, and then the next. */
        _Atomic bool has_verdict;
        bool ran;         /* From JOB_RUNNING on. */
        struct job *next; /* For tracer_take_held(). */
    } held;

    struct { /* The tracer's own. */
        size_t thread_count;
        uint64_t program_count;
        uint64_t step_count;    /* Of an agent. */
        uint64_t written_bytes; /* To disks, by its processes that have exited. Under the lock. */
        pid_t command;
        pid_t culprit; /* Interrupted at a time-out, for its program counter. */

        bool overdue;
        bool killing;
        struct job *next;
    } traced;

    struct {            /* The monitor's own. */
        bool executing; /* It is an agent's step, and has no result yet. */
        struct streams streams;
        struct sandbox_background *report;
        uint64_t written_bytes; /* By its processes, when the disk was last measured. */
        uint64_t new_bytes;     /* Of that, since the time before. */
        uint64_t earlier_bytes; /* What the job wrote in the interval before. */
        bool awaits_exit; /* The count lacks a process whose exit the tracer has yet to report. */
        struct job *next;
    } watched;
};

/* With no streams yet. NULL without memory. */
struct job *job_create(uint64_t step);
void job_free(struct job *job);

#endif
