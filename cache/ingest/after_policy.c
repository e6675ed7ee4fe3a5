/* Sources are handled one batch at a time: those that become ready during a sync share the next. A
 * source is pinned from when it is queued, so that its claim lasts until it is removed. */
#include "cache/ingest/after_policy.h"

#include "cache/base/collections.h"
#include "cache/ingest/after_commit.h"
#include "cache/ingest/dependents.h"
#include "cache/runtime/operation.h"

#include <errno.h>
#include <fcntl.h>

/* Under load, back-to-back syncs would slow the jobs. */
static constexpr Time BATCH_INTERVAL = SECOND / 20;
static constexpr Time TRANSIENT_RETRY_DELAY = SECOND;
static constexpr Time FAILURE_RETRY_DELAY = 60 * SECOND;

/* A deferred `after` action. */
typedef struct {
    Digest source_digest;
    Time retry_time;
    char *error_message; /* nullptr for transient errors, which keep the claim pinned */
    bool was_attempted;  /* suppresses retries of source_digest before retry_time */
} RetryState;

/* The current version of a dependent, cached for one batch. */
typedef struct {
    char *path;
    Version version;
    VersionInput *inputs;
    GHashTable *inputs_by_path;
    DurableResult *result;
} DependentVersion;

struct AfterPolicy {
    Operation operation; /* evaluates the dependents of the batch */
    Runtime *runtime;
    Loop *loop;
    Claims *claims;
    GHashTable *pending; /* paths */
    GHashTable *batch;   /* paths; nullptr between batches */
    GHashTable *retries; /* path -> RetryState */
    Timer retry_timer, batch_timer;
    bool is_draining;
};

static void add_pending(AfterPolicy *policy, const char *path)
{
    if (policy->is_draining || !g_hash_table_add(policy->pending, g_strdup(path)))
        return;
    claims_pin(policy->claims, path);
    runtime_wake(policy->runtime);
}

void after_policy_add_sources(AfterPolicy *policy, const Node *node)
{
    const RuleSet *rules = runtime_get_rules(policy->runtime);
    if (!rules->has_after || !node_is_buildable(node) || !node_has_content(node))
        return;
    char path[PATH_MAX];
    FOR_EACH_PARENT (edge, node)
        if (edge->node->kind == NODE_SOURCE &&
            find_consuming_rule(rules, node_get_path(edge->node, path)))
            add_pending(policy, path);
}

static void retry_state_free(void *retry)
{
    g_free(((RetryState *)retry)->error_message);
    g_free(retry);
}

static void record_outcome(AfterPolicy *policy, const char *path, RetryState retry,
                           const GError *error)
{
    const RetryState *previous = g_hash_table_lookup(policy->retries, path);
    if (previous && !previous->error_message)
        claims_unpin(policy->claims, path);
    if (!error) {
        g_hash_table_remove(policy->retries, path);
        return;
    }
    if (error->code == EAGAIN || error->code == ENOENT) {
        retry.retry_time = loop_get_time(policy->loop) + TRANSIENT_RETRY_DELAY;
        claims_pin(policy->claims, path);
    } else {
        retry.retry_time = loop_get_time(policy->loop) + FAILURE_RETRY_DELAY;
        retry.error_message = g_strdup_printf("%s stays: %s", path, error->message);
        if (!previous || g_strcmp0(previous->error_message, retry.error_message) != 0)
            g_warning("%s", retry.error_message);
    }
    g_hash_table_insert(policy->retries, g_strdup(path), g_memdup2(&retry, sizeof retry));
    timer_set_earliest(policy->loop, &policy->retry_timer, retry.retry_time);
}

static void on_source_done(const char *path, Digest digest, const GError *error, void *policy)
{
    record_outcome(policy, path, (RetryState){digest, .was_attempted = true}, error);
}

static void retry_if_due(void *path, void *retry, void *data)
{
    AfterPolicy *policy = data;
    const Time retry_time = ((const RetryState *)retry)->retry_time;
    if (retry_time <= loop_get_time(policy->loop))
        add_pending(policy, path);
    else
        timer_set_earliest(policy->loop, &policy->retry_timer, retry_time);
}

static void on_retry_timer(void *policy)
{
    g_hash_table_foreach(((AfterPolicy *)policy)->retries, retry_if_due, policy);
}

typedef struct {
    AfterPolicy *policy;
    Graph *graph;
    Resolver *resolver;
    GHashTable *versions;          /* Node -> DependentVersion */
    AfterTransaction *transaction; /* nullptr until a source is ready */
} AfterBatch;

static void dependent_version_free(void *data)
{
    DependentVersion *current = data;
    g_hash_table_unref(current->inputs_by_path);
    g_free(current->inputs);
    g_free(current->path);
    g_free(current);
}

/* Returns nullptr unless `node` is fresh and stored. */
static DependentVersion *get_dependent_version(const AfterBatch *batch, Node *node)
{
    DependentVersion *current = g_hash_table_lookup(batch->versions, node);
    Version version;
    if (current || node_is_real_file(node) || !node_exists(node) || !node_has_content(node) ||
        !node_get_current_version(batch->graph, node, &version) || !version.is_stored)
        return current;
    char path[PATH_MAX];
    size_t count = 0;
    VersionInput *inputs =
        index_get_inputs(batch->graph->index, node_get_path(node, path), &version, &count);
    current = g_new(DependentVersion, 1);
    *current = (DependentVersion){g_strdup(path), version, inputs,
                                  g_hash_table_new(g_str_hash, g_str_equal), nullptr};
    for (size_t i = 0; i < count; i++)
        g_hash_table_insert(current->inputs_by_path, (char *)inputs[i].path, &inputs[i]);
    g_hash_table_insert(batch->versions, node, current);
    return current;
}

/* A month that still lacks days will need all the others again. */
static bool may_be_rebuilt(const Dependent *dependent, const Version *version)
{
    return (version->flags & VERSION_PARTIAL) && dependent->parent->shares_year &&
           parent_estimate_date_count(dependent->rule, dependent->parent) > 1;
}

/* LATEST would select that version once the source is removed. */
static bool has_earlier_version(const Dependent *dependent)
{
    FOR_EACH_DEPENDENCY (edge, dependent->node)
        if (dependent->parent->latest && edge->role == DEPENDENCY_EXISTENCE &&
            edge->node->kind == NODE_SOURCE &&
            &dependent->rule->parents[edge->entry] == dependent->parent)
            return true;
    return false;
}

/* Returns whether `dependent` no longer needs the source. Appends it to `built` if it is built. */
static bool is_dependent_done(const AfterBatch *batch, const Dependent *dependent, const char *path,
                              Digest digest, GArray *built)
{
    Node *node = dependent->node;
    if (node->is_problem || node->is_withdrawn ||
        (node_is_buildable(node) && node->rule_id < dependent->rule->id))
        return true;
    const DependentVersion *current = get_dependent_version(batch, node);
    if (!current)
        return false;
    const VersionInput *input = g_hash_table_lookup(current->inputs_by_path, path);
    g_array_append_val(built, *dependent);
    if (!input) /* LATEST selected another file, or this one is inside a directory. */
        return node_is_buildable(node) && node->rule_id == dependent->rule->id;
    return digest_equal(input->digest, digest) && !may_be_rebuilt(dependent, &current->version) &&
           !has_earlier_version(dependent);
}

/* Returns the options of the rule with `after` that has processed `path`, or nullptr. */
static const RuleOptions *find_options(const AfterBatch *batch, const GArray *built,
                                       const char *path)
{
    for (guint i = 0; i < built->len; i++) {
        const Dependent *dependent = &g_array_index(built, Dependent, i);
        if (dependent->rule->options.after != AFTER_NONE &&
            parent_is_own_input(dependent->rule, dependent->parent) &&
            g_hash_table_contains(get_dependent_version(batch, dependent->node)->inputs_by_path,
                                  path))
            return &dependent->rule->options;
    }
    return nullptr;
}

static bool check_destination(const Graph *graph, const char *path, const RuleOptions *options,
                              GError **error)
{
    g_autofree char *destination = get_after_destination(path, options);
    const Rule *consumer = destination ? find_consuming_rule(graph->rules, destination) : nullptr;
    if (consumer && &consumer->options == options)
        return fail_with_code(error, EINVAL, "as %s it would be processed again", destination);
    return !destination || !tree_is_under_mount(graph->tree, destination) ||
           fail_with_code(error, EROFS, "%s is under the mount", destination);
}

/* Returns whether a rename can move `path` to `directory`, which need not exist yet. */
static bool is_on_same_mount(const char *path, const char *directory)
{
    struct statx source;
    struct statx target;
    g_autofree char *source_directory = g_path_get_dirname(path);
    g_autofree char *parent = g_path_get_dirname(directory);
    if (!stat_uncached(AT_FDCWD, *directory ? directory : ".", &target))
        return !g_str_equal(parent, directory) && is_on_same_mount(path, parent);
    return stat_uncached(AT_FDCWD, source_directory, &source) &&
           source.stx_mnt_id == target.stx_mnt_id && source.stx_dev_major == target.stx_dev_major &&
           source.stx_dev_minor == target.stx_dev_minor;
}

/* What a writer appends survives a rename, but neither a deletion nor a copy. */
static bool check_settled(const Graph *graph, const char *path, Node *source,
                          const RuleOptions *options, GError **error)
{
    if (options->after == AFTER_RENAME ||
        tree_get_settle_time(graph->tree, &source->file, options, UPLOAD_DISPOSAL_DELAY) == 0 ||
        (options->after == AFTER_MOVE && is_on_same_mount(path, options->after_argument)))
        return true;
    return options->has_settle
               ? fail_with_code(error, EAGAIN, "it has not settled yet")
               : fail_with_code(error, EBUSY,
                                "its writers cannot be detected, so it must be unchanged for an "
                                "hour, or for the rule's `settle`");
}

static void add_to_transaction(AfterBatch *batch, const Node *source, const RuleOptions *options,
                               const GArray *built)
{
    if (!batch->transaction)
        batch->transaction = after_transaction_new(batch->policy->runtime, batch->policy->claims);
    GPtrArray *results = g_ptr_array_new();
    for (guint i = 0; i < built->len; i++) {
        Node *node = g_array_index(built, Dependent, i).node;
        DependentVersion *current = get_dependent_version(batch, node);
        if (!current->result)
            current->result = after_transaction_add_result(
                batch->transaction, current->path, &current->version,
                node_get_rule(batch->graph, node)->options.after != AFTER_NONE &&
                    !tree_is_under_mount(batch->graph->tree, current->path));
        g_ptr_array_add(results, current->result);
    }
    after_transaction_add_source(batch->transaction, source, options, results);
}

/* Returns false if `source` must stay. Sets `error` too, unless a later job will queue it again. */
static bool try_add_source(AfterBatch *batch, const char *path, Node *source, GError **error)
{
    g_autoptr(GArray) dependents = list_dependents(batch->graph, path);
    g_autoptr(GArray) built = g_array_new(false, false, sizeof(Dependent));
    if (!dependents)
        return fail_with_code(error, EBUSY, "there is no end to what the rules may yet make of it");
    if (!source->file.hashed || source->file.has_writer)
        return fail_with_code(error, EAGAIN, "it is changing");
    for (guint i = 0; i < dependents->len; i++) {
        const Dependent *dependent = &g_array_index(dependents, Dependent, i);
        const Node *node = resolve_node(batch->resolver, dependent->node);
        if (node_exists(node) && node->freshness == FRESHNESS_UNKNOWN)
            return fail_with_code(error, EAGAIN, "its children are changing");
        if (!is_dependent_done(batch, dependent, path, source->file.digest, built))
            return false;
    }
    const RuleOptions *options = find_options(batch, built, path);
    if (!options || !check_destination(batch->graph, path, options, error) ||
        !check_settled(batch->graph, path, source, options, error))
        return false;
    add_to_transaction(batch, source, options, built);
    return true;
}

static void review_source(void *path, void *, void *data)
{
    AfterBatch *batch = data;
    AfterPolicy *policy = batch->policy;
    Node *source = resolve_path(batch->resolver, path);
    const bool is_candidate = node_is_plain_source(source) && !source->file.unreadable &&
                              find_consuming_rule(batch->graph->rules, path);
    const RetryState *retry = g_hash_table_lookup(policy->retries, path);
    if (is_candidate && retry && retry->was_attempted &&
        retry->retry_time > loop_get_time(policy->loop) &&
        digest_equal(retry->source_digest, source->file.digest))
        return;
    g_autoptr(GError) error = nullptr;
    if (!is_candidate || !try_add_source(batch, path, source, &error))
        record_outcome(policy, path, (RetryState){}, error);
}

static void unpin_source(void *path, void *, void *claims)
{
    claims_unpin(claims, path);
}

static void end_batch(void *data)
{
    AfterPolicy *policy = data;
    g_autoptr(GHashTable) paths = g_steal_pointer(&policy->batch);
    g_hash_table_foreach(paths, unpin_source, policy->claims);
    runtime_wake(policy->runtime);
}

static void abort_batch(void *policy, const GError *)
{
    operation_finish(policy, false);
    end_batch(policy);
}

static void review_batch(void *data)
{
    AfterPolicy *policy = data;
    operation_finish(&policy->operation, false);
    g_autoptr(GHashTable) versions =
        g_hash_table_new_full(nullptr, nullptr, nullptr, dependent_version_free);
    AfterBatch batch = {policy, runtime_get_graph(policy->runtime),
                        runtime_get_resolver(policy->runtime), versions, nullptr};
    g_hash_table_foreach(policy->batch, review_source, &batch);
    if (batch.transaction)
        after_transaction_commit(batch.transaction,
                                 &(AfterObserver){on_source_done, end_batch, policy});
    else
        end_batch(policy);
}

static void evaluate_batch(void *data)
{
    AfterPolicy *policy = data;
    Resolver *resolver = runtime_get_resolver(policy->runtime);
    GPtrArray *goals = g_ptr_array_new();
    g_autoptr(GList) paths = g_hash_table_get_keys(policy->batch);
    for (const GList *path = paths; path; path = path->next) {
        Node *source = resolve_path(resolver, path->data);
        if (node_exists(source))
            g_ptr_array_add(goals, source);
        g_autoptr(GArray) dependents = list_dependents(resolver_get_graph(resolver), path->data);
        for (guint i = 0; dependents && i < dependents->len; i++) {
            Node *node = resolve_node(resolver, g_array_index(dependents, Dependent, i).node);
            if (node_exists(node))
                g_ptr_array_add(goals, node);
        }
    }
    operation_await_goals(&policy->operation, goals,
                          (GoalOptions){REQUIRE_FRESHNESS, .since = policy->operation.since},
                          review_batch);
}

static void start_batch(void *data)
{
    static const OperationType TYPE = {evaluate_batch, abort_batch};
    AfterPolicy *policy = data;
    if (policy->batch || g_hash_table_size(policy->pending) == 0 ||
        (policy->batch_timer.position && !policy->is_draining))
        return;
    timer_set(policy->loop, &policy->batch_timer, loop_get_time(policy->loop) + BATCH_INTERVAL);
    policy->batch = policy->pending;
    policy->pending = string_set_new();
    operation_start(&policy->operation, policy->runtime, &TYPE);
}

static void on_batch_timer(void *runtime)
{
    runtime_wake(runtime);
}

static void on_task_ended(Node *node, const BuildError *, Priority, void *policy)
{
    after_policy_add_sources(policy, node);
}

static void list_errors(GPtrArray *messages, void *policy)
{
    const char *first = nullptr;
    unsigned count = 0;
    g_autoptr(GList) retries = g_hash_table_get_values(((AfterPolicy *)policy)->retries);
    for (const GList *item = retries; item; item = item->next) {
        const char *message = ((const RetryState *)item->data)->error_message;
        count += message != nullptr;
        if (message && (!first || strcmp(message, first) < 0))
            first = message;
    }
    if (count > 0)
        g_ptr_array_add(messages, count == 1
                                      ? g_strdup(first)
                                      : g_strdup_printf("%s (and %u more)", first, count - 1));
}

AfterPolicy *after_policy_new(Runtime *runtime, Claims *claims)
{
    AfterPolicy *policy = g_new(AfterPolicy, 1);
    *policy = (AfterPolicy){
        .runtime = runtime,
        .loop = runtime_get_loop(runtime),
        .claims = claims,
        .pending = string_set_new(),
        .retries = string_map_new(retry_state_free),
        .retry_timer = {.callback = on_retry_timer, .data = policy},
        .batch_timer = {.callback = on_batch_timer, .data = runtime},
    };
    runtime_add_observer(runtime, &(RuntimeObserver){.task_ended = on_task_ended,
                                                     .after_schedule = start_batch,
                                                     .list_errors = list_errors,
                                                     .data = policy});
    return policy;
}

void after_policy_drain(AfterPolicy *policy)
{
    policy->is_draining = true;
    runtime_wake(policy->runtime);
    while (policy->batch || g_hash_table_size(policy->pending) > 0)
        loop_iterate(policy->loop, true);
    timer_cancel(&policy->retry_timer);
    timer_cancel(&policy->batch_timer);
}

void after_policy_free(AfterPolicy *policy)
{
    g_hash_table_unref(policy->pending);
    g_hash_table_unref(policy->retries);
    g_free(policy);
}
