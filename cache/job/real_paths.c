/* Moves a staged job to the real paths when its result depends on their names. The job then runs as
 * an in-place one does, and the files that it adds to the project are temporary. */
#include "cache/base/file_io.h"
#include "cache/job/path_leak.h"
#include "cache/job/private.h"
#include "cache/run/path_usage.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

static constexpr unsigned PATHS_PER_ENTRY = 2; /* see predict_path_usage */

static bool is_movable(const JobParent *parent)
{
    return parent->kind != INPUT_KIND_FILE && parent->kind != INPUT_KIND_DIRECTORY &&
           !parent->is_unlisted && !strstr(parent->path, "://");
}

static PathUsage predict_job_path_usage(const Job *job)
{
    const size_t entry_count = job->rule->parent_count;
    g_autofree unsigned *path_counts = g_new0(unsigned, entry_count);
    g_autofree PathArgument *parents = g_new(PathArgument, entry_count * PATHS_PER_ENTRY);
    size_t count = 0;
    for (size_t i = 0; i < job->parent_count; i++) {
        const JobParent *parent = &job->parents[i];
        if (parent->is_unlisted)
            continue;
        if (path_counts[parent->entry_index]++ < PATHS_PER_ENTRY)
            parents[count++] = (PathArgument){UNSTAGED_PATH, parent->entry_index};
        if (is_movable(parent))
            parents[count - 1].path = STAGED_PATH;
    }
    return predict_path_usage(job->rule, parents, count);
}

static bool can_create_file(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    return access(directory, W_OK) == 0 ||
           (errno == ENOENT && !g_str_equal(directory, path) && can_create_file(directory));
}

static bool can_use_real_paths(const Job *job)
{
    for (size_t i = 0; i < job->rule->object_count; i++)
        if (job->objects[i].is_under_mount || !can_create_file(job->objects[i].path))
            return false;
    for (size_t i = 0; i < job->parent_count; i++) {
        const JobParent *parent = &job->parents[i];
        if (is_movable(parent) && (parent->is_under_mount || !can_create_file(parent->path)))
            return false;
    }
    return true;
}

/* The file at this path exists if an output of the job's command has had a staged path. */
static char *get_record_path(const Job *job)
{
    return g_strdup_printf("%s/%016" PRIx64, job->workspace->context->real_path_records,
                           job->rule->command_hash);
}

bool real_paths_are_needed(const Job *job)
{
    const PathUsage usage = predict_job_path_usage(job);
    g_autofree char *record_path = get_record_path(job);
    return usage == PATH_USAGE_AMBIGUOUS ||
           ((usage == PATH_USAGE_PRINTED || access(record_path, F_OK) == 0) &&
            can_use_real_paths(job));
}

static bool has_movable_parent(const Job *job)
{
    for (size_t i = 0; i < job->parent_count; i++)
        if (is_movable(&job->parents[i]))
            return true;
    return false;
}

static PathLeak find_leak(const Job *job, size_t index)
{
    const JobWorkspace *workspace = job->workspace;
    /* Archivers drop the start of an absolute path, so the markers are only its last components. */
    g_autofree char *store_name =
        g_path_get_basename(store_get_directory(workspace->context->store));
    g_autofree char *output_marker = g_strconcat(store_name, "/work/out", nullptr);
    const char *input_marker = strrchr(workspace->input_directory, '/') + 1;
    const char *const markers[] = {output_marker, has_movable_parent(job) ? input_marker : nullptr,
                                   nullptr};
    return workspace->is_link[index] ? PATH_LEAK_NONE
                                     : path_leak_find(workspace->objects[index].path, markers);
}

static bool repair_output(Job *job, size_t index, PathLeak leak)
{
    const JobWorkspace *workspace = job->workspace;
    const char *path = workspace->objects[index].path;
    if (leak == PATH_LEAK_IN_TEXT)
        return path_leak_rewrite(path, workspace->input_directory, &job->error) &&
               path_leak_rewrite(path, workspace->output_directory, &job->error);
    if (leak != PATH_LEAK_IN_ARCHIVE)
        return true;
    if (workspace->needs_salvage) {
        g_message("%s holds paths in the store, because its command consumed a source and cannot "
                  "run again; later jobs will run in place",
                  job->objects[index].path);
        return true;
    }
    job->is_permanent = true;
    return fail_with_code(&job->error, EIO,
                          "%s would hold paths in the store, and the rule cannot run in place: its "
                          "real paths are under the mount or not writable",
                          job->objects[index].path);
}

bool real_paths_check_outputs(Job *job, bool *needs_rerun)
{
    for (size_t i = 0; i < job->rule->object_count && !job->workspace->is_in_place; i++) {
        const PathLeak leak = find_leak(job, i);
        if (leak == PATH_LEAK_NONE)
            continue;
        g_autofree char *record_path = get_record_path(job);
        /* Without the record, later jobs only repeat this detection. */
        [[maybe_unused]] scoped_fd const int record_fd = create_file(record_path);
        *needs_rerun = !job->workspace->needs_salvage && can_use_real_paths(job);
        if (*needs_rerun)
            return true;
        if (!repair_output(job, i, leak))
            return false;
    }
    return true;
}

void real_paths_enable(Job *job)
{
    JobWorkspace *workspace = job->workspace;
    workspace->is_in_place = workspace->has_temporary_paths = true;
    for (JobParent *parent = job->parents; parent < job->parents + job->parent_count; parent++)
        if (parent->kind == INPUT_KIND_BLOB && !parent->previous_digests)
            parent->previous_digests =
                job_parent_list_digests(store_get_index(workspace->context->store), parent,
                                        parent > job->parents ? parent - 1 : nullptr);
}

bool real_paths_begin_write(const Job *job, const char *path)
{
    struct stat status;
    if (!job->workspace->has_temporary_paths || lstat(path, &status) == 0)
        return false;
    for (char *directory = g_path_get_dirname(path);;) {
        g_autofree char *current = directory;
        if (lstat(current, &status) == 0 || errno != ENOENT || g_str_equal(current, "."))
            return true;
        path_locks_add_temporary_directory(job->workspace->context->path_locks, current);
        directory = g_path_get_dirname(current);
    }
}

bool real_paths_prepare_parents(Job *job)
{
    JobWorkspace *workspace = job->workspace;
    if (!workspace->has_temporary_paths)
        return parents_prepare_paths(job);
    if (!can_use_real_paths(job))
        return fail_with_code(
            &job->error, EIO,
            "the rule must run in place, because a word of its command equals "
            "the name of an object or parent, but its real paths are not writable");
    const size_t parent_count = job->parent_count;
    /* A decompressed source stays, because other jobs may start to read it as their parent. */
    g_autofree bool *is_temporary = g_new(bool, parent_count);
    for (size_t i = 0; i < parent_count; i++) {
        const JobParent *parent = &job->parents[i];
        is_temporary[i] = parent->kind == INPUT_KIND_BLOB && parent_needs_real_path(job, parent) &&
                          real_paths_begin_write(job, parent->path);
    }
    const bool is_prepared = parents_prepare_paths(job);
    for (size_t i = 0; i < parent_count; i++)
        if (is_temporary[i] && workspace->snapshots[i].stamp != STAMP_NONE)
            path_lock_set_temporary(workspace->context->path_locks, job->parents[i].path,
                                    &workspace->snapshots[i]);
    return is_prepared;
}
