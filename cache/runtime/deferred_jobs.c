#include "cache/runtime/deferred_jobs.h"

#include <errno.h>
#include <string.h>

void deferred_jobs_add(DeferredJobs *jobs, const BuildError *error, const char *started_by)
{
    if (error->code != EAGAIN || !error->cause->is_object)
        return;
    char path[PATH_MAX];
    const size_t size = strlen(error->message) + 1;
    DeferredJob *job = g_malloc(sizeof *job + size);
    job->started_by = started_by;
    memcpy(job->reason, error->message, size);
    g_hash_table_insert(jobs, g_strdup(node_get_path(error->cause, path)), job);
}

void deferred_jobs_remove(DeferredJobs *jobs, const Job *job)
{
    for (size_t i = 0; i < job_count_reserved(job); i++)
        g_hash_table_remove(jobs, job_get_reserved(job, i)->path);
}
