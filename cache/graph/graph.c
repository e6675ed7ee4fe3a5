#include "cache/graph/graph.h"

#include "cache/base/collections.h"
#include "cache/graph/freeze.h"

typedef struct {
    Timer timer;
    Graph *graph;
    Node *node;
} ExpiryTimer;

static void expiry_timer_free(void *data)
{
    ExpiryTimer *expiry = data;
    timer_cancel(&expiry->timer);
    g_free(expiry);
}

static void on_file_changed(SourceFile *file, void *data)
{
    Graph *graph = data;
    Node *const *probes = g_hash_table_lookup(graph->probes, node_from_file(file));
    for (size_t kind = 0; probes && kind < OBSERVED_PROGRAM; kind++)
        if (probes[kind])
            graph_invalidate(graph, probes[kind]);
    graph_invalidate(graph, node_from_file(file));
}

static void on_file_hashed(SourceFile *file, void *data)
{
    Graph *graph = data;
    if (file->unwatched)
        graph_mark_unwatched(graph, node_from_file(file));
    graph->observer.hashed(node_from_file(file), graph->observer.data);
}

static void on_polling_started(void *data)
{
    Graph *graph = data;
    for (guint i = 0; i < graph->virtual_nodes->len; i++)
        if (!((Node *)graph->virtual_nodes->pdata[i])->is_probe)
            graph_mark_unwatched(graph, graph->virtual_nodes->pdata[i]);
}

static void on_events(void *data)
{
    const Graph *graph = data;
    graph->observer.has_events(graph->observer.data);
}

Graph *graph_new(RuleSet *rules, SourceTreeOptions options, const GraphObserver *observer)
{
    Graph *graph = g_new(Graph, 1);
    *graph = (Graph){
        .loop = options.loop,
        .index = store_get_index(options.store),
        .rules = ruleset_ref(rules),
        .observer = *observer,
        .virtual_nodes = g_ptr_array_new_with_free_func(g_free),
        .steps = g_new0(Node *, rules->rule_count),
        .expiry_timers = g_hash_table_new_full(nullptr, nullptr, nullptr, expiry_timer_free),
        .retained_nodes = string_set_new(),
        .probes = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        .deferred_changes = pointer_set_new(),
        .stack = g_ptr_array_new(),
    };
    options.rules = rules;
    options.client_data_size = offsetof(Node, file);
    options.observer =
        (SourceTreeObserver){on_file_changed, on_file_hashed, on_polling_started, on_events, graph};
    graph->tree = tree_new(&options);
    for (size_t i = 0; i < rules->rule_count; i++)
        for (size_t j = 0; j < rules->rules[i]->parent_count; j++)
            if (rules->rules[i]->parents[j].producer_count == 0)
                tree_watch_pattern(graph->tree, rules->rules[i]->parents[j].pattern);
    return graph;
}

static void clear_file_node(SourceFile *file, void *)
{
    node_clear(node_from_file(file));
}

void graph_free(Graph *graph)
{
    g_hash_table_remove_all(graph->deferred_changes);
    graph_apply_released_freezes(graph);
    g_hash_table_unref(graph->deferred_changes);
    tree_for_each_file(graph->tree, clear_file_node, nullptr);
    for (guint i = 0; i < graph->virtual_nodes->len; i++)
        node_clear(graph->virtual_nodes->pdata[i]);
    tree_free(graph->tree);
    g_ptr_array_unref(graph->stack);
    g_hash_table_unref(graph->retained_nodes);
    g_hash_table_unref(graph->probes);
    g_hash_table_unref(graph->expiry_timers);
    g_ptr_array_unref(graph->virtual_nodes);
    g_free(graph->steps);
    ruleset_unref(graph->rules);
    g_free(graph);
}

Node *graph_get_node(Graph *graph, const char *path)
{
    return node_from_file(tree_get_file(graph->tree, path, true));
}

Node *graph_find_node(Graph *graph, const char *path)
{
    SourceFile *file = tree_get_file(graph->tree, path, false);
    return file ? node_from_file(file) : nullptr;
}

static Node *add_virtual_node(Graph *graph, const char *name)
{
    const size_t size = strlen(name) + 1;
    Node *node = g_malloc0(sizeof(Node) + size);
    node->file.dir = tree_get_dir(graph->tree, "", 0, true);
    memcpy(node->file.name, name, size);
    g_ptr_array_add(graph->virtual_nodes, node);
    return node;
}

Node *graph_get_step(Graph *graph, const Rule *rule)
{
    if (!graph->steps[rule->id]) {
        g_autofree char *name = g_strconcat("%", rule->tags[0], nullptr);
        Node *node = graph->steps[rule->id] = add_virtual_node(graph, name);
        node->is_step = true;
        node->rule_id = rule->id;
    }
    return graph->steps[rule->id];
}

Node *graph_add_group(Graph *graph)
{
    Node *node = add_virtual_node(graph, "");
    node->kind = NODE_GROUP;
    return node;
}

Node *graph_get_probe_node(Graph *graph, const Node *node, ObservationKind kind)
{
    Node **probes = g_hash_table_lookup(graph->probes, node);
    if (!probes) {
        probes = g_new0(Node *, OBSERVED_PROGRAM);
        g_hash_table_insert(graph->probes, (Node *)node, probes);
    }
    if (!probes[kind]) {
        probes[kind] = add_virtual_node(graph, node->file.name);
        probes[kind]->file.dir = node->file.dir;
        probes[kind]->is_probe = true;
    }
    return probes[kind];
}

char *format_input_key(const VersionInput *input)
{
    char digest[DIGEST_TEXT_SIZE];
    digest_format(input->digest, digest);
    return g_strconcat(digest, input->path, nullptr);
}

Node *graph_find_retained_node(const Graph *graph, const VersionInput *source)
{
    if (g_hash_table_size(graph->retained_nodes) == 0)
        return nullptr;
    g_autofree char *key = format_input_key(source);
    return g_hash_table_lookup(graph->retained_nodes, key);
}

Node *graph_get_retained_node(Graph *graph, const VersionInput *source)
{
    Node *node = graph_find_retained_node(graph, source);
    if (node)
        return node;
    const SourceFile *original = &graph_get_node(graph, source->path)->file;
    node = add_virtual_node(graph, original->name);
    node->file.dir = original->dir;
    node->file.digest = source->digest;
    node->kind = NODE_RETAINED;
    node->is_resolved = true;
    node->freshness = FRESHNESS_FRESH;
    g_hash_table_insert(graph->retained_nodes, format_input_key(source), node);
    return node;
}

bool node_get_current_version(const Graph *graph, const Node *node, Version *version)
{
    char path[PATH_MAX];
    return index_get_current_version(graph->index, node_get_path(node, path),
                                     version ? version : &(Version){});
}

static void visit_descendants(Graph *graph, Node *node, TraversalVisitor *visit)
{
    graph_traverse(node, &(TraversalOptions){.stack = graph->stack}, visit, graph);
}

static TraversalVisitor clear_resolution;

static bool clear_freshness(Node *node, void *data)
{
    Graph *graph = data;
    /* Whether a member exists depends on the content of its owner. */
    if (node->is_member && node->is_resolved) {
        visit_descendants(graph, node, clear_resolution);
        return false;
    }
    const bool was_known = node->freshness != FRESHNESS_UNKNOWN;
    node->freshness = FRESHNESS_UNKNOWN;
    if (node->tasks || node->client_flags)
        graph->observer.invalidated(node, graph->observer.data);
    return was_known;
}

static bool clear_resolution(Node *node, void *graph)
{
    const bool was_resolved = node->is_resolved;
    node->is_resolved = node->is_launched = false;
    return clear_freshness(node, graph) || was_resolved;
}

static bool set_unwatched(Node *node, void *)
{
    const bool was_watched = !node->is_unwatched;
    node->is_unwatched = true;
    return was_watched;
}

void graph_invalidate(Graph *graph, Node *node)
{
    if (!graph->freezes || !graph_defer_invalidation(graph, node))
        visit_descendants(graph, node, clear_resolution);
}

void graph_invalidate_versions(Graph *graph, const GArray *records)
{
    for (guint i = 0; i < records->len; i++) {
        Node *node = graph_find_node(graph, g_array_index(records, VersionRecord, i).path);
        if (node)
            graph_invalidate(graph, node);
    }
}

void graph_invalidate_freshness(Graph *graph, Node *node)
{
    visit_descendants(graph, node, clear_freshness);
}

void graph_mark_unwatched(Graph *graph, Node *node)
{
    visit_descendants(graph, node, set_unwatched);
}

static void on_expiry(void *data)
{
    const ExpiryTimer *expiry = data;
    graph_invalidate_freshness(expiry->graph, expiry->node);
}

void graph_expire_freshness_at(Graph *graph, Node *node, Time time)
{
    ExpiryTimer *expiry = g_new(ExpiryTimer, 1);
    *expiry = (ExpiryTimer){{.callback = on_expiry, .data = expiry}, graph, node};
    g_hash_table_insert(graph->expiry_timers, node, expiry);
    timer_set(graph->loop, &expiry->timer, time);
}

void graph_set_freshness(Graph *graph, Node *node, Freshness freshness)
{
    const bool is_reversed = node->freshness != FRESHNESS_UNKNOWN && node->freshness != freshness;
    const bool has_members =
        freshness == FRESHNESS_FRESH && node->is_object && graph->rules->member_parent_count > 0;
    for (uint32_t i = 0; (is_reversed || has_members) && i < node->child_count; i++) {
        Node *child = node_get_child(node, i);
        if (is_reversed || (child->is_member && child->is_tentative))
            graph_invalidate_freshness(graph, child);
    }
    node->freshness = freshness;
}

typedef struct {
    SourceTree *tree;
    RequestEpoch since;
} AncestorRecheck;

static bool recheck_unwatched(Node *node, void *data)
{
    const AncestorRecheck *recheck = data;
    if (!node->is_unwatched || node->recheck_epoch >= recheck->since)
        return false;
    node->recheck_epoch = recheck->since;
    char path[PATH_MAX];
    if (node->is_probe)
        tree_revalidate_file(recheck->tree,
                             tree_get_file(recheck->tree, node_get_path(node, path), true),
                             recheck->since);
    else if (node->kind == NODE_GROUP)
        tree_revalidate_listings(recheck->tree, recheck->since);
    else if (node->kind != NODE_RETAINED)
        tree_revalidate_file(recheck->tree, &node->file, recheck->since);
    return true;
}

static bool is_unwatched_dependency(const Node *, const Dependency *dependency)
{
    return dependency->node->is_unwatched;
}

void graph_recheck_ancestors(Graph *graph, Node *node, RequestEpoch since)
{
    graph_traverse(node, &(TraversalOptions){is_unwatched_dependency, .stack = graph->stack},
                   recheck_unwatched, &(AncestorRecheck){graph->tree, since});
}

static bool find_shadowed(Node *node, void *is_found)
{
    return !(*(bool *)is_found |= node->file.shadowed);
}

bool graph_has_shadowed_ancestor(const Graph *graph, Node *node)
{
    if (!tree_has_shadowed_files(graph->tree))
        return false;
    bool is_found = false;
    g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);
    graph_traverse(node, &(TraversalOptions){is_input_dependency, .visited = visited},
                   find_shadowed, &is_found);
    return is_found;
}
