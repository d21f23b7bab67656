#include "source/replay.h"

#include "core/evidence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PARENTS_MAX (1024 * 1024)
#define IDS_AT_ONCE 1024
#define FOUND UINT64_MAX

struct bad_blob { /* Its message follows it in the buffer. */
    struct hash blob;
    uint32_t is_wrong; /* Other bytes are there, rather than none. */
    uint32_t message_len;
};

/* Accepts the parent for now, and notes it for resolve_parents() to look up. */
static enum status note_parent(void *context, const struct hash *id, struct error *err)
{
    struct replay *replay = context;
    if (table_find(&replay->parents, id) != NULL)
        return ST_OK;
    uint64_t *child = table_put(&replay->parents, id);
    if (child == NULL)
        return error_no_memory(err);
    *child = replay->size;
    return ST_OK;
}

static enum status resolve_parents(struct replay *replay, struct error *err)
{
    struct hash ids[IDS_AT_ONCE];
    for (uint64_t at = 0; replay->parents.count > 0 && at < replay->size; at += IDS_AT_ONCE) {
        size_t count = replay->size - at < IDS_AT_ONCE ? (size_t)(replay->size - at) : IDS_AT_ONCE;
        if (spill_buffer_read(&replay->ids, at * sizeof *ids, ids, count * sizeof *ids, err) !=
            ST_OK)
            return error_status(err);
        for (size_t i = 0; i < count; i++) {
            uint64_t *child = table_find(&replay->parents, &ids[i]);
            if (child != NULL && at + i < *child)
                *child = FOUND;
        }
    }
    for (size_t i = 0; i < replay->parents.count; i++) {
        const uint64_t *child = table_value_at(&replay->parents, i);
        if (*child != FOUND)
            return error_set(err, ST_INVALID,
                             "entry %" PRIu64
                             ": the parent sha256:%s is not an earlier commit of the log",
                             *child, hash_hex(table_key_at(&replay->parents, i)).text);
    }
    table_truncate(&replay->parents, 0);
    return ST_OK;
}

enum status replay_start(struct replay *replay, struct bytes origin, struct pool *pool,
                         struct error *err)
{
    *replay = (struct replay){.rules = {origin, admin_create(), note_parent, replay},
                              .pool = pool,
                              .runs = spill_table_create(sizeof(struct listed_run)),
                              .parents = {.value_size = sizeof(uint64_t)}};
    return replay->rules.admin != NULL && replay->runs != NULL ? ST_OK : error_no_memory(err);
}

static enum status check_signature(void *context, struct bytes entry, uint64_t index,
                                   struct error *err)
{
    struct commit commit;
    (void)context;
    if (commit_parse_header(entry, &commit, err) != ST_OK || commit_verify(&commit, err) != ST_OK)
        return error_wrap(err, "entry %" PRIu64, index);
    return ST_OK;
}

static enum status count_commit(struct replay *replay, struct listed_run *run,
                                const struct commit *commit, struct error *err)
{
    if (run->commits++ == 0) {
        if (!bytes_to_string(commit->run, run->name, sizeof run->name))
            abort(); /* Parsing has checked the name. */
        run->first_index = replay->size;
        run->reported = commit_begins_reported_run(commit);
        replay->run_count++;
        replay->open_count++;
    }
    run->last_time_ms = commit->time_ms;
    run->head = admission_head_after(commit);
    if (run->head.sealed) {
        run->status = commit_seal_status(commit);
        replay->open_count--;
    }
    struct evidence evidence = evidence_read(commit, run->reported);
    struct indexed_row row;
    return row_index_add(&replay->rows, commit, &evidence, &run->totals, &row, err);
}

static enum status admit(struct replay *replay, const struct commit *commit, struct error *err)
{
    struct listed_run *run = NULL;
    struct hash name = hash_bytes(commit->run);
    if (!bytes_is(commit->run, ADMIN_RUN) &&
        (run = spill_table_put(replay->runs, &name, err)) == NULL)
        return error_status(err);
    enum status st = admission_admit(&replay->rules, commit, replay->size,
                                     run != NULL && run->commits > 0 ? &run->head : NULL, err);
    if (st != ST_OK)
        return st == ST_IO ? st : error_recast(err, ST_INVALID);
    return run != NULL ? count_commit(replay, run, commit, err) : ST_OK;
}

static enum status check_blob(struct replay *replay, struct blob_store blobs, size_t i,
                              const struct blob_ref *ref, struct error *err)
{
    replay->blob_count++;
    if (admin_erasure(replay->rules.admin, &ref->hash) != NULL)
        return ST_OK;
    enum status st = blobs.read(blobs.context, i, &ref->hash, &replay->blob, err);
    if (st == ST_OK)
        st = blob_check(buffer_view(&replay->blob), ref, NULL, err);
    else
        error_prefix(err, "the blob \"%.*s\"", BYTES_ARG(ref->name));
    if (st != ST_NOT_FOUND && st != ST_GONE && st != ST_INVALID)
        return st;
    error_prefix(err, "entry %" PRIu64, replay->size);
    struct error cause = *err;
    struct bad_blob bad = {ref->hash, st == ST_INVALID, (uint32_t)strlen(cause.message)};
    st = spill_buffer_append(&replay->bad_blobs, bytes_of(&bad, sizeof bad), err);
    return st == ST_OK ? spill_buffer_append(&replay->bad_blobs, bytes_str(cause.message), err)
                       : st;
}

enum status replay_entry(struct replay *replay, struct bytes entry, struct blob_store blobs,
                         struct error *err)
{
    struct commit commit;
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    if (commit_parse(entry, &commit, err) != ST_OK)
        return error_wrap(err, "entry %" PRIu64, replay->size);
    enum status st =
        pool_submit(replay->pool, (struct job){check_signature, NULL, replay->size}, entry, err);
    if (st != ST_OK)
        return st;
    st = admit(replay, &commit, err);
    for (size_t i = 0, count = commit_blobs(&commit, refs); st == ST_OK && i < count; i++)
        st = check_blob(replay, blobs, i, &refs[i], err);
    if (st != ST_OK)
        return error_wrap(err, "entry %" PRIu64 " (run \"%.*s\", seq %" PRIu64 ")", replay->size,
                          BYTES_ARG(commit.run), commit.seq);
    replay->size++;
    st = spill_buffer_append(&replay->ids, hash_view(&commit.id), err);
    bool full = replay->parents.count + COMMIT_MAX_PARENTS > PARENTS_MAX;
    return st == ST_OK && full ? resolve_parents(replay, err) : st;
}

enum status replay_finish(struct replay *replay, struct error *err)
{
    struct bad_blob bad;
    for (uint64_t at = 0; at < spill_buffer_size(&replay->bad_blobs);
         at += sizeof bad + bad.message_len) {
        if (spill_buffer_read(&replay->bad_blobs, at, &bad, sizeof bad, err) != ST_OK)
            return error_status(err);
        if (admin_erasure(replay->rules.admin, &bad.blob) != NULL)
            continue;
        struct error cause = {.status = ST_INVALID};
        if (spill_buffer_read(&replay->bad_blobs, at + sizeof bad, cause.message, bad.message_len,
                              err) != ST_OK)
            return error_status(err);
        if (bad.is_wrong)
            return error_set(err, ST_INVALID, "%s", cause.message);
        if (replay->missing_blobs++ == 0)
            replay->first_gap = cause;
    }
    return resolve_parents(replay, err);
}

void replay_free(struct replay *replay)
{
    admin_free(replay->rules.admin);
    spill_table_free(replay->runs);
    row_index_free(&replay->rows);
    spill_buffer_free(&replay->ids);
    spill_buffer_free(&replay->bad_blobs);
    table_free(&replay->parents);
    buffer_free(&replay->blob);
}
