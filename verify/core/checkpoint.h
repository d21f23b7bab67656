/* Signed tree heads (c2sp.org/tlog-checkpoint). policy.h decides whether to believe one. */
#ifndef NIGHTLOG_CORE_CHECKPOINT_H
#define NIGHTLOG_CORE_CHECKPOINT_H

#include "core/merkle.h"
#include "core/note.h"

struct signer;

struct checkpoint { /* Views into the input. */
    struct note note;
    struct bytes origin;
    struct tree_head tree;
};

/* Checks the form alone. Extension lines, which other logs use, are allowed. */
MUST_CHECK enum status checkpoint_parse(struct bytes in, struct checkpoint *out, struct error *err);

/* Appends the whole note, signed by each signer. The first one's name is the origin. */
void checkpoint_sign(const struct tree_head *tree, const struct signer *const *signers,
                     size_t signer_count, struct buffer *out);

#endif
