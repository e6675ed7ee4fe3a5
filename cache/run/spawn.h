/* Spawns programs, without copying memory, in a process group that dies with this process. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/types.h>

typedef struct {
    int fd;
    int flags;
    const char *path; /* nullptr duplicates standard output */
} Redirection;

typedef struct {
    const char *path;     /* if nullptr, bash searches for the program and reports any error */
    GPtrArray *arguments; /* including argv[0] */
    Redirection redirections[4];
    unsigned redirection_count;
    bool is_piped; /* to the next program */
    bool is_traced;
    int tracer_fd, trace_fd; /* if `is_traced`: the tracer's executable, and the trace file */
} ProgramSpec;

/* State shared by all spawned commands. */
typedef struct {
    char *bash_path;
    struct rlimit open_file_limit;
    int null_fd;     /* /dev/null */
    int terminal_fd; /* the controlling terminal, or -1 */
} Spawner;

void spawner_init(Spawner *spawner);
void spawner_clear(Spawner *spawner);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Spawner, spawner_clear)

typedef struct {
    const Spawner *spawner;
    const char *directory; /* nullptr inherits the working directory */
    char **environment;
    _Atomic pid_t *id; /* 0 until the first child sets it */
    int lifetime_pipe[2];
    GArray *children; /* ChildProcess; reaped only on close, so that no pid is reused */
} ProcessGroup;

typedef struct {
    pid_t pid;
    int fd; /* a pidfd, readable after exit */
} ChildProcess;

/* Requires the first four fields of `group`. Call process_group_close even on failure. */
bool process_group_open(ProcessGroup *group, GError **error);

/* A failed redirection is reported as in bash: on standard error, and by exit status 1. */
bool process_group_spawn(ProcessGroup *group, const ProgramSpec *program, const int standard_fds[3],
                         GError **error);

/* Returns the exit code of a terminated `child`, or 128 plus its signal number. */
int child_process_get_status(const ChildProcess *child);

/* Kills `group` and any descendants that have created their own groups. */
void process_group_kill_tree(const ProcessGroup *group);

/* Kills the remaining processes of `group`, and waits for them. */
void process_group_close(ProcessGroup *group);
