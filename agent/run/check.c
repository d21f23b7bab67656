#include "run/check.h"

#include "base/json_text.h"
#include "core/text.h"
#include "run/evidence.h"
#include "run/state.h"
#include "workspace/outside.h"

#define LISTED_PATHS 1000
#define SHOWN_LINES 10

const struct option_spec check_options[] = {
    {"check", "COMMAND", "run this shell command last, in a new sandbox, and sign its outcome",
     OPTION_LASTING},
    {0},
};

enum status check_command_valid(const char *command, struct error *err)
{
    if (command != NULL && bytes_trim(bytes_str(command)).len == 0)
        return error_set(err, ST_USAGE, "--check is blank; give a command such as 'make test'");
    return ST_OK;
}

struct bytes run_check_command(const struct run *run)
{
    return buffer_view(&run->check.command);
}

enum status run_prepare_check(struct run *run, struct error *err)
{
    const char *command = run->settings->check;
    if (command == NULL)
        return ST_OK;
    enum status st = check_command_valid(command, err);
    if (st == ST_OK)
        st = run_mask(run, bytes_str(command), &run->check.command, err);
    if (st == ST_OK && run->taint != NULL)
        st = taint_add_own(run->taint, run_check_command(run), err);
    if (st == ST_OK && run->start.workspace != NULL)
        st = outside_list_start(workspace_path(run->start.workspace), &run->check.start, err);
    return st;
}

void run_free_check(struct run *run)
{
    buffer_free(&run->check.command);
    buffer_free(&run->check.why);
    tree_free(&run->check.start);
}

static json_t *json_of_paths(struct run *run, const struct strings *paths)
{
    json_t *list = json_array();
    for (size_t i = 0; list != NULL && i < paths->count && i < LISTED_PATHS; i++) {
        if (json_array_append_new(list, evidence_masked_json(run, bytes_str(paths->items[i])))) {
            json_decref(list);
            list = NULL;
        }
    }
    return list;
}

static enum status record_outcome(struct run *run, const struct run_result *result,
                                  const struct strings *outside, const struct strings *written,
                                  struct error *err)
{
    int exit_status = result->timed_out ? CHECK_STATUS_TIMED_OUT : result->exit_status;
    struct buffer files = {.failed = outside->failed || written->failed};
    if (outside->count + written->count > 0) {
        json_t *lists = json_pack("{so so}", FIELD_OUTSIDE_PATCH, json_of_paths(run, outside),
                                  FIELD_WRITTEN, json_of_paths(run, written));
        json_text_append(&files, lists);
        json_decref(lists);
        run_fit_blob(&files);
    }
    struct record record = {.kind = KIND_CHECK};
    fields_int(&record.body, FIELD_STEP, (int64_t)result->step);
    fields_int(&record.body, FIELD_EXIT, exit_status);
    if (result->timed_out)
        fields_bool(&record.body, FIELD_TIMED_OUT, true);
    fields_int(&record.body, FIELD_OUTSIDE_PATCH, (int64_t)outside->count);
    fields_int(&record.body, FIELD_WRITTEN, (int64_t)written->count);
    record.body.pairs.failed |= files.failed;
    /* The names are not worth a commit that would not fit on the disk, and hold up the seal. */
    struct error full;
    if (recorder_reserve(run->recorder, files.len, &full) == ST_OK)
        record_attach_verbatim(&record, BLOB_NAME_FILES, buffer_view(&files));
    enum status st = recorder_add(run->recorder, &record, NULL, err);
    buffer_free(&files);
    if (st != ST_OK)
        return st;
    run->ending.checked = true;
    run->ending.check_status = exit_status;
    run->ending.check_outside_patch = outside->count;
    run->ending.check_written = written->count;
    buffer_clear(&run->check.why);
    buffer_append(&run->check.why, buffer_view(&result->why));
    run_say(run, "check %s", exit_status == 0 ? "passed" : "failed");
    return run_save(run, err);
}

/* The workspace is read only while no sandbox is open, so nothing can be changing it. */
enum status run_check(struct run *run, struct run_result *result, struct error *err)
{
    const char *folder = recorder_folder(run->recorder);
    bool has_workspace = run->start.workspace != NULL;
    struct changes before = {.root = -1};
    struct changes after = before;
    struct strings outside = {0};
    struct strings written = {0};
    *result = (struct run_result){0};
    enum status st = run_close_sandbox(run, err);
    if (st == ST_OK && has_workspace)
        st = changes_find(folder, NULL, &before, err);
    if (st == ST_OK && run_cancelled(run))
        result->cancelled = result->refused = result->failed = true;
    else if (st == ST_OK)
        st = run_check_step(run, result, err);
    if (st == ST_OK)
        st = run_close_sandbox(run, err);
    if (st != ST_OK || result->cancelled)
        goto out;
    if (has_workspace && (st = changes_find(folder, NULL, &after, err)) == ST_OK) {
        outside_find(&run->check.start, &before, &outside);
        outside_find_written(&before, &after, &written);
    }
    if (st == ST_OK)
        st = record_outcome(run, result, &outside, &written, err);
out:
    strings_free(&written);
    strings_free(&outside);
    changes_free(&after);
    changes_free(&before);
    return st == ST_OK ? ST_OK : error_wrap(err, "the check");
}

static void say_last_lines(struct run *run, struct bytes output)
{
    struct bytes line;
    size_t left = 0;
    output = bytes_trim(output);
    for (struct bytes rest = output; bytes_take_line(&rest, &line);)
        left++;
    for (; bytes_take_line(&output, &line); left--)
        if (left <= SHOWN_LINES)
            run_say(run, "  | %.*s", BYTES_ARG(line));
}

void run_say_check_output(struct run *run, const struct run_result *result)
{
    say_last_lines(run, buffer_view(&result->out));
    say_last_lines(run, buffer_view(&result->err));
}
