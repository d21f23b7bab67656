/* Saves a run's patch and clears its workspace, in the run's own process or in a later one. */
#ifndef NIGHTLOG_RUN_CLOSING_H
#define NIGHTLOG_RUN_CLOSING_H

#include "record/recorder.h"
#include "rules/secrets.h"
#include "workspace/tree.h"

struct saved_patch {
    uint64_t files;
    bool needs_force; /* It is withheld, and may add a secret to the project. */
};

/* Adds the `patch` commits, if the run has a workspace and it changed. With `unknown_secrets`, the
 * steps had secrets that cannot be looked for, so the patch stays local. On a disk that something
 * else has filled, it waits for room. A failure is for the seal's reason: the patch lacks changes
 * that did not fit, or there is none and the copy is moved aside for the user. `listing` is as for
 * patch_make(). */
MUST_CHECK enum status closing_add_patch(struct recorder *recorder, struct secrets *secrets,
                                         bool unknown_secrets, struct tree *listing,
                                         struct saved_patch *out, struct error *err);

/* Comes first in a later process. Fails as above if a power cut may have damaged the copy. */
MUST_CHECK enum status closing_check_copy(const char *run_folder, struct error *err);

/* For a sealed run: makes the spool durable, and only then removes the workspace. */
MUST_CHECK enum status closing_clear(struct recorder *recorder, struct error *err);

/* The file `cause` in a run's folder tells whichever process seals the run why its own died. */
void closing_note_cause(const char *run_folder, const char *cause);
/* Appends the cause. False if none was noted. */
bool closing_read_cause(const char *run_folder, struct buffer *out);
void closing_forget_cause(const char *run_folder);

#endif
