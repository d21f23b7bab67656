#include "index/vfs.h"

#include "base/files.h"
#include "core/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER_BYTES 100
#define MAX_REGIONS 1024

struct vfs {
    sqlite3_vfs base;
    const struct io *io;
    char name[48];
    /* The WAL's index, which SQLite would otherwise share through a mapped file. */
    pthread_mutex_t lock;
    void *regions[MAX_REGIONS];
    int holders[SQLITE_SHM_NLOCK]; /* How many share it, or -1. */
};

struct file {
    sqlite3_file base;
    struct vfs *vfs;
    int fd;
    bool is_database;
    unsigned held; /* Its locks on the WAL's index, as bits. */
};

static struct hash page_sum(const void *page, sqlite3_int64 offset)
{
    struct bytes parts[] = {bytes_of(&offset, sizeof offset),
                            bytes_of(page, VFS_PAGE_BYTES - VFS_CHECKSUM_BYTES)};
    return hash_parts(parts, COUNT_OF(parts));
}

static int file_close(sqlite3_file *base)
{
    close(((struct file *)base)->fd);
    return SQLITE_OK;
}

static int file_read_at(sqlite3_file *base, void *out, int size, sqlite3_int64 offset)
{
    const struct file *file = (struct file *)base;
    size_t len;
    if (io_read_at(file->fd, out, (size_t)size, (uint64_t)offset, &len) != 0)
        return SQLITE_IOERR_READ;
    memset((uint8_t *)out + len, 0, (size_t)size - len);
    /* The header is peeked at first, and read again as part of its page. */
    if (!file->is_database || offset + size <= HEADER_BYTES || (offset == 0 && len == 0))
        return len == (size_t)size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
    if (size != VFS_PAGE_BYTES || len != VFS_PAGE_BYTES)
        return SQLITE_IOERR_DATA;
    const uint8_t *stored = (uint8_t *)out + VFS_PAGE_BYTES - VFS_CHECKSUM_BYTES;
    struct hash sum = page_sum(out, offset);
    return memcmp(stored, sum.bytes, VFS_CHECKSUM_BYTES) == 0 ? SQLITE_OK : SQLITE_IOERR_DATA;
}

static int file_write_at(sqlite3_file *base, const void *data, int size, sqlite3_int64 offset)
{
    const struct file *file = (struct file *)base;
    const struct io *io = file->vfs->io;
    uint8_t page[VFS_PAGE_BYTES];
    if (file->is_database) {
        if (size != VFS_PAGE_BYTES)
            return SQLITE_IOERR_WRITE;
        struct hash sum = page_sum(data, offset);
        memcpy(page, data, VFS_PAGE_BYTES - VFS_CHECKSUM_BYTES);
        memcpy(page + VFS_PAGE_BYTES - VFS_CHECKSUM_BYTES, sum.bytes, VFS_CHECKSUM_BYTES);
        data = page;
    }
    int code = io->write_all(io->context, file->fd, bytes_of(data, (size_t)size), (uint64_t)offset);
    return code == 0                          ? SQLITE_OK
           : code == ENOSPC || code == EDQUOT ? SQLITE_FULL
                                              : SQLITE_IOERR_WRITE;
}

static int file_truncate(sqlite3_file *base, sqlite3_int64 size)
{
    const struct file *file = (struct file *)base;
    const struct io *io = file->vfs->io;
    return io->truncate(io->context, file->fd, (uint64_t)size) == 0 ? SQLITE_OK
                                                                    : SQLITE_IOERR_TRUNCATE;
}

static int file_sync(sqlite3_file *base, int flags)
{
    const struct file *file = (struct file *)base;
    const struct io *io = file->vfs->io;
    (void)flags;
    return io->sync(io->context, file->fd) == 0 ? SQLITE_OK : SQLITE_IOERR_FSYNC;
}

static int file_size(sqlite3_file *base, sqlite3_int64 *size)
{
    struct stat info;
    if (fstat(((struct file *)base)->fd, &info) != 0)
        return SQLITE_IOERR_FSTAT;
    *size = info.st_size;
    return SQLITE_OK;
}

/* The data folder's lock keeps other processes out. */
static int file_change_lock(sqlite3_file *base, int level)
{
    (void)base, (void)level;
    return SQLITE_OK;
}

static int file_check_lock(sqlite3_file *base, int *reserved)
{
    (void)base;
    *reserved = 0;
    return SQLITE_OK;
}

static int file_control(sqlite3_file *base, int operation, void *argument)
{
    (void)base, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int file_sector_size(sqlite3_file *base)
{
    (void)base;
    return VFS_PAGE_BYTES;
}

static int file_characteristics(sqlite3_file *base)
{
    (void)base;
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static int shared_map(sqlite3_file *base, int region, int size, int extend, void volatile **out)
{
    struct vfs *vfs = ((struct file *)base)->vfs;
    if (region >= MAX_REGIONS)
        return SQLITE_IOERR_SHMMAP;
    pthread_mutex_lock(&vfs->lock);
    if (vfs->regions[region] == NULL && extend)
        vfs->regions[region] = calloc(1, (size_t)size);
    *out = vfs->regions[region];
    pthread_mutex_unlock(&vfs->lock);
    return *out != NULL || !extend ? SQLITE_OK : SQLITE_NOMEM;
}

static int shared_lock(sqlite3_file *base, int first, int count, int flags)
{
    struct file *file = (struct file *)base;
    int *holders = file->vfs->holders;
    bool take = flags & SQLITE_SHM_LOCK, alone = flags & SQLITE_SHM_EXCLUSIVE, busy = false;
    pthread_mutex_lock(&file->vfs->lock);
    for (int i = first; take && i < first + count; i++)
        busy |= !(file->held >> i & 1) && (alone ? holders[i] != 0 : holders[i] < 0);
    for (int i = first; !busy && i < first + count; i++) {
        if (take == (file->held >> i & 1))
            continue;
        file->held ^= 1u << i;
        if (take)
            holders[i] = alone ? -1 : holders[i] + 1;
        else
            holders[i] = holders[i] < 0 ? 0 : holders[i] - 1;
    }
    pthread_mutex_unlock(&file->vfs->lock);
    return busy ? SQLITE_BUSY : SQLITE_OK;
}

static void shared_barrier(sqlite3_file *base)
{
    (void)base;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static int shared_unmap(sqlite3_file *base, int remove)
{
    (void)remove;
    return shared_lock(base, 0, SQLITE_SHM_NLOCK, SQLITE_SHM_UNLOCK);
}

static int vfs_open(sqlite3_vfs *base, const char *path, sqlite3_file *out, int flags,
                    int *out_flags)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 2,
        .xClose = file_close,
        .xRead = file_read_at,
        .xWrite = file_write_at,
        .xTruncate = file_truncate,
        .xSync = file_sync,
        .xFileSize = file_size,
        .xLock = file_change_lock,
        .xUnlock = file_change_lock,
        .xCheckReservedLock = file_check_lock,
        .xFileControl = file_control,
        .xSectorSize = file_sector_size,
        .xDeviceCharacteristics = file_characteristics,
        .xShmMap = shared_map,
        .xShmLock = shared_lock,
        .xShmBarrier = shared_barrier,
        .xShmUnmap = shared_unmap,
    };
    struct file *file = (struct file *)out;
    *file = (struct file){.vfs = (struct vfs *)base, .is_database = flags & SQLITE_OPEN_MAIN_DB};
    const struct io *io = file->vfs->io;
    if (path == NULL || io->open(io->context, path, O_RDWR | O_CREAT, 0600, &file->fd) != 0)
        return SQLITE_CANTOPEN;
    file->base.pMethods = &methods;
    if (out_flags != NULL)
        *out_flags = flags;
    return io->sync_folder(io->context, path_parent(path).text) == 0 ? SQLITE_OK
                                                                     : SQLITE_IOERR_DIR_FSYNC;
}

static int vfs_delete(sqlite3_vfs *base, const char *path, int sync_folder)
{
    const struct io *io = ((struct vfs *)base)->io;
    int code = io->remove(io->context, path);
    if (code == 0 && sync_folder)
        code = io->sync_folder(io->context, path_parent(path).text);
    return code == 0 || code == ENOENT ? SQLITE_OK : SQLITE_IOERR_DELETE;
}

static int vfs_full_path(sqlite3_vfs *base, const char *path, int size, char *out)
{
    (void)base;
    return bytes_to_string(bytes_str(path), out, (size_t)size) ? SQLITE_OK : SQLITE_CANTOPEN;
}

struct vfs *vfs_create(const struct io *io)
{
    const sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    struct vfs *vfs = system != NULL ? malloc(sizeof *vfs) : NULL;
    if (vfs == NULL)
        return NULL;
    *vfs = (struct vfs){.base = *system, .io = io, .lock = PTHREAD_MUTEX_INITIALIZER};
    snprintf(vfs->name, sizeof vfs->name, "nightlog-%p", (void *)vfs);
    vfs->base.zName = vfs->name;
    vfs->base.szOsFile = sizeof(struct file);
    vfs->base.mxPathname = PATH_MAX;
    vfs->base.xOpen = vfs_open;
    vfs->base.xDelete = vfs_delete;
    vfs->base.xFullPathname = vfs_full_path;
    sqlite3_vfs_register(&vfs->base, 0);
    return vfs;
}

const char *vfs_name(const struct vfs *vfs)
{
    return vfs->name;
}

void vfs_free(struct vfs *vfs)
{
    if (vfs == NULL)
        return;
    sqlite3_vfs_unregister(&vfs->base);
    for (size_t i = 0; i < MAX_REGIONS; i++)
        free(vfs->regions[i]);
    free(vfs);
}
