#include "core/table.h"
#include "unit/unit.h"

#include <sodium.h>

#define KEY_COUNT 1000

static struct hash key_of(size_t number)
{
    struct hash key = {{0}};
    store_be(key.bytes + HASH_BYTES - 8, 8, number);
    return key;
}

static void fill(struct table *table, size_t count)
{
    for (size_t i = table->count; i < count; i++) {
        struct hash key = key_of(i);
        uint32_t *value = table_put(table, &key);
        REQUIRE(value != NULL && *value == 0, "key %zu is not new", i);
        *value = (uint32_t)i + 1;
    }
}

static void expect_first(struct table *table, size_t count)
{
    for (size_t i = 0; i <= KEY_COUNT; i++) {
        struct hash key = key_of(i);
        const uint32_t *value = table_find(table, &key);
        REQUIRE((value != NULL) == (i < count), "key %zu of %zu", i, count);
        if (value == NULL)
            continue;
        assert_true(*value == i + 1 && value == table_value_at(table, i));
        assert_true(hash_equal(table_key_at(table, i), &key));
        assert_int_equal(*(uint32_t *)table_put(table, &key), i + 1);
    }
    assert_int_equal(table->count, count);
}

static void keys_keep_their_order_through_growth_and_truncation(void **state)
{
    (void)state;
    static const size_t counts[] = {0, 8, 9, 3, KEY_COUNT, 999, 400, 700, 0, 5, 0, 512};
    struct table table = {.value_size = sizeof(uint32_t)};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        table_truncate(&table, counts[i]);
        fill(&table, counts[i]);
        expect_first(&table, counts[i]);
    }
    table_free(&table);
    fill(&table, 2);
    expect_first(&table, 2);
    table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_keep_their_order_through_growth_and_truncation),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
