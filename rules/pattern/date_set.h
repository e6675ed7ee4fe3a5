/* The dates for which a type has members, as given by its time variables, filters and STEP. */
#pragma once

#include "rules/pattern/calendar.h"

#include <glib.h>

/* An inclusive range of values for `field`. */
typedef struct {
    DateField field;
    int min, max;
} DateFilter;

typedef struct {
    unsigned fields;          /* FIELD_BIT mask of the explicit and implied fields */
    unsigned filtered_fields; /* FIELD_BIT mask of the fields that have a filter */
    DateFilter *filters;      /* filters on the same field are alternatives */
    size_t filter_count;
    DateField step_unit; /* YEAR, MONTH, DOY, HOUR or MINUTE */
    int step;            /* 0 without STEP */
    int step_offset;     /* OFFSET: in `step_unit` for YEAR and MONTH, else in minutes */
    bool is_weekly;      /* the step is 7 days, counted from Monday and never restarted */
    bool is_iso_week;    /* a member has its Monday's date, but filters test its Thursday's */
    int literal_month;   /* the 06 of YEAR-06-MDAY, which has no 31st; or 0 */
    Calendar calendar;
} DateSet;

void date_set_add_filter(DateSet *set, DateFilter filter);

void date_set_set_weekly(DateSet *set);

bool date_set_has_year(const DateSet *set);

/* Returns whether the members depend on the length of months: they have a day of month or year. */
bool date_set_has_day(const DateSet *set);

/* Returns whether each member is one contiguous period. False for MONTH or YEAR-{HOUR}. */
bool date_set_is_contiguous(const DateSet *set);

/* Returns a low estimate of a member's duration, in minutes. */
int64_t date_set_get_member_length(const DateSet *set);

/* Gets the outer bounds of the YEAR filters. Without one, returns false and sets nothing. */
bool date_set_get_years(const DateSet *set, int *first, int *last);

/* Ignores filters on fields that are unset in `date`. */
bool date_set_passes_filters(const DateSet *set, const Date *date);
bool date_set_is_on_step(const DateSet *set, const Date *date);

/* Returns the step, or else the finest unit of `set`, that contains `time`. Ignores filters. */
Period date_set_get_enclosing_member(const DateSet *set, EpochMinutes time);

/* Returns the extent of the member at `date`, gaps included. `date` must have a year. */
Period date_set_get_period(const DateSet *set, const Date *date);

/* Returns false to stop the iteration. */
typedef bool PeriodVisitor(Period period, void *data);

/* Visits each contiguous period of member `date` in `year`. Returns false if `visit` did. */
bool date_set_foreach_period(const DateSet *set, const Date *date, int year, PeriodVisitor *visit,
                             void *data);

/* Visits the members that overlap a series of periods, in order and without duplicates. Set the
 * first four fields, call date_iterator_add per period, then date_iterator_finish. */
typedef struct {
    const DateSet *date_set;
    DateVisitor *visit;
    void *data;
    bool is_sorted; /* periods are added by ascending start, so no sort is needed */

    bool has_started;
    EpochMinutes cursor;
    Date last_date;
    GArray *buffered_dates;
} DateIterator;

/* Both return false if the visitor did. */
PeriodVisitor date_iterator_add;
bool date_iterator_finish(DateIterator *iterator);

/* Visits the members that overlap `period`, which may be of any length and calendar. */
void date_set_foreach(const DateSet *set, Period period, DateVisitor *visit, void *data);
