#include "cli/check_outcome.h"

#include "cli/output.h"
#include "cli/quote.h"
#include "core/dcbor.h"
#include "core/names.h"

#include <inttypes.h>
#include <stdio.h>

#define COMMAND_LINES 12
#define PATH_LINES 5

static bool awaits_outcome(const struct check_outcome *check, const struct commit *commit)
{
    int64_t step;
    return check->step > 0 && !check->stands && dcbor_get_int(commit->body, FIELD_STEP, &step) &&
           step == check->step;
}

enum status check_outcome_note_blob(struct check_outcome *check, const struct commit *commit,
                                    const struct checked_blob *blob, struct error *err)
{
    if (bytes_is(commit->kind, KIND_STEP) && dcbor_is_true(commit->body, FIELD_CHECK) &&
        bytes_is(blob->ref.name, BLOB_NAME_COMMAND)) {
        check->has_command = blob->state == BLOB_PRESENT;
        buffer_clear(&check->command);
        buffer_append(&check->command, blob->content);
    } else if (bytes_is(commit->kind, KIND_CHECK) && awaits_outcome(check, commit) &&
               bytes_is(blob->ref.name, BLOB_NAME_FILES)) {
        json_decref(check->files);
        check->files = parse_listing(blob->content);
    }
    return buffer_check(&check->command, err);
}

static int64_t count_in(const struct commit *commit, const char *key)
{
    int64_t value;
    return dcbor_get_int(commit->body, key, &value) && value > 0 ? value : 0;
}

/* Any step voids what went before it: it may have changed the workspace. */
static void begin_step(struct check_outcome *check, const struct commit *commit)
{
    struct blob_ref ref;
    check->step = dcbor_is_true(commit->body, FIELD_CHECK) ? count_in(commit, FIELD_STEP) : 0;
    check->has_command &= commit_find_blob(commit, BLOB_NAME_COMMAND, &ref);
    check->has_result = check->stands = false;
    json_decref(check->files);
    check->files = NULL;
}

void check_outcome_note_commit(struct check_outcome *check, const struct checked_commit *checked)
{
    const struct commit *commit = &checked->commit;
    struct blob_ref ref;
    int64_t exit_status;
    if (checked->run_is_reported)
        return;
    if (commit->seq == 0 && bytes_is(commit->kind, KIND_TASK))
        check->demanded = commit_find_blob(commit, BLOB_NAME_CHECK, &ref);
    if (bytes_is(commit->kind, KIND_STEP))
        begin_step(check, commit);
    if (!awaits_outcome(check, commit) || !dcbor_get_int(commit->body, FIELD_EXIT, &exit_status))
        return;
    bool timed_out = dcbor_is_true(commit->body, FIELD_TIMED_OUT);
    if (bytes_is(commit->kind, KIND_RESULT)) {
        check->has_result = true;
        check->result_passed = exit_status == 0 && !timed_out;
    } else if (bytes_is(commit->kind, KIND_CHECK) && check->has_result &&
               check->result_passed == (exit_status == 0)) {
        check->stands = true;
        check->timed_out = timed_out;
        check->exit_status = exit_status;
        check->outside_patch = count_in(commit, FIELD_OUTSIDE_PATCH);
        check->written = count_in(commit, FIELD_WRITTEN);
    }
}

bool check_outcome_passed(const struct check_outcome *check)
{
    return check->stands && check->exit_status == 0;
}

const char *check_outcome_words(const struct check_outcome *check)
{
    return !check->stands ? "" : check_outcome_passed(check) ? ", check passed" : ", check failed";
}

/* The strings of that list. The caller owns the array. */
static json_t *paths_of(const struct check_outcome *check, const char *key)
{
    const json_t *list = json_object_get(check->files, key);
    json_t *paths = json_array();
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            paths = append_or_free(paths, json_incref(json_array_get(list, i)));
    return paths;
}

static void print_paths(const struct check_outcome *check, const char *key, int64_t count)
{
    json_t *paths = paths_of(check, key);
    size_t shown = 0;
    for (; shown < json_array_size(paths) && shown < PATH_LINES; shown++) {
        fputs("  | ", stdout);
        print_untrusted(json_text_view(json_array_get(paths, shown)));
        putchar('\n');
    }
    if ((int64_t)shown < count)
        printf("  %" PRId64 " not listed here\n", count - (int64_t)shown);
    json_decref(paths);
}

void check_outcome_print(const struct check_outcome *check)
{
    if (!check->stands) {
        if (check->demanded)
            puts("\nCheck\n  The run has one, but no outcome of it follows the last step.");
        return;
    }
    printf("\nCheck (step %" PRId64 ", ", check->step);
    if (check->timed_out)
        puts("timed out)");
    else
        printf("exit status %" PRId64 ")\n", check->exit_status);
    if (!check->has_command)
        puts("  (its command is erased or missing)");
    else if (!print_quoted(bytes_trim(buffer_view(&check->command)), COMMAND_LINES))
        puts("  --json has the rest.");
    if (check->outside_patch > 0) {
        printf("  Earlier steps changed %" PRId64 " file%s outside the patch, which can sway it:\n",
               check->outside_patch, plural((uint64_t)check->outside_patch));
        print_paths(check, FIELD_OUTSIDE_PATCH, check->outside_patch);
    }
    if (check->written > 0) {
        printf("  The check itself wrote %" PRId64 " file%s of the patch:\n", check->written,
               plural((uint64_t)check->written));
        print_paths(check, FIELD_WRITTEN, check->written);
    }
}

json_t *check_outcome_json(const struct check_outcome *check)
{
    if (!check->stands)
        return json_null();
    return json_pack("{s:o, s:I, s:b, s:b, s:I, s:I, s:o, s:I, s:o}", "command",
                     check->has_command ? json_text_of(buffer_view(&check->command)) : json_null(),
                     "exit", (json_int_t)check->exit_status, "passed", check_outcome_passed(check),
                     "timed_out", check->timed_out, "step", (json_int_t)check->step,
                     "outside_patch", (json_int_t)check->outside_patch, "outside_patch_files",
                     paths_of(check, FIELD_OUTSIDE_PATCH), "written", (json_int_t)check->written,
                     "written_files", paths_of(check, FIELD_WRITTEN));
}

void check_outcome_free(struct check_outcome *check)
{
    buffer_free(&check->command);
    json_decref(check->files);
}
