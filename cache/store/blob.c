/* A blob is sealed: it is read-only, and its mtime is a function of its digest and size. A write or
 * truncation changes the mtime, so one fstat shows whether the blob must be hashed again. */
#include "cache/base/atomic_file.h"
#include "cache/base/collections.h"
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/base/mutex.h"
#include "cache/store/blob_private.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static constexpr mode_t SEALED_MODE = 0444;
static constexpr time_t SEAL_EPOCH = 1'000'000'000;
static constexpr uint64_t SEAL_RANGE = 1 << 27;
static constexpr int MAX_INSTALL_ATTEMPTS = 3;

struct BlobStore {
    const char *store_path;
    int directory_fd, lock_fd;
    pthread_mutex_t mutex; /* guards the fields below, and is held while a blob is removed */
    GHashTable *pins;      /* BlobPin */
    GHashTable *removals, *syncing_removals; /* Digest; see blob_track_removal */
    bool has_deletion_mark;
    bool is_local; /* constant; see filesystem_is_local */
};

/* "ab/cdef...", relative to blobs/. */
typedef struct {
    char text[DIGEST_TEXT_SIZE + 1];
} BlobName;

typedef struct {
    Digest digest; /* first, as the hash key */
    int count;
    bool is_unrecorded;
} BlobPin;

BlobStore *blob_store_new(const char *store_path, int directory_fd, int lock_fd)
{
    BlobStore *blobs = g_new(BlobStore, 1);
    *blobs = (BlobStore){.store_path = store_path,
                         .directory_fd = directory_fd,
                         .lock_fd = lock_fd,
                         .is_local = filesystem_is_local(store_path),
                         .pins = digest_set_new(),
                         .removals = digest_set_new(),
                         .syncing_removals = digest_set_new()};
    pthread_mutex_init(&blobs->mutex, nullptr);
    return blobs;
}

void blob_store_free(BlobStore *blobs)
{
    close(blobs->directory_fd);
    pthread_mutex_destroy(&blobs->mutex);
    g_hash_table_unref(blobs->pins);
    g_hash_table_unref(blobs->removals);
    g_hash_table_unref(blobs->syncing_removals);
    g_free(blobs);
}

bool blob_store_is_read_only(const BlobStore *blobs)
{
    return blobs->lock_fd < 0;
}

static BlobName format_name(Digest digest)
{
    BlobName name;
    digest_format(digest, name.text + 1);
    memmove(name.text, name.text + 1, 2);
    name.text[2] = '/';
    return name;
}

void blob_get_path(const BlobStore *blobs, Digest digest, char path[PATH_MAX])
{
    g_snprintf(path, PATH_MAX, "%s/blobs/%s", blobs->store_path, format_name(digest).text);
}

/* Adds `delta` to the pin count or, if `delta` is 0, sets `is_unrecorded`. */
static void update_pin(BlobStore *blobs, Digest digest, int delta, bool is_unrecorded)
{
    LOCK_SCOPE(&blobs->mutex);
    BlobPin *pin = g_hash_table_lookup(blobs->pins, &digest);
    if (!pin) {
        pin = g_memdup2(&(BlobPin){.digest = digest}, sizeof *pin);
        g_hash_table_add(blobs->pins, pin);
    }
    pin->count += delta;
    if (delta == 0)
        pin->is_unrecorded = is_unrecorded;
    if (pin->count == 0 && !pin->is_unrecorded)
        g_hash_table_remove(blobs->pins, &digest);
}

void blob_pin(BlobStore *blobs, Digest digest)
{
    update_pin(blobs, digest, 1, false);
}

void blob_unpin(BlobStore *blobs, Digest digest)
{
    update_pin(blobs, digest, -1, false);
}

void blob_mark_recorded(BlobStore *blobs, Digest digest)
{
    update_pin(blobs, digest, 0, false);
}

void blob_track_removal(BlobStore *blobs, Digest digest)
{
    LOCK_SCOPE(&blobs->mutex);
    g_hash_table_add(blobs->removals, g_memdup2(&digest, sizeof digest));
}

static bool has_unsynced_removal(BlobStore *blobs, Digest digest)
{
    LOCK_SCOPE(&blobs->mutex);
    return g_hash_table_contains(blobs->removals, &digest) ||
           g_hash_table_contains(blobs->syncing_removals, &digest);
}

void blob_begin_removal_sync(BlobStore *blobs)
{
    LOCK_SCOPE(&blobs->mutex);
    for (TableCursor cursor = {.table = blobs->removals}; table_cursor_next(&cursor);)
        g_hash_table_add(blobs->syncing_removals, cursor.key);
    g_hash_table_steal_all(blobs->removals);
}

void blob_end_removal_sync(BlobStore *blobs)
{
    LOCK_SCOPE(&blobs->mutex);
    g_hash_table_remove_all(blobs->syncing_removals);
}

/* Requires the mutex. */
static void prepare_removal(BlobStore *blobs, Digest digest)
{
    if (!blobs->has_deletion_mark)
        blobs->has_deletion_mark =
            pwrite(blobs->lock_fd, &DELETION_MARK, 1, 0) == 1 && fdatasync(blobs->lock_fd) == 0;
    g_hash_table_add(blobs->removals, g_memdup2(&digest, sizeof digest));
}

bool blob_delete_unless_pinned(BlobStore *blobs, Digest digest)
{
    if (blob_store_is_read_only(blobs))
        return false;
    LOCK_SCOPE(&blobs->mutex);
    prepare_removal(blobs, digest);
    return !g_hash_table_contains(blobs->pins, &digest) &&
           (unlinkat(blobs->directory_fd, format_name(digest).text, 0) == 0 || errno == ENOENT);
}

/* An even number of seconds, which every filesystem can represent. */
static time_t compute_seal_time(Digest digest, uint64_t size)
{
    return SEAL_EPOCH + 2 * (time_t)((digest.low + size) % SEAL_RANGE);
}

static bool seal_file(int fd, Digest digest, uint64_t size)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {compute_seal_time(digest, size), 0}};
    return fchmod(fd, SEALED_MODE) == 0 && futimens(fd, times) == 0;
}

static bool is_sealed(const struct stat *status, Digest digest)
{
    return status->st_mtim.tv_sec == compute_seal_time(digest, status->st_size) &&
           status->st_mtim.tv_nsec == 0;
}

/* A corrupt blob may be the remainder of an only copy, so it is deleted only if it is empty. */
static void salvage_corrupt_blob(BlobStore *blobs, Digest digest, ino_t corrupt_inode)
{
    char path[PATH_MAX];
    char digest_text[DIGEST_TEXT_SIZE];
    blob_get_path(blobs, digest, path);
    digest_format(digest, digest_text);
    g_autofree char *name = g_strconcat("damaged-", digest_text, nullptr);
    struct stat status;
    LOCK_SCOPE(&blobs->mutex);
    if (stat(path, &status) == 0 && status.st_ino == corrupt_inode) {
        prepare_removal(blobs, digest);
        if (status.st_size == 0)
            unlink(path);
        else
            g_free(salvage_move_path(blobs->store_path, path, name, nullptr));
    }
}

static bool check_content(BlobStore *blobs, int fd, Digest digest, bool trust_seal, GError **error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return fail_with_errno(error, "cannot read the blob %s", format_name(digest).text);
    const bool has_seal = is_sealed(&status, digest);
    if (has_seal && trust_seal)
        return true;
    Digest actual_digest;
    uint64_t size = 0;
    if (!digest_fd(fd, &actual_digest, &size, error))
        return false;
    if (blob_store_is_read_only(blobs))
        return digest_equal(actual_digest, digest) ||
               fail_with_code(error, ENOENT, "the blob %s is damaged", format_name(digest).text);
    if (!digest_equal(actual_digest, digest)) {
        /* Invalidates the seal, in case the file cannot be moved. */
        futimens(fd, nullptr);
        salvage_corrupt_blob(blobs, digest, status.st_ino);
        return fail_with_code(error, ENOENT, "the blob %s was damaged, and has been set aside",
                              format_name(digest).text);
    }
    if (!has_seal)
        seal_file(fd, digest, size);
    return true;
}

static int open_checked_blob(BlobStore *blobs, Digest digest, bool trust_seal, GError **error)
{
    const int fd = openat(blobs->directory_fd, format_name(digest).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fail_with_errno(error, "cannot open the blob %s", format_name(digest).text);
    else if (check_content(blobs, fd, digest, trust_seal, error))
        return fd;
    close_scoped_fd(&fd);
    return -1;
}

int blob_open(BlobStore *blobs, Digest digest, GError **error)
{
    return open_checked_blob(blobs, digest, true, error);
}

bool blob_verify(BlobStore *blobs, Digest digest, GError **error)
{
    scoped_fd const int fd = open_checked_blob(blobs, digest, false, error);
    return fd >= 0;
}

/* Moves the sealed file `path` into blobs/. If an intact blob exists, deletes `path` instead,
 * because the existing file may already be synced. */
static bool install_blob(BlobStore *blobs, const char *path, Digest digest, GError **error)
{
    const BlobName name = format_name(digest);
    const char shard[] = {name.text[0], name.text[1], '\0'};
    update_pin(blobs, digest, 0, true);
    check_crash_point("blob-sealed");
    for (int attempt = 0; attempt < MAX_INSTALL_ATTEMPTS; attempt++) {
        if (has_unsynced_removal(blobs, digest) && !sync_file(path))
            break;
        if (rename_no_replace(AT_FDCWD, path, blobs->directory_fd, name.text)) {
            check_crash_point("blob-named");
            return true;
        }
        const int saved_errno = errno;
        if (saved_errno == EEXIST && blob_verify(blobs, digest, nullptr)) {
            unlink(path);
            return true;
        }
        errno = saved_errno;
        if (errno == ENOENT && mkdirat(blobs->directory_fd, shard, S_IRWXU) != 0 && errno != EEXIST)
            break;
    }
    return fail_with_errno(error, "cannot store the blob %s", name.text);
}

static AtomicFile open_incoming_file(const BlobStore *blobs)
{
    g_autofree char *directory = g_build_filename(blobs->store_path, INCOMING_DIRECTORY, nullptr);
    return atomic_file_open(directory, ATOMIC_FILE_NO_REPLACE);
}

static bool install_copy(BlobStore *blobs, AtomicFile *copy, mode_t mode, Blob *blob,
                         GError **error)
{
    /* Hashes the copy, because the original may be changing. */
    if (!digest_fd(copy->fd, &blob->digest, &blob->size, error))
        return false;
    if (!seal_file(copy->fd, blob->digest, blob->size) || !atomic_file_close(copy))
        return fail_with_errno(error, "cannot seal %s", copy->temporary_path);
    if (!install_blob(blobs, copy->temporary_path, blob->digest, error))
        return false;
    g_clear_pointer(&copy->temporary_path, g_free);
    *blob = (Blob){blob->digest, blob->size, .mode = mode & ACCESSPERMS};
    return true;
}

bool blob_import(BlobStore *blobs, int fd, Blob *blob, GError **error)
{
    g_auto(AtomicFile) copy = open_incoming_file(blobs);
    if (copy.fd < 0)
        return fail_with_errno(error, "cannot write in the store %s", blobs->store_path);
    struct stat status;
    if (fstat(fd, &status) != 0 || !copy_content(fd, copy.fd))
        return fail_with_errno(error, "cannot copy into the store %s", blobs->store_path);
    return install_copy(blobs, &copy, status.st_mode, blob, error);
}

bool blob_import_bytes(BlobStore *blobs, const void *bytes, size_t size, Blob *blob, GError **error)
{
    g_auto(AtomicFile) copy = open_incoming_file(blobs);
    if (copy.fd < 0 || !write_all(copy.fd, bytes, size))
        return fail_with_errno(error, "cannot write in the store %s", blobs->store_path);
    return install_copy(blobs, &copy, SEALED_MODE, blob, error);
}

bool blob_publish(BlobStore *blobs, const char *path, Blob *blob, GError **error)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return fail_with_errno(error, "cannot store %s", path);
    const bool is_movable = S_ISREG(status.st_mode) && status.st_nlink == 1;
    if (is_movable && !(status.st_mode & S_IRUSR))
        chmod(path, status.st_mode | S_IRUSR);
    scoped_fd const int fd =
        is_movable ? open(path, O_RDONLY | O_CLOEXEC) : open_regular_file(path);
    /* A writer may have ignored an error from close, which a network filesystem repeats here. */
    if (fd < 0 || (!blobs->is_local && fsync(fd) != 0 && errno != EINVAL))
        return fail_with_errno(error, "cannot store %s", path);
    if (is_movable && !digest_fd(fd, &blob->digest, &blob->size, error))
        return false;
    /* Another user's file cannot be sealed, and is copied like a link. */
    if (is_movable && seal_file(fd, blob->digest, blob->size)) {
        *blob = (Blob){blob->digest, blob->size, .mode = status.st_mode & ACCESSPERMS};
        return install_blob(blobs, path, blob->digest, error);
    }
    if (!blob_import(blobs, fd, blob, error))
        return false;
    unlink(path);
    return true;
}

static bool write_copy(int blob_fd, int copy_fd, const Blob *blob)
{
    return copy_fd >= 0 && copy_content(blob_fd, copy_fd) &&
           fchmod(copy_fd, blob->mode & ACCESSPERMS) == 0;
}

bool blob_export(BlobStore *blobs, const Blob *blob, const char *path, bool is_durable,
                 GError **error)
{
    scoped_fd const int fd = blob_open(blobs, blob->digest, error);
    if (fd < 0)
        return false;
    if (!make_parent_directories(path))
        return fail_with_write_error(error, path);
    g_autofree char *directory = g_path_get_dirname(path);
    g_auto(AtomicFile) copy = atomic_file_open(directory, is_durable ? ATOMIC_FILE_DURABLE : 0);
    if (!write_copy(fd, copy.fd, blob) || !atomic_file_commit(&copy, path))
        return fail_with_write_error(error, path);
    check_crash_point("exported");
    return !is_durable || sync_parent_directories(path) || fail_with_write_error(error, path);
}

bool blob_copy(BlobStore *blobs, const Blob *blob, const char *path, GError **error)
{
    scoped_fd const int fd = blob_open(blobs, blob->digest, error);
    if (fd < 0)
        return false;
    scoped_fd const int copy_fd = create_file(path);
    return (write_copy(fd, copy_fd, blob) && flush_file(copy_fd)) ||
           fail_with_write_error(error, path);
}

bool blob_link(BlobStore *blobs, Digest digest, const char *path)
{
    const BlobName name = format_name(digest);
    struct stat status;
    return fstatat(blobs->directory_fd, name.text, &status, 0) == 0 && is_sealed(&status, digest) &&
           (linkat(blobs->directory_fd, name.text, AT_FDCWD, path, 0) == 0 ||
            (errno == ENOENT && make_parent_directories(path) &&
             linkat(blobs->directory_fd, name.text, AT_FDCWD, path, 0) == 0));
}

bool blob_link_is_intact(const char *path, Digest digest)
{
    struct stat status;
    return lstat(path, &status) == 0 && is_sealed(&status, digest);
}

void blob_foreach(BlobStore *blobs, BlobVisitor *visit, void *data)
{
    g_autoptr(DIR) root = open_directory(blobs->directory_fd, ".");
    for (const char *shard = nullptr; (shard = read_entry_name(root));) {
        g_autoptr(DIR) directory = open_directory(blobs->directory_fd, shard);
        for (const char *name = nullptr; (name = read_entry_name(directory));) {
            g_autofree char *text = g_strconcat(shard, name, nullptr);
            Digest digest;
            struct stat status;
            if (digest_parse(text, &digest) && fstatat(dirfd(directory), name, &status, 0) == 0)
                visit(digest, status.st_size, data);
        }
    }
}
