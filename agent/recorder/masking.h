/* Which secrets the agent masks, and masking them in a commit's body. */
#ifndef NIGHTLOG_RECORDER_MASKING_H
#define NIGHTLOG_RECORDER_MASKING_H

#include "client/options.h"
#include "heuristics/secrets.h"
#include "lib/key.h"

#define SERVICE_TOKEN_FILE "token" /* Under the home. */

/* ST_USAGE unless every --secret names a variable whose value can be masked. */
MUST_CHECK enum status masking_check(const struct options *options, struct error *err);

/* The values of --secret, the model's key, the signer's key, and the keys and tokens in the home.
 * Placeholders are the same for as long as the signer is. The caller owns *out, also on failure. */
MUST_CHECK enum status masking_open(const struct options *options, const struct signer *signer,
                                    struct secrets **out, struct error *err);

/* Appends a well-formed CBOR value with all its text and byte strings masked, keys included. */
MUST_CHECK enum status masking_apply(struct secrets *secrets, struct bytes value,
                                     struct buffer *out, struct error *err);

#endif
