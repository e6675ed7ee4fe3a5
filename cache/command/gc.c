/* `derivefs gc`: one complete GcPass. */
#include "cache/command/private.h"
#include "cache/gc/collector.h"

typedef struct {
    CommandOperation command;
    uint64_t max_size;
    GcPass *pass;
} GcCommand;

static void continue_pass(void *data)
{
    GcCommand *gc = data;
    const GcResult *result = gc_pass_step(gc->pass);
    if (!result) {
        operation_yield(data, continue_pass);
        return;
    }
    g_autofree char *summary = gc_result_describe(result);
    PRINT_INFO(data, nullptr, "%s", summary);
    command_end(gc, nullptr);
}

static void start_gc(void *data)
{
    GcCommand *gc = data;
    runtime_recheck_listings(gc->command.runtime);
    gc->pass = gc_pass_new(gc->command.runtime,
                           &(GcOptions){.drops_superseded = true, .max_size = gc->max_size});
    continue_pass(gc);
}

static void clear_gc(void *gc)
{
    g_clear_pointer(&((GcCommand *)gc)->pass, gc_pass_free);
}

void command_start_gc(CommandQueue *queue, uint64_t max_size, const CommandObserver *observer)
{
    static const CommandType TYPE = {start_gc, clear_gc};
    GcCommand *gc = g_new0(GcCommand, 1);
    gc->max_size = max_size ? max_size : runtime_get_options(queue->runtime)->max_size;
    command_enqueue(queue, &gc->command, &TYPE, nullptr, observer);
}
