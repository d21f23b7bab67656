#include "drivers/drive.h"

static enum status end_in_trouble(struct run *run, struct bytes answer, struct error *err)
{
    struct error trouble = *err;
    enum status st =
        run_end(run, run_cancelled(run) ? RUN_CANCELLED : RUN_FAILED, trouble.message, answer, err);
    if (run_ending(run).sealed)
        return st;
    if (st == ST_OK) /* The run never began. */
        return error_set(err, trouble.status, "%s", trouble.message);
    return error_wrap(err, "%s", trouble.message);
}

enum status drive_plan(struct run *run, const struct plan *plan, struct error *err)
{
    struct buffer reason = {0};
    enum status st = plan_follow(plan, run, &reason, err);
    if (st == ST_OK)
        st = run_end(run, reason.len == 0 ? RUN_DONE : RUN_FAILED, buffer_str(&reason),
                     bytes_str(""), err);
    else
        st = end_in_trouble(run, bytes_str(""), err);
    buffer_free(&reason);
    return st;
}

enum status drive_task(struct run *run, struct planner *planner, struct bytes task,
                       struct error *err)
{
    static const enum run_status statuses[] = {
        [PLANNER_DONE] = RUN_DONE,
        [PLANNER_FAILED] = RUN_FAILED,
        [PLANNER_CANCELLED] = RUN_CANCELLED,
    };
    struct planner_ending ending = {0};
    enum status st = run_begin(run, task, planner_model(planner), err);
    const struct planner_task asked = {run_task(run), run_change(run)};
    if (st == ST_OK)
        st = planner_drive(planner, run, &asked, &ending, err);
    if (st == ST_OK)
        st = run_end(run, statuses[ending.status], ending.reason, buffer_view(&ending.answer), err);
    else
        st = end_in_trouble(run, buffer_view(&ending.answer), err);
    buffer_free(&ending.answer);
    return st;
}
