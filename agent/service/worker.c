#include "service/worker.h"

#include "base/clock.h"
#include "base/program.h"
#include "drivers/drive.h"
#include "record/destination.h"
#include "run/cancel.h"
#include "service/assignment.h"

#include <stdio.h>
#include <sys/statvfs.h>

#define MODEL_WAIT_MS (30 * 60 * 1000)
#define LEAST_ROOM_BYTES (256 * 1024)
#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 16000

void worker_report(json_t *report)
{
    json_dumpf(report, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    json_decref(report);
}

static json_t *progress_of(const struct run *run)
{
    struct run_totals totals = run_totals(run);
    return json_pack("{sb sI sI sI}", "recorded", run_acknowledged(run), "steps",
                     (json_int_t)totals.steps, "findings", (json_int_t)totals.findings, "warnings",
                     (json_int_t)totals.warnings);
}

static void report_progress(const struct run *run)
{
    worker_report(progress_of(run));
}

static void report_ending(const struct run *run)
{
    struct run_ending ending = run_ending(run);
    json_t *report = progress_of(run);
    task_status_set_text(report, "state", bytes_str(run_status_name(ending.status)));
    task_status_set_text(report, "reason", ending.reason);
    task_status_set_text(report, "answer", ending.answer);
    worker_report(report);
}

/* For a task whose run never began. One that was asked to stop has not failed. */
static enum worker_exit refuse(const struct error *err)
{
    if (cancel_requested())
        return WORKER_UNFINISHED;
    json_t *report = json_pack("{ss}", "state", run_status_name(RUN_FAILED));
    task_status_set_text(report, "reason", bytes_str(err->message));
    worker_report(report);
    return WORKER_OK;
}

static bool stops_the_service(enum status st)
{
    return st == ST_INVALID || st == ST_DENIED;
}

/* Without this wait, a short outage would fail every task in the queue. Nothing has to be undone
 * yet, so a signal simply ends the process. */
static enum status await_model(const struct options *options, struct planner **out,
                               struct error *err)
{
    uint64_t began_ms = clock_steady_ms();
    enum status st;
    for (uint64_t pause_ms = FIRST_PAUSE_MS;
         (st = planner_open(options, out, err)) == ST_UNAVAILABLE &&
         clock_steady_ms() - began_ms < MODEL_WAIT_MS;) {
        if (pause_ms == FIRST_PAUSE_MS)
            program_say("waiting for the model server: %s", err->message);
        clock_sleep_ms(pause_ms);
        if (pause_ms < LONGEST_PAUSE_MS)
            pause_ms *= 2;
    }
    return st;
}

static bool is_full(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && (disk.f_bavail * disk.f_frsize < LEAST_ROOM_BYTES ||
                                           (disk.f_files > 0 && disk.f_favail == 0));
}

/* A disk that is still full once our copy is gone is no fault of this task's. */
static enum status open_given_room(const struct run_settings *settings, struct run **out,
                                   struct error *err)
{
    const char *home = options_home(settings->options);
    enum status st;
    while ((st = run_open(settings, out, err)) == ST_FULL && is_full(home)) {
        program_say("waiting for room on the disk: %s", err->message);
        while (is_full(home) && !cancel_requested())
            clock_sleep_ms(FIRST_PAUSE_MS);
    }
    return st;
}

static enum worker_exit conduct(const struct assignment *assignment, struct planner *planner)
{
    struct run *run;
    struct error err;
    enum status st = open_given_room(&assignment->settings, &run, &err);
    /* If the log is at fault, every task in the queue would fail alike. */
    if (st != ST_OK && !stops_the_service(st))
        return !cancel_requested() &&
                       worker_settle(assignment->settings.options, NULL) == WORKER_HALT
                   ? WORKER_HALT
                   : refuse(&err);
    if (st == ST_OK)
        st = assignment->has_plan ? drive_plan(run, &assignment->plan, &err)
                                  : drive_task(run, planner, bytes_str(assignment->task), &err);
    if (run != NULL && run_ending(run).sealed)
        report_ending(run);
    run_close(run);
    if (st == ST_OK)
        return WORKER_OK;
    program_say("%s", err.message);
    return stops_the_service(st) ? WORKER_HALT : WORKER_UNFINISHED;
}

enum worker_exit worker_run(const struct options *options, const char *id)
{
    struct ceiling ceiling;
    struct task_file file = {0};
    struct assignment assignment = {0};
    struct planner *planner = NULL;
    struct error err;
    enum status st = ceiling_read(options, &ceiling, &err);
    if (st == ST_OK)
        st = task_file_read(options_home(options), id, &file, &err);
    bool withdrawn = st == ST_OK && file.request == NULL; /* Cancelled just now. */
    /* It is checked again: the flags, and what the workspace's name leads to, may have changed. */
    if (st == ST_OK && !withdrawn)
        st = assignment_read(file.request, &ceiling, &assignment, &err);
    if (st == ST_OK && !withdrawn && !assignment.has_plan)
        st = await_model(options, &planner, &err);
    assignment.settings.name = id;
    assignment.settings.log_wait_ms = PATIENCE_FOREVER;
    assignment.settings.watch = report_progress;
    enum worker_exit exit = st != ST_OK ? refuse(&err)
                            : withdrawn ? WORKER_UNFINISHED
                                        : conduct(&assignment, planner);
    planner_close(planner);
    assignment_free(&assignment);
    task_file_free(&file);
    tools_close(ceiling.tools);
    return exit;
}
