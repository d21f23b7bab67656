/* The process that removes large copies after their runs have ended. */
#include "commands.h"

#include "run/trash.h"

static int empty_trash(const struct options *options)
{
    size_t count;
    trash_empty_in_turn(options_arguments(options, &count)[0]);
    return 0;
}

const struct command empty_trash_command = {
    .name = TRASH_COMMAND,
    .usage = "HOME",
    .summary = "Remove the copies of ended runs. The agent starts this in the background.",
    .example = "nightlog-agent " TRASH_COMMAND " ~/.local/state/nightlog",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = empty_trash,
    .unlisted = true,
};
