/* One thread lists the source. Then all cores copy its files, and make folders as they need them.
 */
#include "workspace/copy.h"

#include "base/beneath.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/walk.h"
#include "core/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define MAX_DEPTH 256
#define GONE (-1) /* In place of an errno value: the source no longer has what was listed. */
#define BLOCK_BYTES 4096
#define PIECE_BYTES ((off_t)64 << 20) /* Of a large file, between two reports. */

enum side {
    SOURCE,
    DESTINATION
};

struct folder {
    size_t path; /* An offset in copy->names, as are the names. The top's path is "". */
    size_t name;
    size_t parent; /* Its index. */
    struct stat source;
    bool is_listed; /* Its content belongs in config->listing. */
};

struct file {
    size_t name;
    size_t folder; /* Its index. */
    bool is_link;
};

struct copy {
    const struct workspace_config *config;
    bool is_root;
    struct stat *excluded;
    size_t excluded_count;
    int tops[2];           /* For each side. */
    struct buffer names;   /* Each ends with a NUL. */
    struct buffer folders; /* An array of struct folder. A folder comes before those in it. */
    struct buffer files;   /* An array of struct file. Those of one folder are neighbours. */
    pthread_mutex_t lock;  /* Guards the totals, the watcher, the listing and the next. */
    struct buffer path;
    struct workspace_totals *totals;
};

struct survey { /* The walk. */
    struct copy *copy;
    size_t levels[MAX_DEPTH]; /* The indexes of the folders on the way to the current entry. */
    enum status status;
    struct error *err;
};

static const char *name_at(const struct copy *copy, size_t offset)
{
    return (const char *)copy->names.ptr + offset;
}

static const struct folder *folder_at(const struct copy *copy, size_t index)
{
    return (const struct folder *)(const void *)copy->folders.ptr + index;
}

/* Adds to the totals, and tells the watcher. False if the copying is to end. */
static bool count_locked(struct copy *copy, struct workspace_totals more)
{
    const struct workspace_watcher *watcher = &copy->config->watcher;
    struct workspace_totals *totals = copy->totals;
    totals->files += more.files;
    totals->bytes += more.bytes;
    totals->disk_bytes += more.disk_bytes;
    totals->left_out += more.left_out;
    totals->gone_from_history += more.gone_from_history;
    const struct workspace_progress progress = {
        totals->files, copy->files.len / sizeof(struct file), totals->bytes};
    return watcher->report == NULL || watcher->report(watcher->context, progress);
}

static bool count(struct copy *copy, struct workspace_totals more)
{
    pthread_mutex_lock(&copy->lock);
    bool goes_on = count_locked(copy, more);
    pthread_mutex_unlock(&copy->lock);
    return goes_on;
}

/* With a block to spare, for its name and for the map of its content. */
static uint64_t disk_bytes(const struct stat *info)
{
    return (uint64_t)info->st_blocks * 512 + BLOCK_BYTES;
}

/* For a file or link that is finished, as `info` says. Returns 0 or an errno value. */
static int note_copied(struct copy *copy, const struct file *file, const struct stat *info,
                       uint64_t uncounted_bytes)
{
    const struct folder *folder = folder_at(copy, file->folder);
    const char *name = name_at(copy, file->name);
    const struct workspace_totals more = {
        .files = 1, .bytes = uncounted_bytes, .disk_bytes = disk_bytes(info)};
    pthread_mutex_lock(&copy->lock);
    int code = count_locked(copy, more) ? 0 : ECANCELED;
    if (code == 0 && folder->is_listed) {
        buffer_clear(&copy->path);
        buffer_append_str(&copy->path, name_at(copy, folder->path));
        buffer_append_str(&copy->path, copy->path.len > 0 ? "/" : "");
        buffer_append_str(&copy->path, name);
        if (copy->path.failed || tree_add_found(copy->config->listing, buffer_view(&copy->path),
                                                info, strcmp(name, ".git") == 0) == ENOMEM)
            code = ENOMEM;
    }
    pthread_mutex_unlock(&copy->lock);
    return code;
}

/* An entry that is unreadable, gone or replaced is left out. Any other failure ends the copying. */
static bool is_unreadable(int code)
{
    return code == EACCES || code == EPERM || code == ENOENT || code == ESTALE || code == ELOOP ||
           code == ENOTDIR;
}

static int leave_out(struct copy *copy)
{
    return count(copy, (struct workspace_totals){.left_out = 1}) ? 0 : ECANCELED;
}

/* `git gc` moves objects and refs to files that were not there to be listed. */
static int leave_out_gone(struct copy *copy, const char *folder, const char *name)
{
    bool is_history = (fnmatch(".git/*", folder, 0) == 0 || fnmatch("*/.git/*", folder, 0) == 0) &&
                      fnmatch("*.lock", name, 0) != 0;
    const struct workspace_totals more = {.left_out = 1, .gone_from_history = is_history};
    return count(copy, more) ? 0 : ECANCELED;
}

static int cannot_read(struct copy *copy, int code)
{
    return is_unreadable(code) ? leave_out(copy) : code;
}

static enum status explain(int code, const char *folder, const char *name, struct error *err)
{
    if (code == ECANCELED)
        return error_set(err, ST_UNAVAILABLE, "cancelled");
    return error_system(err, code, "%s%s%s", folder, *folder ? "/" : "", *name ? name : ".");
}

static bool is_excluded(const struct copy *copy, const struct stat *info)
{
    for (size_t i = 0; i < copy->excluded_count; i++)
        if (beneath_is_same(&copy->excluded[i], info))
            return true;
    return false;
}

/* Sets *now to the result. A new file usually has its mode already. */
static bool set_attributes(const struct copy *copy, int fd, const struct stat *info,
                           struct stat *now)
{
    mode_t mode = info->st_mode & ACCESSPERMS;
    const struct workspace_owner *owner = &copy->config->owner;
    const struct timespec times[] = {info->st_atim, info->st_mtim};
    return (!copy->is_root || fchown(fd, owner->uid, owner->gid) == 0) &&
           futimens(fd, times) == 0 && fstat(fd, now) == 0 &&
           ((now->st_mode & ALLPERMS) == mode || (fchmod(fd, mode) == 0 && fstat(fd, now) == 0));
}

struct transfer { /* Of one file's content. */
    int from, to;
    uint64_t uncounted_bytes;
};

/* copy_file_range() makes reflinks where the file system can, but does not cross file systems.
 * `to` is at `offset`. */
static int copy_range(struct copy *copy, struct transfer *transfer, off_t offset, off_t end)
{
    while (offset < end) {
        size_t wanted = (size_t)MIN(end - offset, PIECE_BYTES);
        ssize_t copied = copy_file_range(transfer->from, &offset, transfer->to, NULL, wanted, 0);
        if (copied < 0)
            copied = sendfile(transfer->to, transfer->from, &offset, wanted);
        if (copied == 0)
            break;
        if (copied < 0 && errno != EINTR)
            return errno;
        transfer->uncounted_bytes += (uint64_t)MAX(copied, 0);
        if (transfer->uncounted_bytes < (uint64_t)PIECE_BYTES)
            continue;
        if (!count(copy, (struct workspace_totals){.bytes = transfer->uncounted_bytes}))
            return ECANCELED;
        transfer->uncounted_bytes = 0;
    }
    return 0;
}

/* Holes stay holes. */
static int copy_content(struct copy *copy, struct transfer *transfer, const struct stat *info)
{
    if (info->st_blocks * 512 >= info->st_size)
        return copy_range(copy, transfer, 0, info->st_size);
    for (off_t end = 0; end < info->st_size;) {
        off_t start = lseek(transfer->from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        end = start < 0 ? -1 : lseek(transfer->from, start, SEEK_HOLE);
        if (end < 0 || lseek(transfer->to, start, SEEK_SET) < 0)
            return errno;
        int code = copy_range(copy, transfer, start, end);
        if (code != 0)
            return code;
    }
    return ftruncate(transfer->to, info->st_size) == 0 ? 0 : errno;
}

/* This and the next return 0, GONE or an errno value. */
static int copy_file(struct copy *copy, const int folders[2], const struct file *file)
{
    const char *name = name_at(copy, file->name);
    struct stat info, made;
    int from = beneath_open(folders[SOURCE], name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (from < 0 || fstat(from, &info) != 0) {
        io_close(&from);
        return errno == ENOENT ? GONE : cannot_read(copy, errno);
    }
    if (!S_ISREG(info.st_mode) || is_excluded(copy, &info)) {
        close(from);
        return leave_out(copy);
    }
    int to = openat(folders[DESTINATION], name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    info.st_mode & ACCESSPERMS);
    struct transfer transfer = {from, to, 0};
    int code = to < 0 ? errno : copy_content(copy, &transfer, &info);
    bool is_made = code == 0 && set_attributes(copy, to, &info, &made);
    if (code == 0 && !is_made)
        code = errno;
    if (to >= 0 && close(to) != 0 && code == 0)
        code = errno;
    close(from);
    return is_made && code == 0 ? note_copied(copy, file, &made, transfer.uncounted_bytes) : code;
}

static int copy_link(struct copy *copy, const int folders[2], const struct file *file)
{
    const char *name = name_at(copy, file->name);
    const struct workspace_owner *owner = &copy->config->owner;
    char target[PATH_MAX];
    struct stat info;
    ssize_t len = readlinkat(folders[SOURCE], name, target, sizeof target - 1);
    if (len < 0 || fstatat(folders[SOURCE], name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return cannot_read(copy, errno == EINVAL ? ESTALE : errno);
    target[len] = '\0';
    const struct timespec times[] = {info.st_atim, info.st_mtim};
    int to = folders[DESTINATION];
    if (symlinkat(target, to, name) != 0 || utimensat(to, name, times, AT_SYMLINK_NOFOLLOW) != 0 ||
        (copy->is_root && fchownat(to, name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW) != 0) ||
        fstatat(to, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return errno;
    return note_copied(copy, file, &info, 0);
}

/* Goes name by name, as the path may be longer than the system takes. Makes what the destination
 * lacks. */
static int open_folder(const struct copy *copy, enum side side, size_t index, int flags)
{
    size_t way[MAX_DEPTH], depth = 0;
    for (; index > 0; index = folder_at(copy, index)->parent)
        way[depth++] = index;
    int fd = fcntl(copy->tops[side], F_DUPFD_CLOEXEC, 0);
    while (fd >= 0 && depth-- > 0) {
        const char *name = name_at(copy, folder_at(copy, way[depth])->name);
        int how = O_DIRECTORY | (depth > 0 ? O_PATH : flags);
        int next = beneath_open(fd, name, how);
        if (next < 0 && errno == ENOENT && side == DESTINATION &&
            (mkdirat(fd, name, 0700) == 0 || errno == EEXIST))
            next = beneath_open(fd, name, how);
        io_close(&fd);
        fd = next;
    }
    return fd;
}

/* Opens both sides. The source's is -1 if it is no longer the folder that was listed. */
static int enter_folder(const struct copy *copy, size_t index, int folders[2])
{
    struct stat info;
    io_close(&folders[SOURCE]);
    io_close(&folders[DESTINATION]);
    if ((folders[DESTINATION] = open_folder(copy, DESTINATION, index, O_PATH)) < 0)
        return errno;
    if ((folders[SOURCE] = open_folder(copy, SOURCE, index, O_PATH)) < 0)
        return is_unreadable(errno) ? 0 : errno;
    if (fstat(folders[SOURCE], &info) != 0 ||
        !beneath_is_same(&info, &folder_at(copy, index)->source))
        io_close(&folders[SOURCE]);
    return 0;
}

static enum status copy_files(void *context, size_t first, size_t end, struct error *err)
{
    struct copy *copy = context;
    const struct file *files = (const void *)copy->files.ptr;
    int folders[2] = {-1, -1};
    enum status st = ST_OK;
    for (size_t i = first; st == ST_OK && i < end; i++) {
        const struct file *file = &files[i];
        const char *name = name_at(copy, file->name);
        bool is_next_folder = i == first || file->folder != files[i - 1].folder;
        int code = is_next_folder ? enter_folder(copy, file->folder, folders) : 0;
        const char *folder = name_at(copy, folder_at(copy, file->folder)->path);
        if (code == 0 && folders[SOURCE] < 0)
            code = GONE;
        else if (code == 0)
            code = (file->is_link ? copy_link : copy_file)(copy, folders, file);
        if (code == GONE)
            code = leave_out_gone(copy, folder, name);
        if (code != 0)
            st = explain(code, folder, name, err);
    }
    io_close(&folders[SOURCE]);
    io_close(&folders[DESTINATION]);
    return st;
}

/* A folder gets its mode and times once it is full, and before those above it may shut us out. */
static enum status finish_folders(const struct copy *copy, struct error *err)
{
    for (size_t i = copy->folders.len / sizeof(struct folder); i-- > 0;) {
        const struct folder *folder = folder_at(copy, i);
        const char *path = name_at(copy, folder->path);
        struct stat made;
        int fd = open_folder(copy, DESTINATION, i, O_RDONLY);
        bool finished = fd >= 0 && set_attributes(copy, fd, &folder->source, &made);
        io_close(&fd);
        if (!finished)
            return error_system(err, errno, "make the folder %s", *path ? path : ".");
        copy->totals->disk_bytes += disk_bytes(&made);
        if (i > 0 && folder_at(copy, folder->parent)->is_listed &&
            tree_add_found(copy->config->listing, bytes_str(path), &made,
                           strcmp(name_at(copy, folder->name), ".git") == 0) == ENOMEM)
            return error_no_memory(err);
    }
    if (copy->config->listing != NULL)
        tree_sort(copy->config->listing);
    return ST_OK;
}

/* Turns 0 or an errno value into an answer for the walk. */
static int skip_or_stop(struct survey *survey, const char *path, int code)
{
    if (code == 0)
        return WALK_SKIP;
    survey->status = explain(code, "", path, survey->err);
    return WALK_STOP;
}

static int cannot_list(void *context, const char *path, int code)
{
    struct survey *survey = context;
    return skip_or_stop(survey, path, *path ? cannot_read(survey->copy, code) : code);
}

static size_t add_name(struct copy *copy, const char *name)
{
    size_t offset = copy->names.len;
    buffer_append(&copy->names, bytes_of(name, strlen(name) + 1));
    return offset;
}

static int add_folder(struct survey *survey, const struct walk_entry *entry)
{
    struct copy *copy = survey->copy;
    struct folder folder = {.path = add_name(copy, entry->path), .source = entry->info};
    folder.name = folder.path + strlen(entry->path) - strlen(entry->name);
    folder.parent = entry->depth > 0 ? survey->levels[entry->depth - 1] : 0;
    if (copy->folders.failed)
        return skip_or_stop(survey, entry->path, ENOMEM);
    folder.is_listed = entry->depth == 0 ? copy->config->listing != NULL
                                         : folder_at(copy, folder.parent)->is_listed &&
                                               tree_enters(bytes_str(entry->path),
                                                           strcmp(entry->name, ".git") == 0);
    survey->levels[entry->depth] = copy->folders.len / sizeof folder;
    buffer_append(&copy->folders, bytes_of(&folder, sizeof folder));
    return count(copy, (struct workspace_totals){0}) ? 0 : skip_or_stop(survey, "", ECANCELED);
}

static int list_entry(void *context, const struct walk_entry *entry)
{
    struct survey *survey = context;
    struct copy *copy = survey->copy;
    const struct workspace_config *config = copy->config;
    mode_t mode = entry->info.st_mode;
    if ((S_ISDIR(mode) ? is_excluded(copy, &entry->info) : !S_ISREG(mode) && !S_ISLNK(mode)) ||
        (config->skip && config->skip(config->context, entry->path)))
        return skip_or_stop(survey, entry->path, leave_out(copy));
    if (!S_ISDIR(mode)) {
        const struct file file = {add_name(copy, entry->name), survey->levels[entry->depth - 1],
                                  S_ISLNK(mode)};
        buffer_append(&copy->files, bytes_of(&file, sizeof file));
        return 0;
    }
    if (faccessat(entry->folder, entry->name, R_OK, AT_EACCESS) != 0)
        return cannot_list(survey, entry->path, errno);
    if (entry->depth == MAX_DEPTH) {
        survey->status =
            error_set(survey->err, ST_TOO_BIG, "folders nest more than %d deep in %.100s",
                      MAX_DEPTH, entry->path);
        return WALK_STOP;
    }
    return add_folder(survey, entry);
}

static enum status list_source(struct copy *copy, const char *source, struct error *err)
{
    struct survey survey = {.copy = copy, .err = err};
    const struct walk_config walk = {
        .visit = list_entry, .fail = cannot_list, .context = &survey, .types_only = true};
    struct walk_entry top = {.name = "", .path = ""};
    copy->tops[SOURCE] = open(source, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int code = copy->tops[SOURCE] >= 0 && fstat(copy->tops[SOURCE], &top.info) == 0 ? 0 : errno;
    if (code == 0 && add_folder(&survey, &top) == 0)
        code = walk_folder(copy->tops[SOURCE], &walk);
    if (code != 0)
        return explain(code, "", "", err);
    bool has_memory = !copy->names.failed && !copy->folders.failed && !copy->files.failed;
    return has_memory ? survey.status : error_no_memory(err);
}

enum status copy_tree(const struct workspace_config *config, const char *source,
                      const char *destination, struct workspace_totals *totals, struct error *err)
{
    struct copy copy = {.config = config,
                        .is_root = geteuid() == 0,
                        .tops = {-1, -1},
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .totals = totals};
    copy.excluded = calloc(config->excluded_count + 1, sizeof *copy.excluded);
    if (!copy.excluded)
        return error_no_memory(err);
    for (size_t i = 0; i <= config->excluded_count; i++) {
        const char *path = i < config->excluded_count ? config->excluded[i] : config->folder;
        copy.excluded_count += stat(path, &copy.excluded[copy.excluded_count]) == 0;
    }
    enum status st = list_source(&copy, source, err);
    if (st == ST_OK && mkdir(destination, 0700) == 0)
        copy.tops[DESTINATION] = open(destination, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (st == ST_OK && copy.tops[DESTINATION] < 0)
        st = error_system(err, errno, "create %s", destination);
    if (st == ST_OK)
        st = thread_share(copy.files.len / sizeof(struct file), copy_files, &copy, err);
    if (st == ST_OK)
        st = finish_folders(&copy, err);
    io_close(&copy.tops[SOURCE]);
    io_close(&copy.tops[DESTINATION]);
    buffer_free(&copy.path);
    buffer_free(&copy.names);
    buffer_free(&copy.folders);
    buffer_free(&copy.files);
    free(copy.excluded);
    return st;
}
