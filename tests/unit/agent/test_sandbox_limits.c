/* The odd cases of the limits; tests/e2e/agent/test_matrix.py has the plain ones. */
#include "sandbox/limits/cgroup.h"
#include "unit/sandbox_rig.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)

static void a_full_tmp_is_evidence(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.memory_bytes = 32 * MIB;
    rig_shell(rig, "head -c 20M /dev/zero >/tmp/big; rm /tmp/big");
    rig_expect(rig, "full /tmp", "resource blocked exceed disk ENOSPC\n");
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

static void a_stopped_step_times_out(void **state)
{
    struct rig *rig = *state;
    rig->config.limits.timeout_ms = 200;
    const struct sandbox_result *result = rig_shell(rig, "trap '' TERM; sleep 600 & kill -STOP $$");
    assert_true(result->timed_out && result->signal == SIGKILL && result->wall_ms >= 200);
    rig_expect(rig, "timeout", "timeout killed overrun *+0x*\n");
    assert_string_equal(rig->attempts[0].attempt.detail, "limit of 0.2 s");
}

/* A plain folder stands for the cgroup. tests/vm has systemd do it to a real one. */
static void a_limit_that_is_taken_away_is_an_error(void **state)
{
    (void)state;
    rig_host("touch memory.max pids.max");
    int folder = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct cgroup cgroup = {.folders = {folder, -1, folder, folder}, .versions = {2, 0, 2, 2}};
    struct error err;
    assert_int_equal(cgroup_check(&cgroup, &err), ST_OK);
    rig_host("rm pids.max");
    assert_int_equal(cgroup_check(&cgroup, &err), ST_IO);
    assert_true(strstr(err.message, "pids.max") && strstr(err.message, "Delegate=yes"));
    cgroup.adopted = true; /* The engine removes it with the container. */
    assert_int_equal(cgroup_check(&cgroup, &err), ST_OK);
    close(folder);
}

static bool succeeds(pid_t child)
{
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void an_agent_in_another_pid_namespace_leaves_a_new_cgroup_alone(void **state)
{
    (void)state;
    struct hierarchy hierarchy;
    struct sandbox_limits limits = sandbox_default_limits();
    hierarchy_acquire(&hierarchy);
    cgroup_probe(&hierarchy, &limits);
    if (geteuid() != 0 || hierarchy.parents[CONTROLLER_MEMORY].version == 0) {
        print_message("This takes root, and a memory cgroup.\n");
        skip();
    }
    struct cgroup cgroup;
    struct error err;
    assert_int_equal(cgroup_create(&cgroup, &hierarchy, &limits, &err), ST_OK);
    pid_t child = fork();
    if (child == 0) {
        pid_t inner = unshare(CLONE_NEWPID | CLONE_NEWNS) == 0 ? fork() : -1;
        if (inner != 0)
            _exit(succeeds(inner) ? 0 : 1);
        if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
            mount("proc", "/proc", "proc", 0, NULL) != 0)
            _exit(1);
        sandbox_clear_stale();
        _exit(0);
    }
    bool ran = succeeds(child);
    int found = faccessat(cgroup.folders[CONTROLLER_MEMORY], "cgroup.procs", F_OK, 0);
    cgroup_remove(&cgroup);
    assert_true(ran);
    assert_int_equal(found, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_full_tmp_is_evidence),
        RIG_TEST(the_workspace_may_grow_only_so_far),
        RIG_TEST(a_stopped_step_times_out),
        RIG_TEST(a_limit_that_is_taken_away_is_an_error),
        RIG_TEST(an_agent_in_another_pid_namespace_leaves_a_new_cgroup_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
