#include "base/signer.h"
#include "core/dcbor.h"
#include "core/receipt.h"
#include "unit/vectors.h"

#include <sodium.h>
#include <string.h>

static enum status check_entry(struct bytes entry, struct commit *commit, struct error *err)
{
    enum status st = commit_parse(entry, commit, err);
    return st == ST_OK ? commit_verify(commit, err) : st;
}

static void check_references(const json_t *item, const json_t *want, const struct commit *commit)
{
    const json_t *parents = vector_field(want, "parents"), *blobs = vector_field(want, "blobs"),
                 *it;
    struct blob_ref refs[COMMIT_MAX_BLOBS], found;
    VECTOR_CHECK(item, commit->parent_count == json_array_size(parents));
    FOR_EACH_ITEM (it, parents) {
        struct hash got = commit_parent(commit, it_at), parent = vector_hash(it, NULL);
        VECTOR_CHECK(item, hash_equal(&got, &parent));
    }
    VECTOR_CHECK(item, commit_blobs(commit, refs) == json_array_size(blobs));
    FOR_EACH_ITEM (it, blobs) {
        struct hash hash = vector_hash(it, "hash");
        VECTOR_CHECK(item, bytes_equal(refs[it_at].name, vector_text(it, "name")));
        VECTOR_CHECK(item, commit_find_blob(commit, vector_string(it, "name"), &found));
        VECTOR_CHECK(item, hash_equal(&found.hash, &hash) && hash_equal(&refs[it_at].hash, &hash));
        VECTOR_CHECK(item, found.length == vector_number(it, "length"));
    }
    VECTOR_CHECK(item, !commit_find_blob(commit, "blob", &found));
}

static void own_vectors_get_their_answers(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("commits.json"), *item;
    FOR_EACH_ITEM (item, cases) {
        struct commit commit;
        struct error err = {0};
        if (!vector_expect(item, check_entry(vector_base64(item, "entry"), &commit, &err), &err))
            continue;
        const json_t *want = vector_field(item, "commit");
        struct public_key signer = commit_signer(&commit);
        VECTOR_CHECK(item, bytes_equal(hash_view(&commit.id), vector_base64(want, "id")));
        VECTOR_CHECK(item, bytes_is(vector_text(want, "signer"), vkey_text(&signer).text));
        VECTOR_CHECK(item, bytes_equal(commit.run, vector_text(want, "run")));
        VECTOR_CHECK(item, bytes_equal(commit.origin, vector_text(want, "origin")));
        VECTOR_CHECK(item, bytes_equal(commit.kind, vector_text(want, "kind")));
        VECTOR_CHECK(item, commit.seq == vector_number(want, "seq"));
        VECTOR_CHECK(item, commit.time_ms == vector_number(want, "time"));
        if (json_object_get(want, "body") != NULL)
            VECTOR_CHECK(item, bytes_equal(commit.body, vector_base64(want, "body")));
        check_references(item, want, &commit);
    }
}

static struct signer *shared_signer(const json_t *file, const char *role)
{
    const json_t *key = vector_field(vector_field(file, "keys"), role);
    struct bytes vkey = vector_text(key, "vkey"), name;
    struct signer *signer;
    struct error err;
    assert_true(bytes_take_until(&vkey, '+', &name));
    REQUIRE_OK(signer_create(name, vector_hex(key, "seed").ptr, &signer, &err), err);
    assert_string_equal(vkey_text(signer_public(signer)).text, vector_string(key, "vkey"));
    return signer;
}

/* Signs the commit's fields again, with its blobs in the opposite order. */
static struct commit signed_again(const struct commit *commit, const struct signer *signer)
{
    struct hash parents[COMMIT_MAX_PARENTS];
    struct blob_ref refs[COMMIT_MAX_BLOBS], reversed[COMMIT_MAX_BLOBS];
    size_t count = commit_blobs(commit, refs);
    for (size_t i = 0; i < count; i++)
        reversed[i] = refs[count - 1 - i];
    for (size_t i = 0; i < commit->parent_count; i++)
        parents[i] = commit_parent(commit, i);
    return signed_commit((struct commit_draft){commit->origin, commit->run, commit->kind,
                                               commit->seq, commit->time_ms, parents,
                                               commit->parent_count, commit->body, reversed, count},
                         signer);
}

static void another_encoders_commits_are_reproduced(void **state)
{
    (void)state;
    const json_t *file = vectors_shared("commits.json"), *log = vector_field(file, "log"), *item;
    struct signer *root = shared_signer(file, "root"), *writer = shared_signer(file, "writer");
    assert_true(json_array_size(log) > 0);
    FOR_EACH_ITEM (item, log) {
        struct commit commit;
        struct blob_ref refs[COMMIT_MAX_BLOBS];
        struct error err;
        REQUIRE_OK(check_entry(vector_hex(item, "entry"), &commit, &err), err);
        struct commit again = signed_again(&commit, bytes_is(commit.run, "admin") ? root : writer);
        VECTOR_CHECK(item, bytes_equal(again.entry, commit.entry));
        assert_string_equal(hash_hex(&again.id).text, vector_string(item, "id"));
        const json_t *blobs = vector_field(item, "blobs");
        size_t count = commit_blobs(&commit, refs);
        VECTOR_CHECK(item, count == json_object_size(blobs));
        for (size_t i = 0; i < count; i++) {
            char name[64];
            assert_true(bytes_to_string(refs[i].name, name, sizeof name));
            REQUIRE_OK(blob_check(vector_hex(blobs, name), &refs[i], NULL, &err), err);
        }
    }
    signer_free(root);
    signer_free(writer);
}

static enum status read_subtree(void *log, unsigned level, uint64_t index, struct hash *out,
                                struct error *err)
{
    struct merkle_frontier frontier = {0};
    (void)err;
    for (uint64_t i = index << level; i < (index + 1) << level; i++) {
        struct hash leaf = merkle_leaf_hash(vector_hex(json_array_get(log, i), "entry"));
        merkle_frontier_add(&frontier, &leaf, NULL);
    }
    *out = merkle_frontier_head(&frontier).root;
    return ST_OK;
}

static void another_encoders_checkpoint_and_receipt_are_reproduced(void **state)
{
    (void)state;
    const json_t *file = vectors_shared("commits.json");
    struct merkle_reader reader = {read_subtree, json_object_get(file, "log")};
    struct signer *signer = shared_signer(file, "log");
    struct merkle_frontier frontier;
    struct receipt receipt = {.index = 5};
    struct buffer text = {0};
    struct error err;
    REQUIRE_OK(merkle_frontier_read(&reader, json_array_size(reader.context), &frontier, &err),
               err);
    struct tree_head tree = merkle_frontier_head(&frontier);
    checkpoint_sign(&tree, (const struct signer *[]){signer}, 1, &text);
    assert_string_equal(buffer_str(&text), vector_string(file, "checkpoint"));
    receipt.checkpoint = exact_take(&text);
    REQUIRE_OK(merkle_prove_inclusion(&reader, 5, tree.size, &receipt.proof, &err), err);
    receipt_encode(&receipt, &text);
    assert_string_equal(buffer_str(&text), vector_string(file, "receipt_for_index_5"));
    buffer_free(&text);
    signer_free(signer);
}

static void another_encoders_invalid_commits_are_refused(void **state)
{
    (void)state;
    const json_t *cases = vector_field(vectors_shared("commits.json"), "invalid"), *item;
    assert_true(json_array_size(cases) > 0);
    FOR_EACH_ITEM (item, cases) {
        struct commit commit;
        struct error err;
        enum status st = check_entry(vector_hex(item, "entry"), &commit, &err);
        VECTOR_CHECK(item, st == ST_MALFORMED || st == ST_INVALID);
    }
}

static void no_cut_or_changed_commit_passes(void **state)
{
    (void)state;
    struct hash parent = {{1}};
    struct blob_ref ref = {bytes_str("stdout"), {{2}}, 3};
    struct commit_draft draft = {
        .seq = 1, .parents = &parent, .parent_count = 1, .blobs = &ref, .blob_count = 1};
    struct bytes entry = signed_commit(draft, named_signer("writer")).entry;
    struct buffer changed = {0};
    struct commit commit;
    struct error err;
    buffer_append(&changed, entry);
    REQUIRE_OK(check_entry(buffer_view(&changed), &commit, &err), err);
    for (size_t at = 0; at < entry.len; at++) {
        REQUIRE(commit_parse(exact_copy(bytes_of(entry.ptr, at)), &commit, &err) == ST_MALFORMED,
                "cut at %zu", at);
        changed.ptr[at] ^= (uint8_t)(1U << at % 8);
        REQUIRE(check_entry(buffer_view(&changed), &commit, &err) != ST_OK, "changed at %zu", at);
        changed.ptr[at] = entry.ptr[at];
    }
    buffer_free(&changed);
}

static void a_newer_commit_still_has_its_id(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("commits.json"), *item;
    size_t seen = 0;
    FOR_EACH_ITEM (item, cases) {
        struct bytes entry = vector_base64(item, "entry");
        struct hash id = merkle_leaf_hash(entry);
        struct commit commit;
        struct error err;
        if (commit_parse(entry, &commit, &err) != ST_NEWER)
            continue;
        VECTOR_CHECK(item, bytes_equal(commit.entry, entry) && hash_equal(&commit.id, &id));
        seen++;
    }
    assert_true(seen > 0);
}

static struct bytes body_of(size_t len)
{
    static const uint8_t zeroes[COMMIT_MAX_BYTES];
    struct buffer body = {0};
    dcbor_put_map(&body, 1);
    dcbor_put_text(&body, bytes_str("a"));
    dcbor_put_bytes(&body, bytes_of(zeroes, len));
    return exact_take(&body);
}

static void a_bad_draft_is_refused_and_nothing_appended(void **state)
{
    (void)state;
    const struct bytes a = LITERAL("a");
    const struct hash twice[2] = {0};
    const struct blob_ref one_name[2] = {{.name = a}, {.name = a}};
    const struct {
        struct commit_draft draft;
        enum status want;
        const char *cause;
    } cases[] = {
        {{.run = LITERAL("a b"), .kind = a}, ST_MALFORMED, "\"a b\""},
        {{.run = a}, ST_MALFORMED, "kind"},
        {{.run = a, .kind = a, .origin = LITERAL("\xff")}, ST_MALFORMED, "UTF-8"},
        {{.run = a, .kind = a, .seq = DCBOR_MAX_INT + 1}, ST_MALFORMED, "seq"},
        {{.run = a, .kind = a, .time_ms = UINT64_MAX}, ST_MALFORMED, "time"},
        {{.run = a, .kind = a, .body = LITERAL("\x80")}, ST_MALFORMED, "body"},
        {{.run = a, .kind = a, .parents = twice, .parent_count = 2}, ST_MALFORMED, "twice"},
        {{.run = a, .kind = a, .blobs = one_name, .blob_count = 2}, ST_MALFORMED, "repeated"},
        {{.run = a, .kind = a, .body = body_of(COMMIT_MAX_BYTES)}, ST_TOO_BIG, "65535"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        struct hash id;
        struct error err = {0};
        buffer_append_str(&out, "earlier");
        enum status st = commit_sign(&cases[i].draft, named_signer("writer"), &out, &id, &err);
        REQUIRE(st == cases[i].want && strstr(err.message, cases[i].cause), "%s: got %d (%s)",
                cases[i].cause, st, err.message);
        assert_string_equal(buffer_str(&out), "earlier");
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_vectors_get_their_answers),
        cmocka_unit_test(another_encoders_commits_are_reproduced),
        cmocka_unit_test(another_encoders_checkpoint_and_receipt_are_reproduced),
        cmocka_unit_test(another_encoders_invalid_commits_are_refused),
        cmocka_unit_test(no_cut_or_changed_commit_passes),
        cmocka_unit_test(a_newer_commit_still_has_its_id),
        cmocka_unit_test(a_bad_draft_is_refused_and_nothing_appended),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
