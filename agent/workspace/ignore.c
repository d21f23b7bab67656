#include "workspace/ignore.h"

#include "base/thread.h"
#include "workspace/originals.h"
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_RULES_BYTES (1U << 20)
#define BATCH_BYTES (256U << 10) /* Of the paths that one git is asked about. */

static enum status copy_rules(const struct git *git, int root, const struct tree *all,
                              struct error *err)
{
    struct buffer rules = {0};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < all->count; i++) {
        const struct tree_entry *entry = &all->entries[i];
        const char *name = tree_base_name(entry->path);
        if (entry->removed || (entry->mode != TREE_FILE && entry->mode != TREE_EXECUTABLE))
            continue;
        if (strcmp(name, ".gitignore") == 0 && entry->size <= MAX_RULES_BYTES) {
            buffer_clear(&rules);
            st = tree_read(root, entry, &rules, err);
            if (st == ST_OK)
                st = git_put(git, entry->path, buffer_view(&rules), err);
            else if (st == ST_UNAVAILABLE) /* It is being changed. Fewer rules lose no file. */
                st = ST_OK;
        }
    }
    buffer_free(&rules);
    return st;
}

/* Python's venv writes this rule itself only from version 3.13. */
static enum status ignore_virtualenvs(const struct git *git, const struct tree *all,
                                      struct error *err)
{
    for (size_t i = 0; i < all->count; i++) {
        const char *path = all->entries[i].path;
        const char *name = tree_base_name(path);
        if (name == path || strcmp(name, "pyvenv.cfg") != 0)
            continue;
        struct path rules = path_join(path_parent(path).text, ".gitignore");
        struct error unwritten; /* A folder of that name is in the way: nothing is ignored. */
        if (git_put(git, rules.text, bytes_str("*\n"), &unwritten) == ST_FULL)
            return error_set(err, ST_FULL, "%s", unwritten.message);
    }
    return ST_OK;
}

static bool is_untracked_repository(const struct tree_entry *entry)
{
    return entry->mode == TREE_PRUNED && !entry->tracked &&
           tree_base_name(entry->path) != entry->path;
}

/* The input for git check-ignore. For a nested repository that is its folder, which must exist in
 * git's working tree for a pattern such as "vendor/" to match it. */
static enum status list_candidates(const struct git *git, const struct tree *asked,
                                   struct buffer *paths, struct error *err)
{
    for (size_t i = 0; i < asked->count; i++) {
        const struct tree_entry *entry = &asked->entries[i];
        if (is_untracked_repository(entry)) {
            int code = tree_make_parents(git->tree, entry->path);
            if (code != 0)
                return error_system(err, code, "make a folder in %s", git->folder.text);
            buffer_printf(paths, "./%s", path_parent(entry->path).text);
        } else if (!entry->tracked && entry->mode != TREE_PRUNED) {
            buffer_printf(paths, "./%s", entry->path); /* A leading ':' would be magic. */
        } else {
            continue;
        }
        buffer_append_be(paths, 1, 0);
    }
    return buffer_check(paths, err);
}

static void mark(struct tree *asked, const char *path)
{
    struct tree_entry *entry = tree_find(asked, path);
    if (entry != NULL) {
        entry->ignored = true;
        return;
    }
    struct path folder = path_format("%s/", path);
    size_t len = strlen(folder.text);
    for (size_t i = 0; i < asked->count; i++)
        if (strncmp(asked->entries[i].path, folder.text, len) == 0)
            asked->entries[i].ignored = true;
}

struct batch { /* What one git is asked, and its answer. */
    const struct git *git;
    bool ignore_case;
    struct bytes paths;
    struct buffer matched;
};

static enum status check_batches(void *context, size_t first, size_t end, struct error *err)
{
    struct batch *batches = context;
    for (size_t i = first; i < end; i++) {
        const char *setting =
            batches[i].ignore_case ? "core.ignoreCase=true" : "core.ignoreCase=false";
        const char *const check[] = {"-c", setting, "check-ignore", "--no-index", "--stdin",
                                     "-z", NULL};
        enum status st = git_run(batches[i].git, check, batches[i].paths, &batches[i].matched, err);
        if (st != ST_OK && st != ST_CONFLICT) /* The second means that nothing matched. */
            return st;
    }
    return ST_OK;
}

static enum status mark_matches(const struct git *git, bool ignore_case, struct bytes paths,
                                struct tree *asked, struct error *err)
{
    struct batch *batches = calloc(paths.len / BATCH_BYTES + 1, sizeof *batches);
    if (batches == NULL)
        return error_no_memory(err);
    size_t count = 0;
    while (paths.len > 0) {
        struct bytes whole = paths, path;
        while (whole.len - paths.len < BATCH_BYTES && bytes_take_until(&paths, '\0', &path))
            continue;
        batches[count++] = (struct batch){git, ignore_case, .paths = bytes_before(whole, paths)};
    }
    enum status st = thread_share(count, check_batches, batches, err);
    for (size_t i = 0; i < count; i++) {
        struct bytes rest = buffer_view(&batches[i].matched), path;
        while (bytes_skip_prefix(&rest, "./") && bytes_take_until(&rest, '\0', &path))
            mark(asked, (const char *)path.ptr);
        buffer_free(&batches[i].matched);
    }
    free(batches);
    return st;
}

enum status ignore_mark(const struct git *git, int root, const struct tree *all, bool ignore_case,
                        struct tree *asked, struct error *err)
{
    struct buffer paths = {0};
    enum status st = list_candidates(git, asked, &paths, err);
    if (st == ST_OK && paths.len > 0) {
        st = copy_rules(git, root, all, err);
        if (st == ST_OK)
            st = ignore_virtualenvs(git, all, err);
        if (st == ST_OK)
            st = mark_matches(git, ignore_case, buffer_view(&paths), asked, err);
    }
    buffer_free(&paths);
    return st;
}

/* The length of the path up to the end of its first `.git`, or 0 if it has none. */
static size_t git_folder_len(const char *path)
{
    for (const char *at = path; (at = strstr(at, ".git")) != NULL; at++)
        if ((at == path || at[-1] == '/') && (at[4] == '/' || at[4] == '\0'))
            return (size_t)(at - path) + 4;
    return 0;
}

static bool depends_on_rules(const struct snapshot *start, const struct ignore_query *query)
{
    const struct tree_entry *before = tree_find(&start->tree, query->path);
    return (before == NULL || before->ignored) && git_folder_len(query->path) == 0;
}

/* The entry for the first `len` bytes of the path, which end in a slash. NULL if it is too deep. */
static struct tree_entry *find_folder(const struct tree *folders, const char *path, size_t len)
{
    if (len > TREE_MAX_PATH_BYTES)
        return NULL;
    char folder[TREE_MAX_PATH_BYTES + 1];
    memcpy(folder, path, len);
    folder[len] = '\0';
    return tree_find(folders, folder);
}

/* Whether the folder that directly holds a file, or a folder, was tracked. */
static bool is_in_tracked_folder(const struct tree *folders, const char *path)
{
    const char *slash = memrchr(path, '/', strlen(path) - 1);
    if (slash == NULL)
        return true;
    const struct tree_entry *folder = find_folder(folders, path, (size_t)(slash - path) + 1);
    return folder != NULL && folder->tracked;
}

/* Lists each folder above the files, with a slash at its end, and sets `tracked`. */
static enum status list_folders(const struct snapshot *start, const struct tree *files,
                                struct tree *folders, struct error *err)
{
    /* The files are sorted, so those of one folder are neighbours, and the folders come sorted. */
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->entries[i].path;
        for (size_t len = 1; len <= TREE_MAX_PATH_BYTES && path[len - 1] != '\0'; len++) {
            if (path[len - 1] != '/' ||
                (i > 0 && strncmp(path, files->entries[i - 1].path, len) == 0))
                continue;
            struct tree_entry *folder = tree_add(folders, bytes_of(path, len));
            if (folder == NULL)
                return error_no_memory(err);
            folder->tracked = is_in_tracked_folder(folders, folder->path) &&
                              snapshot_tracks_folder(start, folder->path);
        }
    }
    return ST_OK;
}

/* Adds the file to `rules` if it is a regular one. With `same_as`, only if it is untouched since.
 */
static enum status add_rule_file(int root, const char *path, const struct tree_entry *same_as,
                                 struct tree *rules, struct error *err)
{
    struct stat info;
    int fd = tree_open(root, path);
    bool found = fd >= 0 && fstat(fd, &info) == 0;
    io_close(&fd);
    if (!found || (same_as != NULL && tree_changed_ns(&info) != same_as->changed_ns))
        return ST_OK;
    struct tree_entry *entry = tree_add(rules, bytes_str(path));
    if (entry == NULL)
        return error_no_memory(err);
    entry->mode = TREE_FILE;
    entry->size = (uint64_t)info.st_size;
    return ST_OK;
}

/* The snapshot lacks the content of a .gitignore that was itself ignored. If a step has touched
 * such a file its rules are left out, so more files are named. */
static enum status add_starting_rule_file(const struct ignore_workspace *workspace,
                                          const struct git *git, const char *path,
                                          struct tree *rules, struct error *err)
{
    const struct tree_entry *before = tree_find(&workspace->start->tree, path);
    if (before == NULL || before->mode == TREE_LINK || before->size > MAX_RULES_BYTES)
        return ST_OK;
    if (strcmp(tree_base_name(path), ".gitignore") != 0) /* A marker needs no content. */
        return tree_add(rules, bytes_str(path)) != NULL ? ST_OK : error_no_memory(err);
    if (before->ignored)
        return add_rule_file(workspace->root, path, before, rules, err);
    struct buffer content = {0};
    enum status st = originals_read(workspace->start, before, &content, err);
    if (st == ST_OK)
        st = git_put(git, path, buffer_view(&content), err);
    buffer_free(&content);
    return st;
}

/* Marks what is ignored by the rules of the root and `folders`, as they are or as they started. */
static enum status mark_by_rules(const struct ignore_workspace *workspace, bool at_start,
                                 const struct tree *folders, struct tree *asked, struct error *err)
{
    static const char *const names[] = {".gitignore", "pyvenv.cfg"};
    struct git git;
    struct tree rules = {0};
    enum status st =
        git_open(workspace->scratch, buffer_view(&workspace->start->excludes), &git, err);
    if (st != ST_OK)
        return st;
    for (size_t i = 0; i <= folders->count; i++) {
        if (at_start && i > 0 && !folders->entries[i - 1].tracked)
            continue;
        for (size_t j = 0; st == ST_OK && j < COUNT_OF(names); j++) {
            struct path path =
                path_format("%s%s", i > 0 ? folders->entries[i - 1].path : "", names[j]);
            st = at_start ? add_starting_rule_file(workspace, &git, path.text, &rules, err)
                          : add_rule_file(workspace->root, path.text, NULL, &rules, err);
        }
    }
    if (st == ST_OK)
        st = ignore_mark(&git, workspace->root, &rules, workspace->start->ignore_case, asked, err);
    tree_free(&rules);
    git_close(&git);
    return st;
}

/* Of the folders above the file that were not tracked: the first that is ignored whole, or else the
 * first of all. If there is none, the file's own folder. */
static size_t counting_folder_len(const struct tree *folders, const struct tree *now,
                                  const char *path)
{
    size_t len = 0;
    bool untracked = false;
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        const struct tree_entry *folder = find_folder(folders, path, (size_t)(slash - path) + 1);
        if (folder == NULL)
            break;
        if (!folder->tracked && tree_find(now, folder->path)->ignored)
            return (size_t)(slash - path);
        if (!untracked)
            len = (size_t)(slash - path);
        untracked = !folder->tracked;
    }
    return len;
}

enum status ignore_classify(const struct ignore_workspace *workspace, struct ignore_query *queries,
                            size_t count, struct error *err)
{
    const struct snapshot *start = workspace->start;
    struct tree folders = {0};
    struct tree now = {0};  /* The files and untracked folders, to be judged by today's rules. */
    struct tree then = {0}; /* The ignored files of tracked folders, by the rules of the start. */
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < count; i++)
        if (depends_on_rules(start, &queries[i]) &&
            tree_add(&now, bytes_str(queries[i].path)) == NULL)
            st = error_no_memory(err);
    tree_sort(&now);
    if (st == ST_OK)
        st = list_folders(start, &now, &folders, err);
    for (size_t i = 0; st == ST_OK && i < folders.count; i++)
        if (!folders.entries[i].tracked &&
            tree_add(&now, bytes_str(folders.entries[i].path)) == NULL)
            st = error_no_memory(err);
    tree_sort(&now);
    if (st == ST_OK && now.count > 0)
        st = mark_by_rules(workspace, false, &folders, &now, err);

    for (size_t i = 0; st == ST_OK && i < now.count; i++) {
        const char *path = now.entries[i].path;
        if (now.entries[i].ignored && *tree_base_name(path) != '\0' &&
            is_in_tracked_folder(&folders, path) && tree_add(&then, bytes_str(path)) == NULL)
            st = error_no_memory(err);
    }
    if (st == ST_OK && then.count > 0)
        st = mark_by_rules(workspace, true, &folders, &then, err);

    for (size_t i = 0; st == ST_OK && i < count; i++) {
        struct ignore_query *query = &queries[i];
        const struct tree_entry *by_now = tree_find(&now, query->path);
        const struct tree_entry *by_then = tree_find(&then, query->path);
        query->folder_len = git_folder_len(query->path);
        query->class = query->folder_len > 0 ? IGNORE_COUNTED : IGNORE_CARRIED;
        if (by_now == NULL)
            continue;
        bool was_ignored = query->deleted && tree_find(&start->tree, query->path) != NULL;
        if (by_then != NULL && !by_then->ignored && !was_ignored) {
            query->class = IGNORE_HIDDEN;
        } else if (by_now->ignored || was_ignored) {
            query->class = IGNORE_COUNTED;
            query->folder_len = counting_folder_len(&folders, &now, query->path);
        }
    }
    tree_free(&folders);
    tree_free(&now);
    tree_free(&then);
    return st;
}
