#include "fs/mount/private.h"

/* The retry is part of the same system call, so after this timeout the caller must have died. */
static constexpr Time RETRY_TIMEOUT = 5 * SECOND;

typedef struct {
    Mount *mount;
    pid_t tid;
    Inode *pinned;
    Timer timer;
} EstaleRetry;

static void free_retry(void *data)
{
    EstaleRetry *retry = data;
    timer_cancel(&retry->timer);
    if (retry->pinned)
        inode_unref(retry->mount->inodes, retry->pinned, 1);
    g_free(retry);
}

static void on_retry_timeout(void *data)
{
    const EstaleRetry *retry = data;
    retry_remove(retry->mount, retry->tid);
}

GHashTable *retry_table_new(void)
{
    return g_hash_table_new_full(nullptr, nullptr, nullptr, free_retry);
}

void retry_register(Mount *mount, pid_t tid, Inode *pinned)
{
    EstaleRetry *retry = g_new(EstaleRetry, 1);
    *retry = (EstaleRetry){mount, tid, pinned, {.callback = on_retry_timeout, .data = retry}};
    timer_set(mount->loop, &retry->timer, loop_get_time(mount->loop) + RETRY_TIMEOUT);
    g_hash_table_insert(mount->retries, GINT_TO_POINTER(tid), retry);
}

Inode *retry_get_pinned_inode(Mount *mount, pid_t tid, const char *path)
{
    const EstaleRetry *retry = g_hash_table_lookup(mount->retries, GINT_TO_POINTER(tid));
    const bool matches = retry && retry->pinned && g_str_equal(retry->pinned->chain->path, path);
    return matches ? inode_ref(retry->pinned) : nullptr;
}

bool retry_remove(Mount *mount, pid_t tid)
{
    return g_hash_table_remove(mount->retries, GINT_TO_POINTER(tid));
}
