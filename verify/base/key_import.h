/* Private keys that other programs made. */
#ifndef NIGHTLOG_BASE_KEY_IMPORT_H
#define NIGHTLOG_BASE_KEY_IMPORT_H

#include "base/signer.h"
#include "core/key.h"

/* Whether the text is meant as a PEM or OpenSSH key, of any kind. */
bool key_is_foreign(struct bytes text);

/* Reads an unencrypted OpenSSH or PKCS#8 Ed25519 key, and calls it `name`. For any other kind the
 * message says what it is. The caller owns *out, which is NULL on failure. */
MUST_CHECK enum status key_import(struct bytes text, struct bytes name, struct signer **out,
                                  struct error *err);

#endif
