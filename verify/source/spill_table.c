#include "source/spill_table.h"

#include "core/table.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#define RECENT_MAX 16384

struct spill_table {
    size_t value_size;
    struct table recent;
    /* NULL until `recent` first overflows. No other process reads it, so it holds the values as
     * they lie in memory. */
    sqlite3 *db;
    sqlite3_stmt *put, *get;
};

struct spill_table *spill_table_create(size_t value_size)
{
    struct spill_table *table = calloc(1, sizeof *table);
    if (table != NULL)
        table->value_size = table->recent.value_size = value_size;
    return table;
}

void spill_table_free(struct spill_table *table)
{
    if (table == NULL)
        return;
    sqlite3_finalize(table->put);
    sqlite3_finalize(table->get);
    sqlite3_close(table->db);
    table_free(&table->recent);
    free(table);
}

static enum status db_failure(const struct spill_table *table, struct error *err)
{
    return error_set(err, ST_IO, "a temporary database: %s", sqlite3_errmsg(table->db));
}

static bool open_db(struct spill_table *table)
{
    static const char schema[] = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;"
                                 "CREATE TABLE items (key BLOB UNIQUE, value BLOB); BEGIN";
    /* An update keeps the rowid, so that stays the order of addition. */
    static const char put[] =
        "INSERT INTO items VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2";
    static const char get[] = "SELECT value FROM items WHERE key = ?";
    return sqlite3_open("", &table->db) == SQLITE_OK &&
           sqlite3_exec(table->db, schema, NULL, NULL, NULL) == SQLITE_OK &&
           sqlite3_prepare_v2(table->db, put, -1, &table->put, NULL) == SQLITE_OK &&
           sqlite3_prepare_v2(table->db, get, -1, &table->get, NULL) == SQLITE_OK;
}

static enum status spill(struct spill_table *table, struct error *err)
{
    if (table->db == NULL && !open_db(table))
        return db_failure(table, err);
    for (size_t i = 0; i < table->recent.count; i++) {
        sqlite3_bind_blob(table->put, 1, table_key_at(&table->recent, i), HASH_BYTES,
                          SQLITE_STATIC);
        sqlite3_bind_blob(table->put, 2, table_value_at(&table->recent, i), (int)table->value_size,
                          SQLITE_STATIC);
        if (sqlite3_step(table->put) != SQLITE_DONE || sqlite3_reset(table->put) != SQLITE_OK)
            return db_failure(table, err);
    }
    table_truncate(&table->recent, 0);
    return ST_OK;
}

/* Steps the query. SQLITE_ROW means that `value` is set. */
static int next_value(const struct spill_table *table, sqlite3_stmt *query, void *value)
{
    int code = sqlite3_step(query);
    if (code != SQLITE_ROW)
        return code;
    const void *stored = sqlite3_column_blob(query, 0);
    if (stored == NULL)
        return SQLITE_NOMEM;
    memcpy(value, stored, table->value_size);
    return code;
}

void *spill_table_put(struct spill_table *table, const struct hash *key, struct error *err)
{
    void *value = table_find(&table->recent, key);
    if (value != NULL)
        return value;
    if (table->recent.count == RECENT_MAX && spill(table, err) != ST_OK)
        return NULL;
    value = table_put(&table->recent, key);
    if (value == NULL)
        (void)error_no_memory(err);
    if (value == NULL || table->db == NULL)
        return value;
    sqlite3_bind_blob(table->get, 1, key, HASH_BYTES, SQLITE_STATIC);
    int code = next_value(table, table->get, value);
    enum status st = code == SQLITE_ROW || code == SQLITE_DONE ? ST_OK : db_failure(table, err);
    sqlite3_reset(table->get);
    return st == ST_OK ? value : NULL;
}

enum status spill_table_each(struct spill_table *table,
                             void (*visit)(void *context, const void *value), void *context,
                             struct error *err)
{
    if (table->db == NULL) {
        for (size_t i = 0; i < table->recent.count; i++)
            visit(context, table_value_at(&table->recent, i));
        return ST_OK;
    }
    if (spill(table, err) != ST_OK)
        return error_status(err);
    void *value = malloc(table->value_size);
    if (value == NULL)
        return error_no_memory(err);
    sqlite3_stmt *all;
    int code =
        sqlite3_prepare_v2(table->db, "SELECT value FROM items ORDER BY rowid", -1, &all, NULL);
    while ((code == SQLITE_OK || code == SQLITE_ROW) &&
           (code = next_value(table, all, value)) == SQLITE_ROW)
        visit(context, value);
    enum status st = code == SQLITE_DONE ? ST_OK : db_failure(table, err);
    sqlite3_finalize(all);
    free(value);
    return st;
}
