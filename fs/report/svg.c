#include "fs/report/coverage.h"
#include "fs/report/escape.h"

/* In pixels. */
static constexpr size_t BOX_HEIGHT = 42;
static constexpr size_t ROW_PITCH = 58;
static constexpr size_t LINE_PITCH = 15;
static constexpr size_t COLUMN_GAP = 40;
static constexpr size_t MARGIN = 12;
static constexpr size_t GLYPH_WIDTH = 7;
static constexpr size_t BAR_HEIGHT = 4;
static constexpr size_t DAY_WIDTH = 3;
static constexpr size_t LABEL_WIDTH = 40;
static constexpr size_t HEADING_HEIGHT = 16;
static constexpr size_t MAP_WIDTH = LABEL_WIDTH + 366 * DAY_WIDTH;

static constexpr int LEAP_YEAR = 2000;

typedef struct {
    size_t x, y, width;
} SvgBox;

/* A name is drawn on two lines: directory, then basename. */
static size_t get_directory_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? (size_t)(slash - name) + 1 : 0;
}

static size_t measure_name(const char *name)
{
    g_autoptr(GString) escaped = g_string_new(nullptr);
    append_escaped_line(escaped, name);
    const glong directory = g_utf8_strlen(escaped->str, (gssize)get_directory_length(escaped->str));
    return (MAX(directory, g_utf8_strlen(escaped->str, -1) - directory) + 2) * GLYPH_WIDTH;
}

static size_t measure_column(const GPtrArray *types, guint first)
{
    TypeNode *const *type = (TypeNode *const *)types->pdata;
    size_t width = 0;
    for (guint t = first; t < types->len && type[t]->level == type[first]->level; t++)
        width = MAX(width, measure_name(type[t]->name));
    return width;
}

/* Fills `boxes`, and returns the total width, with the total height in `y`. Each type is aligned
 * with its first parent, or takes the next free row below it. */
static SvgBox compute_layout(const GPtrArray *types, SvgBox *boxes)
{
    SvgBox bounds = {};
    size_t x = 0, width = 0, free_y = 0;
    unsigned level = 0;
    for (guint t = 0; t < types->len; t++) {
        const TypeNode *type = types->pdata[t];
        if (type->level != level) {
            x = t == 0 ? MARGIN : bounds.width + COLUMN_GAP;
            width = measure_column(types, t);
            free_y = MARGIN;
            level = type->level;
        }
        const TypeNode *first = type->parents->len > 0 ? type->parents->pdata[0] : type;
        const size_t y = first->level < level ? MAX(free_y, boxes[first->index].y) : free_y;
        boxes[t] = (SvgBox){x, y, width};
        free_y = y + ROW_PITCH;
        bounds.width = x + width;
        bounds.y = MAX(bounds.y, free_y);
    }
    return bounds;
}

static void append_curve(GString *out, size_t x, size_t y, size_t end_y)
{
    const size_t middle = x + COLUMN_GAP / 2;
    append_html(out, "H%zuC%zu %zu %zu %zu %zu %zu", x, middle, y, middle, end_y, x + COLUMN_GAP,
                end_y);
}

/* An edge that skips a column is routed between rows, so that it crosses no box. */
static void draw_edge(GString *out, const SvgBox *from, const SvgBox *to)
{
    const size_t x = from->x + from->width;
    const size_t y = from->y + BOX_HEIGHT / 2;
    const size_t end_y = to->y + BOX_HEIGHT / 2;
    if (from == to) {
        append_html(out, "<path d='M%zu %zuc0-14-24-14-24 0'/>", x - 8, from->y);
    } else if (to->x <= from->x) {
        append_html(out, "<path d='M%zu %zuC%zu %zu %zu %zu %zu %zu'/>", x, y, x + COLUMN_GAP, y,
                    to->x + to->width + COLUMN_GAP, end_y, to->x + to->width, end_y);
    } else {
        const bool skips_column = to->x > x + COLUMN_GAP;
        const size_t route_y = skips_column ? to->y - (ROW_PITCH - BOX_HEIGHT) / 2 : y;
        append_html(out, "<path d='M%zu %zu", x, y);
        if (skips_column)
            append_curve(out, x, y, route_y);
        append_curve(out, to->x - COLUMN_GAP, route_y, end_y);
        g_string_append(out, "'/>");
    }
}

static void draw_box(GString *out, const TypeCoverage *coverage, const SvgBox *box)
{
    const TypeNode *type = coverage->type;
    if (type_is_source(type))
        g_string_append(out, "<a class='source'>");
    else
        append_html(out, "<a href='#t%zu'>", type->index);
    append_html(out, "<rect class='box' x='%zu' y='%zu' width='%zu' height='%zu' rx='3'/>", box->x,
                box->y, box->width, BOX_HEIGHT);
    g_autofree char *directory = g_strndup(type->name, get_directory_length(type->name));
    append_html(out, "<text x='%zu' y='%zu'>%s<tspan x='%zu' dy='%zu'>%s</tspan></text>",
                box->x + GLYPH_WIDTH, box->y + LINE_PITCH + 1, directory, box->x + GLYPH_WIDTH,
                LINE_PITCH, type->name + strlen(directory));
    size_t preceding_count = 0;
    for (ObjectState state = 0; state < STATE_COUNT; state++) {
        if (coverage->state_counts[state] == 0)
            continue;
        const size_t left = preceding_count * box->width / coverage->member_count;
        append_html(out, "<rect class='%s' x='%zu' y='%zu' width='%zu' height='%zu'/>",
                    get_state_name(state), box->x + left, box->y + BOX_HEIGHT - BAR_HEIGHT,
                    box->width - left, BAR_HEIGHT);
        preceding_count += coverage->state_counts[state];
    }
    g_string_append(out, "</a>\n");
}

void svg_draw_type_graph(GString *out, const CoverageReport *report)
{
    const GPtrArray *types = report->graph->types;
    g_autofree SvgBox *boxes = g_new0(SvgBox, types->len);
    const SvgBox bounds = compute_layout(types, boxes);
    append_html(out,
                "<svg class='graph' viewBox='0 0 %zu %zu' style='width:%zupx;min-width:%zupx'>"
                "<marker id='tip' viewBox='0 0 6 6' refX='6' refY='3' markerWidth='6' "
                "markerHeight='6' orient='auto'><polygon points='0,0 6,3 0,6'/></marker>\n",
                bounds.width + COLUMN_GAP, bounds.y, bounds.width + COLUMN_GAP,
                bounds.width * 2 / 3);
    for (guint t = 0; t < types->len; t++) {
        const GPtrArray *parents = ((const TypeNode *)types->pdata[t])->parents;
        for (guint i = 0; i < parents->len; i++)
            draw_edge(out, &boxes[((const TypeNode *)parents->pdata[i])->index], &boxes[t]);
    }
    for (guint t = 0; t < types->len; t++)
        draw_box(out, &report->coverage[t], &boxes[t]);
    g_string_append(out, "</svg>\n");
}

/* Every year is drawn as a leap year, so that months are aligned. */
static size_t get_day_x(EpochMinutes day, int year)
{
    const Date date = epoch_minutes_to_date(day);
    const EpochMinutes leap_year_day = day_to_epoch_minutes(
        LEAP_YEAR + date.field[FIELD_YEAR] - year, date.field[FIELD_MONTH], date.field[FIELD_MDAY]);
    return LABEL_WIDTH +
           (leap_year_day - day_to_epoch_minutes(LEAP_YEAR, 1, 1)) / MINUTES_PER_DAY * DAY_WIDTH;
}

/* Merges consecutive days of equal state into one rectangle, to keep the page small. */
static void draw_year(GString *out, const DayStates *days, int year, size_t y, size_t height)
{
    const Period period = calendar_get_years(days->calendar, year, year);
    const EpochMinutes start = period.start;
    const size_t count = (period.end - start) / MINUTES_PER_DAY;
    const DayState *states = days->states + (start - days->start) / MINUTES_PER_DAY;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && states[end] == states[first])
            end++;
        if (states[first] == DAY_NONE)
            continue;
        const Period range = {start + (EpochMinutes)first * MINUTES_PER_DAY,
                              start + (EpochMinutes)end * MINUTES_PER_DAY};
        g_autofree char *dates = period_format(range);
        const char *state = get_day_state_name(states[first]);
        const size_t x = get_day_x(range.start, year), width = get_day_x(range.end, year) - x;
        append_html(out, "<rect class='%s' x='%zu' y='%zu' width='%zu' height='%zu'>", state, x, y,
                    width, height);
        append_html(out, "<title>%s: %s</title></rect>\n", dates, state);
    }
}

void svg_draw_heat_map(GString *out, const TypeCoverage *coverage)
{
    g_autofree DayStates *days = day_states_new(coverage);
    const size_t year_count = days->last_year - days->first_year + 1;
    const bool is_dense = year_count > 12;
    const size_t pitch = is_dense ? 6 : 14;
    const size_t height = HEADING_HEIGHT + year_count * pitch + 2;
    append_html(out, "<svg class='map' viewBox='0 0 %zu %zu'>\n", MAP_WIDTH, height);
    for (int year = days->first_year; year <= days->last_year; year++) {
        const size_t y = HEADING_HEIGHT + (year - days->first_year) * pitch;
        if (!is_dense || year % 5 == 0)
            append_html(out, "<text y='%zu'>%zu</text>", y + pitch / 2 + 3, (size_t)year);
        draw_year(out, days, year, y, is_dense ? pitch - 1 : pitch - 2);
    }
    for (int month = 1; month <= 12; month++) {
        const size_t x = get_day_x(day_to_epoch_minutes(LEAP_YEAR, month, 1), LEAP_YEAR);
        append_html(out, "<text x='%zu' y='11'>%s</text><path d='M%zu 0V%zu'/>", x + 3,
                    get_month_name(month), x, height);
    }
    g_string_append(out, "</svg>\n");
}
