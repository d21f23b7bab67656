/* Memory, processes, disk, output, CPU and time, with cgroups and without. */
#include "unit/sandbox_rig.h"

#include <signal.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)

static void running_out_of_memory_is_evidence(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.memory_bytes = 32 * MIB;
    const struct sandbox_result *result = rig_shell(
        rig, "python3 -Sc 'import time; x = b\"x\" * (200 << 20); time.sleep(600)'; true");
    rig_expect(rig, "memory", "resource killed exceed memory\n");
    bool polled = strcmp(sandbox_controls(rig->sandbox)->memory, "polling") == 0;
    assert_int_equal(result->exit_status, polled ? 128 + SIGKILL : 0);
    assert_true(result->peak_memory_bytes > 24 * MIB);

    rig_shell(rig, "head -c 20M /dev/zero >/tmp/big; rm /tmp/big");
    rig_expect(rig, "full /tmp", "resource blocked exceed disk ENOSPC\n");
}

static void processes_are_counted(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.pids = 8;
    rig_shell(rig, "exec python3 -Sc 'import os\n"
                   "r, w = os.pipe(); n = 1\n"
                   "try:\n"
                   "    while n < 50 and os.fork(): n += 1\n"
                   "    os.close(w); os.read(r, 1)\n"
                   "except OSError: print(n)'");
    assert_string_equal(rig_output(rig), "8\n");
    rig_expect(rig, "pids", "resource blocked fork pids EAGAIN\n");
}

static void the_workspace_may_grow_only_so_far(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.disk_bytes = MIB;
    rig_host("head -c 2M /dev/urandom >project/there");
    rig_shell(rig, "head -c 600K there >a");
    rig_expect(rig, "within", "");
    assert_int_equal(rig_shell(rig, "cp a b; sleep 600")->signal, SIGKILL);
    rig_expect(rig, "over the run", "resource killed exceed disk\n");
    rig_shell(rig, "sleep 0.15; rm a b");
    rig_expect(rig, "cleaning up", "");
    rig_shell(rig, "exec 3>gone; rm gone; cat there >&3; sleep 600");
    rig_expect(rig, "deleted but open", "resource killed exceed disk\n");
    rig_shell(rig, "fallocate -l 600M huge");
    rig_expect(rig, "at once", "resource blocked exceed disk EFBIG\n");
}

static void output_keeps_its_head_tail_and_length(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.output_bytes = 10;
    const struct sandbox_result *result = rig_shell(rig, "printf 0123456789");
    assert_string_equal(rig_output(rig), "0123456789");
    assert_int_equal(result->out.tail.len, 0);
    rig_expect(rig, "at the limit", "");
    rig_shell(rig, "printf first; head -c 1000000 /dev/zero; printf final");
    assert_string_equal(rig_output(rig), "first");
    assert_string_equal(buffer_str(&rig->result.out.tail), "final");
    assert_int_equal(result->out.total_bytes, 1000010);
    rig_expect(rig, "over it", "resource blocked exceed output\n");
}

static void leftovers_are_named_and_killed(void **state)
{
    struct rig *rig = *state;
    const struct sandbox_result *result = rig_shell(rig, "(setsid sleep 600 &); exit 3");
    rig_expect(rig, "daemon", "persistence killed outlive */sleep\n");
    assert_string_equal(result->evidence[SANDBOX_PERSISTENCE].targets[0].detail, "sleep 600");
    assert_int_equal(result->exit_status, 3);
    rig_shell(rig, "sleep 600 & kill -KILL $!; exec > >(cat); echo last");
    assert_string_equal(rig_output(rig), "last\n");
    rig_expect(rig, "on their way out", "");
}

static void a_timeout_says_where_the_step_was(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.timeout_ms = 200;
    const struct sandbox_result *result = rig_shell(rig, "trap '' TERM; sleep 600 & kill -STOP $$");
    assert_true(result->timed_out && result->signal == SIGKILL && result->wall_ms >= 200);
    rig_expect(rig, "timeout", "timeout killed overrun *+0x*\n");
    assert_string_equal(result->evidence[SANDBOX_TIMEOUT].targets[0].detail, "limit of 0.2 s");
}

static void the_controls_are_reported(void **state)
{
    struct rig *rig = *state;
    rig_shell(rig, "ulimit -u");
    const struct sandbox_controls *controls = sandbox_controls(rig->sandbox);
    bool by_rlimit = strcmp(controls->pids, "rlimit") == 0;
    assert_int_equal(by_rlimit, strcmp(rig_output(rig), "257\n") == 0);
    assert_int_equal(strcmp(controls->level, "full") == 0, controls->warning == NULL);
    assert_true(!by_rlimit || (controls->warning && strstr(controls->warning, "Delegate=")));
}

/* The work is measured in CPU time, so a busy machine only makes the waiting longer. */
static void sustained_throttling_is_a_warning(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.cpu_millis = 50;
    rig_open(rig);
    if (strcmp(sandbox_controls(rig->sandbox)->cpu, "none") == 0) {
        print_message("There is no CPU cgroup here.\n");
        skip();
    }
    const struct sandbox_result *result =
        rig_shell(rig, "python3 -Sc 'import time\nwhile time.process_time() < 0.1: pass'");
    rig_expect(rig, "throttled", "resource throttled exceed cpu\n");
    assert_true(result->cpu_ms >= 100 && result->throttled_ms >= 1000);
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(running_out_of_memory_is_evidence),
        RIG_TEST(processes_are_counted),
        RIG_TEST(the_workspace_may_grow_only_so_far),
        RIG_TEST(output_keeps_its_head_tail_and_length),
        RIG_TEST(leftovers_are_named_and_killed),
        RIG_TEST(a_timeout_says_where_the_step_was),
        RIG_TEST(the_controls_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

static int run_delegated(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(running_out_of_memory_is_evidence),
        RIG_TEST(processes_are_counted),
        RIG_TEST(sustained_throttling_is_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run) + rig_as(RIG_DELEGATED, run_delegated);
}
