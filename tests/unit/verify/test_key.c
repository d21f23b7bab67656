#include "base/signer.h"
#include "core/key.h"
#include "unit/vectors.h"

#include <sodium.h>
#include <string.h>

static void vkey_vectors_get_their_answers(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("vkeys.json"), *item;
    FOR_EACH_ITEM (item, cases) {
        enum key_type type = (enum key_type)vector_number(item, "type");
        struct public_key key;
        struct error err = {0};
        uint8_t id[4];
        if (!vector_expect(item, vkey_parse(vector_text(item, "vkey"), type, &key, &err), &err))
            continue;
        const json_t *want = vector_field(item, "key");
        store_be(id, sizeof id, key.id);
        VECTOR_CHECK(item, key.type == type && bytes_is(vector_text(want, "name"), key.name));
        VECTOR_CHECK(item, bytes_equal(bytes_of(id, sizeof id), vector_hex(want, "id")));
        VECTOR_CHECK(item,
                     bytes_equal(bytes_of(key.bytes, KEY_BYTES), vector_base64(want, "public")));
        VECTOR_CHECK(item, strcasecmp(vkey_text(&key).text, vector_string(item, "vkey")) == 0);
    }
}

static void a_private_key_survives_its_text_form(void **state)
{
    (void)state;
    char longest[KEY_NAME_MAX_BYTES + 1] = {0};
    const struct signer *signer = named_signer(memset(longest, 'n', KEY_NAME_MAX_BYTES));
    struct signer *parsed;
    struct buffer text = {0};
    struct error err;
    uint8_t signature[SIGNATURE_BYTES];
    signer_encode(signer, &text);
    REQUIRE_OK(signer_parse(exact_take(&text), &parsed, &err), err);
    const struct public_key *key = signer_public(signer);
    assert_string_equal(vkey_text(signer_public(parsed)).text, vkey_text(key).text);

    signer_sign(parsed, bytes_str("message"), signature);
    assert_true(signature_valid(key->bytes, bytes_str("message"), bytes_of(signature, 64)));
    assert_false(signature_valid(key->bytes, bytes_str("massage"), bytes_of(signature, 64)));
    assert_false(signature_valid(key->bytes, bytes_str("message"), bytes_of(signature, 63)));
    signer_free(parsed);
}

static void a_damaged_private_key_is_refused_and_not_quoted(void **state)
{
    (void)state;
    struct buffer text = {0};
    struct signer *parsed;
    struct public_key key;
    struct error err;
    char secret[9];
    signer_encode(named_signer("writer"), &text);
    assert_true(bytes_to_string(bytes_of(text.ptr + text.len - 20, 8), secret, sizeof secret));
    assert_int_equal(vkey_parse(buffer_view(&text), KEY_ED25519, &key, &err), ST_MALFORMED);
    assert_true(strstr(err.message, "private key") && !strstr(err.message, secret));
    for (size_t at = 0; at < text.len; at++) {
        assert_int_equal(signer_parse(bytes_of(text.ptr, at), &parsed, &err), ST_MALFORMED);
        text.ptr[at] ^= 1;
        assert_int_equal(signer_parse(buffer_view(&text), &parsed, &err), ST_MALFORMED);
        assert_true(parsed == NULL && !strstr(err.message, secret));
        text.ptr[at] ^= 1;
    }
    secret_buffer_free(&text);
}

static void new_keys_differ_and_need_a_good_name(void **state)
{
    (void)state;
    struct signer *first, *second;
    struct error err;
    REQUIRE_OK(signer_create(bytes_str("a"), NULL, &first, &err), err);
    REQUIRE_OK(signer_create(bytes_str("a"), NULL, &second, &err), err);
    assert_memory_not_equal(signer_public(first)->bytes, signer_public(second)->bytes, KEY_BYTES);
    signer_free(first);
    signer_free(second);
    assert_int_equal(signer_create(bytes_str("a\xff"), NULL, &first, &err), ST_MALFORMED);
    assert_null(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vkey_vectors_get_their_answers),
        cmocka_unit_test(a_private_key_survives_its_text_form),
        cmocka_unit_test(a_damaged_private_key_is_refused_and_not_quoted),
        cmocka_unit_test(new_keys_differ_and_need_a_good_name),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
