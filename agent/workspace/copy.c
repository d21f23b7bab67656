#include "workspace/copy.h"

#include "core/buffer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each level holds two descriptors, and 1,024 is the usual limit. */
#define MAX_DEPTH 256

struct copy {
    const struct workspace_config *config;
    struct workspace_owner owner;
    struct stat *excluded;
    size_t excluded_count;
    struct buffer path; /* Of the current entry, relative to the source. */
    unsigned depth;
    struct workspace_totals *totals;
    struct error *err;
};

static enum status failed(struct copy *copy)
{
    int code = errno;
    return error_system(copy->err, code, "%s", copy->path.len ? buffer_str(&copy->path) : ".");
}

/* An entry that is unreadable, gone or replaced is left out; any other failure is ours. */
static enum status unreadable(struct copy *copy)
{
    if (errno != EACCES && errno != EPERM && errno != ENOENT && errno != ELOOP)
        return failed(copy);
    copy->totals->left_out++;
    return ST_OK;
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
    const struct timespec times[] = {info->st_atim, info->st_mtim};
    return (geteuid() != 0 || fchown(fd, copy->owner.uid, copy->owner.gid) == 0) &&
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

static enum status copy_file(struct copy *copy, int from, int folder, const char *name,
                             const struct stat *info)
{
    int to = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return failed(copy);
    bool copied = copy_content(from, to, info) && set_attributes(copy, to, info);
    enum status st = copied ? ST_OK : failed(copy);
    if (close(to) != 0 && st == ST_OK)
        st = failed(copy);
    copy->totals->files++;
    copy->totals->bytes += (uint64_t)info->st_size;
    return st;
}

static enum status copy_link(struct copy *copy, int from, int to, const char *name,
                             const struct stat *info)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(from, name, target, sizeof target - 1);
    if (len < 0)
        return unreadable(copy);
    target[len] = '\0';
    const struct timespec times[] = {info->st_atim, info->st_mtim};
    if (symlinkat(target, to, name) != 0 || utimensat(to, name, times, AT_SYMLINK_NOFOLLOW) != 0 ||
        (geteuid() == 0 &&
         fchownat(to, name, copy->owner.uid, copy->owner.gid, AT_SYMLINK_NOFOLLOW) != 0))
        return failed(copy);
    copy->totals->files++;
    return ST_OK;
}

static enum status copy_folder(struct copy *copy, int from, int parent, const char *name,
                               const struct stat *info);

static enum status copy_entry(struct copy *copy, int from, int to, const char *name)
{
    const struct workspace_config *config = copy->config;
    struct stat info;
    if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return unreadable(copy);
    bool ordinary = S_ISREG(info.st_mode) || S_ISDIR(info.st_mode) || S_ISLNK(info.st_mode);
    if (is_excluded(copy, &info) ||
        (config->skip && config->skip(config->context, buffer_str(&copy->path))) || !ordinary) {
        copy->totals->left_out++;
        return ST_OK;
    }
    if (S_ISLNK(info.st_mode))
        return copy_link(copy, from, to, name, &info);

    /* The name may stand for something else by now, so the descriptor is asked again. */
    int fd = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return unreadable(copy);
    enum status st = fstat(fd, &info) == 0 ? ST_OK : failed(copy);
    if (st == ST_OK && S_ISDIR(info.st_mode) && !is_excluded(copy, &info))
        return copy_folder(copy, fd, to, name, &info);
    if (st == ST_OK && S_ISREG(info.st_mode) && !is_excluded(copy, &info))
        st = copy_file(copy, fd, to, name, &info);
    else
        copy->totals->left_out++;
    close(fd);
    return st;
}

static enum status copy_entries(struct copy *copy, DIR *listing, int to)
{
    size_t folder_len = copy->path.len;
    for (;;) {
        copy->path.len = folder_len;
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return errno == 0 ? ST_OK : failed(copy);
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        buffer_printf(&copy->path, "%s%s", folder_len ? "/" : "", entry->d_name);
        enum status st = buffer_check(&copy->path, copy->err);
        if (st == ST_OK)
            st = copy_entry(copy, dirfd(listing), to, entry->d_name);
        if (st != ST_OK)
            return st;
    }
}

/* Closes `from`. */
static enum status copy_folder(struct copy *copy, int from, int parent, const char *name,
                               const struct stat *info)
{
    DIR *listing = fdopendir(from);
    if (!listing) {
        enum status st = failed(copy);
        close(from);
        return st;
    }
    enum status st = ST_OK;
    int to = -1;
    if (++copy->depth > MAX_DEPTH)
        st = error_set(copy->err, ST_TOO_BIG, "folders nest more than %d deep in %.100s", MAX_DEPTH,
                       buffer_str(&copy->path));
    else if (mkdirat(parent, name, 0700) != 0 ||
             (to = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        st = failed(copy);
    if (st == ST_OK)
        st = copy_entries(copy, listing, to);
    if (st == ST_OK && !set_attributes(copy, to, info))
        st = failed(copy);
    copy->depth--;
    if (to >= 0)
        close(to);
    closedir(listing);
    return st;
}

enum status copy_tree(const struct workspace_config *config, const char *source,
                      const char *destination, struct workspace_totals *totals, struct error *err)
{
    struct stat *excluded = calloc(config->excluded_count + 1, sizeof *excluded);
    if (!excluded)
        return error_no_memory(err);
    size_t count = 0;
    for (size_t i = 0; i <= config->excluded_count; i++) {
        const char *path = i < config->excluded_count ? config->excluded[i] : config->folder;
        count += stat(path, &excluded[count]) == 0;
    }
    struct copy copy = {config, workspace_owner(), excluded, count, .totals = totals, .err = err};
    struct stat info;
    int from = stat(source, &info) == 0 ? open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    enum status st =
        from < 0 ? failed(&copy) : copy_folder(&copy, from, AT_FDCWD, destination, &info);
    buffer_free(&copy.path);
    free(excluded);
    return st;
}
