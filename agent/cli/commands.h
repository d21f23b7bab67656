/* The commands of nightlog-agent, one to a file. */
#ifndef NIGHTLOG_CLI_COMMANDS_H
#define NIGHTLOG_CLI_COMMANDS_H

#include "base/program.h"

#define EXIT_USAGE 2

extern const struct command init_command;
extern const struct command run_command;
extern const struct command wrap_command;
extern const struct command exec_command;
extern const struct command serve_command;
extern const struct command worker_command;
extern const struct command record_command;
extern const struct command forward_command;
extern const struct command hook_command;
extern const struct command apply_command;
extern const struct command scan_command;
extern const struct command pin_command;
extern const struct command keygen_command;
extern const struct command doctor_command;
extern const struct command empty_trash_command;

#endif
