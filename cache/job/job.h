/* One run of a rule, on pool threads: prepares the parents, runs the command, checks that the
 * sources are unchanged and stores the outputs. A job does not refer to the graph, so it survives a
 * reload. Concurrent jobs must not have an object in common. */
#pragma once

#include "cache/run/run.h"
#include "cache/store/artifact.h"
#include "cache/store/index.h"
#include "cache/trace/report.h"
#include "rules/model/ruleset.h"

typedef enum {
    INPUT_KIND_FILE,       /* a real file, at `location` */
    INPUT_KIND_DIRECTORY,  /* a real directory; its files follow as unlisted parents */
    INPUT_KIND_COMPRESSED, /* a compressed real file, at `location` */
    INPUT_KIND_BLOB        /* a derived or downloaded file */
} InputKind;

typedef struct {
    const char *path;     /* canonical */
    const char *location; /* differs from `path` when the source is claimed or compressed */
    InputKind kind;
    Blob blob;                /* for a real file, only the digest of the decompressed content */
    Stamp stamp;              /* of a real file, when it had that digest */
    unsigned entry_index;     /* index into the rule's parents */
    bool is_unlisted;         /* checked for changes, but not expanded in any placeholder */
    uint8_t flags;            /* InputFlags */
    bool is_under_mount;      /* the real path must not be accessed */
    GArray *previous_digests; /* see clear_destination */

    const char *owner; /* the object that it is a sidecar or a member of; or nullptr */

    bool needs_copy;    /* a real file that keeps changing: the command reads a copy of its first
                           `blob.size` bytes */
    bool should_retain; /* copy it into the store if the job succeeds */
    bool is_retained;   /* in and out: `blob` is a retained copy */

    Time mtime;        /* out: of a real file; 0 if unknown */
    bool has_changed;  /* out: it differs from `stamp` or `blob`, or the blob is missing */
    bool was_edited;   /* out: the command is known to have modified it */
    bool was_consumed; /* out: it no longer existed when the command ended */
} JobParent;

/* Returns the `previous_digests` for `parent`. They are shared with `previous`, which may be
 * nullptr, if both have the same owner. For the loop's thread. */
GArray *job_parent_list_digests(Index *index, const JobParent *parent, const JobParent *previous);

typedef struct {
    const char *path;
    bool is_under_mount;      /* the real path must not be accessed */
    GArray *previous_digests; /* see clear_destination */
    Digest evicted_digest;    /* content that may be deleted from the real path; or zero */
    Artifact blob;            /* out */
    GArray *entries;          /* out: ManifestEntry; nullptr unless `blob` is a manifest */
} JobObject;

/* Another object of the job's rule, which its command may write too. */
typedef struct {
    JobObject object;      /* owns its path and its arrays */
    bool needs_empty_path; /* otherwise a file at its path stays, and a write to it outdates the job
                            */

    Stamp stamp;       /* before the run; STAMP_NONE if there was no file */
    char *backup_path; /* holds the earlier file during the run; or nullptr */
    bool is_stored;
} SplitObject;

/* The objects with the same command and parents as an in-place job's own. */
typedef struct {
    Digest group;           /* identifies that command and those parents */
    GPtrArray *reserved;    /* SplitObject: those known in advance; no other job builds them */
    Pattern *pattern;       /* the job's own copy, if `free_captures` is not 0; otherwise nullptr */
    unsigned free_captures; /* the mask of the captures that may have values not known in advance */

    guint prepared_count;
    GPtrArray *discovered; /* SplitObject: those that only the trace has shown */
    GPtrArray *stored;     /* out: the JobObject of each that was written, if `has_results` */
    bool has_written;      /* out: the command wrote some of them, even if it failed */
    bool has_results; /* out: also if the job failed, because it did not write its own object */
} JobSplit;

JobSplit *job_split_new(void);
void job_split_free(JobSplit *split);
SplitObject *job_split_reserve(JobSplit *split, const char *path);

typedef enum {
    JOB_SUCCEEDED,
    JOB_OUTDATED, /* an input has changed, or the run was disturbed; nothing was stored */
    JOB_FAILED,
    JOB_CANCELLED
} JobStatus;

/* The state that jobs share: the work area, and the locks on real paths. */
typedef struct JobContext JobContext;
typedef struct JobWorkspace JobWorkspace;

/* Salvages the staged and in-place outputs that a crash left behind. */
JobContext *job_context_new(Loop *loop, Store *store, GError **error);

/* Tells the tracer which directory it must not access. Borrows `mount_point`, which is absolute. */
void job_context_set_mount_point(JobContext *context, const char *mount_point);

/* Removes the cached hard links to blobs, so that deleting a blob frees its space. */
void job_context_clear_input_cache(JobContext *context);

/* Every job must have been cleared. */
void job_context_free(JobContext *context);

typedef struct {
    const Rule *rule;
    Binding binding;
    Digest key;
    JobObject *objects; /* one for each object of `rule` */
    JobSplit *split;    /* or nullptr */
    JobParent *parents;
    size_t parent_count;
    Executor *executor;
    bool locks_exclusively; /* the command has conflicted with another over a scratch path */
    bool is_untraceable;    /* the command has failed because of the tracer */
    Callback *on_done;      /* posted to the loop, with `data` */
    void *data;

    JobStatus status;
    GError *error;            /* for JOB_FAILED: EIO or ENOSPC, with a one-line message */
    bool is_permanent;        /* the failure is neither a nonzero exit status nor a full disk */
    bool has_consumed_source; /* if set, commit the index durably before job_clear */
    bool has_edited_source;   /* so `key` no longer matches its sources */
    bool input_grew;          /* a growing source no longer matches `key` */
    CommandRun run;           /* holds the log and the process group */
    TraceReport trace;        /* empty unless the command ran */
    JobWorkspace *workspace;
} Job;

/* These cover the rule's objects, followed by the reserved ones of a split. */
static inline size_t job_count_reserved(const Job *job)
{
    return job->rule->object_count + (job->split ? job->split->reserved->len : 0);
}

static inline const JobObject *job_get_reserved(const Job *job, size_t index)
{
    const size_t own_count = job->rule->object_count;
    return index < own_count
               ? &job->objects[index]
               : &((const SplitObject *)job->split->reserved->pdata[index - own_count])->object;
}

void job_start(JobContext *context, Job *job);
void job_cancel(Job *job);

/* Call after the job has ended. Unless `is_recorded`, the result of a consumed source is salvaged.
 * Frees what the job allocated, but not the fields that the caller set. */
void job_clear(Job *job, bool is_recorded);
