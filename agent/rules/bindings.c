#include "rules/bindings.h"

#include <stdlib.h>

static struct binding *find(const struct bindings *table, struct bytes name)
{
    for (size_t i = 0; i < table->count; i++) {
        if (bytes_equal(buffer_view(&table->items[i].name), name))
            return &table->items[i];
    }
    return NULL;
}

static struct binding *claim(struct bindings *table, struct bytes name)
{
    if (table->items == NULL)
        table->items = calloc(BINDINGS_MAX, sizeof *table->items);
    if (table->items == NULL)
        return NULL;
    size_t index = table->count < BINDINGS_MAX ? table->count++ : table->evicted++ % BINDINGS_MAX;
    struct binding *item = &table->items[index];
    buffer_clear(&item->name);
    buffer_append(&item->name, name);
    return item;
}

void bindings_set(struct bindings *table, struct bytes name, struct bytes value)
{
    struct binding *item = find(table, name);
    if (item == NULL && value.len == 0)
        return;
    struct buffer copy = {0};
    buffer_append(&copy, value);
    if (item == NULL)
        item = claim(table, name);
    if (item == NULL || item->name.failed || copy.failed) {
        table->failed = true;
        buffer_free(&copy);
        return;
    }
    buffer_free(&item->value);
    item->value = copy;
}

struct bytes bindings_get(const struct bindings *table, struct bytes name)
{
    const struct binding *item = find(table, name);
    return item == NULL ? bytes_of(NULL, 0) : buffer_view(&item->value);
}

void bindings_free(struct bindings *table)
{
    for (size_t i = 0; i < table->count; i++) {
        buffer_free(&table->items[i].name);
        buffer_free(&table->items[i].value);
    }
    free(table->items);
    *table = (struct bindings){0};
}
