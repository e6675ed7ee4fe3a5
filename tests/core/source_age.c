/* is_removal. */
#include "cache/resolve/source_age.h"
#include "tests/support/scenario.h"

typedef struct {
    int day, mtime;
} DayAndMtime;

static const struct {
    DayAndMtime missing, remaining[2];
    bool expected;
} CASES[] = {
    {{5, 50}, {}, false},
    {{5, 50}, {{6, 60}, {7, 70}}, false},
    {{5, 50}, {{4, 40}, {6, 60}}, true},
    {{5, 50}, {{6, 10}}, false},          /* the oldest by date */
    {{5, 50}, {{4, 90}, {6, 60}}, false}, /* the oldest by mtime */
    {{5, 50}, {{4, 90}, {6, 10}}, true},
    {{5, 50}, {{4, 50}}, true},
    {{5, 50}, {{5, 40}}, true},
    {{5, 50}, {{5, 50}}, false},
    {{5, 0}, {{4, -1}}, false},
};

static SourceAge make_age(DayAndMtime source)
{
    SourceAge age = {DATE_UNSET, source.mtime};
    age.date.field[FIELD_YEAR] = source.day;
    return age;
}

TEST_EACH(removal_needs_older_source_by_date_and_by_mtime, CASES)
{
    OldestSources remaining = {};
    for (size_t i = 0; i < 2 && CASES[row].remaining[i].day != 0; i++)
        oldest_sources_add(&remaining, make_age(CASES[row].remaining[i]));
    ck_assert(is_removal(make_age(CASES[row].missing), &remaining) == CASES[row].expected);
}
