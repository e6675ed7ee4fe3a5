/* The running jobs, the slots that they occupy, and those that ended recently. Jobs refer to
 * paths, not nodes, so the table outlives the graph. */
#pragma once

#include "cache/job/job.h"

typedef enum {
    PRIORITY_READ_AHEAD,
    PRIORITY_EAGER,
    PRIORITY_BUILD,
    PRIORITY_READER,
    PRIORITY_COMMAND, /* a running command is reading the mount */
    PRIORITY_COUNT
} Priority;

typedef struct JobTable JobTable;

typedef struct {
    Job job;
    RuleSet *rules;
    GStringChunk *strings;
    const char *path;       /* its first object, or its tag */
    const char *started_by; /* interned */
    Priority priority;
    Time start_time;
    GArray *inputs;             /* VersionInput */
    GHashTable *opened;         /* path -> index into `inputs`; nullptr until it reads the mount */
    GBytes *serialized_parents; /* for the keys of a split's objects; otherwise nullptr */
    Version version;            /* complete but for the blob and the times */
    unsigned blocked_reads;     /* reads of the mount that the command is waiting in */
    bool is_syncing;            /* recorded, but its results may not be served yet */
    GQueue waiters;             /* owned by the scheduler */
    JobTable *table;
    GList link;
} ActiveJob;

typedef struct {
    char *path;
    const char *started_by;
    Time start_time, end_time;
    char *error_message; /* nullptr if it succeeded */
} JobRecord;

typedef void ActiveJobVisitor(ActiveJob *active, void *data);

typedef struct {
    Loop *loop;
    Store *store;
    unsigned slot_count;
    ExecutorKind default_executor;
    Executor *local_executor; /* owned by the table; nullptr for local_executor_new() */
    ActiveJobVisitor *commit; /* must record the results in the index */
    ActiveJobVisitor *ended;  /* after `commit`; if a source was consumed, after the sync too */
    Callback *slot_freed;
    void *data;
} JobTableOptions;

JobTable *job_table_new(const JobTableOptions *options, GError **error);

/* Cancels every job, and runs the loop until they have ended. */
void job_table_stop(JobTable *table);
void job_table_free(JobTable *table);

JobContext *job_table_get_context(const JobTable *table);
unsigned job_table_get_slot_count(const JobTable *table);
bool job_table_uses_cluster(const JobTable *table, const Rule *rule);
bool job_table_has_slot(const JobTable *table, bool on_cluster);

/* Returns why the commands of `rule` lack a complete trace, as far as is known; or nullptr. */
const char *job_table_get_untraced_reason(const JobTable *table, const Rule *rule);

/* Returns whether `rule` runs as many jobs as its `jobs` option and its scratch paths allow. */
bool job_table_is_rule_saturated(const JobTable *table, const Rule *rule);

/* Returns whether it is safe to run `rule` speculatively, and to cancel it. */
bool job_table_can_read_ahead(const JobTable *table, const Rule *rule);

/* Cancels up to `count` read-ahead jobs, the latest first. */
void job_table_preempt(JobTable *table, unsigned count);

/* Takes ownership of `active`. */
void job_table_start(JobTable *table, ActiveJob *active);

/* These return nullptr if no job builds the object `path`, or owns the process `pid`. */
ActiveJob *job_table_find(const JobTable *table, const char *path);
ActiveJob *job_table_find_by_process(JobTable *table, pid_t pid);

/* Returns whether a job has `path` as a parent, or has opened it through the mount. */
bool job_table_is_input_in_use(const JobTable *table, const char *path);

/* Records that the command has opened the object `path` through the mount. */
void active_job_add_opened_input(ActiveJob *active, const char *path, Digest digest);

/* Of ActiveJob and of JobRecord, oldest first. */
const GQueue *job_table_get_active(const JobTable *table);
const GQueue *job_table_get_history(const JobTable *table);

uint64_t job_table_get_start_count(const JobTable *table);
