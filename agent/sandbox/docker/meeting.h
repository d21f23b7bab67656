/* How the supervisor gets hold of a container's first process, which is no child of ours. */
#ifndef NIGHTLOG_SANDBOX_DOCKER_MEETING_H
#define NIGHTLOG_SANDBOX_DOCKER_MEETING_H

#include "sandbox/settings.h"
#include "sandbox/spawn.h"

/* Listens at path, in a folder that is ours alone. Close *fd in either case, unless it is -1. */
MUST_CHECK enum status meeting_open(const char *path, int *fd, struct error *err);

/* Waits until the process connects, the engine's client exits, or fd is shut down. In the first
 * case fd becomes the connection, and the command's streams are sent over it. */
void meeting_await(int fd, pid_t client, const struct command *command);

/* Takes nothing on the engine's word: looks at the process's user, privileges, mounts and limits,
 * and adopts its cgroups. */
MUST_CHECK enum status meeting_check(pid_t init, const struct settings *settings,
                                     struct cgroup *cgroup, struct error *err);

#endif
