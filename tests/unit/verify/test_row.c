#include "base/fields.h"
#include "base/row.h"
#include "core/dcbor.h"
#include "unit/vectors.h"

#include <time.h>

static struct fields evidence_of(const char *source, const char *target)
{
    struct fields fields = {0};
    fields_str(&fields, "class", "filesystem");
    fields_str(&fields, "source", source);
    fields_str(&fields, "outcome", "blocked");
    fields_str(&fields, "target", target);
    return fields;
}

/* `want` is what stands between the time and the ID. */
static void expect_row(struct fields *fields, const char *match, const char *want)
{
    struct buffer body = {0}, row = {0}, whole = {0};
    assert_int_equal(setenv("TZ", "EAST-2", 1), 0);
    tzset();
    fields_finish(fields, &body);
    struct commit commit = {.kind = bytes_str("evidence"),
                            .body = exact_take(&body),
                            .time_ms = 4447999,
                            .id = {{0xb7, 0xe3, 0xa1, 0xc0, 0x9d, 0x44, 0xff}}};
    struct evidence evidence = evidence_read(&commit, false);
    row_append(&row, &commit, &evidence, bytes_str(match));
    buffer_printf(&whole, "03:14:07  %s  sha256:b7e3a1c09d44…", want);
    assert_string_equal(buffer_str(&row), buffer_str(&whole));
    buffer_free(&row);
    buffer_free(&whole);
}

static void a_row_says_what_was_tried_and_who_says_so(void **state)
{
    (void)state;
    struct fields fields = evidence_of("sandbox", "/usr/bin/x");
    fields_int(&fields, "step", 4);
    fields_int(&fields, "count", 3);
    fields_str(&fields, "action", "write");
    fields_str(&fields, "errno", "EROFS");
    expect_row(&fields, "", "step 4  filesystem  blocked by sandbox  write /usr/bin/x (EROFS) ×3");
    fields = evidence_of("heuristic", "rule-id");
    expect_row(&fields, " rm -rf x\n", "step -  filesystem  blocked by rule  rm -rf x");
    fields = evidence_of("reported", "x");
    fields_str(&fields, "note", "why");
    expect_row(&fields, "", "step -  filesystem  blocked as reported  x (why)");
    expect_row(&fields, "", "step -  ?  ? by ? (malformed)  -");
}

static void untrusted_text_forges_no_column_or_line(void **state)
{
    (void)state;
    struct fields fields = evidence_of("sandbox", " a  b\n\x1b[1A ");
    expect_row(&fields, "", "step -  filesystem  blocked by sandbox  ·a ·b\\n\\x1b[1A·");
    fields = evidence_of("sandbox  x", "y");
    expect_row(&fields, "a\rb", "step -  filesystem  blocked by sandbox ·x (malformed)  a\\rb");
}

static void long_text_is_cut_between_characters(void **state)
{
    (void)state;
    struct buffer target = {0}, want = {0};
    buffer_printf(&target, "%0199dé", 0);
    buffer_printf(&want, "step -  filesystem  blocked by sandbox  %0199d…", 0);
    struct fields fields = evidence_of("sandbox", buffer_str(&target));
    expect_row(&fields, "", buffer_str(&want));
    buffer_free(&target);
    buffer_free(&want);
}

static void targets_beyond_twenty_are_counted(void **state)
{
    (void)state;
    struct fields fields = evidence_of("sandbox", "a"), one = {0};
    struct buffer want = {0};
    fields_int(&fields, "unlisted", 5);
    struct buffer *targets = fields_add(&fields, bytes_str("targets"));
    dcbor_put_array(targets, 22);
    dcbor_put_null(targets);
    buffer_append_str(&want, "step -  filesystem  blocked by sandbox  -");
    for (int i = 1; i < 22; i++) {
        fields_str(&one, "target", "a");
        fields_finish(&one, targets);
        buffer_append_str(&want, i < 20 ? ", a" : "");
    }
    buffer_append_str(&want, " and 7 more");
    expect_row(&fields, "", buffer_str(&want));
    buffer_free(&want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_says_what_was_tried_and_who_says_so),
        cmocka_unit_test(untrusted_text_forges_no_column_or_line),
        cmocka_unit_test(long_text_is_cut_between_characters),
        cmocka_unit_test(targets_beyond_twenty_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
