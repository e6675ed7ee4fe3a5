#include "cache/graph/freeze.h"

#include "cache/base/collections.h"

#include <sys/stat.h>

struct Freeze {
    GHashTable *nodes; /* nullptr once it has ended */
    GHashTable *sizes; /* of the volatile sources, when it began */
    bool is_released;
};

static bool is_any_dependency(const Node *, const Dependency *)
{
    return true;
}

static bool record_size(Node *node, void *data)
{
    const Graph *graph = data;
    if (!node->is_volatile || !node_is_local_file(node))
        return true;
    char path[PATH_MAX];
    struct stat status;
    tree_get_disk_path(graph->tree, &node->file, path);
    if (stat(path, &status) == 0)
        g_hash_table_insert(((Freeze *)graph->freezes->data)->sizes, node,
                            GSIZE_TO_POINTER(status.st_size));
    return true;
}

Freeze *graph_freeze(Graph *graph, Node *goal)
{
    Freeze *freeze = g_new(Freeze, 1);
    *freeze = (Freeze){.nodes = pointer_set_new(), .sizes = pointer_set_new()};
    graph->freezes = g_slist_prepend(graph->freezes, freeze);
    graph_traverse(goal, &(TraversalOptions){is_any_dependency, .visited = freeze->nodes},
                   record_size, graph);
    return freeze;
}

bool freeze_is_active(const Freeze *freeze)
{
    return freeze->nodes != nullptr;
}

void freeze_release(Freeze *freeze)
{
    freeze->is_released = true;
}

static bool freeze_contains(const Freeze *freeze, const Node *node)
{
    return freeze->nodes && g_hash_table_contains(freeze->nodes, node);
}

bool graph_is_frozen(const Graph *graph, const Node *node)
{
    for (const GSList *item = graph->freezes; item; item = item->next)
        if (freeze_contains(item->data, node))
            return true;
    return false;
}

bool graph_get_frozen_size(const Graph *graph, const Node *node, uint64_t *size)
{
    bool is_found = false;
    for (const GSList *item = graph->freezes; item; item = item->next) {
        const Freeze *freeze = item->data;
        void *value = nullptr;
        if (!freeze->nodes || !g_hash_table_lookup_extended(freeze->sizes, node, nullptr, &value))
            continue;
        *size = GPOINTER_TO_SIZE(value); /* the oldest freeze comes last */
        is_found = true;
    }
    return is_found;
}

static void apply_unfrozen_changes(Graph *graph)
{
    g_autoptr(GList) nodes = g_hash_table_get_keys(graph->deferred_changes);
    for (const GList *item = nodes; item; item = item->next)
        if (!graph_is_frozen(graph, item->data) &&
            g_hash_table_remove(graph->deferred_changes, item->data))
            graph_invalidate(graph, item->data);
}

void graph_apply_released_freezes(Graph *graph)
{
    bool has_ended = false;
    for (GSList **link = &graph->freezes; *link;) {
        Freeze *freeze = (*link)->data;
        if (!freeze->is_released) {
            link = &(*link)->next;
            continue;
        }
        has_ended = true;
        *link = g_slist_delete_link(*link, *link);
        g_clear_pointer(&freeze->nodes, g_hash_table_unref);
        g_hash_table_unref(freeze->sizes);
        g_free(freeze);
    }
    if (has_ended)
        apply_unfrozen_changes(graph);
}

void graph_unfreeze(Graph *graph, const Node *node)
{
    for (const GSList *item = graph->freezes; item; item = item->next) {
        Freeze *freeze = item->data;
        if (!node || freeze_contains(freeze, node))
            g_clear_pointer(&freeze->nodes, g_hash_table_unref);
    }
    apply_unfrozen_changes(graph);
}

/* A source that is not hashed yet has no state to hold. A command lists a directory parent itself,
 * and `after` must see a source as it is. */
static bool has_state_to_hold(const Graph *graph, const Node *node)
{
    return node->kind != NODE_SOURCE ||
           (node_is_fresh(node) && !node_is_remote(node) && !node->file.has_writer &&
            !node->file.is_directory && !graph->rules->has_after);
}

bool graph_defer_invalidation(Graph *graph, Node *node)
{
    if (node->is_object || node->is_step || !graph_is_frozen(graph, node))
        return false;
    if (!has_state_to_hold(graph, node)) {
        graph_unfreeze(graph, node);
        return false;
    }
    if (!g_hash_table_contains(graph->deferred_changes, node))
        g_hash_table_insert(graph->deferred_changes, node,
                            GSIZE_TO_POINTER(++graph->deferred_change_count));
    return true;
}

typedef struct {
    GHashTable *changes;
    ChangeCount count;
    Node *result;
} DeferredSearch;

static bool match_deferred(Node *node, void *data)
{
    DeferredSearch *search = data;
    const ChangeCount number = GPOINTER_TO_SIZE(g_hash_table_lookup(search->changes, node));
    if (number != 0 && number <= search->count)
        search->result = node;
    return !search->result;
}

Node *graph_find_deferred_ancestor(const Graph *graph, Node *node, ChangeCount count)
{
    if (g_hash_table_size(graph->deferred_changes) == 0)
        return nullptr;
    DeferredSearch search = {graph->deferred_changes, count, nullptr};
    g_autoptr(GHashTable) visited = pointer_set_new();
    graph_traverse(node, &(TraversalOptions){is_any_dependency, .visited = visited}, match_deferred,
                   &search);
    return search.result;
}
