/* For LD_PRELOAD: every fsync and fdatasync is carried out, and takes at least 2 ms. */
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SYNC_NS 2000000
#define SECOND_NS 1000000000

static int sync_slowly(long call, int fd)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + SYNC_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + SYNC_NS) % SECOND_NS;
    int result = (int)syscall(call, fd);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
    return result;
}

int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_slowly(SYS_fdatasync, fildes);
}
