/* Finds the user's compilers, interpreters and package caches, and says what a sandbox must show
 * for them to work. Each is described by a file in builtin/; see docs/toolchains.md.
 *
 * Installs are found from the environment and from well-known places. A project's files only choose
 * among them. No program is started, and no tree is walked. */
#ifndef NIGHTLOG_SANDBOX_TOOLCHAINS_H
#define NIGHTLOG_SANDBOX_TOOLCHAINS_H

#include "sandbox/extras.h"

struct toolchain_search {
    const char *project; /* The folder that steps get a copy of, or NULL. */
    bool online;       /* Some host is allowed, so the tools are not put in their offline modes. */
    bool project_only; /* Fill only `kinds` and `check`, as when the toolchains are an image's. */
};

struct toolchains { /* Starts as {0}. */
    /* One item in each of these three for every toolchain that was found. */
    struct strings names;  /* "Go" */
    struct strings places; /* "/usr/local/go" */
    struct strings proofs; /* "go version": a shell command that succeeds in a step if it works. */

    struct strings kinds;    /* The names of those that the project uses, found or not. */
    struct buffer check;     /* A shell command that probably runs its tests. May be empty. */
    struct strings warnings; /* Such as a version that the project asks for and the user lacks. */
};

/* Adds to `extras`, and to `hidden` the credential files that lie within what a sandbox shows. Both
 * may be NULL. Free *out in either case. */
MUST_CHECK enum status toolchains_find(const struct toolchain_search *search,
                                       struct toolchains *out, struct extras *extras,
                                       struct strings *hidden, struct error *err);
void toolchains_free(struct toolchains *toolchains);

#endif
