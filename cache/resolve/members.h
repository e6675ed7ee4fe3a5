/* Parents that are files inside a directory object. */
#pragma once

#include "cache/graph/graph.h"
#include "cache/store/artifact.h"

/* Returns the ManifestEntry of the member `node`, followed by those of its sidecars: the files
 * beside it whose names start with its stem and a dot. They are borrowed, as from
 * index_find_member. The array is empty if `manifest` lacks the member. */
GPtrArray *member_list_files(const Graph *graph, const Node *node, const Node *owner,
                             Digest manifest);
