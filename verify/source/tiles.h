/* The hash tiles of one tree (c2sp.org/tlog-tiles). No hash is used before its whole tile has been
 * checked against the root. */
#ifndef NIGHTLOG_SOURCE_TILES_H
#define NIGHTLOG_SOURCE_TILES_H

#include "base/tile.h"

struct tile_store {
    /* Replaces `out` with what the store has for that tile. */
    enum status (*read)(void *context, const struct tile *tile, struct buffer *out,
                        struct error *err);
    void *context;
};

struct tiles;

/* ST_INVALID unless the tiles on the tree's right edge give its root. The caller owns *out, which
 * is NULL on failure. */
MUST_CHECK enum status tiles_open(struct tile_store store, const struct tree_head *tree,
                                  struct tiles **out, struct error *err);
void tiles_close(struct tiles *tiles); /* Accepts NULL. */

/* The ID of the entry at `index`, which must be in the tree. */
MUST_CHECK enum status tiles_leaf(struct tiles *tiles, uint64_t index, struct hash *out,
                                  struct error *err);
struct merkle_reader tiles_reader(struct tiles *tiles);

/* Makes the proof from `old_size` to the tree, with tiles that are opened for it alone. */
MUST_CHECK enum status tiles_prove_consistency(struct tile_store store, uint64_t old_size,
                                               const struct tree_head *tree,
                                               struct merkle_proof *out, struct error *err);
/* ST_INVALID unless the smaller of the two trees is the start of the larger, and that is the
 * store's. */
MUST_CHECK enum status tiles_check_consistent(struct tile_store store, const struct tree_head *a,
                                              const struct tree_head *b, struct error *err);

#endif
