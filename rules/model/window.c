#include "rules/model/window.h"

#include "rules/pattern/error.h"

static constexpr int MAX_RANGE = 100000;
static constexpr int MAX_YEARS_SHIFTED = 1000;

int shift_get_unit_length(const DateShift *shift)
{
    return DATE_FIELDS[shift->unit].minutes * (shift->is_weeks ? DAYS_PER_WEEK : 1);
}

bool window_add_shift(DateWindow *window, DateShift shift, GError **error)
{
    const int64_t max_offset = MAX(ABS((int64_t)shift.first), ABS((int64_t)shift.last));
    if (max_offset * shift_get_unit_length(&shift) >
        (int64_t)MAX_YEARS_SHIFTED * 366 * MINUTES_PER_DAY)
        return rules_set_error(error, "a shift goes past the limit of %d years", MAX_YEARS_SHIFTED);
    if (shift.last - shift.first >= MAX_RANGE)
        return rules_set_error(error, "a range has more than the limit of %d shifts", MAX_RANGE);
    if (window->shift_count == MAX_SHIFTS)
        return rules_set_error(error, "a parent has more than the limit of %d shifts", MAX_SHIFTS);
    if (shift.first != shift.last && window_get_size(window) > 1)
        return rules_set_error(error, "a parent can have only one range of shifts");
    size_t index = window->shift_count++;
    for (; index > 0 && window->shifts[index - 1].unit > shift.unit; index--)
        window->shifts[index] = window->shifts[index - 1];
    window->shifts[index] = shift;
    return true;
}

bool window_is_identity(const DateWindow *window)
{
    return window->shift_count == 0 && !window->has_since;
}

int window_get_size(const DateWindow *window)
{
    int size = 1;
    for (size_t i = 0; i < window->shift_count; i++)
        size += window->shifts[i].last - window->shifts[i].first;
    return size;
}

static int get_offset(const DateShift *shift, int position)
{
    return MIN(shift->first + position, shift->last) * (shift->is_weeks ? DAYS_PER_WEEK : 1);
}

/* Periods of up to a day keep their length, while February maps to all of March. */
static Period shift_period(Period period, DateField unit, int count)
{
    const EpochMinutes length = period.end - period.start;
    const EpochMinutes start = shift_epoch_minutes(period.start, unit, count);
    if (length <= MINUTES_PER_DAY)
        return (Period){start, start + length};
    const EpochMinutes end = shift_epoch_minutes(period.end, unit, count);
    return (Period){start, MAX(end, start + MINUTES_PER_DAY)};
}

static Period apply_shifts(const DateWindow *window, Period period, int position)
{
    for (size_t i = 0; i < window->shift_count; i++) {
        const DateShift *shift = &window->shifts[i];
        period = shift_period(period, shift->unit, get_offset(shift, position));
    }
    return period;
}

/* Returns the period from the last SINCE boundary at or before `time` to the next one. */
static Period get_since_cycle(const DateWindow *window, EpochMinutes time)
{
    if (window->is_since_week)
        return get_enclosing_week(time);
    if (window->since_unit != FIELD_YEAR)
        return get_enclosing_period(time, window->since_unit);
    const int month = window->since_month, mday = window->since_mday;
    const Calendar calendar = epoch_minutes_get_calendar(time);
    int year = epoch_minutes_to_date(time).field[FIELD_YEAR];
    year -= time < calendar_get_day_start(calendar, year, month, mday);
    return (Period){calendar_get_day_start(calendar, year, month, mday),
                    calendar_get_day_start(calendar, year + 1, month, mday)};
}

bool window_foreach(const DateWindow *window, Period object, PeriodVisitor *visit, void *data)
{
    for (int position = 0, size = window_get_size(window); position < size; position++) {
        Period period = apply_shifts(window, object, position);
        if (window->has_since)
            period.start = get_since_cycle(window, period.start).start;
        if (!visit(period, data))
            return false;
    }
    return true;
}

Period window_get_last(const DateWindow *window, Period object)
{
    return apply_shifts(window, object, window_get_size(window) - 1);
}

/* Rounds out to whole days, because several days map to the last day of a short month. */
static Period unshift_period(Period period, DateField unit, int count)
{
    const EpochMinutes start = shift_epoch_minutes(period.start, unit, -count);
    const EpochMinutes last = shift_epoch_minutes(period.end - 1, unit, -count);
    if (unit >= FIELD_MDAY)
        return (Period){start, last + 1};
    const DateField calendar_unit = MAX(unit, FIELD_MONTH);
    const bool in_last_day =
        get_enclosing_period(period.end - 1, calendar_unit).end - period.end < MINUTES_PER_DAY;
    return (Period){get_enclosing_period(start, FIELD_MDAY).start,
                    get_enclosing_period(last, in_last_day ? calendar_unit : FIELD_MDAY).end};
}

bool window_foreach_origin(const DateWindow *window, Period member, PeriodVisitor *visit,
                           void *data)
{
    if (window->has_since)
        member.end = get_since_cycle(window, member.end - 1).end;
    for (int position = window_get_size(window) - 1; position >= 0; position--) {
        Period period = member;
        for (size_t i = window->shift_count; i > 0; i--) {
            const DateShift *shift = &window->shifts[i - 1];
            period = unshift_period(period, shift->unit, get_offset(shift, position));
        }
        if (!visit(period, data))
            return false;
    }
    return true;
}
