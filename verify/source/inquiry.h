/* From the command line to a checked run: what `run`, `export` and `show` share. */
#ifndef NIGHTLOG_SOURCE_INQUIRY_H
#define NIGHTLOG_SOURCE_INQUIRY_H

#include "source/check.h"

struct inquiry { /* Starts as {0}. It points into itself, so it must stay where it is. */
    struct location location;
    struct trust trust;
    struct source_query query;
    struct source *source;
    struct run_facts facts;
};

/* Sets the query from a run's name, or "latest". */
MUST_CHECK enum status inquiry_ask_run(struct inquiry *inquiry, const char *run, struct error *err);
/* Loads the trust, opens the source that the options name, and checks what the query asks for. */
MUST_CHECK enum status inquiry_check(struct inquiry *inquiry, const struct options *options,
                                     const struct observer *observer, struct error *err);
void inquiry_free(struct inquiry *inquiry);

#endif
