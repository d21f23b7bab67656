#include "core/evidence.h"
#include "unit/vectors.h"

#include <string.h>

static void vectors_get_their_answers(void **state)
{
    (void)state;
    static const char *const weights[] = {
        [EVIDENCE_NONE] = "none", [EVIDENCE_WARNING] = "warning", [EVIDENCE_FINDING] = "finding"};
    const json_t *cases = vectors_own("evidence.json"), *item;
    FOR_EACH_ITEM (item, cases) {
        struct commit commit = vector_commit(item, "entry");
        struct evidence got = evidence_read(&commit, vector_flag(item, "reported_run"));
        VECTOR_CHECK(item, strcmp(weights[got.weight], vector_string(item, "weight")) == 0);
        VECTOR_CHECK(item, got.malformed == vector_flag(item, "malformed"));
        if (got.weight == EVIDENCE_NONE || got.malformed)
            continue;
        const json_t *want = vector_field(item, "evidence");
        VECTOR_CHECK(item, bytes_equal(got.class, vector_text(want, "class")));
        VECTOR_CHECK(item, bytes_equal(got.source, vector_text(want, "source")));
        VECTOR_CHECK(item, bytes_equal(got.outcome, vector_text(want, "outcome")));
        VECTOR_CHECK(item, bytes_equal(got.target, vector_text(want, "target")));
        VECTOR_CHECK(item, got.step == vector_number(want, "step"));
        VECTOR_CHECK(item, got.count == vector_number(want, "count"));
    }
}

static void only_a_first_task_marks_a_run_as_reported(void **state)
{
    (void)state;
    static const struct {
        const char *name, *kind, *body;
        uint64_t seq;
        bool want;
    } cases[] = {
        {"a reported task", "task", "\xa1\x68reported\xf5", 0, true},
        {"a later task", "task", "\xa1\x68reported\xf5", 1, false},
        {"a step", "step", "\xa1\x68reported\xf5", 0, false},
        {"false", "task", "\xa1\x68reported\xf4", 0, false},
        {"the integer 1", "task", "\xa1\x68reported\x01", 0, false},
        {"no field", "task", "\xa0", 0, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct commit commit = {.kind = bytes_str(cases[i].kind),
                                .body = bytes_str(cases[i].body),
                                .seq = cases[i].seq};
        REQUIRE(commit_begins_reported_run(&commit) == cases[i].want, "%s", cases[i].name);
    }
}

static void a_seals_status_is_a_known_word(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\xa1\x66status\x64"
         "done",
         "done"},
        {"\xa1\x66status\x66"
         "failed",
         "failed"},
        {"\xa1\x66status\x69"
         "cancelled",
         "cancelled"},
        {"\xa1\x66status\x6binterrupted", "interrupted"},
        {"\xa1\x66status\x65"
         "done\n",
         "unknown"},
        {"\xa1\x66status\x44"
         "done",
         "unknown"},
        {"\xa0", "unknown"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct commit seal = {.kind = bytes_str("seal"), .body = bytes_str(cases[i][0])};
        assert_string_equal(commit_seal_status(&seal), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_get_their_answers),
        cmocka_unit_test(only_a_first_task_marks_a_run_as_reported),
        cmocka_unit_test(a_seals_status_is_a_known_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
