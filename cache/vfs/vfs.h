/* The tree of objects, as the mount needs it. Paths are mount paths; the top is "". Lookups,
 * listings and reads take in every change that was complete before the call.
 *
 * A mode or a type here has S_IFDIR for a directory, S_IFLNK for a link, and neither for a file. */
#pragma once

#include "cache/store/blob.h"

#include <sys/types.h>

typedef struct Runtime Runtime;
typedef struct Vfs Vfs;

Vfs *vfs_new(Runtime *runtime);

/* Call after runtime_free_graph. */
void vfs_free(Vfs *vfs);

typedef enum {
    LOOKUP_ABSENT,
    LOOKUP_FAILED,          /* the index cannot be read */
    LOOKUP_FIXED_DIRECTORY, /* exists for as long as the rules are unchanged */
    LOOKUP_DIRECTORY,
    LOOKUP_READY,  /* fresh, with `digest` and `mode` */
    LOOKUP_PENDING /* offered, but not known to be fresh; `mode` has only its type */
} LookupKind;

typedef struct {
    LookupKind kind;
    Digest digest;
    uint32_t mode;
    bool needs_new_request; /* a ReadRequest in progress may predate a change */
} LookupResult;

/* Never waits, and runs no command. */
LookupResult vfs_lookup_path(Vfs *vfs, const char *path);

typedef struct {
    Blob blob; /* for a directory, the manifest that has it */
    Time changed;
    uint32_t entry_index; /* of a directory, in that manifest */
} Content;

/* For a `path` that has just been looked up as ready. */
bool vfs_get_content(Vfs *vfs, const char *path, Content *content);

typedef void EntryVisitor(const char *name, mode_t type, void *data);

/* Visits the entries in name order. Returns 0, or an errno value. */
int vfs_list_directory(Vfs *vfs, const char *path, EntryVisitor *visit, void *data);

/* These read the version that `directory`, the content of `path`, belongs to. They return 0 or an
 * errno value; after ESTALE, look the directory object up again. */
int vfs_lookup_member(Vfs *vfs, const char *path, const Content *directory, const char *name,
                      Content *content);
int vfs_list_members(Vfs *vfs, const char *path, const Content *directory, EntryVisitor *visit,
                     void *data);

typedef struct {
    pid_t pid;           /* 0 if unknown */
    const char *program; /* for `derivefs jobs` */
} Caller;

/* `content` is nullptr if `error`, an errno value, is not 0. */
typedef void ReadCallback(const Content *content, int error, void *data);

typedef struct ReadRequest ReadRequest;

/* Builds what is stale. Returns nullptr if it has already called `done`. */
ReadRequest *vfs_request_content(Vfs *vfs, const char *path, const Caller *caller,
                                 ReadCallback *done, void *data);

/* Frees `request` without calling `done`. The build continues. */
void read_request_cancel(ReadRequest *request);

/* Returns a descriptor, or a negated errno value; after -ESTALE, look `path` up again. The blob is
 * not evicted until vfs_close_blob. */
int vfs_open_blob(Vfs *vfs, const char *path, Digest digest);
void vfs_close_blob(Vfs *vfs, Digest digest, int fd);

/* Call on every open. It drives discovered inputs, eviction order and read-ahead. */
void vfs_record_open(Vfs *vfs, const char *path, Digest digest, pid_t pid);
