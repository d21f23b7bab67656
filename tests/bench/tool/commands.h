/* The commands of nightlog-bench. Those that measure print one JSON object. */
#ifndef NIGHTLOG_BENCH_COMMANDS_H
#define NIGHTLOG_BENCH_COMMANDS_H

#include "base/program.h"

extern const struct command append_command, proofs_command, fill_command, limit_command,
    empty_command;

#endif
