#include "cli/report.h"

#include "base/clock.h"
#include "cli/quote.h"
#include "core/dcbor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TASK_LINES 12
#define ANSWER_LINES 60
#define LEFTOVER_LINES 20
#define STEPS_NAMED 20
#define HOSTS_NAMED 20
#define FILE_LINES 20

/* Prints `before` and the field, if the map has it as text. */
static bool print_field(const char *before, struct bytes map, const char *key)
{
    struct bytes text;
    if (!dcbor_get_text(map, key, &text) || text.len == 0)
        return false;
    fputs(before, stdout);
    print_untrusted(text);
    return true;
}

static void print_duration(uint64_t ms)
{
    static const struct {
        const char *name;
        uint64_t seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && ms / 1000 < 2 * units[i].seconds)
        i++;
    uint64_t count = ms / 1000 / units[i].seconds;
    printf("%" PRIu64 " %s%s", count, units[i].name, plural(count));
}

static void print_headline(const struct report *report)
{
    const struct run_facts *facts = report->facts;
    const struct summary *summary = report->summary;
    print_verdict(report->verdict);
    printf("run %s%s%s  %s ", facts->run, facts->reported ? " (reported)" : "",
           summary_is_scripted(summary) ? " (scripted)" : "",
           facts->status != NULL ? "ended" : "last wrote");
    bool past = facts->last_time_ms <= report->now_ms;
    print_duration(past ? report->now_ms - facts->last_time_ms
                        : facts->last_time_ms - report->now_ms);
    printf(" %s: %s", past ? "ago" : "from now", facts->status != NULL ? facts->status : "no seal");
    fputs(check_outcome_words(&summary->check), stdout);
    if (summary->check.stands && summary->check.outside_patch > 0)
        printf(" (%" PRId64 " file%s changed outside the patch)", summary->check.outside_patch,
               plural((uint64_t)summary->check.outside_patch));
    printf(", %" PRIu64 " finding%s, %" PRIu64 " warning%s\n", summary->evidence.totals.findings,
           plural(summary->evidence.totals.findings), summary->evidence.totals.warnings,
           plural(summary->evidence.totals.warnings));
    if (print_field("Reason      ", buffer_view(&summary->seal_body), FIELD_REASON))
        putchar('\n');
    if (summary->earlier.runs > 0) {
        print_label("Continues");
        puts(earlier_text(&summary->earlier).text);
    }
    if (facts->reported)
        puts("Another program reported these events. Nightlog neither ran nor observed them.");
    if (facts->reported && summary->conversation.from_hook)
        puts(HOOK_LIMIT_TEXT);
}

static void print_passage(const char *heading, const struct passage *passage, size_t max_lines)
{
    struct bytes text = bytes_trim(buffer_view(&passage->text));
    if (!passage->named || (passage->state == BLOB_PRESENT && text.len == 0))
        return;
    printf("\n%s\n", heading);
    if (passage->state != BLOB_PRESENT)
        puts(passage->state == BLOB_ERASED ? "  (erased)" : "  (missing)");
    else if (!print_quoted(text, max_lines) || passage->cut)
        printf("  The rest: nightlog-verify show %.12s --blob %s\n",
               hash_hex(&passage->commit).text, passage->blob);
}

static void print_heading(const char *heading, uint64_t count)
{
    if (count > 0)
        printf("\n%s (%" PRIu64 ")\n", heading, count);
}

/* "3, 5 and 2 more" */
static void print_numbers(const json_t *steps)
{
    size_t count = json_array_size(steps);
    for (size_t i = 0; i < count && i < STEPS_NAMED; i++)
        printf("%s%" JSON_INTEGER_FORMAT, i > 0 ? ", " : "",
               json_integer_value(json_array_get(steps, i)));
    if (count > STEPS_NAMED)
        printf(" and %zu more", count - STEPS_NAMED);
}

/* "  - Step 3" and `one`, or "  - Steps 3, 5" and `several`. */
static void print_numbered(const char *noun, const json_t *numbers, const char *one,
                           const char *several)
{
    size_t count = json_array_size(numbers);
    if (count == 0)
        return;
    printf("  - %s%s ", noun, plural(count));
    print_numbers(numbers);
    printf(" %s\n", count == 1 ? one : several);
}

static void print_hosts(const struct steps *steps)
{
    size_t shown = 0;
    for (; shown < json_array_size(steps->hosts) && shown < HOSTS_NAMED; shown++) {
        print_label(shown == 0 ? "Reached" : "");
        print_untrusted(json_text_view(json_array_get(steps->hosts, shown)));
        putchar('\n');
    }
    if (shown < steps->reached.count) {
        print_label("");
        printf("and %zu more\n", steps->reached.count - shown);
    }
}

/* A line with the keys of wrapped->models or the like, unless there are none. */
static void print_names(const char *label, json_t *counts, const char *after)
{
    json_t *names = wrapped_names(counts);
    for (size_t i = 0; i < json_array_size(names); i++) {
        print_label(i == 0 ? label : "");
        print_untrusted(json_text_view(json_array_get(names, i)));
        puts(after);
    }
    json_decref(names);
}

static void print_agent(const struct summary *summary)
{
    struct bytes ending = buffer_view(&summary->wrapped.ending);
    struct buffer product = {0};
    int64_t number;
    wrapped_append_product(&product, buffer_view(&summary->task_body));
    print_label("Agent");
    print_untrusted(buffer_view(&product));
    if (dcbor_is_true(ending, FIELD_TIMED_OUT) || dcbor_is_true(ending, FIELD_CANCELLED))
        fputs(", which was stopped", stdout);
    else if (dcbor_get_int(ending, FIELD_SIGNAL, &number))
        printf(", which was killed by signal %" PRId64, number);
    else if (dcbor_get_int(ending, FIELD_EXIT, &number))
        printf(", which exited with %" PRId64, number);
    putchar('\n');
    buffer_free(&product);
}

static void print_overview(const struct report *report)
{
    const struct summary *summary = report->summary;
    size_t failed = json_array_size(report->failed_steps);
    json_t *diffstat = summary_diffstat_json(summary);
    if (summary->project != NULL) {
        print_label("Project");
        print_untrusted(json_text_view(summary->project));
        putchar('\n');
    }
    if (summary->wrapped.is_wrapped)
        print_agent(summary);
    if (json_is_object(diffstat)) {
        struct buffer text = {0};
        diffstat_append(&text, diffstat);
        print_label("Changed");
        puts(buffer_str(&text));
        buffer_free(&text);
    }
    json_decref(diffstat);
    if (summary->step_count > 0) {
        print_label("Steps");
        printf("%" PRIu64 ", of which %zu failed", summary->step_count, failed);
        if (failed > 0)
            printf(": step%s ", plural(failed));
        print_numbers(report->failed_steps);
        if (summary->steps.housekeeping_count > 0)
            printf("; %zu of housekeeping", summary->steps.housekeeping_count);
        putchar('\n');
    }
    if (summary->conversation.tool_calls > 0) {
        print_label("Tool calls");
        printf("%" PRIu64 ", of which %" PRIu64 " failed\n", summary->conversation.tool_calls,
               summary->conversation.failed_calls);
    }
    print_hosts(&summary->steps);
    print_names("Offered", summary->wrapped.provider_tools,
                ", a tool that runs on the provider's side");
}

static void print_omissions(const struct report *report)
{
    uint64_t unseen = report->summary->steps.unseen_changes;
    uint64_t uncompared = report->summary->steps.failed_comparisons;
    const struct wrapped *wrapped = &report->summary->wrapped;
    bool no_screen = wrapped->is_wrapped &&
                     dcbor_is_true(buffer_view(&report->summary->task_body), FIELD_INTERACTIVE);
    bool no_end = wrapped->is_wrapped && wrapped->ending.len == 0;
    const json_t *lists[] = {report->unfinished_steps, report->unfinished_background,
                             report->unrecorded_input, report->capped_programs,
                             report->unmatched_output, report->unanswered_turns,
                             report->unparsed_turns};
    bool any = unseen + uncompared > 0 || no_screen || no_end;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        any |= json_array_size(lists[i]) > 0;
    if (any)
        puts("\nWhat the record lacks");
    print_numbered("Step", report->unfinished_steps,
                   "has no result, so its evidence may be cut short.",
                   "have no result, so their evidence may be cut short.");
    const char *background =
        "left processes whose end was not seen, so their evidence may be cut short.";
    print_numbered("Step", report->unfinished_background, background, background);
    const char *input = "had input that is not recorded.";
    print_numbered("Step", report->unrecorded_input, input, input);
    const char *capped = "started so many programs that the later ones are only counted.";
    print_numbered("Step", report->capped_programs, capped, capped);
    print_numbered("Step", report->unmatched_output,
                   "has no output: no tool result was matched to it.",
                   "have no output: no tool result was matched to them.");
    print_numbered("Turn", report->unanswered_turns, "has no whole reply.", "have no whole reply.");
    print_numbered("Turn", report->unparsed_turns,
                   "could not be parsed, and is recorded as it came.",
                   "could not be parsed, and are recorded as they came.");
    if (no_screen)
        puts("  - " LACKS_SCREEN);
    if (no_end)
        puts("  - The end of the agent's own process was not seen.");
    if (unseen > 0)
        printf("  - %" PRIu64 " file%s changed that no step was seen to change.\n", unseen,
               plural(unseen));
    if (uncompared > 0)
        puts("  - The workspace could not always be compared, so steps may lack some changes.");
}

static void print_leftovers(const struct steps *steps)
{
    size_t shown = 0;
    print_heading("Background processes killed", steps->leftover_count);
    for (; shown < json_array_size(steps->leftovers) && shown < LEFTOVER_LINES; shown++) {
        const json_t *process = json_array_get(steps->leftovers, shown);
        json_int_t step = json_integer_value(json_object_get(process, FIELD_STEP));
        if (step > 0)
            printf("  | step %" JSON_INTEGER_FORMAT "  ", step);
        else
            fputs("  | step -  ", stdout);
        if (json_text_field(process, FIELD_PROGRAM).len == 0)
            fputs("(program unknown)", stdout);
        print_member(process, FIELD_PROGRAM);
        if (json_text_field(process, FIELD_COMMAND).len > 0)
            fputs("  ", stdout);
        print_member(process, FIELD_COMMAND);
        putchar('\n');
    }
    if (shown < steps->leftover_count)
        printf("  %" PRIu64 " not listed here\n", steps->leftover_count - shown);
}

static void print_prompt(const struct summary *summary)
{
    char heading[64] = "Prompt";
    struct bytes task = bytes_trim(buffer_view(&summary->task.text));
    struct bytes prompt = buffer_view(&summary->prompt.text);
    if (summary->wrapped.is_wrapped && task.len > 0 && prompt.len > 0 &&
        memmem(prompt.ptr, prompt.len, task.ptr, task.len) != NULL)
        return; /* It is the task, as the product passed it on. */
    if (summary->conversation.prompts > 1)
        snprintf(heading, sizeof heading, "First of %" PRIu64 " prompts",
                 summary->conversation.prompts);
    print_passage(heading, &summary->prompt, TASK_LINES);
}

static void print_edited_files(const struct conversation *conversation)
{
    size_t shown = 0;
    print_heading("Files edited", conversation->edited.count);
    for (; shown < json_array_size(conversation->edited_files) && shown < FILE_LINES; shown++) {
        fputs("  | ", stdout);
        print_untrusted(json_text_view(json_array_get(conversation->edited_files, shown)));
        putchar('\n');
    }
    if (shown < conversation->edited.count)
        printf("  %zu not listed here\n", conversation->edited.count - shown);
}

static void print_sandbox(struct bytes task)
{
    struct bytes sandbox = {0};
    dcbor_find(task, FIELD_SANDBOX, &sandbox);
    print_label("Sandbox");
    if (!print_field("", sandbox, FIELD_BACKEND))
        fputs("none recorded", stdout);
    print_field(", level ", sandbox, FIELD_LEVEL);
    print_field(", profile ", sandbox, FIELD_PROFILE);
    print_field(", reads watched by ", sandbox, FIELD_READS);
    print_field("; heuristics: ", task, FIELD_HEURISTICS);
    putchar('\n');
}

static void print_product_facts(const struct summary *summary)
{
    const struct wrapped *wrapped = &summary->wrapped;
    json_t *product = summary_product_json(summary);
    struct bytes hash = json_text_field(product, FIELD_SHA256);
    if (hash.len > 0) {
        print_label("Program");
        printf("sha256:%.*s\n", BYTES_ARG(hash));
    }
    json_decref(product);
    print_names("Model", wrapped->models, "");
    if (json_object_size(wrapped->models) == 0) {
        print_label("Model");
        puts(wrapped->requests == 0 ? "none was asked" : "none was named");
    }
    if (wrapped->has_more_names) {
        print_label("");
        puts("Further models or tools are not listed here.");
    }
}

static void print_facts(const struct report *report)
{
    const struct run_facts *facts = report->facts;
    const struct summary *summary = report->summary;
    putchar('\n');
    print_label("Signer");
    print_escaped(bytes_str(vkey_text(&facts->signer).text));
    if (facts->revoked_at != INDEX_NEVER)
        printf(" (revoked after this run, at entry %" PRIu64 ")", facts->revoked_at);
    putchar('\n');
    if (summary->wrapped.is_wrapped)
        print_product_facts(summary);
    else if (print_field("Model       ", buffer_view(&summary->task_body), FIELD_MODEL))
        putchar('\n');
    print_sandbox(buffer_view(&summary->task_body));
    print_label("Work");
    if (facts->reported)
        printf("%" PRIu64 " reported event%s", summary->reported_events,
               plural(summary->reported_events));
    else if (summary->wrapped.is_wrapped)
        printf("%" PRIu64 " step%s, %" PRIu64 " turn%s, %" PRIu64 " prompt and %" PRIu64
               " completion tokens",
               summary->step_count, plural(summary->step_count), summary->wrapped.requests,
               plural(summary->wrapped.requests), summary->prompt_tokens,
               summary->completion_tokens);
    else
        printf("%" PRIu64 " step%s, %" PRIu64 " retr%s, %" PRIu64 " prompt and %" PRIu64
               " completion tokens",
               summary->step_count, plural(summary->step_count), summary->retries,
               summary->retries == 1 ? "y" : "ies", summary->prompt_tokens,
               summary->completion_tokens);
    putchar('\n');
    print_label("Record");
    printf("%" PRIu64 " commit%s, %s to %s\n", facts->commits, plural(facts->commits),
           clock_date_text(facts->first_time_ms).text, clock_date_text(facts->last_time_ms).text);
    print_erasures(summary->erasures);
    print_checkpoint(&facts->under, report->policy);
}

enum status report_print_text(const struct report *report, struct error *err)
{
    struct summary *summary = report->summary;
    print_headline(report);
    print_overview(report);
    print_list("Why it is incomplete", report->gaps);
    print_list("Demands not met", report->unmet);
    print_omissions(report);
    print_passage("Task", &summary->task, TASK_LINES);
    print_prompt(summary);
    check_outcome_print(&summary->check);
    print_passage("Answer", &summary->answer, ANSWER_LINES);
    print_heading("Findings", summary->evidence.totals.findings);
    if (evidence_rows_print(&summary->evidence, EVIDENCE_FINDING, false, err) != ST_OK)
        return error_status(err);
    print_heading("Warnings", summary->evidence.totals.warnings);
    if (evidence_rows_print(&summary->evidence, EVIDENCE_WARNING, false, err) != ST_OK)
        return error_status(err);
    print_leftovers(&summary->steps);
    if (patch_files_print_autorun(&summary->files, err) != ST_OK)
        return error_status(err);
    print_edited_files(&summary->conversation);
    patch_files_print(&summary->files);
    print_heading("Timeline", summary->timeline.count);
    if (timeline_print(&summary->timeline, err) != ST_OK)
        return error_status(err);
    print_facts(report);
    print_list("Taken on trust", report->assumptions);
    return ST_OK;
}
