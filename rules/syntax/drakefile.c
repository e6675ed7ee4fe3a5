/* Parses Drakefile statements: assignments, steps, methods and includes. */

#include "rules/pattern/path.h"
#include "rules/syntax/drake_private.h"

static constexpr int MAX_INCLUDE_DEPTH = 32;

typedef enum {
    DIRECTIVE_INCLUDE,
    DIRECTIVE_CALL,
    DIRECTIVE_CONTEXT
} DrakeDirective;

typedef struct {
    DrakeScope scope;
    GPtrArray *steps, *methods;
    unsigned depth;
} DrakefileParser;

static void parse_statements(DrakefileParser *parser, SourceSpan rest);

bool is_drakefile_name(const char *name)
{
    return strcmp(name, "Drakefile") == 0 || g_str_has_suffix(name, ".drake") ||
           g_str_has_suffix(name, ".d");
}

static bool parse_assignment(DrakeScope *scope, SourceSpan *rest, const char *operator_start)
{
    const SourceSpan span = *rest;
    static const char hint[] = "a value with spaces needs quotes";
    const bool is_default = *operator_start == ':';
    g_autofree char *name = g_strndup(span.start, drake_get_name_length(span.start));
    const bool is_file_variable = g_hash_table_contains(scope->variables, name);
    const char *old_value = is_default ? drake_lookup_variable(scope, name) : nullptr;
    const bool keeps_value = old_value && *old_value;
    *rest = span_seek(*rest, operator_start + 1 + is_default);
    drake_skip_whitespace(rest);
    g_autofree char *parsed =
        drake_parse_last_word(scope, rest, keeps_value ? AS_SKIPPED : AS_VALUE, hint);
    g_autofree char *value = g_strdup(keeps_value ? old_value : parsed ? parsed : "");
    if (is_default && !is_file_variable)
        g_hash_table_insert(scope->context->overridable, g_strdup(name), g_strdup(value));
    const char *override = g_hash_table_lookup(scope->context->overrides, name);
    if (!is_default && g_strcmp0(override, g_hash_table_lookup(scope->variables, name)) == 0 &&
        override)
        parse_add_warning(scope->context, span,
                          "\"%s\" is set here in spite of -D; write := to let -D decide", name);
    /* Define `name` even after an error, so that its uses are not reported as undefined. */
    drake_set_variable(scope, name, value, span);
    return parsed && drake_end_line(scope->context, rest, hint);
}

static bool parse_nested(DrakefileParser *parser, SourceSpan file_span, SourceSpan include_span)
{
    ParseContext *context = parser->scope.context;
    if (parser->depth == MAX_INCLUDE_DEPTH) {
        parse_add_error(context, include_span,
                        "includes are nested past the limit of %d; does a file include itself?",
                        MAX_INCLUDE_DEPTH);
        context->is_aborted = true;
    }
    if (!parse_add_cost(context, include_span,
                        FILE_COST + (size_t)(file_span.end - file_span.start)))
        return false;
    parser->depth++;
    parse_statements(parser, file_span);
    parser->depth--;
    return true;
}

static void parse_in_new_scope(DrakefileParser *parser, SourceSpan file_span,
                               SourceSpan include_span)
{
    DrakeScope *scope = &parser->scope;
    const DrakeScope outer = *scope;
    parse_add_cost(scope->context, include_span,
                   (size_t)g_hash_table_size(outer.methods) * WORD_COST);
    scope->variables = g_hash_table_ref(outer.variables);
    scope->methods = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, outer.methods);
    for (void *name, *method; g_hash_table_iter_next(&iterator, &name, &method);)
        g_hash_table_insert(scope->methods, g_strdup(name), method);
    parse_nested(parser, file_span, include_span);
    g_hash_table_unref(scope->variables);
    g_hash_table_unref(scope->methods);
    *scope = outer;
}

static bool parse_include(DrakefileParser *parser, SourceSpan *rest, DrakeDirective directive)
{
    static const char hint[] = "a name with spaces needs quotes";
    DrakeScope *scope = &parser->scope;
    ParseContext *context = scope->context;
    drake_skip_whitespace(rest);
    const SourceSpan span = *rest;
    g_autofree char *name = drake_parse_last_word(scope, rest, AS_VALUE, hint);
    if (!name)
        return false;
    if (!*name)
        return parse_add_error(context, span, "the name of a file is missing here");
    g_autofree char *working_directory =
        g_canonicalize_filename(scope->directory, context->directory);
    g_autofree char *canonical = path_canonicalize(name, working_directory);
    g_autofree char *path = g_canonicalize_filename(canonical, working_directory);
    g_autoptr(GError) error = nullptr;
    SourceSpan file_span;
    if (!parse_load_file(context, path, &file_span, &error))
        return parse_add_error(context, span, "%s", error->message);
    if (!drake_end_line(context, rest, hint))
        return false;
    const char *outer = scope->directory;
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *context_directory = path_canonicalize(parent, context->directory);
    scope->directory = directive == DIRECTIVE_CONTEXT ? context_directory : outer;
    if (directive == DIRECTIVE_CALL)
        parse_in_new_scope(parser, file_span, span);
    else
        parse_nested(parser, file_span, span);
    scope->directory = outer;
    return true;
}

static bool parse_generated(DrakefileParser *parser, SourceSpan *rest)
{
    ParseContext *context = parser->scope.context;
    const SourceSpan span = *rest;
    g_autofree char *output = drake_parse_word(&parser->scope, rest, AS_VALUE);
    if (!output)
        return false;
    g_autofree char *name = g_strdup_printf("the output of %s:%u", span.file, span.line);
    g_autoptr(GError) error = nullptr;
    SourceSpan file_span;
    if (!parse_load_text(context, name, g_string_new(output), &file_span, &error))
        return parse_add_error(context, span, "cannot read the command's output: %s",
                               error->message);
    return parse_nested(parser, file_span, span) &&
           drake_end_line(context, rest, "the command stands alone");
}

static bool parse_method(DrakefileParser *parser, SourceSpan *rest, const char *parentheses)
{
    g_autofree char *name = g_strndup(rest->start, drake_get_name_length(rest->start));
    *rest = span_seek(*rest, parentheses + 2);
    DrakeStep *method = drake_parse_step(&parser->scope, rest, true);
    if (method) {
        g_ptr_array_add(parser->methods, method);
        g_hash_table_insert(parser->scope.methods, g_steal_pointer(&name), method);
    }
    return method != nullptr;
}

static bool is_line_end(const char *cursor)
{
    cursor = skip_blanks(cursor);
    return !*cursor || *cursor == '\n' || *cursor == ';';
}

static bool parse_statement(DrakefileParser *parser, SourceSpan *rest)
{
    static const char *const directives[] = {[DIRECTIVE_INCLUDE] = "include",
                                             [DIRECTIVE_CALL] = "call",
                                             [DIRECTIVE_CONTEXT] = "context"};
    const char *cursor = rest->start;
    if (is_line_end(cursor))
        return drake_end_line(parser->scope.context, rest, "");
    if (*cursor == ' ' || *cursor == '\t')
        return parse_add_error(
            parser->scope.context, *rest,
            "this line is indented, but no step is above it; a statement starts in column 0");
    if (*cursor == '#')
        return parse_add_error(parser->scope.context, *rest,
                               "a comment in a Drakefile starts with ;");
    const size_t length = drake_get_name_length(cursor + (*cursor == '%'));
    const char *next = cursor + (*cursor == '%') + length;
    next = skip_blanks(next);
    for (DrakeDirective i = 0; *cursor == '%' && i < G_N_ELEMENTS(directives); i++) {
        if (length == strlen(directives[i]) && strncmp(cursor + 1, directives[i], length) == 0 &&
            *next != ',' && *next != '<' && (next > cursor + 1 + length || is_line_end(next))) {
            *rest = span_seek(*rest, next);
            return parse_include(parser, rest, i);
        }
    }
    /* "year=2020/a.csv <- b" is a step, not an assignment. */
    if (*cursor != '%' && length > 0 && (*next == '=' || strncmp(next, ":=", 2) == 0) &&
        !memmem(next, strcspn(next, "\n;'\"("), "<-", 2))
        return parse_assignment(&parser->scope, rest, next);
    if (*cursor != '%' && length > 0 && strncmp(next, "()", 2) == 0)
        return parse_method(parser, rest, next);
    const char *command_end =
        strncmp(cursor, "$(", 2) == 0 ? shell_skip_substitution(cursor, rest->end) : nullptr;
    if (command_end && is_line_end(command_end))
        return parse_generated(parser, rest);
    DrakeStep *step = drake_parse_step(&parser->scope, rest, false);
    if (step)
        g_ptr_array_add(parser->steps, step);
    return step != nullptr;
}

static void parse_statements(DrakefileParser *parser, SourceSpan rest)
{
    while (rest.start < rest.end && !parser->scope.context->is_aborted) {
        const char *start = rest.start;
        if (parse_statement(parser, &rest))
            continue;
        /* Error recovery: skip to the next line that starts in column 0. */
        if (rest.start == start || rest.start != rest.line_start)
            span_take_line(&rest, false);
        while (*rest.start && strchr(" \t\n", *rest.start))
            span_take_line(&rest, false);
    }
}

GHashTable *parse_drakefile(ParseContext *context, GHashTable *variables, SourceSpan file_span)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new_with_free_func((GDestroyNotify)drake_step_free);
    g_autoptr(GPtrArray) methods = g_ptr_array_new_with_free_func((GDestroyNotify)drake_step_free);
    g_autoptr(GHashTable) methods_by_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    DrakefileParser parser = {
        {context, variables, methods_by_name, .directory = ""}, steps, methods, 0};
    parse_statements(&parser, file_span);
    drake_add_rules(context, steps);
    return parser.scope.variables;
}
