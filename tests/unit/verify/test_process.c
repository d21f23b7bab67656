#include "unit/unit.h"

#include "base/io.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL(script) ((const char *[]){"sh", "-c", script, NULL})

static void a_command_gets_its_streams_and_nothing_else(void **state)
{
    static const struct {
        const char *name, *script;
        int status;
        const char *out, *err;
    } cases[] = {
        {"streams", "cat; echo $WORD >&2; exit 3", 3, "input", "given\n"},
        {"killed", "kill -9 $$", 137, "", ""},
        {"a signal that we ignore", "kill -USR1 $$", 128 + SIGUSR1, "", ""},
        {"a signal that we block", "exec grep -c '^SigBlk:.0*$' /proc/self/status", 0, "1\n", ""},
        {"our descriptor", "test -e /proc/$$/fd/40", 1, "", ""},
        {"our session", "test $(cut -d' ' -f6 /proc/$$/stat) = $$", 0, "", ""},
    };
    (void)state;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGUSR1, SIG_IGN);
    assert_int_equal(dup2(STDERR_FILENO, 40), 40);
    struct process_result result = {0};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        REQUIRE_OK(process_run(SHELL(cases[i].script), (char *[]){"WORD=given", NULL},
                               bytes_str("input"), &result, &err),
                   err);
        REQUIRE(result.exit_status == cases[i].status &&
                    bytes_is(buffer_view(&result.out), cases[i].out) &&
                    bytes_is(buffer_view(&result.err), cases[i].err),
                "%s: got %d, %s%s", cases[i].name, result.exit_status, buffer_str(&result.out),
                buffer_str(&result.err));
    }
    process_result_free(&result);
    close(40);
}

static void assert_no_child(void)
{
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void a_missing_program_is_an_error_and_leaves_nothing(void **state)
{
    (void)state;
    for (enum process_kind kind = PROCESS_COMMAND; kind <= PROCESS_DAEMON; kind++) {
        const struct process_config config = {
            .kind = kind, .argv = (const char *[]){"/absent", NULL}, .streams = {PROCESS_PIPE}};
        struct process process;
        struct error err;
        assert_int_equal(process_start(&config, &process, &err), ST_NOT_FOUND);
        assert_string_equal(err.message, "run /absent: No such file or directory");
        assert_true(process.pid == 0 && process.pipes[0] == -1);
        assert_no_child();
    }
}

static void a_daemon_is_no_child(void **state)
{
    (void)state;
    const struct process_config config = {.kind = PROCESS_DAEMON,
                                          .argv = SHELL("read word; echo $word $(pwd)"),
                                          .folder = "/usr",
                                          .streams = {PROCESS_PIPE, PROCESS_PIPE}};
    struct process daemon;
    struct error err;
    char said[32] = "";
    REQUIRE_OK(process_start(&config, &daemon, &err), err);
    assert_no_child();
    assert_int_equal(io_write_stream(daemon.pipes[0], bytes_str("in\n")), 0);
    assert_true(read(daemon.pipes[1], said, sizeof said - 1) > 0);
    assert_string_equal(said, "in /usr\n");
    io_close(&daemon.pipes[0]);
    io_close(&daemon.pipes[1]);
}

static void *start_worker(void *worker)
{
    const struct process_config config = {.kind = PROCESS_WORKER,
                                          .argv = (const char *[]){"sleep", "60", NULL}};
    struct error err;
    return process_start(&config, worker, &err) == ST_OK ? worker : NULL;
}

static void a_worker_dies_with_its_thread(void **state)
{
    (void)state;
    struct process worker;
    pthread_t thread;
    void *started = NULL;
    int status = 0;
    assert_int_equal(pthread_create(&thread, NULL, start_worker, &worker), 0);
    pthread_join(thread, &started);
    assert_non_null(started);
    assert_int_equal(getpgid(worker.pid), worker.pid);
    assert_int_equal(waitpid(worker.pid, &status, 0), worker.pid);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static long count_page_faults(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_minflt;
}

/* After a fork(), the first write to each page would fault. */
static void a_command_costs_nothing_for_our_memory(void **state)
{
    (void)state;
    const size_t pages = 1000, bytes = pages * (size_t)getpagesize();
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(memory != MAP_FAILED);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    memset(memory, 1, bytes);
    struct process_result result = {0};
    struct error err;
    REQUIRE_OK(process_run(SHELL(""), NULL, bytes_str(""), &result, &err), err);
    long before = count_page_faults();
    memset(memory, 2, bytes);
    assert_in_range(count_page_faults() - before, 0, pages / 2);
    process_result_free(&result);
    munmap(memory, bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_gets_its_streams_and_nothing_else),
        cmocka_unit_test(a_missing_program_is_an_error_and_leaves_nothing),
        cmocka_unit_test(a_command_costs_nothing_for_our_memory),
        cmocka_unit_test(a_daemon_is_no_child),
        cmocka_unit_test(a_worker_dies_with_its_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
