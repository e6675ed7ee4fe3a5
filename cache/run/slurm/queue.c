#include "cache/run/slurm/private.h"

#include "cache/base/file_io.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char WORKER_SCRIPT[] = {
#embed "worker.sh"
};

struct SlurmQueue {
    char *directory;
    char **options;
    SlurmPool *pool;
    GHashTable *tasks; /* by number */
    guint64 next_task_number;
    Time activity_time;
    Time mean_duration;  /* moving average over completed tasks */
    bool needs_recovery; /* a job may still be running, so keep the directory */
};

static bool create_queue_directory(char *directory, GError **error)
{
    if (!make_parent_directories(directory) || !g_mkdtemp(directory))
        return fail_with_errno(error, "cannot make %s", directory);
    static const char *const subdirectories[] = {"todo", "news", "logs"};
    for (size_t i = 0; i < G_N_ELEMENTS(subdirectories); i++) {
        g_autofree char *path = g_build_filename(directory, subdirectories[i], nullptr);
        if (mkdir(path, 0700) != 0)
            return fail_with_errno(error, "cannot make %s", path);
    }
    g_autofree char *script = g_build_filename(directory, "worker.sh", nullptr);
    if (!g_file_set_contents(script, WORKER_SCRIPT, sizeof WORKER_SCRIPT, error))
        return false;
    size_t tracer_size = 0;
    const char *tracer = get_tracer_image(&tracer_size);
    g_autofree char *tracer_path = g_build_filename(directory, "tracer", nullptr);
    if (!g_file_set_contents_full(tracer_path, tracer, (gssize)tracer_size,
                                  G_FILE_SET_CONTENTS_NONE, 0700, error))
        return false;
    /* The directory is the only record of the jobs. */
    return sync_parent_directories(directory) ||
           fail_with_errno(error, "cannot sync %s", directory);
}

SlurmQueue *slurm_queue_new(const Spawner *spawner, const char *parent, char *const *options,
                            GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(parent, nullptr);
    g_autofree char *directory = g_build_filename(absolute, "derivefs-XXXXXX", nullptr);
    if (!create_queue_directory(directory, error)) {
        remove_tree(AT_FDCWD, directory);
        return nullptr;
    }
    SlurmQueue *queue = g_new0(SlurmQueue, 1);
    queue->directory = g_steal_pointer(&directory);
    queue->options = g_strdupv((char **)options);
    queue->pool = slurm_pool_new(spawner, strrchr(queue->directory, '/') + 1, queue->directory,
                                 queue->options);
    queue->tasks = g_hash_table_new(g_str_hash, g_str_equal);
    return queue;
}

void slurm_queue_free(SlurmQueue *queue)
{
    slurm_pool_free(queue->pool);
    if (!queue->needs_recovery)
        remove_tree(AT_FDCWD, queue->directory);
    g_hash_table_unref(queue->tasks);
    g_strfreev(queue->options);
    g_free(queue->directory);
    g_free(queue);
}

bool slurm_queue_has_options(const SlurmQueue *queue, char *const *options)
{
    if (!queue->options || !options)
        return !queue->options && !options;
    return g_strv_equal((const char *const *)queue->options, (const char *const *)options);
}

bool slurm_queue_is_empty(const SlurmQueue *queue)
{
    return g_hash_table_size(queue->tasks) == 0;
}

void slurm_queue_add_task(SlurmQueue *queue, SlurmTask *task)
{
    g_autoptr(GError) error = nullptr;
    queue->activity_time = g_get_monotonic_time();
    if (slurm_task_publish(task, queue->directory, queue->next_task_number++, &error)) {
        g_hash_table_insert(queue->tasks, task->number, task);
    } else {
        run_set_failure(task->run, RUN_NOT_STARTED, "%s", error->message);
        slurm_task_finish(task);
    }
}

/* Returns false if the event file can be deleted. */
static bool handle_event(SlurmQueue *queue, const char *id, const char *kind)
{
    if (g_str_equal(kind, "gone")) {
        slurm_pool_get_worker(queue->pool, id)->is_exiting = true;
        return false;
    }
    SlurmTask *task = g_hash_table_lookup(queue->tasks, id);
    if (task && !task->start_time)
        queue->activity_time = g_get_monotonic_time();
    if (task)
        slurm_task_read_event(task, kind, queue->pool);
    return task != nullptr;
}

static void read_events(SlurmQueue *queue)
{
    g_autofree char *path = g_build_filename(queue->directory, "news", nullptr);
    g_autoptr(DIR) events = open_directory(AT_FDCWD, path);
    for (const char *name = read_entry_name(events); name; name = read_entry_name(events)) {
        g_auto(GStrv) parts = g_strsplit(name, ".", 2);
        const int directory_fd = dirfd(events);
        if (directory_fd >= 0 && parts[1] && !handle_event(queue, parts[0], parts[1]))
            unlinkat(directory_fd, name, 0);
    }
}

static void finish_task(SlurmQueue *queue, GHashTableIter *iterator, SlurmTask *task)
{
    if (task->result_time)
        queue->mean_duration += (task->result_time - task->start_time - queue->mean_duration) / 8;
    queue->needs_recovery |= task->is_abandoned;
    queue->activity_time = g_get_monotonic_time();
    g_hash_table_iter_remove(iterator);
    slurm_task_finish(task);
}

static void fail_waiting_tasks(SlurmQueue *queue, const char *reason)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, queue->tasks);
    for (SlurmTask *task; g_hash_table_iter_next(&iterator, nullptr, (void **)&task);)
        if (slurm_task_withdraw(task)) {
            run_set_failure(task->run, RUN_NOT_STARTED, "%s", reason);
            finish_task(queue, &iterator, task);
        }
}

Time slurm_queue_poll(SlurmQueue *queue)
{
    /* Poll first, so that a worker's last events are read no later than its exit. */
    slurm_pool_poll(queue->pool);
    read_events(queue);

    unsigned waiting_count = 0, running_count = 0;
    Time total_elapsed = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, queue->tasks);
    for (SlurmTask *task; g_hash_table_iter_next(&iterator, nullptr, (void **)&task);) {
        if (slurm_task_advance(task, queue->pool)) {
            finish_task(queue, &iterator, task);
        } else if (task->start_time) {
            running_count++;
            total_elapsed += g_get_monotonic_time() - task->start_time;
        } else {
            waiting_count++;
        }
    }
    const Time estimated_duration =
        MAX(queue->mean_duration, total_elapsed / MAX(running_count, 1));
    g_autoptr(GError) error = nullptr;
    if (!slurm_pool_scale(queue->pool, waiting_count, estimated_duration, &error))
        fail_waiting_tasks(queue, error->message);
    return queue->activity_time;
}
