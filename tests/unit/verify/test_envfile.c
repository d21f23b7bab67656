#include "base/envfile.h"
#include "unit/vectors.h"

static void values_are_taken_as_written(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"# note\n\n  A=1\n_b2=\n", "A<1>_b2<>"},
        {"export A=1\nexport\tB = two words \nexport=3", "A<1>B<two words>export<3>"},
        {"A=x=y#z # note", "A<x=y#z>"},
        {"A=#x\nB= # note", "A<#x>B<>"},
        {"A=$HOME`id`\\n", "A<$HOME`id`\\n>"},
        {"A=' x # \\\"' # note", "A< x # \\\">"},
        {"A=\"\\\"\\\\\\$ it's \\n\"", "A<\"\\$ it's \\n>"},
        {"A=\"\"\nB=夜", "A<>B<夜>"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0}, shown = {0};
        struct error err;
        const char *name, *value;
        REQUIRE_OK(envfile_parse(exact_copy(bytes_str(cases[i][0])), &out, &err), err);
        for (struct bytes rest = exact_take(&out); envfile_next(&rest, &name, &value);)
            buffer_printf(&shown, "%s<%s>", name, value);
        assert_string_equal(buffer_str(&shown), cases[i][1]);
        buffer_free(&shown);
    }
}

static void an_error_gives_the_line_and_never_the_value(void **state)
{
    (void)state;
    static const struct {
        struct bytes text;
        const char *message;
    } cases[] = {
        {LITERAL("secret"), "line 1: expected NAME=value"},
        {LITERAL("\n=secret"), "line 2: expected NAME=value"},
        {LITERAL("1A=secret"), "line 1: expected NAME=value"},
        {LITERAL("set A=secret"), "line 1: expected NAME=value"},
        {LITERAL("A=\"secret\nmore\""), "line 1: the closing quote is missing"},
        {LITERAL("A=\"secret\\"), "line 1: the closing quote is missing"},
        {LITERAL("A='secret'more"), "line 1: text follows the closing quote"},
        {LITERAL("# note\rA=secret\r"), "line 1: it holds the control character 0x0d"},
        {LITERAL("A=secret\0B=1"), "line 1: it holds the control character 0x00"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        struct error err;
        assert_int_equal(envfile_parse(exact_copy(cases[i].text), &out, &err), ST_MALFORMED);
        assert_string_equal(err.message, cases[i].message);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_taken_as_written),
        cmocka_unit_test(an_error_gives_the_line_and_never_the_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
