/* Converts between real directories and the entries of their manifests. For any thread.
 *
 * The entries are in depth-first order, sorted by name, and the first is the directory itself. Each
 * has a blob: that of a directory is empty, and that of a symbolic link holds its target. */
#pragma once

#include "cache/store/artifact.h"

typedef bool FilePreparer(const char *path, void *data, GError **error);

typedef struct {
    BlobStore *blobs; /* nullptr to compute the digests only */
    bool moves_files; /* by blob_publish; otherwise they are copied */
    /* Called for each regular file without another link, before it is stored; may be nullptr. */
    FilePreparer *prepare_file;
    void *data;
} DirectoryImport;

/* Returns a new array of ManifestEntry, or nullptr. A symbolic link that leaves the directory
 * counts as the regular file that it leads to, and is otherwise an error. Special files are
 * skipped. */
GArray *directory_import(const char *path, const DirectoryImport *import, GError **error);

/* Computes the digest that a manifest of `path` would have. Returns false if it is unreadable. */
bool directory_compute_digest(const char *path, Digest *digest);

/* Returns whether `path` has exactly the members among `entries`. */
bool directory_has_members(const char *path, const GArray *entries);

/* Creates a copy at `path`, which must not exist. */
[[nodiscard]] bool directory_copy(BlobStore *blobs, const GArray *entries, const char *path,
                                  GError **error);

typedef bool DestinationClearer(void *data, GError **error);

/* Creates a copy beside `path`, calls `clear` to vacate `path`, and renames the copy to it. */
[[nodiscard]] bool directory_export(BlobStore *blobs, const GArray *entries, const char *path,
                                    DestinationClearer *clear, void *data, GError **error);
