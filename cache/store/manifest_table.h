/* What the index records about manifests. For the loop's thread only.
 *
 * A blob that a manifest lists is evicted only with that manifest. If it is lost, the versions with
 * that manifest count as not stored, but their other blobs stay until those versions are deleted.
 */
#pragma once

#include "cache/store/artifact.h"

/* Records the stored blobs of `entries`. Call just before index_add_version, which commits both. */
void index_add_manifest(Index *index, const char *path, Digest manifest, const GArray *entries);

/* Returns whether a manifest lists the blob `digest`. */
bool index_is_manifest_entry(Index *index, Digest digest);

/* Returns the digest of the object's own file in `artifact`, a version of `path`, even after
 * eviction. Returns zeros for a manifest without sidecars. */
Digest index_get_object_digest(Index *index, const char *path, const Artifact *artifact);

/* Like artifact_list_entries, but marks a missing manifest as such. */
GArray *index_list_entries(Index *index, const Artifact *artifact);

typedef struct {
    char *name;
    char *object_path;
} SidecarRecord;

/* Returns a new array of SidecarRecord: the sidecars of current versions, stored or not, in the
 * canonical `directory`. `name`, unless nullptr, selects those with that name. */
GArray *index_list_sidecars(Index *index, const char *directory, const char *name);
