/* A linked worktree or a submodule keeps its history outside its own folder. */
#include "workspace/worktree.h"

#include "base/beneath.h"
#include "base/files.h"
#include "base/path.h"
#include "workspace/prepare.h"
#include "workspace/snapshot.h"
#include "workspace/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_TEXT_BYTES (1U << 20)

/* Finds the first line of a regular file that starts with `key`, and takes the rest of it. */
static bool read_value(const char *folder, const char *name, const char *key, struct path *out)
{
    struct path file = path_join(folder, name);
    struct buffer text = {0};
    struct error unreadable;
    struct stat info;
    bool found = false;
    if (lstat(file.text, &info) == 0 && S_ISREG(info.st_mode) &&
        file_read(file.text, MAX_TEXT_BYTES, &text, &unreadable) == ST_OK) {
        struct bytes rest = buffer_view(&text);
        struct bytes line = {0};
        while (!found && bytes_take_line(&rest, &line)) {
            line = bytes_trim(line);
            found = bytes_skip_prefix(&line, key);
        }
        found = found && bytes_to_string(line, out->text, sizeof out->text);
    }
    buffer_free(&text);
    return found;
}

/* The same, resolved as a path from the file's folder. */
static bool read_pointer(const char *folder, const char *name, const char *key, struct path *out)
{
    struct path named;
    return read_value(folder, name, key, &named) &&
           realpath(named.text[0] == '/' ? named.text : path_join(folder, named.text).text,
                    out->text) != NULL;
}

/* A .git file can name any folder. Accept the folder `own` only if it points back at the source. */
static bool find_history(const char *source, const char *own, struct path *common)
{
    struct path back;
    if (read_pointer(own, "gitdir", "", &back)) {
        *common = path_parent(path_parent(own).text);
        return strcmp(back.text, path_join(source, ".git").text) == 0 &&
               strcmp(tree_base_name(path_parent(own).text), "worktrees") == 0 &&
               path_exists(path_join(common->text, "objects").text);
    }
    *common = path_trimmed(own);
    return read_pointer(own, "config", "worktree = ", &back) && strcmp(back.text, source) == 0;
}

bool worktree_find_history(const char *top, struct path *own, struct path *common)
{
    struct stat info;
    *own = *common = path_join(top, ".git");
    if (lstat(own->text, &info) == 0 && S_ISDIR(info.st_mode))
        return true;
    return read_pointer(top, ".git", "gitdir: ", own) && find_history(top, own->text, common);
}

void worktree_read_branch(const char *git_folder, struct path *branch)
{
    if (!read_value(git_folder, "HEAD", "ref: refs/heads/", branch))
        branch->text[0] = '\0';
}

/* The main worktree's index and the other worktrees' state are not the source's. */
static bool is_not_shared(void *context, const char *relative_path)
{
    static const char *const names[] = {
        "HEAD",        "index",      "worktrees",    "config.worktree",  "ORIG_HEAD",
        "MERGE_HEAD",  "MERGE_MSG",  "rebase-merge", "CHERRY_PICK_HEAD", "rebase-apply",
        "REVERT_HEAD", "index.lock", "logs/HEAD",    "modules",
    };
    (void)context;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(relative_path, names[i]) == 0)
            return true;
    return false;
}

static bool is_link_to_shared(void *context, const char *relative_path)
{
    (void)context;
    return strcmp(relative_path, "commondir") == 0 || strcmp(relative_path, "gitdir") == 0;
}

/* Copies the entries of a git folder into the copy's .git, but for those that are there. */
static enum status import(const struct copy *copy, const char *from,
                          bool (*skip)(void *, const char *), struct error *err)
{
    struct path scratch = path_join(copy->config->run_folder, SNAPSHOT_SCRATCH_FOLDER);
    struct workspace_config config = {
        .source = from,
        .folder = scratch.text,
        .excluded = copy->config->hidden,
        .excluded_count = copy->config->hidden_count,
        .skip = skip,
        .owner = copy->config->owner,
        .watcher = copy->config->watcher,
    };
    struct workspace *imported = NULL;
    struct strings names = {0};
    enum status st = workspace_create(&config, &imported, err);
    if (st == ST_OK)
        st = folder_list(workspace_path(imported), "", &names, err);
    for (size_t i = 0; st == ST_OK && i < names.count; i++) {
        if (renameat2(AT_FDCWD, path_join(workspace_path(imported), names.items[i]).text,
                      copy->root, path_join(".git", names.items[i]).text, RENAME_NOREPLACE) != 0 &&
            errno != EEXIST)
            st = error_system(err, errno, "copy %s of %s", names.items[i], from);
    }
    if (st == ST_OK)
        copy->start->disk_bytes += workspace_totals(imported).disk_bytes;
    strings_free(&names);
    struct error later;
    enum status removed = workspace_destroy(imported, st == ST_OK ? err : &later);
    return st == ST_OK ? removed : st;
}

/* Points the repository at the copy. Appending is enough: git takes the last value of a setting. */
static enum status set_worktree(const struct copy *copy, struct error *err)
{
    int fd = beneath_open(copy->root, ".git/config", O_WRONLY | O_APPEND);
    if (fd < 0)
        return error_system(err, errno, "open the copy's .git/config");
    bool written =
        dprintf(fd, "\n[core]\n\tbare = false\n\tworktree = %s\n", copy->config->mount_point) > 0;
    int code = written ? 0 : errno;
    close(fd);
    return code == 0 ? ST_OK : error_system(err, code, "write the copy's .git/config");
}

static bool is_within(const char *path, const char *root)
{
    struct path resolved;
    return realpath(root, resolved.text) != NULL && path_below(path, resolved.text) != NULL;
}

enum status copy_import_history(struct copy *copy, struct error *err)
{
    const char *source = workspace_source(copy->start->workspace);
    struct path own;
    struct path common;
    if (!read_pointer(source, ".git", "gitdir: ", &own) || !find_history(source, own.text, &common))
        return ST_OK;
    if (copy->config->root != NULL && !is_within(common.text, copy->config->root)) {
        copy_note(copy,
                  "left out of the copy: its git history, which is not under --workspace-root");
        return ST_OK;
    }
    struct workspace_owner owner = copy->config->owner;
    if (unlinkat(copy->root, ".git", 0) != 0 || mkdirat(copy->root, ".git", 0755) != 0 ||
        fchownat(copy->root, ".git", owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW) != 0)
        return error_system(err, errno, "make the copy's .git");
    enum status st = ST_OK;
    if (strcmp(common.text, own.text) != 0)
        st = import(copy, common.text, is_not_shared, err);
    if (st == ST_OK)
        st = import(copy, own.text, is_link_to_shared, err);
    return st == ST_OK ? set_worktree(copy, err) : st;
}
