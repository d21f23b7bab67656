#include "workspace/outside.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum status outside_list_start(const char *copy, struct tree *out, struct error *err)
{
    int root = open(copy, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (root < 0)
        return error_system(err, errno, "open %s", copy);
    enum status st = tree_list(root, ".", ".git", out, err);
    close(root);
    return st;
}

/* The content of ignored files is not kept, so this goes by the ctime, which no step can set. */
static bool is_untouched(const struct tree_entry *before, const struct tree_entry *after)
{
    return before != NULL && after != NULL && before->mode == after->mode &&
           before->size == after->size && before->inode == after->inode &&
           before->changed_ns == after->changed_ns;
}

struct comparison { /* Of two sorted listings, and how far it has got in each. */
    const struct tree *before, *after;
    size_t i, j;
};

/* The next path that differs, or NULL. */
static const char *next_difference(struct comparison *at)
{
    while (at->i < at->before->count || at->j < at->after->count) {
        int order = at->i == at->before->count ? 1 : -1;
        if (at->i < at->before->count && at->j < at->after->count)
            order = strcmp(at->before->entries[at->i].path, at->after->entries[at->j].path);
        const struct tree_entry *before = order <= 0 ? &at->before->entries[at->i++] : NULL;
        const struct tree_entry *after = order >= 0 ? &at->after->entries[at->j++] : NULL;
        const struct tree_entry *either = order >= 0 ? after : before;
        if (either->mode != TREE_PRUNED && !is_untouched(before, after))
            return either->path;
    }
    return NULL;
}

static int compare_path(const void *path, const void *change)
{
    return strcmp(path, ((const struct change *)change)->path);
}

static const struct change *find_change(const struct changes *changes, const char *path)
{
    return bsearch(path, changes->items, changes->count, sizeof *changes->items, compare_path);
}

/* A file whose content is kept and that is no change was compared, and is the same. */
static bool is_told_by_patch(const struct changes *changes, const char *path)
{
    const struct change *change = find_change(changes, path);
    const struct tree_entry *kept = tree_find(&changes->start.tree, path);
    return change != NULL ? change->omitted == NULL : kept != NULL && !kept->ignored;
}

void outside_find(const struct tree *start, const struct changes *now, struct strings *paths)
{
    struct comparison comparison = {start, &now->now, 0, 0};
    for (const char *path; (path = next_difference(&comparison)) != NULL;)
        if (!is_told_by_patch(now, path))
            strings_add(paths, path);
}

void outside_find_written(const struct changes *before, const struct changes *after,
                          struct strings *paths)
{
    struct comparison comparison = {&before->now, &after->now, 0, 0};
    for (const char *path; (path = next_difference(&comparison)) != NULL;)
        if (find_change(before, path) != NULL || find_change(after, path) != NULL)
            strings_add(paths, path);
}
