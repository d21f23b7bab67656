/* How the supervisor gets hold of a container's first process, which is no child of ours. */
#ifndef NIGHTLOG_SANDBOX_DOCKER_HANDSHAKE_H
#define NIGHTLOG_SANDBOX_DOCKER_HANDSHAKE_H

#include "sandbox/limits/cgroup.h"
#include "sandbox/settings.h"

/* Listens at path, in a folder that is ours alone. Close *fd in either case, unless it is -1. */
MUST_CHECK enum status handshake_listen(const char *path, int *fd, struct error *err);

/* Waits until the process connects, the engine's client exits, or fd is shut down. In the first
 * case fd becomes the connection. */
void handshake_accept(int fd, pid_t client);

/* Takes nothing on the engine's word: looks at the process's user, privileges, mounts and limits,
 * and adopts its cgroups. */
MUST_CHECK enum status handshake_check(pid_t init, const struct settings *settings,
                                       struct cgroup *cgroup, struct error *err);

#endif
