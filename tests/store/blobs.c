#include "cache/base/file_io.h"
#include "tests/store/fixture.h"

#include <errno.h>
#include <fcntl.h>

SCENARIO(a_store_is_private_and_has_one_owner)
{
    run_checked("mkdir -m 755 store");
    open_store();
    expect_output("stat -c %a store", "700");
    g_autoptr(GError) error = nullptr;
    ck_assert_ptr_null(store_open(loop, "store", &error));
    ck_assert_int_eq(error->code, EBUSY);
    reopen_store();
    close_store();
}

SCENARIO(a_directory_with_unrelated_files_is_rejected)
{
    write_file("home/incoming/letter", "dear");
    g_autoptr(Loop) local_loop = loop_new(nullptr);
    g_autoptr(GError) error = nullptr;
    ck_assert_ptr_null(store_open(local_loop, "home", &error));
    ck_assert_int_eq(error->code, ENOTEMPTY);
    expect_output("stat -c %a home; find home -type f", "755\nhome/incoming/letter");
}

static const size_t SIZES[] = {0, 1, 240, 241, 65536, 65537, 3000000};

SCENARIO_EACH(file_and_buffer_digests_are_equal, SIZES)
{
    run_checked(format_string("seq 1000000 > file; truncate -s %zu file", SIZES[row]));
    scoped_fd const int fd = open_regular_file("file");
    Digest digest;
    uint64_t size = 0;
    ck_assert(digest_fd(fd, &digest, &size, nullptr));
    ck_assert_uint_eq(size, SIZES[row]);
    ck_assert(digest_equal(digest, digest_bytes(read_file("file"), size)));
}

TEST(the_digest_format_matches_xxhsum)
{
    char name[DIGEST_TEXT_SIZE];
    Digest parsed;
    digest_format(digest_string(""), name);
    ck_assert_str_eq(name, "99aa06d3014798d86001c324468d497f");
    ck_assert(digest_parse(name, &parsed) && digest_equal(parsed, digest_string("")));
    ck_assert(!digest_parse("99aa", &parsed));
}

TEST(only_a_ctime_in_the_current_tick_is_racy)
{
    const int64_t seconds = g_get_real_time() / G_USEC_PER_SEC;
    ck_assert(stamp_is_racy(&(struct statx){.stx_ctime = {.tv_sec = seconds + 10, .tv_nsec = 5}}));
    ck_assert(!stamp_is_racy(&(struct statx){.stx_ctime = {.tv_sec = seconds - 3, .tv_nsec = 5}}));
    ck_assert(
        !stamp_is_racy(&(struct statx){.stx_ctime = {.tv_sec = seconds + 86400, .tv_nsec = 5}}));
}

SCENARIO(equal_content_is_stored_once_and_each_keeps_its_mode)
{
    open_store();
    run_checked("printf rain > store/a; printf rain > store/b; chmod 750 store/a; chmod 0 store/b");
    Blob first_blob;
    Blob second_blob;
    ck_assert(blob_publish(test_blobs, "store/a", &first_blob, nullptr) &&
              blob_publish(test_blobs, "store/b", &second_blob, nullptr));
    ck_assert_uint_eq(first_blob.mode, 0750);
    ck_assert_uint_eq(second_blob.mode, 0);
    expect_output("find store/blobs store/[ab] -type f 2>/dev/null || true", get_blob_path("rain"));
    ck_assert(blob_export(test_blobs, &first_blob, "new/place/a", true, nullptr));
    expect_output("ls -A new/place; stat -c '%a %h' new/place/a; cat new/place/a",
                  "a\n750 1\nrain");
    close_store();
}

static const char *const LINK_COMMANDS[] = {"ln source store/a", "ln -s $PWD/source store/a"};

SCENARIO_EACH(a_link_is_copied, LINK_COMMANDS)
{
    open_store();
    write_file("source", "rain");
    run_checked(LINK_COMMANDS[row]);
    Blob blob;
    ck_assert(blob_publish(test_blobs, "store/a", &blob, nullptr));
    write_file("source", "snow");
    expect_blob("rain");
    expect_output("stat -c '%a %h' source", "644 1");
    close_store();
}

static const char *const CORRUPTION_COMMANDS[] = {
    "printf ruin > $1", "truncate -s 2 $1", "touch -r $1 time; printf ra > $1; touch -r time $1"};

static void corrupt_blob(const char *content, const char *command)
{
    run_checked(format_string("set -- %s; chmod u+w $1; %s", get_blob_path(content), command));
}

SCENARIO_EACH(a_corrupt_blob_is_salvaged_and_not_served, CORRUPTION_COMMANDS)
{
    open_store();
    const Blob blob = publish_blob("rain");
    corrupt_blob("rain", CORRUPTION_COMMANDS[row]);
    ck_assert(!blob_link(test_blobs, blob.digest, "store/parent"));
    ck_assert(!blob_copy(test_blobs, &blob, "store/parent", nullptr));
    expect_no_blob("rain");
    expect_output("find store/salvage -name 'damaged-*' | wc -l", "1");
    close_store();
}

SCENARIO(verify_and_publish_detect_corruption_with_a_valid_seal)
{
    open_store();
    publish_blob("rain");
    publish_blob("snow");
    corrupt_blob("rain", "touch -r $1 time; printf ruin > $1; touch -r time $1");
    corrupt_blob("snow", "touch -r $1 time; printf slow > $1; touch -r time $1");
    ck_assert(!blob_verify(test_blobs, digest_string("rain"), nullptr));
    expect_no_blob("rain");
    publish_blob("snow");
    expect_blob("snow");
    close_store();
}

SCENARIO(a_store_copied_without_timestamps_is_usable)
{
    open_store();
    record_version("a", "rain");
    close_store();
    run_checked("mv store old; cp -r old store");
    open_store();
    expect_current_version("a", "rain");
    expect_salvage("");
    close_store();
}

SCENARIO(a_blob_is_not_evicted_between_publishing_and_recording)
{
    open_store();
    Version version = record_version("a", "rain");
    publish_blob("rain");
    ck_assert(!index_evict_blob(test_index, version.blob.digest));
    index_add_version(test_index, "b", &version, nullptr, 0);
    blob_pin(test_blobs, version.blob.digest);
    ck_assert(!index_evict_blob(test_index, version.blob.digest));
    expect_blob("rain");
    blob_unpin(test_blobs, version.blob.digest);
    ck_assert(index_evict_blob(test_index, version.blob.digest));
    expect_no_blob("rain");
    close_store();
}

static void salvage_file(const char *path, const char *name)
{
    g_autofree char *new_path = store_salvage_path(store, path, name, nullptr);
    ck_assert_ptr_nonnull(new_path);
}

SCENARIO(salvage_replaces_nothing_and_confines_paths)
{
    open_store();
    run_checked("printf 1 > a; printf 2 > b; printf 3 > c");
    salvage_file("a", "out/a");
    salvage_file("b", "out/a");
    salvage_file("c", "../../c");
    expect_salvage(".up/.up/c=3\nout/a=1\nout/a=2");
    g_autoptr(GPtrArray) files = store_list_salvage(store);
    ck_assert_uint_eq(files->len, 3);
    close_store();
}

SCENARIO(salvage_crosses_filesystems_and_keeps_what_does_not_fit)
{
    use_small_disk();
    open_store();
    run_checked(
        "mkdir -p tree/deep; printf 1 > tree/deep/a; ln -s deep/a tree/b; head -c 5M /dev/zero > "
        "big");
    salvage_file("tree", "tree");
    ck_assert_ptr_null(store_salvage_path(store, "big", "big", nullptr));
    expect_salvage("tree/b=1\ntree/deep/a=1");
    expect_output("ls", "big\nstore");
    close_store();
}

SCENARIO(a_blob_is_copied_at_the_hard_link_limit)
{
    open_store();
    const Blob blob = publish_blob("rain");
    for (int i = 0; i < 70000; i++) {
        char path[32];
        g_snprintf(path, sizeof path, "store/parents/%d", i);
        if (!blob_link(test_blobs, blob.digest, path) &&
            !blob_copy(test_blobs, &blob, path, nullptr))
            ck_abort_msg("cannot stage %s", path);
    }
    expect_output("cat store/parents/69999", "rain");
    close_store();
}
