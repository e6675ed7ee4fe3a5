/* The parts of the store that do not depend on the index. For any thread. */
#pragma once

#include "cache/store/blob.h"

/* salvage.c: see store_salvage_path and store_list_salvage. */
[[nodiscard]] char *salvage_move_path(const char *store_path, const char *path, const char *name,
                                      GError **error);
GPtrArray *salvage_list_files(const char *store_path);

constexpr char BLOBS_DIRECTORY[] = "blobs";

/* Written durably to the start of the lock file before a blob is first removed. After a crash it
 * indicates that the index may list blobs that no longer exist. */
constexpr char DELETION_MARK = '-';

/* Takes ownership of `directory_fd`, which refers to blobs/, and borrows the other arguments.
 * `lock_fd` is -1 for a read-only store. */
BlobStore *blob_store_new(const char *store_path, int directory_fd, int lock_fd);
void blob_store_free(BlobStore *blobs);
bool blob_store_is_read_only(const BlobStore *blobs);

/* Ends the implicit pin of an imported or published blob. */
void blob_mark_recorded(BlobStore *blobs, Digest digest);
[[nodiscard]] bool blob_delete_unless_pinned(BlobStore *blobs, Digest digest);

/* A crash may roll back the index's record of a removal, and the index then lists the blob as
 * synced. Until that record is durable, a new file for `digest` is synced before its rename. */
void blob_track_removal(BlobStore *blobs, Digest digest);

/* Enclose a sync of the index. The second is called only on success, and stops tracking the
 * removals that preceded the first. */
void blob_begin_removal_sync(BlobStore *blobs);
void blob_end_removal_sync(BlobStore *blobs);
