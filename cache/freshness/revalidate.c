#include "cache/freshness/revalidate.h"

#include "cache/freshness/action_key.h"
#include "cache/freshness/input_states.h"
#include "cache/freshness/version.h"

/* Accepts every remaining input as it is now, and keeps the record of the missing ones. Returns
 * whether anything differed. `inputs` already has the current parents. */
static bool merge_kept_inputs(const InputStates *states, GArray *inputs)
{
    bool has_changed = false;
    g_autoptr(GArray) missing = g_array_new(false, false, sizeof(VersionInput));
    for (const InputState *state = states->states; state < states->states + states->count;
         state++) {
        if (state->entry || state->is_withdrawn) {
            has_changed |= classify_input(state) != INPUT_UNCHANGED;
            continue;
        }
        VersionInput input = *state->recorded;
        if (state->exists && state->freshness == FRESHNESS_FRESH) {
            has_changed |= !input_has_recorded_content(state);
            input.digest = state->digest;
        }
        g_array_append_val(missing, input);
    }
    g_array_prepend_vals(inputs, missing->data, missing->len);
    return has_changed;
}

/* Returns the discovered input of `state` as it is now. */
static VersionInput accept_discovered_input(const InputState *state)
{
    VersionInput input = *state->recorded;
    input.digest = state->digest;
    if (state->exists && state->freshness == FRESHNESS_FRESH)
        return input;
    return (VersionInput){input.path, .flags = INPUT_OPENED, .kind = OBSERVED_STATUS};
}

/* Returns false unless only scripts and traced inputs differ, and sets `has_changed` if any does.
 */
static bool merge_inputs(const InputStates *states, GArray *inputs, bool *has_changed)
{
    for (const InputState *state = states->states; state < states->states + states->count;
         state++) {
        const uint8_t flags = state->recorded ? state->recorded->flags : 0;
        const bool is_script = state->entry ? state->entry->is_script : flags & INPUT_SCRIPT;
        const bool is_traced =
            !state->entry && (flags & (INPUT_OPENED | INPUT_DERIVED)) == INPUT_OPENED;
        if (classify_input(state) != INPUT_UNCHANGED && !is_script && !is_traced)
            return false;
        *has_changed |= classify_input(state) != INPUT_UNCHANGED;
        if (flags & INPUT_OPENED) {
            const VersionInput input =
                is_traced ? accept_discovered_input(state) : *state->recorded;
            g_array_append_val(inputs, input);
        }
    }
    return true;
}

/* The mtimes of the sources are known only from the version. */
static void copy_mtimes(const InputStates *states, GArray *inputs)
{
    g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < states->count && states->states[i].recorded; i++)
        g_hash_table_insert(by_path, (char *)states->recorded[i].path, &states->recorded[i]);
    for (guint i = 0; i < inputs->len; i++) {
        VersionInput *input = &g_array_index(inputs, VersionInput, i);
        const VersionInput *recorded = g_hash_table_lookup(by_path, input->path);
        input->mtime = recorded ? recorded->mtime : 0;
    }
}

bool revalidate_result(Resolver *resolver, const Node *node)
{
    const Graph *graph = resolver_get_graph(resolver);
    const Rule *rule = node_get_rule(graph, node);
    const bool is_kept = node->kind == NODE_KEPT;
    Version version;
    if (!node_get_current_version(graph, node, &version) || (is_kept && !version.is_stored))
        return false;
    g_auto(InputStates) states = input_states_load(resolver, node, &version);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(PATH_MAX);
    g_autoptr(GArray) inputs = node_list_inputs(graph, node, strings);
    /* An adopted stand-in, whose pattern hash is 0, belongs to no rule. */
    const bool has_rule = version.pattern_hash != 0;
    bool has_changed = version.command_hash != rule->command_hash ||
                       (has_rule && version.pattern_hash != rule->pattern_hash);
    if (is_kept)
        has_changed |= merge_kept_inputs(&states, inputs);
    if (!states.recorded || (!is_kept && !merge_inputs(&states, inputs, &has_changed)) ||
        !has_changed)
        return false;
    copy_mtimes(&states, inputs);
    version.command_hash = rule->command_hash;
    if (has_rule || !is_kept) {
        version.pattern_hash = rule->pattern_hash;
        version.rule_position = node_get_rule_position(graph, node, rule);
    }
    /* The key of the remaining parents would claim that a kept result was built from them alone. */
    if (!is_kept)
        version.key = compute_action_key(graph, node);
    char path[PATH_MAX];
    index_update_version(graph->index, node_get_path(node, path), &version,
                         (const VersionInput *)inputs->data, inputs->len);
    index_set_current_version(graph->index, path, &version);
    return true;
}
