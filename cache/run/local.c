/* Runs a command on this machine, on the caller's thread. */
#include "cache/base/error.h"
#include "cache/run/exec_plan.h"
#include "cache/run/exit_status.h"
#include "cache/run/local_tracer.h"
#include "cache/run/script.h"
#include "rules/shell/lexer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A process that left the group may write to the log indefinitely. */
static constexpr int MAX_FINAL_READS = 16;

typedef struct {
    Executor executor;
    Spawner spawner;
    LocalTracer *tracer;
    pthread_mutex_t lock; /* guards `running` */
    GHashTable *running;  /* maps a run to its LocalExecution */
} LocalExecutor;

typedef struct {
    CommandRun *run;
    const ExecPlan *plan;
    ProcessGroup group;
    int output[2];
    int cancel_fd; /* eventfd, readable after cancellation */
    Time deadline;
    LogBuffer log;
    GError *error;
} LocalExecution;

/* Logs output until `fd` is readable or, if `fd` is -1, until the output reaches EOF. Returns false
 * on cancellation or timeout. */
static bool wait_for_fd(LocalExecution *execution, int fd)
{
    struct pollfd poll_fds[] = {
        {.fd = fd, .events = POLLIN},
        {.fd = execution->output[0], .events = POLLIN},
        {.fd = execution->cancel_fd, .events = POLLIN},
    };
    for (;;) {
        const Time remaining = execution->deadline - g_get_monotonic_time();
        if (remaining <= 0 || execution->run->is_cancelled)
            return false;
        if (poll(poll_fds, G_N_ELEMENTS(poll_fds), (int)MIN(remaining / 1000 + 1, INT_MAX)) < 0)
            continue;
        if (poll_fds[1].revents && log_buffer_read(&execution->log, execution->output[0]) == 0)
            return true;
        if (poll_fds[0].revents)
            return true;
    }
}

static const ProgramSpec *get_program(const LocalExecution *execution, guint index)
{
    return &g_array_index(execution->plan->programs, ProgramSpec, index);
}

static bool start_pipeline(LocalExecution *execution)
{
    ProcessGroup *group = &execution->group;
    int previous_fd = -1;
    do {
        scoped_fd const int input = previous_fd;
        const ProgramSpec *program = get_program(execution, group->children->len);
        int pipe_fds[2] = {-1, -1};
        if (program->is_piped && pipe2(pipe_fds, O_CLOEXEC) != 0)
            return fail_with_errno(&execution->error, "cannot make a pipe");
        scoped_fd const int output = pipe_fds[1];
        previous_fd = pipe_fds[0];
        const int standard_fds[] = {input >= 0 ? input : group->spawner->null_fd,
                                    output >= 0 ? output : execution->output[1],
                                    execution->output[1]};
        if (!process_group_spawn(group, program, standard_fds, &execution->error)) {
            close_scoped_fd(&previous_fd);
            return false;
        }
    } while (previous_fd >= 0);
    return true;
}

static bool is_stage_failure(const LocalExecution *execution, guint index, int status)
{
    if (execution->run->invocation.rule->options.lenient || status == 0 || status == 128 + SIGPIPE)
        return false;
    return status != 1 ||
           !shell_is_exempt_program(get_program(execution, index)->arguments->pdata[0]);
}

/* Returns the status of the terminated pipeline that starts at child index `first`. */
static int get_pipeline_status(LocalExecution *execution, guint first)
{
    const GArray *children = execution->group.children;
    for (guint i = first;; i++) {
        const int status = child_process_get_status(&g_array_index(children, ChildProcess, i));
        if (i + 1 == children->len)
            return status;
        if (is_stage_failure(execution, i, status)) {
            g_autofree char *message =
                g_strdup_printf(PIPELINE_FAILED_FORMAT, (int)(i - first + 1), status);
            log_buffer_append(&execution->log, message, strlen(message));
            return STATUS_PIPELINE_FAILED;
        }
    }
}

/* Returns false on cancellation, timeout or a spawn error. */
static bool run_programs(LocalExecution *execution, int *status)
{
    const GArray *children = execution->group.children;
    while (*status == 0 && children->len < execution->plan->programs->len) {
        const guint first = children->len;
        if (execution->run->is_cancelled || !start_pipeline(execution))
            return false;
        for (guint i = first; i < children->len; i++)
            if (!wait_for_fd(execution, g_array_index(children, ChildProcess, i).fd))
                return false;
        *status = get_pipeline_status(execution, first);
    }
    if (*status != 0 || !execution->plan->waits_for_eof)
        return true;
    close(execution->output[1]);
    execution->output[1] = -1;
    return wait_for_fd(execution, -1);
}

static bool open_execution(LocalExecution *execution)
{
    if (!process_group_open(&execution->group, &execution->error))
        return false;
    execution->cancel_fd = eventfd(0, EFD_CLOEXEC);
    if (execution->cancel_fd < 0 || pipe2(execution->output, O_CLOEXEC) != 0 ||
        fcntl(execution->output[0], F_SETFL, O_NONBLOCK) != 0)
        return fail_with_errno(&execution->error, "cannot make a pipe");
    return true;
}

static void close_execution(LocalExecution *execution)
{
    process_group_close(&execution->group);
    for (int i = 0;
         i < MAX_FINAL_READS && log_buffer_read(&execution->log, execution->output[0]) > 0; i++)
        continue;
    execution->run->log = log_buffer_steal(&execution->log);
    close_scoped_fd(&execution->output[0]);
    close_scoped_fd(&execution->output[1]);
    close_scoped_fd(&execution->cancel_fd);
    g_clear_error(&execution->error);
}

static void set_running(LocalExecutor *local, const CommandRun *run, LocalExecution *execution)
{
    pthread_mutex_lock(&local->lock);
    if (execution)
        g_hash_table_insert(local->running, (CommandRun *)run, execution);
    else
        g_hash_table_remove(local->running, run);
    pthread_mutex_unlock(&local->lock);
}

static void execute_plan(LocalExecutor *local, CommandRun *run, const ExecPlan *plan,
                         char **environment)
{
    const Rule *rule = run->invocation.rule;
    const char *directory = *rule->directory ? rule->directory : nullptr;
    const Time deadline = g_get_monotonic_time() + MIN(rule->options.timeout, INT32_MAX) * SECOND;
    const ProcessGroup group = {&local->spawner, directory, environment, .id = &run->process_group};
    LocalExecution execution = {run, plan, group, {-1, -1}, .cancel_fd = -1, .deadline = deadline};
    int status = 0;
    bool has_exited = false;
    if (open_execution(&execution)) {
        set_running(local, run, &execution);
        has_exited = run_programs(&execution, &status);
        set_running(local, run, nullptr);
    }
    if (!has_exited)
        process_group_kill_tree(&execution.group);
    if (has_exited)
        run_set_exit_status(run, status);
    else if (execution.error)
        run_set_failure(run, RUN_NOT_STARTED, "%s", execution.error->message);
    else if (run->is_cancelled)
        run_set_cancelled(run);
    else
        run_set_timed_out(run);
    close_execution(&execution);
}

static void prepare_and_execute(LocalExecutor *local, CommandRun *run)
{
    g_autoptr(ExecPlan) plan = exec_plan_new(run);
    g_autofree char **environment = exec_plan_build_environment(plan);
    g_autoptr(GError) error = nullptr;
    exec_plan_try_direct(plan, environment);
    const bool is_traced = run->trace_request && local_tracer_select(run, plan);
    const bool uses_bash =
        !plan->programs && run->invocation.rule->command.interpreter == INTERPRETER_SHELL;
    if (!exec_plan_finalize(plan, &error)) {
        run_set_failure(run, RUN_NOT_STARTED, "%s", error->message);
        return;
    }
    ProgramSpec *program = &g_array_index(plan->programs, ProgramSpec, 0);
    if (uses_bash)
        program->path = local->spawner.bash_path;
    scoped_fd const int trace_fd =
        is_traced ? local_tracer_wrap(local->tracer, run->trace_request, program) : -1;
    execute_plan(local, run, plan, environment);
    if (trace_fd >= 0)
        run->trace = local_tracer_finish(local->tracer, trace_fd);
}

static void start_run(Executor *executor, CommandRun *run)
{
    prepare_and_execute((LocalExecutor *)executor, run);
    run->on_finished(run->data);
}

static void cancel_run(Executor *executor, CommandRun *run)
{
    LocalExecutor *local = (LocalExecutor *)executor;
    run->is_cancelled = true;
    pthread_mutex_lock(&local->lock);
    const LocalExecution *execution = g_hash_table_lookup(local->running, run);
    if (execution)
        eventfd_write(execution->cancel_fd, 1);
    pthread_mutex_unlock(&local->lock);
}

static void free_executor(Executor *executor)
{
    LocalExecutor *local = (LocalExecutor *)executor;
    spawner_clear(&local->spawner);
    local_tracer_free(local->tracer);
    g_hash_table_unref(local->running);
    pthread_mutex_destroy(&local->lock);
    g_free(local);
}

Executor *local_executor_new(void)
{
    LocalExecutor *local = g_new0(LocalExecutor, 1);
    local->executor = (Executor){start_run, cancel_run, free_executor};
    spawner_init(&local->spawner);
    local->tracer = local_tracer_new();
    pthread_mutex_init(&local->lock, nullptr);
    local->running = g_hash_table_new(nullptr, nullptr);
    return &local->executor;
}
