#include "workspace/tree.h"

#include "base/beneath.h"
#include "base/files.h"
#include "base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct tree_entry *tree_add(struct tree *tree, struct bytes path)
{
    if (tree->count == tree->capacity) {
        size_t capacity = tree->capacity * 2 + 64;
        struct tree_entry *entries = reallocarray(tree->entries, capacity, sizeof *entries);
        if (entries == NULL)
            return NULL;
        tree->entries = entries;
        tree->capacity = capacity;
    }
    char *copy = strndup(path.len > 0 ? (const char *)path.ptr : "", path.len);
    if (copy == NULL)
        return NULL;
    tree->entries[tree->count] = (struct tree_entry){.path = copy};
    return &tree->entries[tree->count++];
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct tree_entry *)a)->path, ((const struct tree_entry *)b)->path);
}

static int compare_path(const void *path, const void *entry)
{
    return strcmp(path, ((const struct tree_entry *)entry)->path);
}

void tree_sort(struct tree *tree)
{
    size_t sorted = 1;
    while (sorted < tree->count &&
           compare_entries(&tree->entries[sorted - 1], &tree->entries[sorted]) <= 0)
        sorted++;
    if (sorted < tree->count)
        qsort(tree->entries, tree->count, sizeof *tree->entries, compare_entries);
}

struct tree_entry *tree_find(const struct tree *tree, const char *path)
{
    if (tree->count == 0)
        return NULL;
    return bsearch(path, tree->entries, tree->count, sizeof *tree->entries, compare_path);
}

void tree_free(struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        free(tree->entries[i].path);
    free(tree->entries);
    *tree = (struct tree){0};
}

uint64_t tree_changed_ns(const struct stat *info)
{
    return (uint64_t)info->st_ctim.tv_sec * 1000000000U + (uint64_t)info->st_ctim.tv_nsec;
}

static void describe(struct tree_entry *entry, const struct stat *info)
{
    if (S_ISLNK(info->st_mode))
        entry->mode = TREE_LINK;
    else
        entry->mode = (info->st_mode & S_IXUSR) != 0 ? TREE_EXECUTABLE : TREE_FILE;
    entry->size = (uint64_t)info->st_size;
    entry->inode = info->st_ino;
    entry->linked = info->st_nlink > 1;
    entry->changed_ns = tree_changed_ns(info);
    entry->modified_ns =
        (uint64_t)info->st_mtim.tv_sec * 1000000000 + (uint64_t)info->st_mtim.tv_nsec;
}

/* Whether the error means that a name stands for something else by now, or for nothing. */
static bool is_replaced(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP || code == ESTALE;
}

/* Opens the folder at `path` as O_PATH, unlocking each one on the way if it must. */
static int open_folder(int root, const char *path)
{
    int fd = beneath_open(root, path, O_PATH | O_DIRECTORY);
    if (fd >= 0 || errno != EACCES)
        return fd;
    struct path names = path_format("%s", path);
    fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (char *rest = names.text; fd >= 0 && rest != NULL;) {
        struct stat info;
        bool unlocked = fstat(fd, &info) == 0 && beneath_unlock(fd, &info, S_IXUSR);
        int next = beneath_open(fd, strsep(&rest, "/"), O_PATH | O_DIRECTORY);
        if (unlocked)
            beneath_relock(fd, &info, S_IXUSR);
        io_close(&fd);
        fd = next;
    }
    return fd;
}

/* The folder that holds an entry. Calls on `name` from there have no link to pass through. */
struct parent {
    int fd;
    const char *name;
    struct stat info;
    mode_t unlocked; /* What was added to its mode. */
};

/* Sets errno if false. Call parent_close() in either case. */
static bool parent_open(int root, const char *path, mode_t access, struct parent *out)
{
    *out = (struct parent){.fd = open_folder(root, path_parent(path).text),
                           .name = tree_base_name(path)};
    if (out->fd < 0 || fstat(out->fd, &out->info) != 0)
        return false;
    if (beneath_unlock(out->fd, &out->info, access))
        out->unlocked = access;
    return true;
}

static void parent_close(struct parent *parent) /* Keeps errno. */
{
    if (parent->unlocked != 0)
        beneath_relock(parent->fd, &parent->info, parent->unlocked);
    io_close(&parent->fd);
}

struct listing {
    const char *folder;
    const char *pruned_name;
    struct tree *tree;
    struct buffer path;
    struct error *err;
    enum status status;
};

static int list_failed(void *context, const char *path, int code)
{
    struct listing *listing = context;
    listing->status = error_system(listing->err, code, "list %s", *path ? path : listing->folder);
    return WALK_STOP;
}

bool tree_enters(struct bytes path, bool pruned)
{
    return !pruned && path.len <= TREE_MAX_PATH_BYTES;
}

int tree_add_found(struct tree *tree, struct bytes path, const struct stat *info, bool pruned)
{
    if (S_ISDIR(info->st_mode) && tree_enters(path, pruned))
        return 0;
    struct tree_entry *entry = tree_add(tree, path);
    if (entry == NULL)
        return ENOMEM;
    describe(entry, info);
    if (path.len > TREE_MAX_PATH_BYTES)
        entry->mode = TREE_TOO_DEEP;
    else if (pruned)
        entry->mode = TREE_PRUNED;
    return WALK_SKIP;
}

static int list_entry(void *context, const struct walk_entry *found)
{
    struct listing *listing = context;
    mode_t mode = found->info.st_mode;
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode))
        return 0;
    buffer_clear(&listing->path);
    if (strcmp(listing->folder, ".") != 0)
        buffer_printf(&listing->path, "%s/", listing->folder);
    buffer_append_str(&listing->path, found->path);
    return listing->path.failed
               ? ENOMEM
               : tree_add_found(listing->tree, buffer_view(&listing->path), &found->info,
                                strcmp(found->name, listing->pruned_name) == 0);
}

/* A name that is removed and made again while its folder is read can come twice. */
static void drop_repeats(struct tree *tree)
{
    size_t kept = 0;
    for (size_t i = 0; i < tree->count; i++) {
        if (kept > 0 && compare_entries(&tree->entries[kept - 1], &tree->entries[i]) == 0)
            free(tree->entries[i].path);
        else
            tree->entries[kept++] = tree->entries[i];
    }
    tree->count = kept;
}

enum status tree_list(int root, const char *folder, const char *pruned_name, struct tree *tree,
                      struct error *err)
{
    struct listing listing = {folder, pruned_name, tree, .err = err};
    const struct walk_config config = {.visit = list_entry,
                                       .fail = list_failed,
                                       .context = &listing,
                                       .unlock = S_IRUSR | S_IXUSR,
                                       .on_all_cores = true};
    int top = open_folder(root, folder);
    int code = top < 0 ? errno : walk_folder(top, &config);
    io_close(&top);
    buffer_free(&listing.path);
    tree_sort(tree);
    drop_repeats(tree);
    return code == 0 ? listing.status : error_system(err, code, "list %s", folder);
}

enum status tree_look(int root, const char *path, struct tree *tree, bool *is_folder,
                      struct error *err)
{
    struct parent parent;
    struct stat info;
    bool found = parent_open(root, path, S_IXUSR, &parent) &&
                 fstatat(parent.fd, parent.name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    parent_close(&parent);
    *is_folder = found && S_ISDIR(info.st_mode);
    if (!found)
        return is_replaced(errno) ? ST_OK : error_system(err, errno, "look at %s", path);
    if (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return ST_OK;
    struct tree_entry *entry = tree_add(tree, bytes_str(path));
    if (entry == NULL)
        return error_no_memory(err);
    describe(entry, &info);
    return ST_OK;
}

int tree_open(int root, const char *path)
{
    struct stat info;
    int fd = beneath_open_file(root, path, &info);
    if (fd < 0 && errno == EACCES) {
        struct parent parent;
        if (parent_open(root, path, S_IXUSR, &parent))
            fd = beneath_open_file(parent.fd, parent.name, &info);
        parent_close(&parent);
    }
    if (fd < 0 && is_replaced(errno))
        errno = ESTALE;
    return fd;
}

/* In both, `room` has one byte more than the entry, so that growth shows. */
static int read_link(int root, const struct tree_entry *entry, uint8_t *room, size_t *len)
{
    struct parent parent;
    ssize_t got = -1;
    if (parent_open(root, entry->path, S_IXUSR, &parent))
        got = readlinkat(parent.fd, parent.name, (char *)room, entry->size + 1);
    parent_close(&parent);
    if (got < 0)
        return errno == EINVAL ? ESTALE : errno;
    *len = (size_t)got;
    return *len > entry->size ? ESTALE : 0;
}

static int read_file(int root, const struct tree_entry *entry, uint8_t *room, size_t *len)
{
    struct stat before, after;
    int fd = tree_open(root, entry->path);
    if (fd < 0)
        return errno;
    int code = fstat(fd, &before) == 0 ? io_read_at(fd, room, entry->size + 1, 0, len) : errno;
    if (code == 0 && (*len != entry->size || fstat(fd, &after) != 0 ||
                      memcmp(&before.st_mtim, &after.st_mtim, sizeof after.st_mtim) != 0))
        code = ESTALE;
    close(fd);
    return code;
}

enum status tree_read(int root, const struct tree_entry *entry, struct buffer *out,
                      struct error *err)
{
    uint8_t *room = buffer_reserve(out, entry->size + 1);
    if (room == NULL)
        return error_no_memory(err);
    size_t len = 0;
    int code = (entry->mode == TREE_LINK ? read_link : read_file)(root, entry, room, &len);
    if (is_replaced(code))
        return error_set(err, ST_UNAVAILABLE, "%s changed while it was read", entry->path);
    if (code != 0)
        return error_system(err, code, "read %s", entry->path);
    out->len += len;
    return ST_OK;
}

static int create_entry(const struct parent *parent, mode_t mode, struct buffer *content)
{
    if (S_ISLNK(mode))
        return symlinkat(buffer_str(content), parent->fd, parent->name) == 0 ? 0 : errno;
    int fd = beneath_open(parent->fd, parent->name, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return errno;
    int code = io_write_stream(fd, buffer_view(content));
    if (code == 0 && fchmod(fd, mode & ACCESSPERMS) != 0)
        code = errno;
    close(fd);
    return code;
}

static int rewrite(const struct parent *parent, struct tree_entry *entry, struct buffer *content)
{
    struct stat info;
    if (fstatat(parent->fd, parent->name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
        unlinkat(parent->fd, parent->name, 0) != 0)
        return errno;
    int code = create_entry(parent, info.st_mode, content);
    if (code != 0)
        return code;
    const struct timespec times[2] = {info.st_atim, info.st_mtim};
    if (fchownat(parent->fd, parent->name, info.st_uid, info.st_gid, AT_SYMLINK_NOFOLLOW) != 0 ||
        utimensat(parent->fd, parent->name, times, AT_SYMLINK_NOFOLLOW) != 0 ||
        fstatat(parent->fd, parent->name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return errno;
    describe(entry, &info);
    return 0;
}

enum status tree_rewrite(int root, struct tree_entry *entry, struct buffer *content,
                         struct error *err)
{
    if (content->failed)
        return error_no_memory(err);
    struct parent parent;
    int code =
        parent_open(root, entry->path, S_IRWXU, &parent) ? rewrite(&parent, entry, content) : errno;
    parent_close(&parent);
    return code == 0 ? ST_OK : error_system(err, code, "rewrite %s", entry->path);
}

enum status tree_remove(int root, struct tree_entry *entry, struct error *err)
{
    struct parent parent;
    bool removed = parent_open(root, entry->path, S_IRWXU, &parent) &&
                   unlinkat(parent.fd, parent.name, 0) == 0;
    parent_close(&parent);
    if (!removed)
        return error_system(err, errno, "remove %s", entry->path);
    entry->removed = true;
    entry->ignored = true;
    return ST_OK;
}

int tree_make_parents(int root, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        struct path parent = path_format("%.*s", (int)(slash - path), path);
        if (mkdirat(root, parent.text, 0700) != 0 && errno != EEXIST)
            return errno;
    }
    return 0;
}

const char *tree_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash == NULL ? path : slash + 1;
}

/* Git refuses every spelling that is the same name on NTFS: any case, trailing dots and spaces,
 * and a stream after a colon. */
static bool is_spelling_of(struct bytes name, const char *reserved)
{
    struct bytes start;
    if (!bytes_take(&name, strlen(reserved), &start) ||
        strncasecmp((const char *)start.ptr, reserved, start.len) != 0)
        return false;
    while (bytes_skip_prefix(&name, ".") || bytes_skip_prefix(&name, " "))
        continue;
    return name.len == 0 || bytes_skip_prefix(&name, ":");
}

static bool name_allowed(struct bytes name, bool link)
{
    if (name.len == 0 || bytes_is(name, ".") || bytes_is(name, ".."))
        return false;
    for (bool more = true; more;) {
        struct bytes piece = name;
        more = bytes_take_until(&name, '\\', &piece);
        if (is_spelling_of(piece, ".git") || is_spelling_of(piece, "git~1") ||
            (link && is_spelling_of(piece, ".gitmodules")))
            return false;
    }
    return true;
}

bool tree_path_allowed(struct bytes path, bool link)
{
    if (path.len > TREE_MAX_PATH_BYTES)
        return false;
    struct bytes name;
    while (bytes_take_until(&path, '/', &name))
        if (!name_allowed(name, link))
            return false;
    return name_allowed(path, link);
}
