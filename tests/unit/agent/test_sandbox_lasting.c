/* A sandbox that lasts for the run: what stays, whose it is, and how it ends. */
#include "unit/sandbox_rig.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)
/* A process that waits in the background for a later step to say GO. */
#define LATER(commands) "mkfifo /tmp/go; (read </tmp/go; " commands ") &"
#define GO "echo >/tmp/go; "
/* For Python. In one large write(), a file's size may be far ahead of its writer's count. */
#define DEFINE_WRITE "def write(path, kib): open(path, 'wb').writelines([b'x' * 1024] * kib)\n"

static struct rig *lasting(void **state)
{
    struct rig *rig = *state;
    rig->config.profile = SANDBOX_DEV;
    return rig;
}

static void files_and_processes_last_but_the_shell_is_new(void **state)
{
    struct rig *rig = lasting(state);
    rig_shell(rig, "echo 1 >~/a; echo 2 >/tmp/b; echo 3 >/dev/shm/c; export X=4; cd /; chmod 0 ~;"
                   "sleep 600 & echo $! >/tmp/pid");
    assert_int_equal(rig->result.background, 1);
    rig_shell(rig, "cat ~/a /tmp/b /dev/shm/c /proc/$(</tmp/pid)/comm; echo $X$PWD");
    assert_string_equal(rig_output(rig), "1\n2\n3\nsleep\n/workspace\n");
    assert_int_equal(rig->result.background, 0);
    rig_host("test -f sandbox/home/a -a -f sandbox/tmp/b");

    rig_close(rig);
    const struct strings *killed = &rig_await_background(rig, 1)->killed;
    assert_int_equal(killed->count, 2);
    assert_string_equal(killed->items[1], "sleep 600");
    assert_int_equal(rig->attempt_count, 0);
    rig_host("test ! -e sandbox");
}

static void evidence_and_output_belong_to_the_step_that_started_the_process(void **state)
{
    struct rig *rig = lasting(state);
    /* Its parent exits, it leaves the session, and a thread of it makes the attempt. */
    rig_shell(rig, LATER("setsid -f python3 -Sc \"import _thread, os, time\n"
                         "def go():\n"
                         "    try: os.mkdir(os.environ['TOOLS'] + '/late')\n"
                         "    finally: os.write(1, b'after'); os._exit(0)\n"
                         "_thread.start_new_thread(go, ()); time.sleep(600)\"") "echo before");
    assert_string_equal(rig_output(rig), "before\n");
    rig_shell(rig, GO "mkdir $TOOLS/own; echo mine");
    struct sandbox_background late = *rig_await_background(rig, 1);
    assert_true(bytes_is(buffer_view(&late.out.head), "after") && late.killed.count == 0);
    assert_string_equal(rig_output(rig), "mine\n");
    rig_expect_of(rig, 1, "first", "filesystem blocked create ~/tools/late EROFS\n");
    rig_expect_of(rig, 2, "second", "filesystem blocked create ~/tools/own EROFS\n");
}

static void endless_output_in_the_background_holds_up_no_result(void **state)
{
    struct rig *rig = lasting(state);
    rig->config.limits.output_bytes = 1024 * MIB;
    assert_int_equal(rig_shell(rig, "yes & echo $! >/tmp/pid; exit 3")->exit_status, 3);
    /* It waits until more has been written than a pipe holds. */
    rig_shell(rig, "count() { sed -n 's/wchar: //p' /proc/$(</tmp/pid)/io; }; first=$(count);"
                   "until (($(count) > first + 2000000)); do sleep 0.01; done; echo quiet");
    assert_string_equal(rig_output(rig), "quiet\n");
    rig_close(rig);
    const struct sandbox_output *out = &rig_await_background(rig, 1)->out;
    assert_true(out->total_bytes > 0 && out->head.len + out->tail.len <= MIB);
}

static void a_time_out_kills_that_step_alone(void **state)
{
    struct rig *rig = lasting(state);
    rig->config.limits.timeout_ms = 1500;
    rig_shell(rig, "sleep 601 &");
    assert_true(rig_shell(rig, "setsid -f sleep 602; while :; do (: &); done")->timed_out);
    assert_int_equal(rig->result.background, 0);
    rig_expect(rig, "timeout", "timeout killed overrun *\n");
    rig_shell(rig, "kill 0"); /* Its own process group. */
    rig_shell(rig, "cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -o 'sleep 60[0-9]'");
    assert_string_equal(rig_output(rig), "sleep 601\n");
    rig_expect_of(rig, 1, "bystander", "");
}

static void busy_processes_starve_no_step(void **state)
{
    struct rig *rig = lasting(state);
    rig_shell(rig, "for i in {1..8}; do while :; do : <file; done & done");
    for (int i = 0; i < 3; i++)
        assert_int_equal(rig_shell(rig, "(exit 5)")->exit_status, 5);
}

static void a_step_cannot_tamper_with_the_first_process(void **state)
{
    struct rig *rig = lasting(state);
    rig_shell(rig, "echo x >/dev/shm/same; kill -STOP 1; kill -KILL 1;"
                   "{ : </proc/1/mem || ls /proc/1/fd; } 2>/dev/null; ls /proc/$$/fd; :");
    assert_string_equal(rig_output(rig), "0\n1\n2\n");
    assert_int_equal(rig_shell(rig, "test -f /dev/shm/same")->exit_status, 0);
}

/* From outside, by the number that bubblewrap's child has on the host. */
static void kill_sandbox(void)
{
    rig_host("for launcher in $(cat /proc/$PPID/task/*/children); do"
             "  [ $(cat /proc/$launcher/comm) = bwrap ] || continue;"
             "  kill -KILL $(cat /proc/$launcher/task/*/children); exit;"
             "done; false");
}

static void a_sandbox_that_dies_is_reported_and_replaced(void **state)
{
    struct rig *rig = lasting(state);
    rig_shell(rig, "echo 1 >~/a; echo 2 >/tmp/b; echo 3 >c; sleep 600 &");
    kill_sandbox();
    rig_await_background(rig, 1);
    rig_expect(rig, "with a process", "resource noted lose sandbox\n");
    rig_shell(rig, "cat ~/a /tmp/b c");
    assert_string_equal(rig_output(rig), "1\n2\n3\n");

    kill_sandbox();
    rig_shell(rig, "cat c");
    assert_string_equal(rig_output(rig), "3\n");
    rig_expect_of(rig, 0, "between steps", "resource noted lose sandbox\n");
    rig_expect(rig, "the next step", "");
}

/* The mount and the workspace's own path both lie in /tmp, which the step can rearrange. */
static void a_new_sandbox_follows_no_link_that_a_step_left(void **state)
{
    struct rig *rig = lasting(state);
    rig_host("mkdir -m 777 outside; chmod 755 .");
    rig_shell(rig, "top=${TOOLS%/*}; mv $top /tmp/moved && ln -s /oldroot$top/outside $top");
    assert_int_equal(rig->result.exit_status, 0);
    kill_sandbox();
    rig_shell(rig, "cat $TOOLS/file ${TOOLS%/*}/project/file");
    assert_string_equal(rig_output(rig), "two\none\n");
    rig_host("test -z \"$(ls -A outside)\"");
}

static void a_secret_that_appears_in_a_mount_is_covered_from_the_next_step(void **state)
{
    struct rig *rig = lasting(state);
    rig->config.hidden = (const char *[]){"tools/later"};
    rig->config.hidden_count = 1;
    rig_shell(rig, "sleep 600 &");
    for (int i = 0; i < 2; i++) { /* Replacing a covered file takes its cover away. */
        rig_host("echo secret >new; chmod a+r new; mv new tools/later");
        rig_shell(rig, "cat $TOOLS/later");
        assert_string_equal(rig_output(rig), "");
    }
    rig_expect_of(rig, 2, "restart",
                  "resource noted restart sandbox\nuser blocked read ~/tools/later EACCES\n");
    assert_int_equal(rig_await_background(rig, 1)->killed.count, 2);
}

static void each_step_has_its_own_script_and_programs(void **state)
{
    struct rig *rig = lasting(state);
    const char *argv[] = {"sh", SANDBOX_SCRIPT, NULL};
    const struct sandbox_file tool = {"/nightlog/tools/t", bytes_str("#!/bin/sh\necho tool")};
    rig_run(rig, &(struct sandbox_step){argv, .script = bytes_str("echo a long first one")});
    rig_run(rig, &(struct sandbox_step){argv, .script = bytes_str("echo second; : >$0")});
    assert_string_equal(rig_output(rig), "second\n");
    rig_expect(rig, "read-only", "filesystem blocked write " SANDBOX_SCRIPT " *\n");
    rig_run(rig, &(struct sandbox_step){argv, bytes_str(tool.path), &tool, .file_count = 1});
    assert_string_equal(rig_output(rig), "tool\n");
}

static void the_step_that_fills_the_disk_is_the_one_killed(void **state)
{
    struct rig *rig = lasting(state);
    rig->config.limits.disk_bytes = MIB;
    /* Over the limit, making the empty file would be an excess that no step's writes explain. */
    rig_shell(rig, ": >/tmp/more; sleep 601 &");
    rig_shell(rig, LATER("head -c 2M /dev/zero >~/big; sleep 600") "echo $! >/tmp/pid");
    rig_shell(rig, "sleep 602 &");
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done");
    assert_int_equal(rig->result.exit_status, 0);
    assert_true(rig_await_background(rig, 2)->killed.count > 0);
    rig_expect_of(rig, 2, "writer", "resource killed exceed disk\n");
    assert_int_equal(rig_shell(rig, "head -c 200K /dev/zero >/tmp/more; sleep 600")->signal,
                     SIGKILL);
    rig_expect(rig, "foreground", "resource killed exceed disk\n");
    assert_int_equal(rig->attempt_count, 2);
    assert_int_equal(rig->ended_count, 1);
}

static void a_writer_that_nobody_waits_for_is_blamed_for_the_disk(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, LATER("head -c 2M /dev/zero >~/big & exec sleep 600") "echo $! >/tmp/pid");
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 1, "writer", "resource killed exceed disk\n");
    assert_int_equal(rig->attempt_count, 1);
}

static void a_writer_that_exits_outweighs_a_step_that_wrote_less(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = 7 * MIB / 2;
    rig_shell(rig, LATER("head -c 4M /dev/zero >~/big & exec sleep 600") "echo $! >/tmp/pid");
    rig_shell(rig, "head -c 3M /dev/zero >/tmp/a; rm /tmp/a;" GO
                   "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 1, "writer", "resource killed exceed disk\n");
    assert_int_equal(rig->attempt_count, 1);
}

static void a_writer_that_exits_is_not_blamed_for_its_old_writes(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, "mkfifo /tmp/go /tmp/written; sleep 600 &"
                   "(head -c 900K /dev/zero >/tmp/a; echo >/tmp/written; read </tmp/go) &"
                   "echo $! >/tmp/pid; read </tmp/written");
    rig_shell(rig, "true"); /* Each step ends with a measure. */
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do :; done; fallocate -l 200K /tmp/b");
    rig_expect_of(rig, 0, "unclear", "resource * exceed disk\n");
    assert_int_equal(rig->attempt_count, 1);
}

static void the_writers_of_a_step_are_added_up(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = 4 * MIB;
    rig_shell(rig, LATER("for f in 1 2 3 4 5; do head -c 900K /dev/zero >~/$f & done;"
                         "exec sleep 600") "echo $! >/tmp/pid");
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 1, "writer", "resource killed exceed disk\n");
}

/* The kernel adds a child's count to that of the parent which waits for it. */
static void what_a_child_wrote_counts_once(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, "mkfifo /tmp/done;" LATER("fallocate -l 2M /tmp/b; echo >/tmp/done; sleep 600"));
    rig_shell(rig, "( (head -c 800K /dev/zero >/tmp/a; :); :);" GO "read </tmp/done");
    rig_expect_of(rig, 0, "unclear", "resource * exceed disk\n");
}

static void a_child_that_is_never_waited_for_hides_no_write_of_its_parent(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, "mkfifo /tmp/go /tmp/written; python3 -Sc \"import os, time\n" DEFINE_WRITE
                   "if os.fork() == 0:\n"
                   "    for _ in range(5): write('/tmp/a', 512); os.remove('/tmp/a')\n"
                   "    os._exit(0)\n"
                   "os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)\n"
                   "open('/tmp/written', 'w').close(); open('/tmp/go').read()\n"
                   "write('/tmp/b', 2048); time.sleep(600)\" &"
                   "echo $! >/tmp/pid; read </tmp/written");
    rig_shell(rig, "true");
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 1, "writer", "resource killed exceed disk\n");
}

static void a_thread_that_has_exited_is_blamed_for_the_disk(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, LATER("exec python3 -Sc \"import _thread, time\n" DEFINE_WRITE
                         "_thread.start_new_thread(write, ('/tmp/a', 2048))\n"
                         "time.sleep(600)\"") "echo $! >/tmp/pid");
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 1, "writer", "resource killed exceed disk\n");
}

static void a_step_that_passes_the_disk_limit_and_ends_gets_no_other_stopped(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, LATER("exec head -c 2M /dev/zero >~/big") "echo $! >/tmp/pid");
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done; sleep 0.3");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 1, "writer", "resource * exceed disk\n");
    assert_int_equal(rig->attempt_count, 1);
}

static void an_orphans_writes_count_once_under_a_subreaper(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig,
              "mkfifo /tmp/go /tmp/written /tmp/reaped; python3 -Sc \"import ctypes, os, time\n"
              "assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0 # PR_SET_CHILD_SUBREAPER\n"
              "os.system('(head -c 900K /dev/zero >/tmp/a; echo >/tmp/written; cat /tmp/go) &')\n"
              "os.wait(); open('/tmp/reaped', 'w').close(); time.sleep(600)\" &"
              "read </tmp/written");
    rig_shell(rig, "true");
    rig_shell(rig, GO "read </tmp/reaped; fallocate -l 200K /tmp/b");
    rig_expect_of(rig, 0, "unclear", "resource * exceed disk\n");
    assert_int_equal(rig->attempt_count, 1);
}

static void a_step_may_put_back_what_it_removed_while_another_ends(void **state)
{
    struct rig *rig = lasting(state);
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, LATER(":"));
    rig_shell(rig, "fallocate -l 4M /tmp/a");
    assert_int_equal(rig->attempt_count, 1);
    rig_shell(rig, "rm /tmp/a;" GO "sleep 0.2; fallocate -l 3M /tmp/a");
    assert_int_equal(rig->result.exit_status, 0);
    assert_int_equal(rig->attempt_count, 1);
}

/* An ordinary user can never read the write count of ssh-agent, which is not dumpable. */
static void an_unreadable_process_hides_no_writer_of_its_step(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = 4 * MIB;
    rig_shell(rig, "ssh-agent -a /tmp/agent || exit; mkfifo /tmp/go /tmp/end /tmp/written;"
                   "(read </tmp/go; head -c 2M /dev/zero >/tmp/c; sleep 600) & echo $! >/tmp/pid;"
                   "(head -c 3M /dev/zero >/tmp/a; rm /tmp/a; echo >/tmp/written; read </tmp/end) &"
                   "echo $! >/tmp/first; read </tmp/written");
    assert_int_equal(rig->result.exit_status, 0);
    rig_shell(rig, "echo >/tmp/end; while [ -e /proc/$(</tmp/first) ]; do sleep 0.05; done");
    rig_shell(rig, "head -c 3M /dev/zero >/tmp/b");
    rig_shell(rig, GO "while [ -e /proc/$(</tmp/pid) ]; do sleep 0.05; done");
    assert_int_equal(rig->result.exit_status, 0);
    rig_expect_of(rig, 1, "writer", "resource killed exceed disk\n");
}

static void no_bystander_is_blamed_for_the_disk(void **state)
{
    struct rig *rig = lasting(state);
    rig_skip_on_tmpfs();
    rig->config.limits.disk_bytes = MIB;
    rig_shell(rig, "while :; do head -c 8M /dev/zero; sleep 0.02; done >/dev/null &");
    rig_shell(rig, "head -c 2M /dev/zero >/tmp/a; sleep 600");
    rig_expect(rig, "writer", "resource killed exceed disk\n");
    rig_shell(rig, "rm /tmp/a;" LATER("fallocate -l 2M /tmp/b; sleep 600"));
    assert_int_equal(rig_shell(rig, GO "sleep 600")->signal, SIGKILL);
    rig_expect_of(rig, 0, "unclear", "resource killed exceed disk\n");
    assert_int_equal(rig->attempt_count, 2);
}

static void a_command_can_start_a_session_and_probe_its_own_sockets(void **state)
{
    struct rig *rig = lasting(state);
    assert_int_equal(rig_shell(rig, "exec setsid sh -c 'sleep 0.2; exit 5'")->exit_status, 5);
    rig_shell(rig,
              "python3 -Sc 'from _socket import *; socket(AF_UNIX).connect(\"/tmp/not-yet\")'");
    assert_int_equal(rig->result.exit_status, 1);
    assert_int_equal(rig->attempt_count, 0);
}

static void the_step_that_takes_the_memory_is_the_one_killed(void **state)
{
    struct rig *rig = lasting(state);
    rig->config.limits.memory_bytes = 48 * MIB;
    rig_shell(rig, "sleep 601 &");
    rig_shell(rig,
              LATER("exec python3 -Sc 'import time; x = b\"x\" * (200 << 20); time.sleep(600)'"));
    rig_shell(rig, GO "sleep 0.2");
    rig_await_background(rig, 2);
    rig_expect_of(rig, 2, "taker", "resource killed exceed memory\n");
    assert_int_equal(rig->attempt_count, 1);
    assert_int_equal(rig->ended_count, 1);
}

static void a_halted_sandbox_runs_nothing_more(void **state)
{
    struct rig *rig = lasting(state);
    struct error err;
    struct sandbox_result result;
    rig_shell(rig, "sleep 600 &");
    sandbox_halt(rig->sandbox);
    rig_await_background(rig, 1);
    const struct sandbox_step step = {.argv = (const char *[]){"touch", "ran", NULL}, .number = 2};
    assert_int_equal(sandbox_execute(rig->sandbox, &step, &result, &err), ST_IO);
    sandbox_result_free(&result);
    rig_host("test ! -e copy/files/ran");
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(files_and_processes_last_but_the_shell_is_new),
        RIG_TEST(evidence_and_output_belong_to_the_step_that_started_the_process),
        RIG_TEST(endless_output_in_the_background_holds_up_no_result),
        RIG_TEST(a_time_out_kills_that_step_alone),
        RIG_TEST(busy_processes_starve_no_step),
        RIG_TEST(a_step_cannot_tamper_with_the_first_process),
        RIG_TEST(a_sandbox_that_dies_is_reported_and_replaced),
        RIG_TEST(a_new_sandbox_follows_no_link_that_a_step_left),
        RIG_TEST(a_secret_that_appears_in_a_mount_is_covered_from_the_next_step),
        RIG_TEST(each_step_has_its_own_script_and_programs),
        RIG_TEST(the_step_that_fills_the_disk_is_the_one_killed),
        RIG_TEST(a_writer_that_nobody_waits_for_is_blamed_for_the_disk),
        RIG_TEST(a_writer_that_exits_outweighs_a_step_that_wrote_less),
        RIG_TEST(a_writer_that_exits_is_not_blamed_for_its_old_writes),
        RIG_TEST(the_writers_of_a_step_are_added_up),
        RIG_TEST(what_a_child_wrote_counts_once),
        RIG_TEST(a_child_that_is_never_waited_for_hides_no_write_of_its_parent),
        RIG_TEST(a_thread_that_has_exited_is_blamed_for_the_disk),
        RIG_TEST(a_step_that_passes_the_disk_limit_and_ends_gets_no_other_stopped),
        RIG_TEST(an_orphans_writes_count_once_under_a_subreaper),
        RIG_TEST(a_step_may_put_back_what_it_removed_while_another_ends),
        RIG_TEST(an_unreadable_process_hides_no_writer_of_its_step),
        RIG_TEST(no_bystander_is_blamed_for_the_disk),
        RIG_TEST(a_command_can_start_a_session_and_probe_its_own_sockets),
        RIG_TEST(the_step_that_takes_the_memory_is_the_one_killed),
        RIG_TEST(a_halted_sandbox_runs_nothing_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
