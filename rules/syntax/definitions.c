/* Define, $name$ and %name%. */
#include "rules/syntax/private.h"

static constexpr int MAX_LOOP_DEPTH = 16;

static size_t get_name_length(const char *text)
{
    size_t length = 0;
    while (g_ascii_isalnum(text[length]) || (unsigned char)text[length] >= 0x80 ||
           (text[length] && strchr("_-.", text[length])))
        length++;
    return length;
}

/* Returns the name in the $name$ or %name% at `cursor`, or nullptr. The caller frees it. */
static char *parse_reference(const char *cursor, char sigil)
{
    const size_t length = *cursor == sigil ? get_name_length(cursor + 1) : 0;
    return length > 0 && cursor[length + 1] == sigil ? g_strndup(cursor + 1, length) : nullptr;
}

/* Skips one character, an escape sequence, or a date format, whose %m%d is not a loop. */
static const char *skip_element(const char *cursor)
{
    const size_t format_length = *cursor == '{' ? date_format_get_length(cursor + 1, '}') : 0;
    if (format_length > 0 && !memchr(cursor, '$', format_length))
        return cursor + format_length + 2;
    return cursor + (*cursor == '\\' && cursor[1] ? 2 : 1);
}

/* Returns the next unescaped reference to a defined name, or the end of the text. */
static const char *find_reference(const MacroTable *macros, const char *cursor, char sigil,
                                  char **name)
{
    for (; *cursor; cursor = skip_element(cursor)) {
        *name = parse_reference(cursor, sigil);
        if (*name && g_hash_table_contains(macros->values, *name))
            break;
        g_clear_pointer(name, g_free);
    }
    return cursor;
}

/* Replaces `loop` with `item`, or each $name$ with its value if `loop` is nullptr. */
static char *substitute_references(const MacroTable *macros, const char *text, SourceSpan span,
                                   const char *loop, const char *item)
{
    g_autoptr(GString) result = g_string_new(nullptr);
    while (*text) {
        g_autofree char *name = nullptr;
        const char *reference = find_reference(macros, text, loop ? '%' : '$', &name);
        const size_t length = name ? strlen(name) + 2 : 0, old_length = result->len;
        g_string_append_len(result, text, reference - text);
        if (name && !loop)
            g_string_append(result, g_hash_table_lookup(macros->values, name));
        else if (name && strncmp(reference, loop, length) == 0)
            g_string_append(result, item);
        else
            g_string_append_len(result, reference, (gssize)length);
        if (!parse_add_cost(macros->context, span, result->len - old_length + 2 * length))
            return nullptr;
        if (result->len > MAX_FILE_BYTES) {
            parse_add_error(macros->context, span, "this expands past the limit of %d MiB",
                            MAX_FILE_BYTES >> 20);
            return nullptr;
        }
        text = reference + length;
    }
    return g_strdup(result->str);
}

char *macros_expand_span(const MacroTable *macros, SourceSpan span)
{
    g_autofree char *text = span_get_text(span);
    return substitute_references(macros, text, span, nullptr, nullptr);
}

/* Returns `span` without trailing semicolons and any comment after them. */
static SourceSpan trim_terminator(SourceSpan span)
{
    for (const char *cursor = span.start; cursor < span.end; cursor++)
        if (*cursor == ';' && *skip_blanks(cursor + 1) == '#')
            span.end = cursor;
    while ((span.end = trim_blanks(span.start, span.end)) > span.start && span.end[-1] == ';')
        span.end--;
    return span;
}

bool macros_parse_pair(const MacroTable *macros, SourceSpan rest, const char *keyword, char **name,
                       char **value)
{
    SourceSpan field;
    const bool has_value = span_take_field(&rest, ';', &field);
    *name = span_get_text(field);
    if (!has_value || !**name || (*name)[get_name_length(*name)])
        return parse_add_error(
            macros->context, field,
            "expected %s;name;value; with letters, digits, _, - or . in the name", keyword);
    *value = macros_expand_span(macros, trim_terminator(rest));
    return *value != nullptr;
}

void macros_parse_define(const MacroTable *macros, SourceSpan rest)
{
    g_autofree char *name = nullptr;
    g_autofree char *file_value = nullptr;
    if (!macros_parse_pair(macros, rest, "Define", &name, &file_value))
        return;
    const char *override = g_hash_table_lookup(macros->context->overrides, name);
    const char *value = override ? override : file_value;
    g_hash_table_insert(macros->values, g_strdup(name), g_strdup(value));
}

static bool is_percent_encoding(const char *cursor)
{
    return cursor[0] == '%' && g_ascii_isxdigit(cursor[1]) && g_ascii_isxdigit(cursor[2]);
}

static bool report_undefined(const MacroTable *macros, const char *name, char sigil,
                             SourceSpan span)
{
    if (g_hash_table_contains(macros->values, name))
        return parse_add_error(macros->context, span,
                               "\"%c%s%c\" was used in a definition before it was defined", sigil,
                               name, sigil);
    g_autofree char *hint = suggest_table_key(name, macros->values);
    return parse_add_error(macros->context, span, "\"%c%s%c\" is not defined above%s", sigil, name,
                           sigil, hint);
}

bool macros_check_path(const MacroTable *macros, const char *path, SourceSpan span)
{
    const bool is_url = strstr(path, "://") != nullptr;
    for (const char *cursor = path; *cursor; cursor = skip_element(cursor)) {
        /* The pattern parser has the better message for an invalid date format. */
        if (*cursor == '{' && is_date_format_start(cursor + 1) && strchr(cursor, '}') &&
            strchr(cursor, '}')[-1] != '%')
            cursor = strchr(cursor, '}');
        if (!strchr("$%", *cursor) || g_ascii_isdigit(cursor[1]) ||
            (is_url && is_percent_encoding(cursor)))
            continue;
        g_autofree char *name = parse_reference(cursor, *cursor);
        if (name)
            return report_undefined(macros, name, *cursor, span);
        name = g_strndup(cursor + 1, get_identifier_length(cursor + 1));
        if (*name && (*cursor == '$' || g_hash_table_contains(macros->values, name)))
            return parse_add_error(macros->context, span,
                                   "\"%c%s\" is not closed: a definition is used as %c%s%c",
                                   *cursor, name, *cursor, name, *cursor);
    }
    return true;
}

char *macros_find_loop(const MacroTable *macros, const char *text)
{
    g_autofree char *name = nullptr;
    find_reference(macros, text, '%', &name);
    return name ? g_strconcat("%", name, "%", nullptr) : nullptr;
}

typedef struct {
    const MacroTable *macros;
    SourceSpan span;
    MacroLoopVisitor *visit;
    void *data;
} LoopExpansion;

static char **bind_loop(const LoopExpansion *expansion, char **texts, const char *loop,
                        const char *item)
{
    g_auto(GStrv) bound = g_new0(char *, g_strv_length(texts) + 1);
    if (!parse_add_cost(expansion->macros->context, expansion->span, WORD_COST + strlen(item)))
        return nullptr;
    size_t i = 0;
    do {
        bound[i] = substitute_references(expansion->macros, texts[i], expansion->span, loop, item);
        if (!bound[i])
            return nullptr;
    } while (texts[++i]);
    return g_steal_pointer(&bound);
}

static bool expand_loops(const LoopExpansion *expansion, char **texts, unsigned depth)
{
    const MacroTable *macros = expansion->macros;
    g_autofree char *loop = macros_find_loop(macros, texts[0]);
    if (!loop)
        return expansion->visit(texts, expansion->data);
    if (depth == MAX_LOOP_DEPTH)
        return parse_add_error(macros->context, expansion->span,
                               "\"%s\" holds itself, or loops are nested past the limit of %d",
                               loop, MAX_LOOP_DEPTH);
    g_autofree char *name = g_strndup(loop + 1, strlen(loop) - 2);
    const char *list = g_hash_table_lookup(macros->values, name);
    if (!parse_add_cost(macros->context, expansion->span, strlen(list) * 4))
        return false;
    g_autoptr(GPtrArray) items = entry_split_list(list);
    if (items->len == 0)
        return parse_add_error(macros->context, expansion->span, "\"%s\" has no items", loop);
    for (unsigned i = 0; i < items->len; i++) {
        g_auto(GStrv) bound = bind_loop(expansion, texts, loop, items->pdata[i]);
        if (!bound || !expand_loops(expansion, bound, depth + 1))
            return false;
    }
    return true;
}

bool macros_expand_loops(const MacroTable *macros, char **texts, SourceSpan span,
                         MacroLoopVisitor *visit, void *data)
{
    return expand_loops(&(LoopExpansion){macros, span, visit, data}, texts, 0);
}
