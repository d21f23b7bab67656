#include "record/run_folder.h"

#include "base/beneath.h"
#include "base/clock.h"
#include "base/io.h"
#include "record/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAUSE_MS 2

/* The lock is on the folder itself. A discarded run's folder is removed under its lock, so one that
 * is no longer there once it is locked is made again. */
static enum status lock(const char *path, int operation, int *fd, struct error *err)
{
    for (;;) {
        io_close(fd);
        if (mkdir(path, 0700) != 0 && errno != EEXIST)
            return error_system(err, errno, "%s", path);
        *fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat held;
        struct stat named;
        if (*fd >= 0 && flock(*fd, operation) == 0 && fstat(*fd, &held) == 0 &&
            stat(path, &named) == 0) {
            if (beneath_is_same(&held, &named))
                return ST_OK;
        } else if (errno == EWOULDBLOCK) {
            return error_set(err, ST_CONFLICT, "another process is running it");
        } else if (errno != ENOENT && errno != EINTR) {
            return error_system(err, errno, "lock %s", path);
        }
    }
}

enum status run_folder_try_lock(const char *folder, int *fd, struct error *err)
{
    return lock(folder, LOCK_EX | LOCK_NB, fd, err);
}

enum status run_folder_lock_reported(const char *folder, const char *spool, int *fd,
                                     struct error *err)
{
    enum status st;
    while ((st = run_folder_try_lock(folder, fd, err)) == ST_CONFLICT) {
        int spool_fd = open(spool, O_RDONLY | O_CLOEXEC);
        if (spool_fd < 0 && errno == ENOENT) { /* The holder has yet to say which kind it is. */
            clock_sleep_ms(PAUSE_MS);
            continue;
        }
        struct spool_contents header;
        bool is_sandboxed = spool_fd >= 0 && spool_scan_header(spool_fd, &header, err) == ST_OK &&
                            !header.end.chain.reported;
        io_close(&spool_fd);
        return is_sandboxed ? error_set(err, ST_CONFLICT, "it is a sandboxed run")
                            : lock(folder, LOCK_EX, fd, err);
    }
    return st;
}
