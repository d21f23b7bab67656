#include "core/table.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* Rows are a key and a value. There are twice as many slots as rows have room for, and a slot holds
 * a row's number plus one. Clients choose keys, so slots are picked with a secret. */
_Static_assert(sizeof((struct table){0}.secret) == crypto_shorthash_KEYBYTES, "a SipHash key");

static size_t row_size(const struct table *table)
{
    return HASH_BYTES + (table->value_size + 7) / 8 * 8;
}

const struct hash *table_key_at(const struct table *table, size_t i)
{
    return (const struct hash *)(table->rows + i * row_size(table));
}

void *table_value_at(const struct table *table, size_t i)
{
    return table->rows + i * row_size(table) + HASH_BYTES;
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *find_slot(const struct table *table, const struct hash *key)
{
    uint64_t at;
    crypto_shorthash((uint8_t *)&at, key->bytes, HASH_BYTES, table->secret);
    for (;; at++) {
        uint32_t *slot = &table->slots[at & (2 * table->capacity - 1)];
        if (*slot == 0 || hash_equal(table_key_at(table, *slot - 1), key))
            return slot;
    }
}

static bool grow(struct table *table)
{
    size_t capacity = table->capacity == 0 ? 8 : 2 * table->capacity;
    if (table->capacity == 0)
        crypto_shorthash_keygen(table->secret);
    uint32_t *slots = capacity <= UINT32_MAX / 2 ? calloc(2 * capacity, sizeof *slots) : NULL;
    uint8_t *rows = slots != NULL ? reallocarray(table->rows, capacity, row_size(table)) : NULL;
    if (rows == NULL) {
        free(slots);
        return false;
    }
    free(table->slots);
    table->slots = slots;
    table->rows = rows;
    table->capacity = capacity;
    for (size_t i = 0; i < table->count; i++)
        *find_slot(table, table_key_at(table, i)) = (uint32_t)i + 1;
    return true;
}

void *table_find(const struct table *table, const struct hash *key)
{
    uint32_t slot = table->count > 0 ? *find_slot(table, key) : 0;
    return slot != 0 ? table_value_at(table, slot - 1) : NULL;
}

void *table_put(struct table *table, const struct hash *key)
{
    if (table->count == table->capacity && !grow(table))
        return table_find(table, key);
    uint32_t *slot = find_slot(table, key);
    if (*slot == 0) {
        uint8_t *row = table->rows + table->count * row_size(table);
        memset(row, 0, row_size(table));
        memcpy(row, key, HASH_BYTES);
        *slot = (uint32_t)++table->count;
    }
    return table_value_at(table, *slot - 1);
}

void table_truncate(struct table *table, size_t count)
{
    if (count == 0 && table->count > table->capacity / 16) {
        memset(table->slots, 0, 2 * table->capacity * sizeof *table->slots);
        table->count = 0;
    }
    /* Newest first: no older key's search passes over a newer one's slot. */
    for (; table->count > count; table->count--)
        *find_slot(table, table_key_at(table, table->count - 1)) = 0;
}

void table_free(struct table *table)
{
    free(table->rows);
    free(table->slots);
    *table = (struct table){.value_size = table->value_size};
}
