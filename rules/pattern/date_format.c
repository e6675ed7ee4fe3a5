#include "rules/pattern/date_format.h"

#include "rules/pattern/error.h"

#include <string.h>

static constexpr size_t ABBREVIATION_LENGTH = 3;
static constexpr size_t MAX_FORMAT_LENGTH = 256;

static const char *const MONTH_NAMES[] = {"January",   "February", "March",    "April",
                                          "May",       "June",     "July",     "August",
                                          "September", "October",  "November", "December"};
static const char *const WEEKDAY_NAMES[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                            "Friday", "Saturday", "Sunday"};

static const struct {
    char letter;
    uint8_t component;
    DirectiveStyle style;
} CONVERSIONS[] = {
    {'Y', FIELD_YEAR, STYLE_PADDED},           {'y', COMPONENT_SHORT_YEAR, STYLE_PADDED},
    {'m', FIELD_MONTH, STYLE_PADDED},          {'b', FIELD_MONTH, STYLE_ABBREVIATION},
    {'h', FIELD_MONTH, STYLE_ABBREVIATION},    {'B', FIELD_MONTH, STYLE_FULL_NAME},
    {'d', FIELD_MDAY, STYLE_PADDED},           {'j', FIELD_DOY, STYLE_PADDED},
    {'H', FIELD_HOUR, STYLE_PADDED},           {'M', FIELD_MINUTE, STYLE_PADDED},
    {'G', COMPONENT_ISO_YEAR, STYLE_PADDED},   {'V', COMPONENT_ISO_WEEK, STYLE_PADDED},
    {'u', COMPONENT_WEEKDAY, STYLE_PADDED},    {'a', COMPONENT_WEEKDAY, STYLE_ABBREVIATION},
    {'A', COMPONENT_WEEKDAY, STYLE_FULL_NAME},
};

bool is_date_format_start(const char *text)
{
    return *text == '%' || (g_str_has_prefix(text, END_PREFIX) && text[strlen(END_PREFIX)] == '%');
}

static bool apply_flag(DateDirective *directive, char flag)
{
    if (flag == '-') {
        const bool is_number = !directive_is_name(*directive);
        directive->style = STYLE_UNPADDED;
        return is_number;
    }
    directive->letter_case = flag == '^' ? CASE_UPPER : CASE_LOWER;
    return directive_is_name(*directive);
}

/* `cursor` is at a %. Returns the length of the directive, or 0 on error. */
static size_t parse_directive(const char *cursor, DateFormatItem *item, GError **error)
{
    const bool has_flag = cursor[1] && strchr("-^,", cursor[1]);
    const char letter = cursor[1 + has_flag];
    const size_t length = 1U + has_flag + (letter != '\0');
    memcpy(item->text, cursor, length);
    for (size_t i = 0; i < G_N_ELEMENTS(CONVERSIONS); i++) {
        item->directive.component = CONVERSIONS[i].component;
        item->directive.style = CONVERSIONS[i].style;
        if (CONVERSIONS[i].letter == letter &&
            (!has_flag || apply_flag(&item->directive, cursor[1])))
            return length;
    }
    if (letter == 'S')
        return rules_set_error(error,
                               "\"%s\" is finer than a minute; after the braces write the digits, "
                               "or a * in a parent",
                               item->text);
    return rules_set_error(
        error,
        "\"%s\" is not one of %%Y %%y %%m %%b %%B %%d %%j %%H %%M %%F %%G %%V %%u "
        "%%a %%A, with - before a number's letter or ^ or , before a name's",
        item->text);
}

static bool append_items(GArray *items, const char *cursor, bool is_end, GError **error)
{
    while (*cursor) {
        DateFormatItem item = {.directive.is_end = is_end};
        size_t length = 1;
        if (g_str_has_prefix(cursor, "%F")) {
            append_items(items, "%Y-%m-%d", is_end, error);
            cursor += 2;
            continue;
        }
        if (*cursor == '%')
            length = parse_directive(cursor, &item, error);
        else if (g_ascii_iscntrl(*cursor) || strchr("{}*\\", *cursor))
            return rules_set_error(error, "a date format cannot contain a brace, a star, a "
                                          "backslash or a control character");
        else
            item.literal = *cursor;
        if (length == 0)
            return false;
        g_array_append_val(items, item);
        cursor += length;
    }
    return true;
}

GArray *date_format_parse(const char *format, size_t length, GError **error)
{
    g_autofree char *text = g_strndup(format, length);
    const bool is_end = g_str_has_prefix(text, END_PREFIX);
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(DateFormatItem));
    return append_items(items, text + (is_end ? strlen(END_PREFIX) : 0), is_end, error)
               ? g_steal_pointer(&items)
               : nullptr;
}

size_t date_format_get_length(const char *text, char terminator)
{
    const char *end = is_date_format_start(text)
                          ? memchr(text, terminator, strnlen(text, MAX_FORMAT_LENGTH))
                          : nullptr;
    g_autoptr(GArray) items =
        end ? date_format_parse(text, (size_t)(end - text), nullptr) : nullptr;
    return items ? (size_t)(end - text) : 0;
}

static bool is_directive_determined(DateDirective directive, const DateSet *set)
{
    if (directive.is_end)
        return date_set_is_contiguous(set);
    if (directive.component < FIELD_COUNT)
        return set->fields & FIELD_BIT(directive.component);
    return date_set_has_year(set) &&
           (directive.component == COMPONENT_SHORT_YEAR || set->fields & FIELD_BIT(FIELD_DOY));
}

bool date_format_is_determined(const char *format, size_t length, const DateSet *set)
{
    g_autoptr(GArray) items = date_format_parse(format, length, nullptr);
    for (unsigned i = 0; i < items->len; i++) {
        const DateFormatItem *item = &g_array_index(items, DateFormatItem, i);
        if (!item->literal && !is_directive_determined(item->directive, set))
            return false;
    }
    return true;
}

char *date_format_expand(const char *format, const DateSet *set, const Date *date)
{
    g_autoptr(GArray) items = date_format_parse(format, strlen(format), nullptr);
    GString *result = g_string_new(nullptr);
    for (unsigned i = 0; i < items->len; i++) {
        const DateFormatItem *item = &g_array_index(items, DateFormatItem, i);
        const int value =
            item->literal ? FIELD_UNSET : directive_get_value(item->directive, set, date);
        char text[MAX_DIRECTIVE_SIZE];
        if (item->literal)
            g_string_append_c(result, item->literal);
        else if (value != FIELD_UNSET)
            g_string_append_len(result, text,
                                (gssize)directive_format(item->directive, value, text));
    }
    return g_string_free(result, FALSE);
}

size_t component_get_width(unsigned component)
{
    if (component < FIELD_COUNT)
        return (size_t)DATE_FIELDS[component].width;
    return component == COMPONENT_ISO_YEAR ? 4 : component == COMPONENT_WEEKDAY ? 1 : 2;
}

int date_get_component(const Date *date, unsigned component)
{
    if (component < FIELD_COUNT)
        return date->field[component];
    const int year = date->field[FIELD_YEAR], doy = date->field[FIELD_DOY];
    if (component == COMPONENT_SHORT_YEAR)
        return year == FIELD_UNSET ? FIELD_UNSET : year % 100;
    if (year == FIELD_UNSET || doy == FIELD_UNSET)
        return FIELD_UNSET;
    const WeekDate week_date = epoch_minutes_to_week_date(
        shift_epoch_minutes(day_to_epoch_minutes(year, 1, 1), FIELD_DOY, doy - 1));
    if (component == COMPONENT_WEEKDAY)
        return week_date.weekday;
    return component == COMPONENT_ISO_YEAR ? week_date.year : week_date.week;
}

int directive_get_value(DateDirective directive, const DateSet *set, const Date *date)
{
    if (!directive.is_end)
        return date_get_component(date, directive.component);
    if (date->field[FIELD_YEAR] == FIELD_UNSET)
        return FIELD_UNSET;
    const Date last = epoch_minutes_to_date(date_set_get_period(set, date).end - 1);
    return last.field[FIELD_YEAR] > LAST_YEAR ? FIELD_UNSET
                                              : date_get_component(&last, directive.component);
}

static size_t format_name(DateDirective directive, int value, char *text)
{
    const char *name =
        directive.component == FIELD_MONTH ? MONTH_NAMES[value - 1] : WEEKDAY_NAMES[value - 1];
    const size_t length = directive.style == STYLE_FULL_NAME ? strlen(name) : ABBREVIATION_LENGTH;
    for (size_t i = 0; i < length; i++) {
        text[i] = name[i];
        if (directive.letter_case == CASE_UPPER)
            text[i] = g_ascii_toupper(name[i]);
        else if (directive.letter_case == CASE_LOWER)
            text[i] = g_ascii_tolower(name[i]);
    }
    return length;
}

size_t directive_format(DateDirective directive, int value, char text[MAX_DIRECTIVE_SIZE])
{
    if (directive_is_name(directive))
        return format_name(directive, value, text);
    size_t length = directive.style == STYLE_PADDED ? component_get_width(directive.component) : 1;
    for (int rest = value; directive.style == STYLE_UNPADDED && rest >= 10; rest /= 10)
        length++;
    unsigned rest = (unsigned)value;
    for (size_t i = length; i > 0; i--, rest /= 10)
        text[i - 1] = (char)('0' + rest % 10);
    return length;
}

size_t directive_parse_name(DateDirective directive, const char *text, int *value)
{
    const int count = directive.component == FIELD_MONTH ? (int)G_N_ELEMENTS(MONTH_NAMES)
                                                         : (int)G_N_ELEMENTS(WEEKDAY_NAMES);
    for (*value = 1; *value <= count; ++*value) {
        char name[MAX_DIRECTIVE_SIZE];
        const size_t length = format_name(directive, *value, name);
        if (strncmp(text, name, length) == 0)
            return length;
    }
    return 0;
}

char *directive_get_text(DateDirective directive)
{
    static const char *const case_flags[] = {
        [CASE_TITLE] = "", [CASE_UPPER] = "^", [CASE_LOWER] = ","};
    const bool is_unpadded = directive.style == STYLE_UNPADDED;
    for (size_t i = 0; i < G_N_ELEMENTS(CONVERSIONS); i++)
        if (CONVERSIONS[i].component == directive.component &&
            CONVERSIONS[i].style == (is_unpadded ? STYLE_PADDED : directive.style))
            return g_strdup_printf("{%s%%%s%c}", directive.is_end ? END_PREFIX : "",
                                   is_unpadded ? "-" : case_flags[directive.letter_case],
                                   CONVERSIONS[i].letter);
    return nullptr;
}
