/* Takes one node as far as it can go without waiting. */
#include "cache/freshness/action_key.h"
#include "cache/schedule/private.h"

#include <errno.h>

static constexpr unsigned MAX_RUNS = 3;
static constexpr unsigned MAX_ROUNDS = 10;
static constexpr Time FAILURE_CACHE_TIME = 10 * SECOND;
static constexpr Time DOWNLOAD_RETRY_DELAY = 60 * SECOND;
static constexpr Time CTIME_GRANULARITY = SECOND / 100;

static void fail_unstable_inputs(Task *task)
{
    task_fail(task, (BuildError){.code = EAGAIN, .retry_time = task_get_time(task) + SECOND}, "%s",
              UNSTABLE_INPUTS);
}

/* Returns true unless a read of the index has failed, in which case `task` has ended. */
static bool check_index(Task *task)
{
    g_autoptr(GError) error = nullptr;
    if (!store_check_reads(task_get_scheduler(task)->options.store, &error))
        task_fail(task, (BuildError){.code = EIO}, "%s", error->message);
    return !error;
}

/* A command reads a local file in place, so it needs no copy in the store. */
static RequiredState get_parent_state(const Node *parent, RequiredState state)
{
    return node_is_local_file(parent) ? MIN(state, REQUIRE_DIGEST) : state;
}

/* Makes `task` wait for the next parent that still has a task. Returns false if none has. */
static bool await_next_parent(Task *task)
{
    const Node *node = task->node;
    for (; task->is_awaiting_parents && task->cursor < node->dependency_count; task->cursor++) {
        const Dependency *edge = &node->dependencies[task->cursor];
        Task *parent_task = edge->role == DEPENDENCY_EXISTENCE
                                ? nullptr
                                : task_find(edge->node, task->parent_state);
        if (parent_task &&
            !node_is_in_state(edge->node, get_parent_state(edge->node, task->parent_state))) {
            task_move(task, &parent_task->waiters);
            return true;
        }
    }
    task->is_awaiting_parents = false;
    return false;
}

/* Returns true if all inputs are fresh and in `state`. Otherwise `task` waits, or has ended. */
static bool await_parents(Task *task, RequiredState state)
{
    const Node *node = task->node;
    const BuildError *error = nullptr;
    bool has_stale_parent = false;
    /* In reverse, so that the first parent ends up on top of the ready stack. */
    for (uint32_t i = node->dependency_count; i > 0; i--) {
        const Dependency *edge = &node->dependencies[i - 1];
        if (edge->role == DEPENDENCY_EXISTENCE)
            continue;
        const RequiredState parent_state = get_parent_state(edge->node, state);
        if (task_request(task->goal_set, edge->node, parent_state)) {
            task->is_awaiting_parents = true;
            task->cursor = i - 1;
        } else if (!node_is_in_state(edge->node, parent_state)) {
            const BuildError *parent_error = goal_set_get_error(task->goal_set, edge->node);
            error = error && parent_error->code == EAGAIN ? error : parent_error;
        }
        has_stale_parent |= !node_is_fresh(edge->node);
    }
    task->parent_state = state;
    if (task->is_awaiting_parents && task->round_count++ == MAX_ROUNDS)
        fail_unstable_inputs(task);
    else if (await_next_parent(task))
        return false;
    else if (error)
        task_propagate_error(task, error);
    else if (has_stale_parent)
        task_fail(task, (BuildError){.code = EAGAIN}, "a parent is stale");
    else
        return true;
    return false;
}

static void fail_import(Task *task, const GError *error)
{
    const Time now = task_get_time(task);
    BuildError failure = {.code = error->code == ENOSPC ? ENOSPC : EIO,
                          .retry_time = now + DOWNLOAD_RETRY_DELAY};
    if (error->code == EAGAIN && node_is_remote(task->node)) {
        char url[PATH_MAX];
        const Time pause_end = remote_get_pause_end(task_get_scheduler(task)->options.remote,
                                                    node_get_path(task->node, url));
        failure = (BuildError){.code = EAGAIN, .retry_time = MAX(pause_end, now + SECOND)};
    }
    task_fail(task, failure, "%s", error->message);
}

static void on_imported(Digest key, const GError *error, void *data)
{
    Task *task = data;
    const Scheduler *scheduler = task_get_scheduler(task);
    task->is_importing = false;
    if (node_is_remote(task->node))
        task->node->is_forced = false;
    if (error || !digest_equal(key, get_import_key(task->node)))
        tree_invalidate_file(scheduler->graph->tree, &task->node->file);
    graph_invalidate_freshness(scheduler->graph, task->node);
    if (error)
        fail_import(task, error);
    else
        task_wake(task);
    scheduler->options.has_work(scheduler->options.data);
}

/* For a remote file or a stand-in, which is served from a copy in the store. */
static void step_import(Task *task)
{
    Scheduler *scheduler = task_get_scheduler(task);
    Node *node = task->node;
    char path[PATH_MAX];
    Version copy;
    const bool has_copy = !(node_is_remote(node) && node->is_forced) &&
                          index_find_version(scheduler->graph->index, node_get_path(node, path),
                                             get_import_key(node), &copy);
    if (has_copy) {
        node->file.digest = copy.blob.digest;
        node->mode = copy.blob.mode;
    }
    node->is_evicted = !has_copy || !copy.is_stored;
    graph_set_freshness(scheduler->graph, node,
                        has_copy || !node_is_remote(node) ? FRESHNESS_FRESH : FRESHNESS_STALE);
    if (node_is_in_state(node, task->required_state)) {
        task_end(task);
    } else if (task_get_priority(task) == PRIORITY_READ_AHEAD) {
        task_fail(task, (BuildError){.code = ECANCELED}, "it is not read ahead");
    } else if (task->run_count++ == MAX_RUNS) {
        fail_unstable_inputs(task);
    } else {
        task->is_importing = true;
        task_move(task, &scheduler->suspended);
        importer_start(scheduler->options.importer, scheduler->graph->tree, node, on_imported,
                       task);
    }
}

static void end_fresh(Task *task)
{
    task->node->is_evicted = false;
    graph_set_freshness(task_get_graph(task), task->node, FRESHNESS_FRESH);
    task_end(task);
}

static void step_real_file(Task *task)
{
    SourceTree *tree = task_get_graph(task)->tree;
    Node *node = task->node;
    SourceFile *file = &node->file;
    const bool is_local = !node_is_remote(node);
    if (file->unreadable) {
        task_fail(task, (BuildError){.code = EIO}, "%s", tree_get_error(tree, file));
    } else if (file->is_directory) {
        if (!await_parents(task, MIN(task->required_state, REQUIRE_DIGEST)))
            return;
        file->digest = compute_directory_digest(task_get_graph(task), node);
        end_fresh(task);
    } else if (is_local && !file->hashed && task->round_count == MAX_ROUNDS) {
        task->round_count = 0;
        await_writer(task, node);
    } else if (is_local && !tree_hash_file(tree, file)) {
        task->round_count++;
        task_move(task, &task_get_scheduler(task)->suspended);
    } else if (is_local && !file->hashed) {
        await_writer(task, node);
    } else if (!is_local || node->kind == NODE_STAND_IN) {
        step_import(task);
    } else {
        end_fresh(task);
    }
}

/* Only the manifest of its owner gives its digest, so the owner must be stored. */
static void step_member(Task *task)
{
    Node *owner = member_get_owner(task->node);
    const bool may_build = task->required_state != REQUIRE_FRESHNESS;
    if (!await_parents(task, may_build ? REQUIRE_CONTENT : REQUIRE_FRESHNESS))
        return;
    if (!task->node->is_tentative) {
        end_fresh(task);
    } else if (!may_build || task->run_count++ == MAX_RUNS) {
        task_fail(task, (BuildError){.code = EIO}, "the store lacks its directory");
    } else {
        graph_invalidate(task_get_graph(task), owner);
        task_wake(task);
    }
}

/* `chmod +x` fixes a command without changing its key. */
static bool has_script_changed_since(const Task *task, const Rule *rule, Time time)
{
    FOR_EACH_PARENT (edge, task->node)
        if (rule->parents[edge->entry].is_script &&
            get_source_ctime(task_get_scheduler(task), edge->node) > time - CTIME_GRANULARITY)
            return true;
    return false;
}

/* Returns whether to report an earlier `failure` with the same key, instead of running again. */
static bool is_failure_valid(const Task *task, const Rule *rule, const Failure *failure)
{
    if (task->run_count > 0 || failure->time > task->goal_set->start_time)
        return true;
    const int64_t max_age = rule->options.max_age;
    if (task_get_priority(task) == PRIORITY_BUILD || failure->code == ENOSPC ||
        failure->input_grew || failure->timeout != rule->options.timeout ||
        (max_age != 0 && task_get_time(task) >= failure->time + max_age * SECOND) ||
        has_script_changed_since(task, rule, failure->time))
        return false;
    if (task_get_priority(task) <= PRIORITY_EAGER)
        return failure->time >= task_get_scheduler(task)->options.start_time;
    return failure->is_permanent || task_get_time(task) < failure->time + FAILURE_CACHE_TIME;
}

static const Failure *find_failure(const Task *task)
{
    char path[PATH_MAX];
    return failure_table_find(task_get_scheduler(task)->options.failures,
                              node_get_path(task->node, path));
}

/* Returns true if the job may run. Otherwise `task` has ended. */
static bool check_preconditions(Task *task, const Rule *rule, Digest key)
{
    const SchedulerOptions *options = &task_get_scheduler(task)->options;
    const Time deadline = task->goal_set->options.start_deadline;
    const Failure *failure = find_failure(task);
    BuildError limit = {.code = EAGAIN, .is_limit = true};
    const char *limit_message =
        task->node->is_forced
            ? nullptr
            : limit_table_check(options->limits, rule, task->goal_set->trigger, &limit.retry_time);
    if (failure && digest_equal(failure->key, key) && is_failure_valid(task, rule, failure))
        task_fail(task, (BuildError){.code = failure->code}, "%s", failure->message);
    else if (limit_message)
        task_fail(task, limit, "%s", limit_message);
    else if (deadline != 0 && task_get_time(task) > deadline)
        task_fail(task, (BuildError){.code = EAGAIN}, "the time for starting jobs has run out");
    else if (task_get_priority(task) == PRIORITY_READ_AHEAD &&
             !job_table_can_read_ahead(options->jobs, rule))
        task_fail(task, (BuildError){.code = ECANCELED}, "it is not read ahead");
    else if (task->run_count >= MAX_RUNS)
        fail_unstable_inputs(task);
    else
        return true;
    return false;
}

static void start_job(Task *task, Digest key)
{
    const Scheduler *scheduler = task_get_scheduler(task);
    freeze_unstable_sources(task);
    ActiveJob *active = create_job(scheduler, task->node, key);
    active->priority = task_get_priority(task);
    active->started_by = task->goal_set->options.started_by;
    task->node->is_launched = true;
    task->run_count++;
    task->round_count = 0;
    task_move(task, &active->waiters);
    limit_table_record_run(scheduler->options.limits, active->job.rule, task->goal_set->trigger);
    job_table_start(scheduler->options.jobs, active);
}

static bool await_conflicting_job(Task *task)
{
    ActiveJob *active = find_conflicting_job(task_get_scheduler(task), task->node);
    if (active) {
        active->priority = MAX(active->priority, task_get_priority(task));
        task_move(task, &active->waiters);
    }
    return active != nullptr;
}

static void step_kept(Task *task)
{
    Evaluator *evaluator = task_get_scheduler(task)->options.evaluator;
    Node *node = task->node;
    if (!await_parents(task, MIN(task->required_state, REQUIRE_DIGEST)))
        return;
    if (!evaluate_kept_object(evaluator, node, task->goal_set->options.since)) {
        task_wake(task);
    } else if (node_is_in_state(node, task->required_state)) {
        task_end(task);
    } else {
        g_autofree char *message = evaluator_describe_outdated(evaluator, node);
        task_fail(task, (BuildError){.code = EIO, .is_outdated = true}, "%s", message);
    }
}

static void step_derived(Task *task, bool has_slot)
{
    Graph *graph = task_get_graph(task);
    Evaluator *evaluator = task_get_scheduler(task)->options.evaluator;
    Node *node = task->node;
    const Rule *rule = node_get_rule(graph, node);
    const bool may_build = task->required_state != REQUIRE_FRESHNESS;
    if (evaluate_without_parents(evaluator, node)) {
        task_end(task);
        return;
    }
    if (may_build && await_conflicting_job(task))
        return;
    /* An object that never ran is stale whatever its parents contain, so listing hashes nothing. */
    if (!node_is_buildable(node) ||
        (!may_build && !node_get_current_version(graph, node, nullptr) && !find_failure(task))) {
        if (may_build)
            graph_invalidate(graph, node);
        task_fail(task, (BuildError){.code = ENOENT}, "its parents are gone, and it is not stored");
        return;
    }
    if (node->has_removed_inputs && !await_removals(task))
        return;
    Digest key;
    do {
        if (!node->is_resolved) {
            task_wake(task);
            return;
        }
        if (!await_parents(task, MIN(task->required_state, REQUIRE_DIGEST)))
            return;
    } while (!evaluate_object(evaluator, node, task->goal_set->options.since, &key));
    if (node_is_in_state(node, task->required_state)) {
        task_end(task);
        return;
    }
    if (!check_preconditions(task, rule, key) || !await_sources(task, rule) ||
        !await_parents(task, REQUIRE_CONTENT) || !check_index(task))
        return;
    if (has_slot)
        start_job(task, key);
    else
        task_queue_for_slot(task, rule);
}

/* Its own command may have moved the source away before it failed. */
static void fail_absent(Task *task)
{
    const Failure *failure = find_failure(task);
    if (failure && failure->time >= task->goal_set->start_time)
        task_fail(task, (BuildError){.code = failure->code}, "%s", failure->message);
    else
        task_fail(task, (BuildError){.code = ENOENT}, "its parents are missing");
}

void task_step(Task *task)
{
    Resolver *resolver = task_get_scheduler(task)->options.resolver;
    const bool has_slot = task->has_slot;
    task->has_slot = false;
    if (task->is_importing) {
        task_move(task, &task_get_scheduler(task)->suspended);
        return;
    }
    if (await_next_parent(task))
        return;
    const Node *node = resolve_node(resolver, task->node);
    if (!check_index(task))
        return;
    if (node_is_in_state(node, task->required_state))
        task_end(task);
    else if (task->goal_set->is_cancelled && task->required_state != REQUIRE_FRESHNESS)
        task_fail(task, (BuildError){.code = ECANCELED}, "the request was cancelled");
    else if (!node_exists(node))
        fail_absent(task);
    else if (node->has_error)
        task_fail(task, (BuildError){.code = EIO}, "%s", resolver_get_error(resolver, node));
    else if (node_is_real_file(node))
        step_real_file(task);
    else if (node->kind == NODE_MEMBER)
        step_member(task);
    else if (node->kind == NODE_KEPT)
        step_kept(task);
    else
        step_derived(task, has_slot);
}
