/* Writing and looking into CBOR. What a reader must refuse is in spec/vectors/commits.json. */
#include "base/fields.h"
#include "core/dcbor.h"
#include "unit/vectors.h"

static void integers_have_one_encoding(void **state)
{
    (void)state;
    static const struct {
        int64_t value;
        const char *hex;
    } cases[] = {
        {0, "00"},
        {23, "17"},
        {24, "1818"},
        {255, "18ff"},
        {256, "190100"},
        {65535, "19ffff"},
        {65536, "1a00010000"},
        {4294967295, "1affffffff"},
        {4294967296, "1b0000000100000000"},
        {DCBOR_MAX_INT, "1b001fffffffffffff"},
        {-1, "20"},
        {-24, "37"},
        {-25, "3818"},
        {-257, "390100"},
        {-DCBOR_MAX_INT, "3b001ffffffffffffe"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        struct bytes in = exact_hex(cases[i].hex);
        struct dcbor_item item;
        struct error err;
        dcbor_put_int(&out, cases[i].value);
        REQUIRE(bytes_equal(exact_take(&out), in), "%s", cases[i].hex);
        REQUIRE_OK(dcbor_take_as(&in, DCBOR_INT, &item, &err), err);
        REQUIRE(item.number == cases[i].value && in.len == 0, "%s", cases[i].hex);
    }
}

static void lengths_that_would_wrap_are_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {"5bffffffffffffffff00", "7bfffffffffffffff700",
                                        "9bffffffffffffffff00", "bb800000000000000000",
                                        "5affffffff00",         "ba8000000000"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes in = exact_hex(cases[i]), value;
        struct error err;
        REQUIRE(dcbor_take_value(&in, 16, &value, &err) == ST_MALFORMED, "%s", cases[i]);
    }
}

static struct bytes sample_map(void)
{
    struct fields fields = {0}, inner = {0};
    struct buffer out = {0};
    fields_str(&fields, "text", "a\xff");
    fields_bytes(&fields, "z", bytes_str("\xff"));
    fields_bool(&fields, "on", true);
    fields_int(&inner, "n", 1);
    fields_finish(&inner, fields_add(&fields, bytes_str("m")));
    struct buffer *list = fields_add(&fields, bytes_str("l"));
    dcbor_put_array(list, 2);
    dcbor_put_array(list, 1);
    dcbor_put_null(list);
    dcbor_put_bool(list, false);
    fields_int(&fields, "n", -2);
    fields_finish(&fields, &out);
    assert_true(fields.count == 0 && fields.pairs.ptr == NULL);
    return exact_take(&out);
}

static void fields_are_sorted_and_their_text_repaired(void **state)
{
    (void)state;
    /* {"l": [[null], false], "m": {"n": 1}, "n": -2, "z": h'ff', "on": true, "text": "a\ufffd"} */
    struct bytes want =
        exact_hex("a6616c8281f6f4616da1616e01616e21617a41ff626f6ef564746578746461efbfbd");
    assert_true(bytes_equal(sample_map(), want));
}

static void a_field_without_exactly_one_value_fails_the_buffer(void **state)
{
    (void)state;
    for (size_t values = 0; values < 3; values++) {
        struct fields fields = {0};
        struct buffer out = {0}, *value = fields_add(&fields, bytes_str("a"));
        for (size_t i = 0; i < values; i++)
            dcbor_put_null(value);
        fields_finish(&fields, &out);
        assert_int_equal(out.failed, values != 1);
        buffer_free(&out);
    }
}

static void a_value_ends_where_it_should_and_keeps_to_its_depth(void **state)
{
    (void)state;
    struct bytes map = sample_map(), in, value;
    struct buffer longer = {0};
    struct error err;
    for (size_t len = 0; len < map.len; len++) {
        in = exact_copy(bytes_of(map.ptr, len));
        assert_int_equal(dcbor_take_value(&in, 3, &value, &err), ST_MALFORMED);
    }
    in = map;
    assert_int_equal(dcbor_take_value(&in, 2, &value, &err), ST_MALFORMED);
    buffer_append(&longer, map);
    buffer_append_str(&longer, "rest");
    in = exact_take(&longer);
    REQUIRE_OK(dcbor_take_value(&in, 3, &value, &err), err);
    assert_true(bytes_equal(value, map) && bytes_is(in, "rest"));
}

static void look_ups_need_the_right_key_and_type(void **state)
{
    (void)state;
    struct bytes map = sample_map(), text = {0}, list, value;
    struct dcbor_cursor cursor;
    int64_t number = 7;
    assert_false(dcbor_get_int(map, "on", &number) || dcbor_get_int(map, "absent", &number));
    assert_false(dcbor_get_text(map, "z", &text) || dcbor_get_bytes(map, "text", &text));
    assert_true(number == 7 && text.len == 0);
    assert_true(dcbor_get_int(map, "n", &number) && number == -2);
    assert_true(dcbor_get_bytes(map, "z", &text) && bytes_is(text, "\xff"));
    assert_true(dcbor_get_text(map, "text", &text) && bytes_is(text, "a\xef\xbf\xbd"));
    assert_true(dcbor_is_true(map, "on") && !dcbor_is_true(map, "o") && !dcbor_is_true(map, "m"));

    assert_true(dcbor_find(map, "l", &list) && !dcbor_find(list, "l", &value));
    assert_true(dcbor_open(list, DCBOR_ARRAY, &cursor));
    assert_true(dcbor_next(&cursor, NULL, &value) && bytes_is(value, "\x81\xf6"));
    assert_true(dcbor_next(&cursor, NULL, &value) && bytes_is(value, "\xf4"));
    assert_false(dcbor_next(&cursor, NULL, &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_have_one_encoding),
        cmocka_unit_test(lengths_that_would_wrap_are_refused),
        cmocka_unit_test(fields_are_sorted_and_their_text_repaired),
        cmocka_unit_test(a_field_without_exactly_one_value_fails_the_buffer),
        cmocka_unit_test(a_value_ends_where_it_should_and_keeps_to_its_depth),
        cmocka_unit_test(look_ups_need_the_right_key_and_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
