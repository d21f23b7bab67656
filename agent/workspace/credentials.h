/* Takes credentials out of the text files of a git folder. */
#ifndef NIGHTLOG_WORKSPACE_CREDENTIALS_H
#define NIGHTLOG_WORKSPACE_CREDENTIALS_H

#include "core/buffer.h"

/* Appends a git configuration without the user and password of its URLs, the settings of its
 * [credential] sections, extra HTTP headers, and every setting named like a password, token or
 * secret. */
void credentials_scrub_config(struct bytes text, struct buffer *out);

#endif
