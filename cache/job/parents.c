/* Provides a job's parents at the paths that its command reads, and detects changes to them. */
#include "cache/base/atomic_file.h"
#include "cache/base/collections.h"
#include "cache/base/compression.h"
#include "cache/base/file_io.h"
#include "cache/job/private.h"
#include "cache/job/safe_replace.h"
#include "cache/store/index_query.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

GArray *job_parent_list_digests(Index *index, const JobParent *parent, const JobParent *previous)
{
    if (parent->owner && previous && previous->owner == parent->owner && previous->previous_digests)
        return g_array_ref(previous->previous_digests);
    return index_list_digests(index, parent->owner ? parent->owner : parent->path);
}

static bool may_grow(const Job *job, const JobParent *parent)
{
    return job->rule->options.growing && !(parent->flags & INPUT_SCRIPT);
}

bool parent_needs_real_path(const Job *job, const JobParent *parent)
{
    const bool is_url = strstr(parent->path, "://");
    return job->workspace->is_in_place && !is_url && !(parent->flags & INPUT_OPENED) &&
           (parent->kind == INPUT_KIND_BLOB || parent->kind == INPUT_KIND_COMPRESSED);
}

static bool snapshot_source(const Job *job, const JobParent *parent, FileSnapshot *snapshot)
{
    return file_snapshot_take(parent->location, snapshot) &&
           (snapshot->stamp == parent->stamp || may_grow(job, parent) ||
            file_has_digest(parent->location, parent->blob.digest));
}

/* Here and below, ENOENT means that the parent differs from its description in the job. */
static bool decompress_to_fd(const Job *job, const JobParent *parent, int output_fd, GError **error)
{
    struct stat status;
    scoped_fd const int input_fd = open_regular_file(parent->location);
    if (input_fd < 0)
        return fail_with_errno(error, "cannot read %s", parent->location);
    if (fstat(input_fd, &status) == 0)
        fchmod(output_fd, status.st_mode & ACCESSPERMS);
    Digest digest;
    if (!decompress_file(compression_from_path(parent->location), input_fd, output_fd, &digest,
                         error)) {
        g_prefix_error(error, "%s: ", parent->location);
        return false;
    }
    return may_grow(job, parent) || digest_equal(digest, parent->blob.digest) ||
           fail_with_code(error, ENOENT, "%s has changed", parent->location);
}

/* The decompressed file is not removed: it becomes the source, and other jobs may read it. */
static bool decompress_to_real_path(const Job *job, const JobParent *parent, GError **error)
{
    if (access(parent->path, F_OK) == 0)
        return file_has_digest(parent->path, parent->blob.digest) ||
               fail_with_code(error, ENOENT, "%s has changed", parent->path);
    g_autofree char *directory = g_path_get_dirname(parent->path);
    g_auto(AtomicFile) file =
        atomic_file_open(directory, ATOMIC_FILE_DURABLE | ATOMIC_FILE_NO_REPLACE);
    if (file.fd >= 0 && !decompress_to_fd(job, parent, file.fd, error))
        return false;
    /* EEXIST: a concurrent job has decompressed it too. */
    return (file.fd >= 0 && atomic_file_commit(&file, parent->path)) ||
           (errno == EEXIST && file_has_digest(parent->path, parent->blob.digest)) ||
           fail_with_errno(error, "cannot write %s", parent->path);
}

static bool copy_to_real_path(Job *job, const JobParent *parent, FileSnapshot *snapshot)
{
    const JobContext *context = job->workspace->context;
    path_lock_begin_write(context->path_locks, parent->path);
    const bool has_succeeded =
        parent->kind == INPUT_KIND_COMPRESSED
            ? decompress_to_real_path(job, parent, &job->error)
            : replace_with_blob(context->store, &parent->blob, parent->path,
                                parent->previous_digests, false, &job->error);
    if (has_succeeded)
        file_snapshot_take(parent->path, snapshot);
    path_lock_end_write(context->path_locks, parent->path);
    return has_succeeded;
}

typedef struct {
    Digest digest;
    char path[];
} StagedInput;

/* Returns false if `input` must be copied instead; nothing is at its path then. */
static bool link_input(const JobWorkspace *workspace, const char *relative_path,
                       const StagedInput *input, bool may_link)
{
    const StagedInput *cached_input =
        workspace->cached_inputs ? g_hash_table_lookup(workspace->cached_inputs, relative_path)
                                 : nullptr;
    if (cached_input) {
        const bool is_reusable = may_link && digest_equal(cached_input->digest, input->digest) &&
                                 blob_link_is_intact(input->path, input->digest);
        g_hash_table_remove(workspace->cached_inputs, relative_path);
        if (is_reusable)
            return true;
        unlink(input->path);
    }
    return may_link && blob_link(workspace->context->blobs, input->digest, input->path);
}

/* Cuts off what has been appended. The copy is compared with the digest afterwards. */
static bool copy_source(Job *job, const JobParent *parent, const char *path)
{
    scoped_fd const int fd = create_file(path);
    return (fd >= 0 && copy_file_to_fd(parent->location, fd) &&
            ftruncate(fd, (off_t)parent->blob.size) == 0) ||
           fail_with_errno(&job->error, "cannot copy %s to %s", parent->location, path);
}

static bool copy_input(Job *job, const JobParent *parent, const char *path)
{
    if (parent->needs_copy)
        return copy_source(job, parent, path);
    if (parent->kind != INPUT_KIND_COMPRESSED)
        return blob_copy(job->workspace->context->blobs, &parent->blob, path, &job->error);
    scoped_fd const int fd = create_file(path);
    return fd < 0 ? fail_with_write_error(&job->error, path)
                  : decompress_to_fd(job, parent, fd, &job->error) &&
                        (flush_file(fd) || fail_with_write_error(&job->error, path));
}

static const char *stage_input(Job *job, const JobParent *parent)
{
    JobWorkspace *workspace = job->workspace;
    g_autofree char *relative_path = confine_path(parent->path);
    g_autofree char *directory = g_path_get_dirname(relative_path);
    if (!workspace->subdirectory) {
        workspace->subdirectory = g_strdup(directory);
        workspace->staged_inputs = string_map_new(g_free);
        workspace->cached_inputs = input_cache_take_tree(workspace->context->input_cache,
                                                         workspace->input_directory, directory);
        workspace->is_cacheable = true;
    }
    /* Two entries of the rule may match the same parent. */
    StagedInput *input = g_hash_table_lookup(workspace->staged_inputs, relative_path);
    if (input)
        return input->path;
    input =
        g_malloc(sizeof *input + strlen(workspace->input_directory) + strlen(relative_path) + 2);
    input->digest = parent->blob.digest;
    g_stpcpy(g_stpcpy(g_stpcpy(input->path, workspace->input_directory), "/"), relative_path);
    const bool is_linked = link_input(workspace, relative_path, input,
                                      workspace->is_read_only && parent->kind == INPUT_KIND_BLOB);
    workspace->is_cacheable &= is_linked && g_str_equal(directory, workspace->subdirectory);
    g_hash_table_insert(workspace->staged_inputs, g_steal_pointer(&relative_path), input);
    return is_linked || copy_input(job, parent, input->path) ? input->path : nullptr;
}

static void remove_unused_inputs(JobWorkspace *workspace)
{
    g_autoptr(GHashTable) cached_inputs = g_steal_pointer(&workspace->cached_inputs);
    g_autoptr(GList) names = cached_inputs ? g_hash_table_get_keys(cached_inputs) : nullptr;
    for (const GList *name = names; name; name = name->next) {
        g_autofree char *path = g_strconcat(workspace->input_directory, "/", name->data, nullptr);
        unlink(path);
    }
}

/* Returns the path that is passed to the command, or nullptr. */
static const char *prepare_path(Job *job, const JobParent *parent, FileSnapshot *snapshot)
{
    if (parent->blob.is_directory)
        return directory_parent_prepare(job, parent);
    /* A manifest that could be read has been replaced by its entries. */
    if (parent->blob.kind == ARTIFACT_MANIFEST) {
        if (artifact_verify(job->workspace->context->blobs, &parent->blob, &job->error))
            fail_with_code(&job->error, EIO, "cannot read the manifest of %s", parent->path);
        return nullptr;
    }
    if (parent->kind == INPUT_KIND_DIRECTORY)
        return parent->location;
    if (parent->needs_copy) {
        const char *path = stage_input(job, parent);
        return path && file_snapshot_take(path, snapshot) &&
                       file_has_digest(path, parent->blob.digest)
                   ? path
                   : nullptr;
    }
    if (parent->kind == INPUT_KIND_FILE)
        return snapshot_source(job, parent, snapshot) ? parent->location : nullptr;
    if (parent_needs_real_path(job, parent))
        return copy_to_real_path(job, parent, snapshot) ? parent->path : nullptr;
    /* Without a placeholder, even a staged command reads a source by its name. */
    if (parent->kind == INPUT_KIND_COMPRESSED && !(parent->flags & INPUT_OPENED) &&
        !job->rule->parents[parent->entry_index].has_placeholder)
        return decompress_to_real_path(job, parent, &job->error) ? parent->path : nullptr;
    return parent->is_unlisted && !parent->owner ? parent->path : stage_input(job, parent);
}

bool parents_prepare_paths(Job *job)
{
    JobWorkspace *workspace = job->workspace;
    size_t listed_count = 0;
    for (size_t i = 0; i < job->parent_count && !workspace->is_cancelled; i++) {
        JobParent *parent = &job->parents[i];
        parent->needs_copy &= !workspace->is_in_place;
        const char *path = prepare_path(job, parent, &workspace->snapshots[i]);
        if (job->error && job->error->code != ENOENT)
            break;
        g_clear_error(&job->error);
        parent->has_changed = !path;
        if (parent->kind == INPUT_KIND_COMPRESSED)
            file_snapshot_take(parent->location, &workspace->snapshots[i]);
        parent->mtime = parent->kind == INPUT_KIND_BLOB ? 0 : workspace->snapshots[i].mtime;
        if (!parent->is_unlisted)
            workspace->parents[listed_count++] = (PathArgument){path, parent->entry_index};
    }
    remove_unused_inputs(workspace);
    job->run.invocation.parents = workspace->parents;
    job->run.invocation.parent_count = listed_count;
    return !job->error && !workspace->is_cancelled && !parents_have_changed(job);
}

static void check_source(Job *job, JobParent *parent, const FileSnapshot *snapshot)
{
    const bool is_growing = may_grow(job, parent);
    const FileChange change =
        detect_file_change(snapshot, parent->location, is_growing ? nullptr : &parent->blob.digest);
    const bool may_be_consumed = change >= FILE_TRUNCATED && !job->workspace->is_read_only &&
                                 !(parent->flags & INPUT_SCRIPT);
    job->workspace->needs_salvage |= may_be_consumed;
    /* A growing source, such as a log, is recreated soon after it is moved. */
    parent->was_consumed = may_be_consumed && (change == FILE_DELETED || is_growing);
    parent->has_changed = change != FILE_UNCHANGED && !parent->was_consumed && !is_growing;
    job->has_consumed_source |= parent->was_consumed;
    job->input_grew |= is_growing && (change != FILE_UNCHANGED ||
                                      (snapshot->stamp != parent->stamp &&
                                       !file_has_digest(parent->location, parent->blob.digest)));
}

/* A command that fails on a copy, or removes it, may need the source itself or the files beside it.
 */
static void check_source_copy(const Job *job, JobParent *parent, const FileSnapshot *snapshot)
{
    g_autofree char *relative_path = confine_path(parent->path);
    const StagedInput *input = g_hash_table_lookup(job->workspace->staged_inputs, relative_path);
    const FileChange change = detect_file_change(snapshot, input->path, &parent->blob.digest);
    parent->was_edited = change == FILE_MODIFIED || change == FILE_REPLACED;
    parent->has_changed =
        !parent->was_edited && (change != FILE_UNCHANGED || job->run.status == RUN_FAILED);
}

bool parents_check_edits(Job *job)
{
    for (size_t i = 0; i < job->parent_count; i++) {
        if (!job->parents[i].was_edited)
            continue;
        job->is_permanent = true;
        return fail_with_code(&job->error, EIO,
                              "the command modifies its own source %s; make it work on a copy",
                              job->parents[i].path);
    }
    return true;
}

void parents_check_sources(Job *job)
{
    for (size_t i = 0; i < job->parent_count; i++) {
        if (job->parents[i].needs_copy)
            check_source_copy(job, &job->parents[i], &job->workspace->snapshots[i]);
        else if (job->parents[i].kind == INPUT_KIND_FILE)
            check_source(job, &job->parents[i], &job->workspace->snapshots[i]);
    }
}

bool parents_have_changed(const Job *job)
{
    for (size_t i = 0; i < job->parent_count; i++)
        if (job->parents[i].has_changed)
            return true;
    return false;
}

bool parents_check_copies(Job *job)
{
    const JobContext *context = job->workspace->context;
    bool is_intact = true;
    for (size_t i = 0; i < job->parent_count; i++) {
        const JobParent *parent = &job->parents[i];
        if (parent->kind != INPUT_KIND_BLOB || !parent_needs_real_path(job, parent) ||
            (parent->blob.is_directory
                 ? directory_parent_is_intact(job, parent)
                 : detect_file_change(&job->workspace->snapshots[i], parent->path,
                                      &parent->blob.digest) == FILE_UNCHANGED))
            continue;
        if (path_lock_was_shared(context->path_locks, parent->path)) {
            is_intact = false;
            continue;
        }
        path_locks_add_input_mutator(context->path_locks, job->rule->command_hash);
        /* A modified copy must not become a stand-in for the object. */
        if (!parent->blob.is_directory && !file_has_digest(parent->path, parent->blob.digest))
            (void)discard_file(context->store, parent->path, nullptr);
    }
    return is_intact;
}

void parents_release_paths(Job *job, bool has_result)
{
    JobWorkspace *workspace = job->workspace;
    g_autoptr(GError) error = nullptr;
    const bool keeps_links = has_result && workspace->is_cacheable;
    /* The command may have appended a source to a staged input, and then deleted the source. */
    if (!has_result && workspace->needs_salvage &&
        !discard_tree(workspace->context->store, workspace->input_directory, &error))
        g_message("%s", error->message);
    else if (workspace->has_staged_directory)
        remove_tree(AT_FDCWD, workspace->input_directory);
    else if (workspace->subdirectory)
        input_cache_put_tree(workspace->context->input_cache, workspace->input_directory,
                             workspace->subdirectory,
                             keeps_links ? g_steal_pointer(&workspace->staged_inputs) : nullptr);
    g_clear_pointer(&workspace->subdirectory, g_free);
    g_clear_pointer(&workspace->staged_inputs, g_hash_table_unref);
}
