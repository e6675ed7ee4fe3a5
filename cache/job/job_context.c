#include "cache/base/file_io.h"
#include "cache/base/intent_log.h"
#include "cache/job/private.h"
#include "cache/job/safe_replace.h"

#include <fcntl.h>
#include <stdlib.h>

/* A blob may have the same content, but the crash may have left no version that refers to it. */
static IntentStatus salvage_interrupted_output(const char *path, void *store, GError **error)
{
    return salvage_real_path(store, path, error) ? INTENT_RESOLVED : INTENT_FAILED;
}

static char *get_work_path(const Store *store, const char *name)
{
    return g_build_filename(store_get_state_directory(store), "work", name, nullptr);
}

static char *resolve_links(const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? g_strdup(resolved) : g_canonicalize_filename(path, nullptr);
}

static void init_tracing(JobContext *context)
{
    g_autofree char *lock_file = get_work_path(context->store, "scratch-locks");
    const char *home = g_getenv("HOME");
    context->path_scope =
        (PathScope){.project = resolve_links("."),
                    .store = resolve_links(store_get_state_directory(context->store)),
                    .home = home && *home == '/' ? resolve_links(home) : nullptr};
    context->scratch_lock_file = g_canonicalize_filename(lock_file, nullptr);
    context->digest_cache = digest_cache_new();
}

JobContext *job_context_new(Loop *loop, Store *store, GError **error)
{
    JobContext *context = g_new(JobContext, 1);
    *context = (JobContext){.loop = loop,
                            .store = store,
                            .blobs = store_get_blobs(store),
                            .input_directory = get_work_path(store, "in"),
                            .output_directory = get_work_path(store, "out"),
                            .real_path_records = get_work_path(store, "real-paths"),
                            .scratch_directory = get_work_path(store, "scratch"),
                            .intent_log = get_work_path(store, "in-place"),
                            .path_locks = path_lock_table_new()};
    init_tracing(context);
    context->input_cache = input_cache_new(context->scratch_directory);
    remove_tree(AT_FDCWD, context->scratch_directory);
    context->output_pool = output_pool_new(store, context->output_directory);
    if (!discard_tree(store, context->input_directory, error) ||
        !intent_log_recover(context->intent_log, salvage_interrupted_output, store, error))
        g_clear_pointer(&context, job_context_free);
    return context;
}

void job_context_set_mount_point(JobContext *context, const char *mount_point)
{
    context->path_scope.mount = mount_point;
}

void job_context_clear_input_cache(JobContext *context)
{
    input_cache_clear(context->input_cache);
}

void job_context_free(JobContext *context)
{
    output_pool_free(context->output_pool);
    input_cache_free(context->input_cache);
    path_lock_table_free(context->path_locks);
    g_free(context->input_directory);
    g_free(context->scratch_directory);
    g_free(context->output_directory);
    g_free(context->real_path_records);
    g_free(context->intent_log);
    digest_cache_free(context->digest_cache);
    g_free(context->scratch_lock_file);
    g_free((char *)context->path_scope.project);
    g_free((char *)context->path_scope.store);
    g_free((char *)context->path_scope.home);
    g_free(context);
}
