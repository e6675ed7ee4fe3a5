/* Finds the local files that almost match a parent's pattern, and that no rule uses. */
#pragma once

#include "cache/runtime/selection.h"

/* `messages` has a sentence for each pattern and cause. It is nullptr on error, and borrowed. */
typedef void NearMissCallback(GPtrArray *messages, const GError *error, void *data);

/* Lists the source directories on a worker thread. If the mount path `path` is an object, covers
 * only its ancestors' parents; if it is another path, only that file; if nullptr, everything. */
void query_near_misses(Runtime *runtime, const char *path, NearMissCallback *done, void *data);
