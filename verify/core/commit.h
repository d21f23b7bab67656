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

/* Deterministic encoding leaves one way to write each fixed part, so those are matched as bytes. */
#define COSE_SIGN1 "\xd2\x84" /* Tag 18 and an array of four. libcbor cannot read that tag. */
#define COSE_EMPTY_MAP "\xa0"
#define COSE_CONTENT_TYPE "application/vnd.nightlog.commit+cbor"
#define COSE_PROTECTED_START                                                                       \
    "\xa4\x01\x27\x03\x78\x24" COSE_CONTENT_TYPE "\x04" /* {1: -8, 3: …, 4: */
#define COSE_CLAIMS_START "\x0f\xa3\x01"                /* 15: {1: */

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

/* Appends the bytes that the signature covers: COSE's Sig_structure. */
void commit_signed_part(struct buffer *out, struct bytes protected, struct bytes payload);

struct hash commit_parent(const struct commit *commit, size_t i);
/* In the order of the encoding. Returns blob_count. */
size_t commit_blobs(const struct commit *commit, struct blob_ref out[COMMIT_MAX_BLOBS]);
MUST_CHECK bool commit_find_blob(const struct commit *commit, const char *name,
                                 struct blob_ref *out);
/* The signer's key, under the name that the commit gives. */
struct public_key commit_signer(const struct commit *commit);

bool run_name_valid(struct bytes name); /* The pattern alone: "admin" and "latest" match it. */
#define TRIAL_RUN_PREFIX "init-"
/* Whether it is the name that `init` gives its trial: "init-20260131-020000-0123abcd". */
bool run_name_is_trial(struct bytes name);
bool kind_valid(struct bytes kind);

#endif
