/* Without inotify, checking an archive costs mostly one stat per source. Worker threads make those
 * calls while the loop thread is still resolving dependencies. */
#include "cache/base/mutex.h"
#include "cache/source/private.h"

static constexpr int STAT_BATCH_SIZE = 256;

typedef struct {
    SourceFile *file; /* a worker reads only its path */
    Stamp stamp;      /* STAMP_NONE unless it is a regular file */
    bool is_racy, is_large;
    UploadHint upload_hint;
} PrefetchedStat;

typedef struct {
    pthread_mutex_t lock; /* guards `is_finished` and the results in `entries` */
    bool is_finished;
    RequestEpoch epoch;
    unsigned count;
    PrefetchedStat entries[STAT_BATCH_SIZE];
} StatBatch;

static void stat_batch(void *data)
{
    StatBatch *batch = data;
    LOCK_SCOPE(&batch->lock);
    for (unsigned i = 0; i < batch->count && !batch->is_finished; i++) {
        PrefetchedStat *entry = &batch->entries[i];
        char path[PATH_MAX];
        struct statx status;
        file_get_path(entry->file, path);
        if (stat_nofollow(path, &status) == 0 && S_ISREG(status.stx_mode)) {
            entry->stamp = stamp_compute(&status);
            entry->is_racy = stamp_is_racy(&status);
            entry->is_large = status.stx_size >= LARGE_FILE_SIZE;
            entry->upload_hint = get_upload_hint(&status);
        }
    }
    batch->is_finished = true;
}

void tree_prefetch_stat(SourceTree *tree, SourceFile *file)
{
    if (tree->options.use_inotify || file->stat_valid || file->prefetching ||
        file->dir->is_remote || source_aliases_has_reservations(tree->options.aliases))
        return;
    StatBatch *batch = tree->stat_batches ? tree->stat_batches->data : nullptr;
    if (!batch || batch->count == STAT_BATCH_SIZE) {
        batch = g_rc_box_new0(StatBatch);
        batch->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        batch->epoch = tree->epoch;
        tree->stat_batches = g_slist_prepend(tree->stat_batches, batch);
    }
    file->prefetching = true;
    batch->entries[batch->count++].file = file;
    if (batch->count == STAT_BATCH_SIZE)
        loop_offload(tree->options.loop, POOL_AUXILIARY, stat_batch, g_rc_box_release,
                     g_rc_box_acquire(batch));
}

static void apply_entry(SourceTree *tree, const PrefetchedStat *entry, RequestEpoch epoch)
{
    SourceFile *file = entry->file;
    file->prefetching = false;
    if (entry->stamp == STAMP_NONE || file->unreadable)
        return;
    file->stat_valid = file->present = file->unwatched = true;
    file->is_directory = file->is_symlink = file->hashed = file->has_writer = false;
    file->compression = COMPRESSION_NONE;
    file->stat_epoch = epoch;
    file->stamp = entry->stamp;
    file->is_racy = entry->is_racy;
    file->is_large = entry->is_large;
    tree_apply_upload_hint(tree, file, entry->upload_hint);
}

/* Processes the newest batch first, since the workers start from the oldest. */
void stat_prefetch_apply(SourceTree *tree)
{
    for (const GSList *item = tree->stat_batches; item; item = item->next) {
        StatBatch *batch = item->data;
        stat_batch(batch);
        for (unsigned i = 0; i < batch->count; i++)
            apply_entry(tree, &batch->entries[i], batch->epoch);
    }
    g_clear_slist(&tree->stat_batches, g_rc_box_release);
}

void stat_prefetch_cancel(SourceTree *tree)
{
    for (const GSList *item = tree->stat_batches; item; item = item->next) {
        StatBatch *batch = item->data;
        LOCK_SCOPE(&batch->lock);
        batch->is_finished = true;
    }
    g_clear_slist(&tree->stat_batches, g_rc_box_release);
}
