/* The seccomp filter, and the decoding of the system calls that it stops. */
#include "cache/tracer/private.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#if defined(__x86_64__) && defined(__LP64__)
static constexpr uint32_t NATIVE_ARCHITECTURE = AUDIT_ARCH_X86_64;
#elif defined(__AARCH64EL__)
static constexpr uint32_t NATIVE_ARCHITECTURE = AUDIT_ARCH_AARCH64;
#else
static constexpr uint32_t NATIVE_ARCHITECTURE = 0; /* commands run without a trace */
#endif

static constexpr int8_t NONE = -1;
static constexpr size_t MIN_PAGE_SIZE = 4096;

typedef enum {
    CALL_PATH,      /* accesses one path, or one descriptor */
    CALL_STAT_AT,   /* likewise, but passes if the argument `extra` has AT_EMPTY_PATH */
    CALL_OPEN,      /* the argument `extra` holds the flags */
    CALL_OPEN_HOW,  /* the argument `extra` points to them */
    CALL_TWO_PATHS, /* the next arguments name a destination */
    CALL_FCNTL,
    CALL_PRCTL,
    CALL_PTRACE
} CallShape;

typedef struct {
    long number;
    CallShape shape;
    AccessKind access;
    int8_t directory, path, extra; /* argument indexes */
} SystemCall;

static const SystemCall SYSTEM_CALLS[] = {
    {SYS_newfstatat, CALL_STAT_AT, ACCESS_STAT, 0, 1, 3},
    {SYS_statx, CALL_STAT_AT, ACCESS_STAT, 0, 1, 2},
    {SYS_openat, CALL_OPEN, ACCESS_READ, 0, 1, 2},
    {SYS_openat2, CALL_OPEN_HOW, ACCESS_READ, 0, 1, 2},
    {SYS_faccessat, CALL_PATH, ACCESS_STAT, 0, 1, NONE},
    {SYS_faccessat2, CALL_PATH, ACCESS_STAT, 0, 1, NONE},
    {SYS_readlinkat, CALL_PATH, ACCESS_READ_LINK, 0, 1, NONE},
    {SYS_chdir, CALL_PATH, ACCESS_STAT, NONE, 0, NONE},
    {SYS_execve, CALL_PATH, ACCESS_EXECUTE, NONE, 0, NONE},
    {SYS_execveat, CALL_PATH, ACCESS_EXECUTE, 0, 1, NONE},
    {SYS_getdents64, CALL_PATH, ACCESS_LIST, 0, NONE, NONE},
    {SYS_truncate, CALL_PATH, ACCESS_TRUNCATE, NONE, 0, NONE},
    {SYS_unlinkat, CALL_PATH, ACCESS_UNLINK, 0, 1, NONE},
    {SYS_symlinkat, CALL_PATH, ACCESS_REPLACE, 1, 2, NONE},
    {SYS_mknodat, CALL_PATH, ACCESS_REPLACE, 0, 1, NONE},
    {SYS_mkdirat, CALL_PATH, ACCESS_MAKE_DIRECTORY, 0, 1, NONE},
    {SYS_renameat, CALL_TWO_PATHS, ACCESS_MOVE, 0, 1, NONE},
    {SYS_renameat2, CALL_TWO_PATHS, ACCESS_MOVE, 0, 1, NONE},
    {SYS_linkat, CALL_TWO_PATHS, ACCESS_READ, 0, 1, NONE},
    {SYS_fcntl, CALL_FCNTL, ACCESS_LOCK, 0, NONE, 1},
    {SYS_prctl, CALL_PRCTL, ACCESS_READ, NONE, NONE, 0},
    {SYS_ptrace, CALL_PTRACE, ACCESS_READ, NONE, NONE, NONE},
#ifdef SYS_open
    {SYS_open, CALL_OPEN, ACCESS_READ, NONE, 0, 1},
    {SYS_creat, CALL_PATH, ACCESS_TRUNCATE, NONE, 0, NONE},
    {SYS_stat, CALL_PATH, ACCESS_STAT, NONE, 0, NONE},
    {SYS_lstat, CALL_PATH, ACCESS_STAT, NONE, 0, NONE},
    {SYS_access, CALL_PATH, ACCESS_STAT, NONE, 0, NONE},
    {SYS_readlink, CALL_PATH, ACCESS_READ_LINK, NONE, 0, NONE},
    {SYS_getdents, CALL_PATH, ACCESS_LIST, 0, NONE, NONE},
    {SYS_unlink, CALL_PATH, ACCESS_UNLINK, NONE, 0, NONE},
    {SYS_rmdir, CALL_PATH, ACCESS_UNLINK, NONE, 0, NONE},
    {SYS_symlink, CALL_PATH, ACCESS_REPLACE, NONE, 1, NONE},
    {SYS_mknod, CALL_PATH, ACCESS_REPLACE, NONE, 0, NONE},
    {SYS_mkdir, CALL_PATH, ACCESS_MAKE_DIRECTORY, NONE, 0, NONE},
    {SYS_rename, CALL_TWO_PATHS, ACCESS_MOVE, NONE, 0, NONE},
    {SYS_link, CALL_TWO_PATHS, ACCESS_READ, NONE, 0, NONE},
#endif
};

static constexpr size_t CALL_COUNT = sizeof SYSTEM_CALLS / sizeof *SYSTEM_CALLS;
static constexpr size_t MAX_INSTRUCTIONS_PER_CALL = 6;

#define LOAD(offset) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset))
#define RETURN(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))
#define JUMP(test, value, if_true, if_false)                                                       \
    ((struct sock_filter)BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_true, if_false))

/* Appends the instructions for `call`, and returns their end. */
static struct sock_filter *compile_call(struct sock_filter *next, const SystemCall *call)
{
    struct sock_filter *const jump = next++;
    const bool is_fcntl = call->shape == CALL_FCNTL;
    const bool tests_argument =
        is_fcntl || call->shape == CALL_STAT_AT || call->shape == CALL_PRCTL;
    if (tests_argument) {
        *next++ = LOAD(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * call->extra);
        if (call->shape == CALL_STAT_AT) {
            *next++ = JUMP(BPF_JSET, AT_EMPTY_PATH, 0, 1);
        } else {
            *next++ = JUMP(BPF_JEQ, is_fcntl ? F_SETLK : PR_SET_NO_NEW_PRIVS, 2, 0);
            *next++ = JUMP(BPF_JEQ, is_fcntl ? F_SETLKW : PR_SET_PTRACER, 1, 0);
        }
        *next++ = RETURN(SECCOMP_RET_ALLOW);
    }
    *next++ = RETURN(SECCOMP_RET_TRACE);
    *jump = JUMP(BPF_JEQ, call->number, 0, next - jump - 1);
    return next;
}

static bool load_filter(const struct sock_fprog *program)
{
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, program) ==
           0;
}

bool install_filter(void)
{
    struct sock_filter instructions[(CALL_COUNT + 2) * MAX_INSTRUCTIONS_PER_CALL];
    struct sock_filter *next = instructions;
    *next++ = LOAD(offsetof(struct seccomp_data, arch));
    *next++ = JUMP(BPF_JEQ, NATIVE_ARCHITECTURE, 1, 0);
    *next++ = RETURN(SECCOMP_RET_ALLOW);
    *next++ = LOAD(offsetof(struct seccomp_data, nr));
    /* io_uring opens files without a system call. Its users fall back to ordinary calls. */
    *next++ = JUMP(BPF_JEQ, SYS_io_uring_setup, 0, 1);
    *next++ = RETURN(SECCOMP_RET_ERRNO | ENOSYS);
    for (size_t i = 0; i < CALL_COUNT; i++)
        next = compile_call(next, &SYSTEM_CALLS[i]);
    *next++ = RETURN(SECCOMP_RET_ALLOW);
    const struct sock_fprog program = {(unsigned short)(next - instructions), instructions};
    /* Only an unprivileged process needs no_new_privs. */
    return NATIVE_ARCHITECTURE != 0 &&
           (load_filter(&program) ||
            (errno == EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
             load_filter(&program)));
}

static bool read_memory(pid_t pid, uint64_t address, void *buffer, size_t size)
{
    const struct iovec local = {buffer, size}, remote = {(void *)(uintptr_t)address, size};
    if (process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size)
        return true;
    if (errno != EFAULT && errno != ESRCH)
        write_event(RECORD_INCOMPLETE, "the memory of a process cannot be read");
    return false;
}

/* No read crosses a page boundary, because the next page may be unmapped. */
static bool read_string(pid_t pid, uint64_t address, char text[PATH_MAX])
{
    for (size_t length = 0, size = 256; length < PATH_MAX;
         length += size, size = PATH_MAX - length) {
        const size_t page_rest = MIN_PAGE_SIZE - (address + length) % MIN_PAGE_SIZE;
        size = size < page_rest ? size : page_rest;
        if (!read_memory(pid, address + length, text + length, size))
            return false;
        if (memchr(text + length, '\0', size))
            return true;
    }
    return false;
}

/* `directory` and `path` are argument indexes. */
static void record_argument(Tracee *tracee, AccessKind access, const uint64_t *arguments,
                            int directory, int path)
{
    char name[PATH_MAX], absolute[PATH_MAX], link[32] = "cwd";
    name[0] = '\0';
    if (path != NONE && (!read_string(tracee->pid, arguments[path], name) || !*name))
        return;
    if (*name == '/') {
        record_access(tracee, access, name);
        return;
    }
    if (directory != NONE && (int)arguments[directory] != AT_FDCWD)
        snprintf(link, sizeof link, "fd/%d", (int)arguments[directory]);
    if (!read_process_link(tracee->pid, link, absolute) || *absolute != '/' ||
        strlen(absolute) + strlen(name) + 2 > PATH_MAX)
        return;
    stpcpy(stpcpy(strchr(absolute, '\0'), "/"), name);
    record_access(tracee, access, absolute);
}

static AccessKind classify_open(uint64_t flags)
{
    if ((flags & O_PATH) || (flags & O_TMPFILE) == O_TMPFILE)
        return ACCESS_STAT;
    if ((flags & O_TRUNC) || (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL))
        return ACCESS_TRUNCATE;
    /* `sort -o` truncates only later. `touch`, which adds O_NONBLOCK, writes nothing. */
    if ((flags & O_ACCMODE) == O_WRONLY && !(flags & (O_APPEND | O_NONBLOCK)))
        return ACCESS_TRUNCATE;
    if ((flags & O_ACCMODE) == O_WRONLY || (flags & O_APPEND))
        return ACCESS_APPEND;
    if ((flags & O_ACCMODE) == O_RDWR)
        return ACCESS_UPDATE;
    return flags & O_CREAT ? ACCESS_APPEND : ACCESS_READ;
}

static void record_call(Tracee *tracee, const SystemCall *call, const uint64_t *arguments)
{
    uint64_t flags = call->extra != NONE ? arguments[call->extra] : 0;
    if (call->shape == CALL_PRCTL && (int)flags == PR_SET_NO_NEW_PRIVS) {
        is_job_sandboxed = true;
    } else if (call->shape == CALL_PRCTL || call->shape == CALL_PTRACE) {
        write_event(RECORD_OBSTRUCTED, "it uses ptrace");
    } else if (call->shape == CALL_OPEN || call->shape == CALL_OPEN_HOW) {
        if (call->shape == CALL_OPEN || read_memory(tracee->pid, flags, &flags, sizeof flags))
            record_argument(tracee, classify_open(flags), arguments, call->directory, call->path);
    } else {
        record_argument(tracee, call->access, arguments, call->directory, call->path);
    }
    if (call->shape == CALL_TWO_PATHS)
        record_argument(tracee, ACCESS_REPLACE, arguments, call->directory == NONE ? NONE : 2,
                        call->directory == NONE ? 1 : 3);
}

void inspect_system_call(Tracee *tracee)
{
    struct __ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, tracee->pid, sizeof info, &info) <= 0) {
        if (errno != ESRCH)
            write_event(RECORD_INCOMPLETE, "a system call cannot be decoded");
        return;
    }
    for (const SystemCall *call = SYSTEM_CALLS; call < SYSTEM_CALLS + CALL_COUNT; call++)
        if (info.arch == NATIVE_ARCHITECTURE && (uint64_t)call->number == info.seccomp.nr)
            record_call(tracee, call, (const uint64_t *)info.seccomp.args);
}

void replace_system_call([[maybe_unused]] pid_t pid, [[maybe_unused]] long number,
                         [[maybe_unused]] long first_argument)
{
#if defined(__x86_64__) || defined(__aarch64__)
    struct user_regs_struct registers;
    struct iovec buffer = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &buffer) != 0)
        return;
#ifdef __x86_64__
    registers.orig_rax = number;
    registers.rdi = first_argument;
    registers.rsi = registers.rdx = registers.r10 = 0;
#else
    registers.regs[0] = first_argument;
    registers.regs[1] = registers.regs[2] = registers.regs[3] = 0;
    ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &(struct iovec){&(int){number}, sizeof(int)});
#endif
    ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &buffer);
#endif
}
