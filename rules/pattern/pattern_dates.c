/* Derives a pattern's date set from its tokens, and a name's date from their values. */
#include "rules/pattern/error.h"
#include "rules/pattern/private.h"

#include <string.h>

static constexpr unsigned DAY_FIELDS =
    FIELD_BIT(FIELD_YEAR) | FIELD_BIT(FIELD_MONTH) | FIELD_BIT(FIELD_MDAY);
static constexpr unsigned TIME_FIELDS = FIELD_BIT(FIELD_HOUR) | FIELD_BIT(FIELD_MINUTE);
static constexpr unsigned WEEK_NUMBER =
    FIELD_BIT(COMPONENT_ISO_YEAR) | FIELD_BIT(COMPONENT_ISO_WEEK);

static bool has_all(unsigned mask, unsigned required)
{
    return (mask & required) == required;
}

static unsigned get_explicit_fields(unsigned components)
{
    return (components & (FIELD_BIT(FIELD_COUNT) - 1)) |
           (components & FIELD_BIT(COMPONENT_SHORT_YEAR) ? FIELD_BIT(FIELD_YEAR) : 0);
}

/* Returns whether the day comes from the week number, as no other component gives it. */
static bool is_dated_by_week(unsigned components)
{
    return has_all(components, WEEK_NUMBER) &&
           !has_all(add_implied_fields(get_explicit_fields(components)), DAY_FIELDS);
}

static unsigned get_fields(unsigned components)
{
    return get_explicit_fields(components) | (is_dated_by_week(components) ? DAY_FIELDS : 0);
}

/* Returns the month given as two literal digits before MDAY in a pattern without MONTH, or 0. A
 * literal year may precede the digits, and one separator may follow them. */
static int find_literal_month(const Pattern *pattern)
{
    if (pattern->date_set.fields & FIELD_BIT(FIELD_MONTH) ||
        pattern->field_mask & FIELD_BIT(FIELD_DOY))
        return 0;
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        if (token->kind != TOKEN_TEXT || token[1].kind != TOKEN_DATE ||
            token[1].directive.component != FIELD_MDAY)
            continue;
        const char *end =
            token->text + token->length - !g_ascii_isdigit(token->text[token->length - 1]);
        const char *start = end;
        while (start > token->text && g_ascii_isdigit(start[-1]))
            start--;
        const int month =
            end - start == 2 || end - start == 6 ? (end[-2] - '0') * 10 + end[-1] - '0' : 0;
        return month <= DATE_FIELDS[FIELD_MONTH].max ? month : 0;
    }
    return 0;
}

/* 111 could be 1 November or 11 January. */
static bool check_unpadded_numbers(const Pattern *pattern, GError **error)
{
    const PatternToken *previous = nullptr;
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        if (token->kind == TOKEN_DATE && token->directive.style == STYLE_UNPADDED) {
            if (previous)
                return rules_set_error(error,
                                       "%s and %s have no separator between them, so the digits "
                                       "are ambiguous",
                                       previous->text, token->text);
            previous = token;
        } else if (token->kind == TOKEN_DATE ? directive_is_name(token->directive)
                                             : token->text[strspn(token->text, G_CSET_DIGITS)]) {
            previous = nullptr;
        }
    }
    return true;
}

static bool init_weeks(Pattern *pattern, GError **error)
{
    const unsigned components = pattern->start_components;
    DateSet *set = &pattern->date_set;
    if (components & WEEK_COMPONENTS && !has_all(set->fields, DAY_FIELDS))
        return rules_set_error(error, "a week or weekday needs a full date, or both the ISO year "
                                      "and week, as in {%%G}-W{%%V}");
    if (!is_dated_by_week(components) || components & FIELD_BIT(COMPONENT_WEEKDAY))
        return true;
    if (set->fields & TIME_FIELDS)
        return rules_set_error(error, "a time of day in a week needs the weekday, {%%u}");
    set->is_iso_week = true;
    date_set_set_weekly(set);
    return true;
}

/* The start of a range may end in a literal month or day, which must be the first. */
static bool check_literal_start(const Pattern *pattern, GError **error)
{
    const PatternToken *last_start = nullptr;
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++)
        if (token->kind == TOKEN_DATE && !token->directive.is_end)
            last_start = token;
    if (!last_start || date_set_has_day(&pattern->date_set) || last_start[1].kind != TOKEN_TEXT)
        return true;
    const char *cursor = last_start[1].text;
    for (int count = pattern->field_mask & FIELD_BIT(FIELD_MONTH) ? 1 : 2; count > 0; count--) {
        cursor += *cursor && strchr("-_.", *cursor);
        if (!g_ascii_isdigit(cursor[0]) || !g_ascii_isdigit(cursor[1]))
            break;
        if (!g_str_has_prefix(cursor, "01"))
            return rules_set_error(error,
                                   "\"%.2s\" is plain text, and only 01 is understood before "
                                   "{end:}; write the start as {%%Y%%m%%d}, with STEP and OFFSET "
                                   "in an object",
                                   cursor);
        cursor += 2;
    }
    return true;
}

static bool init_end(Pattern *pattern, GError **error)
{
    DateSet *set = &pattern->date_set;
    if (!date_set_is_contiguous(set))
        return rules_set_error(error, "\"{end:\" needs a start in the name, from the year down");
    if (!check_literal_start(pattern, error))
        return false;
    if (!pattern->is_ranged)
        return true;
    set->fields = add_implied_fields(set->fields | get_fields(pattern->end_components));
    return date_set_is_contiguous(set) ||
           rules_set_error(error, "\"{end:\" lacks a month, day or hour that its other parts need");
}

bool pattern_init_date_set(Pattern *pattern, GError **error)
{
    pattern->field_mask = get_fields(pattern->start_components);
    pattern->date_set.fields = add_implied_fields(pattern->field_mask);
    pattern->date_set.literal_month = find_literal_month(pattern);
    return !pattern->has_date_format ||
           (check_unpadded_numbers(pattern, error) && init_weeks(pattern, error) &&
            (!pattern->end_components || init_end(pattern, error)));
}

/* Sets the `fields` of `date` that are unset to their values at `time`. */
static void fill_fields(Date *date, unsigned fields, EpochMinutes time)
{
    const Date source = epoch_minutes_to_date(time);
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (fields & FIELD_BIT(field) && date->field[field] == FIELD_UNSET)
            date->field[field] = source.field[field];
}

static void fill_day_from_week(Date *date, const int16_t *values, int default_weekday)
{
    const int weekday = values[COMPONENT_WEEKDAY];
    fill_fields(date, DAY_FIELDS,
                week_date_to_epoch_minutes((WeekDate){values[COMPONENT_ISO_YEAR],
                                                      values[COMPONENT_ISO_WEEK],
                                                      weekday >= 0 ? weekday : default_weekday}));
}

/* Returns whether `date` agrees with the `values` from component `first` on, where both are set. */
static bool agrees_with(const Date *date, const int16_t *values, unsigned first)
{
    for (unsigned component = first; component < COMPONENT_COUNT; component++) {
        const int actual =
            values[component] == FIELD_UNSET ? FIELD_UNSET : date_get_component(date, component);
        if (actual != FIELD_UNSET && actual != values[component])
            return false;
    }
    return true;
}

static bool resolve_start(const Pattern *pattern, const int16_t *values, bool is_directory,
                          Calendar calendar, Date *date)
{
    memcpy(date->field, values, sizeof date->field);
    if (pattern->start_components < FIELD_BIT(FIELD_COUNT))
        return date_complete(date, calendar);
    if (!is_directory && is_dated_by_week(pattern->start_components))
        fill_day_from_week(date, values, 1);
    /* A YEAR later in the pattern takes precedence over the inferred century. */
    if (values[COMPONENT_SHORT_YEAR] != FIELD_UNSET && date->field[FIELD_YEAR] == FIELD_UNSET &&
        !(is_directory && pattern_has_full_year(pattern)))
        date->field[FIELD_YEAR] =
            (int16_t)pattern_expand_short_year(pattern, values[COMPONENT_SHORT_YEAR]);
    return date_complete(date, calendar) && agrees_with(date, values, FIELD_COUNT);
}

/* The coarser fields that an end omits are those of `start`, or else of the next such unit. */
static bool resolve_end(const Pattern *pattern, const int16_t *values, EpochMinutes start,
                        EpochMinutes *end)
{
    const Calendar calendar = epoch_minutes_get_calendar(start);
    const unsigned fields = get_fields(pattern->end_components);
    const int coarsest = fields ? g_bit_nth_lsf(fields, -1) : FIELD_COUNT;
    unsigned omitted = (DAY_FIELDS | FIELD_BIT(FIELD_HOUR)) & (FIELD_BIT(coarsest) - 1);
    omitted = coarsest == FIELD_DOY ? FIELD_BIT(FIELD_YEAR) : omitted;
    for (int carry = 0; fields && carry <= (omitted != 0); carry++) {
        Date date;
        memcpy(date.field, values, sizeof date.field);
        if (is_dated_by_week(pattern->end_components))
            fill_day_from_week(&date, values, DAYS_PER_WEEK);
        if (values[COMPONENT_SHORT_YEAR] != FIELD_UNSET && date.field[FIELD_YEAR] == FIELD_UNSET) {
            const int year = epoch_minutes_to_date(start).field[FIELD_YEAR];
            date.field[FIELD_YEAR] =
                (int16_t)(year + (values[COMPONENT_SHORT_YEAR] + 100 - year % 100) % 100);
        }
        if (omitted)
            fill_fields(&date, omitted,
                        shift_epoch_minutes(start, (DateField)g_bit_nth_msf(omitted, -1), carry));
        if (!date_complete(&date, calendar) || !agrees_with(&date, values, FIELD_COUNT))
            continue;
        *end = date_get_period(&date, calendar).end;
        if (*end > start)
            return true;
    }
    return false;
}

static bool set_found(const Date *, void *is_found)
{
    *(bool *)is_found = true;
    return false;
}

/* A range passes the filters if some part of it does. */
static DateStatus resolve_range(const Pattern *pattern, const DateSet *set, const int16_t *values,
                                Binding *binding)
{
    const EpochMinutes start = date_get_period(&binding->date, set->calendar).start;
    if (!resolve_end(pattern, values, start, &binding->end))
        return DATE_WRONG_END;
    fill_fields(&binding->date, set->fields, start);
    bool passes = !(set->filtered_fields & set->fields);
    if (!passes)
        date_set_foreach(set, (Period){start, binding->end}, set_found, &passes);
    return passes ? DATE_ACCEPTED : DATE_FILTERED;
}

static DateStatus resolve_in_set(const Pattern *pattern, const DateSet *set,
                                 const DateValues *values, bool is_directory, Binding *binding)
{
    if (!resolve_start(pattern, values->start, is_directory, set->calendar, &binding->date))
        return DATE_IMPOSSIBLE;
    if (pattern->is_ranged)
        return is_directory ? DATE_ACCEPTED : resolve_range(pattern, set, values->end, binding);
    if (!date_set_passes_filters(set, &binding->date))
        return DATE_FILTERED;
    if (is_directory)
        return DATE_ACCEPTED;
    if (!date_set_is_on_step(set, &binding->date))
        return DATE_OFF_STEP;
    if (!pattern->end_components)
        return DATE_ACCEPTED;
    const Date last = epoch_minutes_to_date(date_set_get_period(set, &binding->date).end - 1);
    return agrees_with(&last, values->end, 0) ? DATE_ACCEPTED : DATE_WRONG_END;
}

DateStatus pattern_resolve_date(const Pattern *pattern, const DateValues *values, bool is_directory,
                                Binding *binding)
{
    DateStatus status = resolve_in_set(pattern, &pattern->date_set, values, is_directory, binding);
    for (unsigned rest = pattern->other_calendars; rest && status != DATE_ACCEPTED;
         rest &= rest - 1) {
        DateSet set = pattern->date_set;
        set.calendar = (Calendar)g_bit_nth_lsf(rest, -1);
        status = resolve_in_set(pattern, &set, values, is_directory, binding);
    }
    return status;
}
