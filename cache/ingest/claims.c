#include "cache/ingest/claims.h"

#include "cache/base/collections.h"
#include "cache/base/file_io.h"
#include "cache/base/file_snapshot.h"
#include "cache/ingest/claim_rename.h"
#include "cache/ingest/dependents.h"

#include <errno.h>
#include <fcntl.h>

/* No task reports a claim whose job was lost to a crash, a new graph or a removed parent. */
static constexpr Time REVIEW_INTERVAL = SECOND;

struct Claims {
    Runtime *runtime;
    Store *store;
    SourceAliases *aliases;
    const JobTable *jobs;
    GHashTable *to_review;          /* paths whose claims may no longer be needed */
    GHashTable *pin_counts;         /* see counter_add */
    GHashTable *warned_directories; /* in which a rename has failed */
    Timer review_timer;
};

static void invalidate_source(const Claims *claims, const char *path)
{
    Graph *graph = runtime_get_graph(claims->runtime);
    if (graph) {
        tree_invalidate_file(graph->tree, &graph_get_node(graph, path)->file);
        runtime_wake(claims->runtime);
    }
}

static void request_review(Claims *claims, const char *path)
{
    if (source_aliases_lookup(claims->aliases, path)) {
        g_hash_table_add(claims->to_review, g_strdup(path));
        runtime_wake(claims->runtime);
    }
}

static void warn_once(Claims *claims, const char *path, const char *message)
{
    if (g_hash_table_add(claims->warned_directories, g_path_get_dirname(path)))
        g_warning("%s", message);
}

static void add_claim(const Claims *claims, const char *path, const char *claimed_path)
{
    source_aliases_add(claims->aliases, path, claimed_path);
    invalidate_source(claims, path);
}

static void release_claimed_path(const Claims *claims, const char *path, const char *claimed_path)
{
    remove_claim_record(claims->store, path, claimed_path);
    source_aliases_release(claims->aliases, claimed_path);
}

static void remove_claim(const Claims *claims, const char *path)
{
    release_claimed_path(claims, path, source_aliases_lookup(claims->aliases, path));
    source_aliases_remove(claims->aliases, path);
    invalidate_source(claims, path);
}

/* For a source whose `path` another file has taken. */
static bool salvage_source(Claims *claims, const char *path, const char *claimed_path)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *moved = store_salvage_path(claims->store, claimed_path, path, &error);
    if (moved)
        g_warning("another file has taken the name %s, so the earlier one is now %s", path, moved);
    else
        warn_once(claims, path, error->message);
    return moved;
}

static void resume_claim(const char *path, const char *claimed_path, void *data)
{
    Claims *claims = data;
    if (!source_aliases_lookup(claims->aliases, path))
        add_claim(claims, path, claimed_path);
    else if (salvage_source(claims, path, claimed_path))
        release_claimed_path(claims, path, claimed_path);
}

static void on_review_timer(void *data)
{
    Claims *claims = data;
    if (runtime_is_stopping(claims->runtime))
        return;
    runtime_enter(claims->runtime);
    g_auto(GStrv) paths = source_aliases_list_paths(claims->aliases);
    for (char **path = paths; *path; path++)
        request_review(claims, *path);
    runtime_leave(claims->runtime);
}

/* Returns whether the command of another rule refers to `path` literally. */
static bool is_needed_by_name(const RuleSet *rules, const char *path)
{
    Binding binding;
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        for (size_t j = 0; !rule->options.claim && j < rule->parent_count; j++)
            if (!rule->parents[j].has_placeholder &&
                pattern_match(rule->parents[j].pattern, path, &binding))
                return true;
    }
    return false;
}

static UploadState get_upload_state(const Claims *claims, const char *location)
{
    const Graph *graph = runtime_get_graph(claims->runtime);
    return graph ? tree_get_upload_state(graph->tree, location) : (UploadState){};
}

static void import_upload_state(const Claims *claims, const char *location, UploadState state)
{
    const Graph *graph = runtime_get_graph(claims->runtime);
    if (graph)
        tree_import_upload_state(graph->tree, location, &state);
}

static char *rename_source(const Claims *claims, const char *path, const char *style,
                           GError **error)
{
    const UploadState upload = get_upload_state(claims, path);
    char *claimed_path = rename_to_claimed_path(claims->store, path, style, claims->aliases, error);
    if (claimed_path)
        import_upload_state(claims, claimed_path, upload);
    return claimed_path;
}

/* A rename changes the stamp. Recording the new one avoids hashing a large file again. */
static void preserve_digest(const Claims *claims, const char *path, const FileSnapshot *before,
                            const char *new_location)
{
    Graph *graph = runtime_get_graph(claims->runtime);
    const Node *source = graph ? graph_find_node(graph, path) : nullptr;
    const SourceFile *file = source ? &source->file : nullptr;
    FileSnapshot after;
    if (file && file->stat_valid && file->hashed && !file->is_racy && !file->has_writer &&
        file->stamp == before->stamp && file_snapshot_take(new_location, &after) &&
        after.content_stamp == before->content_stamp)
        index_set_source_digest(graph->index, path, after.stamp, file->digest);
}

static void claim_source(Claims *claims, const char *path, const char *style)
{
    FileSnapshot before;
    if (source_aliases_lookup(claims->aliases, path) ||
        job_table_is_input_in_use(claims->jobs, path) ||
        is_needed_by_name(runtime_get_rules(claims->runtime), path) ||
        !file_snapshot_take(path, &before))
        return;
    g_autoptr(GError) error = nullptr;
    g_autofree char *claimed_path = rename_source(claims, path, style, &error);
    if (!claimed_path) {
        g_prefix_error(&error, "going on without a claim: ");
        if (error->code != ENOENT)
            warn_once(claims, path, error->message);
        return;
    }
    preserve_digest(claims, path, &before, claimed_path);
    add_claim(claims, path, claimed_path);
}

static void on_task_queued(Node *node, void *data)
{
    Claims *claims = data;
    const Rule *rule = node_get_rule(runtime_get_graph(claims->runtime), node);
    char path[PATH_MAX];
    FOR_EACH_PARENT (edge, node)
        if (node_is_plain_source(edge->node) &&
            parent_is_own_input(rule, &rule->parents[edge->entry]))
            claim_source(claims, node_get_path(edge->node, path), rule->options.claim);
}

static void on_task_ended(Node *node, const BuildError *, Priority, void *data)
{
    Claims *claims = data;
    char path[PATH_MAX];
    if (!source_aliases_is_empty(claims->aliases))
        FOR_EACH_DEPENDENCY (edge, node)
            request_review(claims, node_get_path(edge->node, path));
}

/* Returns false if another file has taken `path`. */
static bool restore_name(Claims *claims, const char *path)
{
    const char *claimed_path = source_aliases_lookup(claims->aliases, path);
    FileSnapshot before = {};
    file_snapshot_take(claimed_path, &before);
    const UploadState upload = get_upload_state(claims, claimed_path);
    if (rename_no_replace(AT_FDCWD, claimed_path, AT_FDCWD, path) || errno == ENOENT) {
        preserve_digest(claims, path, &before, path);
        import_upload_state(claims, path, upload);
        remove_claim(claims, path);
    } else if (errno == EEXIST) {
        return false;
    } else {
        g_autofree char *message = g_strdup_printf("cannot rename %s back to %s: %s", claimed_path,
                                                   path, g_strerror(errno));
        warn_once(claims, path, message);
    }
    return true;
}

/* Returns whether an eager child has yet to run, as when a limit is closed. */
static bool has_pending_child(const Runtime *runtime, const Node *source)
{
    for (uint32_t i = 0; i < source->child_count; i++) {
        const Node *child = resolve_node(runtime_get_resolver(runtime), node_get_child(source, i));
        if (node_is_buildable(child) &&
            node_get_rule(runtime_get_graph(runtime), child)->options.eager && !child->has_error &&
            !source->file.unreadable &&
            (child->freshness == FRESHNESS_UNKNOWN ||
             (child->freshness == FRESHNESS_STALE && !child->has_failed)))
            return true;
    }
    return false;
}

static void review_claim(void *path, void *, void *data)
{
    Claims *claims = data;
    const char *claimed_path = source_aliases_lookup(claims->aliases, path);
    const Node *source = graph_get_node(runtime_get_graph(claims->runtime), path);
    if (!claimed_path || g_hash_table_contains(claims->pin_counts, path) ||
        node_has_child_build_task(source) || job_table_is_input_in_use(claims->jobs, path) ||
        restore_name(claims, path))
        return;
    if (!has_pending_child(claims->runtime, source) && salvage_source(claims, path, claimed_path))
        remove_claim(claims, path);
}

static void review_claims(void *data)
{
    Claims *claims = data;
    Runtime *runtime = claims->runtime;
    if (g_hash_table_size(claims->to_review) > 0) {
        g_autoptr(GHashTable) paths = claims->to_review;
        claims->to_review = string_set_new();
        g_hash_table_foreach(paths, review_claim, claims);
    }
    if (!source_aliases_is_empty(claims->aliases) && runtime_get_options(runtime)->resident &&
        runtime_is_started(runtime))
        timer_set_earliest(runtime_get_loop(runtime), &claims->review_timer,
                           runtime_get_time(runtime) + REVIEW_INTERVAL);
}

void claims_pin(Claims *claims, const char *path)
{
    counter_add(claims->pin_counts, path, 1);
}

void claims_unpin(Claims *claims, const char *path)
{
    counter_add(claims->pin_counts, path, -1);
    request_review(claims, path);
}

char *claims_withdraw(Claims *claims, const char *path, GError **error)
{
    if (job_table_is_input_in_use(claims->jobs, path)) {
        fail_with_code(error, EAGAIN, "a command is reading it");
        return nullptr;
    }
    char *claimed_path = g_strdup(source_aliases_lookup(claims->aliases, path));
    if (!claimed_path)
        claimed_path = rename_source(claims, path, nullptr, error);
    if (claimed_path) {
        source_aliases_reserve(claims->aliases, claimed_path);
        source_aliases_remove(claims->aliases, path);
        invalidate_source(claims, path);
    }
    return claimed_path;
}

void claims_end_withdrawal(Claims *claims, const char *path, const char *claimed_path)
{
    struct stat status;
    if (lstat(claimed_path, &status) != 0 && errno == ENOENT) {
        release_claimed_path(claims, path, claimed_path);
        return;
    }
    resume_claim(path, claimed_path, claims);
    request_review(claims, path);
}

Claims *claims_new(Runtime *runtime)
{
    Claims *claims = g_new(Claims, 1);
    *claims = (Claims){runtime,
                       runtime_get_store(runtime),
                       runtime_get_aliases(runtime),
                       runtime_get_jobs(runtime),
                       .to_review = string_set_new(),
                       .pin_counts = string_set_new(),
                       .warned_directories = string_set_new(),
                       .review_timer = {.callback = on_review_timer, .data = claims}};
    runtime_add_observer(runtime, &(RuntimeObserver){.task_queued = on_task_queued,
                                                     .task_ended = on_task_ended,
                                                     .after_schedule = review_claims,
                                                     .data = claims});
    /* Of two claims on one path, the earlier was withdrawn, so its results are durable. */
    recover_claim_records(claims->store, resume_claim, claims);
    return claims;
}

void claims_free(Claims *claims)
{
    g_auto(GStrv) paths = source_aliases_list_paths(claims->aliases);
    for (char **path = paths; *path; path++)
        restore_name(claims, *path);
    timer_cancel(&claims->review_timer);
    g_hash_table_unref(claims->to_review);
    g_hash_table_unref(claims->pin_counts);
    g_hash_table_unref(claims->warned_directories);
    g_free(claims);
}
