/* Drakefile variables, and the words that expand them. */
#include "rules/syntax/drake_private.h"

typedef struct {
    const DrakeScope *scope;
    SourceSpan *rest;
    DrakeWordMode mode;
    GString *text;
} DrakeWordParser;

const char *drake_lookup_variable(const DrakeScope *scope, const char *name)
{
    if (scope->references)
        g_hash_table_add(scope->references, g_strdup(name));
    const char *value = g_hash_table_lookup(scope->variables, name);
    if (value)
        return value;
    value = g_getenv(name);
    if (value)
        g_hash_table_insert(scope->context->overridable, g_strdup(name), g_strdup(value));
    return value;
}

const char *drake_require_variable(const DrakeScope *scope, const char *name, SourceSpan span)
{
    const char *value = drake_lookup_variable(scope, name);
    if (!value && strcmp(name, "BASE") == 0)
        value = scope->context->directory;
    if (value)
        return parse_add_cost(scope->context, span, WORD_COST + strlen(value)) ? value : nullptr;
    g_autofree char *hint = suggest_table_key(name, scope->variables);
    parse_add_error(scope->context, span, "\"$[%s]\" is not defined above, or in the environment%s",
                    name, hint);
    return nullptr;
}

void drake_set_variable(DrakeScope *scope, const char *name, const char *value, SourceSpan span)
{
    GHashTable *copy = string_table_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, scope->variables);
    for (void *key, *old_value; g_hash_table_iter_next(&iterator, &key, &old_value);) {
        parse_add_cost(scope->context, span, WORD_COST / 2 + strlen(key) + strlen(old_value));
        g_hash_table_insert(copy, g_strdup(key), g_strdup(old_value));
    }
    g_hash_table_insert(copy, g_strdup(name), g_strdup(value));
    g_hash_table_unref(scope->variables);
    scope->variables = copy;
}

size_t drake_get_name_length(const char *text)
{
    size_t length = 0;
    while (g_ascii_isalnum(text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    return length;
}

char *drake_parse_reference(const char *text)
{
    const size_t length = text[0] == '$' && text[1] == '[' ? drake_get_name_length(text + 2) : 0;
    return length > 0 && text[length + 2] == ']' ? g_strndup(text + 2, length) : nullptr;
}

static bool advance_to(const DrakeWordParser *parser, const char *cursor)
{
    *parser->rest = span_seek(*parser->rest, cursor);
    return true;
}

static void append_literal(const DrakeWordParser *parser, const char *text, size_t length)
{
    g_autofree char *literal = g_strndup(text, length);
    g_autofree char *escaped = parser->mode == AS_FILE_NAME ? pattern_escape(literal) : nullptr;
    g_string_append(parser->text, escaped ? escaped : literal);
}

static bool parse_reference(const DrakeWordParser *parser)
{
    const SourceSpan span = *parser->rest;
    g_autofree char *name = drake_parse_reference(span.start);
    if (!name)
        return parse_add_error(parser->scope->context, span, "\"$[\" needs a name and then ]");
    const char *value =
        parser->mode == AS_SKIPPED ? "" : drake_require_variable(parser->scope, name, span);
    g_string_append(parser->text, value ? value : "");
    return value && advance_to(parser, span.start + strlen(name) + 3);
}

static bool run_command(const DrakeWordParser *parser, const char *command, SourceSpan span)
{
    ParseContext *context = parser->scope->context;
    if (parser->scope->is_dry_run) {
        g_string_append(parser->text, DRY_RUN_OUTPUT);
        return true;
    }
    /* Error recovery may have resumed inside the refused construct. */
    context->is_aborted |= context->error_count > 0;
    const size_t variable_count = g_hash_table_size(parser->scope->variables);
    if (!parse_add_cost(context, span, FILE_COST + variable_count * variable_count))
        return false;
    g_autofree char *directory =
        g_canonicalize_filename(parser->scope->directory, context->directory);
    g_auto(GStrv) environment = g_get_environ();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, parser->scope->variables);
    for (void *name, *value; g_hash_table_iter_next(&iterator, &name, &value);)
        environment = g_environ_setenv(environment, name, value, TRUE);
    g_autoptr(GError) error = nullptr;
    g_autoptr(GString) output =
        context->system->run_command(command, directory, environment, &error);
    if (!output)
        return parse_add_error(context, span, "\"$(\" failed: %s", error->message);
    while (output->len > 0 && output->str[output->len - 1] == '\n')
        g_string_truncate(output, output->len - 1);
    append_literal(parser, output->str, output->len);
    return parse_add_cost(context, span, output->len);
}

static bool parse_substitution(const DrakeWordParser *parser)
{
    const SourceSpan span = *parser->rest;
    const char *end = shell_skip_substitution(span.start, span.end);
    if (!end)
        return parse_add_error(parser->scope->context, span, "\"$(\" is never closed");
    if (parser->mode == AS_SKIPPED)
        return advance_to(parser, end);
    g_autoptr(GString) command = g_string_new(nullptr);
    const DrakeWordParser inner = {parser->scope, parser->rest, AS_VALUE, command};
    advance_to(parser, span.start + 2);
    char quote = '\0';
    for (const char *cursor; (cursor = parser->rest->start) < end - 1;) {
        if (quote != '\'' && strncmp(cursor, "$[", 2) == 0) {
            if (!parse_reference(&inner))
                return false;
            continue;
        }
        const bool is_escape = quote != '\'' && *cursor == '\\' && strchr("\\'\"", cursor[1]);
        if (*cursor == quote)
            quote = '\0';
        else if (!quote && (*cursor == '\'' || *cursor == '"'))
            quote = *cursor;
        g_string_append_len(command, cursor, 1 + is_escape);
        advance_to(parser, cursor + 1 + is_escape);
    }
    return run_command(parser, command->str, span) && advance_to(parser, end);
}

static bool is_expansion(const char *cursor)
{
    return cursor[0] == '$' && (cursor[1] == '[' || cursor[1] == '(');
}

static bool parse_expansion(const DrakeWordParser *parser)
{
    return parser->rest->start[1] == '[' ? parse_reference(parser) : parse_substitution(parser);
}

static bool parse_quoted(const DrakeWordParser *parser)
{
    const SourceSpan open = *parser->rest;
    const char quote = *open.start;
    advance_to(parser, open.start + 1);
    for (const char *cursor; *(cursor = parser->rest->start) != quote;) {
        if (!*cursor || *cursor == '\n')
            return parse_add_error(parser->scope->context, open,
                                   "this %c is not closed on its line", quote);
        if (quote == '"' && is_expansion(cursor)) {
            if (!parse_expansion(parser))
                return false;
            continue;
        }
        cursor += quote == '"' && cursor[0] == '\\' && cursor[1] && strchr("\"\\$", cursor[1]);
        append_literal(parser, cursor, 1);
        advance_to(parser, cursor + 1);
    }
    return advance_to(parser, parser->rest->start + 1);
}

static bool is_word_end(const char *cursor, DrakeWordMode mode)
{
    /* A no-break space is a blank beside a separator, and otherwise part of the word. */
    while ((unsigned char)*cursor >= 0x80 && skip_blanks(cursor) > cursor)
        cursor = g_utf8_next_char(cursor);
    if (!*cursor || strchr(" \t\n;", *cursor))
        return true;
    if (mode == AS_FILE_NAME)
        return strchr(",[]", *cursor) || (cursor[0] == '<' && cursor[1] == '-');
    return mode == AS_OPTION &&
           (*cursor == ']' || (*cursor == ',' && cursor[1] && strchr(" \t\n", cursor[1])));
}

static bool parse_word_part(const DrakeWordParser *parser)
{
    ParseContext *context = parser->scope->context;
    const char *cursor = parser->rest->start;
    if (is_expansion(cursor))
        return parse_expansion(parser);
    if (*cursor == '\'' || *cursor == '"')
        return parse_quoted(parser);
    if (cursor[0] == '\\' && cursor[1] && cursor[1] != '\n') {
        append_literal(parser, cursor + 1, 1);
        return advance_to(parser, cursor + 2);
    }
    if (parser->mode == AS_FILE_NAME && *cursor == '#')
        return parse_add_error(
            context, *parser->rest,
            "\"#\" names a branch, and branches are not supported; for a plain #, write \\#");
    if (parser->mode == AS_FILE_NAME && *cursor == '$' && get_identifier_length(cursor + 1) > 0)
        return parse_add_error(context, *parser->rest,
                               "outside a step's body, a variable is written $[%.*s]",
                               (int)get_identifier_length(cursor + 1), cursor + 1);
    /* A capture's regex may contain word terminators. */
    const char *close =
        parser->mode == AS_FILE_NAME && *cursor == '{' ? find_closing_brace(cursor) : cursor;
    if (!close || memchr(cursor, '\n', (size_t)(close - cursor)))
        return parse_add_error(context, *parser->rest, "\"{\" is not closed on its line");
    g_string_append_len(parser->text, cursor, close + 1 - cursor);
    return advance_to(parser, close + 1);
}

char *drake_parse_word(const DrakeScope *scope, SourceSpan *rest, DrakeWordMode mode)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    const DrakeWordParser parser = {scope, rest, mode, text};
    while (!is_word_end(rest->start, mode))
        if (!parse_word_part(&parser))
            return nullptr;
    return parse_add_cost(scope->context, *rest, WORD_COST + text->len) ? g_strdup(text->str)
                                                                        : nullptr;
}

char *drake_parse_last_word(const DrakeScope *scope, SourceSpan *rest, DrakeWordMode mode,
                            const char *hint)
{
    if (drake_line_has_command(rest->start)) {
        DrakeScope dry_scope = *scope;
        dry_scope.is_dry_run = true;
        SourceSpan lookahead = *rest;
        g_autofree char *word = drake_parse_word(&dry_scope, &lookahead, mode);
        if (!word || !drake_end_line(scope->context, &lookahead, hint))
            return nullptr;
    }
    return drake_parse_word(scope, rest, mode);
}

bool drake_line_has_command(const char *cursor)
{
    return memmem(cursor, strcspn(cursor, "\n"), "$(", 2) != nullptr;
}
