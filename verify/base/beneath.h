/* Opens names below a folder that an untrusted program may be changing. Whatever is renamed or
 * replaced meanwhile, no link is followed and nothing outside the folder is reached. */
#ifndef NIGHTLOG_BASE_BENEATH_H
#define NIGHTLOG_BASE_BENEATH_H

#include <stdbool.h>
#include <sys/stat.h>

/* As openat(), but with RESOLVE_BENEATH and RESOLVE_NO_SYMLINKS: a link on the way is ELOOP. With
 * O_PATH, a link at the end is opened itself. A new file gets mode 0600. Closes on exec. */
int beneath_open(int folder, const char *path, int flags);

/* Opens a regular file for reading. It looks before it opens, so it never waits on a pipe or wakes
 * a device: anything else there is ESTALE. A mode that forbids reading is lifted for
 * the moment. Fills *info. Returns -1 and sets errno on failure. */
int beneath_open_file(int folder, const char *path, struct stat *info);

/* If we lack `access` (S_IRUSR and the like) to what fd stands for, adds it to the mode. `info` is
 * its fstat(), and fd may be O_PATH. If true, beneath_relock() puts the mode back, unless someone
 * else has changed it since. */
bool beneath_unlock(int fd, const struct stat *info, mode_t access);
void beneath_relock(int fd, const struct stat *info, mode_t access);

/* Whether both describe one inode, as when a name still stands for what it did. */
bool beneath_is_same(const struct stat *a, const struct stat *b);

#endif
