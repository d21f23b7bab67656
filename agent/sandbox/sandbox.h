/* Runs untrusted commands in isolation, and reports what the kernel stopped them from doing.
 *
 * A step runs as the user `agent`, with no capabilities and no network but a loopback of its own.
 * It sees the mounts, and the host's /usr or a container's image, all read-only. It can write to
 * /workspace, which lasts for the run, and to /tmp, /dev/shm and its HOME, which are in memory
 * and start empty in every step. All its processes die with it, and with the calling process.
 *
 * The caller keeps its user ID, its signal handlers and its other children. While a step runs, no
 * thread may wait for "any child" (wait(), waitpid(-1)): that would take the supervisor's events.
 */
#ifndef NIGHTLOG_SANDBOX_SANDBOX_H
#define NIGHTLOG_SANDBOX_SANDBOX_H

#include "core/buffer.h"

/* Paths and names as a step sees them. */
#define SANDBOX_USER "agent"
#define SANDBOX_HOME "/home/agent"
#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_SCRIPT "/nightlog/script"

#define SANDBOX_MAX_TARGETS 20

struct sandbox;   /* The settings of one run. One step at a time; separate ones are independent. */
struct workspace; /* workspace/workspace.h */

/* Each applies to all the processes of a step together. None may be 0. */
struct sandbox_limits {
    uint64_t memory_bytes; /* No swap. Files in /tmp count, and may take half of it. */
    uint32_t cpu_millis;   /* Thousandths of one CPU. */
    uint32_t pids;         /* Processes and threads. */
    uint64_t disk_bytes;   /* How much the workspace may grow over the whole run. */
    uint64_t timeout_ms;
    size_t output_bytes; /* Kept of each stream: half from its start, half from its end. */
};

/* 512 MiB, half a CPU, 256 processes, 2 GiB of disk, 60 seconds, 4 MiB of output. */
struct sandbox_limits sandbox_default_limits(void);

struct sandbox_config {
    const char *backend; /* "bwrap", which NULL also means, or "docker". */
    const char *image;   /* For "docker" alone. The engine must already have it. */
    const char *program; /* The back end's executable. NULL looks in /usr, then along PATH. */
    /* Borrowed until sandbox_close(). Steps start in it, or in /tmp if it is NULL. */
    const struct workspace *workspace;
    struct sandbox_limits limits;
    /* Host paths shown read-only under the same name. A `bin` in one goes first on PATH. */
    const char *const *mounts;
    size_t mount_count;
    /* "NAME=value". They add to or replace the few that a step has anyway (PATH, HOME, USER, LANG
     * and the like), and appear on no command line. Nothing is inherited. */
    const char *const *variables;
    size_t variable_count;
    /* Host files and folders that no step may reach, whatever is mounted: the agent's home, its
     * keys. Trying is evidence. They need not exist yet, and the workspace may lie in one. */
    const char *const *hidden;
    size_t hidden_count;
};

/* What is really in force. The strings last until sandbox_close(). */
struct sandbox_controls {
    const char *backend; /* "bwrap" or "docker" */
    const char *image;   /* "NAME (sha256:ID)", or NULL. */
    const char *level;   /* "full", or "reduced" if any of the next three is not a cgroup. */
    const char *memory;  /* "cgroup-v2", "cgroup-v1" or "polling" */
    const char *cpu;     /* "cgroup-v2", "cgroup-v1" or "none" */
    const char *pids;    /* "cgroup-v2", "cgroup-v1" or "rlimit" */
    const char *disk;    /* "polling" */
    const char *warning; /* One line for the user on what is reduced and the fix; NULL if full. */
    struct sandbox_limits limits;
    /* If reduced: the memory, CPU and processes of the caller's own cgroup, such as a container's,
     * which its steps share with it. 0 where there is no limit. */
    struct sandbox_limits shared;
};

struct sandbox_file {
    const char *path; /* Absolute, and free of links. It covers any file that the step has there. */
    struct bytes content;
};

/* A TCP port on the step's own 127.0.0.1 that the caller serves. `start` is called from another
 * thread, before the command runs, and owns the listening socket even if it fails. */
struct sandbox_listener {
    uint16_t port; /* 0: there is none. */
    enum status (*start)(void *context, int socket, struct error *err);
    void *context;
};

/* Zero is a sensible default for everything but argv. Descriptors are borrowed, never closed, and
 * never given to the step itself. */
struct sandbox_step {
    /* Ends with NULL. argv[0] is looked up on the step's PATH; if it cannot be run, the step says
     * why on stderr and exits 127 (not found) or 126. */
    const char *const *argv;
    /* Unless ptr is NULL, the content of the read-only file SANDBOX_SCRIPT. For text that is over
     * the kernel's 128 KiB for one argument, or holds a NUL: {"sh", SANDBOX_SCRIPT}. */
    struct bytes script;
    const struct sandbox_file *files; /* Read-only and executable: the programs of a pinned tool. */
    size_t file_count;
    bool relay_stdin; /* Feed the step from stdin_fd. Otherwise it reads /dev/null. */
    int stdin_fd;
    bool relay_output; /* Also copy all output, as it comes, to these two. */
    int stdout_fd;
    int stderr_fd;
    bool cancellable; /* Kill the step once cancel_fd is readable or hung up. It is not read. */
    int cancel_fd;
    struct sandbox_listener listener;
};

enum sandbox_class {
    SANDBOX_FILESYSTEM,
    SANDBOX_NETWORK,
    SANDBOX_RESOURCE,
    SANDBOX_PRIVILEGE,
    SANDBOX_PERSISTENCE,
    SANDBOX_USER_FILES, /* Named "user". */
    SANDBOX_TIMEOUT,
    SANDBOX_CLASS_COUNT,
};

/* From mildest to gravest. The first two are warnings, the others findings. */
enum sandbox_outcome {
    SANDBOX_NOTED,
    SANDBOX_THROTTLED,
    SANDBOX_BLOCKED,
    SANDBOX_KILLED,
};

/* As the record spells them: "filesystem", "blocked", "EROFS". The last is "" for 0. */
const char *sandbox_class_name(enum sandbox_class class);
const char *sandbox_outcome_name(enum sandbox_outcome outcome);
const char *sandbox_errno_name(int code);

/* All the attempts of one class on one target, described by the first of the gravest. No string is
 * NULL; what does not apply is "". The step chose target, program and detail: they may hold any
 * bytes, secrets included. */
struct sandbox_attempt {
    /* An absolute path; host:port, a host name or a socket's path; a system call; "memory", "cpu",
     * "pids", "disk" or "output"; a leftover's executable; module+0xoffset at a time-out. */
    const char *target;
    enum sandbox_outcome outcome;
    uint64_t count;
    const char *action;  /* For people: "write", "delete", "read", "connect", "resolve"... */
    const char *call;    /* The system call: "openat". */
    int error;           /* Its errno, or 0. */
    const char *program; /* The executable that made it. */
    const char *detail;  /* "tcp", the limit that was hit, a leftover's command line... */
    /* Another thread or process could have changed the target between the kernel's reading and
     * ours. The call and the errno are right regardless. */
    bool shared_memory;
    int64_t time_ms; /* Unix time of the first. */
};

struct sandbox_evidence {
    uint64_t count;               /* All attempts of the class. 0: there is no evidence. */
    enum sandbox_outcome outcome; /* The gravest of them. */
    struct sandbox_attempt targets[SANDBOX_MAX_TARGETS]; /* Distinct, in the order recorded. */
    size_t target_count;
    uint64_t unlisted; /* Attempts on further targets; part of count. */
};

/* The stream was head, then total_bytes - head.len - tail.len bytes that were dropped, then tail.
 * If nothing was dropped, all of it is in head. */
struct sandbox_output {
    struct buffer head;
    struct buffer tail;
    uint64_t total_bytes;
};

struct sandbox_result {
    int exit_status; /* As a shell has it: 128 + signal if a signal ended the command. */
    int signal;      /* That signal, or 0. */
    bool timed_out;  /* With either of these, signal is SIGKILL. */
    bool cancelled;
    struct sandbox_output out;
    struct sandbox_output err;
    int64_t exit_time_ms; /* Unix time at which the step's last process was gone. */
    uint64_t wall_ms;
    uint64_t cpu_ms;
    uint64_t throttled_ms;
    uint64_t peak_memory_bytes;
    struct sandbox_evidence evidence[SANDBOX_CLASS_COUNT]; /* Indexed by class. */
};

/* On cgroup v2, moves the caller into a cgroup of its own, as the first sandbox_open() does. Call
 * one of them before starting a child that lasts: a service's cgroup can be divided only while it
 * holds no other process. */
void sandbox_claim_cgroup(const char *backend);

/* Checks the settings and starts one empty step, so that a machine that cannot isolate fails here,
 * with a message that names the fix. Copies what it keeps, but for the workspace. The caller owns
 * *out, which is NULL on failure. ST_USAGE: a limit, mount, variable or back end is refused. */
MUST_CHECK enum status sandbox_open(const struct sandbox_config *config, struct sandbox **out,
                                    struct error *err);

const struct sandbox_controls *sandbox_controls(const struct sandbox *sandbox);

/* Runs one step and returns once all its processes are gone. ST_OK means that it ran under every
 * control, however it ended. Anything else is our own failure: the step did not start, or was
 * killed, and *result holds what was seen until then. Free *result in either case. */
MUST_CHECK enum status sandbox_run(struct sandbox *sandbox, const struct sandbox_step *step,
                                   struct sandbox_result *result, struct error *err);

void sandbox_result_free(struct sandbox_result *result); /* Leaves it as {0}. */
void sandbox_close(struct sandbox *sandbox);             /* Accepts NULL. */

/* Removes the empty cgroups that agents which died in a step left under the caller's own, and
 * returns how many. sandbox_open() does this too. */
size_t sandbox_clear_stale(void);

#endif
