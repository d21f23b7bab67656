/* Git on the host, confined to an empty repository of our own. It sees nobody's configuration,
 * hooks or filters, and no files but those that the caller puts in its working tree. */
#ifndef NIGHTLOG_WORKSPACE_GIT_H
#define NIGHTLOG_WORKSPACE_GIT_H

#include "base/files.h"
#include "base/process.h"

struct git {
    struct path folder;
    int tree; /* The working tree, empty at first. */
};

/* Its path, or NULL. It looks only where the sandbox finds git too: PATH may lead into a workspace.
 */
const char *git_program(void);
/* ST_USAGE, with the fix, if git is not installed. */
MUST_CHECK enum status git_require(struct error *err);

/* Makes the repository in `folder`, an absolute path, removing whatever was there. `excludes` are
 * ignore patterns, as in info/exclude. Call git_close() only after ST_OK. */
MUST_CHECK enum status git_open(const char *folder, struct bytes excludes, struct git *git,
                                struct error *err);

/* Runs git with the arguments, which end with NULL, and appends its output unless `out` is
 * NULL. ST_CONFLICT, with git's own words, if it exits with 1; ST_IO for other failures. */
MUST_CHECK enum status git_run(const struct git *git, const char *const *arguments,
                               struct bytes input, struct buffer *out, struct error *err);

/* The same outside that confinement: in the given environment, with `options` before the command.
 */
MUST_CHECK enum status git_run_with(const char *const *options, char *const *environment,
                                    const char *const *arguments, struct bytes input,
                                    struct buffer *out, struct error *err);

/* Appends `git config --list -z --show-scope --show-origin` of one file, or with NULL of the user's
 * and the system's files and the environment. It runs in no repository, and follows no include. */
MUST_CHECK enum status git_list_config(const char *file, struct buffer *out, struct error *err);

/* Puts a new regular file in the working tree, with the folders above it. */
MUST_CHECK enum status git_put(const struct git *git, const char *path, struct bytes content,
                               struct error *err);

/* Replaces the user's attributes, which are empty at first, or else info/attributes, which at first
 * turn every conversion off. No filter can run, as none has a command. */
MUST_CHECK enum status git_put_attributes(const struct git *git, bool of_user, struct bytes content,
                                          struct error *err);

void git_close(struct git *git); /* Removes the folder. */

#endif
