/* The directories of the mount that exist only while they have members. */
#include "cache/runtime/selection_scope.h"
#include "cache/store/manifest_table.h"
#include "cache/vfs/private.h"
#include "rules/pattern/path.h"

#include <errno.h>
#include <string.h>

static constexpr unsigned MAX_STORED_PATH_PROBES = 4;

static bool is_offered(const Runtime *runtime, Node *node)
{
    runtime_recheck_node(runtime, node);
    return node->is_object && node_exists(node) && !node->is_speculative;
}

/* Lists the candidates of `rules`. Returns nullptr if the directory `path` has none. */
static const SourceDirectory *load_directory(Runtime *runtime, const char *path,
                                             const GPtrArray *rules)
{
    runtime_recheck_listings(runtime);
    for (guint i = 0; i < rules->len; i++)
        candidate_index_list(runtime_get_candidates(runtime), rules->pdata[i]);
    const SourceDirectory *directory =
        tree_get_dir(runtime_get_graph(runtime)->tree, path, strlen(path), false);
    return directory && directory->has_members ? directory : nullptr;
}

typedef struct {
    const Runtime *runtime;
    unsigned probe_count;
    bool is_found;
} OfferedObjectSearch;

static void probe_file(SourceFile *file, void *data)
{
    OfferedObjectSearch *search = data;
    Node *node = node_from_file(file);
    search->is_found = search->is_found || (node->is_listed && is_offered(search->runtime, node));
}

/* The content of the root appears at the top, and not again under the root's own name. */
static bool is_root(const Runtime *runtime, const SourceDirectory *directory)
{
    const char *root = runtime_get_options(runtime)->root;
    const char *relative = path_strip_directory(root, runtime_get_rules(runtime)->directory);
    return strcmp(directory->path, relative ? relative : root) == 0;
}

static bool has_offered_object(const Runtime *runtime, const SourceDirectory *directory)
{
    if (!directory || !directory->has_members || is_root(runtime, directory))
        return false;
    OfferedObjectSearch search = {.runtime = runtime};
    dir_for_each_file(directory, probe_file, &search);
    for (const SourceDirectory *child = directory->first_child; child && !search.is_found;
         child = child->next_sibling)
        search.is_found = has_offered_object(runtime, child);
    return search.is_found;
}

static bool probe_stored_path(const char *path, void *data)
{
    OfferedObjectSearch *search = data;
    search->is_found =
        is_offered(search->runtime, graph_get_node(runtime_get_graph(search->runtime), path));
    return !search->is_found && ++search->probe_count < MAX_STORED_PATH_PROBES;
}

/* A shortcut, so that opening a known name does not list a whole archive. */
static bool has_stored_object(const Runtime *runtime, const char *path)
{
    OfferedObjectSearch search = {.runtime = runtime};
    g_autofree char *prefix = g_strconcat(path, "/", nullptr);
    index_foreach_path(runtime_get_graph(runtime)->index, prefix, probe_stored_path, &search);
    return search.is_found;
}

static bool canonical_directory_exists(Runtime *runtime, const char *path)
{
    g_autoptr(GPtrArray) rules = path_map_list_rules(runtime_get_path_map(runtime), path);
    /* An object with a parameter must be reachable before it is listed. */
    for (guint i = 0; i < rules->len; i++)
        if (((const Rule *)rules->pdata[i])->parameter_mask != 0)
            return true;
    return rules->len > 0 && (has_stored_object(runtime, path) ||
                              has_offered_object(runtime, load_directory(runtime, path, rules)));
}

static bool may_hold_objects(const Runtime *runtime, const CanonicalPaths *candidates)
{
    for (unsigned i = 0; i < candidates->count; i++) {
        g_autoptr(GPtrArray) rules =
            path_map_list_rules(runtime_get_path_map(runtime), candidates->paths[i]);
        if (rules->len > 0)
            return true;
    }
    return false;
}

bool directory_exists(Runtime *runtime, const char *mount_path)
{
    CanonicalPaths candidates;
    path_map_to_canonical(runtime_get_path_map(runtime), mount_path, &candidates);
    for (unsigned i = 0; i < candidates.count; i++)
        if (canonical_directory_exists(runtime, candidates.paths[i]))
            return true;
    if (runtime_get_rules(runtime)->member_parent_count == 0 ||
        !may_hold_objects(runtime, &candidates))
        return false;
    /* So must one whose parent is inside a directory object that is not built. */
    g_autoptr(GPtrArray) owners = list_unbuilt_owners(
        runtime, &(Selection){.paths = (char *[]){(char *)mount_path, nullptr}});
    return owners->len > 0;
}

typedef struct {
    const char *name;
    bool is_directory;
} VfsEntry;

typedef struct {
    Runtime *runtime;
    GArray *entries;     /* VfsEntry */
    GStringChunk *names; /* of sidecars */
} VfsListing;

static void add_entry(const VfsListing *listing, const char *name, bool is_directory)
{
    g_array_append_vals(listing->entries, &(VfsEntry){name, is_directory}, 1);
}

static void add_file(SourceFile *file, void *data)
{
    const VfsListing *listing = data;
    Node *node = node_from_file(file);
    if (node->is_listed && is_offered(listing->runtime, node))
        add_entry(listing, file->name,
                  node_is_directory_object(runtime_get_graph(listing->runtime), node));
}

static void add_sidecars(const VfsListing *listing, const char *path)
{
    Graph *graph = runtime_get_graph(listing->runtime);
    g_autoptr(GArray) records = index_list_sidecars(graph->index, path, nullptr);
    for (guint i = 0; i < records->len; i++) {
        const SidecarRecord *record = &g_array_index(records, SidecarRecord, i);
        Node *owner = graph_get_node(graph, record->object_path);
        if (is_offered(listing->runtime, owner) && !node_is_real_file(owner))
            add_entry(listing, g_string_chunk_insert(listing->names, record->name), false);
    }
}

/* Returns false if the listing would be incomplete. */
static bool add_members(VfsListing *listing, const char *path)
{
    Runtime *runtime = listing->runtime;
    g_autoptr(GPtrArray) rules = path_map_list_rules(runtime_get_path_map(runtime), path);
    const SourceDirectory *directory =
        rules->len > 0 ? load_directory(runtime, path, rules) : nullptr;
    if (rules->len > 0 && candidate_index_has_overflowed(runtime_get_candidates(runtime)))
        return false;
    if (!directory)
        return true;
    for (const SourceDirectory *child = directory->first_child; child; child = child->next_sibling)
        if (has_offered_object(runtime, child))
            add_entry(listing, dir_get_name(child), true);
    dir_for_each_file(directory, add_file, listing);
    add_sidecars(listing, path);
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp(((const VfsEntry *)left)->name, ((const VfsEntry *)right)->name);
}

int directory_list(Runtime *runtime, const char *mount_path, EntryVisitor *visit, void *data)
{
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(VfsEntry));
    g_autoptr(GStringChunk) names = g_string_chunk_new(PATH_MAX);
    VfsListing listing = {runtime, entries, names};
    const GPtrArray *fixed = path_map_list_fixed(runtime_get_path_map(runtime), mount_path);
    for (guint i = 0; fixed && i < fixed->len; i++)
        add_entry(&listing, fixed->pdata[i], true);
    if (!*mount_path && problems_get_subpath(runtime, PROBLEMS_DIRECTORY))
        add_entry(&listing, PROBLEMS_DIRECTORY, true);
    CanonicalPaths candidates;
    path_map_to_canonical(runtime_get_path_map(runtime), mount_path, &candidates);
    for (unsigned i = 0; i < candidates.count; i++) {
        if (!add_members(&listing, candidates.paths[i])) {
            g_warning("%s", TOO_MANY_OBJECTS);
            return E2BIG;
        }
    }
    if (!fixed && entries->len == 0 && !directory_exists(runtime, mount_path))
        return ENOENT;
    g_array_sort(entries, compare_entries);
    const VfsEntry *sorted = (const VfsEntry *)entries->data;
    for (guint i = 0; i < entries->len; i++)
        if (i == 0 || compare_entries(&sorted[i - 1], &sorted[i]) != 0)
            visit(sorted[i].name, sorted[i].is_directory ? S_IFDIR : 0, data);
    return 0;
}
