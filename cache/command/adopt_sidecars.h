/* The sidecars of a file that `adopt` takes over. No run shows which files belong to it, and one
 * with the same stem may be the user's own, so only those that its format defines count. */
#pragma once

#include "cache/store/artifact.h"
#include "rules/model/ruleset.h"

/* Returns the paths that may be sidecars of the object `path`, in order; or nullptr. */
GPtrArray *list_format_sidecars(const RuleSet *rules, const char *path);

/* Imports those of `paths` that exist. If there are any, replaces `artifact` by a manifest and sets
 * `entries`, also on failure, so that the caller can release the blobs. For any thread. */
bool import_sidecars(BlobStore *blobs, const GPtrArray *paths, Artifact *artifact, GArray **entries,
                     GError **error);
