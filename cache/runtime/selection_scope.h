/* What a selection may cover, beyond the objects that are listed. */
#pragma once

#include "cache/runtime/runtime.h"
#include "cache/runtime/selection.h"

bool selection_may_include_rule(const PathMap *map, const Selection *selection, const Rule *rule);

/* Returns the directory objects that are not built, and whose files may give more objects of
 * `selection`. */
GPtrArray *list_unbuilt_owners(Runtime *runtime, const Selection *selection);
