#include "cache/remote/transport_private.h"

#include "cache/loop/thread_pool.h"

static constexpr int MAX_CONNECTIONS = 4;

/* A connection is closed after this long without progress or without a transfer. */
static constexpr Time INACTIVITY_TIMEOUT = 60 * SECOND;

typedef struct {
    ConnectionPool *pool; /* nullptr after pool_free, while a completion callback is pending */
    RemoteConnection *connection;
    Timer timer;
    bool is_busy; /* transferring or closing */
    Endpoint endpoint;
    const TransferRequest *request;
    TransferResult result;
    PoolCallback *done;
    void *data;
} PooledConnection;

struct ConnectionPool {
    Loop *loop;
    ThreadPool *workers;
    GQueue open, closing; /* PooledConnection */
    unsigned capacity;    /* limit on `open`; 0 until a connection has worked */
};

bool is_server_wide_error(const GError *error)
{
    return error->code == EACCES || error->code == EHOSTUNREACH || error->code == ETIMEDOUT ||
           error->code == EKEYREJECTED || error->code == ELIBACC || error->code == EBUSY;
}

static void free_slot(PooledConnection *slot)
{
    timer_cancel(&slot->timer);
    transfer_result_clear(&slot->result);
    connection_free(slot->connection);
    g_free(slot);
}

static void restart_timer(PooledConnection *slot)
{
    Loop *loop = slot->pool->loop;
    timer_set(loop, &slot->timer, loop_get_time(loop) + INACTIVITY_TIMEOUT);
}

static void offload_work(PooledConnection *slot, Callback *work, Callback *done)
{
    slot->is_busy = true;
    slot->connection->has_progress = false;
    restart_timer(slot);
    thread_pool_submit(slot->pool->workers, work, done, slot);
}

static void close_connection(void *slot)
{
    connection_close(((PooledConnection *)slot)->connection);
}

static void on_closed(void *data)
{
    PooledConnection *slot = data;
    if (slot->pool)
        g_queue_remove(&slot->pool->closing, slot);
    free_slot(slot);
}

static void close_slot(PooledConnection *slot)
{
    ConnectionPool *pool = slot->pool;
    g_queue_remove(&pool->open, slot);
    g_queue_push_tail(&pool->closing, slot);
    if (pool->open.length == 0)
        pool->capacity = 0;
    offload_work(slot, close_connection, on_closed);
}

static void on_timer(void *data)
{
    PooledConnection *slot = data;
    if (!slot->is_busy)
        close_slot(slot);
    else if (atomic_exchange(&slot->connection->has_progress, false))
        restart_timer(slot);
    else
        connection_abort(slot->connection);
}

static void run_transfer(void *data)
{
    PooledConnection *slot = data;
    slot->result = transfer_run(slot->connection, &slot->endpoint, slot->request);
}

static void on_transfer_done(void *data)
{
    PooledConnection *slot = data;
    ConnectionPool *pool = slot->pool;
    if (!pool) {
        free_slot(slot);
        return;
    }
    TransferResult result = slot->result;
    slot->result = (TransferResult){};
    slot->is_busy = false;
    const bool is_rejected = result.error && is_server_wide_error(result.error);
    /* A timeout does not indicate a connection limit, and a retry would take as long. */
    const bool over_limit = is_rejected && pool->open.length > 1 && result.error->code != ETIMEDOUT;
    if (is_rejected || slot->connection->is_aborted) {
        close_slot(slot);
        pool->capacity = pool->open.length;
    } else {
        restart_timer(slot);
        if (pool->capacity == 0)
            pool->capacity = MAX_CONNECTIONS;
    }
    slot->done(&result, over_limit, slot->data);
}

static PooledConnection *find_idle_slot(const ConnectionPool *pool)
{
    for (const GList *link = pool->open.head; link; link = link->next)
        if (!((PooledConnection *)link->data)->is_busy)
            return link->data;
    return nullptr;
}

bool pool_has_capacity(const ConnectionPool *pool)
{
    return pool->open.length < MAX(pool->capacity, 1) || find_idle_slot(pool);
}

void pool_start_transfer(ConnectionPool *pool, Endpoint endpoint, const TransferRequest *request,
                         PoolCallback *done, void *data)
{
    PooledConnection *slot = find_idle_slot(pool);
    if (!slot) {
        slot = g_new(PooledConnection, 1);
        *slot = (PooledConnection){pool, connection_new(),
                                   .timer = {.callback = on_timer, .data = slot}};
        g_queue_push_tail(&pool->open, slot);
    }
    slot->endpoint = endpoint;
    slot->request = request;
    slot->done = done;
    slot->data = data;
    offload_work(slot, run_transfer, on_transfer_done);
}

ConnectionPool *pool_new(Loop *loop)
{
    ConnectionPool *pool = g_new0(ConnectionPool, 1);
    pool->loop = loop;
    pool->workers = thread_pool_new(loop, G_MAXUINT);
    return pool;
}

static void abort_connections(const GQueue *slots)
{
    for (const GList *link = slots->head; link; link = link->next)
        connection_abort(((PooledConnection *)link->data)->connection);
}

/* Runs on a worker thread, where the SIGPIPE from an aborted connection is blocked. */
static void close_open_connections(void *data)
{
    const ConnectionPool *pool = data;
    for (const GList *link = pool->open.head; link; link = link->next)
        close_connection(link->data);
}

static void detach_slot(void *data)
{
    PooledConnection *slot = data;
    slot->pool = nullptr;
    timer_cancel(&slot->timer);
    if (!slot->is_busy)
        free_slot(slot);
}

void pool_free(ConnectionPool *pool)
{
    abort_connections(&pool->open);
    abort_connections(&pool->closing);
    thread_pool_wait_idle(pool->workers);
    thread_pool_submit(pool->workers, close_open_connections, nullptr, pool);
    thread_pool_wait_idle(pool->workers);
    thread_pool_free(pool->workers);
    g_queue_clear_full(&pool->open, detach_slot);
    g_queue_clear_full(&pool->closing, detach_slot);
    g_free(pool);
}
