/* Runs a program outside the trace. A filter and no_new_privs cannot be removed from a process, so
 * the tracer, which has neither, starts the program again as a proxy: with the same arguments,
 * environment, descriptors, directory, limits and process group. The tracee becomes a stub that
 * sleeps in its first system call, forwards signals, and exits as the proxy does. */
#include "cache/tracer/private.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr size_t MAX_DESCRIPTORS = 256;
static constexpr int STATUS_NOT_EXECUTABLE = 126;

bool is_job_sandboxed;

typedef struct {
    int number; /* in the tracee */
    int copy;
} Descriptor;

typedef struct {
    Descriptor items[MAX_DESCRIPTORS];
    size_t count;
} DescriptorTable;

char *read_process_file(pid_t pid, const char *name, size_t *size)
{
    char path[64], buffer[4096];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return nullptr;
    char *text = nullptr;
    FILE *stream = require_memory(open_memstream(&text, size));
    for (ssize_t length; (length = read(fd, buffer, sizeof buffer)) > 0;)
        fwrite(buffer, 1, (size_t)length, stream);
    fclose(stream);
    close(fd);
    return text;
}

bool read_process_link(pid_t pid, const char *name, char target[PATH_MAX])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    const ssize_t length = readlink(path, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static const char *find_field(const char *status, const char *name)
{
    const char *field = strstr(status, name);
    return field ? field + strlen(name) : "";
}

/* A proxy must not have rights that the tracee has given up. */
static bool has_same_context(pid_t pid, const char *status)
{
    static const char *const fields[] = {
        "\nUid:", "\nGid:", "\nGroups:", "\nCapEff:", "\nCapBnd:", nullptr};
    static const char *const links[] = {"root",   "ns/mnt", "ns/user",   "ns/net", "ns/pid",
                                        "ns/ipc", "ns/uts", "ns/cgroup", nullptr};
    char *own_status = read_process_file(getpid(), "status", &(size_t){});
    bool is_same = own_status && !is_job_sandboxed;
    for (const char *const *field = fields; is_same && *field; field++) {
        const char *value = find_field(status, *field);
        is_same = strncmp(value, find_field(own_status, *field), strcspn(value, "\n") + 1) == 0;
    }
    free(own_status);
    for (const char *const *link = links; is_same && *link; link++) {
        char target[PATH_MAX], own_target[PATH_MAX];
        read_process_link(pid, *link, target);
        read_process_link(getpid(), *link, own_target);
        is_same = strcmp(target, own_target) == 0;
    }
    return is_same;
}

static bool copy_descriptors(pid_t pid, DescriptorTable *table)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    const int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    bool is_complete = pid_fd >= 0;
    for (const struct dirent *entry; is_complete && (entry = readdir(directory));) {
        if (entry->d_name[0] == '.')
            continue;
        const int number = (int)strtol(entry->d_name, nullptr, 10);
        const int copy =
            table->count < MAX_DESCRIPTORS ? (int)syscall(SYS_pidfd_getfd, pid_fd, number, 0) : -1;
        is_complete = copy >= 0;
        if (is_complete)
            table->items[table->count++] = (Descriptor){number, copy};
    }
    closedir(directory);
    if (pid_fd >= 0)
        close(pid_fd);
    return is_complete;
}

/* Every other descriptor of the tracer has FD_CLOEXEC. */
static bool install_descriptors(DescriptorTable *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const Descriptor *item = &table->items[i];
        for (size_t j = i + 1; j < table->count; j++)
            if (table->items[j].copy == item->number)
                table->items[j].copy = fcntl(item->number, F_DUPFD_CLOEXEC, 0);
        if (dup2(item->copy, item->number) < 0 || fcntl(item->number, F_SETFD, 0) != 0)
            return false;
    }
    return true;
}

static char **read_string_list(pid_t pid, const char *name)
{
    size_t size = 0, count = 0;
    char *text = require_memory(read_process_file(pid, name, &size));
    char **list = require_memory(calloc(size + 1, sizeof *list));
    for (size_t offset = 0; offset < size; offset += strlen(text + offset) + 1)
        list[count++] = text + offset;
    return list;
}

static void copy_attributes(pid_t pid, const char *status)
{
    const uint64_t ignored = strtoull(find_field(status, "\nSigIgn:"), nullptr, 16);
    const uint64_t blocked = strtoull(find_field(status, "\nSigBlk:"), nullptr, 16);
    for (int number = 1; number < NSIG; number++)
        signal(number, ignored >> (number - 1) & 1 ? SIG_IGN : SIG_DFL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, nullptr, sizeof blocked);
    umask((mode_t)strtoul(find_field(status, "\nUmask:"), nullptr, 8));
    struct rlimit limit;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        if (prlimit(pid, resource, nullptr, &limit) == 0)
            setrlimit(resource, &limit);
    cpu_set_t processors;
    if (sched_getaffinity(pid, sizeof processors, &processors) == 0)
        sched_setaffinity(0, sizeof processors, &processors);
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, pid));
    if (setpgid(0, getpgid(pid)) != 0)
        setsid();
}

[[noreturn]] static void exec_proxy(pid_t pid, const char *program_path, const char *status,
                                    DescriptorTable *descriptors)
{
    char directory[64], image[64];
    snprintf(directory, sizeof directory, "/proc/%d/cwd", pid);
    snprintf(image, sizeof image, "/proc/%d/exe", pid);
    char **arguments = read_string_list(pid, "cmdline");
    char **environment = read_string_list(pid, "environ");
    if (chdir(directory) == 0 && install_descriptors(descriptors)) {
        copy_attributes(pid, status);
        execve(program_path, arguments, environment);
        execve(image, arguments, environment);
    }
    dprintf(STDERR_FILENO, "derivefs: cannot start %s: %s\n", program_path, strerror(errno));
    _exit(STATUS_NOT_EXECUTABLE);
}

bool start_proxy(Tracee *tracee, const char *program_path)
{
    DescriptorTable descriptors = {};
    char *status = read_process_file(tracee->pid, "status", &(size_t){});
    const bool can_start = status && has_same_context(tracee->pid, status) &&
                           copy_descriptors(tracee->pid, &descriptors);
    const pid_t proxy_pid = can_start ? fork() : -1;
    if (proxy_pid == 0)
        exec_proxy(tracee->pid, program_path, status, &descriptors);
    for (size_t i = 0; i < descriptors.count; i++)
        close(descriptors.items[i].copy);
    free(status);
    tracee->is_stub = proxy_pid > 0;
    tracee->proxy_pid = tracee->is_stub ? proxy_pid : 0;
    return tracee->is_stub;
}

void resume_stub(const Tracee *stub, int status)
{
    const int proxy_status = stub->proxy_status;
    const int fatal_signal = WIFSIGNALED(proxy_status) ? WTERMSIG(proxy_status) : 0;
    struct __ptrace_syscall_info info;
    long delivered_signal = 0;
    if (WSTOPSIG(status) == (SIGTRAP | 0x80)) {
        if (ptrace(PTRACE_GET_SYSCALL_INFO, stub->pid, sizeof info, &info) > 0 &&
            info.op == PTRACE_SYSCALL_INFO_ENTRY)
            replace_system_call(stub->pid, stub->proxy_pid ? SYS_ppoll : SYS_exit_group,
                                fatal_signal ? 128 + fatal_signal : WEXITSTATUS(proxy_status));
    } else if (status >> 16 == 0 && stub->proxy_pid) {
        kill(stub->proxy_pid, WSTOPSIG(status));
    } else if (status >> 16 == 0 && WSTOPSIG(status) == fatal_signal) {
        delivered_signal = fatal_signal;
    }
    ptrace(PTRACE_SYSCALL, stub->pid, 0, delivered_signal);
}

void end_stub(Tracee *stub, int proxy_status)
{
    stub->proxy_pid = 0;
    stub->proxy_status = proxy_status;
    if (WIFSIGNALED(proxy_status)) {
        prlimit(stub->pid, RLIMIT_CORE, &(struct rlimit){}, nullptr);
        kill(stub->pid, WTERMSIG(proxy_status));
    }
    ptrace(PTRACE_INTERRUPT, stub->pid, 0, 0);
}
