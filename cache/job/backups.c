/* A staged rule leaves the file at its object's real path alone. When its job has to run in place,
 * that file waits in salvage/, where a crash cannot lose it. */
#include "cache/base/file_snapshot.h"
#include "cache/job/private.h"

#include <unistd.h>

static bool is_earlier_result(const Job *job, const JobObject *object, const char *path)
{
    Digest digest;
    if (!object->previous_digests || !file_compute_digest(path, &digest))
        return false;
    for (guint i = 0; i < object->previous_digests->len; i++)
        if (digest_equal(digest, g_array_index(object->previous_digests, Digest, i)))
            return blob_verify(job->workspace->context->blobs, digest, nullptr);
    return false;
}

bool backup_create(Job *job, size_t index)
{
    const JobObject *object = &job->objects[index];
    Backup *backup = &job->workspace->backups[index];
    if (!job->workspace->has_temporary_paths || !g_file_test(object->path, G_FILE_TEST_IS_REGULAR))
        return true;
    backup->path =
        store_salvage_path(job->workspace->context->store, object->path, object->path, &job->error);
    backup->is_earlier_result = backup->path && is_earlier_result(job, object, backup->path);
    return backup->path;
}

void backup_release(Job *job, size_t index, bool has_result)
{
    Backup *backup = &job->workspace->backups[index];
    g_autofree char *backup_path = g_steal_pointer(&backup->path);
    const char *path = job->objects[index].path;
    if (!backup_path)
        return;
    /* The result of a consumed source stays at its real path. */
    if (has_result && !backup->is_earlier_result && !job->workspace->needs_salvage)
        unlink(path);
    if (!store_restore_salvaged_path(backup_path,
                                     has_result && backup->is_earlier_result ? nullptr : path))
        g_message("%s may be an only copy, and is now %s", path, backup_path);
}
