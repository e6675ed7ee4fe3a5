#include "rules/syntax/pattern_entry.h"

#include "rules/model/limits.h"
#include "rules/pattern/error.h"
#include "rules/syntax/blanks.h"

#include <string.h>

static constexpr int MAX_FILTERS = 1000;
static constexpr unsigned MAX_COUNT = 1000000000;

typedef struct {
    Parent *parent;
    DateSet *date_set;
    bool is_parent;
    const char *text; /* the current item of the auxiliary list */
    GError **error;
    char **offset_item; /* owned; OFFSET is applied after STEP, wherever it is written */
} EntryParser;

/* Sets the error to the quoted current item followed by the message, and returns false. */
#define REJECT_ITEM(parser, format, ...)                                                           \
    rules_set_error((parser)->error, "\"%s\" " format, (parser)->text __VA_OPT__(, ) __VA_ARGS__)

/* A week has no field of its own. */
static constexpr DateField UNIT_WEEK = FIELD_DOY;

/* Indexed by DateField. */
static const char *const UNITS[] = {"YEAR", "MONTH", "DEKAD",  "PENTAD", "DAY",
                                    "WEEK", "HOUR",  "MINUTE", nullptr};

/* Also accepts the plural. */
static bool parse_unit(const EntryParser *parser, const char *text, DateField *unit)
{
    for (size_t i = 0; UNITS[i]; i++) {
        const size_t length = strlen(UNITS[i]);
        if (strncmp(text, UNITS[i], length) == 0 && !text[length + (text[length] == 'S')]) {
            *unit = (DateField)i;
            return true;
        }
    }
    return REJECT_ITEM(
        parser, "needs one of the units MINUTE, HOUR, DAY, WEEK, PENTAD, DEKAD, MONTH, YEAR");
}

/* Parses a count and a unit, such as 30MINUTE. */
static bool parse_duration(const EntryParser *parser, const char *text, int *count, DateField *unit)
{
    g_autofree char *digits = g_strndup(text, strspn(text, "0123456789"));
    unsigned number;
    if (!number_parse(digits, MAX_COUNT, &number))
        return REJECT_ITEM(parser, "needs a number and a unit, such as 1DAY");
    *count = (int)number;
    return parse_unit(parser, text + strlen(digits), unit);
}

/* "0" leaves `unit` unchanged. */
static bool parse_shift_bound(const EntryParser *parser, const char *text, int *count,
                              DateField *unit)
{
    *count = 0;
    if (strcmp(text, "0") == 0)
        return true;
    const bool is_minus = g_str_has_prefix(text, "MINUS");
    if (!is_minus && !g_str_has_prefix(text, "PLUS"))
        return REJECT_ITEM(parser, "is not a range such as MINUS29DAY..0");
    const DateField previous_unit = *unit;
    if (!parse_duration(parser, text + strlen(is_minus ? "MINUS" : "PLUS"), count, unit))
        return false;
    *count = is_minus ? -*count : *count;
    return previous_unit == FIELD_COUNT || previous_unit == *unit ||
           REJECT_ITEM(parser, "must have the same unit at both ends");
}

static bool parse_shift(const EntryParser *parser, const char *text)
{
    g_auto(GStrv) bounds = g_strsplit(text, "..", 2);
    DateShift shift = {.unit = FIELD_COUNT};
    if (!parse_shift_bound(parser, bounds[0], &shift.first, &shift.unit) ||
        !parse_shift_bound(parser, bounds[1] ? bounds[1] : bounds[0], &shift.last, &shift.unit))
        return false;
    if (shift.first > shift.last)
        return REJECT_ITEM(parser, "descends; put the earlier end first");
    shift.is_weeks = shift.unit == UNIT_WEEK;
    shift.unit = shift.is_weeks ? FIELD_MDAY : shift.unit;
    return shift.unit == FIELD_COUNT ||
           window_add_shift(&parser->parent->window, shift, parser->error);
}

static bool parse_since(const EntryParser *parser, const char *value)
{
    DateWindow *window = &parser->parent->window;
    if (window->has_since)
        return REJECT_ITEM(parser, "is a second SINCE");
    window->has_since = true;
    window->since_month = window->since_mday = 1;
    if (!g_ascii_isdigit(*value)) {
        const bool is_valid = parse_unit(parser, value, &window->since_unit);
        window->is_since_week = window->since_unit == UNIT_WEEK;
        return is_valid;
    }
    g_autofree char *in_common_year = g_strconcat("2001-", value, nullptr);
    Period day;
    if (!period_parse(in_common_year, &day) || day.end - day.start != MINUTES_PER_DAY)
        return REJECT_ITEM(parser, "needs a month and day that every year has, such as 10-01");
    const Date date = epoch_minutes_to_date(day.start);
    window->since_month = date.field[FIELD_MONTH];
    window->since_mday = date.field[FIELD_MDAY];
    return true;
}

static bool parse_step(const EntryParser *parser, const char *value)
{
    DateSet *date_set = parser->date_set;
    int count = 0;
    DateField unit = FIELD_YEAR;
    if (date_set->is_iso_week)
        return REJECT_ITEM(parser, "does not apply to a name with a week number");
    if (date_set->step)
        return REJECT_ITEM(parser, "is a second STEP");
    if (!parse_duration(parser, value, &count, &unit))
        return false;
    if (unit == UNIT_WEEK) {
        date_set_set_weekly(date_set);
        return (count == 1 && date_set_is_contiguous(date_set) && date_set_has_day(date_set)) ||
               REJECT_ITEM(parser, "must be 1WEEK, on a name with a full date");
    }
    if (unit == FIELD_MINUTE && count % 60 == 0) {
        unit = FIELD_HOUR;
        count /= 60;
    }
    unit = unit == FIELD_MDAY ? FIELD_DOY : unit;
    const int maximum =
        unit >= FIELD_HOUR ? MINUTES_PER_DAY / DATE_FIELDS[unit].minutes : DATE_FIELDS[unit].max;
    if (unit == FIELD_DEKAD || unit == FIELD_PENTAD || count < 1 || count > maximum)
        return REJECT_ITEM(parser, "is no step: it takes MINUTE or HOUR up to a day, DAY or MONTH "
                                   "up to a year, or YEAR");
    const unsigned required_fields =
        FIELD_BIT(unit) | (unit == FIELD_MINUTE ? FIELD_BIT(FIELD_HOUR) : 0);
    if (required_fields & ~date_set->fields)
        return REJECT_ITEM(parser, "is finer than the time variables in the name");
    date_set->step = count;
    date_set->step_unit = unit;
    return true;
}

static bool parse_offset(const EntryParser *parser, const char *value)
{
    DateSet *date_set = parser->date_set;
    int count = 0;
    DateField unit = FIELD_YEAR;
    if (!date_set->step || date_set->is_iso_week)
        return REJECT_ITEM(parser, "needs a STEP");
    if (!parse_duration(parser, value, &count, &unit))
        return false;
    if (date_set->step_unit == FIELD_YEAR && date_set->step == 1 && unit == FIELD_MONTH) {
        date_set->step_unit = FIELD_MONTH;
        date_set->step = DATE_FIELDS[FIELD_MONTH].max;
    }
    const bool is_in_minutes = date_set->step_unit >= FIELD_DOY;
    if (is_in_minutes ? unit < FIELD_MDAY || unit == UNIT_WEEK : unit != date_set->step_unit)
        return REJECT_ITEM(parser, "needs the unit %s",
                           is_in_minutes ? "MINUTE, HOUR or DAY" : UNITS[date_set->step_unit]);
    const int64_t offset = (int64_t)count * (is_in_minutes ? DATE_FIELDS[unit].minutes : 1);
    const int step_scale = is_in_minutes ? DATE_FIELDS[date_set->step_unit].minutes : 1;
    if (offset >= (int64_t)date_set->step * step_scale)
        return REJECT_ITEM(parser, "must be shorter than the STEP");
    unsigned required_fields = is_in_minutes ? 0 : FIELD_BIT(unit);
    if (is_in_minutes && offset % MINUTES_PER_DAY)
        required_fields = FIELD_BIT(FIELD_HOUR) | (offset % 60 ? FIELD_BIT(FIELD_MINUTE) : 0);
    if (required_fields & ~date_set->fields)
        return REJECT_ITEM(parser, "is finer than the time variables in the name");
    date_set->step_offset = (int)offset;
    return is_in_minutes && offset >= (int64_t)360 * MINUTES_PER_DAY
               ? REJECT_ITEM(parser, "must be shorter than 360 days")
               : true;
}

static bool parse_min(const EntryParser *parser, const char *value)
{
    Parent *parent = parser->parent;
    const bool is_percent = g_str_has_suffix(value, "%");
    g_autofree char *digits = g_strndup(value, strlen(value) - is_percent);
    if (parent->has_min)
        return REJECT_ITEM(parser, "is a second MIN");
    parent->has_min = true;
    return number_parse(digits, is_percent ? 100 : MAX_COUNT,
                        is_percent ? &parent->min_percent : &parent->min_count) ||
           REJECT_ITEM(parser, "needs a count, or a whole percentage up to 100%%");
}

static bool parse_filter_value(const EntryParser *parser, TimeVariable variable, bool is_week,
                               const char *text, int *value)
{
    const DateFieldInfo *field =
        is_week ? &(DateFieldInfo){.min = 1, .max = 53} : &DATE_FIELDS[variable.field];
    const int minimum = variable.short_year ? 0 : field->min;
    const int maximum = variable.short_year ? 99 : field->max;
    unsigned number;
    if (!number_parse(text, (unsigned)maximum, &number) || (int)number < minimum)
        return REJECT_ITEM(parser, "needs numbers from %d to %d, in a range A-B or a list A/B/C",
                           minimum, maximum);
    *value = variable.short_year ? pattern_expand_short_year(parser->parent->pattern, (int)number)
                                 : (int)number;
    return true;
}

/* With `is_week`, the values are week numbers, which select the DOY of a week's Thursday. */
static bool parse_filter(const EntryParser *parser, TimeVariable variable, bool is_week,
                         const char *value)
{
    if (is_week && !parser->date_set->is_iso_week)
        return REJECT_ITEM(parser, "needs a weekly name, such as {%%G}-W{%%V}");
    if (!parser->is_parent && !(parser->date_set->fields & FIELD_BIT(variable.field)))
        return REJECT_ITEM(parser, "filters %s, which the name does not have",
                           DATE_FIELDS[variable.field].name);
    g_auto(GStrv) ranges = g_strsplit(*value ? value : "/", "/", MAX_FILTERS + 1);
    for (char **range = ranges; *range; range++) {
        g_auto(GStrv) bounds = g_strsplit(**range ? *range : "-", "-", 2);
        DateFilter filter = {.field = variable.field};
        if (parser->date_set->filter_count == MAX_FILTERS)
            return rules_set_error(parser->error, "filters are past the limit of %d ranges",
                                   MAX_FILTERS);
        if (!parse_filter_value(parser, variable, is_week, bounds[0], &filter.min) ||
            !parse_filter_value(parser, variable, is_week, bounds[1] ? bounds[1] : bounds[0],
                                &filter.max))
            return false;
        if (filter.min > filter.max)
            return REJECT_ITEM(parser, "descends; to wrap round, write a list such as "
                                       "MONTH=11-12/01-02");
        if (is_week)
            filter = (DateFilter){FIELD_DOY, (filter.min - 1) * DAYS_PER_WEEK + 1,
                                  filter.max * DAYS_PER_WEEK};
        date_set_add_filter(parser->date_set, filter);
    }
    return true;
}

static bool reject_unknown_item(const EntryParser *parser, const char *name)
{
    static const char *const names[] = {"YEAR", "MONTH",  "MDAY",   "DEKAD", "PENTAD",
                                        "DOY",  "HOUR",   "MINUTE", "SINCE", "STEP",
                                        "MIN",  "LATEST", "OFFSET", "WEEK",  nullptr};
    if (g_ascii_isdigit(*name))
        return REJECT_ITEM(parser, "stands alone; a list is written MONTH=02/05/08");
    if (g_strv_contains(names, name))
        return REJECT_ITEM(parser, "%s",
                           strcmp(name, "LATEST") == 0 ? "takes no value" : "needs = and a value");
    g_autofree char *hint = suggest_name(name, names);
    return REJECT_ITEM(parser,
                       "is not a filter, a shift such as MINUS1DAY, SINCE, STEP, MIN or "
                       "LATEST%s",
                       hint);
}

static bool parse_item(const EntryParser *parser)
{
    g_auto(GStrv) words = g_strsplit_set(parser->text, " \t", -1);
    g_autofree char *text = g_strjoinv("", words);
    g_auto(GStrv) pair = g_strsplit(text, "=", 2);
    if (!pair[0])
        return true;
    const char *name = pair[0], *value = pair[1];
    TimeVariable variable;
    if (value && (time_variable_lookup(name, strlen(name), &variable) ||
                  (time_variable_parse(name, false, &variable) && !name[variable.length])))
        return parse_filter(parser, variable, false, value);
    if (value && strcmp(name, "WEEK") == 0)
        return parse_filter(parser, (TimeVariable){.field = FIELD_DOY}, true, value);
    if (value && strcmp(name, "OFFSET") == 0) {
        if (*parser->offset_item)
            return REJECT_ITEM(parser, "is a second OFFSET");
        *parser->offset_item = g_steal_pointer(&text);
        return true;
    }
    if (value && strcmp(name, "STEP") == 0)
        return parse_step(parser, value);

    bool is_valid = true;
    if (value && strcmp(name, "SINCE") == 0)
        is_valid = parse_since(parser, value);
    else if (value && strcmp(name, "MIN") == 0)
        is_valid = parse_min(parser, value);
    else if (strcmp(text, "LATEST") == 0)
        parser->parent->latest = true;
    else if (g_str_has_prefix(text, "MINUS") || g_str_has_prefix(text, "PLUS") ||
             g_str_has_prefix(text, "0.."))
        is_valid = parse_shift(parser, text);
    else
        return reject_unknown_item(parser, name);
    return is_valid && (parser->is_parent || REJECT_ITEM(parser, "is for parents only"));
}

/* Consecutive [* *] groups form one list. */
static bool parse_auxiliary(const char *text, EntryParser parser)
{
    g_autofree char *offset_item = nullptr;
    parser.offset_item = &offset_item;
    while (*text) {
        if (!g_str_has_prefix(text, "[*"))
            return rules_set_error(
                parser.error, "\"%s\" follows *], which ends an entry; is a comma missing?", text);
        const char *close = strstr(text + 2, "*]");
        if (!close)
            return rules_set_error(parser.error, "\"[*\" is never closed by *]");
        g_autofree char *list = g_strndup(text + 2, (size_t)(close - text - 2));
        g_auto(GStrv) items = g_strsplit(list, ",", -1);
        for (char **item = items; *item; item++) {
            parser.text = strip_blanks(*item);
            if (!parse_item(&parser))
                return false;
        }
        text = skip_blanks(close + 2);
    }
    parser.text = offset_item;
    return !offset_item || parse_offset(&parser, offset_item + strlen("OFFSET="));
}

/* Skips one character, escape sequence or {...} group. */
static const char *skip_element(const char *cursor)
{
    if (*cursor != '{')
        return cursor + (*cursor == '\\' && cursor[1] ? 2 : 1);
    const char *close = find_closing_brace(cursor);
    return close ? close + 1 : cursor + strlen(cursor);
}

const char *entry_find_auxiliary(const char *text)
{
    while (*text && (text[0] != '[' || text[1] != '*'))
        text = skip_element(text);
    return text;
}

GPtrArray *entry_split_list(const char *list)
{
    GPtrArray *entries = g_ptr_array_new_with_free_func(g_free);
    while (*list) {
        const char *end = list;
        while (*end && *end != ',') {
            if (end[0] != '[' || end[1] != '*') {
                end = skip_element(end);
                continue;
            }
            const char *close = strstr(end + 2, "*]");
            end = close ? close + 2 : end + strlen(end);
        }
        g_autofree char *entry = strip_blanks(g_strndup(list, (size_t)(end - list)));
        if (*entry)
            g_ptr_array_add(entries, g_steal_pointer(&entry));
        list = end + (*end == ',');
    }
    return entries;
}

static bool parse_entry(const char *text, const PatternContext *context, EntryParser parser)
{
    const char *auxiliary = entry_find_auxiliary(text);
    g_autofree char *name = strip_blanks(g_strndup(text, (size_t)(auxiliary - text)));
    if (!*name)
        return rules_set_error(parser.error, "\"%s\" needs a file name before it", text);
    if (g_str_has_suffix(name, "*]"))
        return rules_set_error(parser.error, "\"*]\" closes no [*");
    parser.parent->pattern = pattern_parse(name, context, parser.error);
    if (!parser.parent->pattern)
        return false;
    parser.date_set = pattern_get_mutable_date_set(parser.parent->pattern);
    if (!parse_auxiliary(auxiliary, parser))
        g_clear_pointer(&parser.parent->pattern, pattern_free);
    return parser.parent->pattern != nullptr;
}

bool pattern_entry_parse_parent(const char *text, const PatternContext *context, Parent *parent,
                                GError **error)
{
    PatternContext parent_context = *context;
    parent_context.has_free_end = true;
    return parse_entry(text, &parent_context,
                       (EntryParser){.parent = parent, .is_parent = true, .error = error});
}

Pattern *pattern_entry_parse(const char *text, const PatternContext *context, GError **error)
{
    Parent parent = {};
    parse_entry(text, context, (EntryParser){.parent = &parent, .error = error});
    return parent.pattern;
}
