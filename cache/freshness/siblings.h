/* The other outputs of the run that builds an object. A command may write other bytes when it runs
 * again, so the stored outputs of a run are served only while all of them are stored. */
#pragma once

#include "cache/resolve/resolver.h"

/* Returns a new array of the other nodes that the rule of the resolved `node` builds with it, or
 * nullptr if `node` is not buildable or its rule has one object. */
GPtrArray *list_siblings(Resolver *resolver, const Node *node);

/* Returns whether the run with `key` has an output other than `node` that is no longer stored. */
bool has_evicted_sibling(Resolver *resolver, const Node *node, Digest key);

/* Invalidates `node` and its siblings. */
void invalidate_outputs(Resolver *resolver, Node *node);
