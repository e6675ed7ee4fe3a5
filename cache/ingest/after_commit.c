#include "cache/ingest/after_commit.h"

#include "cache/base/collections.h"
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/base/file_snapshot.h"
#include "cache/base/filesystem.h"
#include "cache/ingest/claim_rename.h"
#include "cache/ingest/dependents.h"
#include "cache/job/safe_replace.h"
#include "cache/runtime/operation.h"
#include "cache/store/index_query.h"

#include <errno.h>
#include <unistd.h>

#define CHANGED "it has changed"

/* Sources that share a result must all be removed, even across a crash, or the result would be
 * rebuilt from the rest. Each has a RemovalIntent from when its results are durable. */
static const char INTENT_TOPIC[] = "spent";

/* Stored as is. */
typedef struct {
    Digest digest;
    Stamp content_stamp; /* unaffected by a rename */
} RemovalIntent;

struct DurableResult {
    char *path;
    Artifact blob;
    GArray *known_digests; /* nullptr unless it is to be written at its real path */
    unsigned source_count;
    GError *error;
};

typedef struct {
    char *path, *location;
    Digest digest;
    Stamp stamp; /* at which the file had `digest`, or STAMP_NONE */
    const RuleOptions *options;
    GPtrArray *results;
    FileSnapshot snapshot;
    bool has_intent;
    char *claimed_path;
    GError *error; /* the first */
} SourceRemoval;

struct AfterTransaction {
    Operation operation;
    Claims *claims;
    Store *store;
    RuleSet *rules;
    GPtrArray *results, *sources;
    AfterObserver observer;
};

static void durable_result_free(void *data)
{
    DurableResult *result = data;
    g_clear_error(&result->error);
    g_clear_pointer(&result->known_digests, g_array_unref);
    g_free(result->path);
    g_free(result);
}

static void source_removal_free(void *data)
{
    SourceRemoval *source = data;
    g_clear_error(&source->error);
    g_ptr_array_unref(source->results);
    g_free(source->claimed_path);
    g_free(source->location);
    g_free(source->path);
    g_free(source);
}

/* `error` applies to each source that has none of its own. */
static void end_transaction(void *data, const GError *error)
{
    g_autofree AfterTransaction *transaction = data;
    const AfterObserver *observer = &transaction->observer;
    operation_finish(&transaction->operation, false);
    for (guint i = 0; i < transaction->sources->len; i++) {
        SourceRemoval *source = transaction->sources->pdata[i];
        if (error && !source->error)
            fail_with_code(&source->error, EIO, "%s", error->message);
        if (source->claimed_path)
            claims_end_withdrawal(transaction->claims, source->path, source->claimed_path);
        if (source->has_intent)
            index_set_metadata(store_get_index(transaction->store), INTENT_TOPIC, source->path,
                               nullptr, 0);
        observer->source_done(source->path, source->digest, source->error, observer->data);
    }
    for (guint i = 0; i < transaction->results->len; i++)
        blob_unpin(store_get_blobs(transaction->store),
                   ((DurableResult *)transaction->results->pdata[i])->blob.digest);
    g_ptr_array_unref(transaction->sources);
    g_ptr_array_unref(transaction->results);
    ruleset_unref(transaction->rules);
    observer->done(observer->data);
}

AfterTransaction *after_transaction_new(Runtime *runtime, Claims *claims)
{
    static const OperationType TYPE = {.abort = end_transaction};
    AfterTransaction *transaction = g_new(AfterTransaction, 1);
    *transaction =
        (AfterTransaction){.claims = claims,
                           .store = runtime_get_store(runtime),
                           .rules = ruleset_ref(runtime_get_rules(runtime)),
                           .results = g_ptr_array_new_with_free_func(durable_result_free),
                           .sources = g_ptr_array_new_with_free_func(source_removal_free)};
    operation_init(&transaction->operation, runtime, &TYPE);
    return transaction;
}

DurableResult *after_transaction_add_result(AfterTransaction *transaction, const char *path,
                                            const Version *version, bool to_real_path)
{
    Index *index = store_get_index(transaction->store);
    DurableResult *result = g_new(DurableResult, 1);
    *result =
        (DurableResult){g_strdup(path), version->blob,
                        .known_digests = to_real_path ? index_list_digests(index, path) : nullptr};
    g_ptr_array_add(transaction->results, result);
    blob_pin(store_get_blobs(transaction->store), version->blob.digest);
    index_mark_consumed(index, path, version);
    return result;
}

void after_transaction_add_source(AfterTransaction *transaction, const Node *source,
                                  const RuleOptions *options, GPtrArray *results)
{
    const SourceFile *file = &source->file;
    char path[PATH_MAX];
    char location[PATH_MAX];
    tree_get_disk_path(runtime_get_graph(transaction->operation.runtime)->tree, file, location);
    const SourceRemoval removal = {.path = g_strdup(node_get_path(source, path)),
                                   .location = g_strdup(location),
                                   .digest = file->digest,
                                   .stamp = file->is_racy ? STAMP_NONE : file->stamp,
                                   .options = options,
                                   .results = results};
    g_ptr_array_add(transaction->sources, g_memdup2(&removal, sizeof removal));
    for (guint i = 0; i < results->len; i++)
        ((DurableResult *)results->pdata[i])->source_count++;
}

static char *get_destination_stem(const char *path, const RuleOptions *options)
{
    g_autofree char *name = g_path_get_basename(path);
    return options->after == AFTER_MOVE ? g_build_filename(options->after_argument, name, nullptr)
                                        : g_strdup(path);
}

static const char *get_destination_suffix(const RuleOptions *options)
{
    return options->after == AFTER_RENAME ? options->after_argument : "";
}

char *get_after_destination(const char *path, const RuleOptions *options)
{
    if (options->after == AFTER_DELETE)
        return nullptr;
    g_autofree char *stem = get_destination_stem(path, options);
    return g_strconcat(stem, get_destination_suffix(options), nullptr);
}

static bool is_on_store_filesystem(const Store *store, const char *path)
{
    struct stat store_status;
    struct stat status;
    return stat(store_get_directory(store), &store_status) == 0 && stat(path, &status) == 0 &&
           store_status.st_dev == status.st_dev;
}

/* The store's sync covers its own filesystem only. */
static bool write_result(Store *store, DurableResult *result)
{
    if (!result->known_digests)
        return artifact_verify(store_get_blobs(store), &result->blob, &result->error);
    return replace_with_artifact(store, &result->blob, result->path, result->known_digests, false,
                                 &result->error) &&
           (is_on_store_filesystem(store, result->path) ||
            replace_with_artifact(store, &result->blob, result->path, result->known_digests, true,
                                  &result->error));
}

static void take_snapshot(SourceRemoval *source)
{
    for (guint i = 0; i < source->results->len && !source->error; i++) {
        const DurableResult *result = source->results->pdata[i];
        if (result->error)
            fail_with_code(&source->error, EIO, "%s is not safe: %s", result->path,
                           result->error->message);
    }
    if (!source->error && !(file_snapshot_take(source->location, &source->snapshot) &&
                            (source->snapshot.stamp == source->stamp ||
                             file_has_digest(source->location, source->digest))))
        fail_with_code(&source->error, EAGAIN, CHANGED);
}

static void write_results(void *data, size_t)
{
    const AfterTransaction *transaction = data;
    for (guint i = 0; i < transaction->results->len; i++)
        write_result(transaction->store, transaction->results->pdata[i]);
    check_crash_point("after-written");
    for (guint i = 0; i < transaction->sources->len; i++)
        take_snapshot(transaction->sources->pdata[i]);
}

static bool is_source_unchanged(const SourceRemoval *source)
{
    scoped_fd const int fd = open_regular_file(source->claimed_path);
    const Digest *digest = source->snapshot.is_racy ? &source->digest : nullptr;
    return fd >= 0 && detect_file_writers(fd) != WRITERS_PRESENT &&
           detect_file_change(&source->snapshot, source->claimed_path, digest) == FILE_UNCHANGED;
}

static bool remove_source(SourceRemoval *source)
{
    if (!is_source_unchanged(source))
        return fail_with_code(&source->error, EAGAIN, CHANGED);
    if (source->options->after == AFTER_DELETE)
        return unlink(source->claimed_path) == 0 ||
               fail_with_errno(&source->error, "cannot delete it");
    g_autofree char *stem = get_destination_stem(source->path, source->options);
    return move_to_free_name(source->claimed_path, stem, get_destination_suffix(source->options),
                             &source->error);
}

static void remove_sources(void *data, size_t)
{
    const AfterTransaction *transaction = data;
    for (guint i = 0; i < transaction->sources->len; i++) {
        SourceRemoval *source = transaction->sources->pdata[i];
        if (source->claimed_path && remove_source(source))
            check_crash_point("after-disposed");
    }
}

static void on_removed(void *transaction)
{
    end_transaction(transaction, nullptr);
}

/* All in one step, so that nothing is built from a subset of the sources. */
static void withdraw_sources(void *data)
{
    AfterTransaction *transaction = data;
    for (guint i = 0; i < transaction->sources->len; i++) {
        SourceRemoval *source = transaction->sources->pdata[i];
        FileSnapshot snapshot;
        if (source->error)
            continue;
        if (transaction->rules != runtime_get_rules(transaction->operation.runtime))
            fail_with_code(&source->error, EAGAIN, "the rules have changed");
        else if (!file_snapshot_take(source->location, &snapshot) ||
                 snapshot.stamp != source->snapshot.stamp)
            fail_with_code(&source->error, EAGAIN, CHANGED);
        else
            source->claimed_path =
                claims_withdraw(transaction->claims, source->path, &source->error);
    }
    operation_offload(&transaction->operation, 1, remove_sources, on_removed);
}

static void record_intents(void *data)
{
    AfterTransaction *transaction = data;
    check_crash_point("after-synced");
    bool has_intents = false;
    for (guint i = 0; i < transaction->sources->len; i++) {
        SourceRemoval *source = transaction->sources->pdata[i];
        for (guint j = 0; j < source->results->len && !source->error; j++)
            source->has_intent |= ((DurableResult *)source->results->pdata[j])->source_count > 1;
        const RemovalIntent intent = {source->digest, source->snapshot.content_stamp};
        if (source->has_intent)
            index_set_metadata(store_get_index(transaction->store), INTENT_TOPIC, source->path,
                               &intent, sizeof intent);
        has_intents |= source->has_intent;
    }
    if (has_intents)
        operation_sync(&transaction->operation, withdraw_sources);
    else
        withdraw_sources(transaction);
}

static void on_written(void *transaction)
{
    operation_sync(transaction, record_intents);
}

void after_transaction_commit(AfterTransaction *transaction, const AfterObserver *observer)
{
    transaction->observer = *observer;
    operation_offload(&transaction->operation, 1, write_results, on_written);
}

static void load_intent(const char *path, const void *value, size_t size, void *intents)
{
    if (size == sizeof(RemovalIntent))
        g_hash_table_insert(intents, g_strdup(path), g_memdup2(value, size));
}

static void recover_intent(const Runtime *runtime, Claims *claims, char *path,
                           const RemovalIntent *intent)
{
    const Rule *rule = find_consuming_rule(runtime_get_rules(runtime), path);
    const char *claimed_path = source_aliases_lookup(runtime_get_aliases(runtime), path);
    SourceRemoval source = {.path = path, .digest = intent->digest};
    if (!rule || !file_snapshot_take(claimed_path ? claimed_path : path, &source.snapshot) ||
        source.snapshot.content_stamp != intent->content_stamp)
        return;
    source.options = &rule->options;
    source.snapshot.is_racy = true; /* forces a comparison of the content */
    source.claimed_path = claims_withdraw(claims, path, &source.error);
    if (source.claimed_path) {
        remove_source(&source);
        claims_end_withdrawal(claims, path, source.claimed_path);
    }
    if (source.error)
        g_warning("%s stays: %s", path, source.error->message);
    g_clear_error(&source.error);
    g_free(source.claimed_path);
}

void after_transaction_recover(Runtime *runtime, Claims *claims)
{
    Index *index = store_get_index(runtime_get_store(runtime));
    g_autoptr(GHashTable) intents = string_map_new(g_free);
    index_foreach_metadata(index, INTENT_TOPIC, "", load_intent, intents);
    g_autoptr(GList) paths = g_hash_table_get_keys(intents);
    for (const GList *path = paths; path; path = path->next) {
        recover_intent(runtime, claims, path->data, g_hash_table_lookup(intents, path->data));
        index_set_metadata(index, INTENT_TOPIC, path->data, nullptr, 0);
    }
}
