/* Turns a node into a job, which refers to paths only. */
#include "cache/base/collections.h"
#include "cache/freshness/only_copy.h"
#include "cache/freshness/version.h"
#include "cache/resolve/members.h"
#include "cache/resolve/retention.h"
#include "cache/schedule/private.h"
#include "cache/store/index_query.h"
#include "cache/store/manifest_table.h"

static constexpr size_t STRING_BLOCK_SIZE = 512;

/* An object with a parameter may belong to a split without having been reserved. */
static ActiveJob *find_split_job(const GList *item, const Node *node, const Rule *rule)
{
    for (; item; item = item->next) {
        const Job *job = &((ActiveJob *)item->data)->job;
        if (job->split && job->split->pattern && job->rule->pattern_hash == rule->pattern_hash &&
            node_is_buildable(node) &&
            digest_equal(job->split->group, compute_split_group(node, rule)))
            return item->data;
    }
    return nullptr;
}

ActiveJob *find_conflicting_job(const Scheduler *scheduler, const Node *node)
{
    const JobTable *jobs = scheduler->options.jobs;
    const GList *item = job_table_get_active(jobs)->head;
    if (!item)
        return nullptr;
    const Rule *rule = node_get_rule(scheduler->graph, node);
    for (; node->is_step && item; item = item->next)
        if (((ActiveJob *)item->data)->job.rule == rule)
            return item->data;
    char path[PATH_MAX];
    ActiveJob *active = job_table_find(jobs, node_get_path(node, path));
    if (!active && rule->parameter_mask != 0)
        active = find_split_job(item, node, rule);
    if (active || rule->object_count < 2)
        return active;
    Action action;
    action_init(&action, node, rule);
    for (size_t i = 0; i < rule->object_count && action.object_index >= 0 && !active; i++)
        active = job_table_find(jobs, action_get_output(&action, i, path));
    return active;
}

static Blob get_stored_blob(const Graph *graph, const Node *node)
{
    Version version;
    if (node_get_fresh_version(graph, node, &version))
        return version.blob;
    return (Blob){.digest = node->file.digest, .mode = S_IRUSR | S_IWUSR};
}

static bool can_copy_parent(const Rule *rule, const JobParent *parent)
{
    return parent->kind == INPUT_KIND_FILE && !parent->is_unlisted && rule->is_staged &&
           rule->parents[parent->entry_index].has_placeholder && !rule->options.growing;
}

/* Sets the blob of the last parent, which is `node`, and appends its sidecars. */
static void expand_member(const Graph *graph, ActiveJob *active, GArray *parents, const Node *node)
{
    const Node *owner = member_get_owner(node);
    g_autoptr(GPtrArray) files = member_list_files(graph, node, owner, owner->file.digest);
    JobParent *member = &g_array_index(parents, JobParent, parents->len - 1);
    if (files->len > 0)
        member->blob = ((const ManifestEntry *)files->pdata[0])->blob;
    JobParent sidecar = *member;
    sidecar.is_unlisted = true;
    for (guint i = 1; i < files->len; i++) {
        const ManifestEntry *entry = files->pdata[i];
        g_autofree char *path = manifest_entry_get_path(entry, sidecar.owner);
        sidecar.path = sidecar.location = g_string_chunk_insert(active->strings, path);
        sidecar.blob = entry->blob;
        if (sidecar.previous_digests)
            g_array_ref(sidecar.previous_digests);
        g_array_append_val(parents, sidecar);
    }
}

static void add_parent(const Graph *graph, ActiveJob *active, GArray *parents, const Node *node,
                       JobParent parent)
{
    const SourceFile *file = &node->file;
    char path[PATH_MAX];
    parent.path = parent.location =
        g_string_chunk_insert(active->strings, node_get_path(node, path));
    parent.is_under_mount = tree_is_under_mount(graph->tree, path);
    if (node_is_local_file(node)) {
        tree_get_disk_path(graph->tree, file, path);
        parent.location = g_string_chunk_insert(active->strings, path);
        parent.kind = file->is_directory  ? INPUT_KIND_DIRECTORY
                      : file->compression ? INPUT_KIND_COMPRESSED
                                          : INPUT_KIND_FILE;
        parent.blob.digest = file->digest;
        /* A frozen source may have been statted again since it had that digest. */
        parent.stamp = file->is_racy || !file->hashed ? STAMP_NONE : file->stamp;
        parent.needs_copy = can_copy_parent(active->job.rule, &parent) &&
                            graph_get_frozen_size(graph, node, &parent.blob.size);
    } else {
        parent.kind = INPUT_KIND_BLOB;
        parent.blob = get_stored_blob(graph, node);
        if (node->kind == NODE_RETAINED)
            find_retained_source(graph->index, active->path,
                                 &(VersionInput){.path = parent.path, .digest = file->digest},
                                 &parent.blob);
        if (node->kind == NODE_MEMBER)
            parent.owner = g_string_chunk_insert_const(active->strings,
                                                       node_get_path(member_get_owner(node), path));
        if (!active->job.rule->is_staged)
            parent.previous_digests = job_parent_list_digests(
                graph->index, &parent,
                parents->len > 0 ? &g_array_index(parents, JobParent, parents->len - 1) : nullptr);
    }
    g_array_append_val(parents, parent);
    if (node->kind == NODE_MEMBER)
        expand_member(graph, active, parents, node);
    if (parent.kind != INPUT_KIND_DIRECTORY)
        return;
    FOR_EACH_PARENT (edge, node)
        add_parent(graph, active, parents, edge->node,
                   (JobParent){.entry_index = parent.entry_index, .is_unlisted = true});
}

/* Replaces the manifest of parent `index` with its object's blob, and appends its sidecars, except
 * at the `used_paths`. */
static void expand_manifest(const Graph *graph, ActiveJob *active, GArray *parents, guint index,
                            GHashTable *used_paths)
{
    const JobParent owner = g_array_index(parents, JobParent, index);
    g_autoptr(GArray) entries = index_list_entries(graph->index, &owner.blob);
    if (!entries)
        return;
    g_array_index(parents, JobParent, index).blob = manifest_entries_find(entries, nullptr)->blob;
    FOR_EACH_ENTRY (entry, entries) {
        g_autofree char *path = manifest_entry_get_path(entry, owner.path);
        if (entry->role != ENTRY_SIDECAR || !g_hash_table_add(used_paths, g_strdup(path)))
            continue;
        JobParent sidecar = owner;
        sidecar.path = sidecar.location = g_string_chunk_insert(active->strings, path);
        sidecar.blob = entry->blob;
        sidecar.is_unlisted = true;
        sidecar.owner = owner.path;
        sidecar.previous_digests =
            owner.previous_digests ? g_array_ref(owner.previous_digests) : nullptr;
        g_array_append_val(parents, sidecar);
    }
}

static void expand_manifests(const Graph *graph, ActiveJob *active, GArray *parents)
{
    g_autoptr(GHashTable) used_paths = nullptr;
    for (guint index = 0; index < parents->len; index++) {
        const Artifact *artifact = &g_array_index(parents, JobParent, index).blob;
        if (artifact->kind != ARTIFACT_MANIFEST || artifact->is_directory)
            continue;
        if (!used_paths) {
            used_paths = string_set_new();
            for (guint i = 0; i < parents->len; i++)
                g_hash_table_add(used_paths, g_strdup(g_array_index(parents, JobParent, i).path));
            for (size_t i = 0; i < active->job.rule->object_count; i++)
                g_hash_table_add(used_paths, g_strdup(active->job.objects[i].path));
        }
        expand_manifest(graph, active, parents, index, used_paths);
    }
}

static void add_parents(const Graph *graph, ActiveJob *active, const Node *node)
{
    GArray *parents = g_array_sized_new(false, false, sizeof(JobParent), active->inputs->len);
    const VersionInput *input = (const VersionInput *)active->inputs->data;
    FOR_EACH_PARENT (edge, node)
        add_parent(graph, active, parents, edge->node,
                   (JobParent){.entry_index = edge->entry,
                               .is_unlisted = active->job.rule->parents[edge->entry].is_unlisted,
                               .flags = (input++)->flags});
    expand_manifests(graph, active, parents);
    active->job.parent_count = parents->len;
    active->job.parents = (JobParent *)g_array_free(parents, false);
}

Digest get_expendable_digest(const SchedulerOptions *options, const char *path)
{
    VersionRecord record = {.path = path};
    if (!index_get_current_version(store_get_index(options->store), path, &record.version) ||
        record.version.is_stored || (record.version.flags & VERSION_ADOPTED))
        return (Digest){};
    g_autoptr(RecoverabilityCache) cache =
        recoverability_cache_new(options->store, options->remote);
    return get_recoverability(cache, options->resolver, &record) == RECOVERABLE
               ? index_get_object_digest(store_get_index(options->store), path,
                                         &record.version.blob)
               : (Digest){};
}

static bool has_source_parent(const Job *job, size_t entry)
{
    for (size_t i = 0; i < job->parent_count; i++)
        if (job->parents[i].entry_index == entry && !(job->parents[i].flags & INPUT_DERIVED))
            return true;
    return false;
}

/* Downloads are in the store already, so retaining them takes no copy. */
static void flag_retained_parents(const Scheduler *scheduler, Job *job, const Node *node,
                                  const Action *action)
{
    for (size_t entry = 0; entry < job->rule->parent_count; entry++) {
        if (!has_source_parent(job, entry) ||
            !should_retain_sources(scheduler->options.resolver, node, action,
                                   &job->rule->parents[entry]))
            continue;
        for (JobParent *parent = job->parents; parent < job->parents + job->parent_count;
             parent++) {
            if (parent->entry_index != entry || parent->is_unlisted ||
                parent->kind == INPUT_KIND_DIRECTORY || (parent->flags & INPUT_DERIVED))
                continue;
            const VersionInput source = {.path = parent->path, .digest = parent->blob.digest};
            parent->should_retain = true;
            parent->is_retained = find_retained_source(scheduler->graph->index, action->path,
                                                       &source, &parent->blob) ||
                                  (parent->kind == INPUT_KIND_BLOB && parent->blob.size > 0);
        }
    }
}

ActiveJob *create_job(const Scheduler *scheduler, const Node *node, Digest key)
{
    Graph *graph = scheduler->graph;
    const Rule *rule = node_get_rule(graph, node);
    Action action;
    action_init(&action, node, rule);
    ActiveJob *active = g_new0(ActiveJob, 1);
    active->rules = ruleset_ref(graph->rules);
    active->strings = g_string_chunk_new(STRING_BLOCK_SIZE);
    active->path = g_string_chunk_insert(active->strings, action.path);
    active->inputs = node_list_inputs(graph, node, active->strings);
    active->version = node_create_version(graph, node, key);
    active->version.flags = node->is_partial ? VERSION_PARTIAL : 0;
    Job *job = &active->job;
    *job = (Job){.rule = rule, .key = key, .binding = action.binding};
    for (unsigned i = 0; i < MAX_CAPTURES; i++)
        if (job->binding.capture[i].text)
            job->binding.capture[i].text =
                g_string_chunk_insert_len(active->strings, action.binding.capture[i].text,
                                          (gssize)action.binding.capture[i].length);
    job->objects = g_new0(JobObject, rule->object_count);
    for (size_t i = 0; i < rule->object_count; i++) {
        char path[PATH_MAX];
        JobObject *object = &job->objects[i];
        object->path = g_string_chunk_insert(active->strings, action_get_output(&action, i, path));
        object->is_under_mount = tree_is_under_mount(graph->tree, path);
        object->previous_digests = index_list_digests(graph->index, path);
        if (!rule->is_staged)
            object->evicted_digest = get_expendable_digest(&scheduler->options, path);
    }
    add_parents(graph, active, node);
    flag_retained_parents(scheduler, job, node, &action);
    plan_split(scheduler, active, node, &action);
    return active;
}
