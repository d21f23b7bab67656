/* Looks through the host's folders for what a path alone does not keep from a step. */
#ifndef NIGHTLOG_SANDBOX_SURVEY_H
#define NIGHTLOG_SANDBOX_SURVEY_H

#include "base/strings.h"

/* Adds the files that have further hard links, down to the depth of a log's segments in the
 * agent's home. Once they are hidden by name, their other names can be found. */
void survey_linked_files(const char *folder, struct strings *out);

/* Adds to `channels` the sockets and pipes in a mount, which being read-only does not close, and to
 * `hidden` the other names that hard links and bind mounts give to what is already there.
 * Returns whether anything in it is named .ssh. */
bool survey_mount(const char *source, struct strings *hidden, struct strings *channels);

#endif
