/* A small table from names to text: variables, imports, files that a script wrote, definitions. */
#ifndef NIGHTLOG_RULES_BINDINGS_H
#define NIGHTLOG_RULES_BINDINGS_H

#include "core/buffer.h"

#define BINDINGS_MAX 128

struct binding {
    struct buffer name;
    struct buffer value;
};

/* Starts as {0}. When it is full, a new name takes the place of an old one. */
struct bindings {
    struct binding *items;
    size_t count;
    size_t evicted;
    bool failed; /* Memory ran out. Sticky. */
};

/* Copies both; `value` may point into the table. An empty value forgets the name. */
void bindings_set(struct bindings *table, struct bytes name, struct bytes value);
/* Empty if the name is unknown. Valid until the table next changes. */
struct bytes bindings_get(const struct bindings *table, struct bytes name);
void bindings_free(struct bindings *table);

#endif
