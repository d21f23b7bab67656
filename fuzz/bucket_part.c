#include "bucket/part.h"
#include "fuzz.h"

static enum status copy_blob(void *writer, const struct hash *hash, struct bytes frame,
                             struct error *err)
{
    return part_add_blob(writer, hash, frame, err);
}

static enum status copy_group(void *writer, const struct group *group, struct bytes pack,
                              struct error *err)
{
    (void)pack;
    return part_add_group(writer, group, err);
}

/* Gives the first record a valid checksum, and says which commits it claims to hold. */
static bool mend(struct bytes in, struct buffer *out, uint64_t *begin, struct tree_head *end)
{
    struct segment_header header;
    struct bytes start, payload, skipped;
    struct error err;
    uint64_t length;
    if (segment_header_parse(in, &header, &err) != ST_OK ||
        !bytes_take(&in, SEGMENT_HEADER_BYTES, &start) || !bytes_skip_prefix(&in, "GRUP") ||
        !bytes_take_be(&in, 4, &length) || !bytes_take(&in, (size_t)length, &payload) ||
        !bytes_take(&in, 16, &skipped))
        return false;
    buffer_append(out, start);
    record_encode(&header, out->len, (struct record){RECORD_GROUP, payload}, out);
    buffer_append(out, in);
    if (!bytes_take_be(&payload, 8, begin) || !bytes_take_be(&payload, 4, &length))
        return false;
    end->size = *begin + length;
    return bytes_take_copy(&payload, HASH_BYTES, &end->root);
}

/* What can be read can be copied, and the copy can be read. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct part_visitor visitor = {copy_blob, copy_group, part_writer_create(), 0};
    struct buffer part = {0};
    struct tree_head end;
    struct error err;
    uint64_t begin;
    if (mend(bytes_of(data, size), &part, &begin, &end) &&
        part_read(buffer_view(&part), begin, &end, &visitor, &err) == ST_OK) {
        FUZZ_CHECK(part_finish(visitor.context, &part, &err) == ST_OK);
        FUZZ_CHECK(part_read(buffer_view(&part), begin, &end, &visitor, &err) == ST_OK);
    }
    part_writer_free(visitor.context);
    buffer_free(&part);
    return 0;
}
