/* The subcommands that build, maintain the store, or move results in and out of it. Paths and
 * callbacks are as in status.h. */
#pragma once

#include "cache/base/compression.h"
#include "cache/query/near_misses.h"
#include "cache/query/status.h"

typedef struct {
    Selection selection;
    bool force;
    bool only_new;       /* only objects that were never built */
    Time start_deadline; /* start no job after this; 0 for no limit */
} BuildRequest;

typedef struct {
    const char *path;
    const char *reason;
    const char *command;
} PlannedCommand;

typedef void PlanCallback(const PlannedCommand *commands, size_t count, const GError *error,
                          void *data);

/* Lists the commands that build_start might run, parents first. */
void plan_build(Runtime *runtime, const BuildRequest *request, PlanCallback *done, void *data);

typedef struct {
    size_t total_count, done_count;      /* of the selected objects */
    size_t failed_count, deferred_count; /* of those done; deferred means retry-later */
    size_t command_count;                /* started since the build began */
    const char *latest_path;             /* of the job that started last; may be nullptr */
} BuildProgress;

typedef struct {
    /* At most ten times a second. */
    void (*progress)(const BuildProgress *progress, void *data);
    /* Once for each cause, not for each object that it blocks. */
    void (*error)(const char *path, ObjectState state, const char *reason, void *data);
    void (*done)(const BuildProgress *progress, const GError *error, void *data);
} BuildObserver;

typedef struct Build Build;

/* Returns nullptr if it is already done. */
Build *build_start(Runtime *runtime, const BuildRequest *request, const BuildObserver *observer,
                   void *data);

/* Frees `build`. No callback follows, and the jobs that only it requested are not started. */
void build_cancel(Build *build);

/* Runs the subcommands below, one of each kind at a time. */
typedef struct CommandQueue CommandQueue;
typedef struct GcScheduler GcScheduler;

/* Free it with g_free, after runtime_free_graph. */
CommandQueue *command_queue_new(Runtime *runtime, GcScheduler *gc_scheduler);

typedef struct {
    /* A line for the user. After an error, the subcommand continues but finally fails. */
    void (*print)(const char *line, bool is_error, void *data);
    void (*done)(const GError *error, void *data);
    void *data;
} CommandObserver;

/* A `max_size` of 0 stands for the runtime's own. */
void command_start_gc(CommandQueue *queue, uint64_t max_size, const CommandObserver *observer);
void command_start_verify(CommandQueue *queue, const CommandObserver *observer);

/* A `format` of COMPRESSION_NONE selects gzip. */
void command_start_compress(CommandQueue *queue, Compression format,
                            const CommandObserver *observer);
void command_start_forget(CommandQueue *queue, const Selection *selection, bool force,
                          const CommandObserver *observer);
void command_start_adopt(CommandQueue *queue, const Selection *selection,
                         const CommandObserver *observer);

/* Writes out what a build has made. `into` is absolute, or nullptr for the real paths. */
void command_start_export(CommandQueue *queue, const Selection *selection, const char *into,
                          const CommandObserver *observer);
