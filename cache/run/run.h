/* The executor interface: starts, cancels and reaps one command. */
#pragma once

#include "cache/loop/loop.h"
#include "cache/trace/trace_file.h"
#include "rules/model/rule.h"

#include <stdatomic.h>
#include <sys/types.h>

typedef struct {
    const char *path;     /* absolute, or relative to the rule file's directory, which is the cwd */
    unsigned entry_index; /* index into the rule's objects or parents */
} PathArgument;

/* A rule's command with values for its placeholders. `parents` excludes scripts. */
typedef struct {
    const Rule *rule;
    Binding binding;
    const PathArgument *objects;
    size_t object_count;
    const PathArgument *parents;
    size_t parent_count;
} Invocation;

/* Returns the command with its values quoted inline, for display. The caller frees it. */
char *invocation_format_command(const Invocation *invocation);

/* Returns true only if the command cannot modify or move a parent, so that links are safe. */
bool is_read_only_command(const Rule *rule);

typedef enum {
    RUN_SUCCEEDED,
    RUN_FAILED, /* a non-zero exit status or a signal; a retry may succeed */
    RUN_TIMED_OUT,
    RUN_CANCELLED,
    RUN_NOT_STARTED
} RunStatus;

typedef struct {
    Invocation invocation;
    const char *scratch_directory; /* constant for a job; the executor creates and removes it */
    Callback *on_finished;         /* called once, off the loop thread, after all processes exit */
    void *data;
    const TraceRequest *trace_request; /* nullptr runs the command without the tracer */

    _Atomic pid_t process_group; /* the local process group, set before exec; otherwise 0 */
    atomic_bool is_cancelled;

    RunStatus status;
    char *error_message; /* on failure: one line, such as "the command exited with status 3" */
    GBytes *log;         /* stdout and stderr, truncated in the middle if long; nullptr if empty */
    GString *trace;      /* the accesses that were seen; nullptr without a trace file */
} CommandRun;

typedef struct Executor Executor;
struct Executor {
    /* Called on a POOL_BLOCKING worker, which it may block. */
    void (*start)(Executor *executor, CommandRun *run);
    /* Called on the loop thread before, during or after `run`. Never blocks. */
    void (*cancel)(Executor *executor, CommandRun *run);
    /* Requires that all runs have finished. */
    void (*free)(Executor *executor);
};

/* Commands get the RLIMIT_NOFILE that is in effect during this call. */
Executor *local_executor_new(void);
