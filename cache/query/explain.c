/* `derivefs why` and `derivefs log`: everything about one object. */
#include "cache/base/collections.h"
#include "cache/freshness/only_copy.h"
#include "cache/query/discovered_inputs.h"
#include "cache/query/object_state.h"
#include "cache/store/index_query.h"

static constexpr size_t MAX_NAMED_ANCESTORS = 3;

#define ADD_NOTE(explanation, ...)                                                                 \
    g_ptr_array_add((explanation)->notes, g_strdup_printf(__VA_ARGS__))

static void parent_state_clear(void *parent)
{
    g_free(((ParentState *)parent)->path);
}

static void add_parents(const Runtime *runtime, Node *node, Explanation *explanation)
{
    g_auto(ParentListing) parents =
        resolver_list_parents(runtime_get_resolver(runtime), node, explanation->rule);
    g_ptr_array_unref(explanation->missing);
    explanation->missing = g_ptr_array_ref(parents.missing);
    explanation->command = node_is_buildable(node)
                               ? format_listed_command(node, explanation->rule, &parents)
                               : g_strdup(explanation->rule->command.text);
    FOR_EACH_DEPENDENCY (edge, node)
        if (edge->role == DEPENDENCY_DISCOVERED && edge->node->is_object)
            g_array_append_vals(parents.present, edge, 1);
    const TriggerId trigger = limit_table_new_trigger(runtime_get_limits(runtime));
    for (guint i = 0; i < parents.present->len; i++) {
        const Node *parent = g_array_index(parents.present, Dependency, i).node;
        char path[PATH_MAX];
        const ParentState state = {g_strdup(format_node_path(runtime, parent, path)),
                                   get_object_state(runtime, parent, trigger), !parent->is_object};
        g_array_append_val(explanation->parents, state);
    }
}

typedef struct {
    const char *text;
    size_t count;
} AncestorWarning;

typedef struct {
    const Runtime *runtime;
    const Node *start;
    Explanation *explanation;
    AncestorWarning partial, later_rule;
    GHashTable *checked_sources;
    size_t source_error_count;
} AncestorScan;

static void add_warning(const AncestorScan *scan, const Node *node, AncestorWarning *warning)
{
    char path[PATH_MAX];
    if (node == scan->start)
        ADD_NOTE(scan->explanation, "it is made %s", warning->text);
    else if (warning->count++ < MAX_NAMED_ANCESTORS)
        ADD_NOTE(scan->explanation, "its ancestor %s is made %s",
                 format_node_path(scan->runtime, node, path), warning->text);
}

static void add_warning_total(Explanation *explanation, AncestorWarning warning)
{
    if (warning.count > MAX_NAMED_ANCESTORS)
        ADD_NOTE(explanation, "%zu more ancestors are made %s", warning.count - MAX_NAMED_ANCESTORS,
                 warning.text);
}

static bool scan_ancestor(Node *node, void *data)
{
    AncestorScan *scan = data;
    const Graph *graph = runtime_get_graph(scan->runtime);
    if (!node_is_buildable(node))
        return false;
    FOR_EACH_PARENT (edge, node) {
        if (scan->source_error_count == MAX_NAMED_ANCESTORS ||
            !g_hash_table_add(scan->checked_sources, edge->node))
            continue;
        g_autofree char *message = describe_source_error(scan->runtime, edge->node);
        if (message && !strstr(scan->explanation->reason, message)) {
            g_ptr_array_add(scan->explanation->notes, g_steal_pointer(&message));
            scan->source_error_count++;
        }
    }
    if (node->is_partial)
        add_warning(scan, node, &scan->partial);
    if (node_get_rule_position(graph, node, node_get_rule(graph, node)).index > 0)
        add_warning(scan, node, &scan->later_rule);
    return true;
}

static void add_ancestor_notes(const Runtime *runtime, Node *node, Explanation *explanation)
{
    g_autoptr(GHashTable) visited = pointer_set_new();
    g_autoptr(GHashTable) sources = pointer_set_new();
    AncestorScan scan = {runtime,
                         node,
                         explanation,
                         {"from only some of its parents", 0},
                         {"by a later rule", 0},
                         .checked_sources = sources};
    graph_traverse(
        node, &(TraversalOptions){is_input_dependency, TRAVERSAL_BREADTH_FIRST, .visited = visited},
        scan_ancestor, &scan);
    add_warning_total(explanation, scan.partial);
    add_warning_total(explanation, scan.later_rule);
}

/* Returns why reading `node` would fail because of an ancestor, or nullptr. */
static char *describe_blocking_ancestor(const Runtime *runtime, Node *node)
{
    g_autoptr(GPtrArray) ancestors =
        resolver_sort_topologically(runtime_get_resolver(runtime), &node, 1);
    const TriggerId trigger = limit_table_new_trigger(runtime_get_limits(runtime));
    for (guint i = 0; i < ancestors->len; i++) {
        Node *ancestor = ancestors->pdata[i];
        const ObjectState state = get_object_state(runtime, ancestor, trigger);
        if (state != STATE_FAILED && state != STATE_RETRY_LATER &&
            (state != STATE_OUTDATED || node_is_fresh(ancestor)))
            continue;
        char path[PATH_MAX];
        g_autofree char *reason = describe_object_state(runtime, ancestor, state);
        return g_strdup_printf("its ancestor %s %s: %s", format_node_path(runtime, ancestor, path),
                               state == STATE_FAILED     ? "failed"
                               : state == STATE_OUTDATED ? "is outdated"
                                                         : "is held back",
                               reason);
    }
    return nullptr;
}

static void add_only_copy_notes(const Runtime *runtime, const Node *node, Explanation *explanation)
{
    Store *store = runtime_get_store(runtime);
    char path[PATH_MAX];
    g_autoptr(RecoverabilityCache) cache =
        recoverability_cache_new(store, runtime_get_remote(runtime));
    g_autoptr(GArray) records =
        index_list_versions(store_get_index(store), node_get_path(node, path));
    for (guint i = 0; i < records->len; i++) {
        const VersionRecord *record = &g_array_index(records, VersionRecord, i);
        const char *reason = record->version.is_stored
                                 ? describe_recoverability(get_recoverability(
                                       cache, runtime_get_resolver(runtime), record))
                                 : nullptr;
        blob_get_path(store_get_blobs(store), record->version.blob.digest, path);
        if (reason)
            ADD_NOTE(explanation, "%s cannot be made again, as %s; its only copy is %s%s",
                     record->superseded_time ? "an earlier version" : "the stored version", reason,
                     record->version.blob.kind == ARTIFACT_MANIFEST ? "listed in " : "", path);
    }
}

static void add_manifest_notes(const Runtime *runtime, const Node *node, Explanation *explanation)
{
    const Graph *graph = runtime_get_graph(runtime);
    Version version;
    if (!node_get_current_version(graph, node, &version) || version.blob.kind != ARTIFACT_MANIFEST)
        return;
    BlobStore *blobs = store_get_blobs(runtime_get_store(runtime));
    g_autoptr(GArray) entries = artifact_list_entries(blobs, &version.blob, nullptr);
    for (guint i = 1; entries && i < entries->len; i++) {
        const ManifestEntry *entry = &g_array_index(entries, ManifestEntry, i);
        if (manifest_entry_is_member(entry))
            continue;
        char path[PATH_MAX];
        blob_get_path(blobs, entry->blob.digest, path);
        if (entry->role == ENTRY_SIDECAR)
            ADD_NOTE(explanation, "it has the sidecar %s", entry->name);
        else
            ADD_NOTE(explanation, "its command also wrote %s, which is stored as %s", entry->name,
                     path);
    }
}

static void explain_node(const Runtime *runtime, Node *node, Explanation *explanation)
{
    explanation->state =
        get_object_state(runtime, node, limit_table_new_trigger(runtime_get_limits(runtime)));
    if (explanation->state == STATE_STALE || explanation->state == STATE_UNBUILT)
        explanation->reason = describe_blocking_ancestor(runtime, node);
    if (!explanation->reason)
        explanation->reason = describe_object_state(runtime, node, explanation->state);
    if (node->is_object) {
        explanation->rule = node_get_rule(runtime_get_graph(runtime), node);
        add_parents(runtime, node, explanation);
        add_ancestor_notes(runtime, node, explanation);
        explain_discovered_inputs(runtime, node, explanation);
        add_manifest_notes(runtime, node, explanation);
    }
    g_autofree const char *changes = describe_kept_changes(runtime_get_resolver(runtime), node);
    if (changes)
        ADD_NOTE(explanation, "%s since it was built", changes);
    add_only_copy_notes(runtime, node, explanation);
}

/* Returns the object at `mount_path`, or else the source; or nullptr. */
static Node *find_node(const Runtime *runtime, const char *mount_path)
{
    Graph *graph = runtime_get_graph(runtime);
    Node *node = path_map_find_object(runtime_get_path_map(runtime), graph, mount_path);
    CanonicalPaths candidates;
    path_map_to_canonical(runtime_get_path_map(runtime), mount_path, &candidates);
    if (!node && *mount_path && candidates.count > 0)
        node = graph_get_node(graph, candidates.paths[0]);
    return node ? resolve_node(runtime_get_resolver(runtime), node) : nullptr;
}

Explanation *query_explanation(Runtime *runtime, const char *path)
{
    Explanation *explanation = g_new(Explanation, 1);
    *explanation = (Explanation){.path = g_strdup(path),
                                 .state = STATE_MISSING_PARENTS,
                                 .parents = g_array_new(false, false, sizeof(ParentState)),
                                 .missing = string_array_new(),
                                 .notes = string_array_new()};
    g_array_set_clear_func(explanation->parents, parent_state_clear);
    runtime_enter(runtime);
    Node *node = find_node(runtime, path);
    if (node && (node->is_object || !node->file.is_directory))
        explain_node(runtime, node, explanation);
    else
        explanation->reason = g_strdup("no object is offered in this directory");
    runtime_leave(runtime);
    return explanation;
}

void explanation_free(Explanation *explanation)
{
    g_free(explanation->path);
    g_free(explanation->reason);
    g_free(explanation->command);
    g_array_unref(explanation->parents);
    g_ptr_array_unref(explanation->missing);
    g_ptr_array_unref(explanation->notes);
    g_clear_pointer(&explanation->discovered, g_array_unref);
    g_free(explanation);
}

GBytes *query_log(Runtime *runtime, const char *path)
{
    Graph *graph = runtime_get_graph(runtime);
    const Node *node = path_map_find_object(runtime_get_path_map(runtime), graph, path);
    char canonical[PATH_MAX];
    if (node)
        path = node_get_path(node, canonical);
    GBytes *log = get_job_log(graph->index, path);
    const bool has_run = failure_table_find(runtime_get_failures(runtime), path) ||
                         index_get_current_version(graph->index, path, &(Version){});
    return log || !has_run ? log : g_bytes_new(nullptr, 0);
}
