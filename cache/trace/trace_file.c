#include "cache/trace/trace_file.h"

#include "cache/base/collections.h"

#include <unistd.h>

static const unsigned char TRACER_IMAGE[] = {
#embed "cache/trace/tracer_image.inc"
};

const char *get_tracer_image(size_t *size)
{
    *size = sizeof TRACER_IMAGE;
    return (const char *)TRACER_IMAGE;
}

void trace_append_record(GString *trace, RecordKind kind, FileState state, const char *path,
                         const char *resolved_path)
{
    const size_t size = strlen(path) + 1;
    const size_t resolved_size = resolved_path ? strlen(resolved_path) + 1 : 0;
    const RecordHeader header = {kind, (uint32_t)(size + resolved_size), state};
    g_string_append_len(trace, (const char *)&header, sizeof header);
    g_string_append_len(trace, path, (gssize)size);
    if (resolved_path)
        g_string_append_len(trace, resolved_path, (gssize)resolved_size);
}

void trace_append_access(GString *trace, const PathScope *scope, RecordKind kind, const char *path)
{
    char resolved[PATH_MAX];
    const PathClass class = classify_path(scope, path, true, resolved);
    g_autofree char *spelled = g_canonicalize_filename(path, "/");
    if (class == PATH_ORDINARY)
        trace_append_record(trace, kind == RECORD_PROGRAM ? RECORD_READ : kind,
                            get_file_state(resolved), strstr(path, "/../") ? resolved : spelled,
                            resolved);
    else if (class == PATH_SOFTWARE && kind == RECORD_PROGRAM)
        trace_append_record(trace, kind, get_file_state(path), spelled, spelled);
}

static void append_setting(GString *trace, RecordKind kind, const char *path)
{
    if (path)
        trace_append_record(trace, kind, (FileState){}, path, nullptr);
}

static void append_ancestors(GString *trace, const char *directory)
{
    g_autofree char *path = g_strdup(directory);
    for (char *end = strchr(path, '\0'); end > path; end = strrchr(path, '/')) {
        *end = '\0';
        append_setting(trace, RECORD_ANCESTOR, path);
    }
}

/* A command may reach a declared path with the links in its directory resolved. */
static void append_declared_path(GString *trace, const TraceRequest *request,
                                 const DeclaredPath *declared, GHashTable *resolved_directories)
{
    g_autofree char *path = g_canonicalize_filename(declared->path, request->scope.project);
    g_autofree char *directory = g_path_get_dirname(path);
    append_setting(trace, declared->kind, path);
    if (declared->is_script)
        return;
    char *resolved = g_hash_table_lookup(resolved_directories, directory);
    if (!resolved) {
        char buffer[PATH_MAX];
        const bool is_ordinary =
            classify_path(&request->scope, directory, true, buffer) == PATH_ORDINARY;
        resolved = g_strdup(is_ordinary ? buffer : directory);
        g_hash_table_insert(resolved_directories, g_strdup(directory), resolved);
        append_setting(trace, RECORD_HOLDING_DIRECTORY, resolved);
        append_ancestors(trace, resolved);
    }
    if (!g_str_equal(resolved, directory)) {
        g_autofree char *resolved_path = g_strconcat(resolved, strrchr(path, '/'), nullptr);
        append_setting(trace, declared->kind, resolved_path);
    }
}

GString *trace_request_format(const TraceRequest *request)
{
    GString *trace = g_string_new(nullptr);
    g_autoptr(GHashTable) resolved_directories = string_map_new(g_free);
    append_setting(trace, RECORD_PROJECT, request->scope.project);
    append_setting(trace, RECORD_STORE, request->scope.store);
    append_setting(trace, RECORD_MOUNT, request->scope.mount);
    append_setting(trace, RECORD_LOCK_FILE, request->lock_file);
    append_setting(trace, RECORD_TRACK_SOFTWARE, request->scope.tracks_software ? "" : nullptr);
    append_setting(trace, RECORD_LOCK_EXCLUSIVELY, request->locks_exclusively ? "" : nullptr);
    for (guint i = 0; i < request->declared_paths->len; i++)
        append_declared_path(trace, request,
                             &g_array_index(request->declared_paths, DeclaredPath, i),
                             resolved_directories);
    return trace;
}

bool trace_read_record(const GString *trace, size_t *offset, TraceRecord *record)
{
    RecordHeader header;
    if (trace->len - *offset < sizeof header)
        return false;
    memcpy(&header, trace->str + *offset, sizeof header);
    const char *text = trace->str + *offset + sizeof header;
    if (header.text_size == 0 || header.text_size > trace->len - *offset - sizeof header ||
        text[header.text_size - 1] != '\0')
        return false;
    const char *end = text + header.text_size, *second = strchr(text, '\0') + 1;
    *record = (TraceRecord){header.kind,
                            header.state,
                            text,
                            second < end ? second : text,
                            second < end ? strchr(second, '\0') + 1 : end,
                            end};
    *offset += sizeof header + header.text_size;
    return true;
}

GString *trace_load(int fd)
{
    GString *trace = g_string_new(nullptr);
    char buffer[16 * 1024];
    for (ssize_t length; (length = pread(fd, buffer, sizeof buffer, (off_t)trace->len)) > 0;)
        g_string_append_len(trace, buffer, length);
    return trace;
}

pid_t trace_get_tracer_pid(const GString *trace)
{
    TraceRecord record;
    for (size_t offset = 0; trace_read_record(trace, &offset, &record);)
        if (record.kind == RECORD_TRACER_PID)
            return (pid_t)record.state.size;
    return 0;
}
