#include "rules/pattern/index.h"
#include "rules/syntax/pattern_entry.h"
#include "tests/rules/rule_fixture.h"

static Pattern *parse_pattern(const char *entry)
{
    g_autoptr(CaptureTable) captures = capture_table_new();
    g_autoptr(GError) error = nullptr;
    Pattern *pattern = pattern_entry_parse(
        entry, &(PatternContext){"/p/YEAR", captures, .bare_variables = true}, &error);
    ck_assert_msg(pattern, "%s", error ? error->message : "");
    return pattern;
}

/* Returns the period and the captures that `entry` matches in `path`, or "no". */
static const char *format_match(const char *entry, const char *path)
{
    g_autoptr(Pattern) pattern = parse_pattern(entry);
    Binding binding;
    Period period;
    if (!pattern_match(pattern, path, &binding))
        return "no";
    g_autofree char *dates =
        pattern_get_period(pattern, &binding.date, &period) ? period_format(period) : nullptr;
    const char *result = dates ? format_string("%s", dates) : "yes";
    for (const Slice *capture = binding.capture; capture->text; capture++)
        result = format_string("%s %.*s", result, (int)capture->length, capture->text);
    return result;
}

static const char *const MATCHES[][3] = {
    {"rawYEARMONTHMDAY", "raw20240229", "2024-02-29"},
    {"YEAR-MONTH-MDAY", "2023-02-29", "no"},
    {"YEAR-MONTH-MDAY", "2100-02-29", "no"},
    {"YEAR-MONTH-MDAY", "2024-2-29", "no"},
    {"YEAR-MONTH", "2024-13", "no"},
    {"YEAR-MONTH", "2024-011", "no"},
    {"MONTH-MDAY", "02-29", "yes"},
    {"MONTH-MDAY", "02-30", "no"},
    {"YEAR/YEAR-MONTH", "2023/2024-01", "no"},
    {"YEAR/YeaRMONTH", "1950/5001", "1950-01"},
    {"YEAR/YeaRMONTH", "1950/5101", "no"},
    {"YeaR", "68", "2068"},
    {"YeaR", "69", "1969"},
    {"YEAR{DOY}", "2024366", "2024-12-31"},
    {"YEAR{DOY}", "2023366", "no"},
    {"YEAR/{DOY}/MONTHMDAY", "2024/060/0301", "no"},
    {"YEAR-MONTH-DEKAD", "2024-02-3", "2024-02-21..2024-02-29"},
    {"rfeYEAR_MONTH-pt{PENTAD}.nc", "rfe2019_01-pt6.nc", "2019-01-26..2019-01-31"},
    {"MONTHLY/YEARLY/DEKADAL/\\YEAR", "MONTHLY/YEARLY/DEKADAL/YEAR", "yes"},
    {"YEAR{DOY}[* STEP=16DAY *]", "2023161", "2023-06-10..2023-06-25"},
    {"YEAR{DOY}[* STEP=16DAY *]", "2023162", "no"},
    {"YEAR{DOY}[* STEP=16DAY *]", "2023353", "2023-12-19..2023-12-31"},
    {"YEAR{DOY}{HOUR}{MINUTE}[*STEP=30MINUTE*]", "20240150030",
     "2024-01-15T00:30..2024-01-15T00:59"},
    {"YEAR{DOY}{HOUR}{MINUTE}[*STEP=30MINUTE*]", "20240150031", "no"},
    {"YEAR-MONTH[* STEP=3MONTH *]", "2024-04", "2024-04..2024-06"},
    {"YEAR-MONTH[* MONTH=02/05-06 *]", "2024-06", "2024-06"},
    {"YEAR-MONTH[* MONTH=02/05-06 *]", "2024-03", "no"},
    {"YEAR{DOY}[* MONTH=02, YEAR=2024 *]", "2024060", "2024-02-29"},
    {"{a}_{b}.txt", "x_y_z.txt", "yes x_y z"},
    {"{a:[a-z]}_{b}.txt", "x_y_z.txt", "yes x y_z"},
    {"{a}/{a}.txt", "x/x.txt", "yes x"},
    {"{a}/{a}.txt", "x/y.txt", "no"},
    {"{a}.txt", "x/y.txt", "no"},
    {"x{a}.txt", "x.txt", "no"},
    {"x{a}y", "x..y", "no"},
    {"in/{a}", "in/.hidden", "no"},
    {"{a}YEARMONTHMDAY{b}", "s20240229x20230229y", "2024-02-29 s x20230229y"},
    {"{n:[0-9]{2,3}}.csv", "123.csv", "yes 123"},
    {"{n:[0-9]{2,3}}.csv", "1234.csv", "no"},
    {"{n:a|ab}c", "abc", "yes ab"},
    {"{n:.}", "é", "yes é"},
    {"d/*.md", "d/a.b.md", "yes"},
    {"d/*.md", "d/.a.md", "no"},
    {"d/*.md", "d/e/a.md", "no"},
    {"d/a*.md", "d/a.md", "yes"},
    {"*/a", "/a", "no"},
    {"./a//b/../\\*", "a/*", "yes"},
    {"/p/\\YEAR/aYEAR", "a2024", "2024"},
    {"../x/{s}", "/p/x/y", "yes y"},
    {"ftp://me@host:21//a/./YEAR?x=%20", "ftp://me@host:21/a/2024?x=%20", "2024"},
};

TEST_EACH(match_extracts_date_and_captures, MATCHES)
{
    ck_assert_str_eq(format_match(MATCHES[row][0], MATCHES[row][1]), MATCHES[row][2]);
}

static const char *const DIRECTORIES[][3] = {
    {"a/YEAR/MONTH/x", "", "yes"},
    {"a/YEAR/MONTH/x", "a/2024/02", "yes"},
    {"a/YEAR/MONTH/x", "a/2024/13", "no"},
    {"a/YEAR/MONTH/x", "a/2024/02/x", "no"},
    {"a/YEAR/x[* YEAR=2020 *]", "a/2024", "no"},
    {"ab/c", "a", "no"},
    {"{s}/x", "/", "no"},
    {"/srv/x", "", "no"},
    {"/srv/x", "/", "yes"},
    {"*/x", ".git", "no"},
    {"YeaR/YEAR[* YEAR=1950-2050 *]", "60", "yes"},
    {"http://h:81/a/YEAR/x", "http://h:81/a/2020", "yes"},
};

TEST_EACH(directory_matches_if_it_can_contain_a_member, DIRECTORIES)
{
    g_autoptr(Pattern) pattern = parse_pattern(DIRECTORIES[row][0]);
    ck_assert_str_eq(pattern_match_directory(pattern, DIRECTORIES[row][1], nullptr) ? "yes" : "no",
                     DIRECTORIES[row][2]);
}

TEST(directory_match_sets_partial_binding)
{
    g_autoptr(Pattern) pattern = parse_pattern("d/{site}/YEAR/MONTH");
    const char *directory = "d/leeds/2024";
    Binding binding;
    ck_assert(pattern_match_directory(pattern, directory, &binding));
    ck_assert_ptr_eq(binding.capture[0].text, directory + 2);
    ck_assert_int_eq(binding.date.field[FIELD_YEAR], 2024);
    ck_assert_int_eq(binding.date.field[FIELD_MONTH], FIELD_UNSET);
}

static bool can_patterns_overlap(const Pattern *indexed, const Pattern *query)
{
    g_autoptr(PatternIndex) index = pattern_index_new(&indexed, 1);
    g_autoptr(GArray) ids = pattern_index_find_overlaps(index, query);
    return ids->len > 0;
}

static const char *const OVERLAPS[][3] = {
    {"a/YEAR.x", "a/{n}.x", "yes"},  {"a/YEAR.x", "a/YEAR-MONTH.x", "no"},
    {"a/*", "a/b/c", "no"},          {"a*c", "*b*", "yes"},
    {"a{n}.x", "a.x", "no"},         {"YEAR-MONTH", "2024-13", "no"},
    {"{n:[0-9]+}.x", "all.x", "no"}, {"{n}.x", "{n}.y", "no"},
};

TEST_EACH(patterns_overlap_only_if_a_path_can_match_both, OVERLAPS)
{
    g_autoptr(Pattern) left = parse_pattern(OVERLAPS[row][0]);
    g_autoptr(Pattern) right = parse_pattern(OVERLAPS[row][1]);
    ck_assert_str_eq(can_patterns_overlap(left, right) ? "yes" : "no", OVERLAPS[row][2]);
    ck_assert_str_eq(can_patterns_overlap(right, left) ? "yes" : "no", OVERLAPS[row][2]);
}

static const char *generate_text(GRand *random, const char *const *fragments, int count)
{
    const char *result = "a";
    for (int remaining = g_rand_int_range(random, 0, 5); remaining > 0; remaining--)
        result = format_string("%s%s", result, fragments[g_rand_int_range(random, 0, count)]);
    return result;
}

TEST(index_agrees_with_linear_search)
{
    static const char *const fragments[] = {"a",     "b",   "1",   "2",  "/a",
                                            "DEKAD", "{x}", "{y}", "*b", "b*"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free);
    while (patterns->len < 150) {
        const char *entry = generate_text(random, fragments, G_N_ELEMENTS(fragments));
        if (!strstr(entry, "**"))
            g_ptr_array_add(patterns, parse_pattern(entry));
    }
    g_autoptr(PatternIndex) index =
        pattern_index_new((const Pattern *const *)patterns->pdata, patterns->len);
    for (int iteration = 0; iteration < 500; iteration++) {
        const char *path = generate_text(random, fragments, 5);
        Binding binding;
        int previous = -1;
        for (int id = 0; id < (int)patterns->len; id++) {
            if (!pattern_match(patterns->pdata[id], path, &binding))
                continue;
            ck_assert_int_eq(pattern_index_find(index, path, previous + 1, &binding), id);
            ck_assert(previous < 0 ||
                      can_patterns_overlap(patterns->pdata[previous], patterns->pdata[id]));
            previous = id;
        }
        ck_assert_int_eq(pattern_index_find(index, path, previous + 1, &binding), -1);
    }
}

TEST(lookup_cost_is_independent_of_pattern_count)
{
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free);
    for (int id = 0; id < 5000; id++)
        g_ptr_array_add(patterns, parse_pattern(format_string("out/{site}/YEAR-MONTH_%d.dat", id)));
    uint64_t steps[2];
    for (size_t i = 0; i < 2; i++) {
        g_autoptr(PatternIndex) index =
            pattern_index_new((const Pattern *const *)patterns->pdata, i ? 5000 : 50);
        Binding binding;
        ck_assert_int_eq(pattern_index_find(index, "out/leeds/2024-02_42.dat", 0, &binding), 42);
        steps[i] = pattern_index_get_step_count(index);
    }
    ck_assert_uint_eq(steps[0], steps[1]);
}

TEST(exponential_backtracking_is_bounded)
{
    g_autofree char *name = g_strnfill(250, 'a');
    ck_assert_str_eq(format_match("*a*a*a*a*a*a*a*a*a*a*a*a*b", name), "no");
    ck_assert_str_eq(format_match("{x:(a+)+[bc]}{y:(a|aa)+}", name), "no");
}
