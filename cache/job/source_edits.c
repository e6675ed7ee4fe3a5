/* Tells a command's own edits to its sources from the changes of other processes. */
#include "cache/job/private.h"

static GHashTable *collect_edited_paths(const GString *trace)
{
    GHashTable *paths = g_hash_table_new(g_str_hash, g_str_equal);
    TraceRecord record;
    for (size_t offset = 0; trace_read_record(trace, &offset, &record);)
        if (record.kind == RECORD_EDIT)
            g_hash_table_add(paths, (char *)record.resolved_path);
    return paths;
}

static bool is_edited(const Job *job, const JobParent *parent, GHashTable *edited_paths)
{
    const PathScope *scope = &job->workspace->trace_request.scope;
    g_autofree char *path = g_canonicalize_filename(parent->location, scope->project);
    char resolved[PATH_MAX];
    return classify_path(scope, path, true, resolved) == PATH_ORDINARY &&
           g_hash_table_contains(edited_paths, resolved);
}

void source_edits_find(Job *job, const GString *trace)
{
    g_autoptr(GHashTable) edited_paths = collect_edited_paths(trace);
    for (size_t i = 0; i < job->parent_count && g_hash_table_size(edited_paths) > 0; i++) {
        JobParent *parent = &job->parents[i];
        if (!parent->has_changed || parent->kind != INPUT_KIND_FILE || parent->needs_copy ||
            !is_edited(job, parent, edited_paths))
            continue;
        /* `touch`, or an edit that finds nothing to do, leaves the result valid. */
        FileSnapshot snapshot;
        if (file_snapshot_take(parent->location, &snapshot) &&
            file_has_digest(parent->location, parent->blob.digest)) {
            job->workspace->snapshots[i] = snapshot;
            parent->has_changed = false;
            continue;
        }
        parent->was_edited = job->has_edited_source = true;
        /* As an input of the failure, it ends that at its next change. */
        const DiscoveredInput input = {g_strdup(parent->location), OBSERVED_CTIME,
                                       .state = get_file_state(parent->location)};
        g_array_append_val(job->trace.inputs, input);
    }
}
