/* The scheduler's internals. A task takes one node to a RequiredState. It is always in one queue:
 * ready, waiting for another task or a job, waiting for a slot, or suspended. Each step starts from
 * the current state of the graph, so a change only has to invalidate the node. */
#pragma once

#include "cache/graph/freeze.h"
#include "cache/schedule/scheduler.h"

constexpr char UNSTABLE_INPUTS[] =
    "its parents keep changing, unless its own command rewrites them";

typedef struct Task Task;

struct Task {
    GList link;
    GQueue *queue;
    Node *node; /* nullptr for the root task of a GoalSet */
    GoalSet *goal_set;
    Task *next;     /* of the same node */
    GQueue waiters; /* Task */
    Timer *sleep_timer;
    uint32_t cursor; /* the dependencies from this index on may still have tasks */
    RequiredState required_state : 2;
    RequiredState parent_state : 2; /* what it is waiting for */
    bool is_awaiting_parents : 1;
    bool has_slot : 1;
    bool is_importing : 1;
    bool has_seen_writer : 1; /* stays set across sleeps */
    uint8_t round_count, run_count, sleep_count;
};

struct GoalSet {
    Scheduler *scheduler;
    GoalOptions options;
    TriggerId trigger;
    Time start_time;
    unsigned reference_count;
    bool is_cancelled;
    bool is_unstable; /* a job had to be repeated, so its later jobs run in `freeze` */
    Freeze *freeze;   /* or nullptr */
    GPtrArray *goals;
    guint started_count;
    Task *root_task;    /* nullptr once it is done */
    GHashTable *errors; /* Node -> BuildError; nullptr while empty */
};

struct Scheduler {
    SchedulerOptions options;
    Graph *graph;
    GQueue ready;                          /* a stack, so that few tasks are alive at once */
    GQueue slot_queues[2][PRIORITY_COUNT]; /* local, then cluster */
    GQueue *throttled;                     /* by rule id: held by its `jobs` option */
    GQueue suspended;                      /* sleeping, hashing or importing */
    bool may_have_throttled;
    GoalSet *evaluations; /* owns the tasks of scheduler_evaluate */
};

static inline Scheduler *task_get_scheduler(const Task *task)
{
    return task->goal_set->scheduler;
}

static inline Graph *task_get_graph(const Task *task)
{
    return task->goal_set->scheduler->graph;
}

static inline Time task_get_time(const Task *task)
{
    return loop_get_time(task_get_graph(task)->loop);
}

static inline Priority task_get_priority(const Task *task)
{
    return task->goal_set->options.priority;
}

/* task.c */

Task *task_new(GoalSet *goal_set, Node *node, RequiredState state);

/* Starts or joins the work on `node`. Returns nullptr if it is in `state`, or has an error. */
Task *task_request(GoalSet *goal_set, Node *node, RequiredState state);
Task *task_find(const Node *node, RequiredState state);
void task_move(Task *task, GQueue *queue);
void task_wake(Task *task);
void task_sleep(Task *task, Time wake_time);
void task_queue_for_slot(Task *task, const Rule *rule);
GQueue *task_get_slot_queue(const Task *task, const Rule *rule);

/* These free `task`. */
void task_end(Task *task);
void task_propagate_error(Task *task, const BuildError *error);
void task_fail(Task *task, BuildError error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Takes over a reference to `error`, a GRcBox. */
void goal_set_add_error(GoalSet *goal_set, Node *node, BuildError *error);
void goal_set_unref(GoalSet *goal_set);

/* goal_set.c and task_step.c: each runs a task as far as it can go without waiting. */

void goal_set_step(GoalSet *goal_set);
void task_step(Task *task);

/* Call before a job of `task` starts. Freezes the sources of a reader if they keep changing. */
void freeze_unstable_sources(const Task *task);

/* source_wait.c */

/* Puts `task` to sleep, or fails it after SOURCE_WAIT_TIMEOUT. */
void await_writer(Task *task, Node *source);

/* Returns true if all sources are complete. Otherwise `task` is sleeping, or has ended. */
bool await_sources(Task *task, const Rule *rule);

/* For a node that `has_removed_inputs`. Returns true once their directories are unchanged for long
 * enough. Otherwise `task` is sleeping, or has ended. */
bool await_removals(Task *task);

/* Returns 0 if it is unknown. */
Time get_source_ctime(const Scheduler *scheduler, const Node *source);

/* split.c */

/* Returns a digest of the command and the parents' paths of the resolved `node`. */
Digest compute_split_group(const Node *node, const Rule *rule);

/* Sets the split of `active`, if its command may write other objects than `node`. */
void plan_split(const Scheduler *scheduler, ActiveJob *active, const Node *node,
                const Action *action);

/* For an ended job with a split. Records whether it wrote other objects. */
void record_split_outcome(Graph *graph, const ActiveJob *active);

/* job_spec.c */

/* Returns the digest of an evicted result that an in-place job may delete from the real `path`.
 * Salvaging that file would undo the eviction. */
Digest get_expendable_digest(const SchedulerOptions *options, const char *path);

/* For a stale `node` whose parents all have content. */
ActiveJob *create_job(const Scheduler *scheduler, const Node *node, Digest key);

/* Returns a running job that has an output in common with the action of `node`, or nullptr. */
ActiveJob *find_conflicting_job(const Scheduler *scheduler, const Node *node);
