#include "cache/resolve/recurring_window.h"

typedef struct {
    guint first, end;
} IndexRange;

typedef struct {
    const GArray *members;
    const DateSet *dates;
    GArray *ranges; /* IndexRange, of the members that may be covered */
} MemberSearch;

static Period get_member_period(const MemberSearch *search, guint index)
{
    return date_set_get_period(search->dates,
                               &g_array_index(search->members, GroupMember, index).date);
}

static guint find_first_ending_after(const MemberSearch *search, EpochMinutes time)
{
    guint low = 0, high = search->members->len;
    while (low < high) {
        const guint middle = low + (high - low) / 2;
        if (get_member_period(search, middle).end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool add_range(Period period, void *data)
{
    const MemberSearch *search = data;
    const guint first = find_first_ending_after(search, period.start);
    IndexRange range = {first, first};
    while (range.end < search->members->len &&
           get_member_period(search, range.end).start < period.end)
        range.end++;
    if (range.end > first)
        g_array_append_val(search->ranges, range);
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    return (int)((const IndexRange *)left)->first - (int)((const IndexRange *)right)->first;
}

GArray *select_recurring_members(const CandidateGroup *group, const Rule *rule,
                                 const Parent *parent, const Date *object)
{
    const guint count = group->members->len;
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(IndexRange));
    MemberSearch search = {group->members, pattern_get_date_set(parent->pattern), ranges};
    /* A name such as YEAR-{HOUR} has no single period to search by, and ranges may nest. */
    const bool is_ranged = pattern_is_ranged(parent->pattern);
    if (count > 0 && date_set_is_contiguous(search.dates) && !is_ranged)
        parent_foreach_period(rule, parent, object,
                              (Period){get_member_period(&search, 0).start,
                                       get_member_period(&search, count - 1).end},
                              add_range, &search);
    else
        g_array_append_vals(ranges, &(IndexRange){0, count}, 1);
    g_array_sort(ranges, compare_ranges);

    GArray *covered = g_array_new(false, false, sizeof(GroupMember));
    for (guint i = 0, next = 0; i < ranges->len; i++) {
        const IndexRange range = g_array_index(ranges, IndexRange, i);
        for (next = MAX(next, range.first); next < range.end; next++) {
            const GroupMember *member = &g_array_index(group->members, GroupMember, next);
            if (is_ranged ? parent_overlaps_range(rule, parent, object,
                                                  group_member_get_period(member, parent->pattern))
                          : parent_covers_member(rule, parent, object, &member->date))
                g_array_append_vals(covered, member, 1);
        }
    }
    return covered;
}
