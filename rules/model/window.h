/* Maps an object's period to the periods of its parents: shifts, shift ranges and SINCE. */
#pragma once

#include "rules/pattern/date_set.h"

constexpr int MAX_SHIFTS = 4;

/* An inclusive range of offsets, in `unit`. */
typedef struct {
    DateField unit;
    int first, last;
    bool is_weeks; /* `unit` is FIELD_MDAY, and the offsets count weeks */
} DateShift;

/* A zeroed window maps each period to itself. */
typedef struct {
    DateShift shifts[MAX_SHIFTS]; /* the coarsest unit first; at most one is a range */
    size_t shift_count;
    bool has_since;
    DateField since_unit;
    bool is_since_week;
    int since_month, since_mday; /* if since_unit is FIELD_YEAR */
} DateWindow;

bool window_add_shift(DateWindow *window, DateShift shift, GError **error);

/* Returns the shortest duration of one unit of `shift`, in minutes. */
int shift_get_unit_length(const DateShift *shift);

bool window_is_identity(const DateWindow *window);

/* Returns the number of periods to which `window` maps one period. */
int window_get_size(const DateWindow *window);

/* Visits the periods for `object`, earliest first. Returns false if `visit` did. */
bool window_foreach(const DateWindow *window, Period object, PeriodVisitor *visit, void *data);

/* Returns the last period for `object`, without applying SINCE. */
Period window_get_last(const DateWindow *window, Period object);

/* The inverse: visits periods, earliest first, that overlap every object that maps to `member`. */
bool window_foreach_origin(const DateWindow *window, Period member, PeriodVisitor *visit,
                           void *data);
