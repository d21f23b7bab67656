#include "workspace/tree.h"

#include "base/files.h"

#include <dirent.h>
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
    if (tree->count > 0)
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

static void describe(struct tree_entry *entry, const struct stat *info)
{
    if (S_ISLNK(info->st_mode))
        entry->mode = TREE_LINK;
    else
        entry->mode = (info->st_mode & S_IXUSR) != 0 ? TREE_EXECUTABLE : TREE_FILE;
    entry->size = (uint64_t)info->st_size;
    entry->inode = info->st_ino;
    entry->changed_ns =
        (uint64_t)info->st_ctim.tv_sec * 1000000000U + (uint64_t)info->st_ctim.tv_nsec;
}

/* Adds the owner's permissions to a folder or a regular file. */
static int grant(int root, const char *path, mode_t access)
{
    struct stat info;
    if (fstatat(root, path, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return errno;
    if (S_ISLNK(info.st_mode) || (info.st_mode & access) == access)
        return 0;
    return fchmodat(root, path, (info.st_mode & 0777) | access, 0) == 0 ? 0 : errno;
}

struct listing {
    int root;
    const char *pruned_name;
    struct tree *tree;
    struct tree folders; /* A queue, so that depth costs neither stack nor descriptors. */
    struct buffer path;
};

static int list_entry(struct listing *listing, int folder, const char *name)
{
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return errno;
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return 0;
    bool pruned = strcmp(name, listing->pruned_name) == 0;
    bool too_deep = listing->path.len > TREE_MAX_PATH_BYTES;
    bool entered = S_ISDIR(info.st_mode) && !pruned && !too_deep;
    struct tree_entry *entry =
        tree_add(entered ? &listing->folders : listing->tree, buffer_view(&listing->path));
    if (entry == NULL || listing->path.failed)
        return ENOMEM;
    describe(entry, &info);
    if (pruned || too_deep)
        entry->mode = too_deep ? TREE_TOO_DEEP : TREE_PRUNED;
    return 0;
}

static int list_folder(struct listing *listing, const char *path)
{
    int code = grant(listing->root, path, S_IRUSR | S_IXUSR);
    if (code != 0)
        return code;
    int fd = openat(listing->root, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno;
    DIR *folder = fdopendir(fd);
    if (folder == NULL) {
        close(fd);
        return ENOMEM;
    }
    while (code == 0) {
        errno = 0;
        const struct dirent *item = readdir(folder);
        if (item == NULL) {
            code = errno;
            break;
        }
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        buffer_clear(&listing->path);
        if (strcmp(path, ".") != 0)
            buffer_printf(&listing->path, "%s/", path);
        buffer_append_str(&listing->path, item->d_name);
        code = list_entry(listing, fd, item->d_name);
    }
    closedir(folder);
    return code;
}

enum status tree_list(int root, const char *folder, const char *pruned_name, struct tree *tree,
                      struct error *err)
{
    struct listing listing = {.root = root, .pruned_name = pruned_name, .tree = tree};
    enum status st = tree_add(&listing.folders, bytes_str(folder)) ? ST_OK : error_no_memory(err);
    for (size_t i = 0; st == ST_OK && i < listing.folders.count; i++) {
        const char *path = listing.folders.entries[i].path;
        int code = list_folder(&listing, path);
        if (code != 0)
            st = error_system(err, code, "list %s", path);
    }
    tree_free(&listing.folders);
    buffer_free(&listing.path);
    tree_sort(tree);
    return st;
}

int tree_open(int root, const char *path)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int fd = openat(root, path, flags);
    if (fd < 0 && errno == EACCES && grant(root, path, S_IRUSR) == 0)
        fd = openat(root, path, flags);
    return fd;
}

static int read_content(int root, const struct tree_entry *entry, uint8_t *room, size_t *len)
{
    if (entry->mode == TREE_LINK) {
        ssize_t got = readlinkat(root, entry->path, (char *)room, entry->size);
        *len = got < 0 ? 0 : (size_t)got;
        return got < 0 ? errno : 0;
    }
    int fd = tree_open(root, entry->path);
    if (fd < 0)
        return errno;
    int code = io_read_at(fd, room, entry->size, 0, len);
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
    int code = read_content(root, entry, room, &len);
    if (code != 0)
        return error_system(err, code, "read %s", entry->path);
    out->len += len;
    return ST_OK;
}

static int unlink_entry(int root, const char *path)
{
    int code = grant(root, path_parent(path).text, S_IRWXU);
    return code != 0 || unlinkat(root, path, 0) == 0 ? code : errno;
}

static int create_entry(int root, const char *path, mode_t mode, struct buffer *content)
{
    if (S_ISLNK(mode))
        return symlinkat(buffer_str(content), root, path) == 0 ? 0 : errno;
    int fd = openat(root, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int code = io_write_stream(fd, buffer_view(content));
    if (code == 0 && fchmod(fd, mode & 0777) != 0)
        code = errno;
    close(fd);
    return code;
}

enum status tree_rewrite(int root, struct tree_entry *entry, struct buffer *content,
                         struct error *err)
{
    struct stat info;
    if (content->failed)
        return error_no_memory(err);
    if (fstatat(root, entry->path, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return error_system(err, errno, "rewrite %s", entry->path);
    int code = unlink_entry(root, entry->path);
    if (code == 0)
        code = create_entry(root, entry->path, info.st_mode, content);
    if (code != 0)
        return error_system(err, code, "rewrite %s", entry->path);
    const struct timespec times[2] = {info.st_atim, info.st_mtim};
    if (fchownat(root, entry->path, info.st_uid, info.st_gid, AT_SYMLINK_NOFOLLOW) != 0 ||
        utimensat(root, entry->path, times, AT_SYMLINK_NOFOLLOW) != 0 ||
        fstatat(root, entry->path, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return error_system(err, errno, "rewrite %s", entry->path);
    describe(entry, &info);
    return ST_OK;
}

enum status tree_remove(int root, struct tree_entry *entry, struct error *err)
{
    int code = unlink_entry(root, entry->path);
    if (code != 0)
        return error_system(err, code, "remove %s", entry->path);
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
static bool means(struct bytes name, const char *reserved)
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
        if (means(piece, ".git") || means(piece, "git~1") || (link && means(piece, ".gitmodules")))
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
