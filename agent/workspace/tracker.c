#include "workspace/tracker.h"

#include "base/clock.h"
#include "core/hash.h"
#include "workspace/changes.h"
#include "workspace/diff.h"
#include "workspace/ignore.h"
#include "workspace/originals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TEXT_BYTES (1U << 20)    /* Of a file that gets a diff. */
#define MAX_HASHED_BYTES (64U << 20) /* A larger file is compared by its size and ctime alone. */
#define MAX_READ_BYTES (256U << 20)  /* To hash, in one look. */
#define MAX_HANDED_BYTES (16U << 20) /* In the edits of one look. */
#define MAX_KEPT_BYTES (32U << 20)   /* Of changed files, for their next diffs. */
#define CLOCK_TICK_MS 20             /* Within it, a file can change again and keep its ctime. */
#define READ_TRIES 3
#define NO_NAME "" /* For a listing that enters every folder. */

struct file { /* As it was last seen. */
    struct tree_entry entry;
    enum {
        CONTENT_UNKNOWN,
        CONTENT_AT_START,
        CONTENT_HASHED,
        CONTENT_KEPT, /* And hashed. */
    } known;
    struct hash hash;
    struct buffer content;
    bool is_private; /* It was ignored or filtered at the start, under this name or another. */
    bool is_changed; /* Since the start. Only then are the next two set. */
    enum ignore_class class;
    size_t folder_len;
};

struct tracker {
    struct path run_folder;
    struct changes copy; /* Only its starting state and its root. */
    struct file **files; /* In order of path. */
    size_t count;
    size_t kept_bytes;
};

/* What a renamed file keeps. The inode alone would also match a new file that reuses it. */
struct identity {
    uint64_t inode;
    uint64_t size;
};

struct look {
    struct tracker *tracker;
    const struct tracker_look *asked;
    /* The paths that may differ, and later those that do. `removed` is set where no file is. */
    struct tree now;
    struct ignore_query *classes; /* One for each that differs. */
    struct buffer private_files;  /* The sorted identities that those had which are private. */
    size_t read_bytes;
    size_t handed_bytes;
    enum status status;
    struct error *err;
};

/* Where the path is in tracker->files, or would be. */
static size_t position(const struct tracker *tracker, const char *path)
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

static struct file *find_file(const struct tracker *tracker, const char *path)
{
    size_t i = position(tracker, path);
    bool found = i < tracker->count && strcmp(tracker->files[i]->entry.path, path) == 0;
    return found ? tracker->files[i] : NULL;
}

static const struct tree_entry *find_start(const struct tracker *tracker, const char *path)
{
    return tree_find(&tracker->copy.start.tree, path);
}

static void file_free(struct tracker *tracker, struct file *file)
{
    if (file == NULL)
        return;
    tracker->kept_bytes -= file->content.len;
    buffer_free(&file->content);
    free(file->entry.path);
    free(file);
}

/* A listing with ".git" pruned lacks what is in those, and may name files that were taken out. */
static enum status complete_listing(int root, const struct tree *surveyed, struct tree *all,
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
    enum status st = surveyed != NULL ? complete_listing(tracker->copy.root, surveyed, &all, err)
                                      : tree_list(tracker->copy.root, ".", NO_NAME, &all, err);
    if (st == ST_OK && (tracker->files = calloc(all.count + 1, sizeof(struct file *))) == NULL)
        st = error_no_memory(err);
    for (size_t i = 0; st == ST_OK && i < all.count; i++) {
        struct file *file = calloc(1, sizeof *file);
        if (file == NULL) {
            st = error_no_memory(err);
            break;
        }
        const struct tree_entry *start = find_start(tracker, all.entries[i].path);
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
        file_free(tracker, tracker->files[i]);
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
    for (size_t i = position(tracker, prefix.text), next = 0; look->status == ST_OK;) {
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
        look->status = complete_listing(root, look->asked->listing, &found, look->err);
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
    const struct file *was = find_file(look->tracker, path);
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
        const struct file *was = find_file(tracker, now->path);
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

/* Appends what the file held when it was last seen. */
static bool read_earlier(const struct tracker *tracker, const struct file *file, struct buffer *out)
{
    const struct changes *copy = &tracker->copy;
    struct error unread;
    if (file->known == CONTENT_AT_START)
        return originals_read(&copy->start, find_start(tracker, file->entry.path), out, &unread) ==
               ST_OK;
    buffer_append(out, buffer_view(&file->content));
    return file->known == CONTENT_KEPT && !out->failed;
}

static bool has_same_content(const struct tracker *tracker, const struct file *was,
                             const struct tree_entry *now)
{
    struct buffer before = {0}, after = {0};
    struct error unread;
    bool same = tree_read(tracker->copy.root, now, &after, &unread) == ST_OK;
    if (same && was->known == CONTENT_AT_START) {
        same = read_earlier(tracker, was, &before) &&
               bytes_equal(buffer_view(&before), buffer_view(&after));
    } else if (same) {
        struct hash hash = hash_bytes(buffer_view(&after));
        same = hash_equal(&hash, &was->hash);
    }
    buffer_free(&before);
    buffer_free(&after);
    return same;
}

static bool can_compare(const struct file *file)
{
    return file->known != CONTENT_UNKNOWN && file->entry.size <= MAX_HASHED_BYTES;
}

static void note_status(struct file *file, const struct tree_entry *now)
{
    file->entry.mode = now->mode;
    file->entry.size = now->size;
    file->entry.inode = now->inode;
    file->entry.linked = now->linked;
    bool is_recent = now->changed_ns / 1000000 + CLOCK_TICK_MS >= clock_unix_ms();
    file->entry.changed_ns = is_recent && can_compare(file) ? 0 : now->changed_ns;
}

static bool differs(struct look *look, const struct tree_entry *now)
{
    struct file *was = find_file(look->tracker, now->path);
    if (now->removed || was == NULL || was->entry.mode != now->mode || was->entry.size != now->size)
        return true;
    bool same = has_same_status(&was->entry, now);
    if (can_compare(was) && (!same || may_be_mapped(look, now)))
        same = has_same_content(look->tracker, was, now);
    if (same)
        note_status(was, now);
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

/* A deleted file is what it was, for its rule may have gone with it. */
static enum status classify(struct look *look)
{
    const struct tracker *tracker = look->tracker;
    const struct changes *copy = &tracker->copy;
    const struct tree *now = &look->now;
    if ((look->classes = calloc(now->count, sizeof *look->classes)) == NULL)
        return error_no_memory(look->err);
    for (size_t i = 0; i < now->count; i++)
        look->classes[i] =
            (struct ignore_query){.path = now->entries[i].path, .deleted = now->entries[i].removed};
    struct path scratch = changes_folder_for_git(copy, 0);
    const struct ignore_workspace workspace = {&copy->start, copy->root, scratch.text};
    enum status st = ignore_classify(&workspace, look->classes, now->count, look->err);
    for (size_t i = 0; st == ST_OK && i < now->count; i++) {
        struct ignore_query *query = &look->classes[i];
        const struct file *was = query->deleted ? find_file(tracker, query->path) : NULL;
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

static bool list_private_files(struct look *look)
{
    struct buffer *list = &look->private_files;
    for (size_t i = 0; i < look->now.count; i++) {
        const struct file *was = find_file(look->tracker, look->now.entries[i].path);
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
static bool is_private(const struct look *look, const struct file *was,
                       const struct tree_entry *now)
{
    const struct buffer *list = &look->private_files;
    const struct tree_entry *start = find_start(look->tracker, now->path);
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
    const struct tree_entry *start = find_start(tracker, now->path);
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
static const char *read_contents(struct look *look, const struct file *was, struct tree_entry *now,
                                 struct file *file, struct edit *edit)
{
    struct tracker *tracker = look->tracker;
    struct buffer *before = &edit->contents[0], *after = &edit->contents[1];
    static const char too_large[] = "it is over 1 MiB", too_much[] = "too much changed at once";
    if (file != NULL) {
        if (now->size > MAX_HASHED_BYTES || look->read_bytes > MAX_READ_BYTES)
            return now->size > MAX_TEXT_BYTES ? too_large : too_much;
        if (!read_current(tracker->copy.root, now, after))
            return "it changed while it was read";
        look->read_bytes += after->len;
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
    if (look->handed_bytes > MAX_HANDED_BYTES)
        return too_much;
    if (was != NULL && !read_earlier(tracker, was, before))
        return "its earlier content was not kept";
    if (diff_is_binary(buffer_view(before)))
        return "it is binary";
    look->handed_bytes += before->capacity + after->capacity;
    return NULL;
}

/* `file` is to stand for it from now on, or is NULL if it was deleted. */
static void describe_edit(struct look *look, struct tree_entry *now, struct file *file,
                          struct edit *edit)
{
    const struct file *was = find_file(look->tracker, now->path);
    bool private = is_private(look, was, now);
    edit->kind = was == NULL ? EDIT_ADDED : file == NULL ? EDIT_DELETED : EDIT_MODIFIED;
    const struct ignore_query *answer = &look->classes[now - look->now.entries];
    edit->ignored = answer->class == IGNORE_COUNTED;
    edit->folder_len = answer->folder_len;
    if (answer->class == IGNORE_HIDDEN)
        edit->no_diff = IGNORE_HIDDEN_REASON;
    else if (!edit->ignored &&
             (edit->no_diff = reason_to_hide(look->tracker, now, private)) == NULL)
        edit->no_diff = read_contents(look, was, now, file, edit);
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
        note_status(file, now);
    }
}

/* Fills `merged` with tracker->files, where each edit's new file takes the place of the old. */
static void merge(struct tracker *tracker, const struct edits *edits, struct file **new_files,
                  struct file **merged)
{
    size_t count = 0, next = 0;
    for (size_t i = 0; i <= edits->count; i++) {
        size_t at = i < edits->count ? position(tracker, edits->items[i].path) : tracker->count;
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
static enum status accept_differences(struct look *look, struct edits *out)
{
    struct tracker *tracker = look->tracker;
    size_t count = look->now.count;
    struct file **files = calloc(count, sizeof(struct file *));
    struct file **merged = reallocarray(NULL, tracker->count + count, sizeof(struct file *));
    out->items = calloc(count, sizeof *out->items);
    bool has_memory =
        files != NULL && merged != NULL && out->items != NULL && list_private_files(look);
    for (size_t i = 0; has_memory && i < count; i++) {
        const struct tree_entry *now = &look->now.entries[i];
        const struct tree_entry *start = find_start(tracker, now->path);
        out->items[i].tracked = start != NULL && start->tracked;
        has_memory = now->removed || ((files[i] = calloc(1, sizeof *files[i])) != NULL &&
                                      (files[i]->entry.path = strdup(now->path)) != NULL);
    }
    /* Tracked files come first, so that new ones cannot use up what may be read and kept. */
    for (int tracked = 1; has_memory && tracked >= 0; tracked--) {
        for (size_t i = 0; i < count; i++) {
            struct tree_entry *now = &look->now.entries[i];
            if (out->items[i].tracked != tracked)
                continue;
            describe_edit(look, now, files[i], &out->items[i]);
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
        file_free(tracker, files[i]);
    free(files);
    return has_memory ? ST_OK : error_no_memory(look->err);
}

enum status tracker_take(struct tracker *tracker, const struct tracker_look *asked,
                         struct edits *out, struct error *err)
{
    struct look look = {tracker, asked, .err = err};
    *out = (struct edits){0};
    if (asked->touched->anywhere) {
        look_below(&look, ".", true);
    } else {
        touched_each(asked->touched, look_at, &look);
        look_at_hard_links(&look);
    }
    enum status st = look.status;
    if (st == ST_OK)
        keep_differences(&look);
    if (st == ST_OK && look.now.count > 0 && (st = classify(&look)) == ST_OK)
        st = accept_differences(&look, out);
    if (st != ST_OK)
        edits_free(out);
    free(look.classes);
    buffer_free(&look.private_files);
    tree_free(&look.now);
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
