#include "cache/gc/purged_types.h"

static const char TOPIC[] = "purged";

struct PurgedTypes {
    RuleSet *rules;
    GPtrArray *patterns; /* owned by `rules` */
};

/* Returns whether any parent pattern matches `source_path`. */
static bool add_matching_patterns(PurgedTypes *types, const char *source_path)
{
    const guint previous_count = types->patterns->len;
    for (size_t i = 0; i < types->rules->rule_count; i++) {
        const Rule *rule = types->rules->rules[i];
        Binding binding;
        for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
             parent++)
            if (!parent->is_script && pattern_match(parent->pattern, source_path, &binding))
                g_ptr_array_add(types->patterns, (Pattern *)parent->pattern);
    }
    return types->patterns->len > previous_count;
}

static void load_record(const char *source_path, const void *, size_t, void *types)
{
    add_matching_patterns(types, source_path);
}

PurgedTypes *purged_types_load(const Graph *graph)
{
    PurgedTypes *types = g_new(PurgedTypes, 1);
    *types = (PurgedTypes){ruleset_ref(graph->rules), g_ptr_array_new()};
    index_foreach_metadata(graph->index, TOPIC, "", load_record, types);
    return types;
}

void purged_types_free(PurgedTypes *types)
{
    g_ptr_array_unref(types->patterns);
    ruleset_unref(types->rules);
    g_free(types);
}

bool purged_types_match(const PurgedTypes *types, const char *source_path)
{
    Binding binding;
    for (guint i = 0; i < types->patterns->len; i++)
        if (pattern_match(types->patterns->pdata[i], source_path, &binding))
            return true;
    return false;
}

/* A nested input has the type of its dated directory. */
static bool record_source(PurgedTypes *types, Index *index, const VersionInput *source)
{
    g_autofree char *path = g_strdup(source->path);
    while (!purged_types_match(types, path)) {
        if (add_matching_patterns(types, path)) {
            index_set_metadata(index, TOPIC, path, "", 1);
            return true;
        }
        char *separator = strrchr(path, '/');
        if (!separator || !(source->flags & INPUT_NESTED))
            break;
        *separator = '\0';
    }
    return false;
}

bool purged_types_record(PurgedTypes *types, Resolver *resolver, const char *path)
{
    const Graph *graph = resolver_get_graph(resolver);
    Version current;
    if (!index_get_current_version(graph->index, path, &current))
        return false;
    /* For a buildable object, a missing source is an ordinary change unless it is retained. */
    const bool is_buildable = node_is_buildable(resolve_path(resolver, path));
    size_t count = 0;
    g_autofree VersionInput *inputs = index_get_inputs(graph->index, path, &current, &count);
    bool has_added = false;
    for (size_t i = 0; i < count; i++) {
        if ((inputs[i].flags & (INPUT_DATED | INPUT_DERIVED | INPUT_SCRIPT)) != INPUT_DATED ||
            (is_buildable && !graph_find_retained_node(graph, &inputs[i])))
            continue;
        const Node *source = resolve_path(resolver, inputs[i].path);
        if (!node_exists(source) && !source->is_withdrawn)
            has_added |= record_source(types, graph->index, &inputs[i]);
    }
    return has_added;
}
