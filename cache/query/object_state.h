/* The state of a resolved node as users see it, and the reason for it. */
#pragma once

#include "cache/query/status.h"
#include "cache/runtime/runtime.h"

/* Execution limits are checked as for `trigger`. */
ObjectState get_object_state(const Runtime *runtime, const Node *node, TriggerId trigger);

/* The caller frees the sentence. */
char *describe_object_state(const Runtime *runtime, Node *node, ObjectState state);

/* Returns why a source cannot be read or downloaded, or nullptr. The caller frees it. */
char *describe_source_error(const Runtime *runtime, const Node *node);

/* Writes the mount path of an object, or the canonical path of a source, and returns `path`. */
const char *format_node_path(const Runtime *runtime, const Node *node, char path[PATH_MAX]);
