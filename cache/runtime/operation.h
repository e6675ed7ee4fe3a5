/* Work that waits: for goals, a timer, worker threads, a sync, or the next turn of the loop.
 *
 * An Operation is the first member of its owner, and each step is called with that pointer. A step
 * runs between runtime_enter and runtime_leave, and ends with exactly one call that names the next
 * step, or with operation_finish. A Node stays valid only across operation_await_goals and
 * operation_sleep: if the graph is replaced during those, `restart` is called instead of `next`. */
#pragma once

#include "cache/runtime/runtime.h"

#include <stdatomic.h>

typedef struct {
    Callback *restart; /* also the first step */
    /* Replaces the next step if a sync or a read of the index fails, or the runtime stops. Must
     * call operation_finish. The graph may be gone. */
    void (*abort)(void *operation, const GError *error);
} OperationType;

typedef void WorkFunction(void *operation, size_t index);

typedef struct {
    const OperationType *type;
    Runtime *runtime;
    RequestEpoch since; /* of its start or restart */
    GoalSet *goal_set;  /* from operation_await_goals until the next wait; otherwise nullptr */

    /* Private. */
    unsigned index_generation;
    Callback *next;
    GQueue *queue;
    GList link;
    Timer timer;
    WorkFunction *work;
    size_t work_count;
    atomic_size_t next_work_index;
    unsigned worker_count;
    GError *error;
} Operation;

/* Initialises `operation`, which must then wait or finish. */
void operation_init(Operation *operation, Runtime *runtime, const OperationType *type);

/* Initialises `operation`, and runs its first step now. */
void operation_start(Operation *operation, Runtime *runtime, const OperationType *type);

/* Takes over `goals`, and sets `done` and `data` in `options`. */
void operation_await_goals(Operation *operation, GPtrArray *goals, GoalOptions options,
                           Callback *next);
void operation_sleep(Operation *operation, Time wake_time, Callback *next);
void operation_yield(Operation *operation, Callback *next);

/* Calls `work` on worker threads for each index below `count`, unless the runtime stops. */
void operation_offload(Operation *operation, size_t count, WorkFunction *work, Callback *next);

/* Waits until the index and all stored blobs would survive a power loss. */
void operation_sync(Operation *operation, Callback *next);

/* Fails if a read of the index has failed since `operation` began. */
bool operation_check_index(const Operation *operation, GError **error);

/* The owner may then be freed. With `cancel`, the jobs that only it requested are not started. */
void operation_finish(Operation *operation, bool cancel);

/* Returns whether it is waiting for goals that are not done yet, or asleep. */
bool operation_is_blocked(const Operation *operation);
