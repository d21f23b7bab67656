/* UTF-8, base64 and hex, and the written forms of hashes. */
#include "core/text.h"
#include "unit/vectors.h"

static void utf8_is_valid_only_in_its_shortest_form(void **state)
{
    (void)state;
    static const char *const valid[] = {"",       "00",       "7f",          "c280",
                                        "dfbf",   "e0a080",   "ed9fbf",      "ee8080",
                                        "efbfbf", "f0908080", "61f48fbfbf61"};
    static const char *const invalid[] = {"80",       "c080",       "c1bf",   "c2",     "c241",
                                          "e09fbf",   "eda080",     "edbfbf", "61e282", "f08fbfbf",
                                          "f4908080", "f888808080", "c280ff"};
    for (size_t i = 0; i < COUNT_OF(valid); i++)
        REQUIRE(utf8_valid(exact_hex(valid[i])), "%s", valid[i]);
    for (size_t i = 0; i < COUNT_OF(invalid); i++) {
        struct buffer repaired = {0};
        utf8_repair(&repaired, exact_hex(invalid[i]));
        REQUIRE(!utf8_valid(exact_hex(invalid[i])), "%s", invalid[i]);
        REQUIRE(repaired.len > 0 && utf8_valid(exact_take(&repaired)), "%s", invalid[i]);
    }
    assert_true(utf8_valid(exact_copy(bytes_str("— a long run of ASCII — and another"))));
    assert_false(utf8_valid(exact_copy(bytes_str("— a long run of ASCII \xff and another"))));
}

static void a_cut_keeps_whole_characters(void **state)
{
    (void)state;
    static const size_t kept[] = {0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10, 10};
    struct bytes text = exact_copy(bytes_str("aé夜🦉"));
    for (size_t limit = 0; limit < COUNT_OF(kept); limit++)
        assert_int_equal(utf8_cut(text, limit).len, kept[limit]);
}

static void escaped_text_cannot_steer_a_terminal(void **state)
{
    (void)state;
    static const struct {
        const char *hex, *want;
    } cases[] = {
        {"61c3a920e5a49c", "aé 夜"},   {"0a0d09", "\\n\\r\\t"}, {"1b5b324a", "\\x1b[2J"},
        {"00087f", "\\x00\\x08\\x7f"}, {"9bff", "\\x9b\\xff"},  {"c29b", "\\u009b"},
        {"e280ae", "\\u202e"},         {"e281a6", "\\u2066"},   {"e2808b", "\\u200b"},
        {"e280a8", "\\u2028"},         {"efbbbf", "\\ufeff"},   {"f3a08181", "\\U000e0041"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        text_escape(&out, exact_hex(cases[i].hex));
        assert_string_equal(buffer_str(&out), cases[i].want);
        buffer_free(&out);
    }
}

static void what_editors_do_is_undone(void **state)
{
    (void)state;
    static const struct {
        const char *name, *hex, *want;
    } cases[] = {
        {"nothing", "", ""},
        {"CRLF, but not a lone CR", "610d0a620d630d", "a\nb\rc\r"},
        {"a byte-order mark", "efbbbf61", "a"},
        {"UTF-16LE", "fffe6100e9001c593ed889dd0d000a00", "aé夜🦉\n"},
        {"UTF-16BE", "feff0061d83edd89", "a🦉"},
        {"half a unit", "fffe610062", NULL},
        {"a lone high surrogate", "feffd83e0061", NULL},
        {"a lone low surrogate", "feffdd89", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        struct error err;
        enum status st = text_normalize(exact_hex(cases[i].hex), &out, &err);
        struct bytes got = exact_take(&out);
        REQUIRE(cases[i].want ? st == ST_OK && bytes_is(got, cases[i].want) : st == ST_MALFORMED,
                "%s", cases[i].name);
    }
}

static void base64_round_trips_at_every_length(void **state)
{
    (void)state;
    uint8_t data[100], decoded[sizeof data];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)(251 * i + 255);
    for (size_t size = 0; size <= sizeof data; size++) {
        struct buffer out = {0};
        size_t len;
        base64_append(&out, bytes_of(data, size));
        struct bytes text = exact_take(&out);
        assert_true(base64_valid(text, &len) && len == size);
        assert_true(base64_decode(text, decoded, size, &len));
        assert_true(bytes_equal(bytes_of(decoded, len), bytes_of(data, size)));
        assert_true(size == 0 || !base64_decode(text, decoded, size - 1, &len));
    }
}

static void base64_has_one_form(void **state)
{
    (void)state;
    static const char *const refused[] = {
        "A",
        "AA",
        "AA=",
        "AB==",
        "AAB=",
        "====",
        "AAAA====",
        "AA==AAAA",
        "AAAA\n",
        " AAAA",
        "AA-_",
        "AAA\xff",
        "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==AAAA"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        uint8_t out[64];
        size_t len;
        struct bytes text = exact_copy(bytes_str(refused[i]));
        REQUIRE(!base64_valid(text, &len) && !base64_decode(text, out, sizeof out, &len), "\"%s\"",
                refused[i]);
    }
}

#define ABC_HEX "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015a"

static void ids_are_read_as_people_pass_them_on(void **state)
{
    (void)state;
    static const char *const accepted[] = {ABC_HEX "d", "sha256:" ABC_HEX "d",
                                           "SHA256:" ABC_HEX "D"};
    static const char *const refused[] = {"",          "sha256:",     ABC_HEX,
                                          ABC_HEX "g", ABC_HEX "d00", "sha1:" ABC_HEX "d"};
    const struct bytes parts[] = {bytes_str("a"), {0}, bytes_str("bc")};
    struct hash want = hash_parts(parts, COUNT_OF(parts)), got;
    assert_string_equal(hash_hex(&want).text, ABC_HEX "d");
    for (size_t i = 0; i < COUNT_OF(accepted); i++)
        REQUIRE(hash_parse_id(bytes_str(accepted[i]), &got) && hash_equal(&got, &want), "%s",
                accepted[i]);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        REQUIRE(!hash_parse_id(bytes_str(refused[i]), &got), "%s", refused[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_is_valid_only_in_its_shortest_form),
        cmocka_unit_test(a_cut_keeps_whole_characters),
        cmocka_unit_test(escaped_text_cannot_steer_a_terminal),
        cmocka_unit_test(what_editors_do_is_undone),
        cmocka_unit_test(base64_round_trips_at_every_length),
        cmocka_unit_test(base64_has_one_form),
        cmocka_unit_test(ids_are_read_as_people_pass_them_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
