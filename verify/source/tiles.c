#include "source/tiles.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LEVELS (MERKLE_MAX_LEVELS / TILE_HEIGHT)

struct held_tile {
    bool checked;
    uint64_t index;
    struct hash hashes[TILE_WIDTH];
};

struct tiles {
    struct tile_store store;
    uint64_t size;
    struct buffer raw;
    struct held_tile edge[LEVELS]; /* The partial tile of each level. */
    struct held_tile full[LEVELS]; /* The full one that was used last. */
};

static enum status fetch(struct tiles *tiles, const struct tile *tile, struct held_tile *out,
                         struct error *err)
{
    out->checked = false;
    out->index = tile->index;
    enum status st = tiles->store.read(tiles->store.context, tile, &tiles->raw, err);
    if (st != ST_OK)
        return st;
    if (tiles->raw.len != tile->width * sizeof(struct hash))
        return error_set(err, ST_INVALID, "%s has %zu bytes, not those of %u hashes",
                         tile_path(tile).text, tiles->raw.len, tile->width);
    memcpy(out->hashes, tiles->raw.ptr, tiles->raw.len);
    return ST_OK;
}

static struct hash subtree_root(const struct hash *hashes, size_t count)
{
    struct merkle_frontier frontier = {0};
    for (size_t i = 0; i < count; i++)
        merkle_frontier_add(&frontier, &hashes[i], NULL);
    return merkle_frontier_head(&frontier).root;
}

/* A full tile is one hash of the tile above it, which is checked first. */
static enum status hold(struct tiles *tiles, int level, uint64_t index,
                        const struct held_tile **out, struct error *err)
{
    struct tile tile = {level, index, tile_width(level, index, tiles->size)};
    if (tile.width == 0)
        abort(); /* Callers ask only for what is in the tree. */
    struct held_tile *held = tile.width < TILE_WIDTH ? &tiles->edge[level] : &tiles->full[level];
    *out = held;
    if (tile.width < TILE_WIDTH || (held->checked && held->index == index))
        return ST_OK;
    const struct held_tile *above;
    enum status st = hold(tiles, level + 1, index / TILE_WIDTH, &above, err);
    if (st == ST_OK)
        st = fetch(tiles, &tile, held, err);
    if (st != ST_OK)
        return st;
    struct hash root = subtree_root(held->hashes, TILE_WIDTH);
    held->checked = hash_equal(&root, &above->hashes[index % TILE_WIDTH]);
    if (!held->checked)
        return error_set(err, ST_INVALID, "%s is not part of the signed tree of size %" PRIu64,
                         tile_path(&tile).text, tiles->size);
    return ST_OK;
}

static enum status read_subtree(void *tiles, unsigned level, uint64_t index, struct hash *out,
                                struct error *err)
{
    const struct held_tile *held;
    uint64_t first = index << (level % TILE_HEIGHT);
    enum status st = hold(tiles, (int)(level / TILE_HEIGHT), first / TILE_WIDTH, &held, err);
    if (st == ST_OK)
        *out = subtree_root(held->hashes + first % TILE_WIDTH, (size_t)1 << (level % TILE_HEIGHT));
    return st;
}

struct merkle_reader tiles_reader(struct tiles *tiles)
{
    return (struct merkle_reader){read_subtree, tiles};
}

enum status tiles_leaf(struct tiles *tiles, uint64_t index, struct hash *out, struct error *err)
{
    const struct held_tile *held;
    enum status st = hold(tiles, 0, index / TILE_WIDTH, &held, err);
    if (st == ST_OK)
        *out = held->hashes[index % TILE_WIDTH];
    return st;
}

/* The root is made of the partial tiles, and of every hash in them. */
static enum status check_edge(struct tiles *tiles, const struct tree_head *tree, struct error *err)
{
    enum status st = ST_OK;
    for (int level = 0; st == ST_OK && level < LEVELS; level++) {
        uint64_t nodes = tree->size >> (level * TILE_HEIGHT);
        struct tile tile = {level, nodes / TILE_WIDTH, (unsigned)(nodes % TILE_WIDTH)};
        if (tile.width > 0)
            st = fetch(tiles, &tile, &tiles->edge[level], err);
    }
    struct merkle_reader reader = tiles_reader(tiles);
    struct merkle_frontier frontier;
    if (st != ST_OK || merkle_frontier_read(&reader, tree->size, &frontier, err) != ST_OK)
        return error_status(err);
    struct hash root = merkle_frontier_head(&frontier).root;
    if (!hash_equal(&root, &tree->root))
        return error_set(err, ST_INVALID,
                         "the log's hashes do not give the root that it signed at size %" PRIu64,
                         tree->size);
    return ST_OK;
}

enum status tiles_open(struct tile_store store, const struct tree_head *tree, struct tiles **out,
                       struct error *err)
{
    struct tiles *tiles = calloc(1, sizeof *tiles);
    *out = NULL;
    if (tiles == NULL)
        return error_no_memory(err);
    tiles->store = store;
    tiles->size = tree->size;
    enum status st = check_edge(tiles, tree, err);
    if (st == ST_OK)
        *out = tiles;
    else
        tiles_close(tiles);
    return st;
}

void tiles_close(struct tiles *tiles)
{
    if (tiles != NULL)
        buffer_free(&tiles->raw);
    free(tiles);
}

enum status tiles_prove_consistency(struct tile_store store, uint64_t old_size,
                                    const struct tree_head *tree, struct merkle_proof *out,
                                    struct error *err)
{
    struct tiles *tiles;
    enum status st = tiles_open(store, tree, &tiles, err);
    struct merkle_reader reader = tiles_reader(tiles);
    if (st == ST_OK)
        st = merkle_prove_consistency(&reader, old_size, tree->size, out, err);
    tiles_close(tiles);
    return st;
}

enum status tiles_check_consistent(struct tile_store store, const struct tree_head *a,
                                   const struct tree_head *b, struct error *err)
{
    const struct tree_head *old = a->size <= b->size ? a : b, *new = old == a ? b : a;
    struct merkle_proof proof = {0};
    /* Two roots for one size need no tiles to convict them. */
    bool is_fork = old->size == new->size && !hash_equal(&old->root, &new->root);
    if (!is_fork && tiles_prove_consistency(store, old->size, new, &proof, err) != ST_OK)
        return error_status(err);
    return merkle_verify_consistency(old, new, &proof, err);
}
