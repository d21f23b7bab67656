/* Taking in a group that another daemon has put in the shared store. */
#include "log/internal.h"

#include <inttypes.h>

static enum status stage_adopted(struct log *log, const struct group_entry *entry,
                                 struct bytes pack, struct error *err)
{
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    struct bytes frames[COMMIT_MAX_BLOBS] = {{0}};
    struct commit commit;
    enum status st = commit_parse(entry->entry, &commit, err);
    if (st == ST_OK && bytes_is(commit.run, ADMIN_RUN)) {
        pthread_mutex_lock(&log->admin_lock);
        st = replay_admin_commit(log, log->admin, &commit, index_staged_size(log->index), err);
        pthread_mutex_unlock(&log->admin_lock);
    }
    if (st != ST_OK)
        return st;
    size_t count = commit_blobs(&commit, refs);
    for (size_t i = 0; i < count; i++) {
        struct blob_location location;
        if (!group_entry_location(entry, i, &location) ||
            !pack_frame_at(pack, &location, &frames[i]))
            return error_set(err, ST_INVALID, "a blob has no location");
    }
    return stage_commit(log, &commit, refs, frames, count, err);
}

static enum status stage_group(struct log *log, const struct group *group, struct bytes pack,
                               struct error *err)
{
    uint64_t size = log->tree.size;
    if (size < group->first_index || size >= group->tree.size)
        return error_set(err, ST_INVALID, "its group does not hold index %" PRIu64, size);
    for (uint64_t index = size; index < group->tree.size; index++) {
        if (stage_adopted(log, &group->entries[index - group->first_index], pack, err) != ST_OK)
            return error_wrap(err, "entry %" PRIu64, index);
    }
    struct tree_head staged = index_staged_tree(log->index);
    if (!hash_equal(&staged.root, &group->tree.root))
        return error_set(err, ST_INVALID,
                         "its tree of size %" PRIu64 " does not extend the %" PRIu64
                         " commits in %s",
                         staged.size, size, log->config.store.folder);
    return ST_OK;
}

enum status log_adopt(struct log *log, const struct group *group, struct bytes pack,
                      struct error *err)
{
    bool is_first = log->tree.size == 0;
    if (log_repair_index(log, err) != ST_OK)
        return error_status(err);
    enum status st = commit_begin(log, NULL, err);
    if (st == ST_OK)
        st = stage_group(log, group, pack, err);
    st = commit_end(log, st, err);
    /* A cache with no `head` file would be discarded at the next start. */
    if (st == ST_OK && is_first)
        st = store_write_head(log->store, err);
    if (st != ST_OK && store_failure(log->store) != NULL)
        log_set_trouble(log, err);
    return st == ST_OK ? log_carry_out_erasures(log, err) : st;
}

struct tree_head log_tree(const struct log *log)
{
    return log->tree;
}

const struct admin *log_admin(const struct log *log)
{
    return log->admin;
}
