/* Stores a job's directory objects, and provides its parents that are directory objects. */
#include "cache/base/file_io.h"
#include "cache/job/private.h"
#include "cache/job/safe_replace.h"
#include "cache/store/directory.h"
#include "rules/pattern/path.h"

bool job_object_is_directory(const Job *job, size_t index)
{
    return index < job->rule->object_count && pattern_is_directory(job->rule->objects[index]);
}

static bool prepare_file(const char *path, void *job, GError **)
{
    return byproducts_remove_staged_paths(job, path);
}

bool directory_object_store(Job *job, size_t index)
{
    const JobWorkspace *workspace = job->workspace;
    JobObject *object = &job->objects[index];
    /* A possible only copy must stay at its path until the index refers to the blobs. */
    const DirectoryImport import = {workspace->context->blobs,
                                    !workspace->is_in_place && !workspace->needs_salvage,
                                    workspace->is_in_place ? nullptr : prepare_file, job};
    object->entries = directory_import(workspace->objects[index].path, &import, &job->error);
    if (!object->entries) {
        g_prefix_error(&job->error, "%s/: ", object->path);
        return false;
    }
    FOR_EACH_ENTRY (entry, object->entries)
        job_pin_blob(job, entry->blob.digest);
    return true;
}

const char *directory_parent_prepare(Job *job, const JobParent *parent)
{
    JobWorkspace *workspace = job->workspace;
    const JobContext *context = workspace->context;
    if (parent_needs_real_path(job, parent)) {
        path_lock_begin_write(context->path_locks, parent->path);
        const bool is_written = replace_with_artifact(context->store, &parent->blob, parent->path,
                                                      parent->previous_digests, false, &job->error);
        path_lock_end_write(context->path_locks, parent->path);
        return is_written ? parent->path : nullptr;
    }
    if (parent->is_unlisted)
        return parent->path;
    g_autofree char *relative_path = confine_path(parent->path);
    char *path = g_build_filename(workspace->input_directory, relative_path, nullptr);
    g_ptr_array_add(workspace->staged_paths, path);
    workspace->has_staged_directory = true;
    /* Two entries of the rule may match the same parent. */
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return path;
    g_autoptr(GArray) entries = artifact_list_entries(context->blobs, &parent->blob, &job->error);
    return entries && directory_copy(context->blobs, entries, path, &job->error) ? path : nullptr;
}

bool directory_parent_is_intact(const Job *job, const JobParent *parent)
{
    g_autoptr(GArray) entries =
        artifact_list_entries(job->workspace->context->blobs, &parent->blob, nullptr);
    return entries && directory_has_members(parent->path, entries);
}

void directory_objects_filter_inputs(Job *job)
{
    g_autoptr(GPtrArray) directories = g_ptr_array_new();
    for (size_t i = 0; job->workspace->is_in_place && i < job->rule->object_count; i++)
        if (job_object_is_directory(job, i))
            g_ptr_array_add(directories, (char *)job->objects[i].path);
    for (size_t i = 0; job->workspace->is_in_place && i < job->parent_count; i++)
        if (job->parents[i].blob.is_directory)
            g_ptr_array_add(directories, (char *)job->parents[i].path);
    for (guint i = job->trace.inputs->len; directories->len > 0 && i-- > 0;) {
        const char *path = g_array_index(job->trace.inputs, DiscoveredInput, i).path;
        bool is_inside = false;
        for (guint j = 0; j < directories->len && !is_inside; j++)
            is_inside = path_strip_directory(path, directories->pdata[j]);
        if (is_inside)
            g_array_remove_index(job->trace.inputs, i);
    }
}
