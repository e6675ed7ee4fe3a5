/* The lifetime of tasks, and the errors that they leave in their GoalSet. */
#include "cache/schedule/private.h"

bool node_is_in_state(const Node *node, RequiredState state)
{
    if (state == REQUIRE_FRESHNESS)
        return node->freshness != FRESHNESS_UNKNOWN;
    return state == REQUIRE_DIGEST ? node_is_fresh(node) : node_has_content(node);
}

Task *task_find(const Node *node, RequiredState state)
{
    Task *task = node->tasks;
    while (task && (task->required_state == REQUIRE_FRESHNESS) != (state == REQUIRE_FRESHNESS))
        task = task->next;
    return task;
}

bool node_has_build_task(const Node *node)
{
    return task_find(node, REQUIRE_DIGEST) != nullptr;
}

bool node_has_child_build_task(const Node *node)
{
    for (uint32_t i = 0; i < node->child_count; i++)
        if (node_has_build_task(node_get_child(node, i)))
            return true;
    return false;
}

void task_move(Task *task, GQueue *queue)
{
    if (task->queue)
        g_queue_unlink(task->queue, &task->link);
    if (task->sleep_timer)
        timer_cancel(task->sleep_timer);
    g_clear_pointer(&task->sleep_timer, g_free);
    task->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &task->link);
}

void task_wake(Task *task)
{
    task_move(task, &task_get_scheduler(task)->ready);
}

static void on_sleep_ended(void *task)
{
    task_wake(task);
    const SchedulerOptions *options = &task_get_scheduler(task)->options;
    options->has_work(options->data);
}

void task_sleep(Task *task, Time wake_time)
{
    task_move(task, &task_get_scheduler(task)->suspended);
    task->sleep_timer = g_new(Timer, 1);
    *task->sleep_timer = (Timer){.callback = on_sleep_ended, .data = task};
    timer_set(task_get_graph(task)->loop, task->sleep_timer, wake_time);
}

GQueue *task_get_slot_queue(const Task *task, const Rule *rule)
{
    Scheduler *scheduler = task_get_scheduler(task);
    const bool on_cluster = job_table_uses_cluster(scheduler->options.jobs, rule);
    return &scheduler->slot_queues[on_cluster][task_get_priority(task)];
}

void task_queue_for_slot(Task *task, const Rule *rule)
{
    const SchedulerOptions *options = &task_get_scheduler(task)->options;
    task->round_count = 0;
    task_move(task, task_get_slot_queue(task, rule));
    if (rule->options.claim)
        options->task_queued(task->node, options->data);
}

Task *task_new(GoalSet *goal_set, Node *node, RequiredState state)
{
    Task *task = g_new(Task, 1);
    *task = (Task){.link.data = task, .node = node, .goal_set = goal_set, .required_state = state};
    goal_set->reference_count++;
    if (node) {
        task->next = node->tasks;
        node->tasks = task;
    }
    task_wake(task);
    return task;
}

/* A reader's wait for a source must not be extended by a later reader's task. */
static bool has_earlier_timeout(const GoalSet *goal_set, const Task *task)
{
    return goal_set->options.priority == PRIORITY_READER &&
           task_get_priority(task) == PRIORITY_READER && !goal_set->is_cancelled &&
           goal_set->start_time < task->goal_set->start_time;
}

Task *task_request(GoalSet *goal_set, Node *node, RequiredState state)
{
    if (node_is_in_state(node, state) ||
        (state != REQUIRE_FRESHNESS && goal_set_get_error(goal_set, node)))
        return nullptr;
    Task *task = task_find(node, state);
    if (!task)
        return task_new(goal_set, node, state);
    task->required_state = MAX(task->required_state, state);
    if (goal_set->options.priority > task_get_priority(task) ||
        has_earlier_timeout(goal_set, task) ||
        (task->goal_set->is_cancelled && !goal_set->is_cancelled)) {
        /* Restarting the task passes the new priority on to its parents. */
        goal_set->reference_count++;
        goal_set_unref(task->goal_set);
        task->goal_set = goal_set;
        task->is_awaiting_parents = false;
        task->round_count = 0;
        task_wake(task);
    }
    return task;
}

void task_end(Task *task)
{
    task_move(task, nullptr);
    while (task->waiters.tail)
        task_wake(task->waiters.tail->data);
    Node *node = task->node;
    /* A node has at most two tasks: one that evaluates, and one that builds. */
    if (node && node->tasks == task)
        node->tasks = task->next;
    else if (node)
        ((Task *)node->tasks)->next = task->next;
    const SchedulerOptions *options = &task_get_scheduler(task)->options;
    if (node && task->required_state != REQUIRE_FRESHNESS && options->task_ended)
        options->task_ended(node,
                            node_is_in_state(node, task->required_state)
                                ? nullptr
                                : goal_set_get_error(task->goal_set, node),
                            task_get_priority(task), options->data);
    goal_set_unref(task->goal_set);
    g_free(task);
}

static void build_error_clear(void *error)
{
    g_free(((BuildError *)error)->message);
}

static void build_error_unref(void *error)
{
    g_rc_box_release_full(error, build_error_clear);
}

void goal_set_add_error(GoalSet *goal_set, Node *node, BuildError *error)
{
    if (!goal_set->errors)
        goal_set->errors = g_hash_table_new_full(nullptr, nullptr, nullptr, build_error_unref);
    g_hash_table_insert(goal_set->errors, node, error);
}

const BuildError *goal_set_get_error(const GoalSet *goal_set, const Node *node)
{
    return goal_set->errors ? g_hash_table_lookup(goal_set->errors, node) : nullptr;
}

void goal_set_unref(GoalSet *goal_set)
{
    if (--goal_set->reference_count > 0)
        return;
    g_clear_pointer(&goal_set->goals, g_ptr_array_unref);
    g_clear_pointer(&goal_set->errors, g_hash_table_unref);
    g_free(goal_set);
}

void task_propagate_error(Task *task, const BuildError *error)
{
    goal_set_add_error(task->goal_set, task->node, g_rc_box_acquire((BuildError *)error));
    /* Waiters of other GoalSets will retry, which must not count as a change to their inputs. */
    for (const GList *item = task->waiters.head; item; item = item->next)
        if (((Task *)item->data)->goal_set != task->goal_set)
            ((Task *)item->data)->round_count = 0;
    task_end(task);
}

void task_fail(Task *task, BuildError error, const char *format, ...)
{
    if (task->required_state == REQUIRE_FRESHNESS) {
        evaluator_mark_stale(task_get_scheduler(task)->options.evaluator, task->node);
        task_end(task);
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    error.message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error.cause = task->node;
    BuildError *shared = g_rc_box_dup(sizeof error, &error);
    task_propagate_error(task, shared);
    build_error_unref(shared);
}
