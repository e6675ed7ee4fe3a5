/* Splits a dependency file's command at placeholders and literal object or parent paths. */
#include "rules/syntax/private.h"

typedef struct {
    RuleBuilder *builder;
    const char *command;
    SourceSpan span;
    unsigned parent_entry_count;
    GHashTable *shell_variables;
} CommandSplitter;

typedef struct {
    CommandPartKind kind;
    size_t name_length, length;
} PlaceholderMatch;

static bool is_word_character(char character)
{
    return g_ascii_isalpha(character) || character == '_';
}

static bool match_placeholder(const char *cursor, PlaceholderMatch *match)
{
    static const struct {
        const char *name;
        CommandPartKind kind;
    } names[] = {
        {"OBJECT", PART_OBJECTS}, {"DEPENDLIST", PART_PARENT_LIST}, {"DEPEND", PART_PARENTS}};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const size_t length = strlen(names[i].name);
        if (strncmp(cursor, names[i].name, length) != 0)
            continue;
        const size_t digit_count =
            names[i].kind == PART_PARENT_LIST ? 0 : strspn(cursor + length, "0123456789");
        *match = (PlaceholderMatch){names[i].kind, length, length + digit_count};
        return !is_word_character(cursor[match->length]);
    }
    return false;
}

static void add_placeholder(const CommandSplitter *splitter, const char *cursor,
                            PlaceholderMatch match)
{
    RuleBuilder *builder = splitter->builder;
    const bool is_object = match.kind == PART_OBJECTS,
               is_numbered = match.length > match.name_length;
    const unsigned count = is_object ? builder->objects->len : splitter->parent_entry_count;
    const guint64 number =
        is_numbered ? g_ascii_strtoull(cursor + match.name_length, nullptr, 10) : 1;
    if (is_numbered && (number < 1 || number > count))
        parse_add_error(builder->context, splitter->span,
                        "\"%.*s\" stands for nothing: the rule lists %u %s%s, numbered from 1",
                        (int)match.length, cursor, count, is_object ? "object" : "parent",
                        count == 1 ? "" : "s");
    else
        builder_add_part(builder, match.kind, is_numbered ? (int)number - 1 : PART_ALL, cursor,
                         match.length);
}

static int match_capture(const RuleBuilder *builder, const char *cursor, size_t *length)
{
    const size_t name = *cursor == '{' ? get_identifier_length(cursor + 1) : 0;
    *length = name + 2;
    return name > 0 && cursor[name + 1] == '}'
               ? capture_table_find(builder->pattern_context.captures, cursor + 1, name)
               : -1;
}

/* Returns the length of the date format at `cursor` with its braces, or 0. A rule without one in
 * its names has none in its command, where {%d} may be meant for printf. */
static size_t match_date_format(const RuleBuilder *builder, const char *cursor)
{
    const size_t length =
        builder->has_date_format && *cursor == '{' ? date_format_get_length(cursor + 1, '}') : 0;
    return length > 0 ? length + 2 : 0;
}

/* Returns the length of the time variable, placeholder or capture at `cursor`, or 0. */
static size_t get_replaceable_length(const RuleBuilder *builder, const char *cursor)
{
    TimeVariable variable;
    PlaceholderMatch placeholder;
    size_t length;
    if (match_date_format(builder, cursor) > 0)
        return match_date_format(builder, cursor);
    if (time_variable_parse(cursor, true, &variable))
        return variable.length;
    if (match_placeholder(cursor, &placeholder))
        return placeholder.length;
    return match_capture(builder, cursor, &length) >= 0 ? length : 0;
}

/* Returns the start of the name in $name, ${name}, ${#name} or ${!name}. */
static const char *find_variable_name(const char *dollar)
{
    return dollar[1] != '{' ? dollar + 1 : dollar + 2 + (dollar[2] == '#' || dollar[2] == '!');
}

/* BASE_YEAR=1990 must not be substituted if the command uses $BASE_YEAR. */
static GHashTable *find_shell_variables(const char *command)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (const char *dollar = command; (dollar = strchr(dollar, '$')); dollar++) {
        const char *name = find_variable_name(dollar);
        g_hash_table_add(names, g_strndup(name, get_identifier_length(name)));
    }
    return names;
}

static size_t match_shell_name(const CommandSplitter *splitter, const char *cursor)
{
    if (cursor > splitter->command &&
        (is_word_character(cursor[-1]) || g_ascii_isdigit(cursor[-1])))
        return 0;
    const size_t length = get_identifier_length(cursor);
    if (length == 0 || get_replaceable_length(splitter->builder, cursor) == length)
        return 0;
    g_autofree char *name = g_strndup(cursor, length);
    return g_hash_table_contains(splitter->shell_variables, name) ? length : 0;
}

/* Returns the length of $YEAR or ${name}, which the shell expands. */
static size_t match_shell_variable(const CommandSplitter *splitter, const char *dollar)
{
    const char *name = find_variable_name(dollar);
    PlaceholderMatch placeholder;
    if (match_placeholder(name, &placeholder))
        parse_add_error(splitter->builder->context, splitter->span,
                        "\"%.*s\" is not a shell variable; write %.*s alone",
                        (int)(name - dollar + placeholder.length), dollar, (int)placeholder.length,
                        name);
    return (size_t)(name - dollar) + get_identifier_length(name);
}

/* Returns the number of bytes consumed. */
static size_t split_next(const CommandSplitter *splitter, const char *cursor)
{
    RuleBuilder *builder = splitter->builder;
    TimeVariable variable;
    PlaceholderMatch placeholder;
    size_t length = match_shell_name(splitter, cursor);
    if (length > 0) {
        g_string_append_len(builder->text, cursor, (gssize)length);
        return length;
    }
    length = match_date_format(builder, cursor);
    if (length > 0) {
        builder_add_date_format(builder, cursor + 1, length - 2, splitter->span);
        return length;
    }
    if (time_variable_parse(cursor, true, &variable)) {
        if (!builder_add_time_variable(builder, variable, cursor))
            parse_add_error(builder->context, splitter->span,
                            "\"%.*s\" has no one value, since the object's name does not fix it; "
                            "for the plain word, put \\ before it",
                            (int)variable.length, cursor);
        return variable.length;
    }
    if ((cursor == splitter->command || !is_word_character(cursor[-1])) &&
        match_placeholder(cursor, &placeholder)) {
        add_placeholder(splitter, cursor, placeholder);
        return placeholder.length;
    }
    const int capture = match_capture(builder, cursor, &length);
    if (capture >= 0) {
        if (!(builder_get_captures(builder) & 1U << capture))
            parse_add_error(builder->context, splitter->span,
                            "\"%.*s\" has no one value, since it is not in the object's name",
                            (int)length, cursor);
        builder_add_part(builder, PART_CAPTURE, capture, cursor, length);
        return length;
    }
    const size_t escaped_length = *cursor == '\\' ? get_replaceable_length(builder, cursor + 1) : 0;
    if (escaped_length > 0) {
        g_string_append_len(builder->text, cursor + 1, (gssize)escaped_length);
        return escaped_length + 1;
    }
    length = *cursor == '$' ? match_shell_variable(splitter, cursor) : 1;
    length += *cursor == '\\' && (cursor[1] == '\\' || cursor[1] == '$');
    g_string_append_len(builder->text, cursor, (gssize)length);
    return length;
}

static const char *split_text(const CommandSplitter *splitter, const char *cursor, const char *end)
{
    while (cursor < end && !splitter->builder->context->is_aborted)
        cursor += split_next(splitter, cursor);
    return cursor;
}

static void split_command(const CommandSplitter *splitter)
{
    RuleBuilder *builder = splitter->builder;
    g_autoptr(GArray) words = shell_split_words(splitter->command);
    const char *cursor = splitter->command;
    for (unsigned i = 0; i < words->len; i++) {
        const ShellWord word = g_array_index(words, ShellWord, i);
        g_autoptr(Pattern) pattern = builder_parse_word(builder, word);
        const int entry =
            pattern ? GPOINTER_TO_INT(g_hash_table_lookup(builder->entries, pattern)) : 0;
        if (entry == 0)
            continue;
        split_text(splitter, cursor, word.start);
        builder_add_part(builder, entry < 0 ? PART_OBJECTS : PART_PARENT, ABS(entry) - 1,
                         word.start, (size_t)(word.end - word.start));
        cursor = word.end;
    }
    split_text(splitter, cursor, cursor + strlen(cursor));
}

static void compute_coverage(const CommandSplitter *splitter)
{
    RuleBuilder *builder = splitter->builder;
    /* Element 0 is the unnumbered placeholder, and element i + 1 is entry i. */
    g_autofree bool *objects = g_new0(bool, builder->objects->len + 1);
    g_autofree bool *parents = g_new0(bool, splitter->parent_entry_count + 1);
    for (unsigned i = 0; i < builder->parts->len; i++) {
        const CommandPart *part = &g_array_index(builder->parts, CommandPart, i);
        if (part->kind == PART_OBJECTS)
            objects[part->index + 1] = true;
        else if (part->kind == PART_PARENTS || part->kind == PART_PARENT_LIST)
            parents[part->index + 1] = true;
        else if (part->kind == PART_PARENT)
            g_array_index(builder->parents, Parent, part->index).has_placeholder = true;
    }
    builder->rule->is_staged = true;
    for (unsigned i = 0; i < builder->objects->len; i++)
        builder->rule->is_staged &= objects[0] || objects[i + 1];
    for (unsigned i = 0; i < builder->parents->len; i++) {
        Parent *parent = &g_array_index(builder->parents, Parent, i);
        parent->has_placeholder |= parents[0] || parents[parent->entry_index + 1];
    }
}

void builder_set_command(RuleBuilder *builder, const char *command, SourceSpan span)
{
    g_autoptr(GHashTable) shell_variables = find_shell_variables(command);
    CommandSplitter splitter = {builder, command, span, 0, shell_variables};
    if (builder->parents->len > 0)
        splitter.parent_entry_count =
            g_array_index(builder->parents, Parent, builder->parents->len - 1).entry_index + 1;
    builder->rule->command.text = g_strdup(command);
    split_command(&splitter);
    compute_coverage(&splitter);
    builder_add_scripts(builder, command, span);
    spell_check_command(builder->context, span, command);
}
