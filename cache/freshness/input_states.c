#include "cache/freshness/input_states.h"

#include "cache/base/collections.h"
#include "cache/freshness/version.h"
#include "cache/graph/probe.h"

static InputState get_input_state(Node *node, const VersionInput *recorded, const Parent *entry)
{
    return (InputState){node,
                        recorded,
                        entry,
                        node->file.digest,
                        node->freshness,
                        .exists = node_exists(node),
                        .is_withdrawn = node->is_withdrawn};
}

/* Only a dated source counts as missing. For any other path, absence is a value like another. */
static InputState get_probed_state(Graph *graph, const VersionInput *recorded)
{
    const bool is_program = recorded->kind == OBSERVED_PROGRAM;
    Node *node = is_program ? graph_get_node(graph, recorded->path)
                            : graph_get_probe(graph, recorded->path, recorded->kind, 0);
    const Digest digest = is_program ? recorded->digest : node->file.digest;
    return (InputState){node, recorded, .digest = digest, .freshness = FRESHNESS_FRESH,
                        .exists = !(recorded->flags & INPUT_DATED) || !is_observed_absent(digest)};
}

static bool has_nested_inputs(const VersionInput *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (inputs[i].flags & INPUT_NESTED)
            return true;
    return false;
}

InputStates input_states_load(Resolver *resolver, const Node *node, const Version *version)
{
    Graph *graph = resolver_get_graph(resolver);
    const Parent *entries = node_get_rule(graph, node)->parents;
    char path[PATH_MAX];
    size_t count = 0;
    VersionInput *recorded =
        index_get_inputs(graph->index, node_get_path(node, path), version, &count);
    const bool with_nested = has_nested_inputs(recorded, count);
    g_autoptr(GArray) parents = node_list_parents(graph, node, with_nested, nullptr);
    g_autoptr(GHashTable) entry_by_node = pointer_set_new();
    const Dependency *first = (const Dependency *)parents->data;
    for (const Dependency *edge = first + parents->len; edge-- > first;)
        g_hash_table_insert(entry_by_node, edge->node, (Parent *)&entries[edge->entry]);

    InputState *states = g_new(InputState, count + parents->len + 1);
    for (size_t i = 0; i < count; i++) {
        if (recorded[i].kind != OBSERVED_CONTENT) {
            states[i] = get_probed_state(graph, &recorded[i]);
            continue;
        }
        Node *input = resolve_path(resolver, recorded[i].path);
        Node *retained =
            node_exists(input) ? nullptr : graph_find_retained_node(graph, &recorded[i]);
        if (retained && g_hash_table_contains(entry_by_node, retained))
            input = retained;
        states[i] = get_input_state(input, &recorded[i], g_hash_table_lookup(entry_by_node, input));
        states[i].is_container = with_nested && states[i].exists && input->file.is_directory &&
                                 (recorded[i].flags & INPUT_DATED);
    }
    for (size_t i = 0; i < count; i++)
        if (states[i].entry)
            g_hash_table_remove(entry_by_node, states[i].node);
    for (const Dependency *edge = first; edge < first + parents->len; edge++)
        if (g_hash_table_remove(entry_by_node, edge->node))
            states[count++] = get_input_state(edge->node, nullptr, &entries[edge->entry]);
    return (InputStates){recorded, states, count};
}

void input_states_clear(InputStates *inputs)
{
    g_free(inputs->states);
    g_free(inputs->recorded);
}

InputDiff node_diff_inputs(Resolver *resolver, const Node *node, const Version *version)
{
    g_auto(InputStates) inputs = input_states_load(resolver, node, version);
    return diff_inputs(inputs.states, inputs.count);
}
