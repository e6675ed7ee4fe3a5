#include "cache/gc/collector.h"

#include "cache/freshness/siblings.h"
#include "cache/gc/eviction_policy.h"
#include "cache/resolve/retention.h"

static constexpr unsigned PATHS_PER_STEP = 256;
static constexpr unsigned BLOBS_PER_STEP = 4096;
static constexpr uint64_t HEADROOM_DIVISOR = 10;
static constexpr uint64_t DISK_BLOCK_SIZE = 4096;
static constexpr Time SUPERSEDED_LIFETIME = SECOND * 7 * 24 * 60 * 60;
static constexpr Time STEP_DURATION = SECOND / 1000;
static constexpr Time POLICY_LIFETIME = SECOND;

/* Does a bounded amount of work, and may set the next phase. */
typedef void GcPhase(GcPass *pass);

struct GcPass {
    Runtime *runtime;
    Loop *loop;
    Store *store;
    Index *index;
    GcOptions options;
    GcResult result;
    GcPhase *phase; /* nullptr once the pass is complete */
    unsigned index_generation;
    EvictionPolicy *policy;
    Time policy_expiry, step_deadline; /* monotonic */
    char *last_path;                   /* of the scan over all paths */
    bool has_scanned_purges, has_new_purged_type;
    bool has_evicted_manifest; /* since the blobs were listed; those that it protected may go now */
    GArray *blobs;             /* BlobRecord */
    GArray *candidates;        /* EvictionCandidate */
    guint cursor;              /* into `blobs`, and then into `candidates` */
    Digest last_run_key;       /* of the last evicted blob */
    int64_t excess_bytes, missing_free_bytes;
};

static GcPhase drop_batch, list_batch, classify_batch, scan_purges_batch, evict_batch;

static bool exceeds_max_size(StoreUsage usage, uint64_t max_size)
{
    return max_size != 0 && usage.blob_bytes > max_size;
}

bool usage_exceeds_limits(StoreUsage usage, uint64_t max_size)
{
    return exceeds_max_size(usage, max_size) || usage.free_bytes < MIN_FREE_BYTES;
}

static uint64_t get_disk_size(const BlobRecord *blob)
{
    return (blob->size + DISK_BLOCK_SIZE - 1) / DISK_BLOCK_SIZE * DISK_BLOCK_SIZE;
}

static bool is_eviction_needed(const GcPass *pass)
{
    return pass->excess_bytes > 0 || pass->missing_free_bytes > 0;
}

/* Sets no free-space target if evicting `evictable_bytes` would not reach it. */
static void set_targets(GcPass *pass, StoreUsage usage, uint64_t evictable_bytes)
{
    const uint64_t max_size = pass->options.max_size;
    const bool with_headroom = pass->options.with_headroom;
    pass->excess_bytes = pass->missing_free_bytes = 0;
    if (exceeds_max_size(usage, max_size))
        pass->excess_bytes = (int64_t)(usage.blob_bytes - max_size +
                                       (with_headroom ? max_size / HEADROOM_DIVISOR : 0));
    if (usage.free_bytes >= MIN_FREE_BYTES || usage.free_bytes + evictable_bytes < MIN_FREE_BYTES)
        return;
    const uint64_t missing_bytes = MIN_FREE_BYTES - usage.free_bytes;
    const uint64_t headroom = with_headroom ? MIN_FREE_BYTES / HEADROOM_DIVISOR : 0;
    pass->missing_free_bytes =
        (int64_t)(missing_bytes + (missing_bytes + headroom <= evictable_bytes ? headroom : 0));
}

static void finish_pass(GcPass *pass)
{
    const StoreUsage usage = store_get_usage(pass->store);
    pass->result.exceeds_max_size = exceeds_max_size(usage, pass->options.max_size);
    pass->result.is_disk_low = usage.free_bytes < MIN_FREE_BYTES;
    pass->result.blob_bytes = usage.blob_bytes;
    pass->phase = nullptr;
}

static void begin_listing(GcPass *pass)
{
    const StoreUsage usage = store_get_usage(pass->store);
    set_targets(pass, usage, usage.blob_bytes + usage.blob_count * DISK_BLOCK_SIZE);
    if (is_eviction_needed(pass))
        pass->phase = list_batch;
    else
        finish_pass(pass);
}

static void release_retention(Runtime *runtime)
{
    runtime_enter(runtime);
    Resolver *resolver = runtime_get_resolver(runtime);
    g_autoptr(GPtrArray) paths = list_retaining_objects(runtime_get_graph(runtime)->index);
    for (guint i = 0; i < paths->len; i++)
        runtime_evaluate_node(runtime, resolve_path(resolver, paths->pdata[i]));
    release_retained_sources(resolver);
    runtime_leave(runtime);
}

GcPass *gc_pass_new(Runtime *runtime, const GcOptions *options)
{
    Store *store = runtime_get_store(runtime);
    GcPass *pass = g_new(GcPass, 1);
    *pass = (GcPass){runtime,
                     runtime_get_loop(runtime),
                     store,
                     store_get_index(store),
                     *options,
                     .result.horizon = options->horizon,
                     .phase = options->drops_superseded ? drop_batch : begin_listing,
                     .index_generation = runtime_get_index_generation(runtime),
                     .last_path = g_strdup(""),
                     .blobs = g_array_new(false, false, sizeof(BlobRecord)),
                     .candidates = g_array_new(false, false, sizeof(EvictionCandidate))};
    job_context_clear_input_cache(job_table_get_context(runtime_get_jobs(runtime)));
    release_retention(runtime);
    return pass;
}

void gc_pass_free(GcPass *pass)
{
    g_clear_pointer(&pass->policy, eviction_policy_free);
    g_array_unref(pass->blobs);
    g_array_unref(pass->candidates);
    g_free(pass->last_path);
    g_free(pass);
}

/* Returns an empty array at the end, after which the scan starts again. */
static GPtrArray *list_next_paths(GcPass *pass)
{
    GPtrArray *paths = index_list_paths(pass->index, "", pass->last_path, PATHS_PER_STEP);
    g_free(pass->last_path);
    pass->last_path = g_strdup(paths->len > 0 ? paths->pdata[paths->len - 1] : "");
    return paths;
}

static bool is_step_over(const GcPass *pass)
{
    return loop_get_monotonic_time(pass->loop) > pass->step_deadline;
}

static void drop_superseded(GcPass *pass, const char *path)
{
    const Time cutoff = loop_get_time(pass->loop) - SUPERSEDED_LIFETIME;
    g_autoptr(GArray) records = index_list_versions(pass->index, path);
    const size_t previous_count = pass->result.dropped_count;
    for (guint i = 0; i < records->len; i++) {
        const VersionRecord *record = &g_array_index(records, VersionRecord, i);
        const Time superseded = get_superseded_time(records, record);
        /* Even without its blob, the record of an only copy marks its children as only copies. */
        if (superseded == 0 || superseded > cutoff ||
            eviction_policy_is_only_copy(pass->policy, record))
            continue;
        index_delete_version(pass->index, path, &record->version);
        pass->result.dropped_count++;
    }
    if (pass->result.dropped_count > previous_count)
        graph_invalidate_versions(runtime_get_graph(pass->runtime), records);
}

static void drop_batch(GcPass *pass)
{
    g_autoptr(GPtrArray) paths = list_next_paths(pass);
    for (guint i = 0; i < paths->len; i++)
        drop_superseded(pass, paths->pdata[i]);
    if (paths->len > 0)
        return;
    index_evict_unreferenced_blobs(pass->index);
    begin_listing(pass);
}

static void begin_classifying(GcPass *pass)
{
    g_array_set_size(pass->candidates, 0);
    pass->cursor = 0;
    pass->phase = classify_batch;
}

static void list_batch(GcPass *pass)
{
    if (pass->blobs->len == 0)
        pass->result.horizon = loop_get_time(pass->loop);
    if (!index_list_next_blobs(pass->index, pass->blobs, BLOBS_PER_STEP))
        begin_classifying(pass);
}

static int compare_candidates(const void *left_data, const void *right_data)
{
    const EvictionCandidate *left = left_data;
    const EvictionCandidate *right = right_data;
    if (left->tier != right->tier)
        return (int)left->tier - (int)right->tier;
    if (left->run_read_time != right->run_read_time)
        return left->run_read_time > right->run_read_time ? 1 : -1;
    return memcmp(&left->run_key, &right->run_key, sizeof left->run_key);
}

static void begin_evicting(GcPass *pass)
{
    uint64_t evictable_bytes = 0;
    for (guint i = 0; i < pass->candidates->len; i++) {
        const EvictionCandidate *candidate = &g_array_index(pass->candidates, EvictionCandidate, i);
        evictable_bytes += candidate->is_in_use ? 0 : get_disk_size(&candidate->blob);
        pass->result.has_deferred |= candidate->is_in_use;
    }
    set_targets(pass, store_get_usage(pass->store), evictable_bytes);
    g_array_sort(pass->candidates, compare_candidates);
    pass->cursor = 0;
    pass->phase = evict_batch;
}

static void classify_batch(GcPass *pass)
{
    while (pass->cursor < pass->blobs->len) {
        const BlobRecord blob = g_array_index(pass->blobs, BlobRecord, pass->cursor++);
        if (blob.last_read_time < pass->options.horizon)
            continue;
        const EvictionCandidate candidate = eviction_policy_classify(pass->policy, blob);
        if (candidate.tier != TIER_PROTECTED)
            g_array_append_val(pass->candidates, candidate);
        if (candidate.tier == TIER_NEEDS_SOURCES && !pass->has_scanned_purges) {
            pass->phase = scan_purges_batch;
            return;
        }
        if (is_step_over(pass))
            return;
    }
    begin_evicting(pass);
}

/* Scans paths rather than blobs, because the objects that show a purge may have been evicted. */
static void scan_purges_batch(GcPass *pass)
{
    g_autoptr(PurgedTypes) types = purged_types_load(runtime_get_graph(pass->runtime));
    g_autoptr(GPtrArray) paths = list_next_paths(pass);
    for (guint i = 0; i < paths->len; i++)
        pass->has_new_purged_type |=
            purged_types_record(types, runtime_get_resolver(pass->runtime), paths->pdata[i]);
    if (paths->len > 0)
        return;
    pass->has_scanned_purges = true;
    pass->phase = classify_batch;
    if (pass->has_new_purged_type) {
        g_clear_pointer(&pass->policy, eviction_policy_free);
        begin_classifying(pass);
    }
}

/* Classifies it again, since requests have been served since the first time. Returns false if the
 * blob stays but a later pass may evict it. */
static bool try_evict(GcPass *pass, const EvictionCandidate *listed)
{
    const EvictionCandidate candidate = eviction_policy_classify(pass->policy, listed->blob);
    g_autoptr(GArray) records = index_list_blob_versions(pass->index, listed->blob.digest);
    if (candidate.tier == TIER_PROTECTED)
        return true;
    const uint64_t previous_bytes = store_get_usage(pass->store).blob_bytes;
    if (!records || candidate.is_in_use ||
        (candidate.tier == TIER_NEEDS_SOURCES && !pass->has_scanned_purges) ||
        !index_evict_blob(pass->index, listed->blob.digest)) {
        pass->result.has_deferred = true;
        return false;
    }
    Graph *graph = runtime_get_graph(pass->runtime);
    for (guint i = 0; i < records->len; i++)
        invalidate_outputs(runtime_get_resolver(pass->runtime),
                           graph_get_node(graph, g_array_index(records, VersionRecord, i).path));
    pass->has_evicted_manifest |=
        records->len > 0 &&
        g_array_index(records, VersionRecord, 0).version.blob.kind == ARTIFACT_MANIFEST;
    pass->result.evicted_count++;
    /* The blobs that a manifest shares with other versions stay. */
    const BlobRecord freed = {.size = previous_bytes - store_get_usage(pass->store).blob_bytes};
    pass->excess_bytes -= (int64_t)freed.size;
    pass->missing_free_bytes -= (int64_t)get_disk_size(&freed);
    return true;
}

static void evict_batch(GcPass *pass)
{
    const EvictionCandidate *candidates = (const EvictionCandidate *)pass->candidates->data;
    while (pass->cursor < pass->candidates->len) {
        const EvictionCandidate *candidate = &candidates[pass->cursor++];
        const bool completes_run = digest_equal(candidate->run_key, pass->last_run_key);
        if ((is_eviction_needed(pass) || completes_run) && try_evict(pass, candidate))
            pass->last_run_key = candidate->run_key;
        else
            pass->result.horizon = MIN(pass->result.horizon, candidate->blob.last_read_time);
        if (is_step_over(pass))
            return;
    }
    if (pass->has_evicted_manifest && is_eviction_needed(pass)) {
        pass->has_evicted_manifest = false;
        g_array_set_size(pass->blobs, 0);
        begin_listing(pass);
    } else {
        finish_pass(pass);
    }
}

const GcResult *gc_pass_step(GcPass *pass)
{
    if (!runtime_check_index(pass->runtime, pass->index_generation, nullptr)) {
        pass->result.horizon = pass->options.horizon;
        pass->result.has_deferred = true;
        finish_pass(pass);
        return &pass->result;
    }
    const Time now = loop_get_monotonic_time(pass->loop);
    if (!pass->policy || now > pass->policy_expiry) {
        g_clear_pointer(&pass->policy, eviction_policy_free);
        pass->policy = eviction_policy_new(
            pass->runtime, pass->options.max_size != 0 ? TIER_NEEDS_SOURCES : TIER_REDUNDANT,
            pass->options.grace_period);
        pass->policy_expiry = now + POLICY_LIFETIME;
    }
    pass->step_deadline = now + STEP_DURATION;
    pass->phase(pass);
    return pass->phase ? nullptr : &pass->result;
}

char *gc_result_describe(const GcResult *result)
{
    g_autofree char *size = g_format_size_full(result->blob_bytes, G_FORMAT_SIZE_IEC_UNITS);
    GString *text = g_string_new(nullptr);
    g_string_printf(text,
                    "dropped %zu superseded version%s and evicted %zu file%s; the store holds %s",
                    result->dropped_count, result->dropped_count == 1 ? "" : "s",
                    result->evicted_count, result->evicted_count == 1 ? "" : "s", size);
    if (result->exceeds_max_size)
        g_string_append(text,
                        "; that is above --max-size: the rest cannot be made again, comes "
                        "from a source type that has been purged, is to be kept, or is in use");
    if (result->is_disk_low)
        g_string_append(
            text, "; less than 2 GiB of its disk is free, and eviction cannot free that much");
    return g_string_free(text, false);
}
