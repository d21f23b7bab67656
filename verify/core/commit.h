/* Commits: the signed entries of the log (spec/formats.md). */
#ifndef NIGHTLOG_CORE_COMMIT_H
#define NIGHTLOG_CORE_COMMIT_H

#include "core/blob.h"
#include "core/key.h"
#include "core/names.h"

#define COMMIT_MAX_BYTES 65535
#define COMMIT_MAX_PARENTS 16
#define COMMIT_MAX_BLOBS 32
#define RUN_NAME_MAX_BYTES 128
#define KIND_MAX_BYTES 32

struct signer;

struct commit { /* Views into `entry`. */
    struct bytes entry;
    struct hash id;
    const uint8_t *signer; /* KEY_BYTES */
    struct bytes key_name;
    struct bytes run;
    struct bytes origin;
    uint64_t seq;
    uint64_t time_ms;
    struct bytes kind;
    struct bytes body; /* An encoded map: see dcbor_find(). */
    size_t parent_count;
    size_t blob_count;
    /* Still encoded, for the functions below. */
    struct bytes parents, blobs, protected, payload, signature;
};

/* These check the format and work out the ID, but do not check the signature. ST_NEWER if the
 * payload's "v" is above 1; out->entry and out->id are then set. */
MUST_CHECK enum status commit_parse(struct bytes entry, struct commit *out, struct error *err);
MUST_CHECK enum status commit_take(struct bytes *in, struct commit *out, struct error *err);

/* A shortcut for an entry that is, or will be, parsed whole elsewhere: it sets what the protected
 * header holds, which is enough for commit_verify(), and neither the payload's fields nor the ID.
 */
MUST_CHECK enum status commit_parse_header(struct bytes entry, struct commit *out,
                                           struct error *err);

/* Checks the signature against the key that the commit itself names. Whether that key may write
 * is for admission.h. */
MUST_CHECK enum status commit_verify(const struct commit *commit, struct error *err);

struct hash commit_parent(const struct commit *commit, size_t i);
/* In the order of the encoding. Returns blob_count. */
size_t commit_blobs(const struct commit *commit, struct blob_ref out[COMMIT_MAX_BLOBS]);
MUST_CHECK bool commit_find_blob(const struct commit *commit, const char *name,
                                 struct blob_ref *out);
/* The signer's key, under the name that the commit gives. */
struct public_key commit_signer(const struct commit *commit);

bool run_name_valid(struct bytes name); /* The pattern alone: "admin" and "latest" match it. */
bool kind_valid(struct bytes kind);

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
