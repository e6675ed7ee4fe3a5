#include "tests/property/power_loss.h"

#include "tests/property/random.h"
#include "tests/property/sync_log.h"
#include "tests/support/scenario.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

static GMappedFile *library;
static GMappedFile *sync_log;

/* The test user may be unable to read the build directory. */
__attribute__((constructor)) static void map_library(void)
{
    library = g_mapped_file_new(SYNC_LOG_LIBRARY, false, nullptr);
}

void power_loss_init(void)
{
    const char *library_path = sandbox_get_path("sync_log.so");
    ck_assert(library && g_file_set_contents(library_path, g_mapped_file_get_contents(library),
                                             g_mapped_file_get_length(library), nullptr));
    g_setenv("LD_PRELOAD", library_path, true);
    g_setenv("SYNC_ROOT", sandbox_get_path("project/site"), true);
    g_setenv("SYNC_LOG", sandbox_get_path("log/synced"), true);
    write_file(g_getenv("SYNC_LOG"), "");
}

void power_loss_mark_synced(const char *path)
{
    SyncRecord file;
    FILE *log = fopen(g_getenv("SYNC_LOG"), "ae");
    ck_assert(log && read_sync_record(AT_FDCWD, path, &file) &&
              fwrite(&file, sizeof file, 1, log) == 1 && fclose(log) == 0);
}

static const SyncRecord *find_last_sync(const SyncRecord *file)
{
    const SyncRecord *records = (const SyncRecord *)g_mapped_file_get_contents(sync_log);
    for (size_t i = g_mapped_file_get_length(sync_log) / sizeof(SyncRecord); i > 0; i--)
        if (records[i - 1].inode == file->inode && records[i - 1].birth_time == file->birth_time)
            return &records[i - 1];
    return nullptr;
}

/* Discards the data after `length`. Preserves the timestamps, so that they do not reveal it. */
static void corrupt_file(const char *path, const struct stat *status, off_t length, bool keep_size)
{
    log_step("%s %s from byte %ld of %ld", keep_size ? "zero" : "truncate", path, (long)length,
             (long)status->st_size);
    ck_assert(chmod(path, S_IRUSR | S_IWUSR) == 0 && truncate(path, length) == 0 &&
              truncate(path, keep_size ? status->st_size : length) == 0 &&
              chmod(path, status->st_mode) == 0 &&
              utimensat(AT_FDCWD, path, (struct timespec[]){status->st_atim, status->st_mtim}, 0) ==
                  0);
}

static int discard_unsynced_data(const char *path, const struct stat *status, int, struct FTW *)
{
    SyncRecord file;
    if (!read_sync_record(AT_FDCWD, path, &file))
        return 0;
    const SyncRecord *durable = find_last_sync(&file);
    const uint64_t durable_size = durable ? durable->size : 0;
    if (!durable && random_one_in(6)) {
        log_step("remove %s", path);
        return unlink(path);
    }
    if (durable_size < file.size && !random_one_in(3))
        corrupt_file(path, status,
                     (off_t)durable_size + random_below((int)(file.size - durable_size)),
                     random_one_in(2));
    power_loss_mark_synced(path);
    return 0;
}

void power_loss_simulate(void)
{
    sync_log = g_mapped_file_new(g_getenv("SYNC_LOG"), false, nullptr);
    ck_assert_int_eq(nftw("site", discard_unsynced_data, 16, FTW_PHYS), 0);
    g_mapped_file_unref(sync_log);
    /* Simulates the new boot ID after a reboot. */
    run_checked(
        "[ ! -s site/.derivefs/lock ] || cat /proc/sys/kernel/random/uuid > site/.derivefs/lock");
}
