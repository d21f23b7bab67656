#include "base/tile.h"
#include "fuzz.h"

/* The input is read as a path, and as an entry bundle. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), rest = in, entry;
    struct buffer again = {0};
    struct tile tile;
    if (tile_parse_path(in, &tile)) {
        FUZZ_CHECK(bytes_is(in, tile_path(&tile).text));
        FUZZ_CHECK(tile.level >= TILE_ENTRIES && tile.width >= 1 && tile.width <= TILE_WIDTH);
        FUZZ_CHECK(tile_width(tile.level, tile.index, UINT64_MAX) <= TILE_WIDTH);
        FUZZ_CHECK(tile_width(tile.level, tile.index, 0) == 0);
    }
    while (tile_take_entry(&rest, &entry))
        tile_append_entry(&again, entry);
    FUZZ_CHECK(bytes_take(&in, again.len, &entry) && bytes_equal(entry, buffer_view(&again)));
    buffer_free(&again);
    return 0;
}
