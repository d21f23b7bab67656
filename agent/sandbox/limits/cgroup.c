#include "sandbox/limits/cgroup.h"

#include "base/clock.h"
#include "sandbox/kernel.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* Then the owner's process ID, the time, a serial number and the owner's PID namespace. */
#define NAME_PREFIX "nightlog-step-"
#define STRANGERS_GRACE_MS 60000
#define CPU_PERIOD_US 100000
#define OWN_PROCESSES 2 /* The back end's command and inside/init.c. */
#define REMOVE_WAIT_MS 1000
#define UNLIMITED (UINT64_C(1) << 52) /* On v1, no limit is written as -1 or nearly 2^63. */

static int version_of(const struct cgroup *cgroup, enum controller controller)
{
    return cgroup->versions[controller];
}

/* The files for swap are missing where the kernel does not count it. */
static bool limit_memory(int folder, int version, uint64_t bytes)
{
    if (version == 2)
        return kernel_write(folder, "memory.max", "%" PRIu64, bytes) &&
               (kernel_write(folder, "memory.swap.max", "0") || errno == ENOENT);
    return kernel_write(folder, "memory.limit_in_bytes", "%" PRIu64, bytes) &&
           kernel_write(folder, "memory.swappiness", "0") &&
           kernel_write(folder, "memory.oom_control", "0") && /* A parent's "pause" is inherited. */
           (kernel_write(folder, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes) ||
            errno == ENOENT);
}

static bool limit_cpu(int folder, int version, uint64_t millis)
{
    uint64_t quota_us = millis * CPU_PERIOD_US / 1000;
    if (version == 2)
        return kernel_write(folder, "cpu.max", "%" PRIu64 " %d", quota_us, CPU_PERIOD_US);
    return kernel_write(folder, "cpu.cfs_period_us", "%d", CPU_PERIOD_US) &&
           kernel_write(folder, "cpu.cfs_quota_us", "%" PRIu64, quota_us);
}

static void path_of(const struct cgroup *cgroup, enum controller controller, char *out, size_t size)
{
    snprintf(out, size, "%s/%s", cgroup->hierarchy->parents[controller].folder, cgroup->name);
}

/* Controllers that share a hierarchy share the folder. */
static bool create_one(struct cgroup *cgroup, enum controller controller,
                       const struct sandbox_limits *limits)
{
    char path[PATH_MAX + sizeof cgroup->name];
    path_of(cgroup, controller, path, sizeof path);
    if (mkdir(path, 0755) != 0 && errno != EEXIST)
        return false;
    int folder = cgroup->folders[controller] = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        int code = errno;
        rmdir(path);
        errno = code;
        return false;
    }
    switch (controller) {
    case CONTROLLER_MEMORY:
        return limit_memory(folder, version_of(cgroup, controller), limits->memory_bytes);
    case CONTROLLER_CPU:
        return limit_cpu(folder, version_of(cgroup, controller), limits->cpu_millis);
    case CONTROLLER_PIDS:
        return kernel_write(folder, "pids.max", "%" PRIu32, limits->pids + OWN_PROCESSES);
    default:
        return true;
    }
}

static void begin(struct cgroup *cgroup, const struct hierarchy *hierarchy)
{
    static atomic_uint serial;
    *cgroup = (struct cgroup){.hierarchy = hierarchy};
    snprintf(cgroup->name, sizeof cgroup->name, NAME_PREFIX "%d-%" PRIu64 "-%u-%" PRIu64, getpid(),
             clock_steady_ms(), atomic_fetch_add(&serial, 1), kernel_pid_namespace());
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        cgroup->folders[i] = -1;
        cgroup->versions[i] = hierarchy->parents[i].version;
    }
}

void cgroup_probe(struct hierarchy *hierarchy, const struct sandbox_limits *limits)
{
    struct cgroup cgroup;
    begin(&cgroup, hierarchy);
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++)
        if (version_of(&cgroup, i) != 0 && !create_one(&cgroup, i, limits))
            hierarchy->parents[i].version = 0;
    cgroup_remove(&cgroup);
}

enum status cgroup_create(struct cgroup *cgroup, const struct hierarchy *hierarchy,
                          const struct sandbox_limits *limits, struct error *err)
{
    begin(cgroup, hierarchy);
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++)
        if (version_of(cgroup, i) != 0 && !create_one(cgroup, i, limits))
            return error_system(err, errno, "create a cgroup in %s", hierarchy->parents[i].folder);
    return ST_OK;
}

bool cgroup_enter(const struct cgroup *cgroup)
{
    bool in_unified = false;
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++) {
        bool unified = version_of(cgroup, i) == 2;
        if (cgroup->folders[i] < 0 || (unified && in_unified))
            continue;
        in_unified |= unified;
        /* Moving one thread spares v1 a lock that takes milliseconds. */
        int fd = openat(cgroup->folders[i], unified ? "cgroup.procs" : "tasks", O_WRONLY);
        bool entered = fd >= 0 && write(fd, "0", 1) == 1;
        io_close(&fd);
        if (!entered)
            return false;
    }
    return true;
}

/* In a unit that is not delegated, the agent can turn controllers on, but systemd turns them off
 * again whenever it reloads. The kernel then removes their files. */
enum status cgroup_check(const struct cgroup *cgroup, struct error *err)
{
    static const char *const files[] = {[CONTROLLER_MEMORY] = "memory.max",
                                        [CONTROLLER_CPU] = "cpu.max",
                                        [CONTROLLER_PIDS] = "pids.max"};
    for (enum controller i = 0; !cgroup->adopted && i < COUNT_OF(files); i++)
        if (version_of(cgroup, i) == 2 && faccessat(cgroup->folders[i], files[i], F_OK, 0) != 0 &&
            errno == ENOENT)
            return error_set(err, ST_IO,
                             "the sandbox's limit %s was taken away: under systemd, give the "
                             "agent's unit Delegate=yes",
                             files[i]);
    return ST_OK;
}

struct counter {
    const char *file;
    const char *key;
    uint64_t divisor;
};

static uint64_t read_counter(const struct cgroup *cgroup, enum controller controller,
                             struct counter v1, struct counter v2)
{
    struct counter counter = version_of(cgroup, controller) == 2 ? v2 : v1;
    struct buffer text = {0};
    if (cgroup->folders[controller] >= 0)
        kernel_read(&text, cgroup->folders[controller], "%s", counter.file);
    uint64_t value = kernel_field(&text, counter.key) / counter.divisor;
    buffer_free(&text);
    return value;
}

uint64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    return read_counter(cgroup, CONTROLLER_MEMORY,
                        (struct counter){"memory.oom_control", "oom_kill ", 1},
                        (struct counter){"memory.events", "oom_kill ", 1});
}

struct cgroup_usage cgroup_usage(const struct cgroup *cgroup)
{
    return (struct cgroup_usage){
        .peak_memory_bytes = read_counter(cgroup, CONTROLLER_MEMORY,
                                          (struct counter){"memory.max_usage_in_bytes", "", 1},
                                          (struct counter){"memory.peak", "", 1}),
        .cpu_ms =
            read_counter(cgroup, CONTROLLER_CPUACCT, (struct counter){"cpuacct.usage", "", 1000000},
                         (struct counter){"cpu.stat", "usage_usec ", 1000}),
        .throttled_ms = read_counter(cgroup, CONTROLLER_CPU,
                                     (struct counter){"cpu.stat", "throttled_time ", 1000000},
                                     (struct counter){"cpu.stat", "throttled_usec ", 1000}),
    };
}

enum status cgroup_adopt(struct cgroup *cgroup, pid_t pid, const struct sandbox_limits *limits,
                         struct error *err)
{
    struct hierarchy found;
    hierarchy_of_process(pid, &found);
    cgroup->adopted = true;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        cgroup->versions[i] = found.parents[i].version;
        if (cgroup->versions[i] != 0)
            cgroup->folders[i] = open(found.parents[i].folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    const struct {
        const char *name, *v1, *v2;
        uint64_t most;
    } wanted[] = {
        [CONTROLLER_MEMORY] = {"memory", "memory.limit_in_bytes", "memory.max",
                               limits->memory_bytes},
        [CONTROLLER_CPU] = {"cpu", "cpu.cfs_quota_us", "cpu.max",
                            (uint64_t)limits->cpu_millis * CPU_PERIOD_US / 1000},
        [CONTROLLER_PIDS] = {"pids", "pids.max", "pids.max", (uint64_t)limits->pids + 1},
    };
    for (enum controller i = 0; i < COUNT_OF(wanted); i++) {
        uint64_t set = read_counter(cgroup, i, (struct counter){wanted[i].v1, "", 1},
                                    (struct counter){wanted[i].v2, "", 1});
        if (set == 0 || set > wanted[i].most)
            return error_set(err, ST_IO,
                             "the container has no %s limit that can be seen from here: give the "
                             "engine that cgroup controller, or use --sandbox bwrap",
                             wanted[i].name);
    }
    return ST_OK;
}

/* `second` takes the file's second number, if it has two. */
static uint64_t read_limit(const struct hierarchy *own, enum controller controller, const char *v1,
                           const char *v2, bool second)
{
    int version = own->parents[controller].version;
    struct buffer text = {0};
    if (version != 0)
        kernel_read(&text, AT_FDCWD, "%s/%s", own->parents[controller].folder,
                    version == 2 ? v2 : v1);
    const char *start = buffer_str(&text);
    const char *space = second ? strchr(start, ' ') : NULL;
    uint64_t value = strtoull(space ? space : start, NULL, 10);
    buffer_free(&text);
    return value < UNLIMITED ? value : 0;
}

struct sandbox_limits cgroup_own_limits(void)
{
    struct hierarchy own;
    hierarchy_of_process(getpid(), &own);
    uint64_t quota = read_limit(&own, CONTROLLER_CPU, "cpu.cfs_quota_us", "cpu.max", false);
    uint64_t period = read_limit(&own, CONTROLLER_CPU, "cpu.cfs_period_us", "cpu.max", true);
    return (struct sandbox_limits){
        .memory_bytes =
            read_limit(&own, CONTROLLER_MEMORY, "memory.limit_in_bytes", "memory.max", false),
        .cpu_millis = period ? (uint32_t)MIN(quota * 1000 / period, UINT32_MAX) : 0,
        .pids = (uint32_t)read_limit(&own, CONTROLLER_PIDS, "pids.max", "pids.max", false),
    };
}

void cgroup_remove(struct cgroup *cgroup)
{
    uint64_t deadline = clock_steady_ms() + REMOVE_WAIT_MS;
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup->folders[i] < 0)
            continue;
        io_close(&cgroup->folders[i]);
        if (cgroup->adopted)
            continue;
        char path[PATH_MAX + sizeof cgroup->name];
        path_of(cgroup, i, path, sizeof path);
        /* A process that has been reaped can take a moment more to leave. */
        while (rmdir(path) != 0 && errno == EBUSY && clock_steady_ms() < deadline)
            usleep(1000);
    }
}

/* A process ID means nothing in another PID namespace, as in a container that shares our cgroup.
 * There only the age tells: a cgroup is entered as soon as it is made, and cannot be removed while
 * it has a process. Older agents wrote no namespace. */
static bool is_stale(const char *name)
{
    enum {
        OWNER,
        MADE_MS,
        SERIAL,
        NAMESPACE,
        FIELD_COUNT
    };
    uint64_t fields[FIELD_COUNT] = {0};
    const char *at = name + strlen(NAME_PREFIX) - 1;
    for (size_t i = 0; i < FIELD_COUNT && *at == '-'; i++) {
        char *end;
        fields[i] = strtoull(at + 1, &end, 10);
        at = end;
    }
    if (fields[NAMESPACE] != 0 && fields[NAMESPACE] != kernel_pid_namespace())
        return clock_steady_ms() > fields[MADE_MS] + STRANGERS_GRACE_MS;
    return kernel_pid_is_free((pid_t)fields[OWNER]);
}

static size_t clear_stale_in(const char *parent)
{
    DIR *listing = opendir(parent);
    if (!listing)
        return 0;
    size_t removed = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0 &&
            is_stale(entry->d_name))
            removed += unlinkat(dirfd(listing), entry->d_name, AT_REMOVEDIR) == 0;
    }
    closedir(listing);
    return removed;
}

size_t sandbox_clear_stale(void)
{
    struct hierarchy hierarchy;
    hierarchy_find(&hierarchy);
    size_t removed = 0;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (hierarchy.parents[i].version != 0)
            removed += clear_stale_in(hierarchy.parents[i].folder);
    return removed;
}
