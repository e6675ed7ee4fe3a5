#include "cache/runtime/private.h"

#include <errno.h>

static constexpr size_t MAX_WORKERS = 4;

static void move_to_queue(Operation *operation, GQueue *queue)
{
    timer_cancel(&operation->timer);
    if (operation->queue)
        g_queue_unlink(operation->queue, &operation->link);
    operation->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &operation->link);
}

static void release_goals(Operation *operation, bool cancel)
{
    if (operation->goal_set)
        goal_set_release(g_steal_pointer(&operation->goal_set), cancel);
}

static void begin_wait(Operation *operation, GQueue *queue, Callback *next)
{
    release_goals(operation, false);
    move_to_queue(operation, queue);
    operation->next = next;
}

bool operation_check_index(const Operation *operation, GError **error)
{
    return runtime_check_index(operation->runtime, operation->index_generation, error);
}

static void run_step(Operation *operation, Callback *step)
{
    g_autoptr(GError) error = g_steal_pointer(&operation->error);
    move_to_queue(operation, nullptr);
    if (!error && operation->runtime->is_stopping)
        fail_with_code(&error, ECANCELED, "derivefs is stopping");
    if (!error)
        operation_check_index(operation, &error);
    if (error)
        operation->type->abort(operation, error);
    else
        step(operation);
}

static void resume(void *data)
{
    Operation *operation = data;
    Runtime *runtime = operation->runtime;
    runtime_enter(runtime);
    run_step(operation, operation->next);
    runtime_leave(runtime);
}

void operation_init(Operation *operation, Runtime *runtime, const OperationType *type)
{
    *operation = (Operation){type, runtime, runtime->epoch,
                             .index_generation = runtime->index_generation, .link.data = operation};
}

void operation_start(Operation *operation, Runtime *runtime, const OperationType *type)
{
    runtime_enter(runtime);
    operation_init(operation, runtime, type);
    run_step(operation, type->restart);
    runtime_leave(runtime);
}

static void mark_ready(void *data)
{
    Operation *operation = data;
    move_to_queue(operation, &operation->runtime->ready);
}

void operation_await_goals(Operation *operation, GPtrArray *goals, GoalOptions options,
                           Callback *next)
{
    begin_wait(operation, &operation->runtime->waiting, next);
    options.done = mark_ready;
    options.data = operation;
    operation->goal_set = goal_set_new(operation->runtime->scheduler, goals, &options);
    runtime_wake(operation->runtime);
}

static void on_sleep_ended(void *operation)
{
    mark_ready(operation);
    runtime_wake(((Operation *)operation)->runtime);
}

void operation_sleep(Operation *operation, Time wake_time, Callback *next)
{
    begin_wait(operation, &operation->runtime->waiting, next);
    operation->timer = (Timer){.callback = on_sleep_ended, .data = operation};
    timer_set(operation->runtime->loop, &operation->timer, wake_time);
}

void operation_yield(Operation *operation, Callback *next)
{
    begin_wait(operation, &operation->runtime->suspended, next);
    loop_post(operation->runtime->loop, resume, operation);
}

static void run_worker(void *data)
{
    Operation *operation = data;
    for (size_t index = 0; (index = operation->next_work_index++) < operation->work_count;)
        operation->work(operation, index);
}

static void on_worker_done(void *operation)
{
    if (--((Operation *)operation)->worker_count == 0)
        resume(operation);
}

void operation_offload(Operation *operation, size_t count, WorkFunction *work, Callback *next)
{
    begin_wait(operation, &operation->runtime->suspended, next);
    operation->work = work;
    operation->work_count = operation_check_index(operation, nullptr) ? count : 0;
    operation->next_work_index = 0;
    operation->worker_count = CLAMP(count, 1, MAX_WORKERS);
    /* Not the shared pool, where the hashing of readers' sources would queue behind it. */
    for (unsigned i = 0; i < operation->worker_count; i++)
        loop_offload(operation->runtime->loop, POOL_BLOCKING, run_worker, on_worker_done,
                     operation);
}

static void on_synced(const GError *error, void *data)
{
    Operation *operation = data;
    operation->error = error ? g_error_copy(error) : nullptr;
    loop_post(operation->runtime->loop, resume, operation);
}

void operation_sync(Operation *operation, Callback *next)
{
    begin_wait(operation, &operation->runtime->suspended, next);
    store_sync(operation->runtime->store, on_synced, operation);
}

void operation_finish(Operation *operation, bool cancel)
{
    release_goals(operation, cancel);
    move_to_queue(operation, nullptr);
}

bool operation_is_blocked(const Operation *operation)
{
    return operation->queue == &operation->runtime->waiting;
}

void operations_release_goals(Runtime *runtime)
{
    while (runtime->waiting.head)
        mark_ready(runtime->waiting.head->data);
    for (const GList *item = runtime->ready.head; item; item = item->next)
        release_goals(item->data, true);
}

void operations_restart(Runtime *runtime)
{
    while (runtime->ready.head) {
        Operation *operation = runtime->ready.head->data;
        operation->since = runtime->epoch;
        run_step(operation, operation->type->restart);
    }
}

void operations_resume_ready(Runtime *runtime)
{
    while (runtime->ready.head) {
        Operation *operation = runtime->ready.head->data;
        run_step(operation, operation->next);
    }
}

void operations_abort(Runtime *runtime)
{
    operations_release_goals(runtime);
    operations_resume_ready(runtime);
    for (const GList *item = runtime->suspended.head; item; item = item->next)
        ((Operation *)item->data)->next_work_index = ((Operation *)item->data)->work_count;
}
