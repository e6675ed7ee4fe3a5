#include "cache/command/private.h"

CommandQueue *command_queue_new(Runtime *runtime, GcScheduler *gc_scheduler)
{
    CommandQueue *queue = g_new(CommandQueue, 1);
    *queue = (CommandQueue){runtime, gc_scheduler, G_QUEUE_INIT};
    return queue;
}

static CommandOperation *find_first(const CommandQueue *queue, const CommandType *type)
{
    for (const GList *item = queue->commands.head; item; item = item->next)
        if (((CommandOperation *)item->data)->type == type)
            return item->data;
    return nullptr;
}

static void await_paths(void *data)
{
    CommandOperation *command = data;
    GPtrArray *goals = g_ptr_array_sized_new(command->awaited_paths->len);
    for (guint i = 0; i < command->awaited_paths->len; i++)
        g_ptr_array_add(goals, graph_get_node(runtime_get_graph(command->runtime),
                                              command->awaited_paths->pdata[i]));
    operation_await_goals(&command->operation, goals,
                          (GoalOptions){command->required_state, PRIORITY_BUILD, "build",
                                        .since = runtime_get_epoch(command->runtime)},
                          command->after_await);
}

void command_await_paths(CommandOperation *command, GPtrArray *paths, RequiredState state,
                         Callback *next)
{
    g_clear_pointer(&command->awaited_paths, g_ptr_array_unref);
    command->awaited_paths = paths;
    command->required_state = state;
    command->after_await = next;
    await_paths(command);
}

void command_enqueue(CommandQueue *queue, CommandOperation *command, const CommandType *type,
                     const Selection *selection, const CommandObserver *observer)
{
    static const OperationType OPERATION_TYPE = {await_paths, command_end};
    Store *store = runtime_get_store(queue->runtime);
    *command =
        (CommandOperation){.type = type,
                           .queue = queue,
                           .observer = *observer,
                           .selection = selection ? selection_copy(selection) : (Selection){},
                           .runtime = queue->runtime,
                           .store = store,
                           .index = store_get_index(store),
                           .blobs = store_get_blobs(store)};
    operation_init(&command->operation, queue->runtime, &OPERATION_TYPE);
    g_queue_push_tail(&queue->commands, command);
    if (find_first(queue, type) == command)
        operation_yield(&command->operation, type->start);
}

void command_end(void *data, const GError *error)
{
    CommandOperation *command = data;
    operation_finish(&command->operation, false);
    g_queue_remove(&command->queue->commands, command);
    CommandOperation *successor = find_first(command->queue, command->type);
    if (successor)
        operation_yield(&successor->operation, successor->type->start);
    command->type->clear(command);
    command->observer.done(error, command->observer.data);
    g_clear_pointer(&command->awaited_paths, g_ptr_array_unref);
    selection_clear(&command->selection);
    g_free(command);
}

SelectedNodes *command_select_nodes(CommandOperation *command)
{
    g_autoptr(GError) error = nullptr;
    SelectedNodes *selected = runtime_check_rules(command->runtime, &error)
                                  ? select_nodes(command->runtime, &command->selection, &error)
                                  : nullptr;
    if (!selected)
        command_end(command, error);
    return selected;
}

bool command_next_batch(CommandOperation *command, guint total, guint size)
{
    command->batch_start = command->batch_end;
    command->batch_end = MIN(command->batch_start + size, total);
    return command->batch_start < command->batch_end;
}

void command_print(const CommandOperation *command, bool is_error, const char *path,
                   const char *format, ...)
{
    char mount_path[PATH_MAX];
    g_autoptr(GString) line = g_string_new(nullptr);
    if (path)
        g_string_printf(
            line,
            "%s: ", path_map_to_mount(runtime_get_path_map(command->runtime), path, mount_path));
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(line, format, arguments);
    va_end(arguments);
    command->observer.print(line->str, is_error, command->observer.data);
}
