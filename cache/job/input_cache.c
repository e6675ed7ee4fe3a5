#include "cache/job/private.h"

#include "cache/base/file_io.h"
#include "cache/base/mutex.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static constexpr unsigned BUCKET_COUNT = 64;
/* For all trees together; bounds the duration of input_cache_clear. */
static constexpr size_t MAX_LINK_COUNT = 64 * 1024;

typedef struct {
    char *subdirectory; /* nullptr if the bucket is empty */
    GHashTable *links;
} CachedInputTree;

struct InputCache {
    const char *directory;
    pthread_mutex_t mutex;                 /* guards the fields below, and the cached trees */
    CachedInputTree entries[BUCKET_COUNT]; /* by hash of `subdirectory` */
    size_t link_count;
};

InputCache *input_cache_new(const char *directory)
{
    InputCache *cache = g_new0(InputCache, 1);
    cache->directory = directory;
    pthread_mutex_init(&cache->mutex, nullptr);
    return cache;
}

static char *get_bucket_path(const InputCache *cache, unsigned bucket)
{
    return g_strdup_printf("%s/spare-%u", cache->directory, bucket);
}

static bool move_tree(const char *source_path, const char *target_path)
{
    return rename(source_path, target_path) == 0 ||
           (errno == ENOENT && make_parent_directories(target_path) &&
            rename(source_path, target_path) == 0);
}

static size_t count_links(GHashTable *links)
{
    return links ? g_hash_table_size(links) : 0;
}

static GHashTable *steal_entry(InputCache *cache, unsigned bucket)
{
    CachedInputTree *entry = &cache->entries[bucket];
    cache->link_count -= count_links(entry->links);
    g_clear_pointer(&entry->subdirectory, g_free);
    return g_steal_pointer(&entry->links);
}

static void evict_entry(InputCache *cache, unsigned bucket)
{
    if (!cache->entries[bucket].subdirectory)
        return;
    g_autofree char *bucket_path = get_bucket_path(cache, bucket);
    remove_tree(AT_FDCWD, bucket_path);
    GHashTable *links = steal_entry(cache, bucket);
    g_clear_pointer(&links, g_hash_table_unref);
}

void input_cache_clear(InputCache *cache)
{
    LOCK_SCOPE(&cache->mutex);
    for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++)
        evict_entry(cache, bucket);
}

void input_cache_free(InputCache *cache)
{
    input_cache_clear(cache);
    pthread_mutex_destroy(&cache->mutex);
    g_free(cache);
}

GHashTable *input_cache_take_tree(InputCache *cache, const char *tree_path,
                                  const char *subdirectory)
{
    const unsigned bucket = g_str_hash(subdirectory) % BUCKET_COUNT;
    g_autofree char *bucket_path = get_bucket_path(cache, bucket);
    LOCK_SCOPE(&cache->mutex);
    const bool is_hit = g_strcmp0(cache->entries[bucket].subdirectory, subdirectory) == 0 &&
                        move_tree(bucket_path, tree_path);
    return is_hit ? steal_entry(cache, bucket) : nullptr;
}

/* Returns false if the tree has a directory besides `subdirectory` and its ancestors. Does not
 * follow symbolic links. */
static bool remove_files(int parent_fd, const char *name, const char *subdirectory)
{
    const size_t length = strcspn(subdirectory, "/");
    const char *remaining = subdirectory + length + (subdirectory[length] == '/');
    g_autoptr(DIR) directory = open_directory(parent_fd, name);
    for (const char *child = nullptr; (child = read_entry_name(directory));) {
        const bool is_on_path = strncmp(child, subdirectory, length) == 0 && !child[length];
        if (is_on_path ? !remove_files(dirfd(directory), child, remaining)
                       : unlinkat(dirfd(directory), child, 0) != 0)
            return false;
    }
    return directory;
}

static bool insert_entry(InputCache *cache, const char *tree_path, const char *subdirectory,
                         GHashTable *links)
{
    const unsigned bucket = g_str_hash(subdirectory) % BUCKET_COUNT;
    g_autofree char *bucket_path = get_bucket_path(cache, bucket);
    LOCK_SCOPE(&cache->mutex);
    evict_entry(cache, bucket);
    const bool is_inserted = cache->link_count + count_links(links) <= MAX_LINK_COUNT &&
                             move_tree(tree_path, bucket_path);
    if (is_inserted) {
        cache->entries[bucket] = (CachedInputTree){g_strdup(subdirectory), links};
        cache->link_count += count_links(links);
    }
    return is_inserted;
}

void input_cache_put_tree(InputCache *cache, const char *tree_path, const char *subdirectory,
                          GHashTable *links)
{
    if ((links || remove_files(AT_FDCWD, tree_path, subdirectory)) &&
        insert_entry(cache, tree_path, subdirectory, links))
        return;
    remove_tree(AT_FDCWD, tree_path);
    g_clear_pointer(&links, g_hash_table_unref);
}
