/* Evaluates an object that cannot be built again, because inputs of its version are missing. */
#pragma once

#include "cache/freshness/input_states.h"

/* For a kept `node` whose parents are fresh. Returns the dated source that has changed, arrived or
 * been withdrawn since `version` was built, or INPUT_UNCHANGED. */
InputDiff find_unapplied_source(Resolver *resolver, const Node *node, const Version *version);

/* If `current` does not match the present rule and scripts of the kept `node`, finds the latest
 * version that does and that has the same missing inputs. */
bool find_matching_version(Resolver *resolver, const Node *node, const Version *current,
                           Version *match);

/* Returns what else has changed since a kept `node` was built, or nullptr. The caller frees it. */
char *describe_kept_changes(Resolver *resolver, const Node *node);
