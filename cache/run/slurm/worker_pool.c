#include "cache/run/slurm/private.h"

#include "cache/base/error.h"

#include <errno.h>
#include <string.h>

static constexpr int INITIAL_ARRAY_SIZE = 16;    /* used until task durations are known */
static constexpr unsigned MAX_ARRAY_SIZE = 1000; /* Slurm's default limit */
static constexpr unsigned MAX_FAILURES = 3;
static constexpr Time WORK_PER_WORKER = 10 * SECOND; /* shorter tasks share a worker */
static constexpr Time SUBMISSION_INTERVAL = SECOND;
static constexpr Time MIN_POLL_INTERVAL = SECOND / 2;
static constexpr Time INITIAL_POLL_DELAY = 2 * SECOND;
static constexpr Time MAX_POLL_INTERVAL = 30 * SECOND;

struct SlurmPool {
    const Spawner *spawner;
    const char *name, *directory;
    char *const *options;
    GHashTable *workers; /* by id */
    GPtrArray *active;   /* workers that are not yet reaped */
    GPtrArray *ids_to_cancel;
    Time next_poll, poll_interval, next_submission;
    unsigned max_array_size;
    unsigned failure_count; /* idle workers lost since a task last started */
    char *last_error;
    Time submission_backoff; /* 0 unless the latest sbatch timed out */
    bool is_unreachable;
    bool has_unconfirmed_submission; /* sbatch timed out, and squeue has not responded since */
};

static void free_worker(void *data)
{
    SlurmWorker *worker = data;
    g_free(worker->id);
    g_free(worker->state);
    g_free(worker->node);
    g_free(worker);
}

SlurmPool *slurm_pool_new(const Spawner *spawner, const char *name, const char *directory,
                          char *const *options)
{
    SlurmPool *pool = g_new(SlurmPool, 1);
    *pool = (SlurmPool){spawner, name, directory, options, .max_array_size = MAX_ARRAY_SIZE};
    pool->workers = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, free_worker);
    pool->active = g_ptr_array_new();
    pool->ids_to_cancel = g_ptr_array_new();
    pool->next_poll = G_MAXINT64;
    pool->poll_interval = MAX_POLL_INTERVAL;
    return pool;
}

void slurm_pool_free(SlurmPool *pool)
{
    /* If this fails, the workers find no queue directory when they start, and exit. */
    if (pool->active->len > 0 || pool->has_unconfirmed_submission)
        slurm_cancel_jobs(pool->spawner, pool->name, nullptr, nullptr);
    g_ptr_array_unref(pool->active);
    g_ptr_array_unref(pool->ids_to_cancel);
    g_hash_table_unref(pool->workers);
    g_free(pool->last_error);
    g_free(pool);
}

SlurmWorker *slurm_pool_get_worker(SlurmPool *pool, const char *id)
{
    SlurmWorker *worker = g_hash_table_lookup(pool->workers, id);
    if (!worker) {
        worker = g_new0(SlurmWorker, 1);
        worker->id = g_strdup(id);
        g_hash_table_insert(pool->workers, worker->id, worker);
        g_ptr_array_add(pool->active, worker);
    }
    return worker;
}

static void schedule_poll(SlurmPool *pool, Time interval)
{
    pool->poll_interval = MIN(pool->poll_interval, interval);
    pool->next_poll = MIN(pool->next_poll, g_get_monotonic_time() + interval);
}

void slurm_pool_expedite_poll(SlurmPool *pool)
{
    schedule_poll(pool, MIN_POLL_INTERVAL);
}

void slurm_pool_reset_failures(SlurmPool *pool)
{
    pool->failure_count = 0;
}

void slurm_pool_stop_worker(SlurmPool *pool, SlurmWorker *worker)
{
    worker->is_exiting = worker->is_exit_handled = true;
    g_ptr_array_add(pool->ids_to_cancel, worker->id);
    slurm_pool_expedite_poll(pool);
}

static void record_failure(SlurmPool *pool, unsigned weight, char *reason)
{
    pool->failure_count += weight;
    g_free(pool->last_error);
    pool->last_error = reason;
}

/* Limits on a user's or a group's total pass when other jobs end, but those on one job do not. */
static constexpr char PERMANENT_REASONS[] =
    "^(Partition(Config|NodeLimit|TimeLimit)|BadConstraints|InvalidQOS|(Account|QOS)NotAllowed|"
    "(QOS|Assoc)Max\\w*Per(Job|Node)\\w*|QOSMin\\w+)$";

/* Slurm accepts such a job but never starts it. `job->reason` may apply to only one partition. */
static bool is_unschedulable(const SlurmJob *job)
{
    if (!g_str_equal(job->state, "PENDING"))
        return false;
    /* Without accounting, some releases report this for a job that has no account and will run. */
    if (g_str_equal(job->reason, "InvalidAccount"))
        return *job->account && !g_str_equal(job->account, "(null)");
    return !strchr(job->partitions, ',') &&
           g_regex_match_simple(PERMANENT_REASONS, job->reason, G_REGEX_RAW, 0);
}

static void update_worker(const SlurmJob *job, void *data)
{
    SlurmPool *pool = data;
    SlurmWorker *worker = slurm_pool_get_worker(pool, job->id);
    worker->is_listed = true;
    if (!worker->end_time && slurm_job_has_ended(job)) {
        worker->end_time = g_get_monotonic_time();
        worker->state = g_strdup(job->state);
        worker->node = g_strdup(job->node);
    } else if (!worker->is_exiting && is_unschedulable(job)) {
        record_failure(
            pool, MAX_FAILURES,
            g_strdup_printf("Slurm cannot start job %s (%s): check the rule's slurm option",
                            job->id, job->reason));
        slurm_pool_stop_worker(pool, worker);
    }
}

void slurm_pool_poll(SlurmPool *pool)
{
    if (g_get_monotonic_time() < pool->next_poll)
        return;
    for (guint i = 0; i < pool->active->len; i++)
        ((SlurmWorker *)pool->active->pdata[i])->is_listed = false;
    g_autoptr(GError) error = nullptr;
    const bool has_response =
        slurm_list_jobs(pool->spawner, pool->name, update_worker, pool, &error);
    if (!has_response && !pool->is_unreachable)
        g_warning("still waiting for Slurm: %s", error->message);
    pool->is_unreachable = !has_response;
    pool->has_unconfirmed_submission &= !has_response;
    for (guint i = 0; has_response && i < pool->active->len; i++) {
        SlurmWorker *worker = pool->active->pdata[i];
        if (!worker->is_listed)
            worker->end_time = g_get_monotonic_time();
    }
    pool->poll_interval = MIN(2 * pool->poll_interval, MAX_POLL_INTERVAL);
    pool->next_poll = g_get_monotonic_time() + pool->poll_interval;
}

char *slurm_pool_describe_exit(const SlurmPool *pool, const SlurmWorker *worker, LogBuffer *log)
{
    static const char *const descriptions[][2] = {
        {"OUT_OF_MEMORY", "ran out of memory; give the rule a slurm option such as --mem=8G"},
        {"TIMEOUT", "reached its time limit; give the rule a slurm option such as --time=2:00:00"},
        {"CANCELLED", "was cancelled"},
        {"PREEMPTED", "was preempted"},
        {"NODE_FAIL", "was lost when its node failed"},
        {"FAILED", "failed; do the nodes share the store's filesystem?"},
    };
    if (!worker->state)
        return g_strdup_printf("Slurm job %s was cancelled, or is forgotten", worker->id);
    g_autofree char *path = g_build_filename(pool->directory, "logs", worker->id, nullptr);
    g_autofree char *output = nullptr;
    size_t length = 0;
    if (g_file_get_contents(path, &output, &length, nullptr) && log && length > 0)
        log_buffer_append(log, output, length);
    /* Without cgroups, Slurm enforces memory by cancelling the job. */
    const char *state = output && strstr(output, "memory limit") ? "OUT_OF_MEMORY" : worker->state;
    if (g_str_equal(state, "COMPLETED"))
        return nullptr;
    const char *description = state;
    for (size_t i = 0; i < G_N_ELEMENTS(descriptions); i++)
        if (g_str_equal(state, descriptions[i][0]))
            description = descriptions[i][1];
    return g_strdup_printf("Slurm job %s%s%s %s", worker->id, *worker->node ? " on " : "",
                           worker->node, description);
}

/* Removes exited workers from `pool->active`. Returns the number of idle workers. */
static unsigned reap_workers(SlurmPool *pool)
{
    unsigned idle_count = 0;
    for (guint i = pool->active->len; i-- > 0;) {
        const SlurmWorker *worker = pool->active->pdata[i];
        idle_count += !worker->end_time && !worker->is_exiting && worker->task_count == 0;
        if (!worker->end_time)
            continue;
        g_ptr_array_remove_index_fast(pool->active, i);
        char *reason =
            worker->is_exit_handled ? nullptr : slurm_pool_describe_exit(pool, worker, nullptr);
        /* A job that a user cancelled is not resubmitted. */
        const bool is_cancelled = !worker->state || g_str_equal(worker->state, "CANCELLED");
        if (reason)
            record_failure(pool, is_cancelled ? MAX_FAILURES : 1, reason);
    }
    return idle_count;
}

/* The next squeue registers the workers, if the controller did accept them. */
static void defer_submission(SlurmPool *pool, const GError *error)
{
    if (!pool->submission_backoff)
        g_warning("waiting for Slurm: %s", error->message);
    pool->has_unconfirmed_submission = true;
    pool->submission_backoff =
        CLAMP(2 * pool->submission_backoff, SUBMISSION_INTERVAL, MAX_POLL_INTERVAL);
    pool->next_submission = g_get_monotonic_time() + pool->submission_backoff;
    schedule_poll(pool, pool->submission_backoff);
}

/* Fails only if Slurm refuses the array. */
static bool submit_workers(SlurmPool *pool, unsigned count, GError **error)
{
    g_autoptr(GError) submit_error = nullptr;
    g_autofree char *array_id = slurm_submit_array(pool->spawner, pool->name, pool->directory,
                                                   pool->options, count, &submit_error);
    if (g_error_matches(submit_error, CACHE_ERROR, ETIMEDOUT)) {
        defer_submission(pool, submit_error);
        return true;
    }
    for (unsigned i = 0; array_id && i < count; i++) {
        g_autofree char *id = g_strdup_printf("%s_%u", array_id, i);
        slurm_pool_get_worker(pool, id);
    }
    pool->submission_backoff = 0;
    pool->next_submission = g_get_monotonic_time() + SUBMISSION_INTERVAL;
    schedule_poll(pool, INITIAL_POLL_DELAY);
    if (!array_id)
        g_propagate_error(error, g_steal_pointer(&submit_error));
    return array_id != nullptr;
}

/* A site may limit the size of an array, and how many jobs one user has. */
static bool submit_within_limits(SlurmPool *pool, unsigned count, GError **error)
{
    if (count > 1) {
        if (submit_workers(pool, count, nullptr))
            return true;
        pool->max_array_size = count / 2;
    }
    if (submit_workers(pool, 1, pool->active->len > 0 ? nullptr : error))
        return true;
    if (pool->active->len == 0)
        return false;
    pool->next_submission = g_get_monotonic_time() + MAX_POLL_INTERVAL;
    return true;
}

bool slurm_pool_scale(SlurmPool *pool, unsigned waiting_count, Time mean_duration, GError **error)
{
    if (pool->ids_to_cancel->len > 0 && !pool->is_unreachable) {
        pool->is_unreachable =
            !slurm_cancel_jobs(pool->spawner, pool->name, pool->ids_to_cancel, nullptr);
        if (!pool->is_unreachable)
            g_ptr_array_set_size(pool->ids_to_cancel, 0);
    }
    const unsigned idle_count = reap_workers(pool);
    if (waiting_count == 0)
        pool->failure_count = 0;
    if (pool->failure_count >= MAX_FAILURES)
        return idle_count > 0 || fail_with_code(error, EIO, "%s", pool->last_error);
    const unsigned target_count = MIN(
        waiting_count, MAX(INITIAL_ARRAY_SIZE, waiting_count * mean_duration / WORK_PER_WORKER));
    if (target_count == 0 || idle_count > target_count / 2 || pool->has_unconfirmed_submission ||
        g_get_monotonic_time() < pool->next_submission)
        return true;
    return submit_within_limits(pool, MIN(target_count - idle_count, pool->max_array_size), error);
}
