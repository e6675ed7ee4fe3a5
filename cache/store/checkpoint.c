#include "cache/store/checkpoint.h"

#include "cache/base/mutex.h"
#include "cache/store/index_vfs.h"

#include <sqlite3.h>

struct Checkpoint {
    char *path;
    pthread_mutex_t mutex; /* held while the files are open; guards `on_done` */
    Callback *on_done;
    void *data;
};

static void run_checkpoint(void *data)
{
    Checkpoint *checkpoint = data;
    sqlite3 *connection = nullptr;
    LOCK_SCOPE(&checkpoint->mutex);
    /* After a failure the WAL keeps its size, and the next commit retries. */
    if (checkpoint->on_done && sqlite3_open_v2(checkpoint->path, &connection, SQLITE_OPEN_READWRITE,
                                               index_vfs_get_name()) == SQLITE_OK) {
        sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
        sqlite3_exec(connection, "PRAGMA wal_checkpoint(PASSIVE)", nullptr, nullptr, nullptr);
    }
    sqlite3_close(connection);
}

static void finish_checkpoint(void *data)
{
    Checkpoint *checkpoint = data;
    if (checkpoint->on_done)
        checkpoint->on_done(checkpoint->data);
    pthread_mutex_destroy(&checkpoint->mutex);
    g_free(checkpoint->path);
    g_free(checkpoint);
}

Checkpoint *checkpoint_start(Loop *loop, const char *path, Callback *on_done, void *data)
{
    Checkpoint *checkpoint = g_new(Checkpoint, 1);
    *checkpoint = (Checkpoint){.path = g_strdup(path), .on_done = on_done, .data = data};
    pthread_mutex_init(&checkpoint->mutex, nullptr);
    loop_offload(loop, POOL_BLOCKING, run_checkpoint, finish_checkpoint, checkpoint);
    return checkpoint;
}

void checkpoint_cancel(Checkpoint *checkpoint)
{
    LOCK_SCOPE(&checkpoint->mutex);
    checkpoint->on_done = nullptr;
}
