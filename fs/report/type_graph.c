#include "fs/report/type_graph.h"

static void type_free(void *data)
{
    TypeNode *type = data;
    g_array_unref(type->producers);
    g_ptr_array_unref(type->parents);
    g_free(type);
}

static TypeNode *intern_type(TypeGraph *graph, const Pattern *pattern)
{
    const char *name = pattern_get_text(pattern);
    TypeNode *type = g_hash_table_lookup(graph->by_name, name);
    if (type)
        return type;
    type = g_new(TypeNode, 1);
    *type = (TypeNode){.name = name,
                       .level = 1,
                       .producers = g_array_new(false, false, sizeof(Producer)),
                       .parents = g_ptr_array_new()};
    g_hash_table_insert(graph->by_name, (char *)name, type);
    g_ptr_array_add(graph->types, type);
    return type;
}

static void add_parent(TypeNode *type, GHashTable *seen, TypeNode *parent)
{
    if (g_hash_table_add(seen, parent))
        g_ptr_array_add(type->parents, parent);
}

static void link_parents(TypeGraph *graph, TypeNode *type)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);
    for (guint m = 0; m < type->producers->len; m++) {
        const Rule *rule = g_array_index(type->producers, Producer, m).rule;
        for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
             parent++) {
            if (parent->producer_count == 0 && !parent->is_script)
                add_parent(type, seen, intern_type(graph, parent->pattern));
            for (size_t i = 0; i < parent->producer_count; i++) {
                const Producer *producer = &parent->producers[i];
                add_parent(type, seen,
                           intern_type(graph, producer->rule->objects[producer->object_index]));
            }
        }
    }
}

static int compare_levels(const void *left, const void *right)
{
    return (int)(*(TypeNode *const *)left)->level - (int)(*(TypeNode *const *)right)->level;
}

TypeGraph *type_graph_new(const RuleSet *rules)
{
    TypeGraph *graph = g_new(TypeGraph, 1);
    graph->types = g_ptr_array_new_with_free_func(type_free);
    graph->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t r = 0; r < rules->rule_count; r++) {
        const Rule *rule = rules->rules[r];
        for (Producer producer = {rule, 0}; producer.object_index < rule->object_count;
             producer.object_index++) {
            TypeNode *type = intern_type(graph, rule->objects[producer.object_index]);
            g_array_append_val(type->producers, producer);
            type->level = MAX(type->level, rule->level);
        }
    }
    for (guint i = 0; i < graph->types->len; i++)
        link_parents(graph, graph->types->pdata[i]);
    g_ptr_array_sort(graph->types, compare_levels);
    for (guint i = 0; i < graph->types->len; i++)
        ((TypeNode *)graph->types->pdata[i])->index = i;
    return graph;
}

void type_graph_free(TypeGraph *graph)
{
    g_hash_table_unref(graph->by_name);
    g_ptr_array_unref(graph->types);
    g_free(graph);
}
