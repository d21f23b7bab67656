#include "core/bundle_source.h"

#include "core/bundle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The window is refilled before each item, so it always holds a whole one. */
#define WINDOW_BYTES (2 * BUNDLE_MAX_ITEM_BYTES)

struct bundle_source {
    struct source source;
    struct byte_stream stream;
    bool ended;
    uint8_t *window;
    struct bytes rest; /* The unread part of the window. */
    uint64_t bytes_read;
    struct bundle_item anchor, commit, blob;
    struct buffer entry_copy;
    struct source_entry entry;
};

static enum status refill(struct bundle_source *self, struct error *err)
{
    if (self->rest.len >= BUNDLE_MAX_ITEM_BYTES || self->ended)
        return ST_OK;
    if (self->rest.len > 0)
        memmove(self->window, self->rest.ptr, self->rest.len);
    size_t room = WINDOW_BYTES - self->rest.len, got = 0;
    enum status st =
        self->stream.read(self->stream.context, self->window + self->rest.len, room, &got, err);
    self->ended = got < room;
    self->rest = bytes_of(self->window, self->rest.len + got);
    self->bytes_read += got;
    return st;
}

/* `allowed` has a bit for each type that may come here. */
static enum status take(struct bundle_source *self, unsigned allowed, const char *expected,
                        struct bundle_item *out, struct error *err)
{
    enum status st = refill(self, err);
    if (st != ST_OK)
        return st;
    uint64_t offset = self->bytes_read - self->rest.len;
    st = bundle_item_take(&self->rest, out, err);
    if (st == ST_OK && (allowed >> out->type) % 2 == 0)
        st = error_set(err, ST_MALFORMED, "expected %s", expected);
    return st == ST_OK ? ST_OK : error_wrap(err, "%s, offset %" PRIu64, self->stream.name, offset);
}

static enum status next(struct source *source, const struct source_entry **out, struct error *err)
{
    struct bundle_source *self = (struct bundle_source *)source;
    struct bundle_item *item = &self->commit;
    *out = NULL;
    enum status st = take(self, 1U << BUNDLE_COMMIT | 1U << BUNDLE_END, "a commit", item, err);
    if (st != ST_OK)
        return st;
    if (item->type == BUNDLE_END && self->rest.len > 0)
        return error_set(err, ST_MALFORMED, "%s: bytes follow the bundle's end", self->stream.name);
    if (item->type == BUNDLE_END)
        return ST_OK;
    buffer_clear(&self->entry_copy); /* Reading its blobs moves the window. */
    buffer_append(&self->entry_copy, item->data);
    self->entry = (struct source_entry){buffer_view(&self->entry_copy), item->has_proof,
                                        item->position, item->has_proof};
    *out = &self->entry;
    return buffer_check(&self->entry_copy, err);
}

static enum status prove(struct source *source, struct merkle_proof *out, struct error *err)
{
    (void)err;
    *out = ((struct bundle_source *)source)->commit.proof;
    return ST_OK;
}

static enum status blob(struct source *source, size_t i, const struct hash *hash, struct bytes *out,
                        struct error *err)
{
    struct bundle_source *self = (struct bundle_source *)source;
    (void)i;
    (void)hash;
    enum status st =
        take(self, 1U << BUNDLE_BLOB | 1U << BUNDLE_NO_BLOB, "a blob or null", &self->blob, err);
    if (st != ST_OK || out == NULL)
        return st;
    *out = self->blob.data;
    return self->blob.type == BUNDLE_BLOB ? ST_OK : error_set(err, ST_NOT_FOUND, "it is left out");
}

static enum status prove_consistency(struct source *source, const struct tree_head *other,
                                     struct merkle_proof *out, struct error *err)
{
    const struct bundle_item *anchor = &((struct bundle_source *)source)->anchor;
    if (!anchor->has_proof || anchor->position != other->size)
        return error_set(err, ST_USAGE,
                         "the bundle holds no consistency proof for size %" PRIu64
                         ": have it exported with the same --since",
                         other->size);
    *out = anchor->proof;
    return ST_OK;
}

static void close_source(struct source *source)
{
    struct bundle_source *self = (struct bundle_source *)source;
    self->stream.close(self->stream.context);
    buffer_free(&self->entry_copy);
    free(self->window);
    free(self);
}

enum status bundle_source_open(struct byte_stream stream, struct source **out, struct error *err)
{
    struct bundle_source *self = calloc(1, sizeof *self);
    *out = NULL;
    if (self == NULL) {
        stream.close(stream.context);
        return error_no_memory(err);
    }
    self->source = (struct source){{0}, next, prove, blob, prove_consistency, close_source};
    *out = &self->source;
    self->stream = stream;
    self->window = malloc(WINDOW_BYTES);
    if (self->window == NULL)
        return error_no_memory(err);
    if (refill(self, err) != ST_OK)
        return error_status(err);
    if (bundle_header_take(&self->rest, err) != ST_OK)
        return error_wrap(err, "%s", stream.name);
    if (take(self, 1U << BUNDLE_ANCHOR, "the checkpoint", &self->anchor, err) != ST_OK)
        return error_status(err);
    buffer_append(&self->source.checkpoint, self->anchor.data);
    return buffer_check(&self->source.checkpoint, err);
}
