/* The default log, kept in the agent's home and served on demand by a private nightlog-logd. */
#ifndef NIGHTLOG_BASE_EMBEDDED_H
#define NIGHTLOG_BASE_EMBEDDED_H

#include "base/files.h"

/* Under the home. */
#define EMBEDDED_FOLDER "log"
#define EMBEDDED_POLICY "log/policy"
#define EMBEDDED_ROOT_KEY "log.root-key"
#define EMBEDDED_READ_TOKEN "log.read-token"
#define EMBEDDED_AGENT_KEY "agent.key"

/* Makes the home, the keys and the log, with the agent's key granted, unless the log is there.
 * Any number of processes may call this at once; *created is true for one of them. */
MUST_CHECK enum status embedded_create(const char *home, bool *created, struct error *err);

/* Replaces `url` with that of the running daemon, starting one if need be. Cheap enough to call
 * before every request, and that is needed: the daemon exits when idle, and another program may
 * then get its port. The daemon is no child of the caller. */
MUST_CHECK enum status embedded_locate(const char *home, struct buffer *url, struct error *err);

#endif
