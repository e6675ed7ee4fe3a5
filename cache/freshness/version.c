#include "cache/freshness/version.h"

#include "cache/freshness/action_key.h"
#include "cache/store/index_query.h"

bool node_get_fresh_version(const Graph *graph, const Node *node, Version *version)
{
    char path[PATH_MAX];
    const bool is_found = node_is_real_file(node)
                              ? index_find_version(graph->index, node_get_path(node, path),
                                                   get_import_key(node), version)
                              : node_get_current_version(graph, node, version);
    return is_found && digest_equal(version->blob.digest, node->file.digest);
}

Version node_create_version(const Graph *graph, const Node *node, Digest key)
{
    const Rule *rule = node_get_rule(graph, node);
    return (Version){.key = key,
                     .pattern_hash = rule->pattern_hash,
                     .command_hash = rule->command_hash,
                     .rule_position = node_get_rule_position(graph, node, rule),
                     .is_stored = true};
}

static void append_nested_files(GArray *parents, const Node *directory, uint32_t entry)
{
    FOR_EACH_PARENT (edge, directory) {
        if (edge->node->file.is_directory)
            append_nested_files(parents, edge->node, entry);
        else
            g_array_append_vals(parents, &(Dependency){edge->node, entry, DEPENDENCY_PARENT}, 1);
    }
}

GArray *node_list_parents(const Graph *graph, const Node *node, bool with_nested,
                          guint *direct_count)
{
    GArray *parents = g_array_sized_new(false, false, sizeof(Dependency), node->dependency_count);
    FOR_EACH_PARENT (edge, node)
        g_array_append_vals(parents, edge, 1);
    if (direct_count)
        *direct_count = parents->len;
    FOR_EACH_PARENT (edge, node)
        if (with_nested && edge->node->file.is_directory &&
            parent_can_be_purged(&node_get_rule(graph, node)->parents[edge->entry]))
            append_nested_files(parents, edge->node, edge->entry);
    return parents;
}

GArray *node_list_inputs(const Graph *graph, const Node *node, GStringChunk *strings)
{
    guint direct_count = 0;
    g_autoptr(GArray) parents = node_list_parents(graph, node, true, &direct_count);
    GArray *inputs = g_array_sized_new(false, false, sizeof(VersionInput), parents->len);
    for (guint i = 0; i < parents->len; i++) {
        const Dependency *edge = &g_array_index(parents, Dependency, i);
        const Parent *parent = &node_get_rule(graph, node)->parents[edge->entry];
        const bool is_source = node_is_real_file(edge->node) || edge->node->kind == NODE_RETAINED;
        char path[PATH_MAX];
        const VersionInput input = {
            .path = g_string_chunk_insert(strings, node_get_path(edge->node, path)),
            .digest = edge->node->file.digest,
            .flags = (pattern_get_field_mask(parent->pattern) != 0 ? INPUT_DATED : 0) |
                     (is_source ? 0 : INPUT_DERIVED) | (parent->is_script ? INPUT_SCRIPT : 0) |
                     (i >= direct_count ? INPUT_NESTED : 0),
        };
        g_array_append_val(inputs, input);
    }
    return inputs;
}

void version_commit(Index *index, const char *path, Version *version, const GArray *inputs,
                    bool becomes_current)
{
    index_add_version(index, path, version, inputs ? (const VersionInput *)inputs->data : nullptr,
                      inputs ? inputs->len : 0);
    if (becomes_current)
        index_set_current_version(index, path, version);
}

bool find_input_version(Index *index, const VersionInput *input, Version *version)
{
    if (index_get_current_version(index, input->path, version) &&
        digest_equal(version->blob.digest, input->digest))
        return true;
    g_autoptr(GArray) records = index_list_versions(index, input->path);
    bool is_found = false;
    for (guint i = 0; i < records->len; i++) {
        const Version *candidate = &g_array_index(records, VersionRecord, i).version;
        if (digest_equal(candidate->blob.digest, input->digest) &&
            (!is_found || candidate->build_time > version->build_time)) {
            *version = *candidate;
            is_found = true;
        }
    }
    return is_found;
}
