/* The log that the agent writes to, and the key that it signs with.
 *
 * Every checkpoint that passes through here is checked against the newest one that this home has
 * seen of that log. ST_INVALID means that the log misbehaved: stop, and show the message.
 */
#ifndef NIGHTLOG_RECORD_DESTINATION_H
#define NIGHTLOG_RECORD_DESTINATION_H

#include "base/append.h"
#include "base/log_client.h"
#include "base/signer.h"
#include "record/retry.h"

struct destination; /* One thread at a time, but any may ask for its home, origin and signer. */

/* --policy, --key and --witness-wait. A command that takes them takes log_client_options too. */
extern const struct option_spec destination_options[];

/* The log of --log, or else the embedded one, which is made on first use; its policy is then
 * printed on stderr. Sends nothing, unless the policy names several origins. Borrows the options.
 * The caller owns *out, which is NULL on failure. */
MUST_CHECK enum status destination_open(const struct options *options, struct destination **out,
                                        struct error *err);

/* The same, but it never prints or sends, and so refuses a policy with several origins. */
MUST_CHECK enum status destination_open_quietly(const struct options *options,
                                                struct destination **out, struct error *err);

const char *destination_home(const struct destination *destination);
const char *destination_origin(const struct destination *destination);
const struct signer *destination_signer(const struct destination *destination);
struct log_client *destination_client(const struct destination *destination); /* For reading. */

/* Checks that the log answers, is the policy's, and still holds all that it acknowledged. */
MUST_CHECK enum status destination_check(struct destination *destination,
                                         const struct retry_policy *policy, struct error *err);

/* Whether the log says that it has the run. It may keep that to itself, so false proves nothing. */
bool destination_has_run(struct destination *destination, const char *run);

struct commit_batch {      /* Starts as {0}, and may be used again. The caller frees the request. */
    struct buffer request; /* base/append.h */
    uint64_t first_seq;
    struct hash ids[APPEND_MAX_COMMITS];
    size_t count;
};

/* ST_OK means that the receipt for the last commit is verified, and its checkpoint remembered. */
MUST_CHECK enum status destination_append(struct destination *destination,
                                          const struct commit_batch *batch, struct retry retry,
                                          struct error *err);
/* Fetches and verifies a commit's receipt. ST_NOT_FOUND if the log says that it has none. */
MUST_CHECK enum status destination_find(struct destination *destination, const struct hash *id,
                                        const struct retry_policy *policy, struct error *err);
/* Of the last append or find that succeeded. It lasts until the next call. */
const struct log_receipt *destination_receipt(const struct destination *destination);

/* Waits up to --witness-wait for the policy's quorum to cover a commit that was just appended, and
 * says so if it does not. Returns at once if there is no quorum. `give_up` may be NULL. */
MUST_CHECK enum status destination_await_witnesses(struct destination *destination,
                                                   const struct hash *id, bool (*give_up)(void),
                                                   struct error *err);

void destination_close(struct destination *destination); /* Accepts NULL. */

#endif
