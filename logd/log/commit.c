/* One group, in the order that makes the log safe: stage, write and sync, and only then sign. */
#include "base/clock.h"
#include "core/names.h"
#include "log/internal.h"

#include <stdlib.h>

_Static_assert(LOG_GROUP_COMMITS + APPEND_MAX_COMMITS <= GROUP_MAX_ENTRIES, "a group fits");
_Static_assert(LOG_GROUP_BYTES + APPEND_MAX_BYTES + 1024 * 1024 <= GROUP_MAX_RAW_BYTES, "and so");

static void abandon(struct log *log, const struct error *why)
{
    if (log->staging_to != NULL)
        log->staging_to->abandon(log->staging_to->context, why, log->tree.size);
    store_abandon(log->store);
    index_discard(log->index);
    pthread_mutex_lock(&log->admin_lock);
    admin_rewind(log->admin, log->tree.size);
    pthread_mutex_unlock(&log->admin_lock);
}

static enum status write_group(struct log *log, struct group *group, struct place *place,
                               struct error *err)
{
    struct bytes rest = buffer_view(&log->locations);
    for (size_t i = 0; i < log->entry_count; i++) {
        if (!bytes_take(&rest, log->entries[i].locations.len, &log->entries[i].locations))
            return error_no_memory(err);
    }
    *group = (struct group){.first_index = log->tree.size,
                            .tree = index_staged_tree(log->index),
                            .entries = log->entries,
                            .count = log->entry_count};
    if (log->staging_to != NULL &&
        log->staging_to->add_group(log->staging_to->context, group, err) != ST_OK)
        return error_status(err);
    return store_add_group(log->store, group, place, err);
}

/* Under one lock, so that whoever sees a commit in a list then gets a checkpoint that covers it. */
static void publish(struct log *log, const struct group *group, struct place place,
                    struct buffer *note)
{
    pthread_mutex_lock(&log->lock);
    index_publish(log->index, place);
    struct buffer previous = log->note;
    log->note = *note;
    *note = previous;
    log->tree = group->tree;
    log->status.groups++;
    log->status.commits += group->count;
    log->status.root = *admin_root_key(log->admin);
    pthread_mutex_unlock(&log->lock);
    log->last_commit_ms = clock_steady_ms();
}

enum status commit_begin(struct log *log, const struct shared_store *shared, struct error *err)
{
    log->entry_count = 0;
    log->staging_to = shared;
    buffer_clear(&log->locations);
    enum status st = log_check_running(log, err);
    if (st == ST_OK && shared != NULL)
        st = log_check_writer(log, err);
    return st == ST_OK ? index_flush(log->index, INDEX_FLUSH_IF_LARGE, err) : st;
}

enum status commit_end(struct log *log, enum status st, struct error *err)
{
    struct group group = {0};
    struct place place = {0};
    struct buffer note = {0};
    if (st == ST_OK && log->entry_count == 0)
        return ST_OK;
    if (st == ST_OK)
        st = write_group(log, &group, &place, err);
    if (st != ST_OK) {
        abandon(log, err);
        return st;
    }
    st = log_sign(log, &group.tree, &note, err);
    if (st == ST_OK) {
        publish(log, &group, place, &note);
        log_set_trouble(log, NULL);
    } else { /* The group is on the disk but cannot be published. Halt: recovery will find it. */
        abandon(log, err);
        log_halt(log, err);
    }
    buffer_free(&note);
    return st;
}

static enum status commit_group(struct log *log, struct submission *first, struct error *err)
{
    enum status st = commit_begin(log, log->config.shared, err);
    for (struct submission *at = first; st == ST_OK && at != NULL; at = at->next)
        st = stage_submission(log, at, err);
    return commit_end(log, st, err);
}

static enum status erase_everywhere(struct log *log, struct error *err)
{
    const struct shared_store *shared = log->config.shared;
    enum status st = log_carry_out_erasures(log, err);
    return st == ST_OK && shared != NULL ? shared->erase(shared->context, log, err) : st;
}

static bool erases(const struct submission *submission)
{
    bool found = false;
    for (size_t i = 0; i < submission->request.count; i++)
        found |= bytes_is(submission->request.commits[i].kind, ADMIN_KIND_ERASE);
    return found && bytes_is(submission->request.commits[0].run, ADMIN_RUN);
}

static enum status answer(struct log *log, struct submission *first, struct error *err)
{
    struct log_view view = {log, log->index, log->tree};
    for (struct submission *at = first; at != NULL; at = at->next) {
        /* A receipt for an erasure says that the content is gone. */
        if (at->error.status != ST_OK || (erases(at) && erase_everywhere(log, &at->error) != ST_OK))
            continue;
        buffer_clear(&at->receipt);
        enum status st = view_receipt(&view, at->last_index, log->tree.size,
                                      buffer_view(&log->note), &at->receipt, err);
        if (st != ST_OK)
            return st;
        at->error.status = ST_OK;
    }
    return index_damage(log->index, err) ? error_status(err) : ST_OK;
}

static enum status commit_and_answer(struct log *log, struct submission *first, struct error *err)
{
    enum status st = log_repair_index(log, err);
    if (st == ST_OK)
        st = commit_group(log, first, err);
    return st == ST_OK ? answer(log, first, err) : st;
}

/* A request whose commits are all in the log already gets its receipt, even if its group failed. */
static bool answer_if_known(struct log *log, struct submission *submission)
{
    const struct append *request = &submission->request;
    struct log_view view = {log, log->index, log->tree};
    struct error ignored;
    buffer_clear(&submission->receipt);
    return log->index != NULL && !erases(submission) &&
           index_find_commit(log->index, INDEX_PUBLISHED, &request->commits[request->count - 1].id,
                             &submission->last_index, &ignored) == ST_OK &&
           view_receipt(&view, submission->last_index, log->tree.size, buffer_view(&log->note),
                        &submission->receipt, &ignored) == ST_OK;
}

void log_commit(struct log *log, struct submission *first)
{
    struct error err;
    enum status st = commit_and_answer(log, first, &err);
    /* Try once more if the index was damaged. Commits that the first try stored are recognised, not
     * stored twice. */
    if (st != ST_OK && log->index != NULL && index_damage(log->index, NULL))
        st = commit_and_answer(log, first, &err);
    if (st == ST_OK)
        return;
    if (st == ST_INVALID)
        error_recast(&err, ST_UNAVAILABLE);
    struct error standing_by;
    if (err.status != ST_UNAVAILABLE || log_check_writer(log, &standing_by) == ST_OK)
        log_set_trouble(log, &err);
    for (struct submission *at = first; at != NULL; at = at->next) {
        at->error = err;
        if (answer_if_known(log, at))
            at->error.status = ST_OK;
    }
}
