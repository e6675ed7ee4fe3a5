/* The parsed manifests of recently used directory objects. For the loop's thread only. */
#pragma once

#include "cache/store/artifact.h"

typedef struct ManifestCache ManifestCache;

ManifestCache *manifest_cache_new(void);
void manifest_cache_free(ManifestCache *cache);

/* These return nullptr if the store lacks `manifest`. A result is valid until the next call. */
const GArray *index_list_members(Index *index, Digest manifest);

/* Also returns nullptr if there is no member `name`. */
const ManifestEntry *index_find_member(Index *index, Digest manifest, const char *name);
