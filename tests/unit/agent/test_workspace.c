#include "unit/sandbox_rig.h"

#include "base/path.h"
#include "run/progress.h"
#include "sandbox/limits/meter.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void create(struct rig *rig, struct workspace_config config)
{
    struct error err;
    config.owner = (struct workspace_owner){sandbox_owner().uid, sandbox_owner().gid};
    REQUIRE_OK(workspace_create(&config, &rig->workspace, &err), err);
    REQUIRE(setenv("COPY", workspace_path(rig->workspace), 1) == 0, "setenv");
}

/* As the sandbox holds it against the disk limit. */
static uint64_t measure(const struct rig *rig)
{
    struct error err;
    struct settings settings = {0};
    struct disk_account account;
    snprintf(settings.workspace, sizeof settings.workspace, "%s", workspace_path(rig->workspace));
    REQUIRE_OK(disk_account_open(&settings, 0, (struct disk_baseline){0}, &account, &err), err);
    return account.measured_bytes;
}

static void copy_keeps_content_modes_times_and_links(void **state)
{
    struct rig *rig = *state;
    rig_host("cd project; mkdir -p a/b locked; echo x >'a/b/odd\n name'; echo y >locked/y;"
             "echo z >run; chmod 4755 run; touch -d @1000000 run a; chmod 555 locked;"
             "ln -s ../tools out; ln -s nowhere dangling; mkfifo pipe;"
             "truncate -s 4M sparse; echo end >>sparse; truncate -s 8M sparse");
    create(rig, (struct workspace_config){"project", .folder = "copy"});
    rig_host("diff -r --no-dereference -x pipe project \"$COPY\"; test $(stat -c %a copy) = 700;"
             "cd \"$COPY\"; test ! -e pipe; test -L out;"
             "test \"$(stat -c '%a %Y' run)\" = '755 1000000'; test $(stat -c %Y a) = 1000000;"
             "test $(stat -c %a locked) = 555");
    struct stat info;
    assert_int_equal(lstat("copy/files/out", &info), 0);
    assert_int_equal(info.st_uid, sandbox_owner().uid);
    assert_int_not_equal(info.st_uid, 0);
    assert_int_equal(workspace_totals(rig->workspace).files, 7);
    assert_int_equal(workspace_totals(rig->workspace).left_out, 1);
    assert_in_range(measure(rig), 1, 1 << 20);
}

static void the_copy_lists_and_sizes_itself_as_a_walk_would(void **state)
{
    struct rig *rig = *state;
    rig_host("cd project; mkdir -p .git/objects a/.git/b empty c; touch .git/HEAD a/.git/b/x;"
             "echo gitdir >c/.git; echo x >a/run; chmod 777 a/run; ln -s a link; mkfifo pipe;"
             "seq 100000 >a-large; seq 600 | split -l1 -a3 - a/; name=$(printf %0200d 0);"
             "for i in $(seq 16); do mkdir $name; cd $name; touch f $name.txt; done");
    struct tree listed = {0}, walked = {0};
    struct error err;
    create(rig, (struct workspace_config){"project", "copy", .listing = &listed});
    int root = open(workspace_path(rig->workspace), O_PATH | O_CLOEXEC);
    REQUIRE_OK(tree_list(root, ".", ".git", &walked, &err), err);
    close(root);
    assert_int_equal(listed.count, walked.count);
    size_t pruned = 0, too_deep = 0;
    for (size_t i = 0; i < walked.count; i++) {
        const struct tree_entry *got = &listed.entries[i], *wanted = &walked.entries[i];
        assert_string_equal(got->path, wanted->path);
        assert_int_equal(got->mode, wanted->mode);
        assert_int_equal(got->size, wanted->size);
        assert_int_equal(got->inode, wanted->inode);
        assert_int_equal(got->changed_ns, wanted->changed_ns);
        assert_int_equal(got->modified_ns, wanted->modified_ns);
        pruned += got->mode == TREE_PRUNED;
        too_deep += got->mode == TREE_TOO_DEEP;
    }
    assert_int_equal(pruned, 3);
    assert_int_equal(too_deep, 2);
    assert_in_range(workspace_totals(rig->workspace).disk_bytes, measure(rig), 3 * measure(rig));
    tree_free(&listed);
    tree_free(&walked);
}

static bool skip_env(void *context, const char *relative_path)
{
    return strcmp(relative_path, context) == 0;
}

static void copy_leaves_out_secrets_and_itself(void **state)
{
    struct rig *rig = *state;
    rig_host("mkdir project/state project/sub; echo k >key; ln key project/alias;"
             "touch project/state/log project/sub/.env project/.env; ln -s project/state home");
    const char *excluded[] = {"home", "key", "missing"};
    create(rig, (struct workspace_config){"project", "project/copy", excluded, 3, skip_env,
                                          .context = "sub/.env"});
    rig_host("cd \"$COPY\"; test \"$(find . | LC_ALL=C sort | xargs)\" = '. ./.env ./file ./sub'");
    assert_int_equal(workspace_totals(rig->workspace).left_out, 4);
}

struct watch {
    struct workspace_progress last;
    uint64_t stop_at_files;
};

static bool watch_copying(void *context, struct workspace_progress progress)
{
    struct watch *watch = context;
    watch->last = progress;
    return progress.files < watch->stop_at_files;
}

static void many_files_are_copied_and_reported_and_the_watcher_can_stop_it(void **state)
{
    struct rig *rig = *state;
    rig_host("cd project; rm file; for d in a a/b c; do mkdir $d; seq 200 | split -l1 -a3 - $d/;"
             "done; mkdir -p e/mpty; touch -d @1000000 e; chmod 500 a e");
    struct watch watch = {.stop_at_files = 300};
    struct workspace_config config = {"project", "copy", .watcher = {watch_copying, &watch}};
    struct error err;
    assert_int_equal(workspace_create(&config, &rig->workspace, &err), ST_UNAVAILABLE);
    assert_in_range(watch.last.files, 300, 400);
    rig_host("test ! -e copy");

    watch.stop_at_files = UINT64_MAX;
    create(rig, config);
    rig_host("diff -r project \"$COPY\"; test $(stat -c %a,%Y \"$COPY/e\") = 500,1000000");
    assert_int_equal(watch.last.files, 600);
    assert_int_equal(watch.last.found, 600);
    assert_int_equal(watch.last.bytes, 3 * (9 * 2 + 90 * 3 + 101 * 4));
}

static bool pack_once(void *is_packed, struct workspace_progress progress)
{
    if (progress.files > 0 && !*(bool *)is_packed) {
        *(bool *)is_packed = true;
        return rename("project/.git/objects/ab", "project/.git/objects/pack") == 0 &&
               rename("project/.git/objects/cd", "project/.git/objects/pack/cd") == 0;
    }
    return true;
}

static void a_history_that_is_packed_meanwhile_is_copied_again(void **state)
{
    struct rig *rig = *state;
    bool is_packed = false;
    rig_host("for d in ab cd; do mkdir -p project/.git/objects/$d;"
             "seq 300 | split -l1 -a3 - project/.git/objects/$d/; done");
    create(rig, (struct workspace_config){"project", "copy", .watcher = {pack_once, &is_packed}});
    rig_host("test -d project/.git/objects/pack; diff -r project \"$COPY\"");
    assert_int_equal(workspace_totals(rig->workspace).left_out, 0);
}

static void progress_is_shown_only_of_a_long_copy(void **state)
{
#define SAID(files) "nightlog-agent: copying the workspace: " #files " of 9000 files, 3 MiB"
    static const uint64_t times_ms[] = {999, 1000, 1100, 1200, 6000};
    static const char *const want[] = {
        SAID(1) "\n" SAID(4) "\n",
        "\r\033[K" SAID(1) "\r\033[K" SAID(3) "\r\033[K" SAID(4) "\r\033[K",
    };
    (void)state;
    for (size_t on_terminal = 0; on_terminal < COUNT_OF(want); on_terminal++) {
        char *text = NULL;
        size_t len = 0;
        FILE *stream = open_memstream(&text, &len);
        struct progress_line line = progress_begin(stream, 0);
        line.redraws |= on_terminal;
        for (size_t i = 0; i < COUNT_OF(times_ms); i++)
            progress_show(&line, (struct workspace_progress){i, 9000, 3 << 20}, times_ms[i]);
        progress_show(&line, (struct workspace_progress){1, 9, 3 << 20}, 60000); /* Small. */
        progress_end(&line);
        fclose(stream);
        assert_string_equal(text, want[on_terminal]);
        free(text);
    }
}

static void refusals_leave_nothing_behind(void **state)
{
    static const char *const excluded[] = {"tools"};
    static const struct {
        const char *source, *folder;
        enum status want;
        const char *says;
    } cases[] = {
        {"missing", "copy", ST_USAGE, "No such file"},
        {"project/file", "copy", ST_USAGE, "not a folder"},
        {"tools/folder", "copy", ST_USAGE, "no step may see"},
        {"project", "tools", ST_CONFLICT, "already exists"},
        {"project", "missing/copy", ST_NOT_FOUND, "missing/copy"},
        {"deep", "copy", ST_TOO_BIG, "nest more than"},
    };
    (void)state;
    rig_host("mkdir -p deep/$(printf 'd/%.0s' $(seq 300))");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct workspace_config config = {cases[i].source, cases[i].folder, excluded,
                                          .excluded_count = 1};
        struct workspace *workspace;
        struct error err = {0};
        enum status got = workspace_create(&config, &workspace, &err);
        REQUIRE(got == cases[i].want && !workspace && strstr(err.message, cases[i].says),
                "%s: got %d (%s)", cases[i].says, got, err.message);
        rig_host("test ! -e copy; test -f tools/file");
    }
}

/* Far deeper than a path or the descriptor limit could go. */
static void dig(const char *top, int depth)
{
    int folder = open(top, O_RDONLY);
    for (int i = 0; i < depth; i++) {
        assert_int_equal(mkdirat(folder, "down", 0700), 0);
        int next = openat(folder, "down", O_RDONLY);
        close(folder);
        folder = next;
    }
    close(folder);
}

static void a_hostile_tree_is_measured_and_removed(void **state)
{
    struct rig *rig = *state;
    create(rig, (struct workspace_config){"project", .folder = "copy"});
    uint64_t before = measure(rig);
    rig_host("head -c 900000 /dev/urandom >tools/big; cd \"$COPY\"; ln -s ../../tools out;"
             "mkdir -p shut/in; head -c 2000000 /dev/urandom >shut/in/data; ln shut/in/data again;"
             "chmod 500 shut/in; chmod 0 shut");
    assert_in_range(measure(rig) - before, 2000000, 2200000);
    rig_host("test $(stat -c %a \"$COPY/shut\") = 0");
    dig(workspace_path(rig->workspace), 1100);
    assert_true(measure(rig) - before >= 2000000 + 1100 * 512);
    rig_host("chmod 0 \"$COPY\"");

    struct error err;
    REQUIRE_OK(workspace_remove_folder("copy", &err), err);
    rig_host("test ! -e copy; test -f tools/file; ln -s tools copy");
    REQUIRE_OK(workspace_remove_folder("copy", &err), err);
    rig_host("test -f tools/file; test ! -L copy");
    REQUIRE_OK(workspace_remove_folder("copy", &err), err);
}

static void paths_are_worked_out_from_their_text(void **state)
{
    static const char *const cases[][3] = {
        {"/a/b", "../c//./d/", "/a/c/d"},
        {"/a", "../../..", "/"},
        {"/a", "/b", "/b"},
        {"/", "...", "/..."},
        {"/a", "", "/a"},
    };
    (void)state;
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(path, sizeof path, "%s", cases[i][0]);
        assert_true(path_extend(path, cases[i][1]));
        assert_string_equal(path, cases[i][2]);
    }
    while (path_extend(path, "x"))
        continue;
    assert_int_equal(strlen(path), PATH_MAX - 2);
    assert_null(path_below("/tmpfoo", "/tmp"));
    assert_string_equal(path_below("/tmp/foo", "/tmp"), "/foo");
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(copy_keeps_content_modes_times_and_links),
        RIG_TEST(the_copy_lists_and_sizes_itself_as_a_walk_would),
        RIG_TEST(copy_leaves_out_secrets_and_itself),
        RIG_TEST(many_files_are_copied_and_reported_and_the_watcher_can_stop_it),
        RIG_TEST(a_history_that_is_packed_meanwhile_is_copied_again),
        cmocka_unit_test(progress_is_shown_only_of_a_long_copy),
        RIG_TEST(refusals_leave_nothing_behind),
        RIG_TEST(a_hostile_tree_is_measured_and_removed),
        cmocka_unit_test(paths_are_worked_out_from_their_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
