/* Protection against power loss. Blobs are written without fsync, and are added to the `unsynced`
 * table in the transaction that first refers to them. One syncfs, SYNC_DELAY later, clears it. */
#include "cache/base/crash_point.h"
#include "cache/base/waiters.h"
#include "cache/store/private.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static constexpr Time SYNC_DELAY = 10 * SECOND;

typedef struct ActiveSync {
    Index *index; /* nullptr once the store is closed */
    int fd;
    int64_t last_id; /* the last row of `unsynced` that this sync covers */
    unsigned epoch;
    GQueue waiters;
    GError *commit_error, *sync_error;
} ActiveSync;

int64_t syncer_get_last_unsynced_id(Index *index)
{
    return database_query_integer(index->database, "SELECT max(id) FROM unsynced", NO_VALUES);
}

static void mark_synced(Index *index, int64_t last_id)
{
    check_crash_point("synced");
    if (last_id > 0)
        database_write(index->database, "DELETE FROM unsynced WHERE id <= ?",
                       VALUES(INTEGER(last_id)));
}

static bool sync_filesystem(int fd, GError **error)
{
    return syncfs(fd) == 0 || fail_with_errno(error, "cannot sync the store's disk");
}

/* The commits of a read-only store reach only a temporary copy, so they are never durable. */
static bool commit_to_store(Index *index, GError **error)
{
    return blob_store_is_read_only(index->blobs)
               ? fail_with_code(error, EROFS, "the store is read-only")
               : database_commit(index->database, error);
}

void syncer_schedule_sync(Index *index)
{
    const Time delay = index->sync_waiters.length > 0 ? 0 : SYNC_DELAY;
    timer_set_earliest(index->loop, &index->sync_timer, loop_get_time(index->loop) + delay);
}

static void run_sync(void *data)
{
    ActiveSync *sync = data;
    sync_filesystem(sync->fd, &sync->sync_error);
}

static void finish_sync(void *data)
{
    ActiveSync *sync = data;
    Index *index = sync->index;
    if (index) {
        index->active_sync = nullptr;
        if (!sync->sync_error && sync->epoch == database_get_epoch(index->database))
            mark_synced(index, sync->last_id);
        if (!sync->sync_error && !sync->commit_error)
            blob_end_removal_sync(index->blobs);
        if (index->sync_waiters.length > 0 || syncer_get_last_unsynced_id(index) > 0)
            syncer_schedule_sync(index);
    }
    waiters_notify(&sync->waiters, sync->commit_error ? sync->commit_error : sync->sync_error);
    close_scoped_fd(&sync->fd);
    g_clear_error(&sync->commit_error);
    g_clear_error(&sync->sync_error);
    g_free(sync);
}

void syncer_start_sync(void *data)
{
    Index *index = data;
    if (index->active_sync)
        return;
    ActiveSync *sync = index->active_sync = g_new0(ActiveSync, 1);
    blob_begin_removal_sync(index->blobs);
    (void)commit_to_store(index, &sync->commit_error);
    sync->index = index;
    sync->fd = fcntl(index->store_fd, F_DUPFD_CLOEXEC, 0);
    sync->last_id = syncer_get_last_unsynced_id(index);
    sync->epoch = database_get_epoch(index->database);
    sync->waiters = index->sync_waiters;
    g_queue_init(&index->sync_waiters);
    loop_offload(index->loop, POOL_BLOCKING, run_sync, finish_sync, sync);
}

void syncer_request_sync(Index *index, StoreSyncCallback *on_synced, void *data)
{
    waiters_add(&index->sync_waiters, (OutcomeWaiter){on_synced, data});
    syncer_schedule_sync(index);
}

bool syncer_commit_durably(Index *index, GError **error)
{
    if (!commit_to_store(index, error) || !sync_filesystem(index->store_fd, error))
        return false;
    mark_synced(index, syncer_get_last_unsynced_id(index));
    /* SQLite reuses row IDs once the table is empty. */
    if (index->active_sync)
        index->active_sync->last_id = 0;
    return true;
}

void syncer_add_blob(Index *index, Digest digest)
{
    database_write(index->database, "INSERT INTO unsynced(digest) VALUES(?)",
                   VALUES(RECORD(digest)));
    syncer_schedule_sync(index);
}

void syncer_stop(Index *index)
{
    ActiveSync *sync = g_steal_pointer(&index->active_sync);
    if (sync) {
        sync->index = nullptr;
        while (sync->waiters.length > 0)
            g_queue_push_head(&index->sync_waiters, g_queue_pop_tail(&sync->waiters));
    }
    /* A callback may request another sync. */
    while (index->sync_waiters.length > 0) {
        g_autoptr(GError) error = nullptr;
        (void)syncer_commit_durably(index, &error);
        waiters_notify(&index->sync_waiters, error);
    }
    timer_cancel(&index->sync_timer);
}
