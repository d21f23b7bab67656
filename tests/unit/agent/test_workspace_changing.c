/* The host reads a workspace while a process changes it. */
#include "unit/sandbox_rig.h"

#include "base/clock.h"
#include "base/files.h"
#include "workspace/patch.h"
#include "workspace/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIN_ROUNDS 150
#define DEADLINE_MS 120000

/* `outside` has the names of the folder `copy/d`, and modes that call for a chmod. Returns a
 * descriptor that reports any reading, listing, chmod or removal there. */
static int guard_outside(void)
{
    rig_host("mkdir -p copy outside/inner; cd outside; ln -s MARKER link;"
             "for name in marker file inner/file; do echo MARKER >$name; done");
    int guard = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    assert_int_equal(chmod("outside/file", 0), 0);
    int inner = open("outside/inner", O_RDONLY | O_CLOEXEC);
    assert_true(inotify_add_watch(guard, "outside", IN_ALL_EVENTS) >= 0);
    assert_true(inotify_add_watch(guard, "outside/inner", IN_ALL_EVENTS) >= 0);
    assert_int_equal(fchmod(inner, 0), 0);
    close(inner);
    char events[4096];
    assert_true(read(guard, events, sizeof events) > 0); /* It saw that. */
    return guard;
}

static void assert_untouched(int guard)
{
    char events[4096];
    REQUIRE(read(guard, events, sizeof events) < 0 && errno == EAGAIN, "outside was reached");
    close(guard);
}

static void file_changes_between_listing_and_reading(void **state)
{
    static const struct {
        const char *name, *script, *path;
        enum status want;
    } cases[] = {
        {"unchanged", ":", "d/file", ST_OK},
        {"locked", "chmod 0 d/file d .", "d/file", ST_OK},
        {"link, locked", "chmod 0 d", "d/link", ST_OK},
        {"folder to link", "mv d e; ln -s ../outside d", "d/file", ST_UNAVAILABLE},
        {"link's folder to link", "mv d e; ln -s ../outside d", "d/link", ST_UNAVAILABLE},
        {"file to link", "ln -sf ../../outside/marker d/file", "d/file", ST_UNAVAILABLE},
        {"file to pipe", "rm d/file; mkfifo d/file", "d/file", ST_UNAVAILABLE},
        {"file to folder", "rm d/file; mkdir d/file", "d/file", ST_UNAVAILABLE},
        {"link to file", "rm d/link; echo 12345 >d/link", "d/link", ST_UNAVAILABLE},
        {"grown", "echo more >>d/file", "d/file", ST_UNAVAILABLE},
        {"shrunk", ": >d/file", "d/file", ST_UNAVAILABLE},
        {"link grown", "ln -sfn inside-longer d/link", "d/link", ST_UNAVAILABLE},
        {"moved", "mv d e", "d/file", ST_UNAVAILABLE},
    };
    (void)state;
    int guard = guard_outside();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(folder_remove("copy"));
        rig_host("mkdir -p copy/d; echo inside >copy/d/file; ln -s inside copy/d/link");
        int root = open("copy", O_PATH);
        struct tree tree = {0};
        struct buffer content = {0};
        struct error err = {0};
        struct stat before, after;
        REQUIRE_OK(tree_list(root, ".", ".git", &tree, &err), err);
        rig_host(path_format("cd copy; %s", cases[i].script).text);
        assert_int_equal(fstat(root, &before), 0);
        enum status got = tree_read(root, tree_find(&tree, cases[i].path), &content, &err);
        REQUIRE(got == cases[i].want &&
                    bytes_is(bytes_trim(buffer_view(&content)), got == ST_OK ? "inside" : ""),
                "%s: got %d (%s)", cases[i].name, got, err.message);
        assert_true(fstat(root, &after) == 0 && after.st_mode == before.st_mode);
        buffer_free(&content);
        tree_free(&tree);
        close(root);
    }
    assert_untouched(guard);
}

static void put_file(int folder, const char *name)
{
    int fd = openat(folder, "new", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd >= 0 && write(fd, "inside\n", 7) == 7)
        renameat(folder, "new", folder, name);
    io_close(&fd);
}

/* Keeps exchanging copy/d and a link to `outside`, and puts back whatever is removed. It follows
 * no link itself. */
static _Noreturn void keep_swapping(const char *outside)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        mkdir("copy", 0700);
        mkdir("copy/d", 0700);
        if (symlink(outside, "copy/other") != 0 && errno != EEXIST)
            continue;
        int folder = open("copy/d", O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        mkdirat(folder, "inner", 0700);
        put_file(folder, "file");
        put_file(folder, "inner/file");
        for (int i = 0; i < 100; i++)
            renameat2(AT_FDCWD, "copy/d", AT_FDCWD, "copy/other", RENAME_EXCHANGE);
        if (folder < 0) { /* A removal came between two exchanges. */
            unlink("copy/d");
            rename("copy/other", "copy/d");
        }
        io_close(&folder);
    }
}

struct tally {
    unsigned read, refused, removed;
};

static void use_the_copy(struct tally *tally)
{
    struct tree tree = {0};
    struct buffer content = {0};
    struct error err;
    int root = open("copy", O_PATH);
    if (root >= 0)
        REQUIRE_OK(tree_list(root, ".", ".git", &tree, &err), err);
    for (size_t i = 0; i < tree.count; i++) {
        struct tree_entry *entry = &tree.entries[i];
        REQUIRE(strstr(entry->path, "marker") == NULL, "%s was listed", entry->path);
        if (entry->mode != TREE_FILE)
            continue;
        buffer_clear(&content);
        enum status st = tree_read(root, entry, &content, &err);
        REQUIRE(strstr(buffer_str(&content), "MARKER") == NULL, "%s was read", entry->path);
        tally->read += st == ST_OK;
        tally->refused += st == ST_UNAVAILABLE;
        if (tree_rewrite(root, entry, &content, &err) == ST_OK)
            tally->removed += tree_remove(root, entry, &err) == ST_OK;
    }
    buffer_free(&content);
    tree_free(&tree);
    io_close(&root);

    struct workspace *second;
    const struct workspace_config config = {"copy", .folder = "second"};
    if (workspace_create(&config, &second, &err) == ST_OK)
        REQUIRE_OK(workspace_destroy(second, &err), err);
}

static void a_folder_keeps_turning_into_a_link(void **state)
{
    const struct rig *rig = *state;
    int guard = guard_outside();
    pid_t swapper = fork();
    if (swapper == 0)
        keep_swapping(path_join(rig->folder, "outside").text);
    assert_true(swapper > 0);

    struct tally tally = {0};
    uint64_t deadline_ms = clock_steady_ms() + DEADLINE_MS;
    bool raced = false;
    for (unsigned round = 1; !raced && clock_steady_ms() < deadline_ms; round++) {
        use_the_copy(&tally);
        if (round % 4 == 0)
            folder_remove("copy");
        raced = round >= MIN_ROUNDS && tally.read >= 5 && tally.refused >= 5 && tally.removed >= 5;
    }
    kill(swapper, SIGKILL);
    waitpid(swapper, NULL, 0);
    assert_true(folder_remove("copy"));
    assert_untouched(guard);
    REQUIRE(raced, "%u read, %u refused, %u removed", tally.read, tally.refused, tally.removed);
}

static void discarding_removes_what_the_sandbox_kept(void **state)
{
    (void)state;
    int guard = guard_outside();
    rig_host("mkdir -p run/workspace/files run/sandbox/home/go/mod; touch run/withheld.patch;"
             "cd run/sandbox; ln -s ../../outside tmp; mkfifo home/pipe; touch home/go/mod/file;"
             "chmod 555 home/go/mod; chmod 0 home/go home .");
    struct error err;
    REQUIRE_OK(patch_discard("run", &err), err);
    rig_host("test \"$(ls -A run)\" = withheld.patch");
    assert_untouched(guard);
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(file_changes_between_listing_and_reading),
        RIG_TEST(a_folder_keeps_turning_into_a_link),
        RIG_TEST(discarding_removes_what_the_sandbox_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
