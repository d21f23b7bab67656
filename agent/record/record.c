#include "record/record.h"

#include "base/append.h"
#include "core/dcbor.h"

#include <assert.h>

static void attach(struct record *record, struct record_blob blob)
{
    assert(record->blob_count < COMMIT_MAX_BLOBS);
    if (blob.content.len > 0)
        record->blobs[record->blob_count++] = blob;
}

void record_attach(struct record *record, const char *name, struct bytes content)
{
    attach(record, (struct record_blob){name, content, false});
}

void record_attach_verbatim(struct record *record, const char *name, struct bytes content)
{
    attach(record, (struct record_blob){name, content, true});
}

static enum status make_blob(const struct record_blob *given, struct masker masker,
                             struct buffer *blobs, struct blob_ref *ref, struct error *err)
{
    struct buffer masked = {0};
    struct buffer blob = {0};
    enum status st = ST_OK;
    if (!given->verbatim)
        st = masker.mask(masker.context, given->content, &masked, err);
    if (st == ST_OK)
        st = blob_make(given->verbatim ? given->content : buffer_view(&masked), &blob, ref, err);
    ref->name = bytes_str(given->name);
    dcbor_put_bytes(blobs, buffer_view(&blob));
    buffer_free(&masked);
    buffer_free(&blob);
    if (st == ST_OK && blobs->len > APPEND_MAX_BYTES - COMMIT_MAX_BYTES)
        st = error_set(err, ST_TOO_BIG, "the blobs of one commit may not exceed 32 MiB");
    return st == ST_OK ? buffer_check(blobs, err) : error_wrap(err, "%s", given->name);
}

enum status record_mask(struct record *record, struct masker masker, struct masked_record *out,
                        struct error *err)
{
    struct buffer plain = {0};
    fields_finish(&record->body, &plain);
    enum status st = buffer_check(&plain, err);
    if (st == ST_OK)
        st = masker_apply(masker, buffer_view(&plain), &out->body, err);
    for (size_t i = 0; st == ST_OK && i < record->blob_count; i++)
        st = make_blob(&record->blobs[i], masker, &out->blobs, &out->refs[i], err);
    buffer_free(&plain);
    return st;
}

void masked_record_free(struct masked_record *masked)
{
    buffer_free(&masked->body);
    buffer_free(&masked->blobs);
}
