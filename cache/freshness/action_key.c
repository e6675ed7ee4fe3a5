#include "cache/freshness/action_key.h"

#include "cache/resolve/directory_alias.h"
#include "cache/tracer/path_class.h"

/* Reused, because a key is computed for every object. Only the loop's thread uses it. */
static GString *reset_buffer(void)
{
    static GString *buffer;
    return buffer ? g_string_truncate(buffer, 0) : (buffer = g_string_new(nullptr));
}

static void append_bytes(GString *buffer, const void *bytes, size_t size)
{
    g_string_append_len(buffer, bytes, (gssize)size);
}

static void append_string(GString *buffer, const char *text)
{
    append_bytes(buffer, text, strlen(text) + 1);
}

static void append_file(GString *buffer, const Node *node)
{
    char path[PATH_MAX];
    append_bytes(buffer, path, file_get_path(&node->file, path) + 1);
    append_bytes(buffer, &node->file.digest, sizeof node->file.digest);
}

/* A marker file is always empty, so its build time stands for its content. */
static void append_marker_time(GString *buffer, const Graph *graph, const Node *parent)
{
    Version version;
    if (parent->is_object && !node_is_real_file(parent) &&
        node_get_rule(graph, parent)->empty_is_marker &&
        node_get_current_version(graph, parent, &version) &&
        (version.blob.size == 0 || version.blob.has_empty_object))
        append_bytes(buffer, &version.build_time, sizeof version.build_time);
}

static void append_action(GString *buffer, const Action *action)
{
    const Rule *rule = action->rule;
    const Binding *binding = &action->binding;
    char path[PATH_MAX];
    append_bytes(buffer, &rule->command_hash, sizeof rule->command_hash);
    append_bytes(buffer, &binding->date, sizeof binding->date);
    for (size_t i = 0; i < rule->object_count; i++)
        append_string(buffer,
                      rule->object_count == 1 ? action->path : action_get_output(action, i, path));
    for (unsigned i = 0; i < MAX_CAPTURES; i++) {
        if (binding->capture[i].text) {
            append_bytes(buffer, binding->capture[i].text, binding->capture[i].length);
            append_string(buffer, "");
        }
    }
}

static void append_parents(GString *buffer, const Graph *graph, const Node *node)
{
    const Rule *rule = node_get_rule(graph, node);
    FOR_EACH_PARENT (edge, node) {
        append_bytes(buffer, &rule->parents[edge->entry].entry_index, sizeof(unsigned));
        append_file(buffer, edge->node);
        append_marker_time(buffer, graph, edge->node);
    }
}

Digest compute_action_key(const Graph *graph, const Node *node)
{
    GString *buffer = reset_buffer();
    Action action;
    action_init(&action, node, node_get_rule(graph, node));
    append_action(buffer, &action);
    append_parents(buffer, graph, node);
    return digest_bytes(buffer->str, buffer->len);
}

GBytes *serialize_parents(const Graph *graph, const Node *node)
{
    GString *buffer = g_string_new(nullptr);
    append_parents(buffer, graph, node);
    return g_string_free_to_bytes(buffer);
}

Digest compute_key_with_parents(const Node *node, const Rule *rule, GBytes *parents)
{
    GString *buffer = reset_buffer();
    Action action;
    action_init(&action, node, rule);
    append_action(buffer, &action);
    append_bytes(buffer, g_bytes_get_data(parents, nullptr), g_bytes_get_size(parents));
    return digest_bytes(buffer->str, buffer->len);
}

static Digest hash_entries(const Node *directory, bool includes_ignored)
{
    GString *buffer = reset_buffer();
    FOR_EACH_PARENT (edge, directory)
        if (includes_ignored || !is_ignored_name(edge->node->file.name))
            append_file(buffer, edge->node);
    return digest_bytes(buffer->str, buffer->len);
}

Digest compute_directory_digest(const Graph *graph, const Node *node)
{
    const Digest filtered = hash_entries(node, false);
    const bool is_pending = is_directory_alias_pending(graph, node);
    return is_pending ? record_directory_alias(graph, node, filtered, hash_entries(node, true))
                      : apply_directory_alias(graph, node, filtered);
}

Digest get_import_key(const Node *node)
{
    return node_is_remote(node) ? (Digest){.low = node->file.stamp} : node->file.digest;
}
