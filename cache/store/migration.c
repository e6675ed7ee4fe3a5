#include "cache/store/migration.h"

#include "cache/base/crash_point.h"

#include <errno.h>

/* Format 1. Never edit it: append a step to INDEX_MIGRATIONS.
 *
 * Paths and names are BLOBs, because they may contain any bytes. `current` duplicates a row of
 * `version`, so that a freshness check reads one narrow table. */
static constexpr char INITIAL_SCHEMA[] =
    "CREATE TABLE source(path PRIMARY KEY, record) WITHOUT ROWID;"
    "CREATE TABLE current(path PRIMARY KEY, record) WITHOUT ROWID;"
    "CREATE TABLE version(path, key, digest, record, superseded, inputs,"
    " PRIMARY KEY(path, key, digest)) WITHOUT ROWID;"
    "CREATE INDEX version_by_digest ON version(digest);"
    "CREATE TABLE inputs(id INTEGER PRIMARY KEY, list);"
    "CREATE TABLE blob(digest PRIMARY KEY, size, last_read, inherited) WITHOUT ROWID;"
    "CREATE TABLE unsynced(id INTEGER PRIMARY KEY, digest);"
    "CREATE TABLE note(topic, name, value, PRIMARY KEY(topic, name)) WITHOUT ROWID;"
    "CREATE TABLE usage(count, bytes, ledger);"
    "INSERT INTO usage VALUES(0, 0, 0);"
    "CREATE TRIGGER blob_added AFTER INSERT ON blob BEGIN"
    " UPDATE usage SET count = count + 1, bytes = bytes + new.size; END;"
    "CREATE TRIGGER blob_removed AFTER DELETE ON blob BEGIN"
    " UPDATE usage SET count = count - 1, bytes = bytes - old.size; END;";

/* Append only: stores exist in every released format. */
const MigrationStep INDEX_MIGRATIONS[] = {
    /* Every record of format 1 is valid in format 2, but a reader of format 1 must be refused. */
    {.description = "allow mtimes in inputs, retained sources and manifests",
     .sql = "CREATE TABLE entry(manifest, digest, PRIMARY KEY(manifest, digest)) WITHOUT ROWID;"
            "CREATE INDEX entry_by_digest ON entry(digest);"
            "CREATE TABLE sidecar(directory, name, object, manifest, object_digest,"
            " PRIMARY KEY(directory, name, object, manifest)) WITHOUT ROWID;"
            "CREATE INDEX sidecar_by_object ON sidecar(object);"
            "INSERT INTO note SELECT CAST('migrated-from' AS BLOB), CAST('1' AS BLOB), x'01'"
            " WHERE EXISTS (SELECT 1 FROM version);"},
    {},
};

int migration_get_latest_format(const MigrationStep *steps)
{
    int format = 1;
    while (steps[format - 1].description)
        format++;
    return format;
}

int convert_sqlite_error(sqlite3 *connection, int result)
{
    const int code = result == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(connection);
    return code == ENOSPC || code == EDQUOT ? ENOSPC : EIO;
}

static bool execute_sql(sqlite3 *connection, const char *sql, GError **error)
{
    const int result = sqlite3_exec(connection, sql, nullptr, nullptr, nullptr);
    return result == SQLITE_OK || fail_with_code(error, convert_sqlite_error(connection, result),
                                                 "%s", sqlite3_errmsg(connection));
}

static int deny_transactions(void *, int action, const char *, const char *, const char *,
                             const char *)
{
    return action == SQLITE_TRANSACTION ? SQLITE_DENY : SQLITE_OK;
}

static bool run_step(sqlite3 *connection, const MigrationStep *step, GError **error)
{
    sqlite3_set_authorizer(connection, deny_transactions, nullptr);
    const bool has_succeeded = (!step->sql || execute_sql(connection, step->sql, error)) &&
                               (!step->convert_rows || step->convert_rows(connection, error));
    sqlite3_set_authorizer(connection, nullptr, nullptr);
    /* SQLite rolls back by itself after some errors, and would then commit each later statement. */
    return has_succeeded && (!sqlite3_get_autocommit(connection) ||
                             fail_with_code(error, EIO, "the transaction was rolled back"));
}

static bool run_steps(sqlite3 *connection, const MigrationStep *steps, int format, GError **error)
{
    for (const MigrationStep *step = &steps[format - 1]; step->description; step++, format++) {
        if (!run_step(connection, step, error)) {
            g_prefix_error(error, "step %d (%s) failed: ", format, step->description);
            return false;
        }
        check_crash_point("migration-step");
    }
    g_autofree char *sql = g_strdup_printf("PRAGMA user_version = %d", format);
    return execute_sql(connection, sql, error);
}

bool migration_create_schema(sqlite3 *connection, const MigrationStep *steps, GError **error)
{
    return execute_sql(connection, INITIAL_SCHEMA, error) && run_steps(connection, steps, 1, error);
}

bool migration_upgrade_schema(sqlite3 *connection, const MigrationStep *steps, int format,
                              GError **error)
{
    if (execute_sql(connection, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE", error) &&
        run_steps(connection, steps, format, error)) {
        check_crash_point("migration-commit");
        if (execute_sql(connection, "COMMIT", error)) {
            check_crash_point("migration-committed");
            return true;
        }
    }
    sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
    g_prefix_error(error, "cannot migrate the index %s from format %d to %d, so it is unchanged: ",
                   sqlite3_db_filename(connection, "main"), format,
                   migration_get_latest_format(steps));
    return false;
}
