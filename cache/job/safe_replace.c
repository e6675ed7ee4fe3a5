#include "cache/job/safe_replace.h"

#include "cache/base/collections.h"
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/base/file_snapshot.h"
#include "cache/store/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static bool contains_digest(Digest digest, const GArray *digests)
{
    for (guint i = 0; digests && i < digests->len; i++)
        if (digest_equal(digest, g_array_index(digests, Digest, i)))
            return true;
    return false;
}

static bool delete_if_redundant(Store *store, const char *path, bool accept_any_blob,
                                const GArray *previous_digests, Digest expendable_digest)
{
    FileSnapshot snapshot;
    Digest digest;
    return file_snapshot_take(path, &snapshot) && file_compute_digest(path, &digest) &&
           (digest_equal(digest, expendable_digest) ||
            ((accept_any_blob || contains_digest(digest, previous_digests)) &&
             blob_verify(store_get_blobs(store), digest, nullptr))) &&
           detect_file_change(&snapshot, path, &digest) == FILE_UNCHANGED && unlink(path) == 0;
}

static bool delete_directory_if_redundant(Store *store, const char *path,
                                          const GArray *previous_digests, Digest expendable_digest)
{
    g_autoptr(GArray) entries = directory_import(path, &(DirectoryImport){}, nullptr);
    if (!entries)
        return false;
    if (digest_equal(manifest_entries_digest_members(entries), expendable_digest))
        return remove_tree(AT_FDCWD, path);
    g_autoptr(GHashTable) known_digests = digest_set_new();
    for (guint i = 0; previous_digests && i < previous_digests->len; i++)
        g_hash_table_add(known_digests,
                         g_memdup2(&g_array_index(previous_digests, Digest, i), sizeof(Digest)));
    FOR_EACH_ENTRY (entry, entries)
        if (entry->role != ENTRY_DIRECTORY &&
            (!g_hash_table_contains(known_digests, &entry->blob.digest) ||
             !blob_verify(store_get_blobs(store), entry->blob.digest, nullptr)))
            return false;
    return remove_tree(AT_FDCWD, path);
}

bool salvage_real_path(Store *store, const char *path, GError **error)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR ||
               fail_with_errno(error, "cannot clear %s", path);
    g_autofree char *new_path = store_salvage_path(store, path, path, error);
    if (new_path)
        g_message("%s may be an only copy, and is now %s", path, new_path);
    return new_path;
}

bool clear_destination(Store *store, const char *path, const GArray *previous_digests,
                       Digest expendable_digest, GError **error)
{
    return delete_if_redundant(store, path, false, previous_digests, expendable_digest) ||
           delete_directory_if_redundant(store, path, previous_digests, expendable_digest) ||
           salvage_real_path(store, path, error);
}

bool discard_file(Store *store, const char *path, GError **error)
{
    return delete_if_redundant(store, path, true, nullptr, (Digest){}) ||
           salvage_real_path(store, path, error);
}

bool discard_tree(Store *store, const char *path, GError **error)
{
    g_autoptr(DIR) directory = open_directory(AT_FDCWD, path);
    if (!directory)
        return discard_file(store, path, error);
    for (const char *name = nullptr; (name = read_entry_name(directory));) {
        g_autofree char *child = g_build_filename(path, name, nullptr);
        if (!discard_tree(store, child, error))
            return false;
    }
    rmdir(path);
    return true;
}

bool replace_with_blob(Store *store, const Blob *blob, const char *path,
                       const GArray *previous_digests, bool is_durable, GError **error)
{
    if (file_has_digest(path, blob->digest))
        return !is_durable || (sync_file(path) && sync_parent_directories(path)) ||
               fail_with_code(error, EIO, "cannot sync %s: %s", path, g_strerror(errno));
    scoped_fd const int fd = blob_open(store_get_blobs(store), blob->digest, error);
    if (fd < 0 || !clear_destination(store, path, previous_digests, (Digest){}, error))
        return false;
    check_crash_point("real-cleared");
    return blob_export(store_get_blobs(store), blob, path, is_durable, error);
}

typedef struct {
    Store *store;
    const char *path;
    const GArray *previous_digests;
} Destination;

static bool clear_directory(void *data, GError **error)
{
    const Destination *destination = data;
    return clear_destination(destination->store, destination->path, destination->previous_digests,
                             (Digest){}, error);
}

static bool replace_with_directory(Destination destination, const GArray *entries, bool is_durable,
                                   GError **error)
{
    const char *path = destination.path;
    if (!directory_has_members(path, entries) &&
        !directory_export(store_get_blobs(destination.store), entries, path, clear_directory,
                          &destination, error))
        return false;
    g_autoptr(DIR) stream = is_durable ? open_directory(AT_FDCWD, path) : nullptr;
    return !is_durable || (stream && syncfs(dirfd(stream)) == 0) ||
           fail_with_code(error, EIO, "cannot sync %s: %s", path, g_strerror(errno));
}

bool replace_with_artifact(Store *store, const Artifact *artifact, const char *path,
                           const GArray *previous_digests, bool is_durable, GError **error)
{
    BlobStore *blobs = store_get_blobs(store);
    g_autoptr(GArray) entries = artifact_list_entries(blobs, artifact, error);
    if (!entries)
        return false;
    if (artifact->is_directory &&
        !replace_with_directory((Destination){store, path, previous_digests}, entries, is_durable,
                                error))
        return false;
    FOR_EACH_ENTRY (entry, entries) {
        if (manifest_entry_is_member(entry))
            continue;
        g_autofree char *entry_path = manifest_entry_get_path(entry, path);
        if (entry->role == ENTRY_EXTRA ? !blob_verify(blobs, entry->blob.digest, error)
                                       : !replace_with_blob(store, &entry->blob, entry_path,
                                                            previous_digests, is_durable, error))
            return false;
    }
    return true;
}
