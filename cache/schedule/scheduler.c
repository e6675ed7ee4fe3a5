/* Runs the ready tasks, and assigns the slots. */
#include "cache/schedule/private.h"

/* About a millisecond, after which the loop serves readers of fresh files. */
static constexpr unsigned STEPS_PER_RUN = 512;

Scheduler *scheduler_new(const SchedulerOptions *options)
{
    Scheduler *scheduler = g_new0(Scheduler, 1);
    scheduler->options = *options;
    scheduler->graph = resolver_get_graph(options->resolver);
    scheduler->throttled = g_new0(GQueue, scheduler->graph->rules->rule_count);
    scheduler->evaluations =
        goal_set_new(scheduler, nullptr, &(GoalOptions){.required_state = REQUIRE_FRESHNESS});
    return scheduler;
}

static void wake_all(GQueue *queue)
{
    while (queue->tail)
        task_wake(queue->tail->data);
}

void scheduler_free(Scheduler *scheduler)
{
    scheduler->options.task_ended = nullptr;
    importer_cancel_callbacks(scheduler->options.importer);
    wake_all(&scheduler->suspended);
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        wake_all(&scheduler->slot_queues[false][priority]);
        wake_all(&scheduler->slot_queues[true][priority]);
    }
    for (size_t i = 0; i < scheduler->graph->rules->rule_count; i++)
        wake_all(&scheduler->throttled[i]);
    for (const GList *item = job_table_get_active(scheduler->options.jobs)->head; item;
         item = item->next)
        wake_all(&((ActiveJob *)item->data)->waiters);
    while (scheduler->ready.tail)
        task_end(scheduler->ready.tail->data);
    goal_set_release(scheduler->evaluations, false);
    g_free(scheduler->throttled);
    g_free(scheduler);
}

static void run_next_task(Scheduler *scheduler)
{
    Task *task = scheduler->ready.tail->data;
    task_move(task, nullptr);
    if (task->node)
        task_step(task);
    else
        goal_set_step(task->goal_set);
}

static unsigned count_preempting_tasks(const Scheduler *scheduler)
{
    unsigned count = 0;
    for (Priority priority = PRIORITY_READ_AHEAD + 1; priority < PRIORITY_COUNT; priority++)
        count += scheduler->slot_queues[false][priority].length;
    return count;
}

/* Returns whether a task was taken from a slot queue. */
static bool assign_slot(Scheduler *scheduler, bool on_cluster)
{
    JobTable *jobs = scheduler->options.jobs;
    int priority = PRIORITY_COUNT - 1;
    while (priority >= 0 && !scheduler->slot_queues[on_cluster][priority].head)
        priority--;
    if (priority < 0)
        return false;
    if (!job_table_has_slot(jobs, on_cluster)) {
        if (!on_cluster)
            job_table_preempt(jobs, count_preempting_tasks(scheduler));
        return false;
    }
    Task *task = scheduler->slot_queues[on_cluster][priority].head->data;
    const Rule *rule = node_get_rule(scheduler->graph, task->node);
    if (job_table_is_rule_saturated(jobs, rule)) {
        GQueue *throttled = &scheduler->throttled[rule->id];
        task_move(task, throttled);
        scheduler->may_have_throttled = true;
        if (priority >= PRIORITY_READER)
            g_queue_push_head_link(throttled, g_queue_pop_tail_link(throttled));
        return true;
    }
    task_move(task, nullptr);
    task->has_slot = true;
    task_step(task);
    return true;
}

static void release_throttled(Scheduler *scheduler)
{
    const RuleSet *rules = scheduler->graph->rules;
    bool has_throttled = false;
    for (size_t i = 0; scheduler->may_have_throttled && i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        GQueue *throttled = &scheduler->throttled[i];
        for (unsigned count = 0; count < MAX(rule->options.jobs, 1) && throttled->head &&
                                 !job_table_is_rule_saturated(scheduler->options.jobs, rule);
             count++)
            task_move(throttled->head->data, task_get_slot_queue(throttled->head->data, rule));
        has_throttled |= throttled->head != nullptr;
    }
    scheduler->may_have_throttled = has_throttled;
}

bool scheduler_run(Scheduler *scheduler)
{
    unsigned step_count = 0;
    bool has_more = true;
    graph_apply_released_freezes(scheduler->graph);
    while (has_more && step_count < STEPS_PER_RUN) {
        /* Ready tasks go first: the child of an ended job may outrank the queued tasks. */
        for (; scheduler->ready.tail && step_count < STEPS_PER_RUN; step_count++)
            run_next_task(scheduler);
        release_throttled(scheduler);
        has_more = false;
        for (unsigned count = 0; count < STEPS_PER_RUN &&
                                 (assign_slot(scheduler, false) || assign_slot(scheduler, true));
             count++, step_count++)
            has_more = true;
    }
    tree_flush_hashes(scheduler->graph->tree);
    return has_more || scheduler->ready.tail;
}

void scheduler_evaluate(Scheduler *scheduler, Node *node, RequestEpoch since)
{
    if (node->freshness != FRESHNESS_UNKNOWN)
        return;
    const guint previous_length = scheduler->ready.length;
    scheduler->evaluations->options.since = since;
    task_request(scheduler->evaluations, node, REQUIRE_FRESHNESS);
    while (scheduler->ready.length > previous_length)
        run_next_task(scheduler);
    tree_flush_hashes(scheduler->graph->tree);
}

void scheduler_on_invalidated(Node *node)
{
    for (Task *task = node->tasks; task; task = task->next) {
        if (task->sleep_timer) {
            task->sleep_count = 0;
            task_wake(task);
        }
    }
}

/* At the bottom of the stack, so that jobs start in the order that their sources were requested. */
void scheduler_on_hashed(Node *node)
{
    for (Task *task = node->tasks; task; task = task->next) {
        if (task->sleep_timer)
            continue;
        task_wake(task);
        g_queue_push_head_link(task->queue, g_queue_pop_tail_link(task->queue));
    }
}

void scheduler_on_job_ended(Scheduler *scheduler, ActiveJob *active)
{
    /* Results that waited for a sync may be offered now. */
    for (size_t i = 0; active->is_syncing && i < job_count_reserved(&active->job); i++)
        graph_invalidate(scheduler->graph,
                         graph_get_node(scheduler->graph, job_get_reserved(&active->job, i)->path));
    for (const GList *item = active->waiters.head; item; item = item->next)
        if (active->job.status == JOB_CANCELLED)
            ((Task *)item->data)->run_count = 0;
    wake_all(&active->waiters);
}

static void visit_queue(const GQueue *queue, QueuedNodeVisitor *visit, void *data)
{
    for (const GList *item = queue->head; item; item = item->next) {
        const Task *task = item->data;
        if (!task->goal_set->is_cancelled)
            visit(task->node, task->goal_set->options.started_by, data);
    }
}

void scheduler_visit_queued(const Scheduler *scheduler, QueuedNodeVisitor *visit, void *data)
{
    for (int priority = PRIORITY_COUNT - 1; priority >= 0; priority--) {
        visit_queue(&scheduler->slot_queues[false][priority], visit, data);
        visit_queue(&scheduler->slot_queues[true][priority], visit, data);
    }
    for (size_t i = 0; i < scheduler->graph->rules->rule_count; i++)
        visit_queue(&scheduler->throttled[i], visit, data);
}
