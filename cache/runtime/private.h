/* The state of the runtime, shared by its files. */
#pragma once

#include "cache/runtime/operation.h"
#include "cache/runtime/rule_loader.h"

struct Runtime {
    EngineOptions options;
    Loop *loop;
    Store *store;
    RemoteClient *remote;
    JobTable *jobs;
    FailureTable *failures;
    LimitTable *limits;
    Importer *importer;
    SourceAliases *aliases;
    DeferredJobs *deferred_jobs;
    RuleLoader *rule_loader;
    GArray *observers; /* RuntimeObserver */

    RuleSet *rules;
    GError *rule_error;   /* why `rules` are not those in the files; nullptr if they are */
    RuleSet *valid_rules; /* with `rule_error`: the files' rules that have no errors, or nullptr */
    Stamp project_identity, store_identity; /* of the directories; STAMP_NONE for a missing one */
    bool is_project_watched; /* and `project_identity` was compared after the watch was added */
    PathMap *path_map;
    Graph *graph;
    Resolver *resolver;
    Evaluator *evaluator;
    Scheduler *scheduler;

    RequestEpoch epoch; /* of the latest request */
    unsigned depth;     /* of runtime_enter */
    bool has_work, is_started, is_stopping;
    Time start_time, session_start;
    Time next_listing_time; /* monotonic */
    Timer dispatch_timer, rule_recheck_timer, index_retry_timer;
    unsigned index_generation;
    GQueue waiting;   /* Operation: for goals, or asleep */
    GQueue ready;     /* Operation: its wait is over */
    GQueue suspended; /* Operation: for workers, a sync or the next turn of the loop */
};

/* Before and after the graph is replaced. */
void operations_release_goals(Runtime *runtime);
void operations_restart(Runtime *runtime);

void operations_resume_ready(Runtime *runtime);
void operations_abort(Runtime *runtime);
