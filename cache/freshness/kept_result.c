#include "cache/freshness/kept_result.h"

#include "cache/freshness/freshness.h"
#include "cache/freshness/version.h"
#include "cache/store/index_query.h"

#include <fcntl.h>

/* Beyond this many derived parents in a chain, a change counts as a change to a source. */
static constexpr unsigned MAX_TRACE_DEPTH = 32;

/* Returns whether the content of `input` differs because of a dated source, as opposed to a rule, a
 * script or an undated parent further up. */
static bool has_changed_source(Resolver *resolver, const InputState *input, unsigned depth)
{
    const Graph *graph = resolver_get_graph(resolver);
    Version version;
    if (!(input->recorded->flags & INPUT_DERIVED) || node_is_real_file(input->node) ||
        depth == MAX_TRACE_DEPTH || !find_input_version(graph->index, input->recorded, &version))
        return true;
    g_auto(InputStates) inputs = input_states_load(resolver, input->node, &version);
    for (const InputState *state = inputs.states; state < inputs.states + inputs.count; state++) {
        const InputChange change = classify_input(state);
        const bool is_dated =
            state->entry ? parent_outdates(node_get_rule(graph, input->node), state->entry)
                         : (state->recorded->flags & INPUT_DATED) && input->node->kind != NODE_KEPT;
        if (is_dated && change != INPUT_UNCHANGED &&
            (change != INPUT_CHANGED || has_changed_source(resolver, state, depth + 1)))
            return true;
    }
    return false;
}

/* After an edit to the patterns, a new parent may be due to the edit. It has arrived only if it is
 * newer than `version`, and its entry already supplied an input. */
static bool has_arrived(const Graph *graph, const InputStates *inputs, const InputState *input,
                        const Version *version)
{
    char path[PATH_MAX];
    struct statx status;
    Binding binding;
    tree_get_disk_path(graph->tree, &input->node->file, path);
    if (!node_is_local_file(input->node) || !stat_uncached(AT_FDCWD, path, &status) ||
        timestamp_to_microseconds(status.stx_ctime) <= version->build_time)
        return false;
    for (size_t i = 0; i < inputs->count && inputs->states[i].recorded; i++)
        if (pattern_match(input->entry->pattern, inputs->states[i].recorded->path, &binding))
            return true;
    return false;
}

InputDiff find_unapplied_source(Resolver *resolver, const Node *node, const Version *version)
{
    const Graph *graph = resolver_get_graph(resolver);
    const Rule *rule = node_get_rule(graph, node);
    g_auto(InputStates) inputs = input_states_load(resolver, node, version);
    for (const InputState *input = inputs.states; input < inputs.states + inputs.count; input++) {
        const InputChange change = classify_input(input);
        if (input->is_withdrawn && (input->recorded->flags & INPUT_DATED))
            return (InputDiff){change, input->node};
        if (change == INPUT_CHANGED && !input->entry && input->exists &&
            input->freshness == FRESHNESS_FRESH && (input->recorded->flags & INPUT_DATED))
            return (InputDiff){change, input->node};
        if (change == INPUT_UNCHANGED || !input->entry || !parent_outdates(rule, input->entry))
            continue;
        if (change == INPUT_CHANGED ? has_changed_source(resolver, input, 0)
                                    : version->pattern_hash == rule->pattern_hash ||
                                          has_arrived(graph, &inputs, input, version))
            return (InputDiff){change, input->node};
    }
    return (InputDiff){};
}

/* Whether such a file has been hashed depends on other requests, so it must decide nothing. */
static bool is_former_source(const InputState *input)
{
    return !input->entry &&
           !(input->recorded->flags & (INPUT_DERIVED | INPUT_SCRIPT | INPUT_OPENED));
}

/* Returns the first script or undated parent that differs from `version`. */
static InputDiff diff_definitions(const Rule *rule, const InputStates *inputs)
{
    for (const InputState *input = inputs->states; input < inputs->states + inputs->count;
         input++) {
        if (!input->recorded && !parent_outdates(rule, input->entry))
            return (InputDiff){INPUT_ADDED, input->node};
        if (input->recorded && input->exists && input->freshness != FRESHNESS_UNKNOWN &&
            !is_former_source(input) && !input->is_container && !input_has_recorded_content(input))
            return (InputDiff){INPUT_CHANGED, input->node};
    }
    return (InputDiff){};
}

/* Returns whether `candidate` has each missing input of `current`, and sources with its content. */
static bool has_missing_inputs(const InputStates *candidate, const InputStates *current)
{
    g_autoptr(GHashTable) recorded = g_hash_table_new(nullptr, nullptr);
    for (size_t i = 0; i < candidate->count; i++)
        g_hash_table_insert(recorded, candidate->states[i].node,
                            (VersionInput *)candidate->states[i].recorded);
    for (const InputState *input = current->states; input < current->states + current->count;
         input++) {
        if (input->exists || ((input->recorded->flags & (INPUT_SCRIPT | INPUT_OPENED)) &&
                              (input->recorded->flags & (INPUT_OPENED | INPUT_DATED)) !=
                                  (INPUT_OPENED | INPUT_DATED)))
            continue;
        const VersionInput *match = g_hash_table_lookup(recorded, input->node);
        if (!match || (!(match->flags & INPUT_DERIVED) &&
                       !digest_equal(match->digest, input->recorded->digest)))
            return false;
    }
    return true;
}

static bool matches_rule(const Rule *rule, const Version *version, const InputStates *inputs)
{
    return version->command_hash == rule->command_hash &&
           diff_definitions(rule, inputs).change == INPUT_UNCHANGED;
}

bool find_matching_version(Resolver *resolver, const Node *node, const Version *current,
                           Version *match)
{
    const Graph *graph = resolver_get_graph(resolver);
    const Rule *rule = node_get_rule(graph, node);
    g_auto(InputStates) current_inputs = input_states_load(resolver, node, current);
    if (current->is_stored && matches_rule(rule, current, &current_inputs))
        return false;
    char path[PATH_MAX];
    g_autoptr(GArray) records = index_list_versions(graph->index, node_get_path(node, path));
    bool is_found = false;
    for (guint i = 0; i < records->len; i++) {
        const Version *version = &g_array_index(records, VersionRecord, i).version;
        if (!version->is_stored || version->command_hash != rule->command_hash ||
            (version->flags & VERSION_INPUT_GREW) ||
            (is_found && version->build_time <= match->build_time))
            continue;
        g_auto(InputStates) inputs = input_states_load(resolver, node, version);
        if (matches_rule(rule, version, &inputs) && has_missing_inputs(&inputs, &current_inputs)) {
            *match = *version;
            is_found = true;
        }
    }
    return is_found;
}

/* Returns the first missing dated input that follows a remaining one. */
static const VersionInput *find_removed_input(const InputStates *inputs)
{
    bool has_remaining = false;
    for (const InputState *input = inputs->states; input < inputs->states + inputs->count;
         input++) {
        if (!input->recorded || !(input->recorded->flags & INPUT_DATED))
            continue;
        if (!input->exists && has_remaining)
            return input->recorded;
        has_remaining |= input->exists;
    }
    return nullptr;
}

char *describe_kept_changes(Resolver *resolver, const Node *node)
{
    const Graph *graph = resolver_get_graph(resolver);
    const Rule *rule = node_get_rule(graph, node);
    Version current;
    if (node->kind != NODE_KEPT || node_is_outdated(node) ||
        !node_get_current_version(graph, node, &current))
        return nullptr;
    if (current.command_hash != rule->command_hash)
        return format_stale_reason(STALE_COMMAND_CHANGED, nullptr);
    g_auto(InputStates) inputs = input_states_load(resolver, node, &current);
    const InputDiff diff = diff_definitions(rule, &inputs);
    char path[PATH_MAX];
    if (diff.node)
        return format_stale_reason(diff.change == INPUT_ADDED ? STALE_INPUT_ADDED
                                                              : STALE_INPUT_CHANGED,
                                   node_get_path(diff.node, path));
    const VersionInput *removed = node->has_removed_inputs ? find_removed_input(&inputs) : nullptr;
    if (removed)
        return g_strconcat(removed->path, " has been removed", nullptr);
    return current.pattern_hash != 0 && current.pattern_hash != rule->pattern_hash
               ? g_strdup("its rule has changed")
               : nullptr;
}
