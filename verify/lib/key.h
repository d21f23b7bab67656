/* Ed25519 keys, and their text forms in c2sp.org/signed-note. Call sodium_init() first. */
#ifndef NIGHTLOG_LIB_KEY_H
#define NIGHTLOG_LIB_KEY_H

#include "lib/buffer.h"

#define KEY_BYTES 32
#define KEY_NAME_MAX_BYTES 255
#define SIGNATURE_BYTES 64

enum key_type {
    KEY_ED25519 = 0x01,  /* Signs checkpoints and commits. */
    KEY_COSIGNER = 0x04, /* A witness: c2sp.org/tlog-cosignature. */
};

struct public_key {
    char name[KEY_NAME_MAX_BYTES + 1];
    enum key_type type;
    uint32_t id;
    uint8_t bytes[KEY_BYTES];
};

struct vkey_text {
    char text[KEY_NAME_MAX_BYTES + 56];
};

/* What signed-note allows, for the keys of others: UTF-8 with no space, C0 control or '+'. */
bool key_name_well_formed(struct bytes name);
/* What spec/formats.md allows: besides that, at most 255 bytes and no control of any kind. */
bool key_name_valid(struct bytes name);
/* Checks the name and works out the ID. */
MUST_CHECK enum status public_key_make(struct bytes name, enum key_type type,
                                       const uint8_t bytes[KEY_BYTES], struct public_key *out,
                                       struct error *err);
/* Refuses a key of any other type. No message quotes the input, which may be a private key. */
MUST_CHECK enum status vkey_parse(struct bytes in, enum key_type type, struct public_key *out,
                                  struct error *err);
struct vkey_text vkey_text(const struct public_key *key);

bool signature_valid(const uint8_t key[KEY_BYTES], struct bytes message, struct bytes signature);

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
