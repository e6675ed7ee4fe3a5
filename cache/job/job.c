/* The phases of a job: prepare the paths, run the command, check the inputs, store the outputs. */
#include "cache/base/crash_point.h"
#include "cache/job/private.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A filesystem rejects writes some time before its last block is used. */
static constexpr size_t FULL_DISK_MARGIN = 4 * 1024 * 1024;

static void start_attempt(void *data);

static void release_outputs(Job *job, bool has_result)
{
    JobWorkspace *workspace = job->workspace;
    objects_release_paths(job, has_result);
    split_release_paths(
        job, has_result || (job->status == JOB_FAILED && job->split && job->split->has_results));
    if (workspace->held_locks)
        path_locks_release(workspace->context->path_locks, workspace->held_locks);
    g_clear_pointer(&workspace->held_locks, g_array_unref);
}

static void finish_job(Job *job, JobStatus status)
{
    job->status = status;
    if (status != JOB_FAILED)
        g_clear_error(&job->error);
    else
        job->error->code = job->error->code == ENOSPC || job->error->code == EDQUOT ? ENOSPC : EIO;
    job->is_permanent = job->is_permanent && status == JOB_FAILED && job->error->code != ENOSPC;
    if (status == JOB_SUCCEEDED && job->split)
        job->split->has_results = true;
    if (status == JOB_SUCCEEDED)
        parents_retain_sources(job);
    parents_release_paths(job, status == JOB_SUCCEEDED);
    if (status != JOB_SUCCEEDED || !job->workspace->needs_salvage)
        release_outputs(job, status == JOB_SUCCEEDED);
    check_crash_point("job-ended");
    loop_post(job->workspace->context->loop, job->on_done, job->data);
}

static bool is_disk_full(const Job *job)
{
    struct statvfs disk;
    if (statvfs(store_get_directory(job->workspace->context->store), &disk) != 0 ||
        disk.f_blocks == 0)
        return false;
    /* A command may ignore a failed write, so a full disk invalidates even a successful run. */
    if (job->run.status == RUN_SUCCEEDED)
        return disk.f_bavail == 0 && (disk.f_bfree == 0 || geteuid() != 0);
    return disk.f_bavail <= MIN(FULL_DISK_MARGIN / disk.f_frsize, disk.f_blocks / 16) ||
           (disk.f_files > 0 && disk.f_favail == 0);
}

static bool check_run_status(Job *job)
{
    const CommandRun *run = &job->run;
    const char *message = run->error_message;
    if (run->status != RUN_TIMED_OUT && is_disk_full(job))
        return fail_with_code(&job->error, ENOSPC, "the store's disk is full%s%s",
                              message ? ": " : "", message ? message : "");
    job->is_permanent = run->status == RUN_TIMED_OUT;
    return run->status == RUN_SUCCEEDED || fail_with_code(&job->error, EIO, "%s", message);
}

static bool store_split(Job *job)
{
    bool has_links = false;
    return split_store_outputs(job) && byproducts_find(job, &has_links) &&
           byproducts_store(job, true);
}

static JobStatus store_results(Job *job, bool has_links)
{
    if (!split_store_outputs(job) || !byproducts_find(job, &has_links))
        return JOB_FAILED;
    /* A link exposes the current content of its source, so recheck the sources after copying. */
    if (has_links || job->split) {
        if (!objects_store_outputs(job, true) || !byproducts_store(job, true))
            return JOB_FAILED;
        parents_check_sources(job);
        if (parents_have_changed(job))
            return JOB_OUTDATED;
    }
    return objects_store_outputs(job, false) && byproducts_store(job, false) &&
                   byproducts_store_manifests(job, true) &&
                   (!job->has_consumed_source || objects_write_to_real_paths(job))
               ? JOB_SUCCEEDED
               : JOB_FAILED;
}

static void reset_attempt(Job *job)
{
    parents_release_paths(job, false);
    release_outputs(job, false);
    g_clear_pointer(&job->run.error_message, g_free);
    g_clear_pointer(&job->run.log, g_bytes_unref);
}

static void restart_in_place(void *data)
{
    Job *job = data;
    real_paths_enable(job);
    loop_offload(job->workspace->context->loop, POOL_BLOCKING, start_attempt, nullptr, job);
}

/* The job has failed, because its own object is missing, but the others of its split are valid. */
static void store_partial_split(Job *job)
{
    g_autoptr(GError) own_error = g_steal_pointer(&job->error);
    if (!job->workspace->needs_salvage && store_split(job)) {
        parents_check_sources(job);
        job->split->has_results =
            !parents_have_changed(job) && byproducts_store_manifests(job, false);
    }
    g_clear_error(&job->error);
    job->error = g_steal_pointer(&own_error);
}

static void finish_successful_run(Job *job)
{
    bool has_links = false, needs_rerun = false;
    job->is_permanent = !objects_check_outputs(job, &has_links);
    if (job->is_permanent && job->split)
        store_partial_split(job);
    if (job->is_permanent || !real_paths_check_outputs(job, &needs_rerun)) {
        finish_job(job, JOB_FAILED);
    } else if (needs_rerun) {
        reset_attempt(job);
        loop_post(job->workspace->context->loop, restart_in_place, job);
    } else {
        finish_job(job, store_results(job, has_links));
    }
}

/* The copy at a parent's real path was modified while this job shared it with another. */
static void retry_exclusively(Job *job)
{
    if (job->workspace->needs_salvage) {
        fail_with_code(&job->error, EIO,
                       "another command altered a parent that this one was reading");
        finish_job(job, JOB_FAILED);
        return;
    }
    reset_attempt(job);
    job->workspace->is_exclusive = true;
    loop_offload(job->workspace->context->loop, POOL_BLOCKING, start_attempt, nullptr, job);
}

/* Returns whether the trace shows that another run may well give another outcome. */
static bool was_disturbed(const Job *job)
{
    const TraceReport *trace = &job->trace;
    return trace->conflict_path || (trace->changed_path && !job->rule->options.growing) ||
           (job->run.status == RUN_FAILED && (trace->is_obstructed || trace->has_waited));
}

/* For a command that cannot run again, because it has consumed a source. */
static bool check_scratch_paths(Job *job)
{
    return !job->trace.conflict_path ||
           fail_with_code(&job->error, EIO,
                          "another command used the scratch file %s at the same time",
                          job->trace.conflict_path);
}

static void finish_attempt(void *data)
{
    Job *job = data;
    check_crash_point("command-ended");
    parents_check_sources(job);
    const bool are_copies_intact = parents_check_copies(job);
    if (job->run.status == RUN_SUCCEEDED || job->run.status == RUN_FAILED ||
        job->run.status == RUN_TIMED_OUT)
        tracing_read_report(job);
    const bool is_disturbed = !split_check_outputs(job) || was_disturbed(job);
    if (job->run.status == RUN_CANCELLED)
        finish_job(job, JOB_CANCELLED);
    else if (!job->has_edited_source &&
             (parents_have_changed(job) || (is_disturbed && !job->workspace->needs_salvage)))
        finish_job(job, JOB_OUTDATED);
    else if (!job->has_edited_source && !are_copies_intact)
        retry_exclusively(job);
    else if (parents_check_edits(job) && check_scratch_paths(job) && check_run_status(job))
        finish_successful_run(job);
    else
        finish_job(job, JOB_FAILED);
}

/* The thread that started the run finishes the attempt, unless it has already returned. */
static void on_run_finished(void *data)
{
    Job *job = data;
    if (++job->workspace->event_count == 2)
        loop_offload(job->workspace->context->loop, POOL_BLOCKING, finish_attempt, nullptr, job);
}

static bool request_lock(Job *job, GArray *requests, PathLock lock, bool is_under_mount)
{
    g_array_append_val(requests, lock);
    job->is_permanent = is_under_mount;
    return !is_under_mount ||
           fail_with_code(
               &job->error, EIO,
               "the rule runs in place, but the real path of %s is under the mount: mount "
               "elsewhere, or name every object and parent in the command by a placeholder",
               lock.path);
}

static bool lock_real_paths(Job *job)
{
    JobWorkspace *workspace = job->workspace;
    PathLockTable *path_locks = workspace->context->path_locks;
    const bool is_exclusive =
        workspace->is_exclusive || path_locks_is_input_mutator(path_locks, job->rule->command_hash);
    g_autoptr(GArray) requests = g_array_new(false, false, sizeof(PathLock));
    g_autoptr(GHashTable) seen_paths = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < job_count_reserved(job); i++) {
        const JobObject *object = job_get_reserved(job, i);
        if (!request_lock(job, requests, (PathLock){.path = object->path, .is_exclusive = true},
                          object->is_under_mount))
            return false;
    }
    for (size_t i = 0; i < job->parent_count; i++) {
        const JobParent *parent = &job->parents[i];
        if (parent_needs_real_path(job, parent) &&
            g_hash_table_add(seen_paths, (char *)parent->path) &&
            !request_lock(job, requests,
                          (PathLock){parent->path, parent->blob.digest, is_exclusive},
                          parent->is_under_mount))
            return false;
    }
    if (path_locks_acquire(path_locks, requests, &workspace->is_cancelled))
        workspace->held_locks = g_steal_pointer(&requests);
    return workspace->held_locks;
}

static void start_attempt(void *data)
{
    Job *job = data;
    JobWorkspace *workspace = job->workspace;
    if (!workspace->is_in_place && real_paths_are_needed(job)) {
        loop_post(workspace->context->loop, restart_in_place, job);
        return;
    }
    workspace->is_read_only = is_read_only_command(job->rule);
    if (!store_check_writable(workspace->context->store, &job->error) ||
        (workspace->is_in_place && !lock_real_paths(job)) || !real_paths_prepare_parents(job) ||
        !objects_prepare_paths(job) || !split_prepare_paths(job)) {
        const JobStatus status = workspace->is_cancelled ? JOB_CANCELLED : JOB_OUTDATED;
        finish_job(job, job->error ? JOB_FAILED : status);
        return;
    }
    tracing_prepare(job);
    check_crash_point("job-prepared");
    workspace->event_count = 0;
    job->executor->start(job->executor, &job->run);
    if (++workspace->event_count == 2)
        finish_attempt(job);
}

void job_start(JobContext *context, Job *job)
{
    const Rule *rule = job->rule;
    /* The name is the same for every run, and independent of the project directory. */
    char name[DIGEST_TEXT_SIZE];
    const char *path = rule->object_count ? job->objects[0].path : nullptr;
    const Digest tag_digest = {job->key.high ^ rule->id, job->key.low};
    digest_format(path ? digest_bytes(path, strlen(path)) : tag_digest, name);
    JobWorkspace *workspace = job->workspace = g_new0(JobWorkspace, 1);
    workspace->context = context;
    workspace->is_in_place = !rule->is_staged || rule->options.in_place;
    workspace->scratch_directory = g_strconcat(context->scratch_directory, "/", name, nullptr);
    workspace->input_directory = g_strconcat(context->input_directory, "/", name, nullptr);
    workspace->output_directory = g_strconcat(context->output_directory, "/", name, nullptr);
    workspace->snapshots = g_new0(FileSnapshot, job->parent_count);
    workspace->parents = g_new(PathArgument, job->parent_count);
    workspace->objects = g_new(PathArgument, rule->object_count);
    workspace->staged_paths = g_ptr_array_new_with_free_func(g_free);
    workspace->is_link = g_new(bool, rule->object_count);
    workspace->backups = g_new0(Backup, rule->object_count);
    workspace->is_temporary = g_new(bool, rule->object_count);
    workspace->pinned_blobs = g_array_new(false, false, sizeof(Digest));
    job->error = nullptr;
    job->trace = (TraceReport){};
    job->is_permanent = job->has_consumed_source = job->has_edited_source = job->input_grew = false;
    for (size_t i = 0; i < job->parent_count; i++)
        job->parents[i].has_changed = job->parents[i].was_consumed = false;
    job->run = (CommandRun){.invocation = {.rule = rule, .binding = job->binding},
                            .scratch_directory = workspace->scratch_directory,
                            .on_finished = on_run_finished,
                            .data = job};
    loop_offload(context->loop, POOL_BLOCKING, start_attempt, nullptr, job);
}

void job_cancel(Job *job)
{
    if (!job->workspace)
        return;
    job->workspace->is_cancelled = true;
    path_locks_wake_waiters(job->workspace->context->path_locks);
    job->executor->cancel(job->executor, &job->run);
}

void job_clear(Job *job, bool is_recorded)
{
    JobWorkspace *workspace = job->workspace;
    check_crash_point("job-clear");
    release_outputs(job, is_recorded);
    tracing_clear(job);
    for (guint i = 0; i < workspace->pinned_blobs->len; i++)
        blob_unpin(workspace->context->blobs, g_array_index(workspace->pinned_blobs, Digest, i));
    g_array_unref(workspace->pinned_blobs);
    g_free(workspace->backups);
    g_free(workspace->is_temporary);
    g_free(workspace->is_link);
    for (size_t i = 0; i < job->rule->object_count; i++)
        g_clear_pointer(&job->objects[i].entries, g_array_unref);
    g_clear_pointer(&workspace->byproducts, g_array_unref);
    g_ptr_array_unref(workspace->staged_paths);
    g_free(workspace->output_directory);
    g_free(workspace->objects);
    g_free(workspace->parents);
    g_free(workspace->snapshots);
    g_free(workspace->input_directory);
    g_free(workspace->scratch_directory);
    g_clear_pointer(&job->workspace, g_free);
    g_clear_error(&job->error);
    g_clear_pointer(&job->run.error_message, g_free);
    g_clear_pointer(&job->run.log, g_bytes_unref);
}
