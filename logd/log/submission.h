/* One append request, on its way through the log. */
#ifndef NIGHTLOG_LOG_SUBMISSION_H
#define NIGHTLOG_LOG_SUBMISSION_H

#include "base/append.h"
#include "core/admin.h"

struct submission { /* Starts as {0}. */
    struct submission *next;
    void (*finish)(struct submission *submission); /* For the sequencer to call. */
    void *context;

    /* Set by log_prepare(). */
    struct append request;
    size_t request_bytes;
    struct buffer frames;
    struct table frame_spans; /* Blob hash => struct frame_span. */

    /* The outcome. */
    struct error error; /* ST_OK, and then there is a receipt. */
    uint64_t last_index;
    struct buffer receipt;
    bool has_head; /* After ST_CONFLICT, the head of the run, if it has one. */
    struct run_head head;
};

struct frame_span {
    size_t offset;
    size_t length;
};

void log_submission_free(struct submission *submission);

#endif
