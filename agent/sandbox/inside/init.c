/* Process 1 of the sandbox. It is traced and filtered like the step, so a step that takes it over
 * gains nothing, and it reports nothing: the supervisor has the exit status from the kernel. */
#include "sandbox/inside/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void die(const char *what)
{
    dprintf(STDERR_FILENO, "sandbox init: %s: %s\n", what, strerror(errno));
    _exit(125);
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        die("allocate");
    return memory;
}

static void *receive(size_t len)
{
    char *data = allocate(len, 1);
    for (size_t done = 0; done < len;) {
        ssize_t got = read(CONTROL_FD, data + done, len - done);
        if (got == 0)
            errno = EPIPE;
        if (got <= 0)
            die("read from the supervisor");
        done += (size_t)got;
    }
    return data;
}

static char **take_strings(char **text, size_t count)
{
    char **list = allocate(count, sizeof *list);
    for (size_t i = 0; i < count; i++) {
        list[i] = *text;
        *text += strlen(*text) + 1;
    }
    return list;
}

static void lower_limit(unsigned resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        die("getrlimit");
    if (value < limit.rlim_max)
        limit.rlim_max = value;
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(resource, &limit) != 0)
        die("setrlimit");
}

static void confine(const struct launch_header *header, struct sock_filter *filter)
{
    /* 1, unlike 0, also keeps a crash from the host's core dump handler. */
    lower_limit(RLIMIT_CORE, 1);
    lower_limit(RLIMIT_FSIZE, header->max_file_bytes);
    if (header->max_processes)
        lower_limit(RLIMIT_NPROC, header->max_processes);
    umask(022);
    struct sock_fprog program = {(unsigned short)(header->filter_bytes / sizeof *filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        die("install the seccomp filter");
}

static _Noreturn void execute(char **arguments)
{
    /* When memory runs out, the kernel is to pick from the step rather than from the sandbox. */
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "1000");
    execvp(arguments[0], arguments);
    int code = errno;
    dprintf(STDERR_FILENO, "%s: %s\n", arguments[0],
            code == ENOENT ? "command not found" : strerror(code));
    _exit(code == ENOENT ? 127 : 126);
}

static void meet_supervisor(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (dup2(socket(AF_UNIX, SOCK_STREAM, 0), CONTROL_FD) < 0 ||
        connect(CONTROL_FD, (struct sockaddr *)&address, sizeof address) != 0)
        die("connect to the supervisor");
    struct streams_message message;
    int streams[3];
    streams_message_init(&message);
    if (recvmsg(CONTROL_FD, &message.header, 0) != 1 ||
        message.header.msg_controllen < CMSG_LEN(sizeof streams))
        die("receive the streams");
    memcpy(streams, CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof streams);
    for (int fd = 0; fd < 3; fd++)
        if (dup2(streams[fd], fd) < 0)
            die("take the streams");
    /* The engine's client adds the user's proxy settings, which would show in /proc/1/environ. */
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
}

int main(int argc, char **argv)
{
    if (argc > 1)
        meet_supervisor(argv[1]);
    if (dup2(socket(AF_INET, SOCK_STREAM, 0), SOCKET_FD) < 0)
        die("make a socket");
    if (write(CONTROL_FD, "", 1) != 1)
        die("write to the supervisor");
    const struct launch_header *header = receive(sizeof *header);
    struct sock_filter *filter = receive(header->filter_bytes);
    char *strings = receive(header->string_bytes);
    char **arguments = take_strings(&strings, header->argument_count);
    environ = take_strings(&strings, header->variable_count);
    closefrom(CONTROL_FD);
    if (!arguments[0])
        die("no command");
    confine(header, filter);

    pid_t command = fork();
    if (command < 0)
        die("fork");
    if (command == 0)
        execute(arguments);
    while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
        continue;
    _exit(0);
}
