/* Keeps the content of a starting state in as little room as leaves every patch exact.
 *
 * That of a small project is simply joined. In a large one, the first of these that fits decides:
 *
 *     the file system has reflinks, and the file is not small   it shares its blocks with the copy
 *     no patch can carry the file                               only its hash is kept
 *     it is committed, and not among the smallest               git's objects have it already
 *     otherwise                                                 it is compressed
 *
 * The user's own files and objects are never linked to, as that would change them. */
#include "workspace/originals.h"

#include "base/beneath.h"
#include "base/files.h"
#include "base/thread.h"
#include "base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#define SMALL_BYTES ((uint64_t)16 << 20)
#define COMMITTED_SHARE 32 /* Committed files are kept up to 1/32 of the project. */
#define SIZE_CLASSES 65    /* By the position of the highest bit. */
#define ZSTD_LEVEL 1

struct keeper {
    struct snapshot *snapshot;
    const char *run_folder;
    int root;
    int data_fd;
    pthread_mutex_t unlocking; /* Held while a mode in the copy is lifted. */
    struct buffer hashed;      /* An array of size_t: the entries whose hash is to be worked out. */
};

/* No step has run yet, so the name still stands for the regular file that was listed. */
static int open_file(struct keeper *keeper, const struct tree_entry *entry)
{
    int fd = beneath_open(keeper->root, entry->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 || errno != EACCES)
        return fd;
    pthread_mutex_lock(&keeper->unlocking);
    fd = tree_open(keeper->root, entry->path);
    pthread_mutex_unlock(&keeper->unlocking);
    return fd;
}

static bool is_cloned(const struct snapshot *snapshot, const struct tree_entry *entry)
{
    return snapshot->is_aligned && !entry->ignored && entry->size >= SNAPSHOT_ALIGNED_FROM_BYTES;
}

static bool clone_range(int from, uint64_t offset, uint64_t len, int to, uint64_t to_offset)
{
    const struct file_clone_range range = {from, offset, len, to_offset};
    return len > 0 && ioctl(to, FICLONERANGE, &range) == 0;
}

static bool has_reflinks(struct keeper *keeper)
{
    const struct tree *tree = &keeper->snapshot->tree;
    for (size_t i = 0; i < tree->count; i++) {
        if (tree->entries[i].ignored || tree->entries[i].size < SNAPSHOT_ALIGNED_FROM_BYTES)
            continue;
        int fd = open_file(keeper, &tree->entries[i]);
        bool cloned = fd >= 0 && clone_range(fd, 0, SNAPSHOT_PAGE_BYTES, keeper->data_fd, 0);
        io_close(&fd);
        return cloned && ftruncate(keeper->data_fd, 0) == 0;
    }
    return false;
}

/* The part of a path in a .git that follows its last "objects/", or NULL. */
static const char *in_objects(const char *path)
{
    const char *found = NULL;
    for (const char *at = path; (at = strstr(at, "objects/")) != NULL; at++)
        if (at == path || at[-1] == '/')
            found = at + strlen("objects/");
    return found;
}

static bool is_object_file(const char *path)
{
    const char *dot = strrchr(path, '.');
    if (strncmp(path, "pack/", strlen("pack/")) == 0)
        return dot != NULL && (strcmp(dot, ".pack") == 0 || strcmp(dot, ".idx") == 0);
    const char *digits = "0123456789abcdef";
    return strspn(path, digits) == 2 && path[2] == '/' &&
           path[3 + strspn(path + 3, digits)] == '\0';
}

/* The objects of submodules join the others. Any that lie outside the copy make it fail. */
static int link_object(void *context, const struct walk_entry *entry)
{
    const int *objects = context;
    const char *path = in_objects(entry->path);
    mode_t mode = entry->info.st_mode;
    if (S_ISDIR(mode))
        return strcmp(entry->path, "lfs") == 0 ? WALK_SKIP : 0;
    if (path == NULL)
        return strcmp(entry->name, "objects") == 0 || strcmp(entry->name, "modules") == 0 ? EXDEV
                                                                                          : 0;
    if (!S_ISREG(mode) || strcmp(path, "info/alternates") == 0)
        return EXDEV;
    if (!is_object_file(path) || linkat(entry->folder, entry->name, *objects, path, 0) == 0)
        return 0;
    if (errno == ENOENT && tree_make_parents(*objects, path) == 0 &&
        linkat(entry->folder, entry->name, *objects, path, 0) == 0)
        return 0;
    return errno == EEXIST ? 0 : errno;
}

/* Makes start.objects. Its hard links take no room, and outlast `git gc` or `rm -r .git` in a step.
 */
static bool link_objects(const struct keeper *keeper, enum origin_kind kind)
{
    const struct tree *tree = &keeper->snapshot->tree;
    struct path folder = path_join(keeper->run_folder, SNAPSHOT_OBJECTS_FOLDER);
    const char *config = kind == ORIGIN_BLOB_SHA1 ? "[core]\nbare = true\n"
                                                  : "[core]\nbare = true\n"
                                                    "repositoryFormatVersion = 1\n"
                                                    "[extensions]\nobjectFormat = sha256\n";
    struct error ignored;
    bool linked = mkdir(folder.text, 0700) == 0 &&
                  mkdir(path_join(folder.text, "refs").text, 0700) == 0 &&
                  mkdir(path_join(folder.text, "objects").text, 0700) == 0 &&
                  file_create(&io_system, path_join(folder.text, "HEAD").text,
                              bytes_str("ref: refs/heads/none\n"), 0600, &ignored) == ST_OK &&
                  file_create(&io_system, path_join(folder.text, "config").text, bytes_str(config),
                              0600, &ignored) == ST_OK;
    int objects = open(path_join(folder.text, "objects").text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct walk_config walk = {.visit = link_object, .context = &objects, .types_only = true};
    for (size_t i = 0; linked && i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        bool is_top = strcmp(entry->path, ".git") == 0;
        if (entry->mode != TREE_PRUNED || !(is_top || entry->tracked))
            continue;
        /* That of a submodule is usually a file, which names a folder in the top's. */
        int git = beneath_open(keeper->root, entry->path, O_PATH | O_DIRECTORY);
        linked = git >= 0 ? walk_folder(git, &walk) == 0 : !is_top && errno == ENOTDIR;
        io_close(&git);
    }
    io_close(&objects);
    if (!linked)
        folder_remove(folder.text);
    return linked;
}

static bool is_blob(const struct origin *origin)
{
    return origin->kind == ORIGIN_BLOB_SHA1 || origin->kind == ORIGIN_BLOB_SHA256;
}

static size_t size_class(uint64_t size)
{
    return size == 0 ? 0 : (size_t)(64 - __builtin_clzll(size));
}

/* Leaves a blob as the origin only of the largest files. The smallest, which are those that steps
 * edit most, are kept as far as `room` goes, and then depend on nothing else. */
static void choose_blobs(const struct keeper *keeper, uint64_t room)
{
    const struct snapshot *snapshot = keeper->snapshot;
    const struct tree *tree = &snapshot->tree;
    uint64_t class_bytes[SIZE_CLASSES] = {0};
    for (size_t i = 0; i < tree->count; i++)
        if (is_blob(&snapshot->origins[i]))
            class_bytes[size_class(tree->entries[i].size)] += tree->entries[i].size;
    size_t last = 0; /* The class that does not fit whole. */
    for (; last < SIZE_CLASSES && class_bytes[last] <= room; last++)
        room -= class_bytes[last];

    enum origin_kind kind = ORIGIN_DATA; /* Of the first blob. A repository has one kind. */
    for (size_t i = 0; i < tree->count; i++) {
        struct origin *origin = &snapshot->origins[i];
        uint64_t size = tree->entries[i].size;
        if (!is_blob(origin))
            continue;
        bool fits = size_class(size) == last && size <= room;
        room -= fits ? size : 0;
        if (fits || size_class(size) < last || (kind != ORIGIN_DATA && origin->kind != kind))
            *origin = (struct origin){0};
        else
            kind = origin->kind;
    }
    if (kind == ORIGIN_DATA || link_objects(keeper, kind))
        return;
    for (size_t i = 0; i < tree->count; i++)
        if (is_blob(&snapshot->origins[i]))
            snapshot->origins[i] = (struct origin){0};
}

static enum status hash_files(void *context, size_t first, size_t end, struct error *err)
{
    struct keeper *keeper = context;
    const size_t *indexes = (const void *)keeper->hashed.ptr;
    for (size_t i = first; i < end; i++) {
        const struct tree_entry *entry = &keeper->snapshot->tree.entries[indexes[i]];
        struct origin *origin = &keeper->snapshot->origins[indexes[i]];
        int fd = open_file(keeper, entry);
        if (fd < 0)
            return error_system(err, errno, "keep %s", entry->path);
        if (is_blob(origin) ? !origin_matches_file(origin, fd, entry->size)
                            : !origin_of_file(ORIGIN_HASH, fd, entry->size, origin))
            *origin = (struct origin){0};
        close(fd);
    }
    return ST_OK;
}

static enum status choose_origins(struct keeper *keeper, struct error *err)
{
    struct snapshot *snapshot = keeper->snapshot;
    const struct tree *tree = &snapshot->tree;
    uint64_t all_bytes = 0, kept_bytes = 0;
    for (size_t i = 0; i < tree->count; i++) {
        all_bytes += tree->entries[i].size;
        kept_bytes += tree->entries[i].ignored ? 0 : tree->entries[i].size;
    }
    snapshot->is_compact = kept_bytes > SMALL_BYTES;
    snapshot->is_aligned = snapshot->is_compact && has_reflinks(keeper);
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        bool has_content = snapshot->is_compact && !entry->ignored && !is_cloned(snapshot, entry);
        if (has_content && entry->size > SNAPSHOT_MAX_PATCHED_BYTES)
            snapshot->origins[i] = (struct origin){.kind = ORIGIN_HASH};
        /* No patch can be made without the ignore rules. */
        else if (!has_content || entry->mode == TREE_LINK ||
                 strcmp(tree_base_name(entry->path), ".gitignore") == 0)
            snapshot->origins[i] = (struct origin){0};
    }
    choose_blobs(keeper, MAX(SMALL_BYTES, all_bytes / COMMITTED_SHARE));
    for (size_t i = 0; i < tree->count; i++)
        if (snapshot->origins[i].kind != ORIGIN_DATA)
            buffer_append(&keeper->hashed, bytes_of(&i, sizeof i));
    if (keeper->hashed.failed)
        return error_no_memory(err);
    return thread_share(keeper->hashed.len / sizeof(size_t), hash_files, keeper, err);
}

struct block { /* Of start.data, while it is put together. */
    uint64_t start, end;
    uint64_t written; /* What lies before this is in the file, and not in `content`. */
    uint8_t content[SNAPSHOT_BLOCK_BYTES], packed[SNAPSHOT_BLOCK_BYTES];
};

static int write_up_to(const struct keeper *keeper, struct block *block, uint64_t end)
{
    uint64_t from = block->written;
    block->written = end;
    return io_system.write_all(NULL, keeper->data_fd,
                               bytes_of(block->content + (from - block->start), end - from), from);
}

/* Adds what a file that begins at `offset` has in the block. Returns 0 or an errno value. */
static int add_file(struct keeper *keeper, struct block *block, const struct tree_entry *entry,
                    uint64_t offset)
{
    uint64_t from = MAX(offset, block->start), to = MIN(offset + entry->size, block->end);
    int fd = open_file(keeper, entry);
    if (fd < 0)
        return errno;
    int code = 0;
    uint64_t pages = (to - from) / SNAPSHOT_PAGE_BYTES * SNAPSHOT_PAGE_BYTES;
    if (is_cloned(keeper->snapshot, entry) &&
        clone_range(fd, from - offset, pages, keeper->data_fd, from)) {
        code = write_up_to(keeper, block, from);
        block->written = from += pages;
    }
    size_t got = 0;
    if (code == 0)
        code =
            io_read_at(fd, block->content + (from - block->start), to - from, from - offset, &got);
    close(fd);
    return code == 0 && got != to - from ? EIO : code;
}

static enum status add_link(struct keeper *keeper, struct block *block,
                            const struct tree_entry *entry, uint64_t offset, struct error *err)
{
    struct buffer target = {0};
    pthread_mutex_lock(&keeper->unlocking);
    enum status st = tree_read(keeper->root, entry, &target, err);
    pthread_mutex_unlock(&keeper->unlocking);
    uint64_t from = MAX(offset, block->start), to = MIN(offset + target.len, block->end);
    if (st == ST_OK && from < to)
        memcpy(block->content + (from - block->start), target.ptr + (from - offset), to - from);
    buffer_free(&target);
    return st;
}

static enum status fill_block(struct keeper *keeper, struct block *block, struct error *err)
{
    const struct snapshot *snapshot = keeper->snapshot;
    size_t i = 0; /* The last entry that begins no later than the block. */
    for (size_t high = snapshot->tree.count; high - i > 1;) {
        size_t middle = i + (high - i) / 2;
        *(snapshot->offsets[middle] <= block->start ? &i : &high) = middle;
    }
    memset(block->content, 0, block->end - block->start);
    enum status st = ST_OK;
    for (; st == ST_OK && snapshot->offsets[i] < block->end; i++) {
        const struct tree_entry *entry = &snapshot->tree.entries[i];
        uint64_t offset = snapshot->offsets[i];
        int code = 0;
        if (entry->ignored || snapshot->origins[i].kind != ORIGIN_DATA || entry->size == 0 ||
            offset + entry->size <= block->start)
            continue;
        if (entry->mode == TREE_LINK)
            st = add_link(keeper, block, entry, offset, err);
        else if ((code = add_file(keeper, block, entry, offset)) != 0)
            st = error_system(err, code, "keep %s", entry->path);
    }
    return st;
}

/* A block is compressed if none of it is shared, and that saves a page. */
static int write_block(const struct keeper *keeper, struct block *block, ZSTD_CCtx *zstd)
{
    size_t len = block->end - block->start;
    if (!keeper->snapshot->is_compact || block->written > block->start ||
        len <= SNAPSHOT_PAGE_BYTES)
        return write_up_to(keeper, block, block->end);
    size_t packed = ZSTD_compressCCtx(zstd, block->packed, len - SNAPSHOT_PAGE_BYTES,
                                      block->content, len, ZSTD_LEVEL);
    if (ZSTD_isError(packed))
        return write_up_to(keeper, block, block->end);
    keeper->snapshot->packed_sizes[block->start / SNAPSHOT_BLOCK_BYTES] = (uint32_t)packed;
    return io_system.write_all(NULL, keeper->data_fd, bytes_of(block->packed, packed),
                               block->start);
}

static enum status write_blocks(void *context, size_t first, size_t end, struct error *err)
{
    struct keeper *keeper = context;
    const struct snapshot *snapshot = keeper->snapshot;
    struct block *block = malloc(sizeof *block);
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    enum status st = block != NULL && zstd != NULL ? ST_OK : error_no_memory(err);
    for (uint64_t i = first; st == ST_OK && i < end; i++) {
        block->start = block->written = i * SNAPSHOT_BLOCK_BYTES;
        block->end =
            MIN(block->start + SNAPSHOT_BLOCK_BYTES, snapshot->offsets[snapshot->tree.count]);
        st = fill_block(keeper, block, err);
        int code = st == ST_OK ? write_block(keeper, block, zstd) : 0;
        if (code != 0)
            st = error_system(err, code, "write " SNAPSHOT_DATA_FILE);
    }
    /* Has the disk begin now, so that the sync at the end finds less to do. */
    sync_file_range(keeper->data_fd, (off_t)first * SNAPSHOT_BLOCK_BYTES,
                    (off_t)(end - first) * SNAPSHOT_BLOCK_BYTES, SYNC_FILE_RANGE_WRITE);
    ZSTD_freeCCtx(zstd);
    free(block);
    return st;
}

enum status originals_keep(struct snapshot *snapshot, const char *run_folder, int root,
                           uint64_t *now_ns, struct error *err)
{
    struct path path = path_join(run_folder, SNAPSHOT_DATA_FILE);
    struct keeper keeper = {snapshot, run_folder, root, .unlocking = PTHREAD_MUTEX_INITIALIZER};
    keeper.data_fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (keeper.data_fd < 0)
        return error_system(err, errno, "create %s", path.text);
    enum status st = choose_origins(&keeper, err);
    if (st == ST_OK)
        st = snapshot_lay_out(snapshot, err);
    if (st == ST_OK &&
        ftruncate(keeper.data_fd, (off_t)snapshot->offsets[snapshot->tree.count]) != 0)
        st = error_system(err, errno, "write %s", path.text);
    if (st == ST_OK)
        st = thread_share(snapshot->block_count, write_blocks, &keeper, err);
    struct stat info;
    if (st == ST_OK && fdatasync(keeper.data_fd) == 0 && fstat(keeper.data_fd, &info) == 0)
        *now_ns = tree_changed_ns(&info);
    else if (st == ST_OK)
        st = error_system(err, errno, "sync %s", path.text);
    buffer_free(&keeper.hashed);
    close(keeper.data_fd);
    return st;
}
