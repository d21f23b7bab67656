#include "base/append.h"

#include "core/dcbor.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_byte_string(struct bytes in)
{
    return in.ptr[0] >> 5 == 2;
}

static bool follows(const struct commit *commit, const struct commit *previous)
{
    if (!bytes_equal(commit->run, previous->run) || commit->seq != previous->seq + 1 ||
        commit->parent_count == 0)
        return false;
    struct hash parent = commit_parent(commit, 0);
    return hash_equal(&parent, &previous->id);
}

static enum status expect_blobs(const struct commit *commit, struct table *blobs, struct error *err)
{
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    size_t count = commit_blobs(commit, refs);
    for (size_t i = 0; i < count; i++) {
        if (refs[i].length > BLOB_MAX_CONTENT_BYTES)
            return error_set(err, ST_TOO_BIG, "the blob \"%.*s\" is over the limit of 8 MiB",
                             BYTES_ARG(refs[i].name));
        size_t known = blobs->count;
        struct append_blob *blob = table_put(blobs, &refs[i].hash);
        if (blob == NULL)
            return error_no_memory(err);
        if (blobs->count == known && blob->length != refs[i].length)
            return error_set(err, ST_MALFORMED, "the blob sha256:%s is named with two lengths",
                             hash_hex(&refs[i].hash).text);
        blob->length = refs[i].length;
    }
    return ST_OK;
}

static enum status take_commit(struct bytes *in, struct append *out, struct error *err)
{
    if (out->count == APPEND_MAX_COMMITS)
        return error_set(err, ST_TOO_BIG, "a request holds at most %d commits", APPEND_MAX_COMMITS);
    if ((out->count & (out->count - 1)) == 0) { /* Doubles at each power of two. */
        struct commit *grown = realloc(out->commits, (2 * out->count + 1) * sizeof *grown);
        if (grown == NULL)
            return error_no_memory(err);
        out->commits = grown;
    }
    struct commit *commit = &out->commits[out->count];
    enum status st = commit_take(in, commit, err);
    if (st != ST_OK)
        return st;
    if (out->count > 0 && !follows(commit, commit - 1))
        return error_set(err, ST_MALFORMED,
                         "the commits must be consecutive ones of one run, each with the one "
                         "before as its first parent");
    out->count++;
    return expect_blobs(commit, &out->blobs, err);
}

static enum status take_blob(struct bytes *in, struct append *out, struct error *err)
{
    struct bytes blob;
    if (dcbor_take_string(in, DCBOR_BYTES, &blob, err) != ST_OK)
        return error_wrap(err, "only blobs may follow the first blob");
    if (blob.len > BLOB_MAX_BYTES)
        return error_set(err, ST_TOO_BIG, "the blob is over the limit of 8 MiB");
    struct hash hash = blob_hash(blob);
    struct append_blob *named = table_find(&out->blobs, &hash);
    const char *fault = NULL;
    if (named == NULL)
        fault = "is named by no commit of the request";
    else if (named->blob.len > 0)
        fault = "is sent twice";
    else if (blob.len != BLOB_SALT_BYTES + named->length)
        fault = "does not have the length that its commit states";
    if (fault != NULL)
        return error_set(err, ST_MALFORMED, "the blob sha256:%s %s", hash_hex(&hash).text, fault);
    named->blob = blob;
    return ST_OK;
}

enum status append_parse(struct bytes in, struct append *out, struct error *err)
{
    *out = (struct append){.blobs = {.value_size = sizeof(struct append_blob)}};
    if (in.len > APPEND_MAX_BYTES)
        return error_set(err, ST_TOO_BIG, "the request is over the limit of 32 MiB");
    if (in.len == 0 || is_byte_string(in))
        return error_set(err, ST_MALFORMED, "the request does not begin with a commit");
    size_t item = 1;
    for (; in.len > 0 && !is_byte_string(in); item++) {
        if (take_commit(&in, out, err) != ST_OK)
            return error_wrap(err, "item %zu", item);
    }
    for (; in.len > 0; item++) {
        if (take_blob(&in, out, err) != ST_OK)
            return error_wrap(err, "item %zu", item);
    }
    return ST_OK;
}

void append_free(struct append *append)
{
    free(append->commits);
    table_free(&append->blobs);
    append->commits = NULL;
    append->count = 0;
}
