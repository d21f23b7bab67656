/* What a step must not cost, in walks, wake-ups and memory. Nothing here is timed. */
#include "unit/sandbox_rig.h"

#include "base/clock.h"
#include "base/files.h"
#include "drivers/plan.h"
#include "record/queue.h"
#include "sandbox/limits/growth.h"
#include "sandbox/limits/meter.h"
#include "workspace/copy.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <unistd.h>

#define CACHE SANDBOX_HOME "/.cache/tool"
#define BIG_BYTES (256 << 10)
#define BURST_ITEMS 400

static enum status copy_cache(const char *from, const char *to, struct error *err)
{
    const struct workspace_config config = {from, to,
                                            .owner = {sandbox_owner().uid, sandbox_owner().gid}};
    return copy_tree(&config, from, to, &(struct workspace_totals){0}, err);
}

static void no_honest_step_has_the_workspace_walked(void **state)
{
    static const char *const scripts[] = {
        "for i in $(seq 1000); do : >$i; done",
        "ln -L file link",
        "cd " CACHE "; mkdir new; chmod +x old; mv old new; rm -r new",
    };
    struct rig *rig = *state;
    struct extras extras = {0};
    rig_host("mkdir cache project/untouched; touch cache/old");
    extras_add(&extras, EXTRA_CACHE, path_join(rig->folder, "cache").text, CACHE);
    rig->config.profile = SANDBOX_DEV;
    rig->config.extras = &extras;
    rig->config.copy_cache = copy_cache;
    rig->config.limits.disk_bytes = UINT64_C(1) << 40; /* Others use this disk too. */
    rig_open(rig);
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    struct path untouched = path_join(workspace_path(rig->workspace), "untouched");
    assert_true(inotify_add_watch(watch, untouched.text, IN_OPEN) > 0);
    char events[4096];
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        assert_int_equal(rig_shell(rig, scripts[i])->exit_status, 0);
        REQUIRE(read(watch, events, sizeof events) < 0, "walked after: %s", scripts[i]);
    }
    rig_shell(rig, "ls untouched");
    assert_true(read(watch, events, sizeof events) > 0);
    close(watch);
    rig_close(rig);
    extras_free(&extras);
}

/* Tells `growth` of a new file as the tracer does, and returns a descriptor to write to. */
static int add_file(struct growth *growth, int proc, const char *name)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int held = open(name, O_PATH | O_CLOEXEC);
    growth_add_file(growth, &held);
    growth_make_room(growth, proc);
    io_close(&held);
    return fd;
}

/* The bound on the growth of two files that get `bytes` each, with many others between. */
static uint64_t bound_among_many(off_t bytes)
{
    static struct growth growth;
    rig_host("rm -rf files proc; mkdir files proc; ln -s /proc/self proc/2");
    int proc = open("proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    growth_init(&growth);
    int closed = add_file(&growth, proc, "files/closed");
    int kept = add_file(&growth, proc, "files/kept");
    assert_true(bytes == 0 || posix_fallocate(closed, 0, bytes) == 0);
    close(closed);
    for (int i = 0; i < 2 * GROWTH_MAX_FILES; i++)
        close(add_file(&growth, proc, path_format("files/%d", i).text));
    assert_true(bytes == 0 || posix_fallocate(kept, 0, bytes) == 0);
    close(kept);
    uint64_t bound = growth_take(&growth, proc);
    assert_true(bound != GROWTH_UNKNOWN);
    assert_true(growth_take(&growth, proc) < bound / 2);
    growth_free(&growth);
    close(proc);
    return bound;
}

static void among_many_files_both_closed_and_open_ones_count(void **state)
{
    (void)state;
    uint64_t empty = bound_among_many(0);
    assert_true(bound_among_many(BIG_BYTES) >= empty + 2 * (uint64_t)BIG_BYTES);
}

static void a_poll_leaves_out_the_measure_only_far_from_the_limit(void **state)
{
    (void)state;
    const uint64_t gib = UINT64_C(1) << 30;
    struct disk_account disk = {.allowed_bytes = 20 * gib,
                                .measured_bytes = 10 * gib,
                                .measured_free_bytes = 50 * gib,
                                .measured_ms = 5000};
    assert_true(disk_account_can_wait(&disk, 50 * gib, 5999));
    assert_false(disk_account_can_wait(&disk, 50 * gib, 6000));
    assert_true(disk_account_can_wait(&disk, 44 * gib, 5100));
    assert_false(disk_account_can_wait(&disk, 44 * gib - 1, 5100));
    assert_false(disk_account_can_wait(&disk, 30 * gib, 5100));
    disk.measured_bytes = 17 * gib; /* Room that others free is none of the steps'. */
    assert_false(disk_account_can_wait(&disk, 90 * gib, 5100));
    disk.measured_bytes = 21 * gib;
    assert_false(disk_account_can_wait(&disk, 50 * gib, 5100));
    disk.measured_bytes = 0;
    disk.measured_free_bytes = 3 * gib; /* The disk may fill first. */
    assert_false(disk_account_can_wait(&disk, 3 * gib, 5100));
}

static long count_sleeps(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}

static void a_steps_processes_do_not_wake_whoever_waits_for_it(void **state)
{
    struct rig *rig = *state;
    rig->config.profile = SANDBOX_DEV;
    rig_shell(rig, "true");
    long before = count_sleeps();
    uint64_t wall_ms = rig_shell(rig, "for ((i = 0; i < 100; i++)); do /bin/true; done")->wall_ms;
    assert_in_range(count_sleeps() - before, 0, 50 + wall_ms / 1000); /* It looks once a second. */
}

static void *put_burst(void *queue)
{
    static struct queue_item items[BURST_ITEMS];
    for (size_t i = 0; i < BURST_ITEMS; i++) {
        items[i] = (struct queue_item){.bytes = 1, .can_wait = true};
        event_queue_put(queue, &items[i]);
        usleep(50); /* So that the taker finds the queue empty. */
    }
    return NULL;
}

static void a_burst_of_events_wakes_their_taker_seldom_and_all_arrive(void **state)
{
    (void)state;
    struct event_queue queue;
    pthread_t thread;
    event_queue_init(&queue, 1 << 20);
    uint64_t began_ms = clock_steady_ms();
    long before = count_sleeps();
    assert_int_equal(pthread_create(&thread, NULL, put_burst, &queue), 0);
    for (size_t i = 0; i < BURST_ITEMS; i++)
        assert_non_null(event_queue_take(&queue, UINT64_MAX));
    uint64_t naps = (clock_steady_ms() - began_ms) / QUEUE_NAP_MS;
    assert_in_range(count_sleeps() - before, 0, BURST_ITEMS / 8 + 4 * naps);
    pthread_join(thread, NULL);
}

static long json_allocations;

static void *counted_malloc(size_t bytes)
{
    json_allocations++;
    return malloc(bytes);
}

static void counted_free(void *memory)
{
    json_allocations -= memory != NULL;
    free(memory);
}

static void a_plan_does_not_keep_its_steps_parsed(void **state)
{
    (void)state;
    static const char text[] = "{\"steps\": [{\"tool\": \"shell\", \"command\": \"true\"}]}";
    struct tools *tools;
    struct plan plan;
    struct error err;
    REQUIRE_OK(tools_open(NULL, &tools, &err), err);
    json_set_alloc_funcs(counted_malloc, counted_free);
    json_t *parsed = json_loads("{}", 0, NULL);
    long of_empty = json_allocations;
    json_decref(parsed);
    REQUIRE_OK(plan_parse(bytes_str(text), tools, &plan, &err), err);
    assert_in_range(json_allocations, 0, of_empty);
    plan_free(&plan);
    json_set_alloc_funcs(malloc, free);
    tools_close(tools);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(no_honest_step_has_the_workspace_walked),
        RIG_TEST(among_many_files_both_closed_and_open_ones_count),
        cmocka_unit_test(a_poll_leaves_out_the_measure_only_far_from_the_limit),
        RIG_TEST(a_steps_processes_do_not_wake_whoever_waits_for_it),
        cmocka_unit_test(a_burst_of_events_wakes_their_taker_seldom_and_all_arrive),
        cmocka_unit_test(a_plan_does_not_keep_its_steps_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
