/* An upper bound on how much the steps' files have grown, which spares the meter most walks.
 *
 * A file grows only through a descriptor that was opened for writing, and the tracer sees each such
 * open. The file itself is then held, not its path, so no rename hides it. Any other call adds
 * little. The tracer's thread adds, and the meter takes. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_GROWTH_H
#define NIGHTLOG_SANDBOX_LIMITS_GROWTH_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define GROWTH_MAX_FILES 256 /* Each takes a descriptor. */
#define GROWTH_UNKNOWN UINT64_MAX

struct growth_period { /* What has happened since the open files were last listed. */
    struct growing_file {
        int fd;
        dev_t device;
        ino_t inode;
        uint64_t counted_bytes; /* Its size when the period began, or 0 if it was opened since. */
    } files[GROWTH_MAX_FILES];
    size_t file_count;
    uint64_t entry_count;

    bool lost_track;
};

struct growth {
    pthread_mutex_t lock;
    struct growth_period period;
    pthread_mutex_t ending_lock; /* For the next, while a period is ended. It is taken first. */
    uint64_t ended_bytes;        /* Of the periods since growth_take(), or GROWTH_UNKNOWN. */
};

void growth_init(struct growth *growth);
void growth_free(struct growth *growth);

/* A step has opened a file to write. *fd is O_PATH, and is set to -1 if it is kept. */
void growth_add_file(struct growth *growth, int *fd);
void growth_add_entry(struct growth *growth); /* A folder, a link, a name or an attribute. */
/* Lets go of deleted files, or their room would not be freed. */
void growth_after_delete(struct growth *growth);
void growth_lose_track(struct growth *growth);
/* After each call that was added. If too many files are held for the next, this measures and lets
 * go of those that are closed. `proc` is the sandbox's /proc. */
void growth_make_room(struct growth *growth, int proc);

/* The most that files with a name can have grown since the last call, or GROWTH_UNKNOWN. */
uint64_t growth_take(struct growth *growth, int proc);

#endif
