#include "cache/freshness/siblings.h"

GPtrArray *list_siblings(Resolver *resolver, const Node *node)
{
    const Graph *graph = resolver_get_graph(resolver);
    if (!node_is_buildable(node) || node_get_rule(graph, node)->object_count < 2)
        return nullptr;
    Action action;
    action_init(&action, node, node_get_rule(graph, node));
    GPtrArray *siblings = g_ptr_array_new();
    for (size_t i = 0; i < action.rule->object_count; i++) {
        char path[PATH_MAX];
        Node *sibling = resolve_path(resolver, action_get_output(&action, i, path));
        if (sibling != node && node_is_buildable(sibling) && sibling->rule_id == node->rule_id)
            g_ptr_array_add(siblings, sibling);
    }
    return siblings;
}

bool has_evicted_sibling(Resolver *resolver, const Node *node, Digest key)
{
    const Graph *graph = resolver_get_graph(resolver);
    g_autoptr(GPtrArray) siblings = list_siblings(resolver, node);
    for (guint i = 0; siblings && i < siblings->len; i++) {
        char path[PATH_MAX];
        Version version;
        node_get_path(siblings->pdata[i], path);
        const bool has_version = (index_get_current_version(graph->index, path, &version) &&
                                  digest_equal(version.key, key)) ||
                                 index_find_version(graph->index, path, key, &version);
        if (has_version && !version.is_stored)
            return true;
    }
    return false;
}

void invalidate_outputs(Resolver *resolver, Node *node)
{
    Graph *graph = resolver_get_graph(resolver);
    g_autoptr(GPtrArray) siblings = list_siblings(resolver, resolve_node(resolver, node));
    for (guint i = 0; siblings && i < siblings->len; i++)
        graph_invalidate(graph, siblings->pdata[i]);
    graph_invalidate(graph, node);
}
