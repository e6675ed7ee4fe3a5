/* The states of many objects at once. */
#include "cache/freshness/only_copy.h"
#include "cache/query/object_state.h"
#include "cache/runtime/operation.h"
#include "cache/store/index_query.h"

#include <stdlib.h>
#include <string.h>

static constexpr size_t PATH_BLOCK_SIZE = 64 * 1024;

/* Up to this many objects, querying each is faster than scanning the index. */
static constexpr guint MAX_INDIVIDUAL_QUERIES = 100;

typedef struct {
    Operation operation;
    Selection selection;
    StatusDepth depth;
    SelectedNodes *selected;
    StatusCallback *done;
    void *data;
} StatusOperation;

static void finish_query(StatusOperation *query, const StatusSnapshot *snapshot,
                         const GError *error)
{
    operation_finish(&query->operation, false);
    query->done(snapshot, error, query->data);
    g_clear_pointer(&query->selected, selected_nodes_free);
    selection_clear(&query->selection);
    g_free(query);
}

static void abort_query(void *query, const GError *error)
{
    finish_query(query, nullptr, error);
}

static bool is_included(const StatusOperation *query, const Node *node)
{
    return !node->is_step &&
           (node_exists(node) || query->depth == STATUS_GAPS ||
            (query->depth == STATUS_STATES && g_hash_table_contains(query->selected->named, node)));
}

static int compare_members(const void *left, const void *right)
{
    return strcmp(((const Member *)left)->path, ((const Member *)right)->path);
}

static void report_status(void *data)
{
    StatusOperation *query = data;
    Runtime *runtime = query->operation.runtime;
    Resolver *resolver = runtime_get_resolver(runtime);
    const Graph *graph = runtime_get_graph(runtime);
    const GPtrArray *nodes = query->selected->nodes;
    const TriggerId trigger = limit_table_new_trigger(runtime_get_limits(runtime));
    const bool with_states = query->depth != STATUS_NAMES;
    g_autoptr(RecoverabilityCache) cache =
        recoverability_cache_new(runtime_get_store(runtime), runtime_get_remote(runtime));
    g_autoptr(GHashTable) paths_with_history = with_states && nodes->len > MAX_INDIVIDUAL_QUERIES
                                                   ? index_list_paths_with_history(graph->index)
                                                   : nullptr;
    g_autoptr(GStringChunk) paths = g_string_chunk_new(PATH_BLOCK_SIZE);
    g_autofree Member *members = g_new(Member, nodes->len + 1);
    StatusSnapshot snapshot = {graph->rules, members, 0, query->selected->unknown};
    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = resolve_node(resolver, nodes->pdata[i]);
        if (!is_included(query, node))
            continue;
        char path[PATH_MAX];
        Action action;
        action_init(&action, node, node_get_rule(graph, node));
        Member *member = &members[snapshot.member_count++];
        *member = (Member){
            .path = g_string_chunk_insert(
                paths, path_map_format_node(runtime_get_path_map(runtime), node, path)),
            .state = with_states ? get_object_state(runtime, node, trigger) : STATE_UNBUILT,
            .rule = action.rule,
            .object = (unsigned)action.object_index,
            .series = binding_hash_captures(&action.binding),
        };
        member->dated = action_get_period(&action, &member->period);
        /* Rules of different calendars may share a type without days. */
        if (member->dated && !date_set_has_day(rule_get_date_set(action.rule)))
            member->period = period_convert(member->period, CALENDAR_GREGORIAN);
        member->only_copy = with_states &&
                            (!paths_with_history || may_be_only_copy(graph, node) ||
                             g_hash_table_contains(paths_with_history, action.path)) &&
                            find_only_copy(cache, resolver, action.path) != RECOVERABLE;
    }
    qsort(members, snapshot.member_count, sizeof *members, compare_members);
    finish_query(query, &snapshot, nullptr);
}

static void add_goal(GPtrArray *goals, Node *node)
{
    if (node_exists(node) && node->kind != NODE_GROUP && node->kind != NODE_STAND_IN)
        g_ptr_array_add(goals, node);
}

/* The explanation of a single object needs its ancestors' states too, and that of a kept result
 * needs its remaining parents'. */
static GPtrArray *list_goals(Resolver *resolver, const GPtrArray *nodes)
{
    GPtrArray *goals = nodes->len == 1 && node_is_buildable(nodes->pdata[0])
                           ? resolver_sort_topologically(resolver, (Node **)nodes->pdata, 1)
                           : g_ptr_array_sized_new(nodes->len);
    for (guint i = 0; i < nodes->len; i++) {
        Node *node = nodes->pdata[i];
        add_goal(goals, node);
        if (node->kind != NODE_KEPT && nodes->len > 1)
            continue;
        FOR_EACH_DEPENDENCY (edge, node)
            if ((node->kind == NODE_KEPT && !edge->node->is_probe) || edge->node->is_object)
                add_goal(goals, edge->node);
    }
    return goals;
}

static void start_query(void *data)
{
    StatusOperation *query = data;
    Runtime *runtime = query->operation.runtime;
    g_autoptr(GError) error = nullptr;
    g_clear_pointer(&query->selected, selected_nodes_free);
    query->selected = select_nodes(runtime, &query->selection, &error);
    if (!query->selected)
        abort_query(query, error);
    else if (query->depth == STATUS_NAMES)
        report_status(query);
    else
        operation_await_goals(
            &query->operation, list_goals(runtime_get_resolver(runtime), query->selected->nodes),
            (GoalOptions){REQUIRE_FRESHNESS, .since = query->operation.since}, report_status);
}

void query_status(Runtime *runtime, const Selection *selection, StatusDepth depth,
                  StatusCallback *done, void *data)
{
    static const OperationType TYPE = {start_query, abort_query};
    StatusOperation *query = g_new(StatusOperation, 1);
    *query = (StatusOperation){
        .selection = selection_copy(selection), .depth = depth, .done = done, .data = data};
    operation_start(&query->operation, runtime, &TYPE);
}
