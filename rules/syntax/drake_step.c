/* Parses a Drakefile step or method. */
#include "rules/syntax/drake_private.h"

#include "rules/pattern/path.h"

static constexpr size_t MAX_LOOKAHEAD = 4096; /* for a command in a header, in bytes */

typedef struct {
    ParseContext *context;
    const DrakeScope *scope;
    SourceSpan *rest;
    DrakeStep *step;
    const DrakeStep *method;
    enum {
        METHOD_USE,
        METHOD_APPEND,
        METHOD_REPLACE
    } mode;
} DrakeStepParser;

static void clear_file(void *file)
{
    g_free(((DrakeFileEntry *)file)->text);
}

static DrakeStep *step_new(const DrakeScope *scope, SourceSpan span)
{
    DrakeStep *step = g_new(DrakeStep, 1);
    *step = (DrakeStep){
        .span = span,
        .outputs = g_array_new(FALSE, FALSE, sizeof(DrakeFileEntry)),
        .inputs = g_array_new(FALSE, FALSE, sizeof(DrakeFileEntry)),
        .options = parsed_options_new(),
        .body = g_string_new(nullptr),
        .variables = g_hash_table_ref(scope->variables),
        .references = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
        .directory = g_strdup(scope->directory),
    };
    g_array_set_clear_func(step->outputs, clear_file);
    g_array_set_clear_func(step->inputs, clear_file);
    return step;
}

void drake_step_free(DrakeStep *step)
{
    g_array_unref(step->outputs);
    g_array_unref(step->inputs);
    g_array_unref(step->options);
    g_string_free(step->body, TRUE);
    g_hash_table_unref(step->variables);
    g_hash_table_unref(step->references);
    g_free(step->directory);
    g_free(step->base);
    g_free(step->method_name);
    g_free(step->unsupported_message);
    g_free(step);
}

static bool accept_text(SourceSpan *rest, const char *text)
{
    if (strncmp(rest->start, text, strlen(text)) != 0)
        return false;
    *rest = span_seek(*rest, rest->start + strlen(text));
    return true;
}

void drake_skip_whitespace(SourceSpan *rest)
{
    *rest = span_seek(*rest, skip_blanks(rest->start));
}

static void skip_to_line_end(SourceSpan *rest)
{
    drake_skip_whitespace(rest);
    if (*rest->start == ';')
        *rest = span_seek(*rest, strchrnul(rest->start, '\n'));
}

static void skip_line_breaks(SourceSpan *rest)
{
    do
        skip_to_line_end(rest);
    while (accept_text(rest, "\n"));
}

bool drake_end_line(ParseContext *context, SourceSpan *rest, const char *hint)
{
    skip_to_line_end(rest);
    return !*rest->start || accept_text(rest, "\n") ||
           parse_add_error(context, *rest, "\"%.*s\" is not expected here; %s",
                           (int)strcspn(rest->start, " \t\n"), rest->start, hint);
}

static char *join_path(const char *directory, const char *name)
{
    if (!directory || !*directory || *name == '/' || g_str_has_prefix(name, "~/") ||
        path_get_scheme_length(name))
        return g_strdup(name);
    return g_strconcat(directory, g_str_has_suffix(directory, "/") ? "" : "/", name, nullptr);
}

/* Takes ownership of `message`. */
static void set_unsupported(DrakeStep *step, SourceSpan span, char *message)
{
    g_free(step->unsupported_message);
    step->unsupported_message = message;
    step->unsupported_span = span;
}

/* BASE is not recorded as a reference: it locates files, and the body may also read it. */
static char *resolve_file_name(const DrakeStepParser *parser, const char *name, bool uses_base)
{
    DrakeScope scope = *parser->scope;
    scope.references = nullptr;
    const bool has_scheme = g_str_has_prefix(name, "hdfs:") || g_str_has_prefix(name, "s3:") ||
                            g_str_has_prefix(name, "file:");
    const char *base = uses_base && !has_scheme ? drake_lookup_variable(&scope, "BASE") : nullptr;
    g_autofree char *path = join_path(base, name);
    if (g_str_has_prefix(path, "hdfs:") || g_str_has_prefix(path, "s3:"))
        return g_steal_pointer(&path);
    if (base && *base && !parser->step->base) {
        g_autofree char *joined = join_path(scope.directory, base);
        parser->step->base = path_canonicalize(joined, parser->context->directory);
    }
    /* The default of BASE is a literal path, whatever characters it has. */
    const char *relative = path_strip_directory(path, parser->context->directory);
    if (relative && strpbrk(parser->context->directory, "\\{}*[")) {
        g_autofree char *prefix = pattern_escape(parser->context->directory);
        return join_path(prefix, relative + strspn(relative, "/"));
    }
    g_autofree char *directory = pattern_escape(scope.directory);
    return join_path(directory, path + (g_str_has_prefix(path, "file:") ? strlen("file:") : 0));
}

static bool parse_auxiliary(const DrakeStepParser *parser, DrakeFileEntry *file)
{
    SourceSpan *rest = parser->rest;
    while (drake_skip_whitespace(rest), strncmp(rest->start, "[*", 2) == 0) {
        const char *close = strstr(rest->start + 2, "*]");
        if (!close || file->is_tag)
            return parse_add_error(parser->context, *rest,
                                   close ? "\"[*\" cannot follow a tag"
                                         : "\"[*\" is never closed by *]");
        g_autoptr(GString) text = g_string_new(file->text);
        while (rest->start < close + 2) {
            g_autofree char *name = drake_parse_reference(rest->start);
            const char *value = name ? drake_require_variable(parser->scope, name, *rest) : nullptr;
            if (name && !value)
                return false;
            if (value)
                g_string_append(text, value);
            else
                g_string_append_c(text, *rest->start == '\n' ? ' ' : *rest->start);
            *rest = span_seek(*rest, rest->start + (name ? strlen(name) + 3 : 1));
        }
        g_free(file->text);
        file->text = g_strdup(text->str);
    }
    return true;
}

/* Returns nullptr if `path` is supported. */
static const char *describe_unsupported_path(const char *path, bool is_output)
{
    if (g_str_has_prefix(path, "hdfs:"))
        return "\"hdfs:\" paths are not supported";
    if (!g_str_has_prefix(path, "s3:"))
        return nullptr;
    if (is_output)
        return "\"s3:\" outputs are not supported";
    return path_get_scheme_length(path) ? nullptr : "an S3 path is s3://BUCKET/KEY";
}

static bool parse_file(const DrakeStepParser *parser, GArray *files)
{
    ParseContext *context = parser->context;
    SourceSpan *rest = parser->rest;
    DrakeFileEntry file = {.span = *rest};
    if (*rest->start == '^')
        return parse_add_error(context, *rest,
                               "\"^\" starts a template, which is not supported; use a {capture}");
    file.is_optional = accept_text(rest, "?");
    file.is_tag = accept_text(rest, "%");
    const bool uses_base = !accept_text(rest, "!");
    g_autofree char *name = drake_parse_word(parser->scope, rest, AS_FILE_NAME);
    if (!name)
        return false;
    if (!*name)
        return parse_add_error(context, file.span, "a file name is missing here, or is empty");
    file.text = file.is_tag ? g_strdup(name) : resolve_file_name(parser, name, uses_base);
    const bool is_valid = parse_auxiliary(parser, &file);
    file.span.end = rest->start;
    const char *defect = file.is_tag
                             ? nullptr
                             : describe_unsupported_path(file.text, files == parser->step->outputs);
    if (defect) {
        set_unsupported(parser->step, file.span, g_strdup(defect));
        clear_file(&file);
    } else {
        g_array_append_val(files, file);
    }
    return is_valid;
}

static bool parse_files(const DrakeStepParser *parser, GArray *files)
{
    SourceSpan *rest = parser->rest;
    drake_skip_whitespace(rest);
    if (!*rest->start || strchr("\n;[", *rest->start) || strncmp(rest->start, "<-", 2) == 0)
        return true;
    while (parse_file(parser, files)) {
        if (!accept_text(rest, ","))
            return true;
        skip_line_breaks(rest);
    }
    return false;
}

static bool set_interpreter(const DrakeStepParser *parser, const char *name, SourceSpan span)
{
    static const char *const names[] = {
        [INTERPRETER_SHELL] = "shell", [INTERPRETER_PYTHON] = "python", [INTERPRETER_R] = "R",
        [INTERPRETER_RUBY] = "ruby",   [INTERPRETER_NODE] = "node",     nullptr};
    for (Interpreter index = 0; names[index]; index++) {
        if (g_ascii_strcasecmp(name, names[index]) == 0) {
            parser->step->interpreter = index;
            return parser->step->has_interpreter = true;
        }
    }
    if (strcmp(name, "eval") == 0 || g_str_has_prefix(name, "c4")) {
        set_unsupported(parser->step, span,
                        g_strdup_printf("\"%s\" steps are not supported", name));
        return parser->step->has_interpreter = true;
    }
    return parse_add_error(parser->context, span,
                           "\"%s\" is not shell, python, R, ruby or node; an option is written "
                           "+name, -name or name:value",
                           name);
}

static bool set_method(DrakeStepParser *parser, const char *name, SourceSpan span)
{
    parser->method = g_hash_table_lookup(parser->scope->methods, name);
    g_free(parser->step->method_name);
    parser->step->method_name = g_strdup(name);
    if (parser->method)
        return true;
    g_autofree char *hint = suggest_table_key(name, parser->scope->methods);
    return parse_add_error(parser->context, span, "\"%s\" is not a method defined above%s", name,
                           hint);
}

static bool set_mode(DrakeStepParser *parser, const char *name, SourceSpan span)
{
    static const char *const modes[] = {
        [METHOD_USE] = "use", [METHOD_APPEND] = "append", [METHOD_REPLACE] = "replace"};
    for (parser->mode = 0; parser->mode < G_N_ELEMENTS(modes); parser->mode++)
        if (strcmp(name, modes[parser->mode]) == 0)
            return true;
    return parse_add_error(parser->context, span, "\"%s\" is not use, append or replace", name);
}

static bool set_option(DrakeStepParser *parser, const char *name, const char *value,
                       SourceSpan span)
{
    ParseContext *context = parser->context;
    g_autofree char *key = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
    if (strcmp(key, "protocol") == 0)
        return set_interpreter(parser, value, span);
    if (strcmp(key, "method") == 0)
        return set_method(parser, value, span);
    if (strcmp(key, "method-mode") == 0)
        return set_mode(parser, value, span);
    if (strcmp(key, "branch") == 0 || strcmp(key, "template") == 0)
        return parse_add_error(context, span, "\"%s\" is a part of Drake that is not supported",
                               name);
    if (strcmp(key, "timecheck") == 0) {
        bool is_on;
        if (!boolean_parse(value, &is_on))
            return parse_add_error(context, span, "\"%s\" is written +timecheck or -timecheck",
                                   name);
        parser->step->timecheck = is_on ? 1 : -1;
        return true;
    }
    const char *suggestion = find_nearest_name(
        key, (const char *[]){"timecheck", "method", "method-mode", "protocol", nullptr});
    if (suggestion)
        return parse_add_error(context, span, "\"%s\" is not an option; did you mean %s?", name,
                               suggestion);
    const ParsedOption option = {g_strdup(name), g_strdup(value), span};
    g_array_append_val(parser->step->options, option);
    return parse_add_cost(context, span, WORD_COST);
}

static bool parse_option(DrakeStepParser *parser)
{
    SourceSpan *rest = parser->rest, span = *rest;
    const char *flag = accept_text(rest, "+") ? "yes" : accept_text(rest, "-") ? "no" : nullptr;
    g_autofree char *name = g_strndup(rest->start, drake_get_name_length(rest->start));
    if (!*name)
        return parse_add_error(parser->context, span,
                               "expected ], or an option: +name, -name or name:value");
    accept_text(rest, name);
    if (flag || !accept_text(rest, ":")) {
        span.end = rest->start;
        return flag ? set_option(parser, name, flag, span) : set_interpreter(parser, name, span);
    }
    drake_skip_whitespace(rest);
    g_autofree char *value = drake_parse_word(parser->scope, rest, AS_OPTION);
    span.end = rest->start;
    return value && ((parser->scope->is_dry_run && strstr(value, DRY_RUN_OUTPUT)) ||
                     set_option(parser, name, value, span));
}

static bool parse_options(DrakeStepParser *parser)
{
    SourceSpan *rest = parser->rest;
    drake_skip_whitespace(rest);
    const SourceSpan open = *rest;
    if (!accept_text(rest, "["))
        return true;
    for (skip_line_breaks(rest); !accept_text(rest, "]"); skip_line_breaks(rest)) {
        if (!strchr(rest->start, ']'))
            return parse_add_error(parser->context, open, "\"[\" is never closed by ]");
        if (!parse_option(parser))
            return false;
        accept_text(rest, ",");
    }
    return true;
}

/* Empty lines and comments in column 0 belong to the body only if an indented line follows. */
static void parse_body(const DrakeStepParser *parser)
{
    GString *body = parser->step->body;
    size_t indentation = 0, empty_line_count = 0;
    for (SourceSpan rest = *parser->rest; *rest.start && strchr(" \t\n;", *rest.start);) {
        const SourceSpan line = span_take_line(&rest, false);
        const size_t line_indentation = strspn(line.start, " \t");
        empty_line_count += line.start == line.end;
        if (line_indentation == 0 || (body->len == 0 && line.start[line_indentation] == ';'))
            continue;
        if (body->len == 0)
            indentation = line_indentation, empty_line_count = 0;
        for (; empty_line_count > 0; empty_line_count--)
            g_string_append_c(body, '\n');
        const char *start = line.start + MIN(line_indentation, indentation);
        g_string_append_c(g_string_append_len(body, start, line.end - start), '\n');
        *parser->rest = rest;
    }
}

static bool apply_method(const DrakeStepParser *parser)
{
    const DrakeStep *method = parser->method;
    DrakeStep *step = parser->step;
    ParseContext *context = parser->context;
    if (parser->mode == METHOD_USE && step->body->len > 0)
        return parse_add_error(context, step->span,
                               "the step has both a method and a body; add method-mode:append or "
                               "method-mode:replace");
    if (parser->mode != METHOD_REPLACE)
        g_string_prepend(step->body, method->body->str);
    for (unsigned i = 0; i < method->options->len; i++) {
        ParsedOption option = g_array_index(method->options, ParsedOption, i);
        if (!parse_add_cost(context, step->span,
                            WORD_COST + strlen(option.name) + strlen(option.value)))
            return false;
        option.name = g_strdup(option.name);
        option.value = g_strdup(option.value);
        g_array_insert_val(step->options, i, option);
    }
    if (method->unsupported_message && !step->has_interpreter)
        set_unsupported(step, step->span, g_strdup(method->unsupported_message));
    step->interpreter = step->has_interpreter ? step->interpreter : method->interpreter;
    step->timecheck = step->timecheck ? step->timecheck : method->timecheck;
    return parse_add_cost(context, step->span, step->body->len);
}

static bool parse_header(DrakeStepParser *parser)
{
    SourceSpan *rest = parser->rest;
    if (!parse_files(parser, parser->step->outputs))
        return false;
    SourceSpan continuation = *rest;
    skip_line_breaks(&continuation);
    if (accept_text(&continuation, "<-")) {
        *rest = continuation;
        return parse_files(parser, parser->step->inputs);
    }
    const bool has_arrow = memmem(rest->start, strcspn(rest->start, "\n"), "<-", 2) != nullptr;
    return parse_add_error(parser->context, *rest,
                           has_arrow
                               ? "expected a comma or <-; a name with spaces needs 'quotes'"
                               : "expected <-, as in outputs <- inputs; a step's commands are "
                                 "indented, and a comment starts with ;");
}

static bool parse_first_line(DrakeStepParser *parser, bool is_method)
{
    return (is_method || parse_header(parser)) && parse_options(parser) &&
           drake_end_line(parser->context, parser->rest,
                          "files are separated by commas, and commands go on indented lines");
}

static DrakeStep *parse_step(DrakeScope *scope, SourceSpan *rest, bool is_method)
{
    g_autoptr(DrakeStep) step = step_new(scope, *rest);
    DrakeStepParser parser = {scope->context, scope, .rest = rest, .step = step};
    scope->references = step->references;
    const bool is_valid = parse_add_cost(scope->context, *rest, PATTERN_COST * 4) &&
                          parse_first_line(&parser, is_method);
    scope->references = nullptr;
    if (!is_valid)
        return nullptr;
    parse_body(&parser);
    step->span.end = rest->start;
    return !parser.method || apply_method(&parser) ? g_steal_pointer(&step) : nullptr;
}

DrakeStep *drake_parse_step(DrakeScope *scope, SourceSpan *rest, bool is_method)
{
    /* A step that is refused must not have run the commands in its header. */
    if (memmem(rest->start, MIN((size_t)(rest->end - rest->start), MAX_LOOKAHEAD), "$(", 2)) {
        DrakeScope dry_scope = *scope;
        dry_scope.is_dry_run = true;
        SourceSpan lookahead = *rest;
        g_autoptr(DrakeStep) step = step_new(scope, *rest);
        DrakeStepParser parser = {scope->context, &dry_scope, .rest = &lookahead, .step = step};
        if (!parse_first_line(&parser, is_method)) {
            *rest = lookahead;
            return nullptr;
        }
    }
    return parse_step(scope, rest, is_method);
}
