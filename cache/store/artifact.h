/* An artifact is the content of a version: a blob, or a manifest of blobs. A manifest is itself a
 * blob, so one digest identifies every file of a result. For any thread.
 *
 * As in blob.h, ENOENT means that a blob is missing. */
#pragma once

#include "cache/store/blob.h"

typedef enum : uint8_t {
    ENTRY_OBJECT,  /* the content of a file object; always its first entry */
    ENTRY_SIDECAR, /* `name` is a file name in the object's directory */
    ENTRY_EXTRA,   /* only stored; `name` is a path from confine_path */
    /* The members of a directory object. `name` is relative to it, and empty in the first entry. */
    ENTRY_DIRECTORY,
    ENTRY_FILE,
    ENTRY_LINK
} EntryRole;

typedef struct {
    EntryRole role;
    Blob blob;
    char *name; /* owned by the array; empty for ENTRY_OBJECT */
} ManifestEntry;

#define FOR_EACH_ENTRY(entry, entries)                                                             \
    for (const ManifestEntry *entry = (const ManifestEntry *)(entries)->data;                      \
         entry < (const ManifestEntry *)(entries)->data + (entries)->len; entry++)

/* Returns an array of ManifestEntry with the entry for `object`. */
GArray *manifest_entries_new(Blob object);
GArray *manifest_entries_new_empty(void);
void manifest_entries_add(GArray *entries, EntryRole role, Blob blob, const char *name);

/* Returns the entry for the sidecar `name`, or for the object if `name` is nullptr; or nullptr. */
const ManifestEntry *manifest_entries_find(const GArray *entries, const char *name);

static inline bool manifest_entry_is_member(const ManifestEntry *entry)
{
    return entry->role >= ENTRY_DIRECTORY;
}

/* Returns the digest that a manifest of only the members among `entries` has. */
Digest manifest_entries_digest_members(const GArray *entries);

/* Returns the path of `entry`, which belongs to `object_path`. The caller frees it. */
char *manifest_entry_get_path(const ManifestEntry *entry, const char *object_path);

/* Stores the manifest of `entries`, pinned as by blob_import. Record it with index_add_manifest. */
bool artifact_store_manifest(BlobStore *blobs, const GArray *entries, Artifact *artifact,
                             GError **error);

/* Returns a new array of ManifestEntry, which has one entry for a plain blob; or nullptr. */
GArray *artifact_list_entries(BlobStore *blobs, const Artifact *artifact, GError **error);

/* Applies blob_verify to every blob of `artifact`. */
bool artifact_verify(BlobStore *blobs, const Artifact *artifact, GError **error);
