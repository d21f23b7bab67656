#include "base/tile.h"
#include "unit/vectors.h"

static void paths_are_those_of_tlog_tiles(void **state)
{
    (void)state;
    static const struct {
        struct tile tile;
        const char *path;
    } cases[] = {
        {{0, 0, 256}, "/tile/0/000"},
        {{1, 999, 1}, "/tile/1/999.p/1"},
        {{0, 1000, 255}, "/tile/0/x001/000.p/255"},
        {{63, 1234067, 256}, "/tile/63/x001/x234/067"},
        {{TILE_ENTRIES, UINT64_MAX, 100}, "/tile/entries/x018/x446/x744/x073/x709/x551/615.p/100"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct tile *want = &cases[i].tile;
        struct tile got;
        assert_string_equal(tile_path(want).text, cases[i].path);
        REQUIRE(tile_parse_path(exact_copy(bytes_str(cases[i].path)), &got) &&
                    got.level == want->level && got.index == want->index &&
                    got.width == want->width,
                "%s", cases[i].path);
    }
}

static void a_tile_has_no_second_path(void **state)
{
    (void)state;
    static const char *const refused[] = {"",
                                          "/tile/0",
                                          "/tile/0/",
                                          "tile/0/000",
                                          "/tile/00/000",
                                          "/tile/64/000",
                                          "/tile/-1/000",
                                          "/tile/data/000",
                                          "/tile/0/0",
                                          "/tile/0/1000",
                                          "/tile/0/x000/001",
                                          "/tile/0/001/000",
                                          "/tile/0/x001",
                                          "/tile/0/000/",
                                          "/tile/0/000.p/0",
                                          "/tile/0/000.p/256",
                                          "/tile/0/000.p/01",
                                          "/tile/0/000.p/",
                                          "/tile/0/../000",
                                          "/tile/0/x018/x446/x744/x073/x709/x551/616"};
    struct tile tile;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        REQUIRE(!tile_parse_path(exact_copy(bytes_str(refused[i])), &tile), "%s", refused[i]);
}

static void widths_follow_the_tree(void **state)
{
    (void)state;
    static const struct {
        uint64_t size, index;
        int level;
        unsigned want;
    } cases[] = {
        {0, 0, 0, 0},
        {255, 0, 0, 255},
        {255, 0, 1, 0},
        {256, 0, 0, 256},
        {256, 1, 0, 0},
        {256, 0, 1, 1},
        {70000, 272, 0, 256},
        {70000, 273, 0, 112},
        {70000, 273, TILE_ENTRIES, 112},
        {70000, 274, 0, 0},
        {70000, 1, 1, 17},
        {70000, 0, 2, 1},
        {70000, (uint64_t)1 << 56, 0, 0},
        {UINT64_MAX, 0, 7, 255},
        {UINT64_MAX, 0, 8, 0},
        {UINT64_MAX, 0, 63, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        REQUIRE(tile_width(cases[i].level, cases[i].index, cases[i].size) == cases[i].want,
                "row %zu", i);
}

static void a_bundle_is_entries_with_16_bit_lengths(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct bytes entry;
    tile_append_entry(&out, bytes_str("ab"));
    tile_append_entry(&out, bytes_str("c"));
    struct bytes bundle = exact_take(&out);
    assert_true(bytes_equal(bundle, exact_hex("00026162000163")));
    bundle.len--;
    assert_true(tile_take_entry(&bundle, &entry) && bytes_is(entry, "ab"));
    assert_false(tile_take_entry(&bundle, &entry));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_those_of_tlog_tiles),
        cmocka_unit_test(a_tile_has_no_second_path),
        cmocka_unit_test(widths_follow_the_tree),
        cmocka_unit_test(a_bundle_is_entries_with_16_bit_lengths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
