/* Parses lines of `objects;parents;command;`, Define and Option. */
#include "rules/syntax/private.h"

enum {
    OBJECTS,
    PARENTS,
    COMMAND,
    RULE_FIELD_COUNT
};

typedef struct {
    const MacroTable *macros;
    GArray *options; /* for the next rule */
    SourceSpan line, fields[RULE_FIELD_COUNT];
    unsigned last_rule_line; /* the last line of the previous rule */
} DependencyFileParser;

typedef struct {
    const DependencyFileParser *parser;
    RuleBuilder *builder;
    unsigned entry_index;
} ParentExpansion;

static bool check_entry(const DependencyFileParser *parser, const char *text, SourceSpan span)
{
    ParseContext *context = parser->macros->context;
    if (*text == '^')
        return parse_add_error(context, span,
                               "\"%s\": ^ goes once, before all the parents; to make just one "
                               "optional, add [* MIN=0 *]",
                               text);
    if (*text == '"' || *text == '\'')
        return parse_add_error(context, span,
                               "file names take no quotes here, even with spaces in them");
    return macros_check_path(parser->macros, text, span);
}

static bool add_parent(char **texts, void *data)
{
    const ParentExpansion *expansion = data;
    const SourceSpan span = expansion->parser->fields[PARENTS];
    const char *text = texts[0] + (expansion->builder->rule->any_parent && *texts[0] == '^');
    return check_entry(expansion->parser, text, span) &&
           builder_add_parent(expansion->builder, skip_blanks(text), span, expansion->entry_index);
}

static void add_parents(const DependencyFileParser *parser, RuleBuilder *builder, const char *list)
{
    builder->rule->any_parent = *list == '^';
    g_autoptr(GPtrArray) entries = entry_split_list(list + builder->rule->any_parent);
    if (builder->rule->any_parent && entries->len == 0)
        parse_add_error(builder->context, parser->fields[PARENTS], "\"^\" has no parents after it");
    for (unsigned i = 0; i < entries->len && !builder->context->is_aborted; i++)
        macros_expand_loops(parser->macros, (char *[]){entries->pdata[i], nullptr},
                            parser->fields[PARENTS], add_parent,
                            &(ParentExpansion){parser, builder, i});
}

static void add_objects(const DependencyFileParser *parser, RuleBuilder *builder, const char *list)
{
    g_autoptr(GPtrArray) entries = entry_split_list(list);
    if (entries->len == 0)
        parse_add_error(builder->context, parser->fields[OBJECTS],
                        "the rule has no object before its first ;");
    for (unsigned i = 0; i < entries->len && !builder->context->is_aborted; i++)
        if (check_entry(parser, entries->pdata[i], parser->fields[OBJECTS]))
            builder_add_object(builder, entries->pdata[i], parser->fields[OBJECTS]);
}

static void check_inactive_formats(const RuleBuilder *builder, const char *command, SourceSpan span)
{
    if (builder->has_date_format || !builder_get_fields(builder) || strstr(command, "printf"))
        return;
    for (const char *brace = command; (brace = strchr(brace, '{')); brace++) {
        const size_t length = date_format_get_length(brace + 1, '}');
        if (length > 0)
            parse_add_warning(builder->context, span,
                              "\"%.*s\" is plain text, since no name in this rule has a date "
                              "format; to fill it in, write YEAR as {%%Y} in the object",
                              (int)length + 2, brace);
    }
}

static bool add_rule(char **texts, void *data)
{
    const DependencyFileParser *parser = data;
    g_auto(RuleBuilder) builder = rule_builder_new(parser->macros->context, parser->line, true);
    add_objects(parser, &builder, texts[OBJECTS]);
    add_parents(parser, &builder, texts[PARENTS]);
    g_autofree char *loop = macros_find_loop(parser->macros, texts[COMMAND]);
    if (loop)
        parse_add_error(builder.context, parser->fields[COMMAND],
                        "\"%s\" has no one value, since it is not in the object's name", loop);
    /* An invalid object or parent would cause spurious errors in the command. */
    if (builder_is_valid(&builder)) {
        builder_set_command(&builder, texts[COMMAND], parser->fields[COMMAND]);
        builder_check_quotes(&builder, texts[COMMAND], parser->fields[COMMAND]);
        check_inactive_formats(&builder, texts[COMMAND], parser->fields[COMMAND]);
    }
    for (unsigned i = 0; i < parser->options->len; i++)
        builder_set_option(&builder, &g_array_index(parser->options, ParsedOption, i));
    builder_finish(&builder);
    return builder_is_valid(&builder);
}

/* Removes a trailing comment, and trailing semicolons other than find's \; */
static void trim_command(char *command)
{
    g_autoptr(GArray) words = shell_split_words(command);
    char *end = command + strlen(command);
    const char *last_word_end = command;
    for (unsigned i = 0; i < words->len; i++) {
        const ShellWord word = g_array_index(words, ShellWord, i);
        if (word.role == WORD_COMMENT)
            end = command + (word.start - command);
        else
            last_word_end = word.end;
    }
    while (end > last_word_end && strchr("; \t", end[-1]))
        end--;
    *end = '\0';
    /* The lexer takes a no-break space for part of a word. */
    const size_t length = (size_t)(trim_blanks(command, end) - command);
    if (command[length] && !g_str_is_ascii(command + length))
        command[length] = '\0';
}

static void report_incomplete(const DependencyFileParser *parser, const char *defect)
{
    ParseContext *context = parser->macros->context;
    const SourceSpan line = parser->line;
    const char *hint = "to go on in the next line, end this one with \\";
    if (memmem(line.start, (size_t)(line.end - line.start), "<-", 2))
        hint = "a Drakefile must be named Drakefile, or end in .drake or .d";
    else if (parser->last_rule_line && parser->last_rule_line + 1 == line.line)
        hint = "if this continues the line above, end that one with \\";
    parse_add_error(context, line, "a rule is objects;parents;command; and this has %s; %s", defect,
                    hint);
}

static void parse_rule(DependencyFileParser *parser, SourceSpan rest)
{
    if (!span_take_field(&rest, ';', &parser->fields[OBJECTS]) ||
        !span_take_field(&rest, ';', &parser->fields[PARENTS])) {
        report_incomplete(parser, "fewer than two semicolons");
        return;
    }
    parser->fields[COMMAND] = rest;
    g_auto(GStrv) texts = g_new0(char *, RULE_FIELD_COUNT + 1);
    for (size_t i = 0; i < RULE_FIELD_COUNT; i++) {
        texts[i] = macros_expand_span(parser->macros, parser->fields[i]);
        if (!texts[i])
            return;
    }
    trim_command(texts[COMMAND]);
    if (!*texts[COMMAND]) {
        parser->last_rule_line = 0;
        report_incomplete(parser, "no command");
        return;
    }
    macros_expand_loops(parser->macros, texts, parser->line, add_rule, parser);
}

static void parse_option(DependencyFileParser *parser, SourceSpan rest)
{
    g_autofree char *name = nullptr;
    g_autofree char *value = nullptr;
    if (!macros_parse_pair(parser->macros, rest, "Option", &name, &value))
        return;
    const ParsedOption option = {g_steal_pointer(&name), g_steal_pointer(&value), rest};
    g_array_append_val(parser->options, option);
}

static void parse_line(DependencyFileParser *parser)
{
    static const char *const keywords[] = {"Define", "Option", nullptr};
    SourceSpan rest = parser->line, first;
    span_take_field(&rest, ';', &first);
    g_autofree char *word = span_get_text(first);
    if (g_ascii_strcasecmp(word, "Define") == 0) {
        macros_parse_define(parser->macros, rest);
    } else if (g_ascii_strcasecmp(word, "Option") == 0) {
        parse_option(parser, rest);
    } else {
        const char *suggestion =
            g_ascii_isupper(*word) ? find_nearest_name(word, keywords) : nullptr;
        if (suggestion && !strchr(word, '.'))
            parse_add_warning(parser->macros->context, first,
                              "\"%s\" is taken for a file to make; did you mean %s?", word,
                              suggestion);
        parse_rule(parser, parser->line);
        g_array_set_size(parser->options, 0);
        parser->last_rule_line = span_seek(parser->line, parser->line.end).line;
    }
}

void parse_dependency_file(const MacroTable *macros, SourceSpan file_span)
{
    g_autoptr(GArray) options = parsed_options_new();
    DependencyFileParser parser = {.macros = macros, .options = options};
    while (file_span.start < file_span.end && !macros->context->is_aborted) {
        const char first = *skip_blanks(file_span.start);
        const char after_semicolons = *skip_empty_fields(file_span.start);
        parser.line = span_take_line(&file_span, first != '#');
        if (first != '#' && after_semicolons != '\n' && after_semicolons)
            parse_line(&parser);
    }
    if (options->len > 0)
        parse_add_error(macros->context, g_array_index(options, ParsedOption, 0).span,
                        "an option goes above its rule, and no rule follows this one");
}
