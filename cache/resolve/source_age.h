/* Tells a purge, which deletes an entry's oldest sources, from the removal of a later one. Pure. */
#pragma once

#include "cache/loop/loop.h"
#include "rules/pattern/calendar.h"

typedef struct {
    Date date;
    Time mtime; /* 0 if it is unknown */
} SourceAge;

/* The oldest of the sources that remain. Zero-initialised, it stands for none. */
typedef struct {
    bool has_any;
    SourceAge first_by_date; /* equal dates are ordered by mtime */
    Time min_mtime;
} OldestSources;

void oldest_sources_add(OldestSources *oldest, SourceAge age);

/* Returns whether `missing` was the oldest neither by date nor by mtime. */
bool is_removal(SourceAge missing, const OldestSources *remaining);

/* Orders the dates of one pattern chronologically. */
int compare_dates(const Date *left, const Date *right);
