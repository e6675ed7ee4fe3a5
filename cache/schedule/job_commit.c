/* Records the outcome of a job in the index and the graph. */
#include "cache/freshness/action_key.h"
#include "cache/freshness/discovered.h"
#include "cache/freshness/version.h"
#include "cache/resolve/displaced.h"
#include "cache/resolve/retention.h"
#include "cache/schedule/private.h"
#include "cache/store/manifest_table.h"

/* The graph may have missed these changes, if the files are unwatched. */
static void invalidate_changed_parents(Graph *graph, const Job *job)
{
    for (const JobParent *parent = job->parents; parent < job->parents + job->parent_count;
         parent++) {
        if (!parent->has_changed && !parent->was_consumed)
            continue;
        Node *node = graph_get_node(graph, parent->owner ? parent->owner : parent->path);
        if (parent->kind == INPUT_KIND_BLOB)
            index_mark_blob_missing(graph->index, parent->blob.digest);
        node->is_volatile = parent->has_changed && !parent->was_edited;
        graph_unfreeze(graph, node);
        node->file.needs_rehash = true;
        tree_invalidate_file(graph->tree, &node->file);
        graph_invalidate(graph, node);
    }
}

static bool has_parent(const Job *job, const Node *node)
{
    char path[PATH_MAX];
    node_get_path(node, path);
    for (size_t i = 0; i < job->parent_count; i++)
        if (g_str_equal(job->parents[i].path, path))
            return true;
    return false;
}

/* One of several objects may belong to an earlier rule, or date from before a purge. */
static bool can_become_current(const Scheduler *scheduler, const ActiveJob *active, Node *node)
{
    Resolver *resolver = scheduler->options.resolver;
    if (active->job.has_consumed_source ||
        (active->job.rule->object_count == 1 && !active->job.split))
        return true;
    resolve_node(resolver, node);
    if (index_has_failed_read(scheduler->graph->index))
        return false;
    if (!node_is_buildable(node))
        return node->kind == NODE_IN_FLIGHT;
    FOR_EACH_PARENT (edge, node)
        if (edge->node->kind == NODE_RETAINED && !has_parent(&active->job, edge->node))
            return false;
    return node_get_rule(scheduler->graph, node)->pattern_hash == active->version.pattern_hash;
}

static bool may_retain_sources(const Rule *rule)
{
    for (size_t i = 0; i < rule->parent_count; i++)
        if (parent_can_retain(rule, &rule->parents[i]))
            return true;
    return false;
}

/* The mtimes tell a purge from a removal later on. */
static void record_mtimes(ActiveJob *active)
{
    const Job *job = &active->job;
    if (job->parent_count < 2)
        return;
    g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < job->parent_count; i++)
        if (job->parents[i].mtime != 0)
            g_hash_table_insert(by_path, (char *)job->parents[i].path, &job->parents[i].mtime);
    for (guint i = 0; i < active->inputs->len; i++) {
        VersionInput *input = &g_array_index(active->inputs, VersionInput, i);
        const Time *mtime =
            input->flags & INPUT_DATED ? g_hash_table_lookup(by_path, input->path) : nullptr;
        input->mtime = mtime ? *mtime : 0;
    }
}

static void commit_object(const Scheduler *scheduler, const ActiveJob *active,
                          const JobObject *object, Node *node, Digest key, JobStatus status)
{
    Graph *graph = scheduler->graph;
    const Job *job = &active->job;
    const Time now = loop_get_time(graph->loop);
    if (status == JOB_FAILED) {
        if (job->has_edited_source)
            key = get_provisional_failure_key(job->rule->command_hash);
        const Failure failure = {key,
                                 now,
                                 job->rule->options.timeout,
                                 job->error->code,
                                 job->is_permanent,
                                 job->input_grew};
        failure_table_add(scheduler->options.failures, object->path, &failure, job->error->message);
        record_failed_inputs(graph, object->path, job);
    }
    if (status == JOB_FAILED || status == JOB_SUCCEEDED)
        set_job_log(graph->index, object->path, job->run.log);
    if (status != JOB_SUCCEEDED)
        return;
    failure_table_remove(scheduler->options.failures, object->path);
    const bool becomes_current = !node->is_step && can_become_current(scheduler, active, node);
    node->is_forced = false;
    if (node->is_step)
        return;
    Version version = active->version;
    version.key = key;
    version.blob = object->blob;
    version.build_time = now;
    version.flags |= job->input_grew ? VERSION_INPUT_GREW : 0;
    if (job->has_consumed_source)
        version.flags |=
            VERSION_CONSUMED | (job->rule->options.growing ? 0 : VERSION_CONSUMED_BY_COMMAND);
    if (becomes_current)
        update_displaced_versions(graph, node);
    if (object->entries)
        index_add_manifest(graph->index, object->path, object->blob.digest, object->entries);
    version_commit(graph->index, object->path, &version, active->inputs, becomes_current);
    if (becomes_current && may_retain_sources(job->rule))
        set_retained_sources(graph, object->path, job);
    if (!node->is_listed)
        candidate_index_add(resolver_get_candidates(scheduler->options.resolver), node);
}

static void invalidate_object(Graph *graph, const Job *job, Node *node)
{
    if (job->has_consumed_source || !node_is_buildable(node) || node->has_removed_inputs ||
        job->rule->options.only_when_missing)
        graph_invalidate(graph, node);
    else
        graph_invalidate_freshness(graph, node);
}

static void commit_split_object(const Scheduler *scheduler, const ActiveJob *active,
                                const JobObject *object, JobStatus status)
{
    Node *node = graph_get_node(scheduler->graph, object->path);
    commit_object(scheduler, active, object, node,
                  compute_key_with_parents(node, active->job.rule, active->serialized_parents),
                  status);
    invalidate_object(scheduler->graph, &active->job, node);
}

/* A command that wrote several objects and then failed would fail for each of the others too. */
static void commit_split(const Scheduler *scheduler, const ActiveJob *active)
{
    const Job *job = &active->job;
    const JobSplit *split = job->split;
    const bool has_failed = job->status == JOB_FAILED && job->run.status != RUN_SUCCEEDED;
    record_split_outcome(scheduler->graph, active);
    for (guint i = 0; split->has_results && i < split->stored->len; i++)
        commit_split_object(scheduler, active, split->stored->pdata[i], JOB_SUCCEEDED);
    for (guint i = 0; i < split->reserved->len; i++) {
        const SplitObject *reserved = split->reserved->pdata[i];
        Node *node = graph_get_node(scheduler->graph, reserved->object.path);
        if (has_failed && split->has_written)
            commit_split_object(scheduler, active, &reserved->object, JOB_FAILED);
        else if (node->kind == NODE_IN_FLIGHT)
            graph_invalidate(scheduler->graph, node);
    }
}

void scheduler_commit_job(Scheduler *scheduler, ActiveJob *active)
{
    Graph *graph = scheduler->graph;
    const Job *job = &active->job;
    invalidate_changed_parents(graph, job);
    record_mtimes(active);
    if (job->status == JOB_SUCCEEDED || (job->split && job->split->has_results))
        record_traced_inputs(graph, active);
    else if (job->status == JOB_OUTDATED && job->trace.changed_path)
        g_message("%s: the result is dropped, because %s changed while the command used it",
                  active->path, job->trace.changed_path);
    if (job->rule->object_count == 0 && active->rules == graph->rules) {
        Node *step = graph_get_step(graph, job->rule);
        commit_object(scheduler, active, &(JobObject){.path = active->path}, step, job->key,
                      job->status);
        if (job->status == JOB_SUCCEEDED)
            graph_set_freshness(graph, step, FRESHNESS_FRESH);
    }
    for (size_t i = 0; i < job->rule->object_count; i++) {
        Node *node = graph_get_node(graph, job->objects[i].path);
        commit_object(scheduler, active, &job->objects[i], node, job->key, job->status);
        invalidate_object(graph, job, node);
    }
    if (job->split)
        commit_split(scheduler, active);
}
