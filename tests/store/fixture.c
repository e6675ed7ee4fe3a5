#include "tests/store/fixture.h"

#include <errno.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

Loop *loop;
Store *store;
BlobStore *test_blobs;
Index *test_index;

static Time current_time = 1700000000 * SECOND;

static Time read_clock(const Clock *)
{
    return current_time;
}

void open_store(void)
{
    static const Clock clock = {.get_wall_time = read_clock};
    g_autoptr(GError) error = nullptr;
    loop = loop_new(&clock);
    store = store_open(loop, "store", &error);
    ck_assert_msg(store, "%s", error->message);
    test_blobs = store_get_blobs(store);
    test_index = store_get_index(store);
}

void close_store(void)
{
    g_clear_pointer(&store, store_close);
    g_clear_pointer(&loop, loop_free);
}

void reopen_store(void)
{
    close_store();
    open_store();
}

void advance_clock(Time duration)
{
    current_time += duration;
    loop_iterate(loop, false);
}

bool run_until_crash(void (*work)(void), const char *crash_setting)
{
    const pid_t child = fork();
    if (child == 0) {
        if (crash_setting)
            g_setenv("DERIVEFS_CRASH_AT", crash_setting, true);
        open_store();
        work();
        if (!crash_setting)
            raise(SIGKILL);
        close_store();
        _exit(0);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(status == 0 || WTERMSIG(status) == SIGKILL);
    return status != 0;
}

void use_small_disk(void)
{
    enter_user_namespace();
    run_checked("mkdir store");
    ck_assert_int_eq(mount("tmpfs", "store", "tmpfs", 0, "size=4m"), 0);
}

void fill_disk(void)
{
    expect_exit("cat /dev/zero > store/filler", ANY_FAILURE, "No space left");
}

void free_disk_space(void)
{
    run_checked("rm store/filler");
}

Digest digest_string(const char *content)
{
    return digest_bytes(content, strlen(content));
}

const char *get_blob_path(const char *content)
{
    char name[DIGEST_TEXT_SIZE];
    digest_format(digest_string(content), name);
    return format_string("store/blobs/%.2s/%s", name, name + 2);
}

Blob publish_blob(const char *content)
{
    Blob blob;
    unlink("store/output");
    write_file("store/output", content);
    ck_assert(blob_publish(test_blobs, "store/output", &blob, nullptr));
    return blob;
}

Version record_version(const char *path, const char *content)
{
    Version version = {.key = digest_string(format_string("key of %s", content)),
                       .blob = publish_blob(content),
                       .build_time = loop_get_time(loop)};
    index_add_version(test_index, path, &version, nullptr, 0);
    index_set_current_version(test_index, path, &version);
    return version;
}

void expect_current_version(const char *path, const char *content)
{
    Version version;
    ck_assert_msg(index_get_current_version(test_index, path, &version),
                  "%s has no current version", path);
    ck_assert(version.is_stored && digest_equal(version.blob.digest, digest_string(content)));
    expect_blob(content);
}

void expect_blob(const char *content)
{
    scoped_fd const int fd = blob_open(test_blobs, digest_string(content), nullptr);
    ck_assert_msg(fd >= 0, "no blob holds \"%s\"", content);
    ck_assert_str_eq(read_file(format_string("/proc/self/fd/%d", fd)), content);
}

void expect_no_blob(const char *content)
{
    g_autoptr(GError) error = nullptr;
    ck_assert_int_eq(blob_open(test_blobs, digest_string(content), &error), -1);
    ck_assert_int_eq(error->code, ENOENT);
}

void expect_salvage(const char *lines)
{
    expect_output("[ -d store/salvage ] || exit 0\n"
                  "find store/salvage ! -type d | while read -r file; do\n"
                  "    echo \"${file#store/salvage/*/}=$(cat \"$file\")\"\n"
                  "done | sort",
                  lines);
}
