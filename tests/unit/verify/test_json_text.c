#include "unit/unit.h"

#include "base/json_text.h"

static void parsing_is_strict_unless_asked(void **state)
{
    static const struct {
        const char *name, *input;
        size_t flags;
        const char *want; /* NULL: refused. */
    } cases[] = {
        {"NUL in a string", "{\"a\": \"\\u0000\"}", 0, "{\"a\":\"\\u0000\"}"},
        {"repeated key", "[{\"a\": 1, \"a\": 2}]", 0, NULL},
        {"repeated key, any value", "{\"a\": 1, \"a\": 2}", JSON_DECODE_ANY, NULL},
        {"empty", "", 0, NULL},
        {"bare string", "\"a\"", 0, NULL},
        {"bare string, any value", "\"a\"", JSON_DECODE_ANY, "\"a\""},
        {"trailing text", "[] x", 0, NULL},
        {"trailing text, a prefix", "[] x", JSON_DISABLE_EOF_CHECK, "[]"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0};
        json_t *value = json_text_parse_with(bytes_str(cases[i].input), cases[i].flags, NULL);
        json_text_append(&text, value);
        REQUIRE(cases[i].want ? bytes_is(buffer_view(&text), cases[i].want) : value == NULL,
                "%s: got %s", cases[i].name, buffer_str(&text));
        json_decref(value);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(parsing_is_strict_unless_asked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
