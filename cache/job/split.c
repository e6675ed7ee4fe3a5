/* Prepares and collects the other objects that an in-place command may write. */
#include "cache/base/collections.h"
#include "cache/base/file_io.h"
#include "cache/base/intent_log.h"
#include "cache/job/private.h"
#include "cache/job/safe_replace.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static void split_object_free(void *data)
{
    SplitObject *split_object = data;
    g_free((char *)split_object->object.path);
    g_clear_pointer(&split_object->object.previous_digests, g_array_unref);
    g_clear_pointer(&split_object->object.entries, g_array_unref);
    g_free(split_object->backup_path);
    g_free(split_object);
}

JobSplit *job_split_new(void)
{
    JobSplit *split = g_new0(JobSplit, 1);
    split->reserved = g_ptr_array_new_with_free_func(split_object_free);
    split->discovered = g_ptr_array_new_with_free_func(split_object_free);
    split->stored = g_ptr_array_new();
    return split;
}

void job_split_free(JobSplit *split)
{
    g_ptr_array_unref(split->reserved);
    g_ptr_array_unref(split->discovered);
    g_ptr_array_unref(split->stored);
    g_clear_pointer(&split->pattern, pattern_free);
    g_free(split);
}

static SplitObject *add_object(GPtrArray *objects, const char *path)
{
    SplitObject *split_object = g_new0(SplitObject, 1);
    split_object->object.path = g_strdup(path);
    g_ptr_array_add(objects, split_object);
    return split_object;
}

SplitObject *job_split_reserve(JobSplit *split, const char *path)
{
    return add_object(split->reserved, path);
}

static Stamp get_stamp(const char *path)
{
    struct statx status;
    return stat_uncached(AT_FDCWD, path, &status) && S_ISREG(status.stx_mode)
               ? stamp_compute(&status)
               : STAMP_NONE;
}

/* The file is renamed, not deleted, because the command may not write its replacement. */
static bool move_to_backup(const JobContext *context, SplitObject *split_object, GError **error)
{
    const char *path = split_object->object.path;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    g_autofree char *backup_path =
        g_strdup_printf("%.*s.%s.derivefs-old", (int)(name - path), path, name);
    if (!intent_log_begin(context->intent_log, backup_path, error))
        return false;
    if (!rename_no_replace(AT_FDCWD, path, AT_FDCWD, backup_path)) {
        fail_with_errno(error, "cannot rename %s to %s", path, backup_path);
        intent_log_end(context->intent_log, backup_path);
        return false;
    }
    split_object->backup_path = g_steal_pointer(&backup_path);
    split_object->stamp = STAMP_NONE;
    return true;
}

bool split_prepare_paths(Job *job)
{
    const JobContext *context = job->workspace->context;
    JobSplit *split = job->split;
    while (split && split->prepared_count < split->reserved->len) {
        SplitObject *split_object = split->reserved->pdata[split->prepared_count];
        split_object->stamp = get_stamp(split_object->object.path);
        if (split_object->stamp != STAMP_NONE && split_object->needs_empty_path &&
            !move_to_backup(context, split_object, &job->error))
            return false;
        split->prepared_count++;
        if (split_object->stamp == STAMP_NONE &&
            !intent_log_begin(context->intent_log, split_object->object.path, &job->error))
            return false;
    }
    return true;
}

static bool was_written(const SplitObject *split_object)
{
    const Stamp stamp = get_stamp(split_object->object.path);
    return stamp != STAMP_NONE && stamp != split_object->stamp;
}

bool split_check_outputs(Job *job)
{
    JobSplit *split = job->split;
    bool has_overwritten = false;
    for (guint i = 0; split && i < split->prepared_count; i++) {
        const SplitObject *split_object = split->reserved->pdata[i];
        if (!was_written(split_object))
            continue;
        split->has_written = true;
        has_overwritten |= split_object->stamp != STAMP_NONE;
    }
    return !has_overwritten;
}

static bool has_date(const JobSplit *split, const char *path, const Date *date)
{
    Binding binding;
    return pattern_match(split->pattern, path, &binding) &&
           memcmp(&binding.date, date, sizeof *date) == 0;
}

/* Returns whether `path` differs from a known object only in the free captures. */
static bool is_split_path(const Job *job, const char *path)
{
    const JobSplit *split = job->split;
    Binding binding;
    if (!pattern_match(split->pattern, path, &binding))
        return false;
    for (unsigned i = 0; i < MAX_CAPTURES; i++) {
        const Slice actual = binding.capture[i], expected = job->binding.capture[i];
        if (expected.text && !(split->free_captures & (1U << i)) &&
            (actual.length != expected.length ||
             memcmp(actual.text, expected.text, actual.length) != 0))
            return false;
    }
    bool is_known_date = has_date(split, job->objects[0].path, &binding.date);
    for (guint i = 0; i < split->reserved->len && !is_known_date; i++)
        is_known_date =
            has_date(split, ((SplitObject *)split->reserved->pdata[i])->object.path, &binding.date);
    return is_known_date;
}

static bool store_object(Job *job, SplitObject *split_object)
{
    JobObject *object = &split_object->object;
    scoped_fd const int fd = open_regular_file(object->path);
    if (fd < 0 || (job->has_consumed_source && !sync_parent_directories(object->path)))
        return fail_with_errno(&job->error, "cannot read %s", object->path);
    if (!blob_import(job->workspace->context->blobs, fd, &object->blob, &job->error))
        return false;
    job_pin_blob(job, object->blob.digest);
    g_ptr_array_add(job->split->stored, object);
    return split_object->is_stored = job->split->has_written = true;
}

bool split_store_outputs(Job *job)
{
    JobSplit *split = job->split;
    if (!split)
        return true;
    g_autoptr(GHashTable) known_paths = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(known_paths, (char *)job->objects[0].path);
    for (guint i = 0; i < split->reserved->len; i++) {
        SplitObject *split_object = split->reserved->pdata[i];
        g_hash_table_add(known_paths, (char *)split_object->object.path);
        if (was_written(split_object) && !store_object(job, split_object))
            return false;
    }
    const GPtrArray *written_paths = job->trace.written_paths;
    for (guint i = 0; split->pattern && written_paths && i < written_paths->len; i++) {
        char *path = written_paths->pdata[i];
        if (g_hash_table_add(known_paths, path) && is_split_path(job, path) &&
            !store_object(job, add_object(split->discovered, path)))
            return false;
    }
    return true;
}

static bool release_path(const Job *job, const SplitObject *split_object, bool has_result,
                         GError **error)
{
    const JobContext *context = job->workspace->context;
    const JobObject *object = &split_object->object;
    if (!(has_result && split_object->is_stored) && was_written(split_object) &&
        !(job->workspace->needs_salvage ? salvage_real_path : discard_file)(context->store,
                                                                            object->path, error))
        return false;
    intent_log_end(context->intent_log, object->path);
    if (!split_object->backup_path)
        return true;
    if (!rename_no_replace(AT_FDCWD, split_object->backup_path, AT_FDCWD, object->path) &&
        !clear_destination(context->store, split_object->backup_path, object->previous_digests,
                           object->evicted_digest, error))
        return false;
    intent_log_end(context->intent_log, split_object->backup_path);
    return true;
}

void split_release_paths(Job *job, bool has_result)
{
    JobSplit *split = job->split;
    for (; split && split->prepared_count > 0; split->prepared_count--) {
        SplitObject *split_object = split->reserved->pdata[split->prepared_count - 1];
        g_autoptr(GError) error = nullptr;
        if (!release_path(job, split_object, has_result, &error))
            g_message("%s", error->message);
        g_clear_pointer(&split_object->backup_path, g_free);
    }
}
