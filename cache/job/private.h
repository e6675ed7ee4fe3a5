/* Job internals. Functions on a Job run on a pool thread, and report failures in job->error. */
#pragma once

#include "cache/base/file_snapshot.h"
#include "cache/job/job.h"

#include <stdatomic.h>

/* input_cache.c: Caches trees of staged inputs for the next job whose parents are in the same
 * directory. Renaming a tree is much faster than creating one, and consecutive jobs, such as those
 * of a rolling window, often need mostly the same links to blobs. For any thread. */
typedef struct InputCache InputCache;

/* Borrows `directory`, which holds the cache and must be on the filesystem of the trees in use. */
InputCache *input_cache_new(const char *directory);
void input_cache_free(InputCache *cache);
void input_cache_clear(InputCache *cache);

/* Moves the cached tree for `subdirectory`, if any, to `tree_path`. Returns ownership of the
 * `links` that it was cached with, or nullptr. */
GHashTable *input_cache_take_tree(InputCache *cache, const char *tree_path,
                                  const char *subdirectory);

/* Caches or removes `tree_path`, and takes ownership of `links`, which has a key for each file. If
 * `links` is nullptr, only the empty directories of `subdirectory` are cached. */
void input_cache_put_tree(InputCache *cache, const char *tree_path, const char *subdirectory,
                          GHashTable *links);

/* output_directory.c: Gives each staged job its own output directory. Empty ones are reused,
 * because renaming a tree is much faster than creating one. For any thread. */
typedef struct OutputPool OutputPool;

/* Both salvage the files under `root_path`, whose owners are unknown. */
OutputPool *output_pool_new(Store *store, const char *root_path);
void output_pool_free(OutputPool *pool);

/* Creates `path`, a child of the root, with nothing in it but `subdirectory`, which may be "". */
bool output_pool_acquire(OutputPool *pool, const char *path, const char *subdirectory,
                         GError **error);

/* With `needs_salvage`, the files that remain may be only copies, and are not deleted. */
void output_pool_release(OutputPool *pool, const char *path, const char *subdirectory,
                         bool needs_salvage);

/* path_lock.c: Locks on real paths. Jobs that need the same digest at a path can share its lock.
 * Not for the loop's thread, unless stated. */
typedef struct PathLockTable PathLockTable;

PathLockTable *path_lock_table_new(void);
void path_lock_table_free(PathLockTable *table);

typedef struct {
    const char *path;
    Digest digest;
    bool is_exclusive;
} PathLock;

/* Blocks until all of `locks`, PathLocks with distinct paths, can be acquired at once. Returns
 * false if `is_cancelled` is set first. */
bool path_locks_acquire(PathLockTable *table, const GArray *locks, const atomic_bool *is_cancelled);

/* Both may run on the loop's thread. The second makes waiters check `is_cancelled` again. */
void path_locks_release(PathLockTable *table, const GArray *locks);
void path_locks_wake_waiters(PathLockTable *table);

/* The caller must hold the lock on `path`. Writes by its holders are serialized. */
void path_lock_begin_write(PathLockTable *table, const char *path);
void path_lock_end_write(PathLockTable *table, const char *path);
bool path_lock_was_shared(PathLockTable *table, const char *path);

/* The caller must hold the lock on `path`. The last holder's release deletes the file, unless it no
 * longer matches `snapshot`. */
void path_lock_set_temporary(PathLockTable *table, const char *path, const FileSnapshot *snapshot);

/* The caller must hold a lock. `path` is removed, if it is empty, when no lock is held. */
void path_locks_add_temporary_directory(PathLockTable *table, const char *path);

/* The set of commands that have modified or moved a parent, and so need exclusive locks. */
void path_locks_add_input_mutator(PathLockTable *table, uint64_t command_hash);
bool path_locks_is_input_mutator(PathLockTable *table, uint64_t command_hash);

struct JobContext {
    Loop *loop;
    Store *store;
    BlobStore *blobs;
    char *input_directory, *output_directory, *scratch_directory, *intent_log;
    char *real_path_records; /* a directory; see real_paths.c */
    OutputPool *output_pool;
    PathLockTable *path_locks;
    InputCache *input_cache;
    PathScope path_scope; /* owns all but the mount point */
    char *scratch_lock_file;
    DigestCache *digest_cache;
};

typedef struct {
    char *path;             /* of the file that was at an object's real path; or nullptr */
    bool is_earlier_result; /* so a new result may replace it */
} Backup;

struct JobWorkspace {
    JobContext *context;
    bool is_in_place;
    bool has_temporary_paths; /* the rule is staged, but this job runs in place */
    bool is_read_only;        /* the command cannot modify a parent */
    bool is_exclusive;        /* the job shares no real path */
    bool needs_salvage;       /* its outputs may be all that remains of a source */
    atomic_bool is_cancelled;
    atomic_int event_count; /* of two events: the executor's start returns, and the run finishes */

    char *scratch_directory, *input_directory, *output_directory;
    char *output_subdirectory; /* nullptr unless `output_directory` is acquired */
    GHashTable *staged_inputs; /* StagedInput, by path relative to `input_directory` */
    GHashTable *cached_inputs; /* likewise, those left by an earlier job; or nullptr */
    char *subdirectory;        /* the directory of the first key of `staged_inputs` */
    bool has_staged_directory;
    bool is_cacheable;       /* every staged input is a hard link in `subdirectory` */
    FileSnapshot *snapshots; /* by parent index */
    PathArgument *parents, *objects;
    size_t prepared_count;   /* the number of objects that have an output path */
    GPtrArray *staged_paths; /* owns the paths of staged `objects` */
    GArray *byproducts;      /* see byproducts.c */
    bool *is_link;           /* by object index: the output is a symbolic or hard link */
    Backup *backups;         /* one for each object */
    bool *is_temporary;      /* by object index: see real_paths_begin_write */
    GArray *held_locks;      /* PathLock; or nullptr */
    GArray *pinned_blobs;    /* Digest; unpinned by job_clear */
    TraceRequest trace_request;
    int64_t start_time_ns;
};

static inline void job_pin_blob(Job *job, Digest digest)
{
    blob_pin(job->workspace->context->blobs, digest);
    g_array_append_val(job->workspace->pinned_blobs, digest);
}

/* parents.c */

bool parent_needs_real_path(const Job *job, const JobParent *parent);

/* Returns false on an error, on cancellation, or if a parent has changed. */
bool parents_prepare_paths(Job *job);

/* Flags the sources that changed or were consumed while the command ran. */
void parents_check_sources(Job *job);
bool parents_have_changed(const Job *job);

/* Fails if the command has modified a source. */
bool parents_check_edits(Job *job);

/* Returns false if another job may have modified a shared copy at a real path. */
bool parents_check_copies(Job *job);
void parents_release_paths(Job *job, bool has_result);

/* retained_sources.c */

void parents_retain_sources(Job *job);

/* real_paths.c */

/* Returns whether a staged job is known, before it runs, to need its real paths. */
bool real_paths_are_needed(const Job *job);

/* Searches a staged job's outputs for paths in the store. Sets `needs_rerun` if the job can run
 * again in place, and otherwise repairs the outputs. */
[[nodiscard]] bool real_paths_check_outputs(Job *job, bool *needs_rerun);

/* Makes the next attempt run in place. For the loop's thread. */
void real_paths_enable(Job *job);

/* Calls parents_prepare_paths, and marks the copies that the job must not leave behind. */
bool real_paths_prepare_parents(Job *job);

/* Call before creating the locked `path`. Returns whether the file must be removed afterwards. */
bool real_paths_begin_write(const Job *job, const char *path);

/* byproducts.c. Call these in order, after split_store_outputs. */

bool byproducts_find(Job *job, bool *has_links);

/* Stores the symbolic and hard links, or else the other files. */
[[nodiscard]] bool byproducts_store(Job *job, bool is_link);

/* Replaces the blob of each object that has byproducts with a manifest. */
[[nodiscard]] bool byproducts_store_manifests(Job *job, bool with_own_objects);

/* Removes the stored sidecars of `object` from their real paths. */
void byproducts_remove_sidecars(const JobObject *object);

/* Rewrites the paths of the work directory, if `path` is a text file. */
[[nodiscard]] bool byproducts_remove_staged_paths(Job *job, const char *path);

/* directory_objects.c */

bool job_object_is_directory(const Job *job, size_t index);

/* Stores the members, and sets the entries of the object. Its manifest is stored later. */
[[nodiscard]] bool directory_object_store(Job *job, size_t index);

/* Returns the path that is passed to the command, or nullptr. */
const char *directory_parent_prepare(Job *job, const JobParent *parent);

/* Returns whether the copy at the real path is unmodified. */
bool directory_parent_is_intact(const Job *job, const JobParent *parent);

/* Drops the traced inputs that lie inside the job's own objects and parents. */
void directory_objects_filter_inputs(Job *job);

/* split.c: these do nothing for a job without a split. */

bool split_prepare_paths(Job *job);

/* Returns false if the command wrote over an existing file, which may have affected the result. */
bool split_check_outputs(Job *job);
[[nodiscard]] bool split_store_outputs(Job *job);

/* Restores the files that were not replaced. May also run on the loop's thread. */
void split_release_paths(Job *job, bool has_result);

/* objects.c */

bool objects_prepare_paths(Job *job);

/* Fails unless each output is a regular file or a link to one, which sets `has_links`. */
bool objects_check_outputs(Job *job, bool *has_links);

/* Stores the outputs whose `is_link` flag equals the argument. */
[[nodiscard]] bool objects_store_outputs(Job *job, bool is_link);

/* Durably writes the results of a job that consumed a source. */
[[nodiscard]] bool objects_write_to_real_paths(Job *job);

/* Unless `has_result`, deletes or salvages the outputs. May also run on the loop's thread. */
void objects_release_paths(Job *job, bool has_result);

/* backups.c; `index` is that of an object */

[[nodiscard]] bool backup_create(Job *job, size_t index);
void backup_release(Job *job, size_t index, bool has_result);

/* source_edits.c */

/* Sets `was_edited` of each changed source that `trace` shows the command to have written. */
void source_edits_find(Job *job, const GString *trace);

/* tracing.c */

/* Requires the output paths. */
void tracing_prepare(Job *job);

/* Sets job->trace, once the command has ended. */
void tracing_read_report(Job *job);
void tracing_clear(Job *job);
