#include "cache/resolve/parameters.h"

#include "cache/resolve/binding_key.h"
#include "rules/pattern/capture_inference.h"

/* The number of rules between the child and the parameter. */
static constexpr unsigned MAX_DEPTH = 64;

struct ParameterTracer {
    ParameterVisitor *visit;
    void *data;
    GHashTable *visited; /* a parent's id with its captures */
};

ParameterTracer *parameter_tracer_new(const RuleSet *rules, ParameterVisitor *visit, void *data)
{
    bool has_parameters = false;
    for (size_t i = 0; i < rules->rule_count; i++)
        has_parameters |= rules->rules[i]->parameter_mask != 0;
    if (!has_parameters)
        return nullptr;
    ParameterTracer *tracer = g_new(ParameterTracer, 1);
    *tracer = (ParameterTracer){visit, data,
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr)};
    return tracer;
}

void parameter_tracer_free(ParameterTracer *tracer)
{
    g_hash_table_unref(tracer->visited);
    g_free(tracer);
}

static void trace_parent(ParameterTracer *tracer, const Parent *parent, const Binding *child,
                         unsigned depth)
{
    if (parent->producer_count == 0 || depth == MAX_DEPTH)
        return;
    g_autofree char *captures =
        binding_format_key(child, false, pattern_get_capture_mask(parent->pattern));
    if (!g_hash_table_add(tracer->visited, g_strdup_printf("%u%s", parent->id, captures)))
        return;
    for (const Producer *producer = parent->producers;
         producer < parent->producers + parent->producer_count; producer++) {
        const Rule *rule = producer->rule;
        Binding values;
        char *text = pattern_infer_captures(rule->objects[producer->object_index], parent->pattern,
                                            child, &values);
        if (rule->parameter_mask != 0)
            tracer->visit(rule, &values, tracer->data);
        for (size_t i = 0; i < rule->parent_count; i++)
            if (!rule->parents[i].may_recurse)
                trace_parent(tracer, &rule->parents[i], &values, depth + 1);
        g_free(text);
    }
}

void parameter_tracer_trace(ParameterTracer *tracer, const Parent *parent, const Binding *child)
{
    trace_parent(tracer, parent, child, 0);
}
