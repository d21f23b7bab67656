#include "base/walk.h"

#include "base/beneath.h"
#include "base/io.h"
#include "core/buffer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One folder on the way down. Only the deepest is open. */
struct level {
    struct stat info;
    bool unlocked;
    size_t path_len;
    struct buffer subfolders; /* Names, each with its NUL. */
    size_t current;           /* The offset of the one being visited. */
    size_t next;
};

struct walk {
    const struct walk_config *config;
    int top;
    int folder;           /* The deepest level's, as O_PATH. */
    struct buffer levels; /* An array of struct level. */
    size_t depth;         /* How many there are. */
    struct buffer path;
    int failure;
    bool stopped;
};

static struct level *level_at(const struct walk *walk, size_t index)
{
    return (struct level *)(void *)walk->levels.ptr + index;
}

static const char *current_name(const struct level *level)
{
    return (const char *)level->subfolders.ptr + level->current;
}

static void take_answer(struct walk *walk, int answer)
{
    if (answer == WALK_STOP || answer == ENOMEM)
        walk->stopped = true;
    if (answer > 0 && answer != ENOENT && walk->failure == 0)
        walk->failure = answer;
}

static void fail(struct walk *walk, int code)
{
    const struct walk_config *config = walk->config;
    if (code != ENOENT && config->fail != NULL)
        code = config->fail(config->context, buffer_str(&walk->path), code);
    take_answer(walk, code);
}

/* Starts an entry of the deepest level. The walk has stopped if memory ran out. */
static struct walk_entry entry_for(struct walk *walk, const char *name)
{
    walk->path.len = level_at(walk, walk->depth - 1)->path_len;
    buffer_append_str(&walk->path, walk->depth > 1 ? "/" : "");
    buffer_append_str(&walk->path, name);
    const char *path = buffer_str(&walk->path);
    if (walk->path.failed)
        take_answer(walk, ENOMEM);
    return (struct walk_entry){
        .folder = walk->folder, .name = name, .path = path, .depth = walk->depth};
}

/* Visits the files of the deepest level, and notes its subfolders for later. */
static void list(struct walk *walk)
{
    const struct walk_config *config = walk->config;
    struct level *level = level_at(walk, walk->depth - 1);
    int fd = beneath_open(walk->folder, ".", O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing == NULL) {
        fail(walk, errno);
        io_close(&fd);
        return;
    }
    const struct dirent *item;
    while (errno = 0, !walk->stopped && (item = readdir(listing)) != NULL) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        struct walk_entry entry = entry_for(walk, item->d_name);
        entry.info = (struct stat){.st_mode = DTTOIF((mode_t)item->d_type), .st_ino = item->d_ino};
        bool known = item->d_type == DT_DIR || (config->types_only && item->d_type != DT_UNKNOWN);
        if (!known && fstatat(fd, entry.name, &entry.info, AT_SYMLINK_NOFOLLOW) != 0)
            fail(walk, errno);
        else if (S_ISDIR(entry.info.st_mode))
            buffer_append(&level->subfolders, bytes_of(entry.name, strlen(entry.name) + 1));
        else if (!walk->stopped)
            take_answer(walk, config->visit(config->context, &entry));
    }
    int code = level->subfolders.failed ? ENOMEM : errno;
    closedir(listing);
    walk->path.len = level->path_len;
    if (code != 0)
        fail(walk, code);
}

/* Takes over fd, the folder whose path is in walk->path. */
static void descend(struct walk *walk, int fd, const struct stat *info)
{
    io_close(&walk->folder);
    walk->folder = fd;
    walk->levels.len = walk->depth * sizeof(struct level);
    if (buffer_reserve(&walk->levels, sizeof(struct level)) == NULL) {
        take_answer(walk, ENOMEM);
        return;
    }
    *level_at(walk, walk->depth++) = (struct level){
        .info = *info,
        .unlocked = beneath_unlock(fd, info, walk->config->unlock),
        .path_len = walk->path.len,
    };
    list(walk);
}

static bool is_mount(int fd)
{
    struct statx info;
    return statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/* The entry is opened before it is examined, so what `visit` is told of is what is entered. */
static void visit_next_subfolder(struct walk *walk, struct level *level)
{
    const struct walk_config *config = walk->config;
    level->current = level->next;
    level->next += strlen(current_name(level)) + 1;
    struct walk_entry entry = entry_for(walk, current_name(level));
    int fd = beneath_open(walk->folder, entry.name, O_PATH);
    if (fd < 0 || fstat(fd, &entry.info) != 0) {
        fail(walk, errno);
    } else if (!walk->stopped) {
        int answer = config->visit(config->context, &entry);
        take_answer(walk, answer);
        if (answer == 0 && S_ISDIR(entry.info.st_mode) && !(config->one_mount && is_mount(fd))) {
            descend(walk, fd, &entry.info);
            return;
        }
    }
    io_close(&fd);
}

static bool is_level(int fd, const struct level *level)
{
    struct stat now;
    return fd >= 0 && fstat(fd, &now) == 0 && now.st_dev == level->info.st_dev &&
           now.st_ino == level->info.st_ino;
}

/* Goes down again from the top, and gives up the levels that are no longer where they were. */
static void find_way_back(struct walk *walk)
{
    io_close(&walk->folder);
    walk->folder = fcntl(walk->top, F_DUPFD_CLOEXEC, 0);
    size_t reached = 1;
    for (; reached < walk->depth; reached++) {
        int fd = beneath_open(walk->folder, current_name(level_at(walk, reached - 1)), O_PATH);
        if (fd < 0)
            fail(walk, errno);
        if (!is_level(fd, level_at(walk, reached))) {
            io_close(&fd);
            break;
        }
        io_close(&walk->folder);
        walk->folder = fd;
    }
    while (walk->depth > reached)
        buffer_free(&level_at(walk, --walk->depth)->subfolders);
}

/* Goes up through "..", which is trusted only if it is the folder that we came from. */
static void ascend(struct walk *walk)
{
    const struct walk_config *config = walk->config;
    struct level *left = level_at(walk, --walk->depth);
    size_t depth = walk->depth;
    int parent = depth > 0 ? openat(walk->folder, "..", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (left->unlocked)
        beneath_relock(walk->folder, &left->info, config->unlock);
    buffer_free(&left->subfolders);
    io_close(&walk->folder);
    walk->folder = parent;
    if (depth == 0)
        return;
    if (!is_level(parent, level_at(walk, depth - 1)))
        find_way_back(walk);
    if (walk->depth != depth || config->leave == NULL)
        return;
    struct walk_entry entry = entry_for(walk, current_name(level_at(walk, depth - 1)));
    entry.info = left->info;
    if (!walk->stopped)
        take_answer(walk, config->leave(config->context, &entry));
}

int walk_folder(int top, const struct walk_config *config)
{
    struct walk walk = {.config = config, .top = top, .folder = -1};
    struct stat info;
    int fd = fstat(top, &info) == 0 ? fcntl(top, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0)
        fail(&walk, errno);
    else
        descend(&walk, fd, &info);
    while (walk.depth > 0) {
        struct level *level = level_at(&walk, walk.depth - 1);
        if (!walk.stopped && level->next < level->subfolders.len)
            visit_next_subfolder(&walk, level);
        else
            ascend(&walk);
    }
    io_close(&walk.folder);
    buffer_free(&walk.levels);
    buffer_free(&walk.path);
    return walk.failure;
}

int walk_path(const char *path, const struct walk_config *config)
{
    int top = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (top < 0)
        return errno == ENOENT ? 0 : errno;
    int code = walk_folder(top, config);
    close(top);
    return code;
}
