/* The checks that are possible only once the sources are known. */
#include "cache/engine/engine.h"
#include "cache/query/empty_rule.h"
#include "cache/runtime/runtime.h"

#include <errno.h>

static bool check_year_range(const Runtime *runtime, GError **error)
{
    const RuleSet *rules = runtime_get_rules(runtime);
    for (size_t i = 0; i < rules->rule_count && rules->first_year == 0; i++) {
        const Rule *rule = rules->rules[i];
        if (!rule->needs_year_range)
            continue;
        const Period range = candidate_index_get_year_range(runtime_get_candidates(runtime));
        if (range.start == range.end)
            return rules_set_error(error,
                                   "%s:%u:1: nothing says in which year its objects start: give "
                                   "--years A-B, or define startYear",
                                   rule->location.file, rule->location.line);
    }
    return true;
}

typedef struct {
    Runtime *runtime;
    StartCallback *done;
    void *data;
} Startup;

static void on_polled(const GError *poll_error, void *data)
{
    g_autofree const Startup *startup = data;
    Runtime *runtime = startup->runtime;
    if (runtime_is_stopping(runtime) || g_error_matches(poll_error, CACHE_ERROR, EACCES)) {
        startup->done(poll_error, startup->data);
        return;
    }
    if (poll_error)
        g_warning("%s", poll_error->message);
    g_autoptr(GError) error = nullptr;
    runtime_enter(runtime);
    if (check_year_range(runtime, &error))
        runtime_start(runtime);
    if (runtime_get_options(runtime)->resident)
        warn_of_absent_sources(runtime_get_rules(runtime));
    runtime_leave(runtime);
    startup->done(error, startup->data);
}

void engine_start(Engine *engine, StartCallback *done, void *data)
{
    const Startup startup = {engine_get_runtime(engine), done, data};
    remote_poll(runtime_get_remote(startup.runtime), on_polled,
                g_memdup2(&startup, sizeof startup));
}
