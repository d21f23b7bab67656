#include "core/merkle.h"
#include "unit/vectors.h"

#include <inttypes.h>
#include <sodium.h>

#define LEAF_COUNT 600
#define ALL_PAIRS_UP_TO 24
#define RANDOM_PAIRS 150

static enum status check_inclusion(const json_t *item, const char *const fields[3],
                                   struct error *err)
{
    struct hash leaf = vector_hash(item, fields[0]);
    struct tree_head tree = {vector_number(item, fields[2]), vector_hash(item, "root")};
    struct merkle_proof proof = vector_proof(item, "proof");
    return merkle_verify_inclusion(&leaf, vector_number(item, fields[1]), &tree, &proof, err);
}

static enum status check_consistency(const json_t *item, const char *const fields[4],
                                     struct error *err)
{
    struct tree_head old = {vector_number(item, fields[0]), vector_hash(item, fields[1])};
    struct tree_head new = {vector_number(item, fields[2]), vector_hash(item, fields[3])};
    struct merkle_proof proof = vector_proof(item, "proof");
    return merkle_verify_consistency(&old, &new, &proof, err);
}

static void own_vectors_get_their_answers(void **state)
{
    (void)state;
    static const char *const leaf[] = {"leaf", "index", "size"};
    static const char *const trees[] = {"old_size", "old_root", "new_size", "new_root"};
    const json_t *cases = vectors_own("inclusion.json"), *item;
    struct error err = {0};
    FOR_EACH_ITEM (item, cases)
        vector_expect(item, check_inclusion(item, leaf, &err), &err);
    cases = vectors_own("consistency.json");
    FOR_EACH_ITEM (item, cases)
        vector_expect(item, check_consistency(item, trees, &err), &err);
}

static void expect_published(const json_t *item, enum status got)
{
    REQUIRE(got == (vector_flag(item, "wantErr") ? ST_INVALID : ST_OK), "%s: got %d",
            vector_string(item, "desc"), got);
}

static void published_vectors_get_their_answers(void **state)
{
    (void)state;
    static const char *const leaf[] = {"leafHash", "leafIdx", "treeSize"};
    static const char *const trees[] = {"size1", "root1", "size2", "root2"};
    const json_t *file = vectors_shared("rfc6962.json"), *item;
    const json_t *inclusion = vector_field(file, "inclusion");
    const json_t *consistency = vector_field(file, "consistency");
    struct error err;
    assert_true(json_array_size(inclusion) > 0 && json_array_size(consistency) > 0);
    FOR_EACH_ITEM (item, inclusion)
        expect_published(item, check_inclusion(item, leaf, &err));
    FOR_EACH_ITEM (item, consistency)
        expect_published(item, check_consistency(item, trees, &err));
}

/* The recursive definitions of RFC 6962, section 2.1, on libsodium's SHA-256. */

static struct hash leaves[LEAF_COUNT];

static uint64_t split_of(uint64_t size)
{
    uint64_t k = 1;
    while (2 * k < size)
        k *= 2;
    return k;
}

static struct hash naive_root(const struct hash *from, uint64_t size)
{
    if (size == 1)
        return from[0];
    struct hash root;
    struct {
        uint8_t prefix;
        struct hash left, right;
    } node = {1, {{0}}, {{0}}};
    if (size > 0) {
        node.left = naive_root(from, split_of(size));
        node.right = naive_root(from + split_of(size), size - split_of(size));
    }
    crypto_hash_sha256(root.bytes, (const uint8_t *)&node, size > 0 ? sizeof node : 0);
    return root;
}

static void naive_path(const struct hash *from, uint64_t index, uint64_t size,
                       struct merkle_proof *out)
{
    uint64_t k = split_of(size);
    if (size == 1)
        return;
    if (index < k)
        naive_path(from, index, k, out);
    else
        naive_path(from + k, index - k, size - k, out);
    out->hashes[out->count++] = index < k ? naive_root(from + k, size - k) : naive_root(from, k);
}

static void naive_subproof(const struct hash *from, uint64_t old, uint64_t size,
                           struct merkle_proof *out)
{
    uint64_t k = split_of(size);
    if (old == size) {
        if (from != leaves)
            out->hashes[out->count++] = naive_root(from, size);
        return;
    }
    if (old <= k)
        naive_subproof(from, old, k, out);
    else
        naive_subproof(from + k, old - k, size - k, out);
    out->hashes[out->count++] = old <= k ? naive_root(from + k, size - k) : naive_root(from, k);
}

/* The tree as a log stores it. */

static struct hash stored[2 * LEAF_COUNT];
static struct tree_head heads[LEAF_COUNT + 1];

static void grow_tree(void)
{
    static const uint8_t seed[randombytes_SEEDBYTES] = "leaves";
    struct merkle_frontier frontier = {0};
    size_t count = 0;
    randombytes_buf_deterministic(leaves, sizeof leaves, seed);
    heads[0] = merkle_frontier_head(&frontier);
    for (size_t i = 0; i < LEAF_COUNT; i++) {
        count += merkle_frontier_add(&frontier, &leaves[i], &stored[count]);
        assert_int_equal(count, merkle_stored_count(i + 1));
        heads[i + 1] = merkle_frontier_head(&frontier);
    }
}

/* Fails beyond the size that `context` points to. */
static enum status read_stored(void *context, unsigned level, uint64_t index, struct hash *out,
                               struct error *err)
{
    if ((index + 1) << level > *(uint64_t *)context)
        return error_set(err, ST_IO, "beyond the tree");
    *out = stored[merkle_stored_position(level, index)];
    return ST_OK;
}

static void roots_match_the_naive_tree(void **state)
{
    (void)state;
    grow_tree();
    for (uint64_t size = 0; size <= LEAF_COUNT; size += size < 70 ? 1 : 31) {
        struct merkle_reader reader = {read_stored, &size};
        struct merkle_frontier frontier;
        struct hash want = naive_root(leaves, size);
        struct error err;
        REQUIRE_OK(merkle_frontier_read(&reader, size, &frontier, &err), err);
        struct tree_head head = merkle_frontier_head(&frontier);
        REQUIRE(head.size == size && hash_equal(&head.root, &want) &&
                    hash_equal(&heads[size].root, &want),
                "size %" PRIu64, size);
    }
}

struct claim { /* That leaf `first` is in the tree, or that the tree of that size is a prefix. */
    bool inclusion;
    uint64_t first;
    struct hash start;
    struct tree_head tree;
    struct merkle_proof proof;
};

static void expect_claim(const struct claim *claim, enum status want, const char *change)
{
    struct error err;
    struct tree_head old = {claim->first, claim->start};
    enum status got = claim->inclusion
                          ? merkle_verify_inclusion(&claim->start, claim->first, &claim->tree,
                                                    &claim->proof, &err)
                          : merkle_verify_consistency(&old, &claim->tree, &claim->proof, &err);
    REQUIRE(got == want, "%s of %" PRIu64 " at %" PRIu64 ", %s: got %d",
            claim->inclusion ? "inclusion" : "consistency", claim->first, claim->tree.size, change,
            got);
}

static void expect_hash_matters(struct claim *claim, struct hash *hash, size_t byte)
{
    hash->bytes[byte % HASH_BYTES] ^= 0x10;
    expect_claim(claim, ST_INVALID, "a changed hash");
    hash->bytes[byte % HASH_BYTES] ^= 0x10;
}

static void check_claim(struct claim *claim, const struct merkle_proof *naive)
{
    assert_int_equal(claim->proof.count, naive->count);
    assert_memory_equal(claim->proof.hashes, naive->hashes, naive->count * sizeof(struct hash));
    expect_claim(claim, ST_OK, "as made");
    expect_hash_matters(claim, &claim->start, claim->first);
    expect_hash_matters(claim, &claim->tree.root, claim->first);
    for (size_t i = 0; i < naive->count; i++)
        expect_hash_matters(claim, &claim->proof.hashes[i], claim->first + i);
    for (claim->proof.count = 0; claim->proof.count <= naive->count + 1; claim->proof.count++)
        expect_claim(claim, claim->proof.count == naive->count ? ST_OK : ST_INVALID,
                     "a new length");
}

static void check_pair(uint64_t index, uint64_t size)
{
    struct merkle_reader reader = {read_stored, &size};
    struct merkle_proof path = {0}, subproof = {0};
    struct error err;
    struct claim leaf = {true, index, leaves[index], heads[size], {.count = 0}};
    REQUIRE_OK(merkle_prove_inclusion(&reader, index, size, &leaf.proof, &err), err);
    naive_path(leaves, index, size, &path);
    check_claim(&leaf, &path);

    struct claim prefix = {false, index + 1, heads[index + 1].root, heads[size], {.count = 0}};
    REQUIRE_OK(merkle_prove_consistency(&reader, index + 1, size, &prefix.proof, &err), err);
    naive_subproof(leaves, index + 1, size, &subproof);
    check_claim(&prefix, &subproof);
}

static void proofs_match_the_naive_tree_and_need_every_hash(void **state)
{
    (void)state;
    static const uint8_t seed[randombytes_SEEDBYTES] = "pairs";
    uint32_t random[RANDOM_PAIRS][2];
    grow_tree();
    for (uint64_t size = 1; size <= ALL_PAIRS_UP_TO; size++) {
        for (uint64_t index = 0; index < size; index++)
            check_pair(index, size);
    }
    randombytes_buf_deterministic(random, sizeof random, seed);
    for (size_t i = 0; i < RANDOM_PAIRS; i++) {
        uint64_t size = 1 + random[i][0] % LEAF_COUNT;
        check_pair(random[i][1] % size, size);
    }
}

static void proving_refuses_bad_ranges_and_passes_failures_on(void **state)
{
    (void)state;
    uint64_t readable = 0;
    struct merkle_reader reader = {read_stored, &readable};
    struct merkle_proof proof;
    struct merkle_frontier frontier;
    struct error err;
    assert_int_equal(merkle_prove_inclusion(&reader, 0, 0, &proof, &err), ST_USAGE);
    assert_int_equal(merkle_prove_inclusion(&reader, 5, 5, &proof, &err), ST_USAGE);
    assert_int_equal(merkle_prove_consistency(&reader, 6, 5, &proof, &err), ST_USAGE);
    assert_int_equal(merkle_prove_inclusion(&reader, 0, 5, &proof, &err), ST_IO);
    assert_int_equal(merkle_prove_consistency(&reader, 3, 5, &proof, &err), ST_IO);
    assert_int_equal(merkle_frontier_read(&reader, 5, &frontier, &err), ST_IO);
    REQUIRE_OK(merkle_prove_consistency(&reader, 0, 5, &proof, &err), err);
    assert_int_equal(proof.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_vectors_get_their_answers),
        cmocka_unit_test(published_vectors_get_their_answers),
        cmocka_unit_test(roots_match_the_naive_tree),
        cmocka_unit_test(proofs_match_the_naive_tree_and_need_every_hash),
        cmocka_unit_test(proving_refuses_bad_ranges_and_passes_failures_on),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
