/* What `status` reports as needing attention. */
#include "cache/base/collections.h"
#include "cache/freshness/only_copy.h"
#include "cache/query/object_state.h"
#include "cache/store/index_query.h"

static constexpr guint MAX_NAMED_FILES = 10;

typedef struct {
    const Runtime *runtime;
    GPtrArray *results;
    GHashTable *outages; /* the causes that have been seen */
    const GPtrArray *listing_errors;
} HealthScan;

static bool has_message_with_cause(const GPtrArray *messages, const char *cause)
{
    for (guint i = 0; i < messages->len; i++)
        if (g_str_has_suffix(messages->pdata[i], cause))
            return true;
    return false;
}

/* The files of an unavailable directory share one message. */
static void add_source_error(const HealthScan *scan, const Node *node)
{
    g_autofree char *message = describe_source_error(scan->runtime, node);
    if (!message)
        return;
    char *cause = tree_describe_outage(runtime_get_graph(scan->runtime)->tree, &node->file);
    if (!cause)
        g_ptr_array_add(scan->results, g_steal_pointer(&message));
    else if (g_hash_table_add(scan->outages, cause) &&
             !has_message_with_cause(scan->listing_errors, cause))
        g_ptr_array_add(scan->results, g_strdup(cause));
}

static void scan_file(SourceFile *file, void *data)
{
    const HealthScan *scan = data;
    Node *node = node_from_file(file);
    if (!node->is_resolved)
        return;
    add_source_error(scan, node);
    char path[PATH_MAX];
    g_autofree const char *changes =
        describe_kept_changes(runtime_get_resolver(scan->runtime), node);
    if (node_is_outdated(node)) {
        g_autofree char *reason = describe_object_state(scan->runtime, node, STATE_OUTDATED);
        g_ptr_array_add(scan->results,
                        g_strdup_printf("%s is outdated: %s",
                                        format_node_path(scan->runtime, node, path), reason));
    }
    if (changes)
        g_ptr_array_add(scan->results,
                        g_strdup_printf("%s is kept, but %s",
                                        format_node_path(scan->runtime, node, path), changes));
}

static void add_file_errors(const Runtime *runtime, GPtrArray *errors)
{
    g_autoptr(GPtrArray) messages = string_array_new();
    g_autoptr(GHashTable) outages = string_set_new();
    tree_for_each_file(runtime_get_graph(runtime)->tree, scan_file,
                       &(HealthScan){runtime, messages, outages, errors});
    g_ptr_array_sort(messages, compare_string_pointers);
    for (guint i = 0; i < MIN(messages->len, MAX_NAMED_FILES); i++)
        g_ptr_array_add(errors, g_strdup(messages->pdata[i]));
    if (messages->len > MAX_NAMED_FILES)
        g_ptr_array_add(errors,
                        g_strdup_printf("and %u more like these", messages->len - MAX_NAMED_FILES));
}

static void add_listing_errors(const Runtime *runtime, GPtrArray *errors)
{
    const RuleSet *rules = runtime_get_rules(runtime);
    for (size_t i = 0; i < rules->rule_count; i++) {
        for (size_t j = 0; j < rules->rules[i]->parent_count; j++) {
            const char *message = candidate_index_get_error(runtime_get_candidates(runtime),
                                                            &rules->rules[i]->parents[j]);
            if (message && !g_ptr_array_find_with_equal_func(errors, message, g_str_equal, nullptr))
                g_ptr_array_add(errors, g_strdup(message));
        }
    }
}

/* Returns whether `path` is no listed object, and is an only copy. Retained sources are omitted,
 * since the objects that need them are listed instead. */
static bool is_orphan(const Runtime *runtime, RecoverabilityCache *cache, const char *path)
{
    Index *index = store_get_index(runtime_get_store(runtime));
    Resolver *resolver = runtime_get_resolver(runtime);
    Binding binding;
    Version current;
    if (ruleset_find(runtime_get_rules(runtime), path, 0, &binding, nullptr) &&
        (index_get_current_version(index, path, &current) ||
         resolve_path(resolver, path)->is_listed))
        return false;
    g_autoptr(GArray) records = index_list_versions(index, path);
    for (guint i = 0; i < records->len; i++) {
        const VersionRecord *record = &g_array_index(records, VersionRecord, i);
        if (record->version.is_stored && !(record->version.flags & VERSION_RETAINED) &&
            get_recoverability(cache, resolver, record) != RECOVERABLE)
            return true;
    }
    return false;
}

static GPtrArray *list_orphans(const Runtime *runtime)
{
    Store *store = runtime_get_store(runtime);
    g_autoptr(GPtrArray) paths = index_list_paths(store_get_index(store), "", "", G_MAXINT);
    g_autoptr(RecoverabilityCache) cache =
        recoverability_cache_new(store, runtime_get_remote(runtime));
    GPtrArray *orphans = string_array_new();
    for (guint i = 0; i < paths->len; i++)
        if (is_orphan(runtime, cache, paths->pdata[i]))
            g_ptr_array_add(orphans, g_steal_pointer(&paths->pdata[i]));
    return orphans;
}

Health *query_health(Runtime *runtime)
{
    runtime_enter(runtime);
    const StoreUsage usage = store_get_usage(runtime_get_store(runtime));
    Health *health = g_new(Health, 1);
    *health = (Health){usage.blob_count,
                       usage.blob_bytes,
                       usage.free_bytes,
                       store_list_salvage(runtime_get_store(runtime)),
                       list_orphans(runtime),
                       string_array_new(),
                       .notes = query_untraced_rules(runtime)};
    runtime_list_errors(runtime, health->errors);
    add_listing_errors(runtime, health->errors);
    add_file_errors(runtime, health->errors);
    runtime_leave(runtime);
    return health;
}

void health_free(Health *health)
{
    g_ptr_array_unref(health->salvage);
    g_ptr_array_unref(health->orphans);
    g_ptr_array_unref(health->errors);
    g_ptr_array_unref(health->notes);
    g_free(health);
}
