/* A hash table from 32-byte keys to values of one size, kept in the order of insertion. */
#ifndef NIGHTLOG_CORE_TABLE_H
#define NIGHTLOG_CORE_TABLE_H

#include "core/hash.h"

struct table { /* Starts as {.value_size = sizeof(…)}. Not thread-safe while it changes. */
    size_t value_size;
    size_t count;
    size_t capacity;
    uint8_t *rows;
    uint32_t *slots;
    uint8_t secret[16];
};

/* Pointers to values and keys last until the next table_put(). */
void *table_find(const struct table *table, const struct hash *key);
/* Finds the value, or adds a zeroed one. NULL if memory ran out. */
void *table_put(struct table *table, const struct hash *key);

void *table_value_at(const struct table *table, size_t i);
const struct hash *table_key_at(const struct table *table, size_t i);

void table_truncate(struct table *table, size_t count); /* Forgets all but the first ones. */
void table_free(struct table *table);                   /* Leaves it empty and usable. */

#endif
