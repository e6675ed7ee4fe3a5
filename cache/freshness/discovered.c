#include "cache/freshness/discovered.h"

#include "cache/base/collections.h"
#include "cache/graph/probe.h"
#include "cache/trace/variables.h"

/* The node of such a path stands for an object, or for nothing, and not for the real file. */
static bool is_hidden_by_rules(const RuleSet *rules, const char *path)
{
    return ruleset_find(rules, path, 0, &(Binding){}, nullptr) || ruleset_find_problem(rules, path);
}

static VersionInput convert_input(const RuleSet *rules, const DiscoveredInput *discovered)
{
    VersionInput input = {discovered->path, discovered->digest, INPUT_OPENED,
                          .kind = discovered->kind};
    const FileState state = discovered->state;
    if (input.kind == OBSERVED_LISTING)
        input.digest = digest_listing(rules, input.path, discovered->names);
    if (state.type != S_IFREG || input.kind == OBSERVED_PROGRAM)
        return input;
    if (!is_hidden_by_rules(rules, input.path)) {
        const bool is_dated = match_dated_source(rules, input.path, &(Date){});
        input.flags |= is_dated ? INPUT_DATED : 0;
        input.mtime = is_dated ? state.mtime_ns / 1000 : 0;
    } else if (input.kind == OBSERVED_CONTENT && is_status_content(state)) {
        input.kind = OBSERVED_STATUS;
    } else if (input.kind == OBSERVED_CONTENT) {
        input.kind = OBSERVED_MTIME;
        input.digest = digest_file_state(state, input.kind);
    }
    return input;
}

/* The command may have seen a change that the graph has not, if the path is unwatched. */
static void invalidate_if_different(Graph *graph, const char *path, ObservationKind kind,
                                    Digest digest)
{
    if (kind == OBSERVED_PROGRAM || kind == OBSERVED_VARIABLE)
        return;
    SourceFile *file = &graph_get_node(graph, *path ? path : graph->rules->directory)->file;
    if (!file->stat_valid)
        return;
    if (kind == OBSERVED_CONTENT
            ? !file->present || (file->hashed && !digest_equal(file->digest, digest))
            : !digest_equal(graph_get_probe(graph, path, kind, 0)->file.digest, digest))
        tree_invalidate_file(graph->tree, file);
}

static void append_input(Graph *graph, ActiveJob *active, VersionInput input)
{
    invalidate_if_different(graph, input.path, input.kind, input.digest);
    input.path = g_string_chunk_insert(active->strings, input.path);
    g_array_append_val(active->inputs, input);
    active->version.flags |= input.kind != OBSERVED_PROGRAM ? VERSION_OPENED : 0;
}

/* Dated directories come and go with their sources. */
static bool is_recorded(const RuleSet *rules, const DiscoveredInput *input)
{
    return input->state.type != S_IFDIR || input->kind == OBSERVED_LISTING ||
           !is_pattern_directory(rules, input->path);
}

void record_traced_inputs(Graph *graph, ActiveJob *active)
{
    const RuleSet *rules = graph->rules;
    const GArray *discovered = active->job.trace.inputs;
    for (guint i = 0; discovered && i < discovered->len; i++)
        if (is_recorded(rules, &g_array_index(discovered, DiscoveredInput, i)))
            append_input(graph, active,
                         convert_input(rules, &g_array_index(discovered, DiscoveredInput, i)));
    g_autoptr(GPtrArray) variables = list_input_variables(active->job.rule);
    for (guint i = 0; i < variables->len; i++)
        append_input(graph, active,
                     (VersionInput){variables->pdata[i], observe_variable(variables->pdata[i]),
                                    INPUT_OPENED, .kind = OBSERVED_VARIABLE});
}

/* Each is stored as this header, its path and a NUL. */
typedef struct [[gnu::packed]] {
    Digest digest;
    ObservationKind kind;
} FailedInput;

static void append_failed_input(Graph *graph, GString *list, const char *path, FailedInput header)
{
    invalidate_if_different(graph, path, header.kind, header.digest);
    g_string_append_len(list, (const char *)&header, sizeof header);
    g_string_append_len(list, path, (gssize)strlen(path) + 1);
}

/* Files count by their ctime here, because `chmod +x` can fix a command. */
void record_failed_inputs(Graph *graph, const char *path, const Job *job)
{
    g_autoptr(GString) list = g_string_new(nullptr);
    for (guint i = 0; job->trace.inputs && i < job->trace.inputs->len; i++) {
        const DiscoveredInput *input = &g_array_index(job->trace.inputs, DiscoveredInput, i);
        const FailedInput header =
            input->names
                ? (FailedInput){digest_listing(graph->rules, input->path, input->names),
                                OBSERVED_LISTING}
                : (FailedInput){digest_file_state(input->state, OBSERVED_CTIME), OBSERVED_CTIME};
        if (input->kind != OBSERVED_PROGRAM)
            append_failed_input(graph, list, input->path, header);
    }
    g_autoptr(GPtrArray) variables = list_input_variables(job->rule);
    for (guint i = 0; i < variables->len; i++)
        append_failed_input(
            graph, list, variables->pdata[i],
            (FailedInput){observe_variable(variables->pdata[i]), OBSERVED_VARIABLE});
    index_set_metadata(graph->index, FAILED_INPUTS_TOPIC, path, list->len > 0 ? list->str : nullptr,
                       list->len);
}

static GHashTable *collect_inputs(const Node *node)
{
    GHashTable *nodes = pointer_set_new();
    FOR_EACH_DEPENDENCY (edge, node)
        if (edge->role != DEPENDENCY_EXISTENCE || edge->node->is_probe)
            g_hash_table_add(nodes, edge->node);
    return nodes;
}

static void add_dependency(Graph *graph, Node *node, Node *input, DependencyRole role)
{
    node_add_dependency(node, (Dependency){input, 0, role});
    if (input->is_unwatched)
        graph_mark_unwatched(graph, node);
}

bool have_failed_inputs_changed(Graph *graph, Node *node, RequestEpoch since)
{
    char path[PATH_MAX];
    g_autoptr(GBytes) list =
        index_get_metadata(graph->index, FAILED_INPUTS_TOPIC, node_get_path(node, path));
    size_t size = 0;
    const char *next = list ? g_bytes_get_data(list, &size) : nullptr;
    if (size == 0 || next[size - 1] != '\0')
        return false;
    g_autoptr(GHashTable) known = collect_inputs(node);
    for (const char *end = next + size; (size_t)(end - next) > sizeof(FailedInput);
         next += strlen(next) + 1) {
        FailedInput header;
        memcpy(&header, next, sizeof header);
        next += sizeof header;
        Node *probe = graph_get_probe(graph, next, header.kind, since);
        if (g_hash_table_add(known, probe))
            add_dependency(graph, node, probe, DEPENDENCY_EXISTENCE);
        if (!digest_equal(probe->file.digest, header.digest))
            return true;
    }
    return false;
}

typedef struct {
    Resolver *resolver;
    Node *node;
    RequestEpoch since;
    GHashTable *known; /* its dependencies */
    bool has_added, has_missing_source;
} InputLoader;

static void load_content_input(InputLoader *loader, const VersionInput *recorded)
{
    Graph *graph = resolver_get_graph(loader->resolver);
    Node *input = graph_get_node(graph, recorded->path);
    if (!g_hash_table_add(loader->known, input))
        return;
    recheck_node(loader->resolver, input, loader->since);
    /* A kept object cannot be built again, so nothing is built for its sake. */
    const bool is_usable =
        node_exists(input) && !input->file.is_directory && !input->file.unreadable &&
        (node_is_local_file(input) ||
         (loader->node->kind != NODE_KEPT && !node_descends_from(input, loader->node)));
    add_dependency(graph, loader->node, input,
                   is_usable ? DEPENDENCY_DISCOVERED : DEPENDENCY_EXISTENCE);
    loader->has_added |= is_usable && !(node_is_local_file(input) && node_is_fresh(input));
    loader->has_missing_source |= (recorded->flags & INPUT_DATED) && !node_exists(input);
}

static void load_probed_input(InputLoader *loader, const VersionInput *recorded)
{
    Graph *graph = resolver_get_graph(loader->resolver);
    Node *probe = graph_get_probe(graph, recorded->path, recorded->kind, loader->since);
    if (g_hash_table_add(loader->known, probe))
        add_dependency(graph, loader->node, probe, DEPENDENCY_EXISTENCE);
    loader->has_missing_source |=
        (recorded->flags & INPUT_DATED) && is_observed_absent(probe->file.digest);
}

bool add_discovered_inputs(Resolver *resolver, Node *node, const Version *version,
                           RequestEpoch since)
{
    if (!(version->flags & VERSION_OPENED))
        return false;
    Graph *graph = resolver_get_graph(resolver);
    char path[PATH_MAX];
    size_t count = 0;
    g_autofree VersionInput *inputs =
        index_get_inputs(graph->index, node_get_path(node, path), version, &count);
    g_autoptr(GHashTable) known = collect_inputs(node);
    InputLoader loader = {resolver, node, since, .known = known};
    for (const VersionInput *input = inputs; input < inputs + count; input++) {
        if (!(input->flags & INPUT_OPENED) || input->kind == OBSERVED_PROGRAM)
            continue;
        if (input->kind == OBSERVED_CONTENT)
            load_content_input(&loader, input);
        else
            load_probed_input(&loader, input);
    }
    if (loader.has_missing_source && !node->may_lack_discovered) {
        node->may_lack_discovered = true;
        graph_invalidate(graph, node);
    }
    return loader.has_added || !node->is_resolved;
}
