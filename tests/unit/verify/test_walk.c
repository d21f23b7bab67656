#include "unit/scratch.h"

#include "base/beneath.h"
#include "base/files.h"
#include "base/process.h"
#include "base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void shell(const char *script)
{
    struct process_result result = {0};
    struct error err;
    REQUIRE_OK(process_run((const char *[]){"sh", "-ec", script, NULL}, NULL, (struct bytes){0},
                           &result, &err),
               err);
    REQUIRE(result.exit_status == 0, "%s: %s", script, buffer_str(&result.err));
    process_result_free(&result);
}

struct trace {
    const char *at; /* On this path, run the script and give the answer. */
    const char *script;
    int answer;
    struct strings seen;
};

static int visit(void *context, const struct walk_entry *entry)
{
    struct trace *trace = context;
    const char *mark = S_ISDIR(entry->info.st_mode) ? "/" : S_ISLNK(entry->info.st_mode) ? "@" : "";
    strings_printf(&trace->seen, "%s%s", entry->path, mark);
    if (trace->at == NULL || strcmp(trace->at, entry->path) != 0)
        return 0;
    if (trace->script != NULL)
        shell(trace->script);
    return trace->answer;
}

static int leave(void *context, const struct walk_entry *entry)
{
    strings_printf(&((struct trace *)context)->seen, "-%s", entry->path);
    return 0;
}

static void the_order_holds_while_the_tree_changes(void **state)
{
    static const struct {
        const char *name, *at, *script;
        int answer, code;
        const char *want;
    } cases[] = {
        {"whole", .want = "out@ a/ a/f a/b/ a/b/g -a/b -a "},
        {"pruned", "a/b", .answer = WALK_SKIP, .want = "out@ a/ a/f a/b/ -a "},
        {"stopped", "a/f", .answer = WALK_STOP, .want = "out@ a/ a/f "},
        {"failed", "a/f", NULL, EIO, EIO, "out@ a/ a/f a/b/ a/b/g -a/b -a "},
        {"vanished", "a/f", "rm -r top/a/b", .want = "out@ a/ a/f -a "},
        {"a link once listed", "out", "mv top/a gone; ln -s ../outside top/a", .want = "out@ a@ "},
        {"a link once opened", "a", "mv top/a gone; ln -s ../outside top/a",
         .want = "out@ a/ a/f a/b/ a/b/g -a/b -a "},
        {"moved out", "a/b/g", "mv top/a/b outside", .want = "out@ a/ a/f a/b/ a/b/g -a/b -a "},
        {"its way back is a link", "a/b/g",
         "mv top/a/b outside; mv top/a gone; ln -s ../outside top/a",
         .want = "out@ a/ a/f a/b/ a/b/g "},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        shell("rm -rf top gone outside; mkdir -p top/a/b outside; ln -s ../outside top/out;"
              "touch top/a/f top/a/b/g outside/marker");
        struct trace trace = {cases[i].at, cases[i].script, cases[i].answer, {0}};
        int code = walk_path("top", &(struct walk_config){visit, leave, .context = &trace});
        struct buffer seen = {0};
        for (size_t k = 0; k < trace.seen.count; k++)
            buffer_printf(&seen, "%s ", trace.seen.items[k]);
        bool right = strcmp(buffer_str(&seen), cases[i].want) == 0;
        REQUIRE(right && code == cases[i].code, "%s: got %d, %s", cases[i].name, code,
                buffer_str(&seen));
        buffer_free(&seen);
        strings_free(&trace.seen);
    }
}

static int note_path_and_depth(void *context, const struct walk_entry *entry)
{
    strings_printf(context, "%s %zu", entry->path, entry->depth);
    return strcmp(entry->path, "c/5") == 0 ? WALK_SKIP : 0;
}

static void all_cores_see_what_one_does(void **state)
{
    (void)state;
    shell("mkdir top; cd top; for d in a b c; do mkdir -p $(seq -f $d/%g/deep 9); (cd $d;"
          "seq 1000 | xargs touch; seq -f %g/deep/f 9 | xargs touch); done; ln -s .. a/1/out");
    struct strings seen[2] = {0};
    for (size_t i = 0; i < COUNT_OF(seen); i++) {
        const struct walk_config config = {note_path_and_depth, .context = &seen[i],
                                           .on_all_cores = i == 1};
        assert_int_equal(walk_path("top", &config), 0);
        assert_int_equal(seen[i].count, 3 * (1 + 1000 + 2 * 9) + 1 - 2);
        strings_sort(&seen[i]);
    }
    for (size_t i = 0; i < seen[0].count; i++)
        assert_string_equal(seen[0].items[i], seen[1].items[i]);
    strings_free(&seen[0]);
    strings_free(&seen[1]);
}

static int note_depth(void *context, const struct walk_entry *entry)
{
    *(size_t *)context = entry->depth;
    return strlen(entry->path) == entry->depth * 5 - 1 ? 0 : EINVAL;
}

static void depth_takes_no_descriptors(void **state)
{
    (void)state;
    int folder = open(".", O_RDONLY);
    for (int i = 0; i < 1500; i++) {
        assert_int_equal(mkdirat(folder, "down", 0700), 0);
        int next = openat(folder, "down", O_RDONLY);
        close(folder);
        folder = next;
    }
    close(folder);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, before.rlim_max}), 0);
    size_t depth = 0;
    int code = walk_path(".", &(struct walk_config){note_depth, .context = &depth});
    bool removed = folder_remove("down");
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(code, 0);
    assert_int_equal(depth, 1500);
    assert_true(removed && !path_exists("down"));
}

static void only_a_regular_file_beneath_the_folder_opens(void **state)
{
    static const struct {
        const char *path;
        int want;
    } cases[] = {
        {"a/file", 0},    {"inner/file", ELOOP}, {"out/marker", ELOOP}, {"../marker", EXDEV},
        {"link", ESTALE}, {"pipe", ESTALE},      {"a", ESTALE},         {"absent", ENOENT},
    };
    (void)state;
    shell("mkdir -p top/a; touch marker top/a/file; cd top; mkfifo pipe; ln -s a inner;"
          "ln -s .. out; ln -s a/file link");
    int top = open("top", O_PATH);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stat info;
        int fd = beneath_open_file(top, cases[i].path, &info);
        REQUIRE((fd < 0 ? errno : 0) == cases[i].want, "%s: %s", cases[i].path, strerror(errno));
        io_close(&fd);
    }
    close(top);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(the_order_holds_while_the_tree_changes),
        IN_SCRATCH(all_cores_see_what_one_does),
        IN_SCRATCH(depth_takes_no_descriptors),
        IN_SCRATCH(only_a_regular_file_beneath_the_folder_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
