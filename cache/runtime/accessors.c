/* Read access to the runtime. */
#include "cache/runtime/private.h"

bool runtime_is_idle(const Runtime *runtime)
{
    return !runtime->has_work && runtime->waiting.length == 0 && runtime->suspended.length == 0 &&
           job_table_get_active(runtime->jobs)->length == 0;
}

bool runtime_is_started(const Runtime *runtime)
{
    return runtime->is_started;
}

bool runtime_is_stopping(const Runtime *runtime)
{
    return runtime->is_stopping;
}

Time runtime_get_start_time(const Runtime *runtime)
{
    return runtime->start_time;
}

Time runtime_get_session_start(const Runtime *runtime)
{
    return runtime->session_start;
}

const EngineOptions *runtime_get_options(const Runtime *runtime)
{
    return &runtime->options;
}

Loop *runtime_get_loop(const Runtime *runtime)
{
    return runtime->loop;
}

Store *runtime_get_store(const Runtime *runtime)
{
    return runtime->store;
}

RemoteClient *runtime_get_remote(const Runtime *runtime)
{
    return runtime->remote;
}

JobTable *runtime_get_jobs(const Runtime *runtime)
{
    return runtime->jobs;
}

FailureTable *runtime_get_failures(const Runtime *runtime)
{
    return runtime->failures;
}

LimitTable *runtime_get_limits(const Runtime *runtime)
{
    return runtime->limits;
}

SourceAliases *runtime_get_aliases(const Runtime *runtime)
{
    return runtime->aliases;
}

DeferredJobs *runtime_get_deferred_jobs(const Runtime *runtime)
{
    return runtime->deferred_jobs;
}

RuleSet *runtime_get_rules(const Runtime *runtime)
{
    return runtime->rules;
}

const PathMap *runtime_get_path_map(const Runtime *runtime)
{
    return runtime->path_map;
}

Graph *runtime_get_graph(const Runtime *runtime)
{
    return runtime->graph;
}

Resolver *runtime_get_resolver(const Runtime *runtime)
{
    return runtime->resolver;
}

Evaluator *runtime_get_evaluator(const Runtime *runtime)
{
    return runtime->evaluator;
}

Scheduler *runtime_get_scheduler(const Runtime *runtime)
{
    return runtime->scheduler;
}

RequestEpoch runtime_get_epoch(const Runtime *runtime)
{
    return runtime->epoch;
}
