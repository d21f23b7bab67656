/* The small files in which a conversation and an idempotency key are remembered (spec/records.md).
 */
#ifndef NIGHTLOG_DRIVERS_REPORTED_MEMO_H
#define NIGHTLOG_DRIVERS_REPORTED_MEMO_H

#include "base/files.h"
#include "core/commit.h"

struct memo {
    char word[RUN_NAME_MAX_BYTES + 1]; /* Has the form of a run's name. */
    struct hash commit;                /* All zeroes for none. */
};

/* `format` is "conversation" or "idempotency". ST_NEWER: a later version. */
MUST_CHECK enum status memo_parse(struct bytes in, const char *format, struct memo *out,
                                  struct error *err);
/* ST_NOT_FOUND if there is no such file. */
MUST_CHECK enum status memo_load(const char *path, const char *format, struct memo *out,
                                 struct error *err);
/* Durably, making the folder if need be. */
MUST_CHECK enum status memo_save(const char *path, const char *format, const struct memo *memo,
                                 struct error *err);

#endif
