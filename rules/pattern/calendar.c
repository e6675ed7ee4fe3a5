#include "rules/pattern/calendar.h"

#include <glib.h>
#include <string.h>

static constexpr int DAYS_PER_400_YEARS = 146097;
static constexpr int DAYS_BEFORE_1970 = 719162;                /* since 0001-01-01 */
static constexpr int64_t DAYS_PER_CALENDAR = INT64_C(1) << 32; /* the size of its range of times */
static constexpr int THURSDAY = 4;

static const struct {
    const char *names[4];
    int year_length; /* 0 if it varies */
} CALENDARS[CALENDAR_COUNT] = {
    [CALENDAR_GREGORIAN] = {{"standard", "gregorian", "proleptic_gregorian"}, 0},
    [CALENDAR_360_DAY] = {{"360_day"}, 360},
    [CALENDAR_NO_LEAP] = {{"noleap", "365_day", "no_leap"}, 365},
    [CALENDAR_ALL_LEAP] = {{"all_leap", "366_day"}, 366},
};

const DateFieldInfo DATE_FIELDS[FIELD_COUNT] = {
    [FIELD_YEAR] = {"YEAR", 4, FIRST_YEAR, LAST_YEAR, 365 * MINUTES_PER_DAY},
    [FIELD_MONTH] = {"MONTH", 2, 1, 12, 28 * MINUTES_PER_DAY},
    [FIELD_DEKAD] = {"DEKAD", 1, 1, 3, 8 * MINUTES_PER_DAY},
    [FIELD_PENTAD] = {"PENTAD", 1, 1, 6, 3 * MINUTES_PER_DAY},
    [FIELD_MDAY] = {"MDAY", 2, 1, 31, MINUTES_PER_DAY},
    [FIELD_DOY] = {"DOY", 3, 1, 366, MINUTES_PER_DAY},
    [FIELD_HOUR] = {"HOUR", 2, 0, 23, 60},
    [FIELD_MINUTE] = {"MINUTE", 2, 0, 59, 1},
};

static int64_t floor_divide(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

bool calendar_parse(const char *name, Calendar *calendar)
{
    g_autofree char *normalized_name = g_strdelimit(g_ascii_strdown(name, -1), "-", '_');
    for (Calendar candidate = 0; candidate < CALENDAR_COUNT; candidate++) {
        if (g_strv_contains(CALENDARS[candidate].names, normalized_name)) {
            *calendar = candidate;
            return true;
        }
    }
    return false;
}

const char *calendar_get_name(Calendar calendar)
{
    return CALENDARS[calendar].names[0];
}

Calendar epoch_minutes_get_calendar(EpochMinutes time)
{
    return (Calendar)((time / MINUTES_PER_DAY + DAYS_PER_CALENDAR / 2) / DAYS_PER_CALENDAR);
}

static bool is_leap_year(Calendar calendar, int year)
{
    if (calendar != CALENDAR_GREGORIAN)
        return calendar == CALENDAR_ALL_LEAP;
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int64_t count_days_before_year(Calendar calendar, int year)
{
    if (calendar != CALENDAR_GREGORIAN)
        return calendar * DAYS_PER_CALENDAR +
               ((int64_t)year - 1970) * CALENDARS[calendar].year_length;
    const int64_t elapsed = (int64_t)year - 1;
    return elapsed * 365 + floor_divide(elapsed, 4) - floor_divide(elapsed, 100) +
           floor_divide(elapsed, 400) - DAYS_BEFORE_1970;
}

/* Month 13 is the end of the year. */
static int count_days_before_month(Calendar calendar, int year, int month)
{
    static const int cumulative_days[] = {0,   31,  59,  90,  120, 151, 181,
                                          212, 243, 273, 304, 334, 365};
    if (calendar == CALENDAR_360_DAY)
        return (month - 1) * 30;
    return cumulative_days[month - 1] + (month > 2 && is_leap_year(calendar, year));
}

static int doy_to_month(Calendar calendar, int year, int doy)
{
    const int month = (doy - 1) / 31 + 1;
    return month + (month < 12 && doy > count_days_before_month(calendar, year, month + 1));
}

static int day_to_year(Calendar calendar, int64_t day)
{
    if (calendar != CALENDAR_GREGORIAN)
        return 1970 + (int)floor_divide(day - calendar * DAYS_PER_CALENDAR,
                                        CALENDARS[calendar].year_length);
    /* This estimate from the mean year length is exact or one too low. */
    const int year = (int)floor_divide((day + DAYS_BEFORE_1970) * 400, DAYS_PER_400_YEARS) + 1;
    return year + (day >= count_days_before_year(calendar, year + 1));
}

static int mday_to_pentad(int mday)
{
    return MIN((mday + 4) / 5, 6);
}

EpochMinutes calendar_get_day_start(Calendar calendar, int year, int month, int mday)
{
    const int days_before = MIN(count_days_before_month(calendar, year, month) + mday - 1,
                                count_days_before_month(calendar, year, month + 1));
    return (count_days_before_year(calendar, year) + days_before) * MINUTES_PER_DAY;
}

EpochMinutes day_to_epoch_minutes(int year, int month, int mday)
{
    return calendar_get_day_start(CALENDAR_GREGORIAN, year, month, mday);
}

Date epoch_minutes_to_date(EpochMinutes time)
{
    const Calendar calendar = epoch_minutes_get_calendar(time);
    const int64_t day = floor_divide(time, MINUTES_PER_DAY);
    const int minute = (int)(time - day * MINUTES_PER_DAY);
    const int year = day_to_year(calendar, day);
    const int doy = (int)(day - count_days_before_year(calendar, year)) + 1;
    const int month = doy_to_month(calendar, year, doy);
    const int mday = doy - count_days_before_month(calendar, year, month);
    const int pentad = mday_to_pentad(mday);
    return (Date){{(int16_t)year, (int16_t)month, (int16_t)((pentad + 1) / 2), (int16_t)pentad,
                   (int16_t)mday, (int16_t)doy, (int16_t)(minute / 60), (int16_t)(minute % 60)}};
}

unsigned add_implied_fields(unsigned fields)
{
    const unsigned doy_fields = FIELD_BIT(FIELD_YEAR) | FIELD_BIT(FIELD_DOY);
    const unsigned mday_fields =
        FIELD_BIT(FIELD_YEAR) | FIELD_BIT(FIELD_MONTH) | FIELD_BIT(FIELD_MDAY);
    if ((fields & doy_fields) == doy_fields || (fields & mday_fields) == mday_fields)
        fields |= doy_fields | mday_fields;
    if (fields & FIELD_BIT(FIELD_MDAY))
        fields |= FIELD_BIT(FIELD_PENTAD);
    if (fields & FIELD_BIT(FIELD_PENTAD))
        fields |= FIELD_BIT(FIELD_DEKAD);
    return fields;
}

static bool has_field(const Date *date, DateField field)
{
    return date->field[field] != FIELD_UNSET;
}

/* Sets `field` if it is unset. Returns false if it conflicts with `value`. */
static bool imply_field(Date *date, DateField field, int value)
{
    if (!has_field(date, field))
        date->field[field] = (int16_t)value;
    return date->field[field] == value;
}

static bool complete_day(Date *date, Calendar calendar)
{
    const bool has_year = has_field(date, FIELD_YEAR);
    const int year = has_year ? date->field[FIELD_YEAR] : ANY_LEAP_YEAR;
    if (has_year && has_field(date, FIELD_DOY)) {
        const int doy = date->field[FIELD_DOY], month = doy_to_month(calendar, year, doy);
        if (!imply_field(date, FIELD_MONTH, month) ||
            !imply_field(date, FIELD_MDAY, doy - count_days_before_month(calendar, year, month)))
            return false;
    }
    if (!has_field(date, FIELD_MONTH) || !has_field(date, FIELD_MDAY))
        return calendar == CALENDAR_GREGORIAN ||
               (date->field[FIELD_DOY] <= CALENDARS[calendar].year_length &&
                (calendar != CALENDAR_360_DAY || date->field[FIELD_MDAY] <= 30));
    const int month = date->field[FIELD_MONTH];
    const int doy = count_days_before_month(calendar, year, month) + date->field[FIELD_MDAY];
    return doy <= count_days_before_month(calendar, year, month + 1) &&
           (!has_year || imply_field(date, FIELD_DOY, doy));
}

bool date_complete(Date *date, Calendar calendar)
{
    const int16_t *value = date->field;
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (has_field(date, field) &&
            (value[field] < DATE_FIELDS[field].min || value[field] > DATE_FIELDS[field].max))
            return false;
    return complete_day(date, calendar) &&
           (!has_field(date, FIELD_MDAY) ||
            imply_field(date, FIELD_PENTAD, mday_to_pentad(value[FIELD_MDAY]))) &&
           (!has_field(date, FIELD_PENTAD) ||
            imply_field(date, FIELD_DEKAD, (value[FIELD_PENTAD] + 1) / 2));
}

/* Months, dekads and pentads are indexed consecutively from year 0. */
static int get_units_per_month(DateField unit)
{
    return unit == FIELD_MONTH ? 1 : DATE_FIELDS[unit].max;
}

static int64_t get_unit_index(const Date *date, DateField unit)
{
    const int64_t months = (int64_t)date->field[FIELD_YEAR] * 12 + date->field[FIELD_MONTH] - 1;
    return months * get_units_per_month(unit) + (unit == FIELD_MONTH ? 0 : date->field[unit] - 1);
}

static EpochMinutes get_unit_start(Calendar calendar, int64_t index, DateField unit)
{
    const int units_per_month = get_units_per_month(unit);
    const int64_t months = floor_divide(index, units_per_month), year = floor_divide(months, 12);
    const int mday = (int)(index - months * units_per_month) * (30 / units_per_month) + 1;
    return calendar_get_day_start(calendar, (int)year, (int)(months - year * 12) + 1, mday);
}

static Period get_unit_period(Calendar calendar, int64_t index, DateField unit)
{
    return (Period){get_unit_start(calendar, index, unit),
                    get_unit_start(calendar, index + 1, unit)};
}

Period calendar_get_years(Calendar calendar, int first, int last)
{
    return (Period){calendar_get_day_start(calendar, first, 1, 1),
                    calendar_get_day_start(calendar, last + 1, 1, 1)};
}

Period years_to_period(int first, int last)
{
    return calendar_get_years(CALENDAR_GREGORIAN, first, last);
}

static EpochMinutes convert_time(EpochMinutes time, Calendar calendar)
{
    if (epoch_minutes_get_calendar(time) == calendar)
        return time;
    const Date date = epoch_minutes_to_date(time);
    const int16_t *value = date.field;
    const EpochMinutes day =
        calendar_get_day_start(calendar, value[FIELD_YEAR], value[FIELD_MONTH], value[FIELD_MDAY]);
    const bool exists = epoch_minutes_to_date(day).field[FIELD_MDAY] == value[FIELD_MDAY];
    return day + (exists ? value[FIELD_HOUR] * 60 + value[FIELD_MINUTE] : 0);
}

Period period_convert(Period period, Calendar calendar)
{
    return (Period){convert_time(period.start, calendar), convert_time(period.end, calendar)};
}

bool period_overlaps(Period period, Period other)
{
    other = period_convert(other, epoch_minutes_get_calendar(period.start));
    return period.start < other.end && period.end > other.start;
}

Period get_enclosing_week(EpochMinutes time)
{
    constexpr EpochMinutes length = (EpochMinutes)DAYS_PER_WEEK * MINUTES_PER_DAY;
    /* The epoch is a Thursday. */
    constexpr EpochMinutes monday = (EpochMinutes)(1 - THURSDAY) * MINUTES_PER_DAY;
    const EpochMinutes start = floor_divide(time - monday, length) * length + monday;
    return (Period){start, start + length};
}

WeekDate epoch_minutes_to_week_date(EpochMinutes time)
{
    const EpochMinutes monday = get_enclosing_week(time).start;
    const Date thursday =
        epoch_minutes_to_date(shift_epoch_minutes(monday, FIELD_MDAY, THURSDAY - 1));
    return (WeekDate){thursday.field[FIELD_YEAR],
                      (thursday.field[FIELD_DOY] - 1) / DAYS_PER_WEEK + 1,
                      (int)((time - monday) / MINUTES_PER_DAY) + 1};
}

EpochMinutes week_date_to_epoch_minutes(WeekDate date)
{
    const Period first_week = get_enclosing_week(day_to_epoch_minutes(date.year, 1, 4));
    return shift_epoch_minutes(first_week.start, FIELD_MDAY,
                               (date.week - 1) * DAYS_PER_WEEK + date.weekday - 1);
}

Period date_get_period(const Date *date, Calendar calendar)
{
    const int16_t *value = date->field;
    if (!has_field(date, FIELD_MONTH))
        return calendar_get_years(calendar, value[FIELD_YEAR], value[FIELD_YEAR]);
    if (!has_field(date, FIELD_MDAY)) {
        DateField unit = FIELD_PENTAD;
        while (!has_field(date, unit))
            unit--;
        return get_unit_period(calendar, get_unit_index(date, unit), unit);
    }
    EpochMinutes start =
        calendar_get_day_start(calendar, value[FIELD_YEAR], value[FIELD_MONTH], value[FIELD_MDAY]);
    int length = MINUTES_PER_DAY;
    for (DateField unit = FIELD_HOUR; unit < FIELD_COUNT && has_field(date, unit); unit++) {
        length = DATE_FIELDS[unit].minutes;
        start += (EpochMinutes)value[unit] * length;
    }
    return (Period){start, start + length};
}

Period get_enclosing_period(EpochMinutes time, DateField unit)
{
    if (unit >= FIELD_MDAY) {
        const int length = DATE_FIELDS[unit].minutes;
        const EpochMinutes start = floor_divide(time, length) * length;
        return (Period){start, start + length};
    }
    const Calendar calendar = epoch_minutes_get_calendar(time);
    const Date date = epoch_minutes_to_date(time);
    if (unit == FIELD_YEAR)
        return calendar_get_years(calendar, date.field[FIELD_YEAR], date.field[FIELD_YEAR]);
    return get_unit_period(calendar, get_unit_index(&date, unit), unit);
}

EpochMinutes shift_epoch_minutes(EpochMinutes time, DateField unit, int count)
{
    if (unit >= FIELD_MDAY)
        return time + (EpochMinutes)count * DATE_FIELDS[unit].minutes;
    if (unit == FIELD_YEAR) {
        unit = FIELD_MONTH;
        count *= 12;
    }
    const Date date = epoch_minutes_to_date(time);
    const Calendar calendar = epoch_minutes_get_calendar(time);
    const int64_t index = get_unit_index(&date, unit);
    const EpochMinutes day = get_enclosing_period(time, FIELD_MDAY).start;
    const Period target = get_unit_period(calendar, index + count, unit);
    const EpochMinutes same_day = target.start + (day - get_unit_start(calendar, index, unit));
    return MIN(same_day, target.end - MINUTES_PER_DAY) + (time - day);
}

/* The fields of 2024-02-29T06:30, and the separator before each. */
static const DateField ISO_FIELDS[] = {FIELD_YEAR, FIELD_MONTH, FIELD_MDAY, FIELD_HOUR,
                                       FIELD_MINUTE};
static const char *const ISO_SEPARATORS[] = {"", "-", "-", "T", ":"};

bool date_exists(Date date, Calendar calendar)
{
    return date_complete(&date, calendar);
}

bool date_parse(const char *text, Date *date)
{
    *date = DATE_UNSET;
    for (size_t i = 0; i < G_N_ELEMENTS(ISO_FIELDS) && (i == 0 || *text); i++) {
        if (!g_str_has_prefix(text, ISO_SEPARATORS[i]))
            return false;
        text += strlen(ISO_SEPARATORS[i]);
        const size_t width = (size_t)DATE_FIELDS[ISO_FIELDS[i]].width;
        if (strspn(text, "0123456789") != width)
            return false;
        date->field[ISO_FIELDS[i]] = (int16_t)g_ascii_strtoll(text, nullptr, 10);
        text += width;
    }
    for (Calendar calendar = 0; !*text && calendar < CALENDAR_COUNT; calendar++)
        if (date_exists(*date, calendar))
            return true;
    return false;
}

bool date_bounds_are_reversed(const DateBounds *bounds)
{
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (has_field(&bounds->first, field) && has_field(&bounds->last, field) &&
            bounds->first.field[field] != bounds->last.field[field])
            return bounds->first.field[field] > bounds->last.field[field];
    return false;
}

/* A day that `calendar` lacks is an empty period at the end of its month. */
static Period get_bound_period(const Date *date, Calendar calendar)
{
    if (date_exists(*date, calendar))
        return date_get_period(date, calendar);
    const EpochMinutes month_end = calendar_get_day_start(
        calendar, date->field[FIELD_YEAR], date->field[FIELD_MONTH], date->field[FIELD_MDAY]);
    return (Period){month_end, month_end};
}

bool date_bounds_overlap(const DateBounds *bounds, Period period)
{
    const Calendar calendar = epoch_minutes_get_calendar(period.start);
    if (has_field(&bounds->first, FIELD_YEAR))
        period.start = MAX(period.start, get_bound_period(&bounds->first, calendar).start);
    if (has_field(&bounds->last, FIELD_YEAR))
        period.end = MIN(period.end, get_bound_period(&bounds->last, calendar).end);
    return period.start < period.end;
}

bool period_parse(const char *text, Period *period)
{
    Date date;
    if (!date_parse(text, &date) || !date_complete(&date, CALENDAR_GREGORIAN))
        return false;
    *period = date_get_period(&date, CALENDAR_GREGORIAN);
    return true;
}

static void append_time(GString *text, EpochMinutes time, DateField unit)
{
    const Date date = epoch_minutes_to_date(time);
    for (size_t i = 0; i < G_N_ELEMENTS(ISO_FIELDS) && ISO_FIELDS[i] <= unit; i++)
        g_string_append_printf(text, "%s%0*d", ISO_SEPARATORS[i], DATE_FIELDS[ISO_FIELDS[i]].width,
                               date.field[ISO_FIELDS[i]]);
}

char *period_format(Period period)
{
    static const DateField units[] = {FIELD_YEAR, FIELD_MONTH, FIELD_MDAY, FIELD_MINUTE};
    const DateField *unit = units;
    while (*unit != FIELD_MINUTE &&
           (get_enclosing_period(period.start, *unit).start != period.start ||
            get_enclosing_period(period.end, *unit).start != period.end))
        unit++;
    GString *text = g_string_new(nullptr);
    append_time(text, period.start, *unit);
    if (get_enclosing_period(period.start, *unit).end < period.end) {
        g_string_append(text, "..");
        append_time(text, period.end - 1, *unit);
    }
    return g_string_free(text, FALSE);
}
