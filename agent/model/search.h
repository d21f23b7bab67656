/* Finding and cutting in untrusted text. */
#ifndef NIGHTLOG_MODEL_SEARCH_H
#define NIGHTLOG_MODEL_SEARCH_H

#include "core/bytes.h"

/* Takes up to the first `needle`, which is dropped, or returns false and leaves *in alone. */
MUST_CHECK bool search_take_until(struct bytes *in, const char *needle, struct bytes *before);
bool search_has(struct bytes in, const char *needle);
bool search_drop_suffix(struct bytes *in, const char *suffix);

/* The first n bytes, and what follows them. An n beyond the end means the end. */
struct bytes search_head(struct bytes in, size_t n);
struct bytes search_tail(struct bytes in, size_t n);

#endif
