/* Signing commits of the `admin` run. */
#ifndef NIGHTLOG_COMMANDS_ORDER_H
#define NIGHTLOG_COMMANDS_ORDER_H

#include "base/signer.h"
#include "core/admin.h"

struct order {
    const char *kind;
    struct buffer body;
};

/* An order whose body is {field: vkey}. The caller frees the body. */
struct order order_for_key(const char *kind, const char *field, const struct public_key *key);

/* Appends the commit that follows *head, or that is the first if `first`, and moves *head to it. */
MUST_CHECK enum status order_sign(const struct order *order, const char *origin,
                                  const struct signer *root, bool first, struct run_head *head,
                                  struct buffer *out, struct error *err);

#endif
