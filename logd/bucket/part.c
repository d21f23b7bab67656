#include "bucket/part.h"

#include "base/tile.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#define JOINED_COMMITS 4096
#define JOINED_BYTES (2 * 1024 * 1024)

struct part_writer {
    struct group_writer *groups;
    struct segment_header header;
    struct buffer segment, pack;
    struct table blobs;    /* Hash => struct blob_location. */
    struct group pending;  /* Not yet in the segment. */
    struct buffer entries; /* Of that, as in an entry bundle. */
};

struct part_writer *part_writer_create(void)
{
    struct part_writer *writer = calloc(1, sizeof *writer);
    if (writer == NULL || (writer->groups = group_writer_create()) == NULL) {
        free(writer);
        return NULL;
    }
    writer->blobs.value_size = sizeof(struct blob_location);
    return writer;
}

void part_writer_clear(struct part_writer *writer)
{
    group_writer_restart(writer->groups);
    buffer_free(&writer->segment);
    buffer_free(&writer->pack);
    buffer_free(&writer->entries);
    table_free(&writer->blobs);
    writer->pending.count = 0;
}

void part_writer_free(struct part_writer *writer)
{
    if (writer == NULL)
        return;
    part_writer_clear(writer);
    group_writer_free(writer->groups);
    free(writer);
}

size_t part_writer_bytes(const struct part_writer *writer)
{
    return writer->segment.len + writer->pack.len + writer->entries.len;
}

static struct pack_position pack_end(struct part_writer *writer)
{
    if (writer->pack.len == 0)
        pack_header_encode(&writer->pack);
    return (struct pack_position){0, (uint32_t)writer->pack.len};
}

enum status part_add_blob(struct part_writer *writer, const struct hash *hash, struct bytes frame,
                          struct error *err)
{
    struct blob_location *location = table_put(&writer->blobs, hash);
    if (location == NULL)
        return error_no_memory(err);
    if (location->length == 0) {
        *location = (struct blob_location){pack_end(writer), (uint32_t)frame.len};
        buffer_append(&writer->pack, frame);
    }
    return buffer_check(&writer->pack, err);
}

/* Fills in the pending group's entries, whose locations then lie in `locations`. */
static enum status locate_blobs(const struct part_writer *writer, struct group_entry *entries,
                                struct buffer *locations, struct error *err)
{
    static const struct blob_location elsewhere;
    struct bytes rest = buffer_view(&writer->entries);
    for (size_t i = 0; tile_take_entry(&rest, &entries[i].entry); i++) {
        struct blob_ref refs[COMMIT_MAX_BLOBS];
        struct commit commit;
        if (commit_parse(entries[i].entry, &commit, err) != ST_OK)
            return error_status(err);
        size_t count = commit_blobs(&commit, refs);
        for (size_t j = 0; j < count; j++) {
            const struct blob_location *location = table_find(&writer->blobs, &refs[j].hash);
            blob_location_encode(location != NULL ? location : &elsewhere, locations);
        }
        entries[i].locations.len = count * BLOB_LOCATION_BYTES;
    }
    rest = buffer_view(locations);
    for (size_t i = 0; i < writer->pending.count; i++) {
        if (!bytes_take(&rest, entries[i].locations.len, &entries[i].locations))
            return error_no_memory(err);
    }
    return ST_OK;
}

static enum status write_pending(struct part_writer *writer, struct error *err)
{
    struct buffer locations = {0}, payload = {0};
    struct group_entry *entries = calloc(writer->pending.count + 1, sizeof *entries);
    if (entries == NULL)
        return error_no_memory(err);
    writer->pending.entries = entries;
    writer->pending.blob_end = pack_end(writer);
    enum status st = locate_blobs(writer, entries, &locations, err);
    if (st == ST_OK)
        st = group_write(writer->groups, &writer->pending, &payload, err);
    if (st == ST_OK)
        record_encode(&writer->header, writer->segment.len,
                      (struct record){RECORD_GROUP, buffer_view(&payload)}, &writer->segment);
    writer->pending = (struct group){0};
    buffer_clear(&writer->entries);
    buffer_free(&locations);
    buffer_free(&payload);
    free(entries);
    return st;
}

enum status part_add_group(struct part_writer *writer, const struct group *group, struct error *err)
{
    struct group *pending = &writer->pending;
    size_t bytes = writer->entries.len;
    for (size_t i = 0; i < group->count; i++)
        bytes += group->entries[i].entry.len;
    if (writer->segment.len == 0) {
        writer->header.first_index = group->first_index;
        randombytes_buf(writer->header.salt, sizeof writer->header.salt);
        segment_header_encode(&writer->header, &writer->segment);
    }
    if (pending->count > 0 &&
        (pending->count + group->count > JOINED_COMMITS || bytes > JOINED_BYTES) &&
        write_pending(writer, err) != ST_OK)
        return error_status(err);
    if (pending->count == 0)
        pending->first_index = group->first_index;
    pending->count += group->count;
    pending->tree = group->tree;
    for (size_t i = 0; i < group->count; i++)
        tile_append_entry(&writer->entries, group->entries[i].entry);
    return buffer_check(&writer->entries, err);
}

enum status part_finish(struct part_writer *writer, struct buffer *out, struct error *err)
{
    enum status st = write_pending(writer, err);
    buffer_free(out);
    *out = writer->segment;
    writer->segment = (struct buffer){0};
    buffer_append(out, buffer_view(&writer->pack));
    out->failed |= writer->pack.failed;
    part_writer_clear(writer);
    return st == ST_OK ? buffer_check(out, err) : st;
}

struct reading {
    struct bytes whole, rest, pack;
    struct segment_header header;
    const struct part_visitor *visitor;
    struct buffer blob;
};

static bool take_record(struct reading *reading, struct bytes *payload)
{
    struct record record;
    struct bytes taken;
    uint64_t offset = bytes_before(reading->whole, reading->rest).len;
    if (!record_parse(&reading->header, offset, reading->rest, &record) ||
        record.type != RECORD_GROUP)
        return false;
    *payload = record.payload;
    return bytes_take(&reading->rest, record_length(reading->rest), &taken);
}

/* Finds the pack, by way of the fixed fields that each group begins with. */
static enum status locate_pack(struct reading *reading, uint64_t size, const struct tree_head *end,
                               struct error *err)
{
    struct bytes records = reading->rest, payload;
    struct hash root = {{0}};
    for (uint64_t first, count; take_record(reading, &payload); size += count) {
        if (!bytes_take_be(&payload, 8, &first) || first != size ||
            !bytes_take_be(&payload, 4, &count) || !bytes_take_copy(&payload, HASH_BYTES, &root))
            return error_set(err, ST_INVALID, "it has no group that begins at index %" PRIu64,
                             size);
    }
    if (size != end->size || !hash_equal(&root, &end->root))
        return error_set(err, ST_INVALID, "its whole records do not end with the tree of its name");
    reading->pack = reading->rest;
    reading->rest = records;
    return pack_header_check(reading->pack, err);
}

static enum status visit_blobs(struct reading *reading, const struct group_entry *entry,
                               struct error *err)
{
    const struct part_visitor *visitor = reading->visitor;
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    struct commit commit;
    if (commit_parse(entry->entry, &commit, err) != ST_OK)
        return error_recast(err, ST_INVALID);
    for (size_t i = 0, count = commit_blobs(&commit, refs); i < count; i++) {
        struct blob_location location;
        struct bytes frame;
        if (!group_entry_location(entry, i, &location))
            return error_set(err, ST_INVALID, "a blob has no location");
        if (location.length == 0)
            continue;
        buffer_clear(&reading->blob);
        if (!pack_frame_at(reading->pack, &location, &frame) ||
            pack_expand(frame, &reading->blob, err) != ST_OK ||
            blob_check(buffer_view(&reading->blob), &refs[i], NULL, err) != ST_OK)
            return error_set(err, ST_INVALID, "the blob sha256:%s is damaged",
                             hash_hex(&refs[i].hash).text);
        if (visitor->blob != NULL &&
            visitor->blob(visitor->context, &refs[i].hash, frame, err) != ST_OK)
            return error_status(err);
    }
    return ST_OK;
}

enum status part_read(struct bytes in, uint64_t begin, const struct tree_head *end,
                      const struct part_visitor *visitor, struct error *err)
{
    struct reading reading = {.whole = in, .rest = in, .visitor = visitor};
    struct bytes payload;
    if (segment_header_parse(in, &reading.header, err) != ST_OK ||
        !bytes_take(&reading.rest, SEGMENT_HEADER_BYTES, &payload) ||
        locate_pack(&reading, begin, end, err) != ST_OK)
        return error_status(err);
    struct group_reader *reader = group_reader_create();
    enum status st = reader != NULL ? ST_OK : error_no_memory(err);
    while (st == ST_OK && take_record(&reading, &payload)) {
        struct group group;
        st = group_read(reader, payload, 0, &group, err);
        if (st != ST_OK || group.tree.size <= visitor->from)
            continue;
        for (size_t i = 0; st == ST_OK && i < group.count; i++)
            st = visit_blobs(&reading, &group.entries[i], err);
        if (st == ST_OK)
            st = visitor->group(visitor->context, &group, reading.pack, err);
    }
    group_reader_free(reader);
    buffer_free(&reading.blob);
    return st;
}
