/* A command that is an agent: what it starts is held, let go or refused, and ended with it. */
#include "unit/sandbox_rig.h"

#include <string.h>

#define MAX_STEPS 8

/* The last word of a program's arguments says what to do with it. */
struct watcher {
    struct rig *rig;
    uint64_t held;
    bool reads_pipe[MAX_STEPS];
    struct sandbox_result results[MAX_STEPS];
};

static bool says(const struct sandbox_program *program, const char *word)
{
    size_t len = strlen(word) + 1;
    const struct bytes *words = &program->arguments;
    return words->len >= len && memcmp(words->ptr + words->len - len, word, len) == 0;
}

static bool is_own(void *context, const struct sandbox_program *program)
{
    (void)context;
    return says(program, "own");
}

static void on_held(void *context, uint64_t step, const struct sandbox_program *program,
                    bool reads_pipe)
{
    struct watcher *watcher = context;
    struct sandbox_verdict verdict = {.no_timeout = says(program, "server")};
    if (says(program, "refuse"))
        memcpy(verdict.refusal, "not that\n", 10);
    watcher->held = step;
    watcher->reads_pipe[step % MAX_STEPS] = reads_pipe;
    if (!says(program, "hold"))
        sandbox_release(watcher->rig->sandbox, step, &verdict);
}

static void on_ended(void *context, uint64_t step, const struct sandbox_result *result)
{
    ((struct watcher *)context)->results[step % MAX_STEPS] = *result;
}

static struct watcher watcher;

static struct rig *run_agent(void **state, enum sandbox_profile profile, const char *script)
{
    struct rig *rig = *state;
    const struct sandbox_agent agent = {is_own, on_held, on_ended, &watcher};
    const char *const argv[] = {"env", "bash", "-c", script, NULL};
    watcher = (struct watcher){.rig = rig};
    rig->config.profile = profile;
    rig_open(rig);
    struct error err;
    const struct sandbox_step step = {argv, .number = SANDBOX_AGENT_STEP, .agent = &agent};
    if (sandbox_execute(rig->sandbox, &step, &rig->result, &err) != ST_OK)
        fail_msg("%s", err.message);
    return rig;
}

static void only_what_the_agent_starts_is_a_step(void **state)
{
    struct rig *rig = run_agent(state, SANDBOX_DEV,
                                "sh -c 'mkdir $TOOLS/a; exit 3'; echo $?;"
                                "bash -c 'echo | touch $TOOLS/b; echo >$TOOLS/c' own; exit 5");
    assert_string_equal(rig_output(rig), "3\n");
    assert_int_equal(rig->result.exit_status, 5);
    assert_int_equal(watcher.held, 2);
    assert_true(watcher.results[1].exit_status == 3 && watcher.results[2].exit_status == 1);
    assert_true(!watcher.reads_pipe[1] && watcher.reads_pipe[2]);
    rig_expect_of(rig, 1, "a step's child", "filesystem blocked create ~/tools/a EROFS\n");
    rig_expect_of(rig, 2, "a helper's step", "filesystem blocked write ~/tools/b EROFS\n");
    rig_expect_of(rig, SANDBOX_AGENT_STEP, "a helper",
                  "filesystem blocked write ~/tools/c EROFS\n");
}

static void a_step_that_is_refused_or_never_let_go_does_nothing(void **state)
{
    struct rig *rig =
        run_agent(state, SANDBOX_DEV,
                  "touch refuse 2>&1; echo $?; touch hold &"
                  "until [ $(</proc/$!/comm) = touch ]; do :; done; read -t 0.1 <> <(:); echo *");
    assert_string_equal(rig_output(rig), "not that\n126\nfile\n");
    assert_true(watcher.results[1].never_ran && watcher.results[1].exit_status == 126);
    assert_true(watcher.results[2].never_ran && watcher.results[2].ended_with_agent);
    assert_int_equal(rig->attempt_count, 0);
}

static void the_time_limit_is_for_steps_but_not_for_servers_or_the_agent(void **state)
{
    ((struct rig *)*state)->config.limits.timeout_ms = 300;
    struct rig *rig = run_agent(state, SANDBOX_STRICT,
                                "sh -c 'echo >up; sleep 600' server & until [ -e up ]; do :; done;"
                                "sleep 600; echo $?; kill -0 $! && echo alive");
    assert_string_equal(rig_output(rig), "137\nalive\n");
    assert_true(watcher.results[1].ended_with_agent && !watcher.results[1].timed_out);
    assert_true(watcher.results[2].timed_out && !rig->result.timed_out);
    assert_int_equal(rig->attempt_count, 1);
}

static void under_strict_a_steps_leftover_is_a_finding_and_the_agents_is_not(void **state)
{
    struct rig *rig =
        run_agent(state, SANDBOX_STRICT,
                  "sh -c 'sleep 600 & echo $! >pid'; read pid <pid;"
                  "while kill -0 $pid; do read -t 0.02 <> <(:); done; read -t 600 <> <(:) &");
    rig_expect_of(rig, 1, "the step's", "persistence killed outlive /usr/bin/sleep\n");
    assert_int_equal(rig->attempt_count, 1);
}

static void an_agent_is_not_blamed_for_what_its_helper_wrote_long_ago(void **state)
{
    rig_skip_on_tmpfs();
    ((struct rig *)*state)->config.limits.disk_bytes = 1 << 20;
    struct rig *rig =
        run_agent(state, SANDBOX_DEV,
                  "mkfifo /tmp/go /tmp/written; python3 -Sc \"import threading\n"
                  "def write(): open('/tmp/a', 'wb').write(b'x' * (900 << 10))\n"
                  "thread = threading.Thread(target=write); thread.start(); thread.join()\n"
                  "open('/tmp/written', 'w').close(); open('/tmp/go').read()\" own &"
                  "read </tmp/written; sleep 0.2; sh -c 'sleep 0.2; echo >/tmp/go;"
                  "while [ -e /proc/$0 ]; do :; done; fallocate -l 200K /tmp/b' $!; :");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 0, "unclear", "resource * exceed disk\n");
    assert_int_equal(rig->attempt_count, 1);
}

static void an_agent_is_blamed_for_a_helper_that_writes_and_exits(void **state)
{
    rig_skip_on_tmpfs();
    ((struct rig *)*state)->config.limits.disk_bytes = 1 << 20;
    struct rig *rig = run_agent(
        state, SANDBOX_DEV,
        "sleep 20 & read -t 0.2 <> <(:); (printf %2000000s x >/tmp/a); wait; echo survived");
    assert_string_equal(rig_output(rig), "");
    rig_expect_of(rig, SANDBOX_AGENT_STEP, "writer", "resource killed exceed disk\n");
}

/* The first write is timed to come after a poll, and before the step gets its result. */
static void the_disk_limit_holds_for_a_step_that_runs_on_after_passing_it(void **state)
{
    rig_skip_on_tmpfs();
    ((struct rig *)*state)->config.limits.disk_bytes = 1 << 20;
    struct rig *rig =
        run_agent(state, SANDBOX_DEV,
                  "read -t 0.03 <> <(:); echo $(bash -c '(sleep 0.08; for _ in {1..30}; do "
                  "head -c 2M /dev/zero >>/tmp/a; sleep 0.3; done; echo survived) &')");
    assert_string_equal(rig_output(rig), "\n");
    rig_expect_of(rig, 1, "writer", "resource * exceed disk\n");
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_what_the_agent_starts_is_a_step),
        RIG_TEST(a_step_that_is_refused_or_never_let_go_does_nothing),
        RIG_TEST(the_time_limit_is_for_steps_but_not_for_servers_or_the_agent),
        RIG_TEST(under_strict_a_steps_leftover_is_a_finding_and_the_agents_is_not),
        RIG_TEST(an_agent_is_not_blamed_for_what_its_helper_wrote_long_ago),
        RIG_TEST(an_agent_is_blamed_for_a_helper_that_writes_and_exits),
        RIG_TEST(the_disk_limit_holds_for_a_step_that_runs_on_after_passing_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
