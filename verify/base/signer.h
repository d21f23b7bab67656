/* Private keys, and all that is made with them. */
#ifndef NIGHTLOG_BASE_SIGNER_H
#define NIGHTLOG_BASE_SIGNER_H

#include "core/checkpoint.h"
#include "core/commit.h"

struct signer; /* A private key, in guarded memory. Thread-safe. */

/* A NULL seed makes a new key. The caller owns *out, which is NULL on failure. */
MUST_CHECK enum status signer_create(struct bytes name, const uint8_t *seed, struct signer **out,
                                     struct error *err);
/* A copy of the key under another name. */
MUST_CHECK enum status signer_rename(const struct signer *signer, struct bytes name,
                                     struct signer **out, struct error *err);
/* From, and to, "PRIVATE+KEY+name+id+base64", with no line end. */
MUST_CHECK enum status signer_parse(struct bytes in, struct signer **out, struct error *err);
void signer_encode(const struct signer *signer, struct buffer *out);

const struct public_key *signer_public(const struct signer *signer); /* Of type KEY_ED25519. */
void signer_sign(const struct signer *signer, struct bytes message, uint8_t out[SIGNATURE_BYTES]);
void signer_free(struct signer *signer); /* Accepts NULL. */

/* buffer_free() for one that has held a secret. */
void secret_buffer_free(struct buffer *buf);

#endif
