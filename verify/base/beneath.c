#include "base/beneath.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Most calls refuse an O_PATH descriptor. Its name in /proc leads to the same file, and to no
 * other, whatever its own name has become. */
struct proc_name {
    char text[40];
};

static struct proc_name proc_name(int fd)
{
    struct proc_name name;
    snprintf(name.text, sizeof name.text, "/proc/self/fd/%d", fd);
    return name;
}

int beneath_open(int folder, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_NOFOLLOW | O_CLOEXEC),
        .mode = (flags & O_CREAT) != 0 ? 0600 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int)TEMP_FAILURE_RETRY(syscall(SYS_openat2, folder, path, &how, sizeof how));
    /* systemd's RestrictSUIDSGID= refuses openat2(). For one name, O_NOFOLLOW is as strict. */
    if (fd < 0 && errno == ENOSYS && strchr(path, '/') == NULL && strcmp(path, "..") != 0)
        fd = openat(folder, path, (int)how.flags, (mode_t)how.mode);
    return fd;
}

int beneath_open_file(int folder, const char *path, struct stat *info)
{
    int fd = -1;
    int found = beneath_open(folder, path, O_PATH);
    if (found < 0 || fstat(found, info) != 0)
        goto out;
    if (!S_ISREG(info->st_mode)) {
        errno = ESTALE;
        goto out;
    }
    bool unlocked = beneath_unlock(found, info, S_IRUSR);
    /* Without O_NONBLOCK, a process that holds a lease on the file could make us wait. */
    fd = open(proc_name(found).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (unlocked)
        beneath_relock(found, info, S_IRUSR);
out:
    io_close(&found);
    return fd;
}

bool beneath_unlock(int fd, const struct stat *info, mode_t access)
{
    if ((info->st_mode & access) == access)
        return false;
    struct proc_name name = proc_name(fd);
    int wanted = (int)(access >> 6); /* The owner's bits become R_OK, W_OK and X_OK. */
    return faccessat(AT_FDCWD, name.text, wanted, AT_EACCESS) != 0 &&
           chmod(name.text, (info->st_mode | access) & ALLPERMS) == 0;
}

void beneath_relock(int fd, const struct stat *info, mode_t access)
{
    int code = errno;
    struct stat now;
    if (fstat(fd, &now) == 0 && now.st_mode == (info->st_mode | access))
        chmod(proc_name(fd).text, info->st_mode & ALLPERMS);
    errno = code;
}

bool beneath_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
