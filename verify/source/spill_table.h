/* A table like core/table.h in bounded memory: the values in recent use are in memory, and the rest
 * in a temporary database. */
#ifndef NIGHTLOG_SOURCE_SPILL_TABLE_H
#define NIGHTLOG_SOURCE_SPILL_TABLE_H

#include "core/hash.h"

struct spill_table;

struct spill_table *spill_table_create(size_t value_size); /* NULL if memory ran out. */
void spill_table_free(struct spill_table *table);          /* Accepts NULL. */

/* Finds the value, or adds a zeroed one. It may be changed until the next call. NULL on failure. */
MUST_CHECK void *spill_table_put(struct spill_table *table, const struct hash *key,
                                 struct error *err);
/* Visits the values in the order in which they were added. */
MUST_CHECK enum status spill_table_each(struct spill_table *table,
                                        void (*visit)(void *context, const void *value),
                                        void *context, struct error *err);

#endif
