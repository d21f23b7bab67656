#include "apply/install.h"

#include "apply/swap.h"
#include "workspace/git.h"
#include "workspace/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static enum status list_paths(const struct git *git, struct bytes diff, struct strings *paths,
                              struct error *err)
{
    static const char *const list[] = {"apply", "--numstat", "-z", NULL};
    struct buffer listing = {0};
    enum status st = git_run(git, list, diff, &listing, err);
    struct bytes rest = buffer_view(&listing);
    struct bytes count;
    struct bytes path;
    struct bytes previous = {0}; /* A file that changes its type comes twice. */
    while (st == ST_OK && bytes_take_until(&rest, '\t', &count) &&
           bytes_take_until(&rest, '\t', &count) && bytes_take_until(&rest, '\0', &path)) {
        if (!tree_path_allowed(path, false))
            st = error_set(err, ST_CONFLICT, "it may not write to %.*s", BYTES_ARG(path));
        else if (!bytes_equal(path, previous))
            strings_add(paths, (const char *)path.ptr);
        previous = path;
    }
    buffer_free(&listing);
    return paths->failed ? error_no_memory(err) : st;
}

static enum status stage(const struct git *git, int target, char *path, struct error *err)
{
    struct stat info;
    if (!swap_inspect(target, path, &info) || S_ISDIR(info.st_mode))
        return ST_OK;
    bool link = S_ISLNK(info.st_mode);
    if (!link && !S_ISREG(info.st_mode))
        return error_set(err, ST_CONFLICT, "%s is a special file", path);
    const struct tree_entry entry = {
        .path = path,
        .mode = link ? TREE_LINK : TREE_FILE,
        .size = (uint64_t)info.st_size,
    };
    struct buffer content = {0};
    enum status st = tree_read(target, &entry, &content, err);
    if (st == ST_OK && link &&
        (tree_make_parents(git->tree, path) != 0 ||
         symlinkat(buffer_str(&content), git->tree, path) != 0))
        st = error_system(err, errno, "copy %s", path);
    if (st == ST_OK && !link)
        st = git_put(git, path, buffer_view(&content), err);
    if (st == ST_OK && !link && fchmodat(git->tree, path, 0600 | (info.st_mode & S_IXUSR), 0) != 0)
        st = error_system(err, errno, "copy %s", path);
    buffer_free(&content);
    return st;
}

/* Git keeps only the executable bit. Carry over the rest, so that a private file stays private. */
static enum status keep_permissions(const struct git *git, int target, const char *path,
                                    struct error *err)
{
    struct stat before;
    struct stat after;
    if (!swap_inspect(target, path, &before) || !S_ISREG(before.st_mode) ||
        !swap_inspect(git->tree, path, &after) || !S_ISREG(after.st_mode))
        return ST_OK;
    mode_t mode = before.st_mode & ACCESSPERMS;
    if (((mode ^ after.st_mode) & S_IXUSR) != 0)
        mode = (after.st_mode & S_IXUSR) != 0 ? mode | S_IXUSR | (mode & 0444) >> 2 : mode & 0666;
    if ((geteuid() == 0 && fchownat(git->tree, path, before.st_uid, before.st_gid, 0) != 0) ||
        fchmodat(git->tree, path, mode, 0) != 0)
        return error_system(err, errno, "keep the permissions of %s", path);
    return ST_OK;
}

static enum status apply_to_copies(const struct git *git, int target, struct bytes diff,
                                   struct strings *paths, struct error *err)
{
    static const char *const apply[] = {"apply", "--whitespace=nowarn", NULL};
    static const char *const reverse[] = {"apply", "--reverse", "--check", NULL};
    enum status st = list_paths(git, diff, paths, err);
    for (size_t i = 0; st == ST_OK && i < paths->count; i++)
        st = stage(git, target, paths->items[i], err);
    if (st != ST_OK)
        return st;
    st = git_run(git, apply, diff, NULL, err);
    struct error not_either;
    if (st == ST_CONFLICT && git_run(git, reverse, diff, NULL, &not_either) == ST_OK)
        return error_set(err, ST_CONFLICT, "it is applied already");
    if (st == ST_CONFLICT)
        return error_wrap(err, "the folder differs from the one that the run started with");
    for (size_t i = 0; st == ST_OK && i < paths->count; i++)
        st = keep_permissions(git, target, paths->items[i], err);
    return st;
}

static enum status move_into_place(struct git *git, int target, const struct strings *paths,
                                   bool *stranded, struct error *err)
{
    struct path old = path_join(git->folder.text, "old");
    struct swap swap = {.target = target, .staged = git->tree, .old = -1};
    if (mkdir(old.text, 0700) == 0)
        swap.old = open(old.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (swap.old < 0)
        return error_system(err, errno, "make %s", old.text);
    enum status st = swap_files(&swap, paths, stranded, err);
    close(swap.old);
    return *stranded ? error_wrap(err, "PARTLY APPLIED, with the originals in %s", old.text) : st;
}

static enum status install(const char *folder, int target, struct bytes diff, struct strings *paths,
                           struct error *err)
{
    struct path scratch = path_join(folder, ".nightlog-apply-XXXXXX");
    if (mkdtemp(scratch.text) == NULL)
        return error_system(err, errno, "write in %s", folder);
    struct git git;
    enum status st = git_open(scratch.text, (struct bytes){0}, &git, err);
    if (st != ST_OK) {
        rmdir(scratch.text);
        return st;
    }
    bool stranded = false;
    st = apply_to_copies(&git, target, diff, paths, err);
    if (st == ST_OK)
        st = move_into_place(&git, target, paths, &stranded, err);
    if (stranded)
        close(git.tree);
    else
        git_close(&git);
    return st;
}

enum status patch_install(const char *folder, struct bytes diff, struct strings *paths,
                          struct error *err)
{
    struct path real;
    int target = -1;
    if (realpath(folder, real.text) != NULL)
        target = open(real.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target < 0)
        return error_set(err, ST_USAGE, "%s: %s", folder, strerror(errno));
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before); /* Ctrl-C must not leave it half done. */
    enum status st = install(real.text, target, diff, paths, err);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(target);
    return st;
}
