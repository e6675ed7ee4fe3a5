#include "cache/run/slurm/private.h"

#include "cache/base/file_io.h"
#include "cache/run/script.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Maximum delay until the shared filesystem shows a file: NFS's default cache timeout. */
static constexpr Time VISIBILITY_TIMEOUT = 60 * SECOND;

static void append_path(GString *script, const char *path)
{
    g_autofree char *cwd = *path == '/' ? nullptr : g_get_current_dir();
    g_autofree char *absolute = cwd ? g_build_filename(cwd, path, nullptr) : g_strdup(path);
    script_append_word(g_string_append_c(script, ' '), absolute);
}

static char *format_task_script(const ExecPlan *plan, bool is_traced)
{
    const Invocation *invocation = plan->expansion->invocation;
    GString *script = g_string_new("directory=");
    script_append_word(script, plan->expansion->directory);
    g_string_append(script, "\nrequired_files=(");
    for (guint i = 0; i < plan->files->len; i++)
        append_path(script, plan->files->pdata[i]);
    for (size_t i = 0; i < invocation->parent_count; i++)
        append_path(script, invocation->parents[i].path);
    g_string_append(script, ")\nobjects=(");
    for (size_t i = 0; i < invocation->object_count; i++)
        append_path(script, invocation->objects[i].path);
    g_string_append_printf(script, ")\ntask() { %s env --",
                           plan->waits_for_eof ? "run_until_eof" : "exec");
    for (guint i = 0; i < plan->variables->len; i++)
        script_append_word(g_string_append_c(script, ' '), plan->variables->pdata[i]);
    if (is_traced)
        g_string_append_printf(
            script, " ${derivefs_tracer:+\"$derivefs_tracer\" %s}",
            invocation->rule->command.interpreter == INTERPRETER_SHELL ? "\"$BASH\"" : "\"\"");
    const GPtrArray *arguments = g_array_index(plan->programs, ProgramSpec, 0).arguments;
    for (guint i = 0; i < arguments->len; i++)
        if (i == 0 && invocation->rule->command.interpreter == INTERPRETER_SHELL)
            g_string_append(script, " \"$BASH\"");
        else
            script_append_word(g_string_append_c(script, ' '), arguments->pdata[i]);
    if (is_traced)
        g_string_append_printf(script, " %d<> \"$derivefs_trace\"", TRACE_FD);
    return g_string_free(g_string_append(script, "; }\n"), false);
}

SlurmTask *slurm_task_new(CommandRun *run, GError **error)
{
    g_autoptr(ExecPlan) plan = exec_plan_new(run);
    if (!exec_plan_finalize(plan, error))
        return nullptr;
    SlurmTask *task = g_new0(SlurmTask, 1);
    task->run = run;
    task->script = format_task_script(plan, run->trace_request);
    task->plan = g_steal_pointer(&plan);
    return task;
}

static char *get_task_path(const SlurmTask *task, const char *subdirectory, const char *suffix)
{
    return g_strconcat(task->directory, "/", subdirectory, "/", task->number, suffix, nullptr);
}

static bool write_trace_request(const SlurmTask *task, GError **error)
{
    g_autofree char *path = get_task_path(task, "logs", ".trace");
    g_autoptr(GString) request = trace_request_format(task->run->trace_request);
    return g_file_set_contents_full(path, request->str, (gssize)request->len,
                                    G_FILE_SET_CONTENTS_NONE, 0600, error);
}

bool slurm_task_publish(SlurmTask *task, const char *directory, guint64 number, GError **error)
{
    task->directory = directory;
    g_snprintf(task->number, sizeof task->number, "%012" PRIu64, number);
    if (task->run->trace_request && !write_trace_request(task, error))
        return false;
    g_autofree char *temporary_path = g_build_filename(directory, "draft", nullptr);
    g_autofree char *path = get_task_path(task, "todo", "");
    if (!g_file_set_contents_full(temporary_path, task->script, -1, G_FILE_SET_CONTENTS_NONE, 0600,
                                  error))
        return false;
    return rename(temporary_path, path) == 0 || fail_with_errno(error, "cannot write %s", path);
}

/* Returns nullptr until the line is completely written. */
static char *read_line(const SlurmTask *task, const char *suffix)
{
    g_autofree char *path = get_task_path(task, "news", suffix);
    g_autofree char *line = nullptr;
    if (!g_file_get_contents(path, &line, nullptr, nullptr) || !g_str_has_suffix(line, "\n"))
        return nullptr;
    return g_strndup(line, strlen(line) - 1);
}

void slurm_task_read_event(SlurmTask *task, const char *kind, SlurmPool *pool)
{
    if (!task->start_time)
        task->start_time = g_get_monotonic_time();
    if (!task->worker) {
        g_autofree char *id = read_line(task, ".taken");
        if (!id)
            return;
        task->worker = slurm_pool_get_worker(pool, id);
        task->worker->task_count++;
        slurm_pool_reset_failures(pool);
    }
    if (!task->result && !task->stop_time && g_str_equal(kind, "done")) {
        g_autofree char *line = read_line(task, ".done");
        task->result = line && *line ? g_strsplit(line, " ", -1) : nullptr;
        task->result_time = task->result ? g_get_monotonic_time() : 0;
    }
}

/* Returns false only if a worker created the file first. Any other error, such as ENOSPC, implies
 * that no worker did. */
static bool claim_event_file(const SlurmTask *task, const char *suffix)
{
    g_autofree char *path = get_task_path(task, "news", suffix);
    scoped_fd const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 || errno != EEXIST;
}

bool slurm_task_withdraw(const SlurmTask *task)
{
    return !task->start_time && claim_event_file(task, ".taken");
}

/* Opening the file, or else its directory, makes a network filesystem revalidate its cache. */
static bool has_size(const char *path, const char *size)
{
    scoped_fd const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        g_autofree char *name = g_path_get_dirname(path);
        g_autoptr(DIR) directory = opendir(name);
        read_entry_name(directory);
    }
    struct stat status;
    return stat(path, &status) == 0 &&
           (!S_ISREG(status.st_mode) || status.st_size == g_ascii_strtoll(size, nullptr, 10));
}

static const char *find_incomplete_object(const SlurmTask *task)
{
    const Invocation *invocation = &task->run->invocation;
    char **size = task->result + 1;
    for (size_t i = 0; i < invocation->object_count && *size; i++, size++)
        if (**size && !has_size(invocation->objects[i].path, *size))
            return invocation->objects[i].path;
    return nullptr;
}

static int get_exit_status(const SlurmTask *task)
{
    return (int)g_ascii_strtoll(task->result[0], nullptr, 10);
}

static bool check_objects(const SlurmTask *task)
{
    const char *incomplete_path =
        get_exit_status(task) == 0 ? find_incomplete_object(task) : nullptr;
    if (!incomplete_path)
        run_set_exit_status(task->run, get_exit_status(task));
    else if (task->cancel_time)
        run_set_cancelled(task->run);
    else if (g_get_monotonic_time() > task->result_time + VISIBILITY_TIMEOUT)
        run_set_failure(task->run, RUN_FAILED,
                        "Slurm job %s wrote %s, but a minute later it is not all here: is its "
                        "filesystem shared?",
                        task->worker->id, incomplete_path);
    else
        return false;
    return true;
}

/* The worker has exited, without a result or with a signal that Slurm may have sent. */
static bool handle_worker_exit(SlurmTask *task, const SlurmPool *pool)
{
    SlurmWorker *worker = task->worker;
    /* A worker that exited normally has written a result, which may not be visible yet. */
    const bool is_abnormal = worker->state && !g_str_equal(worker->state, "COMPLETED");
    if (!is_abnormal && !task->result && !task->stop_time && !task->cancel_time &&
        g_get_monotonic_time() < worker->end_time + VISIBILITY_TIMEOUT)
        return false;
    worker->is_exit_handled = true;
    g_autofree char *reason = slurm_pool_describe_exit(pool, worker, &task->slurm_log);
    if (task->cancel_time)
        run_set_cancelled(task->run);
    else if (task->stop_time)
        run_set_timed_out(task->run);
    else if (reason)
        run_set_failure(task->run, g_strcmp0(worker->state, "TIMEOUT") ? RUN_FAILED : RUN_TIMED_OUT,
                        "%s", reason);
    else if (task->result)
        run_set_exit_status(task->run, get_exit_status(task));
    else
        run_set_failure(task->run, RUN_FAILED, "Slurm job %s ended without a result", worker->id);
    return true;
}

static bool advance_unassigned(const SlurmTask *task, Time now)
{
    if (task->cancel_time && slurm_task_withdraw(task))
        run_set_cancelled(task->run);
    else if (task->start_time && now > task->start_time + VISIBILITY_TIMEOUT)
        run_set_failure(task->run, RUN_FAILED,
                        "a Slurm job was lost, or the disk was full, as it started");
    else
        return false;
    return true;
}

bool slurm_task_advance(SlurmTask *task, SlurmPool *pool)
{
    const Time now = g_get_monotonic_time();
    if (!task->cancel_time && task->run->is_cancelled)
        task->cancel_time = now;
    if (!task->worker)
        return advance_unassigned(task, now);
    if (task->result && get_exit_status(task) <= 128)
        return check_objects(task);
    if (task->worker->end_time)
        return handle_worker_exit(task, pool);
    if (task->worker->is_exiting && !task->is_poll_expedited) {
        task->is_poll_expedited = true;
        slurm_pool_expedite_poll(pool);
    }
    if (task->cancel_time && now > task->cancel_time + VISIBILITY_TIMEOUT) {
        task->is_abandoned = true;
        run_set_cancelled(task->run);
        return true;
    }
    const bool is_timed_out =
        (now - task->start_time) / SECOND >= task->run->invocation.rule->options.timeout;
    if ((task->cancel_time || is_timed_out) && !task->stop_time &&
        claim_event_file(task, ".done")) {
        task->stop_time = now;
        slurm_pool_stop_worker(pool, task->worker);
    }
    return false;
}

static void remove_file(const SlurmTask *task, const char *subdirectory, const char *suffix)
{
    g_autofree char *path = get_task_path(task, subdirectory, suffix);
    unlink(path);
}

static GBytes *read_log(SlurmTask *task)
{
    LogBuffer log = {};
    g_autofree char *path = get_task_path(task, "logs", "");
    scoped_fd const int fd = open(path, O_RDONLY | O_CLOEXEC);
    while (log_buffer_read(&log, fd) > 0)
        continue;
    g_autoptr(GBytes) slurm_log = log_buffer_steal(&task->slurm_log);
    if (slurm_log)
        log_buffer_append(&log, g_bytes_get_data(slurm_log, nullptr), g_bytes_get_size(slurm_log));
    return log_buffer_steal(&log);
}

static GString *read_trace(const SlurmTask *task)
{
    g_autofree char *path = get_task_path(task, "logs", ".trace");
    scoped_fd const int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? trace_load(fd) : nullptr;
}

void slurm_task_finish(SlurmTask *task)
{
    CommandRun *run = task->run;
    if (task->directory) {
        run->log = read_log(task);
        run->trace = run->trace_request ? read_trace(task) : nullptr;
        /* Remove the task file first, or another worker could claim it. */
        remove_file(task, "todo", "");
        remove_file(task, "news", ".taken");
        remove_file(task, "news", ".done");
        remove_file(task, "logs", "");
        remove_file(task, "logs", ".trace");
    }
    if (task->worker)
        task->worker->task_count--;
    exec_plan_free(task->plan);
    g_free(task->script);
    g_strfreev(task->result);
    g_free(task);
    run->on_finished(run->data);
}
