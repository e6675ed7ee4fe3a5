/* Opens, closes and recovers the index, and implements its DatabaseHooks. */
#include "cache/base/atomic_file.h"
#include "cache/base/file_io.h"
#include "cache/store/index_query.h"
#include "cache/store/manifest_cache.h"
#include "cache/store/private.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define INDEX_FILE "index.db"

static constexpr int64_t MIN_COMPACTION_SIZE = 1024 * 1024;
static constexpr size_t WRITE_BUFFER_SIZE = 64 * 1024;

static bool salvage_index_file(Index *index, const char *name, GError **error)
{
    struct stat status;
    if (fstatat(index->store_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return true;
    if (status.st_size == 0)
        return unlinkat(index->store_fd, name, 0) == 0 ||
               fail_with_errno(error, "cannot remove %s", name);
    g_autofree char *path = g_build_filename(index->store_path, name, nullptr);
    g_autofree char *new_path = salvage_move_path(index->store_path, path, name, error);
    if (new_path)
        g_message("the index is lost or damaged, and starts anew; %s is now %s", name, new_path);
    return new_path;
}

static void set_has_blobs(Digest, uint64_t, void *has_blobs)
{
    *(bool *)has_blobs = true;
}

static bool salvage_index_files(void *data, GError **error)
{
    Index *index = data;
    if (blob_store_is_read_only(index->blobs))
        return fail_with_code(error, EROFS,
                              "the index of the read-only store is missing or damaged; copy the "
                              "store to a writable directory to recover its files");
    /* Without blobs, the files are from an interrupted first start and contain nothing of use. */
    bool has_blobs = false;
    blob_foreach(index->blobs, set_has_blobs, &has_blobs);
    if (!has_blobs) {
        unlinkat(index->store_fd, INDEX_FILE "-wal", 0);
        unlinkat(index->store_fd, INDEX_FILE, 0);
    }
    return salvage_index_file(index, INDEX_FILE, error) &&
           salvage_index_file(index, INDEX_FILE "-wal", error) &&
           manifest_salvage_results(index, error);
}

static void inherit_blob(Digest digest, uint64_t size, void *index)
{
    blob_table_insert(index, digest, size, true);
}

/* A blob that predates the index may be an only copy, so it is never evicted. */
static void inherit_blobs(void *index)
{
    blob_foreach(((Index *)index)->blobs, inherit_blob, index);
}

typedef struct {
    int fd;
    GString *buffer;
    bool has_failed;
} ManifestWriter;

static void write_manifest_line(const VersionRecord *record, void *data)
{
    ManifestWriter *writer = data;
    manifest_format_line(writer->buffer, record->path, record->version.blob.digest,
                         record->version.flags & VERSION_CONSUMED);
    if (writer->buffer->len >= WRITE_BUFFER_SIZE) {
        writer->has_failed |= !write_all(writer->fd, writer->buffer->str, writer->buffer->len);
        g_string_truncate(writer->buffer, 0);
    }
}

/* Rewrites the manifest without the deleted versions, and stores its size in `usage.ledger`. */
static void compact_manifest(Index *index)
{
    g_autofree char *directory = g_build_filename(index->store_path, INCOMING_DIRECTORY, nullptr);
    g_autofree char *path = g_build_filename(index->store_path, MANIFEST_FILE, nullptr);
    g_auto(AtomicFile) file = atomic_file_open(directory, ATOMIC_FILE_DURABLE);
    if (file.fd < 0)
        return;
    g_autoptr(GString) buffer = g_string_new(nullptr);
    ManifestWriter writer = {.fd = file.fd, .buffer = buffer};
    const unsigned epoch = database_get_epoch(index->database);
    index_foreach_version(index, nullptr, write_manifest_line, &writer);
    const int64_t size = lseek(file.fd, 0, SEEK_CUR) + (int64_t)buffer->len;
    if (!writer.has_failed && write_all(file.fd, buffer->str, buffer->len) &&
        epoch == database_get_epoch(index->database) && atomic_file_commit(&file, path))
        database_write(index->database, "UPDATE usage SET ledger = ?", VALUES(INTEGER(size)));
}

static void update_manifest(void *data)
{
    Index *index = data;
    manifest_flush_buffer(index);
    struct stat status;
    if (!index->has_deleted_version || fstatat(index->store_fd, MANIFEST_FILE, &status, 0) != 0)
        return;
    index->has_deleted_version = false;
    /* Compacting only when the size has doubled keeps the amortized cost of a line constant. */
    const int64_t compacted_size =
        database_query_integer(index->database, "SELECT ledger FROM usage", NO_VALUES);
    if (status.st_size > MAX(2 * compacted_size, MIN_COMPACTION_SIZE))
        compact_manifest(index);
}

static void index_free(Index *index)
{
    g_clear_pointer(&index->database, database_close);
    manifest_cache_free(index->manifest_cache);
    row_cache_free(index->source_cache);
    row_cache_free(index->current_cache);
    g_hash_table_unref(index->access_records);
    g_string_free(index->manifest_buffer, true);
    g_free(index);
}

Index *index_open(Loop *loop, BlobStore *blobs, const char *store_path, int store_fd,
                  const MigrationStep *migrations, GError **error)
{
    Index *index = g_new(Index, 1);
    *index = (Index){.loop = loop,
                     .blobs = blobs,
                     .store_path = store_path,
                     .store_fd = store_fd,
                     .sync_timer = {.callback = syncer_start_sync, .data = index},
                     .access_records = digest_set_new(),
                     .access_timer = {.callback = blob_table_flush_read_times, .data = index},
                     .manifest_buffer = g_string_new(nullptr)};
    index_create_caches(index);
    g_autofree char *path = g_build_filename(store_path, INDEX_FILE, nullptr);
    const DatabaseHooks hooks = {salvage_index_files, inherit_blobs, update_manifest, index};
    if (!database_open(loop, path, migrations, &hooks, &index->database, error))
        g_clear_pointer(&index, index_free);
    return index;
}

bool index_close(Index *index)
{
    syncer_stop(index);
    blob_table_flush_read_times(index);
    g_autoptr(GError) error = nullptr;
    if (!space_reserve_commit(index, &error))
        g_message("%s; the latest results will be made again", error->message);
    index_free(index);
    return !error;
}

bool index_copy_files(const char *store_path, const char *target_directory, GError **error)
{
    static const char *const names[] = {INDEX_FILE, INDEX_FILE "-wal"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *source_path = g_build_filename(store_path, names[i], nullptr);
        g_autofree char *target_path = g_build_filename(target_directory, names[i], nullptr);
        scoped_fd const int source_fd = open_regular_file(source_path);
        if (source_fd < 0 && errno == ENOENT)
            continue;
        scoped_fd const int target_fd = source_fd < 0 ? -1 : create_file(target_path);
        if (target_fd < 0 || !copy_content(source_fd, target_fd) || !flush_file(target_fd))
            return fail_with_errno(error, "cannot copy %s to %s", source_path, target_directory);
    }
    return true;
}

bool index_verify(Index *index)
{
    return database_check_integrity(index->database);
}

static void mark_missing_blobs(Index *index)
{
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(BlobRecord));
    index_list_next_blobs(index, records, G_MAXUINT);
    for (guint i = 0; i < records->len; i++) {
        const Digest digest = g_array_index(records, BlobRecord, i).digest;
        char path[PATH_MAX];
        blob_get_path(index->blobs, digest, path);
        if (access(path, F_OK) != 0 && errno == ENOENT)
            index_mark_blob_missing(index, digest);
    }
}

void index_recover_blobs(Index *index, bool may_be_torn, bool may_be_missing)
{
    if (may_be_missing)
        mark_missing_blobs(index);
    if (syncer_get_last_unsynced_id(index) == 0)
        return;
    syncer_schedule_sync(index);
    if (!may_be_torn)
        return;
    g_autoptr(GArray) digests =
        database_query_digests(index->database, "SELECT DISTINCT digest FROM unsynced", NO_VALUES);
    for (guint i = 0; i < digests->len; i++) {
        const Digest digest = g_array_index(digests, Digest, i);
        g_autoptr(GError) error = nullptr;
        if (!blob_verify(index->blobs, digest, &error) && error->code == ENOENT)
            index_mark_blob_missing(index, digest);
    }
}
