/* Reads the raw objects of a git repository that is not trusted.
 *
 * The `git` program only finds them. It gets none of the caller's variables or settings, may reach
 * no remote, and is asked nothing that runs a hook, a filter or a driver. Each object that it gives
 * is checked against its name. */
#ifndef NIGHTLOG_SOURCE_GIT_REPOSITORY_H
#define NIGHTLOG_SOURCE_GIT_REPOSITORY_H

#include "source/git_object.h"

struct git_repository; /* Not thread-safe. */

/* Borrows `program`, such as "git", and `folder`, which may be anywhere in a repository. The caller
 * closes *out, also on failure.
 */
MUST_CHECK enum status git_repository_open(const char *program, const char *folder,
                                           struct git_repository **out, struct error *err);
void git_repository_close(struct git_repository *repository); /* Accepts NULL. */

struct git_limits {
    uint64_t object_bytes; /* That git_read() takes. 512 MiB by default. */
    unsigned
        cpu_seconds; /* Then git is killed, and the next read starts another. 0 for no limit. */
};

void git_repository_limit(struct git_repository *repository, struct git_limits limits);

size_t git_id_bytes(const struct git_repository *repository);

/* Finds the commit that a user's word stands for, such as "main~2". ST_USAGE if there is none, or
 * if several refs have that name. */
MUST_CHECK enum status git_resolve(struct git_repository *repository, const char *revision,
                                   struct git_id *out, struct error *err);
/* Finds what a ref, given by its full name, points to. ST_NOT_FOUND if there is no such ref. */
MUST_CHECK enum status git_find_ref(struct git_repository *repository, const char *ref,
                                    struct git_id *out, struct error *err);

/* For both: ST_UNAVAILABLE if the repository lacks the object, ST_MALFORMED if it has another type.
 */

/* Replaces what *out holds. `type` is "commit", "tree" or "blob". */
MUST_CHECK enum status git_read(struct git_repository *repository, const struct git_id *id,
                                const char *type, struct buffer *out, struct error *err);
/* The SHA-256 of a blob's content, which may be of any size. */
MUST_CHECK enum status git_hash_blob(struct git_repository *repository, const struct git_id *id,
                                     struct hash *out, struct error *err);

#endif
