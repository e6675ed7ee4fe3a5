/* The persistent index of sources, versions and metadata. For the loop's thread only.
 *
 * Reads see earlier writes immediately. A write that cannot be committed, as on a full disk, is
 * buffered and retried; store_commit reports the error. Lookups are fastest in ascending path
 * order, even if several sequences are interleaved. A visitor may read the index but not write. */
#pragma once

#include "cache/store/blob.h"

/* A failed read looks like a missing row, so nothing that was derived from the index may be acted
 * on while this is true. Versions are then neither changed nor evicted, except to record a job. */
bool index_has_failed_read(Index *index);

/* Call only when everything that was derived from the index is about to be discarded. */
void index_clear_failed_read(Index *index);

/* Set while recording the result of a job, which may be an only copy. */
void index_set_recording_job(Index *index, bool is_recording_job);

/* Caches the digest of the source `path` for one `stamp`. Setting STAMP_NONE deletes the entry. */
bool index_get_source_digest(Index *index, const char *path, Stamp stamp, Digest *digest);
void index_set_source_digest(Index *index, const char *path, Stamp stamp, Digest digest);

/* These return whether a digest is cached, for any stamp. */
bool index_has_source(Index *index, const char *path);
bool index_has_source_with_prefix(Index *index, const char *prefix);

typedef enum : uint8_t {
    INPUT_DATED = 1 << 0,
    INPUT_DERIVED = 1 << 1,
    INPUT_SCRIPT = 1 << 2,
    INPUT_OPENED = 1 << 3, /* discovered: the command was seen to use it */
    INPUT_NESTED = 1 << 4  /* a file inside a dated directory that is a parent */
} InputFlags;

/* What the digest of an input stands for. */
typedef enum : uint8_t {
    OBSERVED_CONTENT,
    OBSERVED_STATUS,   /* absent, a directory, a small file's content or a large file's size */
    OBSERVED_MTIME,    /* a file's size and mtime */
    OBSERVED_CTIME,    /* likewise, and its ctime */
    OBSERVED_LISTING,  /* the names in a directory */
    OBSERVED_LINK,     /* the content of a symbolic link whose target exists */
    OBSERVED_VARIABLE, /* the value of the environment variable "$NAME" */
    OBSERVED_PROGRAM   /* as OBSERVED_MTIME, but a change makes nothing stale */
} ObservationKind;

typedef struct {
    const char *path;
    Digest digest;
    uint8_t flags;
    ObservationKind kind;
    Time mtime; /* of a dated local source; otherwise 0 */
} VersionInput;

typedef enum : uint8_t {
    VERSION_CONSUMED = 1 << 0, /* its source was moved or deleted, so it is an only copy */
    VERSION_OPENED = 1 << 1,   /* it has INPUT_OPENED inputs that can make it stale */
    VERSION_PARTIAL = 1 << 2,  /* built from only some of its parents */
    VERSION_COPY = 1 << 3,     /* a copy of a real or remote file, not a command's result */
    VERSION_ADOPTED = 1 << 4,  /* built by another tool */
    VERSION_CONSUMED_BY_COMMAND = 1 << 5, /* the command must rerun if the source reappears */
    VERSION_INPUT_GREW = 1 << 6,          /* a growing parent changed, so the key is unreliable */
    VERSION_RETAINED = 1 << 7             /* a copy of a source; see retention.h */
} VersionFlags;

/* The position of a rule among the rules that match a path. */
typedef struct {
    uint16_t index, count;
} RulePosition;

static inline bool rule_position_equal(RulePosition left, RulePosition right)
{
    return left.index == right.index && left.count == right.count;
}

/* One result for one path, identified by `key` and the digest of `blob`. */
typedef struct {
    Digest key; /* the hash of everything that it was built from */
    Artifact blob;
    uint64_t pattern_hash, command_hash; /* the hashes of its rule */
    Time build_time;
    Time change_time; /* when the path's content last changed; set by index_set_current_version */
    RulePosition rule_position;
    uint8_t flags;
    bool is_stored; /* false if the blob is evicted or missing */
} Version;

bool index_get_current_version(Index *index, const char *path, Version *version);

/* Finds the most recently built version of `path` with `key`. */
bool index_find_version(Index *index, const char *path, Digest key, Version *version);

/* Records `version`, whose blob must be stored, without making it current. Adding an existing
 * version updates it, but never clears VERSION_CONSUMED. */
void index_add_version(Index *index, const char *path, const Version *version,
                       const VersionInput *inputs, size_t input_count);

/* Like index_add_version, for a blob that was recorded earlier and may have been evicted since. */
void index_update_version(Index *index, const char *path, const Version *version,
                          const VersionInput *inputs, size_t input_count);

/* Updates `version`. Its change time advances only if the content differs from the previous one. */
void index_set_current_version(Index *index, const char *path, Version *version);
void index_mark_consumed(Index *index, const char *path, const Version *version);

/* Returns one allocation, including the paths, for g_free; nullptr if `version` is unknown. */
VersionInput *index_get_inputs(Index *index, const char *path, const Version *version,
                               size_t *count);

/* Records a read for LRU eviction. Buffered, so it can be called on every open. */
void index_touch_blob(Index *index, Digest digest);

/* Marks every version with `digest`, or whose manifest lists it, as not stored. */
void index_mark_blob_missing(Index *index, Digest digest);

/* Returns false to stop the iteration. */
typedef bool PathVisitor(const char *path, void *data);

/* Visits, in order, the paths that start with `prefix` and have a current version. */
void index_foreach_path(Index *index, const char *prefix, PathVisitor *visit, void *data);

typedef struct {
    const char *path;
    Version version;
    Time superseded_time; /* 0 if current; the build time if it never was current */
    Time last_read_time;  /* of the blob; initially the time when it was stored */
} VersionRecord;

typedef void VersionVisitor(const VersionRecord *record, void *data);

/* Visits every version of `path`, or of all paths if `path` is nullptr. */
void index_foreach_version(Index *index, const char *path, VersionVisitor *visit, void *data);

/* Deletes the blob and marks its versions as not stored. Returns false if the blob is pinned, is
 * listed by a manifest, or predates the index, which then cannot tell whether it is an only copy.
 */
[[nodiscard]] bool index_evict_blob(Index *index, Digest digest);

/* Deletes `version`, and evicts its blob unless another version refers to it. */
void index_delete_version(Index *index, const char *path, const Version *version);

/* Reads the whole index. If it is corrupt, salvages it, creates a new one and returns false. */
bool index_verify(Index *index);

/* Key-value storage for other modules, each under its own `topic`. A nullptr `value` deletes the
 * entry. index_get_metadata returns a new reference, or nullptr. */
void index_set_metadata(Index *index, const char *topic, const char *name, const void *value,
                        size_t size);
GBytes *index_get_metadata(Index *index, const char *topic, const char *name);

/* Copies the value to `record` if it has exactly `size` bytes, and returns whether it does. */
bool index_get_metadata_record(Index *index, const char *topic, const char *name, void *record,
                               size_t size);

typedef void MetadataVisitor(const char *name, const void *value, size_t size, void *data);
void index_foreach_metadata(Index *index, const char *topic, const char *prefix,
                            MetadataVisitor *visit, void *data);
