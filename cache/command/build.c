/* `derivefs build`. */
#include "cache/base/collections.h"
#include "cache/command/goals.h"
#include "cache/query/object_state.h"
#include "cache/runtime/operation.h"
#include "cache/runtime/selection_scope.h"

#include <errno.h>

static constexpr Time PROGRESS_INTERVAL = SECOND / 10;

/* Extends the interval by this multiple of the time spent counting the goals. */
static constexpr Time PROGRESS_DELAY_FACTOR = 50;

struct Build {
    Operation operation;
    BuildRequest request;
    BuildObserver observer;
    void *data;
    RequiredState required_state;
    bool has_forced_goals;
    Time start_time;
    uint64_t initial_job_count;
    size_t rejected_count, stand_in_count;
    size_t deferred_count; /* of `rejected_count` */
    GHashTable *reported_causes;
    GHashTable *attempted_owners; /* the paths that request_owners has tried to build */
    Timer progress_timer;
    Build **handle; /* cleared if it ends before build_start returns */
};

static void report_once(Build *build, const char *cause, const char *path, ObjectState state,
                        const char *reason)
{
    if (!g_hash_table_contains(build->reported_causes, cause) &&
        g_hash_table_add(build->reported_causes, g_strdup(cause)))
        build->observer.error(path, state, reason, build->data);
}

static void reject_operand(const char *path, ObjectState state, const char *reason, void *data)
{
    Build *build = data;
    build->rejected_count++;
    build->deferred_count += state == STATE_RETRY_LATER;
    report_once(build, path, path, state, reason);
}

static void report_error(Build *build, const BuildError *error)
{
    char path[PATH_MAX];
    format_node_path(build->operation.runtime, error->cause, path);
    /* Keyed by the message, because one closed limit defers a whole type. */
    if (error->code == EAGAIN)
        report_once(build, error->message, path, STATE_RETRY_LATER, error->message);
    else
        report_once(build, path, path,
                    error->is_outdated      ? STATE_OUTDATED
                    : error->code == ENOENT ? STATE_MISSING_PARENTS
                                            : STATE_FAILED,
                    error->message);
}

static BuildProgress compute_progress(Build *build, bool is_final)
{
    const Runtime *runtime = build->operation.runtime;
    const GPtrArray *goals = goal_set_get_goals(build->operation.goal_set);
    BuildProgress progress = {
        .total_count = goals->len + build->rejected_count + build->stand_in_count,
        .done_count = build->rejected_count + build->stand_in_count,
        .failed_count = build->rejected_count - build->deferred_count,
        .deferred_count = build->deferred_count,
        .command_count =
            job_table_get_start_count(runtime_get_jobs(runtime)) - build->initial_job_count,
    };
    for (guint i = 0; i < goals->len; i++) {
        const bool is_done = node_is_in_state(goals->pdata[i], build->required_state);
        const BuildError *error =
            is_done ? nullptr : goal_set_get_error(build->operation.goal_set, goals->pdata[i]);
        progress.done_count += is_final || error || is_done;
        if (!error)
            continue;
        progress.deferred_count += error->code == EAGAIN;
        progress.failed_count += error->code != EAGAIN;
        report_error(build, error);
        if (is_final)
            deferred_jobs_add(runtime_get_deferred_jobs(runtime), error, "build");
    }
    return progress;
}

static void report_progress(void *data)
{
    Build *build = data;
    const Runtime *runtime = build->operation.runtime;
    const Time start_time = runtime_get_time(runtime);
    BuildProgress progress = compute_progress(build, false);
    const GList *latest = job_table_get_active(runtime_get_jobs(runtime))->tail;
    char path[PATH_MAX];
    if (latest)
        progress.latest_path = path_map_to_mount(runtime_get_path_map(runtime),
                                                 ((const ActiveJob *)latest->data)->path, path);
    build->observer.progress(&progress, build->data);
    const Time now = runtime_get_time(runtime);
    timer_set(runtime_get_loop(runtime), &build->progress_timer,
              now + PROGRESS_INTERVAL + (now - start_time) * PROGRESS_DELAY_FACTOR);
}

/* A forced download replaces the stored copy only once it has succeeded. */
static void set_downloads_forced(Graph *graph, const Node *node, bool is_forced)
{
    FOR_EACH_PARENT (edge, node)
        if (node_is_remote(edge->node) && edge->node->is_forced != is_forced) {
            edge->node->is_forced = is_forced;
            graph_invalidate_freshness(graph, edge->node);
        }
}

static void build_free(Build *build)
{
    const GoalSet *forced = build->has_forced_goals ? build->operation.goal_set : nullptr;
    for (guint i = 0; forced && i < goal_set_get_goals(forced)->len; i++) {
        Node *node = goal_set_get_goals(forced)->pdata[i];
        set_downloads_forced(runtime_get_graph(build->operation.runtime), node, false);
        if (node->is_forced)
            graph_invalidate(runtime_get_graph(build->operation.runtime), node);
        node->is_forced = false;
    }
    if (build->handle)
        *build->handle = nullptr;
    timer_cancel(&build->progress_timer);
    operation_finish(&build->operation, true);
    selection_clear(&build->request.selection);
    g_hash_table_unref(build->reported_causes);
    g_hash_table_unref(build->attempted_owners);
    g_free(build);
}

static void end_build(void *data, const GError *error)
{
    Build *build = data;
    const BuildProgress progress = error ? (BuildProgress){} : compute_progress(build, true);
    const BuildObserver observer = build->observer;
    void *observer_data = build->data;
    build_free(build);
    observer.done(&progress, error, observer_data);
}

static void on_goals_done(void *build)
{
    end_build(build, nullptr);
}

/* Returns false if `node` cannot be forced. After a restart, what this build has already built is
 * not forced again. */
static bool force_node(Build *build, Node *node)
{
    static const char REASON[] = "it cannot be made again, as a parent has disappeared";
    Graph *graph = runtime_get_graph(build->operation.runtime);
    char path[PATH_MAX];
    Version version;
    if (!node_get_current_version(graph, node, &version) ||
        version.build_time < build->start_time) {
        node->is_forced = true;
        graph_invalidate(graph, node);
    }
    if (resolve_node(runtime_get_resolver(build->operation.runtime), node)->kind == NODE_KEPT) {
        node->is_forced = false;
        build->rejected_count++;
        report_once(build, REASON, format_node_path(build->operation.runtime, node, path),
                    STATE_KEPT, REASON);
        return false;
    }
    if (node->is_forced)
        set_downloads_forced(graph, node, true);
    return true;
}

/* A directory object that has failed is a goal again in the next phase, but must not run again. */
static Time get_goal_start_time(const Build *build)
{
    return g_hash_table_size(build->attempted_owners) > 0 ? build->start_time : 0;
}

static void request_goals(void *data)
{
    Build *build = data;
    Runtime *runtime = build->operation.runtime;
    g_autoptr(GError) error = nullptr;
    build->rejected_count = build->deferred_count = build->stand_in_count = 0;
    g_autoptr(GHashTable) forced = pointer_set_new();
    g_autoptr(GPtrArray) selected =
        select_goals(runtime, &build->request, forced, reject_operand, build, &error);
    if (!selected) {
        end_build(build, error);
        return;
    }
    reject_unlisted_parents(runtime, &build->request.selection, reject_operand, build);
    build->has_forced_goals = g_hash_table_size(forced) > 0;
    GPtrArray *goals = g_ptr_array_sized_new(selected->len);
    for (guint i = 0; i < selected->len; i++) {
        Node *node = selected->pdata[i];
        if (g_hash_table_contains(forced, node) && !force_node(build, node))
            continue;
        if (node->is_step)
            graph_invalidate_freshness(runtime_get_graph(runtime), node);
        /* A stand-in needs no build, and no copy in the store. */
        if (node->kind == NODE_STAND_IN && !node->is_forced)
            build->stand_in_count++;
        else
            g_ptr_array_add(goals, node);
    }
    /* Selected or not, those that have failed count as failures of this build. */
    g_autoptr(GPtrArray) owners = list_unbuilt_owners(runtime, &build->request.selection);
    for (guint i = 0; i < owners->len; i++)
        if (!g_ptr_array_find(goals, owners->pdata[i], nullptr))
            g_ptr_array_add(goals, owners->pdata[i]);
    build->required_state = get_required_state(runtime, &build->request.selection);
    operation_await_goals(&build->operation, goals,
                          (GoalOptions){build->required_state, PRIORITY_BUILD, "build",
                                        build->operation.since,
                                        .start_deadline = build->request.start_deadline,
                                        .start_time = get_goal_start_time(build)},
                          on_goals_done);
}

/* Builds the directory objects whose files give further objects, until none is left. */
static void request_owners(void *data)
{
    Build *build = data;
    Runtime *runtime = build->operation.runtime;
    g_autoptr(GPtrArray) owners = runtime_check_rules(runtime, nullptr)
                                      ? list_unbuilt_owners(runtime, &build->request.selection)
                                      : g_ptr_array_new();
    bool has_new_owner = false;
    for (guint i = 0; i < owners->len; i++) {
        char path[PATH_MAX];
        has_new_owner |= g_hash_table_add(build->attempted_owners,
                                          g_strdup(node_get_path(owners->pdata[i], path)));
    }
    if (!has_new_owner) {
        request_goals(build);
        return;
    }
    build->required_state = REQUIRE_DIGEST;
    operation_await_goals(&build->operation, g_steal_pointer(&owners),
                          (GoalOptions){REQUIRE_DIGEST, PRIORITY_BUILD, "build",
                                        build->operation.since, build->request.start_deadline,
                                        .start_time = get_goal_start_time(build)},
                          request_owners);
}

static void start_build(void *data)
{
    Build *build = data;
    if (selection_may_exclude(&build->request.selection))
        operation_await_goals(
            data, list_excluded_ancestors(build->operation.runtime, &build->request),
            (GoalOptions){REQUIRE_FRESHNESS, .since = build->operation.since}, request_goals);
    else
        request_owners(build);
}

Build *build_start(Runtime *runtime, const BuildRequest *request, const BuildObserver *observer,
                   void *data)
{
    static const OperationType TYPE = {start_build, end_build};
    Build *build = g_new(Build, 1);
    *build = (Build){.request = *request,
                     .observer = *observer,
                     .data = data,
                     .start_time = runtime_get_time(runtime),
                     .initial_job_count = job_table_get_start_count(runtime_get_jobs(runtime)),
                     .reported_causes = string_set_new(),
                     .attempted_owners = string_set_new(),
                     .progress_timer = {.callback = report_progress, .data = build},
                     .handle = &build};
    build->request.selection = selection_copy(&request->selection);
    timer_set(runtime_get_loop(runtime), &build->progress_timer,
              build->start_time + PROGRESS_INTERVAL);
    runtime_enter(runtime);
    runtime_begin_session(runtime);
    operation_start(&build->operation, runtime, &TYPE);
    runtime_leave(runtime);
    if (build)
        build->handle = nullptr;
    return build;
}

void build_cancel(Build *build)
{
    Runtime *runtime = build->operation.runtime;
    build_free(build);
    runtime_wake(runtime);
}
