/* Views, buffers and error messages. */
#include "unit/vectors.h"

#include <errno.h>
#include <string.h>

static void a_failed_take_leaves_the_input_alone(void **state)
{
    (void)state;
    struct bytes in = exact_copy(bytes_str("abc")), out;
    uint64_t number;
    assert_false(bytes_take(&in, 4, &out) || bytes_take(&in, SIZE_MAX, &out));
    assert_false(bytes_take_be(&in, 4, &number) || bytes_take_copy(&in, 8, &number));
    assert_false(bytes_take_until(&in, ',', &out));
    assert_false(bytes_skip_prefix(&in, "abcd") || bytes_skip_prefix(&in, "ax"));
    assert_true(bytes_is(in, "abc"));
    assert_true(bytes_take_be(&in, 2, &number) && number == 0x6162 && bytes_is(in, "c"));
}

static void the_last_line_needs_no_newline(void **state)
{
    (void)state;
    static const char *const texts[] = {"a\n\nb", "a\n\nb\n"}, *const lines[] = {"a", "", "b"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct bytes in = exact_copy(bytes_str(texts[i])), line;
        for (size_t j = 0; j < COUNT_OF(lines); j++)
            assert_true(bytes_take_line(&in, &line) && bytes_is(line, lines[j]));
        assert_false(bytes_take_line(&in, &line));
    }
}

static void decimals_are_canonical_and_do_not_overflow(void **state)
{
    (void)state;
    static const char *const refused[] = {"",
                                          "00",
                                          "01",
                                          "+1",
                                          "-1",
                                          " 1",
                                          "1 ",
                                          "1/",
                                          "1:",
                                          "18446744073709551616",
                                          "184467440737095516150"};
    uint64_t number;
    assert_true(bytes_to_u64(bytes_str("0"), &number) && number == 0);
    assert_true(bytes_to_u64(bytes_str("18446744073709551615"), &number) && number == UINT64_MAX);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        REQUIRE(!bytes_to_u64(bytes_str(refused[i]), &number), "\"%s\"", refused[i]);
}

static void views_trim_compare_and_copy(void **state)
{
    (void)state;
    char text[4];
    assert_true(bytes_is(bytes_trim(bytes_str(" \t\r\na b\r\n")), "a b"));
    assert_int_equal(bytes_trim(bytes_str(" \n")).len, 0);
    assert_false(bytes_is(bytes_of("a\0", 2), "a"));
    assert_true(bytes_all_zero(bytes_of("\0\0\0", 3)) && bytes_all_zero((struct bytes){0}));
    assert_false(bytes_all_zero(bytes_of("\0\0\1", 3)) || bytes_all_zero(bytes_str("\1\1")));
    assert_true(bytes_to_string(bytes_str("abc"), text, sizeof text) && strcmp(text, "abc") == 0);
    assert_false(bytes_to_string(bytes_str("abcd"), text, sizeof text));
    assert_false(bytes_to_string(bytes_of("a\0b", 3), text, sizeof text));
}

static void a_buffer_grows_and_keeps_its_content(void **state)
{
    (void)state;
    struct buffer buf = {0};
    assert_string_equal(buffer_str(&buf), "");
    for (int i = 0; i < 1000; i++) {
        buffer_printf(&buf, "%03d", i);
        buffer_append_be(&buf, 2, 0x2c20);
        assert_int_equal(strlen(buffer_str(&buf)), 5 * (i + 1));
    }
    assert_memory_equal(buffer_str(&buf), "000, 001, ", 10);
    assert_string_equal(buffer_str(&buf) + 4990, "998, 999, ");
    buffer_free(&buf);
    assert_true(buf.ptr == NULL && buf.len == 0);
}

static void a_buffers_failure_lasts_until_it_is_cleared(void **state)
{
    (void)state;
    struct buffer buf = {0};
    struct error err;
    buffer_append_str(&buf, "a");
    assert_null(buffer_reserve(&buf, SIZE_MAX));
    buffer_append_str(&buf, "b");
    buffer_printf(&buf, "c");
    assert_true(buf.len == 1 && buffer_check(&buf, &err) == ST_IO);
    assert_string_equal(buffer_str(&buf), "");
    buffer_clear(&buf);
    buffer_append_str(&buf, "d");
    assert_true(bytes_is(exact_take(&buf), "d"));
}

static void errors_gain_context_and_keep_their_cause(void **state)
{
    (void)state;
    struct error err;
    assert_int_equal(error_set(&err, ST_TOO_BIG, "%d bytes", 9), ST_TOO_BIG);
    assert_int_equal(error_wrap(&err, "item %d", 2), ST_TOO_BIG);
    assert_int_equal(error_set(&err, ST_USAGE, "(%s)", err.message), ST_USAGE);
    assert_string_equal(err.message, "(item 2: 9 bytes)");
    assert_int_equal(error_wrap(&err, "%2000s", "a long path"), ST_USAGE);
    assert_non_null(strstr(err.message, ": (item 2: 9 bytes)"));

    assert_int_equal(error_system(&err, ENOSPC, "write"), ST_FULL);
    assert_int_equal(error_system(&err, EDQUOT, "write"), ST_FULL);
    assert_int_equal(error_system(&err, EACCES, "open"), ST_IO);
    assert_int_equal(error_system(&err, ENOENT, "open %s", "x"), ST_NOT_FOUND);
    assert_string_equal(err.message, "open x: No such file or directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_take_leaves_the_input_alone),
        cmocka_unit_test(the_last_line_needs_no_newline),
        cmocka_unit_test(decimals_are_canonical_and_do_not_overflow),
        cmocka_unit_test(views_trim_compare_and_copy),
        cmocka_unit_test(a_buffer_grows_and_keeps_its_content),
        cmocka_unit_test(a_buffers_failure_lasts_until_it_is_cleared),
        cmocka_unit_test(errors_gain_context_and_keep_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
