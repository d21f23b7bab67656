#include "source/run_list.h"

#include "core/table.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#define RECENT_MAX 16384

struct run_list {
    struct table recent; /* Hash of the name => struct listed_run */
    sqlite3 *db; /* NULL until `recent` first overflows. It lives and dies with this process,
                  * so it holds the structs as they are. */
    sqlite3_stmt *put, *get;
};

struct run_list *run_list_create(void)
{
    struct run_list *list = calloc(1, sizeof *list);
    if (list != NULL)
        list->recent.value_size = sizeof(struct listed_run);
    return list;
}

void run_list_free(struct run_list *list)
{
    if (list == NULL)
        return;
    sqlite3_finalize(list->put);
    sqlite3_finalize(list->get);
    sqlite3_close(list->db);
    table_free(&list->recent);
    free(list);
}

static enum status db_failure(const struct run_list *list, struct error *err)
{
    return error_set(err, ST_IO, "the temporary list of runs: %s", sqlite3_errmsg(list->db));
}

static bool open_db(struct run_list *list)
{
    static const char schema[] =
        "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;"
        "CREATE TABLE runs (first_index INTEGER PRIMARY KEY, name TEXT UNIQUE, run BLOB); BEGIN";
    return sqlite3_open("", &list->db) == SQLITE_OK &&
           sqlite3_exec(list->db, schema, NULL, NULL, NULL) == SQLITE_OK &&
           sqlite3_prepare_v2(list->db, "REPLACE INTO runs VALUES (?, ?, ?)", -1, &list->put,
                              NULL) == SQLITE_OK &&
           sqlite3_prepare_v2(list->db, "SELECT run FROM runs WHERE name = ?", -1, &list->get,
                              NULL) == SQLITE_OK;
}

static enum status spill(struct run_list *list, struct error *err)
{
    if (list->db == NULL && !open_db(list))
        return db_failure(list, err);
    for (size_t i = 0; i < list->recent.count; i++) {
        const struct listed_run *run = table_value_at(&list->recent, i);
        sqlite3_bind_int64(list->put, 1, (sqlite3_int64)run->first_index);
        sqlite3_bind_text(list->put, 2, run->name, -1, SQLITE_STATIC);
        sqlite3_bind_blob(list->put, 3, run, sizeof *run, SQLITE_STATIC);
        if (sqlite3_step(list->put) != SQLITE_DONE || sqlite3_reset(list->put) != SQLITE_OK)
            return db_failure(list, err);
    }
    table_truncate(&list->recent, 0);
    return ST_OK;
}

/* Steps the query. SQLITE_ROW means that *out is set. */
static int next_row(sqlite3_stmt *query, struct listed_run *out)
{
    int code = sqlite3_step(query);
    if (code != SQLITE_ROW)
        return code;
    const void *stored = sqlite3_column_blob(query, 0);
    if (stored == NULL)
        return SQLITE_NOMEM;
    memcpy(out, stored, sizeof *out);
    return code;
}

enum status run_list_get(struct run_list *list, struct bytes name, struct listed_run **out,
                         struct error *err)
{
    struct hash key = hash_bytes(name);
    *out = table_find(&list->recent, &key);
    if (*out != NULL)
        return ST_OK;
    if (list->recent.count == RECENT_MAX && spill(list, err) != ST_OK)
        return error_status(err);
    struct listed_run *run = *out = table_put(&list->recent, &key);
    if (run == NULL || !bytes_to_string(name, run->name, sizeof run->name))
        return error_no_memory(err);
    if (list->db == NULL)
        return ST_OK;
    sqlite3_bind_text(list->get, 1, run->name, -1, SQLITE_STATIC);
    int code = next_row(list->get, run);
    sqlite3_reset(list->get);
    return code == SQLITE_ROW || code == SQLITE_DONE ? ST_OK : db_failure(list, err);
}

enum status run_list_each(struct run_list *list,
                          void (*visit)(void *context, const struct listed_run *run), void *context,
                          struct error *err)
{
    if (list->db == NULL) {
        for (size_t i = 0; i < list->recent.count; i++)
            visit(context, table_value_at(&list->recent, i));
        return ST_OK;
    }
    if (spill(list, err) != ST_OK)
        return error_status(err);
    sqlite3_stmt *all;
    struct listed_run run;
    int code =
        sqlite3_prepare_v2(list->db, "SELECT run FROM runs ORDER BY first_index", -1, &all, NULL);
    while ((code == SQLITE_OK || code == SQLITE_ROW) && (code = next_row(all, &run)) == SQLITE_ROW)
        visit(context, &run);
    enum status st = code == SQLITE_DONE ? ST_OK : db_failure(list, err);
    sqlite3_finalize(all);
    return st;
}
