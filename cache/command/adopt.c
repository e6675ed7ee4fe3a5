/* `derivefs adopt`: records results that derivefs did not build. It processes the selected objects
 * and their ancestors parents first, a batch at a time. */
#include "cache/base/file_io.h"
#include "cache/base/file_snapshot.h"
#include "cache/base/filesystem.h"
#include "cache/command/adopt_sidecars.h"
#include "cache/command/export_record.h"
#include "cache/command/private.h"
#include "cache/freshness/action_key.h"
#include "cache/freshness/revalidate.h"
#include "cache/freshness/version.h"
#include "cache/store/directory.h"
#include "cache/store/manifest_table.h"

#include <errno.h>
#include <fcntl.h>

static constexpr guint BATCH_SIZE = 512;

/* What a worker does with the real file. */
typedef enum {
    ADOPT_SKIP,
    ADOPT_READ_MTIME,
    ADOPT_COMPARE, /* if it has the stored content, that content is as old as its mtime */
    ADOPT_IMPORT
} AdoptAction;

typedef struct {
    char *path, *location;
    bool is_selected, is_named, is_directory;
    AdoptAction action;
    Time export_mtime; /* of derivefs's own export at `path`, if any */

    /* Once it is fresh: its content, and since when it has had that content. */
    Digest digest;
    Time content_time;

    bool is_imported;
    GPtrArray *sidecar_paths; /* those that may exist; or nullptr */
    Artifact blob;
    GArray *files; /* ManifestEntry; nullptr unless `blob` is a manifest */
    ExportRecord record;
    GError *error;
} AdoptEntry;

typedef struct {
    CommandOperation command;
    GPtrArray *entries; /* AdoptEntry, parents first */
    GHashTable *by_path;
    size_t file_count, result_count;
} AdoptCommand;

static void adopt_entry_free(void *data)
{
    AdoptEntry *entry = data;
    g_clear_error(&entry->error);
    g_clear_pointer(&entry->sidecar_paths, g_ptr_array_unref);
    g_clear_pointer(&entry->files, g_array_unref);
    g_free(entry->location);
    g_free(entry->path);
    g_free(entry);
}

static AdoptEntry *find_entry(const AdoptCommand *adopt, const Node *node)
{
    char path[PATH_MAX];
    return g_hash_table_lookup(adopt->by_path, node_get_path(node, path));
}

static void import_file(BlobStore *blobs, AdoptEntry *entry)
{
    struct statx before;
    struct statx after;
    scoped_fd const int fd = open_regular_file(entry->location);
    if (fd < 0 || !stat_uncached(fd, "", &before)) {
        if (errno != ENOENT && errno != ENOTDIR)
            fail_with_errno(&entry->error, "cannot read it");
        return;
    }
    /* For an export, the index records the inputs exactly, so its mtime is not consulted. */
    if (get_mtime(&before) == entry->export_mtime)
        return;
    const bool has_writer = detect_file_writers(fd) == WRITERS_PRESENT;
    entry->is_imported = !has_writer && blob_import(blobs, fd, &entry->blob, &entry->error);
    entry->record = export_record_create(&before, entry->blob.digest);
    if (!entry->error && (has_writer || !stat_uncached(fd, "", &after) ||
                          stamp_compute(&after) != stamp_compute(&before)))
        fail_with_code(&entry->error, EAGAIN, "it is still being written");
    if (!entry->error && entry->sidecar_paths)
        import_sidecars(blobs, entry->sidecar_paths, &entry->blob, &entry->files, &entry->error);
}

/* The directory's own mtime stands for its age. */
static void import_directory(BlobStore *blobs, AdoptEntry *entry)
{
    struct statx status;
    if (!stat_uncached(AT_FDCWD, entry->location, &status) || !S_ISDIR(status.stx_mode) ||
        get_mtime(&status) == entry->export_mtime)
        return;
    entry->files =
        directory_import(entry->location, &(DirectoryImport){.blobs = blobs}, &entry->error);
    entry->is_imported =
        entry->files && artifact_store_manifest(blobs, entry->files, &entry->blob, &entry->error);
    entry->record = export_record_create(&status, entry->blob.digest);
    Digest digest;
    if (entry->is_imported && (!directory_compute_digest(entry->location, &digest) ||
                               !digest_equal(digest, entry->blob.digest)))
        fail_with_code(&entry->error, EAGAIN, "it is still being written");
}

static void examine_file(void *data, size_t index)
{
    const AdoptCommand *adopt = data;
    AdoptEntry *entry = adopt->entries->pdata[adopt->command.batch_start + index];
    struct statx status;
    if (entry->action == ADOPT_IMPORT) {
        (entry->is_directory ? import_directory : import_file)(adopt->command.blobs, entry);
    } else if (entry->action != ADOPT_SKIP && stat_uncached(AT_FDCWD, entry->location, &status)) {
        const Time mtime = get_mtime(&status);
        if (entry->action == ADOPT_READ_MTIME ||
            (mtime < entry->content_time && file_has_digest(entry->location, entry->digest)))
            entry->content_time = mtime;
    }
}

static const Node *find_stale_parent(const Runtime *runtime, const Node *node)
{
    FOR_EACH_PARENT (edge, node) {
        runtime_evaluate_node(runtime, edge->node);
        if (!node_is_fresh(edge->node))
            return edge->node;
    }
    return nullptr;
}

static void record_content(const Graph *graph, AdoptEntry *entry, const Node *node)
{
    Version version;
    entry->digest = node->file.digest;
    if (node_get_fresh_version(graph, node, &version))
        entry->content_time =
            version.change_time ? MIN(version.build_time, version.change_time) : version.build_time;
}

static void try_revalidate(AdoptCommand *adopt, const AdoptEntry *entry, Node *node)
{
    const Runtime *runtime = adopt->command.runtime;
    runtime_evaluate_node(runtime, node);
    const bool is_stale = node_is_buildable(node) && node->freshness == FRESHNESS_STALE;
    if (!entry->is_selected || node->has_error || (!is_stale && node->kind != NODE_KEPT) ||
        find_stale_parent(runtime, node) || !revalidate_result(runtime_get_resolver(runtime), node))
        return;
    adopt->result_count++;
    graph_invalidate_freshness(runtime_get_graph(runtime), node);
    runtime_evaluate_node(runtime, node);
}

static AdoptAction select_action(const Graph *graph, const AdoptEntry *entry, const Node *node)
{
    if (node_is_remote(node) || !node_exists(node) || node->has_error ||
        tree_is_under_mount(graph->tree, entry->path))
        return ADOPT_SKIP;
    if (node->kind == NODE_STAND_IN && entry->is_selected && !node->file.compression)
        return ADOPT_IMPORT;
    if (node_is_real_file(node))
        return ADOPT_READ_MTIME;
    if (node_is_fresh(node))
        return ADOPT_COMPARE;
    const Rule *rule = node_get_rule(graph, node);
    const bool expires = rule->once_per_session && !rule->options.only_when_missing;
    return node_is_buildable(node) && !expires ? ADOPT_IMPORT : ADOPT_SKIP;
}

/* Returns why the real file cannot count as the rule's result, or nullptr. The caller frees it. */
static char *describe_rejection(const AdoptCommand *adopt, const AdoptEntry *entry,
                                const Node *node)
{
    const Rule *rule = node_get_rule(runtime_get_graph(adopt->command.runtime), node);
    const Node *stale = find_stale_parent(adopt->command.runtime, node);
    char path[PATH_MAX];
    if (stale)
        return g_strdup_printf("its parent %s is not up to date", node_get_path(stale, path));
    FOR_EACH_PARENT (edge, node) {
        const AdoptEntry *parent = find_entry(adopt, edge->node);
        if (!rule->parents[edge->entry].is_script &&
            (!parent || !digest_equal(parent->digest, edge->node->file.digest) ||
             parent->content_time > entry->record.mtime))
            return g_strdup_printf("it is older than %s", node_get_path(edge->node, path));
    }
    return nullptr;
}

static void record_manifest(Index *index, const AdoptEntry *entry)
{
    if (entry->files)
        index_add_manifest(index, entry->path, entry->blob.digest, entry->files);
}

static void commit_file(AdoptCommand *adopt, AdoptEntry *entry, Node *node)
{
    Graph *graph = runtime_get_graph(adopt->command.runtime);
    const bool is_stand_in = node->kind == NODE_STAND_IN;
    Version version = is_stand_in
                          ? (Version){.command_hash = node_get_rule(graph, node)->command_hash}
                          : node_create_version(graph, node, compute_action_key(graph, node));
    version.blob = entry->blob;
    version.build_time = entry->record.mtime;
    /* The missing parents may have existed when it was built, so it counts as an only copy. */
    version.flags = VERSION_ADOPTED | (is_stand_in || node->is_partial ? VERSION_CONSUMED : 0);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(PATH_MAX);
    g_autoptr(GArray) inputs = node_list_inputs(graph, node, strings);
    for (guint i = 0; i < inputs->len; i++) {
        VersionInput *input = &g_array_index(inputs, VersionInput, i);
        const AdoptEntry *source = g_hash_table_lookup(adopt->by_path, input->path);
        if (source && source->action == ADOPT_READ_MTIME && (input->flags & INPUT_DATED))
            input->mtime = source->content_time;
    }
    record_manifest(graph->index, entry);
    version_commit(graph->index, entry->path, &version, inputs, true);
    export_record_save(graph->index, entry->path, &entry->record);
    (is_stand_in ? graph_invalidate : graph_invalidate_freshness)(graph, node);
    runtime_evaluate_node(adopt->command.runtime, node);
    entry->is_imported = false;
    entry->digest = entry->blob.digest;
    entry->content_time = entry->record.mtime;
    adopt->file_count++;
}

/* Goes through the index, because another version may share the blob. */
static void discard_import(Index *index, AdoptEntry *entry)
{
    const Version version = {.key.high = UINT64_MAX, .blob = entry->blob, .flags = VERSION_COPY};
    if (entry->is_imported) {
        record_manifest(index, entry);
        index_add_version(index, entry->path, &version, nullptr, 0);
        index_delete_version(index, entry->path, &version);
    }
    entry->is_imported = false;
}

static void finish_import(AdoptCommand *adopt, AdoptEntry *entry, Node *node)
{
    const CommandOperation *command = &adopt->command;
    try_revalidate(adopt, entry, node);
    const bool is_stand_in = node->kind == NODE_STAND_IN;
    if (!is_stand_in && node_is_fresh(node)) {
        record_content(runtime_get_graph(command->runtime), entry, node);
        if (entry->is_imported && digest_equal(entry->digest, entry->blob.digest))
            entry->content_time = MIN(entry->content_time, entry->record.mtime);
    } else if (entry->error) {
        PRINT_ERROR(command, entry->path, "not adopted: %s", entry->error->message);
    } else if (entry->is_imported &&
               (is_stand_in || (node_is_buildable(node) && !node->has_error))) {
        g_autofree char *reason = describe_rejection(adopt, entry, node);
        if (reason)
            command_print(command, entry->is_named, entry->path, "not adopted: %s", reason);
        else
            commit_file(adopt, entry, node);
    } else if (entry->is_named) {
        PRINT_ERROR(command, entry->path,
                    "not adopted: there is no new real file, and no stored result of which only "
                    "the rule or a script has changed");
    }
    discard_import(command->index, entry);
}

/* A directory is as new as its newest file. */
static void update_directory_time(const AdoptCommand *adopt, AdoptEntry *entry, const Node *node)
{
    FOR_EACH_PARENT (edge, node) {
        const AdoptEntry *file = find_entry(adopt, edge->node);
        if (file)
            entry->content_time = MAX(entry->content_time, file->content_time);
    }
}

static Callback start_batch;

static void end_batch(void *data)
{
    AdoptCommand *adopt = data;
    const Runtime *runtime = adopt->command.runtime;
    for (guint i = adopt->command.batch_start; i < adopt->command.batch_end; i++) {
        AdoptEntry *entry = adopt->entries->pdata[i];
        Node *node = resolve_path(runtime_get_resolver(runtime), entry->path);
        if (entry->action == ADOPT_IMPORT) {
            finish_import(adopt, entry, node);
        } else if (node->kind == NODE_MEMBER) {
            runtime_evaluate_node(runtime, node);
            const AdoptEntry *owner = find_entry(adopt, member_get_owner(node));
            entry->digest = node->file.digest;
            entry->content_time = owner ? owner->content_time : G_MAXINT64;
        } else if (node->kind == NODE_SOURCE) {
            update_directory_time(adopt, entry, node);
        } else if (entry->action == ADOPT_SKIP && node_is_buildable(node)) {
            try_revalidate(adopt, entry, node);
            record_content(runtime_get_graph(runtime), entry, node);
        }
        g_clear_pointer(&entry->location, g_free);
        g_clear_pointer(&entry->sidecar_paths, g_ptr_array_unref);
        g_clear_pointer(&entry->files, g_array_unref);
    }
    start_batch(adopt);
}

static void examine_batch(void *data)
{
    AdoptCommand *adopt = data;
    const Graph *graph = runtime_get_graph(adopt->command.runtime);
    const GPtrArray *nodes = goal_set_get_goals(adopt->command.operation.goal_set);
    for (guint i = 0; i < nodes->len; i++) {
        AdoptEntry *entry = adopt->entries->pdata[adopt->command.batch_start + i];
        Node *node = nodes->pdata[i];
        try_revalidate(adopt, entry, node);
        if (node_is_fresh(node))
            record_content(graph, entry, node);
        entry->action = select_action(graph, entry, node);
        if (entry->action == ADOPT_IMPORT && node_is_buildable(node) &&
            node_get_current_version(graph, node, nullptr))
            entry->export_mtime = export_record_load(graph->index, entry->path).mtime;
        entry->is_directory = entry->action == ADOPT_IMPORT && node_needs_directory(graph, node);
        if (entry->action == ADOPT_IMPORT)
            entry->sidecar_paths = list_format_sidecars(graph->rules, entry->path);
        char location[PATH_MAX];
        tree_get_disk_path(graph->tree, &node->file, location);
        entry->location = g_strdup(location);
    }
    operation_offload(data, nodes->len, examine_file, end_batch);
}

static void print_summary(void *data)
{
    const AdoptCommand *adopt = data;
    PRINT_INFO(data, nullptr, "adopted %zu real file%s and %zu stored result%s", adopt->file_count,
               get_plural_suffix(adopt->file_count), adopt->result_count,
               get_plural_suffix(adopt->result_count));
    command_end(data, nullptr);
}

static void start_batch(void *data)
{
    AdoptCommand *adopt = data;
    if (!command_next_batch(data, adopt->entries->len, BATCH_SIZE)) {
        /* The user may delete the real files next. */
        (adopt->file_count > 0 ? operation_sync : operation_yield)(data, print_summary);
        return;
    }
    GPtrArray *paths = g_ptr_array_new();
    for (guint i = adopt->command.batch_start; i < adopt->command.batch_end; i++)
        g_ptr_array_add(paths, ((AdoptEntry *)adopt->entries->pdata[i])->path);
    command_await_paths(data, paths, REQUIRE_FRESHNESS, examine_batch);
}

static bool add_entry(Node *node, void *data)
{
    const AdoptCommand *adopt = data;
    char path[PATH_MAX];
    AdoptEntry *entry = g_new(AdoptEntry, 1);
    *entry = (AdoptEntry){g_strdup(node_get_path(node, path)), .content_time = G_MAXINT64};
    g_ptr_array_add(adopt->entries, entry);
    g_hash_table_insert(adopt->by_path, entry->path, entry);
    return true;
}

/* The scripts of a kept result are not parents, but their digests are needed. */
static bool is_needed_dependency(const Node *node, const Dependency *dependency)
{
    return is_input_dependency(node, dependency) ||
           (node->kind == NODE_KEPT && dependency->node->kind == NODE_SOURCE);
}

static void start_adopt(void *data)
{
    g_autoptr(SelectedNodes) selected = command_select_nodes(data);
    if (!selected)
        return;
    for (guint i = 0; i < selected->unknown->len; i++)
        PRINT_ERROR(data, nullptr, "%s: no rule makes this", (char *)selected->unknown->pdata[i]);
    g_autoptr(GHashTable) visited = pointer_set_new();
    const TraversalOptions options = {is_needed_dependency, TRAVERSAL_POSTORDER,
                                      .visited = visited};
    for (guint i = 0; i < selected->nodes->len; i++) {
        Node *node = selected->nodes->pdata[i];
        const bool is_named = g_hash_table_contains(selected->named, node);
        char path[PATH_MAX];
        if (is_named && !node_exists(node))
            PRINT_ERROR(data, node_get_path(node, path),
                        "it is not offered; `derivefs why` gives the reason");
        if (!node_exists(node) || node->is_step)
            continue;
        graph_traverse(node, &options, add_entry, data);
        AdoptEntry *entry = find_entry(data, node);
        entry->is_selected = true;
        entry->is_named = is_named;
    }
    start_batch(data);
}

static void clear_adopt(void *data)
{
    AdoptCommand *adopt = data;
    for (guint i = adopt->command.batch_start; i < adopt->command.batch_end; i++)
        discard_import(adopt->command.index, adopt->entries->pdata[i]);
    g_hash_table_unref(adopt->by_path);
    g_ptr_array_unref(adopt->entries);
}

void command_start_adopt(CommandQueue *queue, const Selection *selection,
                         const CommandObserver *observer)
{
    static const CommandType TYPE = {start_adopt, clear_adopt};
    AdoptCommand *adopt = g_new(AdoptCommand, 1);
    *adopt = (AdoptCommand){.entries = g_ptr_array_new_with_free_func(adopt_entry_free),
                            .by_path = g_hash_table_new(g_str_hash, g_str_equal)};
    command_enqueue(queue, &adopt->command, &TYPE, selection, observer);
}
