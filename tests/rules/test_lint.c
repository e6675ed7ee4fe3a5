/* Warnings about dates and quotes, near misses, and the syntax that Drake accepts. */
#include "rules/pattern/near_miss.h"
#include "tests/rules/rule_fixture.h"

#define DAY "YEAR-MONTH-MDAY"

/* A rule, and a fragment of its warning; nullptr for none. */
static const char *const WARNINGS[][2] = {
    {"o/YEAR-MONTH;i/YEAR/*;cat DEPEND", "the month of \"o/YEAR-MONTH\" comes from no parent"},
    {"o/" DAY ";i/YEAR-MONTH-*;cat DEPEND", "the day of"},
    {"o/" DAY ";i/YEAR;select MONTH MDAY DEPEND", nullptr},
    {"o/" DAY ";i/YEAR,c/{DOY};cat DEPEND", nullptr},
    {"o/" DAY ";{%Y}-{end:%Y};cat DEPEND", nullptr},
    {"YEAR-DJF;m/YEAR-MONTH;true", "m/YEAR-MONTH[* MINUS1MONTH, MONTH=12/01-02 *]"},
    {"YEAR-DJF;m/YEAR-MONTH[* MONTH=12/01/02 *];true", "MINUS1MONTH"},
    {"JJASYEAR;m/YEAR-MONTH;true", "[* MONTH=06-09 *]"},
    {"YEAR-DJF;m/YEAR-MONTH[* MINUS1MONTH, MONTH=12/01-02 *];true", nullptr},
    {"YEAR-JJA;m/YEAR-MONTH[* MONTH=06-08 *];true", nullptr},
    {"YEAR.JSON;m/YEAR-MONTH;true", nullptr},
    {"{%F}_{end:%F};;true", "one object a day"},
    {DAY ";;echo {%b}", "write YEAR as {%Y}"},
    {DAY ";;printf {%d} 1", nullptr},
    {"o;i;awk \u2018{ print }\u2019 DEPEND", "typographic quotes"},
    {"o;i;echo 'it\u2019s' \"\u201Cfine\u201D\"", nullptr},
};

SCENARIO_EACH(suspicious_rule_is_warned_of, WARNINGS)
{
    const char *warnings = format_warnings(load_rules(WARNINGS[row][0]));
    if (WARNINGS[row][1])
        assert_contains(warnings, WARNINGS[row][1]);
    else
        ck_assert_str_eq(warnings, "");
}

/* A pattern, a path, and a fragment of the cause; nullptr if it is no near miss. */
static const char *const NEAR_MISSES[][3] = {
    {DAY, "2024-10-1", "zero is missing; write {%-d} for MDAY"},
    {"YEAR/MONTH/MDAY", "2024/1/1", "{%-m} for MONTH, and"},
    {"{%Y-%-m}", "2024-01", "write {%m} for {%-m}"},
    {"MDAYMONTHYEAR", "01Feb2024", "month name; write {%b} for MONTH"},
    {"YEAR_MONTH", "2024_june", "{%,B}"},
    {"{%d%b%Y}", "01FEB2024", "letter case differs; write {%^b}"},
    {"rain_YEAR.tif", "Rain_2024.tif", "write \"Rain_\" for \"rain_\""},
    {"YEAR.tif", "2024.nc", "write \".nc\" for \".tif\""},
    {"YEAR", "2024.csv", "extension"},
    {"*.tif", "a.tiff", "extension"},
    {"YEAR.*.hdf", "2024.061.nc", "write \".nc\" for \".hdf\""},
    {"YEAR_{site}.tif", "2024_a.b.tif.aux.xml", "write \".tif.aux.xml\" for"},
    {"YEAR.*.hdf", "2024.a.hdf.b.hdf", nullptr},
    {"YEAR/a." DAY, "2020/a.2021-01-20", "YEAR has two different values"},
    {DAY, "2023-02-30", "360_day"},
    {DAY, "2023-13-01", "impossible"},
    {"{%F}_{end:%F}", "2023-02-02_2023-02-01", "before its start"},
    {"{%F_%H%M}[* STEP=5MINUTE *]", "2024-01-01_0001", "OFFSET"},
    {DAY, "2024-01-01", nullptr},
    {DAY "[* YEAR=2000 *]", "2024-01-01", nullptr},
    {DAY "[* YEAR=2000 *]", "2024-01-1", nullptr},
    {"YEARMONTHMDAY", "202411", nullptr},
    {"*.tif", "README.md", nullptr},
    {"{n:[0-9]+}.csv", "a.CSV", nullptr},
    {DAY, "notes", nullptr},
};

SCENARIO_EACH(near_miss_has_its_cure, NEAR_MISSES)
{
    const Rule *rule = load_rule(format_string("o;%s;true", NEAR_MISSES[row][0]));
    g_autoptr(Pattern) pattern = pattern_copy(rule->parents[0].pattern);
    g_auto(NearMiss) miss = {};
    const bool is_found = pattern_find_near_miss(pattern, NEAR_MISSES[row][1], &miss);
    ck_assert_int_eq(is_found, NEAR_MISSES[row][2] != nullptr);
    if (is_found)
        assert_contains(miss.cause, NEAR_MISSES[row][2]);
}

static const char *const REFUSED_COMMANDS[] = {
    "X=$(touch ran) junk\n",           "%include $(touch ran) junk\n",
    "$(touch ran)a <- b#branch\n c\n", "a <- $(touch ran; echo b) [template]\n c\n",
    "X=$(echo '\n$(touch ran)\n",      "a#b <- $(echo c\n$(touch ran)\n)\n c\n",
};

SCENARIO_EACH(refused_construct_runs_nothing, REFUSED_COMMANDS)
{
    write_drakefile(REFUSED_COMMANDS[row]);
    assert_contains(get_load_errors("Drakefile"), "Drakefile:1:");
    run_checked("test ! -e ran");
}

/* A Drakefile, and the parents of `out`. */
static const char *const DRAKE_SYNTAX[][2] = {
    {"out ; why\n\n  <- a,\n b\n c\n", "a + b"},
    {"other, out\n<- a\n c\n", "a"},
    {"V=v\nout <- $(echo '$[V]' | wc -c), $(echo \"'$[V]'\" | wc -c)\n c\n", "5 + 4"},
    {"out <- $(echo a |\n tr a b) [timeout:$(echo 1m) protocol:$(echo R)]\n c\n", "b"},
    {"out <- $[BASE]/a\n c\n", "a"},
    {"BASE:=b\n!out <- a\n c\n", "b/a"},
    {"out\u00A0<-\u00A0a\u00A0b\u00A0\n c\n", "a\u00A0b"},
};

SCENARIO_EACH(drake_syntax_is_accepted, DRAKE_SYNTAX)
{
    ck_assert_str_eq(format_parents(load_drakefile(DRAKE_SYNTAX[row][0]), "out"),
                     DRAKE_SYNTAX[row][1]);
}
