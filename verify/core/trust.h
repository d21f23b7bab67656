/* What the auditor brings: a policy, pinned keys and an earlier checkpoint. */
#ifndef NIGHTLOG_CORE_TRUST_H
#define NIGHTLOG_CORE_TRUST_H

#include "core/admin.h"
#include "core/policy.h"

struct held_checkpoint { /* Starts as {0}. The caller frees text. */
    struct buffer text;
    struct bytes note; /* The checkpoint itself: all of text, or its end. */
    struct verified_checkpoint verified;
};

struct trust {
    struct policy *policy;
    bool own_policy; /* It is the embedded log's own, since none was named. */
    bool has_root, has_signer, has_since;
    struct public_key root, signer;
    struct held_checkpoint since;
};

void trust_free(struct trust *trust);

/* ST_INVALID if --root is given and the chain's genesis names another key. */
MUST_CHECK enum status trust_check_genesis(const struct trust *trust, const struct admin *admin,
                                           struct error *err);
/* ST_INVALID unless both are checkpoints of one log. */
MUST_CHECK enum status checkpoints_same_log(const struct verified_checkpoint *a,
                                            const struct verified_checkpoint *b, struct error *err);

#endif
