/* The system calls that a step does not simply get, and the seccomp filter made from them. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_CALLS_H
#define NIGHTLOG_SANDBOX_OBSERVE_CALLS_H

#include "core/buffer.h"

enum call_kind {
    CALL_OPEN,
    CALL_OPEN_HOW, /* openat2(), whose flags are in a structure. */
    CALL_LOOK,     /* statx(), as `ls` calls it. The older forms are too common to stop for. */
    CALL_CHANGE,   /* Changes a file, through a link at the end of the path. */
    CALL_ENTRY,    /* Makes, removes or changes the folder's entry itself. */
    CALL_SOCKET,
    CALL_BIND,
    CALL_LISTEN,
    CALL_CONNECT,
    CALL_SENDTO,
    CALL_SENDMSG,
    CALL_SENDMMSG,
    CALL_WRITE, /* Not in the filter: seen only while the tracer follows a thread closely. */
    CALL_FORK,
    CALL_IDENTITY,  /* Harmless when the kernel allows it, as setuid(getuid()) is. */
    CALL_ALLOWANCE, /* Sets a priority, a limit or the clock's rate. The kernel refuses too much. */
    CALL_FORBIDDEN, /* Never made. */
    CALL_ABSENT,    /* ENOSYS from the filter, so that programs fall back on a call that we see. */
};

/* Arguments are numbered from 1; 0 means that the call has no such argument. */
struct path_arguments {
    uint8_t folder; /* A descriptor. With no path, it is the file itself. */
    uint8_t path;
};

struct call {
    int number;
    enum call_kind kind;
    const char *name;
    const char *action;
    struct path_arguments file;
    struct path_arguments source; /* What a rename takes away. */
    struct path_arguments linked; /* What a hard link leads to. */
    uint8_t link_flags;
    uint8_t flags;
    uint8_t limit;       /* The new `struct rlimit`. The argument before it is the resource. */
    uint8_t owner;       /* The user ID of a chown. */
    uint8_t mode;        /* The file type of a mknod. */
    uint32_t request;    /* The one ioctl() that is meant. */
    uint64_t forbidding; /* Bits of `flags` that make the call a forbidden one. */
};

const struct call *call_find(uint64_t number); /* Or NULL. */
bool call_is_native(uint32_t architecture, uint64_t number);
/* Whether it is an open for reading or a look by path. `call` may be NULL. */
bool call_only_reads(const struct call *call, const uint64_t arguments[6]);

/* The BPF program. Without a tracer, every call that it would report fails with ENOSYS. Unless it
 * `stops_at_reads`, it lets through the calls that only read. */
MUST_CHECK enum status calls_build_filter(bool stops_at_reads, struct buffer *out,
                                          struct error *err);

#endif
