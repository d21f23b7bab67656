/* What the tracker remembers of each file. */
#include "workspace/tracker_internal.h"

#include "base/clock.h"
#include "workspace/originals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define CLOCK_TICK_MS 20 /* Within it, a file can change again and keep its ctime. */

size_t tracker_position(const struct tracker *tracker, const char *path)
{
    size_t low = 0;
    for (size_t high = tracker->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(tracker->files[middle]->entry.path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct file *tracker_file(const struct tracker *tracker, const char *path)
{
    size_t i = tracker_position(tracker, path);
    bool found = i < tracker->count && strcmp(tracker->files[i]->entry.path, path) == 0;
    return found ? tracker->files[i] : NULL;
}

const struct tree_entry *tracker_start(const struct tracker *tracker, const char *path)
{
    return tree_find(&tracker->copy.start.tree, path);
}

void tracker_free_file(struct tracker *tracker, struct file *file)
{
    if (file == NULL)
        return;
    tracker->kept_bytes -= file->content.len;
    buffer_free(&file->content);
    free(file->entry.path);
    free(file);
}

enum status tracker_complete_listing(int root, const struct tree *surveyed, struct tree *all,
                                     struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < surveyed->count; i++) {
        const struct tree_entry *entry = &surveyed->entries[i];
        bool is_folder = false;
        if (entry->mode == TREE_PRUNED)
            st = tree_look(root, entry->path, all, &is_folder, err);
        if (is_folder)
            st = tree_list(root, entry->path, NO_NAME, all, err);
    }
    for (size_t i = 0; st == ST_OK && i < surveyed->count; i++) {
        const struct tree_entry *entry = &surveyed->entries[i];
        if (entry->mode == TREE_PRUNED || entry->removed)
            continue;
        struct tree_entry *added = tree_add(all, bytes_str(entry->path));
        if (added == NULL)
            return error_no_memory(err);
        *added = (struct tree_entry){added->path,
                                     entry->mode,
                                     entry->size,
                                     entry->inode,
                                     entry->changed_ns,
                                     entry->modified_ns,
                                     .linked = entry->linked};
    }
    tree_sort(all);
    return st;
}

/* `surveyed` is NULL if the files may have changed since. */
static enum status list_start(struct tracker *tracker, const struct tree *surveyed,
                              struct error *err)
{
    struct tree all = {0};
    enum status st = surveyed != NULL
                         ? tracker_complete_listing(tracker->copy.root, surveyed, &all, err)
                         : tree_list(tracker->copy.root, ".", NO_NAME, &all, err);
    if (st == ST_OK && (tracker->files = calloc(all.count + 1, sizeof(struct file *))) == NULL)
        st = error_no_memory(err);
    for (size_t i = 0; st == ST_OK && i < all.count; i++) {
        struct file *file = calloc(1, sizeof *file);
        if (file == NULL) {
            st = error_no_memory(err);
            break;
        }
        const struct tree_entry *start = tracker_start(tracker, all.entries[i].path);
        bool is_kept = start != NULL && !start->ignored;
        file->entry = is_kept ? *start : all.entries[i];
        file->entry.path = all.entries[i].path;
        file->entry.linked = all.entries[i].linked;
        file->is_private = start != NULL && (start->ignored || start->filtered);
        file->known = is_kept ? CONTENT_AT_START : CONTENT_UNKNOWN;
        all.entries[i].path = NULL;
        tracker->files[tracker->count++] = file;
    }
    tree_free(&all);
    return st;
}

enum status tracker_open(const char *run_folder, const struct tree *surveyed, bool is_current,
                         struct tracker **out, struct error *err)
{
    struct tracker *tracker = *out = calloc(1, sizeof *tracker);
    if (tracker == NULL)
        return error_no_memory(err);
    tracker->run_folder = path_format("%s", run_folder);
    struct changes *copy = &tracker->copy;
    *copy = (struct changes){.run_folder = tracker->run_folder.text, .root = -1};
    if (snapshot_load(run_folder, &copy->start, err) != ST_OK)
        return error_status(err);
    for (size_t i = 0; i < copy->start.tree.count; i++) {
        const struct tree_entry *entry = tree_find(surveyed, copy->start.tree.entries[i].path);
        copy->start.tree.entries[i].tracked = entry != NULL && entry->tracked;
        copy->start.tree.entries[i].filtered = entry != NULL && entry->filtered;
    }
    struct path path = path_join(run_folder, buffer_str(&copy->start.copy));
    copy->root = open(path.text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return copy->root < 0 ? error_system(err, errno, "open %s", path.text)
                          : list_start(tracker, is_current ? surveyed : NULL, err);
}

void tracker_close(struct tracker *tracker)
{
    if (tracker == NULL)
        return;
    for (size_t i = 0; i < tracker->count; i++)
        tracker_free_file(tracker, tracker->files[i]);
    free(tracker->files);
    changes_free(&tracker->copy);
    free(tracker);
}

enum status tracker_list(const struct tracker *tracker, struct tree *out, struct error *err)
{
    return tree_list(tracker->copy.root, ".", ".git", out, err);
}

enum status tracker_open_git(const struct tracker *tracker, uint64_t bytes, struct git *git,
                             struct error *err)
{
    return changes_open_git(&tracker->copy, bytes, git, err);
}

bool tracker_read_earlier(const struct tracker *tracker, const struct file *file,
                          struct buffer *out)
{
    const struct changes *copy = &tracker->copy;
    struct error unread;
    if (file->known == CONTENT_AT_START)
        return originals_read(&copy->start, tracker_start(tracker, file->entry.path), out,
                              &unread) == ST_OK;
    buffer_append(out, buffer_view(&file->content));
    return file->known == CONTENT_KEPT && !out->failed;
}

bool tracker_can_compare(const struct file *file)
{
    return file->known != CONTENT_UNKNOWN && file->entry.size <= MAX_HASHED_BYTES;
}

void tracker_note_status(struct file *file, const struct tree_entry *now)
{
    file->entry.mode = now->mode;
    file->entry.size = now->size;
    file->entry.inode = now->inode;
    file->entry.linked = now->linked;
    bool is_recent = now->changed_ns / 1000000 + CLOCK_TICK_MS >= clock_unix_ms();
    file->entry.changed_ns = is_recent && tracker_can_compare(file) ? 0 : now->changed_ns;
}

enum status tracker_take(struct tracker *tracker, const struct tracker_look *look,
                         struct edits *out, struct error *err)
{
    struct tree differences = {0};
    *out = (struct edits){0};
    enum status st = tracker_find_differences(tracker, look, &differences, err);
    if (st == ST_OK && differences.count > 0)
        st = tracker_accept(tracker, &differences, out, err);
    if (st != ST_OK)
        edits_free(out);
    tree_free(&differences);
    return st;
}

void edits_free(struct edits *edits)
{
    for (size_t i = 0; i < edits->count; i++) {
        free(edits->items[i].path);
        buffer_free(&edits->items[i].contents[0]);
        buffer_free(&edits->items[i].contents[1]);
    }
    free(edits->items);
    *edits = (struct edits){0};
}
