/* A data folder: one scan of everything finds the run, and a second one reads it. */
#include "source/sources.h"

#include "base/packs.h"
#include "core/evidence.h"
#include "source/folder_tree.h"

#include <stdlib.h>

struct folder_source {
    struct source source;
    const struct source_query *query;
    struct folder_tree stored;
    struct tree_head tree; /* Of the checkpoint. */
    struct tiles *tiles;
    struct packs packs;

    char run[RUN_NAME_MAX_BYTES + 1]; /* Empty until it is found. */
    uint64_t first_index, last_index;
    /* Index, length and bytes of each `admin` commit, and of the first entry that cannot be read:
     * that one could belong to any run, so the checker has to see it. */
    struct buffer kept;
    bool kept_unreadable;

    struct bytes kept_rest;
    struct scan *scan;
    const struct scan_batch *batch;
    size_t batch_used;
    bool run_served;
    const struct group_entry *stored_entry; /* NULL for a kept one. */
    struct source_entry entry;
    struct buffer blob;
};

static enum status note_commit(struct folder_source *self, const struct commit *commit,
                               uint64_t index, struct error *err)
{
    const struct source_query *query = self->query;
    bool found = self->run[0] != '\0', wanted;
    if (query->commit != NULL)
        wanted = id_prefix_matches(query->commit, &commit->id);
    else if (query->run != NULL)
        wanted = !found && bytes_is(commit->run, query->run);
    else
        wanted = commit->seq == 0 && !bytes_is(commit->run, ADMIN_RUN) &&
                 !bytes_is(commit->run, self->run) && !commit_begins_reported_run(commit) &&
                 !run_name_is_trial(commit->run);
    if (wanted && found && query->commit != NULL)
        return id_prefix_ambiguous(query->commit, err);
    if (wanted && bytes_to_string(commit->run, self->run, sizeof self->run))
        self->first_index = query->commit != NULL && commit->seq > 0 ? 0 : index;
    if (bytes_is(commit->run, self->run))
        self->last_index = index;
    return ST_OK;
}

static enum status note_entry(struct folder_source *self, struct bytes entry, uint64_t index,
                              struct error *err)
{
    struct commit commit;
    bool readable = commit_parse(entry, &commit, err) == ST_OK;
    if (readable ? bytes_is(commit.run, ADMIN_RUN) : !self->kept_unreadable) {
        buffer_append_be(&self->kept, 8, index);
        tile_append_entry(&self->kept, entry);
    }
    self->kept_unreadable |= !readable;
    return readable ? note_commit(self, &commit, index, err) : ST_OK;
}

static enum status list_entries(struct folder_source *self, struct error *err)
{
    struct scan *scan = NULL;
    const struct scan_batch *batch;
    enum status st = scan_open(self->stored.folder, &scan, err);
    if (st == ST_OK)
        scan_read_ahead(scan);
    while (st == ST_OK && (st = scan_next(scan, &batch, err)) == ST_OK && batch != NULL &&
           batch->checkpoint.len > 0) {
        st = folder_tree_add(&self->stored, batch, err);
        for (size_t i = 0; st == ST_OK && i < batch->group.count; i++)
            st = note_entry(self, batch->group.entries[i].entry, batch->group.first_index + i, err);
        buffer_clear(&self->source.checkpoint);
        buffer_append(&self->source.checkpoint, batch->checkpoint);
    }
    scan_close(scan);
    self->tree = self->stored.head;
    self->kept_rest = buffer_view(&self->kept);
    return st == ST_OK ? buffer_check(&self->kept, err) : st;
}

static bool next_kept(struct folder_source *self)
{
    self->entry = (struct source_entry){.has_index = true};
    return bytes_take_be(&self->kept_rest, 8, &self->entry.index) &&
           tile_take_entry(&self->kept_rest, &self->entry.entry) &&
           self->entry.index < self->tree.size;
}

static enum status next_stored(struct folder_source *self, struct error *err)
{
    enum status st = ST_OK;
    if (self->scan == NULL)
        st = folder_tree_scan(&self->stored, self->first_index, &self->scan, err);
    while (st == ST_OK && (self->batch == NULL || self->batch_used == self->batch->group.count)) {
        self->batch_used = 0;
        st = scan_next(self->scan, &self->batch, err);
        if (st == ST_OK && self->batch == NULL)
            return error_set(err, ST_INVALID, "%s shrank while it was read", self->stored.folder);
    }
    if (st != ST_OK)
        return st;
    uint64_t index = self->batch->group.first_index + self->batch_used;
    self->stored_entry = &self->batch->group.entries[self->batch_used++];
    self->run_served = index >= self->last_index;
    self->entry = (struct source_entry){self->stored_entry->entry, true, index, self->run_served};
    return ST_OK;
}

static enum status next(struct source *source, const struct source_entry **out, struct error *err)
{
    struct folder_source *self = (struct folder_source *)source;
    struct commit commit;
    *out = &self->entry;
    if (self->scan == NULL && next_kept(self))
        return ST_OK;
    while (!self->run_served) {
        enum status st = next_stored(self, err);
        if (st != ST_OK)
            return st;
        if (commit_parse_header(self->entry.entry, &commit, err) == ST_OK &&
            bytes_is(commit.run, self->run))
            return ST_OK;
    }
    *out = NULL;
    return ST_OK;
}

static enum status prove(struct source *source, struct merkle_proof *out, struct error *err)
{
    struct folder_source *self = (struct folder_source *)source;
    struct merkle_reader reader = tiles_reader(self->tiles);
    return merkle_prove_inclusion(&reader, self->entry.index, self->tree.size, out, err);
}

static enum status blob(struct source *source, size_t i, const struct hash *hash, struct bytes *out,
                        struct error *err)
{
    struct folder_source *self = (struct folder_source *)source;
    struct blob_location location;
    if (out == NULL)
        return ST_OK;
    if (self->stored_entry == NULL || !group_entry_location(self->stored_entry, i, &location))
        return error_set(err, ST_NOT_FOUND, "the folder does not say where it is");
    enum status st = packs_read(&self->packs, &location, hash, &self->blob, err);
    *out = buffer_view(&self->blob);
    return st;
}

static enum status prove_consistency(struct source *source, const struct tree_head *other,
                                     struct merkle_proof *out, struct error *err)
{
    struct folder_source *self = (struct folder_source *)source;
    const struct tree_head *old = other->size < self->tree.size ? other : &self->tree;
    return tiles_prove_consistency(folder_tree_tiles(&self->stored), old->size,
                                   old == other ? &self->tree : other, out, err);
}

static void close_source(struct source *source)
{
    struct folder_source *self = (struct folder_source *)source;
    scan_close(self->scan);
    tiles_close(self->tiles);
    packs_close(&self->packs);
    folder_tree_free(&self->stored);
    buffer_free(&self->kept);
    buffer_free(&self->blob);
    free(self);
}

/* Moves back from the latest checkpoint to the witnessed one, if that covers the run. */
static enum status prefer_witnessed(struct folder_source *self,
                                    const struct held_checkpoint *witnessed, struct error *err)
{
    const struct tree_head *tree = &witnessed->verified.checkpoint.tree;
    if (tiles_check_consistent(folder_tree_tiles(&self->stored), tree, &self->tree, err) != ST_OK)
        return error_wrap(err, "%s", path_join(self->stored.folder, FOLDER_WITNESSED).text);
    if (tree->size > self->last_index) {
        self->tree = *tree;
        buffer_clear(&self->source.checkpoint);
        buffer_append(&self->source.checkpoint, witnessed->note);
    }
    return ST_OK;
}

enum status source_open_folder(const char *folder, const struct policy *policy,
                               const struct source_query *query, struct source **out,
                               struct error *err)
{
    struct folder_source *self = calloc(1, sizeof *self);
    if (self == NULL)
        return error_no_memory(err);
    self->source = (struct source){{0}, next, prove, blob, prove_consistency, close_source};
    *out = &self->source;
    self->query = query;
    self->stored.folder = self->packs.folder = folder;

    struct held_checkpoint witnessed = {0};
    bool is_witnessed;
    enum status st = folder_witnessed(folder, policy, &witnessed, &is_witnessed, err);
    if (st == ST_OK)
        st = list_entries(self, err);
    if (st == ST_OK)
        st = folder_check_rollback(&self->stored, policy, err);
    if (st == ST_OK && is_witnessed)
        st = prefer_witnessed(self, &witnessed, err);
    buffer_free(&witnessed.text);
    if (st == ST_OK && self->run[0] == '\0' && !self->kept_unreadable)
        st = source_query_not_found(query, err);
    if (st == ST_OK)
        st = tiles_open(folder_tree_tiles(&self->stored), &self->tree, &self->tiles, err);
    self->run_served = self->run[0] == '\0' || bytes_is(bytes_str(self->run), ADMIN_RUN);
    return st == ST_OK ? buffer_check(&self->source.checkpoint, err) : st;
}
