/* Proofs and tiles from the stored tree hashes. The file has no checksums and needs none: whatever
 * is made from it is checked against a root that came from the segments. */
#include "index/internal.h"

#include <string.h>

/* A subtree of this height lies in one piece of the file, and is read whole. Higher nodes, which
 * many proofs share, are cached. */
#define BLOCK_LEVELS 5
#define BLOCK_HASHES ((2 << BLOCK_LEVELS) - 1)
#define EDGE_HASHES (2 * BLOCK_HASHES)

struct reader {
    struct merkle_reader base;
    struct index *index;
    unsigned shift; /* Added to every level, which makes a tile's hashes the leaves. */
    uint64_t block_start;
    size_t block_count;
    struct hash block[BLOCK_HASHES];
};

/* Numbered as if the lowest of them were leaves, no two nodes share a slot until the cache is full.
 * The first slots are for the low nodes of the right edge, which all proofs of one size need. */
static struct cached_node *cache_slot(const struct index *index, unsigned level, uint64_t number,
                                      uint64_t position)
{
    if (level > BLOCK_LEVELS) {
        uint64_t rank = merkle_stored_position(level - BLOCK_LEVELS - 1, number);
        return &index->cache[EDGE_HASHES + rank % (TREE_CACHE_NODES - EDGE_HASHES)];
    }
    return index->hashes_in_file - position <= EDGE_HASHES ? &index->cache[position % EDGE_HASHES]
                                                           : NULL;
}

static bool take_from_layer(const struct layer *layer, uint64_t *position, struct hash *out)
{
    uint64_t count = layer->hashes.len / HASH_BYTES;
    if (*position >= count) {
        *position -= count;
        return false;
    }
    memcpy(out, layer->hashes.ptr + *position * HASH_BYTES, HASH_BYTES);
    return true;
}

static bool find_in_layers(const struct index *index, uint64_t position, struct hash *out)
{
    position -= index->hashes_in_file;
    return (index->has_flushing && take_from_layer(&index->flushing, &position, out)) ||
           take_from_layer(&index->active, &position, out);
}

static bool read_file(const struct index *index, uint64_t position, size_t count, struct hash *out)
{
    size_t len;
    return io_read_at(index->tree_fd, out, count * HASH_BYTES, position * HASH_BYTES, &len) == 0 &&
           len == count * HASH_BYTES;
}

static bool read_block(struct reader *reader, unsigned level, uint64_t number, uint64_t in_file)
{
    uint64_t start = merkle_stored_count(number >> (BLOCK_LEVELS - level) << BLOCK_LEVELS);
    size_t count = in_file - start < BLOCK_HASHES ? (size_t)(in_file - start) : BLOCK_HASHES;
    reader->block_start = start;
    reader->block_count = read_file(reader->index, start, count, reader->block) ? count : 0;
    return reader->block_count > 0;
}

static bool take_from_block(const struct reader *reader, uint64_t position, struct hash *out)
{
    if (position - reader->block_start >= reader->block_count)
        return false;
    *out = reader->block[position - reader->block_start];
    return true;
}

static enum status read_node(void *context, unsigned level, uint64_t number, struct hash *out,
                             struct error *err)
{
    struct reader *reader = context;
    struct index *index = reader->index;
    level += reader->shift;
    uint64_t position = merkle_stored_position(level, number);
    if (take_from_block(reader, position, out))
        return ST_OK;
    pthread_mutex_lock(&index->lock);
    uint64_t in_file = index->hashes_in_file;
    struct cached_node *slot =
        position < in_file ? cache_slot(index, level, number, position) : NULL;
    bool found = slot != NULL && slot->position_plus_one == position + 1;
    if (found)
        *out = slot->hash;
    else if (position >= in_file)
        found = find_in_layers(index, position, out);
    pthread_mutex_unlock(&index->lock);

    if (!found && slot != NULL && read_file(index, position, 1, out)) {
        pthread_mutex_lock(&index->lock);
        *slot = (struct cached_node){position + 1, *out};
        pthread_mutex_unlock(&index->lock);
        found = true;
    } else if (!found && slot == NULL && position < in_file) {
        found =
            read_block(reader, level, number, in_file) && take_from_block(reader, position, out);
    }
    return found ? ST_OK : error_set(err, ST_INVALID, "a hash cannot be read");
}

static const struct merkle_reader *reader_init(struct reader *reader, struct index *index)
{
    reader->base = (struct merkle_reader){read_node, reader};
    reader->index = index;
    reader->shift = 0;
    reader->block_start = reader->block_count = 0;
    return &reader->base;
}

static enum status conclude(struct index *index, enum status st, struct error *err)
{
    if (st == ST_OK)
        return ST_OK;
    error_prefix(err, "the tree's hashes");
    return index_fail(index, err);
}

static enum status check_prefix(const struct merkle_reader *reader, const struct tree_head *tree,
                                const struct tree_head *trusted, struct error *err)
{
    struct merkle_proof proof;
    enum status st = merkle_prove_consistency(reader, tree->size, trusted->size, &proof, err);
    return st == ST_OK ? merkle_verify_consistency(tree, trusted, &proof, err) : st;
}

static enum status read_frontier(const struct merkle_reader *reader,
                                 const struct tree_head *trusted, uint64_t size,
                                 struct merkle_frontier *out, struct tree_head *tree,
                                 struct error *err)
{
    enum status st = merkle_frontier_read(reader, size, out, err);
    if (st != ST_OK)
        return st;
    *tree = merkle_frontier_head(out);
    return check_prefix(reader, tree, trusted, err);
}

static enum status read_root(const struct merkle_reader *reader, const struct tree_head *trusted,
                             uint64_t size, struct tree_head *out, struct error *err)
{
    *out = *trusted;
    if (size == trusted->size)
        return ST_OK;
    struct merkle_frontier frontier;
    return read_frontier(reader, trusted, size, &frontier, out, err);
}

enum status index_frontier(struct index *index, const struct tree_head *trusted, uint64_t size,
                           struct merkle_frontier *out, struct error *err)
{
    struct reader storage;
    struct tree_head tree;
    return conclude(
        index, read_frontier(reader_init(&storage, index), trusted, size, out, &tree, err), err);
}

enum status index_prove_inclusion(struct index *index, const struct tree_head *trusted,
                                  uint64_t leaf, uint64_t size, struct merkle_proof *out,
                                  struct error *err)
{
    struct reader storage;
    const struct merkle_reader *reader = reader_init(&storage, index);
    struct tree_head tree;
    struct hash id;
    enum status st = read_root(reader, trusted, size, &tree, err);
    if (st == ST_OK)
        st = read_node(&storage, 0, leaf, &id, err);
    if (st == ST_OK)
        st = merkle_prove_inclusion(reader, leaf, size, out, err);
    if (st == ST_OK)
        st = merkle_verify_inclusion(&id, leaf, &tree, out, err);
    return conclude(index, st, err);
}

enum status index_prove_consistency(struct index *index, const struct tree_head *trusted,
                                    uint64_t old_size, uint64_t new_size, struct merkle_proof *out,
                                    struct error *err)
{
    struct reader storage;
    const struct merkle_reader *reader = reader_init(&storage, index);
    struct merkle_frontier frontier;
    struct tree_head new;
    enum status st = read_root(reader, trusted, new_size, &new, err);
    if (st == ST_OK)
        st = merkle_frontier_read(reader, old_size, &frontier, err);
    if (st == ST_OK)
        st = merkle_prove_consistency(reader, old_size, new_size, out, err);
    if (st == ST_OK) {
        struct tree_head old = merkle_frontier_head(&frontier);
        st = merkle_verify_consistency(&old, &new, out, err);
    }
    return conclude(index, st, err);
}

/* Every hash of the tile goes into the root of the tree that ends with it. */
enum status index_read_tile(struct index *index, const struct tree_head *trusted,
                            const struct tile *tile, struct hash out[TILE_WIDTH], struct error *err)
{
    struct reader storage;
    const struct merkle_reader *reader = reader_init(&storage, index);
    struct merkle_frontier frontier;
    unsigned shift = storage.shift = (unsigned)tile->level * TILE_HEIGHT;
    enum status st = merkle_frontier_read(reader, tile->index * TILE_WIDTH, &frontier, err);
    for (unsigned i = 0; st == ST_OK && i < tile->width; i++) {
        st = read_node(&storage, 0, frontier.size, &out[i], err);
        if (st == ST_OK)
            merkle_frontier_add(&frontier, &out[i], NULL);
    }
    if (st == ST_OK) {
        struct tree_head tree = {frontier.size << shift, merkle_frontier_head(&frontier).root};
        storage.shift = 0;
        st = check_prefix(reader, &tree, trusted, err);
    }
    return conclude(index, st, err);
}
