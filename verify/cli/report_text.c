#include "cli/report.h"

#include "base/clock.h"
#include "cli/quote.h"
#include "core/dcbor.h"

#include <inttypes.h>
#include <stdio.h>

#define TASK_LINES 12
#define ANSWER_LINES 60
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
    printf(", %zu finding%s, %zu warning%s\n", summary->findings.count,
           plural(summary->findings.count), summary->warnings.count,
           plural(summary->warnings.count));
    if (print_field("Reason      ", buffer_view(&summary->seal_body), "reason"))
        putchar('\n');
    if (facts->reported)
        puts("Another program reported these events. Nightlog neither ran nor observed them.");
}

static void print_passage(const char *heading, const char *blob, const struct passage *passage,
                          size_t max_lines)
{
    struct bytes text = bytes_trim(buffer_view(&passage->text));
    if (!passage->named || (passage->state == BLOB_PRESENT && text.len == 0))
        return;
    printf("\n%s\n", heading);
    if (passage->state != BLOB_PRESENT)
        puts(passage->state == BLOB_ERASED ? "  (erased)" : "  (missing)");
    else if (!print_quoted(text, max_lines) || passage->cut)
        printf("  The rest: nightlog-verify show %.12s --blob %s\n",
               hash_hex(&passage->commit).text, blob);
}

static enum status print_rows(const char *heading, struct rows *rows, struct error *err)
{
    if (rows->count > 0)
        printf("\n%s (%zu)\n", heading, rows->count);
    return rows_print(rows, false, err);
}

static void print_files(const struct summary *summary)
{
    size_t shown = 0;
    if (!summary->has_patch)
        return;
    printf("\nFiles changed (%" PRIu64 ")\n", summary->files_changed);
    for (; shown < json_array_size(summary->files) && shown < FILE_LINES; shown++) {
        fputs("  | ", stdout);
        print_member(json_array_get(summary->files, shown), "change");
        fputs("  ", stdout);
        print_member(json_array_get(summary->files, shown), "path");
        putchar('\n');
    }
    if (shown < summary->files_changed)
        printf("  %" PRIu64 " not listed here\n", summary->files_changed - shown);
    if (summary->patch_withheld)
        puts("  The patch was withheld: the log holds only its hash.");
}

static void print_sandbox(struct bytes task)
{
    struct bytes sandbox = {0};
    dcbor_find(task, "sandbox", &sandbox);
    print_label("Sandbox");
    if (!print_field("", sandbox, "backend"))
        fputs("none recorded", stdout);
    print_field(", level ", sandbox, "level");
    print_field("; heuristics: ", task, "heuristics");
    putchar('\n');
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
    if (print_field("Model       ", buffer_view(&summary->task_body), "model"))
        putchar('\n');
    print_sandbox(buffer_view(&summary->task_body));
    print_label("Work");
    if (facts->reported)
        printf("%" PRIu64 " reported event%s", summary->reported_events,
               plural(summary->reported_events));
    else
        printf("%" PRIu64 " step%s, %" PRIu64 " retr%s, %" PRIu64 " prompt and %" PRIu64
               " completion tokens",
               summary->steps, plural(summary->steps), summary->retries,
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
    print_list("Why it is incomplete", report->gaps);
    print_list("Demands not met", report->unmet);
    print_passage("Task", "task", &summary->task, TASK_LINES);
    print_passage("Answer", "answer", &summary->answer, ANSWER_LINES);
    if (print_rows("Findings", &summary->findings, err) != ST_OK ||
        print_rows("Warnings", &summary->warnings, err) != ST_OK)
        return error_status(err);
    print_files(summary);
    if (print_rows("Timeline", &summary->timeline, err) != ST_OK)
        return error_status(err);
    print_facts(report);
    print_list("Taken on trust", report->assumptions);
    return ST_OK;
}
