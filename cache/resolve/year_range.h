/* The year range: as the rules state it, or else from the earliest source to the current day. */
#pragma once

#include "cache/loop/loop.h"
#include "rules/model/ruleset.h"

/* The owner initialises the first four members, and cancels `midnight` before freeing it. */
typedef struct {
    Loop *loop;
    const RuleSet *rules;
    Callback *on_grown; /* only after the first year_range_get_period */
    void *data;
    int earliest_source_year; /* 0 until a source is added */
    bool is_in_use;
    EpochMinutes end;
    Timer midnight;
} YearRange;

/* The period is empty if neither the rules nor a source give a start. */
Period year_range_get_period(YearRange *range);
void year_range_add_source(YearRange *range, int year);
