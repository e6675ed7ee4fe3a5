/* Resolves an object whose stored version has inputs that no longer exist. See docs/purges.md. */
#include "cache/base/collections.h"
#include "cache/graph/probe.h"
#include "cache/resolve/binding_key.h"
#include "cache/resolve/resolver_private.h"
#include "cache/resolve/retention.h"
#include "cache/resolve/source_age.h"

#include <fcntl.h>

/* The recorded inputs of one parent entry that still exist. */
typedef struct {
    DateRange dates;
    OldestSources present;
    OldestSources untouched; /* those whose ctime shows that they have not been restored since */
} EntrySources;

typedef struct {
    ResolveContext *context;
    const Rule *rule;
    const Binding *binding;
    const Version *version;
    const VersionInput *inputs;
    size_t input_count;
    EntrySources *entries; /* by parent index, then one for the discovered inputs */
    bool has_ages;
    GPtrArray *purged; /* VersionInput */
} PurgeAnalysis;

bool may_have_purged_parents(const ResolveContext *context, const Rule *rule)
{
    if (context->error_message || rule->options.only_when_missing)
        return false;
    for (guint i = 0; i < context->dependencies->len; i++) {
        const Dependency *edge = &g_array_index(context->dependencies, Dependency, i);
        if (edge->role == DEPENDENCY_PARENT && rule->parents[edge->entry].gathers &&
            parent_can_be_purged(&rule->parents[edge->entry]))
            return true;
        if (edge->role == DEPENDENCY_PARENT && edge->node->file.is_directory)
            return true;
    }
    return context->is_partial || context->node->may_lack_discovered;
}

/* A nested input matches by its directory, which is then left in `path`. */
static bool match_input(const Parent *parent, const VersionInput *input, char path[PATH_MAX],
                        Binding *member)
{
    size_t length = g_strlcpy(path, input->path, PATH_MAX);
    while (!pattern_match(parent->pattern, path, member)) {
        const size_t directory_length = get_dirname_length(path, length);
        if (!(input->flags & INPUT_NESTED) || directory_length == length)
            return false;
        path[length = directory_length] = '\0';
    }
    return true;
}

/* Returns the index of the entry that requests `input`, and sets `date`; or else -1. Sets
 * `has_pattern` if any entry's pattern matches. */
static int find_entry(const PurgeAnalysis *analysis, const VersionInput *input, Date *date,
                      bool *has_pattern)
{
    if (input->flags & INPUT_OPENED) {
        *has_pattern = true;
        return (input->flags & INPUT_DATED) &&
                       match_dated_source(analysis->context->graph->rules, input->path, date)
                   ? (int)analysis->rule->parent_count
                   : -1;
    }
    for (size_t i = 0; i < analysis->rule->parent_count; i++) {
        const Parent *parent = &analysis->rule->parents[i];
        char path[PATH_MAX];
        Binding member;
        if (!match_input(parent, input, path, &member))
            continue;
        *has_pattern = true;
        *date = member.date;
        if (parent_can_be_purged(parent) &&
            date_range_overlaps(&analysis->entries[i].dates, parent->pattern, &member))
            return (int)i;
    }
    return -1;
}

static void load_ages(PurgeAnalysis *analysis)
{
    Graph *graph = analysis->context->graph;
    const Time build_time = MAX(analysis->version->build_time, analysis->version->change_time);
    analysis->has_ages = true;
    for (size_t i = 0; i < analysis->input_count; i++) {
        const Node *node = graph_get_node(graph, analysis->inputs[i].path);
        SourceAge age;
        const int entry = find_entry(analysis, &analysis->inputs[i], &age.date, &(bool){});
        if (entry < 0 || !node_is_local_file(node) || node->file.is_directory)
            continue;
        char path[PATH_MAX];
        struct statx status;
        tree_get_disk_path(graph->tree, &node->file, path);
        if (!stat_uncached(AT_FDCWD, path, &status))
            continue;
        age.mtime = timestamp_to_microseconds(status.stx_mtime);
        oldest_sources_add(&analysis->entries[entry].present, age);
        if (timestamp_to_microseconds(status.stx_ctime) <= build_time)
            oldest_sources_add(&analysis->entries[entry].untouched, age);
    }
}

/* Returns whether LATEST has selected a later version in place of `input`. */
static bool is_superseded(const PurgeAnalysis *analysis, const VersionInput *input, int entry)
{
    const Parent *parent = &analysis->rule->parents[entry];
    const unsigned captures = pattern_get_capture_mask(parent->pattern);
    char input_path[PATH_MAX];
    char path[PATH_MAX];
    Binding member;
    if (!parent->latest || !match_input(parent, input, input_path, &member))
        return false;
    g_autofree char *input_key = binding_format_key(&member, true, captures);
    for (guint i = 0; i < analysis->context->dependencies->len; i++) {
        const Dependency *edge = &g_array_index(analysis->context->dependencies, Dependency, i);
        if (edge->role != DEPENDENCY_PARENT || edge->entry != (uint32_t)entry ||
            strverscmp(node_get_path(edge->node, path), input_path) <= 0 ||
            !pattern_match(parent->pattern, path, &member))
            continue;
        g_autofree char *key = binding_format_key(&member, true, captures);
        if (g_str_equal(key, input_key))
            return true;
    }
    return false;
}

/* Returns whether a derived `input` is absent for lack of sources, and not by a rule edit. */
static bool has_lost_sources(ResolveContext *context, const Node *node, const VersionInput *input)
{
    Version current;
    if (node->is_member || node->is_dropped)
        return !node->is_dropped;
    return node->is_object && (!node_get_current_version(context->graph, node, &current) ||
                               resolve_inputs(context, input->path, &current) == INPUTS_LOST);
}

/* Returns whether an edit to the patterns has left fewer parents than the version has, as when a
 * partly purged directory is renamed. */
static bool has_fewer_parents(const PurgeAnalysis *analysis)
{
    const GArray *dependencies = analysis->context->dependencies;
    ptrdiff_t difference = 0;
    for (guint i = 0; i < dependencies->len; i++) {
        const Dependency *edge = &g_array_index(dependencies, Dependency, i);
        difference += edge->role == DEPENDENCY_PARENT &&
                      parent_can_be_purged(&analysis->rule->parents[edge->entry]);
    }
    for (size_t i = 0; i < analysis->input_count; i++)
        difference -= (analysis->inputs[i].flags & (INPUT_DATED | INPUT_NESTED | INPUT_OPENED)) ==
                      INPUT_DATED;
    return analysis->context->is_partial && difference < 0;
}

static bool is_purged(PurgeAnalysis *analysis, const VersionInput *input, const Node *node)
{
    ResolveContext *context = analysis->context;
    SourceAge age = {.mtime = input->mtime};
    bool has_pattern = false;
    const int entry = find_entry(analysis, input, &age.date, &has_pattern);
    if (entry < 0 ? has_pattern || !has_fewer_parents(analysis)
                  : !(input->flags & INPUT_OPENED) && is_superseded(analysis, input, entry))
        return false;
    if (input->flags & INPUT_DERIVED)
        return has_lost_sources(context, node, input);
    if (entry < 0 || input->mtime == 0)
        return true;
    if (!analysis->has_ages)
        load_ages(analysis);
    context->has_removed_inputs |= is_removal(age, &analysis->entries[entry].present);
    /* Files that are being restored in order would otherwise make the rest look removed. */
    return !is_removal(age, &analysis->entries[entry].untouched);
}

static void find_purged_inputs(PurgeAnalysis *analysis)
{
    ResolveContext *context = analysis->context;
    const Rule *rule = analysis->rule;
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    for (size_t i = 0; i < analysis->input_count; i++) {
        Node *node = graph_get_node(context->graph, analysis->inputs[i].path);
        if ((analysis->inputs[i].flags & INPUT_DATED) &&
            !(node->is_resolved && node_exists(node)) && !resolve_dependency(context, node) &&
            !node->is_withdrawn)
            g_ptr_array_add(missing, (VersionInput *)&analysis->inputs[i]);
    }
    if (missing->len == 0 || context->is_postponed)
        return;
    g_autofree EntrySources *entries = analysis->entries =
        g_new0(EntrySources, rule->parent_count + 1);
    for (size_t i = 0; i < rule->parent_count; i++)
        if (parent_can_be_purged(&rule->parents[i]))
            entries[i].dates = parent_get_date_range(rule, &rule->parents[i], analysis->binding);
    for (guint i = 0; i < missing->len; i++) {
        const VersionInput *input = missing->pdata[i];
        if (is_purged(analysis, input, graph_get_node(context->graph, input->path)))
            g_ptr_array_add(analysis->purged, (VersionInput *)input);
    }
}

/* Matches the parents again, with the retained copies in place of the purged sources. */
static bool match_retained_parents(const PurgeAnalysis *analysis)
{
    ResolveContext *context = analysis->context;
    const Rule *rule = analysis->rule;
    g_autoptr(GHashTable) retained = string_set_new();
    for (guint i = 0; i < analysis->purged->len; i++) {
        const VersionInput *input = analysis->purged->pdata[i];
        if (find_retained_source(context->graph->index, context->path, input, nullptr))
            g_hash_table_insert(retained, g_strdup(input->path),
                                graph_get_retained_node(context->graph, input));
        else if (!context->node->is_forced)
            return false;
    }
    if (g_hash_table_size(retained) == 0)
        return false;
    for (size_t i = 0; i < rule->parent_count; i++) {
        if (!rule->parents[i].gathers)
            continue;
        for (guint j = 0; j < analysis->purged->len; j++)
            candidate_index_add_member(context->candidates, &rule->parents[i],
                                       ((VersionInput *)analysis->purged->pdata[j])->path);
    }
    discard_parents(context);
    context->retained = retained;
    const bool has_parents = match_parents(context, rule, analysis->binding);
    context->retained = nullptr;
    return has_parents;
}

/* A kept object needs no derived parent built, except to see whether a dated one has changed. */
static NodeKind keep_result(ResolveContext *context, const Rule *rule)
{
    if (context->error_message)
        discard_parents(context);
    for (guint i = 0; i < context->dependencies->len; i++) {
        Dependency *edge = &g_array_index(context->dependencies, Dependency, i);
        if (edge->role == DEPENDENCY_PARENT &&
            !parent_outdates(rule, &rule->parents[edge->entry]) && !node_is_local_file(edge->node))
            edge->role = DEPENDENCY_EXISTENCE;
    }
    return NODE_KEPT;
}

NodeKind resolve_stored_result(ResolveContext *context, const Rule *rule, const Binding *binding,
                               const Version *current, bool has_parents)
{
    g_autoptr(GPtrArray) purged = g_ptr_array_new();
    PurgeAnalysis analysis = {context, rule, binding, current, .purged = purged};
    g_autofree VersionInput *inputs =
        index_get_inputs(context->graph->index, context->path, current, &analysis.input_count);
    analysis.inputs = inputs;
    find_purged_inputs(&analysis);
    if (purged->len > 0 && match_retained_parents(&analysis))
        return NODE_BUILDABLE;
    if (has_parents)
        return purged->len == 0 || context->node->is_forced ? NODE_BUILDABLE
                                                            : keep_result(context, rule);
    if (!has_lost_inputs(context, current))
        return NODE_ABSENT;
    context->matches_all_entries = true;
    match_parents(context, rule, binding);
    context->matches_all_entries = false;
    return keep_result(context, rule);
}
