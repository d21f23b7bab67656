/* Signed tree heads (c2sp.org/tlog-checkpoint). policy.h decides whether to believe one. */
#ifndef NIGHTLOG_LIB_CHECKPOINT_H
#define NIGHTLOG_LIB_CHECKPOINT_H

#include "lib/merkle.h"
#include "lib/note.h"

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
