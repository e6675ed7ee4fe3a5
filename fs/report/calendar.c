/* Draws coverage as a terminal calendar. The symbols are unambiguous without colour. */
#include "fs/report/escape.h"
#include "fs/report/report.h"

static const struct {
    char symbol;
    const char *colour;
} DAY_STYLES[DAY_STATE_COUNT] = {
    [STATE_FRESH] = {'#', "32"},      [STATE_STALE] = {'s', "33"},
    [STATE_UNBUILT] = {'o', "34"},    [STATE_RUNNING] = {'>', "1;36"},
    [STATE_FAILED] = {'X', "1;31"},   [STATE_RETRY_LATER] = {'r', "1;33"},
    [STATE_KEPT] = {'k', "36"},       [STATE_MISSING_PARENTS] = {'?', "31"},
    [STATE_PROBLEM] = {'!', "1;35"},  [DAY_GAP] = {'.', "31"},
    [STATE_OUTDATED] = {'O', "1;31"}, [DAY_NONE] = {' ', nullptr},
};

typedef struct {
    GString *out;
    bool colour;
    bool in_legend[DAY_STATE_COUNT];
} CalendarWriter;

static void draw_cell(CalendarWriter *writer, DayState state)
{
    writer->in_legend[state] = true;
    if (writer->colour && DAY_STYLES[state].colour)
        g_string_append_printf(writer->out, "\033[%sm%c\033[m", DAY_STYLES[state].colour,
                               DAY_STYLES[state].symbol);
    else
        g_string_append_c(writer->out, DAY_STYLES[state].symbol);
}

static void end_row(GString *out)
{
    while (out->str[out->len - 1] == ' ')
        g_string_truncate(out, out->len - 1);
    g_string_append_c(out, '\n');
}

static Period get_month_period(const DayStates *days, int year, int month)
{
    return get_enclosing_period(calendar_get_day_start(days->calendar, year, month, 1),
                                FIELD_MONTH);
}

/* Draws `month` as `cell_count` cells. The last cell covers all remaining days. */
static void draw_month(CalendarWriter *writer, const DayStates *days, Period month, int cell_count,
                       int days_per_cell)
{
    const EpochMinutes step = (EpochMinutes)days_per_cell * MINUTES_PER_DAY;
    EpochMinutes start = month.start;
    for (int cell = 1; cell <= cell_count && start < month.end; cell++, start += step) {
        const Period period = {start, cell == cell_count ? month.end : start + step};
        draw_cell(writer, day_states_get_worst(days, period));
    }
}

static void draw_days(CalendarWriter *writer, const DayStates *days, Period span)
{
    g_string_append(writer->out, "           1   5    10   15   20   25   30\n");
    for (int year = days->first_year; year <= days->last_year; year++) {
        for (int month = 1; month <= 12; month++) {
            const Period period = get_month_period(days, year, month);
            if (period.end <= span.start || period.start >= span.end)
                continue;
            g_string_append_printf(writer->out, "  %04d-%02d  ", year, month);
            draw_month(writer, days, period, 31, 1);
            end_row(writer->out);
        }
    }
}

static void draw_months(CalendarWriter *writer, const DayStates *days, int cell_count)
{
    GString *out = writer->out;
    const int width = MAX(cell_count, 3) + 1;
    g_string_append(out, "        ");
    for (int month = 1; month <= 12; month++)
        g_string_append_printf(out, "%-*s", width, get_month_name(month));
    end_row(out);
    for (int year = days->first_year; year <= days->last_year; year++) {
        g_string_append_printf(out, "  %04d  ", year);
        for (int month = 1; month <= 12; month++) {
            draw_month(writer, days, get_month_period(days, year, month), cell_count,
                       30 / cell_count);
            g_string_append_printf(out, "%*s", width - cell_count, "");
        }
        end_row(out);
    }
}

static void draw_years(CalendarWriter *writer, const DayStates *days)
{
    g_string_append(writer->out, "         0123456789\n");
    for (int decade = days->first_year / 10 * 10; decade <= days->last_year; decade += 10) {
        g_string_append_printf(writer->out, "  %04ds  ", decade);
        for (int year = decade; year < decade + 10 && year <= days->last_year; year++) {
            const Period period = calendar_get_years(days->calendar, year, year);
            draw_cell(writer,
                      year < days->first_year ? DAY_NONE : day_states_get_worst(days, period));
        }
        end_row(writer->out);
    }
}

static void draw_type(CalendarWriter *writer, const TypeCoverage *coverage)
{
    const Producer *producer = &g_array_index(coverage->type->producers, Producer, 0);
    const unsigned fields = pattern_get_field_mask(producer->rule->objects[producer->object_index]);
    g_autofree DayStates *days = day_states_new(coverage);
    append_text(writer->out, "%s\n", coverage->type->name);
    if (fields & (FIELD_BIT(FIELD_MDAY) | FIELD_BIT(FIELD_DOY)))
        draw_days(writer, days, coverage->span);
    else if (fields & FIELD_BIT(FIELD_PENTAD))
        draw_months(writer, days, 6);
    else if (fields & FIELD_BIT(FIELD_DEKAD))
        draw_months(writer, days, 3);
    else if (fields & FIELD_BIT(FIELD_MONTH))
        draw_months(writer, days, 1);
    else
        draw_years(writer, days);
    g_string_append_c(writer->out, '\n');
}

void format_calendar(GString *out, const CoverageReport *report, bool colour)
{
    CalendarWriter writer = {.out = out, .colour = colour};
    const size_t start = out->len;
    for (guint i = 0; i < report->visible_types->len; i++) {
        const TypeCoverage *coverage = report->visible_types->pdata[i];
        if (coverage->dated_members->len > 0)
            draw_type(&writer, coverage);
    }
    if (out->len == start)
        g_string_append(out, "No dated objects.");
    for (int state = 0; state < DAY_NONE; state++) {
        if (!writer.in_legend[state])
            continue;
        draw_cell(&writer, state);
        append_text(out, " %s   ", get_day_state_name(state));
    }
    end_row(out);
}
