#include "cache/trace/digest_cache.h"

#include "cache/base/collections.h"
#include "cache/base/file_snapshot.h"
#include "cache/base/mutex.h"

static constexpr guint MAX_ENTRY_COUNT = 16 * 1024;

typedef struct {
    Stamp stamp;
    Digest digest;
} CachedDigest;

struct DigestCache {
    pthread_mutex_t mutex; /* guards `by_path` */
    GHashTable *by_path;   /* CachedDigest */
};

DigestCache *digest_cache_new(void)
{
    DigestCache *cache = g_new(DigestCache, 1);
    pthread_mutex_init(&cache->mutex, nullptr);
    cache->by_path = string_map_new(g_free);
    return cache;
}

void digest_cache_free(DigestCache *cache)
{
    g_hash_table_unref(cache->by_path);
    pthread_mutex_destroy(&cache->mutex);
    g_free(cache);
}

static bool find_digest(DigestCache *cache, const char *path, Stamp stamp, Digest *digest)
{
    LOCK_SCOPE(&cache->mutex);
    const CachedDigest *cached = g_hash_table_lookup(cache->by_path, path);
    if (!cached || cached->stamp != stamp)
        return false;
    *digest = cached->digest;
    return true;
}

bool digest_cache_hash_file(DigestCache *cache, const char *path, Digest *digest)
{
    FileSnapshot snapshot;
    if (!file_snapshot_take(path, &snapshot))
        return false;
    if (find_digest(cache, path, snapshot.stamp, digest))
        return true;
    if (!file_compute_digest(path, digest))
        return false;
    LOCK_SCOPE(&cache->mutex);
    if (g_hash_table_size(cache->by_path) == MAX_ENTRY_COUNT)
        g_hash_table_remove_all(cache->by_path);
    if (!snapshot.is_racy)
        g_hash_table_insert(
            cache->by_path, g_strdup(path),
            g_memdup2(&(CachedDigest){snapshot.stamp, *digest}, sizeof(CachedDigest)));
    return true;
}
