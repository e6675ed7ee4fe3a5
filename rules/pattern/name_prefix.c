#include "rules/pattern/name_prefix.h"

#include "rules/pattern/private.h"

#include <string.h>

/* A position in the tokens of one path component, with the values known so far. */
typedef struct {
    const PatternToken *token;
    size_t offset; /* into a TOKEN_TEXT */
    Binding binding;
    int16_t values[COMPONENT_COUNT];
} NameCursor;

static bool start_cursor(const Pattern *pattern, const char *directory, NameCursor *cursor)
{
    *cursor = (NameCursor){.token = pattern->tokens};
    if (!pattern_match_directory(pattern, directory, &cursor->binding))
        return false;
    for (unsigned component = 0; component < COMPONENT_COUNT; component++)
        cursor->values[component] = (int16_t)date_get_component(&cursor->binding.date, component);
    size_t slash_count = 1;
    for (const char *c = directory; *c; c++)
        slash_count += *c == '/';
    for (; cursor->token->kind != TOKEN_END; cursor->token++)
        for (size_t i = 0; cursor->token->kind == TOKEN_TEXT && i < cursor->token->length; i++)
            if (cursor->token->text[i] == '/' && --slash_count == 0) {
                cursor->offset = i + 1;
                return true;
            }
    return false;
}

static int get_field_value(const NameCursor *cursor)
{
    const unsigned component = cursor->token->directive.component;
    const int year = cursor->values[FIELD_YEAR];
    return component == COMPONENT_SHORT_YEAR && year != FIELD_UNSET ? year % 100
                                                                    : cursor->values[component];
}

/* Appends tokens to `prefix` up to the end of the name or the first unknown value. */
static NamePrefixKind append_known_tokens(NameCursor *cursor, GString *prefix)
{
    for (; cursor->token->kind != TOKEN_END; cursor->token++, cursor->offset = 0) {
        const PatternToken *token = cursor->token;
        const Slice capture = token_get_capture(token, &cursor->binding);
        if (token->kind == TOKEN_TEXT) {
            const char *text = token->text + cursor->offset;
            const size_t length = strcspn(text, "/");
            g_string_append_len(prefix, text, (gssize)length);
            if (text[length])
                break;
        } else if (token->kind == TOKEN_DATE && !token->directive.is_end) {
            const int value = get_field_value(cursor);
            if (value == FIELD_UNSET)
                return PREFIX_BEFORE_FIELD;
            char text[MAX_DIRECTIVE_SIZE];
            g_string_append_len(prefix, text,
                                (gssize)directive_format(token->directive, value, text));
        } else if (capture.text) {
            g_string_append_len(prefix, capture.text, (gssize)capture.length);
        } else {
            return PREFIX_BEFORE_WILDCARD;
        }
    }
    return PREFIX_WHOLE_NAME;
}

/* Returns whether the fields that are coarser than `field` are known, and equal to those of
 * `start_date`. Only then do later dates sort after it. */
static bool is_sort_field(unsigned field, const int16_t *known, const Date *start_date)
{
    const bool has_year = known[FIELD_YEAR] == start_date->field[FIELD_YEAR];
    const bool has_month = known[FIELD_MONTH] == start_date->field[FIELD_MONTH];
    return field == FIELD_YEAR || (has_year && (field == FIELD_MONTH || field == FIELD_DOY)) ||
           (has_year && has_month && field == FIELD_MDAY);
}

char *pattern_format_name_prefix(const Pattern *pattern, const char *directory,
                                 const Date *start_date)
{
    NameCursor cursor;
    if (!start_cursor(pattern, directory, &cursor))
        return nullptr;
    GString *prefix = g_string_new(nullptr);
    while (append_known_tokens(&cursor, prefix) == PREFIX_BEFORE_FIELD && start_date) {
        const DateDirective directive = cursor.token->directive;
        if (directive.style != STYLE_PADDED ||
            !is_sort_field(directive.component, cursor.values, start_date) ||
            start_date->field[directive.component] == FIELD_UNSET)
            break;
        cursor.values[directive.component] = start_date->field[directive.component];
    }
    return g_string_free(prefix, false);
}

static void visit_prefixes(NameCursor cursor, GString *prefix, NamePrefixVisitor *visit, void *data)
{
    static const int max_values[COMPONENT_COUNT] = {
        [FIELD_YEAR] = LAST_YEAR,    [FIELD_MONTH] = 12,
        [FIELD_DEKAD] = 3,           [FIELD_PENTAD] = 6,
        [FIELD_MDAY] = 31,           [FIELD_DOY] = 366,
        [FIELD_HOUR] = 23,           [FIELD_MINUTE] = 59,
        [COMPONENT_SHORT_YEAR] = 99, [COMPONENT_ISO_YEAR] = LAST_YEAR,
        [COMPONENT_ISO_WEEK] = 53,   [COMPONENT_WEEKDAY] = DAYS_PER_WEEK,
    };
    const NamePrefixKind kind = append_known_tokens(&cursor, prefix);
    if (!visit(prefix->str, kind, data) || kind != PREFIX_BEFORE_FIELD)
        return;
    const size_t length = prefix->len;
    const unsigned component = cursor.token->directive.component;
    const int first = component == FIELD_MONTH || component == COMPONENT_WEEKDAY;
    for (int value = first; value <= max_values[component]; value++) {
        cursor.values[component] = (int16_t)value;
        visit_prefixes(cursor, g_string_truncate(prefix, length), visit, data);
    }
}

void pattern_visit_name_prefixes(const Pattern *pattern, const char *directory,
                                 NamePrefixVisitor *visit, void *data)
{
    NameCursor cursor;
    g_autoptr(GString) prefix = g_string_new(nullptr);
    if (start_cursor(pattern, directory, &cursor))
        visit_prefixes(cursor, prefix, visit, data);
}
