/* `derivefs build -n`: the commands that a build might run. */
#include "cache/base/collections.h"
#include "cache/command/goals.h"
#include "cache/query/object_state.h"
#include "cache/runtime/operation.h"

#include <errno.h>

static constexpr size_t TEXT_BLOCK_SIZE = 64 * 1024;

typedef struct {
    Operation operation;
    BuildRequest request;
    GPtrArray *goals;
    GHashTable *forced_goals;
    GError *error; /* the first */
    PlanCallback *done;
    void *data;
} PlanOperation;

typedef struct {
    const Runtime *runtime;
    const Graph *graph;
    GHashTable *forced;   /* these are sets of Node */
    GHashTable *changing; /* its content may change */
    GHashTable *needed;
} BuildPlan;

static void finish_plan(PlanOperation *operation, const GArray *commands, const GError *error)
{
    operation_finish(&operation->operation, false);
    operation->done(commands ? (const PlannedCommand *)commands->data : nullptr,
                    commands ? commands->len : 0, error, operation->data);
    g_clear_pointer(&operation->goals, g_ptr_array_unref);
    g_hash_table_unref(operation->forced_goals);
    g_clear_error(&operation->error);
    selection_clear(&operation->request.selection);
    g_free(operation);
}

static void abort_plan(void *operation, const GError *error)
{
    finish_plan(operation, nullptr, error);
}

static const Node *find_changing_parent(const BuildPlan *plan, const Node *node)
{
    FOR_EACH_INPUT (edge, node)
        if (g_hash_table_contains(plan->changing, edge->node))
            return edge->node;
    return nullptr;
}

static bool may_change(const BuildPlan *plan, const Node *node)
{
    const Rule *rule = node_get_rule(plan->graph, node);
    return g_hash_table_contains(plan->forced, node) ||
           (node_is_buildable(node) &&
            (!node_is_fresh(node) || node->is_step ||
             (!rule->options.only_when_missing &&
              (rule->once_per_session || find_changing_parent(plan, node)))));
}

static bool will_run(const BuildPlan *plan, const Node *node)
{
    return g_hash_table_contains(plan->needed, node) &&
           (g_hash_table_contains(plan->changing, node) ||
            (node_is_buildable(node) && node->is_evicted));
}

/* Returns whether forcing a kept `node` would build it from what is left. */
static bool has_enough_parents(const BuildPlan *plan, Node *node)
{
    if (node->kind != NODE_KEPT)
        return false;
    g_auto(ParentListing) parents = resolver_list_parents(runtime_get_resolver(plan->runtime), node,
                                                          node_get_rule(plan->graph, node));
    return parents.has_quorum;
}

/* `order` has the goals and their buildable ancestors, parents first. */
static void compute_plan(const BuildPlan *plan, const PlanOperation *operation,
                         const GPtrArray *order)
{
    const GPtrArray *goals = operation->goals;
    for (guint i = 0; i < goals->len; i++) {
        Node *node = goals->pdata[i];
        if (!g_hash_table_contains(operation->forced_goals, node))
            continue;
        if (node_is_buildable(node) || has_enough_parents(plan, node) ||
            (node->kind == NODE_STAND_IN &&
             node_get_rule(plan->graph, node)->options.only_when_missing))
            g_hash_table_add(plan->forced, node);
    }
    for (guint i = 0; i < order->len; i++)
        if (may_change(plan, order->pdata[i]))
            g_hash_table_add(plan->changing, order->pdata[i]);
    const RequiredState state = get_required_state(plan->runtime, &operation->request.selection);
    for (guint i = 0; i < goals->len; i++)
        if (state == REQUIRE_CONTENT || g_hash_table_contains(plan->changing, goals->pdata[i]))
            g_hash_table_add(plan->needed, goals->pdata[i]);
    for (guint i = order->len; i > 0; i--) {
        const Node *node = order->pdata[i - 1];
        if (will_run(plan, node) || (node->kind == NODE_KEPT && !node_is_fresh(node)))
            FOR_EACH_INPUT (edge, node)
                g_hash_table_add(plan->needed, edge->node);
    }
}

/* A node that is fresh now gets the reason that the build itself will give it. */
static char *describe_reason(const BuildPlan *plan, const Node *node)
{
    const Rule *rule = node_get_rule(plan->graph, node);
    if (g_hash_table_contains(plan->forced, node))
        return format_stale_reason(STALE_FORCED, nullptr);
    if (!node_is_fresh(node) || node->is_step)
        return evaluator_describe_stale(runtime_get_evaluator(plan->runtime), node);
    if (rule->once_per_session && !rule->options.only_when_missing)
        return format_stale_reason(STALE_NEW_SESSION, nullptr);
    const Node *parent = find_changing_parent(plan, node);
    char path[PATH_MAX];
    return parent ? format_stale_reason(STALE_PARENT_NOT_READY,
                                        format_node_path(plan->runtime, parent, path))
                  : format_stale_reason(STALE_EVICTED, nullptr);
}

/* One run builds all of a rule's objects, or those of a split. Returns whether the action of `node`
 * was new. */
static bool add_action(GHashTable *actions, const Graph *graph, const Node *node, const Rule *rule)
{
    Digest group;
    if (!node->has_error && get_known_split_group(graph, node, &group)) {
        char name[DIGEST_TEXT_SIZE];
        digest_format(group, name);
        return g_hash_table_add(actions, g_strdup(name));
    }
    if (rule->object_count < 2)
        return true;
    Action action;
    char path[PATH_MAX];
    action_init(&action, node, rule);
    return g_hash_table_add(
        actions, g_strdup_printf("%u %s", rule->id, action_get_output(&action, 0, path)));
}

static void reject_operand(const char *path, ObjectState, const char *reason, void *data)
{
    PlanOperation *operation = data;
    if (!operation->error)
        fail_with_code(&operation->error, ENOENT, "%s: %s", path, reason);
}

static GPtrArray *sort_goals(const PlanOperation *operation)
{
    return resolver_sort_topologically(runtime_get_resolver(operation->operation.runtime),
                                       (Node **)operation->goals->pdata, operation->goals->len);
}

static void report_plan(void *data)
{
    PlanOperation *operation = data;
    const Runtime *runtime = operation->operation.runtime;
    Resolver *resolver = runtime_get_resolver(runtime);
    g_autoptr(GPtrArray) order = sort_goals(operation);
    g_autoptr(GHashTable) forced = pointer_set_new();
    g_autoptr(GHashTable) changing = pointer_set_new();
    g_autoptr(GHashTable) needed = pointer_set_new();
    const BuildPlan plan = {runtime, runtime_get_graph(runtime), forced, changing, needed};
    compute_plan(&plan, operation, order);
    g_autoptr(GHashTable) actions = string_set_new();
    g_autoptr(GStringChunk) text = g_string_chunk_new(TEXT_BLOCK_SIZE);
    g_autoptr(GArray) commands = g_array_new(false, false, sizeof(PlannedCommand));
    for (guint i = 0; i < order->len; i++) {
        Node *node = order->pdata[i];
        const Rule *rule = node_get_rule(plan.graph, node);
        if (!will_run(&plan, node) || !add_action(actions, plan.graph, node, rule))
            continue;
        char path[PATH_MAX];
        format_node_path(runtime, node, path);
        if (node->has_error) {
            reject_operand(path, STATE_FAILED, resolver_get_error(resolver, node), operation);
            break;
        }
        g_autofree char *reason = describe_reason(&plan, node);
        g_auto(ParentListing) parents = resolver_list_parents(resolver, node, rule);
        g_autofree char *command = format_listed_command(node, rule, &parents);
        const PlannedCommand planned = {g_string_chunk_insert(text, path),
                                        g_string_chunk_insert(text, reason),
                                        g_string_chunk_insert(text, command)};
        g_array_append_val(commands, planned);
    }
    finish_plan(operation, commands, operation->error);
}

static void evaluate_goals(void *data)
{
    PlanOperation *operation = data;
    g_clear_pointer(&operation->goals, g_ptr_array_unref);
    g_autoptr(GError) error = nullptr;
    g_hash_table_remove_all(operation->forced_goals);
    operation->goals = select_goals(operation->operation.runtime, &operation->request,
                                    operation->forced_goals, reject_operand, operation, &error);
    if (error || operation->error)
        abort_plan(operation, error ? error : operation->error);
    else
        operation_await_goals(data, sort_goals(operation),
                              (GoalOptions){REQUIRE_FRESHNESS, .since = operation->operation.since},
                              report_plan);
}

static void start_plan(void *data)
{
    PlanOperation *operation = data;
    if (selection_may_exclude(&operation->request.selection))
        operation_await_goals(
            data, list_excluded_ancestors(operation->operation.runtime, &operation->request),
            (GoalOptions){REQUIRE_FRESHNESS, .since = operation->operation.since}, evaluate_goals);
    else
        evaluate_goals(operation);
}

void plan_build(Runtime *runtime, const BuildRequest *request, PlanCallback *done, void *data)
{
    static const OperationType TYPE = {start_plan, abort_plan};
    PlanOperation *operation = g_new(PlanOperation, 1);
    *operation = (PlanOperation){
        .request = *request, .forced_goals = pointer_set_new(), .done = done, .data = data};
    operation->request.selection = selection_copy(&request->selection);
    operation_start(&operation->operation, runtime, &TYPE);
}
