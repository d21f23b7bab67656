/* Makes the patch from the changes: what fits, the diff, and whether it must be withheld. */
#include "workspace/patch.h"

#include "base/beneath.h"
#include "base/disk.h"
#include "core/blob.h"
#include "core/names.h"
#include "workspace/diff.h"
#include "workspace/file_list.h"
#include "workspace/originals.h"
#include "workspace/prune.h"
#include "workspace/screen.h"
#include "workspace/stored.h"
#include "workspace/withheld.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* The diff and then the manifest are cut into pieces of a blob's size. With `files`, this many fit
 * in one append to the log. */
#define PIECES_PER_PART (PATCH_PART_MAX_BLOBS - 1)

static const char no_room[] = "the disk had no room for it";
static const char no_room_but_kept[] =
    "the disk had no room for it; it is kept in the run's folder, under " PATCH_UNSAVED_FOLDER;

struct cost { /* How much of some disk a change takes. */
    struct change *change;
    uint64_t bytes;
};

struct maker {
    struct changes changes;
    struct screen screen;
    struct stored stored;
    struct patch *patch;
    struct diff diff;
    struct buffer contents[2];
    struct cost *costs; /* One for each change, in the same order unless sorted. */
};

/* Omits the change if either side cannot be had. */
static enum status read_contents(struct maker *maker, struct change *change, struct error *err)
{
    const struct changes *changes = &maker->changes;
    enum status st = ST_OK;
    buffer_clear(&maker->contents[0]);
    buffer_clear(&maker->contents[1]);
    if (change->before != NULL && (st = originals_read(&changes->start, change->before,
                                                       &maker->contents[0], err)) == ST_UNAVAILABLE)
        change->omitted = "its earlier content is gone from both the project and the copy";
    if (st == ST_OK && change->after != NULL &&
        (st = tree_read(changes->root, change->after, &maker->contents[1], err)) == ST_UNAVAILABLE)
        change->omitted = "it changed while it was read";
    return st == ST_UNAVAILABLE ? ST_OK : st;
}

static uint64_t size_of(const struct change *change)
{
    return (change->before != NULL ? change->before->size : 0) +
           (change->after != NULL ? change->after->size : 0);
}

/* What git needs to hold all the changes that are not omitted. */
static uint64_t bytes_for_git(const struct changes *changes)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].omitted == NULL)
            bytes += size_of(&changes->items[i]) + DIFF_GIT_BYTES_PER_FILE;
    return bytes;
}

static enum status make_diff(struct maker *maker, uint64_t room, struct error *err)
{
    patch_free(maker->patch);
    screen_clear(&maker->screen);
    for (size_t i = 0; i < maker->changes.count; i++) {
        struct change *change = &maker->changes.items[i];
        if (change->omitted == NULL && read_contents(maker, change, err) != ST_OK)
            return error_status(err);
        struct bytes before = buffer_view(&maker->contents[0]);
        struct bytes after = buffer_view(&maker->contents[1]);
        /* Spares git a huge diff that is bound not to fit: text's is as long as what was added. */
        if (change->omitted == NULL && after.len > before.len && after.len - before.len > room &&
            !diff_is_binary(before) && !diff_is_binary(after))
            change->omitted = no_room;
        if (change->omitted != NULL)
            continue;
        diff_add(&maker->diff, DIFF_BEFORE, change->before, before);
        diff_add(&maker->diff, DIFF_AFTER, change->after, after);
        screen_add(&maker->screen, change, before, after);
        if (stored_add(&maker->stored, change, maker->contents, err) != ST_OK)
            return error_status(err);
        maker->patch->file_count++;
    }
    if (maker->patch->file_count == 0)
        return ST_OK;
    if (stored_take_manifest(&maker->stored, &maker->patch->manifest, err) != ST_OK)
        return error_status(err);

    struct git git;
    enum status st = changes_open_git(&maker->changes, bytes_for_git(&maker->changes), &git, err);
    if (st != ST_OK)
        return st;
    st = diff_make(&maker->diff, &git, true, &maker->patch->diff, err);
    git_close(&git);
    return st;
}

static int compare_costs(const void *a, const void *b)
{
    const struct cost *first = a, *second = b;
    if (first->bytes != second->bytes)
        return first->bytes > second->bytes ? -1 : 1;
    return first->change < second->change ? -1 : 1;
}

/* Omits the costliest changes until the rest fit, and tells whether there were any. */
static bool omit_to_fit(struct maker *maker, uint64_t room)
{
    uint64_t total = 0;
    for (size_t i = 0; i < maker->changes.count; i++)
        total += maker->costs[i].bytes;
    if (total <= room)
        return false;
    qsort(maker->costs, maker->changes.count, sizeof *maker->costs, compare_costs);
    for (struct cost *cost = maker->costs; total > room; cost++) {
        cost->change->omitted = no_room;
        total -= cost->bytes;
    }
    return true;
}

static void cost_in_git(struct maker *maker)
{
    for (size_t i = 0; i < maker->changes.count; i++) {
        struct change *change = &maker->changes.items[i];
        uint64_t bytes = change->omitted == NULL ? size_of(change) + DIFF_GIT_BYTES_PER_FILE : 0;
        maker->costs[i] = (struct cost){change, bytes};
    }
}

/* A file's part of the diff and of the manifest goes into the spool, and then into a log that may
 * share the disk. By then the file itself is gone. The diff has the files in the order of the
 * changes. */
static void cost_in_record(struct maker *maker)
{
    struct bytes rest = buffer_view(&maker->patch->diff);
    for (size_t i = 0; i < maker->changes.count; i++) {
        struct change *change = &maker->changes.items[i];
        uint64_t bytes = change->omitted == NULL ? diff_take_file(&rest).len : 0;
        uint64_t freed = size_of(change) < bytes ? size_of(change) : bytes;
        if (change->omitted == NULL)
            bytes += STORED_BYTES_PER_FILE + strlen(change->path);
        maker->costs[i] = (struct cost){change, 2 * bytes - freed};
    }
}

/* A hard link takes no room, and outlasts the copy. */
static bool keep_file(const struct changes *changes, const char *path)
{
    struct path kept = path_format(PATCH_UNSAVED_FOLDER "/files/%s", path);
    int run = open(changes->run_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int from = beneath_open(changes->root, path_parent(path).text, O_PATH | O_DIRECTORY);
    bool linked = run >= 0 && from >= 0 && tree_make_parents(run, kept.text) == 0 &&
                  linkat(from, tree_base_name(path), run, kept.text, 0) == 0;
    io_close(&from);
    io_close(&run);
    return linked;
}

/* Of the files that did not fit, the largest are given up until the rest leave room for another
 * run on this workspace, and to spare: as much as they take, or two margins. */
static void keep_what_did_not_fit(struct maker *maker)
{
    const struct changes *changes = &maker->changes;
    struct disk disk = disk_measure(changes->run_folder);
    uint64_t to_start = changes->start.offsets[changes->start.tree.count];
    for (size_t i = 0; i < changes->start.tree.count; i++)
        to_start += changes->start.tree.entries[i].size;
    uint64_t kept = 0;
    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = &changes->items[i];
        bool has_file = change->omitted == no_room && change->after != NULL;
        maker->costs[i] = (struct cost){change, has_file ? change->after->size : 0};
        maker->patch->no_room_count += change->omitted == no_room;
        kept += maker->costs[i].bytes;
    }
    if (maker->patch->no_room_count == 0)
        return;
    qsort(maker->costs, changes->count, sizeof *maker->costs, compare_costs);
    for (size_t i = 0; i < changes->count && maker->costs[i].bytes > 0; i++) {
        const struct cost *cost = &maker->costs[i];
        uint64_t spare = kept < 2 * disk.margin_bytes ? kept : 2 * disk.margin_bytes;
        if (disk.free_bytes < to_start + spare || disk.free_bytes < disk.margin_bytes / 2) {
            disk.free_bytes += cost->bytes;
            kept -= cost->bytes;
        } else if (keep_file(changes, cost->change->path)) {
            cost->change->omitted = no_room_but_kept;
            maker->patch->kept_count++;
        }
    }
}

static enum status make(struct maker *maker, struct error *err)
{
    const struct changes *changes = &maker->changes;
    maker->costs = calloc(changes->count + 1, sizeof *maker->costs);
    if (maker->costs == NULL)
        return error_no_memory(err);
    /* What an attempt that was cut short has kept is still in the copy. */
    folder_remove(path_join(changes->run_folder, PATCH_UNSAVED_FOLDER).text);
    uint64_t bytes = bytes_for_git(changes);
    struct disk disk = disk_measure(changes->run_folder);
    if (disk.free_bytes < 4 * bytes + 2 * disk.margin_bytes)
        prune_copy(changes);

    /* Changes that together take less than half the margin are not what fills a disk. They are
     * never omitted: the caller waits for room. An eighth is left for the list and the seal. */
    disk = disk_measure(changes->run_folder);
    uint64_t least = disk.margin_bytes / 2, rest = disk.margin_bytes / 8;
    uint64_t room = disk.free_bytes > least + rest ? disk.free_bytes - rest : least;
    uint64_t room_for_git = changes_room_for_git(changes, bytes);
    cost_in_git(maker);
    omit_to_fit(maker, room_for_git > least ? room_for_git : least);
    if (stored_open(changes, &maker->stored, err) != ST_OK || make_diff(maker, room, err) != ST_OK)
        return error_status(err);
    cost_in_record(maker);
    if (omit_to_fit(maker, room) && make_diff(maker, room, err) != ST_OK)
        return error_status(err);
    keep_what_did_not_fit(maker);
    return screen_finish(&maker->screen, maker->patch, err) == ST_OK
               ? file_list_write(changes, maker->screen.secrets, maker->patch, err)
               : error_status(err);
}

enum status patch_make(const char *run_folder, struct tree *listing, struct secrets *secrets,
                       struct patch *out, struct error *err)
{
    *out = (struct patch){0};
    struct table lookalikes = {.value_size = sizeof(uint32_t)};
    withheld_load_lookalikes(run_folder, &lookalikes);
    struct maker maker = {.screen = {&maker.changes, secrets, .lookalikes = &lookalikes},
                          .patch = out};
    enum status st = changes_find(run_folder, listing, &maker.changes, err);
    bool has_copy = maker.changes.root >= 0;
    if (st == ST_OK)
        st = make(&maker, err);
    if (st == ST_OK && out->withheld)
        st = withheld_save(run_folder, out, err);
    diff_free(&maker.diff);
    screen_clear(&maker.screen);
    table_free(&lookalikes);
    stored_free(&maker.stored);
    buffer_free(&maker.contents[0]);
    buffer_free(&maker.contents[1]);
    free(maker.costs);
    changes_free(&maker.changes);
    if (st == ST_NOT_FOUND && has_copy) /* That status would say that there was no workspace. */
        st = error_recast(err, ST_IO);
    return st == ST_OK ? ST_OK : error_wrap(err, "make the patch");
}

void patch_free(struct patch *patch)
{
    buffer_free(&patch->diff);
    buffer_free(&patch->files);
    buffer_free(&patch->manifest);
    buffer_free(&patch->folders);
    *patch = (struct patch){0};
}

static size_t count_pieces(const struct patch *patch, const struct buffer *text)
{
    return patch->withheld ? 0 : (text->len + BLOB_MAX_CONTENT_BYTES - 1) / BLOB_MAX_CONTENT_BYTES;
}

size_t patch_part_count(const struct patch *patch)
{
    size_t pieces = count_pieces(patch, &patch->diff) + count_pieces(patch, &patch->manifest);
    return pieces == 0 ? 1 : (pieces - 1) / PIECES_PER_PART + 1;
}

size_t patch_part_blobs(const struct patch *patch, size_t part,
                        struct patch_blob out[PATCH_PART_MAX_BLOBS])
{
    static const char *const names[][PIECES_PER_PART] = {
        {BLOB_NAME_PATCH, BLOB_NAME_PATCH ".01", BLOB_NAME_PATCH ".02"},
        {BLOB_NAME_MANIFEST, BLOB_NAME_MANIFEST ".01", BLOB_NAME_MANIFEST ".02"},
    };
    const struct buffer *const texts[] = {&patch->diff, &patch->manifest};
    size_t count = 0, position = 0;
    for (size_t i = 0; !patch->withheld && i < COUNT_OF(texts); i++) {
        struct bytes rest = buffer_view(texts[i]), piece;
        size_t named = 0;
        while (rest.len > 0 && bytes_take(&rest, MIN(rest.len, BLOB_MAX_CONTENT_BYTES), &piece))
            if (position++ / PIECES_PER_PART + 1 == part)
                out[count++] = (struct patch_blob){names[i][named++], piece};
    }
    if (part == 1)
        out[count++] = (struct patch_blob){BLOB_NAME_FILES, buffer_view(&patch->files)};
    return count;
}
