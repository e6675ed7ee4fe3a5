/* Caches the existence, stamp and digest of each source path that has been looked up. A file is
 * statted once, and the result is valid until an inotify event invalidates it. Callers revalidate
 * `unwatched` files with tree_revalidate_file. Paths are canonical. For the loop thread only. */
#pragma once

#include "cache/base/compression.h"
#include "cache/remote/remote.h"
#include "cache/source/aliases.h"

typedef struct SourceTree SourceTree;

/* A request counter, so that one request stats each unwatched file at most once. */
typedef uint32_t RequestEpoch;

typedef struct SourceDirectory SourceDirectory;
struct SourceDirectory {
    char *path;
    size_t path_length;
    SourceDirectory *parent, *first_child, *next_sibling;
    GHashTable *files; /* set of the `name` fields of its files; nullptr while empty */
    bool is_remote;
    bool has_members; /* for the tree's client */
    struct SourceDirectoryState *state;
};

typedef struct {
    SourceDirectory *dir;
    Digest digest; /* of the content while `hashed`; otherwise for the client's use */
    Stamp stamp;
    RequestEpoch stat_epoch;
    bool stat_valid : 1; /* the flags below are valid only while this is set */
    bool present : 1;
    bool is_directory : 1;
    bool is_symlink : 1;
    bool is_large : 1;
    bool may_be_uploading : 1; /* it is recent, and a lease may not detect its writers */
    bool unwatched : 1;
    bool is_racy : 1;
    bool hashed : 1;
    bool has_writer : 1;   /* a process had it open for writing */
    bool unreadable : 1;   /* see tree_get_error */
    bool growing : 1;      /* see file_mark_growing */
    bool needs_rehash : 1; /* it was written, and `stamp` may not have changed */
    bool shadowed : 1;     /* it is claimed, and a newer file has its path */
    bool prefetching : 1;  /* see tree_prefetch_stat */
    bool hashing : 1;
    bool invalidated : 1;            /* since hashing began */
    bool has_unavailable_source : 1; /* of an object; for the client's use */
    bool was_listed : 1;             /* a scan has found it under its own name */
    unsigned compression : 3;        /* a Compression; that of the file which stands for it */
    char name[];
} SourceFile;

typedef struct {
    void (*file_invalidated)(SourceFile *file, void *data);
    void (*hash_finished)(SourceFile *file, void *data); /* call tree_hash_file again */
    Callback *polling_started; /* scans now need tree_revalidate_listings */
    Callback *events_pending;  /* call tree_drain_events */
    void *data;
} SourceTreeObserver;

typedef struct {
    Loop *loop;
    Store *store;
    RemoteClient *remote;
    const RuleSet *rules;
    const SourceAliases *aliases; /* outlives the tree */
    const char *mount_point;      /* absolute, or nullptr; treated as absent, like the store */
    bool use_inotify;
    size_t client_data_size; /* zeroed bytes before each file; a multiple of 8 */
    SourceTreeObserver observer;
} SourceTreeOptions;

SourceTree *tree_new(const SourceTreeOptions *options);
void tree_free(SourceTree *tree);

/* Applies every change that completed before the call. Returns false if events may have been lost;
 * the caller must then replace the tree. */
bool tree_drain_events(SourceTree *tree);
RequestEpoch tree_advance_epoch(SourceTree *tree);

/* Returns whether renaming the rule file's directory, or one above it, makes the next
 * tree_drain_events return false. */
bool tree_is_project_watched(const SourceTree *tree);

/* Returns whether a symbolic link has appeared or disappeared at the path of a watched directory,
 * or at one that was passed to tree_watch_link. */
bool tree_have_links_changed(const SourceTree *tree);
void tree_watch_link(SourceTree *tree, const char *path);

/* These do no I/O. Without `create`, they return nullptr for a path that is not in the tree. */
SourceDirectory *tree_get_dir(SourceTree *tree, const char *path, size_t length, bool create);
SourceFile *tree_get_file(SourceTree *tree, const char *path, bool create);
const char *dir_get_name(const SourceDirectory *dir);
size_t file_get_path(const SourceFile *file, char path[PATH_MAX]);
int file_compare_paths(const SourceFile *left, const SourceFile *right);

/* Returns the length of the directory part: that of "/" for "/name", and 0 for "name". */
size_t get_dirname_length(const char *path, size_t length);

bool tree_is_under_mount(const SourceTree *tree, const char *path);

typedef void SourceFileVisitor(SourceFile *file, void *data);
void dir_for_each_file(const SourceDirectory *dir, SourceFileVisitor *visit, void *data);
void tree_for_each_file(const SourceTree *tree, SourceFileVisitor *visit, void *data);

/* Stats `file`, unless its cached result is valid. */
void tree_stat_file(SourceTree *tree, SourceFile *file);

/* Hints that `file` will soon be passed to tree_stat_file, along with many others. */
void tree_prefetch_stat(SourceTree *tree, SourceFile *file);

/* Invalidates a changed, unwatched `file`, unless it was statted since `min_epoch` began. */
void tree_revalidate_file(SourceTree *tree, SourceFile *file, RequestEpoch min_epoch);
void tree_invalidate_file(SourceTree *tree, SourceFile *file);

/* `disk_path` differs from the path of `file` if that is claimed or compressed. */
void tree_get_disk_path(const SourceTree *tree, const SourceFile *file, char disk_path[PATH_MAX]);
bool tree_has_shadowed_files(const SourceTree *tree);
const char *tree_get_error(const SourceTree *tree, const SourceFile *file);

/* If `file` is unreadable because a directory is unavailable, returns a new message that is the
 * same for every file under that directory. Otherwise returns nullptr. */
char *tree_describe_outage(SourceTree *tree, const SourceFile *file);

/* Like tree_get_error, but also tests read access to an unhashed `file`. Free the result. */
char *tree_check_readable(const SourceTree *tree, const SourceFile *file);

/* Lets `file` be hashed while it has a writer. Only tree_revalidate_file then detects writes. */
void file_mark_growing(SourceFile *file);

/* How long a file must be unchanged, if its writers cannot be detected, before it is built from,
 * and before it is deleted. */
constexpr Time UPLOAD_BUILD_DELAY = 10 * SECOND;
constexpr Time UPLOAD_DISPOSAL_DELAY = 3600 * SECOND;

/* Returns when the statted local `file` will have been unchanged long enough, or 0 if it has. The
 * delay is the option `settle`, if set. Otherwise it is `upload_delay`, and applies only if writers
 * cannot be detected and no close or rename was seen. */
Time tree_get_settle_time(const SourceTree *tree, SourceFile *file, const RuleOptions *options,
                          Time upload_delay);

typedef struct {
    Time change_time, mtime;
    uint64_t size;
    bool is_complete; /* a close or a rename followed its last write */
} UploadState;

/* A rename by derivefs neither changes nor completes a file. Get the state before it, and import
 * that for the new path afterwards. */
UploadState tree_get_upload_state(const SourceTree *tree, const char *disk_path);
void tree_import_upload_state(SourceTree *tree, const char *disk_path, const UploadState *state);

/* For a statted regular `file`. Returns true once it is hashed, is unreadable or has a writer.
 * Otherwise queues it; hashing starts at the next tree_flush_hashes at the latest. */
bool tree_hash_file(SourceTree *tree, SourceFile *file);
void tree_flush_hashes(SourceTree *tree);

/* Starts to record write activity in the fixed directory prefix of `pattern`. */
void tree_watch_pattern(SourceTree *tree, const Pattern *pattern);

/* Calls `on_match` for each current and future match, possibly repeatedly. `tree` owns the scan. */
typedef struct DirectoryScan DirectoryScan;
DirectoryScan *tree_scan_pattern(SourceTree *tree, const Pattern *pattern,
                                 SourceFileVisitor *on_match, void *data);

/* Returns the error message for a directory that could not be listed, or nullptr. */
const char *scan_get_error(const DirectoryScan *scan);

/* Visits the entries of `directory` in name order. It is invalidated when they change. */
void tree_list_directory(SourceTree *tree, SourceFile *directory, SourceFileVisitor *visit,
                         void *data);

bool tree_is_polling(const SourceTree *tree);
void tree_revalidate_listings(SourceTree *tree, RequestEpoch min_epoch);

void tree_invalidate_url(SourceTree *tree, const char *url);
