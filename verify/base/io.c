#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int outcome(int result)
{
    return result < 0 ? errno : 0;
}

static int system_open(void *context, const char *path, int flags, mode_t mode, int *fd)
{
    (void)context;
    *fd = open(path, flags | O_CLOEXEC, mode);
    return outcome(*fd);
}

static int system_write_all(void *context, int fd, struct bytes data, uint64_t offset)
{
    (void)context;
    for (size_t done = 0; done < data.len;) {
        ssize_t n = pwrite(fd, data.ptr + done, data.len - done, (off_t)(offset + done));
        if (n < 0 && errno == EINTR)
            continue;
        if (n <= 0)
            return n < 0 ? errno : EIO;
        done += (size_t)n;
    }
    return 0;
}

static int system_truncate(void *context, int fd, uint64_t size)
{
    (void)context;
    return outcome(ftruncate(fd, (off_t)size));
}

static int system_sync(void *context, int fd)
{
    (void)context;
    return outcome(fdatasync(fd));
}

static int system_sync_folder(void *context, const char *path)
{
    (void)context;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int code = outcome(fsync(fd));
    close(fd);
    return code;
}

static int system_rename(void *context, const char *from, const char *to, bool replace)
{
    (void)context;
    if (replace)
        return outcome(rename(from, to));
    int code = outcome(renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE));
    if (code != EINVAL && code != ENOSYS)
        return code;
    code = outcome(link(from, to)); /* Network file systems lack that flag. */
    return code != 0 ? code : outcome(unlink(from));
}

static int system_remove(void *context, const char *path)
{
    (void)context;
    return outcome(remove(path));
}

static int system_make_folder(void *context, const char *path, mode_t mode)
{
    (void)context;
    return outcome(mkdir(path, mode));
}

const struct io io_system = {
    .open = system_open,
    .write_all = system_write_all,
    .truncate = system_truncate,
    .sync = system_sync,
    .sync_folder = system_sync_folder,
    .rename = system_rename,
    .remove = system_remove,
    .make_folder = system_make_folder,
};

int io_read_at(int fd, void *out, size_t size, uint64_t offset, size_t *len)
{
    for (*len = 0; *len < size;) {
        ssize_t n = pread(fd, (uint8_t *)out + *len, size - *len, (off_t)(offset + *len));
        if (n < 0 && errno == EINTR)
            continue;
        if (n <= 0)
            return n < 0 ? errno : 0;
        *len += (size_t)n;
    }
    return 0;
}

int io_write_stream(int fd, struct bytes data)
{
    for (size_t done = 0; done < data.len;) {
        ssize_t n = write(fd, data.ptr + done, data.len - done);
        if (n >= 0)
            done += (size_t)n;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

void io_close(int *fd)
{
    int code = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = code;
}
