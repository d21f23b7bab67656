/* Copies the log of a data folder into a bucket. */
#ifndef NIGHTLOG_BUCKET_UPLOAD_H
#define NIGHTLOG_BUCKET_UPLOAD_H

#include "bucket/head.h"
#include "bucket/s3.h"
#include "log/log.h"

/* Checks and stores every commit and blob of a log that is resumed and at rest, and its policy.
 * *out is the head that would name them; until it is stored they mean nothing. Free it in either
 * case. */
MUST_CHECK enum status upload_log(struct s3 *s3, struct log *log, const struct log_config *config,
                                  struct head *out, struct error *err);

#endif
