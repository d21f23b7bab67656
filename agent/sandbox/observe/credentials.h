/* The files that a step has no honest reason to read. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_CREDENTIALS_H
#define NIGHTLOG_SANDBOX_OBSERVE_CREDENTIALS_H

#include "sandbox/settings.h"

/* What kind of secret this absolute path would hold, for people; NULL for none. */
const char *credential_kind(const struct settings *settings, const char *path);
/* Adds the well-known places for credentials in this home folder. */
void credentials_list(const char *home, struct strings *out);

#endif
