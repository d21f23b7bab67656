/* The paths and contents of c2sp.org/tlog-tiles. */
#ifndef NIGHTLOG_BASE_TILE_H
#define NIGHTLOG_BASE_TILE_H

#include "base/group.h"

#define TILE_HEIGHT 8
#define TILE_ENTRIES (-1) /* In place of a level: an entry bundle. */
#define TILE_MAX_BUNDLE_BYTES (TILE_WIDTH * (2 + 65535))

struct tile {
    int level;
    uint64_t index;
    unsigned width; /* 1 to TILE_WIDTH. */
};

struct tile_path {
    char text[64]; /* "/tile/0/x001/234.p/5" */
};

struct tile_path tile_path(const struct tile *tile);
/* Accepts only what tile_path() writes. */
MUST_CHECK bool tile_parse_path(struct bytes path, struct tile *out);

/* How much of that tile a tree of this size has: 0 to TILE_WIDTH. */
unsigned tile_width(int level, uint64_t index, uint64_t tree_size);

/* An entry bundle is a series of these. */
void tile_append_entry(struct buffer *out, struct bytes entry);
MUST_CHECK bool tile_take_entry(struct bytes *in, struct bytes *entry);

#endif
