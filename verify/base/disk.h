/* How much room a disk has left. */
#ifndef NIGHTLOG_BASE_DISK_H
#define NIGHTLOG_BASE_DISK_H

#include <stdbool.h>
#include <stdint.h>

struct disk {
    uint64_t free_bytes; /* For an ordinary user. 0 if hardly an inode is left. */
    /* What a run sets aside for its record: an eighth of the disk, and at most 32 MiB. */
    uint64_t margin_bytes;
};

/* The disk that holds `path`. One that does not tell its size counts as endless. */
struct disk disk_measure(const char *path);

/* Less is free than 256 KiB, or than a sixteenth of the margin if that is smaller. */
bool disk_is_full(struct disk disk);

#endif
