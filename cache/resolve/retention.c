#include "cache/resolve/retention.h"

#include "cache/base/collections.h"
#include "cache/resolve/source_age.h"
#include "cache/store/index_query.h"

/* Object path -> the paths of its retained sources, each with its terminating NUL. */
static const char TOPIC[] = "retained";

static Digest get_retention_key(const char *path)
{
    g_autofree char *text = g_strconcat(TOPIC, "/", path, nullptr);
    return digest_bytes(text, strlen(text));
}

bool find_retained_source(Index *index, const char *path, const VersionInput *source, Blob *blob)
{
    Version copy;
    if (!index_find_version(index, source->path, get_retention_key(path), &copy) ||
        !copy.is_stored || !digest_equal(copy.blob.digest, source->digest))
        return false;
    if (blob)
        *blob = copy.blob;
    return true;
}

static bool has_later_source(Resolver *resolver, const Action *action, const Parent *parent)
{
    const DateRange dates = parent_get_date_range(action->rule, parent, &action->binding);
    const GArray *members =
        candidate_index_get_group(resolver_get_candidates(resolver), action->rule, parent,
                                  &action->binding, nullptr)
            ->members;
    for (guint i = members->len; i > 0; i--) {
        const GroupMember member = g_array_index(members, GroupMember, i - 1);
        if (compare_dates(&member.date, &dates.last) <= 0)
            break;
        if (node_is_real_file(resolve_node(resolver, member.node)))
            return true;
    }
    return false;
}

/* A gathering entry may gain files even when every date has one. */
bool should_retain_sources(Resolver *resolver, const Node *node, const Action *action,
                           const Parent *parent)
{
    return parent_can_retain(action->rule, parent) && (node->is_partial || parent->gathers) &&
           !has_later_source(resolver, action, parent);
}

/* Deletes the copies of `source` under `key`, except the one with `kept_digest`. */
static void delete_copies(Index *index, const char *source, Digest key, const Digest *kept_digest)
{
    g_autoptr(GArray) records = index_list_versions(index, source);
    for (guint i = 0; i < records->len; i++) {
        const Version *copy = &g_array_index(records, VersionRecord, i).version;
        if (digest_equal(copy->key, key) &&
            !(kept_digest && digest_equal(copy->blob.digest, *kept_digest)))
            index_delete_version(index, source, copy);
    }
}

void set_retained_sources(Graph *graph, const char *path, const Job *job)
{
    const Digest key = get_retention_key(path);
    g_autoptr(GBytes) previous = index_get_metadata(graph->index, TOPIC, path);
    g_autoptr(GString) paths = g_string_new(nullptr);
    g_autoptr(GHashTable) digests = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; job && i < job->parent_count; i++) {
        const JobParent *parent = &job->parents[i];
        if (!parent->is_retained ||
            !g_hash_table_insert(digests, (char *)parent->path, (Digest *)&parent->blob.digest))
            continue;
        g_string_append_len(paths, parent->path, (gssize)strlen(parent->path) + 1);
        const VersionInput source = {.path = parent->path, .digest = parent->blob.digest};
        if (!find_retained_source(graph->index, path, &source, nullptr))
            index_add_version(graph->index, parent->path,
                              &(Version){key, parent->blob,
                                         .build_time = loop_get_time(graph->loop),
                                         .flags = VERSION_RETAINED, .is_stored = true},
                              nullptr, 0);
    }
    size_t size = 0;
    const char *sources = previous ? g_bytes_get_data(previous, &size) : nullptr;
    for (size_t offset = 0; offset < size; offset += strlen(sources + offset) + 1)
        delete_copies(graph->index, sources + offset, key,
                      g_hash_table_lookup(digests, sources + offset));
    if (previous || paths->len > 0)
        index_set_metadata(graph->index, TOPIC, path, paths->len > 0 ? paths->str : nullptr,
                           paths->len);
}

static void add_object(const char *path, const void *, size_t, void *paths)
{
    g_ptr_array_add(paths, g_strdup(path));
}

GPtrArray *list_retaining_objects(Index *index)
{
    GPtrArray *paths = string_array_new();
    index_foreach_metadata(index, TOPIC, "", add_object, paths);
    return paths;
}

static bool needs_retained_sources(Resolver *resolver, const Node *node)
{
    /* Until it is forgotten, a result whose rule is gone may return with a rule edit. */
    char path[PATH_MAX];
    if (!node->is_object)
        return index_get_current_version(resolver_get_graph(resolver)->index,
                                         node_get_path(node, path), &(Version){});
    /* A stale object has yet to take in a source, and an absent one may return with a rule edit. */
    if (!node_is_fresh(node))
        return true;
    const Rule *rule = node_get_rule(resolver_get_graph(resolver), node);
    Action action;
    action_init(&action, node, rule);
    for (size_t i = 0; i < rule->parent_count; i++)
        if (should_retain_sources(resolver, node, &action, &rule->parents[i]))
            return true;
    return false;
}

void release_retained_sources(Resolver *resolver)
{
    Graph *graph = resolver_get_graph(resolver);
    g_autoptr(GPtrArray) paths = list_retaining_objects(graph->index);
    for (guint i = 0; i < paths->len; i++) {
        Node *node = resolve_path(resolver, paths->pdata[i]);
        if (needs_retained_sources(resolver, node) || index_has_failed_read(graph->index))
            continue;
        set_retained_sources(graph, paths->pdata[i], nullptr);
        graph_invalidate(graph, node);
    }
}
