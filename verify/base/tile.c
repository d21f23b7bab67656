#include "base/tile.h"

#include <stdio.h>
#include <string.h>

struct tile_path tile_path(const struct tile *tile)
{
    struct tile_path out;
    size_t size = sizeof out.text;
    size_t len =
        (size_t)(tile->level == TILE_ENTRIES ? snprintf(out.text, size, "/tile/entries")
                                             : snprintf(out.text, size, "/tile/%d", tile->level));
    uint64_t scale = 1;
    while (tile->index / scale >= 1000)
        scale *= 1000;
    for (; scale > 0; scale /= 1000)
        len += (size_t)snprintf(out.text + len, size - len, scale > 1 ? "/x%03u" : "/%03u",
                                (unsigned)(tile->index / scale % 1000));
    if (tile->width < TILE_WIDTH)
        snprintf(out.text + len, size - len, ".p/%u", tile->width);
    return out;
}

/* Reads loosely, then demands that writing the result gives the input back. */
bool tile_parse_path(struct bytes path, struct tile *out)
{
    struct bytes rest = path, part, digits;
    uint64_t level = 0, width = TILE_WIDTH, index = 0;
    if (!bytes_skip_prefix(&rest, "/tile/") || !bytes_take_until(&rest, '/', &part))
        return false;
    bool entries = bytes_is(part, "entries");
    if (!entries && (!bytes_to_u64(part, &level) || level > 63))
        return false;
    if (!bytes_take_until(&rest, '.', &digits))
        digits = rest;
    else if (!bytes_skip_prefix(&rest, "p/") || !bytes_to_u64(rest, &width) || width < 1 ||
             width >= TILE_WIDTH)
        return false;
    for (size_t i = 0; i < digits.len; i++) {
        if (digits.ptr[i] >= '0' && digits.ptr[i] <= '9')
            index = index * 10 + (uint64_t)(digits.ptr[i] - '0');
    }
    *out = (struct tile){entries ? TILE_ENTRIES : (int)level, index, (unsigned)width};
    return bytes_is(path, tile_path(out).text);
}

unsigned tile_width(int level, uint64_t index, uint64_t tree_size)
{
    int shift = level == TILE_ENTRIES ? 0 : level * TILE_HEIGHT;
    uint64_t nodes = shift < 64 ? tree_size >> shift : 0;
    if (index != nodes / TILE_WIDTH)
        return index < nodes / TILE_WIDTH ? TILE_WIDTH : 0;
    return (unsigned)(nodes % TILE_WIDTH);
}

void tile_append_entry(struct buffer *out, struct bytes entry)
{
    buffer_append_be(out, 2, entry.len);
    buffer_append(out, entry);
}

bool tile_take_entry(struct bytes *in, struct bytes *entry)
{
    uint64_t len;
    return bytes_take_be(in, 2, &len) && bytes_take(in, (size_t)len, entry);
}
