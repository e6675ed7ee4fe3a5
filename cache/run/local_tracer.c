#include "cache/run/local_tracer.h"

#include "cache/base/error.h"
#include "cache/base/file_io.h"
#include "cache/base/mutex.h"
#include "cache/run/plain_filter.h"
#include "cache/trace/report.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A tracer that takes longer to exit is following a process that outlives the job. */
static constexpr int EXIT_TIMEOUT_MS = 20;

struct LocalTracer {
    int image_fd;          /* -1 if the host forbids executing memory files */
    pthread_mutex_t mutex; /* guards `unreaped_pids` */
    GArray *unreaped_pids;
};

static int create_memory_file(const char *name, const char *content, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd >= 0 && !write_all(fd, content, size))
        close_scoped_fd(&fd);
    return fd;
}

LocalTracer *local_tracer_new(void)
{
    size_t size = 0;
    const char *image = get_tracer_image(&size);
    LocalTracer *tracer = g_new(LocalTracer, 1);
    struct stat status;
    tracer->image_fd = create_memory_file("derivefs-tracer", image, size);
    if (fstat(tracer->image_fd, &status) != 0 || !(status.st_mode & S_IXUSR))
        close_scoped_fd(&tracer->image_fd);
    pthread_mutex_init(&tracer->mutex, nullptr);
    tracer->unreaped_pids = g_array_new(false, false, sizeof(pid_t));
    return tracer;
}

static void reap_tracers(GArray *pids)
{
    for (guint i = pids->len; i-- > 0;)
        if (waitpid(g_array_index(pids, pid_t, i), nullptr, WNOHANG) != 0)
            g_array_remove_index_fast(pids, i);
}

void local_tracer_free(LocalTracer *tracer)
{
    reap_tracers(tracer->unreaped_pids);
    g_array_unref(tracer->unreaped_pids);
    pthread_mutex_destroy(&tracer->mutex);
    close_scoped_fd(&tracer->image_fd);
    g_free(tracer);
}

bool local_tracer_select(CommandRun *run, ExecPlan *plan)
{
    if (!plan->programs)
        return true;
    if (run->trace_request->scope.tracks_software || !is_plain_filter(plan)) {
        if (plan->programs->len > 1 || !has_declared_redirections(plan))
            g_clear_pointer(&plan->programs, g_array_unref);
        return true;
    }
    run->trace = g_string_new(nullptr);
    trace_append_record(run->trace, RECORD_ATTACHED, (FileState){}, "", nullptr);
    for (guint i = 0; i < plan->programs->len; i++)
        trace_append_access(run->trace, &run->trace_request->scope, RECORD_PROGRAM,
                            g_array_index(plan->programs, ProgramSpec, i).path);
    return false;
}

int local_tracer_wrap(const LocalTracer *tracer, const TraceRequest *request, ProgramSpec *program)
{
    if (tracer->image_fd < 0)
        return -1;
    g_autoptr(GString) content = trace_request_format(request);
    const int trace_fd = create_memory_file("derivefs-trace", content->str, content->len);
    program->is_traced = trace_fd >= 0;
    program->tracer_fd = tracer->image_fd;
    program->trace_fd = trace_fd;
    return trace_fd;
}

GString *local_tracer_finish(LocalTracer *tracer, int trace_fd)
{
    GString *trace = trace_load(trace_fd);
    const pid_t pid = trace_get_tracer_pid(trace);
    if (pid <= 0)
        return trace;
    scoped_fd const int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    poll(&(struct pollfd){.fd = pid_fd, .events = POLLIN}, 1, EXIT_TIMEOUT_MS);
    LOCK_SCOPE(&tracer->mutex);
    reap_tracers(g_array_append_val(tracer->unreaped_pids, pid));
    return trace;
}

static void run_to_completion(const ProgramSpec *program)
{
    g_auto(Spawner) spawner;
    spawner_init(&spawner);
    _Atomic pid_t id = 0;
    ProcessGroup group = {&spawner, nullptr, environ, .id = &id};
    const int standard_fds[] = {spawner.null_fd, spawner.null_fd, spawner.null_fd};
    if (process_group_open(&group, nullptr) &&
        process_group_spawn(&group, program, standard_fds, nullptr))
        child_process_get_status(&g_array_index(group.children, ChildProcess, 0));
    process_group_close(&group);
}

bool can_trace_locally(void)
{
    g_autoptr(GArray) no_paths = g_array_new(false, false, sizeof(DeclaredPath));
    const TraceRequest request = {
        {.project = "/dev/null"}, "/dev/null", .declared_paths = no_paths};
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    g_ptr_array_add(arguments, (char *)"/bin/true");
    ProgramSpec program = {arguments->pdata[0], .arguments = arguments};
    LocalTracer *tracer = local_tracer_new();
    scoped_fd const int trace_fd = local_tracer_wrap(tracer, &request, &program);
    run_to_completion(&program);
    g_autoptr(GString) trace = local_tracer_finish(tracer, trace_fd);
    local_tracer_free(tracer);
    TraceReport report;
    trace_report_init(&report, trace);
    const bool is_traced = !report.untraced_reason;
    trace_report_clear(&report);
    return is_traced;
}
