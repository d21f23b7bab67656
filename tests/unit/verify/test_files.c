#include "base/files.h"
#include "unit/scratch.h"
#include "unit/vectors.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct bytes content_of(const char *path)
{
    struct buffer content = {0};
    struct error err;
    REQUIRE_OK(file_read(path, 100, &content, &err), err);
    return exact_take(&content);
}

static void expect_listing(const char *suffix, const char *want)
{
    struct strings names;
    struct buffer joined = {0};
    struct error err;
    REQUIRE_OK(folder_list(".", suffix, &names, &err), err);
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&joined, "%s%s", i > 0 ? " " : "", names.items[i]);
    assert_string_equal(buffer_str(&joined), want);
    buffer_free(&joined);
    strings_free(&names);
}

static void paths_join_and_split(void **state)
{
    (void)state;
    static const char *const parents[][2] = {{"a", "."},  {"a/", "."}, {"a/b//", "a"},
                                             {"/a", "/"}, {"/", "/"},  {"/a/b/c", "/a/b"}};
    for (size_t i = 0; i < COUNT_OF(parents); i++)
        assert_string_equal(path_parent(parents[i][0]).text, parents[i][1]);
    assert_string_equal(path_join("a", "b").text, "a/b");
    assert_string_equal(path_join("/", "b").text, "/b");
    assert_string_equal(path_trimmed("a//").text, "a");
    assert_string_equal(path_trimmed("//").text, "/");
    assert_int_equal(symlink("nowhere", "link"), 0);
    assert_true(path_exists("link") && !path_exists("nowhere"));
}

static void a_path_that_is_cut_names_no_other_file(void **state)
{
    (void)state;
    char slashes[PATH_MAX] = {0};
    memset(slashes, '/', sizeof slashes - 1);
    struct path cut = path_format(".%sabsent", slashes);
    assert_false(path_exists(cut.text) || path_exists(path_trimmed(cut.text).text));
}

static void reading_appends_and_keeps_to_its_limit(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct error err;
    scratch_write("file", "\xef\xbb\xbfx\r\n", 0600);
    buffer_append_str(&out, "earlier ");
    REQUIRE_OK(file_read(path_join(scratch_path(), "file").text, 6, &out, &err), err);
    REQUIRE_OK(file_read_text("file", 6, &out, &err), err);
    assert_string_equal(buffer_str(&out), "earlier \xef\xbb\xbfx\r\nx\n");
    assert_int_equal(file_read("file", 5, &out, &err), ST_TOO_BIG);
    assert_int_equal(file_read("/dev/zero", 10000, &out, &err), ST_TOO_BIG);
    assert_int_equal(file_read(".", 5, &out, &err), ST_IO);
    assert_int_equal(file_read("absent", 5, &out, &err), ST_NOT_FOUND);
    assert_non_null(strstr(err.message, "absent"));
    buffer_free(&out);
}

static void a_dash_is_standard_input(void **state)
{
    (void)state;
    int ends[2], saved = dup(STDIN_FILENO);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(io_write_stream(ends[1], bytes_str("piped")), 0);
    close(ends[1]);
    assert_int_equal(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    assert_true(bytes_is(content_of("-"), "piped"));
    close(ends[0]);
    dup2(saved, STDIN_FILENO);
    close(saved);
}

static void creating_never_overwrites_and_replacing_does(void **state)
{
    (void)state;
    struct stat info;
    struct error err;
    REQUIRE_OK(file_create(&io_system, "file", bytes_str("first"), 0600, &err), err);
    assert_true(stat("file", &info) == 0 && (info.st_mode & 0777) == 0600);
    assert_int_equal(file_create(&io_system, "file", bytes_str("x"), 0600, &err), ST_CONFLICT);
    assert_true(bytes_is(content_of("file"), "first"));
    REQUIRE_OK(file_replace(&io_system, "file", bytes_str("new"), 0600, &err), err);
    assert_true(bytes_is(content_of("file"), "new"));
    assert_int_equal(symlink("nowhere", "link"), 0);
    assert_int_equal(file_create(&io_system, "link", bytes_str("x"), 0600, &err), ST_CONFLICT);
    assert_int_equal(file_create(&io_system, "a/b", bytes_str("x"), 0600, &err), ST_NOT_FOUND);
    expect_listing("", "file link");
}

/* A disk that notes each call with a letter, and is full for one of them. */
struct disk {
    char calls[16];
    char failing;
};

static bool fails(void *context, char call)
{
    struct disk *disk = context;
    disk->calls[strlen(disk->calls)] = call;
    return call == disk->failing;
}

static int disk_write_all(void *disk, int fd, struct bytes data, uint64_t offset)
{
    return fails(disk, 'w') ? ENOSPC : io_system.write_all(NULL, fd, data, offset);
}

static int disk_sync(void *disk, int fd)
{
    (void)fd;
    return fails(disk, 's') ? ENOSPC : 0;
}

static int disk_rename(void *disk, const char *from, const char *to, bool replace)
{
    return fails(disk, 'r') ? ENOSPC : io_system.rename(NULL, from, to, replace);
}

static int disk_sync_folder(void *disk, const char *path)
{
    assert_true(strcmp(path, ".") == 0 || strcmp(path, "a") == 0);
    return fails(disk, path[0]) ? ENOSPC : 0;
}

static struct io io_of(struct disk *disk)
{
    struct io io = io_system;
    io.write_all = disk_write_all;
    io.sync = disk_sync;
    io.rename = disk_rename;
    io.sync_folder = disk_sync_folder;
    io.context = disk;
    return io;
}

static void a_file_is_synced_before_it_is_named_and_never_there_in_part(void **state)
{
    (void)state;
    static const struct {
        char failing;
        const char *calls, *content;
    } cases[] = {{0, "wsr.", "new"},
                 {'w', "w", "old"},
                 {'s', "ws", "old"},
                 {'r', "wsr", "old"},
                 {'.', "wsr.", "new"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct disk disk = {.failing = cases[i].failing};
        struct io io = io_of(&disk);
        struct error err;
        scratch_write("file", "old", 0600);
        assert_int_equal(file_replace(&io, "file", bytes_str("new"), 0600, &err),
                         disk.failing ? ST_FULL : ST_OK);
        assert_string_equal(disk.calls, cases[i].calls);
        assert_true(bytes_is(content_of("file"), cases[i].content));
        expect_listing("", "file");
    }
}

static void folders_are_made_durably_with_their_parents(void **state)
{
    (void)state;
    struct disk disk = {0};
    struct io io = io_of(&disk);
    struct error err;
    REQUIRE_OK(folder_make(&io, "a/b/", 0700, &err), err);
    assert_string_equal(disk.calls, ".a");
    REQUIRE_OK(folder_make(&io, "a/b", 0700, &err), err);
    scratch_write("a/b/file", "", 0600);
    assert_int_equal(folder_make(&io, "a/b/file", 0700, &err), ST_IO);
    assert_int_equal(folder_make(&io, "a/b/file/c", 0700, &err), ST_IO);
    disk.failing = 'a';
    assert_int_equal(folder_make(&io, "a/c", 0700, &err), ST_FULL);
}

static void a_link_to_nowhere_is_no_folder(void **state)
{
    (void)state;
    struct error err;
    assert_int_equal(symlink("nowhere", "link"), 0);
    assert_int_not_equal(folder_make(&io_system, "link", 0700, &err), ST_OK);
    assert_non_null(strstr(err.message, "link"));
}

static void a_listing_is_filtered_and_sorted(void **state)
{
    (void)state;
    static const char *const files[] = {"b.seg", "a.seg", "B.seg", "a.seg.draft", "g", ".x"};
    struct strings names;
    struct error err;
    expect_listing("", "");
    for (size_t i = 0; i < COUNT_OF(files); i++)
        scratch_write(files[i], "", 0600);
    expect_listing(".seg", "B.seg a.seg b.seg");
    expect_listing("", ".x B.seg a.seg a.seg.draft b.seg g");
    assert_int_equal(folder_list("absent", "", &names, &err), ST_NOT_FOUND);
}

static void a_lock_lasts_as_long_as_any_copy_of_its_descriptor(void **state)
{
    (void)state;
    struct error err;
    int fd, second;
    assert_false(file_is_locked("lock") || path_exists("lock"));
    REQUIRE_OK(file_lock("lock", false, &fd, &err), err);
    assert_int_equal(file_lock("lock", false, &second, &err), ST_CONFLICT);
    int copy = dup(fd);
    close(fd);
    assert_true(file_is_locked("lock"));
    close(copy);
    assert_false(file_is_locked("lock"));
    REQUIRE_OK(file_lock("lock", true, &fd, &err), err);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(paths_join_and_split),
        IN_SCRATCH(a_path_that_is_cut_names_no_other_file),
        IN_SCRATCH(reading_appends_and_keeps_to_its_limit),
        IN_SCRATCH(a_dash_is_standard_input),
        IN_SCRATCH(creating_never_overwrites_and_replacing_does),
        IN_SCRATCH(a_file_is_synced_before_it_is_named_and_never_there_in_part),
        IN_SCRATCH(folders_are_made_durably_with_their_parents),
        IN_SCRATCH(a_link_to_nowhere_is_no_folder),
        IN_SCRATCH(a_listing_is_filtered_and_sorted),
        IN_SCRATCH(a_lock_lasts_as_long_as_any_copy_of_its_descriptor),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
