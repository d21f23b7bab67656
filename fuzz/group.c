#include "base/group.h"
#include "fuzz.h"

static void check_round_trip(const struct group *group)
{
    struct group_writer *writer = group_writer_create();
    struct group_reader *reader = group_reader_create();
    struct buffer payload = {0};
    struct group again;
    struct error err;
    FUZZ_CHECK(writer != NULL && reader != NULL);
    FUZZ_CHECK(group_write(writer, group, &payload, &err) == ST_OK);
    FUZZ_CHECK(group_read(reader, buffer_view(&payload), 0, &again, &err) == ST_OK);
    FUZZ_CHECK(again.count == group->count && again.tree.size == group->tree.size);
    for (size_t i = 0; i < group->count; i++) {
        FUZZ_CHECK(bytes_equal(again.entries[i].entry, group->entries[i].entry));
        FUZZ_CHECK(bytes_equal(again.entries[i].locations, group->entries[i].locations));
    }
    buffer_free(&payload);
    group_writer_free(writer);
    group_reader_free(reader);
}

/* The input is read as a group's payload, and as a stored blob. Both are zstd within limits. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct group_reader *reader = group_reader_create();
    struct buffer blob = {0};
    struct group group;
    struct error err;
    FUZZ_CHECK(reader != NULL);
    for (uint64_t from = 0; from <= TILE_WIDTH; from += TILE_WIDTH) {
        if (group_read(reader, bytes_of(data, size), from, &group, &err) == ST_OK)
            check_round_trip(&group);
    }
    if (pack_expand(bytes_of(data, size), &blob, &err) == ST_OK)
        FUZZ_CHECK(blob.len >= BLOB_SALT_BYTES && blob.len <= BLOB_MAX_BYTES);
    buffer_free(&blob);
    group_reader_free(reader);
    return 0;
}
