/* `derivefs jobs`: the ended, running, waiting and deferred jobs, in that order. */
#include "cache/query/status.h"
#include "cache/runtime/runtime.h"

#include <string.h>

typedef struct {
    const Runtime *runtime;
    QueueVisitor *visit;
    void *data;
} JobIterator;

static void emit_entry(const JobIterator *iterator, QueueEntry entry)
{
    char path[PATH_MAX];
    if (entry.path[0] != '%')
        entry.path = path_map_to_mount(runtime_get_path_map(iterator->runtime), entry.path, path);
    iterator->visit(&entry, iterator->data);
}

static void emit_queued(const Node *node, const char *started_by, void *iterator)
{
    char path[PATH_MAX];
    emit_entry(iterator,
               (QueueEntry){node_get_path(node, path), QUEUE_WAITING, .started_by = started_by});
}

static void emit_deferred(const JobIterator *iterator)
{
    DeferredJobs *jobs = runtime_get_deferred_jobs(iterator->runtime);
    g_autoptr(GList) paths = g_list_sort(g_hash_table_get_keys(jobs), (GCompareFunc)strcmp);
    for (const GList *path = paths; path; path = path->next) {
        const Node *node = resolve_path(runtime_get_resolver(iterator->runtime), path->data);
        const DeferredJob *job = g_hash_table_lookup(jobs, path->data);
        if (!node_exists(node) || node_has_content(node))
            g_hash_table_remove(jobs, path->data);
        else if (!node_has_build_task(node))
            emit_entry(iterator, (QueueEntry){path->data, QUEUE_RETRY_LATER, job->started_by,
                                              .reason = job->reason});
    }
}

void query_jobs(Runtime *runtime, QueueVisitor *visit, void *data)
{
    JobIterator iterator = {runtime, visit, data};
    const JobTable *jobs = runtime_get_jobs(runtime);
    runtime_enter(runtime);
    for (const GList *item = job_table_get_history(jobs)->head; item; item = item->next) {
        const JobRecord *job = item->data;
        emit_entry(&iterator,
                   (QueueEntry){job->path, job->error_message ? QUEUE_FAILED : QUEUE_DONE,
                                job->started_by, job->start_time, job->end_time,
                                job->error_message});
    }
    for (const GList *item = job_table_get_active(jobs)->head; item; item = item->next) {
        const ActiveJob *job = item->data;
        emit_entry(&iterator, (QueueEntry){job->path, QUEUE_RUNNING, job->started_by,
                                           .start_time = job->start_time});
    }
    scheduler_visit_queued(runtime_get_scheduler(runtime), emit_queued, &iterator);
    emit_deferred(&iterator);
    runtime_leave(runtime);
}
