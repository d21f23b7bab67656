#include "commands.h"

#include "tools/tools.h"

#include <stdio.h>

static const struct option_spec pin_options[] = {
    {"tools", "DIR", "the folder of tool definitions", OPTION_LASTING},
    {0},
};

static int pin(const struct options *options)
{
    const char *folder;
    struct buffer report = {0};
    struct error err;
    enum status st = options_require(options, "tools", &folder, &err);
    if (st == ST_OK)
        st = tools_pin(folder, &report, &err);
    fputs(buffer_str(&report), stdout);
    buffer_free(&report);
    return st == ST_OK ? 0 : program_fail(&err, EXIT_USAGE);
}

const struct command pin_command = {
    .name = "pin",
    .usage = "--tools DIR",
    .summary = "Record the hashes of your own tools and their programs.",
    .details = "Writes DIR/" TOOLS_LOCK_FILE ". A tool that differs from it later does not run.",
    .example = "nightlog-agent pin --tools ./tools",
    .syntax.lists = {pin_options},
    .run = pin,
};
