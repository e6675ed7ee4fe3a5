/* A FIFO work queue whose threads are started on demand. See loop_offload. */
#pragma once

#include "cache/loop/loop.h"

typedef struct ThreadPool ThreadPool;

ThreadPool *thread_pool_new(Loop *loop, unsigned max_threads);
void thread_pool_submit(ThreadPool *pool, Callback *work, Callback *on_done, void *data);

/* Blocks until every item has finished and its `on_done` has been posted. */
void thread_pool_wait_idle(ThreadPool *pool);
void thread_pool_free(ThreadPool *pool);
