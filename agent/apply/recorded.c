/* Joins a run's `patch` commits into the diff. */
#include "apply/verified.h"

#include "core/bundle.h"
#include "core/dcbor.h"

#include <stdio.h>

struct reader {
    struct verified_patch *patch;
    int64_t part; /* The last one read. */
    int64_t parts;
    int64_t bytes; /* What the first part says that they add up to, or -1. */
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    struct bundle_item blobs[COMMIT_MAX_BLOBS];
    size_t blob_count;
};

/* ST_NOT_FOUND if the commit names no such blob. */
static enum status append_blob(const struct reader *reader, const char *name, struct buffer *out,
                               struct error *err)
{
    for (size_t i = 0; i < reader->blob_count; i++) {
        if (!bytes_is(reader->refs[i].name, name))
            continue;
        if (reader->blobs[i].type != BUNDLE_BLOB)
            return error_set(err, ST_GONE, "its patch was erased from the log");
        struct bytes content;
        enum status st = blob_check(reader->blobs[i].data, &reader->refs[i], &content, err);
        if (st != ST_OK)
            return st;
        buffer_append(out, content);
        return buffer_check(out, err);
    }
    return ST_NOT_FOUND;
}

/* An agent that died between two parts is followed by one that starts again. */
static enum status start_patch(struct reader *reader, struct bytes body, struct error *err)
{
    struct verified_patch *patch = reader->patch;
    buffer_clear(&patch->diff);
    buffer_clear(&patch->files);
    reader->part = 0;
    reader->parts = 1;
    reader->bytes = -1;
    dcbor_get_int(body, "parts", &reader->parts);
    dcbor_get_int(body, "bytes", &reader->bytes);
    struct bytes hash;
    patch->withheld = dcbor_find(body, "withheld", &hash);
    if (patch->withheld && !(dcbor_get_bytes(body, "withheld", &hash) &&
                             bytes_take_copy(&hash, HASH_BYTES, patch->withheld_hash.bytes)))
        return error_set(err, ST_MALFORMED, "its patch is withheld, but has no hash");
    return ST_OK;
}

static enum status read_part(struct reader *reader, const struct commit *commit, struct error *err)
{
    int64_t part = 1;
    dcbor_get_int(commit->body, "part", &part);
    enum status st = part == 1 ? start_patch(reader, commit->body, err) : ST_OK;
    if (st == ST_OK && part != ++reader->part)
        st = error_set(err, ST_MALFORMED, "the parts of its patch are out of order");
    if (st != ST_OK)
        return st;
    st = append_blob(reader, "files", &reader->patch->files, err);
    if (st == ST_NOT_FOUND || st == ST_GONE)
        st = ST_OK;
    for (unsigned i = 0; st == ST_OK; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, i == 0 ? "patch" : "patch.%02u", i);
        st = append_blob(reader, name, &reader->patch->diff, err);
    }
    return st == ST_NOT_FOUND ? ST_OK : st;
}

static enum status read_commit(struct reader *reader, struct bytes entry, struct bytes *bundle,
                               struct error *err)
{
    struct commit commit;
    enum status st = commit_parse(entry, &commit, err);
    if (st != ST_OK)
        return st;
    reader->blob_count = commit_blobs(&commit, reader->refs);
    for (size_t i = 0; st == ST_OK && i < reader->blob_count; i++)
        st = bundle_item_take(bundle, &reader->blobs[i], err);
    if (st != ST_OK || bytes_is(commit.run, "admin"))
        return st;
    if (!bytes_to_string(commit.run, reader->patch->run, sizeof reader->patch->run))
        return error_set(err, ST_MALFORMED, "the run's name is too long");
    return bytes_is(commit.kind, "patch") ? read_part(reader, &commit, err) : ST_OK;
}

enum status verified_patch_read(struct bytes bundle, struct verified_patch *out, struct error *err)
{
    struct reader reader = {.patch = out, .bytes = -1};
    struct bundle_item item = {.type = BUNDLE_ANCHOR};
    enum status st = bundle_header_take(&bundle, err);
    while (st == ST_OK && item.type != BUNDLE_END) {
        st = bundle_item_take(&bundle, &item, err);
        if (st == ST_OK && item.type == BUNDLE_COMMIT)
            st = read_commit(&reader, item.data, &bundle, err);
    }
    bool has_length = out->withheld || reader.bytes < 0 || (size_t)reader.bytes == out->diff.len;
    if (st == ST_OK && (reader.part != reader.parts || !has_length))
        st = error_set(err, ST_MALFORMED, "a part of its patch is missing");
    return st;
}

void verified_patch_free(struct verified_patch *patch)
{
    buffer_free(&patch->diff);
    buffer_free(&patch->files);
}
