/* Accepts a stored result although its rule or a script has changed. */
#pragma once

#include "cache/resolve/resolver.h"

/* For a `node` that is kept, or whose parents are all fresh. Returns false, and does nothing, if
 * anything else has changed, or nothing has. The caller then invalidates its freshness. */
bool revalidate_result(Resolver *resolver, const Node *node);
