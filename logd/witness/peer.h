/* The log's client of one witness. One thread at a time. */
#ifndef NIGHTLOG_WITNESS_PEER_H
#define NIGHTLOG_WITNESS_PEER_H

#include "base/http.h"
#include "core/policy.h"
#include "log/log.h"

struct peer { /* The caller sets the first six, and zeroes the rest. */
    struct log *log;
    const struct log_config *config;
    const struct policy_witness *witness; /* With a URL. */
    struct http *http;                    /* peer_close() closes it. */
    bool (*cancelled)(void *context);
    void *context;

    uint64_t old_size; /* What it last cosigned, as far as we know. */
    struct http_reply reply;
};

/* Asks for the newest checkpoint that it has of our log. True if that shows a rollback. */
bool peer_shows_rollback(struct peer *peer, uint64_t timeout_ms);

/* Replaces `line` with its verified cosignature of our checkpoint. ST_CONFLICT: it claims to know
 * a tree that ours does not contain. */
MUST_CHECK enum status peer_cosign(struct peer *peer, struct bytes note, struct buffer *line,
                                   struct error *err);
void peer_close(struct peer *peer);

#endif
