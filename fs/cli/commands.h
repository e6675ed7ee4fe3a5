/* The subcommands: their table, their handlers, and the state of one that is running. */
#pragma once

#include "fs/cli/request.h"

typedef struct OutputSink OutputSink;
struct OutputSink {
    /* `lines` are complete, escaped lines for standard error. */
    void (*write_errors)(OutputSink *sink, const char *lines);
    /* Replaces the progress line. */
    void (*show_progress)(OutputSink *sink, const char *line);
    /* The final call. Takes ownership of `output`, the complete standard output. */
    void (*finish)(OutputSink *sink, CliStatus status, GString *output);
    bool is_client; /* the output goes to another process */
};

typedef struct {
    Loop *loop;
    Engine *engine;
    const CliRequest *request; /* the request that opened `engine` */
} ServerContext;

/* A subcommand runs in the store's owner, for that process or for a client. */
typedef struct {
    const ServerContext *server;
    CliRequest *request; /* owned; its paths are relative to the mount root */
    OutputSink *sink;    /* nullptr after command_cancel */
    Runtime *runtime;
    unsigned index_generation;
    Selection selection;
    GPtrArray *near_misses; /* messages; nullptr unless the subcommand warns_of_near_misses */
    GString *output;
    CliStatus status;
    Build *build;
    size_t failure_count;
} CommandContext;

/* Runs `request` and takes ownership of it. The context is stored in `*handle`, and frees itself
 * after calling `sink->finish`, which may happen before this returns. */
void command_run(const ServerContext *server, CliRequest *request, OutputSink *sink,
                 CommandContext **handle);

/* Detaches the sink, and abandons the build if there is one. */
void command_cancel(CommandContext *context);

/* For command handlers. STATUS_FAILED takes precedence over any other `status`. */
void command_merge_status(CommandContext *context, CliStatus status);
void command_write_errors(CommandContext *context, const char *lines);
void command_report(CommandContext *context, CliStatus status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void command_finish(CommandContext *context, const GError *error);

typedef enum {
    OPTIONS_ALWAYS = 1 << 0,
    OPTIONS_RULES = 1 << 1,
    OPTIONS_PROJECT = 1 << 2,
    OPTIONS_DATES = 1 << 3,
    OPTIONS_RUN = 1 << 4,
    OPTIONS_SIZE = 1 << 5,
    OPTIONS_MOUNT = 1 << 6,
    OPTIONS_BUILD = 1 << 7,
    OPTIONS_FORCE = 1 << 8,
    OPTIONS_JSON = 1 << 9,
    OPTIONS_CALENDAR = 1 << 10,
    OPTIONS_INTO = 1 << 11,
    OPTIONS_FORMAT = 1 << 12
} OptionGroups;

typedef enum {
    ROLE_ONE_SHOT, /* runs to completion in the store's owner */
    ROLE_MOUNT,
    ROLE_WATCH,
    ROLE_UNMOUNT
} SubcommandRole;

typedef void CommandHandler(CommandContext *context);
typedef void SnapshotFormatter(CommandContext *context, const StatusSnapshot *snapshot);

typedef struct {
    const char *name;
    const char *operands;
    unsigned min_operands, max_operands;
    OptionGroups options;
    SubcommandRole role;
    CommandHandler *run;
    const char *summary;
    SnapshotFormatter *format; /* run_query calls this with a snapshot of `depth` */
    StatusDepth depth;
    bool warns_of_near_misses; /* before `run` */
    bool needs_writable_store;
} Subcommand;

extern const Subcommand COMMANDS[];
extern const unsigned COMMAND_COUNT;

static inline const Subcommand *get_subcommand(const CliRequest *request)
{
    return &COMMANDS[request->settings.command];
}

static inline bool subcommand_has_targets(const Subcommand *command)
{
    return command->options & OPTIONS_BUILD;
}

/* Reports the steps that `build` skips unless a target selects them. */
void report_fileless_steps(CommandContext *context, const RuleSet *rules);

/* query_commands.c */
CommandHandler run_query, run_check, run_jobs, run_graph;
SnapshotFormatter show_members, show_explanation, show_log, show_check, show_status, show_html;

/* update_commands.c */
CommandHandler run_build, run_adopt, run_gc, run_verify, run_compress, run_forget;
