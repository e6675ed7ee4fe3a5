#include "cache/gc/eviction_policy.h"

#include "cache/freshness/only_copy.h"
#include "cache/freshness/siblings.h"
#include "cache/store/manifest_table.h"

struct EvictionPolicy {
    Runtime *runtime;
    Index *index;
    EvictionTier max_tier;
    Time grace_period;
    PurgedTypes *purged_types;
    /* By the sources that they assume to remain. */
    RecoverabilityCache *with_all_sources, *with_unpurged_types, *without_sources;
};

static bool is_of_purged_type(const char *source_path, void *types)
{
    return purged_types_match(types, source_path);
}

static bool match_any_source(const char *, void *)
{
    return true;
}

static RecoverabilityCache *create_cache(Runtime *runtime, SourceFilter *is_excluded, void *data)
{
    RecoverabilityCache *cache =
        recoverability_cache_new(runtime_get_store(runtime), runtime_get_remote(runtime));
    recoverability_cache_exclude_sources(cache, is_excluded, data);
    return cache;
}

EvictionPolicy *eviction_policy_new(Runtime *runtime, EvictionTier max_tier, Time grace_period)
{
    PurgedTypes *purged_types = purged_types_load(runtime_get_graph(runtime));
    EvictionPolicy *policy = g_new(EvictionPolicy, 1);
    *policy = (EvictionPolicy){
        .runtime = runtime,
        .index = store_get_index(runtime_get_store(runtime)),
        .max_tier = max_tier,
        .grace_period = grace_period,
        .purged_types = purged_types,
        .with_all_sources = create_cache(runtime, nullptr, nullptr),
        .with_unpurged_types = create_cache(runtime, is_of_purged_type, purged_types),
        .without_sources = create_cache(runtime, match_any_source, nullptr),
    };
    return policy;
}

void eviction_policy_free(EvictionPolicy *policy)
{
    recoverability_cache_free(policy->with_all_sources);
    recoverability_cache_free(policy->with_unpurged_types);
    recoverability_cache_free(policy->without_sources);
    purged_types_free(policy->purged_types);
    g_free(policy);
}

static bool is_recoverable(const EvictionPolicy *policy, RecoverabilityCache *cache,
                           const VersionRecord *record)
{
    return get_recoverability(cache, runtime_get_resolver(policy->runtime), record) == RECOVERABLE;
}

bool eviction_policy_is_only_copy(EvictionPolicy *policy, const VersionRecord *record)
{
    return !is_recoverable(policy, policy->with_all_sources, record);
}

/* An imported copy is never current: the next one supersedes it. */
Time get_superseded_time(const GArray *records, const VersionRecord *record)
{
    if (!(record->version.flags & VERSION_COPY))
        return record->superseded_time;
    Time next = 0;
    for (guint i = 0; i < records->len; i++) {
        const Version *other = &g_array_index(records, VersionRecord, i).version;
        if (!(other->flags & VERSION_RETAINED) && other->build_time > record->version.build_time &&
            (next == 0 || other->build_time < next))
            next = other->build_time;
    }
    return next;
}

static bool is_superseded(const EvictionPolicy *policy, const VersionRecord *record)
{
    if (!(record->version.flags & VERSION_COPY))
        return record->superseded_time != 0;
    g_autoptr(GArray) records = index_list_versions(policy->index, record->path);
    return get_superseded_time(records, record) != 0;
}

/* Returns whether its rule promises the stored result, or needs it to dispose of the source. */
static bool is_pinned(const Graph *graph, const Node *node, const VersionRecord *record)
{
    if (!node->is_object || (record->version.flags & VERSION_COPY))
        return false;
    const RuleOptions *options = &node_get_rule(graph, node)->options;
    return options->keep ||
           (record->superseded_time == 0 &&
            (options->only_when_missing || options->serve_stale || options->after != AFTER_NONE));
}

static EvictionTier get_version_tier(EvictionPolicy *policy, const Node *node,
                                     const VersionRecord *record)
{
    if (!record->version.is_stored || is_pinned(runtime_get_graph(policy->runtime), node, record))
        return TIER_PROTECTED;
    if (is_superseded(policy, record))
        return eviction_policy_is_only_copy(policy, record) ? TIER_PROTECTED : TIER_REDUNDANT;
    if (is_recoverable(policy, policy->without_sources, record))
        return TIER_REDUNDANT;
    return policy->max_tier >= TIER_NEEDS_SOURCES &&
                   is_recoverable(policy, policy->with_unpurged_types, record)
               ? TIER_NEEDS_SOURCES
               : TIER_PROTECTED;
}

/* Evicting the input of a running or waiting job would only cause it to be built again. */
static bool is_in_use(const EvictionPolicy *policy, const Node *node, const VersionRecord *record)
{
    return node_has_build_task(node) || node_has_child_build_task(node) ||
           job_table_is_input_in_use(runtime_get_jobs(policy->runtime), record->path) ||
           ABS(runtime_get_time(policy->runtime) - record->last_read_time) < policy->grace_period;
}

static void merge_version(EvictionPolicy *policy, const VersionRecord *record,
                          EvictionCandidate *candidate)
{
    const Node *node = resolve_path(runtime_get_resolver(policy->runtime), record->path);
    const EvictionTier tier = get_version_tier(policy, node, record);
    candidate->tier = MAX(candidate->tier, tier);
    candidate->is_in_use = candidate->is_in_use || is_in_use(policy, node, record);
    candidate->run_read_time = MAX(candidate->run_read_time, record->last_read_time);
}

/* Evicting one output of a run makes the others unusable, so they are classified together. */
static void merge_siblings(EvictionPolicy *policy, const VersionRecord *record,
                           EvictionCandidate *candidate)
{
    Resolver *resolver = runtime_get_resolver(policy->runtime);
    g_autoptr(GPtrArray) nodes = list_siblings(resolver, resolve_path(resolver, record->path));
    for (guint i = 0; nodes && i < nodes->len; i++) {
        char path[PATH_MAX];
        g_autoptr(GArray) siblings =
            index_list_versions(policy->index, node_get_path(nodes->pdata[i], path));
        for (guint j = 0; j < siblings->len; j++) {
            const VersionRecord *sibling = &g_array_index(siblings, VersionRecord, j);
            if (sibling->version.is_stored &&
                digest_equal(sibling->version.key, record->version.key) &&
                sibling->version.build_time == record->version.build_time)
                merge_version(policy, sibling, candidate);
        }
    }
}

EvictionCandidate eviction_policy_classify(EvictionPolicy *policy, BlobRecord blob)
{
    EvictionCandidate candidate = {.blob = blob, .tier = TIER_REDUNDANT};
    g_autoptr(GArray) records = index_is_manifest_entry(policy->index, blob.digest)
                                    ? nullptr
                                    : index_list_blob_versions(policy->index, blob.digest);
    if (!records || records->len == 0)
        return (EvictionCandidate){.blob = blob, .tier = TIER_PROTECTED};
    for (guint i = 0; i < records->len && candidate.tier != TIER_PROTECTED; i++) {
        const VersionRecord *record = &g_array_index(records, VersionRecord, i);
        candidate.run_key = record->version.key;
        merge_version(policy, record, &candidate);
        merge_siblings(policy, record, &candidate);
    }
    return candidate;
}
