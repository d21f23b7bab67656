#include "commands.h"

#include "drivers/reported/feed.h"
#include "drivers/reported/forwarder.h"
#include "run/cancel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define EXIT_NOT_ALL 1
#define EXIT_SPOOLED 3
#define DEFAULT_LOG_WAIT_MS 10000
#define YEAR_MS (366ULL * 24 * 3600 * 1000)

static const struct option_spec record_options[] = {
    {"run-id", "ID", "the run to begin or to continue", 0},
    {"seal", NULL, "seal the run after the last line, unless a line was bad", 0},
    {"secret", "NAME", "mask the value of this variable", OPTION_LASTING | OPTION_REPEATS},
    {"log-wait", "SECONDS", "how long to wait for a log that is down (default 10)", OPTION_LASTING},
    {0},
};

static enum status read_settings(const struct options *options, struct feed_config *config,
                                 struct error *err)
{
    const char *path = options_arguments(options, NULL)[0];
    config->seal = options_switch(options, "seal");
    config->log_wait_ms = DEFAULT_LOG_WAIT_MS;
    if (options_require(options, "run-id", &config->run, err) ||
        recorder_check_name(config->run, err) ||
        options_thousandths(options, "log-wait", (struct option_range){1000, YEAR_MS},
                            &config->log_wait_ms, err))
        return error_status(err);
    if (path != NULL && strcmp(path, "-") != 0 &&
        (config->input_fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return error_system(err, errno, "open %s", path);
    return ST_OK;
}

static void report_lines(const struct feed_config *config, const struct feed_outcome *outcome,
                         bool stopped)
{
    if (outcome->recorded == 0 && (stopped || outcome->bad > 0))
        program_say("no line was recorded");
    else if (stopped)
        program_say("recorded up to line %" PRIu64 "%s, and nothing after it", outcome->handled,
                    outcome->bad > 0 ? " but for the lines named above" : "");
    else if (outcome->bad > 0)
        program_say("recorded %" PRIu64 " of %" PRIu64 " lines: all but those named above",
                    outcome->recorded, outcome->recorded + outcome->bad);
    if (config->seal && !outcome->sealed && outcome->recorded > 0)
        program_say("run %s is not sealed, so that you can send what is missing", config->run);
}

static void report_spool(const struct feed_config *config, const struct feed_outcome *outcome)
{
    struct error err;
    const char *home = destination_home(config->reporter->destination);
    if (outcome->undelivered > outcome->handled)
        program_say("the seal is not in the log yet");
    else
        program_say("lines from %" PRIu64 " on may not be in the log yet; do not send them again",
                    outcome->undelivered);
    program_say("%s/" RECORDER_SPOOL_FOLDER "/%s will be delivered when the log takes it", home,
                config->run);
    if (forwarder_start(config->reporter, &err) != ST_OK)
        program_say("%s", err.message);
}

static int feed(const struct feed_config *config)
{
    struct feed_outcome outcome;
    struct error err;
    bool stopped = feed_record(config, &outcome, &err) != ST_OK;
    if (stopped)
        program_say("%s", err.message);
    report_lines(config, &outcome, stopped);
    if (outcome.undelivered > 0)
        report_spool(config, &outcome);
    if (stopped || outcome.bad > 0)
        return EXIT_NOT_ALL;
    return outcome.undelivered > 0 ? EXIT_SPOOLED : 0;
}

static int record(const struct options *options)
{
    struct reporter reporter = {0};
    struct feed_config config = {.reporter = &reporter, .input_fd = STDIN_FILENO};
    struct error err;
    enum status st = read_settings(options, &config, &err);
    if (st == ST_OK)
        st = reporter_open(options, "record", false, &reporter, &err);
    if (st == ST_OK)
        st = cancel_install(&err);
    int status = st == ST_OK ? feed(&config) : program_fail(&err, EXIT_USAGE);
    reporter_close(&reporter);
    if (config.input_fd > STDIN_FILENO)
        close(config.input_fd);
    return status;
}

const struct command record_command = {
    .name = "record",
    .usage = "--run-id ID [--seal] [options] [FILE]",
    .summary = "Record JSON Lines from another program, as a reported run.",
    .details =
        "Reads FILE or standard input. A line is {\"kind\": \"...\", \"body\": {...}, \"blobs\":\n"
        "{\"name\": \"text\"}}, and only the kind is required. Prints each line's commit ID.\n"
        "Exits 0 if the log has every line, 1 if some were not recorded, 2 for wrong usage, and\n"
        "3 if they are spooled for a log that is down.",
    .example = "echo '{\"kind\": \"deploy\"}' | nightlog-agent record --run-id release-7 --seal",
    .syntax.lists = {record_options, log_client_options, destination_options},
    .max_arguments = 1,
    .run = record,
};

static int forward(const struct options *options)
{
    struct error err;
    return forwarder_run(options, &err) == ST_OK ? 0 : program_fail(&err, EXIT_USAGE);
}

const struct command forward_command = {
    .name = FORWARDER_COMMAND,
    .usage = "[options]",
    .summary = "Deliver the spooled reports. `record` and `hook` start this in the background.",
    .example = "nightlog-agent " FORWARDER_COMMAND,
    .syntax.lists = {log_client_options, destination_options},
    .run = forward,
    .unlisted = true,
};
