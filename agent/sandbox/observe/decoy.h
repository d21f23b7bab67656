/* The decoy: a FUSE file system that lies wherever a step could look for a secret, so that opens
 * which only read need not stop for the tracer.
 *
 * It holds empty folders, empty files and links, in these parts:
 *
 *     DECOY_ROOT                 the sandbox's "/", in which bubblewrap makes its mount points
 *     "home", "tmp"              the lower layers of overlays on HOME and /tmp
 *     DECOY_FILE, DECOY_FOLDER   covers, which nobody can open
 *
 * The kernel may remember that a harmless name is absent, but must ask each time about one that is
 * a secret or leads to one. The decoy judges nothing. It refuses, and first sends the caller a
 * SIGSTOP. The caller so stops for the tracer as its call returns, and reads.h takes over. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_DECOY_H
#define NIGHTLOG_SANDBOX_OBSERVE_DECOY_H

#include "sandbox/settings.h"

#include <errno.h>

#define DECOY_ROOT "root"
#define DECOY_FILE "file"
#define DECOY_FOLDER "folder"
/* Stands for ENOENT, which an overlay would remember. The tracer puts ENOENT in its place. */
#define DECOY_ABSENT ENOTDIR

struct decoy; /* Has a thread of its own, which waits for nothing but requests. */

/* Borrows the settings. The caller owns *out, and *mounter_fd, to which whoever mounts the decoy
 * sends its descriptor of /dev/fuse. Should the decoy fail, it shuts down the socket `control_fd`,
 * which ends the sandbox. */
MUST_CHECK enum status decoy_start(const struct settings *settings, int control_fd,
                                   struct decoy **out, int *mounter_fd, struct error *err);
/* From now on, it stops the threads that the calling thread traces. */
void decoy_arm(struct decoy *decoy);
/* From now on, it stops nobody, and what is absent can be made. */
void decoy_disarm(struct decoy *decoy);
bool decoy_is_disarmed(const struct decoy *decoy); /* False for NULL. */
/* Whether it has stopped this thread since that was last asked. */
bool decoy_take_caller(struct decoy *decoy, pid_t tid);
void decoy_stop(struct decoy *decoy); /* Accepts NULL. */

#endif
