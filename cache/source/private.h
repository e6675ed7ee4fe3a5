/* State shared by the files of the source tree. Each file calls only those declared before it here,
 * and tree.c calls them all. */
#pragma once

#include "cache/source/tree.h"

#include <sys/inotify.h>

constexpr size_t LARGE_FILE_SIZE = 256 * 1024;
constexpr size_t ARENA_BLOCK_SIZE = 256 * 1024;
constexpr uint32_t CREATE_EVENTS = IN_CREATE | IN_MOVED_TO;
constexpr uint32_t NAME_EVENTS = CREATE_EVENTS | IN_DELETE | IN_MOVED_FROM;
constexpr uint32_t WRITE_EVENTS = IN_MODIFY | IN_CLOSE_WRITE;

typedef struct SourceDirectoryState {
    int watch_id;        /* 0 without a watch */
    bool watch_resolved; /* the next three flags are valid */
    bool is_watched;     /* events report its creation and every change to its entries */
    bool is_excluded;    /* it is in the mount or the store */
    bool reports_writes; /* its watch includes WRITE_EVENTS */
    bool is_polled, needs_rescan;
    bool is_racy; /* a later change may leave `stamp` unchanged */
    RequestEpoch list_epoch;
    Stamp stamp;             /* at `list_epoch` */
    GPtrArray *scans;        /* the scans that include it */
    GSList *symlinks;        /* the directories that are symlinks to it */
    SourceFile *listed_file; /* set by tree_list_directory */
    GPtrArray *names;        /* sorted; cached for the duration of one request */
    RequestEpoch availability_epoch;
    char *unavailable_reason; /* at `availability_epoch`; see tree_check_available */
} SourceDirectoryState;

typedef enum {
    WRITE_EVENT_NONE,
    WRITE_EVENT_CREATED,
    WRITE_EVENT_MODIFIED,
    WRITE_EVENT_COMPLETED /* closed after writing, or renamed to its path */
} WriteEvent;

/* The last event of a file. */
typedef struct {
    WriteEvent event;
    Time event_time;
    Stamp renamed_stamp;       /* after a rename by derivefs; otherwise STAMP_NONE */
    UploadState renamed_state; /* valid while the file has `renamed_stamp` */
} WriteActivity;

/* The part of a stat result that shows whether a lease can detect writers. */
typedef struct {
    uint64_t mount_id;
    uid_t owner;
    bool is_recent;
} UploadHint;

typedef struct {
    SourceTree *tree;
    int inotify_fd;
    int mountinfo_fd;      /* polled at the barrier */
    int mountinfo_loop_fd; /* separate, because polling a descriptor consumes its event */
    guint file_watch_limit;
    bool is_project_watched;
    GHashTable *project_watches; /* set of the watch ids of the project and its ancestors */
    GHashTable *dirs;            /* watch id -> GSList of directories */
    GHashTable *files;           /* watch id -> file; one-shot */
} SourceWatcher;

struct SourceTree {
    SourceTreeOptions options;
    RequestEpoch epoch, listing_epoch;
    GHashTable *dirs;          /* path -> directory */
    SourceDirectory *last_dir; /* caches the latest lookup */
    GPtrArray *arena;
    size_t arena_free_bytes;
    char *store_path, *mount_path; /* canonical; `mount_path` may be nullptr */
    GHashTable *error_messages;    /* file -> message */
    SourceWatcher *watcher;        /* nullptr without inotify */
    unsigned shadowed_count;
    bool have_links_changed;
    bool needs_reset; /* changes may have been missed */

    uid_t user;
    GHashTable *write_activity; /* disk path -> WriteActivity */
    guint prune_size;           /* of `write_activity` */
    GHashTable *mount_records;  /* mount point -> MountRecord */
    GArray *known_mounts;       /* KnownMount */

    GPtrArray *scans;
    GPtrArray *polled_dirs, *rescan_dirs;
    GPtrArray *cached_dirs; /* those whose `names` point into `name_pool` */
    GStringChunk *name_pool;

    struct HashBatch *pending_batch;
    GQueue hash_batches;
    GSList *stat_batches;
};

/* table.c */
SourceDirectory *tree_get_pattern_root(SourceTree *tree, const Pattern *pattern);
const char *dir_get_disk_path(const SourceDirectory *dir);
SourceFile *dir_find_file(const SourceDirectory *dir, const char *name);
bool tree_is_excluded(const SourceTree *tree, const char *path);
bool tree_is_link_into_mount(const SourceTree *tree, const char *link);
/* Returns the length of `path`, or 0 if it would exceed PATH_MAX. */
size_t dir_join_path(const SourceDirectory *dir, const char *name, char path[PATH_MAX]);
/* Marks `file` unreadable. Takes ownership of `message`. */
void tree_set_error(SourceTree *tree, SourceFile *file, char *message);
/* Returns 0 or an errno value. */
int stat_nofollow(const char *path, struct statx *status);

/* compressed_names.c */
/* Returns whether the rules let `compressed_path` stand for `path`. */
bool tree_may_be_compressed(const SourceTree *tree, const char *path, const char *compressed_path);
Compression strip_compression_suffix(char *path);
/* Returns whether `pattern` matches `disk_path` as the compressed form of a source, `path`. */
bool tree_find_uncompressed_name(SourceTree *tree, const Pattern *pattern, const char *disk_path,
                                 char path[PATH_MAX]);
/* Gets the name under which the index caches the digest of `file`. */
void tree_get_digest_key(const SourceTree *tree, const SourceFile *file, char key[PATH_MAX]);

/* mounts.c */
void mounts_load(SourceTree *tree);
/* Records the mount of the existing `file`, and returns whether its filesystem is local. */
bool tree_register_mount(SourceTree *tree, const SourceFile *file, uint64_t mount_id);
/* Returns a new message if `path` leads into a filesystem that is not mounted, or nullptr. */
char *tree_describe_unmounted(SourceTree *tree, const char *path);
/* Returns why the entries of `dir` are unknown, or nullptr. Valid during the request. */
const char *tree_check_available(SourceTree *tree, SourceDirectory *dir);
/* Returns a new array with one directory of each recorded mount. */
GPtrArray *tree_list_mounted_dirs(SourceTree *tree);

/* uploads.c */
UploadHint get_upload_hint(const struct statx *status);
void tree_apply_upload_hint(SourceTree *tree, SourceFile *file, UploadHint hint);
void tree_record_write_event(SourceTree *tree, const char *path, uint32_t mask);

/* stat_prefetch.c */
void stat_prefetch_apply(SourceTree *tree);
void stat_prefetch_cancel(SourceTree *tree);

/* watch.c */
SourceWatcher *watcher_new(SourceTree *tree);
void watcher_free(SourceWatcher *watcher);
bool watcher_add_file(SourceWatcher *watcher, SourceFile *file, const char *disk_path);
/* A store through a mapping raises no event, but the open before it does. Watches for the next open
 * of `file`. Returns false if it has a writer now, or may have changed since it was statted. */
bool watcher_add_opens(SourceWatcher *watcher, SourceFile *file);
/* Likewise, after an event for an open. */
bool watcher_renew_opens(SourceWatcher *watcher, SourceFile *file);
/* Adds only the kernel's watch for opens, and returns its id or -1. For any thread. */
int inotify_watch_opens(int inotify_fd, const char *disk_path);
bool watcher_has_watch(const SourceWatcher *watcher, const SourceFile *file, int watch_id);
void watcher_remove_dir(SourceWatcher *watcher, SourceDirectory *dir);
/* Watches `dir` and its ancestors if possible, and sets their `is_watched` and `is_excluded`. */
void tree_watch_dir(SourceTree *tree, SourceDirectory *dir, bool report_writes);

/* hash.c */
void hash_batches_detach(SourceTree *tree);

/* directory_scan.c */
void scans_match_entry(const SourceDirectory *dir, const char *name);
void scans_queue_rescan(SourceTree *tree, SourceDirectory *dir);
void scans_run_rescans(SourceTree *tree);
void scans_clear_name_cache(SourceTree *tree);
void scan_free(DirectoryScan *scan);
