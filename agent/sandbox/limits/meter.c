#include "sandbox/limits/meter.h"

#include "base/clock.h"
#include "sandbox/limits/census.h"
#include "workspace/workspace.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#define POLL_MS 100
#define MEMORY_POLL_MS 10
#define REST_PER_WALK 4 /* A large workspace is walked for at most a fifth of the time. */
#define SUSTAINED_THROTTLE_MS 1000

static void record_excess(struct meter *meter, const char *target, enum sandbox_outcome outcome,
                          uint64_t count, uint64_t limit_bytes)
{
    char detail[48];
    snprintf(detail, sizeof detail, "limit of %" PRIu64 " bytes", limit_bytes);
    evidence_add(
        meter->log, SANDBOX_RESOURCE,
        &(struct sandbox_attempt){target, outcome, count, .action = "exceed", .detail = detail});
}

/* A workspace that is over its limit may stay so, or no later step could clean it up. */
static void check_disk(struct meter *meter, uint64_t bytes, enum sandbox_outcome outcome)
{
    if (meter->over_disk || bytes <= MAX(meter->disk->allowed_bytes, meter->disk->used_bytes))
        return;
    meter->over_disk = true;
    record_excess(meter, "disk", outcome, 1, meter->settings->limits.disk_bytes);
}

static enum status poll_disk(struct meter *meter, struct error *err)
{
    const struct workspace *workspace = meter->settings->workspace;
    uint64_t began = clock_steady_ms();
    if (!workspace || began < meter->next_disk_poll_ms)
        return ST_OK;
    /* In this order, a file that is deleted meanwhile is not counted twice. */
    struct stat info;
    uint64_t deleted = stat(workspace_path(workspace), &info) == 0
                           ? census_deleted_files(meter->scratch->proc, info.st_dev)
                           : 0;
    uint64_t bytes;
    enum status st = workspace_measure(workspace, &bytes, err);
    check_disk(meter, bytes + deleted, SANDBOX_KILLED);
    uint64_t now = clock_steady_ms();
    meter->next_disk_poll_ms = now + MAX(POLL_MS / 2, (now - began) * REST_PER_WALK);
    return st;
}

enum status meter_poll(struct meter *meter, bool *over, struct error *err)
{
    bool polls_memory = meter->cgroup->folders[CONTROLLER_MEMORY] < 0;
    uint64_t interval_ms = polls_memory ? MEMORY_POLL_MS : POLL_MS;
    *over = false;
    if (meter->next_poll_ms == 0) { /* The step has only just begun. */
        meter->next_poll_ms = clock_steady_ms() + interval_ms;
        meter->next_disk_poll_ms = clock_steady_ms() + POLL_MS / 2;
        return ST_OK;
    }
    uint64_t scratch_bytes = scratch_check(meter->scratch, meter->log);
    if (polls_memory) {
        uint64_t limit = meter->settings->limits.memory_bytes;
        uint64_t bytes = census_memory(meter->scratch->proc, scratch_bytes, limit);
        meter->peak_memory_bytes = MAX(meter->peak_memory_bytes, bytes);
        *over = bytes > limit;
        if (*over)
            record_excess(meter, "memory", SANDBOX_KILLED, 1, limit);
    }
    enum status st = *over ? ST_OK : poll_disk(meter, err);
    *over |= meter->over_disk;
    meter->next_poll_ms = clock_steady_ms() + interval_ms;
    return st;
}

void meter_read_cpu(struct meter *meter)
{
    if (meter->cgroup->folders[CONTROLLER_CPUACCT] < 0)
        meter->cpu_ms = MAX(meter->cpu_ms, census_take(meter->scratch->proc).cpu_ms);
}

static void check_throttling(struct meter *meter, const struct sandbox_result *result)
{
    if (result->throttled_ms < SUSTAINED_THROTTLE_MS || result->throttled_ms < result->wall_ms / 4)
        return;
    char detail[96];
    snprintf(detail, sizeof detail, "limit of %g CPUs, held back for %" PRIu64 " ms",
             meter->settings->limits.cpu_millis / 1000.0, result->throttled_ms);
    evidence_add(
        meter->log, SANDBOX_RESOURCE,
        &(struct sandbox_attempt){"cpu", SANDBOX_THROTTLED, .action = "exceed", .detail = detail});
}

enum status meter_finish(struct meter *meter, struct sandbox_result *result, struct error *err)
{
    const struct sandbox_limits *limits = &meter->settings->limits;
    struct cgroup_usage usage = cgroup_usage(meter->cgroup);
    result->cpu_ms = usage.cpu_ms ? usage.cpu_ms : MAX(result->cpu_ms, meter->cpu_ms);
    result->peak_memory_bytes = usage.peak_memory_bytes
                                    ? usage.peak_memory_bytes
                                    : MAX(result->peak_memory_bytes, meter->peak_memory_bytes);
    result->throttled_ms = MIN(usage.throttled_ms, result->wall_ms); /* It is summed over CPUs. */

    if (usage.oom_kills > 0)
        record_excess(meter, "memory", SANDBOX_KILLED, usage.oom_kills, limits->memory_bytes);
    if (MAX(result->out.total_bytes, result->err.total_bytes) > limits->output_bytes)
        record_excess(meter, "output", SANDBOX_BLOCKED, 1, limits->output_bytes);
    scratch_check(meter->scratch, meter->log);
    check_throttling(meter, result);
    if (!meter->settings->workspace)
        return ST_OK;
    uint64_t bytes;
    enum status st = workspace_measure(meter->settings->workspace, &bytes, err);
    if (st == ST_OK) {
        check_disk(meter, bytes, SANDBOX_BLOCKED);
        meter->disk->used_bytes = bytes;
    }
    return st;
}
