#include "log/internal.h"

#include <stdlib.h>

/* Refuses an unknown key early, so that a stranger cannot make us check a thousand signatures.
 * Admission makes the full check later. */
static enum status check_known(struct log *log, const struct commit *commit, struct error *err)
{
    enum status st = ST_OK;
    pthread_mutex_lock(&log->admin_lock);
    if (bytes_is(commit->run, ADMIN_RUN)) {
        /* A former root key may be resending a commit that the log has. */
        if (!admin_was_ever_root(log->admin, commit->signer))
            st = admin_check_signer(log->admin, commit, err);
    } else if (admin_grant(log->admin, commit->signer) == NULL) {
        struct public_key key = commit_signer(commit);
        st = error_set(err, ST_DENIED, "the key %s is not granted", vkey_text(&key).text);
    }
    pthread_mutex_unlock(&log->admin_lock);
    return st;
}

static enum status check_signatures(const struct append *request, struct error *err)
{
    for (size_t i = 0; i < request->count; i++) {
        if (commit_verify(&request->commits[i], err) == ST_OK)
            continue;
        error_prefix(err, "item %zu", i + 1);
        return err->status == ST_INVALID ? error_recast(err, ST_DENIED) : error_status(err);
    }
    return ST_OK;
}

static enum status compress_blobs(struct submission *submission, struct error *err)
{
    const struct table *blobs = &submission->request.blobs;
    submission->frame_spans.value_size = sizeof(struct frame_span);
    for (size_t i = 0; i < blobs->count; i++) {
        const struct append_blob *blob = table_value_at(blobs, i);
        if (blob->blob.len == 0)
            continue;
        struct frame_span *span = table_put(&submission->frame_spans, table_key_at(blobs, i));
        if (span == NULL)
            return error_no_memory(err);
        span->offset = submission->frames.len;
        if (pack_compress(blob->blob, &submission->frames, err) != ST_OK)
            return error_status(err);
        span->length = submission->frames.len - span->offset;
    }
    return ST_OK;
}

bool log_prepare(struct log *log, struct bytes request, struct submission *out)
{
    struct error *err = &out->error;
    out->request_bytes = request.len;
    /* Check this first: a follower may not yet know that the key was granted. */
    return log_check_writer(log, err) == ST_OK &&
           append_parse(request, &out->request, err) == ST_OK &&
           check_known(log, &out->request.commits[0], err) == ST_OK &&
           check_signatures(&out->request, err) == ST_OK && compress_blobs(out, err) == ST_OK;
}

void log_submission_free(struct submission *submission)
{
    append_free(&submission->request);
    buffer_free(&submission->frames);
    table_free(&submission->frame_spans);
    buffer_free(&submission->receipt);
}
