/* Signing commits of the `admin` run. */
#ifndef NIGHTLOG_COMMANDS_ADMIN_COMMIT_H
#define NIGHTLOG_COMMANDS_ADMIN_COMMIT_H

#include "base/signer.h"
#include "core/admin.h"

struct admin_commit {
    const char *kind;
    struct buffer body;
};

/* A commit whose body is {field: vkey}. The caller frees the body. */
struct admin_commit admin_commit_for_key(const char *kind, const char *field,
                                         const struct public_key *key);

/* Appends the commit that follows *head, or that is the first if `first`, and moves *head to it. */
MUST_CHECK enum status admin_commit_sign(const struct admin_commit *admin, const char *origin,
                                         const struct signer *root, bool first,
                                         struct run_head *head, struct buffer *out,
                                         struct error *err);

#endif
