/* `derivefs compress`: compresses the sources in compress.dat whose descendants are all fresh. */
#include "cache/command/compress_replace.h"
#include "cache/command/private.h"

#include <errno.h>

static constexpr guint BATCH_SIZE = 64;

typedef struct {
    CommandOperation command;
    GArray *replacements; /* CompressedReplacement */
    Compression format;
    size_t compressed_count, needed_count, unsettled_count;
} CompressCommand;

static CompressedReplacement *get_replacement(const CompressCommand *compress, size_t index)
{
    return &g_array_index(compress->replacements, CompressedReplacement, index);
}

static void replacement_clear(void *data)
{
    CompressedReplacement *replacement = data;
    g_free(replacement->path);
    g_clear_error(&replacement->error);
}

static void compress_source(void *data, size_t index)
{
    const CompressCommand *compress = data;
    compressed_replacement_write(get_replacement(compress, compress->command.batch_start + index));
}

/* Completes the current batch, and starts the next. */
static void advance_batch(void *data)
{
    CompressCommand *compress = data;
    CommandOperation *command = data;
    Graph *graph = runtime_get_graph(command->runtime);
    for (guint i = command->batch_start; i < command->batch_end; i++) {
        CompressedReplacement *replacement = get_replacement(compress, i);
        /* A job would attribute the disappearance of its source to its own command. */
        compress->compressed_count += compressed_replacement_finish(
            replacement,
            job_table_is_input_in_use(runtime_get_jobs(command->runtime), replacement->path));
        tree_invalidate_file(graph->tree, &graph_get_node(graph, replacement->path)->file);
        if (replacement->error)
            command_print(command, replacement->error->code != EAGAIN, replacement->path,
                          "not compressed: %s", replacement->error->message);
    }
    if (command_next_batch(command, compress->replacements->len, BATCH_SIZE)) {
        operation_offload(data, command->batch_end - command->batch_start, compress_source,
                          advance_batch);
        return;
    }
    PRINT_INFO(command, nullptr, "compressed %zu source%s", compress->compressed_count,
               get_plural_suffix(compress->compressed_count));
    if (compress->needed_count > 0)
        PRINT_INFO(command, nullptr, "left %zu from which something has yet to be built",
                   compress->needed_count);
    if (compress->unsettled_count > 0)
        PRINT_INFO(command, nullptr, "left %zu that changed too recently to be known complete",
                   compress->unsettled_count);
    command_end(command, nullptr);
}

static void add_with_ancestors(Node *node, GHashTable *nodes)
{
    graph_traverse(node, &(TraversalOptions){is_input_dependency, .visited = nodes}, nullptr,
                   nullptr);
}

/* Adds the parents that a command must find uncompressed: scripts, the files in a directory, and
 * those that are growing or are to be claimed or removed. */
static void add_excluded_parents(const Rule *rule, const Node *node, GHashTable *excluded)
{
    const RuleOptions *options = &rule->options;
    FOR_EACH_PARENT (edge, node) {
        if (edge->node->file.is_directory)
            add_with_ancestors(edge->node, excluded);
        else if (rule->parents[edge->entry].is_unlisted || options->growing || options->claim ||
                 options->after != AFTER_NONE)
            g_hash_table_add(excluded, edge->node);
    }
}

static void add_unsettled_parents(const Graph *graph, const Node *node, GHashTable *unsettled)
{
    FOR_EACH_PARENT (edge, node)
        if (node_is_local_file(edge->node) &&
            tree_get_settle_time(graph->tree, &edge->node->file,
                                 &node_get_rule(graph, node)->options, UPLOAD_DISPOSAL_DELAY) != 0)
            g_hash_table_add(unsettled, edge->node);
}

static void add_source(CompressCommand *compress, const Node *source, GHashTable *needed,
                       GHashTable *unsettled)
{
    char path[PATH_MAX];
    if (source->kind != NODE_SOURCE || node_is_remote(source) || source->file.compression ||
        source->file.is_symlink ||
        !ruleset_is_compressed(runtime_get_rules(compress->command.runtime),
                               node_get_path(source, path)))
        return;
    if (!node_is_fresh(source) || g_hash_table_contains(needed, source))
        compress->needed_count++;
    else if (g_hash_table_contains(unsettled, source))
        compress->unsettled_count++;
    else
        g_array_append_vals(compress->replacements,
                            &(CompressedReplacement){g_strdup(path), compress->format,
                                                     .digest = source->file.digest},
                            1);
}

static void select_sources(void *data)
{
    CompressCommand *compress = data;
    const Graph *graph = runtime_get_graph(compress->command.runtime);
    const GPtrArray *objects = goal_set_get_goals(compress->command.operation.goal_set);
    g_autoptr(GHashTable) needed = pointer_set_new();
    g_autoptr(GHashTable) excluded = pointer_set_new();
    g_autoptr(GHashTable) unsettled = pointer_set_new();
    for (guint i = 0; i < objects->len; i++) {
        Node *object = objects->pdata[i];
        if (!node_is_fresh(object))
            add_with_ancestors(object, needed);
        if (node_is_buildable(object) || object->kind == NODE_KEPT)
            add_excluded_parents(node_get_rule(graph, object), object, excluded);
        add_unsettled_parents(graph, object, unsettled);
    }
    for (guint i = 0; i < objects->len; i++)
        FOR_EACH_PARENT (edge, (const Node *)objects->pdata[i])
            if (g_hash_table_add(excluded, edge->node))
                add_source(compress, edge->node, needed, unsettled);
    advance_batch(compress);
}

static void start_compress(void *data)
{
    CommandOperation *command = data;
    if (runtime_get_rules(command->runtime)->compressed_count == 0) {
        PRINT_ERROR(command, nullptr, "no sources are named in compress.dat beside the rule file");
        command_end(command, nullptr);
        return;
    }
    g_autoptr(SelectedNodes) selected = command_select_nodes(command);
    if (!selected)
        return;
    GPtrArray *paths = string_array_new();
    char path[PATH_MAX];
    for (guint i = 0; i < selected->nodes->len; i++)
        if (node_is_buildable(selected->nodes->pdata[i]) ||
            ((Node *)selected->nodes->pdata[i])->kind == NODE_KEPT)
            g_ptr_array_add(paths, g_strdup(node_get_path(selected->nodes->pdata[i], path)));
    command_await_paths(command, paths, REQUIRE_FRESHNESS, select_sources);
}

static void clear_compress(void *data)
{
    const CompressCommand *compress = data;
    for (guint i = compress->command.batch_start; i < compress->command.batch_end; i++)
        compressed_replacement_finish(get_replacement(compress, i), true);
    g_array_unref(compress->replacements);
}

void command_start_compress(CommandQueue *queue, Compression format,
                            const CommandObserver *observer)
{
    static const CommandType TYPE = {start_compress, clear_compress};
    CompressCommand *compress = g_new0(CompressCommand, 1);
    compress->format = format == COMPRESSION_NONE ? COMPRESSION_GZIP : format;
    compress->replacements = g_array_new(false, false, sizeof(CompressedReplacement));
    g_array_set_clear_func(compress->replacements, replacement_clear);
    command_enqueue(queue, &compress->command, &TYPE, nullptr, observer);
}
