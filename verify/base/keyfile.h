/* Private keys, tokens and policies on disk. */
#ifndef NIGHTLOG_BASE_KEYFILE_H
#define NIGHTLOG_BASE_KEYFILE_H

#include "base/io.h"
#include "base/signer.h"
#include "core/policy.h"

/* Refuses a file that others can read. The caller owns *out, which is NULL on failure. */
MUST_CHECK enum status keyfile_load(const char *path, struct signer **out, struct error *err);
/* Also takes unencrypted OpenSSH and PKCS#8 Ed25519 keys. The result is called `name`. */
MUST_CHECK enum status keyfile_import(const char *path, const char *name, struct signer **out,
                                      struct error *err);
/* Mode 0600. Never overwrites: ST_CONFLICT. */
MUST_CHECK enum status keyfile_save(const struct io *io, const char *path,
                                    const struct signer *signer, struct error *err);

struct token {
    char text[513];
};

/* One line of 8 to 512 printable ASCII characters with no space. */
MUST_CHECK enum status token_load(const char *path, struct token *out, struct error *err);
/* First makes the file, with a random token and mode 0600, if it is not there. */
MUST_CHECK enum status token_load_or_create(const char *path, struct token *out, struct error *err);

MUST_CHECK enum status policy_load(const char *path, struct policy **out, struct error *err);

#endif
