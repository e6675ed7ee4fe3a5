#include "cache/run/exit_status.h"

#include "cache/run/script.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t LOG_HEAD_BYTES = 32 * 1024;
static constexpr size_t LOG_TAIL_BYTES = 96 * 1024;
static constexpr int STATUS_NOT_EXECUTABLE = 126;
static constexpr int STATUS_NOT_FOUND = 127;
static constexpr int STATUS_SIGNALLED = 128;

void run_set_failure(CommandRun *run, RunStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    run->status = status;
    run->error_message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static const char *describe_status(int status)
{
    if (status == STATUS_NOT_EXECUTABLE)
        return "a program could not be run; if it is a script, try chmod +x";
    if (status == STATUS_NOT_FOUND)
        return "a program was not found; check its name, its #! line and PATH";
    return status > STATUS_SIGNALLED ? sigdescr_np(status - STATUS_SIGNALLED) : nullptr;
}

void run_set_exit_status(CommandRun *run, int status)
{
    const char *description = describe_status(status);
    if (status == 0)
        run->status = RUN_SUCCEEDED;
    else if (status == STATUS_PIPELINE_FAILED)
        run_set_failure(
            run, RUN_FAILED,
            "a stage of a pipeline failed; if that is harmless, give the rule the option lenient");
    else if (description)
        run_set_failure(run, RUN_FAILED, "the command exited with status %d (%s)", status,
                        description);
    else
        run_set_failure(run, RUN_FAILED, "the command exited with status %d", status);
}

void run_set_timed_out(CommandRun *run)
{
    run_set_failure(run, RUN_TIMED_OUT, "the command was ended at its timeout of %" PRId64 " s",
                    run->invocation.rule->options.timeout);
}

void run_set_cancelled(CommandRun *run)
{
    run_set_failure(run, RUN_CANCELLED, "the command was cancelled");
}

static void truncate_middle(LogBuffer *log)
{
    const size_t excess = log->text->len - LOG_HEAD_BYTES - LOG_TAIL_BYTES;
    g_string_erase(log->text, LOG_HEAD_BYTES, (gssize)excess);
    log->dropped_bytes += excess;
}

void log_buffer_append(LogBuffer *log, const char *bytes, size_t length)
{
    if (!log->text)
        log->text = g_string_new(nullptr);
    g_string_append_len(log->text, bytes, (gssize)length);
    /* Truncate in batches, so that each byte is moved only a few times. */
    if (log->text->len > LOG_HEAD_BYTES + 4 * LOG_TAIL_BYTES)
        truncate_middle(log);
}

ssize_t log_buffer_read(LogBuffer *log, int fd)
{
    char buffer[64 * 1024];
    const ssize_t length = read(fd, buffer, sizeof buffer);
    if (length > 0)
        log_buffer_append(log, buffer, length);
    return length;
}

GBytes *log_buffer_steal(LogBuffer *log)
{
    if (!log->text)
        return nullptr;
    if (log->text->len > LOG_HEAD_BYTES + LOG_TAIL_BYTES)
        truncate_middle(log);
    if (log->dropped_bytes) {
        g_autofree char *marker = g_strdup_printf("\n[%zu bytes left out]\n", log->dropped_bytes);
        g_string_insert(log->text, LOG_HEAD_BYTES, marker);
    }
    GBytes *bytes = g_string_free_to_bytes(log->text);
    *log = (LogBuffer){};
    return bytes;
}
