/* Maps from short keys to short values, in SQLite. Any thread may read while one writes. */
#ifndef NIGHTLOG_INDEX_DATABASE_H
#define NIGHTLOG_INDEX_DATABASE_H

#include "base/io.h"
#include "core/table.h"

#define DATABASE_KEY_BYTES 16 /* The start of a table's key; the rest of it is zero. */
#define DATABASE_MAPS 7

struct database;

/* Makes it if it is not there. Failures are ST_FULL for lack of space, and else ST_INVALID. */
MUST_CHECK enum status database_open(const struct io *io, const char *path, struct database **out,
                                     struct error *err);
void database_close(struct database *database); /* Accepts NULL. */

/* ST_NOT_FOUND sets no message. */
MUST_CHECK enum status database_get(struct database *database, size_t map, const struct hash *key,
                                    void *value, size_t value_size, struct error *err);
/* Adds or replaces the rows of one table for each map: durably, and all or none. */
MUST_CHECK enum status database_put(struct database *database,
                                    const struct table tables[DATABASE_MAPS], struct error *err);

#endif
