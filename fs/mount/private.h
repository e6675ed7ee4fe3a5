/* Internal interface of the mount. Loop thread only, except where a lock is named. */
#pragma once

#define FUSE_USE_VERSION 35

#include "cache/vfs/vfs.h"
#include "fs/mount/mount.h"

#include <fuse_lowlevel.h>
#include <pthread.h>

/* lister_arguments.c: the programs that are listers unless their arguments ask about sizes, times
 * or modes. `arguments` is nullptr-terminated, and excludes the program's name. */

bool is_listing_tool(const char *program);
bool listing_tool_accepts_placeholders(const char *program, char *const *arguments);

/* Returns whether it is `ls` without -R, which lists only the directories that the user names. */
bool is_flat_listing(const char *program, char *const *arguments);

/* callers.c: classifies the process behind a FUSE request by reading /proc. `tid` is the caller's
 * thread ID, which is 0 for a caller outside this PID namespace. */

typedef enum {
    CALLER_READER, /* requires exact attributes, so its stat builds the object */
    CALLER_LISTER, /* receives placeholder attributes */
    CALLER_INDEXER /* like a lister, and its open does not build either */
} CallerKind;

constexpr size_t PROGRAM_NAME_SIZE = 16; /* TASK_COMM_LEN, including the NUL */

typedef struct {
    CallerKind kind;
    char name[PROGRAM_NAME_SIZE];
    bool lists_only_built; /* its listing of a pending directory object fails */
} CallerInfo;

typedef struct {
    StatPolicy policy;
    char **extra_listers;
    struct {
        pid_t tid;
        Time expiry_time;
        CallerInfo caller_info;
    } cached_lister; /* avoids reading /proc for each file of `ls -l` */
} CallerClassifier;

CallerInfo classify_caller(CallerClassifier *classifier, pid_t tid);

/* Returns true if a pending signal should interrupt `tid`, or if its status is unreadable. */
bool caller_has_pending_signal(pid_t tid);

/* inodes.c: the objects behind FUSE node IDs: a directory, or one version of an object.
 *
 * An object's inode may start unbound, with placeholder attributes. It is bound to content once and
 * is immutable afterwards, so the kernel may cache its attributes and pages indefinitely. */

typedef enum {
    INODE_DIRECTORY,
    INODE_UNBOUND,
    INODE_BOUND
} InodeKind;

typedef struct Inode Inode;

/* All inodes of one path. */
typedef struct {
    Inode *newest;
    uint64_t inode_number;
    char path[];
} InodeChain;

struct Inode {
    InodeChain *chain;
    Inode *older;             /* next in `chain` */
    uint64_t reference_count; /* kernel lookups plus internal references */
    Content content;          /* while it is unbound, only the type in its mode is set */
    unsigned waiter_count;
    unsigned open_count;
    int fd;         /* the blob while the inode is open, else -1 */
    int backing_id; /* nonzero while FUSE passthrough is active */
    InodeKind kind;
    bool had_placeholder;
    bool is_retired; /* excluded from further lookups */
    bool is_primed;  /* the kernel has the actual size */
};

/* Maps each path to its InodeChain, which it owns. */
typedef GHashTable InodeTable;

/* Calls `destroy_callback` on each inode and frees it, regardless of its reference count. */
void inode_table_free(InodeTable *inodes, void (*destroy_callback)(Mount *, Inode *), Mount *mount);

/* These find or create the inode for `path`, and return a new reference. */
Inode *inode_get_directory(InodeTable *inodes, const char *path);
Inode *inode_get_bound(InodeTable *inodes, const char *path, const Content *content);
Inode *inode_get_unbound(InodeTable *inodes, const char *path, mode_t type, bool retire_pending);

/* Returns a new reference, or nullptr if no inode of `path` has `digest` and `mode`. */
Inode *inode_find_bound(InodeTable *inodes, const char *path, Digest digest, uint32_t mode);

Inode *inode_ref(Inode *inode);
void inode_unref(InodeTable *inodes, Inode *inode, uint64_t count);
void inode_bind(Inode *inode, const Content *content);

/* A notification can increase the size that the kernel has cached, but cannot decrease it. */
bool inode_is_smaller_than_placeholder(const Inode *inode);

constexpr uint64_t PLACEHOLDER_SIZE = 1;

/* Returns false if the result does not fit in `path`. */
bool build_child_path(const Inode *directory, const char *child_name, char path[PATH_MAX]);

/* Returns st_ino. It is the same for all versions, because cp skips a file whose inode number
 * changes between stat and open. */
uint64_t compute_inode_number(const char *path);

struct Mount {
    Loop *loop;
    Engine *engine;
    Vfs *vfs;
    Callback *on_ready, *on_unmounted;
    void *data;

    struct fuse_session *session;
    struct fuse_buf buffer;
    bool is_initialized;
    bool use_passthrough;
    unsigned poll_miss_count; /* consecutive polls without a request */
    unsigned poll_skip_count; /* polls to skip before the next one */

    uid_t uid;
    gid_t gid;
    Time start_time;
    InodeTable *inodes;
    Inode *root;
    CallerClassifier classifier;
    GQueue deferred_replies;
    GHashTable *retries;  /* EstaleRetry by thread ID */
    GHashTable *listings; /* set of GByteArray, one per open directory */

    pthread_mutex_t lock; /* guards `async_read_count` */
    pthread_cond_t async_read_done;
    unsigned async_read_count;
};

static inline Mount *get_mount(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

static inline pid_t get_caller_tid(fuse_req_t request)
{
    return fuse_req_ctx(request)->pid;
}

static inline Inode *get_inode(const Mount *mount, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? mount->root : (Inode *)(uintptr_t)id;
}

static inline fuse_ino_t get_node_id(const Inode *inode)
{
    return (uintptr_t)inode;
}

/* request_loop.c: the loop callback for the session's descriptor. */
void receive_requests(void *data);

/* lookup.c */
void serve_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void serve_forget(fuse_req_t request, fuse_ino_t id, uint64_t count);
void serve_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file);
void serve_access(fuse_req_t request, fuse_ino_t id, int mask);
void serve_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size);

void serve_statfs(fuse_req_t request, fuse_ino_t id);

/* `mask` is as for access(2). */
bool is_permitted(fuse_req_t request, const Inode *inode, int mask);

/* directories.c */
bool is_directory_result(LookupResult result);

/* Returns 0 unless `inode` is a directory whose path is gone (ENOENT) or is now a file (ESTALE). */
int check_directory(Mount *mount, const Inode *inode);
void serve_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file);
void serve_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                   struct fuse_file_info *file);
void serve_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file);

/* open.c */
void serve_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file);
void serve_readlink(fuse_req_t request, fuse_ino_t id);
void serve_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file);

/* Holds the blob of the bound `inode` until inode_close. Returns 0, or an errno value. */
int inode_open(fuse_req_t request, Inode *inode);
void inode_close(Mount *mount, Inode *inode);

/* Releases the blob of `inode`, if it is open. */
void close_blob(Mount *mount, Inode *inode);

/* read.c */
void serve_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                struct fuse_file_info *file);
void wait_for_async_reads(Mount *mount);

/* deferred_reply.c: requests whose reply requires a bound inode. */
typedef struct {
    int flags;
    const char *name; /* of a lookup; otherwise nullptr */
} ReplyArguments;

typedef void ReplyCallback(fuse_req_t request, Inode *inode, ReplyArguments arguments);

/* Calls `callback` once `inode` is bound, possibly before returning, or fails `request`. */
void reply_when_bound(fuse_req_t request, Inode *inode, const CallerInfo *caller_info,
                      ReplyCallback *callback, ReplyArguments arguments);
void cancel_deferred_replies(Mount *mount);

/* estale_retry.c: after ESTALE, the kernel repeats the lookup and the open once. */
GHashTable *retry_table_new(void);

/* Records that `tid` will retry. Takes the reference to `pinned`, which may be nullptr. */
void retry_register(Mount *mount, pid_t tid, Inode *pinned);

/* Returns a new reference to the inode pinned at `path` for the retry of `tid`, or nullptr. */
Inode *retry_get_pinned_inode(Mount *mount, pid_t tid, const char *path);

/* Removes the retry record of `tid`, and returns whether there was one. */
bool retry_remove(Mount *mount, pid_t tid);
