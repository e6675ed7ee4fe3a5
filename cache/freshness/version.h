/* Converts between nodes and the versions in the index. */
#pragma once

#include "cache/resolve/resolver.h"

/* Gets the version whose content a fresh `node` has. Returns false if the index no longer has it.
 */
bool node_get_fresh_version(const Graph *graph, const Node *node, Version *version);

/* Returns a version with the hashes and the position of the rule of `node`. */
Version node_create_version(const Graph *graph, const Node *node, Digest key);

/* Returns the parents of `node` as a new array of Dependency. `with_nested` appends the files
 * inside dated directories; `direct_count`, unless nullptr, is set to the number before those. */
GArray *node_list_parents(const Graph *graph, const Node *node, bool with_nested,
                          guint *direct_count);

/* Finds the latest version of `input` with its recorded digest. */
bool find_input_version(Index *index, const VersionInput *input, Version *version);

/* Returns the parents of `node` as a new array of Input, whose paths are put in `strings`. */
GArray *node_list_inputs(const Graph *graph, const Node *node, GStringChunk *strings);

/* Records the result of a job, an import or an adoption. `inputs` may be nullptr. */
void version_commit(Index *index, const char *path, Version *version, const GArray *inputs,
                    bool becomes_current);
