/* Untrusted text as a model gets to see it: shortened, and fenced off as data. */
#ifndef NIGHTLOG_DRIVERS_LOOP_EXCERPT_H
#define NIGHTLOG_DRIVERS_LOOP_EXCERPT_H

#include "core/buffer.h"

struct excerpt { /* Starts as {0}. The owner frees `ends`. */
    struct buffer ends;
    size_t whole_len;
    uint32_t mark; /* Random, so that the text cannot close its own fence. */
};

/* Keeps enough of the text's start and end for any later max_bytes up to this one. Mask the text
 * first: a secret that is cut in two is no longer recognised. */
void excerpt_keep(struct excerpt *excerpt, struct bytes text, size_t max_bytes);

/* Appends it between <data-MARK label> and </data-MARK>, unless it is empty. */
void excerpt_append(struct buffer *out, const struct excerpt *excerpt, const char *label,
                    size_t max_bytes);

/* Follows text that an injection rule has matched. */
void excerpt_append_warning(struct buffer *out);

/* Appends the text with no fence, and without its middle if it is over max_bytes. */
void excerpt_append_plain(struct buffer *out, struct bytes text, size_t max_bytes);

#endif
