/* Blobs, and the request that carries them with their commits. */
#include "base/append.h"
#include "base/signer.h"
#include "core/dcbor.h"
#include "unit/vectors.h"

#include <sodium.h>
#include <string.h>

static const uint8_t *zeroes(void)
{
    static uint8_t memory[APPEND_MAX_BYTES + 1];
    return memory;
}

static struct bytes make_blob(const char *name, struct bytes content, struct blob_ref *ref)
{
    struct buffer blob = {0};
    struct error err;
    ref->name = bytes_str(name);
    REQUIRE_OK(blob_make(content, &blob, ref, &err), err);
    return exact_take(&blob);
}

static void a_blob_is_salted_and_checked_by_hash_and_length(void **state)
{
    (void)state;
    struct blob_ref ref, other;
    struct bytes blob = make_blob("a", bytes_str("text"), &ref), content;
    struct error err;
    REQUIRE_OK(blob_check(blob, &ref, &content, &err), err);
    assert_true(bytes_is(content, "text") && blob.len == BLOB_SALT_BYTES + 4);
    assert_int_equal(blob_check(make_blob("a", content, &other), &ref, NULL, &err), ST_INVALID);
    ref.length++;
    assert_int_equal(blob_check(blob, &ref, NULL, &err), ST_INVALID);

    struct bytes unsalted = bytes_of(blob.ptr, BLOB_SALT_BYTES - 1);
    ref = (struct blob_ref){.hash = blob_hash(unsalted), .length = unsalted.len};
    assert_int_equal(blob_check(unsalted, &ref, NULL, &err), ST_INVALID);
}

static struct bytes as_item(struct bytes blob)
{
    struct buffer item = {0};
    dcbor_put_bytes(&item, blob);
    return exact_take(&item);
}

static struct commit commit_after(const struct commit *before, struct commit_draft draft)
{
    static const struct signer *writer;
    writer = writer != NULL ? writer : named_signer("writer");
    if (before != NULL) {
        draft.seq += before->seq + 1;
        draft.parents = &before->id;
        draft.parent_count = 1;
    }
    return signed_commit(draft, writer);
}

static struct commit naming(const struct commit *before, struct blob_ref ref, uint64_t length)
{
    ref.length = length;
    return commit_after(before, (struct commit_draft){.blobs = &ref, .blob_count = 1});
}

/* Each character of a request's outline stands for one item. */
static void make_items(struct bytes items[128], struct blob_ref refs[2])
{
    items['a'] = as_item(make_blob("a", bytes_str("text"), &refs[0]));
    items['b'] = as_item(make_blob("b", bytes_str(""), &refs[1]));
    struct commit first = naming(NULL, refs[0], 4);
    struct commit second =
        commit_after(&first, (struct commit_draft){.blobs = refs, .blob_count = 2});
    struct commit rival = commit_after(NULL, (struct commit_draft){.time_ms = 1});
    items['0'] = first.entry;
    items['1'] = second.entry;
    items['f'] = commit_after(&rival, (struct commit_draft){0}).entry;
    items['g'] = commit_after(&first, (struct commit_draft){.seq = 1}).entry;
    items['o'] = commit_after(&first, (struct commit_draft){.run = bytes_str("other")}).entry;
    items['p'] = commit_after(NULL, (struct commit_draft){.seq = 1}).entry;
    items['l'] = naming(&first, refs[0], 5).entry;
    items['h'] = naming(NULL, refs[0], BLOB_MAX_CONTENT_BYTES + 1).entry;
    items['c'] = bytes_of(items['a'].ptr, items['a'].len - 1);
    items['t'] = bytes_str("\x61t");
}

static struct bytes request_of(const struct bytes items[128], const char *outline)
{
    struct buffer request = {0};
    for (; *outline != '\0'; outline++)
        buffer_append(&request, items[(uint8_t)*outline]);
    return exact_take(&request);
}

static void a_request_is_one_runs_commits_and_then_their_blobs(void **state)
{
    (void)state;
    static const struct {
        const char *outline;
        enum status want;
        const char *cause;
    } cases[] = {
        {"0a", ST_OK, ""},
        {"01ab", ST_OK, ""},
        {"01ba", ST_OK, ""},
        {"1b", ST_OK, ""},
        {"", ST_MALFORMED, "does not begin with a commit"},
        {"a0", ST_MALFORMED, "does not begin with a commit"},
        {"0a1b", ST_MALFORMED, "item 3: only blobs may follow"},
        {"10", ST_MALFORMED, "consecutive"},
        {"00", ST_MALFORMED, "consecutive"},
        {"0f", ST_MALFORMED, "consecutive"},
        {"0g", ST_MALFORMED, "consecutive"},
        {"0o", ST_MALFORMED, "consecutive"},
        {"0p", ST_MALFORMED, "consecutive"},
        {"0ab", ST_MALFORMED, "named by no commit"},
        {"01aab", ST_MALFORMED, "sent twice"},
        {"0la", ST_MALFORMED, "two lengths"},
        {"la", ST_MALFORMED, "length that its commit states"},
        {"0c", ST_MALFORMED, "cut short"},
        {"0t", ST_MALFORMED, "item 2"},
        {"h", ST_TOO_BIG, "8 MiB"},
    };
    struct bytes items[128] = {0};
    struct blob_ref refs[2];
    make_items(items, refs);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct append append;
        struct error err = {0};
        enum status st = append_parse(request_of(items, cases[i].outline), &append, &err);
        REQUIRE(st == cases[i].want && strstr(err.message, cases[i].cause), "\"%s\": got %d (%s)",
                cases[i].outline, st, err.message);
        append_free(&append);
    }
}

static void a_blob_that_is_left_out_is_listed_as_empty(void **state)
{
    (void)state;
    struct bytes items[128] = {0};
    struct blob_ref refs[2];
    struct append append;
    struct error err;
    make_items(items, refs);
    REQUIRE_OK(append_parse(request_of(items, "01b"), &append, &err), err);
    assert_true(append.count == 2 && bytes_equal(append.commits[1].entry, items['1']));
    assert_int_equal(append.blobs.count, 2);
    const struct append_blob *absent = table_find(&append.blobs, &refs[0].hash);
    const struct append_blob *sent = table_find(&append.blobs, &refs[1].hash);
    assert_true(absent->length == 4 && absent->blob.len == 0);
    REQUIRE_OK(blob_check(sent->blob, &refs[1], NULL, &err), err);
    append_free(&append);
}

static void expect_parse(struct bytes request, enum status want)
{
    struct append append;
    struct error err = {0};
    enum status st = append_parse(request, &append, &err);
    REQUIRE(st == want, "%zu bytes: got %d (%s)", request.len, st, err.message);
    append_free(&append);
}

static void limits_are_exact(void **state)
{
    (void)state;
    struct buffer request = {0};
    struct blob_ref ref;
    struct error err;
    struct bytes blob = make_blob("a", bytes_of(zeroes(), BLOB_MAX_CONTENT_BYTES), &ref);
    struct commit commit = naming(NULL, ref, ref.length);
    for (size_t i = 0; i < APPEND_MAX_COMMITS; i++) {
        buffer_append(&request, commit.entry);
        commit = commit_after(&commit, (struct commit_draft){0});
    }
    size_t commits_len = request.len;
    dcbor_put_bytes(&request, blob);
    expect_parse(buffer_view(&request), ST_OK);
    request.len = commits_len;
    dcbor_put_bytes(&request, bytes_of(zeroes(), BLOB_MAX_BYTES + 1));
    expect_parse(buffer_view(&request), ST_TOO_BIG);
    request.len = commits_len;
    buffer_append(&request, commit.entry);
    expect_parse(buffer_view(&request), ST_TOO_BIG);
    expect_parse(bytes_of(zeroes(), APPEND_MAX_BYTES), ST_MALFORMED);
    expect_parse(bytes_of(zeroes(), APPEND_MAX_BYTES + 1), ST_TOO_BIG);
    assert_int_equal(
        blob_make(bytes_of(zeroes(), BLOB_MAX_CONTENT_BYTES + 1), &request, &ref, &err),
        ST_TOO_BIG);
    buffer_free(&request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blob_is_salted_and_checked_by_hash_and_length),
        cmocka_unit_test(a_request_is_one_runs_commits_and_then_their_blobs),
        cmocka_unit_test(a_blob_that_is_left_out_is_listed_as_empty),
        cmocka_unit_test(limits_are_exact),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
