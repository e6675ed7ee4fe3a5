#include "rules/pattern/date_set.h"

#include <string.h>

void date_set_add_filter(DateSet *set, DateFilter filter)
{
    set->filters = g_renew(DateFilter, set->filters, set->filter_count + 1);
    set->filters[set->filter_count++] = filter;
    set->filtered_fields |= FIELD_BIT(filter.field);
}

bool date_set_has_year(const DateSet *set)
{
    return set->fields & FIELD_BIT(FIELD_YEAR);
}

bool date_set_has_day(const DateSet *set)
{
    return set->fields & (FIELD_BIT(FIELD_MDAY) | FIELD_BIT(FIELD_DOY));
}

void date_set_set_weekly(DateSet *set)
{
    set->is_weekly = true;
    set->step = DAYS_PER_WEEK;
    set->step_unit = FIELD_DOY;
}

static DateField get_finest_field(unsigned fields)
{
    return (DateField)g_bit_storage(fields | 1U) - 1;
}

/* Returns the coarsest field that `fields` lacks to locate a time in a year, or FIELD_COUNT. */
static DateField find_missing_field(unsigned fields)
{
    static const DateField required[] = {FIELD_MONTH, FIELD_MDAY, FIELD_HOUR};
    for (size_t i = 0; i < G_N_ELEMENTS(required); i++)
        if (get_finest_field(fields) > required[i] && !(fields & FIELD_BIT(required[i])))
            return required[i];
    return FIELD_COUNT;
}

bool date_set_is_contiguous(const DateSet *set)
{
    return date_set_has_year(set) && find_missing_field(set->fields) == FIELD_COUNT;
}

int64_t date_set_get_member_length(const DateSet *set)
{
    const unsigned filter_only_fields = set->filtered_fields & ~set->fields;
    if (set->step && !filter_only_fields)
        return (int64_t)set->step * DATE_FIELDS[set->step_unit].minutes;
    return DATE_FIELDS[get_finest_field(set->fields | filter_only_fields)].minutes;
}

bool date_set_get_years(const DateSet *set, int *first, int *last)
{
    if (!(set->filtered_fields & FIELD_BIT(FIELD_YEAR)))
        return false;
    *first = LAST_YEAR;
    *last = FIRST_YEAR;
    for (size_t i = 0; i < set->filter_count; i++) {
        if (set->filters[i].field == FIELD_YEAR) {
            *first = MIN(*first, set->filters[i].min);
            *last = MAX(*last, set->filters[i].max);
        }
    }
    return true;
}

static unsigned get_failed_filters(const DateSet *set, const Date *date)
{
    Date thursday;
    if (set->is_iso_week && set->filtered_fields) {
        if (date->field[FIELD_DOY] == FIELD_UNSET)
            return 0;
        const EpochMinutes monday = date_get_period(date, set->calendar).start;
        thursday = epoch_minutes_to_date(shift_epoch_minutes(monday, FIELD_MDAY, 3));
        date = &thursday;
    }
    unsigned passed = 0;
    for (size_t i = 0; i < set->filter_count; i++) {
        const DateFilter *filter = &set->filters[i];
        const int value = date->field[filter->field];
        if (value == FIELD_UNSET || (value >= filter->min && value <= filter->max))
            passed |= FIELD_BIT(filter->field);
    }
    return set->filtered_fields & ~passed;
}

static bool is_in_literal_month(const DateSet *set, Date date)
{
    if (set->literal_month == 0)
        return true;
    date.field[FIELD_MONTH] = (int16_t)set->literal_month;
    return date_complete(&date, set->calendar);
}

bool date_set_passes_filters(const DateSet *set, const Date *date)
{
    return !get_failed_filters(set, date) && is_in_literal_month(set, *date);
}

/* Steps restart each day or year, so the last one may be short. It lasts until the first of the
 * next cycle, which starts at the offset. */
static Period get_enclosing_step(const DateSet *set, EpochMinutes time)
{
    const DateField cycle_unit = set->step_unit >= FIELD_HOUR ? FIELD_MDAY : FIELD_YEAR;
    const DateField offset_unit = set->step_unit == FIELD_MONTH ? FIELD_MONTH : FIELD_MINUTE;
    Period cycle = get_enclosing_period(time, cycle_unit);
    if (set->step_offset &&
        time < shift_epoch_minutes(cycle.start, offset_unit, set->step_offset)) {
        time = cycle.start - 1;
        cycle = get_enclosing_period(time, cycle_unit);
    }
    Period step;
    if (set->step_unit == FIELD_MONTH) {
        const int elapsed = epoch_minutes_to_date(time).field[FIELD_MONTH] - 1;
        step.start = shift_epoch_minutes(cycle.start, FIELD_MONTH,
                                         elapsed - (elapsed - set->step_offset) % set->step);
        step.end = shift_epoch_minutes(step.start, FIELD_MONTH, set->step);
    } else {
        const EpochMinutes length = (EpochMinutes)set->step * DATE_FIELDS[set->step_unit].minutes;
        step.start = time - (time - cycle.start - set->step_offset) % length;
        step.end = step.start + length;
    }
    if (step.end >= cycle.end)
        step.end = shift_epoch_minutes(cycle.end, offset_unit, set->step_offset);
    return step;
}

Period date_set_get_enclosing_member(const DateSet *set, EpochMinutes time)
{
    if (!set->step)
        return get_enclosing_period(time, get_finest_field(set->fields));
    if (set->is_weekly) {
        const Period week = get_enclosing_week(time - set->step_offset);
        return (Period){week.start + set->step_offset, week.end + set->step_offset};
    }
    if (set->step_unit != FIELD_YEAR)
        return get_enclosing_step(set, time);
    const int year = epoch_minutes_to_date(time).field[FIELD_YEAR];
    const int first = year - (year + set->step - set->step_offset) % set->step;
    return calendar_get_years(set->calendar, first, first + set->step - 1);
}

bool date_set_is_on_step(const DateSet *set, const Date *date)
{
    if (!set->step)
        return true;
    if (set->is_weekly) {
        const EpochMinutes start = date_get_period(date, set->calendar).start;
        return date_set_get_enclosing_member(set, start).start == start;
    }
    const DateField unit = set->step_unit;
    if (unit >= FIELD_DOY) {
        const int minute = (unit == FIELD_DOY ? (date->field[unit] - 1) * MINUTES_PER_DAY : 0) +
                           MAX(date->field[FIELD_HOUR], 0) * 60 + MAX(date->field[FIELD_MINUTE], 0);
        return minute % (set->step * DATE_FIELDS[unit].minutes) == set->step_offset;
    }
    for (DateField finer = unit + 1; finer < FIELD_COUNT; finer++)
        if (finer != FIELD_DOY && date->field[finer] > DATE_FIELDS[finer].min)
            return false;
    return (date->field[unit] - (unit != FIELD_YEAR)) % set->step == set->step_offset;
}

Period date_set_get_period(const DateSet *set, const Date *date)
{
    Period period = date_get_period(date, set->calendar);
    if (set->step) {
        const EpochMinutes step_end = date_set_get_enclosing_member(set, period.start).end;
        period.end = MAX(period.end, step_end);
    }
    return period;
}

static bool expand_missing_fields(const DateSet *set, Date date, unsigned fields,
                                  PeriodVisitor *visit, void *data)
{
    if (!date_complete(&date, set->calendar))
        return true;
    fields = add_implied_fields(fields);
    const DateField missing = find_missing_field(fields);
    if (missing == FIELD_COUNT)
        return visit(date_set_get_period(set, &date), data);
    for (int value = DATE_FIELDS[missing].min; value <= DATE_FIELDS[missing].max; value++) {
        date.field[missing] = (int16_t)value;
        if (!expand_missing_fields(set, date, fields | FIELD_BIT(missing), visit, data))
            return false;
    }
    return true;
}

bool date_set_foreach_period(const DateSet *set, const Date *date, int year, PeriodVisitor *visit,
                             void *data)
{
    if (date_set_is_contiguous(set))
        return visit(date_set_get_period(set, date), data);
    Date in_year = *date;
    in_year.field[FIELD_YEAR] = (int16_t)year;
    return expand_missing_fields(set, in_year, set->fields | FIELD_BIT(FIELD_YEAR), visit, data);
}

static bool is_streaming(const DateIterator *iterator)
{
    return iterator->is_sorted && date_set_is_contiguous(iterator->date_set) &&
           !(iterator->date_set->filtered_fields & ~iterator->date_set->fields);
}

/* Does not allocate in the common case of one repeated date. */
static void buffer_date(DateIterator *iterator, const Date *date)
{
    if (iterator->has_started && memcmp(&iterator->last_date, date, sizeof *date) != 0) {
        if (!iterator->buffered_dates)
            iterator->buffered_dates = g_array_new(FALSE, FALSE, sizeof(Date));
        g_array_append_val(iterator->buffered_dates, iterator->last_date);
    }
    iterator->last_date = *date;
    iterator->has_started = true;
}

static Period clamp_to_years(const DateSet *set, Period period)
{
    int first = FIRST_YEAR, last = LAST_YEAR;
    date_set_get_years(set, &first, &last);
    /* A multi-year step extends past the year in its name. */
    if (set->step && set->step_unit == FIELD_YEAR)
        last += set->step - 1;
    /* A member may cross the boundary of the year that its filter tests. */
    const int margin = set->is_weekly || set->step_offset;
    const Period years = calendar_get_years(set->calendar, first - margin, last + margin);
    return (Period){MAX(period.start, years.start), MIN(period.end, years.end)};
}

/* Sets `member` to the date at `cursor`, advances `cursor`, and returns whether the member is in
 * `set`. Filters on fields that members lack are evaluated on `cursor` itself. */
static bool advance_cursor(const DateSet *set, EpochMinutes *cursor, Date *member)
{
    const Period period = date_set_get_enclosing_member(set, *cursor);
    const unsigned absent = set->filtered_fields & ~set->fields;
    Date filtered = absent ? epoch_minutes_to_date(*cursor) : DATE_UNSET;
    const EpochMinutes end =
        absent ? get_enclosing_period(*cursor, get_finest_field(absent)).end : period.end;
    *cursor = MIN(end, period.end);
    *member = epoch_minutes_to_date(period.start);
    const int year = member->field[FIELD_YEAR];
    for (DateField field = 0; field < FIELD_COUNT; field++) {
        if (set->fields & FIELD_BIT(field))
            filtered.field[field] = member->field[field];
        else
            member->field[field] = FIELD_UNSET;
    }
    const unsigned failed = get_failed_filters(set, &filtered);
    /* Skip the rest of a year, month or day that is filtered out. */
    if (failed & set->fields && !set->is_iso_week) {
        const DateField coarsest = (DateField)g_bit_nth_lsf(failed & set->fields, -1);
        const EpochMinutes next = get_enclosing_period(period.start, coarsest).end;
        *cursor = MAX(*cursor, next);
    }
    return !failed && year >= FIRST_YEAR && year <= LAST_YEAR && is_in_literal_month(set, *member);
}

bool date_iterator_add(Period period, void *data)
{
    DateIterator *iterator = data;
    const bool streaming = is_streaming(iterator);
    period = clamp_to_years(iterator->date_set, period);
    EpochMinutes cursor =
        streaming && iterator->has_started ? MAX(period.start, iterator->cursor) : period.start;
    while (cursor < period.end) {
        Date member;
        if (!advance_cursor(iterator->date_set, &cursor, &member))
            continue;
        if (!streaming) {
            buffer_date(iterator, &member);
            continue;
        }
        iterator->has_started = true;
        iterator->cursor = cursor;
        if (!iterator->visit(&member, iterator->data))
            return false;
    }
    return true;
}

static int compare_dates(const void *left, const void *right)
{
    const Date *a = left, *b = right;
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (a->field[field] != b->field[field])
            return a->field[field] - b->field[field];
    return 0;
}

bool date_iterator_finish(DateIterator *iterator)
{
    if (!iterator->has_started || is_streaming(iterator))
        return true;
    if (!iterator->buffered_dates)
        return iterator->visit(&iterator->last_date, iterator->data);
    g_autoptr(GArray) dates = g_steal_pointer(&iterator->buffered_dates);
    g_array_append_val(dates, iterator->last_date);
    g_array_sort(dates, compare_dates);
    for (unsigned i = 0; i < dates->len; i++) {
        const Date *date = &g_array_index(dates, Date, i);
        if ((i == 0 || compare_dates(date - 1, date) != 0) &&
            !iterator->visit(date, iterator->data))
            return false;
    }
    return true;
}

void date_set_foreach(const DateSet *set, Period period, DateVisitor *visit, void *data)
{
    /* Members that need sorting are buffered one year at a time. */
    const bool by_year = date_set_has_year(set) && !date_set_is_contiguous(set) &&
                         !(set->step && set->step_unit == FIELD_YEAR);
    period = period_convert(period, set->calendar);
    while (period.start < period.end) {
        const EpochMinutes end =
            by_year ? get_enclosing_period(period.start, FIELD_YEAR).end : period.end;
        DateIterator iterator = {.date_set = set, .visit = visit, .data = data, .is_sorted = true};
        if (!date_iterator_add((Period){period.start, MIN(end, period.end)}, &iterator) ||
            !date_iterator_finish(&iterator))
            return;
        period.start = end;
    }
}
