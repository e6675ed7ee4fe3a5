/* `derivefs verify`: rehashes every blob, and reports the versions that each damaged one held. */
#include "cache/command/private.h"

#include <errno.h>
#include <unistd.h>

static constexpr unsigned BLOBS_PER_STEP = 4096;

typedef struct {
    Digest digest;
    bool was_on_disk;
    GError *error;
    GArray *lost_versions; /* VersionRecord, or nullptr */
} BlobCheck;

typedef struct {
    CommandOperation command;
    GArray *indexed; /* BlobRecord */
    GArray *checks;  /* BlobCheck */
} VerifyCommand;

static void blob_check_clear(void *data)
{
    BlobCheck *check = data;
    g_clear_error(&check->error);
    g_clear_pointer(&check->lost_versions, g_array_unref);
}

static void record_failure(const CommandOperation *command, BlobCheck *check)
{
    char path[PATH_MAX];
    blob_get_path(command->blobs, check->digest, path);
    if (check->error->code != ENOENT) {
        PRINT_ERROR(command, nullptr, "%s: %s", path, check->error->message);
        return;
    }
    g_autoptr(GArray) records = index_list_blob_versions(command->index, check->digest);
    /* It may have been evicted, or stored again, since the check. */
    if (!records || access(path, F_OK) == 0 ||
        (records->len > 0 && !g_array_index(records, VersionRecord, 0).version.is_stored))
        return;
    index_mark_blob_missing(command->index, check->digest);
    graph_invalidate_versions(runtime_get_graph(command->runtime), records);
    if (records->len == 0 && check->was_on_disk)
        PRINT_ERROR(command, nullptr, "%s", check->error->message);
    check->lost_versions = g_steal_pointer(&records);
}

static void report_loss(const CommandOperation *command, RecoverabilityCache *cache,
                        const BlobCheck *check)
{
    for (guint i = 0; check->lost_versions && i < check->lost_versions->len; i++) {
        const VersionRecord *record = &g_array_index(check->lost_versions, VersionRecord, i);
        const bool is_earlier = record->superseded_time && !(record->version.flags & VERSION_COPY);
        const char *reason = describe_recoverability(
            get_recoverability(cache, runtime_get_resolver(command->runtime), record));
        PRINT_ERROR(command, record->path, "%s is %s; %s%s",
                    is_earlier ? "an earlier version" : "the stored version",
                    check->was_on_disk ? "damaged, and has been set aside" : "missing",
                    reason       ? "it cannot be made again, as "
                    : is_earlier ? "it was out of date"
                                 : "it will be made again when needed",
                    reason ? reason : "");
    }
}

static void report_results(void *data)
{
    const GArray *checks = ((VerifyCommand *)data)->checks;
    /* All losses are recorded first, since recoverability depends on the other blobs. */
    for (guint i = 0; i < checks->len; i++)
        if (g_array_index(checks, BlobCheck, i).error)
            record_failure(data, &g_array_index(checks, BlobCheck, i));
    g_autoptr(RecoverabilityCache) cache = command_create_cache(data);
    for (guint i = 0; i < checks->len; i++)
        report_loss(data, cache, &g_array_index(checks, BlobCheck, i));
    PRINT_INFO(data, nullptr, "checked %u stored file%s", checks->len,
               get_plural_suffix(checks->len));
    command_end(data, nullptr);
}

static void rehash_blob(void *data, size_t index)
{
    const VerifyCommand *verify = data;
    BlobCheck *check = &g_array_index(verify->checks, BlobCheck, index);
    blob_verify(verify->command.blobs, check->digest, &check->error);
}

static void rehash_all(void *verify)
{
    operation_offload(verify, ((VerifyCommand *)verify)->checks->len, rehash_blob, report_results);
}

static void add_disk_blob(Digest digest, uint64_t, void *checks)
{
    g_array_append_vals(checks, &(BlobCheck){digest, .was_on_disk = true}, 1);
}

static void add_missing_blob(void *digest, void *, void *checks)
{
    g_array_append_vals(checks, &(BlobCheck){.digest = *(Digest *)digest}, 1);
}

/* Lists the blobs on disk, and those that only the index knows. */
static void list_checks(void *data, size_t)
{
    const VerifyCommand *verify = data;
    blob_foreach(verify->command.blobs, add_disk_blob, verify->checks);
    g_autoptr(GHashTable) missing = g_hash_table_new(digest_key_hash, digest_key_equal);
    for (guint i = 0; i < verify->indexed->len; i++)
        g_hash_table_add(missing, &g_array_index(verify->indexed, BlobRecord, i).digest);
    for (guint i = 0; i < verify->checks->len; i++)
        g_hash_table_remove(missing, &g_array_index(verify->checks, BlobCheck, i).digest);
    g_hash_table_foreach(missing, add_missing_blob, verify->checks);
}

static void list_indexed(void *data)
{
    const VerifyCommand *verify = data;
    if (index_list_next_blobs(verify->command.index, verify->indexed, BLOBS_PER_STEP))
        operation_yield(data, list_indexed);
    else
        operation_offload(data, 1, list_checks, rehash_all);
}

static void invalidate_file(SourceFile *file, void *graph)
{
    graph_invalidate(graph, node_from_file(file));
}

static void start_verify(void *data)
{
    CommandOperation *command = data;
    Graph *graph = runtime_get_graph(command->runtime);
    if (!index_verify(command->index)) {
        PRINT_ERROR(command, nullptr, "the index was damaged, and starts anew; see %s/salvage",
                    store_get_directory(command->store));
        tree_for_each_file(graph->tree, invalidate_file, graph);
    }
    list_indexed(command);
}

static void clear_verify(void *verify)
{
    g_array_unref(((VerifyCommand *)verify)->indexed);
    g_array_unref(((VerifyCommand *)verify)->checks);
}

void command_start_verify(CommandQueue *queue, const CommandObserver *observer)
{
    static const CommandType TYPE = {start_verify, clear_verify};
    VerifyCommand *verify = g_new0(VerifyCommand, 1);
    verify->indexed = g_array_new(false, false, sizeof(BlobRecord));
    verify->checks = g_array_new(false, false, sizeof(BlobCheck));
    g_array_set_clear_func(verify->checks, blob_check_clear);
    command_enqueue(queue, &verify->command, &TYPE, nullptr, observer);
}
