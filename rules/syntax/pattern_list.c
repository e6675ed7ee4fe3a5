/* Parses problem_files.dat and compress.dat. */
#include "rules/syntax/private.h"

typedef struct {
    const MacroTable *macros;
    bool is_problems_file;
    SourceSpan line;
    char *reason; /* a GRefString */
} PatternListParser;

static bool add_entry(char **texts, void *data)
{
    const PatternListParser *parser = data;
    ParseContext *context = parser->macros->context;
    const char *text = texts[0];
    if (!macros_check_path(parser->macros, text, parser->line) ||
        !parse_add_cost(context, parser->line, PATTERN_COST + strlen(text) * INDEXED_BYTE_COST))
        return false;
    if (*text == '"' || *text == '\'')
        return parse_add_error(context, parser->line,
                               "file names take no quotes here, even with spaces in them");
    g_autoptr(CaptureTable) captures = capture_table_new();
    g_autoptr(GError) error = nullptr;
    Pattern *pattern = pattern_entry_parse(
        text, &(PatternContext){context->directory, captures, true, .has_free_end = true}, &error);
    if (!pattern)
        return parse_add_error(context, parser->line, "%s", error->message);
    spell_check_entry(context, parser->line, text, true);
    if (parser->is_problems_file) {
        const Problem problem = {
            pattern, g_ref_string_acquire(parser->reason), {parser->line.file, parser->line.line}};
        g_array_append_val(context->problems, problem);
    } else {
        g_ptr_array_add(context->compressed, pattern);
    }
    return true;
}

static void set_reason(PatternListParser *parser, const char *reason)
{
    g_clear_pointer(&parser->reason, g_ref_string_release);
    parser->reason = g_ref_string_new(reason);
}

static char *get_comment_text(SourceSpan span)
{
    const char *start = skip_empty_fields(span.start);
    span = span_seek(span, MIN(start + strspn(start, " \t;#"), span.end));
    while (span.end > span.start && span.end[-1] == ';')
        span.end--;
    return span_get_text(span);
}

/* A trailing comment overrides the reason for this line. */
static void parse_entries(const PatternListParser *parser)
{
    SourceSpan rest = parser->line, field;
    span_take_field(&rest, ';', &field);
    const char *hash = memmem(field.start, (size_t)(field.end - field.start), " #", 2);
    if (!hash && (hash = memmem(field.start, (size_t)(field.end - field.start), "\u00A0#", 3)))
        hash += strlen("\u00A0");
    if (hash) {
        rest = span_seek(parser->line, hash);
        field.end = hash;
    }
    g_autofree char *comment = get_comment_text(rest);
    if (*comment && *skip_empty_fields(rest.start) != '#') {
        parse_add_error(parser->macros->context, rest,
                        "\"%s\" follows the pattern; write one a line, and start a reason with #",
                        comment);
        return;
    }
    g_autoptr(GRefString) reason =
        *comment ? g_ref_string_new(comment) : g_ref_string_acquire(parser->reason);
    PatternListParser line_parser = *parser;
    line_parser.reason = reason;
    g_autofree char *text = macros_expand_span(parser->macros, field);
    g_autoptr(GPtrArray) entries = entry_split_list(text ? text : "");
    for (unsigned i = 0; i < entries->len && !parser->macros->context->is_aborted; i++)
        macros_expand_loops(parser->macros, (char *[]){entries->pdata[i], nullptr}, field,
                            add_entry, &line_parser);
}

static void parse_lines(PatternListParser *parser, SourceSpan file_span)
{
    g_autoptr(GString) comments = g_string_new(nullptr);
    set_reason(parser, "");
    while (file_span.start < file_span.end && !parser->macros->context->is_aborted) {
        const char *first = skip_empty_fields(file_span.start);
        const SourceSpan line = span_take_line(&file_span, *first != '#');
        if (*first == '#') {
            g_autofree char *comment = get_comment_text(line);
            g_string_append_printf(comments, "%s%s", comments->len && *comment ? "\n" : "",
                                   comment);
        } else if (first == line.end) {
            set_reason(parser, "");
            g_string_truncate(comments, 0);
        } else if (g_ascii_strncasecmp(first, "Define;", strlen("Define;")) == 0) {
            macros_parse_define(parser->macros, span_seek(line, first + strlen("Define;")));
        } else {
            if (comments->len > 0)
                set_reason(parser, comments->str);
            g_string_truncate(comments, 0);
            parser->line = span_seek(line, first);
            parse_entries(parser);
        }
    }
    g_ref_string_release(parser->reason);
}

bool parse_pattern_list(const MacroTable *macros, const char *name, bool is_problems_file)
{
    g_autoptr(GError) error = nullptr;
    SourceSpan file_span;
    if (parse_load_file(macros->context, name, &file_span, &error))
        parse_lines(&(PatternListParser){macros, .is_problems_file = is_problems_file}, file_span);
    else if (!g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        g_ptr_array_add(macros->context->errors, g_strdup(error->message));
    return !error;
}
