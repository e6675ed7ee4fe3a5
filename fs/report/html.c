/* Formats the archive as one self-contained HTML page, without scripts or external resources. */
#include "fs/report/coverage.h"
#include "fs/report/escape.h"
#include "fs/report/report.h"

static constexpr size_t MAX_FAILURES = 100;
static constexpr unsigned MAX_LOG_LINES = 30;
static constexpr size_t MAX_NAMES = 50;
static constexpr size_t MAX_GAPS = 20;

static const char HTML_HEAD[] = {
#embed "html_head.html" suffix(, 0)
};

static void append_counts(GString *out, const size_t state_counts[STATE_COUNT])
{
    for (ObjectState state = 0; state < STATE_COUNT; state++)
        if (state_counts[state] > 0)
            append_html(out, "<span class='key'><i class='%s'></i>%zu %s</span> ",
                        get_state_name(state), state_counts[state], get_state_name(state));
}

static void append_preformatted(GString *out, const GString *text)
{
    g_autofree char *escaped = g_markup_escape_text(text->str, (gssize)text->len);
    if (text->len > 0)
        g_string_append_printf(out, "<pre>%s</pre>\n", escaped);
}

static void append_omitted_count(GString *out, size_t count, size_t max_count)
{
    if (count > max_count)
        append_html(out, "<p class='dim'>and %zu more</p>\n", count - max_count);
}

static void append_header(GString *out, const HtmlReportOptions *options)
{
    size_t state_counts[STATE_COUNT] = {};
    for (size_t i = 0; i < options->report->snapshot->member_count; i++)
        state_counts[options->report->snapshot->members[i].state]++;
    g_autoptr(GDateTime) now = g_date_time_new_from_unix_local(options->now / SECOND);
    g_autofree char *timestamp = g_date_time_format(now, "%F %R %Z");
    g_autofree char *size =
        g_format_size_full(options->health->blob_bytes, G_FORMAT_SIZE_IEC_UNITS);
    append_html(out, "<title>%s</title>\n<h1>%s</h1>\n<p>", options->title, options->title);
    append_counts(out, state_counts);
    append_html(out, "<span class='dim'>%s stored &middot; %s</span></p>\n", size, timestamp);
}

static void append_type(GString *out, const TypeCoverage *coverage)
{
    append_html(out, "<section id='t%zu'><h3>%s</h3>\n", coverage->type->index,
                coverage->type->name);
    append_counts(out, coverage->state_counts);
    if (coverage->member_count == 0)
        g_string_append(out, "<span class='dim'>no members</span>");
    if (coverage->dated_members->len > 0)
        svg_draw_heat_map(out, coverage);
    const GArray *gaps = coverage->gaps;
    if (gaps->len > 0) {
        g_string_append(out, "<p class='dim'><i class='gap'></i>Gaps: ");
        append_periods(out, gaps, MAX_GAPS);
        g_string_append(out, "</p>\n");
        append_omitted_count(out, gaps->len, MAX_GAPS);
    }
    g_string_append(out, "</section>\n");
}

static void append_failure(GString *out, const HtmlReportOptions *options, const char *path)
{
    const FailureDetails failure = options->describe_failure(path, options->data);
    g_autofree char *reason = failure.reason;
    g_autoptr(GBytes) log = failure.log;
    g_autoptr(GString) tail = g_string_new(nullptr);
    append_log_tail(tail, log, MAX_LOG_LINES, "");
    append_html(out, "<p><i class='failed'></i><code>%s</code>: %s</p>\n", path, reason);
    append_preformatted(out, tail);
}

static void append_failures(GString *out, const HtmlReportOptions *options)
{
    const StatusSnapshot *snapshot = options->report->snapshot;
    size_t count = 0;
    for (size_t i = 0; i < snapshot->member_count; i++) {
        if (snapshot->members[i].state != STATE_FAILED)
            continue;
        if (count == 0)
            g_string_append(out, "<h2>Failures</h2>\n");
        if (count++ < MAX_FAILURES)
            append_failure(out, options, snapshot->members[i].path);
    }
    append_omitted_count(out, count, MAX_FAILURES);
}

static void append_problems(GString *out, const RuleSet *rules)
{
    if (rules->problem_count == 0)
        return;
    g_string_append(out, "<h2>Problems</h2>\n<table>\n");
    for (size_t i = 0; i < rules->problem_count; i++) {
        const Problem *problem = &rules->problems[i];
        g_autofree char *location = format_location(rules, problem->location);
        g_autofree char *reason = g_strdelimit(g_strdup(problem->reason), "\n", ' ');
        append_html(out, "<tr><td><code>%s</code><td>%s<td class='dim'>%s\n",
                    pattern_get_text(problem->pattern), reason, location);
    }
    g_string_append(out, "</table>\n");
}

static void append_list_section(GString *out, const char *heading, const GPtrArray *items)
{
    if (items->len == 0)
        return;
    g_autoptr(GString) block = g_string_new(nullptr);
    for (guint i = 0; i < MIN(items->len, MAX_NAMES); i++)
        append_escaped_block(block, items->pdata[i], strlen(items->pdata[i]), "");
    append_html(out, "<h2>%s</h2>\n", heading);
    append_preformatted(out, block);
    append_omitted_count(out, items->len, MAX_NAMES);
}

void format_html(GString *out, const HtmlReportOptions *options)
{
    const CoverageReport *report = options->report;
    g_string_append(out, HTML_HEAD);
    append_header(out, options);
    append_list_section(out, "Needs attention", options->health->errors);
    g_string_append(out, "<h2>Types</h2>\n<div class='scroll'>");
    svg_draw_type_graph(out, report);
    g_string_append(out, "</div>\n<h2>Coverage</h2>\n");
    for (guint i = 0; i < report->visible_types->len; i++)
        append_type(out, report->visible_types->pdata[i]);
    append_failures(out, options);
    append_problems(out, report->snapshot->rules);
    append_list_section(out, "In salvage/", options->health->salvage);
    g_string_append(out, "</html>\n");
}
