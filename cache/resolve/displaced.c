#include "cache/resolve/displaced.h"

#include "cache/resolve/resolver_private.h"

/* Object path -> the key of each displaced version, as an array of Digest. */
static const char TOPIC[] = "displaced";

/* The object whose versions are compared with the windows of `rule`. */
typedef struct {
    Index *index;
    const char *path;
    const Rule *rule;
    const Binding *binding;
} WindowQuery;

/* Returns whether `input` matches a bounded entry's pattern, but lies outside all such windows. */
static bool is_excluded(const Rule *rule, const DateRange *ranges, const VersionInput *input)
{
    bool has_pattern = false;
    for (size_t i = 0; i < rule->parent_count; i++) {
        const Parent *parent = &rule->parents[i];
        Binding member;
        if (!parent_can_be_purged(parent) || !pattern_match(parent->pattern, input->path, &member))
            continue;
        if (date_range_overlaps(&ranges[i], rule->parents[i].pattern, &member))
            return false;
        has_pattern = true;
    }
    return has_pattern && (input->flags & (INPUT_DATED | INPUT_OPENED)) == INPUT_DATED;
}

static DateRange *list_date_ranges(const WindowQuery *query)
{
    const Rule *rule = query->rule;
    DateRange *ranges = g_new0(DateRange, rule->parent_count + 1);
    for (size_t i = 0; i < rule->parent_count; i++)
        if (parent_can_be_purged(&rule->parents[i]))
            ranges[i] = parent_get_date_range(rule, &rule->parents[i], query->binding);
    return ranges;
}

static bool has_excluded_input(const WindowQuery *query, const Version *version)
{
    size_t count = 0;
    g_autofree VersionInput *inputs = index_get_inputs(query->index, query->path, version, &count);
    g_autofree DateRange *ranges = list_date_ranges(query);
    for (size_t i = 0; i < count; i++)
        if (is_excluded(query->rule, ranges, &inputs[i]))
            return true;
    return false;
}

/* Returns a new array of Version. */
static GArray *list_displaced_versions(const WindowQuery *query)
{
    GArray *versions = g_array_new(false, false, sizeof(Version));
    g_autoptr(GBytes) record = index_get_metadata(query->index, TOPIC, query->path);
    size_t size = 0;
    const Digest *keys = record ? g_bytes_get_data(record, &size) : nullptr;
    Version version;
    for (size_t i = 0; i < size / sizeof(Digest); i++)
        if (index_find_version(query->index, query->path, keys[i], &version))
            g_array_append_val(versions, version);
    return versions;
}

/* Adds `replaced`, and drops the versions that the windows cover again. */
static void record_displaced_versions(const WindowQuery *query, const Version *replaced)
{
    g_autoptr(GArray) versions = list_displaced_versions(query);
    g_autoptr(GArray) keys = g_array_new(false, false, sizeof(Digest));
    for (guint i = 0; i < versions->len; i++) {
        const Version *version = &g_array_index(versions, Version, i);
        if (!digest_equal(version->key, replaced->key) &&
            (version->pattern_hash != query->rule->pattern_hash ||
             has_excluded_input(query, version)))
            g_array_append_val(keys, version->key);
    }
    if (has_excluded_input(query, replaced))
        g_array_append_val(keys, replaced->key);
    if (versions->len + keys->len > 0 && !index_has_failed_read(query->index))
        index_set_metadata(query->index, TOPIC, query->path, keys->len > 0 ? keys->data : nullptr,
                           keys->len * sizeof(Digest));
}

void update_displaced_versions(const Graph *graph, const Node *node)
{
    Version current;
    if (!node_is_buildable(node) || !node_get_current_version(graph, node, &current))
        return;
    Action action;
    action_init(&action, node, node_get_rule(graph, node));
    record_displaced_versions(
        &(WindowQuery){graph->index, action.path, action.rule, &action.binding}, &current);
}

static size_t count_missing_inputs(ResolveContext *context, const WindowQuery *query,
                                   const Version *version)
{
    size_t count = 0, missing_count = 0;
    g_autofree VersionInput *inputs = index_get_inputs(query->index, query->path, version, &count);
    g_autofree DateRange *ranges = list_date_ranges(query);
    for (size_t i = 0; i < count; i++)
        missing_count +=
            (inputs[i].flags & INPUT_DATED) && !is_excluded(query->rule, ranges, &inputs[i]) &&
            !resolve_dependency(context, graph_get_node(context->graph, inputs[i].path));
    return missing_count;
}

void restore_displaced_version(ResolveContext *context, const Rule *rule, const Binding *binding,
                               Version *current)
{
    const WindowQuery query = {context->graph->index, context->path, rule, binding};
    g_autoptr(GArray) versions = list_displaced_versions(&query);
    if (versions->len == 0)
        return;
    const Version *fullest = nullptr;
    size_t max_missing_count = count_missing_inputs(context, &query, current);
    for (guint i = versions->len; i > 0; i--) {
        const Version *version = &g_array_index(versions, Version, i - 1);
        if (!version->is_stored || version->pattern_hash != rule->pattern_hash ||
            has_excluded_input(&query, version))
            continue;
        const size_t missing_count = count_missing_inputs(context, &query, version);
        if (missing_count > max_missing_count) {
            fullest = version;
            max_missing_count = missing_count;
        }
    }
    if (!fullest || context->is_postponed)
        return;
    record_displaced_versions(&query, current);
    *current = *fullest;
    index_set_current_version(query.index, query.path, current);
}
