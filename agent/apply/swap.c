#include "apply/swap.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* What has been done so far. An entry is `ignored` if it was tried and failed. */
struct progress {
    const struct swap *swap;
    struct tree taken;   /* Files that were moved to `old`. */
    struct tree emptied; /* Folders that were removed, innermost first; `size` is the mode. */
    struct tree made;    /* Folders that were made, outermost first. */
    struct tree placed;
};

bool swap_inspect(int root, const char *path, struct stat *info)
{
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        struct path parent = path_format("%.*s", (int)(slash - path), path);
        if (fstatat(root, parent.text, info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISDIR(info->st_mode))
            return false;
    }
    return fstatat(root, path, info, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_file(int root, const char *path)
{
    struct stat info;
    return swap_inspect(root, path, &info) && !S_ISDIR(info.st_mode);
}

/* Noted first, so that nothing is ever done that is not known to need undoing. */
static int move(int from, int to, const char *path, struct tree *done)
{
    struct stat info;
    if (fstatat(to, path, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return EEXIST;
    struct tree_entry *entry = tree_add(done, bytes_str(path));
    if (entry == NULL)
        return ENOMEM;
    entry->ignored = renameat(from, path, to, path) != 0;
    return entry->ignored ? errno : 0;
}

static int take_out(struct progress *progress, const char *path)
{
    const struct swap *swap = progress->swap;
    if (!has_file(swap->target, path))
        return 0;
    int code = tree_make_parents(swap->old, path);
    return code != 0 ? code : move(swap->target, swap->old, path, &progress->taken);
}

/* As git does, a folder goes with its last file, unless the new version has it too. */
static int remove_emptied(struct progress *progress, const char *path)
{
    const struct swap *swap = progress->swap;
    struct path folder = path_trimmed(path);
    for (char *slash; (slash = strrchr(folder.text, '/')) != NULL;) {
        *slash = '\0';
        struct stat info;
        if ((swap_inspect(swap->staged, folder.text, &info) && S_ISDIR(info.st_mode)) ||
            !swap_inspect(swap->target, folder.text, &info))
            return 0;
        struct tree_entry *entry = tree_add(&progress->emptied, bytes_str(folder.text));
        if (entry == NULL)
            return ENOMEM;
        entry->size = info.st_mode & ALLPERMS;
        entry->ignored = unlinkat(swap->target, folder.text, AT_REMOVEDIR) != 0;
        if (entry->ignored)
            return 0;
    }
    return 0;
}

static int put_in(struct progress *progress, const char *path)
{
    const struct swap *swap = progress->swap;
    if (!has_file(swap->staged, path))
        return 0;
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        struct path folder = path_format("%.*s", (int)(slash - path), path);
        struct stat info;
        if (fstatat(swap->target, folder.text, &info, AT_SYMLINK_NOFOLLOW) == 0) {
            if (!S_ISDIR(info.st_mode))
                return ENOTDIR;
        } else if (tree_add(&progress->made, bytes_str(folder.text)) == NULL ||
                   mkdirat(swap->target, folder.text, 0777) != 0) {
            return errno;
        }
    }
    return move(swap->staged, swap->target, path, &progress->placed);
}

static bool undo(const struct progress *progress)
{
    const int target = progress->swap->target;
    bool whole = true;
    for (size_t i = 0; i < progress->placed.count; i++)
        if (!progress->placed.entries[i].ignored)
            whole &= unlinkat(target, progress->placed.entries[i].path, 0) == 0;
    for (size_t i = progress->made.count; i-- > 0;)
        unlinkat(target, progress->made.entries[i].path, AT_REMOVEDIR);
    for (size_t i = progress->emptied.count; i-- > 0;) {
        const struct tree_entry *folder = &progress->emptied.entries[i];
        if (!folder->ignored && mkdirat(target, folder->path, 0700) == 0)
            whole &= fchmodat(target, folder->path, (mode_t)folder->size, 0) == 0;
    }
    for (size_t i = 0; i < progress->taken.count; i++) {
        const struct tree_entry *file = &progress->taken.entries[i];
        if (!file->ignored)
            whole &= renameat(progress->swap->old, file->path, target, file->path) == 0;
    }
    return whole;
}

enum status swap_files(const struct swap *swap, const struct tree *paths, bool *stranded,
                       struct error *err)
{
    static int (*const phases[])(struct progress *, const char *) = {take_out, remove_emptied,
                                                                     put_in};
    struct progress progress = {.swap = swap};
    enum status st = ST_OK;
    for (size_t phase = 0; phase < COUNT_OF(phases); phase++) {
        for (size_t i = 0; st == ST_OK && i < paths->count; i++) {
            int code = phases[phase](&progress, paths->entries[i].path);
            if (code != 0)
                st = error_system(err, code, "%s", paths->entries[i].path);
        }
    }
    *stranded = st != ST_OK && !undo(&progress);
    tree_free(&progress.taken);
    tree_free(&progress.emptied);
    tree_free(&progress.made);
    tree_free(&progress.placed);
    return st;
}
