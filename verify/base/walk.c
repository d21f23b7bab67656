#include "base/walk.h"

#include "base/beneath.h"
#include "base/io.h"
#include "base/thread.h"
#include "core/buffer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* On all cores, a thread that has seen this many entries leaves further folders to the next round.
 */
#define ENTRIES_PER_TURN 1000
#define MAX_PUT_OFF_PATH_BYTES 2000

/* A folder that was visited, and has yet to be entered. */
struct put_off {
    char *path;
    size_t depth;
    dev_t device;
    ino_t inode;
};

struct team { /* What the threads of one walk share. */
    const struct walk_config *config;
    int top;
    struct buffer round;  /* An array of struct put_off. */
    pthread_mutex_t lock; /* Guards the rest, and the callbacks. */
    struct buffer next_round;
    int failure;
    atomic_bool stopped;
};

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
    struct team *team;
    int top;
    size_t top_depth; /* Below the team's top. */
    size_t entries;
    int folder;           /* The deepest level's, as O_PATH. */
    struct buffer levels; /* An array of struct level. */
    size_t depth;         /* How many there are. */
    struct buffer path;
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
    struct team *team = walk->team;
    if (answer == WALK_STOP || answer == ENOMEM)
        team->stopped = true;
    if (answer <= 0 || answer == ENOENT)
        return;
    pthread_mutex_lock(&team->lock);
    if (team->failure == 0)
        team->failure = answer;
    pthread_mutex_unlock(&team->lock);
}

static void fail(struct walk *walk, int code)
{
    const struct walk_config *config = walk->config;
    pthread_mutex_lock(&walk->team->lock);
    if (code != ENOENT && config->fail != NULL)
        code = config->fail(config->context, buffer_str(&walk->path), code);
    pthread_mutex_unlock(&walk->team->lock);
    take_answer(walk, code);
}

static int visit(struct walk *walk, const struct walk_entry *entry)
{
    pthread_mutex_lock(&walk->team->lock);
    int answer =
        walk->team->stopped ? WALK_STOP : walk->config->visit(walk->config->context, entry);
    if (answer == WALK_STOP)
        walk->team->stopped = true;
    pthread_mutex_unlock(&walk->team->lock);
    take_answer(walk, answer);
    walk->entries++;
    return answer;
}

/* Starts an entry of the deepest level. The walk has stopped if memory ran out. */
static struct walk_entry entry_for(struct walk *walk, const char *name)
{
    walk->path.len = level_at(walk, walk->depth - 1)->path_len;
    buffer_append_str(&walk->path, walk->path.len > 0 ? "/" : "");
    buffer_append_str(&walk->path, name);
    const char *path = buffer_str(&walk->path);
    if (walk->path.failed)
        take_answer(walk, ENOMEM);
    return (struct walk_entry){
        .folder = walk->folder, .name = name, .path = path, .depth = walk->top_depth + walk->depth};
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
    while (errno = 0, !walk->team->stopped && (item = readdir(listing)) != NULL) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        struct walk_entry entry = entry_for(walk, item->d_name);
        entry.info = (struct stat){.st_mode = DTTOIF((mode_t)item->d_type), .st_ino = item->d_ino};
        bool known = item->d_type == DT_DIR || (config->types_only && item->d_type != DT_UNKNOWN);
        if (!known && fstatat(fd, entry.name, &entry.info, AT_SYMLINK_NOFOLLOW) != 0)
            fail(walk, errno);
        else if (S_ISDIR(entry.info.st_mode))
            buffer_append(&level->subfolders, bytes_of(entry.name, strlen(entry.name) + 1));
        else
            visit(walk, &entry);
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

/* True if the folder is left to the next round. One below a folder that is unlocked is not, as it
 * could not be reached later. */
static bool put_off(struct walk *walk, const struct walk_entry *entry)
{
    if (!walk->config->on_all_cores || walk->entries < ENTRIES_PER_TURN ||
        walk->path.len > MAX_PUT_OFF_PATH_BYTES)
        return false;
    for (size_t i = 0; i < walk->depth; i++)
        if (level_at(walk, i)->unlocked)
            return false;
    const struct put_off folder = {strdup(entry->path), entry->depth, entry->info.st_dev,
                                   entry->info.st_ino};
    pthread_mutex_lock(&walk->team->lock);
    if (folder.path != NULL)
        buffer_append(&walk->team->next_round, bytes_of(&folder, sizeof folder));
    bool is_noted = folder.path != NULL && !walk->team->next_round.failed;
    pthread_mutex_unlock(&walk->team->lock);
    if (!is_noted)
        free(folder.path);
    return is_noted;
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
    } else if (visit(walk, &entry) == 0 && S_ISDIR(entry.info.st_mode) &&
               !(config->one_mount && is_mount(fd)) && !put_off(walk, &entry)) {
        descend(walk, fd, &entry.info);
        return;
    }
    io_close(&fd);
}

static bool is_level(int fd, const struct level *level)
{
    struct stat now;
    return fd >= 0 && fstat(fd, &now) == 0 && beneath_is_same(&now, &level->info);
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
    if (!walk->team->stopped)
        take_answer(walk, config->leave(config->context, &entry));
}

/* Walks the team's top, or else a folder that was put off, if that is still where it was. */
static void walk_below(struct team *team, const struct put_off *folder)
{
    struct walk walk = {.config = team->config, .team = team, .folder = -1};
    struct stat info;
    if (folder != NULL) {
        buffer_append_str(&walk.path, folder->path);
        walk.top_depth = folder->depth;
    }
    walk.top = folder != NULL ? beneath_open(team->top, folder->path, O_PATH) : team->top;
    int fd =
        walk.top >= 0 && fstat(walk.top, &info) == 0 ? fcntl(walk.top, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0)
        fail(&walk, folder != NULL && (errno == ELOOP || errno == ENOTDIR) ? ENOENT : errno);
    else if (folder == NULL || (info.st_dev == folder->device && info.st_ino == folder->inode))
        descend(&walk, fd, &info);
    else
        close(fd);
    while (walk.depth > 0) {
        struct level *level = level_at(&walk, walk.depth - 1);
        if (!team->stopped && level->next < level->subfolders.len)
            visit_next_subfolder(&walk, level);
        else
            ascend(&walk);
    }
    if (folder != NULL)
        io_close(&walk.top);
    io_close(&walk.folder);
    buffer_free(&walk.levels);
    buffer_free(&walk.path);
}

static enum status walk_put_off(void *context, size_t first, size_t end, struct error *err)
{
    struct team *team = context;
    const struct put_off *folders = (const void *)team->round.ptr;
    (void)err;
    for (size_t i = first; i < end; i++) {
        if (!team->stopped)
            walk_below(team, &folders[i]);
        free(folders[i].path);
    }
    return ST_OK;
}

int walk_folder(int top, const struct walk_config *config)
{
    struct team team = {.config = config, .top = top, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct error never;
    walk_below(&team, NULL);
    while (team.next_round.len > 0) {
        team.round = team.next_round;
        team.next_round = (struct buffer){0};
        (void)!thread_share(team.round.len / sizeof(struct put_off), walk_put_off, &team, &never);
        buffer_free(&team.round);
    }
    return team.failure;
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
