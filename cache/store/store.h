/* The store directory: blobs, the index, the work area and salvage/. One process owns it at a time.
 * See docs/store.md. */
#pragma once

#include "cache/base/digest.h"
#include "cache/loop/loop.h"

typedef struct Store Store;
typedef struct BlobStore BlobStore;         /* see blob.h */
typedef struct Index Index;                 /* see index.h */
typedef struct MigrationStep MigrationStep; /* see migration.h */

/* Opens `directory`, or creates it with mode 0700. Migrates an older index and recovers from a
 * crash. Fails with EBUSY if another process owns the store, with EUSERS if another host does, and
 * with ENOTEMPTY if `directory` contains unrelated files. A store that cannot be written opens
 * read-only. Commits and syncs run on `loop`, which must outlive the store. */
Store *store_open(Loop *loop, const char *directory, GError **error);

/* For tests: uses `migrations`, which must outlive the store, instead of INDEX_MIGRATIONS. */
Store *store_open_with_migrations(Loop *loop, const char *directory,
                                  const MigrationStep *migrations, GError **error);
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

/* The results are owned by `store`. The directory is absolute. */
BlobStore *store_get_blobs(const Store *store);
Index *store_get_index(const Store *store);
const char *store_get_directory(const Store *store);

/* Returns where work areas and journals belong: the store's directory or, if that is read-only, a
 * temporary one, which also holds a copy of the index and is deleted by store_close. */
const char *store_get_state_directory(const Store *store);
bool store_is_read_only(const Store *store);

/* Returns whether the store was deleted while open. Its path may then name another store. */
bool store_is_deleted(const Store *store);

/* Fails if the store is read-only or deleted, and thus cannot take a new result. */
[[nodiscard]] bool store_check_writable(const Store *store, GError **error);

/* Fails if a query may have missed rows; see index_has_failed_read. */
[[nodiscard]] bool store_check_reads(const Store *store, GError **error);

/* Commits the index shortly before store_close. On a full disk, uses the reserved space. */
[[nodiscard]] bool store_commit_before_close(Store *store, GError **error);

/* Commits the index. With `is_durable`, the index and its blobs then survive power loss. */
bool store_commit(Store *store, bool is_durable, GError **error);

/* `error` is borrowed, and nullptr on success. */
typedef void StoreSyncCallback(const GError *error, void *data);

/* Starts an asynchronous durable commit. Calls made during one sync share the next. `on_synced`
 * runs after this function returns, at the latest in store_close. */
void store_sync(Store *store, StoreSyncCallback *on_synced, void *data);

typedef struct {
    uint64_t blob_count, blob_bytes;
    uint64_t free_bytes; /* on the store's filesystem; UINT64_MAX if unknown */
} StoreUsage;

StoreUsage store_get_usage(Store *store);

/* `on_growth`, unless nullptr, runs when a new blob is recorded. It must not access the index. */
void store_set_growth_callback(Store *store, Callback *on_growth, void *data);

/* Moves a file from store_salvage_path back to `path`, which must not exist, or deletes it if
 * `path` is nullptr. For any thread. */
[[nodiscard]] bool store_restore_salvaged_path(const char *salvaged_path, const char *path);

/* Moves the file or tree at `path` to a new path in salvage/ that ends in `name`. Returns that
 * path, which the caller frees, or nullptr. For any thread. */
[[nodiscard]] char *store_salvage_path(Store *store, const char *path, const char *name,
                                       GError **error);

/* Returns the sorted absolute paths of the files in salvage/. */
GPtrArray *store_list_salvage(const Store *store);
