/* Tests the report formatters with synthetic snapshots over parsed rules. */
#include "fs/report/report.h"
#include "fs/report/escape.h"
#include "rules/syntax/load.h"
#include "tests/support/scenario.h"

#include <jansson.h>

#define DAILY "d/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;cp DEPEND OBJECT;\n"
#define MONTHLY "m/YEAR-MONTH;d/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"
#define STATIONS "s/{station}/YEAR;in/{station}/YEAR;cp DEPEND OBJECT;\n"

static StatusSnapshot snapshot;
static Member members[1000];
static Health health;
static GString *out;
static CoverageReport *report;

static void load_rules(const char *rules)
{
    write_rules(rules);
    g_autoptr(GError) error = nullptr;
    snapshot.rules = rules_load(&(RuleRequest){.file = "dependencies.dat"}, &error);
    ck_assert_msg(snapshot.rules, "%s", error->message);
    snapshot.members = members;
    health = (Health){
        .salvage = g_ptr_array_new(), .orphans = g_ptr_array_new(), .errors = g_ptr_array_new()};
    out = g_string_new(nullptr);
}

static void add_member(ObjectState state, const char *path)
{
    Member *member = &members[snapshot.member_count++];
    Binding binding;
    *member = (Member){.path = path, .state = state};
    member->rule = ruleset_find(snapshot.rules, path, 0, &binding, &member->object);
    ck_assert_msg(member->rule, "no rule makes %s", path);
    member->series = binding_hash_captures(&binding);
    member->dated =
        pattern_get_period(member->rule->objects[member->object], &binding.date, &member->period);
}

/* Adds a member for each path in the shell expansion of `patterns`. */
static void add_members(ObjectState state, const char *patterns)
{
    g_auto(GStrv) paths = g_strsplit(run_checked(format_string("echo %s", patterns)), " ", -1);
    for (char **path = paths; *path; path++)
        add_member(state, format_string("%s", *path));
}

static const CoverageReport *create_report(void)
{
    report = coverage_report_new(&snapshot, false);
    return report;
}

static void assert_report_contains(const char *fragment)
{
    ck_assert_msg(strstr(out->str, fragment), "'%s' is not in:\n%.3000s", fragment, out->str);
}

static const struct {
    const char *input, *expected;
} ESCAPE_CASES[] = {
    {"plain caf\xc3\xa9 \xe9\x9b\xa8", "plain caf\xc3\xa9 \xe9\x9b\xa8"},
    {"a\nb\tc", "a\\x0ab\\x09c"},
    {"\033[2J\x7f", "\\x1b[2J\\x7f"},
    {"\xc2\x9b", "\\xc2\\x9b"},
    {"caf\xe9!", "caf\\xe9!"},
    {"cut \xe9\x9b", "cut \\xe9\\x9b"},
};

TEST_EACH(control_characters_and_invalid_utf8_are_escaped, ESCAPE_CASES)
{
    out = g_string_new(nullptr);
    append_text(out, "%s", ESCAPE_CASES[row].input);
    ck_assert_str_eq(out->str, ESCAPE_CASES[row].expected);
}

TEST(log_tail_contains_whole_lines)
{
    static const char lines[] = "one\ntwo\r\nth\0ree\n";
    g_autoptr(GBytes) log = g_bytes_new_static(lines, sizeof lines - 1);
    out = g_string_new(nullptr);
    append_log_tail(out, log, 2, "| ");
    ck_assert_str_eq(out->str, "| two\n| th\\x00ree\n");
}

TEST(plan_is_numbered)
{
    const PlannedCommand commands[] = {{"a", "never built", "cp x a"},
                                       {"b", "a changes", "one\ntwo\n"}};
    out = g_string_new(nullptr);
    format_plan(out, commands, G_N_ELEMENTS(commands));
    ck_assert_str_eq(out->str,
                     "1. a: never built\n    cp x a\n2. b: a changes\n    one\n    two\n");
}

static const struct {
    const char *rules, *offered, *gaps;
} GAP_CASES[] = {
    {DAILY, "d/2024-02-{27,28} d/2024-03-{02,04}", "2024-02-29..2024-03-01, 2024-03-03"},
    {DAILY, "d/2023-02-28 d/2023-03-01", nullptr},
    {DAILY, "d/2023-01-31 d/2023-03-01", "2023-02"},
    {"s/YEAR-MONTH[* MONTH=06-07 *];in/YEAR-MONTH;cp DEPEND OBJECT;", "s/{2020,2021}-{06,07}",
     nullptr},
    {"s/YEAR-MONTH[* MONTH=06-07 *];in/YEAR-MONTH;cp DEPEND OBJECT;", "s/{2020,2021}-06",
     "2020-07"},
    {"h/YEAR{DOY}{HOUR};in/YEAR{DOY}{HOUR};cp DEPEND OBJECT;", "h/202400{1,2}{00,12}", nullptr},
    {"h/YEAR{DOY}{HOUR};in/YEAR{DOY}{HOUR};cp DEPEND OBJECT;", "h/202400{1,2}00 h/202400212",
     "2024-01-01T12"},
    {STATIONS, "s/a/{2020..2025} s/b/{2021,2024}", "2022..2023"},
    {STATIONS, "s/a/{2020..2025} s/b/{2021,2022}", nullptr},
};

SCENARIO_EACH(gaps_are_admitted_dates_that_are_not_offered, GAP_CASES)
{
    load_rules(GAP_CASES[row].rules);
    add_members(STATE_FRESH, GAP_CASES[row].offered);
    format_status(out, create_report(), &health);
    if (GAP_CASES[row].gaps)
        assert_report_contains(format_string("gaps: %s", GAP_CASES[row].gaps));
    else
        ck_assert_msg(!strstr(out->str, "gaps"), "%s", out->str);
}

SCENARIO(status_groups_by_level_and_lists_errors)
{
    load_rules(MONTHLY DAILY);
    add_members(STATE_FRESH, "d/2024-01-{01..03}");
    add_members(STATE_FAILED, "d/2024-01-04");
    add_members(STATE_MISSING_PARENTS, "m/2024-01");
    members[0].only_copy = true;
    g_ptr_array_add(health.errors, (char *)"the server is down");
    format_status(out, create_report(), &health);
    assert_report_contains(
        "Level 2\n  d/YEAR-MONTH-MDAY  3 fresh, 1 failed  (2024-01-01..2024-01-04)\n"
        "Level 3\n  m/YEAR-MONTH       1 missing-parents  (2024-01)\n"
        "      gaps: 2024-01\n");
    assert_report_contains("PATH`): 1\n  d/2024-01-04\n");
    assert_report_contains("(back it up): 1\n  d/2024-01-01\n");
    assert_report_contains("Needs attention:\n  the server is down\n");
}

SCENARIO(calendar_is_unambiguous_without_colour)
{
    load_rules(DAILY MONTHLY);
    add_members(STATE_FRESH, "d/2024-02-{03..05}");
    add_members(STATE_STALE, "d/2024-02-{08..29}");
    add_members(STATE_FAILED, "d/2024-03-01");
    add_members(STATE_UNBUILT, "m/2024-{02,04}");
    format_calendar(out, create_report(), false);
    assert_report_contains("  2024-02    ###..ssssssssssssssssssssss\n  2024-03  X\n");
    assert_report_contains("        Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec\n"
                           "  2024      o   .   o\n");
    assert_report_contains("# fresh   s stale   o unbuilt   X failed   . gap\n");
    ck_assert_ptr_null(strchr(out->str, '\033'));
    format_calendar(out, report, true);
    assert_report_contains("\033[32m#\033[m");
}

SCENARIO(rules_with_one_pattern_share_a_graph_node)
{
    load_rules(DAILY "d/YEAR-MONTH-MDAY;early/\"YEAR-MONTH-MDAY;cp DEPEND OBJECT;\n" MONTHLY);
    format_dot(out, snapshot.rules);
    assert_report_contains("t1 [label=\"early/\\\"YEAR-MONTH-MDAY\", style=dashed];\n"
                           "  t2 [label=\"d/YEAR-MONTH-MDAY\"];\n  t0 -> t2;\n  t1 -> t2;\n"
                           "  t3 [label=\"m/YEAR-MONTH\"];\n  t2 -> t3;\n}\n");
    write_file("graph.dot", out->str);
    expect_message("dot -Tsvg graph.dot", ">early/&quot;YEAR");
}

SCENARIO(json_is_valid_for_arbitrary_names)
{
    load_rules("o/{n};in/{n};cp DEPEND OBJECT;");
    add_member(STATE_FRESH, "o/\"\n\\");
    add_member(STATE_KEPT, "o/caf\xe9");
    format_members_json(out, &snapshot);
    json_t *list = json_loads(out->str, 0, nullptr);
    const char *first_path = nullptr;
    const char *bytes = nullptr;
    ck_assert_int_eq(
        json_unpack(list, "[{s:s}, {s:s}!]", "path", &first_path, "path_base64", &bytes), 0);
    ck_assert_str_eq(first_path, "o/\"\n\\");
    ck_assert_str_eq(bytes, "by9jYWbp");
    json_decref(list);
}

static FailureDetails describe_failure(const char *, void *)
{
    static const char log[] = "</pre><script>\xff\n";
    return (FailureDetails){g_strdup("<script> failed"), g_bytes_new_static(log, strlen(log))};
}

SCENARIO(html_escapes_user_text)
{
    write_file("problem_files.dat", "# <script> broke\nd/2024-01-02;\n");
    load_rules(DAILY "<script>/{n};in/{n};cp DEPEND OBJECT;");
    add_member(STATE_FAILED, "<script>/'\xe9");
    add_members(STATE_FRESH, "d/2024-01-{01,03,04}");
    add_members(STATE_PROBLEM, "d/2024-01-02");
    g_ptr_array_add(health.errors, (char *)"<script>");
    g_ptr_array_add(health.salvage, (char *)"<script>");
    format_html(out, &(HtmlReportOptions){"<script>", create_report(), &health, 0, describe_failure,
                                          nullptr});
    ck_assert_ptr_null(strstr(out->str, "<script"));
    ck_assert(g_utf8_validate(out->str, (gssize)out->len, nullptr));
    assert_report_contains("<pre>&lt;/pre&gt;&lt;script&gt;\\xff\n</pre>");
    assert_report_contains("&lt;script&gt; broke");
    assert_report_contains("<title>2024-01-02: problem</title>");
    assert_report_contains("<title>2024-01-03..2024-01-04: fresh</title>");
}
