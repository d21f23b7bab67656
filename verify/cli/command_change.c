#include "base/log_client.h"
#include "cli/change_check.h"
#include "cli/change_report.h"
#include "cli/commands.h"
#include "cli/demands.h"

static const struct option_spec change_options[] = {
    {"repo", "DIR", "the git repository (default: the current folder's)", 0},
    {"allow-unrecorded", NULL, "let commits that name no run pass", 0},
    {"markdown", NULL, "print a summary for a pull request", 0},
    {0},
};

static json_t *list_change_assumptions(const struct named_runs *runs)
{
    json_t *out = json_array();
    list_assumptions(&runs->trust, &runs->location, out);
    if (!runs->has_source)
        out =
            append_or_free(out, json_string("The proofs are the author's, who could have left out "
                                            "a revocation. --log reads the runs from the log."));
    return append_or_free(
        out,
        json_string("A check ran on the run's own base, and is the signer's claim. The verdict "
                    "is on where a change came from, not on whether it is right."));
}

static int report_failure(const struct options *options, const struct error *err)
{
    if (!options_switch(options, "markdown") || options_switch(options, "json"))
        return report_error(options, err);
    json_t *report = json_pack("{s:o}", "error", json_text_of(bytes_str(err->message)));
    change_report_print(verdict_of_error(err), report, true);
    json_decref(report);
    return program_fail(err, (int)verdict_of_error(err));
}

static int report_range(const struct options *options, const struct git_history *history,
                        struct named_runs *runs)
{
    struct error err;
    enum verdict verdict;
    json_t *report =
        json_pack("{s:[], s:o}", "commits", "assumptions", list_change_assumptions(runs));
    if (change_check_range(history, runs, options_switch(options, "allow-unrecorded"),
                           json_object_get(report, "commits"), &verdict, &err) != ST_OK) {
        json_decref(report);
        return report_failure(options, &err);
    }
    if (options_switch(options, "json"))
        return print_json(verdict, report);
    change_report_print(verdict, report, options_switch(options, "markdown"));
    json_decref(report);
    return (int)verdict;
}

static int change(const struct options *options)
{
    const char *range = options_arguments(options, NULL)[0], *folder = options_get(options, "repo");
    struct git_repository *repository = NULL;
    struct named_runs runs = {0};
    struct git_history history = {0};
    struct error err;
    enum status st =
        options_switch(options, "json") && options_switch(options, "markdown")
            ? error_set(&err, ST_USAGE, "name only one of --json and --markdown")
            : git_repository_open("git", folder != NULL ? folder : ".", &repository, &err);
    if (st == ST_OK)
        st = named_runs_open(options, repository, &runs, &err);
    if (st == ST_OK)
        st = git_history_load(repository, range, &history, &err);
    int status =
        st == ST_OK ? report_range(options, &history, &runs) : report_failure(options, &err);
    git_history_free(&history);
    named_runs_free(&runs);
    git_repository_close(repository);
    return status;
}

const struct command command_change = {
    .name = "change",
    .usage = "(REV | BASE..TIP) [--repo DIR] [--log URL | --dir DIR | --bundle FILE] [options]",
    .summary = "Check that git commits make exactly the changes that their runs signed.",
    .details =
        "With no source, it reads the proofs under the repository's refs/nightlog/.\n"
        "Trust comes from --policy, --log-key or the agent's own log, never from the repository.\n"
        "Exit status: 0 verified, 1 a commit differs or its proof fails, 2 no verdict,\n"
        "3 a commit names no run or its proof is missing, 4 a demand is not met.",
    .example = "nightlog-verify change main..night --require-check",
    .syntax = {.lists = {change_options, demand_options, pin_options, trust_options, source_options,
                         log_client_options, common_options}},
    .min_arguments = 1,
    .max_arguments = 1,
    .run = change,
    .refuse = report_refusal,
};
