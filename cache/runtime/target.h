/* Drake's targets: [+|-][=|^]NAME, where NAME is a path, "...", @regex, %tag or method().
 *
 * A target covers its matches and their ancestors; with = only its matches; with ^ its matches and
 * their descendants. + forces what it covers, and - removes that from the targets before it. */
#pragma once

#include "cache/runtime/runtime.h"
#include "cache/runtime/selection.h"

/* Adds the nodes of a name for which target_is_query holds. Returns false if it matches none. */
bool target_add_query(const Runtime *runtime, const char *name, SelectedNodes *matches);

/* Applies the `matches` of the target `operand` to `selected`. With `lists_ancestors`, these are
 * selected explicitly, so that a later target can remove their descendants. */
void target_apply(const Runtime *runtime, const char *operand, const SelectedNodes *matches,
                  bool lists_ancestors, SelectedNodes *selected);

/* Adds the objects of `rule`, or its step if it has none. */
void selected_nodes_add_rule(SelectedNodes *selected, const Runtime *runtime, const Rule *rule);
SelectedNodes *selected_nodes_new(void);
