/* Shared by `build` and its plan: which of the selected objects are to be brought up to date. */
#pragma once

#include "cache/command/command.h"
#include "cache/runtime/runtime.h"

/* Called for an operand that cannot be built. */
typedef void RejectCallback(const char *path, ObjectState state, const char *reason, void *data);

/* Returns a new array of the nodes whose freshness select_goals needs to be evaluated first: those
 * that a target excludes, although a selected node is made from them. */
GPtrArray *list_excluded_ancestors(Runtime *runtime, const BuildRequest *request);

/* Returns a new array of Node, and adds those that must be rebuilt in any case to `forced`. */
GPtrArray *select_goals(Runtime *runtime, const BuildRequest *request, GHashTable *forced,
                        RejectCallback *reject, void *data, GError **error);

/* Rejects each parent pattern that feeds a selected directory and could not be listed, since that
 * directory is then not known to be up to date. */
void reject_unlisted_parents(const Runtime *runtime, const Selection *selection,
                             RejectCallback *reject, void *data);

/* An evicted object counts as up to date unless it is named exactly. Otherwise each build would
 * undo the eviction. */
RequiredState get_required_state(const Runtime *runtime, const Selection *selection);
