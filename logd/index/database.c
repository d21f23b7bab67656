#include "index/database.h"

#include "index/vfs.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct connection {
    sqlite3 *handle;
    sqlite3_stmt *statements[DATABASE_MAPS];
};

struct database {
    struct vfs *vfs;
    struct connection writer;
    pthread_mutex_t reader_lock;
    struct connection reader;
};

static enum status failure(int code, struct error *err)
{
    return error_set(err, code == SQLITE_FULL ? ST_FULL : ST_INVALID, "the look-ups: %s",
                     code == SQLITE_IOERR_DATA ? "a page fails its checksum"
                                               : sqlite3_errstr(code));
}

static int run(const struct connection *connection, const char *sql)
{
    return sqlite3_exec(connection->handle, sql, NULL, NULL, NULL);
}

static int connect(struct connection *connection, const char *path, const struct vfs *vfs)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int code = sqlite3_open_v2(path, &connection->handle, flags, vfs_name(vfs));
    if (code != SQLITE_OK)
        return code;
    sqlite3_extended_result_codes(connection->handle, 1);
    sqlite3_busy_timeout(connection->handle, 10000);
    /* With no file locks, each connection would take itself for the last, and remove the WAL. */
    return sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

static int create_maps(const struct connection *writer)
{
    int reserved = VFS_CHECKSUM_BYTES;
    char sql[128];
    snprintf(sql, sizeof sql, "PRAGMA page_size = %d", VFS_PAGE_BYTES);
    int code = run(writer, sql);
    if (code == SQLITE_OK)
        code = sqlite3_file_control(writer->handle, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    if (code == SQLITE_OK)
        code = run(writer, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                           "PRAGMA wal_autocheckpoint = 0; PRAGMA temp_store = MEMORY; BEGIN");
    for (size_t i = 0; code == SQLITE_OK && i < DATABASE_MAPS; i++) {
        snprintf(
            sql, sizeof sql,
            "CREATE TABLE IF NOT EXISTS map%zu (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID",
            i);
        code = run(writer, sql);
    }
    return code == SQLITE_OK ? run(writer, "COMMIT") : code;
}

static int prepare(struct connection *connection, const char *before, const char *after)
{
    int code = SQLITE_OK;
    char sql[128];
    for (size_t i = 0; code == SQLITE_OK && i < DATABASE_MAPS; i++) {
        snprintf(sql, sizeof sql, "%s map%zu %s", before, i, after);
        code = sqlite3_prepare_v2(connection->handle, sql, -1, &connection->statements[i], NULL);
    }
    return code;
}

enum status database_open(const struct io *io, const char *path, struct database **out,
                          struct error *err)
{
    struct database *database = *out = malloc(sizeof *database);
    if (database == NULL)
        return error_no_memory(err);
    *database = (struct database){.vfs = vfs_create(io), .reader_lock = PTHREAD_MUTEX_INITIALIZER};
    int code =
        database->vfs != NULL ? connect(&database->writer, path, database->vfs) : SQLITE_NOMEM;
    if (code == SQLITE_OK)
        code = create_maps(&database->writer);
    if (code == SQLITE_OK)
        code = prepare(&database->writer, "INSERT OR REPLACE INTO", "VALUES (?, ?)");
    if (code == SQLITE_OK)
        code = connect(&database->reader, path, database->vfs);
    if (code == SQLITE_OK)
        code = prepare(&database->reader, "SELECT value FROM", "WHERE key = ?");
    if (code == SQLITE_OK)
        return ST_OK;
    database_close(database);
    *out = NULL;
    return failure(code, err);
}

static void disconnect(struct connection *connection)
{
    for (size_t i = 0; i < DATABASE_MAPS; i++)
        sqlite3_finalize(connection->statements[i]);
    sqlite3_close(connection->handle);
}

void database_close(struct database *database)
{
    if (database == NULL)
        return;
    disconnect(&database->reader);
    disconnect(&database->writer);
    vfs_free(database->vfs);
    free(database);
}

enum status database_get(struct database *database, size_t map, const struct hash *key, void *value,
                         size_t value_size, struct error *err)
{
    sqlite3_stmt *select = database->reader.statements[map];
    pthread_mutex_lock(&database->reader_lock);
    sqlite3_bind_blob(select, 1, key->bytes, DATABASE_KEY_BYTES, SQLITE_STATIC);
    int code = sqlite3_step(select);
    if (code == SQLITE_ROW) {
        const void *found = sqlite3_column_blob(select, 0);
        struct bytes stored = bytes_of(found, (size_t)sqlite3_column_bytes(select, 0));
        memset(value, 0, value_size);
        if (stored.len > value_size || !bytes_take_copy(&stored, stored.len, value))
            code = SQLITE_CORRUPT;
    }
    sqlite3_reset(select);
    pthread_mutex_unlock(&database->reader_lock);
    return code == SQLITE_ROW ? ST_OK : code == SQLITE_DONE ? ST_NOT_FOUND : failure(code, err);
}

static int compare_rows(const void *a, const void *b, void *table)
{
    return memcmp(table_key_at(table, *(const uint32_t *)a),
                  table_key_at(table, *(const uint32_t *)b), DATABASE_KEY_BYTES);
}

/* In the order of the keys, so that each page is visited once. Trailing zeroes are not stored. */
static int put_rows(sqlite3_stmt *insert, struct table table)
{
    uint32_t *order = malloc((table.count + 1) * sizeof *order);
    if (order == NULL)
        return SQLITE_NOMEM;
    for (uint32_t i = 0; i < table.count; i++)
        order[i] = i;
    qsort_r(order, table.count, sizeof *order, compare_rows, &table);
    int code = SQLITE_DONE;
    for (size_t i = 0; code == SQLITE_DONE && i < table.count; i++) {
        const uint8_t *value = table_value_at(&table, order[i]);
        size_t len = table.value_size;
        while (len > 0 && value[len - 1] == 0)
            len--;
        sqlite3_bind_blob(insert, 1, table_key_at(&table, order[i]), DATABASE_KEY_BYTES,
                          SQLITE_STATIC);
        sqlite3_bind_blob(insert, 2, value, (int)len, SQLITE_STATIC);
        code = sqlite3_step(insert);
        sqlite3_reset(insert);
    }
    free(order);
    return code == SQLITE_DONE ? SQLITE_OK : code;
}

enum status database_put(struct database *database, const struct table tables[DATABASE_MAPS],
                         struct error *err)
{
    const struct connection *writer = &database->writer;
    int code = run(writer, "BEGIN IMMEDIATE");
    for (size_t i = 0; code == SQLITE_OK && i < DATABASE_MAPS; i++)
        code = put_rows(writer->statements[i], tables[i]);
    if (code == SQLITE_OK)
        code = run(writer, "COMMIT");
    if (!sqlite3_get_autocommit(writer->handle))
        run(writer, "ROLLBACK");
    /* At once, since only the database's own pages carry checksums that are read back. */
    if (code == SQLITE_OK)
        code =
            sqlite3_wal_checkpoint_v2(writer->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    return code == SQLITE_OK || code == SQLITE_BUSY ? ST_OK : failure(code, err);
}
