/* The files inside directory objects. Each is served from a manifest. */
#include "cache/store/manifest_cache.h"
#include "cache/vfs/private.h"

#include <errno.h>

bool node_is_directory_object(const Graph *graph, const Node *node)
{
    return node_is_fresh(node) && !node_is_real_file(node) ? node->has_directory
                                                           : node_needs_directory(graph, node);
}

Node *find_enclosing_object(const Runtime *runtime, const char *mount_path, const char **member)
{
    if (!runtime_get_rules(runtime)->has_directory_objects)
        return nullptr;
    for (const char *slash = mount_path; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *ancestor = g_strndup(mount_path, (size_t)(slash - mount_path));
        Node *node = find_object(runtime, ancestor);
        if (!node)
            continue;
        resolve_node(runtime_get_resolver(runtime), node);
        *member = slash + 1;
        if (node_is_directory_object(runtime_get_graph(runtime), node))
            return node;
    }
    return nullptr;
}

Digest get_enclosing_digest(const Vfs *vfs, const Node *node, const char *member, Digest digest)
{
    Version version;
    if (!node_get_current_version(runtime_get_graph(vfs->runtime), node, &version) ||
        !version.blob.is_directory || !version.is_stored)
        return digest;
    const ManifestEntry *entry =
        index_find_member(runtime_get_graph(vfs->runtime)->index, version.blob.digest, member);
    return entry && digest_equal(entry->blob.digest, digest) ? version.blob.digest : digest;
}

static mode_t get_file_type(const ManifestEntry *entry)
{
    return entry->role == ENTRY_DIRECTORY ? S_IFDIR : entry->role == ENTRY_LINK ? S_IFLNK : 0;
}

static int report_missing_manifest(const Vfs *vfs, const char *path)
{
    invalidate_owner(vfs->runtime, path);
    return ESTALE;
}

int vfs_lookup_member(Vfs *vfs, const char *path, const Content *directory, const char *name,
                      Content *content)
{
    Index *index = runtime_get_graph(vfs->runtime)->index;
    const GArray *manifest = index_list_members(index, directory->blob.digest);
    if (!manifest)
        return report_missing_manifest(vfs, path);
    const ManifestEntry *entries = (const ManifestEntry *)manifest->data;
    g_autofree char *member = g_build_filename(entries[directory->entry_index].name, name, nullptr);
    const ManifestEntry *entry = index_find_member(index, directory->blob.digest, member);
    if (!entry)
        return ENOENT;
    *content = (Content){entry->role == ENTRY_DIRECTORY ? directory->blob : entry->blob,
                         directory->changed, (uint32_t)(entry - entries)};
    content->blob.mode = get_file_type(entry) | entry->blob.mode;
    return 0;
}

int vfs_list_members(Vfs *vfs, const char *path, const Content *directory, EntryVisitor *visit,
                     void *data)
{
    const GArray *manifest =
        index_list_members(runtime_get_graph(vfs->runtime)->index, directory->blob.digest);
    if (!manifest)
        return report_missing_manifest(vfs, path);
    const ManifestEntry *entries = (const ManifestEntry *)manifest->data;
    const char *name = entries[directory->entry_index].name;
    g_autofree char *prefix = g_strconcat(name, *name ? "/" : "", nullptr);
    const size_t prefix_length = strlen(prefix);
    for (guint i = directory->entry_index + 1; i < manifest->len; i++) {
        const ManifestEntry *entry = &entries[i];
        if (!manifest_entry_is_member(entry) || !g_str_has_prefix(entry->name, prefix))
            break;
        if (!strchr(entry->name + prefix_length, '/'))
            visit(entry->name + prefix_length, get_file_type(entry), data);
    }
    return 0;
}
