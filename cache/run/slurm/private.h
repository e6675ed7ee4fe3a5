/* Internals of the Slurm executor, used by one thread. A queue holds the tasks that have the same
 * Slurm options. Its workers claim tasks when idle, so short tasks share a job and long ones run in
 * parallel. Workers communicate only through files in the queue's directory:
 *
 * - todo/N: the bash script that defines task N.
 * - news/N.taken: the worker's id. Exclusive creation claims the task, or withdraws it.
 * - news/N.done: the exit status and each object's size. If the executor creates it first, the
 *   worker claims no further task and can be cancelled.
 * - news/ID.gone: worker ID has exited.
 * - logs/N.trace: the trace file, unless the command is to run without the executable `tracer`.
 * - logs/N and logs/ID: the output of the command and of Slurm. */
#pragma once

#include "cache/run/exec_plan.h"
#include "cache/run/exit_status.h"

/* One element of a job array. */
typedef struct {
    const char *id; /* such as 1234_5 */
    const char *state, *node, *partitions, *account, *reason;
} SlurmJob;

typedef void SlurmJobVisitor(const SlurmJob *job, void *data);
bool slurm_job_has_ended(const SlurmJob *job);

/* The next three functions block on a Slurm command. All jobs of a queue have the same `name`.
 * ETIMEDOUT means that the controller did not respond, but may have executed the request.
 * Submits `directory`/worker.sh; `options` may be nullptr. The caller frees the returned id. */
char *slurm_submit_array(const Spawner *spawner, const char *name, const char *directory,
                         char *const *options, unsigned count, GError **error);

/* Includes recently terminated jobs. */
bool slurm_list_jobs(const Spawner *spawner, const char *name, SlurmJobVisitor *visit, void *data,
                     GError **error);

/* If `ids` is nullptr, cancels all jobs called `name`. */
bool slurm_cancel_jobs(const Spawner *spawner, const char *name, const GPtrArray *ids,
                       GError **error);

typedef struct {
    char *id;
    unsigned task_count;  /* claimed and unfinished */
    bool is_exiting;      /* claims no further task */
    bool is_exit_handled; /* the exit was requested, or was reported as a task's error */
    bool is_listed;       /* by the last squeue */
    Time end_time;        /* when the exit was observed, or 0 */
    char *state, *node;   /* final values from squeue; nullptr if the job disappeared */
} SlurmWorker;

/* The workers of one queue: submitted on demand, and polled through squeue with backoff. */
typedef struct SlurmPool SlurmPool;

/* Borrows all arguments. */
SlurmPool *slurm_pool_new(const Spawner *spawner, const char *name, const char *directory,
                          char *const *options);

/* Cancels every worker. */
void slurm_pool_free(SlurmPool *pool);

/* Runs squeue if a poll is due. */
void slurm_pool_poll(SlurmPool *pool);
void slurm_pool_expedite_poll(SlurmPool *pool);

/* Creates the worker if `id` is unknown. `pool` owns the result. */
SlurmWorker *slurm_pool_get_worker(SlurmPool *pool, const char *id);
void slurm_pool_reset_failures(SlurmPool *pool);
void slurm_pool_stop_worker(SlurmPool *pool, SlurmWorker *worker);

/* Submits workers as needed. Fails if no worker can start for the waiting tasks. */
bool slurm_pool_scale(SlurmPool *pool, unsigned waiting_count, Time mean_duration, GError **error);

/* Returns why `worker` exited, or nullptr after a normal exit; the caller frees it. Appends Slurm's
 * output to `log`, which may be nullptr. */
char *slurm_pool_describe_exit(const SlurmPool *pool, const SlurmWorker *worker, LogBuffer *log);

typedef struct {
    CommandRun *run;
    ExecPlan *plan;
    char *script;
    const char *directory; /* the queue's, once published */
    char number[24];

    SlurmWorker *worker;
    Time start_time, result_time, cancel_time, stop_time; /* when observed, or 0 */
    GStrv result;                                         /* the words of N.done */
    LogBuffer slurm_log;
    bool is_poll_expedited; /* because the worker is exiting */
    bool is_abandoned;      /* cancelled, but Slurm never confirmed termination */
} SlurmTask;

SlurmTask *slurm_task_new(CommandRun *run, GError **error);
bool slurm_task_publish(SlurmTask *task, const char *directory, guint64 number, GError **error);

/* `kind` is "taken" or "done". */
void slurm_task_read_event(SlurmTask *task, const char *kind, SlurmPool *pool);

/* Returns false if a worker has claimed `task`. */
bool slurm_task_withdraw(const SlurmTask *task);

/* Returns true once `task->run` has its final status. */
bool slurm_task_advance(SlurmTask *task, SlurmPool *pool);

/* Removes the files of `task`, frees it, and calls the run's completion callback. */
void slurm_task_finish(SlurmTask *task);

typedef struct SlurmQueue SlurmQueue;

/* Creates a directory under `parent`, whose name is also the name of the queue's jobs. */
SlurmQueue *slurm_queue_new(const Spawner *spawner, const char *parent, char *const *options,
                            GError **error);

/* Requires that `queue` is empty. */
void slurm_queue_free(SlurmQueue *queue);
bool slurm_queue_is_empty(const SlurmQueue *queue);
bool slurm_queue_has_options(const SlurmQueue *queue, char *const *options);
void slurm_queue_add_task(SlurmQueue *queue, SlurmTask *task);

/* Advances all tasks and workers. Returns when a task was last added, claimed or finished. */
Time slurm_queue_poll(SlurmQueue *queue);
