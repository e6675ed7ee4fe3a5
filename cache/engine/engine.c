#include "cache/engine/engine.h"

#include "cache/gc/gc_scheduler.h"
#include "cache/ingest/after_commit.h"
#include "cache/ingest/eager.h"

struct Engine {
    Runtime *runtime;
    Vfs *vfs;
    Claims *claims;
    AfterPolicy *after_policy;
    EagerBuilder *eager_builder; /* nullptr unless resident */
    GcScheduler *gc_scheduler;
    CommandQueue *commands;
};

Engine *engine_open(Loop *loop, const EngineOptions *options, GError **error)
{
    Runtime *runtime = runtime_new(loop, options, error);
    if (!runtime)
        return nullptr;
    Engine *engine = g_new0(Engine, 1);
    engine->runtime = runtime;
    engine->vfs = vfs_new(runtime);
    engine->claims = claims_new(runtime);
    if (!store_is_read_only(runtime_get_store(runtime)))
        after_transaction_recover(runtime, engine->claims);
    engine->after_policy = after_policy_new(runtime, engine->claims);
    if (options->resident)
        engine->eager_builder = eager_builder_new(runtime, engine->after_policy);
    engine->gc_scheduler = gc_scheduler_new(runtime);
    engine->commands = command_queue_new(runtime, engine->gc_scheduler);
    runtime_create_graph(runtime);
    return engine;
}

void engine_close(Engine *engine)
{
    after_policy_drain(engine->after_policy);
    runtime_stop(engine->runtime);
    gc_scheduler_free(engine->gc_scheduler);
    runtime_free_graph(engine->runtime);
    g_free(engine->commands);
    g_clear_pointer(&engine->eager_builder, eager_builder_free);
    after_policy_free(engine->after_policy);
    claims_free(engine->claims);
    vfs_free(engine->vfs);
    runtime_free(engine->runtime);
    g_free(engine);
}

Runtime *engine_get_runtime(const Engine *engine)
{
    return engine->runtime;
}

Store *engine_get_store(const Engine *engine)
{
    return runtime_get_store(engine->runtime);
}

Vfs *engine_get_vfs(const Engine *engine)
{
    return engine->vfs;
}

CommandQueue *engine_get_commands(const Engine *engine)
{
    return engine->commands;
}

const char *engine_get_store_directory(const Engine *engine)
{
    return store_get_directory(runtime_get_store(engine->runtime));
}

const RuleSet *engine_get_rules(Engine *engine)
{
    runtime_enter(engine->runtime);
    runtime_leave(engine->runtime);
    return runtime_get_rules(engine->runtime);
}

unsigned engine_get_index_generation(const Engine *engine)
{
    return runtime_get_index_generation(engine->runtime);
}

bool engine_check_index(const Engine *engine, unsigned generation, GError **error)
{
    return runtime_check_index(engine->runtime, generation, error);
}
