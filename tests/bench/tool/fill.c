/* nightlog-bench fill: builds a large log through the log's own interface. It is never timed. */
#include "base/keyfile.h"
#include "base/signer.h"
#include "bench/tool/commands.h"
#include "bench/tool/util.h"
#include "bench/tool/workload.h"
#include "commands/folder.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

struct fill {
    struct workload workload;
    struct log *log;
    pthread_mutex_t sequencing;
    size_t runs, run_length;
    size_t group;          /* The commits in one, under one checkpoint. */
    size_t runs_per_group; /* Short runs share a group. */
};

static void prepare(const struct fill *fill, struct bytes request, struct submission *out)
{
    if (fill->workload.blobs) {
        if (!log_prepare(fill->log, request, out))
            die("%s", out->error.message);
        return;
    }
    /* Checking the signatures just made would triple the time. The audits check them. */
    out->request_bytes = request.len;
    must(append_parse(request, &out->request, &out->error), &out->error);
}

struct lane {
    struct run_writer run;
    struct buffer request;
    struct submission submission;
};

static void commit_group(struct fill *fill, struct lane *lanes, size_t count, size_t commits)
{
    for (size_t i = 0; i < count; i++) {
        struct lane *lane = &lanes[i];
        run_write(&lane->run, commits, &lane->request);
        lane->submission = (struct submission){0};
        prepare(fill, buffer_view(&lane->request), &lane->submission);
        lane->submission.next = i + 1 < count ? &lanes[i + 1].submission : NULL;
    }
    pthread_mutex_lock(&fill->sequencing);
    log_commit(fill->log, &lanes[0].submission);
    log_maintain(fill->log);
    pthread_mutex_unlock(&fill->sequencing);
    for (size_t i = 0; i < count; i++) {
        must(lanes[i].submission.error.status, &lanes[i].submission.error);
        log_submission_free(&lanes[i].submission);
        buffer_free(&lanes[i].request);
    }
}

static void write_runs(void *context, size_t job)
{
    struct fill *fill = context;
    size_t first = job * fill->runs_per_group;
    size_t count = MIN(fill->runs_per_group, fill->runs - first);
    struct lane *lanes = allocate(count, sizeof *lanes);
    for (size_t i = 0; i < count; i++)
        lanes[i].run = run_begin(&fill->workload, first + i, fill->run_length);
    for (size_t done = 0; done < fill->run_length; done += fill->group)
        commit_group(fill, lanes, count, MIN(fill->group, fill->run_length - done));
    free(lanes);
}

static int skip_sync(void *context, int fd)
{
    (void)context;
    (void)fd;
    return 0;
}

static int run_fill(const struct options *options)
{
    const char *folder = required_text(options, "dir");
    struct fill fill = {.workload = {.prefix = "fill", .blobs = options_switch(options, "blobs")},
                        .sequencing = PTHREAD_MUTEX_INITIALIZER,
                        .runs = required_count(options, "runs"),
                        .run_length = required_count(options, "run-length"),
                        .group = required_count(options, "group")};
    struct folder_keys keys;
    struct error err;
    int lock;
    fill.runs_per_group = MAX(1, fill.group / fill.run_length);
    must(keyfile_load(required_text(options, "key"), &fill.workload.signer, &err), &err);
    must(folder_keys_load(folder, &keys, &err), &err);
    must(folder_lock(folder, &lock, &err), &err);
    fill.workload.origin = signer_public(keys.current)->name;
    struct log_config config = folder_log_config(folder, &keys);
    struct io unsynced = io_system;
    unsynced.sync = skip_sync;
    config.store.io = &unsynced;
    must(log_open(&config, &fill.log, &err), &err);
    must(log_resume(fill.log, &err), &err);
    on_all_cores(howmany(fill.runs, fill.runs_per_group), write_runs, &fill);
    must(log_flush(fill.log, &err), &err);
    log_close(fill.log);
    sync(); /* Now, and not while something is being measured. */
    close(lock);
    folder_keys_free(&keys);
    signer_free(fill.workload.signer);
    return 0;
}

static const struct option_spec fill_options[] = {
    {"dir", "DIR", "a new log's data folder", 0},
    {"key", "FILE", "a key that may write to it", 0},
    {"runs", "N", "they are called fill-0, fill-1 and so on", 0},
    {"run-length", "N", "commits in each run", 0},
    {"group", "N", "commits under each checkpoint, at most 1000", 0},
    {"blobs", NULL, "give each commit a blob of 1 KB", 0},
    {0},
};

const struct command fill_command = {
    .name = "fill",
    .usage = "--dir DIR --key FILE --runs N --run-length N --group N [--blobs]",
    .summary = "Fill a log that no daemon is serving",
    .example = "nightlog-bench fill --dir log --key writer.key --runs 9 --run-length 99 --group 1",
    .syntax.lists = {fill_options},
    .run = run_fill,
};
