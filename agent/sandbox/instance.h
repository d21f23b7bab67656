/* A sandbox while it runs: its namespaces or container, its cgroups, and the threads that trace and
 * watch it. Under the strict profile there is one for each step, and under dev one for the run. */
#ifndef NIGHTLOG_SANDBOX_INSTANCE_H
#define NIGHTLOG_SANDBOX_INSTANCE_H

#include "core/hash.h"
#include "sandbox/backend.h"
#include "sandbox/monitor.h"

/* What every instance of a run is made from. */
struct instance_config {
    struct settings settings;
    const struct backend *backend;
    void *backend_state;
    struct hierarchy hierarchy; /* Empty if an engine makes the cgroups. */
    struct buffer filter;
    /* With a decoy: the filter to add once that is disarmed, and whether one has been. */
    struct buffer read_filter;
    bool decoy_disarmed;
    struct disk_account disk;
    struct growth growth;
};

struct instance {
    struct instance_config *config;
    struct strings files;     /* The paths of those that its first step brought. */
    struct hash secrets_hash; /* view_secrets_hash(), as it began. */
    struct command command;
    struct buffer setup;
    struct cgroup cgroup;
    struct scratch scratch;
    struct meter meter;
    struct proxy *proxy;
    struct decoy *decoy; /* Or NULL. */
    bool has_read_filter;
    struct tracer *tracer;
    struct monitor *monitor;
    int control_fd;
    int messages_fd;    /* A file with what the back end and process 1 have printed. */
    int changed_fds[2]; /* For the thread that executes steps, and for the monitor. */
};

/* Starts one that has the step's files. Borrows the config. The caller stops *out in either case.
 * ST_OK with *cancelled set: the step's cancel_fd became readable first. */
MUST_CHECK enum status instance_start(struct instance_config *config,
                                      const struct sandbox_step *step, struct instance **out,
                                      bool *cancelled, struct error *err);

/* Has process 1 start the step's command, with these as its descriptors 0 to 2. */
MUST_CHECK enum status instance_send(struct instance *instance, const struct sandbox_step *step,
                                     bool stops_at_reads, const int streams[STREAM_COUNT],
                                     struct error *err);

/* For one that ended before it started a step: why, and the fix if one is known. */
MUST_CHECK enum status instance_explain(struct instance *instance, struct error *err);

void instance_stop(struct instance *instance); /* Returns once all is gone. Accepts NULL. */

#endif
