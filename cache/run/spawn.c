#include "cache/run/spawn.h"

#include "cache/base/error.h"
#include "cache/tracer/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr size_t CHILD_STACK_BYTES = 32 * 1024;
static constexpr int ORPHAN_TIMEOUT_MS = 1000;

/* posix_spawn can neither set a resource limit nor publish the group id before exec. __clone is
 * glibc's alias of clone, which sanitizers do not intercept as a fork. */
int clone_uninstrumented(int (*start)(void *), void *stack, int flags, void *data,
                         ...) __asm__("__clone");

/* Until exec, a child shares the parent's memory and thread state, including the sanitizers'. It is
 * therefore not instrumented, and makes only raw system calls. */
#define IN_CHILD __attribute__((no_sanitize("address", "thread", "undefined"), noinline))

static constexpr int TRACER_FD = TRACE_FD + 1;

static const char *const BASH_PREFIX[] = {"bash", "--norc", "-c", "exec -- \"$0\" \"$@\""};

typedef struct {
    const ProcessGroup *group;
    const ProgramSpec *program;
    const int *standard_fds;
    const char **arguments;        /* BASH_PREFIX, then the program's arguments */
    const char **tracer_arguments; /* nullptr unless the program is traced */
    pid_t leader;

    int error;
    const char *failed_path; /* the redirection target that caused `error` */
} SpawnArguments;

void spawner_init(Spawner *spawner)
{
    spawner->bash_path = g_find_program_in_path("bash");
    if (!spawner->bash_path)
        spawner->bash_path = g_strdup("/bin/bash");
    getrlimit(RLIMIT_NOFILE, &spawner->open_file_limit);
    spawner->null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    spawner->terminal_fd = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

void spawner_clear(Spawner *spawner)
{
    g_free(spawner->bash_path);
    close_scoped_fd(&spawner->null_fd);
    close_scoped_fd(&spawner->terminal_fd);
}

IN_CHILD static bool join_group(const SpawnArguments *spawn)
{
    const ProcessGroup *group = spawn->group;
    if (syscall(SYS_setpgid, 0, spawn->leader) != 0)
        return false;
    if (!spawn->leader) {
        const pid_t self = (pid_t)syscall(SYS_getpid);
        *(volatile pid_t *)group->id = self;
        syscall(SYS_fcntl, group->lifetime_pipe[0], F_SETOWN, -self);
        syscall(SYS_fcntl, group->lifetime_pipe[1], F_SETOWN, -self);
    }
    /* Without a terminal, a prompt for a password fails rather than stopping the job. */
    if (group->spawner->terminal_fd >= 0)
        syscall(SYS_ioctl, group->spawner->terminal_fd, TIOCNOTTY);
    return !group->directory || syscall(SYS_chdir, group->directory) == 0;
}

IN_CHILD static bool duplicate_fd(long source_fd, int target)
{
    return (source_fd == target ? syscall(SYS_fcntl, target, F_SETFD, 0)
                                : syscall(SYS_dup3, source_fd, target, 0)) >= 0;
}

/* Leaves the tracer's descriptors as TRACE_FD and TRACER_FD, and no later ones. */
IN_CHILD static bool close_other_descriptors(const ProgramSpec *program)
{
    if (!program->is_traced)
        return syscall(SYS_close_range, TRACE_FD, ~0U, 0) == 0;
    const long tracer_fd = program->tracer_fd == TRACE_FD
                               ? syscall(SYS_fcntl, TRACE_FD, F_DUPFD, TRACER_FD)
                               : program->tracer_fd;
    return duplicate_fd(program->trace_fd, TRACE_FD) && duplicate_fd(tracer_fd, TRACER_FD) &&
           syscall(SYS_fcntl, TRACER_FD, F_SETFD, FD_CLOEXEC) == 0 &&
           syscall(SYS_close_range, TRACER_FD + 1, ~0U, 0) == 0;
}

IN_CHILD static bool set_descriptors(SpawnArguments *spawn)
{
    for (int fd = 0; fd < 3; fd++)
        if (!duplicate_fd(spawn->standard_fds[fd], fd))
            return false;
    /* Close first: opening a file may block, and these descriptors hold other jobs' pipes open. */
    if (!close_other_descriptors(spawn->program))
        return false;
    for (unsigned i = 0; i < spawn->program->redirection_count; i++) {
        const Redirection *target = &spawn->program->redirections[i];
        const long fd = target->path ? syscall(SYS_openat, AT_FDCWD, target->path,
                                               target->flags | O_CLOEXEC, 0666)
                                     : STDOUT_FILENO;
        if (fd < 0 || !duplicate_fd(fd, target->fd)) {
            spawn->failed_path = target->path;
            return false;
        }
    }
    return true;
}

IN_CHILD static void reset_signals(void)
{
    /* All zeros is SIG_DFL as a kernel sigaction, and empty as a signal mask. */
    static const guint64 zeros[8];
    for (int signal_number = 1; signal_number < _NSIG; signal_number++)
        syscall(SYS_rt_sigaction, signal_number, zeros, nullptr, _NSIG / 8);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, nullptr, _NSIG / 8);
}

IN_CHILD static int exec_child(void *data)
{
    SpawnArguments *spawn = data;
    const ProcessGroup *group = spawn->group;
    if (join_group(spawn) && set_descriptors(spawn)) {
        syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, &group->spawner->open_file_limit, nullptr);
        reset_signals();
        if (spawn->tracer_arguments) {
            syscall(SYS_execveat, TRACER_FD, "", spawn->tracer_arguments, group->environment,
                    AT_EMPTY_PATH);
            syscall(SYS_close, TRACE_FD);
        }
        if (spawn->program->path)
            syscall(SYS_execve, spawn->program->path, spawn->arguments + G_N_ELEMENTS(BASH_PREFIX),
                    group->environment);
        /* Bash runs a script without a #! line, and reports any other exec error. */
        syscall(SYS_execve, group->spawner->bash_path, spawn->arguments, group->environment);
    }
    spawn->error = errno;
    return 1;
}

bool process_group_open(ProcessGroup *group, GError **error)
{
    group->children = g_array_new(false, false, sizeof(ChildProcess));
    group->lifetime_pipe[0] = group->lifetime_pipe[1] = -1;
    if (pipe2(group->lifetime_pipe, O_CLOEXEC) != 0)
        return fail_with_errno(error, "cannot make a pipe");
    /* When this process dies, one end closes first and the kernel signals the other's owner. */
    for (int end = 0; end < 2; end++)
        if (fcntl(group->lifetime_pipe[end], F_SETSIG, SIGKILL) != 0 ||
            fcntl(group->lifetime_pipe[end], F_SETFL, O_ASYNC) != 0)
            return fail_with_errno(error, "cannot set up a pipe");
    return true;
}

static ChildProcess start_child(SpawnArguments *spawn)
{
    alignas(16) char stack[CHILD_STACK_BYTES];
    sigset_t full_mask, old_mask;
    sigfillset(&full_mask);
    pthread_sigmask(SIG_SETMASK, &full_mask, &old_mask);
    ChildProcess child = {.fd = -1};
    child.pid =
        clone_uninstrumented(exec_child, stack + sizeof stack,
                             CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, spawn, &child.fd);
    if (child.pid < 0)
        spawn->error = errno;
    pthread_sigmask(SIG_SETMASK, &old_mask, nullptr);
    return child;
}

static const char **create_tracer_arguments(const ProgramSpec *program)
{
    const char **arguments = g_new0(const char *, program->arguments->len + 3);
    arguments[0] = "derivefs-tracer";
    arguments[1] = program->path ? program->path : "";
    memcpy(arguments + 2, program->arguments->pdata, program->arguments->len * sizeof *arguments);
    return arguments;
}

bool process_group_spawn(ProcessGroup *group, const ProgramSpec *program, const int standard_fds[3],
                         GError **error)
{
    const size_t prefix_length = G_N_ELEMENTS(BASH_PREFIX);
    g_autofree const char **arguments =
        g_new0(const char *, prefix_length + program->arguments->len + 1);
    memcpy(arguments, BASH_PREFIX, sizeof BASH_PREFIX);
    memcpy(arguments + prefix_length, program->arguments->pdata,
           program->arguments->len * sizeof *arguments);
    g_autofree const char **tracer_arguments =
        program->is_traced ? create_tracer_arguments(program) : nullptr;
    SpawnArguments spawn = {group,     program,          standard_fds,
                            arguments, tracer_arguments, .leader = *group->id};
    const ChildProcess child = start_child(&spawn);
    if (child.pid > 0)
        g_array_append_val(group->children, child);
    if (spawn.failed_path)
        dprintf(standard_fds[2], "%s: %s\n", spawn.failed_path, g_strerror(spawn.error));
    else if (spawn.error)
        return fail_with_code(error, spawn.error, "cannot start %s%s%s: %s",
                              arguments[prefix_length], group->directory ? " in " : "",
                              group->directory ? group->directory : "", g_strerror(spawn.error));
    return true;
}

static int wait_for_child(const ChildProcess *child, int options)
{
    siginfo_t info = {.si_code = CLD_KILLED};
    while (waitid(P_PID, child->pid, &info, WEXITED | options) != 0 && errno == EINTR)
        continue;
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

int child_process_get_status(const ChildProcess *child)
{
    return wait_for_child(child, WNOWAIT);
}

static void append_child_pids(pid_t pid, GArray *pids)
{
    g_autofree char *directory = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(directory, 0, nullptr);
    for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
        g_autofree char *path = g_build_filename(directory, thread, "children", nullptr);
        g_autofree char *list = nullptr;
        if (!g_file_get_contents(path, &list, nullptr, nullptr))
            continue;
        char *next = list;
        for (pid_t child; (child = (pid_t)strtol(next, &next, 10)) > 0;)
            g_array_append_val(pids, child);
    }
}

void process_group_kill_tree(const ProcessGroup *group)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    for (guint i = 0; i < group->children->len; i++)
        g_array_append_val(pids, g_array_index(group->children, ChildProcess, i).pid);
    /* A stopped process starts no more children, and reaps none. */
    for (guint i = 0; i < pids->len; i++)
        if (kill(g_array_index(pids, pid_t, i), SIGSTOP) == 0)
            append_child_pids(g_array_index(pids, pid_t, i), pids);
    for (guint i = pids->len; i-- > 0;) {
        kill(-g_array_index(pids, pid_t, i), SIGKILL);
        kill(g_array_index(pids, pid_t, i), SIGKILL);
    }
}

void process_group_close(ProcessGroup *group)
{
    const pid_t id = *group->id;
    if (id)
        kill(-id, SIGKILL);
    for (guint i = 0; i < group->children->len; i++) {
        const ChildProcess *child = &g_array_index(group->children, ChildProcess, i);
        wait_for_child(child, 0);
        close(child->fd);
    }
    /* Orphans cannot be reaped here, and some containers have no init process that reaps them. */
    for (int elapsed_ms = 0; id && elapsed_ms < ORPHAN_TIMEOUT_MS && kill(-id, 0) == 0;
         elapsed_ms++)
        g_usleep(1000);
    *group->id = 0;
    close_scoped_fd(&group->lifetime_pipe[0]);
    close_scoped_fd(&group->lifetime_pipe[1]);
    g_array_unref(group->children);
}
