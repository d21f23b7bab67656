/* Signed tree heads (c2sp.org/tlog-checkpoint). policy.h decides whether to believe one. */
#ifndef NIGHTLOG_CORE_CHECKPOINT_H
#define NIGHTLOG_CORE_CHECKPOINT_H

#include "core/merkle.h"
#include "core/note.h"

struct checkpoint { /* Views into the input. */
    struct note note;
    struct bytes origin;
    struct tree_head tree;
};

/* Checks the form alone. Extension lines, which other logs use, are allowed. */
MUST_CHECK enum status checkpoint_parse(struct bytes in, struct checkpoint *out, struct error *err);

#endif
