/* Turns differences into edits: which are ignored, which may show their content, and what it is. */
#include "workspace/tracker_internal.h"

#include "workspace/diff.h"

#include <stdlib.h>
#include <string.h>

#define MAX_READ_BYTES (256U << 20)  /* To hash, in one look. */
#define MAX_HANDED_BYTES (16U << 20) /* In the edits of one look. */
#define MAX_KEPT_BYTES (32U << 20)   /* Of changed files, for their next diffs. */
#define READ_TRIES 3

/* What a renamed file keeps. The inode alone would also match a new file that reuses it. */
struct identity {
    uint64_t inode;
    uint64_t size;
};

struct batch { /* The differences of one look. */
    struct tracker *tracker;
    struct tree *now;
    struct ignore_query *classes; /* One for each. */
    struct buffer private_files;  /* The sorted identities that those had which are private. */
    size_t read_bytes;
    size_t handed_bytes;
    struct error *err;
};

/* A deleted file is what it was, for its rule may have gone with it. */
static enum status classify(struct batch *batch)
{
    const struct tracker *tracker = batch->tracker;
    const struct changes *copy = &tracker->copy;
    const struct tree *now = batch->now;
    if ((batch->classes = calloc(now->count, sizeof *batch->classes)) == NULL)
        return error_no_memory(batch->err);
    for (size_t i = 0; i < now->count; i++)
        batch->classes[i] =
            (struct ignore_query){.path = now->entries[i].path, .deleted = now->entries[i].removed};
    struct path scratch = changes_folder_for_git(copy, 0);
    const struct ignore_workspace workspace = {&copy->start, copy->root, scratch.text};
    enum status st = ignore_classify(&workspace, batch->classes, now->count, batch->err);
    for (size_t i = 0; st == ST_OK && i < now->count; i++) {
        struct ignore_query *query = &batch->classes[i];
        const struct file *was = query->deleted ? tracker_file(tracker, query->path) : NULL;
        if (was != NULL && was->is_changed) {
            query->class = was->class;
            query->folder_len = was->folder_len;
        }
    }
    return st;
}

/* A file that a background process appends to may have grown since it was looked at. */
static bool read_current(int root, struct tree_entry *now, struct buffer *out)
{
    struct error unread;
    for (int tries = 1; tree_read(root, now, out, &unread) != ST_OK; tries++) {
        struct tree again = {0};
        bool is_folder;
        bool retry = tries < READ_TRIES &&
                     tree_look(root, now->path, &again, &is_folder, &unread) == ST_OK &&
                     again.count == 1 && again.entries[0].size <= MAX_HASHED_BYTES;
        if (retry) {
            char *path = now->path;
            *now = again.entries[0];
            now->path = path;
        }
        tree_free(&again);
        if (!retry)
            return false;
    }
    return true;
}

static int compare_identities(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity));
}

static bool list_private_files(struct batch *batch)
{
    struct buffer *list = &batch->private_files;
    for (size_t i = 0; i < batch->now->count; i++) {
        const struct file *was = tracker_file(batch->tracker, batch->now->entries[i].path);
        if (was == NULL || !was->is_private || was->entry.size == 0)
            continue;
        const struct identity identity = {was->entry.inode, was->entry.size};
        buffer_append(list, bytes_of(&identity, sizeof identity));
    }
    if (list->len > 0)
        qsort(list->ptr, list->len / sizeof(struct identity), sizeof(struct identity),
              compare_identities);
    return !list->failed;
}

/* Credentials are often in an ignored file, which a step may set aside for a while. */
static bool is_private(const struct batch *batch, const struct file *was,
                       const struct tree_entry *now)
{
    const struct buffer *list = &batch->private_files;
    const struct tree_entry *start = tracker_start(batch->tracker, now->path);
    if ((was != NULL && was->is_private) || (start != NULL && (start->ignored || start->filtered)))
        return true;
    return !now->removed && list->len > 0 &&
           bsearch(&(struct identity){now->inode, now->size}, list->ptr,
                   list->len / sizeof(struct identity), sizeof(struct identity),
                   compare_identities) != NULL;
}

/* A diff must not put in the log what the patch keeps out of it. Any checkout of another commit
 * would show the plain text of an encrypted file, so no filtered file has one. */
static const char *reason_to_hide(const struct tracker *tracker, const struct tree_entry *now,
                                  bool private)
{
    const struct tree_entry *start = tracker_start(tracker, now->path);
    if (start != NULL && start->ignored)
        return "it was ignored, adapted or left out when the run began";
    if (start != NULL && start->filtered)
        return "git stores it through a filter, which may encrypt it";
    if (private)
        return "it was moved from an ignored or filtered file";
    if (start != NULL && !start->tracked && now->removed && tracker->copy.start.lacks_excludes)
        return "it may be ignored by settings that could not be read";
    return tree_path_allowed(bytes_str(now->path), now->mode == TREE_LINK) ? NULL
                                                                           : "git refuses its path";
}

/* Fills in the contents, and has `file` remember the new one. Returns why there is no diff. */
static const char *read_contents(struct batch *batch, const struct file *was,
                                 struct tree_entry *now, struct file *file, struct edit *edit)
{
    struct tracker *tracker = batch->tracker;
    struct buffer *before = &edit->contents[0], *after = &edit->contents[1];
    static const char too_large[] = "it is over 1 MiB", too_much[] = "too much changed at once";
    if (file != NULL) {
        if (now->size > MAX_HASHED_BYTES || batch->read_bytes > MAX_READ_BYTES)
            return now->size > MAX_TEXT_BYTES ? too_large : too_much;
        if (!read_current(tracker->copy.root, now, after))
            return "it changed while it was read";
        batch->read_bytes += after->len;
        file->known = CONTENT_HASHED;
        file->hash = hash_bytes(buffer_view(after));
        if (diff_is_binary(buffer_view(after)))
            return "it is binary";
        if (after->len > MAX_TEXT_BYTES)
            return too_large;
        if (tracker->kept_bytes + after->len <= MAX_KEPT_BYTES) {
            buffer_append(&file->content, buffer_view(after));
            tracker->kept_bytes += file->content.len;
            file->known = file->content.failed ? CONTENT_HASHED : CONTENT_KEPT;
        }
    }
    if (was != NULL && was->entry.size > MAX_TEXT_BYTES)
        return too_large;
    if (batch->handed_bytes > MAX_HANDED_BYTES)
        return too_much;
    if (was != NULL && !tracker_read_earlier(tracker, was, before))
        return "its earlier content was not kept";
    if (diff_is_binary(buffer_view(before)))
        return "it is binary";
    batch->handed_bytes += before->capacity + after->capacity;
    return NULL;
}

/* `file` is to stand for it from now on, or is NULL if it was deleted. */
static void describe_edit(struct batch *batch, struct tree_entry *now, struct file *file,
                          struct edit *edit)
{
    const struct file *was = tracker_file(batch->tracker, now->path);
    bool private = is_private(batch, was, now);
    edit->kind = was == NULL ? EDIT_ADDED : file == NULL ? EDIT_DELETED : EDIT_MODIFIED;
    const struct ignore_query *answer = &batch->classes[now - batch->now->entries];
    edit->ignored = answer->class == IGNORE_COUNTED;
    edit->folder_len = answer->folder_len;
    if (answer->class == IGNORE_HIDDEN)
        edit->no_diff = IGNORE_HIDDEN_REASON;
    else if (!edit->ignored &&
             (edit->no_diff = reason_to_hide(batch->tracker, now, private)) == NULL)
        edit->no_diff = read_contents(batch, was, now, file, edit);
    if (edit->no_diff != NULL) {
        buffer_free(&edit->contents[0]);
        buffer_free(&edit->contents[1]);
    }
    if (was != NULL)
        edit->modes[0] = was->entry.mode;
    if (file != NULL) {
        edit->modes[1] = now->mode;
        file->is_private = private;
        file->is_changed = true;
        file->class = answer->class;
        file->folder_len = answer->folder_len;
        tracker_note_status(file, now);
    }
}

/* Fills `merged` with tracker->files, where each edit's new file takes the place of the old. */
static void merge(struct tracker *tracker, const struct edits *edits, struct file **new_files,
                  struct file **merged)
{
    size_t count = 0, next = 0;
    for (size_t i = 0; i <= edits->count; i++) {
        size_t at =
            i < edits->count ? tracker_position(tracker, edits->items[i].path) : tracker->count;
        memcpy(merged + count, tracker->files + next, (at - next) * sizeof(struct file *));
        count += at - next;
        if (i == edits->count)
            break;
        next = at + (edits->items[i].kind != EDIT_ADDED);
        if (new_files[i] != NULL)
            merged[count++] = new_files[i];
        new_files[i] = next > at ? tracker->files[at] : NULL; /* For the caller to free. */
    }
    free(tracker->files);
    tracker->files = merged;
    tracker->count = count;
}

/* Takes all memory first, so that the tracker has either every change or none. */
static enum status accept_differences(struct batch *batch, struct edits *out)
{
    struct tracker *tracker = batch->tracker;
    size_t count = batch->now->count;
    struct file **files = calloc(count, sizeof(struct file *));
    struct file **merged = reallocarray(NULL, tracker->count + count, sizeof(struct file *));
    out->items = calloc(count, sizeof *out->items);
    bool has_memory =
        files != NULL && merged != NULL && out->items != NULL && list_private_files(batch);
    for (size_t i = 0; has_memory && i < count; i++) {
        const struct tree_entry *now = &batch->now->entries[i];
        const struct tree_entry *start = tracker_start(tracker, now->path);
        out->items[i].tracked = start != NULL && start->tracked;
        has_memory = now->removed || ((files[i] = calloc(1, sizeof *files[i])) != NULL &&
                                      (files[i]->entry.path = strdup(now->path)) != NULL);
    }
    /* Tracked files come first, so that new ones cannot use up what may be read and kept. */
    for (int tracked = 1; has_memory && tracked >= 0; tracked--) {
        for (size_t i = 0; i < count; i++) {
            struct tree_entry *now = &batch->now->entries[i];
            if (out->items[i].tracked != tracked)
                continue;
            describe_edit(batch, now, files[i], &out->items[i]);
            out->items[i].path = now->path;
            now->path = NULL;
        }
    }
    out->count = has_memory ? count : 0;
    if (has_memory)
        merge(tracker, out, files, merged);
    else
        free(merged);
    for (size_t i = 0; files != NULL && i < count; i++)
        tracker_free_file(tracker, files[i]);
    free(files);
    return has_memory ? ST_OK : error_no_memory(batch->err);
}

enum status tracker_accept(struct tracker *tracker, struct tree *differences, struct edits *out,
                           struct error *err)
{
    struct batch batch = {tracker, differences, .err = err};
    enum status st = classify(&batch);
    if (st == ST_OK)
        st = accept_differences(&batch, out);
    free(batch.classes);
    buffer_free(&batch.private_files);
    return st;
}
