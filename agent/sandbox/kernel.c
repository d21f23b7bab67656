#include "sandbox/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_BYTES 4096
#define PF_EXITING 4 /* From the kernel's sched.h, to which proc(5) refers. */

#define FORMAT_INTO(text, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(text, sizeof(text), format, arguments);                                          \
        va_end(arguments);                                                                         \
    } while (0)

bool kernel_read(struct buffer *out, int folder, const char *format, ...)
{
    char name[PATH_MAX];
    FORMAT_INTO(name, format);
    buffer_clear(out);
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t got;
    do {
        uint8_t *room = buffer_reserve(out, CHUNK_BYTES);
        got = room ? read(fd, room, CHUNK_BYTES) : -1;
        out->len += got > 0 ? (size_t)got : 0;
    } while (got > 0);
    io_close(&fd);
    return got == 0;
}

bool kernel_link(char out[PATH_MAX], int folder, const char *format, ...)
{
    char name[PATH_MAX];
    FORMAT_INTO(name, format);
    ssize_t len = readlinkat(folder, name, out, PATH_MAX - 1);
    out[len < 0 ? 0 : len] = '\0';
    return len > 0;
}

bool kernel_write(int folder, const char *name, const char *format, ...)
{
    char text[128];
    FORMAT_INTO(text, format);
    int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    /* Cgroup v1 refuses a memory limit while any signal is pending, even with SA_RESTART. */
    bool written = fd >= 0 && TEMP_FAILURE_RETRY(write(fd, text, strlen(text))) >= 0;
    io_close(&fd);
    return written;
}

uint64_t kernel_field(struct buffer *text, const char *key)
{
    size_t len = strlen(key);
    const char *line = buffer_str(text);
    while (strncmp(line, key, len) != 0) {
        line = strchr(line, '\n');
        if (!line)
            return 0;
        line++;
    }
    return strtoull(line + len, NULL, 10);
}

bool kernel_task_stat(struct buffer *text, struct task_stat *out)
{
    enum {
        FIRST_NUMBER = 4,
        FLAGS = 9,
        UTIME = 14,
        STIME,
        CUTIME,
        CSTIME,
        ENV_END = 51
    }; /* As proc(5) numbers them. */
    /* The process chose its name, which may itself hold a parenthesis. */
    char *cursor = strrchr(buffer_str(text), ')');
    if (!cursor || strlen(cursor) < 3)
        return false;
    out->state = cursor[2];
    cursor += 3;
    uint64_t fields[ENV_END + 1];
    for (size_t i = FIRST_NUMBER; i <= ENV_END; i++)
        fields[i] = strtoull(cursor, &cursor, 10);
    uint64_t ticks_per_second = (uint64_t)sysconf(_SC_CLK_TCK);
    out->environment_end = fields[ENV_END];
    out->exiting = fields[FLAGS] & PF_EXITING;
    out->own_ms = (fields[UTIME] + fields[STIME]) * 1000 / ticks_per_second;
    out->reaped_ms = (fields[CUTIME] + fields[CSTIME]) * 1000 / ticks_per_second;
    return true;
}

bool kernel_is_exiting(pid_t pid)
{
    struct buffer text = {0};
    struct task_stat stat;
    bool lives = kernel_read(&text, AT_FDCWD, "/proc/%d/stat", pid) &&
                 kernel_task_stat(&text, &stat) && !stat.exiting;
    buffer_free(&text);
    return !lives;
}

uint64_t kernel_pid_namespace(void)
{
    struct stat info;
    return stat("/proc/self/ns/pid", &info) == 0 ? info.st_ino : 0;
}

bool kernel_pid_is_free(pid_t pid)
{
    return pid > 0 && kill(pid, 0) != 0 && errno == ESRCH;
}
