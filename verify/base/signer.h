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

/* Each appends one signature line over `text`, which must not point into `out`. */
void note_sign(struct bytes text, const struct signer *signer, struct buffer *out);
void note_cosign(struct bytes text, const struct signer *signer, uint64_t time_s,
                 struct buffer *out);
/* The KEY_COSIGNER form of the signer's key, which checks what note_cosign() writes. */
struct public_key note_cosigner_key(const struct signer *signer);

/* Appends the whole note, signed by each signer. The first one's name is the origin. */
void checkpoint_sign(const struct tree_head *tree, const struct signer *const *signers,
                     size_t signer_count, struct buffer *out);

/* Appends a fresh salt and the content to `out`, and sets the hash and length of *ref. */
MUST_CHECK enum status blob_make(struct bytes content, struct buffer *out, struct blob_ref *ref,
                                 struct error *err);

struct commit_draft {
    struct bytes origin;
    struct bytes run;
    struct bytes kind;
    uint64_t seq;
    uint64_t time_ms;
    const struct hash *parents;
    size_t parent_count;
    struct bytes body;            /* From fields_finish(). Empty stands for the empty map. */
    const struct blob_ref *blobs; /* In any order. */
    size_t blob_count;
};

/* Appends the entry and sets *id. What commit_parse() would refuse is refused here, and then
 * nothing is appended. */
MUST_CHECK enum status commit_sign(const struct commit_draft *draft, const struct signer *signer,
                                   struct buffer *out, struct hash *id, struct error *err);

#endif
