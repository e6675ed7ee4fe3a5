/* Copies the sources that a job is asked to retain into the store. */
#include "cache/base/atomic_file.h"
#include "cache/base/file_io.h"
#include "cache/job/private.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

static bool can_reflink(const JobContext *context, int fd)
{
    g_autofree char *directory =
        g_build_filename(store_get_directory(context->store), INCOMING_DIRECTORY, nullptr);
    g_auto(AtomicFile) probe = atomic_file_open(directory, 0);
    return probe.fd >= 0 && ioctl(probe.fd, FICLONE, fd) == 0;
}

/* A failure is not an error of the job: without the copy, a later source makes it outdated. */
void parents_retain_sources(Job *job)
{
    const JobContext *context = job->workspace->context;
    const PathArgument *argument = job->workspace->parents;
    uint64_t total_size = 0;
    for (size_t i = 0; i < job->parent_count; i++)
        total_size += job->parents[i].is_retained ? job->parents[i].blob.size : 0;
    for (JobParent *parent = job->parents; parent < job->parents + job->parent_count; parent++) {
        const char *path = parent->is_unlisted ? nullptr : (argument++)->path;
        if (!path || !parent->should_retain || parent->is_retained)
            continue;
        struct stat status;
        scoped_fd const int fd = open_regular_file(path);
        if (fd < 0 || fstat(fd, &status) != 0)
            continue;
        total_size += (uint64_t)status.st_size;
        Blob copy;
        g_autoptr(GError) error = nullptr;
        if (total_size > job->rule->options.retain && !can_reflink(context, fd))
            continue;
        parent->is_retained = blob_import(context->blobs, fd, &copy, &error);
        if (parent->is_retained)
            parent->blob = copy;
        else
            g_warning("cannot retain %s: %s", parent->path, error->message);
    }
}
