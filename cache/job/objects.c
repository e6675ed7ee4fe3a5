/* Prepares the output paths of a job, stores the outputs and releases the paths. */
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/base/intent_log.h"
#include "cache/job/private.h"
#include "cache/job/safe_replace.h"

#include <errno.h>
#include <unistd.h>

static bool clear_real_path(const JobContext *context, const JobObject *object, bool is_directory,
                            GError **error)
{
    const char *path = object->path;
    if (!is_directory && g_file_test(path, G_FILE_TEST_IS_DIR))
        return fail_with_code(error, EISDIR,
                              "cannot make %s: a directory is in its place; an object that is a "
                              "directory needs a trailing slash",
                              path);
    return clear_destination(context->store, path, object->previous_digests, object->evicted_digest,
                             error) &&
           (make_parent_directories(path) ||
            fail_with_errno(error, "cannot make the directory of %s", path)) &&
           intent_log_begin(context->intent_log, path, error);
}

static const char *prepare_staged_path(Job *job, const char *object_path)
{
    JobWorkspace *workspace = job->workspace;
    g_autofree char *name = confine_path(object_path);
    char *path = g_strconcat(workspace->output_directory, "/", name, nullptr);
    g_ptr_array_add(workspace->staged_paths, path);
    if (workspace->output_subdirectory)
        return make_parent_directories(path) ||
                       fail_with_errno(&job->error, "cannot make the directory of %s", path)
                   ? path
                   : nullptr;
    g_autofree char *subdirectory = path_get_directory(name);
    if (!output_pool_acquire(workspace->context->output_pool, workspace->output_directory,
                             subdirectory, &job->error))
        return nullptr;
    workspace->output_subdirectory = g_steal_pointer(&subdirectory);
    return path;
}

static const char *prepare_path(Job *job, size_t index)
{
    JobWorkspace *workspace = job->workspace;
    const JobObject *object = &job->objects[index];
    const char *path = object->path;
    workspace->is_temporary[index] = real_paths_begin_write(job, path);
    if (workspace->is_in_place)
        return backup_create(job, index) &&
                       clear_real_path(workspace->context, object,
                                       job_object_is_directory(job, index), &job->error)
                   ? path
                   : nullptr;
    return prepare_staged_path(job, path);
}

bool objects_prepare_paths(Job *job)
{
    JobWorkspace *workspace = job->workspace;
    for (size_t i = 0; i < job->rule->object_count; i++) {
        workspace->objects[i] = (PathArgument){prepare_path(job, i), i};
        if (!workspace->objects[i].path)
            return false;
        workspace->prepared_count++;
    }
    job->run.invocation.objects = workspace->objects;
    job->run.invocation.object_count = workspace->prepared_count;
    return true;
}

/* A relative link is resolved from the object's real directory, or else the working directory. */
static int open_output(const Job *job, size_t index)
{
    const char *path = job->workspace->objects[index].path;
    int fd = open_regular_file(path);
    g_autofree char *target = fd < 0 && errno == ENOENT ? g_file_read_link(path, nullptr) : nullptr;
    if (!target || g_path_is_absolute(target))
        return fd;
    g_autofree char *object_directory = g_path_get_dirname(job->objects[index].path);
    g_autofree char *base_directory = g_canonicalize_filename(object_directory, nullptr);
    g_autofree char *real_target = g_canonicalize_filename(target, base_directory);
    if (!job->objects[index].is_under_mount)
        fd = open_regular_file(real_target);
    const char *directory = job->rule->directory;
    g_autofree char *command_target =
        g_build_filename(*directory ? directory : ".", target, nullptr);
    return fd >= 0 ? fd : open_regular_file(command_target);
}

bool objects_check_outputs(Job *job, bool *has_links)
{
    for (size_t i = 0; i < job->rule->object_count; i++) {
        const char *object = job->objects[i].path;
        struct stat status;
        if (lstat(job->workspace->objects[i].path, &status) != 0)
            return fail_with_code(&job->error, EIO, "the command did not write %s", object);
        if (job_object_is_directory(job, i)) {
            if (!S_ISDIR(status.st_mode))
                return fail_with_code(&job->error, EIO,
                                      "the command left %s/ as %s, not a directory", object,
                                      S_ISLNK(status.st_mode) ? "a link" : "a file");
            /* It may contain links. */
            job->workspace->is_link[i] = *has_links = true;
            continue;
        }
        scoped_fd const int target = S_ISLNK(status.st_mode) ? open_output(job, i) : -1;
        if (!S_ISREG(status.st_mode) && target < 0)
            return fail_with_code(&job->error, EIO, "the command left %s as %s", object,
                                  S_ISDIR(status.st_mode)
                                      ? "a directory; for that, give the object a trailing slash"
                                  : S_ISLNK(status.st_mode) ? "a link to no readable, regular file"
                                                            : "a special file, not a regular one");
        job->workspace->is_link[i] = S_ISLNK(status.st_mode) || status.st_nlink > 1;
        *has_links |= job->workspace->is_link[i];
    }
    return true;
}

static bool store_output(Job *job, size_t index)
{
    const JobWorkspace *workspace = job->workspace;
    JobObject *object = &job->objects[index];
    /* A possible only copy must stay at its path until the index refers to the blob. */
    if (!workspace->is_link[index] && !workspace->is_in_place && !workspace->needs_salvage)
        return blob_publish(workspace->context->blobs, workspace->objects[index].path,
                            &object->blob, &job->error);
    scoped_fd const int fd = open_output(job, index);
    return fd < 0 ? fail_with_errno(&job->error, "cannot read %s", object->path)
                  : blob_import(workspace->context->blobs, fd, &object->blob, &job->error);
}

bool objects_store_outputs(Job *job, bool is_link)
{
    JobWorkspace *workspace = job->workspace;
    for (size_t i = 0; i < job->rule->object_count; i++) {
        if (workspace->is_link[i] != is_link)
            continue;
        const bool is_directory = job_object_is_directory(job, i);
        if (!(is_directory ? directory_object_store : store_output)(job, i))
            return false;
        if (!is_directory)
            job_pin_blob(job, job->objects[i].blob.digest);
    }
    return true;
}

bool objects_write_to_real_paths(Job *job)
{
    for (size_t i = 0; i < job->rule->object_count; i++) {
        const JobObject *object = &job->objects[i];
        if (!object->is_under_mount &&
            !replace_with_artifact(job->workspace->context->store, &object->blob, object->path,
                                   object->previous_digests, true, &job->error))
            return false;
    }
    check_crash_point("consumed-written");
    return true;
}

static void clear_in_place(const Job *job, const char *path, bool has_result)
{
    const JobContext *context = job->workspace->context;
    g_autoptr(GError) error = nullptr;
    /* A blob with the same content is no backup, because no version will refer to it. */
    if (!has_result && job->workspace->needs_salvage)
        (void)salvage_real_path(context->store, path, &error);
    else if (!has_result)
        (void)discard_file(context->store, path, &error);
    if (error)
        g_message("%s", error->message);
    else
        intent_log_end(context->intent_log, path);
}

void objects_release_paths(Job *job, bool has_result)
{
    JobWorkspace *workspace = job->workspace;
    for (size_t i = 0; i < workspace->prepared_count && workspace->is_in_place; i++) {
        if (has_result && workspace->is_temporary[i] && !workspace->needs_salvage) {
            unlink(job->objects[i].path);
            byproducts_remove_sidecars(&job->objects[i]);
        }
        if (!has_result && workspace->has_temporary_paths && !workspace->needs_salvage)
            unlink(job->objects[i].path);
        clear_in_place(job, job->objects[i].path, has_result);
    }
    for (size_t i = 0; i < job->rule->object_count; i++)
        backup_release(job, i, has_result);
    if (workspace->output_subdirectory)
        output_pool_release(workspace->context->output_pool, workspace->output_directory,
                            workspace->output_subdirectory,
                            workspace->needs_salvage && !has_result);
    g_clear_pointer(&workspace->output_subdirectory, g_free);
    workspace->prepared_count = 0;
}
