/* The SQLite connection of the index, with batched transactions. For the loop's thread.
 *
 * Each write is buffered until it is committed, and is replayed after a rollback, as on a full
 * disk, or after a corrupt file has been replaced. */
#pragma once

#include "cache/store/store.h"

#include <sqlite3.h>

typedef struct Database Database;

typedef struct {
    /* Moves away the files of a missing or corrupt database. */
    bool (*salvage_files)(void *data, GError **error);
    /* Runs in the transaction that creates the database. */
    Callback *insert_initial_rows;
    Callback *on_commit;
    void *data;
} DatabaseHooks;

/* Sets `database_out` before calling any of `hooks`. Closing does not commit. */
bool database_open(Loop *loop, const char *path, const MigrationStep *migrations,
                   const DatabaseHooks *hooks, Database **database_out, GError **error);
void database_close(Database *database);
[[nodiscard]] bool database_commit(Database *database, GError **error);

/* The epoch changes after a failed statement or a replay, which invalidates rows read earlier. */
unsigned database_get_epoch(const Database *database);

/* Returns whether a query has missed rows since the flag was cleared or the file was replaced. */
bool database_has_failed_read(Database *database);
void database_clear_failed_read(Database *database);

/* Reads every page. If the database is corrupt, replaces it and returns false. */
bool database_check_integrity(Database *database);

/* A BLOB, or an integer if `bytes` is nullptr. */
typedef struct {
    const void *bytes;
    int64_t integer; /* for a BLOB, its size */
} SqlValue;

typedef struct {
    const SqlValue *items;
    size_t count;
} SqlValues;

#define INTEGER(integer) ((SqlValue){nullptr, (int64_t)(integer)})
#define BYTES(bytes, size) ((SqlValue){(bytes), (int64_t)(size)})
#define TEXT(text) BYTES(text, strlen(text))
#define RECORD(record) BYTES(&(record), sizeof(record))
#define VALUES(...)                                                                                \
    ((SqlValues){(SqlValue[]){__VA_ARGS__}, sizeof((SqlValue[]){__VA_ARGS__}) / sizeof(SqlValue)})
#define NO_VALUES ((SqlValues){nullptr, 0})

/* In every function, `sql` must be a literal: its address is the key of the statement cache. */
void database_write(Database *database, const char *sql, SqlValues values);

/* Call after a group of writes that must be atomic. Commits if the batch is full. */
void database_end_change(Database *database);

typedef struct {
    Database *database;
    sqlite3_stmt *statement; /* nullptr after a failure */
    bool is_temporary, is_query;
} Cursor;

/* The bytes of `values` must outlive the cursor. A failure appears as the end of the rows, and in
 * database_has_failed_read. */
Cursor database_query(Database *database, const char *sql, SqlValues values);
bool cursor_step(Cursor *cursor);
void cursor_clear(Cursor *cursor);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cursor, cursor_clear)

int64_t cursor_get_integer(const Cursor *cursor, int column);
const void *cursor_get_bytes(const Cursor *cursor, int column, size_t *size);
const char *cursor_get_text(const Cursor *cursor, int column);

/* Returns false unless the column has exactly `size` bytes. */
bool cursor_get_record(const Cursor *cursor, int column, void *record, size_t size);

/* Returns the first column of the first row, or 0. */
int64_t database_query_integer(Database *database, const char *sql, SqlValues values);

/* Both return the first column of every row, in a new array. */
GArray *database_query_digests(Database *database, const char *sql, SqlValues values);
GPtrArray *database_query_strings(Database *database, const char *sql, SqlValues values);
