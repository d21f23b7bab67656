#include "sandbox/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HOME_DEPTH 3

/* `info` has only the type and the inode's number, which cost no further call. */
typedef void visitor(void *context, const char *path, const struct stat *info);

static void list(const char *folder, struct strings *folders, visitor *visit, void *context)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        char path[PATH_MAX + NAME_MAX + 1];
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        struct stat info = {.st_mode = DTTOIF((mode_t)entry->d_type), .st_ino = entry->d_ino};
        /* A mount point is listed with the number of the folder that it covers. */
        if (entry->d_type == DT_UNKNOWN || entry->d_type == DT_DIR)
            fstatat(dirfd(listing), entry->d_name, &info, AT_SYMLINK_NOFOLLOW);
        visit(context, path, &info);
        if (S_ISDIR(info.st_mode))
            strings_add(folders, path);
    }
    closedir(listing);
}

/* False if memory ran out. */
static bool walk(const char *top, unsigned depth, visitor *visit, void *context)
{
    struct strings level = {0};
    strings_add(&level, top);
    for (; depth > 0 && level.count > 0 && !level.failed; depth--) {
        struct strings next = {0};
        for (size_t i = 0; i < level.count; i++)
            list(level.items[i], &next, visit, context);
        strings_free(&level);
        level = next;
    }
    bool complete = !level.failed;
    strings_free(&level);
    return complete;
}

static void note_if_linked(void *out, const char *path, const struct stat *info)
{
    struct stat whole;
    if (S_ISREG(info->st_mode) && lstat(path, &whole) == 0 && whole.st_nlink > 1)
        strings_add(out, path);
}

void survey_linked_files(const char *folder, struct strings *out)
{
    if (!walk(folder, HOME_DEPTH, note_if_linked, out))
        out->failed = true;
}

struct search {
    struct strings *hidden;
    struct strings *channels;
    struct stat *known; /* What was hidden when the search began. */
    size_t known_count;
};

static void note_if_unsafe(void *context, const char *path, const struct stat *info)
{
    struct search *search = context;
    if (S_ISSOCK(info->st_mode) || S_ISFIFO(info->st_mode))
        strings_add(search->channels, path);
    for (size_t i = 0; i < search->known_count; i++) {
        struct stat whole;
        if (info->st_ino == search->known[i].st_ino && lstat(path, &whole) == 0 &&
            whole.st_dev == search->known[i].st_dev) {
            strings_add(search->hidden, path);
            return;
        }
    }
}

void survey_mount(const char *source, struct strings *hidden, struct strings *channels)
{
    struct search search = {hidden, channels, calloc(hidden->count + 1, sizeof(struct stat)), 0};
    for (size_t i = 0; search.known && i < hidden->count; i++)
        search.known_count += stat(hidden->items[i], &search.known[search.known_count]) == 0;
    struct stat info;
    if (stat(source, &info) == 0)
        note_if_unsafe(&search, source, &info);
    if (!search.known || !walk(source, UINT_MAX, note_if_unsafe, &search))
        hidden->failed = true;
    free(search.known);
}
