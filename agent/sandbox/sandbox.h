/* Runs untrusted commands in isolation, and reports what the kernel stops them from doing.
 *
 *     sandbox_open()      once for a run
 *     sandbox_execute()   for each step, one at a time
 *     sandbox_close()     kills whatever still runs
 *
 * A step runs as the user `agent`, with no capabilities and no network but the sandbox's own
 * loopback. It sees the mounts, and the host's /usr or a container's image, all read-only. It can
 * write to /workspace, /tmp, /dev/shm and its HOME. Every process dies with the calling process.
 *
 * The caller keeps its user ID, its signal handlers and its other children. While a sandbox is
 * open, no thread may wait for "any child" (wait(), waitpid(-1)): that would take the tracer's
 * events.
 */
#ifndef NIGHTLOG_SANDBOX_SANDBOX_H
#define NIGHTLOG_SANDBOX_SANDBOX_H

#include "sandbox/events.h"
#include "sandbox/extras.h"
#include "sandbox/proxy/upstream.h"

#include <sys/types.h>

/* Paths and names as a step sees them. */
#define SANDBOX_USER "agent"
#define SANDBOX_HOME "/home/agent"
#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_SCRIPT "/nightlog/script"
#define SANDBOX_GATEWAY_PORT 61081 /* On 127.0.0.1. */

struct sandbox; /* One thread at a time. Separate ones are independent. */

enum sandbox_profile {
    SANDBOX_STRICT, /* Only the workspace lasts from one step to the next. */
    SANDBOX_DEV,    /* So do HOME, /tmp, loopback and background processes. */
};

/* Memory, CPU and processes are for all that runs in the sandbox together. None may be 0. */
struct sandbox_limits {
    uint64_t memory_bytes; /* No swap. Files in memory count, and may take half of it. */
    uint32_t cpu_millis;   /* Thousandths of one CPU. */
    uint32_t pids;         /* Processes and threads. */
    uint64_t disk_bytes;   /* How much the files on disk may grow over the whole run. */
    uint64_t timeout_ms;   /* For one step. */
    size_t output_bytes;   /* Kept of each stream: half from its start, half from its end. */
};

/* 512 MiB, half a CPU, 256 processes, 2 GiB of disk, 60 seconds, 4 MiB of output. */
struct sandbox_limits sandbox_default_limits(void);
/* All CPUs, half the memory, 4,096 processes, 30 minutes, and 20 GiB or half of what is free on
 * the disk where `folder` is or will be. */
struct sandbox_limits sandbox_dev_limits(const char *folder);

struct sandbox_owner {
    uid_t uid;
    gid_t gid;
};

/* Who the steps are to the host, and so who must own a workspace: the calling user, or an
 * unprivileged one in place of root. */
struct sandbox_owner sandbox_owner(void);

struct sandbox_file {
    const char *path; /* Absolute, and free of links. It covers any file that the step has there. */
    struct bytes content;
};

struct disk_baseline {   /* What the disk limit counts from. */
    uint64_t bytes;      /* The size of the steps' files. Never 0 once it is measured. */
    uint64_t link_bytes; /* That of the files in `workspace_links`. */
};

struct sandbox_config {
    const char *backend; /* "bwrap", which NULL also means, or "docker". */
    const char *image;   /* For "docker" alone. The engine must already have it. */
    const char *program; /* The back end's executable. NULL looks in /usr, then along PATH. */
    enum sandbox_profile profile;
    struct sandbox_limits limits;
    bool no_decoy; /* Stop at every read, as SANDBOX_STRICT does, even if a decoy can be had. */

    /* Absolute paths on the host, free of links. Steps start in `workspace`, or in /tmp if it is
     * NULL. `workspace_source` is the folder that it is a copy of, and may be NULL. */
    const char *workspace;
    const char *workspace_source;
    /* Optional: no less than the workspace takes on disk. It saves measuring that at the start, and
     * what it is too much adds to the disk limit. */
    uint64_t workspace_bytes;
    /* Optional: a folder of hard links to files of the workspace. What a step adds to those counts
     * towards the disk limit even after it has deleted them. */
    const char *workspace_links;
    /* For SANDBOX_DEV: a folder to make for HOME and /tmp, which sandbox_close() removes. Its
     * parent must exist. */
    const char *folder;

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
    /* What steps may reach through a proxy: values of --allow-host. Ends with NULL, or is NULL. */
    const char *const *allow_hosts;
    struct upstreams upstreams; /* Its `exceptions` is borrowed until sandbox_close(). */

    /* That of an earlier sandbox of the run, or {0} for the files as they are now. */
    struct disk_baseline disk_baseline;
    const struct extras *extras; /* May be NULL. */
    /* Optional. Where the system cannot lay a step's writes over a cache, this copies the cache to
     * the new folder `to`, for sandbox_owner(). */
    enum status (*copy_cache)(const char *from, const char *to, struct error *err);

    struct sandbox_sink sink;
};

#define SANDBOX_READS_DECOY "decoy"
#define SANDBOX_READS_STOPS "stops"

/* What is really in force. The strings last until sandbox_close(). */
struct sandbox_controls {
    const char *backend; /* "bwrap" or "docker" */
    const char *image;   /* "NAME (sha256:ID)", or NULL. */
    const char *level;   /* "full", or "reduced" if any of the next three is not a cgroup. */
    const char *memory;  /* "cgroup-v2", "cgroup-v1" or "polling" */
    const char *cpu;     /* "cgroup-v2", "cgroup-v1" or "none" */
    const char *pids;    /* "cgroup-v2", "cgroup-v1" or "rlimit" */
    const char *disk;    /* "polling" */
    const char *reads; /* How a denied read is seen: SANDBOX_READS_DECOY or SANDBOX_READS_STOPS. */
    const char *why_no_decoy; /* For people, if one was wanted and could not be had; or NULL. */
    const char *warning; /* One line for the user on what is reduced and the fix; NULL if full. */
    const char *caches;  /* "overlay", "copy" or "empty"; NULL if there are none. */
    const struct extras *extras; /* Those that are shown. */
    struct disk_baseline disk_baseline;
    struct sandbox_limits limits;
    /* If reduced: the memory, CPU and processes of the caller's own cgroup, such as a container's,
     * which its steps share with it. 0 where there is no limit. */
    struct sandbox_limits shared;
};

struct sandbox_result;

/* For a command that is itself an agent. Its events carry SANDBOX_AGENT_STEP, and it has no time
 * limit. Any other program that it starts is a step, numbered from 1, and is held before its first
 * instruction until sandbox_release(). When the agent ends, so do those steps.
 *
 * The functions are called from the sandbox's threads. While the first two run, all of it waits. */
struct sandbox_agent {
    /* Whether the program is a part of the agent. What its first process becomes always is. */
    bool (*is_own)(void *context, const struct sandbox_program *program);
    void (*held)(void *context, uint64_t step, const struct sandbox_program *program,
                 bool reads_pipe);
    /* Once for each step that was held. The result has no output. */
    void (*ended)(void *context, uint64_t step, const struct sandbox_result *result);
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
    /* Read-only and executable: the programs of pinned tools. They are mounted when the sandbox
     * starts, so under SANDBOX_DEV a step with files that it lacks costs a restart. */
    const struct sandbox_file *files;
    size_t file_count;
    uint64_t number; /* Its events carry this. Under SANDBOX_DEV, no two steps may share one. */
    /* Unless it is 0, a shorter time limit that the step chose. To reach it is only noted. */
    uint64_t timeout_ms;
    const struct sandbox_agent *agent; /* With the number SANDBOX_AGENT_STEP; otherwise NULL. */

    bool relay_stdin; /* Feed the step from stdin_fd. Otherwise it reads /dev/null. */
    int stdin_fd;
    bool relay_output; /* Also copy all output, as it comes, to these two. */
    int stdout_fd;
    int stderr_fd;
    /* In place of both relays: the command gets a terminal of its own, which follows the one on
     * stdin_fd and stdout_fd. Nothing that passes through it is kept. */
    bool terminal;
    bool cancellable; /* Kill the step once cancel_fd is readable or hung up. It is not read. */
    int cancel_fd;
};

struct sandbox_result {
    int exit_status; /* As a shell has it: 128 + signal if a signal ended the command. */
    int signal;      /* That signal, or 0. */
    bool timed_out;  /* With either of these, signal is SIGKILL. */
    bool cancelled;
    uint64_t own_timeout_ms; /* The step's `timeout_ms`. */
    /* These three are for a step that an agent started. */
    bool was_held;
    bool never_ran; /* It was refused, or killed while it was held. */
    bool ended_with_agent;
    size_t background; /* How many of its processes run on. */
    struct sandbox_output out;
    struct sandbox_output err;
    struct sandbox_traffic traffic;
    int64_t exit_time_ms; /* Unix time. */
    uint64_t wall_ms;
    /* These three are of the whole sandbox while the step ran. */
    uint64_t cpu_ms;
    uint64_t throttled_ms;
    uint64_t peak_memory_bytes;
};

/* On cgroup v2, moves the caller into a cgroup of its own, as the first sandbox_open() does. Call
 * one of them before starting a child that lasts: a service's cgroup can be divided only while it
 * holds no other process. */
void sandbox_claim_cgroup(const char *backend);

/* Checks the settings and runs one empty step, so that a machine that cannot isolate fails here,
 * with a message that names the fix. Copies what it keeps. The caller owns *out, which is NULL on
 * failure. ST_USAGE: a limit, mount, variable, host or back end is refused. */
MUST_CHECK enum status sandbox_open(const struct sandbox_config *config, struct sandbox **out,
                                    struct error *err);
const struct sandbox_controls *sandbox_controls(const struct sandbox *sandbox);

/* Runs one step, in a new sandbox with the same files if the last one has died. By the time it
 * returns, the sink has had all that the step did so far. ST_OK means that it ran under every
 * control, however it ended. Anything else is our own failure: the step did not start, or was
 * killed, and *result holds what was seen until then. Free *result in either case. */
MUST_CHECK enum status sandbox_execute(struct sandbox *sandbox, const struct sandbox_step *step,
                                       struct sandbox_result *result, struct error *err);
void sandbox_result_free(struct sandbox_result *result); /* Leaves it as {0}. */

#define SANDBOX_STATUS_REFUSED 126
#define SANDBOX_REFUSAL_SIZE 512

struct sandbox_verdict {
    /* Unless it is "", the process only prints this on stderr, and exits SANDBOX_STATUS_REFUSED. */
    char refusal[SANDBOX_REFUSAL_SIZE];
    bool no_timeout;
};

/* Lets a step that is held go on. Any thread may call it, also if the step has ended meanwhile. */
void sandbox_release(struct sandbox *sandbox, uint64_t step, const struct sandbox_verdict *verdict);

/* Kills every process at once and for good, for an owner that cannot record what they do. Unlike
 * the rest, it may be called from any thread. */
void sandbox_halt(struct sandbox *sandbox);
/* Tells the sink's `touch` of each file in the workspace that a process can write to without
 * another call that the tracer sees. It too may be called from any thread. */
void sandbox_report_open_files(struct sandbox *sandbox);

void sandbox_close(struct sandbox *sandbox); /* Accepts NULL. */

/* Removes the empty cgroups that agents which died in a step left under the caller's own, and
 * returns how many. sandbox_open() does this too. */
size_t sandbox_clear_stale(void);

#endif
