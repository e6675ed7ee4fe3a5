/* The objects that a subcommand's operands and options select. */
#pragma once

#include "rules/model/ruleset.h"

typedef struct Runtime Runtime;

typedef struct {
    char *const *paths; /* objects, directories, patterns or %tags; nullptr or empty for all */
    bool has_targets;   /* the paths may also be Drake's targets; see target.h */
    bool has_period;    /* only objects whose period overlaps `dates` */
    DateBounds dates;
    unsigned max_level; /* 0 for any */
} Selection;

/* Returns a copy that owns its paths. */
Selection selection_copy(const Selection *selection);
void selection_clear(Selection *selection);

static inline bool selection_has_paths(const Selection *selection)
{
    return selection->paths && selection->paths[0];
}

/* Returns the length of the leading +, -, = and ^ of a target. */
size_t target_get_qualifier_length(const char *operand);

/* Returns whether a name without qualifiers is a tag, a method, a regex or "...". */
bool target_is_query(const char *name);

/* Returns why `operand` is among SelectedNodes.unknown. The caller frees it. */
char *describe_unknown_target(const char *operand);

/* Returns whether some target of `selection` may forbid a build. */
bool selection_may_exclude(const Selection *selection);

typedef struct {
    GPtrArray *nodes;     /* resolved candidates, offered or not, each once, rule by rule */
    GHashTable *named;    /* the set of those that an operand names exactly */
    GHashTable *forced;   /* the set of those that a +target covers */
    GHashTable *excluded; /* the set of nodes that a -target or =target forbids to build */
    GPtrArray *unknown; /* operands that are neither an object, a directory, a pattern nor a tag */
} SelectedNodes;

/* Call between runtime_enter and runtime_leave. Fails if the rules have too many objects. */
SelectedNodes *select_nodes(Runtime *runtime, const Selection *selection, GError **error);
void selected_nodes_free(SelectedNodes *selected);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SelectedNodes, selected_nodes_free)
