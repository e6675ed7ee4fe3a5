/* The requests of the mount that need no waiting. */
#include "cache/store/index_query.h"
#include "cache/vfs/private.h"

#include <errno.h>
#include <unistd.h>

Vfs *vfs_new(Runtime *runtime)
{
    Vfs *vfs = g_new(Vfs, 1);
    *vfs =
        (Vfs){runtime, runtime_get_options(runtime)->read_ahead ? read_ahead_new(runtime) : nullptr,
              G_QUEUE_INIT};
    runtime_add_observer(runtime,
                         &(RuntimeObserver){.job_ended = detach_read_requests, .data = vfs});
    return vfs;
}

void vfs_free(Vfs *vfs)
{
    g_clear_pointer(&vfs->read_ahead, read_ahead_free);

    g_free(vfs);
}

static bool has_any_version(const Graph *graph, const Node *node)
{
    char path[PATH_MAX];
    g_autoptr(GArray) digests = index_list_digests(graph->index, node_get_path(node, path));
    return digests->len > 0;
}

/* Whether an absent `node` is offered now cannot be told without applying the deferred changes. */
static LookupResult lookup_frozen_object(Runtime *runtime, Node *node)
{
    Graph *graph = runtime_get_graph(runtime);
    if (!node_exists(node)) {
        graph_unfreeze(graph, nullptr);
        runtime_recheck_node(runtime, node);
    }
    return (LookupResult){node_exists(node) ? LOOKUP_PENDING : LOOKUP_ABSENT,
                          .needs_new_request = true};
}

static LookupResult lookup_file(Runtime *runtime, VfsFile file)
{
    Node *node = file.node;
    Graph *graph = runtime_get_graph(runtime);
    if (has_unwatched_build(node))
        return (LookupResult){LOOKUP_PENDING, .needs_new_request = true};
    runtime_recheck_node(runtime, node);
    if (graph_find_deferred_ancestor(graph, node, graph->deferred_change_count))
        return lookup_frozen_object(runtime, node);
    if (!node_exists(node))
        return (LookupResult){.kind = LOOKUP_ABSENT};
    /* Listing an archive that another tool built must not hash all of it. */
    if (node->freshness == FRESHNESS_UNKNOWN &&
        (node->kind != NODE_STAND_IN || has_any_version(graph, node))) {
        runtime_evaluate_node(runtime, node);
        runtime_wake(runtime);
    }
    if (!node_has_content(node) || graph_has_shadowed_ancestor(graph, node))
        return (LookupResult){.kind = LOOKUP_PENDING};
    if (!file.sidecar_name && (!node->has_manifest || node->has_directory))
        return (LookupResult){LOOKUP_READY, node->file.digest, .mode = node->mode};
    Content content;
    const ContentStatus status = get_file_content(graph, file, &content);
    if (status != CONTENT_READY)
        return (LookupResult){.kind = status == CONTENT_ABSENT ? LOOKUP_ABSENT : LOOKUP_PENDING};
    return (LookupResult){LOOKUP_READY, content.blob.digest, .mode = content.blob.mode};
}

static LookupResult lookup_path(Runtime *runtime, const char *path)
{
    const char *subpath = problems_get_subpath(runtime, path);
    if (subpath)
        return problems_lookup(runtime, subpath);
    if (path_map_list_fixed(runtime_get_path_map(runtime), path))
        return (LookupResult){.kind = LOOKUP_FIXED_DIRECTORY};
    const VfsFile file = find_file(runtime, path);
    LookupResult result = file.node ? lookup_file(runtime, file) : (LookupResult){};
    if (result.kind != LOOKUP_ABSENT && !file.sidecar_name &&
        node_is_directory_object(runtime_get_graph(runtime), file.node))
        result.mode |= S_IFDIR;
    if (result.kind == LOOKUP_ABSENT && directory_exists(runtime, path))
        result.kind = LOOKUP_DIRECTORY;
    return result;
}

static bool has_failed_read(const Vfs *vfs)
{
    return index_has_failed_read(runtime_get_graph(vfs->runtime)->index);
}

LookupResult vfs_lookup_path(Vfs *vfs, const char *path)
{
    runtime_enter(vfs->runtime);
    LookupResult result = lookup_path(vfs->runtime, path);
    if (result.kind != LOOKUP_FIXED_DIRECTORY && has_failed_read(vfs))
        result = (LookupResult){.kind = LOOKUP_FAILED};
    runtime_leave(vfs->runtime);
    return result;
}

bool vfs_get_content(Vfs *vfs, const char *path, Content *content)
{
    const char *subpath = problems_get_subpath(vfs->runtime, path);
    if (subpath)
        return problems_get_content(vfs->runtime, subpath, content);
    const VfsFile file = find_file(vfs->runtime, path);
    return file.node &&
           get_file_content(runtime_get_graph(vfs->runtime), file, content) == CONTENT_READY;
}

int vfs_list_directory(Vfs *vfs, const char *path, EntryVisitor *visit, void *data)
{
    runtime_enter(vfs->runtime);
    const char *subpath = problems_get_subpath(vfs->runtime, path);
    int error = 0;
    if (!subpath)
        error = directory_list(vfs->runtime, path, visit, data);
    else if (!problems_list(vfs->runtime, subpath, visit, data) && *subpath)
        error = ENOENT;
    if (has_failed_read(vfs))
        error = EIO;
    runtime_leave(vfs->runtime);
    return error;
}

void invalidate_owner(const Runtime *runtime, const char *mount_path)
{
    const char *member = nullptr;
    Node *node = find_enclosing_object(runtime, mount_path, &member);
    if (!node)
        node = find_file(runtime, mount_path).node;
    if (node)
        graph_invalidate(runtime_get_graph(runtime), node);
}

static int open_stored_blob(const Runtime *runtime, const char *path, Digest digest)
{
    Graph *graph = runtime_get_graph(runtime);
    g_autoptr(GError) error = nullptr;
    const int fd = blob_open(store_get_blobs(runtime_get_store(runtime)), digest, &error);
    if (fd >= 0)
        return fd;
    if (error->code != ENOENT)
        return -error->code;
    index_mark_blob_missing(graph->index, digest);
    invalidate_owner(runtime, path);
    return -ESTALE;
}

int vfs_open_blob(Vfs *vfs, const char *path, Digest digest)
{
    const char *subpath = problems_get_subpath(vfs->runtime, path);
    const int fd = subpath ? problems_open(vfs->runtime, subpath, digest)
                           : open_stored_blob(vfs->runtime, path, digest);
    if (fd >= 0)
        blob_pin(store_get_blobs(runtime_get_store(vfs->runtime)), digest);
    return fd;
}

void vfs_close_blob(Vfs *vfs, Digest digest, int fd)
{
    close(fd);
    blob_unpin(store_get_blobs(runtime_get_store(vfs->runtime)), digest);
}

void vfs_record_open(Vfs *vfs, const char *path, Digest digest, pid_t pid)
{
    const Runtime *runtime = vfs->runtime;
    if (problems_get_subpath(runtime, path))
        return;
    const char *member = nullptr;
    Node *directory = find_enclosing_object(runtime, path, &member);
    const VfsFile file = directory ? (VfsFile){.node = directory} : find_file(runtime, path);
    Node *node = file.node;
    if (!node)
        return;
    digest = directory ? get_enclosing_digest(vfs, directory, member, digest)
                       : get_artifact_digest(runtime_get_graph(runtime), file, digest);
    index_touch_blob(runtime_get_graph(runtime)->index, digest);
    ActiveJob *job = job_table_find_by_process(runtime_get_jobs(runtime), pid);
    char canonical[PATH_MAX];
    if (job)
        active_job_add_opened_input(job, node_get_path(node, canonical), digest);
    else if (vfs->read_ahead && !file.sidecar_name && !directory)
        read_ahead_record_access(vfs->read_ahead, node, false);
}
