/* A node is pending from when it is invalidated. If it has a build task, it stays pending and is
 * reconsidered when that task ends: its own job invalidates it, and must not trigger another. */
#include "cache/ingest/eager.h"

#include "cache/runtime/operation.h"

#include <errno.h>

static constexpr Time LISTING_INTERVAL = 2 * SECOND;
static constexpr Time RECHECK_INTERVAL = 60 * SECOND;
static constexpr Time FULL_DISK_RETRY_DELAY = 60 * SECOND;

/* Retries due within this time join any round, as all that wait for a file count must. */
static constexpr Time RETRY_SLACK = SECOND;

static const char STARTED_BY[] = "eager";

typedef struct {
    Time end_time;
    bool ends_on_change; /* false where the attempt itself invalidates the node */
} EagerBackoff;

struct EagerBuilder {
    Runtime *runtime;
    Loop *loop;
    AfterPolicy *after_policy;
    bool has_listed, has_eager_rules; /* in this graph */
    GPtrArray *pending;               /* Node; only those with NODE_IS_EAGER_PENDING count */
    GHashTable *backoffs;             /* Node -> EagerBackoff */
    GHashTable *reported_errors;      /* Node -> the message last logged for it */
    Timer retry_timer, listing_timer, recheck_timer;
};

typedef struct {
    Operation operation;
    EagerBuilder *builder;
} EagerRound;

static void mark_pending(EagerBuilder *builder, Node *node)
{
    if (!(node->client_flags & NODE_IS_EAGER_PENDING))
        g_ptr_array_add(builder->pending, node);
    node->client_flags |= NODE_IS_EAGER_PENDING;
    runtime_wake(builder->runtime);
}

static bool needs_task(const Node *node)
{
    return (node->client_flags & NODE_IS_EAGER_PENDING) && !node_has_build_task(node);
}

static void start_timer(const EagerBuilder *builder, Timer *timer, Time delay)
{
    if (!timer->position)
        timer_set(builder->loop, timer, loop_get_time(builder->loop) + delay);
}

static void schedule_recheck(EagerBuilder *builder, const Node *node)
{
    if (node->is_unwatched)
        start_timer(builder, &builder->recheck_timer, RECHECK_INTERVAL);
}

static gboolean end_backoff_if_due(void *node, void *backoff, void *data)
{
    EagerBuilder *builder = data;
    const Time end_time = ((const EagerBackoff *)backoff)->end_time;
    const bool is_due = end_time <= loop_get_time(builder->loop) + RETRY_SLACK;
    if (is_due)
        mark_pending(builder, node);
    else
        timer_set_earliest(builder->loop, &builder->retry_timer, end_time);
    return is_due;
}

static void on_retry_timer(void *data)
{
    EagerBuilder *builder = data;
    runtime_enter(builder->runtime);
    timer_cancel(&builder->retry_timer);
    g_hash_table_foreach_remove(builder->backoffs, end_backoff_if_due, builder);
    runtime_leave(builder->runtime);
}

static void on_listing_timer(void *runtime)
{
    runtime_enter(runtime);
    runtime_recheck_listings(runtime);
    runtime_leave(runtime);
}

static void on_recheck_timer(void *data)
{
    EagerBuilder *builder = data;
    Runtime *runtime = builder->runtime;
    runtime_enter(runtime);
    const RuleSet *rules = runtime_get_rules(runtime);
    for (size_t i = 0; i < rules->rule_count; i++) {
        if (!rules->rules[i]->options.eager)
            continue;
        const GPtrArray *members =
            candidate_index_list(runtime_get_candidates(runtime), rules->rules[i]);
        for (guint j = 0; j < members->len; j++) {
            runtime_recheck_node(runtime, members->pdata[j]);
            schedule_recheck(builder, members->pdata[j]);
        }
    }
    runtime_leave(runtime);
}

static void on_graph_released(void *data)
{
    EagerBuilder *builder = data;
    builder->has_listed = builder->has_eager_rules = false;
    g_ptr_array_set_size(builder->pending, 0);
    g_hash_table_remove_all(builder->backoffs);
    g_hash_table_remove_all(builder->reported_errors);
    timer_cancel(&builder->retry_timer);
    timer_cancel(&builder->listing_timer);
    timer_cancel(&builder->recheck_timer);
    runtime_wake(builder->runtime);
}

static void on_node_invalidated(Node *node, void *data)
{
    EagerBuilder *builder = data;
    const EagerBackoff *backoff = g_hash_table_lookup(builder->backoffs, node);
    if ((node->client_flags & NODE_IS_EAGER) && (!backoff || backoff->ends_on_change))
        mark_pending(builder, node);
}

static void on_node_listed(Node *node, const Rule *rule, void *builder)
{
    if (rule->options.eager) {
        node->client_flags |= NODE_IS_EAGER;
        on_node_invalidated(node, builder);
    }
}

/* No caller receives the error, so it is logged. A failed command is logged by on_job_ended. */
static void log_error(EagerBuilder *builder, const BuildError *error)
{
    if (error->code == EAGAIN || error->code == ENOENT || error->code == ECANCELED ||
        error->cause->has_failed ||
        g_strcmp0(g_hash_table_lookup(builder->reported_errors, error->cause), error->message) == 0)
        return;
    g_hash_table_insert(builder->reported_errors, error->cause, g_strdup(error->message));
    g_warning("%s", error->message);
}

static void start_backoff(EagerBuilder *builder, Node *node, EagerBackoff backoff)
{
    g_hash_table_insert(builder->backoffs, node, g_memdup2(&backoff, sizeof backoff));
    timer_set_earliest(builder->loop, &builder->retry_timer, backoff.end_time);
}

static void on_task_ended(Node *node, const BuildError *error, Priority priority, void *data)
{
    EagerBuilder *builder = data;
    if (!(node->client_flags & NODE_IS_EAGER))
        return;
    const bool was_invalidated = node->client_flags & NODE_IS_EAGER_PENDING;
    node->client_flags &= ~NODE_IS_EAGER_PENDING;
    g_hash_table_remove(builder->backoffs, node);
    schedule_recheck(builder, node);
    if (!error)
        return;
    if (priority != PRIORITY_EAGER) {
        mark_pending(builder, node);
        return;
    }
    deferred_jobs_add(runtime_get_deferred_jobs(builder->runtime), error, STARTED_BY);
    log_error(builder, error);
    const Time now = loop_get_time(builder->loop);
    const Time max_age =
        node_get_rule(runtime_get_graph(builder->runtime), node)->options.max_age * SECOND;
    if (error->code == ENOSPC)
        start_backoff(builder, node, (EagerBackoff){now + FULL_DISK_RETRY_DELAY, false});
    else if (error->retry_time != 0)
        start_backoff(builder, node, (EagerBackoff){error->retry_time, error->is_limit});
    else if (error->cause->kind == NODE_SOURCE && error->cause->file.unreadable) /* no watch */
        start_backoff(builder, node, (EagerBackoff){now + LISTING_INTERVAL, true});
    else if (was_invalidated) /* The error may predate the change. */
        mark_pending(builder, node);
    else if (max_age != 0)
        start_backoff(builder, node, (EagerBackoff){now + max_age + RETRY_SLACK, true});
}

static void on_job_ended(ActiveJob *active, void *builder)
{
    const PathMap *map = runtime_get_path_map(((EagerBuilder *)builder)->runtime);
    char path[PATH_MAX];
    if (active->job.status == JOB_FAILED && g_str_equal(active->started_by, STARTED_BY))
        g_warning("%s: %s", path_map_to_mount(map, active->path, path), active->job.error->message);
}

static void abort_round(void *round, const GError *)
{
    operation_finish(round, false);
    g_free(round);
}

/* A goal that was already fresh has had no task to report it. */
static void end_round(void *data)
{
    EagerRound *round = data;
    const GPtrArray *goals = goal_set_get_goals(round->operation.goal_set);
    for (guint i = 0; i < goals->len; i++)
        after_policy_add_sources(round->builder->after_policy, goals->pdata[i]);
    abort_round(round, nullptr);
}

/* One GoalSet for all pending nodes, so that execution limits count them as one run. */
static void start_round(void *data)
{
    EagerRound *round = data;
    EagerBuilder *builder = round->builder;
    const Graph *graph = runtime_get_graph(builder->runtime);
    GPtrArray *goals = g_ptr_array_new();
    /* Rechecking a node may append others. */
    for (guint i = 0; i < builder->pending->len; i++) {
        Node *node = builder->pending->pdata[i];
        if (!needs_task(node))
            continue;
        runtime_recheck_node(builder->runtime, node);
        node->client_flags &= ~NODE_IS_EAGER_PENDING;
        schedule_recheck(builder, node);
        if (node_is_buildable(node) && node_get_rule(graph, node)->options.eager)
            g_ptr_array_add(goals, node);
    }
    g_ptr_array_set_size(builder->pending, 0);
    /* With REQUIRE_CONTENT, eviction and rebuilding would alternate without end. */
    operation_await_goals(
        &round->operation, goals,
        (GoalOptions){REQUIRE_DIGEST, PRIORITY_EAGER, STARTED_BY, .since = round->operation.since},
        end_round);
}

/* From then on, on_node_listed reports each new candidate. */
static void list_eager_rules(EagerBuilder *builder)
{
    const RuleSet *rules = runtime_get_rules(builder->runtime);
    builder->has_listed = true;
    for (size_t i = 0; i < rules->rule_count; i++) {
        if (rules->rules[i]->options.eager)
            candidate_index_list(runtime_get_candidates(builder->runtime), rules->rules[i]);
        builder->has_eager_rules |= rules->rules[i]->options.eager;
    }
}

static void build_pending(void *data)
{
    static const OperationType TYPE = {start_round, abort_round};
    EagerBuilder *builder = data;
    if (!runtime_is_started(builder->runtime))
        return;
    if (!builder->has_listed)
        list_eager_rules(builder);
    bool has_work = false;
    for (guint i = 0; i < builder->pending->len && !has_work; i++)
        has_work = needs_task(builder->pending->pdata[i]);
    if (!has_work) {
        g_ptr_array_set_size(builder->pending, 0);
        return;
    }
    if (builder->retry_timer.position &&
        builder->retry_timer.deadline <= loop_get_time(builder->loop) + RETRY_SLACK)
        on_retry_timer(builder);
    EagerRound *round = g_new(EagerRound, 1);
    round->builder = builder;
    operation_start(&round->operation, builder->runtime, &TYPE);
}

/* Directories without a watch have to be listed periodically. */
static void schedule_listing(void *data)
{
    EagerBuilder *builder = data;
    if (builder->has_eager_rules && tree_is_polling(runtime_get_graph(builder->runtime)->tree))
        start_timer(builder, &builder->listing_timer, LISTING_INTERVAL);
}

EagerBuilder *eager_builder_new(Runtime *runtime, AfterPolicy *after_policy)
{
    EagerBuilder *builder = g_new(EagerBuilder, 1);
    *builder = (EagerBuilder){
        runtime,
        runtime_get_loop(runtime),
        after_policy,
        .pending = g_ptr_array_new(),
        .backoffs = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        .reported_errors = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        .retry_timer = {.callback = on_retry_timer, .data = builder},
        .listing_timer = {.callback = on_listing_timer, .data = runtime},
        .recheck_timer = {.callback = on_recheck_timer, .data = builder},
    };
    runtime_add_observer(runtime, &(RuntimeObserver){.node_listed = on_node_listed,
                                                     .node_invalidated = on_node_invalidated,
                                                     .task_ended = on_task_ended,
                                                     .job_ended = on_job_ended,
                                                     .graph_released = on_graph_released,
                                                     .before_schedule = build_pending,
                                                     .left = schedule_listing,
                                                     .data = builder});
    return builder;
}

void eager_builder_free(EagerBuilder *builder)
{
    on_graph_released(builder);
    g_ptr_array_unref(builder->pending);
    g_hash_table_unref(builder->backoffs);
    g_hash_table_unref(builder->reported_errors);
    g_free(builder);
}
