/* Converts a Drakefile step's body to a command. */
#include "rules/syntax/drake_private.h"

void drake_collect_references(const DrakeStep *step)
{
    for (const char *cursor = step->body->str; *cursor;) {
        char *reference = drake_parse_reference(cursor);
        if (reference)
            g_hash_table_add(step->references, reference);
        /* In the shell a variable follows a $; other languages look it up by a quoted name. */
        const size_t length = get_identifier_length(cursor);
        const char *previous = cursor - (cursor > step->body->str);
        if (length > 0 && (step->interpreter != INTERPRETER_SHELL || strchr("${", *previous)))
            g_hash_table_add(step->references, g_strndup(cursor, length));
        cursor += MAX(length, 1);
    }
}

/* Returns whether `parent` matches exactly one file for each object. */
static bool is_single_file(const RuleBuilder *builder, const Parent *parent)
{
    const bool is_weekly_object =
        builder->objects->len > 0 && pattern_get_date_set(builder->objects->pdata[0])->is_weekly;
    const DateSet *date_set = pattern_get_date_set(parent->pattern);
    return !pattern_has_star(parent->pattern) && !pattern_is_ranged(parent->pattern) &&
           (!is_weekly_object || !date_set->fields || date_set->is_weekly) &&
           !(pattern_get_capture_mask(parent->pattern) & ~builder_get_captures(builder)) &&
           !(pattern_get_field_mask(parent->pattern) & ~builder_get_fields(builder)) &&
           window_get_size(&parent->window) == 1 && !parent->window.has_since;
}

/* Returns UINT_MAX if the count differs between objects. */
static unsigned count_inputs(const RuleBuilder *builder)
{
    unsigned count = 0;
    for (unsigned i = 0; i < builder->parents->len; i++) {
        const Parent *parent = &g_array_index(builder->parents, Parent, i);
        if (!parent->is_unlisted && !is_single_file(builder, parent))
            return UINT_MAX;
        count += !parent->is_unlisted;
    }
    return count;
}

typedef struct {
    RuleBuilder *builder;
    DrakeScope scope;
    SourceSpan span;
    unsigned input_count;
    GString *expanded;
} DrakeBodyParser;

/* Adds `name` if it is `prefix` followed by nothing, S, N or an index below `count`. */
static bool add_path_variable(const DrakeBodyParser *body, const char *name, const char *prefix,
                              unsigned count)
{
    if (!g_str_has_prefix(name, prefix))
        return false;
    const char *suffix = name + strlen(prefix);
    const bool is_indexed = !suffix[strspn(suffix, "0123456789")];
    if (!is_indexed && strcmp(suffix, "S") != 0 && strcmp(suffix, "N") != 0)
        return false;
    if (is_indexed && g_ascii_strtoull(suffix, nullptr, 10) >= count)
        parse_add_error(body->scope.context, body->span,
                        "\"$[%s]\" stands for nothing: the step lists %u, numbered from 0", name,
                        count);
    builder_add_part(body->builder, PART_VARIABLE, 0, name, strlen(name));
    return true;
}

static bool add_placeholder(const DrakeBodyParser *body, const char *name)
{
    RuleBuilder *builder = body->builder;
    if (is_date_format_start(name)) {
        builder_add_date_format(builder, name, strlen(name), body->span);
        return true;
    }
    TimeVariable variable;
    const int capture = capture_table_find(builder->pattern_context.captures, name, strlen(name));
    if (capture >= 0 && builder_get_captures(builder) & 1U << capture) {
        builder_add_part(builder, PART_CAPTURE, capture, name, strlen(name));
        return true;
    }
    return add_path_variable(body, name, "INPUT", body->input_count) ||
           add_path_variable(body, name, "OUTPUT", builder->objects->len) ||
           (time_variable_lookup(name, strlen(name), &variable) &&
            builder_add_time_variable(builder, variable, name));
}

static void append_literal(const DrakeBodyParser *body, const char *text, size_t length)
{
    g_string_append_len(body->builder->text, text, (gssize)length);
    g_string_append_len(body->expanded, text, (gssize)length);
}

static void expand_body(const DrakeBodyParser *body, const char *cursor)
{
    while (*cursor && !body->scope.context->is_aborted) {
        const bool is_escaped = *cursor == '\\';
        const size_t format_length = g_str_has_prefix(cursor + is_escaped, "$[")
                                         ? date_format_get_length(cursor + is_escaped + 2, ']')
                                         : 0;
        g_autofree char *name = format_length > 0
                                    ? g_strndup(cursor + is_escaped + 2, format_length)
                                    : drake_parse_reference(cursor + is_escaped);
        const size_t length = name ? strlen(name) + 3 : 1;
        cursor += name && is_escaped;
        if (!name || is_escaped) {
            append_literal(body, cursor, length);
        } else if (add_placeholder(body, name)) {
            g_string_append_len(body->expanded, cursor, (gssize)length);
        } else {
            const char *value = drake_require_variable(&body->scope, name, body->span);
            append_literal(body, value ? value : "", value ? strlen(value) : 0);
        }
        cursor += length;
    }
}

static bool is_name_character(char character)
{
    return g_ascii_isalnum(character) || (character && strchr("_-.$", character));
}

/* Returns whether `text` contains the basename of a literal `pattern`, or else its prefix. */
static bool contains_path(RuleBuilder *builder, const char *text, const Pattern *pattern)
{
    const bool is_literal = pattern_is_literal(pattern);
    const char *name = pattern_get_prefix(pattern), *slash = strrchr(name, '/');
    name = is_literal && slash ? slash + 1 : name;
    if (!*name || !parse_add_cost(builder->context, builder->span, strlen(text) / 16))
        return false;
    for (const char *cursor = text; (cursor = strstr(cursor, name)); cursor++)
        if ((cursor == text || !is_name_character(cursor[-1])) &&
            !(is_literal && is_name_character(cursor[strlen(name)])))
            return true;
    return false;
}

static bool has_reference(const DrakeStep *step, const char *prefix, const char *suffix)
{
    g_autofree char *name = g_strconcat(prefix, suffix, nullptr);
    return g_hash_table_contains(step->references, name);
}

static bool references_file(const DrakeStep *step, const char *prefix, unsigned index)
{
    g_autofree char *number = g_strdup_printf("%u", index);
    return has_reference(step, prefix, number) || (index == 0 && has_reference(step, prefix, ""));
}

static void compute_coverage(RuleBuilder *builder, const DrakeStep *step, const char *text)
{
    Rule *rule = builder->rule;
    rule->is_staged = true;
    for (unsigned i = 0; i < builder->objects->len; i++)
        rule->is_staged &=
            (has_reference(step, "OUTPUT", "S") || references_file(step, "OUTPUT", i)) &&
            !contains_path(builder, text, builder->objects->pdata[i]);
    bool has_fixed_indexes = true;
    for (unsigned i = 0; i < builder->parents->len; i++) {
        Parent *parent = &g_array_index(builder->parents, Parent, i);
        has_fixed_indexes &= is_single_file(builder, parent);
        parent->has_placeholder = !parent->is_unlisted &&
                                  (has_reference(step, "INPUT", "S") ||
                                   (has_fixed_indexes && references_file(step, "INPUT", i))) &&
                                  !contains_path(builder, text, parent->pattern);
    }
}

void builder_set_drake_body(RuleBuilder *builder, const DrakeStep *step)
{
    Command *command = &builder->rule->command;
    const DrakeScope scope = {.context = builder->context, .variables = step->variables};
    const DrakeBodyParser body = {builder, scope, step->span, count_inputs(builder),
                                  g_string_new(nullptr)};
    expand_body(&body, step->body->str);
    command->text = g_strchomp(g_string_free(body.expanded, FALSE));
    command->interpreter = step->interpreter;
    command->paths_in_environment = true;
    compute_coverage(builder, step, command->text);
    command->tolerates_cleanup_failure =
        step->interpreter == INTERPRETER_SHELL &&
        g_regex_match_simple("(?<![\\w./-])(rm|mkdir)\\s", command->text, G_REGEX_RAW, 0);
    builder_check_quotes(builder, command->text, step->span);
    if (step->interpreter == INTERPRETER_SHELL)
        builder_add_scripts(builder, command->text, step->span);
}
