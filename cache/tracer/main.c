/* Starts the tracer as a sibling, and becomes the command. The command thus keeps the process id,
 * parent and process group that it would have without a trace. The tracer lives as long as any
 * descendant does, because the filtered system calls would fail without it. */
#include "cache/tracer/private.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr long TRACE_OPTIONS =
    PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
    PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
static constexpr int STATUS_NOT_FOUND = 127;

static Tracee *tracees;
static pid_t command_pid, command_group;

static Tracee *get_tracee(pid_t pid)
{
    Tracee *tracee = tracees;
    while (tracee && tracee->pid != pid)
        tracee = tracee->next;
    if (tracee)
        return tracee;
    tracee = require_memory(malloc(sizeof *tracee));
    *tracee = (Tracee){.pid = pid, .next = tracees};
    return tracees = tracee;
}

static void end_mount_call(Tracee *tracee)
{
    if (tracee->is_in_mount_call)
        count_mount_call(-1);
    tracee->is_in_mount_call = false;
}

static void handle_exit(pid_t pid, int status)
{
    for (Tracee **link = &tracees; *link; link = &(*link)->next) {
        Tracee *tracee = *link;
        if (tracee->proxy_pid == pid)
            end_stub(tracee, status);
        if (tracee->pid != pid)
            continue;
        if (tracee->proxy_pid)
            kill(tracee->proxy_pid, SIGKILL);
        end_mount_call(tracee);
        *link = tracee->next;
        free(tracee);
        return;
    }
}

/* A process that outlives the command in a group of its own is no part of the job. */
static bool is_in_job(const Tracee *tracee)
{
    return command_pid != 0 || getpgid(tracee->pid) == command_group;
}

static void handle_exec(Tracee *tracee)
{
    char link[64], path[PATH_MAX], reason[PATH_MAX + 64];
    unsigned long former_pid = 0;
    if (ptrace(PTRACE_GETEVENTMSG, tracee->pid, 0, &former_pid) != 0)
        return;
    if ((pid_t)former_pid != tracee->pid)
        handle_exit((pid_t)former_pid, 0);
    snprintf(link, sizeof link, "/proc/%d/exe", tracee->pid);
    /* This is the interpreter of a script, which the kernel opens without a system call. */
    if (read_process_link(tracee->pid, "exe", path) && is_in_job(tracee) &&
        strncmp(path, "/memfd:", strlen("/memfd:")) != 0)
        record_access(tracee, ACCESS_EXECUTE, path);
    const ProgramClass class =
        is_path_within(path, path_scope.mount) ? PROGRAM_TRACEABLE : classify_program(link);
    if (class == PROGRAM_TRACEABLE)
        return;
    snprintf(reason, sizeof reason, "it runs %s, which %s", *path ? path : "a program",
             class == PROGRAM_FOREIGN      ? "is a 32-bit program"
             : class == PROGRAM_PRIVILEGED ? "is privileged"
                                           : "uses ptrace");
    write_event(RECORD_INCOMPLETE, reason);
    if (class != PROGRAM_FOREIGN && !start_proxy(tracee, path))
        write_event(RECORD_OBSTRUCTED, reason);
}

static void handle_stop(Tracee *tracee, int status)
{
    const int event = status >> 16, signal_number = WSTOPSIG(status);
    const bool is_call_exit = signal_number == (SIGTRAP | 0x80);
    end_mount_call(tracee);
    if (event == PTRACE_EVENT_SECCOMP && !tracee->is_stub && is_in_job(tracee))
        inspect_system_call(tracee);
    else if (event == PTRACE_EVENT_EXEC)
        handle_exec(tracee);
    if (tracee->is_stub)
        resume_stub(tracee, status);
    else if (event == PTRACE_EVENT_STOP && signal_number != SIGTRAP)
        ptrace(PTRACE_LISTEN, tracee->pid, 0, 0);
    else
        ptrace(tracee->is_in_mount_call ? PTRACE_SYSCALL : PTRACE_CONT, tracee->pid, 0,
               (long)(event == 0 && !is_call_exit ? signal_number : 0));
}

static void end_command(void)
{
    release_scratch_locks();
    command_pid = 0;
}

/* The command's parent sees its exit only after the waitpid, so any conflict is recorded first. */
static pid_t wait_for_event(int *status)
{
    siginfo_t info;
    if (!may_hold_scratch_locks())
        return waitpid(-1, status, __WALL);
    if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | __WALL) != 0)
        return -1;
    if (info.si_pid == command_pid && info.si_code != CLD_TRAPPED)
        end_command();
    return waitpid(info.si_pid, status, __WALL | WNOHANG);
}

static void follow_tracees(void)
{
    int status = 0;
    for (pid_t pid; (pid = wait_for_event(&status)) >= 0 || errno == EINTR;) {
        if (pid <= 0)
            continue;
        if (WIFSTOPPED(status)) {
            handle_stop(get_tracee(pid), status);
            continue;
        }
        if (pid == command_pid)
            end_command();
        handle_exit(pid, status);
    }
}

[[noreturn]] static void run_tracer(int socket_fd)
{
    char byte = 0;
    const struct iovec probe = {&byte, 1};
    for (int fd = 0; fd < TRACE_FD; fd++) {
        close(fd);
        open("/dev/null", O_RDWR | O_CLOEXEC);
    }
    prctl(PR_SET_NAME, "derivefs-tracer");
    if (read(socket_fd, &byte, 1) != 1 || setpgid(0, 0) != 0 || chdir("/") != 0 ||
        process_vm_readv(command_pid, &probe, 1, &probe, 1, 0) != 1 ||
        ptrace(PTRACE_SEIZE, command_pid, 0, TRACE_OPTIONS) != 0)
        _exit(EXIT_FAILURE);
    send(socket_fd, &byte, 1, MSG_NOSIGNAL);
    close(socket_fd);
    follow_tracees();
    _exit(EXIT_SUCCESS);
}

/* Returns false if the host forbids it. The command then runs as it would without the tracer. */
static bool attach_tracer(void)
{
    int sockets[2];
    char byte = 0, path[PATH_MAX];
    command_pid = getpid();
    command_group = getpgrp();
    if (!read_request() || !read_process_link(command_pid, "cwd", path) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return false;
    const pid_t tracer_pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    close(sockets[tracer_pid == 0 ? 0 : 1]);
    if (tracer_pid == 0)
        run_tracer(sockets[1]);
    if (tracer_pid < 0)
        return false;
    write_record(RECORD_TRACER_PID, (FileState){.size = tracer_pid}, "", 1);
    /* Yama otherwise lets only ancestors attach. */
    prctl(PR_SET_PTRACER, tracer_pid, 0, 0, 0);
    return send(sockets[0], &byte, 1, MSG_NOSIGNAL) == 1 && read(sockets[0], &byte, 1) == 1 &&
           install_filter();
}

/* Repeats the search that found `program_path`, so that the trace has the paths that it missed. */
static void search_path(const char *name, const char *program_path)
{
    for (const char *directory = getenv("PATH"); directory && *directory && !strchr(name, '/');) {
        char path[PATH_MAX];
        const size_t length = strcspn(directory, ":");
        if (snprintf(path, sizeof path, "%.*s/%s", (int)length, directory, name) >= PATH_MAX ||
            strcmp(path, program_path) == 0 || access(path, X_OK) == 0)
            return;
        directory += length + (directory[length] == ':');
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return TRACER_USAGE_STATUS;
    fcntl(TRACE_FD, F_SETFD, FD_CLOEXEC);
    if (attach_tracer())
        write_event(RECORD_ATTACHED, "");
    if (*argv[1]) {
        if (strcmp(argv[2], "bash") != 0)
            search_path(argv[2], argv[1]);
        execv(argv[1], argv + 2);
    }
    /* Bash searches PATH, runs a script without a #! line, and reports any other exec error. */
    const char *const prefix[] = {"bash", "--norc", "-c", "exec -- \"$0\" \"$@\""};
    char **arguments = require_memory(malloc(sizeof prefix + (size_t)argc * sizeof *argv));
    memcpy(mempcpy(arguments, prefix, sizeof prefix), argv + 2, (size_t)(argc - 1) * sizeof *argv);
    execvp("bash", arguments);
    execv("/bin/bash", arguments);
    perror("derivefs: cannot start bash");
    free(arguments);
    return STATUS_NOT_FOUND;
}
