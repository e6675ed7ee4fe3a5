/* Sidecars have no nodes: each is served from the version of the object that it belongs to. */
#include "cache/base/file_io.h"
#include "cache/store/manifest_table.h"
#include "cache/vfs/private.h"

static bool is_derived(const Runtime *runtime, Node *node)
{
    resolve_node(runtime_get_resolver(runtime), node);
    return node->is_object && node_exists(node) && !node_is_real_file(node);
}

static Node *find_sidecar_owner(const Runtime *runtime, const char *path, const char *name)
{
    Graph *graph = runtime_get_graph(runtime);
    g_autofree char *directory = path_get_directory(path);
    g_autoptr(GArray) records = index_list_sidecars(graph->index, directory, name);
    for (guint i = 0; i < records->len; i++) {
        Node *owner = graph_get_node(graph, g_array_index(records, SidecarRecord, i).object_path);
        if (is_derived(runtime, owner))
            return owner;
    }
    return nullptr;
}

VfsFile find_file(const Runtime *runtime, const char *mount_path)
{
    Node *node = find_object(runtime, mount_path);
    if (node && node->is_resolved && node_exists(node) && node->kind != NODE_STAND_IN)
        return (VfsFile){.node = node};
    const char *slash = strrchr(mount_path, '/');
    const char *name = slash ? slash + 1 : mount_path;
    CanonicalPaths candidates;
    path_map_to_canonical(runtime_get_path_map(runtime), mount_path, &candidates);
    for (unsigned i = 0; i < candidates.count; i++) {
        Node *owner = find_sidecar_owner(runtime, candidates.paths[i], name);
        if (owner && !(node && is_derived(runtime, node)))
            return (VfsFile){owner, name};
    }
    return (VfsFile){.node = node};
}

ContentStatus get_file_blob(Graph *graph, VfsFile file, const Artifact *artifact, Blob *blob)
{
    if (artifact->kind == ARTIFACT_BLOB || artifact->is_directory) {
        *blob = *artifact;
        blob->mode |= artifact->is_directory ? S_IFDIR : 0;
        return file.sidecar_name ? CONTENT_ABSENT : CONTENT_READY;
    }
    g_autoptr(GArray) entries = index_list_entries(graph->index, artifact);
    if (!entries) {
        graph_invalidate(graph, file.node);
        return CONTENT_PENDING;
    }
    const ManifestEntry *entry = manifest_entries_find(entries, file.sidecar_name);
    if (entry)
        *blob = entry->blob;
    return entry ? CONTENT_READY : CONTENT_ABSENT;
}

Digest get_artifact_digest(Graph *graph, VfsFile file, Digest blob_digest)
{
    Version version;
    Blob blob;
    return !digest_equal(file.node->file.digest, blob_digest) &&
                   node_get_current_version(graph, file.node, &version) &&
                   get_file_blob(graph, file, &version.blob, &blob) == CONTENT_READY &&
                   digest_equal(blob.digest, blob_digest)
               ? version.blob.digest
               : blob_digest;
}
