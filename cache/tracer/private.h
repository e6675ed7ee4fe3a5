/* The tracer: a single-threaded executable that follows one command and its descendants. A seccomp
 * filter stops them only at the system calls that take a path. It links only libc, so that it
 * starts quickly and runs on cluster nodes. */
#pragma once

#include "cache/tracer/path_class.h"
#include "cache/tracer/protocol.h"

#include <stddef.h>
#include <sys/types.h>

typedef enum {
    LOCK_NONE,
    LOCK_SHARED,
    LOCK_EXCLUSIVE,
    LOCK_BORROWED /* from `lender`, which is blocked on the mount */
} LockMode;

typedef struct PathEntry PathEntry;
struct PathEntry {
    const char *path;
    PathEntry *next;
    uint32_t kinds;       /* a bit for each RecordKind that has been requested or recorded */
    const char *spelling; /* of a directory that was opened through a link; or nullptr */
    bool is_import_directory;
    bool was_replaced; /* see ACCESS_REPLACE */

    LockMode lock_mode;
    pid_t lender;
    FileState locked_state; /* from when the shared lock was taken */
    uint32_t token;         /* likewise; see scratch_lock.c */
    bool was_shared, was_read, has_own_locking;
};

typedef struct Tracee Tracee;
struct Tracee {
    pid_t pid; /* a thread id */
    Tracee *next;
    const PathEntry *statted_entry; /* of its latest accesses, which were `stat_count` stats */
    unsigned stat_count;
    const PathEntry *scratch_entry; /* the file that it last read, if the job wrote that */
    bool is_in_mount_call;
    bool is_stub;     /* its program runs as a proxy; see proxy.c */
    pid_t proxy_pid;  /* 0 once the proxy has exited */
    int proxy_status; /* from waitpid */
};

/* trace_file.c */

extern PathScope path_scope;
extern const char *lock_file_path;
extern bool locks_exclusively;
extern PathEntry *path_entries;

bool read_request(void);
void write_record(RecordKind kind, FileState state, const char *text, size_t text_size);
void write_event(RecordKind kind, const char *text);

/* Creates the entry if necessary. */
PathEntry *get_path_entry(const char *path);

/* Exits if `pointer`, the result of an allocation, is nullptr. */
void *require_memory(void *pointer);

static inline bool entry_has_kind(const PathEntry *entry, RecordKind kind)
{
    return entry->kinds & 1U << kind;
}

/* scratch_lock.c */

/* Blocks while another job holds `entry`. Returns early if `tracee` is killed. */
void lock_scratch_path(const Tracee *tracee, PathEntry *entry, LockMode mode);
void check_borrowed_lock(const PathEntry *entry);
void count_mount_call(int delta);

bool may_hold_scratch_locks(void);

/* Records any conflict, and releases all locks for good. */
void release_scratch_locks(void);

/* access.c */

typedef enum {
    ACCESS_READ,
    ACCESS_STAT,
    ACCESS_READ_LINK,
    ACCESS_EXECUTE,
    ACCESS_LIST,
    ACCESS_UPDATE,   /* reads and writes, without truncating */
    ACCESS_APPEND,   /* or only touches it */
    ACCESS_TRUNCATE, /* or creates, or overwrites */
    ACCESS_UNLINK,   /* deletes the name itself */
    ACCESS_REPLACE,  /* creates or replaces the name itself, by a link or a rename */
    ACCESS_MOVE,     /* renames it to something else */
    ACCESS_MAKE_DIRECTORY,
    ACCESS_LOCK
} AccessKind;

/* `path` is absolute. */
void record_access(Tracee *tracee, AccessKind kind, const char *path);

/* system_calls.c */

bool install_filter(void);

/* For a `tracee` in a seccomp stop. */
void inspect_system_call(Tracee *tracee);

/* For a `pid` at the entry of a system call. The new call's other arguments are 0. */
void replace_system_call(pid_t pid, long number, long first_argument);

/* program.c */

typedef enum {
    PROGRAM_TRACEABLE,
    PROGRAM_FOREIGN,    /* the filter does not know its system call numbers */
    PROGRAM_PRIVILEGED, /* setuid, setgid, or with capabilities */
    PROGRAM_USES_PTRACE
} ProgramClass;

ProgramClass classify_program(const char *path);

/* proxy.c */

/* Set once a tracee has restricted itself, since a proxy would escape the restriction. */
extern bool is_job_sandboxed;

/* For a `tracee` that has just executed `program_path`. */
bool start_proxy(Tracee *tracee, const char *program_path);

/* Resumes a stub from the stop that has the waitpid `status`. */
void resume_stub(const Tracee *stub, int status);
void end_stub(Tracee *stub, int proxy_status);

/* Returns the NUL-terminated content of /proc/`pid`/`name`, or nullptr. The caller frees it. */
char *read_process_file(pid_t pid, const char *name, size_t *size);

/* Reads the link /proc/`pid`/`name`. */
bool read_process_link(pid_t pid, const char *name, char target[PATH_MAX]);
