#include "workspace/changes.h"

#include "base/disk.h"
#include "workspace/filtered.h"
#include "workspace/ignore.h"
#include "workspace/originals.h"
#include "workspace/prune.h"
#include "workspace/untrackable.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The patch is made in memory. */
#define MAX_TOTAL_BYTES ((uint64_t)256 << 20)
#define GIT_OWN_BYTES ((uint64_t)1 << 20) /* Its repository, and the ignore files. */

static bool has_same_bytes(const struct changes *changes, const struct tree_entry *before,
                           const struct tree_entry *after)
{
    int fd = tree_open(changes->root, after->path);
    bool same = fd >= 0 && originals_match(&changes->start, before, fd);
    io_close(&fd);
    return same;
}

static bool has_same_target(const struct changes *changes, const struct tree_entry *before,
                            const struct tree_entry *after)
{
    struct buffer targets[2] = {0};
    struct error unread;
    bool same = originals_read(&changes->start, before, &targets[0], &unread) == ST_OK &&
                tree_read(changes->root, after, &targets[1], &unread) == ST_OK &&
                bytes_equal(buffer_view(&targets[0]), buffer_view(&targets[1]));
    buffer_free(&targets[0]);
    buffer_free(&targets[1]);
    return same;
}

/* What cannot be read counts as changed, so the failure is reported when the patch reads it. */
static bool is_unchanged(const struct changes *changes, const struct tree_entry *before,
                         const struct tree_entry *after)
{
    if (before->mode != after->mode || before->size != after->size)
        return false;
    if (before->inode == after->inode && before->changed_ns == after->changed_ns &&
        (before->ignored || !changes->hides_writes))
        return true;
    if (before->ignored)
        return false;
    return before->mode == TREE_LINK ? has_same_target(changes, before, after)
                                     : has_same_bytes(changes, before, after);
}

static void consider(struct changes *changes, const struct tree_entry *before,
                     const struct tree_entry *after)
{
    const struct tree_entry *either = after != NULL ? after : before;
    if (either == NULL || (after != NULL && after->mode == TREE_PRUNED))
        return;
    if (after == NULL ? before->removed : before != NULL && is_unchanged(changes, before, after))
        return;
    changes->items[changes->count++] = (struct change){either->path, before, after, NULL};
}

static enum status compare_listings(struct changes *changes, struct error *err)
{
    const struct tree *start = &changes->start.tree;
    const struct tree *now = &changes->now;
    changes->items = calloc(start->count + now->count + 1, sizeof *changes->items);
    if (changes->items == NULL)
        return error_no_memory(err);
    for (size_t i = 0, j = 0; i < start->count || j < now->count;) {
        int order = i == start->count ? 1 : -1;
        if (i < start->count && j < now->count)
            order = strcmp(start->entries[i].path, now->entries[j].path);
        const struct tree_entry *before = order <= 0 ? &start->entries[i++] : NULL;
        consider(changes, before, order >= 0 ? &now->entries[j++] : NULL);
    }
    return ST_OK;
}

static const char *place_for_git(const struct changes *changes, uint64_t bytes)
{
    const char *const others[] = {folder_temporary(), "/dev/shm"};
    const char *best = changes->run_folder;
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        uint64_t room = disk_measure(best).free_bytes;
        if (room < bytes + GIT_OWN_BYTES && access(others[i], W_OK) == 0 &&
            disk_measure(others[i]).free_bytes > room)
            best = others[i];
    }
    return best;
}

uint64_t changes_room_for_git(const struct changes *changes, uint64_t bytes)
{
    uint64_t room = disk_measure(place_for_git(changes, bytes)).free_bytes;
    return room > GIT_OWN_BYTES ? room - GIT_OWN_BYTES : 0;
}

struct path changes_folder_for_git(const struct changes *changes, uint64_t bytes)
{
    const char *place = place_for_git(changes, bytes);
    struct path folder = path_join(place, SNAPSHOT_SCRATCH_FOLDER);
    if (place != changes->run_folder) /* Other users share it, and must not guess the name. */
        folder = path_format("%s/nightlog-git-%08x%08x", place, (unsigned)randombytes_random(),
                             (unsigned)randombytes_random());
    return folder;
}

enum status changes_open_git(const struct changes *changes, uint64_t bytes, struct git *git,
                             struct error *err)
{
    return git_open(changes_folder_for_git(changes, bytes).text,
                    buffer_view(&changes->start.excludes), git, err);
}

enum file_change change_kind(const struct change *change)
{
    if (change->omitted != NULL)
        return FILE_OMITTED;
    if (change->before == NULL || change->before->removed)
        return FILE_ADDED;
    return change->after == NULL ? FILE_DELETED : FILE_MODIFIED;
}

static enum status count_ignored(struct changes *changes, struct error *err)
{
    struct ignore_query *queries = calloc(changes->count + 1, sizeof *queries);
    if (queries == NULL)
        return error_no_memory(err);
    for (size_t i = 0; i < changes->count; i++)
        queries[i] = (struct ignore_query){.path = changes->items[i].path,
                                           .deleted = changes->items[i].after == NULL};
    struct path scratch = changes_folder_for_git(changes, 0);
    struct ignore_workspace workspace = {&changes->start, changes->root, scratch.text};
    enum status st = ignore_classify(&workspace, queries, changes->count, err);
    size_t kept = 0;
    for (size_t i = 0; st == ST_OK && i < changes->count; i++) {
        struct change *change = &changes->items[i];
        if (queries[i].class == IGNORE_HIDDEN)
            change->omitted = IGNORE_HIDDEN_REASON;
        if (queries[i].class != IGNORE_COUNTED)
            changes->items[kept++] = *change;
        else
            folder_counts_add(&changes->ignored, bytes_of(change->path, queries[i].folder_len),
                              change_kind(change), 1);
    }
    changes->count = kept;
    free(queries);
    if (st == ST_OK)
        st = untrackable_count(&workspace, changes->start.saved_ns, &changes->ignored, err);
    folder_counts_fold(&changes->ignored, CHANGES_MAX_FOLDERS);
    return changes->ignored.failed ? error_no_memory(err) : st;
}

static const char *obstacle(const struct changes *changes, const struct change *change,
                            uint64_t *budget)
{
    const struct tree_entry *before = change->before;
    const struct tree_entry *after = change->after;
    bool link = (before && before->mode == TREE_LINK) || (after && after->mode == TREE_LINK);
    if (change->omitted != NULL)
        return change->omitted;
    if (before != NULL && before->ignored)
        return "it was ignored, adapted or left out when the run began";
    if (changes->start.lacks_excludes && before != NULL && !before->tracked && after == NULL)
        return "it was deleted, but may be ignored by settings that could not be read";
    if (!tree_path_allowed(bytes_str(change->path), link))
        return "git refuses its path";
    uint64_t old_size = before != NULL ? before->size : 0;
    uint64_t new_size = after != NULL ? after->size : 0;
    if (old_size > SNAPSHOT_MAX_PATCHED_BYTES || new_size > SNAPSHOT_MAX_PATCHED_BYTES)
        return "it is over 64 MiB";
    if (old_size + new_size > *budget)
        return "the changed files are over 256 MiB together";
    *budget -= old_size + new_size;
    return NULL;
}

/* Files that were there come first, so that new ones cannot crowd them out. */
static void find_obstacles(struct changes *changes)
{
    uint64_t budget = MAX_TOTAL_BYTES;
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].before != NULL)
            changes->items[i].omitted = obstacle(changes, &changes->items[i], &budget);
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].before == NULL)
            changes->items[i].omitted = obstacle(changes, &changes->items[i], &budget);
}

static enum status open_copy(const char *run_folder, struct tree *listing, struct changes *changes,
                             struct error *err)
{
    struct path path = path_join(run_folder, buffer_str(&changes->start.copy));
    changes->root = open(path.text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (changes->root < 0)
        return error_system(err, errno, "open %s", path.text);
    struct statfs disk;
    changes->hides_writes = fstatfs(changes->root, &disk) != 0 || disk.f_type == TMPFS_MAGIC;
    if (listing == NULL || listing->count == 0)
        return tree_list(changes->root, ".", ".git", &changes->now, err);
    changes->now = *listing;
    *listing = (struct tree){0};
    return ST_OK;
}

static enum status compare(struct changes *changes, struct error *err)
{
    enum status st = compare_listings(changes, err);
    if (st == ST_OK)
        st = count_ignored(changes, err);
    if (st == ST_OK)
        st = filtered_omit(changes, err);
    if (st == ST_OK)
        find_obstacles(changes);
    return st;
}

enum status changes_find(const char *run_folder, struct tree *listing, struct changes *out,
                         struct error *err)
{
    *out = (struct changes){.run_folder = run_folder, .root = -1};
    enum status st = snapshot_load(run_folder, &out->start, err);
    if (st == ST_OK)
        st = open_copy(run_folder, listing, out, err);
    if (st == ST_OK && (st = prune_read_list(out, err)) == ST_NOT_FOUND)
        st = compare(out, err);
    return st == ST_OK ? prune_read_counts(out, err) : st;
}

void changes_free(struct changes *changes)
{
    io_close(&changes->root);
    buffer_free(&changes->list);
    free(changes->items);
    folder_counts_free(&changes->ignored);
    tree_free(&changes->now);
    snapshot_free(&changes->start);
}
