/* The base of the subcommands in a CommandQueue. Each is an Operation in short steps, so that a
 * mount stays responsive. A step keeps no Node for the next. */
#pragma once

#include "cache/base/collections.h"
#include "cache/command/command.h"
#include "cache/freshness/only_copy.h"
#include "cache/runtime/operation.h"
#include "cache/store/index_query.h"

struct CommandQueue {
    Runtime *runtime;
    GcScheduler *gc_scheduler;
    GQueue commands; /* CommandOperation, oldest first */
};

typedef struct {
    Callback *start;
    Callback *clear; /* frees the members of the owner; the graph may be gone */
} CommandType;

/* The first member of its owner, which is allocated zeroed and is freed by command_end. */
typedef struct {
    Operation operation;
    const CommandType *type;
    CommandQueue *queue;
    CommandObserver observer;
    Selection selection;
    Runtime *runtime;
    Store *store;
    Index *index;
    BlobStore *blobs;
    guint batch_start, batch_end;

    GPtrArray *awaited_paths; /* canonical; parallel to the goals of `operation` */
    RequiredState required_state;
    Callback *after_await;
} CommandOperation;

/* Copies `selection`, which may be nullptr. */
void command_enqueue(CommandQueue *queue, CommandOperation *command, const CommandType *type,
                     const Selection *selection, const CommandObserver *observer);
void command_end(void *data, const GError *error);

/* Returns nullptr if it has finished `command` with an error. */
SelectedNodes *command_select_nodes(CommandOperation *command);

/* Like operation_await_goals, but survives a new graph. Takes over `paths`, whose strings must last
 * until `next`. */
void command_await_paths(CommandOperation *command, GPtrArray *paths, RequiredState state,
                         Callback *next);

/* Advances the batch to the next `size` indexes below `total`. Returns false if none are left. */
bool command_next_batch(CommandOperation *command, guint total, guint size);

/* Prints a line, prefixed by the mount path of the canonical `path` unless that is nullptr. */
void command_print(const CommandOperation *command, bool is_error, const char *path,
                   const char *format, ...) G_GNUC_PRINTF(4, 5);

#define PRINT_INFO(command, ...) command_print(command, false, __VA_ARGS__)
#define PRINT_ERROR(command, ...) command_print(command, true, __VA_ARGS__)

static inline RecoverabilityCache *command_create_cache(const CommandOperation *command)
{
    return recoverability_cache_new(command->store, runtime_get_remote(command->runtime));
}

static inline const char *get_plural_suffix(size_t count)
{
    return count == 1 ? "" : "s";
}
