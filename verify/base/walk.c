#include "base/walk.h"

#include "core/buffer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One folder on the way down. */
struct level {
    struct level *parent;
    struct stat info;
    bool unlocked;            /* Its mode is ours until we leave. */
    struct buffer subfolders; /* Names, each with its NUL. */
    size_t next;              /* The offset of the one being visited. */
};

struct walk {
    walk_visitor *visit;
    void *context;
    struct level *level;
    int folder; /* That of `level`, as O_PATH. */
    int failure;
};

static void note(struct walk *walk, int code)
{
    if (walk->failure == 0 && code != ENOENT)
        walk->failure = code;
}

/* fchmod() refuses O_PATH, and a name could have become a link by now. */
static bool set_mode(int folder, mode_t mode)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", folder);
    return chmod(path, mode & ALLPERMS) == 0;
}

static void visit_files(struct walk *walk)
{
    int fd = openat(walk->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        note(walk, errno);
        if (fd >= 0)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        struct stat info;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            note(walk, errno);
        else if (S_ISDIR(info.st_mode))
            buffer_append(&walk->level->subfolders, bytes_of(name, strlen(name) + 1));
        else
            note(walk, walk->visit(walk->context, fd, name, &info));
    }
    if (walk->level->subfolders.failed)
        note(walk, ENOMEM);
    closedir(listing);
}

static bool descend(struct walk *walk, const char *name)
{
    int fd = openat(walk->folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct level *level = fd < 0 ? NULL : calloc(1, sizeof *level);
    if (!level || fstat(fd, &level->info) != 0) {
        note(walk, errno);
        free(level);
        if (fd >= 0)
            close(fd);
        return false;
    }
    if (geteuid() != 0 && (level->info.st_mode & (S_IRUSR | S_IXUSR)) != (S_IRUSR | S_IXUSR))
        level->unlocked = set_mode(fd, level->info.st_mode | S_IRWXU);
    if (walk->level)
        close(walk->folder);
    level->parent = walk->level;
    walk->level = level;
    walk->folder = fd;
    visit_files(walk);
    return true;
}

static void drop_level(struct walk *walk)
{
    struct level *level = walk->level;
    walk->level = level->parent;
    buffer_free(&level->subfolders);
    free(level);
}

static const char *current_name(const struct level *level)
{
    return (const char *)level->subfolders.ptr + level->next;
}

/* Goes up through "..", which is only trusted if it is the folder that we came from. */
static bool ascend(struct walk *walk)
{
    struct stat left = walk->level->info;
    struct stat now;
    int parent = openat(walk->folder, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (walk->level->unlocked && fstat(walk->folder, &now) == 0 &&
        now.st_mode == (left.st_mode | S_IRWXU))
        set_mode(walk->folder, left.st_mode);
    close(walk->folder);
    walk->folder = parent;
    drop_level(walk);
    struct level *level = walk->level;
    if (!level)
        return false;
    if (parent < 0 || fstat(parent, &now) != 0 || now.st_dev != level->info.st_dev ||
        now.st_ino != level->info.st_ino) {
        note(walk, ESTALE);
        return false;
    }
    note(walk, walk->visit(walk->context, parent, current_name(level), &left));
    level->next += strlen(current_name(level)) + 1;
    return true;
}

int walk_tree(const char *path, walk_visitor *visit, void *context)
{
    struct walk walk = {.visit = visit, .context = context, .folder = AT_FDCWD};
    bool going = descend(&walk, path);
    while (going) {
        struct level *level = walk.level;
        if (level->next >= level->subfolders.len)
            going = ascend(&walk);
        else if (!descend(&walk, current_name(level)))
            level->next += strlen(current_name(level)) + 1;
    }
    while (walk.level)
        drop_level(&walk);
    if (walk.folder >= 0)
        close(walk.folder);
    return walk.failure;
}
