/* What the auditor brings: a policy, pinned keys and an earlier checkpoint. And where to read. */
#ifndef NIGHTLOG_SOURCE_TRUST_H
#define NIGHTLOG_SOURCE_TRUST_H

#include "base/files.h"
#include "base/options.h"
#include "core/admin.h"
#include "core/policy.h"

#define MONITOR_STATE_FORMAT "nightlog-monitor "

extern const struct option_spec trust_options[];  /* --policy, --log-key, --origin, --json */
extern const struct option_spec source_options[]; /* --dir, --bundle */
extern const struct option_spec pin_options[];    /* --root, --since */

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

enum location_type {
    LOCATION_LOG,
    LOCATION_FOLDER,
    LOCATION_BUNDLE,
};

struct location {
    enum location_type type;
    struct path path; /* Of a folder or a bundle. */
    bool is_default;
};

MUST_CHECK enum status location_choose(const struct options *options, struct location *out,
                                       struct error *err);

/* `location` may be NULL. Only the default one lends its policy. Free *out in either case. */
MUST_CHECK enum status trust_load(const struct options *options, const struct location *location,
                                  struct trust *out, struct error *err);
void trust_free(struct trust *trust);

/* ST_INVALID if --root is given and the chain's genesis names another key. */
MUST_CHECK enum status trust_check_genesis(const struct trust *trust, const struct admin *admin,
                                           struct error *err);
/* ST_INVALID unless both are checkpoints of one log. */
MUST_CHECK enum status checkpoints_same_log(const struct verified_checkpoint *a,
                                            const struct verified_checkpoint *b, struct error *err);

/* Reads a file as people pass it on, and appends its lines without the blank space around them. */
MUST_CHECK enum status passed_file_read(const char *path, size_t max_bytes, struct buffer *out,
                                        struct error *err);
/* The checkpoint in a checkpoint file, a receipt or a monitor's state. Checks no signature. */
MUST_CHECK enum status checkpoint_unwrap(struct bytes text, struct bytes *out, struct error *err);
/* Reads such a file and checks it as policy_verify() does. */
MUST_CHECK enum status checkpoint_load(const char *path, const struct policy *policy,
                                       struct held_checkpoint *out, struct error *err);

#endif
