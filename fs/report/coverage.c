#include "fs/report/coverage.h"

#include "fs/report/escape.h"

static EpochMinutes get_minute_of_day(EpochMinutes time)
{
    return (time % MINUTES_PER_DAY + MINUTES_PER_DAY) % MINUTES_PER_DAY;
}

static int compare_periods(const void *left, const void *right)
{
    const EpochMinutes left_start = ((const Period *)left)->start;
    const EpochMinutes right_start = ((const Period *)right)->start;
    return (left_start > right_start) - (left_start < right_start);
}

static int compare_members(const void *left, const void *right)
{
    return compare_periods(&(*(Member *const *)left)->period, &(*(Member *const *)right)->period);
}

typedef struct {
    Period span;
    /* Hourly names rarely occur every hour, so only the observed times of day are expected. */
    bool has_minute[MINUTES_PER_DAY];
    const Pattern *pattern;
    GArray *periods;
} ExpectedPeriods;

static bool add_expected_date(const Date *date, void *data)
{
    ExpectedPeriods *expected = data;
    Period period;
    if (!pattern_get_period(expected->pattern, date, &period))
        return true;
    period = period_convert(period, epoch_minutes_get_calendar(expected->span.start));
    if (period.start >= expected->span.start && period.start < expected->span.end &&
        expected->has_minute[get_minute_of_day(period.start)])
        g_array_append_val(expected->periods, period);
    return true;
}

static GArray *list_expected_periods(const TypeCoverage *coverage)
{
    ExpectedPeriods expected = {.span = coverage->span,
                                .periods = g_array_new(false, false, sizeof(Period))};
    for (guint i = 0; i < coverage->dated_members->len; i++) {
        const Member *member = coverage->dated_members->pdata[i];
        expected.has_minute[get_minute_of_day(member->period.start)] = true;
    }
    for (guint i = 0; i < coverage->type->producers->len; i++) {
        const Producer *producer = &g_array_index(coverage->type->producers, Producer, i);
        expected.pattern = producer->rule->objects[producer->object_index];
        rule_foreach_date(producer->rule, coverage->span, add_expected_date, &expected);
    }
    g_array_sort(expected.periods, compare_periods);
    return expected.periods;
}

/* Returns the difference array of missing members per `expected` period. A member is missing if it
 * is not offered, or if its series has members before and after the period but none in it. */
static int *compute_missing_deltas(const GPtrArray *dated_members, const GArray *expected)
{
    int *deltas = g_new0(int, expected->len + 1);
    g_autoptr(GHashTable) next_index_by_series = g_hash_table_new(g_int64_hash, g_int64_equal);
    Member *const *members = (Member *const *)dated_members->pdata;
    guint next = 0;
    for (guint i = 0; i < expected->len; i++) {
        const EpochMinutes start = g_array_index(expected, Period, i).start;
        while (next < dated_members->len && members[next]->period.start < start)
            next++;
        bool is_complete = next < dated_members->len && members[next]->period.start == start;
        for (guint m = next; m < dated_members->len && members[m]->period.start == start; m++) {
            const guint expected_index =
                GPOINTER_TO_UINT(g_hash_table_lookup(next_index_by_series, &members[m]->series));
            if (expected_index > 0 && expected_index < i) {
                deltas[expected_index]++;
                deltas[i]--;
            }
            g_hash_table_insert(next_index_by_series, &members[m]->series, GUINT_TO_POINTER(i + 1));
            is_complete &= state_is_offered(members[m]->state);
        }
        deltas[i] += !is_complete;
        deltas[i + 1] -= !is_complete;
    }
    return deltas;
}

static void find_gaps(TypeCoverage *coverage)
{
    g_autoptr(GArray) expected = list_expected_periods(coverage);
    g_autofree int *deltas = compute_missing_deltas(coverage->dated_members, expected);
    GArray *gaps = coverage->gaps;
    int missing_count = 0;
    bool in_gap = false;
    for (guint i = 0; i < expected->len; i++) {
        const Period period = g_array_index(expected, Period, i);
        missing_count += deltas[i];
        const bool is_covered = missing_count == 0;
        if (!is_covered && in_gap)
            g_array_index(gaps, Period, gaps->len - 1).end = period.end;
        else if (!is_covered)
            g_array_append_val(gaps, period);
        in_gap = !is_covered;
    }
}

static void add_member(TypeCoverage *coverage, const Member *member)
{
    coverage->state_counts[member->state]++;
    coverage->member_count++;
    if (!member->dated)
        return;
    if (coverage->dated_members->len == 0)
        coverage->span = member->period;
    coverage->span.start = MIN(coverage->span.start, member->period.start);
    coverage->span.end = MAX(coverage->span.end, member->period.end);
    g_ptr_array_add(coverage->dated_members, (Member *)member);
}

CoverageReport *coverage_report_new(const StatusSnapshot *snapshot, bool is_filtered)
{
    CoverageReport *report = g_new(CoverageReport, 1);
    TypeGraph *graph = type_graph_new(snapshot->rules);
    TypeCoverage *coverages = g_new(TypeCoverage, graph->types->len);
    *report = (CoverageReport){snapshot, graph, coverages, g_ptr_array_new()};
    for (guint i = 0; i < graph->types->len; i++)
        coverages[i] = (TypeCoverage){.type = graph->types->pdata[i],
                                      .dated_members = g_ptr_array_new(),
                                      .gaps = g_array_new(false, false, sizeof(Period))};
    for (size_t i = 0; i < snapshot->member_count; i++) {
        const Member *member = &snapshot->members[i];
        if (!member->rule)
            continue;
        const char *name = pattern_get_text(member->rule->objects[member->object]);
        const TypeNode *type = g_hash_table_lookup(graph->by_name, name);
        add_member(&coverages[type->index], member);
    }
    for (guint i = 0; i < graph->types->len; i++) {
        g_ptr_array_sort(coverages[i].dated_members, compare_members);
        if (coverages[i].dated_members->len > 0)
            find_gaps(&coverages[i]);
        if (coverages[i].member_count > 0 || !(is_filtered || type_is_source(coverages[i].type)))
            g_ptr_array_add(report->visible_types, &coverages[i]);
    }
    return report;
}

void coverage_report_free(CoverageReport *report)
{
    for (guint i = 0; i < report->graph->types->len; i++) {
        g_ptr_array_unref(report->coverage[i].dated_members);
        g_array_unref(report->coverage[i].gaps);
    }
    g_free(report->coverage);
    g_ptr_array_unref(report->visible_types);
    type_graph_free(report->graph);
    g_free(report);
}

const char *get_day_state_name(DayState state)
{
    return state == DAY_GAP ? "gap" : get_state_name(state);
}

static DayState max_severity(DayState left, DayState right)
{
    static const uint8_t severity[DAY_STATE_COUNT] = {
        [DAY_NONE] = 0,          [STATE_FRESH] = 1,           [STATE_KEPT] = 2,
        [STATE_UNBUILT] = 3,     [STATE_STALE] = 4,           [STATE_RUNNING] = 5,
        [DAY_GAP] = 6,           [STATE_MISSING_PARENTS] = 7, [STATE_PROBLEM] = 8,
        [STATE_RETRY_LATER] = 9, [STATE_OUTDATED] = 10,       [STATE_FAILED] = 11,
    };
    return severity[right] > severity[left] ? right : left;
}

static size_t get_day_index(const DayStates *days, EpochMinutes time)
{
    return (time - days->start) / MINUTES_PER_DAY;
}

static void merge_day_states(DayStates *days, Period period, DayState state)
{
    for (size_t day = get_day_index(days, period.start); day <= get_day_index(days, period.end - 1);
         day++)
        days->states[day] = max_severity(days->states[day], state);
}

DayStates *day_states_new(const TypeCoverage *coverage)
{
    const int first_year = epoch_minutes_to_date(coverage->span.start).field[FIELD_YEAR];
    const int last_year = epoch_minutes_to_date(coverage->span.end - 1).field[FIELD_YEAR];
    const Calendar calendar = epoch_minutes_get_calendar(coverage->span.start);
    const Period years = calendar_get_years(calendar, first_year, last_year);
    const size_t count = (years.end - years.start) / MINUTES_PER_DAY;
    DayStates *days = g_malloc(sizeof *days + count);
    *days = (DayStates){first_year, last_year, calendar, years.start};
    memset(days->states, DAY_NONE, count);
    for (guint i = 0; i < coverage->dated_members->len; i++) {
        const Member *member = coverage->dated_members->pdata[i];
        merge_day_states(days, member->period, member->state);
    }
    for (guint i = 0; i < coverage->gaps->len; i++) {
        Period gap = g_array_index(coverage->gaps, Period, i);
        gap.end = MIN(gap.end, coverage->span.end);
        merge_day_states(days, gap, DAY_GAP);
    }
    return days;
}

DayState day_states_get_worst(const DayStates *days, Period period)
{
    DayState state = DAY_NONE;
    for (size_t day = get_day_index(days, period.start); day <= get_day_index(days, period.end - 1);
         day++)
        state = max_severity(state, days->states[day]);
    return state;
}
