/* The RFC 6962 tree: hashing it, and making and checking its proofs. */
#ifndef NIGHTLOG_CORE_MERKLE_H
#define NIGHTLOG_CORE_MERKLE_H

#include "core/hash.h"

#define MERKLE_MAX_LEVELS 64
#define MERKLE_MAX_PROOF 65 /* A consistency proof has one hash more than the tree has levels. */

struct hash merkle_leaf_hash(struct bytes entry);
struct hash merkle_node_hash(const struct hash *left, const struct hash *right);

struct tree_head {
    uint64_t size;
    struct hash root;
};

struct merkle_proof {
    struct hash hashes[MERKLE_MAX_PROOF];
    size_t count;
};

/* ST_INVALID unless the proof shows exactly that. */
MUST_CHECK enum status merkle_verify_inclusion(const struct hash *leaf, uint64_t index,
                                               const struct tree_head *tree,
                                               const struct merkle_proof *proof, struct error *err);
/* The empty tree is a prefix of every tree, with an empty proof. */
MUST_CHECK enum status merkle_verify_consistency(const struct tree_head *old,
                                                 const struct tree_head *new,
                                                 const struct merkle_proof *proof,
                                                 struct error *err);

/* The right edge of a tree, which is all that it takes to grow it. {0} is the empty tree. */
struct merkle_frontier {
    uint64_t size;
    struct hash peaks[MERKLE_MAX_LEVELS]; /* peaks[n] is set where bit n of size is. */
};

/* Adds a leaf and returns how many complete subtrees end at it. Unless it is NULL, `completed`
 * (MERKLE_MAX_LEVELS long) gets their hashes, the leaf's first. */
size_t merkle_frontier_add(struct merkle_frontier *frontier, const struct hash *leaf,
                           struct hash *completed);
struct tree_head merkle_frontier_head(const struct merkle_frontier *frontier);

/* Gives the hash of the complete subtree over leaves [index << level, (index + 1) << level).
 * Nothing here trusts it: check a proof made from it as you would any other. */
struct merkle_reader {
    enum status (*read)(void *context, unsigned level, uint64_t index, struct hash *out,
                        struct error *err);
    void *context;
};

/* Where that subtree stands when hashes are stored in the order that merkle_frontier_add() gives
 * them, and how many a tree of that size has. */
uint64_t merkle_stored_position(unsigned level, uint64_t index);
uint64_t merkle_stored_count(uint64_t size);

MUST_CHECK enum status merkle_frontier_read(const struct merkle_reader *reader, uint64_t size,
                                            struct merkle_frontier *out, struct error *err);
/* ST_USAGE unless index < size, or old_size <= new_size. */
MUST_CHECK enum status merkle_prove_inclusion(const struct merkle_reader *reader, uint64_t index,
                                              uint64_t size, struct merkle_proof *out,
                                              struct error *err);
MUST_CHECK enum status merkle_prove_consistency(const struct merkle_reader *reader,
                                                uint64_t old_size, uint64_t new_size,
                                                struct merkle_proof *out, struct error *err);

#endif
