/* Calendars without time zones: dates parsed from file names, and their periods. */
#pragma once

#include <stdint.h>

typedef enum {
    CALENDAR_GREGORIAN,
    CALENDAR_360_DAY,
    CALENDAR_NO_LEAP,
    CALENDAR_ALL_LEAP,
    CALENDAR_COUNT
} Calendar;

/* Minutes since 1970-01-01 00:00, plus a constant that is 0 for the Gregorian calendar. Each
 * calendar has its own range of values, so a time determines its calendar. Times of different
 * calendars are comparable only after period_convert. */
typedef int64_t EpochMinutes;

/* The half-open interval [start, end). */
typedef struct {
    EpochMinutes start, end;
} Period;

typedef enum {
    FIELD_YEAR,
    FIELD_MONTH,
    FIELD_DEKAD,
    FIELD_PENTAD,
    FIELD_MDAY,
    FIELD_DOY,
    FIELD_HOUR,
    FIELD_MINUTE,
    FIELD_COUNT
} DateField;

constexpr int FIELD_UNSET = -1;
constexpr int MINUTES_PER_DAY = 24 * 60;
constexpr int DAYS_PER_WEEK = 7;
constexpr int FIRST_YEAR = 1;
constexpr int LAST_YEAR = 9999;
constexpr int ANY_LEAP_YEAR = 2000; /* contains every month, day and DOY */

#define FIELD_BIT(field) (1U << (field))

typedef struct {
    const char *name; /* of the time variable */
    int width, min, max;
    int minutes; /* the shortest duration of one unit */
} DateFieldInfo;

extern const DateFieldInfo DATE_FIELDS[FIELD_COUNT];

/* The fields that a file name contains or implies. All others are FIELD_UNSET. */
typedef struct {
    int16_t field[FIELD_COUNT];
} Date;

constexpr Date DATE_UNSET = {{-1, -1, -1, -1, -1, -1, -1, -1}};

/* Returns false to stop the iteration. */
typedef bool DateVisitor(const Date *date, void *data);

/* Accepts the names of the CF conventions, ignoring case. */
bool calendar_parse(const char *name, Calendar *calendar);
const char *calendar_get_name(Calendar calendar);
Calendar epoch_minutes_get_calendar(EpochMinutes time);

/* An `mday` past the end of `month` gives the first day of the next. */
EpochMinutes calendar_get_day_start(Calendar calendar, int year, int month, int mday);
Period calendar_get_years(Calendar calendar, int first, int last);

/* As above, in the Gregorian calendar. */
EpochMinutes day_to_epoch_minutes(int year, int month, int mday);
Period years_to_period(int first, int last);

/* Maps each bound to the same date in `calendar`, or to the next date that exists there. */
Period period_convert(Period period, Calendar calendar);

/* Compares in the calendar of `period`. */
bool period_overlaps(Period period, Period other);

/* ISO 8601 weeks, in the Gregorian calendar. */
typedef struct {
    int year, week;
    int weekday; /* 1 is Monday */
} WeekDate;

WeekDate epoch_minutes_to_week_date(EpochMinutes time);

/* A `week` past the last of its year gives a day of the next year. */
EpochMinutes week_date_to_epoch_minutes(WeekDate date);
Period get_enclosing_week(EpochMinutes time);

/* Sets every field of the result. */
Date epoch_minutes_to_date(EpochMinutes time);

/* Returns the FIELD_BIT mask `fields` plus the fields that it implies. */
unsigned add_implied_fields(unsigned fields);

/* Sets the implied fields of `date`. Returns false if the date does not exist. */
bool date_complete(Date *date, Calendar calendar);

/* Uses the fields of `date` from the year, which must be set, down to the first unset one. */
Period date_get_period(const Date *date, Calendar calendar);

/* Returns the year, month, dekad or other `unit` that contains `time`. */
Period get_enclosing_period(EpochMinutes time, DateField unit);

/* Adds `count` units. The day is clamped to the last of the target month, dekad or pentad. */
EpochMinutes shift_epoch_minutes(EpochMinutes time, DateField unit, int count);

/* Accepts 2024, 2024-02, 2024-02-29 and 2024-02-29T06:30, if the date exists in any calendar. Sets
 * no implied field, since those depend on the calendar. */
bool date_parse(const char *text, Date *date);
bool date_exists(Date date, Calendar calendar);

/* Both bounds are included, and are results of date_parse or DATE_UNSET for no bound. */
typedef struct {
    Date first, last;
} DateBounds;

/* Returns whether `first` is later than all of `last`. */
bool date_bounds_are_reversed(const DateBounds *bounds);

/* Compares in the calendar of `period`, which may lack the date of either bound. */
bool date_bounds_overlap(const DateBounds *bounds, Period period);

/* Accepts the forms of date_parse, in the Gregorian calendar. */
bool period_parse(const char *text, Period *period);

/* Returns the period_parse form if one exists, else "FIRST..LAST". The caller frees it. */
char *period_format(Period period);
