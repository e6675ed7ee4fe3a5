/* The keys that versions are stored under. Changing the hashed bytes makes every result stale. */
#pragma once

#include "cache/resolve/action.h"

/* Hashes the command, the outputs and the parents, which must all be fresh. */
Digest compute_action_key(const Graph *graph, const Node *node);

/* Hashes the entries of a directory, which must all be fresh. */
Digest compute_directory_digest(const Graph *graph, const Node *node);

/* The key of the stored copy of a remote file or a stand-in. */
Digest get_import_key(const Node *node);

/* Returns the part of the key of `node` that its parents determine. */
GBytes *serialize_parents(const Graph *graph, const Node *node);

/* Returns the key that `node` has with `rule` and the serialized `parents`. */
Digest compute_key_with_parents(const Node *node, const Rule *rule, GBytes *parents);
