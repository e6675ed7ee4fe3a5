#include "cache/query/object_state.h"

#include "cache/query/missing_parents.h"

const char *format_node_path(const Runtime *runtime, const Node *node, char path[PATH_MAX])
{
    return node->is_object ? path_map_format_node(runtime_get_path_map(runtime), node, path)
                           : node_get_path(node, path);
}

static char *describe_busy_server(const Runtime *runtime, const Node *node)
{
    char url[PATH_MAX];
    FOR_EACH_PARENT (edge, node)
        if (node_is_remote(edge->node) && !node_has_content(edge->node) &&
            remote_get_pause_end(runtime_get_remote(runtime), node_get_path(edge->node, url)))
            return g_strdup_printf("the server of %s is busy", url);
    return nullptr;
}

/* Returns why `node` is retry-later, or nullptr. */
static char *describe_delay(const Runtime *runtime, const Node *node, TriggerId trigger)
{
    Time retry_time = 0;
    const char *limit =
        limit_table_check(runtime_get_limits(runtime),
                          node_get_rule(runtime_get_graph(runtime), node), trigger, &retry_time);
    char *reason = limit ? g_strdup(limit) : describe_busy_server(runtime, node);
    return reason ? reason : scheduler_describe_source_wait(runtime_get_scheduler(runtime), node);
}

static bool has_retained_parent(const Node *node)
{
    FOR_EACH_PARENT (edge, node)
        if (edge->node->kind == NODE_RETAINED)
            return true;
    return false;
}

ObjectState get_object_state(const Runtime *runtime, const Node *node, TriggerId trigger)
{
    const Graph *graph = runtime_get_graph(runtime);
    char path[PATH_MAX];
    if (!node_exists(node))
        return node->is_problem ? STATE_PROBLEM : STATE_MISSING_PARENTS;
    if (node->kind == NODE_SOURCE)
        return node->file.unreadable ? STATE_FAILED : STATE_FRESH;
    if (node->kind == NODE_MEMBER)
        return node->has_error ? STATE_FAILED
                               : get_object_state(runtime, member_get_owner(node), trigger);
    if (node->kind == NODE_STAND_IN)
        return node_get_rule(graph, node)->options.only_when_missing ? STATE_FRESH : STATE_KEPT;
    if (node_is_outdated(node) ||
        (node->kind == NODE_KEPT && node_is_fresh(node) && node->is_evicted))
        return STATE_OUTDATED;
    if (node->kind == NODE_RETAINED ||
        (node->kind == NODE_KEPT && node->freshness != FRESHNESS_STALE))
        return STATE_KEPT;
    if (node_has_content(node))
        return has_retained_parent(node) ? STATE_KEPT : STATE_FRESH;
    if (job_table_find(runtime_get_jobs(runtime), node_get_path(node, path)))
        return STATE_RUNNING;
    if (node->has_error || (node->has_failed && node->freshness == FRESHNESS_STALE))
        return STATE_FAILED;
    g_autofree const char *delay = describe_delay(runtime, node, trigger);
    if (delay)
        return STATE_RETRY_LATER;
    return !node_is_fresh(node) && node_get_current_version(graph, node, nullptr) ? STATE_STALE
                                                                                  : STATE_UNBUILT;
}

char *describe_source_error(const Runtime *runtime, const Node *node)
{
    char url[PATH_MAX];
    if (!node->is_resolved || node->kind != NODE_SOURCE)
        return nullptr;
    if (!node_is_remote(node))
        return tree_check_readable(runtime_get_graph(runtime)->tree, &node->file);
    return g_strdup(
        remote_get_download_error(runtime_get_remote(runtime), node_get_path(node, url)));
}

static char *describe_problem(const RuleSet *rules, const char *path)
{
    const Problem *problem = ruleset_find_problem(rules, path);
    g_autofree char *file = g_path_get_basename(problem->location.file);
    return g_strdup_printf("%s:%u names it%s%s", file, problem->location.line,
                           *problem->reason ? ": " : "", problem->reason);
}

static const char *get_failure_message(const Runtime *runtime, const Node *node, const char *path)
{
    if (node->has_error)
        return resolver_get_error(runtime_get_resolver(runtime), node);
    if (node->kind == NODE_SOURCE)
        return tree_get_error(runtime_get_graph(runtime)->tree, &node->file);
    const Failure *failure = failure_table_find(runtime_get_failures(runtime), path);
    return failure ? failure->message : "its command failed";
}

static const char *describe_available(const Node *node)
{
    switch (node->kind) {
    case NODE_SOURCE:
        return "it is a source";
    case NODE_STAND_IN:
        return "the real file at its path stands in for it";
    case NODE_KEPT:
        return "a parent has disappeared, so the stored result is kept";
    default:
        return has_retained_parent(node)
                   ? "a parent has disappeared, but the store retains a copy of it"
                   : "it was built from these parents by this command";
    }
}

char *describe_object_state(const Runtime *runtime, Node *node, ObjectState state)
{
    char path[PATH_MAX];
    node_get_path(node, path);
    switch (state) {
    case STATE_PROBLEM:
        return describe_problem(runtime_get_rules(runtime), path);
    case STATE_MISSING_PARENTS:
        return describe_missing_parents(runtime_get_resolver(runtime), node);
    case STATE_FAILED:
        return g_strdup(get_failure_message(runtime, node, path));
    case STATE_OUTDATED:
        return evaluator_describe_outdated(runtime_get_evaluator(runtime), node);
    case STATE_RUNNING:
        return g_strdup("its command is running");
    case STATE_FRESH:
    case STATE_KEPT:
        return g_strdup(describe_available(node));
    default:
        break;
    }
    char *delay =
        describe_delay(runtime, node, limit_table_new_trigger(runtime_get_limits(runtime)));
    if (delay)
        return delay;
    return node_is_fresh(node) ? format_stale_reason(STALE_EVICTED, nullptr)
                               : evaluator_describe_stale(runtime_get_evaluator(runtime), node);
}
