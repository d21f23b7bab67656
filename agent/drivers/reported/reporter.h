/* What `record`, `hook` and /evidence share: writing to reported runs, and to no others. */
#ifndef NIGHTLOG_DRIVERS_REPORTED_REPORTER_H
#define NIGHTLOG_DRIVERS_REPORTED_REPORTER_H

#include "record/recorder.h"
#include "rules/secrets.h"

struct reporter { /* One thread at a time. */
    const struct options *options;
    const char *command; /* As the `task` names it. */
    struct destination *destination;
    struct secrets *secrets;
};

/* With `quietly`, as destination_open_quietly(). Borrows both. Close *out in either case. */
MUST_CHECK enum status reporter_open(const struct options *options, const char *command,
                                     bool quietly, struct reporter *out, struct error *err);
void reporter_close(struct reporter *reporter);

/* Opens a reported run, new or not, and waits for its lock. Close it before anything is sent:
 * others are waiting. ST_CONFLICT if the run is sandboxed, sealed, or another log's or key's, and
 * ST_MALFORMED if its spool is damaged. */
MUST_CHECK enum status reporter_lock(const struct reporter *reporter, const char *run,
                                     struct recorder **out, struct error *err);

/* The `task` that begins a reported run, for the caller to add to. */
struct record reporter_task(const struct reporter *reporter);
/* Adds just that, if the run has no commit yet. */
MUST_CHECK enum status reporter_begin(const struct reporter *reporter, struct recorder *recorder,
                                      struct error *err);

struct delivery {
    const char *run;
    /* The run's head, if the caller has spooled all of it just now; else NULL. */
    const struct hash *own_head;
    bool withdrawn; /* Set if the log refused such a run, which is then forgotten. */
};

/* As forward_run(), with ST_CONFLICT whenever the log has given the name to another run. */
MUST_CHECK enum status reporter_deliver(const struct reporter *reporter, struct delivery *delivery,
                                        const struct retry_policy *policy, struct error *err);

#endif
