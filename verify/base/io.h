/* The seam through which everything that must be durable is changed, so that tests can fail each
 * call and lose power. Reading needs no seam. */
#ifndef NIGHTLOG_BASE_IO_H
#define NIGHTLOG_BASE_IO_H

#include "core/bytes.h"

#include <sys/types.h>

/* Calls return 0 or an errno value. Descriptors are real ones, and close on exec. */
struct io {
    int (*open)(void *context, const char *path, int flags, mode_t mode, int *fd);
    int (*write_all)(void *context, int fd, struct bytes data, uint64_t offset);
    int (*truncate)(void *context, int fd, uint64_t size);
    int (*sync)(void *context, int fd);
    int (*sync_folder)(void *context, const char *path);
    /* Unless `replace`, EEXIST if `to` is there. */
    int (*rename)(void *context, const char *from, const char *to, bool replace);
    int (*remove)(void *context, const char *path);
    int (*make_folder)(void *context, const char *path, mode_t mode);
    void *context;
};

extern const struct io io_system;

/* Fills `out`, unless the file ends first; *len says how far it got. */
MUST_CHECK int io_read_at(int fd, void *out, size_t size, uint64_t offset, size_t *len);
/* For pipes, sockets and terminals. */
MUST_CHECK int io_write_stream(int fd, struct bytes data);

/* Closes *fd unless it is -1, and leaves it as -1. Keeps errno. */
void io_close(int *fd);

#endif
