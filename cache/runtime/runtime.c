#include "cache/base/collections.h"
#include "cache/base/file_snapshot.h"
#include "cache/runtime/private.h"
#include "rules/pattern/path.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

/* A listing that takes longer is repeated only after LISTING_DELAY_FACTOR times its duration. */
static constexpr Time SLOW_LISTING_TIME = SECOND / 500;
static constexpr Time LISTING_DELAY_FACTOR = 10;
static constexpr Time RULE_RECHECK_DELAY = SECOND / 10;
static constexpr Time INDEX_RETRY_DELAY = SECOND;

#define NOTIFY(runtime, event, ...)                                                                \
    for (guint i = 0; i < (runtime)->observers->len; i++) {                                        \
        const RuntimeObserver *observer =                                                          \
            &g_array_index((runtime)->observers, RuntimeObserver, i);                              \
        if (observer->event)                                                                       \
            observer->event(__VA_ARGS__ __VA_OPT__(, ) observer->data);                            \
    }

void runtime_add_observer(Runtime *runtime, const RuntimeObserver *observer)
{
    g_array_append_vals(runtime->observers, observer, 1);
}

void runtime_wake(Runtime *runtime)
{
    runtime->has_work = true;
    if (runtime->depth == 0 && !runtime->is_stopping)
        timer_set_earliest(runtime->loop, &runtime->dispatch_timer, loop_get_time(runtime->loop));
}

static void on_work(void *runtime)
{
    runtime_wake(runtime);
}

/* Skips the inotify barrier, which only a new request needs. */
static void dispatch(void *data)
{
    Runtime *runtime = data;
    runtime->has_work = true;
    runtime->depth++;
    runtime_leave(runtime);
}

static void on_events(void *runtime)
{
    runtime_enter(runtime);
    runtime_leave(runtime);
}

static void on_node_listed(Node *node, const Rule *rule, void *runtime)
{
    NOTIFY((Runtime *)runtime, node_listed, node, rule);
}

static void on_node_invalidated(Node *node, void *data)
{
    Runtime *runtime = data;
    if (node->client_flags & NODE_IS_RULE_FILE)
        rule_loader_invalidate(runtime->rule_loader);
    if (node->client_flags)
        NOTIFY(runtime, node_invalidated, node);
    if (node->tasks) {
        scheduler_on_invalidated(node);
        runtime_wake(runtime);
    }
}

static void on_node_hashed(Node *node, void *runtime)
{
    scheduler_on_hashed(node);
    runtime_wake(runtime);
}

static void on_task_queued(Node *node, void *runtime)
{
    NOTIFY((Runtime *)runtime, task_queued, node);
}

static void on_task_ended(Node *node, const BuildError *error, Priority priority, void *runtime)
{
    NOTIFY((Runtime *)runtime, task_ended, node, error, priority);
}

static void commit_job(ActiveJob *active, void *runtime)
{
    Index *index = store_get_index(((Runtime *)runtime)->store);
    index_set_recording_job(index, true);
    scheduler_commit_job(((Runtime *)runtime)->scheduler, active);
    index_set_recording_job(index, false);
}

static void on_job_ended(ActiveJob *active, void *data)
{
    Runtime *runtime = data;
    scheduler_on_job_ended(runtime->scheduler, active);
    deferred_jobs_remove(runtime->deferred_jobs, &active->job);
    NOTIFY(runtime, job_ended, active);
}

static void on_remote_changed(const char *url, void *data)
{
    Runtime *runtime = data;
    tree_invalidate_url(runtime->graph->tree, url);
    runtime_wake(runtime);
}

static void create_graph(Runtime *runtime)
{
    runtime->graph =
        graph_new(runtime->rules,
                  (SourceTreeOptions){.loop = runtime->loop,
                                      .store = runtime->store,
                                      .remote = runtime->remote,
                                      .aliases = runtime->aliases,
                                      .mount_point = runtime->options.mount_point,
                                      .use_inotify = runtime->options.resident},
                  &(GraphObserver){on_node_invalidated, on_node_hashed, on_events, runtime});
    runtime->resolver = resolver_new(runtime->graph, runtime->jobs, on_node_listed, runtime);
    if (runtime->rule_error)
        resolver_restrict_rules(runtime->resolver, runtime->valid_rules);
    runtime->evaluator =
        evaluator_new(runtime->resolver, runtime->failures, &runtime->session_start);
    runtime->scheduler = scheduler_new(&(SchedulerOptions){
        runtime->resolver, runtime->evaluator, runtime->jobs, runtime->failures, runtime->limits,
        runtime->importer, runtime->store, runtime->remote, runtime->aliases, runtime->start_time,
        on_task_queued, on_task_ended, on_work, runtime});
    runtime->epoch = tree_advance_epoch(runtime->graph->tree);
    runtime->is_project_watched = false;
    rule_loader_watch(runtime->rule_loader, runtime->graph);
}

void runtime_create_graph(Runtime *runtime)
{
    create_graph(runtime);
    remote_set_rules(runtime->remote, runtime->rules, runtime->options.resident);
}

static void destroy_graph(Runtime *runtime)
{
    g_clear_pointer(&runtime->scheduler, scheduler_free);
    /* Cancelling the downloads may still report changes to the graph. */
    if (runtime->is_stopping)
        g_clear_pointer(&runtime->remote, remote_free);
    g_clear_pointer(&runtime->evaluator, evaluator_free);
    g_clear_pointer(&runtime->resolver, resolver_free);
    g_clear_pointer(&runtime->graph, graph_free);
}

static void replace_graph(Runtime *runtime)
{
    operations_release_goals(runtime);
    NOTIFY(runtime, graph_released);
    destroy_graph(runtime);
    create_graph(runtime);
    operations_restart(runtime);
}

static bool check_sources(const char *mount_point, const RuleSet *rules, GError **error)
{
    g_autofree char *canonical = path_canonicalize(mount_point, rules->directory);
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
             parent++) {
            const char *rest = path_strip_directory(pattern_get_prefix(parent->pattern), canonical);
            if (parent->producer_count == 0 && !parent->is_script && rest &&
                (rest[-1] == '/' || pattern_is_literal(parent->pattern)))
                return rules_set_error(error, "%s:%u:1: the source %s lies under the mount point",
                                       rule->location.file, rule->location.line,
                                       pattern_get_text(parent->pattern));
        }
    }
    return true;
}

/* Replaces `rules` and `path_map` if the rule files are valid, and otherwise sets `valid_rules`. */
static bool load_rules(Runtime *runtime, GError **error)
{
    EngineOptions *options = &runtime->options;
    g_autoptr(GError) load_error = nullptr;
    RuleSet *rules = runtime->valid_rules = rule_loader_load(runtime->rule_loader, &load_error);
    if (load_error) {
        g_propagate_error(error, g_steal_pointer(&load_error));
        return false;
    }
    if (options->mount_point && !check_sources(options->mount_point, rules, error))
        return false;
    if (!options->root)
        options->root = g_strdup(rules->directory);
    PathMap *path_map = path_map_new(rules, options->root, error);
    if (!path_map)
        return false;
    g_clear_pointer(&runtime->path_map, path_map_free);
    g_clear_pointer(&runtime->rules, ruleset_unref);
    runtime->path_map = path_map;
    runtime->rules = g_steal_pointer(&runtime->valid_rules);
    return true;
}

static Stamp get_identity(const char *path)
{
    FileSnapshot snapshot;
    return file_snapshot_take(path, &snapshot) ? snapshot.identity_stamp : STAMP_NONE;
}

/* Commands and sources use paths relative to the working directory. */
static bool enter_project(Runtime *runtime, GError **error)
{
    const char *directory = runtime->rules->directory;
    runtime->project_identity = get_identity(directory);
    return chdir(directory) == 0 || fail_with_errno(error, "cannot enter %s", directory);
}

static bool check_store_location(const Runtime *runtime, GError **error)
{
    const char *directory = store_get_directory(runtime->store);
    return get_identity(directory) == runtime->store_identity ||
           rules_set_error(error, "the store %s has been moved or replaced; restart derivefs",
                           directory);
}

static void reload_rules(Runtime *runtime)
{
    g_autoptr(RuleSet) previous_valid_rules = g_steal_pointer(&runtime->valid_rules);
    GError **error = &runtime->rule_error;
    g_clear_error(error);
    const bool is_loaded = enter_project(runtime, error) && check_store_location(runtime, error) &&
                           load_rules(runtime, error);
    if (!is_loaded)
        g_warning("only the objects of unchanged rules are served:\n%s", (*error)->message);
    else if (runtime->options.resident)
        g_message("the rules have changed");
    replace_graph(runtime);
    if (is_loaded)
        remote_set_rules(runtime->remote, runtime->rules, runtime->options.resident);
}

/* Returns whether another directory is at the project's path. If none is, the loader finds out. */
static bool is_project_replaced(Runtime *runtime)
{
    if (!runtime->options.resident ||
        (runtime->is_project_watched && !rule_loader_is_invalidated(runtime->rule_loader)))
        return false;
    runtime->is_project_watched = tree_is_project_watched(runtime->graph->tree);
    const Stamp identity = get_identity(runtime->rules->directory);
    if (identity == STAMP_NONE && runtime->project_identity != STAMP_NONE)
        rule_loader_invalidate(runtime->rule_loader);
    return identity != STAMP_NONE && identity != runtime->project_identity;
}

unsigned runtime_get_index_generation(const Runtime *runtime)
{
    return runtime->index_generation;
}

bool runtime_check_index(const Runtime *runtime, unsigned generation, GError **error)
{
    return store_check_reads(runtime->store, error) &&
           (generation == runtime->index_generation ||
            fail_with_code(error, EIO, "a read of the index in %s failed; try again",
                           store_get_directory(runtime->store)));
}

/* The graph may rest on rows that a failed read has missed, so it is replaced. */
static void retry_index(void *data)
{
    Runtime *runtime = data;
    runtime->depth++;
    operations_release_goals(runtime);
    operations_resume_ready(runtime);
    index_clear_failed_read(store_get_index(runtime->store));
    runtime->index_generation++;
    replace_graph(runtime);
    runtime_leave(runtime);
}

static void schedule_index_retry(Runtime *runtime)
{
    if (!runtime->options.resident || !runtime->is_started || runtime->is_stopping ||
        runtime->index_retry_timer.position || store_check_reads(runtime->store, nullptr))
        return;
    g_warning("cannot read the index in %s; will keep trying", store_get_directory(runtime->store));
    timer_set(runtime->loop, &runtime->index_retry_timer,
              loop_get_time(runtime->loop) + INDEX_RETRY_DELAY);
}

void runtime_enter(Runtime *runtime)
{
    if (runtime->depth++ > 0 || runtime->is_stopping)
        return;
    const bool is_tree_valid = tree_drain_events(runtime->graph->tree);
    if (tree_have_links_changed(runtime->graph->tree))
        reload_rules(runtime);
    else if (!is_tree_valid)
        replace_graph(runtime);
    if (is_project_replaced(runtime))
        reload_rules(runtime);
    runtime->epoch = tree_advance_epoch(runtime->graph->tree);
    if (rule_loader_has_changed(runtime->rule_loader, runtime->graph, runtime->epoch))
        reload_rules(runtime);
    /* inotify reports a close just before it takes effect, so no further event may follow. */
    if (rule_loader_is_invalidated(runtime->rule_loader))
        timer_set_earliest(runtime->loop, &runtime->rule_recheck_timer,
                           loop_get_time(runtime->loop) + RULE_RECHECK_DELAY);
}

void runtime_leave(Runtime *runtime)
{
    bool has_more = false;
    while (runtime->depth == 1 && runtime->has_work && !has_more && !runtime->is_stopping) {
        runtime->has_work = false;
        NOTIFY(runtime, before_schedule);
        has_more = scheduler_run(runtime->scheduler);
        operations_resume_ready(runtime);
        NOTIFY(runtime, after_schedule);
    }
    if (!runtime->is_stopping)
        NOTIFY(runtime, left);
    schedule_index_retry(runtime);
    runtime->depth--;
    if (has_more)
        runtime_wake(runtime);
}

void runtime_recheck_listings(Runtime *runtime)
{
    const Time start_time = loop_get_monotonic_time(runtime->loop);
    if (!tree_is_polling(runtime->graph->tree) || start_time < runtime->next_listing_time)
        return;
    tree_revalidate_listings(runtime->graph->tree, runtime->epoch);
    const Time duration = loop_get_monotonic_time(runtime->loop) - start_time;
    runtime->next_listing_time = duration < SLOW_LISTING_TIME
                                     ? 0
                                     : start_time + MIN(duration * LISTING_DELAY_FACTOR, SECOND);
}

static bool is_tentative_dependency(const Node *, const Dependency *dependency)
{
    return dependency->node->is_tentative;
}

static bool add_unevaluated_owner(Node *node, void *owners)
{
    if (node->kind == NODE_MEMBER && member_get_owner(node)->freshness == FRESHNESS_UNKNOWN)
        g_ptr_array_add(owners, member_get_owner(node));
    return true;
}

/* A directory object that proves fresh decides which of its members exist. */
static void evaluate_owners(const Runtime *runtime, Node *node)
{
    g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GPtrArray) owners = g_ptr_array_new();
    graph_traverse(node, &(TraversalOptions){is_tentative_dependency, .visited = visited},
                   add_unevaluated_owner, owners);
    for (guint i = 0; i < owners->len; i++) {
        runtime_recheck_node(runtime, owners->pdata[i]);
        runtime_evaluate_node(runtime, owners->pdata[i]);
    }
    recheck_node(runtime->resolver, node, runtime->epoch);
}

void runtime_recheck_node(const Runtime *runtime, Node *node)
{
    recheck_node(runtime->resolver, node, runtime->epoch);
    if (node->is_tentative)
        evaluate_owners(runtime, node);
}

void runtime_evaluate_node(const Runtime *runtime, Node *node)
{
    scheduler_evaluate(runtime->scheduler, node, runtime->epoch);
}

void runtime_begin_session(Runtime *runtime)
{
    runtime->session_start = loop_get_time(runtime->loop);
    for (size_t i = 0; i < runtime->rules->rule_count; i++) {
        const Rule *rule = runtime->rules->rules[i];
        if (!rule->once_per_session)
            continue;
        const GPtrArray *members = candidate_index_list(runtime_get_candidates(runtime), rule);
        for (guint j = 0; j < members->len; j++)
            graph_invalidate_freshness(runtime->graph, members->pdata[j]);
    }
}

bool runtime_check_rules(const Runtime *runtime, GError **error)
{
    if (runtime->rule_error)
        g_propagate_error(error, g_error_copy(runtime->rule_error));
    return !runtime->rule_error;
}

void runtime_list_errors(const Runtime *runtime, GPtrArray *messages)
{
    if (runtime->rule_error)
        g_ptr_array_add(messages, g_strconcat("only the objects of unchanged rules are served: ",
                                              runtime->rule_error->message, nullptr));
    remote_append_errors(runtime->remote, messages);
    NOTIFY(runtime, list_errors, messages);
}

/* Each open file of the mount holds a descriptor. */
static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool open_store(Runtime *runtime, const EngineOptions *options, GError **error)
{
    const char *directory = runtime->rules->directory;
    g_autofree char *path = options->store ? g_canonicalize_filename(options->store, nullptr)
                                           : g_build_filename(directory, ".derivefs", nullptr);
    if (!enter_project(runtime, error))
        return false;
    Store *store = runtime->store = store_open(runtime->loop, path, error);
    if (!store)
        return false;
    runtime->store_identity = get_identity(store_get_directory(store));
    runtime->jobs =
        job_table_new(&(JobTableOptions){runtime->loop, store,
                                         options->jobs ? options->jobs : g_get_num_processors(),
                                         options->executor, options->local_executor, commit_job,
                                         on_job_ended, dispatch, runtime},
                      error);
    if (!runtime->jobs)
        return false;
    job_context_set_mount_point(job_table_get_context(runtime->jobs), runtime->options.mount_point);
    raise_file_limit();
    runtime->remote = remote_new(runtime->loop, store, on_remote_changed, runtime);
    runtime->failures = failure_table_new(store_get_index(store));
    runtime->limits = limit_table_new(runtime->loop, store);
    runtime->importer = importer_new(runtime->loop, store, runtime->remote);
    return true;
}

Runtime *runtime_new(Loop *loop, const EngineOptions *options, GError **error)
{
    Runtime *runtime = g_new(Runtime, 1);
    *runtime = (Runtime){
        .options = *options,
        .loop = loop,
        .aliases = source_aliases_new(),
        .deferred_jobs = string_map_new(g_free),
        .observers = g_array_new(false, false, sizeof(RuntimeObserver)),
        .start_time = loop_get_time(loop),
        .session_start = loop_get_time(loop),
        .dispatch_timer = {.callback = dispatch, .data = runtime},
        .rule_recheck_timer = {.callback = on_events, .data = runtime},
        .index_retry_timer = {.callback = retry_index, .data = runtime},
    };
    runtime->options.rules = (RuleRequest){};
    runtime->options.store = nullptr;
    runtime->options.root = g_strdup(options->root);
    runtime->options.mount_point = g_strdup(options->mount_point);
    runtime->rule_loader = rule_loader_new(&options->rules, runtime->options.mount_point);
    if (!load_rules(runtime, error) || !open_store(runtime, options, error))
        g_clear_pointer(&runtime, runtime_free);
    return runtime;
}

void runtime_start(Runtime *runtime)
{
    runtime->is_started = true;
    runtime_wake(runtime);
}

void runtime_stop(Runtime *runtime)
{
    runtime->is_stopping = true;
    NOTIFY(runtime, graph_released);
    timer_cancel(&runtime->dispatch_timer);
    timer_cancel(&runtime->rule_recheck_timer);
    timer_cancel(&runtime->index_retry_timer);
    operations_abort(runtime);
    job_table_stop(runtime->jobs);
}

void runtime_free_graph(Runtime *runtime)
{
    destroy_graph(runtime);
    g_array_set_size(runtime->observers, 0);
    g_clear_pointer(&runtime->importer, importer_free);
    while (runtime->suspended.length > 0)
        loop_iterate(runtime->loop, true);
}

void runtime_free(Runtime *runtime)
{
    g_clear_pointer(&runtime->limits, limit_table_free);
    g_clear_pointer(&runtime->failures, failure_table_free);
    g_clear_pointer(&runtime->jobs, job_table_free);
    g_clear_pointer(&runtime->store, store_close);
    g_clear_pointer(&runtime->path_map, path_map_free);
    g_clear_pointer(&runtime->rules, ruleset_unref);
    g_clear_pointer(&runtime->valid_rules, ruleset_unref);
    g_clear_error(&runtime->rule_error);
    rule_loader_free(runtime->rule_loader);
    g_hash_table_unref(runtime->deferred_jobs);
    source_aliases_free(runtime->aliases);
    g_array_unref(runtime->observers);
    g_free((char *)runtime->options.mount_point);
    g_free((char *)runtime->options.root);
    g_free(runtime);
}
