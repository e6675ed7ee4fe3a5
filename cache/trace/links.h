/* The symbolic links whose content a command has read, as `realpath` does. */
#pragma once

#include "cache/trace/report.h"

/* Call after trace_report_add_inputs. Appends to `inputs`, and may set `changed_path`. */
void trace_report_add_links(TraceReport *report, const GString *trace, const char *project);
