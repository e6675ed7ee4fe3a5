#include "cache/freshness/evaluator.h"

#include "cache/base/collections.h"
#include "cache/freshness/action_key.h"
#include "cache/freshness/discovered.h"
#include "cache/freshness/input_states.h"
#include "cache/freshness/siblings.h"
#include "cache/resolve/displaced.h"
#include "cache/store/index_query.h"

struct Evaluator {
    Resolver *resolver;
    Graph *graph;
    FailureTable *failures;
    const Time *session_start;
    GHashTable *stale_inputs; /* Node -> the input that its stale_reason refers to */
};

Evaluator *evaluator_new(Resolver *resolver, FailureTable *failures, const Time *session_start)
{
    Evaluator *evaluator = g_new(Evaluator, 1);
    *evaluator = (Evaluator){resolver, resolver_get_graph(resolver), failures, session_start,
                             pointer_set_new()};
    return evaluator;
}

void evaluator_free(Evaluator *evaluator)
{
    g_hash_table_unref(evaluator->stale_inputs);
    g_free(evaluator);
}

static FreshnessInputs load_inputs(const Evaluator *evaluator, const Node *node, Version *current)
{
    return (FreshnessInputs){
        .rule = node_get_rule(evaluator->graph, node),
        .current = node_get_current_version(evaluator->graph, node, current) ? current : nullptr,
        .now = loop_get_time(evaluator->graph->loop),
        .session_start = *evaluator->session_start,
        .is_step = node->is_step,
        .is_kept = node->kind == NODE_KEPT,
        .is_forced = node->is_forced,
        .is_launched = node->is_launched,
    };
}

static void set_fresh(const Evaluator *evaluator, Node *node, const Version *version)
{
    Graph *graph = evaluator->graph;
    if (version->blob.is_directory)
        candidate_index_add_members(resolver_get_candidates(evaluator->resolver), node);
    node->file.digest = version->blob.digest;
    node->file.hashed = false;
    node->mode = version->blob.mode;
    node->has_manifest = version->blob.kind == ARTIFACT_MANIFEST;
    node->has_directory = version->blob.is_directory;
    node->is_evicted = !version->is_stored;
    node->has_failed = false;
    graph_set_freshness(graph, node, FRESHNESS_FRESH);
    const Time expiry_time =
        node_is_buildable(node) ? get_expiry_time(node_get_rule(graph, node), version) : 0;
    if (expiry_time != 0 && expiry_time > loop_get_time(graph->loop))
        graph_expire_freshness_at(graph, node, expiry_time);
}

static void set_reason(Evaluator *evaluator, Node *node, FreshnessResult result)
{
    node->stale_reason = result.reason;
    node->is_outdated = result.is_outdated;
    if (result.input)
        g_hash_table_insert(evaluator->stale_inputs, node, (Node *)result.input);
}

static void set_stale(Evaluator *evaluator, Node *node, FreshnessResult result, bool has_failed)
{
    set_reason(evaluator, node, result);
    node->has_failed = has_failed;

    graph_set_freshness(evaluator->graph, node, FRESHNESS_STALE);
}

bool evaluate_without_parents(Evaluator *evaluator, Node *node)
{
    if (node->kind == NODE_KEPT ||
        !node_get_rule(evaluator->graph, node)->options.only_when_missing)
        return false;
    Version current;
    const FreshnessInputs inputs = load_inputs(evaluator, node, &current);
    const Version *version = evaluate_freshness(&inputs).version;
    if (version)
        set_fresh(evaluator, node, version);
    return version != nullptr;
}

/* A kept result finds its rule by pattern hash and position, so those must follow an edit. */
static void update_rule_identity(const Graph *graph, const Node *node, const char *path,
                                 Version *version)
{
    const Rule *rule = node_get_rule(graph, node);
    const RulePosition position = node_get_rule_position(graph, node, rule);
    if (!version->is_stored || (version->pattern_hash == rule->pattern_hash &&
                                rule_position_equal(version->rule_position, position)))
        return;
    size_t count = 0;
    g_autofree VersionInput *inputs = index_get_inputs(graph->index, path, version, &count);
    version->pattern_hash = rule->pattern_hash;
    version->rule_position = position;
    index_add_version(graph->index, path, version, inputs, count);
}

static bool has_compressed_source(const Node *node)
{
    FOR_EACH_PARENT (edge, node)
        if (edge->node->kind == NODE_SOURCE && edge->node->file.compression)
            return true;
    return false;
}

static int compare_newest_first(const void *left, const void *right)
{
    const Time left_time = ((const VersionRecord *)left)->version.build_time;
    const Time right_time = ((const VersionRecord *)right)->version.build_time;
    return (left_time < right_time) - (left_time > right_time);
}

/* Versions with one key differ in their discovered inputs, as after an edit to a helper is undone.
 * Sets `is_found` and `match`. Returns false if add_discovered_inputs has to be waited for. */
static bool find_earlier_version(const Evaluator *evaluator, Node *node, FreshnessInputs inputs,
                                 RequestEpoch since, Version *match, bool *is_found)
{
    char path[PATH_MAX];
    g_autoptr(GArray) records =
        index_list_versions(evaluator->graph->index, node_get_path(node, path));
    g_array_sort(records, compare_newest_first);
    inputs.current = nullptr;
    inputs.matching = match;
    for (guint i = 0; i < records->len && !*is_found; i++) {
        const VersionRecord *record = &g_array_index(records, VersionRecord, i);
        *match = record->version;
        if (record->superseded_time == 0 || !match->is_stored || !(match->flags & VERSION_OPENED) ||
            !digest_equal(match->key, *inputs.key))
            continue;
        if (add_discovered_inputs(evaluator->resolver, node, match, since))
            return false;
        inputs.matching_diff = node_diff_inputs(evaluator->resolver, node, match);
        *is_found = evaluate_freshness(&inputs).version != nullptr;
    }
    return true;
}

/* Forgets a failure once something that its command had discovered has changed. */
static bool check_failure(const Evaluator *evaluator, Node *node, Digest key, RequestEpoch since)
{
    char path[PATH_MAX];
    const Failure *failure = failure_table_find(evaluator->failures, node_get_path(node, path));
    if (!failure)
        return false;
    const bool is_provisional = digest_equal(
        failure->key,
        get_provisional_failure_key(node_get_rule(evaluator->graph, node)->command_hash));
    if (!is_provisional && !digest_equal(failure->key, key))
        return false;
    if (have_failed_inputs_changed(evaluator->graph, node, since)) {
        failure_table_remove(evaluator->failures, path);
        return false;
    }
    if (is_provisional) {
        const Failure keyed_failure = {key,           failure->time,         failure->timeout,
                                       failure->code, failure->is_permanent, failure->input_grew};
        failure_table_add(evaluator->failures, path, &keyed_failure, failure->message);
    }
    return true;
}

bool evaluate_object(Evaluator *evaluator, Node *node, RequestEpoch since, Digest *key)
{
    Graph *graph = evaluator->graph;
    char path[PATH_MAX];
    Version current, matching;
    node_get_path(node, path);
    *key = compute_action_key(graph, node);
    FreshnessInputs inputs = load_inputs(evaluator, node, &current);
    inputs.key = key;
    inputs.has_compressed_source = inputs.current &&
                                   (current.flags & VERSION_CONSUMED_BY_COMMAND) &&
                                   has_compressed_source(node);
    if (inputs.current && add_discovered_inputs(evaluator->resolver, node, &current, since))
        return false;
    const bool has_current_key = inputs.current && digest_equal(current.key, *key);
    if (inputs.current && current.command_hash == inputs.rule->command_hash &&
        (!has_current_key || (current.flags & VERSION_OPENED)))
        inputs.current_diff = node_diff_inputs(evaluator->resolver, node, &current);
    if (!has_current_key && index_find_version(graph->index, path, *key, &matching))
        inputs.matching = &matching;
    FreshnessResult result = evaluate_freshness(&inputs);
    /* Discovered inputs may have to be built, so they are loaded only if they decide the result. */
    if (result.version == &matching && (matching.flags & VERSION_OPENED)) {
        if (add_discovered_inputs(evaluator->resolver, node, &matching, since))
            return false;
        inputs.matching_diff = node_diff_inputs(evaluator->resolver, node, &matching);
        result = evaluate_freshness(&inputs);
    }
    bool has_earlier_version = false;
    if (!result.version && (has_current_key ? inputs.current_diff : inputs.matching_diff).node &&
        !find_earlier_version(evaluator, node, inputs, since, &matching, &has_earlier_version))
        return false;
    if (has_earlier_version)
        result.version = &matching;
    if (!result.version) {
        set_stale(evaluator, node, result, check_failure(evaluator, node, *key, since));
        return true;
    }
    Version version = *result.version;
    update_rule_identity(graph, node, path, &version);
    if (result.version == &matching) {
        update_displaced_versions(graph, node);
        index_set_current_version(graph->index, path, &version);
    }
    set_fresh(evaluator, node, &version);
    node->is_evicted = node->is_evicted || has_evicted_sibling(evaluator->resolver, node, *key);
    return true;
}

bool evaluate_kept_object(Evaluator *evaluator, Node *node, RequestEpoch since)
{
    Graph *graph = evaluator->graph;
    char path[PATH_MAX];
    Version current, match;
    FreshnessInputs inputs = load_inputs(evaluator, node, &current);
    if (inputs.current && add_discovered_inputs(evaluator->resolver, node, &current, since))
        return false;
    if (!inputs.current || find_matching_version(evaluator->resolver, node, &current, &match)) {
        if (inputs.current)
            index_set_current_version(graph->index, node_get_path(node, path), &match);
        graph_invalidate(graph, node);
        return false;
    }
    inputs.current_diff = find_unapplied_source(evaluator->resolver, node, &current);
    const FreshnessResult result = evaluate_freshness(&inputs);
    set_reason(evaluator, node, result);
    if (result.version)
        set_fresh(evaluator, node, result.version);
    else
        set_stale(evaluator, node, result, false);
    return true;
}

static FreshnessResult evaluate_without_key(const Evaluator *evaluator, const Node *node)
{
    Version current;
    FreshnessInputs inputs = load_inputs(evaluator, node, &current);
    FOR_EACH_INPUT (edge, node)
        if (!inputs.unready_parent && !node_is_fresh(edge->node))
            inputs.unready_parent = edge->node;
    if (inputs.current && !inputs.unready_parent && !inputs.is_kept)
        inputs.current_diff = node_diff_inputs(evaluator->resolver, node, &current);
    return evaluate_freshness(&inputs);
}

void evaluator_mark_stale(Evaluator *evaluator, Node *node)
{
    const bool has_reason =
        (node_is_buildable(node) || node->kind == NODE_KEPT) && !node->has_error;
    set_stale(evaluator, node,
              has_reason ? evaluate_without_key(evaluator, node) : (FreshnessResult){}, false);
}

char *evaluator_describe_stale(Evaluator *evaluator, const Node *node)
{
    const FreshnessResult result =
        node->freshness == FRESHNESS_STALE
            ? (FreshnessResult){.reason = node->stale_reason,
                                .input = g_hash_table_lookup(evaluator->stale_inputs, node)}
            : evaluate_without_key(evaluator, node);
    const Node *input = result.input;
    char buffer[PATH_MAX];
    const char *path = input ? node_get_path(input, buffer) : nullptr;
    if (!input || result.reason != STALE_PARENT_NOT_READY ||
        (!node_is_real_file(input) && !input->has_failed))
        return format_stale_reason(result.reason, path);
    if (!node_is_real_file(input))
        return g_strdup_printf("its parent %s failed", path);
    if (input->file.unreadable)
        return g_strdup(tree_get_error(evaluator->graph->tree, &input->file));
    return g_strdup_printf("%s %s", path,
                           node_is_remote(input) ? "has not been downloaded"
                                                 : "is still being written");
}

char *evaluator_describe_outdated(Evaluator *evaluator, const Node *node)
{
    Version current;
    if (!node_is_outdated(node) || !node_get_current_version(evaluator->graph, node, &current) ||
        !current.is_stored)
        return g_strdup("it is no longer in the store, and some of its parents have disappeared: "
                        "restore them, or `derivefs build --force` it from what is left");
    char path[PATH_MAX];
    g_autofree char *change = format_stale_reason(
        node->stale_reason,
        node_get_path(g_hash_table_lookup(evaluator->stale_inputs, node), path));
    return g_strconcat(change,
                       ", but other parents have disappeared: restore them, `derivefs adopt` the "
                       "result as it is, or `derivefs build --force` it from what is left",
                       nullptr);
}
