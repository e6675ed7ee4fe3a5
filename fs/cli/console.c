#include "fs/cli/console.h"

#include "fs/report/escape.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_TO_END "\033[K"

static atomic_bool is_progress_visible;

static char *escape_lines(const char *prefix, const char *message)
{
    GString *lines = g_string_new(prefix);
    append_escaped_block(lines, message, strlen(message), "");
    return g_string_free(lines, false);
}

char *format_diagnostic(const char *message)
{
    return escape_lines("derivefs: ", message);
}

/* Errors in rules start with "file:line", which editors parse, so they get no prefix. */
char *format_error_diagnostic(const GError *error)
{
    return error->domain == RULES_ERROR ? escape_lines("", error->message)
                                        : format_diagnostic(error->message);
}

void console_write_errors(const char *lines)
{
    console_show_progress("");
    fputs(lines, stderr);
}

void console_report(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *lines = format_diagnostic(message);
    console_write_errors(lines);
}

CliStatus console_report_error(const GError *error)
{
    if (error) {
        g_autofree char *lines = format_error_diagnostic(error);
        console_write_errors(lines);
    }
    return get_error_status(error);
}

/* Returns how many bytes of `line` fit in one terminal row. A wrapped line cannot be erased. */
static int get_visible_length(const char *line)
{
    struct winsize size = {};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int free_columns = size.ws_col > 0 ? size.ws_col : 80;
    const char *end = line;
    for (; *end; end = g_utf8_next_char(end)) {
        free_columns -= g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1;
        if (free_columns <= 0)
            break;
    }
    return (int)(end - line);
}

void console_show_progress(const char *line)
{
    if (atomic_exchange(&is_progress_visible, *line != '\0') || *line)
        fprintf(stderr, "\r%.*s" ERASE_TO_END, get_visible_length(line), line);
}

CliStatus console_write_output(const char *output, size_t size, CliStatus status)
{
    console_show_progress("");
    if ((fwrite(output, 1, size, stdout) == size && fflush(stdout) == 0) || errno == EPIPE)
        return status;
    console_report("cannot write the output: %s", g_strerror(errno));
    return STATUS_FAILED;
}

bool console_confirm(const char *question)
{
    fprintf(stderr, "%s [y/N] ", question);
    char response[64];
    if (!fgets(response, sizeof response, stdin))
        return false;
    g_strstrip(response);
    return g_ascii_strcasecmp(response, "y") == 0 || g_ascii_strcasecmp(response, "yes") == 0;
}

static void log_message(const char *, GLogLevelFlags level, const char *message,
                        void *with_timestamps)
{
    if (level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO))
        return;
    char timestamp[sizeof "2000-01-01 00:00:00 "] = "";
    const time_t now = time(nullptr);
    struct tm local;
    if (with_timestamps && localtime_r(&now, &local))
        strftime(timestamp, sizeof timestamp, "%F %T ", &local);
    console_report("%s%s", timestamp, message);
}

void console_set_log_handler(bool with_timestamps)
{
    g_log_set_default_handler(log_message, GINT_TO_POINTER(with_timestamps));
}
