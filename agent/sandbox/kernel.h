/* Small dealings with the kernel: its text files and descriptors. */
#ifndef NIGHTLOG_SANDBOX_KERNEL_H
#define NIGHTLOG_SANDBOX_KERNEL_H

#include "base/io.h"
#include "core/buffer.h"

#include <limits.h>
#include <sys/types.h>

/* The name is relative to `folder`, which may be AT_FDCWD. Failures leave errno set. */

/* Replaces the content of out. */
bool kernel_read(struct buffer *out, int folder, const char *format, ...) PRINTF_LIKE(3, 4);
bool kernel_link(char out[PATH_MAX], int folder, const char *format, ...) PRINTF_LIKE(3, 4);
bool kernel_write(int folder, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

/* The number after `key` on the first line that starts with it, or 0. */
uint64_t kernel_field(struct buffer *text, const char *key);

struct task_stat {
    char state; /* 'R', 'S', 'Z'... */
    bool exiting;
    uint64_t own_ms;          /* CPU time. */
    uint64_t reaped_ms;       /* That of the children it has waited for. */
    uint64_t environment_end; /* An address, or 0 if it is not ours to know. */
};

/* Reads a stat file of /proc. */
bool kernel_task_stat(struct buffer *text, struct task_stat *out);
/* Whether the process is gone, or its first thread is exiting. */
bool kernel_is_exiting(pid_t pid);

/* A number for this process's PID namespace, or 0 if it is not known. */
uint64_t kernel_pid_namespace(void);
/* Whether it is a process ID that no process of this namespace has. */
bool kernel_pid_is_free(pid_t pid);

#endif
