/* Keys of store format 1 hashed every entry of a directory, also those that is_ignored_name()
 * matches. In a store migrated from it, a directory therefore keeps the unfiltered digest that it
 * had when first seen, for as long as its other entries are unchanged. */
#pragma once

#include "cache/graph/graph.h"

/* Returns whether the ignored entries of `directory` must still be hashed once. */
bool is_directory_alias_pending(const Graph *graph, const Node *directory);

/* Makes `unfiltered` the alias of `filtered`, and returns it. */
Digest record_directory_alias(const Graph *graph, const Node *directory, Digest filtered,
                              Digest unfiltered);

/* Returns the alias of `filtered`, or `filtered` if it has none. */
Digest apply_directory_alias(const Graph *graph, const Node *directory, Digest filtered);
