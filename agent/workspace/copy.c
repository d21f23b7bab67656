#include "workspace/copy.h"

#include "base/beneath.h"
#include "base/io.h"
#include "base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* Each level holds a descriptor, and 1,024 is the usual limit. */
#define MAX_DEPTH 256

struct copy {
    const struct workspace_config *config;
    struct stat *excluded;
    size_t excluded_count;
    struct {
        int fd;
        struct stat source;
    } folders[MAX_DEPTH]; /* The new folders on the way to the current entry. */
    size_t depth;
    struct workspace_totals *totals;
    enum status status;
    struct error *err;
};

static int stop(struct copy *copy, const char *path, int code)
{
    copy->status = error_system(copy->err, code, "%s", *path ? path : ".");
    return WALK_STOP;
}

static int leave_out(struct copy *copy)
{
    copy->totals->left_out++;
    return WALK_SKIP;
}

/* An entry that is unreadable, gone or replaced is left out. Any other failure ends the copying. */
static int cannot_read(void *context, const char *path, int code)
{
    bool unreadable = code == EACCES || code == EPERM || code == ENOENT || code == ESTALE;
    return unreadable && *path ? leave_out(context) : stop(context, path, code);
}

static bool is_excluded(const struct copy *copy, const struct stat *info)
{
    for (size_t i = 0; i < copy->excluded_count; i++)
        if (copy->excluded[i].st_dev == info->st_dev && copy->excluded[i].st_ino == info->st_ino)
            return true;
    return false;
}

static bool set_attributes(const struct copy *copy, int fd, const struct stat *info)
{
    const struct workspace_owner *owner = &copy->config->owner;
    const struct timespec times[] = {info->st_atim, info->st_mtim};
    return (geteuid() != 0 || fchown(fd, owner->uid, owner->gid) == 0) &&
           fchmod(fd, info->st_mode & ACCESSPERMS) == 0 && futimens(fd, times) == 0;
}

/* copy_file_range() shares blocks where the file system can, but does not cross file systems. */
static bool copy_range(int from, int to, off_t offset, off_t end)
{
    if (lseek(to, offset, SEEK_SET) < 0)
        return false;
    while (offset < end) {
        size_t wanted = (size_t)(end - offset);
        ssize_t copied = copy_file_range(from, &offset, to, NULL, wanted, 0);
        if (copied < 0)
            copied = sendfile(to, from, &offset, wanted);
        if (copied == 0)
            break;
        if (copied < 0 && errno != EINTR)
            return false;
    }
    return true;
}

/* Holes stay holes. */
static bool copy_content(int from, int to, const struct stat *info)
{
    if (info->st_blocks * 512 >= info->st_size)
        return copy_range(from, to, 0, info->st_size);
    for (off_t end = 0; end < info->st_size;) {
        off_t start = lseek(from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
        if (end < 0 || !copy_range(from, to, start, end))
            return false;
    }
    return ftruncate(to, info->st_size) == 0;
}

static int copy_file(struct copy *copy, const struct walk_entry *entry, int folder)
{
    struct stat info; /* Not the entry's: the name may stand for another file by now. */
    int from = beneath_open(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (from < 0 || fstat(from, &info) != 0) {
        io_close(&from);
        return cannot_read(copy, entry->path, errno == ELOOP ? ESTALE : errno);
    }
    if (!S_ISREG(info.st_mode) || is_excluded(copy, &info)) {
        close(from);
        return leave_out(copy);
    }
    int to = beneath_open(folder, entry->name, O_WRONLY | O_CREAT | O_EXCL);
    bool copied = to >= 0 && copy_content(from, to, &info) && set_attributes(copy, to, &info);
    int code = copied ? 0 : errno;
    if (to >= 0 && close(to) != 0 && copied)
        code = errno;
    close(from);
    copy->totals->files++;
    copy->totals->bytes += (uint64_t)info.st_size;
    return code == 0 ? 0 : stop(copy, entry->path, code);
}

static int copy_link(struct copy *copy, const struct walk_entry *entry, int folder)
{
    const struct workspace_owner *owner = &copy->config->owner;
    char target[PATH_MAX];
    ssize_t len = readlinkat(entry->folder, entry->name, target, sizeof target - 1);
    if (len < 0)
        return cannot_read(copy, entry->path, errno == EINVAL ? ESTALE : errno);
    target[len] = '\0';
    const struct timespec times[] = {entry->info.st_atim, entry->info.st_mtim};
    if (symlinkat(target, folder, entry->name) != 0 ||
        utimensat(folder, entry->name, times, AT_SYMLINK_NOFOLLOW) != 0 ||
        (geteuid() == 0 &&
         fchownat(folder, entry->name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW) != 0))
        return stop(copy, entry->path, errno);
    copy->totals->files++;
    return 0;
}

static bool start_folder(struct copy *copy, int parent, const char *name, const struct stat *source)
{
    int fd = mkdirat(parent, name, 0700) == 0
                 ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                 : -1;
    if (fd < 0)
        return false;
    copy->folders[copy->depth].fd = fd;
    copy->folders[copy->depth++].source = *source;
    return true;
}

/* A folder gets its mode and times once it is full. Leaves `depth` folders open. */
static void finish_folders(struct copy *copy, size_t depth)
{
    while (copy->depth > depth) {
        int fd = copy->folders[--copy->depth].fd;
        if (copy->status == ST_OK && !set_attributes(copy, fd, &copy->folders[copy->depth].source))
            copy->status = error_system(copy->err, errno, "set a folder's owner, mode and times");
        close(fd);
    }
}

static int copy_entry(void *context, const struct walk_entry *entry)
{
    struct copy *copy = context;
    const struct workspace_config *config = copy->config;
    finish_folders(copy, entry->depth);
    if (copy->status != ST_OK)
        return WALK_STOP;
    int folder = copy->folders[entry->depth - 1].fd;
    if (is_excluded(copy, &entry->info) ||
        (config->skip && config->skip(config->context, entry->path)))
        return leave_out(copy);
    if (S_ISREG(entry->info.st_mode))
        return copy_file(copy, entry, folder);
    if (S_ISLNK(entry->info.st_mode))
        return copy_link(copy, entry, folder);
    if (!S_ISDIR(entry->info.st_mode))
        return leave_out(copy);
    if (faccessat(entry->folder, entry->name, R_OK, AT_EACCESS) != 0)
        return cannot_read(copy, entry->path, errno);
    if (copy->depth == MAX_DEPTH) {
        copy->status = error_set(copy->err, ST_TOO_BIG, "folders nest more than %d deep in %.100s",
                                 MAX_DEPTH, entry->path);
        return WALK_STOP;
    }
    return start_folder(copy, folder, entry->name, &entry->info) ? 0
                                                                 : stop(copy, entry->path, errno);
}

enum status copy_tree(const struct workspace_config *config, const char *source,
                      const char *destination, struct workspace_totals *totals, struct error *err)
{
    struct copy copy = {.config = config, .totals = totals, .err = err};
    copy.excluded = calloc(config->excluded_count + 1, sizeof *copy.excluded);
    if (!copy.excluded)
        return error_no_memory(err);
    for (size_t i = 0; i <= config->excluded_count; i++) {
        const char *path = i < config->excluded_count ? config->excluded[i] : config->folder;
        copy.excluded_count += stat(path, &copy.excluded[copy.excluded_count]) == 0;
    }
    const struct walk_config walk = {.visit = copy_entry, .fail = cannot_read, .context = &copy};
    struct stat info;
    bool started = stat(source, &info) == 0 && start_folder(&copy, AT_FDCWD, destination, &info);
    int code = started ? walk_path(source, &walk) : errno;
    if (code != 0)
        stop(&copy, "", code);
    finish_folders(&copy, 0);
    free(copy.excluded);
    return copy.status;
}
