#include "record/spool.h"

#include "base/fields.h"
#include "core/dcbor.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "nightlog-spool "
#define VERSION 1
#define VERSION_LINE MAGIC "1\n"
#define NUMBER_BYTES 8

enum frame_type {
    FRAME_HEADER = 'H',
    FRAME_ITEMS = 'C',
    FRAME_DELIVERED = 'D',
};

struct frame {
    uint64_t type;
    struct bytes payload;
    bool intact;
};

static void put_frame(struct buffer *out, enum frame_type type, struct bytes payload)
{
    uint8_t head[1 + NUMBER_BYTES] = {(uint8_t)type};
    store_be(head + 1, NUMBER_BYTES, payload.len);
    const struct bytes parts[] = {bytes_of(head, sizeof head), payload};
    struct hash checksum = hash_parts(parts, COUNT_OF(parts));
    buffer_append(out, parts[0]);
    buffer_append(out, payload);
    buffer_append(out, hash_view(&checksum));
}

/* False if the input ends inside the frame. */
static bool take_frame(struct bytes *in, struct frame *out)
{
    struct bytes rest = *in;
    struct hash stored;
    uint64_t len;
    if (!bytes_take_be(&rest, 1, &out->type) || !bytes_take_be(&rest, NUMBER_BYTES, &len) ||
        len > rest.len || !bytes_take(&rest, (size_t)len, &out->payload))
        return false;
    struct hash checksum = hash_bytes(bytes_before(*in, rest));
    if (!bytes_take_copy(&rest, HASH_BYTES, stored.bytes))
        return false;
    out->intact = hash_equal(&stored, &checksum);
    *in = rest;
    return true;
}

void spool_put_header(struct buffer *out, const char *origin, const uint8_t signer[KEY_BYTES],
                      const struct chain *delivered)
{
    struct fields map = {0};
    struct buffer payload = {0};
    fields_str(&map, "origin", origin);
    fields_bytes(&map, "signer", bytes_of(signer, KEY_BYTES));
    chain_encode(delivered, fields_add(&map, bytes_str("chain")));
    fields_finish(&map, &payload);
    buffer_append_str(out, VERSION_LINE);
    put_frame(out, FRAME_HEADER, buffer_view(&payload));
    out->failed |= payload.failed;
    buffer_free(&payload);
}

void spool_put_items(struct buffer *out, struct bytes items)
{
    put_frame(out, FRAME_ITEMS, items);
}

void spool_put_delivered(struct buffer *out, uint64_t count)
{
    uint8_t payload[NUMBER_BYTES];
    store_be(payload, sizeof payload, count);
    put_frame(out, FRAME_DELIVERED, bytes_of(payload, sizeof payload));
}

enum status spool_take_item(struct bytes *items, struct spool_item *out, struct error *err)
{
    enum status st = commit_take(items, &out->commit, err);
    struct bytes start = *items;
    for (size_t i = 0; st == ST_OK && i < out->commit.blob_count; i++) {
        struct bytes blob;
        st = dcbor_take_string(items, DCBOR_BYTES, &blob, err);
    }
    out->blobs = bytes_before(start, *items);
    return st;
}

static enum status take_version(struct bytes *in, struct error *err)
{
    struct bytes digits;
    uint64_t version;
    if (!bytes_skip_prefix(in, MAGIC) || !bytes_take_until(in, '\n', &digits) ||
        !bytes_to_u64(digits, &version) || version == 0)
        return error_set(err, ST_MALFORMED, "not a spool");
    if (version > VERSION)
        return error_set(err, ST_NEWER, "spool format %" PRIu64 " needs a newer nightlog-agent",
                         version);
    return ST_OK;
}

static enum status read_header(const struct frame *frame, struct spool_contents *out,
                               struct error *err)
{
    struct bytes payload = frame->payload;
    struct bytes map;
    struct bytes chain;
    if (!frame->intact || frame->type != FRAME_HEADER ||
        dcbor_take_value(&payload, DCBOR_MAX_DEPTH, &map, err) != ST_OK ||
        !dcbor_get_text(map, "origin", &out->origin) ||
        !dcbor_get_bytes(map, "signer", &out->signer) || !dcbor_find(map, "chain", &chain) ||
        !chain_decode(chain, &out->chain))
        return error_set(err, ST_MALFORMED, "its header is damaged");
    out->delivered = out->chain.commits;
    return ST_OK;
}

static enum status read_items(struct bytes items, struct spool_contents *out, struct error *err)
{
    buffer_append(&out->pending, items);
    enum status st = buffer_check(&out->pending, err);
    while (st == ST_OK && items.len > 0) {
        struct spool_item item;
        st = spool_take_item(&items, &item, err);
        if (st == ST_OK)
            st = chain_extend(&out->chain, &item.commit, err);
    }
    return st;
}

static enum status read_delivered(struct bytes payload, struct spool_contents *out,
                                  struct error *err)
{
    uint64_t count;
    if (!bytes_take_be(&payload, NUMBER_BYTES, &count) || count > out->chain.commits)
        return error_set(err, ST_MALFORMED, "more is marked as delivered than was written");
    struct bytes rest = buffer_view(&out->pending);
    for (; out->delivered < count; out->delivered++) {
        struct spool_item item;
        if (spool_take_item(&rest, &item, err) != ST_OK)
            return error_status(err);
    }
    if (rest.len > 0)
        memmove(out->pending.ptr, rest.ptr, rest.len);
    out->pending.len = rest.len;
    return ST_OK;
}

/* A delivery is marked only after a sync, so what precedes such a mark was not torn by a crash. */
static enum status check_tail(struct bytes rest, size_t offset, struct error *err)
{
    struct frame frame;
    while (take_frame(&rest, &frame))
        if (frame.intact && frame.type == FRAME_DELIVERED)
            return error_set(err, ST_MALFORMED, "damaged at offset %zu", offset);
    return ST_OK;
}

static bool is_unwritten(struct bytes in)
{
    size_t len = in.len < strlen(VERSION_LINE) ? in.len : strlen(VERSION_LINE);
    return bytes_all_zero(bytes_of(in.ptr, len)) || bytes_equal(in, bytes_of(VERSION_LINE, len));
}

enum status spool_parse(struct bytes in, struct spool_contents *out, struct error *err)
{
    *out = (struct spool_contents){0};
    if (is_unwritten(in))
        return check_tail(in, 0, err);
    struct bytes rest = in;
    struct frame frame;
    enum status st = take_version(&rest, err);
    if (st != ST_OK || !take_frame(&rest, &frame))
        return st;
    st = read_header(&frame, out, err);
    while (st == ST_OK) {
        out->whole_bytes = in.len - rest.len;
        if (!take_frame(&rest, &frame))
            break;
        if (!frame.intact)
            return check_tail(rest, out->whole_bytes, err);
        if (frame.type == FRAME_ITEMS)
            st = read_items(frame.payload, out, err);
        else if (frame.type == FRAME_DELIVERED)
            st = read_delivered(frame.payload, out, err);
        else
            st = error_set(err, ST_MALFORMED, "unknown record at offset %zu", out->whole_bytes);
    }
    return st;
}
