#include "cache/command/goals.h"

#include "cache/base/collections.h"
#include "cache/graph/freeze.h"
#include "cache/query/object_state.h"
#include "cache/runtime/selection_scope.h"

#include <errno.h>

static bool was_built(const Graph *graph, const Node *node)
{
    return node->kind == NODE_STAND_IN || node_get_current_version(graph, node, nullptr);
}

static GPtrArray *sort_selected(const Runtime *runtime, const SelectedNodes *selected)
{
    return resolver_sort_topologically(runtime_get_resolver(runtime),
                                       (Node **)selected->nodes->pdata, selected->nodes->len);
}

GPtrArray *list_excluded_ancestors(Runtime *runtime, const BuildRequest *request)
{
    GPtrArray *ancestors = g_ptr_array_new();
    g_autoptr(SelectedNodes) selected = select_nodes(runtime, &request->selection, nullptr);
    g_autoptr(GPtrArray) order = selected ? sort_selected(runtime, selected) : nullptr;
    for (guint i = 0; order && i < order->len; i++)
        if (g_hash_table_contains(selected->excluded, order->pdata[i]))
            g_ptr_array_add(ancestors, order->pdata[i]);
    return ancestors;
}

/* Maps each node to the excluded one, itself or an ancestor, that building it would have to run. */
static GHashTable *find_blocked_nodes(const Runtime *runtime, const BuildRequest *request,
                                      const SelectedNodes *selected)
{
    GHashTable *blockers = pointer_set_new();
    if (g_hash_table_size(selected->excluded) == 0)
        return blockers;
    g_autoptr(GHashTable) changing = pointer_set_new();
    g_autoptr(GPtrArray) order = sort_selected(runtime, selected);
    for (guint i = 0; i < order->len; i++) {
        Node *node = order->pdata[i];
        const bool is_excluded = g_hash_table_contains(selected->excluded, node);
        bool may_change =
            is_excluded ? node_is_buildable(node) && (!node_is_fresh(node) || node->is_evicted)
                        : request->force || g_hash_table_contains(selected->forced, node);
        Node *blocker = nullptr;
        FOR_EACH_INPUT (edge, node) {
            may_change |= g_hash_table_contains(changing, edge->node);
            blocker = blocker ? blocker : g_hash_table_lookup(blockers, edge->node);
        }
        if (may_change)
            g_hash_table_add(changing, node);
        if (blocker || (is_excluded && may_change))
            g_hash_table_insert(blockers, node, blocker ? blocker : node);
    }
    return blockers;
}

static void reject_blocked(const Runtime *runtime, const Node *node, const Node *blocker,
                           RejectCallback *reject, void *data)
{
    char path[PATH_MAX];
    g_autofree char *reason =
        g_strdup_printf("it needs %s, which would have to be built, but the targets exclude it",
                        format_node_path(runtime, blocker, path));
    reject(format_node_path(runtime, node, path), STATE_MISSING_PARENTS, reason, data);
}

GPtrArray *select_goals(Runtime *runtime, const BuildRequest *request, GHashTable *forced,
                        RejectCallback *reject, void *data, GError **error)
{
    if (!runtime_check_rules(runtime, error))
        return nullptr;
    graph_unfreeze(runtime_get_graph(runtime), nullptr);
    g_autoptr(SelectedNodes) selected = select_nodes(runtime, &request->selection, error);
    if (!selected)
        return nullptr;
    for (guint i = 0; i < selected->unknown->len; i++) {
        g_autofree char *reason = describe_unknown_target(selected->unknown->pdata[i]);
        reject(selected->unknown->pdata[i], STATE_MISSING_PARENTS, reason, data);
    }
    GPtrArray *goals = g_ptr_array_sized_new(selected->nodes->len);
    g_autoptr(GHashTable) blockers = find_blocked_nodes(runtime, request, selected);
    for (guint i = 0; i < selected->nodes->len; i++) {
        Node *node = selected->nodes->pdata[i];
        const Node *blocker = g_hash_table_lookup(blockers, node);
        if (blocker) {
            reject_blocked(runtime, node, blocker, reject, data);
            continue;
        }
        if (request->force || g_hash_table_contains(selected->forced, node))
            g_hash_table_add(forced, node);
        if (node_exists(node) &&
            !(request->only_new && was_built(runtime_get_graph(runtime), node)))
            g_ptr_array_add(goals, node);
        if (node_exists(node) || !g_hash_table_contains(selected->named, node))
            continue;
        char path[PATH_MAX];
        const ObjectState state = get_object_state(runtime, node, 0);
        g_autofree char *reason = describe_object_state(runtime, node, state);
        reject(format_node_path(runtime, node, path), state, reason, data);
    }
    return goals;
}

static void add_rule_once(GPtrArray *rules, GHashTable *visited, const Rule *rule)
{
    if (g_hash_table_add(visited, (void *)rule))
        g_ptr_array_add(rules, (void *)rule);
}

void reject_unlisted_parents(const Runtime *runtime, const Selection *selection,
                             RejectCallback *reject, void *data)
{
    const RuleSet *ruleset = runtime_get_rules(runtime);
    g_autoptr(GPtrArray) rules = g_ptr_array_new();
    g_autoptr(GHashTable) visited = pointer_set_new();
    for (size_t i = 0; i < ruleset->rule_count; i++)
        if (selection_may_include_rule(runtime_get_path_map(runtime), selection, ruleset->rules[i]))
            add_rule_once(rules, visited, ruleset->rules[i]);
    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
             parent++) {
            const int code =
                pattern_is_url(parent->pattern)
                    ? remote_get_listing_error_code(runtime_get_remote(runtime), parent->pattern)
                    : 0;
            if (code != 0)
                reject(pattern_get_text(parent->pattern),
                       code == EBUSY ? STATE_RETRY_LATER : STATE_MISSING_PARENTS,
                       "it could not be listed, so what is new there is not built", data);
            const char *listing_error =
                candidate_index_get_error(runtime_get_candidates(runtime), parent);
            if (listing_error)
                reject(pattern_get_text(parent->pattern), STATE_MISSING_PARENTS, listing_error,
                       data);
            for (size_t j = 0; j < parent->producer_count; j++)
                add_rule_once(rules, visited, parent->producers[j].rule);
        }
    }
}

RequiredState get_required_state(const Runtime *runtime, const Selection *selection)
{
    for (char *const *path = selection->paths; path && *path; path++)
        if (!path_map_find_object(runtime_get_path_map(runtime), runtime_get_graph(runtime), *path))
            return REQUIRE_DIGEST;
    return selection_has_paths(selection) ? REQUIRE_CONTENT : REQUIRE_DIGEST;
}
