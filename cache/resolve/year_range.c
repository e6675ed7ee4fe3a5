#include "cache/resolve/year_range.h"

#include <time.h>

static void update_end(YearRange *range)
{
    if (range->rules->last_year != 0) {
        range->end = day_to_epoch_minutes(range->rules->last_year + 1, 1, 1);
        return;
    }
    const time_t now = loop_get_time(range->loop) / SECOND;
    struct tm day;
    localtime_r(&now, &day);
    range->end =
        day_to_epoch_minutes(day.tm_year + 1900, day.tm_mon + 1, day.tm_mday) + MINUTES_PER_DAY;
    day = (struct tm){
        .tm_year = day.tm_year, .tm_mon = day.tm_mon, .tm_mday = day.tm_mday + 1, .tm_isdst = -1};
    timer_set(range->loop, &range->midnight, MAX(mktime(&day), now + 1) * SECOND);
}

static void on_midnight(void *data)
{
    YearRange *range = data;
    update_end(range);
    range->on_grown(range->data);
}

Period year_range_get_period(YearRange *range)
{
    if (!range->is_in_use) {
        range->midnight = (Timer){.callback = on_midnight, .data = range};
        update_end(range);
        range->is_in_use = true;
    }
    const int stated = range->rules->first_year;
    const int first = stated != 0 ? stated : range->earliest_source_year;
    return (Period){first != 0 ? MIN(day_to_epoch_minutes(first, 1, 1), range->end) : range->end,
                    range->end};
}

void year_range_add_source(YearRange *range, int year)
{
    if (year <= 0 || (range->earliest_source_year != 0 && year >= range->earliest_source_year))
        return;
    range->earliest_source_year = year;
    if (range->is_in_use && range->rules->first_year == 0)
        range->on_grown(range->data);
}
