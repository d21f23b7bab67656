/* Reads the git settings that lie outside a project, following the includes that apply to it. */
#ifndef NIGHTLOG_WORKSPACE_GIT_CONFIG_H
#define NIGHTLOG_WORKSPACE_GIT_CONFIG_H

#include "base/files.h"

enum git_scope {
    GIT_SCOPE_SYSTEM,
    GIT_SCOPE_GLOBAL,
    GIT_SCOPE_COMMAND
};

struct git_setting {
    struct git_setting *next;
    enum git_scope scope;
    bool in_project; /* Its file lies in the project, as that of a repository of dotfiles does. */
    char *key;       /* In lower case, but for a subsection. */
    char *value;
};

struct git_config {               /* Starts as {0}. */
    struct git_setting *settings; /* In the order that git reads them. */
    struct path project;
};

/* What cannot be read is passed over, with a line in *problems. Free *out in either case. */
MUST_CHECK enum status git_config_load(const char *project, struct git_config *out,
                                       struct strings *problems, struct error *err);
void git_config_free(struct git_config *config);

/* The one that is in force, or NULL. */
const struct git_setting *git_config_find(const struct git_config *config, const char *key);
/* Works out a leading ~ or ~user. One that is unknown stays. */
struct path git_config_expand(const char *path);

/* Whether the absolute `path` leads to a regular file, *real, that may be read. If the project has
 * chosen it, through a setting or a link on the way, it must lie in the project; if it does not,
 * that is added to *problems. */
bool git_config_may_read(const struct git_config *config, const char *path, bool chosen_by_project,
                         struct path *real, struct strings *problems);

/* Matches as the conditions of includeIf do: only "**" crosses a slash. */
bool git_config_match(const char *pattern, const char *text, bool ignore_case);

#endif
