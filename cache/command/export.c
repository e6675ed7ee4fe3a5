/* `derivefs export`: writes plain files, a batch at a time. An evicted object is rebuilt only if
 * its file is not already in place. */
#include "cache/base/file_io.h"
#include "cache/base/file_snapshot.h"
#include "cache/command/export_record.h"
#include "cache/command/private.h"
#include "cache/freshness/version.h"
#include "cache/gc/gc_scheduler.h"
#include "cache/job/safe_replace.h"
#include "cache/runtime/selection_scope.h"
#include "cache/store/directory.h"
#include "cache/store/manifest_table.h"
#include "rules/pattern/path.h"

#include <errno.h>
#include <fcntl.h>

static constexpr guint BATCH_SIZE = 256;
static constexpr unsigned MAX_ROUNDS = 3;

/* The content of another version of the object, which an earlier export may have written. */
typedef struct {
    Digest digest;
    bool needs_salvage; /* the store has lost it, and it cannot be built again */
} PreviousContent;

typedef struct {
    const char *path; /* of the object */
    char *target;     /* canonical */
    Version version;  /* with the blob for `target` */
    GArray *previous; /* PreviousContent, those that need salvage first */
    ExportRecord record;
    bool has_record_changed;
    GError *error; /* ENOENT: the store lacks the content */
} ExportEntry;

typedef struct {
    CommandOperation command;
    char *into;
    GPtrArray *paths;             /* canonical */
    GArray *entries;              /* ExportEntry, of the current batch */
    GHashTable *attempted_owners; /* paths */
    unsigned round_count;
    size_t stale_count;
} ExportCommand;

static void clear_entries(ExportCommand *export)
{
    for (guint i = 0; i < export->entries->len; i++) {
        ExportEntry *entry = &g_array_index(export->entries, ExportEntry, i);
        if (entry->version.is_stored)
            blob_unpin(export->command.blobs, entry->version.blob.digest);
        g_free(entry->target);
        g_array_unref(entry->previous);
        g_clear_error(&entry->error);
    }
    g_array_set_size(export->entries, 0);
}

static const PreviousContent *find_previous(const ExportEntry *entry, Digest digest)
{
    for (guint i = 0; i < entry->previous->len; i++)
        if (digest_equal(g_array_index(entry->previous, PreviousContent, i).digest, digest))
            return &g_array_index(entry->previous, PreviousContent, i);
    return nullptr;
}

static void update_record(ExportEntry *entry, const struct statx *status, Digest digest)
{
    const ExportRecord record = export_record_create(status, digest);
    entry->has_record_changed = memcmp(&record, &entry->record, sizeof record) != 0;
    entry->record = record;
}

static bool stat_target(const ExportEntry *entry, struct statx *status)
{
    return statx(AT_FDCWD, entry->target, AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC,
                 STATX_BASIC_STATS, status) == 0;
}

static bool refuse_target(ExportEntry *entry)
{
    return fail_with_code(
        &entry->error, EEXIST, "%s %s", entry->target,
        entry->record.mtime
            ? "has been changed since it was exported, so it stays; move it away"
            : "was not written by derivefs, so it stays; move it away, or adopt it");
}

/* Returns whether the target is to be written. */
static bool prepare_target(Store *store, ExportEntry *entry)
{
    struct statx status;
    if (!stat_target(entry, &status))
        return errno == ENOENT || fail_with_code(&entry->error, EIO, "cannot write %s: %s",
                                                 entry->target, g_strerror(errno));
    Digest digest = entry->record.digest;
    const bool is_regular = S_ISREG(status.stx_mode);
    const bool has_digest = stamp_compute(&status) == entry->record.stamp ||
                            file_compute_digest(entry->target, &digest);
    const bool is_own_export =
        has_digest && is_regular && digest_equal(digest, entry->record.digest);
    if (has_digest && digest_equal(digest, entry->version.blob.digest)) {
        /* The mode of a stand-in without a stored copy is unknown, and 0. */
        if (is_own_export && entry->version.blob.mode != 0 &&
            (status.stx_mode & ACCESSPERMS) != entry->version.blob.mode && status.stx_nlink == 1)
            chmod(entry->target, entry->version.blob.mode);
        if (is_regular)
            update_record(entry, &status, digest);
        return false;
    }
    const PreviousContent *previous =
        has_digest && is_regular ? find_previous(entry, digest) : nullptr;
    if (!is_own_export && !previous)
        return refuse_target(entry);
    return !previous || !previous->needs_salvage ||
           salvage_real_path(store, entry->target, &entry->error);
}

typedef struct {
    Store *store;
    ExportEntry *entry;
    Digest digest; /* of the members that are to be written */
} DirectoryTarget;

/* Returns whether the target is absent, or may be removed. Sets `needs_salvage` in that case. */
static bool check_directory_target(const DirectoryTarget *target, bool *needs_salvage)
{
    ExportEntry *entry = target->entry;
    struct statx status;
    Digest digest;
    if (!stat_target(entry, &status))
        return errno == ENOENT || fail_with_write_error(&entry->error, entry->target);
    if (!directory_compute_digest(entry->target, &digest))
        return refuse_target(entry);
    if (digest_equal(digest, target->digest)) {
        update_record(entry, &status, digest);
        return false;
    }
    const PreviousContent *previous = find_previous(entry, digest);
    *needs_salvage = previous && previous->needs_salvage;
    return previous || digest_equal(digest, entry->record.digest) || refuse_target(entry);
}

/* Checks the target again, because the copy may have taken long. */
static bool clear_directory_target(void *data, GError **error)
{
    const DirectoryTarget *target = data;
    const char *path = target->entry->target;
    bool needs_salvage = false;
    return check_directory_target(target, &needs_salvage) &&
           (needs_salvage ? salvage_real_path(target->store, path, error)
                          : remove_tree(AT_FDCWD, path) || fail_with_write_error(error, path));
}

/* Sets `digest` to that of the members. An evicted directory is compared by its own digest. */
static bool write_directory(Store *store, ExportEntry *entry, Digest *digest)
{
    BlobStore *blobs = store_get_blobs(store);
    g_autoptr(GError) error = nullptr;
    g_autoptr(GArray) members = artifact_list_entries(blobs, &entry->version.blob, &error);
    if (members)
        *digest = manifest_entries_digest_members(members);
    DirectoryTarget target = {store, entry, *digest};
    bool needs_salvage = false;
    if (!check_directory_target(&target, &needs_salvage) && (members || !entry->error))
        return false;
    if (!members) {
        g_clear_error(&entry->error);
        entry->error = g_steal_pointer(&error);
        return false;
    }
    return directory_export(blobs, members, entry->target, clear_directory_target, &target,
                            &entry->error);
}

static void write_entry(void *data, size_t index)
{
    const ExportCommand *export = data;
    ExportEntry *entry = &g_array_index(export->entries, ExportEntry, index);
    const Version *version = &entry->version;
    Store *store = export->command.store;
    Digest digest = version->blob.digest;
    if (entry->error ||
        !(version->blob.is_directory
              ? write_directory(store, entry, &digest)
              : prepare_target(store, entry) && blob_export(export->command.blobs, &version->blob,
                                                            entry->target, false, &entry->error)))
        return;
    /* The mtime that the mount shows. It also keeps children no older than parents, for make. */
    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT},
        {version->change_time / SECOND, version->change_time % SECOND * 1000}};
    if (version->change_time != 0)
        utimensat(AT_FDCWD, entry->target, times, 0);
    struct statx status;
    if (stat_target(entry, &status))
        update_record(entry, &status, digest);
}

/* A directory is exported as a whole. */
static GArray *list_exported_files(BlobStore *blobs, const Artifact *artifact, GError **error)
{
    return artifact->is_directory ? manifest_entries_new(*artifact)
                                  : artifact_list_entries(blobs, artifact, error);
}

static GArray *list_previous_contents(const CommandOperation *command, RecoverabilityCache *cache,
                                      const char *path, const char *sidecar_name, Digest current)
{
    GArray *contents = g_array_new(false, false, sizeof(PreviousContent));
    g_autoptr(GArray) records = index_list_versions(command->index, path);
    for (guint i = 0; i < records->len; i++) {
        const VersionRecord *record = &g_array_index(records, VersionRecord, i);
        const Version *version = &record->version;
        if ((version->flags & VERSION_COPY) || digest_equal(version->blob.digest, current))
            continue;
        g_autoptr(GArray) entries = list_exported_files(command->blobs, &version->blob, nullptr);
        const ManifestEntry *file =
            entries ? manifest_entries_find(entries, sidecar_name) : nullptr;
        if (!file)
            continue;
        const PreviousContent content = {
            file->blob.digest,
            !version->is_stored && get_recoverability(cache, runtime_get_resolver(command->runtime),
                                                      record) != RECOVERABLE};
        g_array_insert_val(contents, content.needs_salvage ? 0 : contents->len, content);
    }
    return contents;
}

static char *get_target(const ExportCommand *export, const char *path)
{
    const Runtime *runtime = export->command.runtime;
    if (!export->into)
        return g_strdup(path);
    char mount_path[PATH_MAX];
    g_autofree char *absolute = g_build_filename(
        export->into, path_map_to_mount(runtime_get_path_map(runtime), path, mount_path), nullptr);
    return path_canonicalize(absolute, runtime_get_rules(runtime)->directory);
}

static bool find_version(const Runtime *runtime, Node *node, Version *version)
{
    const Graph *graph = runtime_get_graph(runtime);
    runtime_evaluate_node(runtime, node);
    /* A parent that grows constantly makes the result stale before its build has ended. */
    if (!node_is_fresh(node))
        return node_is_buildable(node) && node_get_current_version(graph, node, version) &&
               version->build_time >= runtime_get_session_start(runtime);
    if (node->kind == NODE_STAND_IN && node->is_evicted) {
        *version = (Version){.blob.digest = node->file.digest};
        return true;
    }
    return node_get_fresh_version(graph, node, version);
}

/* Adds the object `path` and its sidecars. */
static void add_files(ExportCommand *export, RecoverabilityCache *cache, const char *path,
                      const char *target, const Version *version)
{
    const CommandOperation *command = &export->command;
    g_autoptr(GError) error = nullptr;
    g_autoptr(GArray) files = list_exported_files(command->blobs, &version->blob, &error);
    if (!files)
        files = manifest_entries_new(version->blob);
    FOR_EACH_ENTRY (file, files) {
        if (file->role == ENTRY_EXTRA)
            continue;
        ExportEntry entry = {path, manifest_entry_get_path(file, target), *version,
                             .error = g_steal_pointer(&error)};
        entry.version.blob = file->blob;
        entry.previous = list_previous_contents(command, cache, path,
                                                file->role == ENTRY_SIDECAR ? file->name : nullptr,
                                                version->blob.digest);
        entry.record = export_record_load(command->index, entry.target);
        if (version->is_stored)
            blob_pin(command->blobs, file->blob.digest);
        g_array_append_val(export->entries, entry);
    }
}

static void add_entry(ExportCommand *export, RecoverabilityCache *cache, Node *node,
                      const char *path)
{
    const CommandOperation *command = &export->command;
    const BuildError *error = goal_set_get_error(command->operation.goal_set, node);
    g_autofree char *target = get_target(export, path);
    Version version;
    if (error) {
        PRINT_ERROR(command, path, "%s", error->message);
    } else if (tree_is_under_mount(runtime_get_graph(command->runtime)->tree, target)) {
        PRINT_ERROR(command, path, "%s lies under the mount; give another place with --into",
                    target);
    } else if (!find_version(command->runtime, node, &version)) {
        export->stale_count++;
    } else {
        add_files(export, cache, path, target, &version);
    }
}

static Callback start_batch, end_batch;

static void write_batch(void *data)
{
    ExportCommand *export = data;
    const CommandOperation *command = data;
    const GPtrArray *nodes = goal_set_get_goals(command->operation.goal_set);
    g_autoptr(RecoverabilityCache) cache = command_create_cache(command);
    for (guint i = 0; i < nodes->len; i++)
        add_entry(export, cache, nodes->pdata[i], command->awaited_paths->pdata[i]);
    if (command->required_state == REQUIRE_CONTENT)
        gc_scheduler_resume(command->queue->gc_scheduler);
    operation_offload(data, export->entries->len, write_entry, end_batch);
}

static void end_batch(void *data)
{
    ExportCommand *export = data;
    CommandOperation *command = data;
    Graph *graph = runtime_get_graph(command->runtime);
    g_autoptr(GPtrArray) to_rebuild = g_ptr_array_new();
    export->round_count++;
    for (guint i = 0; i < export->entries->len; i++) {
        const ExportEntry *entry = &g_array_index(export->entries, ExportEntry, i);
        if (entry->has_record_changed)
            export_record_save(command->index, entry->target, &entry->record);
        if (g_error_matches(entry->error, CACHE_ERROR, ENOENT) &&
            export->round_count < MAX_ROUNDS) {
            if (entry->version.is_stored)
                index_mark_blob_missing(command->index, entry->version.blob.digest);
            graph_invalidate(graph, graph_get_node(graph, entry->path));
            if (!g_ptr_array_find(to_rebuild, entry->path, nullptr))
                g_ptr_array_add(to_rebuild, (char *)entry->path);
        } else if (entry->error) {
            PRINT_ERROR(command, entry->path, "%s", entry->error->message);
        }
    }
    clear_entries(export);
    if (to_rebuild->len == 0) {
        start_batch(export);
        return;
    }
    /* Otherwise the first result could be evicted while the last is being built. */
    gc_scheduler_pause(command->queue->gc_scheduler);
    command_await_paths(command, g_steal_pointer(&to_rebuild), REQUIRE_CONTENT, write_batch);
}

static void start_batch(void *data)
{
    ExportCommand *export = data;
    CommandOperation *command = data;
    if (!command_next_batch(command, export->paths->len, BATCH_SIZE)) {
        if (export->stale_count > 0)
            PRINT_INFO(command, nullptr,
                       "left out %zu object%s that could not be brought up to date",
                       export->stale_count, get_plural_suffix(export->stale_count));
        command_end(command, nullptr);
        return;
    }
    GPtrArray *paths = g_ptr_array_new();
    for (guint i = command->batch_start; i < command->batch_end; i++)
        g_ptr_array_add(paths, export->paths->pdata[i]);
    export->round_count = 0;
    command_await_paths(command, paths, REQUIRE_FRESHNESS, write_batch);
}

static Callback start_export;

static void report_owners(void *data)
{
    const CommandOperation *command = data;
    const GPtrArray *nodes = goal_set_get_goals(command->operation.goal_set);
    for (guint i = 0; i < nodes->len; i++) {
        const BuildError *error = goal_set_get_error(command->operation.goal_set, nodes->pdata[i]);
        if (error)
            PRINT_ERROR(command, command->awaited_paths->pdata[i], "%s", error->message);
    }
    start_export(data);
}

/* Builds the directory objects whose files give further objects. Returns false if none is left. */
static bool await_owners(ExportCommand *export)
{
    CommandOperation *command = &export->command;
    g_autoptr(GPtrArray) owners = list_unbuilt_owners(command->runtime, &command->selection);
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    for (guint i = 0; i < owners->len; i++) {
        char path[PATH_MAX];
        if (g_hash_table_contains(export->attempted_owners, node_get_path(owners->pdata[i], path)))
            continue;
        g_ptr_array_add(paths, g_strdup(path));
        g_hash_table_add(export->attempted_owners, paths->pdata[paths->len - 1]);
    }
    if (paths->len == 0)
        return false;
    command_await_paths(command, g_steal_pointer(&paths), REQUIRE_CONTENT, report_owners);
    return true;
}

static void start_export(void *data)
{
    ExportCommand *export = data;
    if (export->into &&
        path_strip_directory(export->into, store_get_directory(export->command.store))) {
        PRINT_ERROR(data, nullptr, "%s lies in the store; give --into another place", export->into);
        command_end(export, nullptr);
        return;
    }
    if (runtime_check_rules(export->command.runtime, nullptr) && await_owners(export))
        return;
    g_autoptr(SelectedNodes) selected = command_select_nodes(data);
    if (!selected)
        return;
    for (guint i = 0; i < selected->nodes->len; i++) {
        const Node *node = selected->nodes->pdata[i];
        char path[PATH_MAX];
        if (node_exists(node) && !node->is_step && (export->into || !node_is_real_file(node)))
            g_ptr_array_add(export->paths, g_strdup(node_get_path(node, path)));
    }
    start_batch(export);
}

static void clear_export(void *data)
{
    ExportCommand *export = data;
    clear_entries(export);
    g_array_unref(export->entries);
    g_ptr_array_unref(export->paths);
    g_hash_table_unref(export->attempted_owners);
    g_free(export->into);
}

void command_start_export(CommandQueue *queue, const Selection *selection, const char *into,
                          const CommandObserver *observer)
{
    static const CommandType TYPE = {start_export, clear_export};
    ExportCommand *export = g_new(ExportCommand, 1);
    *export = (ExportCommand){.into = g_strdup(into),
                              .paths = string_array_new(),
                              .attempted_owners = string_set_new(),
                              .entries = g_array_new(false, false, sizeof(ExportEntry))};
    command_enqueue(queue, &export->command, &TYPE, selection, observer);
}
