#include "base/row_merge.h"
#include "source/row_index.h"
#include "unit/vectors.h"

#include <sodium.h>
#include <string.h>

#define MAX_ENTRIES 8

struct row {
    struct bytes body;
    enum evidence_weight weight; /* EVIDENCE_NONE if no row begins with this entry. */
    bool merged;
};

static void check_rows(const json_t *item, const struct row *rows, struct evidence_totals totals)
{
    const json_t *wanted = vector_field(item, "rows"), *want;
    FOR_EACH_ITEM (want, wanted) {
        const struct row *row = &rows[vector_number(want, "first")];
        bool is_finding = strcmp(vector_string(want, "weight"), "finding") == 0;
        struct bytes body =
            vector_base64(json_array_get(vector_field(item, "bodies"), want_at), NULL);
        VECTOR_CHECK(item, row->weight == (is_finding ? EVIDENCE_FINDING : EVIDENCE_WARNING));
        VECTOR_CHECK(item, row->merged ? bytes_equal(row->body, body) : body.len == 0);
        totals.findings -= is_finding;
        totals.warnings -= !is_finding;
    }
    VECTOR_CHECK(item, totals.findings == 0 && totals.warnings == 0);
}

static void vectors_get_their_answers(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("rows.json"), *item, *entry;
    FOR_EACH_ITEM (item, cases) {
        struct row_index index = {0};
        struct row rows[MAX_ENTRIES] = {0};
        struct evidence_totals exact = {0}, counted = {0};
        FOR_EACH_ITEM (entry, vector_field(item, "entries")) {
            struct commit commit = vector_commit(entry, NULL);
            struct evidence evidence = evidence_read(&commit, vector_flag(item, "reported_run"));
            struct indexed_row found;
            struct buffer merged = {0};
            struct error err;
            REQUIRE_OK(row_index_add(&index, &commit, &evidence, &exact, &found, &err), err);
            evidence_count(&evidence, &counted);
            VECTOR_CHECK(item, found.seq < MAX_ENTRIES);
            bool continues = found.seq != commit.seq;
            if (continues)
                row_merge(&merged, rows[found.seq].body, commit.body);
            rows[found.seq] = (struct row){continues ? exact_take(&merged) : commit.body,
                                           found.weight, continues};
        }
        check_rows(item, rows, exact);
        VECTOR_CHECK(item,
                     counted.findings == vector_number(vector_field(item, "counted"), "findings"));
        VECTOR_CHECK(item,
                     counted.warnings == vector_number(vector_field(item, "counted"), "warnings"));
        row_index_free(&index);
    }
}

static struct hash numbered(uint64_t number)
{
    return hash_bytes(bytes_of(&number, sizeof number));
}

static void expect_next(void *next, const void *value)
{
    assert_int_equal(*(const uint64_t *)value, (*(uint64_t *)next)++);
}

static void a_spilled_table_keeps_its_values_and_their_order(void **state)
{
    (void)state;
    const uint64_t count = 40000;
    struct spill_table *table = spill_table_create(sizeof(uint64_t));
    struct error err;
    /* Upwards to add the values, then downwards to change them. */
    for (uint64_t i = 0; i < 2 * count; i++) {
        uint64_t number = i < count ? i : 2 * count - 1 - i;
        struct hash key = numbered(number);
        uint64_t *value = spill_table_put(table, &key, &err);
        REQUIRE(value != NULL, "%s", err.message);
        assert_int_equal(*value, i < count ? 0 : number + 7);
        *value = i < count ? number + 7 : number;
    }
    uint64_t next = 0;
    REQUIRE_OK(spill_table_each(table, expect_next, &next, &err), err);
    assert_int_equal(next, count);
    spill_table_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_get_their_answers),
        cmocka_unit_test(a_spilled_table_keeps_its_values_and_their_order),
    };
    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
