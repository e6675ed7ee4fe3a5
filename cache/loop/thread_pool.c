#include "cache/loop/thread_pool.h"

#include "cache/base/mutex.h"

#include <signal.h>

static constexpr size_t STACK_SIZE = 1024 * 1024;

typedef struct {
    Callback *work, *on_done;
    void *data;
    GList link;
} WorkItem;

struct ThreadPool {
    Loop *loop;
    unsigned max_threads;
    pthread_mutex_t mutex; /* guards the fields below */
    pthread_cond_t work_available, became_idle;
    GQueue queue;           /* WorkItem */
    unsigned active_count;  /* items queued or running */
    unsigned pending_count; /* also includes items whose `on_done` is not posted yet */
    GArray *threads;        /* pthread_t */
    bool is_stopping;
};

static void *run_worker(void *data)
{
    ThreadPool *pool = data;
    pthread_mutex_lock(&pool->mutex);
    while (!pool->is_stopping) {
        if (!pool->queue.head) {
            pthread_cond_wait(&pool->work_available, &pool->mutex);
            continue;
        }
        g_autofree WorkItem *item = g_queue_pop_head_link(&pool->queue)->data;
        pthread_mutex_unlock(&pool->mutex);
        item->work(item->data);
        pthread_mutex_lock(&pool->mutex);
        pool->active_count--;
        pthread_mutex_unlock(&pool->mutex);
        if (item->on_done)
            loop_post(pool->loop, item->on_done, item->data);
        pthread_mutex_lock(&pool->mutex);
        if (--pool->pending_count == 0)
            pthread_cond_broadcast(&pool->became_idle);
    }
    pthread_mutex_unlock(&pool->mutex);
    return nullptr;
}

static void start_thread(ThreadPool *pool)
{
    pthread_attr_t attributes;
    sigset_t all_signals;
    sigfillset(&all_signals);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setsigmask_np(&attributes, &all_signals);
    pthread_t thread = 0;
    const int error_code = pthread_create(&thread, &attributes, run_worker, pool);
    pthread_attr_destroy(&attributes);
    if (error_code == 0)
        g_array_append_val(pool->threads, thread);
    else if (pool->threads->len == 0)
        g_error("cannot start a thread: %s", g_strerror(error_code));
}

ThreadPool *thread_pool_new(Loop *loop, unsigned max_threads)
{
    ThreadPool *pool = g_new0(ThreadPool, 1);
    pool->loop = loop;
    pool->max_threads = max_threads;
    pool->threads = g_array_new(false, false, sizeof(pthread_t));
    pthread_mutex_init(&pool->mutex, nullptr);
    pthread_cond_init(&pool->work_available, nullptr);
    pthread_cond_init(&pool->became_idle, nullptr);
    return pool;
}

void thread_pool_submit(ThreadPool *pool, Callback *work, Callback *on_done, void *data)
{
    WorkItem *item = g_new(WorkItem, 1);
    *item = (WorkItem){.work = work, .on_done = on_done, .data = data, .link.data = item};
    pthread_mutex_lock(&pool->mutex);
    g_queue_push_tail_link(&pool->queue, &item->link);
    pool->active_count++;
    pool->pending_count++;
    if (pool->threads->len < MIN(pool->active_count, pool->max_threads))
        start_thread(pool);
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_signal(&pool->work_available);
}

void thread_pool_wait_idle(ThreadPool *pool)
{
    LOCK_SCOPE(&pool->mutex);
    while (pool->pending_count > 0)
        pthread_cond_wait(&pool->became_idle, &pool->mutex);
}

void thread_pool_free(ThreadPool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->is_stopping = true;
    pthread_cond_broadcast(&pool->work_available);
    pthread_mutex_unlock(&pool->mutex);
    for (guint i = 0; i < pool->threads->len; i++)
        pthread_join(g_array_index(pool->threads, pthread_t, i), nullptr);
    g_array_unref(pool->threads);
    pthread_cond_destroy(&pool->work_available);
    pthread_cond_destroy(&pool->became_idle);
    pthread_mutex_destroy(&pool->mutex);
    g_free(pool);
}
