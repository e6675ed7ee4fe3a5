/* Shared by the files of the VFS. */
#pragma once

#include "cache/graph/freeze.h"
#include "cache/runtime/runtime.h"
#include "cache/vfs/read_ahead.h"
#include "cache/vfs/vfs.h"

constexpr char PROBLEMS_DIRECTORY[] = ".problems";

struct Vfs {
    Runtime *runtime;
    ReadAhead *read_ahead;   /* nullptr if it is off */
    GQueue command_requests; /* ReadRequest, those whose caller is a job */
};

static inline Node *find_object(const Runtime *runtime, const char *path)
{
    return path_map_find_object(runtime_get_path_map(runtime), runtime_get_graph(runtime), path);
}

/* Rechecking recent or growing unwatched files restarts a build, so a stream of readers would
 * never let it end. */
static inline bool has_unwatched_build(const Node *node)
{
    return node->is_unwatched && node_has_build_task(node);
}

/* sidecars.c */

/* An object, or one of its sidecars. */
typedef struct {
    Node *node;               /* the object; nullptr if there is none */
    const char *sidecar_name; /* nullptr for the object itself */
} VfsFile;

typedef enum {
    CONTENT_READY,
    CONTENT_PENDING, /* the object has to be built */
    CONTENT_ABSENT   /* the version has no such sidecar */
} ContentStatus;

/* The result points into `mount_path`. An object that is built there takes precedence. */
VfsFile find_file(const Runtime *runtime, const char *mount_path);

/* Finds the blob of `file` in `artifact`, a version of its object. */
ContentStatus get_file_blob(Graph *graph, VfsFile file, const Artifact *artifact, Blob *blob);

/* Returns the digest of the current version if it has `blob_digest` for `file`, and otherwise
 * `blob_digest`. */
Digest get_artifact_digest(Graph *graph, VfsFile file, Digest blob_digest);

/* members.c */

bool node_is_directory_object(const Graph *graph, const Node *node);

/* Returns the directory object that `mount_path` lies inside, and sets `member`; or nullptr. */
Node *find_enclosing_object(const Runtime *runtime, const char *mount_path, const char **member);

/* Like get_artifact_digest, for a member of `node`. */
Digest get_enclosing_digest(const Vfs *vfs, const Node *node, const char *member, Digest digest);

/* vfs.c */

/* Invalidates the object that `mount_path` belongs to, after a blob has been found missing. */
void invalidate_owner(const Runtime *runtime, const char *mount_path);

/* read_request.c */

ContentStatus get_file_content(Graph *graph, VfsFile file, Content *content);

/* The job has ended, although the requests of its processes may be unanswered. */
ActiveJobVisitor detach_read_requests;

/* directory.c: the directories that exist only while they have members. */

bool directory_exists(Runtime *runtime, const char *mount_path);
int directory_list(Runtime *runtime, const char *mount_path, EntryVisitor *visit, void *data);

/* problems.c */

/* Returns the part of `mount_path` after PROBLEMS_DIRECTORY, or nullptr if it lies elsewhere. */
const char *problems_get_subpath(const Runtime *runtime, const char *mount_path);

LookupResult problems_lookup(const Runtime *runtime, const char *subpath);
bool problems_get_content(const Runtime *runtime, const char *subpath, Content *content);
bool problems_list(const Runtime *runtime, const char *subpath, EntryVisitor *visit, void *data);

/* Returns a descriptor, or a negated errno value. */
int problems_open(const Runtime *runtime, const char *subpath, Digest digest);
