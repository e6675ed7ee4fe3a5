/* Records the source types that have been purged. The index holds the path of one purged file for
 * each, and a type is any parent pattern that matches such a path, so rule edits keep the record.
 */
#pragma once

#include "cache/resolve/resolver.h"

typedef struct PurgedTypes PurgedTypes;

/* Holds no node, and so may outlive `graph`. */
PurgedTypes *purged_types_load(const Graph *graph);
void purged_types_free(PurgedTypes *types);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PurgedTypes, purged_types_free)

bool purged_types_match(const PurgedTypes *types, const char *source_path);

/* Adds the type of each missing dated source for which the object `path` is kept or lost, to
 * `types` and to the index. Returns whether any was new. */
bool purged_types_record(PurgedTypes *types, Resolver *resolver, const char *path);
