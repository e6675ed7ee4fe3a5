/* The inputs that no tracer sees: the files that a command's text or its output names. */
#pragma once

#include "cache/trace/trace_file.h"

/* Appends to `trace` a read of each existing file that a word of `command` names, relative to the
 * absolute `directory`. A file that has changed since `start_time_ns` counts as the job's own. */
void trace_append_named_files(GString *trace, const TraceRequest *request, const char *command,
                              const char *directory, int64_t start_time_ns);

/* Appends a read of the absolute `target` of an output that is a symbolic link, unless the rule
 * accounts for it. */
void trace_append_link_target(GString *trace, const TraceRequest *request, const char *target);
