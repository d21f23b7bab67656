/* A small file that refers to a commit, under a name (spec/records.md). A conversation's has its
 * latest run and seal; an idempotency key's has a hash of the request, and its commit. */
#ifndef NIGHTLOG_DRIVERS_REPORTED_REF_FILE_H
#define NIGHTLOG_DRIVERS_REPORTED_REF_FILE_H

#include "base/files.h"
#include "core/commit.h"

struct ref_file {
    char name[RUN_NAME_MAX_BYTES + 1]; /* Has the form of a run's name. */
    struct hash commit;                /* All zeroes for none. */
};

/* `format` is "conversation" or "idempotency". ST_NEWER: a later version. */
MUST_CHECK enum status ref_file_parse(struct bytes in, const char *format, struct ref_file *out,
                                      struct error *err);
/* ST_NOT_FOUND if there is no such file. */
MUST_CHECK enum status ref_file_load(const char *path, const char *format, struct ref_file *out,
                                     struct error *err);
/* Durably, making the folder if need be. */
MUST_CHECK enum status ref_file_save(const char *path, const char *format,
                                     const struct ref_file *ref, struct error *err);

#endif
