/* derivefs's side of the trace file, which cache/tracer/protocol.h describes. For any thread. */
#pragma once

#include "cache/tracer/path_class.h"
#include "cache/tracer/protocol.h"

#include <glib.h>
#include <sys/types.h>

/* A path that the rule accounts for. */
typedef struct {
    const char *path; /* absolute, or relative to the project */
    RecordKind kind;  /* RECORD_OBJECT, RECORD_PARENT or RECORD_SOURCE */
    bool is_script;   /* the listing of its directory may still be an input */
} DeclaredPath;

typedef struct {
    PathScope scope;
    const char *lock_file;
    GArray *declared_paths; /* DeclaredPath */
    bool locks_exclusively; /* the job shares no path that it writes, not even a log */
} TraceRequest;

/* Returns the initial content of the trace file. */
GString *trace_request_format(const TraceRequest *request);

/* `resolved_path` may be nullptr. */
void trace_append_record(GString *trace, RecordKind kind, FileState state, const char *path,
                         const char *resolved_path);

/* Appends the access of `kind` to the absolute `path`, as the tracer would record it now. */
void trace_append_access(GString *trace, const PathScope *scope, RecordKind kind, const char *path);

typedef struct {
    RecordKind kind;
    FileState state;
    const char *path, *resolved_path; /* these point into the trace */
    const char *names, *end;          /* of a listing: NUL-terminated strings */
} TraceRecord;

/* Reads the record at `*offset`, and advances it. Returns false at the end or at a torn record. */
bool trace_read_record(const GString *trace, size_t *offset, TraceRecord *record);

/* Returns the content of the file `fd`. */
GString *trace_load(int fd);

/* Returns 0 if no tracer was started. */
pid_t trace_get_tracer_pid(const GString *trace);

/* Returns the tracer's executable, and sets `size`. */
const char *get_tracer_image(size_t *size);
