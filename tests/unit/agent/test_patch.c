#include "unit/vectors.h"

#include "workspace/credentials.h"
#include "workspace/git_config.h"
#include "workspace/git_state.h"
#include "workspace/patch.h"
#include "workspace/snapshot.h"
#include "workspace/unsynced.h"

#include <stdlib.h>

static void git_settings_lose_their_credentials(void **state)
{
    static const char *const cases[][3] = {
        {"password", "url = https://me:pw@a.invalid/r\n", "url = https://a.invalid/r\n"},
        {"token as user", "url = \"https://tok@a.invalid\"", "url = \"https://a.invalid\""},
        {"@ in password", "url = http://me:p@w@a.invalid/@x\n", "url = http://a.invalid/@x\n"},
        {"ssh password", "url = ssh://git:pw@a.invalid/r\n", "url = ssh://a.invalid/r\n"},
        {"ssh user", "url = ssh://git@a.invalid/r\n", NULL},
        {"scp form", "url = git@a.invalid:r\n", NULL},
        {"in a header", "[url \"https://t@a.invalid/\"]\n", "[url \"https://a.invalid/\"]\n"},
        {"extra header", "[http]\r\n\tExtraHeader = x\r\n\ta = b\r\n", "[http]\r\n\ta = b\r\n"},
        {"continued", "extraheader = x \\\n y\na = b\n", "a = b\n"},
        {"after a comment", "# c \\\ntoken = x\n", "# c \\\n"},
        {"header's line", "[http \"a]\"] extraheader = x\na = b\n", "[http \"a]\"]\na = b\n"},
        {"helper", "[Credential \"x\"]\nhelper = !echo pw\n[core]\nbare = false\n",
         "[Credential \"x\"]\n[core]\nbare = false\n"},
        {"byte-order mark", "\xef\xbb\xbf[credential]\nhelper = x\n", "\xef\xbb\xbf[credential]\n"},
        {"branch name", "[branch \"credential\"]\nmerge = refs/heads/token\n", NULL},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        credentials_scrub_config(bytes_str(cases[i][1]), &out);
        REQUIRE(bytes_is(buffer_view(&out), cases[i][2] != NULL ? cases[i][2] : cases[i][1]),
                "%s: got %s", cases[i][0], buffer_str(&out));
        buffer_free(&out);
    }
}

static void paths_stay_in_the_folder_and_out_of_git(void **state)
{
    static const char *const allowed[] = {"a", ".github/x", ".gitignore", ".gitmodules",
                                          "..a/b\\c"};
    static const char *const refused[] = {
        "",         "/a",      "a//b",       "a/",
        "../a",     "a/./b",   ".git",       "a/.GiT/config",
        ".git. /x", "GIT~1/x", "a\\.git\\b", ".git:stream",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        REQUIRE(tree_path_allowed(bytes_str(allowed[i]), false), "%s", allowed[i]);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        REQUIRE(!tree_path_allowed(bytes_str(refused[i]), false), "%s", refused[i]);
    assert_false(tree_path_allowed(bytes_str(".gitmodules"), true));
}

#define ENTRY(name, ignored)                                                                       \
    "\0\0\0\1" name "\0\0\x81\xa4"                                                                 \
    "\0\0\0\0\0\0\0\5"                                                                             \
    "\0\0\0\0\0\0\0\6"                                                                             \
    "\0\0\0\0\0\0\0\7" ignored
#define HEADER "nightlog-start 1\n\0\0\0\4copy\0\0\0\4*.o\n"
#define HEADER_3(flags, block)                                                                     \
    "nightlog-start 3\n\0\0\0\4copy\0\0\0\4*.o\n" flags "\0\0\0\2/p\0\0\0\4" block
#define BLOB "\2twenty bytes of SHA1"
#define HEADER_2(flags) "nightlog-start 2\n\0\0\0\4copy\0\0\0\4*.o\n" flags

static void the_starting_state_has_a_version(void **state)
{
    static const struct {
        const char *name;
        struct bytes input;
        enum status want;
    } cases[] = {
        {"version 1", LITERAL(HEADER ENTRY("x", "\0") ENTRY("y", "\1") ENTRY("z", "\0")), ST_OK},
        {"version 2", LITERAL(HEADER_2("\3") ENTRY("x", "\2") ENTRY("y", "\1") ENTRY("z", "\0")),
         ST_OK},
        {"version 3",
         LITERAL(HEADER_3("\4", "\0\0\0\7") ENTRY("x", "\0\0") ENTRY("y", "\0")
                     BLOB ENTRY("z", "\0\0")),
         ST_OK},
        {"unknown origin", LITERAL(HEADER_3("\0", "\0\0\0\7") ENTRY("x", "\0\4")), ST_MALFORMED},
        {"block too large", LITERAL(HEADER_3("\0", "\0\4\0\1") ENTRY("x", "\0\0")), ST_MALFORMED},
        {"block of nothing", LITERAL(HEADER_3("\0", "\0\0\0\7") ENTRY("x", "\0") BLOB),
         ST_MALFORMED},
        {"unknown flag", LITERAL(HEADER_2("\4")), ST_MALFORMED},
        {"tracked in version 1", LITERAL(HEADER ENTRY("x", "\2")), ST_MALFORMED},
        {"newer", LITERAL("nightlog-start 4\n"), ST_NEWER},
        {"out of order", LITERAL(HEADER ENTRY("y", "\0") ENTRY("x", "\0")), ST_MALFORMED},
        {"cut short", LITERAL(HEADER ENTRY("x", "")), ST_MALFORMED},
        {"empty", LITERAL(""), ST_MALFORMED},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct snapshot snapshot = {0};
        struct error err = {0};
        enum status got = snapshot_decode(cases[i].input, &snapshot, &err);
        REQUIRE(got == cases[i].want, "%s: got %d (%s)", cases[i].name, got, err.message);
        if (got == ST_OK) {
            assert_string_equal(buffer_str(&snapshot.copy), "copy");
            assert_int_equal(snapshot.tree.entries[2].changed_ns, 7);
            assert_int_equal(snapshot.offsets[2], 5);
            bool is_2 = bytes_is(bytes_str(cases[i].name), "version 2");
            assert_int_equal(snapshot.ignore_case, is_2);
            assert_int_equal(snapshot.lacks_excludes, is_2);
            assert_int_equal(snapshot.tree.entries[0].tracked, is_2);
        }
        snapshot_free(&snapshot);
    }
}

static void conditions_match_as_in_git(void **state)
{
    static const struct {
        const char *pattern, *text;
        bool want;
    } cases[] = {
        {"/a/**", "/a/b/.git", true},   {"/a/**", "/ab/.git", false}, {"/a/**", "/a", false},
        {"**/b/**", "/a/b/.git", true}, {"/a/**/b", "/a/b", true},    {"/a/*", "/a/b/c", false},
        {"/[a-c]?", "/bx", true},       {"/A", "/a", false},          {"a", "", false},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        REQUIRE(git_config_match(cases[i].pattern, cases[i].text, false) == cases[i].want,
                "%s against %s", cases[i].pattern, cases[i].text);
    assert_true(git_config_match("/A", "/a", true));
}

static void parts_cover_the_diff_exactly(void **state)
{
    const size_t blob = BLOB_MAX_CONTENT_BYTES;
    const size_t cases[][2] = {{0, 1}, {1, 1}, {3 * blob, 1}, {3 * blob + 1, 2}, {7 * blob, 3}};
    struct patch patch = {0};
    (void)state;
    REQUIRE(buffer_reserve(&patch.diff, 7 * blob) != NULL, "no memory");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        patch.diff.len = cases[i][0];
        assert_int_equal(patch_part_count(&patch), cases[i][1]);
        size_t covered = 0;
        for (size_t part = 1; part <= cases[i][1]; part++) {
            struct patch_blob blobs[PATCH_PART_MAX_BLOBS];
            size_t count = patch_part_blobs(&patch, part, blobs) - (part == 1);
            for (size_t j = 0; j < count; j++) {
                assert_ptr_equal(blobs[j].content.ptr, patch.diff.ptr + covered);
                assert_in_range(blobs[j].content.len, 1, blob);
                covered += blobs[j].content.len;
            }
        }
        assert_int_equal(covered, patch.diff.len);
    }
    patch_free(&patch);
}

static void the_manifest_follows_the_diff_in_parts_that_fit_an_append(void **state)
{
    struct patch patch = {0};
    struct buffer names = {0};
    (void)state;
    REQUIRE(buffer_reserve(&patch.diff, BLOB_MAX_CONTENT_BYTES + 1) != NULL &&
                buffer_reserve(&patch.manifest, (size_t)3 * BLOB_MAX_CONTENT_BYTES) != NULL,
            "no memory");
    patch.diff.len = BLOB_MAX_CONTENT_BYTES + 1;
    patch.manifest.len = (size_t)3 * BLOB_MAX_CONTENT_BYTES;
    for (size_t part = 1; part <= patch_part_count(&patch); part++) {
        struct patch_blob blobs[PATCH_PART_MAX_BLOBS];
        size_t count = patch_part_blobs(&patch, part, blobs);
        for (size_t i = 0; i < count; i++)
            buffer_printf(&names, "%s%s", blobs[i].name, i + 1 < count ? " " : ";");
    }
    assert_string_equal(buffer_str(&names), "patch patch.01 manifest files;manifest manifest.01;");
    buffer_free(&names);
    patch_free(&patch);
}

static void the_state_of_git_has_a_version(void **state)
{
    struct buffer file = {0};
    struct git_state git;
    struct git_indexed indexed;
    struct error err;
    (void)state;
    assert_int_equal(file_read("fuzz/seeds/git_state/version-1", 4096, &file, &err), ST_OK);
    assert_int_equal(git_state_decode(buffer_view(&file), &git, &err), ST_OK);
    assert_int_equal(git.flags, GIT_STATE_AUTOCRLF | GIT_STATE_NO_FILE_MODE);
    assert_true(git_state_has_filter(&git, bytes_str("lfs")));
    assert_true(git_state_find(&git, "a", &indexed) && indexed.mode == TREE_EXECUTABLE);
    assert_true(git_state_find(&git, "b", &indexed) && indexed.hash.bytes[0] == 7);
    git_state_free(&git);
    assert_int_equal(git_state_decode(bytes_of(file.ptr, file.len - 1), &git, &err), ST_MALFORMED);
    assert_int_equal(git_state_decode(bytes_str("nightlog-git-state 2\n"), &git, &err), ST_NEWER);
    buffer_free(&file);
}

static void a_copy_is_marked_until_it_is_synced(void **state)
{
    struct path folder = path_join(folder_temporary(), "nightlog-test-XXXXXX");
    struct syncer *syncer;
    struct error err;
    (void)state;
    assert_non_null(mkdtemp(folder.text));
    struct path mark = path_join(folder.text, UNSYNCED_FILE);
    assert_int_equal(unsynced_mark(folder.text, &err), ST_OK);
    assert_int_equal(syncer_start(folder.text, UINT32_MAX, &syncer, &err), ST_OK);
    syncer_stop(syncer);
    assert_true(path_exists(mark.text));
    assert_int_equal(unsynced_check(folder.text, &err), ST_OK);

    struct bytes of_another_boot = bytes_str("nightlog-unsynced 1\nother\n");
    assert_int_equal(file_replace(&io_system, mark.text, of_another_boot, 0600, &err), ST_OK);
    assert_int_equal(unsynced_check(folder.text, &err), ST_IO);
    assert_int_equal(syncer_start(folder.text, 0, &syncer, &err), ST_OK);
    syncer_stop(syncer);
    assert_int_equal(unsynced_check(folder.text, &err), ST_OK);
    assert_true(folder_remove(folder.text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(git_settings_lose_their_credentials),
        cmocka_unit_test(paths_stay_in_the_folder_and_out_of_git),
        cmocka_unit_test(the_starting_state_has_a_version),
        cmocka_unit_test(conditions_match_as_in_git),
        cmocka_unit_test(parts_cover_the_diff_exactly),
        cmocka_unit_test(the_manifest_follows_the_diff_in_parts_that_fit_an_append),
        cmocka_unit_test(the_state_of_git_has_a_version),
        cmocka_unit_test(a_copy_is_marked_until_it_is_synced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
