/* Owns the store, the jobs and the current graph, and keeps the graph in step with the filesystem.
 *
 * The graph, with its resolver, evaluator, scheduler and path map, is replaced when the rules
 * change or inotify loses events. That happens only in the outermost runtime_enter, so a Node is
 * valid until the matching runtime_leave. Work that has to wait is an Operation.
 *
 * Lifetime: runtime_new, runtime_create_graph, runtime_start, runtime_stop, runtime_free_graph,
 * runtime_free. All functions are for the loop's thread. */
#pragma once

#include "cache/runtime/deferred_jobs.h"
#include "cache/runtime/options.h"
#include "cache/runtime/path_map.h"

typedef struct Runtime Runtime;

/* The bits of Node.client_flags. */
typedef enum {
    NODE_IS_RULE_FILE = 1 << 0,
    NODE_IS_EAGER = 1 << 1,
    NODE_IS_EAGER_PENDING = 1 << 2
} NodeClientFlags;

/* Any member may be nullptr. Observers are called in the order of registration. */
typedef struct {
    CandidateCallback *node_listed;
    NodeVisitor *node_invalidated; /* see GraphObserver */
    NodeVisitor *task_queued;      /* see SchedulerOptions */
    TaskEndedCallback *task_ended;
    ActiveJobVisitor *job_ended;
    Callback *graph_released; /* every Node is about to become invalid */
    Callback *before_schedule, *after_schedule;
    Callback *left; /* at each runtime_leave */
    void (*list_errors)(GPtrArray *messages, void *data);
    void *data;
} RuntimeObserver;

/* Copies `options`, loads the rules, enters their directory and opens the store.
 * RULES_ERROR: a bad rule file. CACHE_ERROR with EBUSY: the store has an owner. */
Runtime *runtime_new(Loop *loop, const EngineOptions *options, GError **error);
void runtime_add_observer(Runtime *runtime, const RuntimeObserver *observer);
void runtime_create_graph(Runtime *runtime);

/* Allows unattended work. */
void runtime_start(Runtime *runtime);

/* Aborts the operations, cancels the jobs, and waits for those to end. */
void runtime_stop(Runtime *runtime);

/* Also waits for the operations and imports that still use the store. */
void runtime_free_graph(Runtime *runtime);
void runtime_free(Runtime *runtime);

/* Takes in every change that was complete before the call. Calls may nest. */
void runtime_enter(Runtime *runtime);

/* The outermost call runs the scheduler briefly, and resumes the operations that are ready. */
void runtime_leave(Runtime *runtime);

/* Requests a run of the scheduler and of the observers' hooks around it. */
void runtime_wake(Runtime *runtime);

/* Lists the unwatched directories again if they have changed, at a limited rate. */
void runtime_recheck_listings(Runtime *runtime);

/* Makes the objects that are built once for each mount or `build` stale. */
void runtime_begin_session(Runtime *runtime);

/* A mount or `watch` recovers from a failed read of the index by starting a new generation. The
 * check fails with EIO if a read has failed in or since `generation`. */
unsigned runtime_get_index_generation(const Runtime *runtime);
bool runtime_check_index(const Runtime *runtime, unsigned generation, GError **error);

/* Fails with RULES_ERROR while the rule files have errors, as of the last runtime_enter. */
bool runtime_check_rules(const Runtime *runtime, GError **error);

/* Appends a sentence for each current error of the rule files, the servers and the observers. */
void runtime_list_errors(const Runtime *runtime, GPtrArray *messages);

bool runtime_is_started(const Runtime *runtime);
bool runtime_is_stopping(const Runtime *runtime);
bool runtime_is_idle(const Runtime *runtime);
Time runtime_get_start_time(const Runtime *runtime);
Time runtime_get_session_start(const Runtime *runtime);

/* These outlive the graph. In the options, `root` is set, and `rules` and `store` are not. */
const EngineOptions *runtime_get_options(const Runtime *runtime);
Loop *runtime_get_loop(const Runtime *runtime);
Store *runtime_get_store(const Runtime *runtime);
RemoteClient *runtime_get_remote(const Runtime *runtime);
JobTable *runtime_get_jobs(const Runtime *runtime);
FailureTable *runtime_get_failures(const Runtime *runtime);
LimitTable *runtime_get_limits(const Runtime *runtime);
SourceAliases *runtime_get_aliases(const Runtime *runtime);
DeferredJobs *runtime_get_deferred_jobs(const Runtime *runtime);

/* These are valid until the outermost runtime_leave. The graph is nullptr while there is none. */
RuleSet *runtime_get_rules(const Runtime *runtime);
const PathMap *runtime_get_path_map(const Runtime *runtime);
Graph *runtime_get_graph(const Runtime *runtime);
Resolver *runtime_get_resolver(const Runtime *runtime);
Evaluator *runtime_get_evaluator(const Runtime *runtime);
Scheduler *runtime_get_scheduler(const Runtime *runtime);
RequestEpoch runtime_get_epoch(const Runtime *runtime);

static inline CandidateIndex *runtime_get_candidates(const Runtime *runtime)
{
    return resolver_get_candidates(runtime_get_resolver(runtime));
}

static inline Time runtime_get_time(const Runtime *runtime)
{
    return loop_get_time(runtime_get_loop(runtime));
}

/* recheck_node and scheduler_evaluate, for the current request. */
void runtime_recheck_node(const Runtime *runtime, Node *node);
void runtime_evaluate_node(const Runtime *runtime, Node *node);
