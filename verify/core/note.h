/* Signed notes (c2sp.org/signed-note) and cosignatures (c2sp.org/tlog-cosignature). */
#ifndef NIGHTLOG_CORE_NOTE_H
#define NIGHTLOG_CORE_NOTE_H

#include "core/key.h"

#define NOTE_MAX_BYTES (512 * 1024)
#define NOTE_MAX_SIGNATURES 100

struct signer;

struct note {                /* Views into the input. */
    struct bytes text;       /* Ends with a newline. */
    struct bytes signatures; /* One or more lines. */
};

/* Checks the form of the note and of every signature line, but no signature. */
MUST_CHECK enum status note_parse(struct bytes in, struct note *out, struct error *err);

struct note_signature {
    struct bytes line; /* With its newline. */
    uint64_t time_s;   /* Of a cosignature. */
};

/* Looks for the signature of one key, of either type. ST_NOT_FOUND: no line has its name and ID.
 * ST_INVALID: one that does is not valid. `out` may be NULL. */
MUST_CHECK enum status note_verify(const struct note *note, const struct public_key *key,
                                   struct note_signature *out, struct error *err);

/* Each appends one signature line over `text`, which must not point into `out`. */
void note_sign(struct bytes text, const struct signer *signer, struct buffer *out);
void note_cosign(struct bytes text, const struct signer *signer, uint64_t time_s,
                 struct buffer *out);
/* The KEY_COSIGNER form of the signer's key, which checks what note_cosign() writes. */
struct public_key note_cosigner_key(const struct signer *signer);

#endif
