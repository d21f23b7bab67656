/* What the three programs share: commands, --help, --version and messages. */
#ifndef NIGHTLOG_BASE_PROGRAM_H
#define NIGHTLOG_BASE_PROGRAM_H

#include "base/options.h"

#define NIGHTLOG_VERSION "0.1.0"

struct command {
    const char *name;
    const char *usage;   /* What follows the name: "(RUN | latest) [options]". */
    const char *summary; /* One line. */
    const char *details; /* Optional lines for the command's own help. */
    const char *example; /* A whole command line. */
    struct options_syntax syntax;
    size_t min_arguments;
    size_t max_arguments;
    int (*run)(const struct options *options); /* Returns the exit status. */
    /* Optional. Reports wrong usage and returns the exit status, in place of a message and 2. */
    int (*refuse)(const struct error *err, int argc, char *const *argv);
    bool unlisted; /* The program runs it itself, and its help leaves it out. */
};

struct program {
    const char *name;
    const char *summary;
    const struct command *const *commands; /* Ends with NULL. */
};

/* The whole of main(). Starts libsodium and libcurl, and ignores SIGPIPE and SIGXFSZ. A child
 * inherits that unless it resets them, as process_start() does. */
int program_main(const struct program *program, int argc, char *const *argv);

/* One line on stderr, after the program's name, made safe with text_escape(). */
void program_say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Says the error's message and returns exit_status. */
int program_fail(const struct error *err, int exit_status);

/* Whether the descriptor is a terminal, and neither NO_COLOR nor TERM=dumb forbids colour. */
bool program_may_colour(int fd);

#endif
