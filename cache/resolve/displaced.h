/* A version is displaced if it is replaced after an edit has moved its rule's window off some of
 * its inputs. Undoing the edit brings it back if they have been purged; see
 * restore_displaced_version. */
#pragma once

#include "cache/resolve/action.h"

/* Call before the current version of the buildable `node` is replaced. */
void update_displaced_versions(const Graph *graph, const Node *node);
