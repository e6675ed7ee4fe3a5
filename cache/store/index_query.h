/* Queries that return copies, so that the caller can modify the index while it iterates. The caller
 * owns the results. For the loop's thread only. */
#pragma once

#include "cache/store/index.h"

/* Both return VersionRecords that own their paths. The second includes the versions whose
 * manifests list `digest`, and returns nullptr if a database error
 * may have truncated the result. */
GArray *index_list_versions(Index *index, const char *path);
GArray *index_list_blob_versions(Index *index, Digest digest);

/* Returns, in order, the next `limit` recorded paths after `after_path` with `prefix`. */
GPtrArray *index_list_paths(Index *index, const char *prefix, const char *after_path,
                            unsigned limit);

typedef struct {
    Digest digest;
    uint64_t size; /* for a manifest, including the blobs that it lists */
    Time last_read_time;
} BlobRecord;

/* Appends up to `limit` BlobRecords that follow the last of `records`. Returns false at the end. */
bool index_list_next_blobs(Index *index, GArray *records, unsigned limit);

/* Evicts the blobs that were pinned when their last version was deleted. */
void index_evict_unreferenced_blobs(Index *index);

/* Returns the Digest of each version of `path`, and of each blob that their manifests list. */
GArray *index_list_digests(Index *index, const char *path);

/* Returns the set of paths that have more than one version. */
GHashTable *index_list_paths_with_history(Index *index);
