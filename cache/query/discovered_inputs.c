#include "cache/query/discovered_inputs.h"

#include "cache/base/collections.h"
#include "cache/freshness/input_states.h"
#include "cache/run/local_tracer.h"

#define UNTRACED_EFFECT "only the files that a command names are inputs, and read-ahead is off"

static const char *describe_observation(const VersionInput *input)
{
    if (input->kind == OBSERVED_LISTING)
        return "listing";
    if (input->kind == OBSERVED_LINK)
        return "link";
    if (input->kind == OBSERVED_VARIABLE)
        return is_observed_absent(input->digest) ? "unset" : "variable";
    if (input->kind == OBSERVED_PROGRAM)
        return "program";
    if (is_observed_absent(input->digest))
        return "absent";
    return digest_equal(input->digest, digest_file_state((FileState){.type = S_IFDIR}, input->kind))
               ? "directory"
               : "file";
}

static bool has_input_changed(const InputState *input)
{
    const VersionInput *recorded = input->recorded;
    if (recorded->kind == OBSERVED_PROGRAM)
        return !digest_equal(observe_path(recorded->path, recorded->kind), recorded->digest);
    return !input->exists ||
           (input->freshness != FRESHNESS_UNKNOWN && !input_has_recorded_content(input));
}

static void discovered_state_clear(void *state)
{
    g_free(((DiscoveredState *)state)->path);
}

void explain_discovered_inputs(const Runtime *runtime, const Node *node, Explanation *explanation)
{
    Version version;
    if (node_is_real_file(node) ||
        !node_get_current_version(runtime_get_graph(runtime), node, &version))
        return;
    explanation->discovered = g_array_new(false, false, sizeof(DiscoveredState));
    g_array_set_clear_func(explanation->discovered, discovered_state_clear);
    g_auto(InputStates) inputs = input_states_load(runtime_get_resolver(runtime), node, &version);
    for (const InputState *input = inputs.states; input < inputs.states + inputs.count; input++) {
        const VersionInput *recorded = input->recorded;
        if (!recorded || (recorded->flags & (INPUT_OPENED | INPUT_DERIVED)) != INPUT_OPENED)
            continue;
        const DiscoveredState state = {g_strdup(*recorded->path ? recorded->path : "."),
                                       describe_observation(recorded), has_input_changed(input)};
        g_array_append_val(explanation->discovered, state);
        if (recorded->kind == OBSERVED_PROGRAM && state.has_changed)
            g_ptr_array_add(explanation->notes,
                            g_strdup_printf("the program %s has changed since it was built; "
                                            "`derivefs build --force` runs it again",
                                            recorded->path));
    }
}

GPtrArray *query_untraced_rules(const Runtime *runtime)
{
    static int can_trace = -1;
    if (can_trace < 0)
        can_trace = can_trace_locally();
    const RuleSet *rules = runtime_get_rules(runtime);
    const JobTable *jobs = runtime_get_jobs(runtime);
    GPtrArray *notes = string_array_new();
    if (!can_trace)
        g_ptr_array_add(notes, g_strdup_printf("%s, so " UNTRACED_EFFECT, TRACE_FORBIDDEN));
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        const char *reason = job_table_get_untraced_reason(jobs, rule);
        if (!reason || (!can_trace && !job_table_uses_cluster(jobs, rule)))
            continue;
        g_autofree char *note =
            g_strdup_printf("%s:%u: the rule has no full trace, as %s: " UNTRACED_EFFECT,
                            rule->location.file, rule->location.line, reason);
        /* The rules of a loop share their line. */
        if (notes->len == 0 || !g_str_equal(note, notes->pdata[notes->len - 1]))
            g_ptr_array_add(notes, g_steal_pointer(&note));
    }
    return notes;
}
