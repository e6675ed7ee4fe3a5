/* The index's schema, and its migration from older formats.
 *
 * `PRAGMA user_version` holds the format. Step N of a table, counting from 1, converts format N to
 * N + 1. A new index is created in format 1 and runs every step, so it cannot differ from a
 * migrated one. */
#pragma once

#include "cache/store/store.h"

#include <sqlite3.h>

/* A step runs inside a transaction; BEGIN, COMMIT and ROLLBACK fail. It must change nothing outside
 * the database, because that could not be rolled back. */
struct MigrationStep {
    const char *description; /* for error messages; nullptr terminates the table */
    const char *sql;         /* optional */
    /* Optional; runs after `sql`, and must finalize its statements. */
    bool (*convert_rows)(sqlite3 *connection, GError **error);
};

extern const MigrationStep INDEX_MIGRATIONS[];

int migration_get_latest_format(const MigrationStep *steps);

/* Creates the latest format in an empty database, inside the caller's transaction. */
[[nodiscard]] bool migration_create_schema(sqlite3 *connection, const MigrationStep *steps,
                                           GError **error);

/* Converts `format` to the latest one in a single transaction. After a failure or a crash the
 * database is unchanged, so the release that wrote it can still open it. */
[[nodiscard]] bool migration_upgrade_schema(sqlite3 *connection, const MigrationStep *steps,
                                            int format, GError **error);

/* Maps the SQLite error `result` to ENOSPC or EIO. */
int convert_sqlite_error(sqlite3 *connection, int result);
