/* The internals of Index. Each file calls only the files that are listed before it. */
#pragma once

#include "cache/store/blob_private.h"
#include "cache/store/database.h"
#include "cache/store/index.h"

/* row_cache.c: A read-ahead cache for a table that maps paths to fixed-size records. It holds a few
 * ranges of rows. When a range is read to its end, the next one is up to twice as long. */
typedef struct RowCache RowCache;

/* `sql` must select the path and the record, ordered by path and starting at ?1. */
RowCache *row_cache_new(const char *sql, size_t record_size);
void row_cache_free(RowCache *cache);

bool row_cache_find(RowCache *cache, Database *database, const char *path, void *record);

/* Call after every write to the table. `record` is nullptr for a deletion. */
void row_cache_update(RowCache *cache, const char *path, const void *record);

struct Index {
    Loop *loop;
    BlobStore *blobs;
    const char *store_path; /* see store_get_state_directory */
    int store_fd;

    Database *database;
    struct ActiveSync *active_sync; /* or nullptr */
    GQueue sync_waiters;            /* for the next sync */
    Timer sync_timer;
    RowCache *source_cache, *current_cache;
    struct ManifestCache *manifest_cache;
    GHashTable *access_records; /* read times that are not in the blob table yet */
    Timer access_timer;
    GString *manifest_buffer; /* lines that are not in the recovery manifest yet */
    bool is_recording_job;
    bool has_deleted_version; /* since the manifest's size was last checked */
    Callback *on_growth;
    void *growth_data;
};

/* sync.c: see store_commit and store_sync. Stopping completes the pending requests. */
void syncer_start_sync(void *data);
void syncer_stop(Index *index);
[[nodiscard]] bool syncer_commit_durably(Index *index, GError **error);
void syncer_request_sync(Index *index, StoreSyncCallback *on_synced, void *data);
void syncer_schedule_sync(Index *index);
void syncer_add_blob(Index *index, Digest digest);
int64_t syncer_get_last_unsynced_id(Index *index); /* 0 if every blob is synced */

/* blob_table.c */
bool blob_table_contains(Index *index, Digest digest);
void blob_table_insert(Index *index, Digest digest, uint64_t size, bool is_inherited);
Time blob_table_get_read_time(const Index *index, Digest digest, Time stored_time);
void blob_table_flush_read_times(void *data);

/* manifest_table.c: both return a new array of Digest. */
GArray *manifest_table_list_manifests(Index *index, Digest digest);
GArray *manifest_table_list_blobs(Index *index, Digest manifest);

/* recovery_manifest.c */
constexpr char MANIFEST_FILE[] = "names.txt";
void manifest_format_line(GString *buffer, const char *path, Digest digest, bool is_consumed);
void manifest_flush_buffer(Index *index);

/* Moves the manifest to salvage/, and links the results of consumed sources there. */
[[nodiscard]] bool manifest_salvage_results(Index *index, GError **error);

/* space_reserve.c: committing deletes the reserve if the disk is full. */
void space_reserve_allocate(int store_fd);
[[nodiscard]] bool space_reserve_commit(Index *index, GError **error);

/* metadata.c: returns, newly allocated, the least string greater than all that start with
 * `prefix`. If there is none, the result is greater than any path. */
char *get_prefix_upper_bound(const char *prefix);

/* index.c */
void index_create_caches(Index *index);
void index_record_blob(Index *index, const Blob *blob);
GPtrArray *index_list_blob_paths(Index *index, Digest digest);

/* index_lifecycle.c. The index borrows the arguments. Closing returns whether it committed. */
Index *index_open(Loop *loop, BlobStore *blobs, const char *store_path, int store_fd,
                  const MigrationStep *migrations, GError **error);
[[nodiscard]] bool index_close(Index *index);

/* Copies the index's files from the directory `store_path` into `target_directory`. */
[[nodiscard]] bool index_copy_files(const char *store_path, const char *target_directory,
                                    GError **error);

/* Marks blobs as missing: with `may_be_torn`, the unsynced ones that fail verification, and with
 * `may_be_missing`, those without a file. */
void index_recover_blobs(Index *index, bool may_be_torn, bool may_be_missing);
