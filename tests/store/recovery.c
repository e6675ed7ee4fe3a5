#include "tests/store/fixture.h"

#include <errno.h>
#include <sqlite3.h>

static void record_and_commit(void)
{
    record_version("a", "rain");
    record_version("b", "snow");
    advance_clock(SECOND);
}

/* Zeroes the content but keeps the size and mtime, as a power loss may. */
static void simulate_torn_write(const char *content)
{
    run_checked(format_string(
        "set -- %s; chmod u+w $1; touch -r $1 time; head -c %zu /dev/zero > $1; touch -r time $1",
        get_blob_path(content), strlen(content)));
}

static bool is_stored(const char *path)
{
    Version version;
    ck_assert(index_get_current_version(test_index, path, &version));
    return version.is_stored;
}

SCENARIO(a_blob_torn_by_a_crash_is_not_reused)
{
    run_until_crash(record_and_commit, nullptr);
    simulate_torn_write("rain");
    open_store();
    ck_assert(!is_stored("a"));
    expect_no_blob("rain");
    expect_current_version("b", "snow");
    close_store();
}

SCENARIO(a_blob_torn_by_power_loss_after_a_clean_close_is_not_reused)
{
    open_store();
    record_version("a", "rain");
    close_store();
    simulate_torn_write("rain");
    write_file("store/lock", "00000000-an-earlier-boot-000000000000");
    open_store();
    ck_assert(!is_stored("a"));
    close_store();
}

static void count_call(const GError *error, void *count)
{
    ck_assert_ptr_null(error);
    ++*(int *)count;
}

static void record_and_sync(void)
{
    int call_count = 0;
    record_version("a", "rain");
    store_sync(store, count_call, &call_count);
    store_sync(store, count_call, &call_count);
    while (call_count < 2)
        loop_iterate(loop, true);
    record_version("b", "snow");
    advance_clock(SECOND);
}

static void sync_and_evict(void)
{
    record_and_sync();
    ck_assert(index_evict_blob(test_index, digest_string("rain")));
}

SCENARIO(a_blob_evicted_just_before_a_crash_is_marked_missing)
{
    run_until_crash(sync_and_evict, nullptr);
    open_store();
    ck_assert(!is_stored("a"));
    expect_current_version("b", "snow");
    close_store();
}

SCENARIO(only_unsynced_blobs_are_verified_after_a_crash)
{
    run_until_crash(record_and_sync, nullptr);
    simulate_torn_write("rain");
    simulate_torn_write("snow");
    open_store();
    ck_assert(is_stored("a") && !is_stored("b"));
    close_store();
}

SCENARIO(closing_completes_pending_sync_requests)
{
    int call_count = 0;
    open_store();
    store_sync(store, count_call, &call_count);
    advance_clock(0);
    store_sync(store, count_call, &call_count);
    close_store();
    ck_assert_int_eq(call_count, 2);
}

static void replace_and_evict(void)
{
    record_version("a", "rain");
    store_commit(store, true, nullptr);
    record_version("a", "snow");
    (void)index_evict_blob(test_index, digest_string("rain"));
}

SCENARIO(a_store_opens_after_a_crash_at_any_point)
{
    int point_index = 1;
    for (; run_until_crash(replace_and_evict, format_string("%d", point_index)); point_index++) {
        open_store();
        ck_assert(index_verify(test_index));
        replace_and_evict();
        expect_current_version("a", "snow");
        close_store();
        expect_salvage("");
        run_checked("rm -rf store");
    }
    ck_assert_int_gt(point_index, 8);
}

SCENARIO(a_full_disk_loses_no_write)
{
    use_small_disk();
    open_store();
    record_version("a", "rain");
    fill_disk();
    for (int i = 0; i < 500; i++)
        index_set_source_digest(test_index, format_string("in/%d", i), 1, digest_string("1"));
    g_autoptr(GError) error = nullptr;
    ck_assert(!store_commit(store, false, &error));
    ck_assert_int_eq(error->code, ENOSPC);
    expect_current_version("a", "rain");
    index_set_metadata(test_index, "claims", "in/1", "1", 1);
    advance_clock(10 * SECOND);
    free_disk_space();
    advance_clock(10 * SECOND);
    run_checked("mkdir copy; cp -a store/* copy");
    g_autoptr(Store) copy = store_open(loop, "copy", nullptr);
    Digest digest;
    g_autoptr(GBytes) metadata = index_get_metadata(store_get_index(copy), "claims", "in/1");
    ck_assert(metadata && index_get_source_digest(store_get_index(copy), "in/499", 1, &digest));
    g_clear_pointer(&copy, store_close);
    close_store();
}

SCENARIO(a_store_on_a_full_disk_opens_and_can_evict)
{
    use_small_disk();
    open_store();
    const char *large_content = format_string("%0200000d", 1);
    record_version("a", large_content);
    close_store();
    fill_disk();
    open_store();
    ck_assert(index_evict_blob(test_index, digest_string(large_content)));
    ck_assert(store_commit(store, true, nullptr));
    close_store();
}

static const char *const INDEX_CORRUPTIONS[] = {
    "rm store/index.db",
    ": > store/index.db",
    "echo garbage > store/index.db",
    "truncate -s 8192 store/index.db",
    "head -c 32768 /dev/urandom | dd of=store/index.db bs=4096 seek=1 conv=notrunc",
};

SCENARIO_EACH(rebuilding_the_index_keeps_every_blob, INDEX_CORRUPTIONS)
{
    open_store();
    Version version = record_version("out/only\ncopy", "rain");
    index_mark_consumed(test_index, "out/only\ncopy", &version);
    record_version("out/kept", "snow");
    close_store();
    run_checked(INDEX_CORRUPTIONS[row]);
    open_store();
    ck_assert(!index_get_current_version(test_index, "out/kept", &version));
    version = record_version("out/new", "snow");
    reopen_store();
    expect_current_version("out/new", "snow");
    ck_assert(!index_evict_blob(test_index, digest_string("rain")));
    index_delete_version(test_index, "out/new", &version);
    expect_blob("snow");
    ck_assert_uint_eq(store_get_usage(store).blob_count, 2);
    expect_output("cat store/salvage/*/out/only?copy", "rain");
    expect_output(
        "awk '$3 == \"out/kept\" {print \"store/blobs/\" substr($1, 1, 2) \"/\" substr($1, 3)}' "
        "store/salvage/*/names.txt",
        get_blob_path("snow"));
    close_store();
}

SCENARIO(pending_writes_survive_index_corruption)
{
    open_store();
    record_version("a", "rain");
    for (int i = 0; i < 2000; i++)
        index_set_metadata(test_index, "logs", format_string("%04d", i), format_string("%0100d", i),
                           100);
    reopen_store();
    record_version("b", "snow");
    run_checked("head -c 65536 /dev/urandom | dd of=store/index.db bs=4096 seek=30 conv=notrunc");
    ck_assert(!index_verify(test_index));
    expect_current_version("b", "snow");
    reopen_store();
    ck_assert(index_verify(test_index));
    expect_current_version("b", "snow");
    expect_blob("rain");
    close_store();
}

SCENARIO(a_newer_index_is_rejected_and_unchanged)
{
    open_store();
    close_store();
    sqlite3 *connection = nullptr;
    sqlite3_open("store/index.db", &connection);
    ck_assert_int_eq(
        sqlite3_exec(connection, "PRAGMA user_version = 99", nullptr, nullptr, nullptr), 0);
    sqlite3_close(connection);
    const char *original_checksum = run_checked("cksum store/index.db");
    g_autoptr(Loop) local_loop = loop_new(nullptr);
    g_autoptr(GError) error = nullptr;
    ck_assert_ptr_null(store_open(local_loop, "store", &error));
    ck_assert_ptr_nonnull(strstr(error->message, "newer derivefs"));
    expect_output("cksum store/index.db", original_checksum);
}

SCENARIO(the_wal_stays_bounded_under_constant_writes)
{
    static const char MEGABYTE[1 << 20];
    open_store();
    for (int i = 0; i < 100; i++) {
        index_set_metadata(test_index, "logs", format_string("%d", i), MEGABYTE, sizeof MEGABYTE);
        advance_clock(SECOND);
    }
    struct stat wal_status;
    while (stat("store/index.db-wal", &wal_status) == 0 && wal_status.st_size > 32 << 20) {
        index_set_metadata(test_index, "logs", "last", &wal_status, sizeof wal_status);
        advance_clock(SECOND);
    }
    reopen_store();
    for (int i = 0; i < 100; i++) {
        g_autoptr(GBytes) metadata = index_get_metadata(test_index, "logs", format_string("%d", i));
        ck_assert_uint_eq(g_bytes_get_size(metadata), sizeof MEGABYTE);
    }
    close_store();
}

SCENARIO(compaction_removes_deleted_versions_from_the_manifest)
{
    open_store();
    const Version version = record_version("out/a", "rain");
    for (int i = 0; i < 400; i++) {
        const char *path = format_string("%03000d", i);
        index_add_version(test_index, path, &version, nullptr, 0);
        index_delete_version(test_index, path, &version);
    }
    close_store();
    expect_output("cut -f 2- store/names.txt", "built\tout/a");
}
