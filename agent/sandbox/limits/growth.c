#include "sandbox/limits/growth.h"

#include "base/io.h"
#include "sandbox/limits/census.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY_BYTES (128 * 1024) /* More than the largest attribute, and a folder's next block. */
#define FILES_PER_CALL 2         /* The most that one system call adds. */

void growth_init(struct growth *growth)
{
    *growth = (struct growth){0};
    pthread_mutex_init(&growth->lock, NULL);
    pthread_mutex_init(&growth->ending_lock, NULL);
}

/* Nothing more is held in this period, as it ends with a walk. */
static void lose_track(struct growth_period *period)
{
    while (period->file_count > 0)
        io_close(&period->files[--period->file_count].fd);
    period->lost_track = true;
}

void growth_free(struct growth *growth)
{
    lose_track(&growth->period);
}

static uint64_t size_on_disk(const struct stat *info)
{
    return (uint64_t)info->st_blocks * 512;
}

static void hold(struct growth_period *period, int *fd, bool is_new)
{
    struct stat info;
    if (period->lost_track || fstat(*fd, &info) != 0) {
        lose_track(period);
        return;
    }
    if (!S_ISREG(info.st_mode) || info.st_nlink == 0)
        return;
    struct growing_file *file = period->files, *end = file + period->file_count;
    while (file < end && (file->inode != info.st_ino || file->device != info.st_dev))
        file++;
    if (file < end)
        return;
    /* Half of the descriptors that the agent may have are left for its other work. */
    if (period->file_count == GROWTH_MAX_FILES || *fd >= sysconf(_SC_OPEN_MAX) / 2) {
        lose_track(period);
        return;
    }
    *file = (struct growing_file){*fd, info.st_dev, info.st_ino, is_new ? 0 : size_on_disk(&info)};
    *fd = -1;
    period->file_count++;
    period->entry_count += is_new;
}

void growth_add_file(struct growth *growth, int *fd)
{
    pthread_mutex_lock(&growth->lock);
    hold(&growth->period, fd, true);
    pthread_mutex_unlock(&growth->lock);
}

void growth_add_entry(struct growth *growth)
{
    pthread_mutex_lock(&growth->lock);
    growth->period.entry_count++;
    pthread_mutex_unlock(&growth->lock);
}

/* A deleted file that is still open is counted by census_deleted_files(). */
void growth_after_delete(struct growth *growth)
{
    struct growth_period *period = &growth->period;
    pthread_mutex_lock(&growth->lock);

    for (size_t i = period->file_count; i-- > 0;) {
        struct stat info;
        if (fstat(period->files[i].fd, &info) == 0 && info.st_nlink == 0) {
            io_close(&period->files[i].fd);
            period->files[i] = period->files[--period->file_count];
        }
    }
    pthread_mutex_unlock(&growth->lock);
}

void growth_lose_track(struct growth *growth)
{
    pthread_mutex_lock(&growth->lock);
    lose_track(&growth->period);
    pthread_mutex_unlock(&growth->lock);
}

static void hold_open_file(void *context, const char *path, int *fd)
{
    struct growth *growth = context;
    (void)path;
    pthread_mutex_lock(&growth->lock);
    hold(&growth->period, fd, false);
    pthread_mutex_unlock(&growth->lock);
}

/* The files that are still open go into the next period before this one's are measured. So what is
 * written meanwhile may count twice, but cannot be missed. */
static void end_period(struct growth *growth, int proc)
{
    pthread_mutex_lock(&growth->lock);
    struct growth_period period = growth->period;
    growth->period = (struct growth_period){0};
    pthread_mutex_unlock(&growth->lock);
    if (!census_open_files(proc, hold_open_file, growth))
        growth_lose_track(growth);
    uint64_t bytes = period.entry_count * ENTRY_BYTES;
    for (struct growing_file *file = period.files; file < period.files + period.file_count;
         file++) {
        struct stat info = {0};
        period.lost_track |= fstat(file->fd, &info) != 0;
        bytes += size_on_disk(&info) - MIN(size_on_disk(&info), file->counted_bytes);
        io_close(&file->fd);
    }
    bool is_known = !period.lost_track && growth->ended_bytes != GROWTH_UNKNOWN;
    growth->ended_bytes = is_known ? growth->ended_bytes + bytes : GROWTH_UNKNOWN;
}

static size_t count_files(struct growth *growth)
{
    pthread_mutex_lock(&growth->lock);
    size_t count = growth->period.file_count;
    pthread_mutex_unlock(&growth->lock);
    return count;
}

void growth_make_room(struct growth *growth, int proc)
{
    if (count_files(growth) + FILES_PER_CALL <= GROWTH_MAX_FILES)
        return;
    pthread_mutex_lock(&growth->ending_lock);
    end_period(growth, proc);
    if (count_files(growth) > GROWTH_MAX_FILES * 3 / 4) /* Or this would come again too soon. */
        growth_lose_track(growth);
    pthread_mutex_unlock(&growth->ending_lock);
}

uint64_t growth_take(struct growth *growth, int proc)
{
    pthread_mutex_lock(&growth->ending_lock);
    end_period(growth, proc);
    uint64_t bytes = growth->ended_bytes;
    growth->ended_bytes = 0;
    pthread_mutex_unlock(&growth->ending_lock);
    return bytes;
}
