#include "drivers/plan.h"

#include "base/json_text.h"
#include "core/text.h"
#include "tools/user_json.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_ERROR_BYTES 200

/* Leaves only the arguments in `object`. */
static enum status read_step(json_t *object, const struct tools *tools, struct plan_step *out,
                             struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, ST_USAGE,
                         "it must be an object, such as "
                         "{\"tool\": \"shell\", \"command\": \"ls\"}");
    const char *name = user_json_text(json_object_get(object, "tool"));
    if (name == NULL) {
        static const char *const usual[] = {"tool", "command", "code", "may_fail", NULL};
        if (!json_object_get(object, "tool") && user_json_check_keys(object, usual, err) != ST_OK)
            return error_wrap(err, "\"tool\" is missing");
        return error_set(err, ST_USAGE, "\"tool\" must name a tool, such as \"shell\"");
    }
    const struct tool *tool = tools_find(tools, name);
    if (tool == NULL)
        return tools_refuse_unknown(tools, name, err);
    const json_t *may_fail = json_object_get(object, "may_fail");
    if (may_fail != NULL && !json_is_boolean(may_fail))
        return error_set(err, ST_USAGE, "\"may_fail\" must be true or false");
    out->may_fail = json_is_true(may_fail);
    if ((out->tool = strdup(name)) == NULL)
        return error_no_memory(err);
    json_object_del(object, "tool");
    json_object_del(object, "may_fail");
    struct buffer expanded = {0};
    enum status st = tool_expand(tool, object, &expanded, err);
    buffer_free(&expanded);
    return st;
}

enum status plan_parse(struct bytes file, const struct tools *tools, struct plan *out,
                       struct error *err)
{
    static const char *const keys[] = {"task", "steps", NULL};
    *out = (struct plan){0};
    if (user_json_parse(file, &out->root, err) != ST_OK ||
        text_normalize(file, &out->text, err) != ST_OK ||
        user_json_check_keys(out->root, keys, err) != ST_OK)
        return error_status(err);
    const json_t *task = json_object_get(out->root, "task");
    const json_t *steps = json_object_get(out->root, "steps");
    out->task = task != NULL ? user_json_text(task) : "";
    if (out->task == NULL)
        return error_set(err, ST_USAGE, "\"task\" must be a string");
    if (json_array_size(steps) == 0)
        return error_set(err, ST_USAGE, "\"steps\" must be an array of at least one step");
    out->steps = calloc(json_array_size(steps), sizeof *out->steps);
    if (out->steps == NULL)
        return error_no_memory(err);
    out->count = json_array_size(steps);
    for (size_t i = 0; i < out->count; i++) {
        json_t *step = json_array_get(steps, i);
        if (read_step(step, tools, &out->steps[i], err) != ST_OK)
            return error_wrap(err, "step %zu", i + 1);
        json_text_append(&out->arguments, step);
        buffer_append_str(&out->arguments, "\n");
    }
    json_object_del(out->root, "steps");
    return buffer_check(&out->arguments, err);
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        free(plan->steps[i].tool);
    free(plan->steps);
    json_decref(plan->root);
    buffer_free(&plan->text);
    buffer_free(&plan->arguments);
    *plan = (struct plan){0};
}

/* The last line of stderr usually says what went wrong. It is shown, not put in the seal's reason,
 * which could never be erased. */
static void say_last_error(struct run *run, const struct run_result *result)
{
    struct bytes rest = bytes_trim(buffer_view(&result->err));
    struct bytes line = {0};
    while (bytes_take_line(&rest, &line))
        continue;
    if (line.len > 0)
        run_say(run, "its stderr ends: %.*s", BYTES_ARG(utf8_cut(line, SHOWN_ERROR_BYTES)));
}

enum status plan_run(const struct plan *plan, struct run *run, struct error *err)
{
    enum run_status status = RUN_DONE;
    struct buffer reason = {0};
    const char *fact = NULL; /* If the reason is none. */
    enum status st = run_begin(run, bytes_str(plan->task), NULL, err);
    if (st == ST_OK)
        st = run_record_plan(run, buffer_view(&plan->text), err);
    struct bytes lines = buffer_view(&plan->arguments), line;
    for (size_t i = 0; st == ST_OK && status == RUN_DONE && bytes_take_line(&lines, &line); i++) {
        const struct plan_step *step = &plan->steps[i];
        struct run_result result = {.cancelled = run_cancelled(run), .refused = true};
        json_t *arguments = json_text_parse(line, NULL);
        if (arguments == NULL)
            st = error_no_memory(err);
        else if (!result.cancelled)
            st = run_call(run, step->tool, arguments, &result, err);
        json_decref(arguments);
        if (st == ST_OK && result.cancelled) {
            status = RUN_CANCELLED;
            buffer_printf(&reason, "%s step %zu", result.refused ? "before" : "in", i + 1);
        } else if (st == ST_OK && result.failed && !step->may_fail) {
            status = RUN_FAILED;
            buffer_printf(&reason, "step %zu: %s", i + 1, buffer_str(&result.why));
            if (result.step == 0) /* The reason quotes its arguments. */
                fact = "the plan has a call that was refused";
            say_last_error(run, &result);
        }
        run_result_free(&result);
    }
    const char *whole = buffer_str(&reason);
    st = st == ST_OK ? run_end(run, status, (struct reason){fact != NULL ? fact : whole, whole},
                               bytes_str(""), err)
                     : run_end_in_failure(run, bytes_str(""), err);
    buffer_free(&reason);
    return st;
}
