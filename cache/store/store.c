#include "cache/base/atomic_file.h"
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/store/host_lease.h"
#include "cache/store/migration.h"
#include "cache/store/private.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

static constexpr char LOCK_FILE[] = "lock";
static constexpr ssize_t BOOT_ID_SIZE = 36;

struct Store {
    char *directory;
    char *temporary_directory; /* nullptr unless the store is read-only */
    int directory_fd, lock_fd, temporary_fd;
    bool is_read_only;
    HostLease *lease; /* nullptr on a local filesystem, where the flock is sufficient */
    BlobStore *blobs;
    Index *index;
};

/* Opening changes the directory's mode and deletes files in it, so any other one is rejected. */
static bool is_store_or_empty(const char *path, int directory_fd)
{
    if (g_str_has_suffix(path, "/.derivefs") ||
        faccessat(directory_fd, BLOBS_DIRECTORY, F_OK, 0) == 0)
        return true;
    bool is_empty = true;
    g_autoptr(DIR) directory = open_directory(directory_fd, ".");
    for (const char *name = nullptr; (name = read_entry_name(directory));)
        is_empty &= strcmp(name, "lost+found") == 0;
    return is_empty || faccessat(directory_fd, LOCK_FILE, F_OK, 0) == 0;
}

static bool lock_directory(Store *store, GError **error)
{
    const char *path = store->directory;
    if (!make_parent_directories(path) || (mkdir(path, S_IRWXU) != 0 && errno != EEXIST) ||
        (store->directory_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_with_errno(error, "cannot open the store %s", path);
    if (!is_store_or_empty(path, store->directory_fd))
        return fail_with_code(error, ENOTEMPTY,
                              "%s is not a store, and not empty: name another with --store", path);
    store->lock_fd = openat(store->directory_fd, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    store->is_read_only = store->lock_fd < 0 && (errno == EROFS || errno == EACCES) &&
                          faccessat(store->directory_fd, BLOBS_DIRECTORY, F_OK, 0) == 0;
    if (store->is_read_only) {
        store->lock_fd = openat(store->directory_fd, LOCK_FILE, O_RDONLY | O_CLOEXEC);
        /* Backups often omit lock files. */
        if (store->lock_fd < 0 && errno == ENOENT)
            return true;
    }
    if (store->lock_fd < 0 ||
        flock(store->lock_fd, (store->is_read_only ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? fail_with_code(error, EBUSY, "another derivefs is using the store %s", path)
                   : fail_with_errno(error, "cannot lock the store %s", path);
    return true;
}

static void create_gitignore(const Store *store)
{
    g_autofree char *path = g_build_filename(store->directory, ".gitignore", nullptr);
    g_autofree char *incoming = g_build_filename(store->directory, INCOMING_DIRECTORY, nullptr);
    if (access(path, F_OK) == 0)
        return;
    g_auto(AtomicFile) file = atomic_file_open(incoming, 0);
    if (file.fd >= 0 && write_all(file.fd, "*\n", 2))
        (void)atomic_file_commit(&file, path);
}

/* SQLite must write to recover a WAL or to migrate, so the index is used from a copy. */
static bool prepare_read_only(Store *store, GError **error)
{
    const int blobs_fd = openat(store->directory_fd, BLOBS_DIRECTORY, O_PATH | O_CLOEXEC);
    if (blobs_fd < 0)
        return fail_with_errno(error, "cannot open the store %s", store->directory);
    store->blobs = blob_store_new(store->directory, blobs_fd, -1);
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "derivefs-XXXXXX", nullptr);
    if (mkdtemp(path)) {
        store->temporary_directory = g_steal_pointer(&path);
        store->temporary_fd = open(store->temporary_directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (store->temporary_fd < 0)
        return fail_with_errno(error, "cannot copy the index of the read-only store %s to %s",
                               store->directory, g_get_tmp_dir());
    return index_copy_files(store->directory, store->temporary_directory, error);
}

static bool prepare_writable(Store *store, GError **error)
{
    const int fd = store->directory_fd;
    if (!filesystem_is_local(store->directory) &&
        !(store->lease = host_lease_acquire(fd, store->directory, error)))
        return false;
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        (status.st_mode & (S_IRWXG | S_IRWXO) && fchmod(fd, S_IRWXU) != 0))
        return fail_with_errno(error, "cannot make the store %s private", store->directory);
    int blobs_fd = -1;
    if ((mkdirat(fd, BLOBS_DIRECTORY, S_IRWXU) != 0 && errno != EEXIST) ||
        (mkdirat(fd, INCOMING_DIRECTORY, S_IRWXU) != 0 && errno != EEXIST) ||
        (blobs_fd = openat(fd, BLOBS_DIRECTORY, O_PATH | O_CLOEXEC)) < 0)
        return fail_with_errno(error, "cannot set up the store %s", store->directory);
    store->blobs = blob_store_new(store->directory, blobs_fd, store->lock_fd);
    g_autoptr(DIR) incoming = open_directory(fd, INCOMING_DIRECTORY);
    for (const char *name = nullptr; (name = read_entry_name(incoming));)
        unlinkat(dirfd(incoming), name, 0);
    create_gitignore(store);
    return true;
}

static bool read_boot_id(char boot_id[BOOT_ID_SIZE])
{
    scoped_fd const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, boot_id, BOOT_ID_SIZE) == BOOT_ID_SIZE;
}

/* The lock file contains the boot ID only between a clean close and the next open. */
static void recover_from_shutdown(Store *store)
{
    char boot_id[BOOT_ID_SIZE];
    char mark[BOOT_ID_SIZE] = "";
    const bool is_complete = pread(store->lock_fd, mark, sizeof mark, 0) == BOOT_ID_SIZE;
    const bool was_deleting = mark[0] == DELETION_MARK;
    const bool was_clean = is_complete && !was_deleting && pwrite(store->lock_fd, "!", 1, 0) == 1 &&
                           read_boot_id(boot_id) && memcmp(boot_id, mark, sizeof mark) == 0;
    index_recover_blobs(store->index, !was_clean, was_deleting);
}

Store *store_open_with_migrations(Loop *loop, const char *directory,
                                  const MigrationStep *migrations, GError **error)
{
    g_autoptr(Store) store = g_new0(Store, 1);
    store->directory = g_canonicalize_filename(directory, nullptr);
    store->directory_fd = store->lock_fd = store->temporary_fd = -1;
    if (!lock_directory(store, error) ||
        !(store->is_read_only ? prepare_read_only(store, error) : prepare_writable(store, error)))
        return nullptr;
    store->index = index_open(loop, store->blobs, store_get_state_directory(store),
                              store->is_read_only ? store->temporary_fd : store->directory_fd,
                              migrations, error);
    if (!store->index)
        return nullptr;
    recover_from_shutdown(store);
    if (!store->is_read_only)
        space_reserve_allocate(store->directory_fd);
    return g_steal_pointer(&store);
}

Store *store_open(Loop *loop, const char *directory, GError **error)
{
    return store_open_with_migrations(loop, directory, INDEX_MIGRATIONS, error);
}

/* A job that outlived the store's deletion may have recreated the directory. A lock file lets the
 * next owner recognize it as a store. */
static void mark_recreated_directory(const Store *store)
{
    g_autofree char *work_path = g_build_filename(store->directory, "work", nullptr);
    g_autofree char *salvage_path = g_build_filename(store->directory, "salvage", nullptr);
    g_autofree char *lock_path = g_build_filename(store->directory, LOCK_FILE, nullptr);
    if (access(work_path, F_OK) == 0 || access(salvage_path, F_OK) == 0)
        close_scoped_fd(&(int){open(lock_path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600)});
}

void store_close(Store *store)
{
    char boot_id[BOOT_ID_SIZE];
    if (store->index && index_close(store->index) && read_boot_id(boot_id))
        (void)!pwrite(store->lock_fd, boot_id, BOOT_ID_SIZE, 0);
    g_clear_pointer(&store->blobs, blob_store_free);
    g_clear_pointer(&store->lease, host_lease_release);
    if (store_is_deleted(store))
        mark_recreated_directory(store);
    if (store->temporary_directory)
        remove_tree(AT_FDCWD, store->temporary_directory);
    g_free(store->temporary_directory);
    close_scoped_fd(&store->temporary_fd);
    close_scoped_fd(&store->directory_fd);
    close_scoped_fd(&store->lock_fd);
    g_free(store->directory);
    g_free(store);
}

BlobStore *store_get_blobs(const Store *store)
{
    return store->blobs;
}

Index *store_get_index(const Store *store)
{
    return store->index;
}

const char *store_get_directory(const Store *store)
{
    return store->directory;
}

const char *store_get_state_directory(const Store *store)
{
    return store->is_read_only ? store->temporary_directory : store->directory;
}

bool store_is_read_only(const Store *store)
{
    return store->is_read_only;
}

bool store_is_deleted(const Store *store)
{
    return store->lock_fd >= 0 && faccessat(store->directory_fd, LOCK_FILE, F_OK, 0) != 0 &&
           (errno == ENOENT || errno == ESTALE);
}

bool store_check_writable(const Store *store, GError **error)
{
    if (store->is_read_only)
        return fail_with_code(error, EROFS, "the store %s is read-only", store->directory);
    return !store_is_deleted(store) ||
           fail_with_code(error, EIO, "the store %s was deleted while in use; restart derivefs",
                          store->directory);
}

bool store_check_reads(const Store *store, GError **error)
{
    return !index_has_failed_read(store->index) ||
           fail_with_code(error, EIO, "cannot read the index in %s", store->directory);
}

bool store_commit_before_close(Store *store, GError **error)
{
    return space_reserve_commit(store->index, error);
}

bool store_commit(Store *store, bool is_durable, GError **error)
{
    return is_durable ? syncer_commit_durably(store->index, error)
                      : database_commit(store->index->database, error);
}

void store_sync(Store *store, StoreSyncCallback *on_synced, void *data)
{
    syncer_request_sync(store->index, on_synced, data);
}

StoreUsage store_get_usage(Store *store)
{
    StoreUsage usage = {.free_bytes = UINT64_MAX};
    struct statvfs disk;
    if (fstatvfs(store->directory_fd, &disk) == 0 && disk.f_blocks > 0)
        usage.free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    g_auto(Cursor) cursor =
        database_query(store->index->database, "SELECT count, bytes FROM usage", NO_VALUES);
    if (cursor_step(&cursor)) {
        usage.blob_count = cursor_get_integer(&cursor, 0);
        usage.blob_bytes = cursor_get_integer(&cursor, 1);
    }
    return usage;
}

void store_set_growth_callback(Store *store, Callback *on_growth, void *data)
{
    store->index->on_growth = on_growth;
    store->index->growth_data = data;
}

char *store_salvage_path(Store *store, const char *path, const char *name, GError **error)
{
    return salvage_move_path(store->directory, path, name, error);
}

GPtrArray *store_list_salvage(const Store *store)
{
    return salvage_list_files(store->directory);
}
