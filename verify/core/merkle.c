#include "core/merkle.h"

#include <inttypes.h>
#include <string.h>

struct hash merkle_leaf_hash(struct bytes entry)
{
    struct bytes parts[] = {bytes_of("\x00", 1), entry};
    return hash_parts(parts, COUNT_OF(parts));
}

struct hash merkle_node_hash(const struct hash *left, const struct hash *right)
{
    uint8_t node[1 + 2 * HASH_BYTES] = {0x01}; /* One piece hashes faster than three. */
    memcpy(node + 1, left->bytes, HASH_BYTES);
    memcpy(node + 1 + HASH_BYTES, right->bytes, HASH_BYTES);
    return hash_bytes(bytes_of(node, sizeof node));
}

static struct hash empty_root(void)
{
    return hash_parts(NULL, 0);
}

/* A walk from one node up to the root. At each level, `node` is our position and `last` that of
 * the tree's right edge. A left child on that edge has no sibling, and moves up unchanged. */
struct climb {
    uint64_t node;
    uint64_t last;
    unsigned level;
};

static void climb_up(struct climb *climb)
{
    *climb = (struct climb){climb->node >> 1, climb->last >> 1, climb->level + 1};
}

/* Moves up to the next level at which the node has a sibling. False at the root. */
static bool climb_to_sibling(struct climb *climb)
{
    while (climb->last > 0 && climb->node == climb->last && climb->node % 2 == 0)
        climb_up(climb);
    return climb->last > 0;
}

/* Starts at the largest complete subtree that ends where the old tree does. */
static struct climb climb_from_old_edge(uint64_t old_size, uint64_t new_size)
{
    struct climb climb = {old_size - 1, new_size - 1, 0};
    while (climb.node % 2 == 1)
        climb_up(&climb);
    return climb;
}

/* Hashes `whole` up to the root. `left_part` takes only the siblings on the left, which gives the
 * root of the tree that ends at the starting node. False unless exactly all hashes are used. */
static bool climb_with_proof(struct climb climb, const struct hash *siblings, size_t count,
                             struct hash *whole, struct hash *left_part)
{
    size_t used = 0;
    for (; climb_to_sibling(&climb); climb_up(&climb), used++) {
        if (used == count)
            return false;
        if (climb.node % 2 == 0) {
            *whole = merkle_node_hash(whole, &siblings[used]);
            continue;
        }
        *whole = merkle_node_hash(&siblings[used], whole);
        if (left_part != NULL)
            *left_part = merkle_node_hash(&siblings[used], left_part);
    }
    return used == count;
}

enum status merkle_verify_inclusion(const struct hash *leaf, uint64_t index,
                                    const struct tree_head *tree, const struct merkle_proof *proof,
                                    struct error *err)
{
    struct hash root = *leaf;
    const char *fault = NULL;
    if (index >= tree->size)
        fault = "the index is beyond the tree";
    else if (!climb_with_proof((struct climb){index, tree->size - 1, 0}, proof->hashes,
                               proof->count, &root, NULL))
        fault = "it has the wrong number of hashes";
    else if (!hash_equal(&root, &tree->root))
        fault = "it does not lead from this entry to the root";
    if (fault == NULL)
        return ST_OK;
    return error_set(err, ST_INVALID,
                     "inclusion proof of index %" PRIu64 " at size %" PRIu64 ": %s", index,
                     tree->size, fault);
}

static const char *consistency_fault(const struct tree_head *old, const struct tree_head *new,
                                     const struct merkle_proof *proof)
{
    if (old->size > new->size)
        return "the old tree is the larger one";
    if (old->size == 0 || old->size == new->size) {
        struct hash expected = old->size == 0 ? empty_root() : new->root;
        if (proof->count != 0)
            return "it has hashes, and needs none";
        if (old->size == new->size && !hash_equal(&old->root, &new->root))
            return "two trees of the same size have different roots";
        return hash_equal(&old->root, &expected) ? NULL : "that is not the root of an empty tree";
    }
    /* If the old tree is itself complete, the starting node is its root and is left out. */
    struct climb climb = climb_from_old_edge(old->size, new->size);
    size_t first = climb.node == 0 ? 0 : 1;
    if (proof->count < first)
        return "it has the wrong number of hashes";
    struct hash new_root = first == 0 ? old->root : proof->hashes[0], old_root = new_root;
    if (!climb_with_proof(climb, proof->hashes + first, proof->count - first, &new_root, &old_root))
        return "it has the wrong number of hashes";
    if (!hash_equal(&old_root, &old->root))
        return "it does not lead to the old root";
    return hash_equal(&new_root, &new->root) ? NULL : "it does not lead to the new root";
}

enum status merkle_verify_consistency(const struct tree_head *old, const struct tree_head *new,
                                      const struct merkle_proof *proof, struct error *err)
{
    const char *fault = consistency_fault(old, new, proof);
    if (fault == NULL)
        return ST_OK;
    return error_set(err, ST_INVALID, "consistency proof from size %" PRIu64 " to %" PRIu64 ": %s",
                     old->size, new->size, fault);
}

size_t merkle_frontier_add(struct merkle_frontier *frontier, const struct hash *leaf,
                           struct hash *completed)
{
    /* Like adding one in binary: each carry joins two subtrees of equal size. */
    struct hash node = *leaf;
    for (unsigned level = 0;; level++) {
        if (completed != NULL)
            completed[level] = node;
        if (level == MERKLE_MAX_LEVELS - 1 || (frontier->size >> level) % 2 == 0) {
            frontier->peaks[level] = node;
            frontier->size++;
            return level + 1;
        }
        node = merkle_node_hash(&frontier->peaks[level], &node);
    }
}

struct tree_head merkle_frontier_head(const struct merkle_frontier *frontier)
{
    if (frontier->size == 0)
        return (struct tree_head){0, empty_root()};
    struct hash root = frontier->peaks[__builtin_ctzll(frontier->size)];
    for (uint64_t rest = frontier->size & (frontier->size - 1); rest != 0; rest &= rest - 1)
        root = merkle_node_hash(&frontier->peaks[__builtin_ctzll(rest)], &root);
    return (struct tree_head){frontier->size, root};
}

uint64_t merkle_stored_count(uint64_t size)
{
    return 2 * size - (uint64_t)__builtin_popcountll(size);
}

uint64_t merkle_stored_position(unsigned level, uint64_t index)
{
    uint64_t last_leaf = ((index + 1) << level) - 1;
    return merkle_stored_count(last_leaf) + level;
}

/* The peaks of the leaves [begin, begin + size), where begin is aligned for the largest of them. */
static enum status read_peaks(const struct merkle_reader *reader, uint64_t begin, uint64_t size,
                              struct merkle_frontier *out, struct error *err)
{
    out->size = size;
    for (uint64_t rest = size; rest != 0; rest &= rest - 1) {
        unsigned level = (unsigned)__builtin_ctzll(rest);
        enum status st = reader->read(reader->context, level, ((begin + rest) >> level) - 1,
                                      &out->peaks[level], err);
        if (st != ST_OK)
            return st;
    }
    return ST_OK;
}

enum status merkle_frontier_read(const struct merkle_reader *reader, uint64_t size,
                                 struct merkle_frontier *out, struct error *err)
{
    return read_peaks(reader, 0, size, out, err);
}

/* Adds the siblings on the way up. One on the tree's right edge may be an incomplete subtree. */
static enum status add_siblings(const struct merkle_reader *reader, struct climb climb,
                                uint64_t size, struct merkle_proof *out, struct error *err)
{
    struct merkle_frontier peaks;
    for (; climb_to_sibling(&climb); climb_up(&climb)) {
        uint64_t begin = (climb.node ^ 1) << climb.level, width = (uint64_t)1 << climb.level;
        enum status st =
            read_peaks(reader, begin, size - begin < width ? size - begin : width, &peaks, err);
        if (st != ST_OK)
            return st;
        out->hashes[out->count++] = merkle_frontier_head(&peaks).root;
    }
    return ST_OK;
}

enum status merkle_prove_inclusion(const struct merkle_reader *reader, uint64_t index,
                                   uint64_t size, struct merkle_proof *out, struct error *err)
{
    out->count = 0;
    if (index >= size)
        return error_set(err, ST_USAGE, "index %" PRIu64 " is not in a tree of size %" PRIu64,
                         index, size);
    return add_siblings(reader, (struct climb){index, size - 1, 0}, size, out, err);
}

enum status merkle_prove_consistency(const struct merkle_reader *reader, uint64_t old_size,
                                     uint64_t new_size, struct merkle_proof *out, struct error *err)
{
    out->count = 0;
    if (old_size > new_size)
        return error_set(err, ST_USAGE, "the old size %" PRIu64 " is above the new size %" PRIu64,
                         old_size, new_size);
    if (old_size == 0 || old_size == new_size)
        return ST_OK;
    struct climb climb = climb_from_old_edge(old_size, new_size);
    if (climb.node != 0) {
        enum status st =
            reader->read(reader->context, climb.level, climb.node, &out->hashes[out->count++], err);
        if (st != ST_OK)
            return st;
    }
    return add_siblings(reader, climb, new_size, out, err);
}
