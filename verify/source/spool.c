#include "source/spool.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TAIL_MAX_BYTES (1024 * 1024)

static enum status spill(struct spool *spool, struct error *err)
{
    const char *folder = getenv("TMPDIR");
    if (folder == NULL || folder[0] == '\0')
        folder = "/tmp";
    if (spool->file_size == 0) {
        struct path path = path_join(folder, "nightlog-verify.XXXXXX");
        spool->fd = mkostemp(path.text, O_CLOEXEC);
        if (spool->fd < 0) {
            error_format_system(err, errno, "make a temporary file in %s", folder);
            return error_recast(err, ST_IO);
        }
        unlink(path.text);
    }
    int code = io_system.write_all(NULL, spool->fd, buffer_view(&spool->tail), spool->file_size);
    spool->file_size += spool->tail.len;
    buffer_clear(&spool->tail);
    return code == 0 ? ST_OK : error_system(err, code, "write a temporary file in %s", folder);
}

enum status spool_append(struct spool *spool, struct bytes data, struct error *err)
{
    buffer_append(&spool->tail, data);
    enum status st = buffer_check(&spool->tail, err);
    return st == ST_OK && spool->tail.len >= TAIL_MAX_BYTES ? spill(spool, err) : st;
}

uint64_t spool_size(const struct spool *spool)
{
    return spool->file_size + spool->tail.len;
}

enum status spool_read(const struct spool *spool, uint64_t offset, void *out, size_t len,
                       struct error *err)
{
    size_t got = 0;
    if (offset < spool->file_size) {
        size_t wanted = spool->file_size - offset < len ? (size_t)(spool->file_size - offset) : len;
        int code = io_read_at(spool->fd, out, wanted, offset, &got);
        if (code != 0 || got != wanted)
            return error_system(err, code != 0 ? code : EIO, "read a temporary file");
    }
    if (got < len)
        memcpy((uint8_t *)out + got, spool->tail.ptr + (offset + got - spool->file_size),
               len - got);
    return ST_OK;
}

void spool_free(struct spool *spool)
{
    if (spool->file_size > 0)
        close(spool->fd);
    buffer_free(&spool->tail);
    *spool = (struct spool){0};
}
