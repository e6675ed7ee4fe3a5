/* Opens the stores that released versions wrote. Each archive beside this file holds a project and
 * its store, as create_project leaves them. To add the archive of a release:
 *
 *     DERIVEFS=/release/derivefs SAVE_ARCHIVE=/tmp/format-N.tar.gz scripts/test upgrade
 */
#include "cache/store/migration.h"
#include "tests/remote/servers.h"

#include <errno.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const ARCHIVES[] = {"format-1.tar.gz"};

static constexpr char RULES[] =
    "daily/YEAR-MONTH-MDAY;raw/YEARMONTHMDAY;ran daily && ./scale.sh DEPEND > OBJECT;\n"
    "monthly/YEAR-MONTH;^daily/YEAR-MONTH-MDAY;ran monthly && cat DEPEND > OBJECT;\n"
    "partial/YEAR-MONTH;^raw/YEARMONTHMDAY;ran partial && cat DEPEND > OBJECT;\n"
    "pair/{n}.a,pair/{n}.b;pairs/{n};ran pair && cat DEPEND | tee OBJECT1 > OBJECT2;\n"
    "moved/{n};inbox/{n};ran moved && mv DEPEND OBJECT;\n"
    "adopted/{n};legacy/{n};ran adopted && cat DEPEND > OBJECT;\n"
    "mirror/{n};http://archive.invalid/{n}.dat;ran mirror && cat DEPEND > OBJECT;\n"
    "broken;pairs/p;ran broken && echo no licence && cat DEPEND > OBJECT && false;\n"
    "Option;after;delete;\n"
    "printed/{n};spool/{n};ran printed && cat DEPEND > OBJECT;\n"
    "Option;claim;hide;\n"
    "claimed/{n};hot/{n};ran claimed && cat DEPEND > OBJECT;\n";

/* The proxy keeps the server's port out of the URL, which is part of each key. */
static void start_server(void)
{
    start_service(HTTP, "");
    g_setenv("http_proxy", get_service_url(HTTP), true);
    g_unsetenv("no_proxy");
    g_unsetenv("NO_PROXY");
}

static void create_project(void)
{
    write_rules(RULES);
    write_script("scale.sh", "sed s/$/0/ \"$1\"");
    write_days("raw/%Y%m%d", "2024-01-01", "2024-01-03", "%-d");
    write_file("pairs/p", "pair");
    write_file("inbox/m", "moved");
    write_file("legacy/a", "input");
    write_file("adopted/a", "made by another tool");
    write_file("spool/s", "printed");
    write_file("hot/c", "claimed");
    publish_file("here.dat", "downloaded", "2020-01-02");
    publish_file("gone.dat", "withdrawn", "2020-01-02");
    run_checked("derivefs adopt adopted; rm -r adopted");
    /* The partial output of `broken` is salvaged unless a blob already has its content. */
    run_checked("derivefs build pair");
    expect_exit("derivefs build", 1, "broken");
    /* Leaves a superseded version of a day and of both months. */
    run_checked("echo 7 > raw/20240103; derivefs build monthly partial");
    run_checked("rm -r raw/20240101 srv/gone.dat printed; rm -rf moved");
    /* Leaves a claim in the journal, on a source whose earlier content has a stored result. */
    run_checked("echo next > hot/c");
    ck_assert_int_ne(
        run_shell("DERIVEFS_CRASH_AT=claimed-path-entered:1 derivefs build claimed").status, 0);
    expect_output("ls -A hot", ".c");
    run_checked("printf claimed > hot/.c");
    take_recorded_runs();
}

static void check_project(void)
{
    expect_output("derivefs ls", "fresh\tadopted/a\n"
                                 "failed\tbroken\n"
                                 "fresh\tclaimed/c\n"
                                 "kept\tdaily/2024-01-01\n"
                                 "fresh\tdaily/2024-01-02\n"
                                 "fresh\tdaily/2024-01-03\n"
                                 "kept\tmirror/gone\n"
                                 "fresh\tmirror/here\n"
                                 "fresh\tmonthly/2024-01\n"
                                 "kept\tmoved/m\n"
                                 "fresh\tpair/p.a\n"
                                 "fresh\tpair/p.b\n"
                                 "kept\tpartial/2024-01\n"
                                 "kept\tprinted/s");
    expect_output("ls -A hot", "c");
    expect_output("derivefs log broken", "no licence");
    expect_message("derivefs verify", "checked");
    mount_project();
    expect_output("cat mnt/daily/* mnt/monthly/* mnt/partial/* | xargs", "10 20 70 10 20 70 1 2 7");
    expect_output(
        "grep -h '' mnt/{adopted,claimed,mirror,moved,pair,printed}/*",
        "made by another tool\nclaimed\nwithdrawn\ndownloaded\nmoved\npair\npair\nprinted");
    expect_output("derivefs status --json | jq -r '.only_copies[], .salvage[]'",
                  "http://archive.invalid/gone.dat\n"
                  "daily/2024-01-01\nmirror/gone\nmoved/m\npartial/2024-01\nprinted/s");
    expect_runs("");
    ck_assert_int_eq(count_log_lines(HTTP, "GET .*dat HTTP"), 0);
}

/* The commands in the rules are hashed into the stored keys, so they must keep calling `ran`. */
static void link_legacy_tool(void)
{
    run_checked("ln -s record_run $SANDBOX/bin/ran");
}

SCENARIO(a_store_of_this_version_reopens_without_running_a_command)
{
    link_legacy_tool();
    start_server();
    create_project();
    if (g_getenv("SAVE_ARCHIVE"))
        run_checked("tar --owner=0 --group=0 --numeric-owner -czf \"$SAVE_ARCHIVE\" .");
    clear_log(HTTP);
    check_project();
}

static void extract_archive(const char *name)
{
    run_checked(format_string("tar -xzf $SANDBOX/upgrade/%s", name));
}

SCENARIO_EACH(a_released_store_opens_without_running_a_command, ARCHIVES)
{
    link_legacy_tool();
    extract_archive(ARCHIVES[row]);
    start_server();
    check_project();
}

/* 0.1.0 built `count` from `count;code;record_run count && cat DEPEND/lib/a > OBJECT;`, while code/
 * held .git, lib/__pycache__ and lib/a~. */
SCENARIO(ignored_entries_of_a_directory_parent_rerun_nothing)
{
    extract_archive("format-1-directory.tar.gz");
    expect_output("derivefs ls", "fresh\tcount");
    run_checked("derivefs build");
    run_checked("echo 2 > code/.git/HEAD; rm -r code/lib/__pycache__; echo 3 > code/b~");
    mount_project();
    expect_output("cat mnt/count", "1");
    expect_runs("");
    run_checked("echo 4 > code/lib/a");
    expect_output("cat mnt/count", "4");
    expect_runs("count");
}

static bool execute_sql(sqlite3 *connection, const char *sql)
{
    return sqlite3_exec(connection, sql, nullptr, nullptr, nullptr) == SQLITE_OK;
}

/* Returns the first column of the first row, or 0. */
static int query_index(const char *sql)
{
    sqlite3 *connection = nullptr;
    sqlite3_stmt *statement = nullptr;
    sqlite3_open(".derivefs/index.db", &connection);
    ck_assert_int_eq(sqlite3_prepare_v2(connection, sql, -1, &statement, nullptr), SQLITE_OK);
    const int result = sqlite3_step(statement);
    ck_assert(result == SQLITE_ROW || result == SQLITE_DONE);
    const int value = sqlite3_column_int(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(connection);
    return value;
}

/* Returns nullptr on success, and otherwise the error message. */
static const char *open_with_migrations(const MigrationStep *steps)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Loop) loop = loop_new(nullptr);
    g_autoptr(Store) store = store_open_with_migrations(loop, ".derivefs", steps, &error);
    return store ? nullptr : format_string("%s", error->message);
}

/* The padding exceeds SQLite's page cache, so uncommitted pages reach the disk. */
static bool copy_versions(sqlite3 *connection, GError **error)
{
    return execute_sql(connection, "INSERT INTO saved SELECT *, zeroblob(1 << 19) FROM renamed") ||
           fail_with_errno(error, "cannot copy the versions");
}

/* Formats 2 and 3 are unusable, and no step can run twice. */
static const MigrationStep TEST_STEPS[] = {
    {"rename versions", "ALTER TABLE version RENAME TO renamed", nullptr},
    {"copy versions", "CREATE TABLE saved(a, b, c, d, e, f, padding)", copy_versions},
    {"restore versions", "ALTER TABLE renamed RENAME TO version", nullptr},
    {},
};

/* Also removes the effect of TEST_STEPS, so that derivefs can check the content. */
static void check_migrated_project(void)
{
    ck_assert_int_eq(query_index("PRAGMA user_version"), 4);
    ck_assert_int_eq(query_index("SELECT count(*) FROM saved"),
                     query_index("SELECT count(*) FROM version"));
    query_index("DROP TABLE saved");
    query_index("PRAGMA user_version = 1");
    start_server();
    check_project();
}

SCENARIO(an_older_format_is_migrated_once)
{
    link_legacy_tool();
    extract_archive("format-1.tar.gz");
    ck_assert_pstr_eq(open_with_migrations(TEST_STEPS), nullptr);
    ck_assert_pstr_eq(open_with_migrations(TEST_STEPS), nullptr);
    check_migrated_project();
}

SCENARIO(a_migration_resumes_from_an_intermediate_format)
{
    link_legacy_tool();
    extract_archive("format-1.tar.gz");
    query_index(TEST_STEPS[0].sql);
    query_index("PRAGMA user_version = 2");
    ck_assert_pstr_eq(open_with_migrations(TEST_STEPS), nullptr);
    check_migrated_project();
}

SCENARIO(a_new_index_has_the_latest_format)
{
    link_legacy_tool();
    ck_assert_pstr_eq(open_with_migrations(TEST_STEPS), nullptr);
    ck_assert_int_eq(query_index("PRAGMA user_version"), 4);
    ck_assert_int_eq(query_index("SELECT count(*) FROM saved"), 0);
}

static const struct {
    const char *crash_setting;
    int expected_format;
} CRASH_CASES[] = {
    {"migration-step:1", 1},
    {"migration-step:2", 1},
    {"migration-commit:1", 1},
    {"migration-committed:1", 4},
};

SCENARIO_EACH(a_killed_migration_is_atomic_and_can_be_repeated, CRASH_CASES)
{
    link_legacy_tool();
    extract_archive("format-1.tar.gz");
    const pid_t child = fork();
    if (child == 0) {
        g_setenv("DERIVEFS_CRASH_AT", CRASH_CASES[row].crash_setting, true);
        open_with_migrations(TEST_STEPS);
        _exit(0);
    }
    int status = 0;
    ck_assert(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGKILL);
    /* Inspects a copy, so that the store itself has to recover the WAL. */
    run_checked("cp -a .derivefs crashed");
    ck_assert_int_eq(query_index("PRAGMA user_version"), CRASH_CASES[row].expected_format);
    run_checked("rm -rf .derivefs; mv crashed .derivefs");
    ck_assert_pstr_eq(open_with_migrations(TEST_STEPS), nullptr);
    check_migrated_project();
}

static bool reject_rows(sqlite3 *, GError **error)
{
    g_set_error_literal(error, CACHE_ERROR, EINVAL, "invalid record");
    return false;
}

static bool ignore_rollback(sqlite3 *connection, GError **)
{
    return !execute_sql(connection, "INSERT OR ROLLBACK INTO inputs SELECT * FROM inputs");
}

static const struct {
    const char *sql;
    bool (*convert_rows)(sqlite3 *connection, GError **error);
    const char *expected_message;
} FAILURE_CASES[] = {
    {"DELETE FROM absent", nullptr, "no such table: absent"},
    {"INSERT INTO inputs SELECT * FROM inputs", nullptr, "UNIQUE constraint failed: inputs.id"},
    {"COMMIT", nullptr, "not authorized"},
    {"DELETE FROM blob", reject_rows, "invalid record"},
    {nullptr, ignore_rollback, "the transaction was rolled back"},
};

SCENARIO_EACH(a_failed_migration_leaves_the_index_unchanged, FAILURE_CASES)
{
    link_legacy_tool();
    extract_archive("format-1.tar.gz");
    const MigrationStep steps[] = {
        {"delete versions", "DELETE FROM current; DELETE FROM version", nullptr},
        {"test", FAILURE_CASES[row].sql, FAILURE_CASES[row].convert_rows},
        {},
    };
    ck_assert_pstr_eq(
        open_with_migrations(steps),
        format_string("cannot migrate the index %s from format 1 to 3, so it is unchanged: "
                      "step 2 (test) failed: %s",
                      run_checked("realpath .derivefs/index.db"),
                      FAILURE_CASES[row].expected_message));
    ck_assert_int_eq(query_index("PRAGMA user_version"), 1);
    start_server();
    check_project();
}

SCENARIO(a_migration_on_a_full_disk_fails_and_can_be_repeated)
{
    link_legacy_tool();
    enter_user_namespace();
    run_checked("mkdir .derivefs");
    ck_assert_int_eq(mount("tmpfs", ".derivefs", "tmpfs", 0, "size=4m"), 0);
    extract_archive("format-1.tar.gz");
    const char *message = open_with_migrations(TEST_STEPS);
    ck_assert(message && strstr(message, "so it is unchanged: step 2 (copy versions) failed"));
    ck_assert_int_eq(query_index("PRAGMA user_version"), 1);
    ck_assert_int_gt(query_index("SELECT count(*) FROM version"), 0);
    ck_assert_int_eq(mount("tmpfs", ".derivefs", "tmpfs", MS_REMOUNT, "size=64m"), 0);
    ck_assert_pstr_eq(open_with_migrations(TEST_STEPS), nullptr);
    ck_assert_int_eq(query_index("PRAGMA user_version"), 4);
}
