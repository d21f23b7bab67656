#include "workspace/prune.h"

#include "base/walk.h"
#include "workspace/filtered.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LIST_FILE SNAPSHOT_COPY_FOLDER "/pruned"
#define COUNTS_FILE SNAPSHOT_COPY_FOLDER "/ignored.json"
#define LIST_HEADER "nightlog-pruned 1\n"
#define MAX_LIST_BYTES ((size_t)2 << 30)

struct pruning {
    const struct changes *changes;
    bool listed; /* The list is on disk. */
};

static int compare_path(const void *path, const void *change)
{
    return strcmp(path, ((const struct change *)change)->path);
}

static const struct change *find_change(const struct changes *changes, const char *path)
{
    return bsearch(path, changes->items, changes->count, sizeof *changes->items, compare_path);
}

static bool is_needed(const struct pruning *pruning, const struct walk_entry *entry)
{
    const struct change *change = find_change(pruning->changes, entry->path);
    if (pruning->listed)
        return change != NULL && change->omitted == NULL;
    /* Until then the changes must be found anew, which takes the files that say what is ignored or
     * unfiltered. */
    const struct tree_entry *before = tree_find(&pruning->changes->start.tree, entry->path);
    return change != NULL || (before != NULL && !before->ignored) ||
           strcmp(entry->name, ".gitignore") == 0 || strcmp(entry->name, "pyvenv.cfg") == 0 ||
           strstr(entry->path, FILTERED_MARKS_FOLDER) != NULL;
}

static int remove_file(void *context, const struct walk_entry *entry)
{
    if (!S_ISDIR(entry->info.st_mode) && !is_needed(context, entry))
        unlinkat(entry->folder, entry->name, 0);
    return 0;
}

static int remove_if_empty(void *context, const struct walk_entry *entry)
{
    if (!is_needed(context, entry))
        unlinkat(entry->folder, entry->name, AT_REMOVEDIR);
    return 0;
}

static void remove_unneeded(const struct changes *changes, bool listed)
{
    struct pruning pruning = {changes, listed};
    const struct walk_config config = {.visit = remove_file,
                                       .leave = remove_if_empty,
                                       .context = &pruning,
                                       .unlock = S_IRWXU,
                                       .one_mount = true,
                                       .types_only = true};
    walk_folder(changes->root, &config);
}

static bool write_list(const struct changes *changes)
{
    struct buffer list = {0};
    struct error ignored;
    buffer_append_str(&list, LIST_HEADER);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        const char *reason = change->omitted != NULL ? change->omitted : "";
        buffer_append(&list, bytes_of(change->path, strlen(change->path) + 1));
        buffer_append(&list, bytes_of(reason, strlen(reason) + 1));
    }
    bool written =
        !list.failed && file_replace(&io_system, path_join(changes->run_folder, LIST_FILE).text,
                                     buffer_view(&list), 0600, &ignored) == ST_OK;
    buffer_free(&list);
    return written;
}

static bool write_counts(const struct changes *changes)
{
    struct buffer text = {0};
    struct error ignored;
    json_t *list = folder_counts_to_json(&changes->ignored);
    json_text_append(&text, list);
    json_decref(list);
    bool written =
        !text.failed && file_replace(&io_system, path_join(changes->run_folder, COUNTS_FILE).text,
                                     buffer_view(&text), 0600, &ignored) == ST_OK;
    buffer_free(&text);
    return written;
}

enum status prune_read_counts(struct changes *changes, struct error *err)
{
    struct buffer text = {0};
    enum status st =
        file_read(path_join(changes->run_folder, COUNTS_FILE).text, MAX_LIST_BYTES, &text, err);
    if (st == ST_OK) {
        json_t *list = json_text_parse(buffer_view(&text), NULL);
        folder_counts_free(&changes->ignored);
        folder_counts_add_json(&changes->ignored, list);
        json_decref(list);
    }
    buffer_free(&text);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

/* Punches holes, so that what is left keeps its offsets. A compressed block goes whole or not at
 * all. */
static void thin_starting_state(const struct changes *changes)
{
    const struct snapshot *start = &changes->start;
    int fd = open(path_join(changes->run_folder, SNAPSHOT_DATA_FILE).text, O_WRONLY | O_CLOEXEC);
    uint64_t from = 0, unit = start->is_compact ? SNAPSHOT_BLOCK_BYTES : 1;
    for (size_t i = 0; fd >= 0 && i <= start->tree.count; i++) {
        bool at_end = i == start->tree.count;
        const struct change *change =
            at_end ? NULL : find_change(changes, start->tree.entries[i].path);
        if (!at_end && (change == NULL || change->omitted != NULL))
            continue;
        uint64_t to = start->offsets[i] / unit * unit;
        if (to > from)
            (void)fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)from,
                            (off_t)(to - from));
        from = roundup(start->offsets[at_end ? i : i + 1], unit);
    }
    io_close(&fd);
}

void prune_copy(const struct changes *changes)
{
    if (changes->list.len == 0) {
        bool counted = write_counts(changes);
        remove_unneeded(changes, false); /* On a full disk, this makes the room for both. */
        if (!(counted || write_counts(changes)) || !write_list(changes))
            return;
    }
    remove_unneeded(changes, true);
    thin_starting_state(changes);
}

enum status prune_read_list(struct changes *changes, struct error *err)
{
    struct path path = path_join(changes->run_folder, LIST_FILE);
    enum status st = file_read(path.text, MAX_LIST_BYTES, &changes->list, err);
    if (st != ST_OK)
        return st;
    struct bytes rest = buffer_view(&changes->list);
    if (!bytes_skip_prefix(&rest, LIST_HEADER))
        return error_set(err, ST_MALFORMED, "%s is damaged, or of a newer version", path.text);
    size_t ends = 0;
    for (size_t i = 0; i < rest.len; i++)
        ends += rest.ptr[i] == '\0';
    changes->items = calloc(ends / 2 + 1, sizeof *changes->items);
    if (changes->items == NULL)
        return error_no_memory(err);
    while (rest.len > 0) {
        struct bytes name, reason;
        if (!bytes_take_until(&rest, '\0', &name) || !bytes_take_until(&rest, '\0', &reason))
            return error_set(err, ST_MALFORMED, "%s is cut short", path.text);
        struct change *change = &changes->items[changes->count++];
        change->path = (const char *)name.ptr;
        change->omitted = reason.len > 0 ? (const char *)reason.ptr : NULL;
        change->before = tree_find(&changes->start.tree, change->path);
        change->after = tree_find(&changes->now, change->path);
    }
    return ST_OK;
}
