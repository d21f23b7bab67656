#include "sandbox/docker/handshake.h"

#include "base/path.h"
#include "sandbox/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* A client that is killed between creating a container and starting it leaves the container. */
#define CLIENT_GRACE_MS 10000

enum status handshake_listen(const char *path, int *fd, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int on = 1;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
        bind(*fd, (struct sockaddr *)&address, sizeof address) != 0 || chmod(path, 0666) != 0 ||
        listen(*fd, 1) != 0)
        return error_system(err, errno, "listen at %s", path);
    return ST_OK;
}

void handshake_accept(int fd, pid_t client)
{
    struct pollfd fds[] = {{(int)syscall(SYS_pidfd_open, client, 0), POLLIN, 0}, {fd, POLLIN, 0}};
    TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1));
    int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    /* This also closes the listener, so the step finds nobody behind the socket. */
    bool connected = connection >= 0 && dup3(connection, fd, O_CLOEXEC) >= 0;
    io_close(&connection);
    if (!connected) {
        shutdown(fd, SHUT_RDWR);
        TEMP_FAILURE_RETRY(poll(fds, 1, CLIENT_GRACE_MS));
    }
    io_close(&fds[0].fd);
}

/* `line` is one of mountinfo. Engines before Docker 25 leave the mounts inside a read-only one
 * writable. */
static enum status check_mount(struct bytes line, const struct settings *settings,
                               struct error *err)
{
    struct bytes point = {0};
    char path[PATH_MAX];
    for (int i = 0; i < 5; i++)
        if (!bytes_take_until(&line, ' ', &point))
            return error_set(err, ST_IO, "cannot read the container's mounts");
    if (line.len >= 2 && memcmp(line.ptr, "ro", 2) == 0)
        return ST_OK;
    bool expected = false;
    if (bytes_to_string(point, path, sizeof path)) {
        expected = path_below(path, "/dev") || path_below(path, "/proc") ||
                   path_below(path, "/sys") ||
                   (settings->workspace[0] && strcmp(path, SANDBOX_WORKSPACE) == 0);
        for (size_t i = 0; i < SCRATCH_FOLDER_COUNT; i++)
            expected |= strcmp(path, scratch_folders[i]) == 0;
    }
    return expected ? ST_OK
                    : error_set(err, ST_IO,
                                "the engine left %.*s writable: mount a folder that has no other "
                                "mount in it, or use --sandbox bwrap",
                                BYTES_ARG(point));
}

enum status handshake_check(pid_t init, const struct settings *settings, struct cgroup *cgroup,
                            struct error *err)
{
    struct buffer text = {0};
    enum status st = ST_OK;
    if (!kernel_read(&text, AT_FDCWD, "/proc/%d/status", init))
        st = error_system(err, errno, "look at the container's process");
    else if (kernel_field(&text, "Uid:") != settings->step_uid ||
             !strstr(buffer_str(&text), "\nCapBnd:\t0000000000000000\n"))
        st = error_set(err, ST_IO,
                       "the container has another user or more capabilities than were asked for: "
                       "rootless Docker and userns-remap do not work; use --sandbox bwrap");
    else if (!kernel_read(&text, AT_FDCWD, "/proc/%d/mountinfo", init))
        st = error_system(err, errno, "read the container's mounts");
    struct bytes rest = buffer_view(&text), line;
    while (st == ST_OK && bytes_take_line(&rest, &line))
        st = check_mount(line, settings, err);
    buffer_free(&text);
    return st == ST_OK ? cgroup_adopt(cgroup, init, &settings->limits, err) : st;
}
