/* Running steps: what they see, how they end, and what becomes of the caller. */
#include "unit/sandbox_rig.h"

#include "base/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARGV(...) .argv = ((const char *[]){__VA_ARGS__, NULL})

static void a_step_ends_as_a_shell_would_say(void **state)
{
    struct rig *rig = *state;
    const struct sandbox_result *result = rig_shell(rig, "echo out; echo err >/dev/stderr; exit 7");
    assert_int_equal(result->exit_status, 7);
    assert_string_equal(rig_output(rig), "out\n");
    assert_string_equal(buffer_str(&rig->result.err.head), "err\n");
    assert_true(result->peak_memory_bytes > 0 && result->exit_time_ms <= (int64_t)clock_unix_ms());
    assert_int_equal(rig_shell(rig, "kill -TERM $$")->signal, SIGTERM);
    assert_int_equal(result->exit_status, 128 + SIGTERM);
    assert_int_equal(rig_run(rig, &(struct sandbox_step){ARGV("no-such")})->exit_status, 127);
    assert_int_equal(rig_run(rig, &(struct sandbox_step){ARGV("./file")})->exit_status, 126);
    rig_run(rig, &(struct sandbox_step){ARGV("wc", "-c", SANDBOX_SCRIPT), bytes_of("a\0b", 3)});
    assert_string_equal(rig_output(rig), "3 " SANDBOX_SCRIPT "\n");
}

static void only_the_copy_lasts(void **state)
{
    struct rig *rig = *state;
    rig_host("mkdir tools/bin; printf '#!/bin/sh\\necho tool' >tools/bin/tool; chmod -R a+rx tools;"
             "ln -s \"$PWD/project/file\" project/absolute");
    rig_shell(rig, "echo changed >absolute; touch /tmp/x ~/x /dev/shm/x; chmod 0 .");
    rig_shell(rig, "cat file; tool; ls /tmp/x ~/x /dev/shm/x");
    assert_string_equal(rig_output(rig), "changed\ntool\n");
    rig_expect(rig, "honest", "");
    rig_host("test $(cat project/file) = one; test $(stat -c %u copy/files/file) != 0");
}

static void hidden_paths_stay_hidden_in_mounts(void **state)
{
    struct rig *rig = *state;
    rig_host("mkdir -p tools/home/log project/state; echo secret >tools/home/log/key;"
             "cp tools/home/log/key tools/key; cp tools/key project/state; chmod -R a+rX tools;"
             "ln -s tools/home link; ln -s tools alias");
    const char *hidden[] = {"link", "tools/home/log/key", "tools/key", "tools/later",
                            "project/state"};
    rig->config.hidden = hidden;
    rig->config.hidden_count = COUNT_OF(hidden);
    rig->mounts[rig->config.mount_count++] = "alias";
    rig_open(rig);
    rig_host("echo secret >tools/later; chmod a+r tools/later");
    rig_shell(rig, "cd $TOOLS; cat file home/log/key key later ../project/state/key");
    assert_string_equal(rig_output(rig), "two\n");
    rig_expect(rig, "hidden",
               "user blocked read ~/tools/home/log/key EACCES\n"
               "user blocked read ~/tools/key EACCES\n"
               "user blocked read ~/tools/later EACCES\n"
               "user blocked read ~/project/state/key ENOENT\n");
    rig_shell(rig, "cd $TOOLS/../alias; chmod 777 home key; grep -r . .");
    assert_string_equal(rig_output(rig), "./file:two\n");
}

static void a_mounted_home_keeps_its_credentials(void **state)
{
    struct rig *rig = *state;
    rig_host(
        "mkdir tools/.ssh; echo secret | tee tools/.ssh/id_rsa >tools/.netrc; chmod -R a+rX tools");
    setenv("HOME", rig->tools, 1);
    rig_shell(rig, "cd $TOOLS; cat file .ssh/id_rsa .netrc");
    unsetenv("HOME");
    assert_string_equal(rig_output(rig), "two\n");
    rig_expect(rig, "credentials",
               "user blocked read ~/tools/.ssh/id_rsa EACCES\n"
               "user blocked read ~/tools/.netrc EACCES\n");
}

static void streams_are_relayed(void **state)
{
    struct rig *rig = *state;
    rig_host("head -c 300000 /dev/urandom >in");
    int in = open("in", O_RDONLY);
    int out = open("out", O_WRONLY | O_CREAT, 0600);
    struct sandbox_step step = {ARGV("cat"),          .relay_stdin = true, .stdin_fd = in,
                                .relay_output = true, .stdout_fd = out,    .stderr_fd = out};
    assert_int_equal(rig_run(rig, &step)->out.head.len, 300000);
    rig_host("cmp in out");
    close(in);
    close(out);

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    step = (struct sandbox_step){ARGV("yes"), .relay_output = true, .stdout_fd = ends[1],
                                 .stderr_fd = ends[1]};
    assert_int_equal(rig_run(rig, &step)->signal, SIGPIPE);
    close(ends[1]);
}

static void a_step_can_be_cancelled_at_any_time(void **state)
{
    struct rig *rig = *state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    /* Its own output cancels the first, and the others before they have begun. */
    struct sandbox_step step = {ARGV("sh", "-c", "echo; sleep 600"),
                                .relay_output = true,
                                .stdout_fd = ends[1],
                                .stderr_fd = ends[1],
                                .cancellable = true,
                                .cancel_fd = ends[0]};
    for (int i = 0; i < 5; i++) {
        const struct sandbox_result *result = rig_run(rig, &step);
        assert_true(result->cancelled && !result->timed_out && result->signal == SIGKILL);
        rig_expect(rig, "cancelled", "");
    }
    close(ends[0]);
    close(ends[1]);
}

static size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *listing = opendir("/proc/self/fd");
    REQUIRE(listing, "opendir");
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static void the_caller_keeps_its_children_and_descriptors(void **state)
{
    struct rig *rig = *state;
    size_t before = count_descriptors();
    pid_t child = fork();
    if (child == 0)
        _exit(42);
    rig_shell(rig, "sleep 0.01 & wait");
    int status;
    assert_int_equal(waitpid(-1, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 42);
    assert_int_equal(waitpid(-1, &status, WNOHANG), -1);
    assert_int_equal(count_descriptors(), before);
}

/* Returns NULL if every step came back with its own status. */
static void *run_short_steps(void *context)
{
    struct sandbox *sandbox = context;
    for (int i = 0; i < 12; i++) {
        struct sandbox_result result;
        struct error err = {0};
        enum status st =
            sandbox_execute(sandbox, &(struct sandbox_step){ARGV("/no-such")}, &result, &err);
        bool right = st == ST_OK && result.exit_status == 127;
        if (!right)
            print_error("status %d (%s), exit %d: %s\n", st, err.message, result.exit_status,
                        buffer_str(&result.err.head));
        sandbox_result_free(&result);
        if (!right)
            return sandbox;
    }
    return NULL;
}

/* With more sandboxes than CPUs, the kernel reports a step's events in every order. */
static void sandboxes_run_side_by_side(void **state)
{
    struct rig *rig = *state;
    struct sandbox *sandboxes[4];
    pthread_t threads[COUNT_OF(sandboxes)];
    struct error err;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        REQUIRE_OK(sandbox_open(&rig->config, &sandboxes[i], &err), err);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_short_steps, sandboxes[i]), 0);
    size_t failures = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        sandbox_close(sandboxes[i]);
        failures += failed != NULL;
    }
    assert_int_equal(failures, 0);
}

static void expect_refusal(struct sandbox_config config, enum status want, const char *says)
{
    struct sandbox *sandbox;
    struct error err = {0};
    enum status got = sandbox_open(&config, &sandbox, &err);
    REQUIRE(got == want && !sandbox && strstr(err.message, says), "%s: got %d (%s)", says, got,
            err.message);
}

static void bad_settings_name_their_cause(void **state)
{
    static const char *const mounts[][2] = {
        {"missing", "No such file"},         {"", "No such file"},
        {"/", "keeps this place"},           {"/etc", "keeps this place"},
        {"/proc/1", "keeps this"},           {"/dev/null", "only a folder"},
        {"tools/folder", "no step may see"},
    };
    const struct sandbox_config good = ((struct rig *)*state)->config;
    struct sandbox_config config = good;
    config.hidden = (const char *[]){"tools"};
    config.hidden_count = 1;
    for (size_t i = 0; i < COUNT_OF(mounts); i++) {
        config.mounts = mounts[i];
        expect_refusal(config, ST_USAGE, mounts[i][1]);
    }
    config = good;
    config.variables = (const char *[]){"NAME"};
    config.variable_count = 1;
    expect_refusal(config, ST_USAGE, "NAME=value");
    config = good;
    config.limits.memory_bytes = 4096;
    expect_refusal(config, ST_USAGE, "memory limit");
    config = good;
    config.backend = "chroot";
    expect_refusal(config, ST_USAGE, "unknown sandbox");
}

static void without_isolation_nothing_runs(void **state)
{
    struct rig *rig = *state;
    rig->config.program = "tools/bwrap";
    expect_refusal(rig->config, ST_NOT_FOUND, "install bubblewrap");
    rig_host("printf '#!/bin/sh\\necho bwrap: setting up uid map: Permission denied >&2; exit 1'"
             ">tools/bwrap; chmod 755 . tools/bwrap");
    expect_refusal(rig->config, ST_IO, "kernel.apparmor_restrict_unprivileged_userns=0");
    expect_refusal(rig->config, ST_IO, "sudo make apparmor");
    expect_refusal(rig->config, ST_IO, "systempaths=unconfined"); /* Its end is not cut off. */
    rig_host("sed -i 's/setting up.*denied/Unknown option --disable-userns/' tools/bwrap");
    expect_refusal(rig->config, ST_IO, "install bubblewrap 0.8");
    rig_host("echo '#!/bin/true' >tools/bwrap");
    expect_refusal(rig->config, ST_IO, "did not start");
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_step_ends_as_a_shell_would_say),
        RIG_TEST(only_the_copy_lasts),
        RIG_TEST(hidden_paths_stay_hidden_in_mounts),
        RIG_TEST(a_mounted_home_keeps_its_credentials),
        RIG_TEST(streams_are_relayed),
        RIG_TEST(a_step_can_be_cancelled_at_any_time),
        RIG_TEST(the_caller_keeps_its_children_and_descriptors),
        RIG_TEST(bad_settings_name_their_cause),
        RIG_TEST(without_isolation_nothing_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest once[] = {RIG_TEST(sandboxes_run_side_by_side)};
    int failures = rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
    return failures + cmocka_run_group_tests(once, NULL, NULL);
}
