/* Detects whether a file changed during an operation, such as a command. For any thread. */
#pragma once

#include "cache/base/digest.h"

typedef struct {
    Stamp stamp;
    Stamp identity_stamp; /* changes only if another file replaces it */
    Stamp content_stamp;  /* unaffected by link, chmod and rename */
    int64_t mtime;        /* in microseconds */
    bool is_racy, is_empty;
} FileSnapshot;

typedef enum {
    FILE_UNCHANGED,
    FILE_MODIFIED,
    FILE_TRUNCATED,
    FILE_REPLACED, /* or inaccessible */
    FILE_DELETED
} FileChange;

bool file_snapshot_take(const char *path, FileSnapshot *snapshot);

/* Both return false if `path` is unreadable or not a regular file. */
bool file_compute_digest(const char *path, Digest *digest);
bool file_has_digest(const char *path, Digest digest);

/* Compares `path` with `snapshot`. If the timestamps are inconclusive, hashes the file against
 * `expected_digest`, or returns FILE_UNCHANGED when that is nullptr. */
[[nodiscard]] FileChange detect_file_change(const FileSnapshot *snapshot, const char *path,
                                            const Digest *expected_digest);
