/* The threads in a sandbox, and what can be said about those of a step when it is stopped. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_THREADS_H
#define NIGHTLOG_SANDBOX_OBSERVE_THREADS_H

#include "sandbox/job.h"
#include "sandbox/observe/observer.h"

struct thread {
    struct event event; /* Its ID; and, unless `call` is NULL, the call that it is in. */
    /* NULL for the sandbox's first process, and for a new thread whose parent has not yet been
     * seen to fork it. Such a one waits at its first stop, whose status is first_stop. */
    struct job *job;
    int first_stop;
    bool leads_process;
    struct thread_family {
        pid_t process;
        /* The rest is kept in the thread that leads the process. */
        pid_t parent;            /* The process that can wait for it, or 0 for a step's command. */
        uint64_t children_bytes; /* What its exited children wrote to disks, with their own. */
        bool has_lost_thread;    /* One of its other threads has exited. */
        bool has_exited;         /* Its writes are in its job's written_bytes by now. */
    } family;
    uint64_t program;  /* The ID of the one that it runs, or 0 before the step's command starts. */
    bool has_executed; /* It started that program, and is not just a fork of it. */
    unsigned stops_to_see; /* While above 0, it stops at every call. */
    bool has_decoy_signal; /* A SIGSTOP from the decoy is on its way. */
};

/* Starts as {0}. Oldest first. A pointer into it lasts until it next changes. */
struct threads {
    struct thread *items;
    size_t count;
};

struct thread *threads_find(const struct threads *threads, pid_t tid);
struct thread *threads_get(struct threads *threads, pid_t tid); /* Adds it; NULL without memory. */
void threads_remove(struct threads *threads, pid_t tid);
void threads_free(struct threads *threads);

/* At the exit of a thread of a job. If it led a process, adds what that wrote itself to the job's
 * written_bytes. `total_bytes` is the kernel's count, which includes the children that the process
 * waited for. Every exited child is taken to be one of those. */
void threads_count_exit(const struct threads *threads, struct thread *thread, uint64_t total_bytes);

/* The thread most likely to be why the step has not ended: the busiest that is running, or else
 * the first thread of the newest process. 0 if there is none. */
pid_t threads_pick_culprit(const struct threads *threads, const struct job *job);
/* Adds the program and the command line of each of the job's processes. */
void threads_list_processes(const struct threads *threads, const struct job *job,
                            struct strings *out);

#endif
