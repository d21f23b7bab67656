/* The cgroups of one running sandbox: one on v2, one for each hierarchy on v1. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_CGROUP_H
#define NIGHTLOG_SANDBOX_LIMITS_CGROUP_H

#include "sandbox/limits/hierarchy.h"
#include "sandbox/sandbox.h"

/* 0 for what is not counted. */
struct cgroup_usage {

    uint64_t peak_memory_bytes;
    uint64_t cpu_ms;
    uint64_t throttled_ms;
};

struct cgroup {
    const struct hierarchy *hierarchy; /* Borrowed. */
    char name[64];
    int folders[CONTROLLER_COUNT]; /* -1 where the controller cannot be had. */
    int versions[CONTROLLER_COUNT];
    bool adopted;
};

/* Tries each controller with these limits, and strikes from the hierarchy those that fail. */
void cgroup_probe(struct hierarchy *hierarchy, const struct sandbox_limits *limits);

/* The memory, CPU and processes that this process's cgroup allows; 0 where it sets no limit. */
struct sandbox_limits cgroup_own_limits(void);

/* Call cgroup_remove() in either case. */
MUST_CHECK enum status cgroup_create(struct cgroup *cgroup, const struct hierarchy *hierarchy,
                                     const struct sandbox_limits *limits, struct error *err);
/* Moves in the calling process, which must have one thread. Safe after fork(). */
MUST_CHECK bool cgroup_enter(const struct cgroup *cgroup);
/* Makes one that was created from an empty hierarchy stand for the cgroups of a container's
 * process. Fails unless they enforce these limits. */
MUST_CHECK enum status cgroup_adopt(struct cgroup *cgroup, pid_t pid,
                                    const struct sandbox_limits *limits, struct error *err);
/* Fails if a controller has been taken from a cgroup that was created, and its limit with it. */
MUST_CHECK enum status cgroup_check(const struct cgroup *cgroup, struct error *err);
/* Adopted cgroups go away with their last process, so read these while the sandbox runs. */
uint64_t cgroup_oom_kills(const struct cgroup *cgroup);
struct cgroup_usage cgroup_usage(const struct cgroup *cgroup);
void cgroup_remove(struct cgroup *cgroup);

#endif
