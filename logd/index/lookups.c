/* What each commit adds to the maps, and the questions that they answer. */
#include "core/admission.h"
#include "core/evidence.h"
#include "index/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Keys are cut to half a hash. That is safe because the salt is secret, so a client cannot search
 * for two names that collide. */
static struct hash salted_key(const struct index *index, struct bytes name)
{
    struct bytes parts[] = {bytes_of(index->salt, sizeof index->salt), name};
    struct hash key = hash_parts(parts, COUNT_OF(parts));
    memset(key.bytes + DATABASE_KEY_BYTES, 0, HASH_BYTES - DATABASE_KEY_BYTES);
    return key;
}

static enum status require(struct index *index, enum index_view view, enum map map, struct hash key,
                           void *value, struct error *err)
{
    enum status st = layers_get(index, view, map, key, value, err);
    if (st != ST_NOT_FOUND)
        return st;
    error_format(err, ST_INVALID, "the look-ups: a row of map %d is missing", (int)map);
    return index_fail(index, err);
}

enum status index_find_commit(struct index *index, enum index_view view, const struct hash *id,
                              uint64_t *out, struct error *err)
{
    return layers_get(index, view, MAP_COMMITS, salted_key(index, hash_view(id)), out, err);
}

enum status index_find_blob(struct index *index, enum index_view view, const struct hash *hash,
                            struct blob_location *out, struct error *err)
{
    return layers_get(index, view, MAP_BLOBS, salted_key(index, hash_view(hash)), out, err);
}

enum status index_find_run(struct index *index, enum index_view view, struct bytes name,
                           struct run_record *out, struct error *err)
{
    uint64_t number;
    enum status st = layers_get(index, view, MAP_RUN_NAMES, salted_key(index, name), &number, err);
    return st == ST_OK ? require(index, view, MAP_RUNS, numbered_key(number, 0), out, err) : st;
}

enum status index_run_at(struct index *index, uint64_t number, struct run_record *out,
                         struct error *err)
{
    return require(index, INDEX_PUBLISHED, MAP_RUNS, numbered_key(number, 0), out, err);
}

enum status index_run_commit(struct index *index, uint64_t number, uint64_t seq, uint64_t *out,
                             struct error *err)
{
    return require(index, INDEX_PUBLISHED, MAP_RUN_COMMITS, numbered_key(number, seq), out, err);
}

enum status index_bundle_place(struct index *index, uint64_t bundle, struct place *out,
                               struct error *err)
{
    return require(index, INDEX_PUBLISHED, MAP_BUNDLES, numbered_key(bundle, 0), out, err);
}

uint64_t index_staged_size(const struct index *index)
{
    return index->staged_frontier.size;
}

struct tree_head index_staged_tree(const struct index *index)
{
    return merkle_frontier_head(&index->staged_frontier);
}

enum status index_stage_blob(struct index *index, const struct hash *hash,
                             const struct blob_location *location, struct error *err)
{
    return layer_put(&index->staged, MAP_BLOBS, salted_key(index, hash_view(hash)), location, err);
}

static enum status find_or_begin_run(struct index *index, const struct commit *commit,
                                     struct run_record *run, struct error *err)
{
    if (commit->seq > 0) {
        enum status st = index_find_run(index, INDEX_STAGED, commit->run, run, err);
        if (st != ST_NOT_FOUND)
            return st;
        return error_set(err, ST_INVALID, "the run \"%.*s\" has no beginning",
                         BYTES_ARG(commit->run));
    }
    memset(run, 0, sizeof *run);
    run->number = index->staged.state.run_count++;
    run->first_index = index_staged_size(index);
    run->first_time_ms = commit->time_ms;
    run->reported = commit_begins_reported_run(commit);
    snprintf(run->name, sizeof run->name, "%.*s", (int)commit->run.len,
             (const char *)commit->run.ptr);
    return layer_put(&index->staged, MAP_RUN_NAMES, salted_key(index, commit->run), &run->number,
                     err);
}

enum status index_stage_commit(struct index *index, const struct commit *commit, struct error *err)
{
    struct layer *staged = &index->staged;
    struct hash completed[MERKLE_MAX_LEVELS];
    struct run_record run;
    uint64_t at = index_staged_size(index);
    enum status st = find_or_begin_run(index, commit, &run, err);
    if (st != ST_OK)
        return st;
    struct evidence evidence = evidence_read(commit, run.reported);
    run.head = admission_head_after(commit);
    run.last_index = at;
    run.last_time_ms = commit->time_ms;
    evidence_count(&evidence, &run.totals);
    if (run.head.sealed)
        snprintf(run.status, sizeof run.status, "%s", commit_seal_status(commit));

    size_t count = merkle_frontier_add(&index->staged_frontier, &commit->id, completed);
    buffer_append(&staged->hashes, bytes_of(completed, count * HASH_BYTES));
    st = buffer_check(&staged->hashes, err);
    if (st == ST_OK)
        st = layer_put(staged, MAP_RUNS, numbered_key(run.number, 0), &run, err);
    if (st == ST_OK)
        st = layer_put(staged, MAP_RUN_COMMITS, numbered_key(run.number, commit->seq), &at, err);
    if (st == ST_OK)
        st = layer_put(staged, MAP_COMMITS, salted_key(index, hash_view(&commit->id)), &at, err);
    return st;
}
