/* Groups a status snapshot by type: member counts per state, and date coverage. */
#pragma once

#include "cache/query/status.h"
#include "fs/report/type_graph.h"

typedef struct {
    const TypeNode *type;
    size_t state_counts[STATE_COUNT];
    size_t member_count;      /* in any state */
    GPtrArray *dated_members; /* const Member, sorted by period */
    Period span;              /* of `dated_members`; empty if there are none */
    GArray *gaps; /* Period: ranges within `span` that the rules admit but do not offer */
} TypeCoverage;

typedef struct {
    const StatusSnapshot *snapshot;
    TypeGraph *graph;
    TypeCoverage *coverage;   /* indexed by TypeNode.index */
    GPtrArray *visible_types; /* TypeCoverage of the derived types to report */
} CoverageReport;

/* Borrows `snapshot`. If `is_filtered`, types without members are omitted from `visible_types`. */
CoverageReport *coverage_report_new(const StatusSnapshot *snapshot, bool is_filtered);
void coverage_report_free(CoverageReport *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CoverageReport, coverage_report_free)

/* An ObjectState, DAY_GAP or DAY_NONE. */
typedef uint8_t DayState;
constexpr DayState DAY_GAP = STATE_COUNT;
constexpr DayState DAY_NONE = STATE_COUNT + 1;
constexpr DayState DAY_STATE_COUNT = STATE_COUNT + 2;

const char *get_day_state_name(DayState state);

/* The state of each day in the calendar years that overlap a type's span. */
typedef struct {
    int first_year, last_year;
    Calendar calendar;
    EpochMinutes start;
    DayState states[];
} DayStates;

/* `coverage` must have dated members. Free the result with g_free. */
DayStates *day_states_new(const TypeCoverage *coverage);

/* Returns the most severe state of the days in `period`. */
DayState day_states_get_worst(const DayStates *days, Period period);

/* svg.c: the SVG figures of the HTML report. Their CSS classes are the names of day states. */

/* Draws one column per level. Each derived type links to the element with ID "t<index>". */
void svg_draw_type_graph(GString *out, const CoverageReport *report);

/* Draws one row per year. `coverage` must have dated members. */
void svg_draw_heat_map(GString *out, const TypeCoverage *coverage);
