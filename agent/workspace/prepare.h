/* A fresh copy while it is made ready, before any step has run in it. */
#ifndef NIGHTLOG_WORKSPACE_PREPARE_H
#define NIGHTLOG_WORKSPACE_PREPARE_H

#include "base/json_text.h"
#include "workspace/patch.h"
#include "workspace/snapshot.h"

struct copy_git {         /* What the survey printed about the top repository. */
    struct buffer answer; /* The rest point into it. scripts/survey.sh describes them. */
    struct bytes settings, user_attributes, info_attributes, index, head;
};

struct copy {
    const struct patch_config *config;
    struct patch_start *start;
    int root;
    struct tree *tree;           /* Its files, with an entry for each .git but none inside one. */
    struct snapshot *snapshot;   /* It holds that tree. */
    struct buffer user_excludes; /* The content of core.excludesFile, as a step finds it. */
    json_t *left_out;            /* An array of {path, reason}. */
    struct copy_git git;
};

/* worktree.c: if .git is a file that names a git folder elsewhere, which in turn names the source,
 * replaces it with a repository of the copy's own. Its entry in the tree stays. */
MUST_CHECK enum status copy_import_history(struct copy *copy, struct error *err);

/* repository.c: runs a shell script in a sandbox, in the copy. Its arguments start at $1. */
MUST_CHECK enum status copy_run_script(const struct copy *copy, const char *script,
                                       const struct strings *arguments,
                                       struct process_result *answer, struct error *err);
/* repository.c: makes each repository in the copy ready for git in a step. Sets start->head, what
 * was committed and may be an origin, the ignore settings, and `tracked` on the files that any of
 * them has in its index.
 */
MUST_CHECK enum status copy_survey(struct copy *copy, struct error *err);
/* repository.c: sets start->base and start->change. */
MUST_CHECK enum status copy_read_change(struct copy *copy, struct error *err);

/* repository.c: runs scripts/blobs.sh. The next takes a blob off the front of its answer. */
MUST_CHECK enum status copy_read_blobs(const struct copy *copy, const struct strings *arguments,
                                       struct process_result *answer, struct error *err);
MUST_CHECK bool copy_take_content(struct bytes *answer, struct bytes *id, struct bytes *content);
/* repository.c: reads a line of HEAD's tree, and leaves its path. False if it is no blob. */
MUST_CHECK bool copy_take_blob(struct bytes *line, struct bytes *id, uint64_t *size);

/* index.c: saves what git_state.h describes. Call it once the ignored files are marked. */
MUST_CHECK enum status copy_save_git_state(const struct copy *copy, struct error *err);

/* leave_out.c: removes untracked .env files and git's credentials, and lists them. */
MUST_CHECK enum status copy_leave_out(struct copy *copy, struct error *err);

/* relocate.c: sees that installed dependencies work in the sandbox, or notes why they will not.
 * Tracked files are left alone, and those that it changes are marked as ignored. */
MUST_CHECK enum status copy_relocate(struct copy *copy, struct error *err);

/* instructions.c: sets start->instructions. With a base, call it after copy_read_change(). */
MUST_CHECK enum status copy_read_instructions(struct copy *copy, struct error *err);

/* links.c: notes the links that lead out of the copy and will not resolve in the sandbox. */
MUST_CHECK enum status copy_name_links(struct copy *copy, struct error *err);

/* Adds a line to start->notes. */
void copy_note(struct copy *copy, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
