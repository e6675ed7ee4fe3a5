/* `derivefs forget`: drops stored versions, including those of paths that no rule builds. */
#include "cache/command/private.h"
#include "cache/gc/purged_types.h"
#include "cache/resolve/retention.h"

static constexpr guint BATCH_SIZE = 64;

typedef struct {
    CommandOperation command;
    bool force;
    GPtrArray *paths; /* canonical, sorted; a refused one is replaced by nullptr */
    size_t dropped_count;
    RecoverabilityCache *cache;
} ForgetCommand;

static void drop_batch(void *data)
{
    ForgetCommand *forget = data;
    CommandOperation *command = data;
    Graph *graph = runtime_get_graph(command->runtime);
    if (!command_next_batch(command, forget->paths->len, BATCH_SIZE)) {
        job_context_clear_input_cache(job_table_get_context(runtime_get_jobs(command->runtime)));
        PRINT_INFO(command, nullptr, "forgot %zu version%s", forget->dropped_count,
                   get_plural_suffix(forget->dropped_count));
        command_end(command, nullptr);
        return;
    }
    g_autoptr(PurgedTypes) purged_types = purged_types_load(graph);
    for (guint i = command->batch_start; i < command->batch_end; i++) {
        const char *path = forget->paths->pdata[i];
        if (!path)
            continue;
        /* Its versions may be the only evidence of a purge. */
        purged_types_record(purged_types, runtime_get_resolver(command->runtime), path);
        g_autoptr(GArray) records = index_list_versions(command->index, path);
        for (guint j = 0; j < records->len; j++)
            index_delete_version(command->index, path,
                                 &g_array_index(records, VersionRecord, j).version);
        forget->dropped_count += records->len;
        remote_forget_download(runtime_get_remote(command->runtime), path);
        set_retained_sources(graph, path, nullptr);
        failure_table_remove(runtime_get_failures(command->runtime), path);
        graph_invalidate(graph, graph_get_node(graph, path));
    }
    operation_yield(data, drop_batch);
}

/* All paths are checked before any is dropped, since a version affects its children's result. */
static void check_batch(void *data)
{
    ForgetCommand *forget = data;
    CommandOperation *command = data;
    if (!command_next_batch(command, forget->paths->len, BATCH_SIZE)) {
        command->batch_end = 0;
        drop_batch(forget);
        return;
    }
    for (guint i = command->batch_start; i < command->batch_end; i++) {
        char **path = (char **)&forget->paths->pdata[i];
        const char *reason = describe_recoverability(
            find_only_copy(forget->cache, runtime_get_resolver(command->runtime), *path));
        if (!reason)
            continue;
        PRINT_ERROR(command, *path, "the store has the only copy, as %s; --force drops it", reason);
        g_clear_pointer(path, g_free);
    }
    operation_yield(data, check_batch);
}

/* Adds the stored paths at or beneath `mount_path` to `found`. Returns whether there are any. */
static bool add_stored_paths(const CommandOperation *command, const char *mount_path,
                             GHashTable *found)
{
    CanonicalPaths prefixes;
    path_map_to_canonical(runtime_get_path_map(command->runtime), mount_path, &prefixes);
    bool has_any = false;
    for (unsigned i = 0; i < prefixes.count; i++) {
        const char *prefix = prefixes.paths[i];
        g_autoptr(GPtrArray) paths = index_list_paths(command->index, prefix, "", G_MAXINT);
        for (guint j = 0; j < paths->len; j++) {
            const char *rest = (char *)paths->pdata[j] + strlen(prefix);
            if (*prefix && *rest && *rest != '/')
                continue;
            g_hash_table_add(found, g_strdup(paths->pdata[j]));
            has_any = true;
        }
    }
    return has_any;
}

static void append_path(void *path, void *, void *paths)
{
    g_ptr_array_add(paths, g_strdup(path));
}

static void start_forget(void *data)
{
    ForgetCommand *forget = data;
    const Selection *selection = &forget->command.selection;
    g_autoptr(SelectedNodes) selected = command_select_nodes(data);
    if (!selected)
        return;
    g_autoptr(GHashTable) found = string_set_new();
    char buffer[PATH_MAX];
    for (guint i = 0; i < selected->nodes->len; i++)
        g_hash_table_add(found, g_strdup(node_get_path(selected->nodes->pdata[i], buffer)));
    /* Without a rule, a path has neither a date nor a level. */
    const bool is_filtered = selection->has_period || selection->max_level != 0;
    for (char *const *path = selection->paths; path && *path; path++)
        if ((is_filtered || !add_stored_paths(data, *path, found)) &&
            g_ptr_array_find_with_equal_func(selected->unknown, *path, g_str_equal, nullptr))
            PRINT_ERROR(data, nullptr, "%s: no rule makes this, and it is not stored", *path);
    g_hash_table_foreach(found, append_path, forget->paths);
    g_ptr_array_sort(forget->paths, compare_string_pointers);
    forget->cache = command_create_cache(data);
    operation_yield(data, forget->force ? drop_batch : check_batch);
}

static void clear_forget(void *data)
{
    ForgetCommand *forget = data;
    g_ptr_array_unref(forget->paths);
    g_clear_pointer(&forget->cache, recoverability_cache_free);
}

void command_start_forget(CommandQueue *queue, const Selection *selection, bool force,
                          const CommandObserver *observer)
{
    static const CommandType TYPE = {start_forget, clear_forget};
    ForgetCommand *forget = g_new(ForgetCommand, 1);
    *forget = (ForgetCommand){.force = force, .paths = string_array_new()};
    command_enqueue(queue, &forget->command, &TYPE, selection, observer);
}
