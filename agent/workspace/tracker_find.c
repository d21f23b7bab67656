/* Finds the files that differ from what the tracker last saw. */
#include "workspace/tracker_internal.h"

#include <stdlib.h>
#include <string.h>

struct look {
    struct tracker *tracker;
    const struct tracker_look *asked;
    struct tree now; /* The paths that may differ, and later those that do. */
    enum status status;
    struct error *err;
};

static void add_candidate(struct look *look, const struct tree_entry *entry, bool removed)
{
    struct tree_entry *added = tree_add(&look->now, bytes_str(entry->path));
    if (added == NULL) {
        look->status = error_no_memory(look->err);
        return;
    }
    char *path = added->path;
    *added = *entry;
    added->path = path;
    added->removed = removed;
}

static bool has_same_status(const struct tree_entry *a, const struct tree_entry *b)
{
    return a->mode == b->mode && a->size == b->size && a->inode == b->inode &&
           a->changed_ns == b->changed_ns;
}

/* A write through a mapping need not change the ctime. */
static bool may_be_mapped(const struct look *look, const struct tree_entry *now)
{
    return now->size <= MAX_TEXT_BYTES &&
           (now->linked || touched_reason(look->asked->touched, now->path) >= TOUCH_HELD);
}

/* Adds what may differ between `found`, which is all that is below `folder`, and what was there. */
static void compare_below(struct look *look, const char *folder, const struct tree *found)
{
    const struct tracker *tracker = look->tracker;
    struct path prefix = strcmp(folder, ".") == 0 ? (struct path){""} : path_format("%s/", folder);
    size_t len = strlen(prefix.text);
    for (size_t i = tracker_position(tracker, prefix.text), next = 0; look->status == ST_OK;) {
        const struct tree_entry *was = i < tracker->count ? &tracker->files[i]->entry : NULL;
        const struct tree_entry *now = next < found->count ? &found->entries[next] : NULL;
        if (was != NULL && strncmp(was->path, prefix.text, len) != 0)
            was = NULL;
        if (was == NULL && now == NULL)
            break;
        int order = was == NULL ? 1 : now == NULL ? -1 : strcmp(was->path, now->path);
        if (order < 0)
            add_candidate(look, was, true);
        else if (order > 0 || !has_same_status(was, now) || may_be_mapped(look, now))
            add_candidate(look, now, false);
        i += order <= 0;
        next += order >= 0;
    }
}

static void look_below(struct look *look, const char *folder, bool exists)
{
    struct tree found = {0};
    int root = look->tracker->copy.root;
    if (look->asked->listing != NULL && strcmp(folder, ".") == 0)
        look->status = tracker_complete_listing(root, look->asked->listing, &found, look->err);
    else if (exists)
        look->status = tree_list(root, folder, NO_NAME, &found, look->err);
    compare_below(look, folder, &found);
    tree_free(&found);
}

static void look_at(void *context, const char *path, enum touch touch)
{
    struct look *look = context;
    size_t count = look->now.count;
    bool is_folder = false;
    if (look->status == ST_OK)
        look->status = tree_look(look->tracker->copy.root, path, &look->now, &is_folder, look->err);
    const struct file *was = tracker_file(look->tracker, path);
    if (look->status == ST_OK && look->now.count == count && was != NULL)
        add_candidate(look, &was->entry, true);
    if (look->status == ST_OK && touch == TOUCH_TREE)
        look_below(look, path, is_folder);
}

static int compare_inodes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* A write through one name of a file changes all the others, even if that name is gone by now. */
static void look_at_hard_links(struct look *look)
{
    const struct tracker *tracker = look->tracker;
    struct buffer inodes = {0};
    for (size_t i = 0; i < look->now.count; i++) {
        const struct tree_entry *now = &look->now.entries[i];
        const struct file *was = tracker_file(tracker, now->path);
        if (now->linked)
            buffer_append(&inodes, bytes_of(&now->inode, sizeof now->inode));
        if (was != NULL && was->entry.linked)
            buffer_append(&inodes, bytes_of(&was->entry.inode, sizeof was->entry.inode));
    }
    size_t count = inodes.len / sizeof(uint64_t);
    if (count > 0)
        qsort(inodes.ptr, count, sizeof(uint64_t), compare_inodes);
    for (size_t i = 0; count > 0 && i < tracker->count; i++) {
        const struct tree_entry *was = &tracker->files[i]->entry;
        if (bsearch(&was->inode, inodes.ptr, count, sizeof(uint64_t), compare_inodes) != NULL)
            look_at(look, was->path, TOUCH_PATH);
    }
    if (look->status == ST_OK)
        look->status = buffer_check(&inodes, look->err);
    buffer_free(&inodes);
}

static bool has_same_content(const struct tracker *tracker, const struct file *was,
                             const struct tree_entry *now)
{
    struct buffer before = {0}, after = {0};
    struct error unread;
    bool same = tree_read(tracker->copy.root, now, &after, &unread) == ST_OK;
    if (same && was->known == CONTENT_AT_START) {
        same = tracker_read_earlier(tracker, was, &before) &&
               bytes_equal(buffer_view(&before), buffer_view(&after));
    } else if (same) {
        struct hash hash = hash_bytes(buffer_view(&after));
        same = hash_equal(&hash, &was->hash);
    }
    buffer_free(&before);
    buffer_free(&after);
    return same;
}

static bool differs(struct look *look, const struct tree_entry *now)
{
    struct file *was = tracker_file(look->tracker, now->path);
    if (now->removed || was == NULL || was->entry.mode != now->mode || was->entry.size != now->size)
        return true;
    bool same = has_same_status(&was->entry, now);
    if (tracker_can_compare(was) && (!same || may_be_mapped(look, now)))
        same = has_same_content(look->tracker, was, now);
    if (same)
        tracker_note_status(was, now);
    return !same;
}

static void keep_differences(struct look *look)
{
    struct tree *now = &look->now;
    const struct tracker_look *asked = look->asked;
    tree_sort(now);
    size_t kept = 0;
    for (size_t i = 0; i < now->count; i++) {
        struct tree_entry *entry = &now->entries[i];
        bool comes_again = i + 1 < now->count && strcmp(entry->path, entry[1].path) == 0;
        if (!comes_again && differs(look, entry) &&
            !(asked->is_for_later != NULL && asked->is_for_later(asked->context, entry->path)))
            now->entries[kept++] = *entry;
        else
            free(entry->path);
    }
    now->count = kept;
}

enum status tracker_find_differences(struct tracker *tracker, const struct tracker_look *asked,
                                     struct tree *out, struct error *err)
{
    struct look look = {tracker, asked, .err = err};
    if (asked->touched->anywhere) {
        look_below(&look, ".", true);
    } else {
        touched_each(asked->touched, look_at, &look);
        look_at_hard_links(&look);
    }
    if (look.status == ST_OK)
        keep_differences(&look);
    *out = look.now;
    return look.status;
}
