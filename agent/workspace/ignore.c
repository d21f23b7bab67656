#include "workspace/ignore.h"

#include <string.h>

#define MAX_RULES_BYTES (1U << 20)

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

enum status ignore_mark(const struct git *git, int root, const struct tree *all, bool ignore_case,
                        struct tree *asked, struct error *err)
{
    struct buffer paths = {0};
    struct buffer matched = {0};
    enum status st = list_candidates(git, asked, &paths, err);
    if (st == ST_OK && paths.len > 0) {
        const char *const check[] = {"-c",
                                     ignore_case ? "core.ignoreCase=true" : "core.ignoreCase=false",
                                     "check-ignore",
                                     "--no-index",
                                     "--stdin",
                                     "-z",
                                     NULL};
        st = copy_rules(git, root, all, err);
        if (st == ST_OK)
            st = ignore_virtualenvs(git, all, err);
        if (st == ST_OK)
            st = git_run(git, check, buffer_view(&paths), &matched, err);
        if (st == ST_CONFLICT) /* Nothing matched. */
            st = ST_OK;
    }
    struct bytes rest = buffer_view(&matched);
    struct bytes path;
    while (bytes_skip_prefix(&rest, "./") && bytes_take_until(&rest, '\0', &path))
        mark(asked, (const char *)path.ptr);
    buffer_free(&matched);
    buffer_free(&paths);
    return st;
}
