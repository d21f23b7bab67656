#include "base/process.h"

#include "base/io.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define STREAMS 3
/* Some ignore patterns take older versions of git exponential time. */
#define MAX_CPU_SECONDS 600

enum status process_read_stream(int fd, struct buffer *out, struct error *err)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return error_system(err, errno, "read a program's output");
    uint8_t *room = buffer_reserve(out, (size_t)info.st_size + 1);
    if (room == NULL)
        return error_no_memory(err);
    size_t len = 0;
    int code = io_read_at(fd, room, (size_t)info.st_size, 0, &len);
    out->len += len;
    return code == 0 ? ST_OK : error_system(err, code, "read a program's output");
}

static int spawn(const char *const *argv, char *const *environment, const int *streams, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    int code = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    for (int i = 0; code == 0 && i < STREAMS; i++)
        code = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    char *const *arguments = NULL; /* The call's type predates const; it changes nothing. */
    memcpy((void *)&arguments, (const void *)&argv, sizeof arguments);
    if (code == 0)
        code = posix_spawnp(pid, argv[0], &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static int run(const char *const *argv, char *const *environment, const int *streams,
               int *exit_status)
{
    pid_t pid = 0;
    int code = spawn(argv, environment, streams, &pid);
    if (code != 0)
        return code;
    const struct rlimit cpu = {MAX_CPU_SECONDS, MAX_CPU_SECONDS};
    (void)prlimit(pid, RLIMIT_CPU, &cpu, NULL); /* It fails if the limit is lower already. */
    int status = 0;
    while (waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            return errno;
    *exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return 0;
}

enum status process_run(const char *const *argv, char *const *environment, struct bytes input,
                        struct process_result *result, struct error *err)
{
    process_result_free(result);
    int streams[STREAMS];
    int code = 0;
    for (size_t i = 0; i < STREAMS; i++) {
        streams[i] = memfd_create("stream", MFD_CLOEXEC);
        if (streams[i] < 0)
            code = errno;
    }
    if (code == 0)
        code = io_system.write_all(NULL, streams[0], input, 0);
    if (code == 0)
        code = run(argv, environment, streams, &result->exit_status);
    enum status st = code == 0 ? ST_OK : error_system(err, code, "run %s", argv[0]);
    if (st == ST_OK)
        st = process_read_stream(streams[1], &result->out, err);
    if (st == ST_OK)
        st = process_read_stream(streams[2], &result->err, err);
    for (size_t i = 0; i < STREAMS; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return st;
}

void process_result_free(struct process_result *result)
{
    buffer_free(&result->out);
    buffer_free(&result->err);
    result->exit_status = 0;
}
