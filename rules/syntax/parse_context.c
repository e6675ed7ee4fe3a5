/* Source files, spans, diagnostics and the cost limit of one parse. */
#include "rules/syntax/private.h"

#include "rules/pattern/path.h"

static constexpr int MAX_TOTAL_COST = 128 << 20;
static constexpr size_t MAX_DISPLAY_LENGTH = 400; /* of a source line or a message */

GHashTable *string_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static int compare_strings(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

char **string_table_to_environment(GHashTable *table)
{
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *name, *value; g_hash_table_iter_next(&iterator, &name, &value);)
        g_ptr_array_add(list, g_strconcat(name, "=", value, nullptr));
    g_ptr_array_sort(list, compare_strings);
    g_ptr_array_add(list, nullptr);
    return (char **)g_ptr_array_free(list, FALSE);
}

char *suggest_table_key(const char *name, GHashTable *table)
{
    g_autofree const char **keys = (const char **)g_hash_table_get_keys_as_array(table, nullptr);
    return suggest_name(name, keys);
}

ParseContext parse_context_new(const RuleRequest *request, char *directory)
{
    return (ParseContext){
        .request = request,
        .system = request->system ? request->system : &LOCAL_SYSTEM,
        .directory = directory,
        .rules = g_ptr_array_new(),
        .compressed = g_ptr_array_new(),
        .problems = g_array_new(FALSE, FALSE, sizeof(Problem)),
        .files = g_ptr_array_new_with_free_func(g_free),
        .texts = g_ptr_array_new_with_free_func(g_free),
        .errors = g_ptr_array_new_with_free_func(g_free),
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .message_keys = string_table_new(),
        .overridable = string_table_new(),
    };
}

void parse_context_clear(ParseContext *context)
{
    g_free(context->directory);
    g_ptr_array_unref(context->rules);
    g_ptr_array_unref(context->compressed);
    g_array_unref(context->problems);
    g_ptr_array_unref(context->files);
    g_ptr_array_unref(context->texts);
    g_ptr_array_unref(context->errors);
    g_ptr_array_unref(context->warnings);
    g_hash_table_unref(context->message_keys);
    g_hash_table_unref(context->overridable);
    g_clear_pointer(&context->overrides, g_hash_table_unref);
}

static void normalize_lines(GString *text)
{
    const char *source = text->str + (g_str_has_prefix(text->str, "\xEF\xBB\xBF") ? 3 : 0);
    char *target = text->str;
    do {
        while ((*source == '\n' || !*source) && target > text->str && strchr(" \t\r", target[-1]))
            target--;
        *target++ = *source;
    } while (*source++);
    g_string_truncate(text, (size_t)(target - 1 - text->str));
}

bool parse_load_text(ParseContext *context, const char *name, GString *text, SourceSpan *file_span,
                     GError **error)
{
    const bool is_text = strlen(text->str) == text->len;
    normalize_lines(text);
    *file_span =
        (SourceSpan){g_intern_string(name), 1, text->str, text->str, text->str + text->len};
    g_ptr_array_add(context->texts, g_string_free(text, FALSE));
    if (!is_text)
        return rules_set_error(error, "it is not plain text; save it as UTF-8");
    if (strchr(file_span->start, '\r') && !strchr(file_span->start, '\n'))
        return rules_set_error(error, "its lines end in CR alone; save it with LF or CRLF");
    return true;
}

bool parse_load_file(ParseContext *context, const char *path, SourceSpan *file_span, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(path, context->directory);
    char *canonical = path_canonicalize(absolute, context->directory);
    g_ptr_array_add(context->files, canonical);
    /* For display, a relative path starts with the rule file's directory as the user gave it. */
    const char *rule_file = context->request->file, *slash = strrchr(rule_file, '/');
    const int length = slash && *canonical != '/' ? (int)(slash + 1 - rule_file) : 0;
    g_autofree char *name = g_strdup_printf("%.*s%s", length, rule_file, canonical);
    GString *text = context->system->read_file(absolute, error);
    if (text && parse_load_text(context, name, text, file_span, error))
        return true;
    g_prefix_error(error, "cannot read %s: ", name);
    return false;
}

SourceSpan span_seek(SourceSpan span, const char *cursor)
{
    for (const char *end; (end = memchr(span.start, '\n', (size_t)(cursor - span.start)));
         span.line++)
        span.start = span.line_start = end + 1;
    span.start = cursor;
    return span;
}

SourceSpan span_take_line(SourceSpan *rest, bool allows_continuation)
{
    SourceSpan line = *rest;
    line.end = strchrnul(line.start, '\n');
    while (allows_continuation && *line.end && line.end > line.start && line.end[-1] == '\\')
        line.end = strchrnul(line.end + 1, '\n');
    *rest = span_seek(*rest, line.end + (*line.end == '\n'));
    return line;
}

bool span_take_field(SourceSpan *rest, char separator, SourceSpan *field)
{
    const char *found = memchr(rest->start, separator, (size_t)(rest->end - rest->start));
    *field = *rest;
    field->end = found ? found : rest->end;
    *rest = span_seek(*rest, found ? found + 1 : rest->end);
    return found != nullptr;
}

char *span_get_text(SourceSpan span)
{
    GString *text = g_string_new(nullptr);
    for (const char *cursor = span.start; cursor < span.end; cursor++) {
        if (cursor[0] == '\\' && (cursor[1] == '\n' || !cursor[1]))
            cursor++;
        else
            g_string_append_c(text, *cursor);
    }
    return strip_blanks(g_string_free(text, FALSE));
}

/* Preserves the length of `text`, so that column numbers stay valid. */
static void mask_passwords(char *text)
{
    for (char *url = text; (url = strstr(url, "://"));) {
        url += 3;
        char *colon = url + strcspn(url, ":/"), *last = strrchr(colon, '@');
        if (*colon == ':' && last)
            memset(colon + 1, '*', (size_t)(last - colon - 1));
    }
}

static char *format_for_display(const char *text, size_t length)
{
    g_autofree char *copy = g_strndup(text, length);
    mask_passwords(copy);
    if (length <= MAX_DISPLAY_LENGTH)
        return g_utf8_make_valid(copy, -1);
    g_autofree char *head = g_utf8_make_valid(copy, MAX_DISPLAY_LENGTH / 2);
    g_autofree char *tail = g_utf8_make_valid(copy + length - MAX_DISPLAY_LENGTH / 2, -1);
    return g_strconcat(head, " ... ", tail, nullptr);
}

static SourceSpan find_quoted_text(SourceSpan span, const char *message)
{
    const char *open = strchr(message, '"'), *close = open ? strchr(open + 1, '"') : nullptr;
    const char *cursor = close ? memmem(span.start, (size_t)(span.end - span.start), open + 1,
                                        (size_t)(close - open - 1))
                               : nullptr;
    if (!cursor || close == open + 1)
        for (cursor = span.start; cursor + 1 < span.end && g_ascii_isspace(*cursor);)
            cursor++;
    return span_seek(span, cursor);
}

static char *format_diagnostic(SourceSpan span, const char *label, const char *message,
                               bool show_line)
{
    g_autoptr(GString) margin = g_string_new(nullptr);
    for (const char *cursor = span.line_start; cursor < span.start; cursor++)
        if (((unsigned char)*cursor & 0xC0) != 0x80)
            g_string_append_c(margin, *cursor == '\t' ? '\t' : ' ');
    g_autofree char *cause = format_for_display(message, strlen(message));
    g_autofree char *working_directory = g_get_current_dir();
    const char *relative = strcmp(working_directory, "/") != 0
                               ? path_strip_directory(span.file, working_directory)
                               : nullptr;
    GString *text = g_string_new(nullptr);
    g_string_printf(text, "%s:%u:%zu: %s%s", relative ? relative : span.file, span.line,
                    margin->len + 1, label, cause);
    if (show_line) {
        const size_t length = strcspn(span.line_start, "\n");
        g_autofree char *line = format_for_display(span.line_start, length);
        g_string_append_printf(text, "\n    %s", line);
        if (length <= MAX_DISPLAY_LENGTH)
            g_string_append_printf(text, "\n    %s^", margin->str);
    }
    return g_string_free(text, FALSE);
}

G_GNUC_PRINTF(4, 0)
static void add_diagnostic(ParseContext *context, SourceSpan span, bool is_error,
                           const char *format, va_list arguments)
{
    GPtrArray *messages = is_error ? context->errors : context->warnings;
    if (context->is_aborted || messages->len >= MAX_MESSAGES)
        return;
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    char *key = g_strdup_printf("%s:%u:%s", span.file, span.line, message);
    if (!g_hash_table_insert(context->message_keys, key, nullptr))
        return;
    span = find_quoted_text(span, message);
    g_ptr_array_add(messages,
                    format_diagnostic(span, is_error ? "" : "warning: ", message, is_error));
    if (is_error && messages->len == MAX_MESSAGES) {
        g_ptr_array_add(messages,
                        format_diagnostic(span, "", "too many errors; the rest is unread", false));
        context->is_aborted = true;
    }
}

bool parse_add_error(ParseContext *context, SourceSpan span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_diagnostic(context, span, true, format, arguments);
    va_end(arguments);
    context->error_count++;
    return false;
}

void parse_add_warning(ParseContext *context, SourceSpan span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_diagnostic(context, span, false, format, arguments);
    va_end(arguments);
}

bool parse_add_cost(ParseContext *context, SourceSpan span, size_t bytes)
{
    context->total_cost += bytes;
    if (context->total_cost > MAX_TOTAL_COST) {
        parse_add_error(
            context, span,
            "with definitions, loops and includes expanded, the rules are past the limit of %d MiB",
            MAX_TOTAL_COST >> 20);
        context->is_aborted = true;
    }
    return !context->is_aborted;
}

mode_t parse_get_file_mode(const ParseContext *context, const char *canonical_path)
{
    g_autofree char *absolute = g_canonicalize_filename(canonical_path, context->directory);
    return context->system->get_mode(absolute);
}
