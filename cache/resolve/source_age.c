#include "cache/resolve/source_age.h"

int compare_dates(const Date *left, const Date *right)
{
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (left->field[field] != right->field[field])
            return left->field[field] - right->field[field];
    return 0;
}

static bool is_earlier(SourceAge left, SourceAge right)
{
    const int order = compare_dates(&left.date, &right.date);
    return order < 0 || (order == 0 && left.mtime < right.mtime);
}

void oldest_sources_add(OldestSources *oldest, SourceAge age)
{
    if (!oldest->has_any || is_earlier(age, oldest->first_by_date))
        oldest->first_by_date = age;
    oldest->min_mtime = oldest->has_any ? MIN(oldest->min_mtime, age.mtime) : age.mtime;
    oldest->has_any = true;
}

/* A purge by mtime never separates files with equal mtimes. */
bool is_removal(SourceAge missing, const OldestSources *remaining)
{
    return remaining->has_any && missing.mtime != 0 &&
           is_earlier(remaining->first_by_date, missing) && remaining->min_mtime <= missing.mtime;
}
