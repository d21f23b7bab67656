/* The rules that a commit must meet to enter the log. The daemon and the verifier share them. */
#ifndef NIGHTLOG_CORE_ADMISSION_H
#define NIGHTLOG_CORE_ADMISSION_H

#include "core/admin.h"

struct admission {
    struct bytes origin;
    struct admin *admin;
    /* Whether an earlier commit of the log has this ID: ST_OK, ST_NOT_FOUND or a failure. Asked
     * about every parent but the run's own previous commit. NULL leaves that rule unchecked. */
    enum status (*find_commit)(void *context, const struct hash *id, struct error *err);
    void *context;
};

/* Applies every rule but the signature's, which commit_verify() checks on any thread.
 *
 * `head` is the last commit of the commit's run, or NULL if it has none; it is ignored for `admin`,
 * whose commits are also applied to rules->admin. A writer's commit is judged by the grants in
 * force at `index`, so the admin chain may be replayed ahead of it.
 *
 * ST_DENIED: the origin or the key. ST_CONFLICT: not the run's next commit. ST_MALFORMED: the rest.
 */
MUST_CHECK enum status admission_admit(const struct admission *rules, const struct commit *commit,
                                       uint64_t index, const struct run_head *head,
                                       struct error *err);

/* The head of the run once this commit is in. */
struct run_head admission_head_after(const struct commit *commit);

#endif
