#include "fs/report/escape.h"

#include "rules/pattern/path.h"

#include <stdlib.h>

const char *get_state_name(ObjectState state)
{
    static const char *const names[STATE_COUNT] = {
        [STATE_FRESH] = "fresh",     [STATE_STALE] = "stale",
        [STATE_UNBUILT] = "unbuilt", [STATE_RUNNING] = "running",
        [STATE_FAILED] = "failed",   [STATE_RETRY_LATER] = "retry-later",
        [STATE_KEPT] = "kept",       [STATE_MISSING_PARENTS] = "missing-parents",
        [STATE_PROBLEM] = "problem", [STATE_OUTDATED] = "outdated",
    };
    return names[state];
}

const char *get_queue_state_name(QueueState state)
{
    static const char *const names[] = {
        [QUEUE_WAITING] = "waiting",         [QUEUE_RUNNING] = "running",
        [QUEUE_RETRY_LATER] = "retry-later", [QUEUE_DONE] = "done",
        [QUEUE_FAILED] = "failed",
    };
    return names[state];
}

const char *get_month_name(int month)
{
    static const char *const names[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                        "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    return names[month - 1];
}

/* Returns the length in bytes of the prefix of `text` that needs no escaping. */
static size_t get_printable_length(const char *text, const char *end)
{
    const char *cursor = text;
    while (cursor < end) {
        if (g_ascii_isprint(*cursor)) {
            cursor++;
            continue;
        }
        const gunichar character = g_utf8_get_char_validated(cursor, end - cursor);
        if (!g_unichar_validate(character) || g_unichar_iscntrl(character))
            break;
        cursor = g_utf8_next_char(cursor);
    }
    return cursor - text;
}

/* If `indent` is nullptr, tabs and newlines are escaped too. */
static void append_escaped(GString *out, const char *text, const char *end, const char *indent)
{
    while (text < end) {
        const size_t length = get_printable_length(text, end);
        g_string_append_len(out, text, (gssize)length);
        text += length;
        if (text == end)
            break;
        const char byte = *text++;
        if (indent && byte == '\n')
            g_string_append(g_string_append_c(out, '\n'), indent);
        else if (indent && byte == '\t')
            g_string_append_c(out, '\t');
        else if (!(indent && byte == '\r' && (text == end || *text == '\n')))
            g_string_append_printf(out, "\\x%02x", (unsigned char)byte);
    }
}

void append_escaped_line(GString *out, const char *text)
{
    append_escaped(out, text, text + strlen(text), nullptr);
}

void append_escaped_block(GString *out, const char *text, size_t size, const char *indent)
{
    while (size > 0 && text[size - 1] == '\n')
        size--;
    append_escaped(out, text, text + size, indent);
    g_string_append_c(out, '\n');
}

static void append_escaped_html(GString *out, const char *text)
{
    g_autoptr(GString) line = g_string_new(nullptr);
    append_escaped_line(line, text);
    g_autofree char *escaped = g_markup_escape_text(line->str, (gssize)line->len);
    g_string_append(out, escaped);
}

static void append_formatted(GString *out, void (*append_string)(GString *, const char *),
                             const char *format, va_list arguments)
{
    for (const char *percent = strchr(format, '%'); percent; percent = strchr(format, '%')) {
        g_string_append_len(out, format, percent - format);
        char *conversion = nullptr;
        const int width = (int)strtol(percent + 1, &conversion, 10);
        if (*conversion == 's') {
            append_string(out, va_arg(arguments, const char *));
            format = conversion + strlen("s");
        } else {
            g_assert(g_str_has_prefix(conversion, "zu"));
            g_string_append_printf(out, "%*zu", width, va_arg(arguments, size_t));
            format = conversion + strlen("zu");
        }
    }
    g_string_append(out, format);
}

void append_text(GString *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(out, append_escaped_line, format, arguments);
    va_end(arguments);
}

void append_html(GString *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(out, append_escaped_html, format, arguments);
    va_end(arguments);
}

void append_log_tail(GString *out, GBytes *log, unsigned line_count, const char *indent)
{
    size_t size = 0;
    const char *text = log ? g_bytes_get_data(log, &size) : nullptr;
    if (size == 0)
        return;
    size_t start = size - 1;
    while (start > 0 && (text[start - 1] != '\n' || --line_count > 0))
        start--;
    g_string_append(out, indent);
    append_escaped_block(out, text + start, size - start, indent);
}

void append_periods(GString *out, const GArray *periods, size_t max_count)
{
    for (guint i = 0; i < MIN(periods->len, max_count); i++) {
        g_autofree char *period = period_format(g_array_index(periods, Period, i));
        append_text(out, "%s%s", i > 0 ? ", " : "", period);
    }
}

void pad_column(GString *out, size_t start, size_t width)
{
    for (size_t column = g_utf8_strlen(out->str + start, -1); column < width; column++)
        g_string_append_c(out, ' ');
}

char *format_location(const RuleSet *rules, RuleLocation location)
{
    const char *relative = path_strip_directory(location.file, rules->directory);
    return g_strdup_printf("%s:%u", relative ? relative : location.file, location.line);
}
