/* Walks ancestors or descendants. Iterative, because a chain can be a million nodes deep. */
#pragma once

#include "cache/graph/node.h"

typedef enum {
    TRAVERSAL_PREORDER,
    TRAVERSAL_POSTORDER, /* each node after its dependencies, which are taken in order */
    TRAVERSAL_BREADTH_FIRST
} TraversalOrder;

typedef bool DependencyFilter(const Node *node, const Dependency *dependency);

typedef struct {
    DependencyFilter *filter; /* selects the dependencies to follow; nullptr follows children */
    TraversalOrder order;
    GHashTable *visited; /* nodes to skip, extended by the traversal; nullptr allows repeats */
    GPtrArray *stack;    /* scratch space, which nested traversals may share; or nullptr */
} TraversalOptions;

/* Returns whether to go on to the neighbours of `node`. Ignored in postorder. */
typedef bool TraversalVisitor(Node *node, void *data);

/* Visits `start` too. `visit` may be nullptr, to fill `options->visited` only. */
void graph_traverse(Node *start, const TraversalOptions *options, TraversalVisitor *visit,
                    void *data);

/* The filter for declared parents and discovered inputs. */
DependencyFilter is_input_dependency;

/* Follows inputs only. A node descends from itself. */
bool node_descends_from(Node *descendant, const Node *ancestor);
