/* Finds the settings that `init` saved for a folder, and adds them to a command's options.
 *
 * They are in the agent's home, under a name made from the folder's real path. Nothing in a project
 * can change them, or claim those of another. */
#ifndef NIGHTLOG_RUN_PROJECT_H
#define NIGHTLOG_RUN_PROJECT_H

#include "base/files.h"
#include "base/options.h"
#include "run/project_file.h"

/* All that a command needs: `.syntax.complete = project_complete`, with run_options among its
 * lists. The project is that of --workspace. Without one it is that of the working folder, and if
 * there is such a project, its top becomes the workspace. */
MUST_CHECK enum status project_complete(struct options *options, struct error *err);

/* One line on stderr: whose settings are in use; or, for a workspace or a repository with none,
 * that `init` exists. */
void project_announce(const struct options *options);

struct project { /* Starts as {0}. */
    bool found;
    struct path folder; /* What `init` was given. */
    struct path top;    /* The same, or its counterpart in the linked worktree that was searched. */
    struct path path;   /* Of the settings. */
    struct buffer text;
    struct project_file file;
};

struct path project_path(const char *home, const char *real_folder);

/* Looks for the nearest project that is or holds `start`, also by way of the repository whose
 * linked worktree holds it. Reads no settings. `home` may be NULL. */
void project_locate(const char *home, const char *start, struct project *out);
/* Parses project->text. ST_USAGE names the file and the line. */
MUST_CHECK enum status project_parse(struct project *project, struct error *err);
/* Locates, reads and parses. ST_OK if none is found. Free *out in either case. */
MUST_CHECK enum status project_find(const char *home, const char *start, struct project *out,
                                    struct error *err);
void project_free(struct project *project);

enum project_rank {
    PROJECT_BELOW_CALLER,  /* Flags and the environment win, and --unset leaves a setting out. */
    PROJECT_UNDER_CEILING, /* For `serve`: of two limits, the lower wins. */
    PROJECT_ABOVE_FLAGS,   /* For `init`, whose flags are part of the settings by now. */
};

MUST_CHECK enum status project_apply(const struct project *project, enum project_rank rank,
                                     struct options *options, struct error *err);

/* ST_USAGE unless each --unset names a setting. */
MUST_CHECK enum status project_check_unset(const struct options *options, struct error *err);

#endif
