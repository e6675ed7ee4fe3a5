/* Brings nodes up to date, or only evaluates whether they are.
 *
 * Freshness is a property of a node. A BuildError (a failure, a closed limit, a source that is
 * still being written) is a property of one GoalSet: the next GoalSet makes its own attempt. */
#pragma once

#include "cache/freshness/evaluator.h"
#include "cache/schedule/execution_limits.h"
#include "cache/schedule/import.h"

/* How long a reader waits for a source that is being written. */
constexpr Time SOURCE_WAIT_TIMEOUT = 10 * SECOND;

typedef struct Scheduler Scheduler;

typedef enum {
    REQUIRE_FRESHNESS, /* hashes sources, but runs and downloads nothing */
    REQUIRE_DIGEST,
    REQUIRE_CONTENT
} RequiredState;

bool node_is_in_state(const Node *node, RequiredState state);

/* Returns whether a task is trying to build `node`, or one of its children. */
bool node_has_build_task(const Node *node);
bool node_has_child_build_task(const Node *node);

typedef struct {
    Node *cause;
    int code; /* an errno value: EAGAIN for retry-later, ECANCELED if no attempt was made */
    char *message;
    Time retry_time;  /* for unattended work; 0 for never */
    bool is_limit;    /* an execution limit is closed */
    bool is_outdated; /* `cause` is outdated */
} BuildError;

typedef struct {
    RequiredState required_state;
    Priority priority;
    const char *started_by;
    RequestEpoch since;  /* take in the changes to unwatched files from before this epoch */
    Time start_deadline; /* start no job after this; 0 for no limit */
    Time start_time;     /* a command that has failed since then is not run again; 0 for now */
    Callback *done;      /* called inside scheduler_run, so it must only record the event */
    void *data;
} GoalOptions;

/* The goals of one reader, one `build`, or one round of unattended work. */
typedef struct GoalSet GoalSet;

/* Takes over `goals`, an array of Node. The work is done by scheduler_run. */
GoalSet *goal_set_new(Scheduler *scheduler, GPtrArray *goals, const GoalOptions *options);

/* `done` is not called afterwards. With `cancel`, its jobs that have not started never will. */
void goal_set_release(GoalSet *goal_set, bool cancel);

const GPtrArray *goal_set_get_goals(const GoalSet *goal_set);

/* Returns nullptr if `node` has had no error in `goal_set`. */
const BuildError *goal_set_get_error(const GoalSet *goal_set, const Node *node);

/* `error` is nullptr if `node` is in the required state. Must only record the event. */
typedef void TaskEndedCallback(Node *node, const BuildError *error, Priority priority, void *data);

/* All pointers are borrowed. */
typedef struct {
    Resolver *resolver;
    Evaluator *evaluator;
    JobTable *jobs;
    FailureTable *failures;
    LimitTable *limits;
    Importer *importer;
    Store *store;
    RemoteClient *remote;
    const SourceAliases *aliases;
    Time start_time;          /* of the process: eager rules retry the failures from before it */
    NodeVisitor *task_queued; /* a `claim` rule's task waits for a slot; may invalidate sources */
    TaskEndedCallback *task_ended;
    Callback *has_work; /* scheduler_run should be called */
    void *data;
} SchedulerOptions;

Scheduler *scheduler_new(const SchedulerOptions *options);

/* Every GoalSet must have been released. */
void scheduler_free(Scheduler *scheduler);

/* Runs for about a millisecond. Returns whether more work is ready. */
bool scheduler_run(Scheduler *scheduler);

/* Evaluates `node` now if that needs no waiting, and otherwise starts to. */
void scheduler_evaluate(Scheduler *scheduler, Node *node, RequestEpoch since);

/* Events from the graph and the job table, for the tasks that wait on them. */
void scheduler_on_invalidated(Node *node);
void scheduler_on_hashed(Node *node);
void scheduler_on_job_ended(Scheduler *scheduler, ActiveJob *active);

/* Records the outcome of `active` in the index and the graph. */
void scheduler_commit_job(Scheduler *scheduler, ActiveJob *active);

/* Returns whether the command of the resolved `node` has been seen to write several objects. If so,
 * sets `group` to a digest that the objects of one run share. */
bool get_known_split_group(const Graph *graph, const Node *node, Digest *group);

/* Names a source of `node` that is being written or has not settled; or returns nullptr. */
char *scheduler_describe_source_wait(const Scheduler *scheduler, const Node *node);

/* Visits the nodes whose jobs wait for a slot, in order. */
typedef void QueuedNodeVisitor(const Node *node, const char *started_by, void *data);
void scheduler_visit_queued(const Scheduler *scheduler, QueuedNodeVisitor *visit, void *data);
