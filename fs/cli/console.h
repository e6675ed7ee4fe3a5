/* Writes to the standard output and standard error of this process. */
#pragma once

#include "fs/cli/request.h"

/* Return an escaped, prefixed and newline-terminated diagnostic. The caller frees it. */
char *format_diagnostic(const char *message);
char *format_error_diagnostic(const GError *error);

/* Clears the progress line, and writes `lines`, which must be escaped, to standard error. */
void console_write_errors(const char *lines);
void console_report(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Prints `error` unless it is nullptr, and returns the corresponding status. */
CliStatus console_report_error(const GError *error);

/* Replaces the progress line. An empty `line` clears it. */
void console_show_progress(const char *line);

/* Writes `output`, and returns `status`, or STATUS_FAILED on a write error other than EPIPE. */
CliStatus console_write_output(const char *output, size_t size, CliStatus status);

/* Prints `question` to standard error, and returns whether standard input answers yes. */
bool console_confirm(const char *question);

/* Prints GLib's log messages as diagnostics. */
void console_set_log_handler(bool with_timestamps);
