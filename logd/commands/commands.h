/* The commands of nightlog-logd. */
#ifndef NIGHTLOG_COMMANDS_COMMANDS_H
#define NIGHTLOG_COMMANDS_COMMANDS_H

#include "base/program.h"

extern const struct command init_command, serve_command, move_command, rotate_command,
    witness_command;
extern const struct command grant_command, revoke_command, root_command, erase_command;

/* 0; or says the message and gives 2 for wrong usage and 1 for anything else. */
static inline int command_exit(enum status st, const struct error *err)
{
    return st == ST_OK ? 0 : program_fail(err, st == ST_USAGE ? 2 : 1);
}

#endif
