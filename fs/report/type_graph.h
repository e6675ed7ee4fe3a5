/* The dependency graph of types. Rules with the same object pattern share one type. */
#pragma once

#include "rules/model/ruleset.h"

typedef struct {
    const char *name; /* its pattern */
    size_t index;     /* in TypeGraph.types */
    unsigned level;
    GArray *producers;  /* Producer; empty for a source */
    GPtrArray *parents; /* TypeNode, without duplicates */
} TypeNode;

typedef struct {
    GPtrArray *types;    /* sorted by level, then in declaration order */
    GHashTable *by_name; /* pattern text to TypeNode */
} TypeGraph;

/* Borrows `rules`. */
TypeGraph *type_graph_new(const RuleSet *rules);
void type_graph_free(TypeGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TypeGraph, type_graph_free)

static inline bool type_is_source(const TypeNode *type)
{
    return type->producers->len == 0;
}
