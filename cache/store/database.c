#include "cache/store/database.h"

#include "cache/base/crash_point.h"
#include "cache/store/checkpoint.h"
#include "cache/store/index_vfs.h"
#include "cache/store/migration.h"

#include <errno.h>
#include <unistd.h>

static constexpr Time COMMIT_DELAY = SECOND / 5;
static constexpr Time RETRY_DELAY = 2 * SECOND;
static constexpr unsigned MAX_BATCH_WRITES = 16384;
static constexpr size_t MAX_BATCH_BYTES = 8 * 1024 * 1024;
static constexpr int CHECKPOINT_PAGES = 8192;

/* With cache_spill off, only a commit writes to the disk. */
static constexpr char CONNECTION_SETTINGS[] = "PRAGMA journal_mode = WAL;"
                                              "PRAGMA synchronous = NORMAL;"
                                              "PRAGMA cache_spill = OFF;"
                                              "PRAGMA cache_size = -16384;"
                                              "PRAGMA temp_store = MEMORY;"
                                              "PRAGMA cell_size_check = ON;"
                                              "PRAGMA secure_delete = OFF;"
                                              "PRAGMA journal_size_limit = 0;";

/* One allocation: the bytes of the values follow the array. */
typedef struct {
    const char *sql;
    size_t count;
    SqlValue values[];
} PendingWrite;

typedef enum {
    DATABASE_OK,
    DATABASE_NEEDS_REPLAY, /* the transaction must be restarted from `pending_writes` */
    DATABASE_SUSPECT,      /* the file must be reopened and checked before the replay */
    DATABASE_CORRUPT       /* the file must be replaced before the replay */
} DatabaseState;

struct Database {
    Loop *loop;
    char *path;
    const MigrationStep *migrations;
    DatabaseHooks hooks;
    sqlite3 *connection;
    GHashTable *statements;    /* keyed by the address of their SQL text */
    GPtrArray *pending_writes; /* PendingWrite, since the last commit */
    size_t pending_bytes;
    DatabaseState state;
    GError *last_error; /* cleared by a successful commit */
    unsigned epoch;
    unsigned cursor_count; /* while nonzero, the database is neither committed nor replaced */
    bool is_initializing;
    bool has_failed_read;
    int wal_page_count;
    Checkpoint *checkpoint;
    Timer commit_timer;
};

static void schedule_commit(Database *database, Time delay)
{
    timer_set_earliest(database->loop, &database->commit_timer,
                       loop_get_time(database->loop) + delay);
}

/* Returns whether `result` is a success. Otherwise records the error and schedules recovery. */
static bool check_result(Database *database, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return true;
    /* The statements are constants, so one that does not match the schema also shows corruption. */
    if (result == SQLITE_ERROR || result == SQLITE_CONSTRAINT)
        database->state = DATABASE_CORRUPT;
    const bool is_suspect = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
    database->state = MAX(database->state, is_suspect ? DATABASE_SUSPECT : DATABASE_NEEDS_REPLAY);
    database->epoch++;
    g_clear_error(&database->last_error);
    schedule_commit(database, RETRY_DELAY);
    return fail_with_code(&database->last_error, convert_sqlite_error(database->connection, result),
                          "cannot use the index %s: %s", database->path, sqlite3_errstr(result));
}

static bool execute_sql(Database *database, const char *sql)
{
    return check_result(database,
                        sqlite3_exec(database->connection, sql, nullptr, nullptr, nullptr));
}

static Cursor start_statement(Database *database, const char *sql, SqlValues values)
{
    Cursor cursor = {.database = database};
    database->cursor_count++;
    if (database->state >= DATABASE_SUSPECT)
        return cursor;
    cursor.statement = g_hash_table_lookup(database->statements, sql);
    cursor.is_temporary = sqlite3_stmt_busy(cursor.statement);
    if (!cursor.statement || cursor.is_temporary) {
        if (!check_result(database, sqlite3_prepare_v2(database->connection, sql, -1,
                                                       &cursor.statement, nullptr)))
            return cursor;
        if (!cursor.is_temporary)
            g_hash_table_insert(database->statements, (char *)sql, cursor.statement);
    }
    for (size_t i = 0; i < values.count; i++) {
        const SqlValue *value = &values.items[i];
        if (value->bytes)
            sqlite3_bind_blob64(cursor.statement, (int)i + 1, value->bytes, value->integer,
                                SQLITE_STATIC);
        else
            sqlite3_bind_int64(cursor.statement, (int)i + 1, value->integer);
    }
    return cursor;
}

bool cursor_step(Cursor *cursor)
{
    if (!cursor->statement)
        return false;
    const int result = sqlite3_step(cursor->statement);
    if (!check_result(cursor->database, result))
        cursor->database->has_failed_read |= cursor->is_query;
    return result == SQLITE_ROW;
}

void cursor_clear(Cursor *cursor)
{
    if (cursor->is_temporary)
        sqlite3_finalize(cursor->statement);
    else
        sqlite3_reset(cursor->statement);
    cursor->database->cursor_count--;
}

int64_t cursor_get_integer(const Cursor *cursor, int column)
{
    return sqlite3_column_int64(cursor->statement, column);
}

const void *cursor_get_bytes(const Cursor *cursor, int column, size_t *size)
{
    const void *bytes = sqlite3_column_blob(cursor->statement, column);
    *size = sqlite3_column_bytes(cursor->statement, column);
    return bytes ? bytes : "";
}

const char *cursor_get_text(const Cursor *cursor, int column)
{
    const char *text = (const char *)sqlite3_column_text(cursor->statement, column);
    return text ? text : "";
}

bool cursor_get_record(const Cursor *cursor, int column, void *record, size_t size)
{
    size_t actual_size = 0;
    const void *bytes = cursor_get_bytes(cursor, column, &actual_size);
    if (actual_size == size)
        memcpy(record, bytes, size);
    return actual_size == size;
}

static void run_statement(Database *database, const char *sql, SqlValues values)
{
    g_auto(Cursor) cursor = start_statement(database, sql, values);
    cursor_step(&cursor);
}

static void apply_write(Database *database, const char *sql, SqlValues values)
{
    if (database->state == DATABASE_OK && sqlite3_get_autocommit(database->connection))
        run_statement(database, "BEGIN", NO_VALUES);
    if (database->state == DATABASE_OK)
        run_statement(database, sql, values);
}

static void replay_writes(Database *database)
{
    if (!sqlite3_get_autocommit(database->connection))
        sqlite3_exec(database->connection, "ROLLBACK", nullptr, nullptr, nullptr);
    database->state = DATABASE_OK;
    database->epoch++;
    for (guint i = 0; i < database->pending_writes->len; i++) {
        const PendingWrite *write = database->pending_writes->pdata[i];
        apply_write(database, write->sql, (SqlValues){write->values, write->count});
    }
}

static int on_wal_commit(void *data, sqlite3 *, const char *, int page_count)
{
    ((Database *)data)->wal_page_count = page_count;
    return SQLITE_OK;
}

static void close_connection(Database *database)
{
    g_clear_pointer(&database->checkpoint, checkpoint_cancel);
    g_hash_table_remove_all(database->statements);
    if (database->connection && database->state >= DATABASE_SUSPECT)
        sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    sqlite3_close(g_steal_pointer(&database->connection));
}

static bool open_connection(Database *database)
{
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    database->state = DATABASE_OK;
    const int result =
        sqlite3_open_v2(database->path, &database->connection, flags, index_vfs_get_name());
    if (!check_result(database, result))
        return false;
    sqlite3_wal_hook(database->connection, on_wal_commit, database);
    return true;
}

/* One transaction sets the format and the schema, so a crash leaves format 0 to be recreated. */
static bool create_database(Database *database)
{
    /* An empty file needs no fsync. CONNECTION_SETTINGS enables syncing again. */
    if (!open_connection(database) || !execute_sql(database, "PRAGMA synchronous = OFF") ||
        !execute_sql(database, CONNECTION_SETTINGS) || !execute_sql(database, "BEGIN"))
        return false;
    if (!migration_create_schema(database->connection, database->migrations,
                                 &database->last_error)) {
        g_prefix_error(&database->last_error, "cannot create the index %s: ", database->path);
        schedule_commit(database, RETRY_DELAY);
        return false;
    }
    database->is_initializing = true;
    database->hooks.insert_initial_rows(database->hooks.data);
    database->is_initializing = false;
    check_crash_point("index-create");
    return database->state == DATABASE_OK && execute_sql(database, "COMMIT");
}

static void recreate_database(Database *database)
{
    database->state = DATABASE_CORRUPT;
    close_connection(database);
    g_clear_error(&database->last_error);
    if (database->hooks.salvage_files(database->hooks.data, &database->last_error) &&
        create_database(database)) {
        /* The rows that a query missed are now missing indeed. */
        database->has_failed_read = false;
        replay_writes(database);
    } else {
        database->state = DATABASE_CORRUPT;
    }
}

/* Any other error than ENOENT says nothing about the file. */
static bool is_file_missing(const Database *database)
{
    return access(database->path, F_OK) != 0 && errno == ENOENT;
}

static int read_format(Database *database)
{
    g_auto(Cursor) cursor = start_statement(database, "PRAGMA user_version", NO_VALUES);
    return cursor_step(&cursor) ? cursor_get_integer(&cursor, 0) : 0;
}

static void run_integrity_check(Database *database)
{
    const unsigned failure_count = index_vfs_get_failure_count();
    g_auto(Cursor) cursor = start_statement(database, "PRAGMA integrity_check(1)", NO_VALUES);
    if (cursor_step(&cursor) && !g_str_equal(cursor_get_text(&cursor, 0), "ok"))
        check_result(database, failure_count == index_vfs_get_failure_count() ? SQLITE_CORRUPT
                                                                              : SQLITE_IOERR);
}

/* A bad read can look like corruption, so only a new connection's check condemns the file. It
 * remains suspect while it cannot be read. */
static void recheck_database(Database *database)
{
    close_connection(database);
    if (is_file_missing(database)) {
        database->state = DATABASE_CORRUPT;
        return;
    }
    if (open_connection(database) && read_format(database) > 0 &&
        execute_sql(database, CONNECTION_SETTINGS))
        run_integrity_check(database);
    else if (database->state == DATABASE_OK)
        database->state = DATABASE_CORRUPT;
    if (database->state == DATABASE_NEEDS_REPLAY) {
        database->state = DATABASE_SUSPECT;
        return;
    }
    if (database->state == DATABASE_OK)
        replay_writes(database);
    if (database->state == DATABASE_SUSPECT)
        database->state = DATABASE_CORRUPT;
}

static void recover_database(Database *database)
{
    if (database->state == DATABASE_NEEDS_REPLAY)
        replay_writes(database);
    if (database->state == DATABASE_SUSPECT)
        recheck_database(database);
    if (database->state == DATABASE_CORRUPT)
        recreate_database(database);
}

/* Recovers before the next statement. If that fails, only the commit timer retries. */
static void recover_if_idle(Database *database)
{
    if (database->state == DATABASE_OK || database->cursor_count > 0 || database->is_initializing)
        return;
    if (database->connection)
        recover_database(database);
    if (database->state >= DATABASE_SUSPECT)
        close_connection(database);
}

static void on_checkpoint_done(void *data)
{
    Database *database = data;
    database->checkpoint = nullptr;
    database->wal_page_count = 0;
    if (database->pending_writes->len == 0)
        return;
    /* SQLite resets the WAL only in a transaction that began after the checkpoint. */
    database->state = MAX(database->state, DATABASE_NEEDS_REPLAY);
    schedule_commit(database, 0);
}

static bool try_commit(Database *database)
{
    recover_database(database);
    if (database->state == DATABASE_OK && !sqlite3_get_autocommit(database->connection)) {
        check_crash_point("index-commit");
        run_statement(database, "COMMIT", NO_VALUES);
    }
    return database->state == DATABASE_OK;
}

bool database_commit(Database *database, GError **error)
{
    if (database->cursor_count > 0)
        return fail_with_code(error, EBUSY, "cannot commit the index while it is being read");
    /* On a full disk, truncating the WAL may free enough space. */
    if (!try_commit(database) && database->state == DATABASE_NEEDS_REPLAY) {
        sqlite3_exec(database->connection, "ROLLBACK", nullptr, nullptr, nullptr);
        sqlite3_wal_checkpoint_v2(database->connection, nullptr, SQLITE_CHECKPOINT_TRUNCATE,
                                  nullptr, nullptr);
    }
    if (!try_commit(database)) {
        schedule_commit(database, RETRY_DELAY);
        g_propagate_error(error, g_error_copy(database->last_error));
        return false;
    }
    timer_cancel(&database->commit_timer);
    g_clear_error(&database->last_error);
    g_ptr_array_set_size(database->pending_writes, 0);
    database->pending_bytes = 0;
    database->hooks.on_commit(database->hooks.data);
    if (database->wal_page_count >= CHECKPOINT_PAGES && !database->checkpoint)
        database->checkpoint =
            checkpoint_start(database->loop, database->path, on_checkpoint_done, database);
    return true;
}

static void on_commit_due(void *data)
{
    Database *database = data;
    const bool was_failing = database->last_error;
    g_autoptr(GError) error = nullptr;
    if (!database->checkpoint && !database_commit(database, &error) && !was_failing)
        g_message("%s; will keep trying", error->message);
}

static void buffer_write(Database *database, const char *sql, SqlValues values)
{
    size_t size = sizeof(PendingWrite) + values.count * sizeof(SqlValue);
    for (size_t i = 0; i < values.count; i++)
        size += values.items[i].bytes ? values.items[i].integer : 0;
    PendingWrite *write = g_malloc(size);
    *write = (PendingWrite){sql, values.count};
    char *bytes = (char *)&write->values[values.count];
    for (size_t i = 0; i < values.count; i++) {
        const SqlValue value = values.items[i];
        write->values[i] = value.bytes ? BYTES(bytes, value.integer) : value;
        if (value.bytes)
            bytes = mempcpy(bytes, value.bytes, value.integer);
    }
    g_ptr_array_add(database->pending_writes, write);
    database->pending_bytes += size;
}

void database_write(Database *database, const char *sql, SqlValues values)
{
    recover_if_idle(database);
    apply_write(database, sql, values);
    if (database->is_initializing)
        return;
    buffer_write(database, sql, values);
    if (database->pending_writes->len == 1)
        schedule_commit(database, COMMIT_DELAY);
}

void database_end_change(Database *database)
{
    if (!database->last_error && (database->pending_writes->len >= MAX_BATCH_WRITES ||
                                  database->pending_bytes >= MAX_BATCH_BYTES))
        (void)database_commit(database, nullptr);
}

Cursor database_query(Database *database, const char *sql, SqlValues values)
{
    recover_if_idle(database);
    Cursor cursor = start_statement(database, sql, values);
    cursor.is_query = true;
    /* In any other state, the query lacks the pending writes or does not run. */
    database->has_failed_read |= database->state != DATABASE_OK;
    return cursor;
}

bool database_has_failed_read(Database *database)
{
    if (database->has_failed_read && database->state >= DATABASE_SUSPECT)
        recover_if_idle(database);
    return database->has_failed_read;
}

void database_clear_failed_read(Database *database)
{
    database->has_failed_read = false;
    database->epoch++;
}

int64_t database_query_integer(Database *database, const char *sql, SqlValues values)
{
    g_auto(Cursor) cursor = database_query(database, sql, values);
    return cursor_step(&cursor) ? cursor_get_integer(&cursor, 0) : 0;
}

GArray *database_query_digests(Database *database, const char *sql, SqlValues values)
{
    GArray *digests = g_array_new(false, false, sizeof(Digest));
    g_auto(Cursor) cursor = database_query(database, sql, values);
    for (Digest digest; cursor_step(&cursor);)
        if (cursor_get_record(&cursor, 0, &digest, sizeof digest))
            g_array_append_val(digests, digest);
    return digests;
}

GPtrArray *database_query_strings(Database *database, const char *sql, SqlValues values)
{
    GPtrArray *strings = g_ptr_array_new_with_free_func(g_free);
    g_auto(Cursor) cursor = database_query(database, sql, values);
    while (cursor_step(&cursor))
        g_ptr_array_add(strings, g_strdup(cursor_get_text(&cursor, 0)));
    return strings;
}

unsigned database_get_epoch(const Database *database)
{
    return database->epoch;
}

bool database_check_integrity(Database *database)
{
    recover_if_idle(database);
    run_integrity_check(database);
    if (database->state == DATABASE_SUSPECT && database->cursor_count == 0)
        recheck_database(database);
    database->has_failed_read |= database->state != DATABASE_OK;
    const bool is_intact = database->state != DATABASE_CORRUPT;
    recover_if_idle(database);
    return is_intact;
}

static void finalize_statement(void *statement)
{
    sqlite3_finalize(statement);
}

/* Fails only if the format is unusable. Other failures are left in `state`. */
static bool connect_and_migrate(Database *database, GError **error)
{
    /* SQLite would delete the WAL of a missing file, which may be the only remaining data. */
    const bool exists = !is_file_missing(database);
    const int latest_format = migration_get_latest_format(database->migrations);
    const int format = exists && open_connection(database) ? read_format(database) : 0;
    if (format > latest_format)
        return fail_with_code(
            error, EPROTO,
            "the index %s has format %d, and this derivefs reads format %d: use a newer "
            "derivefs, or another store",
            database->path, format, latest_format);
    if (format > 0 && format < latest_format &&
        !migration_upgrade_schema(database->connection, database->migrations, format, error))
        return false;
    if (format > 0)
        execute_sql(database, CONNECTION_SETTINGS);
    else if (database->state == DATABASE_OK)
        database->state = DATABASE_CORRUPT;
    return true;
}

static bool open_file(Database *database, GError **error)
{
    if (!connect_and_migrate(database, error))
        return false;
    if (database->state >= DATABASE_SUSPECT) {
        close_connection(database);
        g_clear_error(&database->last_error);
        if (!connect_and_migrate(database, error))
            return false;
    }
    if (database->state >= DATABASE_SUSPECT)
        recreate_database(database);
    if (database->state != DATABASE_OK)
        g_propagate_error(error, g_steal_pointer(&database->last_error));
    return database->state == DATABASE_OK;
}

bool database_open(Loop *loop, const char *path, const MigrationStep *migrations,
                   const DatabaseHooks *hooks, Database **database_out, GError **error)
{
    Database *database = *database_out = g_new0(Database, 1);
    database->loop = loop;
    database->path = g_strdup(path);
    database->migrations = migrations;
    database->hooks = *hooks;
    database->statements = g_hash_table_new_full(nullptr, nullptr, nullptr, finalize_statement);
    database->pending_writes = g_ptr_array_new_with_free_func(g_free);
    database->commit_timer = (Timer){.callback = on_commit_due, .data = database};
    if (open_file(database, error))
        return true;
    g_clear_pointer(database_out, database_close);
    return false;
}

void database_close(Database *database)
{
    close_connection(database);
    timer_cancel(&database->commit_timer);
    g_hash_table_unref(database->statements);
    g_ptr_array_unref(database->pending_writes);
    g_clear_error(&database->last_error);
    g_free(database->path);
    g_free(database);
}
