#include "sandbox/limits/meter.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/walk.h"
#include "sandbox/limits/census.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define POLL_MS 100
#define MEMORY_POLL_MS 10
#define REST_PER_WALK 4 /* A large workspace is walked for at most a fifth of the time. */
/* This far from the limit, and from a full disk, the files are measured only once in FAR_POLL_MS.
 */
#define FAR_BYTES (UINT64_C(4) << 30)
#define FAR_POLL_MS 1000
#define FEW_BYTES (64 * 1024)
#define SUSTAINED_THROTTLE_MS 1000
#define SMALLEST_ENTRY_BYTES 512 /* So that empty files count too. */

static int add_size(void *context, const struct walk_entry *entry)
{
    const struct stat *info = &entry->info;
    uint64_t bytes = (uint64_t)info->st_blocks * 512;
    if (!S_ISDIR(info->st_mode) && info->st_nlink > 1)
        bytes /= info->st_nlink;
    *(uint64_t *)context += MAX(bytes, SMALLEST_ENTRY_BYTES);
    return 0;
}

static enum status add_folder(const char *folder, int (*add)(void *, const struct walk_entry *),
                              void *sum, struct error *err)
{
    const struct walk_config config = {
        .visit = add, .context = sum, .unlock = S_IRUSR | S_IXUSR, .on_all_cores = true};
    int code = folder[0] ? walk_path(folder, &config) : 0;
    if (code == 0 || code == EACCES) /* A running step locked a folder again under the walk. */
        return ST_OK;
    return error_system(err, code, "measure %s", folder);
}

struct links { /* The sizes of the files in `workspace_links`. */
    uint64_t all_bytes;
    uint64_t shared_bytes;  /* Their share of those that the workspace has too. */
    uint64_t deleted_bytes; /* Of those that it has lost. */
};

static int add_link(void *context, const struct walk_entry *entry)
{
    struct links *links = context;
    const struct stat *info = &entry->info;
    uint64_t bytes = S_ISREG(info->st_mode) ? (uint64_t)info->st_blocks * 512 : 0;
    links->all_bytes += bytes;
    if (info->st_nlink > 1)
        links->shared_bytes += bytes / info->st_nlink;
    else
        links->deleted_bytes += bytes;
    return 0;
}

/* `workspace_bytes` is 0 unless it is known. What a step deletes is no longer its own, although a
 * link keeps it; but what it has added to such a file is. The links come first, so that a file
 * which is deleted meanwhile is not counted twice. */
static enum status add_files(const struct settings *settings, uint64_t workspace_bytes,
                             struct disk_baseline *baseline, uint64_t *bytes, struct error *err)
{
    struct links links = {0};
    if (add_folder(settings->workspace_links, add_link, &links, err) != ST_OK)
        return error_status(err);
    if (baseline->bytes == 0) /* This is the run's first measure. */
        baseline->link_bytes = links.all_bytes;
    uint64_t added_bytes = links.all_bytes - MIN(links.all_bytes, baseline->link_bytes);
    *bytes += workspace_bytes + links.shared_bytes + MIN(added_bytes, links.deleted_bytes);
    enum status st =
        workspace_bytes > 0 ? ST_OK : add_folder(settings->workspace, add_size, bytes, err);
    return st == ST_OK ? add_folder(settings->folder, add_size, bytes, err) : st;
}

static const char *place_of(const struct settings *settings)
{
    return settings->workspace[0] ? settings->workspace : settings->folder;
}

enum status disk_account_open(const struct settings *settings, uint64_t workspace_bytes,
                              struct disk_baseline baseline, struct disk_account *out,
                              struct error *err)
{
    uint64_t bytes = 0;
    uint64_t free_bytes = disk_measure(place_of(settings)).free_bytes;
    enum status st = add_files(settings, workspace_bytes, &baseline, &bytes, err);
    if (baseline.bytes == 0)
        baseline.bytes = MAX(bytes, 1);
    *out = (struct disk_account){.baseline = baseline,
                                 .allowed_bytes = baseline.bytes + settings->limits.disk_bytes,
                                 .accepted_bytes = bytes,
                                 .measured_bytes = bytes,
                                 .measured_free_bytes = free_bytes,
                                 .measured_ms = clock_steady_ms(),
                                 .walked_bytes = bytes,
                                 .free_bytes = free_bytes};
    return st;
}

/* A run that has taken next to nothing is not why the disk is full. */
static bool fills_disk(const struct meter *meter, const char *place, uint64_t bytes)
{
    struct disk disk = disk_measure(place);
    return disk_is_full(disk) &&
           bytes >= meter->disk->baseline.bytes + MIN(disk.margin_bytes / 8, FEW_BYTES);
}

/* Adds the size of the files that have a name to *bytes, or more than that if it is still within
 * the limit: they are walked only when a bound leaves doubt. The disk's own count of its room is a
 * second bound, for a step that outwits the tracer. */
static enum status add_named_files(struct meter *meter, struct disk now, uint64_t *bytes,
                                   struct error *err)
{
    struct disk_account *disk = meter->disk;
    uint64_t grown_bytes = growth_take(meter->growth, meter->scratch->proc);
    uint64_t taken_bytes = disk->free_bytes - MIN(disk->free_bytes, now.free_bytes);
    if (grown_bytes != GROWTH_UNKNOWN && !disk_is_full(now) &&
        *bytes + disk->walked_bytes + MAX(disk->growth_bytes + grown_bytes, taken_bytes) <=
            disk->allowed_bytes) {
        disk->growth_bytes += grown_bytes;
        *bytes += disk->walked_bytes + disk->growth_bytes;
        return ST_OK;
    }
    uint64_t walked_bytes = 0;
    if (add_files(meter->settings, 0, &disk->baseline, &walked_bytes, err) != ST_OK) {
        growth_lose_track(meter->growth);
        return error_status(err);
    }
    /* Correct the last measure, which had a bound in it, so that growth is not understated. */
    uint64_t before_bytes = walked_bytes - MIN(walked_bytes, grown_bytes);
    uint64_t proven_bytes = before_bytes - MIN(before_bytes, disk->walked_bytes);
    disk->measured_bytes -= disk->growth_bytes - MIN(disk->growth_bytes, proven_bytes);
    disk->walked_bytes = walked_bytes;
    disk->free_bytes = now.free_bytes;
    disk->growth_bytes = 0;
    *bytes += walked_bytes;
    return ST_OK;
}

/* Only growth is an excess. Files that are over their limit may stay so, or no later step could
 * clean them up. */
enum status meter_measure_disk(struct meter *meter, struct reading *out, struct error *err)
{
    *out = (struct reading){0};
    const struct settings *settings = meter->settings;
    struct disk_account *disk = meter->disk;
    const char *place = place_of(settings);
    struct stat info;
    if (stat(place, &info) != 0)
        return ST_OK;
    struct disk now = disk_measure(place);
    disk->measured_free_bytes = now.free_bytes;
    disk->measured_ms = clock_steady_ms();
    /* In this order, a file that is deleted meanwhile is not counted twice. */
    uint64_t bytes = census_deleted_files(meter->scratch->proc, info.st_dev);
    enum status st = add_named_files(meter, now, &bytes, err);
    if (st != ST_OK)
        return st;
    out->measured_disk = true;
    out->growth_bytes = bytes - MIN(bytes, disk->measured_bytes);
    disk->measured_bytes = bytes;
    if (meter->disk_reported)
        disk->accepted_bytes = bytes;
    else if (bytes > MAX(disk->allowed_bytes, disk->accepted_bytes))
        snprintf(out->detail, sizeof out->detail, "limit of %" PRIu64 " bytes",
                 settings->limits.disk_bytes);
    else if (out->growth_bytes > 0 && fills_disk(meter, place, bytes))
        snprintf(out->detail, sizeof out->detail, "the disk is full");
    out->excess = out->detail[0] ? EXCESS_DISK : EXCESS_NONE;
    meter->disk_reported |= out->excess == EXCESS_DISK;
    return ST_OK;
}

bool disk_account_can_wait(const struct disk_account *disk, uint64_t free_bytes, uint64_t now_ms)
{
    uint64_t left_bytes = disk->allowed_bytes - MIN(disk->allowed_bytes, disk->measured_bytes);
    uint64_t taken_bytes = disk->measured_free_bytes - MIN(disk->measured_free_bytes, free_bytes);
    return now_ms < disk->measured_ms + FAR_POLL_MS && free_bytes >= FAR_BYTES &&
           left_bytes - MIN(left_bytes, taken_bytes) >= FAR_BYTES;
}

enum status meter_accept_excess(struct meter *meter, struct error *err)
{
    enum status st =
        meter->disk_reported ? meter_measure_disk(meter, &(struct reading){0}, err) : ST_OK;
    meter->disk_reported = false;
    return st;
}

static uint64_t poll_interval_ms(const struct meter *meter)
{
    return meter->cgroup->folders[CONTROLLER_MEMORY] < 0 ? MEMORY_POLL_MS : POLL_MS;
}

static uint64_t polled_cpu_ms(const struct meter *meter)
{
    bool counted = meter->cgroup->folders[CONTROLLER_CPUACCT] >= 0;
    return counted ? 0 : census_take(meter->scratch->proc).cpu_ms;
}

void meter_begin(struct meter *meter, bool shared)
{
    meter->shared = shared;
    uint64_t now = clock_steady_ms();
    /* Never put off, or a run of short steps would leave the background unwatched. */
    if (meter->next_poll_ms < now)
        meter->next_poll_ms = now + poll_interval_ms(meter);
    meter->next_disk_poll_ms = MAX(meter->next_disk_poll_ms, now + POLL_MS / 2);
    meter->usage_before = cgroup_usage(meter->cgroup);
    meter->peak_memory_bytes = 0;
    meter->cpu_ms = meter->cpu_before_ms = polled_cpu_ms(meter);
}

enum status meter_poll(struct meter *meter, uint64_t step, struct reading *out, struct error *err)
{
    *out = (struct reading){0};
    if (cgroup_check(meter->cgroup, err) != ST_OK)
        return error_status(err);
    uint64_t scratch_bytes = scratch_check(meter->scratch, &meter->settings->sink, step);
    if (meter->cgroup->folders[CONTROLLER_MEMORY] < 0) {
        uint64_t limit = meter->settings->limits.memory_bytes;
        uint64_t bytes = census_memory(meter->scratch->proc, scratch_bytes, limit);
        meter->peak_memory_bytes = MAX(meter->peak_memory_bytes, bytes);
        if (bytes > limit) {
            out->excess = EXCESS_MEMORY;
            snprintf(out->detail, sizeof out->detail, "limit of %" PRIu64 " bytes", limit);
        }
    }
    enum status st = ST_OK;
    uint64_t began = clock_steady_ms();
    if (out->excess == EXCESS_NONE && began >= meter->next_disk_poll_ms &&
        !disk_account_can_wait(meter->disk, disk_measure(place_of(meter->settings)).free_bytes,
                               began)) {
        st = meter_measure_disk(meter, out, err);
        uint64_t now = clock_steady_ms();
        meter->next_disk_poll_ms = now + MAX(POLL_MS / 2, (now - began) * REST_PER_WALK);
    }
    meter->next_poll_ms = clock_steady_ms() + poll_interval_ms(meter);
    return st;
}

void meter_read_cpu(struct meter *meter)
{
    uint64_t cpu_ms = polled_cpu_ms(meter);
    if (cpu_ms > meter->cpu_ms)
        meter->cpu_ms = cpu_ms;
}

static void check_throttling(const struct settings *settings, uint64_t step,
                             const struct sandbox_result *result)
{
    if (result->throttled_ms < SUSTAINED_THROTTLE_MS || result->throttled_ms < result->wall_ms / 4)
        return;
    /* A build that takes all the CPUs there are is held back by the machine, not by the limit. */
    if (settings->profile == SANDBOX_DEV &&
        settings->limits.cpu_millis >= sandbox_dev_limits("/").cpu_millis)
        return;
    char detail[96];
    snprintf(detail, sizeof detail, "limit of %g CPUs, held back for %" PRIu64 " ms",
             settings->limits.cpu_millis / 1000.0, result->throttled_ms);
    sink_report(
        &settings->sink, step, SANDBOX_RESOURCE,
        &(struct sandbox_attempt){"cpu", SANDBOX_THROTTLED, .action = "exceed", .detail = detail});
}

enum status meter_finish(struct meter *meter, const struct job *job, struct sandbox_result *result,
                         struct reading *out, struct error *err)
{
    const struct cgroup_usage *before = &meter->usage_before;
    struct cgroup_usage usage = cgroup_usage(meter->cgroup);
    result->cpu_ms = usage.cpu_ms > before->cpu_ms
                         ? usage.cpu_ms - before->cpu_ms
                         : MAX(job->cpu_ms, meter->cpu_ms - meter->cpu_before_ms);
    /* A cgroup keeps one peak, which may be an earlier step's. */
    result->peak_memory_bytes = usage.peak_memory_bytes > before->peak_memory_bytes
                                    ? usage.peak_memory_bytes
                                    : MAX(job->largest_process_bytes, meter->peak_memory_bytes);
    uint64_t throttled_ms = usage.throttled_ms - MIN(usage.throttled_ms, before->throttled_ms);
    result->throttled_ms = MIN(throttled_ms, result->wall_ms); /* It is summed over CPUs. */
    uint64_t step = meter->shared ? 0 : job->step;
    scratch_check(meter->scratch, &meter->settings->sink, step);
    check_throttling(meter->settings, step, result);
    return meter_check_disk(meter, out, err);
}

enum status meter_check_disk(struct meter *meter, struct reading *out, struct error *err)
{
    enum status st = meter_measure_disk(meter, out, err);
    meter->disk->accepted_bytes = meter->disk->measured_bytes;
    return st;
}
