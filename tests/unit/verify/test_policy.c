/* Policies, and the checkpoints and receipts that they judge. */
#include "base/signer.h"
#include "core/receipt.h"
#include "unit/vectors.h"

#include <sodium.h>
#include <string.h>

static struct policy *parsed_policy(struct bytes text)
{
    struct policy *policy;
    struct error err;
    REQUIRE_OK(policy_parse(text, &policy, &err), err);
    return policy;
}

static void policy_vectors_get_their_answers(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("policies.json"), *item;
    FOR_EACH_ITEM (item, cases) {
        struct policy *policy;
        struct error err = {0};
        if (!vector_expect(item, policy_parse(vector_text(item, "policy"), &policy, &err), &err)) {
            VECTOR_CHECK(item, policy == NULL);
            continue;
        }
        size_t logs = 0, witnesses = 0;
        while (policy_log(policy, logs) != NULL)
            logs++;
        while (policy_witness(policy, witnesses) != NULL)
            witnesses++;
        VECTOR_CHECK(item, logs == vector_number(item, "logs"));
        VECTOR_CHECK(item, witnesses == vector_number(item, "witnesses"));
        policy_free(policy);
    }
}

static uint64_t witness_bits(const struct policy *policy, const json_t *names)
{
    const json_t *name;
    uint64_t bits = 0;
    FOR_EACH_ITEM (name, names) {
        size_t i = 0;
        while (strcmp(policy_witness(policy, i)->name, vector_string(name, NULL)) != 0)
            i++;
        bits |= (uint64_t)1 << i;
    }
    return bits;
}

static void checkpoint_vectors_get_their_answers(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("checkpoints.json"), *item;
    FOR_EACH_ITEM (item, cases) {
        struct policy *policy = parsed_policy(vector_text(item, "policy"));
        struct verified_checkpoint got;
        struct error err = {0};
        if (vector_expect(item, policy_verify(policy, vector_text(item, "note"), &got, &err),
                          &err)) {
            const struct tree_head *tree = &got.checkpoint.tree;
            VECTOR_CHECK(item, bytes_equal(got.checkpoint.origin, vector_text(item, "origin")));
            VECTOR_CHECK(item, bytes_is(got.checkpoint.origin, got.log->origin));
            VECTOR_CHECK(item, tree->size == vector_number(item, "size"));
            VECTOR_CHECK(item, bytes_equal(hash_view(&tree->root), vector_base64(item, "root")));
            VECTOR_CHECK(item,
                         got.witnesses == witness_bits(policy, vector_field(item, "witnesses")));
            VECTOR_CHECK(item, got.witnessed == vector_flag(item, "witnessed"));
        }
        policy_free(policy);
    }
}

static void receipt_vectors_get_their_answers(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("receipts.json"), *item;
    FOR_EACH_ITEM (item, cases) {
        struct policy *policy = parsed_policy(vector_text(item, "policy"));
        struct hash leaf = vector_hash(item, "leaf");
        struct receipt receipt;
        struct verified_checkpoint got = {0};
        struct error err = {0};
        enum status st = receipt_parse(vector_text(item, "receipt"), &receipt, &err);
        if (st == ST_OK)
            st = receipt_verify(&receipt, &leaf, policy, &got, &err);
        if (vector_expect(item, st, &err)) {
            VECTOR_CHECK(item, receipt.index == vector_number(item, "index"));
            VECTOR_CHECK(item, got.checkpoint.tree.size == vector_number(item, "size"));
            VECTOR_CHECK(item, got.witnessed == vector_flag(item, "witnessed"));
        }
        policy_free(policy);
    }
}

static void no_cut_or_changed_receipt_passes(void **state)
{
    (void)state;
    const json_t *item = json_array_get(vectors_own("receipts.json"), 0);
    struct policy *policy = parsed_policy(vector_text(item, "policy"));
    struct hash leaf = vector_hash(item, "leaf");
    struct buffer text = {0};
    struct receipt receipt;
    struct verified_checkpoint got;
    struct error err;
    assert_string_equal(vector_string(item, "result"), "ok");
    buffer_append(&text, vector_text(item, "receipt"));
    for (size_t at = 0; at < text.len; at++) {
        struct bytes cut = exact_copy(bytes_of(text.ptr, at));
        text.ptr[at] ^= (uint8_t)(1U << at % 8);
        const struct bytes damaged[] = {cut, buffer_view(&text)};
        for (size_t i = 0; i < COUNT_OF(damaged); i++)
            REQUIRE(receipt_parse(damaged[i], &receipt, &err) != ST_OK ||
                        receipt_verify(&receipt, &leaf, policy, &got, &err) != ST_OK,
                    "%s at %zu", i == 0 ? "cut" : "changed", at);
        text.ptr[at] ^= (uint8_t)(1U << at % 8);
    }
    buffer_free(&text);
    policy_free(policy);
}

static void a_cosignature_gives_back_its_line_and_time(void **state)
{
    (void)state;
    const struct signer *log = named_signer("log.example"), *witness = named_signer("w.example");
    struct public_key cosigner = note_cosigner_key(witness);
    struct buffer text = {0}, line = {0}, trust = {0};
    struct note note;
    struct note_signature signature;
    struct verified_checkpoint got;
    struct error err;
    checkpoint_sign(&(struct tree_head){3, {{1}}}, &log, 1, &text);
    REQUIRE_OK(note_parse(buffer_view(&text), &note, &err), err);
    assert_int_equal(note_verify(&note, &cosigner, NULL, &err), ST_NOT_FOUND);
    note_cosign(note.text, witness, 1800000000, &line);
    buffer_append(&text, buffer_view(&line));

    buffer_printf(&trust, "log %s\nwitness w %s https://w.example/a\nquorum w\n",
                  vkey_text(signer_public(log)).text, vkey_text(&cosigner).text);
    struct policy *policy = parsed_policy(exact_take(&trust));
    assert_null(policy_log(policy, 0)->url);
    assert_string_equal(policy_witness(policy, 0)->url, "https://w.example/a");
    REQUIRE_OK(policy_verify(policy, exact_take(&text), &got, &err), err);
    assert_true(got.witnessed && !policy_quorum_met(policy, 0));
    assert_int_equal(got.witness_time_s[0], 1800000000);
    REQUIRE_OK(note_verify(&got.checkpoint.note, &cosigner, &signature, &err), err);
    assert_true(bytes_equal(signature.line, exact_take(&line)));
    policy_free(policy);
}

static void a_key_alone_is_trusted_for_one_origin(void **state)
{
    (void)state;
    const struct signer *signers[] = {named_signer("log.example"), named_signer("second")};
    const struct {
        size_t key;
        const char *origin;
        enum status want;
    } cases[] = {{0, NULL, ST_OK},
                 {0, "second", ST_INVALID},
                 {1, NULL, ST_INVALID},
                 {1, "log.example", ST_OK}};
    struct buffer text = {0};
    checkpoint_sign(&(struct tree_head){3, {{1}}}, signers, 2, &text);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct public_key *key = signer_public(signers[cases[i].key]);
        struct policy *policy;
        struct verified_checkpoint got;
        struct error err;
        REQUIRE_OK(policy_from_key(key, cases[i].origin, &policy, &err), err);
        assert_int_equal(policy_verify(policy, buffer_view(&text), &got, &err), cases[i].want);
        assert_int_equal(got.witnessed, cases[i].want == ST_OK);
        policy_free(policy);
    }
    buffer_free(&text);
}

static void a_notes_text_may_hold_empty_lines(void **state)
{
    (void)state;
    const struct signer *signer = named_signer("poet");
    struct buffer text = {0};
    struct note note;
    struct error err;
    buffer_append_str(&text, "one\n\ntwo\n\n");
    note_sign(bytes_str("one\n\ntwo\n"), signer, &text);
    REQUIRE_OK(note_parse(exact_take(&text), &note, &err), err);
    assert_true(bytes_is(note.text, "one\n\ntwo\n"));
    REQUIRE_OK(note_verify(&note, signer_public(signer), NULL, &err), err);
}

static void oversized_input_is_refused(void **state)
{
    (void)state;
    static uint8_t newlines[NOTE_MAX_BYTES + 1];
    struct note note;
    struct policy *policy;
    struct error err;
    memset(newlines, '\n', sizeof newlines);
    assert_int_equal(note_parse(bytes_of(newlines, sizeof newlines), &note, &err), ST_TOO_BIG);
    assert_int_equal(policy_parse(bytes_of(newlines, POLICY_MAX_BYTES + 1), &policy, &err),
                     ST_TOO_BIG);
}

static void a_policys_error_names_the_line_but_no_secret(void **state)
{
    (void)state;
    struct policy *policy;
    struct error err;
    assert_int_equal(policy_parse(bytes_str("# a\n\n0123456789abcdef\n"), &policy, &err),
                     ST_MALFORMED);
    assert_non_null(strstr(err.message, "line 3"));
    assert_null(strstr(err.message, "abcdef"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(policy_vectors_get_their_answers),
        cmocka_unit_test(checkpoint_vectors_get_their_answers),
        cmocka_unit_test(receipt_vectors_get_their_answers),
        cmocka_unit_test(no_cut_or_changed_receipt_passes),
        cmocka_unit_test(a_cosignature_gives_back_its_line_and_time),
        cmocka_unit_test(a_key_alone_is_trusted_for_one_origin),
        cmocka_unit_test(a_notes_text_may_hold_empty_lines),
        cmocka_unit_test(oversized_input_is_refused),
        cmocka_unit_test(a_policys_error_names_the_line_but_no_secret),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
