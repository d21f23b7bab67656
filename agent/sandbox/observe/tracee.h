/* Reading a traced thread, by its ID on the host. All that comes back is untrusted. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_TRACEE_H
#define NIGHTLOG_SANDBOX_OBSERVE_TRACEE_H

#include "core/buffer.h"

#include <limits.h>
#include <sys/types.h>

MUST_CHECK bool tracee_read(pid_t tid, uint64_t address, void *out, size_t len);
MUST_CHECK bool tracee_read_string(pid_t tid, uint64_t address, char out[PATH_MAX]);

pid_t tracee_process(pid_t tid);                    /* 0 if it is gone. */
pid_t tracee_parent(pid_t tid);                     /* Its parent process, or 0. */
bool tracee_program(pid_t tid, char out[PATH_MAX]); /* False, and "", if it is exiting. */
/* Our own duplicate of its descriptor, for the caller to close; or -1. */
int tracee_take_fd(pid_t tid, int fd);
/* What a descriptor or AT_FDCWD stands for: a path in the sandbox, or "pipe:[7]" and the like. */
MUST_CHECK bool tracee_fd_path(pid_t tid, int fd, char out[PATH_MAX]);
/* Follows the links in `relative` from the folder `path`, as the thread would, and leaves the
 * result there. From the first part that does not exist, the text alone decides. */
void tracee_resolve(pid_t tid, int root, char path[PATH_MAX], const char *relative,
                    bool follow_last);

/* Whether it has other threads, or this address lies in memory shared between processes. */
bool tracee_shares_memory(pid_t tid, uint64_t address);
/* Appends "module+0xoffset", counted from where the module is loaded. */
void tracee_locate(pid_t tid, uint64_t address, struct buffer *out);

/* At a seccomp stop, makes the call fail with this errno instead of running. */
MUST_CHECK bool tracee_refuse_call(pid_t tid, int code);

/* At the first stop after a call has returned: that call, and its errno or 0. */
MUST_CHECK bool tracee_last_call(pid_t tid, uint64_t *number, uint64_t arguments[6], int *error);
MUST_CHECK bool tracee_set_error(pid_t tid, int code); /* There, changes the errno. */

/* At the stop after an execve(): in place of the program, the process will write the text to its
 * stderr and exit with this status. The text is at most 1,000 bytes. */
MUST_CHECK bool tracee_refuse_program(pid_t tid, struct bytes text, uint8_t status);
bool tracee_reads_pipe(pid_t tid); /* Whether its stdin is a pipe or a socket. */

/* ptrace() with numbers for its last two arguments. */
long trace_request(int request, pid_t tid, uintptr_t address, uintptr_t data);

#endif
