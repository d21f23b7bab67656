/* Finds the cgroups under which this process may make its own. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_HIERARCHY_H
#define NIGHTLOG_SANDBOX_LIMITS_HIERARCHY_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_CPUACCT, /* On v2, every cgroup counts CPU time. */
    CONTROLLER_COUNT,
};

struct hierarchy {
    struct {
        int version; /* 1 or 2; 0 if the controller cannot be had. */
        char folder[PATH_MAX];
    } parents[CONTROLLER_COUNT];
};

/* Changes nothing, and does not check that a cgroup can really be made. */
void hierarchy_find(struct hierarchy *out);

/* The cgroups that another process is in, rather than parents for new ones. */
void hierarchy_of_process(pid_t pid, struct hierarchy *out);

/* As hierarchy_find(), but first tries to get the controllers on v2. There a cgroup cannot have
 * both processes and limited children, so this moves the calling process into a leaf, for good. If
 * its cgroup is shared or not its own, it asks systemd for a scope, which systemd removes when it
 * is empty. */
void hierarchy_acquire(struct hierarchy *out);

#endif
