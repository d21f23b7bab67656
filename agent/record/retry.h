/* Waiting for a log that is down: for how long, at what intervals, and what the user is told. */
#ifndef NIGHTLOG_RECORD_RETRY_H
#define NIGHTLOG_RECORD_RETRY_H

#include <stdbool.h>
#include <stdint.h>

#define RETRY_FOREVER UINT64_MAX
#define RETRY_POLL_MS 25

struct retry_policy { /* How long to keep trying a log that is down, before ST_UNAVAILABLE. */
    uint64_t ms;
    bool silent;           /* Do not say that it is waiting. */
    bool (*give_up)(void); /* Optional. Asked several times a second. */
};

struct retry { /* One wait. Set the policy, and any hooks; retry_begin() sets the rest. */
    const struct retry_policy *policy;
    bool (*stopped)(void *context);                      /* Like give_up. */
    void (*on_outage)(void *context, const char *cause); /* Called again and again during one. */
    void *context;

    uint64_t began_ms;
    uint64_t said_ms; /* 0: nothing was said yet. */
    uint64_t pause_ms;
};

void retry_begin(struct retry *retry);
bool retry_is_over(const struct retry *retry);
/* Says "waiting for the log", the first time and then every ten minutes. */
void retry_announce(struct retry *retry, const char *cause);
/* After a failed attempt: sleeps, longer each time. False if the wait is over. */
bool retry_pause(struct retry *retry, const char *cause);
/* For log_client_set_cancel(), with a struct retry as the context. */
bool retry_during_request(void *retry);
/* Says "the log is back", if it was said to be away. */
void retry_succeeded(const struct retry *retry);

#endif
