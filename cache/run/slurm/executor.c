/* While runs are pending, one worker thread, the poller, services all queues. */
#include "cache/run/slurm/executor.h"

#include "cache/base/file_io.h"
#include "cache/run/slurm/private.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

static constexpr Time BATCH_DELAY = SECOND / 50;
static constexpr Time MAX_POLL_DELAY = SECOND;
static constexpr Time QUEUE_IDLE_TIMEOUT = 2 * SECOND; /* keeps workers for dependent tasks */
static constexpr Time RECOVERY_TIMEOUT = 120 * SECOND;

typedef struct {
    Executor executor;
    Loop *loop;
    char *directory;
    Spawner spawner;
    GPtrArray *queues; /* used only by the poller */

    pthread_mutex_t lock; /* guards the fields below */
    pthread_cond_t changed;
    GPtrArray *new_tasks; /* SlurmTask */
    bool is_polling, has_wakeup, is_closing;
} SlurmExecutor;

static void enqueue_task(SlurmExecutor *slurm, SlurmTask *task)
{
    char *const *options = task->run->invocation.rule->options.slurm;
    for (guint i = 0; i < slurm->queues->len; i++)
        if (slurm_queue_has_options(slurm->queues->pdata[i], options)) {
            slurm_queue_add_task(slurm->queues->pdata[i], task);
            return;
        }
    g_autoptr(GError) error = nullptr;
    SlurmQueue *queue = slurm_queue_new(&slurm->spawner, slurm->directory, options, &error);
    if (queue) {
        g_ptr_array_add(slurm->queues, queue);
        slurm_queue_add_task(queue, task);
    } else {
        run_set_failure(task->run, RUN_NOT_STARTED, "%s", error->message);
        slurm_task_finish(task);
    }
}

/* Returns the delay until the next poll, which grows with the queues' idle time. */
static Time poll_queues(const SlurmExecutor *slurm, bool is_closing)
{
    Time delay = MAX_POLL_DELAY;
    for (guint i = slurm->queues->len; i-- > 0;) {
        SlurmQueue *queue = slurm->queues->pdata[i];
        const Time activity_time = slurm_queue_poll(queue);
        const Time idle_time = g_get_monotonic_time() - activity_time;
        delay = MIN(delay, idle_time / 8);
        if (slurm_queue_is_empty(queue) && (is_closing || idle_time > QUEUE_IDLE_TIMEOUT))
            slurm_queue_free(g_ptr_array_steal_index(slurm->queues, i));
    }
    return delay;
}

static void run_poller(void *data)
{
    SlurmExecutor *slurm = data;
    pthread_mutex_lock(&slurm->lock);
    while (slurm->new_tasks->len > 0 || slurm->queues->len > 0) {
        slurm->has_wakeup = false;
        pthread_mutex_unlock(&slurm->lock);
        /* Runs arrive in bursts; batch each burst into one job array. */
        g_usleep(BATCH_DELAY);
        pthread_mutex_lock(&slurm->lock);
        g_autoptr(GPtrArray) new_tasks = slurm->new_tasks;
        slurm->new_tasks = g_ptr_array_new();
        const bool is_closing = slurm->is_closing;
        pthread_mutex_unlock(&slurm->lock);

        for (guint i = 0; i < new_tasks->len; i++)
            enqueue_task(slurm, new_tasks->pdata[i]);
        const Time delay = poll_queues(slurm, is_closing);
        const Time wake_time = g_get_monotonic_time() + delay;
        const struct timespec deadline = {wake_time / SECOND, wake_time % SECOND * 1000};

        pthread_mutex_lock(&slurm->lock);
        if (slurm->queues->len > 0 && !slurm->has_wakeup && delay > 0)
            pthread_cond_clockwait(&slurm->changed, &slurm->lock, CLOCK_MONOTONIC, &deadline);
    }
    slurm->is_polling = false;
    pthread_cond_broadcast(&slurm->changed);
    pthread_mutex_unlock(&slurm->lock);
}

/* Requires `slurm->lock`. */
static void wake_poller(SlurmExecutor *slurm)
{
    slurm->has_wakeup = true;
    pthread_cond_broadcast(&slurm->changed);
}

static void start_run(Executor *executor, CommandRun *run)
{
    SlurmExecutor *slurm = (SlurmExecutor *)executor;
    g_autoptr(GError) error = nullptr;
    SlurmTask *task = slurm_task_new(run, &error);
    if (!task) {
        run_set_failure(run, RUN_NOT_STARTED, "%s", error->message);
        run->on_finished(run->data);
        return;
    }
    pthread_mutex_lock(&slurm->lock);
    g_ptr_array_add(slurm->new_tasks, task);
    if (!slurm->is_polling)
        loop_offload(slurm->loop, POOL_BLOCKING, run_poller, nullptr, slurm);
    slurm->is_polling = true;
    wake_poller(slurm);
    pthread_mutex_unlock(&slurm->lock);
}

static void cancel_run(Executor *executor, CommandRun *run)
{
    SlurmExecutor *slurm = (SlurmExecutor *)executor;
    run->is_cancelled = true;
    pthread_mutex_lock(&slurm->lock);
    wake_poller(slurm);
    pthread_mutex_unlock(&slurm->lock);
}

static void free_executor(Executor *executor)
{
    SlurmExecutor *slurm = (SlurmExecutor *)executor;
    pthread_mutex_lock(&slurm->lock);
    slurm->is_closing = true;
    wake_poller(slurm);
    while (slurm->is_polling)
        pthread_cond_wait(&slurm->changed, &slurm->lock);
    pthread_mutex_unlock(&slurm->lock);
    pthread_cond_destroy(&slurm->changed);
    pthread_mutex_destroy(&slurm->lock);
    g_ptr_array_unref(slurm->new_tasks);
    g_ptr_array_unref(slurm->queues);
    spawner_clear(&slurm->spawner);
    g_free(slurm->directory);
    g_free(slurm);
}

Executor *slurm_executor_new(Loop *loop, const char *directory)
{
    SlurmExecutor *slurm = g_new0(SlurmExecutor, 1);
    slurm->executor = (Executor){start_run, cancel_run, free_executor};
    slurm->loop = loop;
    slurm->directory = g_strdup(directory);
    spawner_init(&slurm->spawner);
    slurm->queues = g_ptr_array_new();
    slurm->new_tasks = g_ptr_array_new();
    pthread_mutex_init(&slurm->lock, nullptr);
    pthread_cond_init(&slurm->changed, nullptr);
    return &slurm->executor;
}

static void count_active_job(const SlurmJob *job, void *count)
{
    *(unsigned *)count += !slurm_job_has_ended(job);
}

static bool cancel_and_wait(const char *name, GError **error)
{
    g_auto(Spawner) spawner;
    spawner_init(&spawner);
    if (!slurm_cancel_jobs(&spawner, name, nullptr, error))
        return false;
    const Time deadline = g_get_monotonic_time() + RECOVERY_TIMEOUT;
    for (Time delay = SECOND / 4; g_get_monotonic_time() < deadline;
         delay = MIN(2 * delay, 8 * SECOND)) {
        unsigned active_count = 0;
        if (!slurm_list_jobs(&spawner, name, count_active_job, &active_count, error))
            return false;
        if (active_count == 0)
            return true;
        g_usleep(delay);
    }
    return fail_with_code(error, EBUSY, "they were cancelled, but have not ended");
}

bool slurm_cancel_orphaned_jobs(const char *directory, GError **error)
{
    g_autoptr(DIR) queues = open_directory(AT_FDCWD, directory);
    for (const char *name = read_entry_name(queues); name; name = read_entry_name(queues)) {
        g_autofree char *todo = g_build_filename(name, "todo", nullptr);
        remove_tree(dirfd(queues), todo);
        if (!cancel_and_wait(name, error)) {
            g_prefix_error(error,
                           "the Slurm jobs named %s may still be running (if they are not, remove "
                           "%s/%s): ",
                           name, directory, name);
            return false;
        }
        remove_tree(dirfd(queues), name);
    }
    return true;
}
