/* The files that a step has no honest reason to read. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_CREDENTIALS_H
#define NIGHTLOG_SANDBOX_OBSERVE_CREDENTIALS_H

#include "sandbox/settings.h"

/* What kind of secret this absolute path would hold, for people; NULL for none. */
const char *credential_kind(const struct settings *settings, const char *path);
/* Whether the path would hold a secret, or is a folder on the way to a known place for one. */
bool credential_is_near(const struct settings *settings, const char *path);
/* The same for the well-known places alone, without the agent's own files. */
bool credential_is_near_known(const struct settings *settings, const char *path);
/* False if no path in a scratch folder that ends with this name is near a secret. */
bool credential_has_part(const struct settings *settings, const char *name);
/* Adds the well-known places for credentials in this home folder. */
void credentials_list(const char *home, struct strings *out);

#endif
