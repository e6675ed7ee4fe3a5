#include "cache/store/manifest_cache.h"

#include "cache/store/manifest_table.h"
#include "cache/store/private.h"

/* For all cached manifests together, except the most recent. */
static constexpr size_t MAX_CACHED_ENTRIES = 500'000;

typedef struct {
    Digest digest; /* first, as the hash key */
    GArray *entries;
    GHashTable *by_name; /* ManifestEntry */
    GList link;
} CachedManifest;

struct ManifestCache {
    GHashTable *manifests; /* set of CachedManifest */
    GQueue by_use;         /* the most recent first */
    size_t entry_count;
};

ManifestCache *manifest_cache_new(void)
{
    ManifestCache *cache = g_new0(ManifestCache, 1);
    cache->manifests = digest_set_new();
    return cache;
}

static void evict_oldest(ManifestCache *cache)
{
    CachedManifest *manifest = g_queue_pop_tail_link(&cache->by_use)->data;
    cache->entry_count -= manifest->entries->len;
    g_hash_table_unref(manifest->by_name);
    g_array_unref(manifest->entries);
    g_hash_table_remove(cache->manifests, manifest);
}

void manifest_cache_free(ManifestCache *cache)
{
    while (cache->by_use.length > 0)
        evict_oldest(cache);
    g_hash_table_unref(cache->manifests);
    g_free(cache);
}

static const CachedManifest *load_manifest(Index *index, Digest digest)
{
    ManifestCache *cache = index->manifest_cache;
    CachedManifest *manifest = g_hash_table_lookup(cache->manifests, &digest);
    if (manifest) {
        g_queue_unlink(&cache->by_use, &manifest->link);
        g_queue_push_head_link(&cache->by_use, &manifest->link);
        return manifest;
    }
    GArray *entries = index_list_entries(index, &(Artifact){digest, .kind = ARTIFACT_MANIFEST});
    if (!entries)
        return nullptr;
    while (cache->entry_count > MAX_CACHED_ENTRIES)
        evict_oldest(cache);
    manifest = g_new(CachedManifest, 1);
    *manifest = (CachedManifest){digest, entries, g_hash_table_new(g_str_hash, g_str_equal),
                                 .link.data = manifest};
    FOR_EACH_ENTRY (entry, entries)
        if (manifest_entry_is_member(entry))
            g_hash_table_insert(manifest->by_name, entry->name, (ManifestEntry *)entry);
    g_hash_table_add(cache->manifests, manifest);
    g_queue_push_head_link(&cache->by_use, &manifest->link);
    cache->entry_count += entries->len;
    return manifest;
}

const GArray *index_list_members(Index *index, Digest manifest)
{
    const CachedManifest *cached = load_manifest(index, manifest);
    return cached ? cached->entries : nullptr;
}

const ManifestEntry *index_find_member(Index *index, Digest manifest, const char *name)
{
    const CachedManifest *cached = load_manifest(index, manifest);
    return cached ? g_hash_table_lookup(cached->by_name, name) : nullptr;
}
