/* Requests the trace of a job, and reads it. */
#include "cache/job/private.h"
#include "cache/trace/links.h"
#include "cache/trace/named_files.h"

#include <time.h>

static void declare_path(GArray *paths, const char *path, RecordKind kind, bool is_script)
{
    g_array_append_vals(paths, &(DeclaredPath){path, kind, is_script}, 1);
}

static void declare_paths(const Job *job, GArray *paths)
{
    for (size_t i = 0; i < job->rule->object_count; i++) {
        declare_path(paths, job->objects[i].path, RECORD_OBJECT, false);
        declare_path(paths, job->workspace->objects[i].path, RECORD_OBJECT, false);
    }
    for (const JobParent *parent = job->parents; parent < job->parents + job->parent_count;
         parent++) {
        const bool is_script = parent->flags & INPUT_SCRIPT;
        if (strstr(parent->path, "://"))
            continue;
        declare_path(paths, parent->location,
                     parent->kind == INPUT_KIND_FILE ? RECORD_SOURCE : RECORD_PARENT, is_script);
        if (parent->location != parent->path && !g_str_equal(parent->location, parent->path))
            declare_path(paths, parent->path, RECORD_PARENT, is_script);
    }
}

void tracing_prepare(Job *job)
{
    JobWorkspace *workspace = job->workspace;
    TraceRequest *request = &workspace->trace_request;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    workspace->start_time_ns = timespec_to_nanoseconds(now);
    tracing_clear(job);
    *request = (TraceRequest){workspace->context->path_scope, workspace->context->scratch_lock_file,
                              .declared_paths = g_array_new(false, false, sizeof(DeclaredPath))};
    request->scope.tracks_software = job->rule->options.tracks_software;
    request->locks_exclusively = job->locks_exclusively;
    declare_paths(job, request->declared_paths);
    job->run.trace_request = job->rule->options.trace && !job->is_untraceable ? request : nullptr;
}

/* The result is a copy of the target, which is sought in two directories; see open_output. */
static void append_link_target(const Job *job, size_t index, GString *trace)
{
    const TraceRequest *request = &job->workspace->trace_request;
    g_autofree char *target = g_file_read_link(job->workspace->objects[index].path, nullptr);
    if (!target)
        return;
    g_autofree char *object_directory = g_path_get_dirname(job->objects[index].path);
    const char *const directories[] = {object_directory, job->rule->directory};
    for (size_t i = 0; i < G_N_ELEMENTS(directories); i++) {
        g_autofree char *base = g_canonicalize_filename(directories[i], request->scope.project);
        g_autofree char *path = g_canonicalize_filename(target, base);
        trace_append_link_target(trace, request, path);
    }
}

void tracing_read_report(Job *job)
{
    const JobWorkspace *workspace = job->workspace;
    const TraceRequest *request = &workspace->trace_request;
    g_autoptr(GString) trace =
        job->run.trace ? g_steal_pointer(&job->run.trace) : g_string_new(nullptr);
    if (!job->run.trace_request)
        trace_append_record(trace, RECORD_INCOMPLETE, (FileState){},
                            job->is_untraceable ? "it fails under the tracer" : TRACE_DISABLED,
                            nullptr);
    trace_report_init(&job->trace, trace);
    if (job->trace.untraced_reason) {
        g_autofree char *command = invocation_format_command(&job->run.invocation);
        g_autofree char *directory =
            g_canonicalize_filename(job->rule->directory, request->scope.project);
        trace_append_named_files(trace, request, command, directory, workspace->start_time_ns);
    }
    for (size_t i = 0; i < job->rule->object_count; i++)
        append_link_target(job, i, trace);
    trace_report_add_inputs(&job->trace, trace, request->scope.project,
                            workspace->context->digest_cache, job->rule->options.growing);
    directory_objects_filter_inputs(job);
    trace_report_add_links(&job->trace, trace, request->scope.project);
    source_edits_find(job, trace);
    job->input_grew |= job->trace.changed_path && job->rule->options.growing;
}

void tracing_clear(Job *job)
{
    g_clear_pointer(&job->workspace->trace_request.declared_paths, g_array_unref);
    if (job->run.trace)
        g_string_free(g_steal_pointer(&job->run.trace), true);
    trace_report_clear(&job->trace);
}
