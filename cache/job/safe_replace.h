/* Removes and replaces files outside the store without losing an only copy. For any thread. */
#pragma once

#include "cache/store/artifact.h"

/* Moves `path` to salvage/. Succeeds if it does not exist. */
[[nodiscard]] bool salvage_real_path(Store *store, const char *path, GError **error);

/* For a command's output: deletes `path` if a blob has its content, and otherwise salvages it. */
[[nodiscard]] bool discard_file(Store *store, const char *path, GError **error);

/* Applies discard_file to each file under `path`, and removes the directories. */
[[nodiscard]] bool discard_tree(Store *store, const char *path, GError **error);

/* For a path that may hold a user's file. Deletes it if it has `expendable_digest`, or one of
 * `previous_digests` (from index_list_digests, or nullptr) whose blob is intact. Otherwise salvages
 * it, even if another path's blob has the same content, because that blob may be evicted. A
 * directory is deleted or salvaged as a whole. */
[[nodiscard]] bool clear_destination(Store *store, const char *path, const GArray *previous_digests,
                                     Digest expendable_digest, GError **error);

/* Calls clear_destination and exports `blob` to `path`. ENOENT means that the blob is missing. */
bool replace_with_blob(Store *store, const Blob *blob, const char *path,
                       const GArray *previous_digests, bool is_durable, GError **error);

/* Like replace_with_blob, for the file or directory `path`, and for each of its sidecars. */
bool replace_with_artifact(Store *store, const Artifact *artifact, const char *path,
                           const GArray *previous_digests, bool is_durable, GError **error);
