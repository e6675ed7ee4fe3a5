/* Holds the ancestors of a node at one moment, so that it can be built although its sources keep
 * changing. An invalidation of a frozen source or candidate group is deferred until the freeze
 * ends, so the graph is out of date for the requests that begin after that change. */
#pragma once

#include "cache/graph/graph.h"

typedef struct Freeze Freeze;

/* Counts deferred changes. A request that began at one value does not need the later ones. */
typedef uint64_t ChangeCount;

/* Freezes the resolved `goal` and its ancestors. The graph owns the result. */
Freeze *graph_freeze(Graph *graph, Node *goal);

/* Returns false once `freeze` has ended early. */
bool freeze_is_active(const Freeze *freeze);

/* It ends at the next graph_apply_released_freezes, so that all waiting readers share it. */
void freeze_release(Freeze *freeze);
void graph_apply_released_freezes(Graph *graph);

/* Ends the freezes that include `node`, or all if it is nullptr, and applies their changes. */
void graph_unfreeze(Graph *graph, const Node *node);

bool graph_is_frozen(const Graph *graph, const Node *node);

/* Returns false unless `node` is a source that was volatile when it was frozen. */
bool graph_get_frozen_size(const Graph *graph, const Node *node, uint64_t *size);

/* Returns false if `node` must be invalidated now. */
bool graph_defer_invalidation(Graph *graph, Node *node);

/* Returns an ancestor of `node` with a deferred change among the first `count`, or nullptr. */
Node *graph_find_deferred_ancestor(const Graph *graph, Node *node, ChangeCount count);
