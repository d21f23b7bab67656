/* One line of `record`, or one request to /evidence, as a commit of kind `reported`. No I/O. */
#ifndef NIGHTLOG_DRIVERS_REPORTED_LINE_H
#define NIGHTLOG_DRIVERS_REPORTED_LINE_H

#include "drivers/reported/masked_json.h"
#include "record/recorder.h"
#include "rules/secrets.h"

#define LINE_MAX_BYTES (24U << 20)
#define LINE_TEXT_MAX_BYTES 256 /* Longer text does not go into a body. */

struct line {
    struct masked_json json;
    struct record record; /* For recorder_add(). Its blobs are views into `json`. */
};

/* ST_MALFORMED and ST_TOO_BIG blame the line. Keeps no pointer into `text`. Free *out in either
 * case. */
MUST_CHECK enum status line_parse(struct bytes text, struct secrets *secrets, struct line *out,
                                  struct error *err);
void line_free(struct line *line);

/* Whether a reported commit may have this as its inner kind. */
bool line_kind_valid(struct bytes kind);

#endif
