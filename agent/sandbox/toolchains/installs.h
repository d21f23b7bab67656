/* Chooses one among the user's installs of a toolchain. */
#ifndef NIGHTLOG_SANDBOX_TOOLCHAINS_INSTALLS_H
#define NIGHTLOG_SANDBOX_TOOLCHAINS_INSTALLS_H

#include "sandbox/toolchains/machine.h"

struct install {
    struct path found;   /* The folder that led to it, such as a virtualenv. */
    struct path program; /* Without links, as is the prefix. */
    struct path prefix;
};

struct install_search {
    const char *program;       /* Within a prefix: "bin/node". */
    const char *sign;          /* A pattern that tells a prefix from any folder with a bin/. */
    const char *const *places; /* Patterns, or "PATH". Ends with NULL, as does the next. */
    const char *const *wishes; /* The project's: versions, names or paths, the strongest first. */
};

/* Takes the first install that meets the strongest wish that any meets, or else the first of all,
 * and then sets *unmet if the project asked for another version. False if there is none. */
bool install_choose(struct machine *machine, const struct install_search *search,
                    struct install *out, const char **unmet);

#endif
