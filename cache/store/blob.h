/* Content-addressed storage: one read-only file for each digest. For any thread.
 *
 * ENOENT means that a blob is missing, or was corrupt and has been moved to salvage/. The caller
 * should then call index_mark_blob_missing. */
#pragma once

#include "cache/store/store.h"

#include <limits.h>

/* The store's directory for files that are being written. store_open empties it. */
#define INCOMING_DIRECTORY "incoming"

typedef enum : uint8_t {
    ARTIFACT_BLOB,
    ARTIFACT_MANIFEST /* the blob lists other blobs; see artifact.h */
} ArtifactKind;

typedef struct {
    Digest digest;
    uint64_t size;
    uint32_t mode; /* permission bits */
    ArtifactKind kind;
    bool has_empty_object; /* of a manifest; known even after eviction */
    bool is_directory;     /* likewise; see directory.h */
} Blob;

/* A Blob whose kind may be ARTIFACT_MANIFEST. */
typedef Blob Artifact;

/* Copies the content of `fd` into a blob, which is pinned until index_add_version records it. */
bool blob_import(BlobStore *blobs, int fd, Blob *blob, GError **error);

bool blob_import_bytes(BlobStore *blobs, const void *bytes, size_t size, Blob *blob,
                       GError **error);

/* Like blob_import, but moves `path`, which must be on the store's filesystem. A symbolic or hard
 * link is copied and then removed. */
bool blob_publish(BlobStore *blobs, const char *path, Blob *blob, GError **error);

/* Returns a read-only descriptor, or -1. */
int blob_open(BlobStore *blobs, Digest digest, GError **error);

/* Hashes the blob even if its metadata indicates that it is intact. */
bool blob_verify(BlobStore *blobs, Digest digest, GError **error);

/* The next three create the parent directories of `path`. This one atomically replaces `path` with
 * a copy that has the mode of `blob`. */
[[nodiscard]] bool blob_export(BlobStore *blobs, const Blob *blob, const char *path,
                               bool is_durable, GError **error);

/* Creates a copy at `path`, which must not exist. */
bool blob_copy(BlobStore *blobs, const Blob *blob, const char *path, GError **error);

/* Creates a hard link, for a command that only reads `path`. On failure, use blob_copy. */
bool blob_link(BlobStore *blobs, Digest digest, const char *path);

/* Returns whether `path`, which blob_link created for `digest`, is unmodified. */
bool blob_link_is_intact(const char *path, Digest digest);

void blob_get_path(const BlobStore *blobs, Digest digest, char path[PATH_MAX]);

/* A pinned blob is not evicted. Pins are counted. */
void blob_pin(BlobStore *blobs, Digest digest);
void blob_unpin(BlobStore *blobs, Digest digest);

typedef void BlobVisitor(Digest digest, uint64_t size, void *data);

/* Visits every blob on disk, including those that are not in the index. */
void blob_foreach(BlobStore *blobs, BlobVisitor *visit, void *data);
