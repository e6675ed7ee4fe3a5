#include "tests/store/fixture.h"

static void collect_version(const VersionRecord *actual, void *records)
{
    g_array_append_val(records, *actual);
}

static GArray *list_versions(const char *path)
{
    GArray *records = g_array_new(false, false, sizeof(VersionRecord));
    index_foreach_version(test_index, path, collect_version, records);
    return records;
}

static VersionRecord find_version_record(const char *path, const char *content)
{
    g_autoptr(GArray) records = list_versions(path);
    for (guint i = 0; i < records->len; i++)
        if (digest_equal(g_array_index(records, VersionRecord, i).version.blob.digest,
                         digest_string(content)))
            return g_array_index(records, VersionRecord, i);
    ck_abort_msg("%s has no version \"%s\"", path, content);
    return (VersionRecord){};
}

SCENARIO(a_version_and_its_inputs_round_trip)
{
    open_store();
    const char *path = "odd/\xff\n'name";
    const VersionInput inputs[] = {
        {"in/\xfe", digest_string("1"), INPUT_DATED, OBSERVED_STATUS, 77},
        {"b", digest_string("2"), 0, OBSERVED_CONTENT, 0}};
    Version version = {digest_string("key"),    publish_blob("rain"),    11, 12, 13,
                       .rule_position = {3, 4}, .flags = VERSION_PARTIAL};
    index_add_version(test_index, path, &version, inputs, 2);
    Version actual;
    ck_assert(!index_get_current_version(test_index, path, &actual));
    index_set_current_version(test_index, path, &version);
    reopen_store();
    ck_assert(index_get_current_version(test_index, path, &actual) &&
              digest_equal(actual.key, version.key));
    ck_assert(actual.pattern_hash == 11 && actual.command_hash == 12 && actual.build_time == 13 &&
              rule_position_equal(actual.rule_position, version.rule_position));
    ck_assert(actual.flags == VERSION_PARTIAL && actual.blob.size == 4 && actual.blob.mode == 0644);
    size_t count = 0;
    g_autofree VersionInput *actual_inputs = index_get_inputs(test_index, path, &actual, &count);
    ck_assert_uint_eq(count, 2);
    ck_assert_str_eq(actual_inputs[0].path, "in/\xfe");
    ck_assert(actual_inputs[0].mtime == 77 && actual_inputs[1].mtime == 0);
    ck_assert(actual_inputs[0].kind == OBSERVED_STATUS &&
              actual_inputs[1].kind == OBSERVED_CONTENT);
    ck_assert(actual_inputs[0].flags == INPUT_DATED &&
              digest_equal(actual_inputs[1].digest, digest_string("2")));
    ck_assert_ptr_null(index_get_inputs(test_index, "other", &actual, &count));
    close_store();
}

SCENARIO(an_earlier_version_can_become_current_again)
{
    open_store();
    const Version first = record_version("a", "rain");
    advance_clock(SECOND);
    record_version("a", "snow");
    ck_assert_int_eq(find_version_record("a", "rain").superseded_time, loop_get_time(loop));
    advance_clock(SECOND);
    Version actual;
    ck_assert(index_find_version(test_index, "a", first.key, &actual) && actual.is_stored);
    index_set_current_version(test_index, "a", &actual);
    ck_assert_int_eq(actual.change_time, loop_get_time(loop));
    ck_assert_int_eq(find_version_record("a", "rain").superseded_time, 0);
    ck_assert_int_eq(find_version_record("a", "snow").superseded_time, loop_get_time(loop));
    close_store();
}

SCENARIO(the_change_time_depends_only_on_the_content)
{
    open_store();
    Version version = record_version("a", "rain");
    const Time first = version.change_time;
    advance_clock(SECOND);
    version.key = digest_string("another key");
    index_add_version(test_index, "a", &version, nullptr, 0);
    index_set_current_version(test_index, "a", &version);
    ck_assert_int_eq(version.change_time, first);
    const Time second = record_version("a", "snow").change_time;
    ck_assert_int_gt(second, first);
    ck_assert_int_ne(record_version("a", "hail").change_time, second);
    close_store();
}

SCENARIO(a_version_stays_consumed)
{
    open_store();
    Version version = record_version("a", "rain");
    index_mark_consumed(test_index, "a", &version);
    record_version("a", "rain");
    ck_assert(index_get_current_version(test_index, "a", &version) &&
              version.flags & VERSION_CONSUMED);
    record_version("a", "snow");
    ck_assert(find_version_record("a", "rain").version.flags & VERSION_CONSUMED);
    close_store();
}

SCENARIO(versions_that_share_a_blob_share_the_stored_flag)
{
    open_store();
    Version version = record_version("a", "rain");
    record_version("b", "rain");
    ck_assert_uint_eq(store_get_usage(store).blob_bytes, 4);
    ck_assert(index_evict_blob(test_index, version.blob.digest));
    ck_assert(index_get_current_version(test_index, "a", &version) && !version.is_stored);
    ck_assert(index_find_version(test_index, "b", version.key, &version) && !version.is_stored);
    ck_assert_uint_eq(store_get_usage(store).blob_count, 0);
    record_version("b", "rain");
    expect_current_version("a", "rain");
    close_store();
}

SCENARIO(a_blob_is_deleted_with_its_last_version)
{
    open_store();
    Version version = record_version("a", "rain");
    record_version("b", "rain");
    index_delete_version(test_index, "a", &version);
    expect_current_version("b", "rain");
    index_delete_version(test_index, "b", &version);
    expect_no_blob("rain");
    g_autoptr(GArray) remaining = list_versions(nullptr);
    ck_assert(remaining->len == 0 && !index_get_current_version(test_index, "a", &version));
    close_store();
}

SCENARIO(read_times_are_persisted)
{
    open_store();
    record_version("a", "rain");
    advance_clock(10 * SECOND);
    index_touch_blob(test_index, digest_string("rain"));
    ck_assert_int_eq(find_version_record("a", "rain").last_read_time, loop_get_time(loop));
    reopen_store();
    ck_assert_int_eq(find_version_record("a", "rain").last_read_time, loop_get_time(loop));
    close_store();
}

static bool append_path(const char *path, void *list)
{
    g_string_append_printf(list, "%s ", path);
    return true;
}

static bool append_paths_below(const char *path, void *list)
{
    index_foreach_path(test_index, path, append_path, list);
    return true;
}

SCENARIO(iteration_by_prefix_is_reentrant)
{
    open_store();
    const char *const paths[] = {"b/2", "a", "b/1", "b/1\xff", "b0"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        record_version(paths[i], "rain");
    g_autoptr(GString) list = g_string_new(nullptr);
    index_foreach_path(test_index, "b/", append_paths_below, list);
    ck_assert_str_eq(list->str, "b/1 b/1\xff b/1\xff b/2 ");
    index_foreach_path(test_index, "", append_path, g_string_truncate(list, 0));
    ck_assert_str_eq(list->str, "a b/1 b/1\xff b/2 b0 ");
    close_store();
}

static void append_metadata(const char *name, const void *value, size_t size, void *list)
{
    g_string_append_printf(list, "%s=%.*s ", name, (int)size, (const char *)value);
}

SCENARIO(metadata_is_scoped_by_topic)
{
    open_store();
    index_set_metadata(test_index, "claims", "in/a", "1", 1);
    index_set_metadata(test_index, "claims", "in/b", "", 0);
    index_set_metadata(test_index, "claims", "in/c", "3", 1);
    index_set_metadata(test_index, "claims", "in/c", nullptr, 0);
    index_set_metadata(test_index, "logs", "in/d", "4", 1);
    reopen_store();
    g_autoptr(GString) list = g_string_new(nullptr);
    index_foreach_metadata(test_index, "claims", "in/", append_metadata, list);
    ck_assert_str_eq(list->str, "in/a=1 in/b= ");
    g_autoptr(GBytes) empty_value = index_get_metadata(test_index, "claims", "in/b");
    ck_assert(empty_value && g_bytes_get_size(empty_value) == 0 &&
              !index_get_metadata(test_index, "claims", "in/d"));
    close_store();
}

SCENARIO(the_row_cache_reflects_every_write)
{
    constexpr int PATH_COUNT = 3000;
    constexpr int SEQUENCE_COUNT = 12;
    open_store();
    static Stamp model[PATH_COUNT];
    int positions[SEQUENCE_COUNT] = {};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (Stamp step = 1; step < 100000; step++) {
        int *position =
            &positions[g_rand_int_range(random, 0, step % 20000 < 10000 ? 2 : SEQUENCE_COUNT)];
        const int stride =
            g_rand_int_range(random, 0, 100) ? 1 : g_rand_int_range(random, 0, PATH_COUNT);
        *position = (*position + stride) % PATH_COUNT;
        const bool is_write = g_rand_int_range(random, 0, 20) == 0;
        const int i =
            is_write ? (*position + g_rand_int_range(random, 0, 9)) % PATH_COUNT : *position;
        char path[16];
        g_snprintf(path, sizeof path, "raw/%04d", i);
        if (is_write) {
            model[i] = step % 5 ? step : STAMP_NONE;
            index_set_source_digest(test_index, path, model[i], (Digest){i, step});
            continue;
        }
        Digest digest = {i, 0};
        if (index_get_source_digest(test_index, path, model[i], &digest) !=
                (model[i] != STAMP_NONE) ||
            !digest_equal(digest, (Digest){i, model[i]}) ||
            index_get_source_digest(test_index, path, step, &digest))
            ck_abort_msg("%s is wrong at step %d", path, (int)step);
    }
    close_store();
}
