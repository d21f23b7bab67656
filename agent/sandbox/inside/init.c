/* Process 1 of the sandbox. It starts the command of each step, and reports nothing: the agent
 * traces it, and has every process and exit status from the kernel. */
#include "sandbox/inside/files.h"
#include "sandbox/inside/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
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

static char **split(char *text, size_t count)
{
    char **list = allocate(count, sizeof *list);
    for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
        list[i] = text;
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

static void add_filter(struct sock_filter *filter, size_t bytes)
{
    struct sock_fprog program = {(unsigned short)(bytes / sizeof *filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        die("install the seccomp filter");
    free(filter);
}

static void confine(const struct setup_header *header, struct sock_filter *filter)
{
    /* 1, unlike 0, also keeps a crash from the host's core dump handler. */
    lower_limit(RLIMIT_CORE, 1);
    lower_limit(RLIMIT_FSIZE, header->max_file_bytes);
    if (header->max_processes)
        lower_limit(RLIMIT_NPROC, header->max_processes);
    umask(022);
    /* Steps have this user ID too. This keeps them from its memory and descriptors, through which
     * they could change what a later step runs. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0)
        die("become undumpable");
    add_filter(filter, header->filter_bytes);
}

/* A short-lived child leads the group. If the command did, it could not call setsid(). */
static void join_new_group(void)
{
    pid_t leader = fork();
    if (leader == 0)
        _exit(setpgid(0, 0) != 0);
    siginfo_t unused;
    bool made = leader > 0 && waitid(P_PID, (id_t)leader, &unused, WEXITED | WNOWAIT) == 0;
    setpgid(0, made ? leader : 0);
    if (made)
        waitpid(leader, NULL, 0);
}

static _Noreturn void execute(char **arguments, const int streams[3], int own_group,
                              bool has_terminal)
{
    for (int fd = 0; fd < 3; fd++)
        dup2(streams[fd], fd);
    closefrom(CONTROL_FD);
    signal(SIGCHLD, SIG_DFL);
    if (has_terminal && (setsid() < 0 || ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0))
        die("take the terminal");
    if (own_group && !has_terminal)
        join_new_group();
    /* When memory runs out, the kernel is to pick from the step rather than from the sandbox. */
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "1000");
    execvp(arguments[0], arguments);
    int code = errno;
    dprintf(STDERR_FILENO, "%s: %s\n", arguments[0],
            code == ENOENT ? "command not found" : strerror(code));
    _exit(code == ENOENT ? 127 : 126);
}

static void start_next_step(int own_group)
{
    struct step_message message;
    int streams[3];
    step_message_init(&message);
    ssize_t got = recvmsg(CONTROL_FD, &message.header, 0);
    if (got == 0)
        _exit(0);
    if (got != sizeof message.command || message.header.msg_controllen < CMSG_LEN(sizeof streams))
        die("receive a step");
    memcpy(streams, message.control + CMSG_LEN(0), sizeof streams);
    char *text = receive(message.command.argument_bytes);
    char **arguments = split(text, message.command.argument_count);
    if (!arguments[0])
        die("no command");
    if (message.command.filter_bytes > 0)
        add_filter(receive(message.command.filter_bytes), message.command.filter_bytes);

    pid_t command = fork();
    if (command < 0)
        die("fork");
    if (command == 0)
        execute(arguments, streams, own_group, message.command.has_terminal != 0);
    for (int fd = 0; fd < 3; fd++)
        close(streams[fd]);
    free(arguments);
    free(text);
}

static void connect_to_agent(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (dup2(socket(AF_UNIX, SOCK_STREAM, 0), CONTROL_FD) < 0 ||
        connect(CONTROL_FD, (struct sockaddr *)&address, sizeof address) != 0)
        die("connect to the supervisor");
    /* The engine started this process, and Yama lets an ordinary user trace only descendants. The
     * agent has no pid in this namespace, so it cannot be named. Without Yama the call fails. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

int main(int argc, char **argv)
{
    if (argc == 7 && strcmp(argv[1], INIT_READ) == 0)
        files_read(argv[2], argv + 3);
    if (argc == 4 && strcmp(argv[1], INIT_EDIT) == 0)
        files_edit(argv[2], argv[3]);
    if (argc > 1)
        connect_to_agent(argv[1]);
    if (dup2(socket(AF_INET, SOCK_STREAM, 0), PROXY_FD) < 0 ||
        dup2(socket(AF_INET, SOCK_STREAM, 0), GATEWAY_FD) < 0)
        die("make a socket");
    if (write(CONTROL_FD, "", 1) != 1)
        die("write to the supervisor");
    const struct setup_header *header = receive(sizeof *header);
    prctl(PR_SET_PTRACER, 0, 0, 0, 0); /* The agent sends the header once it has attached. */
    struct sock_filter *filter = receive(header->filter_bytes);
    environ = split(receive(header->variable_bytes), header->variable_count);
    closefrom(PROXY_FD);
    confine(header, filter);
    signal(SIGCHLD, SIG_IGN); /* The kernel then reaps the commands and the orphans. */
    for (;;)
        start_next_step(header->own_groups != 0);
}
