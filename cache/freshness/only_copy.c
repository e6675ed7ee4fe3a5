#include "cache/freshness/only_copy.h"

#include "cache/base/collections.h"
#include "cache/freshness/version.h"
#include "cache/store/index_query.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct RecoverabilityCache {
    Index *index;
    BlobStore *blobs;
    Resolver *resolver;   /* for the current query */
    GHashTable *by_input; /* format_input_key -> Recoverability */
    bool has_server_errors;
    SourceFilter *is_excluded; /* may be nullptr */
    void *filter_data;
};

RecoverabilityCache *recoverability_cache_new(Store *store, RemoteClient *remote)
{
    g_autoptr(GPtrArray) errors = string_array_new();
    remote_append_errors(remote, errors);
    RecoverabilityCache *cache = g_new(RecoverabilityCache, 1);
    *cache = (RecoverabilityCache){store_get_index(store), store_get_blobs(store), nullptr,
                                   string_set_new(), .has_server_errors = errors->len > 0};
    return cache;
}

void recoverability_cache_free(RecoverabilityCache *cache)
{
    g_hash_table_unref(cache->by_input);
    g_free(cache);
}

void recoverability_cache_exclude_sources(RecoverabilityCache *cache, SourceFilter *is_excluded,
                                          void *data)
{
    cache->is_excluded = is_excluded;
    cache->filter_data = data;
}

static bool is_source_excluded(const RecoverabilityCache *cache, const char *path)
{
    return cache->is_excluded && cache->is_excluded(path, cache->filter_data);
}

/* Queries the disk too, because the file may be unwatched. */
static Recoverability check_real_file(const RecoverabilityCache *cache, Node *node)
{
    SourceTree *tree = resolver_get_graph(cache->resolver)->tree;
    tree_stat_file(tree, &node->file);
    if (!node->file.present)
        return ONLY_COPY_PARENT_GONE;
    if (node_is_remote(node))
        return cache->has_server_errors ? ONLY_COPY_PARENT_UNREADABLE : RECOVERABLE;
    char location[PATH_MAX];
    tree_get_disk_path(tree, &node->file, location);
    if (access(location, R_OK) != 0)
        return errno == ENOENT ? ONLY_COPY_PARENT_GONE : ONLY_COPY_PARENT_UNREADABLE;
    return node->file.unreadable ? ONLY_COPY_PARENT_UNREADABLE : RECOVERABLE;
}

static bool is_on_disk(const RecoverabilityCache *cache, const Version *version)
{
    char path[PATH_MAX];
    blob_get_path(cache->blobs, version->blob.digest, path);
    return version->is_stored && access(path, F_OK) == 0;
}

static bool has_parents(const VersionInput *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(inputs[i].flags & (INPUT_SCRIPT | INPUT_OPENED)))
            return true;
    return false;
}

/* A version whose inputs are being checked. */
typedef struct {
    const char *key; /* in `by_input`; nullptr for the queried version */
    VersionInput *inputs;
    size_t count, next;
} InputFrame;

/* A stored input is enough: it is either an only copy, and stays, or recoverable itself. An evicted
 * one depends on its own inputs, which are returned in `frame`. */
static Recoverability check_input(const RecoverabilityCache *cache, const VersionInput *input,
                                  InputFrame *frame)
{
    Node *node = resolve_path(cache->resolver, input->path);
    Version version;
    if (node->has_error)
        return ONLY_COPY_PARENT_UNREADABLE;
    if (!(input->flags & INPUT_DERIVED)) {
        const Recoverability result = check_real_file(cache, node);
        const bool is_derived_now = node_is_buildable(node) || node->kind == NODE_KEPT;
        return result != RECOVERABLE && is_derived_now &&
                       find_input_version(cache->index, input, &version) &&
                       is_on_disk(cache, &version)
                   ? RECOVERABLE
                   : result;
    }
    if (!node_exists(node) && !node->is_withdrawn)
        return ONLY_COPY_PARENT_GONE;
    char owner_path[PATH_MAX];
    if (node->kind == NODE_MEMBER &&
        index_get_current_version(cache->index, node_get_path(member_get_owner(node), owner_path),
                                  &version))
        return check_input(cache,
                           &(VersionInput){.path = owner_path,
                                           .digest = version.blob.digest,
                                           .flags = INPUT_DERIVED},
                           frame);
    if (!find_input_version(cache->index, input, &version) || is_on_disk(cache, &version))
        return RECOVERABLE;
    if ((version.flags & VERSION_CONSUMED) || (!node_is_buildable(node) && !node->is_withdrawn))
        return ONLY_COPY_ANCESTOR_LOST;
    frame->inputs = index_get_inputs(cache->index, input->path, &version, &frame->count);
    return frame->inputs && has_parents(frame->inputs, frame->count) ? RECOVERABLE
                                                                     : ONLY_COPY_ANCESTOR_LOST;
}

static Recoverability check_input_cached(RecoverabilityCache *cache, const VersionInput *input,
                                         GArray *stack)
{
    const bool is_helper = (input->flags & (INPUT_OPENED | INPUT_DATED)) == INPUT_OPENED;
    if (is_helper && input->kind != OBSERVED_CONTENT)
        return RECOVERABLE;
    if (!is_helper && !(input->flags & (INPUT_DERIVED | INPUT_SCRIPT)) &&
        is_source_excluded(cache, input->path))
        return ONLY_COPY_PARENT_GONE;
    g_autofree char *key = format_input_key(input);
    void *cached = nullptr;
    if (g_hash_table_lookup_extended(cache->by_input, key, nullptr, &cached))
        return GPOINTER_TO_INT(cached);
    InputFrame frame = {.key = key};
    const Recoverability result = check_input(cache, input, &frame);
    /* An evicted input counts as lost until its frame is complete, which also ends any cycle. */
    g_hash_table_insert(cache->by_input, g_steal_pointer(&key),
                        GINT_TO_POINTER(frame.inputs ? ONLY_COPY_ANCESTOR_LOST : result));
    if (frame.inputs)
        g_array_append_val(stack, frame);
    return result;
}

static void input_frame_clear(void *frame)
{
    g_free(((InputFrame *)frame)->inputs);
}

/* Iterative, because a type may depend on itself to any depth. Takes over `inputs`. */
static Recoverability check_inputs(RecoverabilityCache *cache, VersionInput *inputs, size_t count)
{
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(InputFrame));
    g_array_set_clear_func(stack, input_frame_clear);
    g_array_append_vals(stack, &(InputFrame){.inputs = inputs, .count = count}, 1);
    while (stack->len > 0) {
        InputFrame *frame = &g_array_index(stack, InputFrame, stack->len - 1);
        if (frame->next < frame->count) {
            const Recoverability result =
                check_input_cached(cache, &frame->inputs[frame->next++], stack);
            if (result != RECOVERABLE)
                return stack->len > 1 ? ONLY_COPY_ANCESTOR_LOST : result;
            continue;
        }
        if (frame->key)
            g_hash_table_insert(cache->by_input, g_strdup(frame->key),
                                GINT_TO_POINTER(RECOVERABLE));
        g_array_set_size(stack, stack->len - 1);
    }
    return RECOVERABLE;
}

/* A job that needs a real path deletes the file there, and relies on the stored copy. */
static Recoverability check_copied_file(const RecoverabilityCache *cache,
                                        const VersionRecord *record, Node *node)
{
    if (is_source_excluded(cache, record->path))
        return ONLY_COPY_PARENT_GONE;
    const Recoverability result = check_real_file(cache, node);
    if (result != RECOVERABLE || node_is_remote(node))
        return result;
    struct statx status;
    Digest digest = node->file.digest;
    return stat_uncached(AT_FDCWD, record->path, &status) &&
                   ((node->file.hashed && node->file.stamp == stamp_compute(&status)) ||
                    index_get_source_digest(cache->index, record->path, stamp_compute(&status),
                                            &digest)) &&
                   digest_equal(digest, record->version.blob.digest)
               ? RECOVERABLE
               : ONLY_COPY_REAL_FILE_CHANGED;
}

/* Without its version, nothing says whether a partial parent once had more parents. */
static bool has_untraceable_parent(const RecoverabilityCache *cache, const VersionInput *inputs,
                                   size_t count)
{
    Version version;
    for (const VersionInput *input = inputs; input < inputs + count; input++)
        if ((input->flags & INPUT_DERIVED) &&
            resolve_path(cache->resolver, input->path)->is_partial &&
            !find_input_version(cache->index, input, &version))
            return true;
    return false;
}

Recoverability get_recoverability(RecoverabilityCache *cache, Resolver *resolver,
                                  const VersionRecord *record)
{
    cache->resolver = resolver;
    Node *node = resolve_path(resolver, record->path);
    RecoverabilityFacts facts = {node, record->version.flags, record->superseded_time == 0,
                                 .is_remote = node_is_remote(node)};
    if (facts.flags & VERSION_COPY) {
        facts.inputs = check_copied_file(cache, record, node);
    } else if (node->is_object && !(facts.flags & (VERSION_CONSUMED | VERSION_RETAINED))) {
        size_t count = 0;
        VersionInput *inputs =
            index_get_inputs(cache->index, record->path, &record->version, &count);
        if (!inputs)
            return classify_recoverability(&facts);
        facts.has_input_record = true;
        facts.has_parents = has_parents(inputs, count);
        facts.has_untraceable_parent =
            facts.is_current && has_untraceable_parent(cache, inputs, count);
        facts.inputs = check_inputs(cache, inputs, count);
    }
    return classify_recoverability(&facts);
}

Recoverability find_only_copy(RecoverabilityCache *cache, Resolver *resolver, const char *path)
{
    g_autoptr(GArray) records = index_list_versions(cache->index, path);
    Recoverability result = RECOVERABLE;
    for (guint i = 0; i < records->len && result == RECOVERABLE; i++)
        if (g_array_index(records, VersionRecord, i).version.is_stored)
            result = get_recoverability(cache, resolver, &g_array_index(records, VersionRecord, i));
    return result;
}

bool may_be_only_copy(const Graph *graph, const Node *node)
{
    const Rule *rule = node_get_rule(graph, node);
    for (size_t i = 0; i < rule->parent_count; i++)
        if (rule->parents[i].gathers || rule->parents[i].has_unbounded_year)
            return true;
    FOR_EACH_PARENT (edge, node)
        if (edge->node->kind == NODE_RETAINED)
            return true;
    return !node_is_buildable(node) || node->is_partial || rule->parent_count == 0 ||
           rule->parents[0].is_script;
}
