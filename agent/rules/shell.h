/* What the shell's syntax (shell_syntax.c) hands to its meaning (shell_command.c). */
#ifndef NIGHTLOG_RULES_SHELL_H
#define NIGHTLOG_RULES_SHELL_H

#include "rules/check.h"

/* One simple command, with its quotes removed and known variables filled in. */
struct shell_command {
    struct buffer words;     /* A list of words, as in words.h. */
    struct buffer redirects; /* Another: an operator (<, > or >>), its file, and so on. */
    struct buffer input;     /* Its here-document or here-string. */
};

struct shell_pipeline {
    struct buffer subject; /* A line for each command so far. */
    struct buffer printed; /* What the last one prints, where its text alone shows that. */
};

/* Adds the command to the subject, checks any code that it would run, and follows `cd` and
 * assignments. */
void shell_add_command(struct check *check, struct shell_pipeline *pipeline,
                       const struct shell_command *command);
/* Tries the rules on the pipeline, and leaves it as {0}. */
void shell_end_pipeline(struct check *check, struct shell_pipeline *pipeline, struct bytes source,
                        uint64_t blocks_before);

#endif
