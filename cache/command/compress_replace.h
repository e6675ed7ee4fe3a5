/* Replaces NAME by its compressed form in two steps, so that one of them is complete at all times.
 */
#pragma once

#include "cache/base/compression.h"
#include "cache/base/file_snapshot.h"

typedef struct {
    char *path;
    Compression format;
    Digest digest; /* the expected content */
    FileSnapshot snapshot;
    bool is_compressed; /* the compressed file has that content, and is synced */
    bool is_new;        /* and did not exist before */
    GError *error;      /* EAGAIN: it is in use or has changed, so a later attempt may succeed */
} CompressedReplacement;

/* Writes the compressed file, unless it exists. For any thread. */
void compressed_replacement_write(CompressedReplacement *replacement);

/* Deletes NAME and returns true if it is compressed, unchanged and not `is_in_use`. Otherwise
 * deletes a new compressed file. */
bool compressed_replacement_finish(CompressedReplacement *replacement, bool is_in_use);
