/* Records the status, error message and bounded log of a run, identically for all executors. */
#pragma once

#include "cache/run/run.h"

void run_set_failure(CommandRun *run, RunStatus status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* `status` is an exit code, or 128 plus a signal number. */
void run_set_exit_status(CommandRun *run, int status);
void run_set_timed_out(CommandRun *run);
void run_set_cancelled(CommandRun *run);

/* Retains the head and the tail of a command's output. Initialize with {}. */
typedef struct {
    GString *text;
    size_t dropped_bytes;
} LogBuffer;

void log_buffer_append(LogBuffer *log, const char *bytes, size_t length);

/* Appends the data of one read(2) from `fd`, and returns that call's result. */
ssize_t log_buffer_read(LogBuffer *log, int fd);

/* Returns the content, or nullptr if there is none, and resets `log`. */
GBytes *log_buffer_steal(LogBuffer *log);
