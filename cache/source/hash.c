/* Hashes sources in batches on worker threads, and detects those still open for writing. */
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/source/private.h"

#include <errno.h>
#include <fcntl.h>

static constexpr int HASH_BATCH_SIZE = 32;

/* truncate(2) and utimes(2) report a write without a close, so write activity must expire. */
static constexpr Time WRITE_ACTIVITY_TIMEOUT = 300 * SECOND;

/* Matches no file, and so records only that the source existed. */
static constexpr Stamp STAMP_UNRELIABLE = UINT64_MAX;

typedef struct {
    SourceFile *file; /* for the loop thread only */
    char *disk_path;
    Stamp stamp;
    Compression compression;
    bool growing;
    bool saw_write, saw_create;
    bool is_watched;
    Digest known_digest; /* in the index for `stamp`, if a writer may have the file open; or zero */

    int watch_id; /* of the watch for opens; or 0 */
    bool has_writer, are_writers_unknown, changed, is_racy;
    Digest digest;
    GError *error;
} HashRequest;

typedef struct HashBatch {
    SourceTree *tree; /* nullptr after tree_free */
    GList link;
    int inotify_fd; /* a duplicate, because the tree may be freed first; or -1 */
    unsigned count;
    HashRequest requests[HASH_BATCH_SIZE];
} HashBatch;

static bool detect_writer(int fd, HashRequest *request, const struct statx *status)
{
    const WriterStatus writers = detect_file_writers(fd);
    request->are_writers_unknown = writers == WRITERS_UNKNOWN;
    if (writers != WRITERS_UNKNOWN)
        return writers == WRITERS_PRESENT;
    return request->saw_write ||
           (request->saw_create && status->stx_size == 0 && status->stx_nlink == 1);
}

static bool check_unchanged(int fd, HashRequest *request, struct statx *status)
{
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, status) != 0 ||
        stamp_compute(status) != request->stamp)
        request->changed = true;
    return !request->changed || request->growing;
}

/* A writer that has changed nothing yet, such as a mapping, does not make results stale. */
static bool may_be_unmodified(const HashRequest *request)
{
    return !request->changed && !digest_equal(request->known_digest, (Digest){});
}

static void hash_source(HashRequest *request, int inotify_fd)
{
    scoped_fd const int fd = open(request->disk_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        if (errno == ENOENT || errno == ENOTDIR)
            request->changed = true;
        else
            fail_with_errno(&request->error, "cannot open it");
        request->growing = false;
        return;
    }
    /* After the open, so that it is not reported, and before the check for writers. */
    if (request->is_watched)
        request->watch_id = inotify_watch_opens(inotify_fd, request->disk_path);
    struct statx status = {};
    const bool is_hashable = check_unchanged(fd, request, &status);
    request->is_racy = stamp_is_racy(&status);
    request->has_writer = detect_writer(fd, request, &status);
    if (!is_hashable || (request->has_writer && !request->growing && !may_be_unmodified(request)))
        return;
    if (request->compression)
        decompress_file(request->compression, fd, -1, &request->digest, &request->error);
    else
        digest_fd(fd, &request->digest, nullptr, &request->error);
    check_unchanged(fd, request, &status);
}

static void hash_batch(void *data)
{
    HashBatch *batch = data;
    for (unsigned i = 0; i < batch->count; i++)
        hash_source(&batch->requests[i], batch->inotify_fd);
    close_scoped_fd(&batch->inotify_fd);
}

/* Returns false if a write through a mapping could go unnoticed. */
static bool watch_opens(const SourceTree *tree, SourceFile *file)
{
    return file->unwatched || !tree->watcher || watcher_add_opens(tree->watcher, file);
}

static void apply_hash_result(SourceTree *tree, const HashRequest *request)
{
    SourceFile *file = request->file;
    if (request->changed && !request->growing && !request->has_writer) {
        tree_invalidate_file(tree, file);
        return;
    }
    if (request->error) {
        tree_set_error(tree, file,
                       g_strdup_printf("%s: %s", request->disk_path, request->error->message));
        return;
    }
    file->has_writer = request->has_writer;
    file->needs_rehash |= request->has_writer;
    file->may_be_uploading = request->are_writers_unknown;
    file->unwatched |= request->has_writer;
    if (request->has_writer && !request->growing &&
        !(may_be_unmodified(request) && digest_equal(request->digest, request->known_digest)))
        return;
    const bool has_watch =
        request->is_watched && watcher_has_watch(tree->watcher, file, request->watch_id);
    if (!has_watch && !watch_opens(tree, file)) {
        tree_invalidate_file(tree, file);
        return;
    }
    file->digest = request->digest;
    file->hashed = true;
    file->needs_rehash = request->has_writer;
    file->is_racy = request->is_racy;
    const bool is_reliable = !request->is_racy && !request->changed && !request->has_writer;
    Index *index = store_get_index(tree->options.store);
    char key[PATH_MAX];
    tree_get_digest_key(tree, file, key);
    if (is_reliable || !index_has_source(index, key))
        index_set_source_digest(index, key, is_reliable ? file->stamp : STAMP_UNRELIABLE,
                                file->digest);
}

static void finish_batch(void *data)
{
    g_autofree HashBatch *batch = data;
    for (unsigned i = 0; i < batch->count; i++) {
        HashRequest *request = &batch->requests[i];
        SourceTree *tree = batch->tree;
        if (tree) {
            request->file->hashing = false;
            if (!request->file->invalidated)
                apply_hash_result(tree, request);
            tree->options.observer.hash_finished(request->file, tree->options.observer.data);
        }
        g_free(request->disk_path);
        g_clear_error(&request->error);
    }
    if (batch->tree)
        g_queue_unlink(&batch->tree->hash_batches, &batch->link);
}

void tree_flush_hashes(SourceTree *tree)
{
    if (tree->pending_batch)
        loop_offload(tree->options.loop, POOL_BOUNDED, hash_batch, finish_batch,
                     g_steal_pointer(&tree->pending_batch));
}

static void queue_hash_request(SourceTree *tree, SourceFile *file, Digest known_digest)
{
    if (file->is_large)
        tree_flush_hashes(tree);
    HashBatch *batch = tree->pending_batch;
    if (!batch) {
        batch = tree->pending_batch = g_new(HashBatch, 1);
        *batch = (HashBatch){
            .tree = tree,
            .link.data = batch,
            .inotify_fd =
                tree->watcher ? fcntl(tree->watcher->inotify_fd, F_DUPFD_CLOEXEC, 0) : -1};
        g_queue_push_tail_link(&tree->hash_batches, &batch->link);
    }
    char disk_path[PATH_MAX];
    tree_get_disk_path(tree, file, disk_path);
    const WriteActivity *activity = g_hash_table_lookup(tree->write_activity, disk_path);
    const bool is_active = activity && loop_get_time(tree->options.loop) <
                                           activity->event_time + WRITE_ACTIVITY_TIMEOUT;
    const WriteEvent event = is_active ? activity->event : WRITE_EVENT_NONE;
    batch->requests[batch->count++] = (HashRequest){
        .file = file,
        .disk_path = g_strdup(disk_path),
        .stamp = file->stamp,
        .compression = file->compression,
        .growing = file->growing,
        .saw_write = event == WRITE_EVENT_MODIFIED,
        .saw_create = event == WRITE_EVENT_CREATED,
        .is_watched = tree->watcher && !file->unwatched,
        .known_digest = known_digest,
    };
    file->hashing = true;
    file->invalidated = false;
    if (file->is_large || batch->count == HASH_BATCH_SIZE)
        tree_flush_hashes(tree);
}

/* Gets the digest of `file` from the index, and converts a stamp that 0.1.0 recorded. */
static bool get_cached_digest(const SourceTree *tree, const SourceFile *file, Digest *digest)
{
    Index *index = store_get_index(tree->options.store);
    char key[PATH_MAX];
    tree_get_digest_key(tree, file, key);
    if (index_get_source_digest(index, key, file->stamp, digest))
        return true;
    if (!index_has_source(index, key))
        return false;
    char disk_path[PATH_MAX];
    struct statx status;
    tree_get_disk_path(tree, file, disk_path);
    if (!stat_uncached(AT_FDCWD, disk_path, &status) || stamp_compute(&status) != file->stamp ||
        !index_get_source_digest(index, key, stamp_compute_with_device(&status), digest))
        return false;
    index_set_source_digest(index, key, file->stamp, *digest);
    return true;
}

bool tree_hash_file(SourceTree *tree, SourceFile *file)
{
    if (file->hashed || file->has_writer || file->unreadable)
        return true;
    if (file->hashing)
        return false;
    Digest known_digest;
    const bool is_known = get_cached_digest(tree, file, &known_digest);
    file->hashed = is_known && !file->needs_rehash && watch_opens(tree, file);
    if (file->hashed)
        file->digest = known_digest;
    else
        queue_hash_request(tree, file, is_known ? known_digest : (Digest){});
    return file->hashed;
}

void hash_batches_detach(SourceTree *tree)
{
    tree_flush_hashes(tree);
    for (const GList *item = tree->hash_batches.head; item; item = item->next)
        ((HashBatch *)item->data)->tree = nullptr;
}
