/* Date formats, weeks, ranges, offsets and calendars. The random tests compare them with strftime
 * and with a calendar that counts days one by one. */
#include "tests/rules/rule_fixture.h"

#include <time.h>

#define DAY "YEAR-MONTH-MDAY"
#define WEEK "{%G}-W{%V}"
#define DAYS_360 "Option;calendar;360_day\n"
#define SCAN "{%Y%j%H%M}[* STEP=5MINUTE, OFFSET=1MINUTE *]"

static const char *const REQUIRED_PARENTS[][3] = {
    {DAY ";r_{%d%b%Y}", "2024-02-09", "r_09Feb2024"},
    {DAY ";{%Y/%^b/%-d},{%,B}{%y},{%a}_{%F}", "2024-05-04", "2024/MAY/4 + may24 + Sat_2024-05-04"},
    {"{%-d}.{%-m}.{%Y};{%Y%j}", "1.11.2024", "2024306"},
    {"{%-d}.{%-m}.{%Y};{%Y%j}", "01.11.2024", "no rule"},
    {"{%Y%m%-d};" DAY, "2024011", "2024-01-01"},
    {DAY ";{%F}T{%-H}[* STEP=12HOUR *]", "2024-01-01", "2024-01-01T0 2024-01-01T12"},
    {"Define;m;a,b\n{%Y%m%d};" DAY, "20240101", "2024-01-01"},
    {WEEK ";d/" DAY, "2025-W01", "d/2024-12-30 ... d/2025-01-05 (7)"},
    {WEEK ";d/" DAY, "2020-W53", "d/2020-12-28 ... d/2021-01-03 (7)"},
    {WEEK ";d/" DAY, "2021-W53", "no rule"},
    {WEEK ";d/" DAY, "2021-W00", "no rule"},
    {WEEK "[* YEAR=2025 *];m/YEAR-MONTH", "2025-W01", "m/2024-12 m/2025-01"},
    {WEEK "[* YEAR=2024 *];m/YEAR-MONTH", "2025-W01", "no rule"},
    {"YEAR;w/" WEEK "[* WEEK=01/52 *]", "2024", "w/2024-W01 ... w/2025-W01 (3)"},
    {WEEK ";w/" WEEK "[* MINUS2WEEK..0 *]", "2021-W01", "w/2020-W52 ... w/2021-W01 (3)"},
    {DAY ";w/" WEEK ",u/" WEEK "-{%u}", "2021-01-03", "w/2020-W53 + u/2020-W53-7"},
    {DAY ";d/" DAY "[* MINUS2WEEK..0 *]", "2024-01-15", "d/2024-01-01 ... d/2024-01-15 (3)"},
    {DAY ";d/" DAY "[* SINCE=WEEK *]", "2024-01-09", "d/2024-01-08 d/2024-01-09"},
    {DAY ";d/" DAY "[* STEP=1WEEK, OFFSET=2DAY *]", "2024-01-02", "d/2023-12-27"},
    {"YEARMONTH01-{end:%Y%m%d};d/" DAY, "20240201-20240229", "d/2024-02-01 ... d/2024-02-29 (29)"},
    {"YEARMONTH01-{end:%Y%m%d};d/" DAY, "20240201-20240228", "no rule"},
    {"YEAR0101-{end:%Y%m%d};m/YEAR-MONTH", "20240101-20241231", "m/2024-01 ... m/2024-12 (12)"},
    {DAY ";" SCAN, "2024-01-02", "20240020001 ... 20240022356 (288)"},
    {"{%Y%j%H};" SCAN, "202400200", "20240020001 ... 20240020056 (12)"},
    {"{%Y%j%H%M};" SCAN, "20240020000", "20240012356"},
    {DAY ";{%Y%j%H%M}[* STEP=3HOUR, OFFSET=90MINUTE *]", "2024-01-02",
     "20240020130 ... 20240022230 (8)"},
    {DAY ";{%Y%j}[* OFFSET=8DAY, STEP=16DAY *]", "2024-01-08", "2023361"},
    {DAY ";{%Y%j}[* OFFSET=8DAY, STEP=16DAY *]", "2024-01-09", "2024009"},
    {"YEAR-MONTH[* STEP=3MONTH, OFFSET=2MONTH *];m/YEAR-MONTH", "2023-12",
     "m/2023-12 ... m/2024-02 (3)"},
    {"YEAR-MONTH[* STEP=1YEAR, OFFSET=9MONTH *];y/YEAR", "2023-10", "y/2023 y/2024"},
    {"YEAR[* STEP=10YEAR, OFFSET=1YEAR *];y/YEAR", "1991", "y/1991 ... y/2000 (10)"},
    {"YEAR-DJF;m/YEAR-MONTH[* MINUS1MONTH, MONTH=12/01-02 *]", "2024-DJF",
     "m/2023-12 ... m/2024-02 (3)"},
    {DAYS_360 "YEAR-MONTH;d/" DAY, "2023-02", "d/2023-02-01 ... d/2023-02-30 (30)"},
    {DAYS_360 DAY ";d/YEAR{DOY}[* PLUS1DAY *]", "2023-12-30", "d/2024001"},
    {DAYS_360 DAY ";d/" DAY, "2023-01-31", "no rule"},
    {DAYS_360 "all;c/{DOY}", "all", "c/001 ... c/360 (360)"},
    {DAYS_360 "MONTH;d/" DAY "[* YEAR=2001-2002 *]", "02", "d/2001-02-01 ... d/2002-02-30 (60)"},
    {"Option;calendar;365_day\nYEAR-MONTH-DEKAD;d/" DAY, "2024-02-3",
     "d/2024-02-21 ... d/2024-02-28 (8)"},
    {"Option;calendar;ALL_LEAP\nYEAR;d/" DAY, "2023", "d/2023-01-01 ... d/2023-12-31 (366)"},
};

SCENARIO_EACH(object_requires_overlapping_parents, REQUIRED_PARENTS)
{
    ck_assert_str_eq(format_parents(load_rules(format_string("%s;true", REQUIRED_PARENTS[row][0])),
                                    REQUIRED_PARENTS[row][1]),
                     REQUIRED_PARENTS[row][2]);
}

static const char *const RANGES[][3] = {
    {"{%Y%m%d}-{end:%Y%m%d}", "18500101-18991231", "1850..1899"},
    {"{%Y%m}-{end:%Y%m}", "185912-186011", "1859-12..1860-11"},
    {"YEARMONTH01-{end:%Y%m%d}", "20240201-20240210", "2024-02-01..2024-02-10"},
    {"{%Y%m%d}-{end:%d}", "20240129-04", "2024-01-29..2024-02-04"},
    {"{%Y%m%d}-{end:%m%d}", "20231230-0105", "2023-12-30..2024-01-05"},
    {"{%Y}-{end:%y}", "1999-00", "1999..2000"},
    {"{%Y%j}_{end:%Y%j}", "2024001_2024031", "2024-01"},
    {"{%G}W{%V}-{end:%GW%V}", "2024W01-2024W02", "2024-01-01..2024-01-14"},
    {"{%Y}-{end:%Y}[* YEAR=1900 *]", "1850-1900", "1850..1900"},
    {"{%Y}-{end:%Y}[* YEAR=1900 *]", "1850-1899", nullptr},
    {"{%Y%m%d}-{end:%Y%m%d}", "20240102-20240101", nullptr},
    {"{%Y%m%d}-{end:%Y%m%d}", "20240101-20240230", nullptr},
};

SCENARIO_EACH(ranged_name_gives_its_period, RANGES)
{
    const Pattern *pattern =
        load_rule(format_string("o/YEAR;%s;true", RANGES[row][0]))->parents[0].pattern;
    Binding member;
    g_autofree char *period = pattern_match(pattern, RANGES[row][1], &member)
                                  ? period_format(pattern_get_member_period(pattern, &member))
                                  : nullptr;
    ck_assert_pstr_eq(period, RANGES[row][2]);
}

static const char *const INVALID_RULES[][2] = {
    {"{%Y%q};;true", "\"%q\" is not one of"},
    {"{%Y%m%d%H%M%S};;true", "finer than a minute"},
    {"{%Y%-b};;true", "\"%-b\" is not one of"},
    {"{%Y%-m%-d};;true", "ambiguous"},
    {"YEAR-W{%V};;true", "{%G}-W{%V}"},
    {WEEK "{HOUR};;true", "needs the weekday"},
    {WEEK ",b" DAY ";;true", "same time variables"},
    {"a{end:%Y};;true", "needs a start"},
    {"o;YEAR1201-{end:%Y%m%d};true", "only 01"},
    {"{%Y%m};;echo {%d}", "no one value"},
    {"YEAR{DOY}[* OFFSET=1DAY *];;true", "needs a STEP"},
    {"YEAR{DOY}[* STEP=8DAY, OFFSET=8DAY *];;true", "shorter than the STEP"},
    {"YEAR{DOY}[* STEP=8DAY, OFFSET=1HOUR *];;true", "is finer than"},
    {"Option;calendar;julian\na;;true", "360_day"},
    {DAYS_360 WEEK ";;true", "no weekdays"},
    {DAYS_360 "d/" DAY ";r/" DAY ";true\nm/YEAR-MONTH;d/{%F};true", "same calendar option"},
    {DAYS_360 "a/YEAR;r/" DAY ";true\nb/YEAR;r/" DAY ";true", "same calendar option"},
};

SCENARIO_EACH(invalid_rule_names_its_cause, INVALID_RULES)
{
    write_rules(INVALID_RULES[row][0]);
    assert_contains(get_load_errors("dependencies.dat"), INVALID_RULES[row][1]);
}

SCENARIO(command_has_date_formats_only_if_a_name_does)
{
    ck_assert_str_eq(format_command(load_rule(DAY ";;printf {%d} ./{%Y}.sh")),
                     "printf {%d} ./{%Y}.sh");
    ck_assert_str_eq(format_command(load_rule("o{%F};i{%F};f {%-d %b} {end:%H} \\{%d} {%s} i{%F}")),
                     "f <%-d %b> <end:%H> {%d} {%s} <parent 0>");
    ck_assert_str_eq(format_command(load_drakefile("{YEAR} <-\n f $[end:%F] \\$[%Y]")->rules[0]),
                     "f <end:%F> $[%Y]\n");
}

SCENARIO(variable_width_names_overlap_only_their_own_kind)
{
    const Rule *rule = load_rule("d/{%Y}-{%-m}.txt;d/{%Y}-{%-m}.raw.txt,d/{%Y}-{%b}.txt;true");
    ck_assert_uint_eq(rule->parents[0].producer_count + rule->parents[1].producer_count, 0);
    ck_assert_str_eq(pattern_get_text(load_rule("a{%Y-%m}_{end:%d%b};;true")->objects[0]),
                     "a{%Y-%m}_{end:%d%b}");
}

static const char *const FORMATS[] = {"%d%b%Y",      "%Y/%-m/%-d", "%^B %-d, %Y", "%Y%j-%-H",
                                      "%G-W%V-%u",   "%a_%F",      "%Y-%-j",      "%G/%-V/%Y%m%d",
                                      "%G%V%^a%H%M", "%A%y%h%d"};

SCENARIO_EACH(random_dates_agree_with_strftime, FORMATS)
{
    /* The other rules make the lookup use the trie. */
    const RuleSet *rules =
        load_rules(format_string("a,b,c,d,e;;true\nOption;keep;no\no{%s};;true", FORMATS[row]));
    const Pattern *pattern = rules->rules[1]->objects[0];
    const DateSet *date_set = pattern_get_date_set(pattern);
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)row);
    for (int i = 0; i < 2000; i++) {
        const EpochMinutes time = g_rand_int_range(random, 0, 90 * 365 * MINUTES_PER_DAY);
        g_autoptr(GArray) dates = date_array_new();
        date_set_foreach(date_set, (Period){time, time + 1}, collect_date, dates);
        const time_t seconds = time * 60;
        char expected[PATH_MAX] = "o", actual[PATH_MAX];
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        strftime(expected + 1, sizeof expected - 1, FORMATS[row],
                 gmtime_r(&seconds, &(struct tm){}));
#pragma GCC diagnostic pop
        Binding binding;
        if (dates->len != 1 || !pattern_format_date(pattern, (Date *)dates->data, actual) ||
            strcmp(actual, expected) != 0 || !ruleset_find(rules, expected, 0, &binding, nullptr) ||
            memcmp(&binding.date, dates->data, sizeof(Date)) != 0)
            ck_abort_msg("%s does not round-trip", expected);
    }
}

static const struct {
    Calendar calendar;
    int february, other_months; /* 0 for the Gregorian lengths */
} MODEL_CALENDARS[] = {
    {CALENDAR_360_DAY, 30, 30}, {CALENDAR_NO_LEAP, 28, 0}, {CALENDAR_ALL_LEAP, 29, 0}};

TEST_EACH(model_calendar_agrees_with_counting_days, MODEL_CALENDARS)
{
    const Calendar calendar = MODEL_CALENDARS[row].calendar;
    EpochMinutes time = calendar_get_day_start(calendar, FIRST_YEAR, 1, 1);
    for (int index = 0, doy = 1; index < 2100 * 12; index++) {
        const int year = index / 12 + 1, month = index % 12 + 1;
        int length = month == 2 ? MODEL_CALENDARS[row].february : MODEL_CALENDARS[row].other_months;
        length = length ? length : g_date_get_days_in_month((GDateMonth)month, 2001);
        doy = month == 1 ? 1 : doy;
        for (int mday = 1; mday <= length; mday++, doy++, time += MINUTES_PER_DAY) {
            Date date = epoch_minutes_to_date(time);
            if (date.field[FIELD_YEAR] != year || date.field[FIELD_MONTH] != month ||
                date.field[FIELD_MDAY] != mday || date.field[FIELD_DOY] != doy ||
                !date_complete(&date, calendar) || date_get_period(&date, calendar).start != time)
                ck_abort_msg("%d-%d-%d differs", year, month, mday);
        }
    }
}

/* The first GREGORIAN_TYPE_COUNT have weeks. */
static constexpr int GREGORIAN_TYPE_COUNT = 2;
static const char *const TYPES[] = {
    "{%G}-W{%V}[*",
    "{%F}_{end:%F}[* STEP=1WEEK, OFFSET=3DAY,",
    "{%Y}{%b}[*",
    "{%Y}-{%-m}-{%-d}[*",
    "YEAR-MONTH-DEKAD[*",
    "YEARMONTH01-{end:%Y%m%d}[*",
    "{%Y%j}[* STEP=16DAY, OFFSET=14DAY,",
    "{%Y%j%H}[* STEP=1DAY, OFFSET=6HOUR,",
    "{%Y%j%H%M}[* STEP=500MINUTE, OFFSET=470MINUTE,",
    "{%Y%m}[* STEP=5MONTH, OFFSET=3MONTH,",
};

static Period get_period(const Pattern *pattern, GArray *dates, unsigned index)
{
    return date_set_get_period(pattern_get_date_set(pattern), &g_array_index(dates, Date, index));
}

/* The members of an unfiltered type tile the time axis, and each has a name that matches back. */
static GArray *list_checked_members(const Pattern *pattern, Period span, const char *rule_text)
{
    GArray *dates = date_array_new();
    date_set_foreach(pattern_get_date_set(pattern), span, collect_date, dates);
    ck_assert_uint_gt(dates->len, 0);
    for (unsigned i = 0; i < dates->len; i++) {
        Binding binding = {.date = g_array_index(dates, Date, i)};
        char path[PATH_MAX] = "";
        if (i > 0 && get_period(pattern, dates, i - 1).end != get_period(pattern, dates, i).start)
            ck_abort_msg("member %u leaves a gap in %s", i, rule_text);
        if (!pattern_is_ranged(pattern) &&
            (!pattern_format(pattern, &binding, path) || !pattern_match(pattern, path, &binding) ||
             memcmp(&binding.date, &g_array_index(dates, Date, i), sizeof(Date)) != 0))
            ck_abort_msg("%s does not match back in %s", path, rule_text);
    }
    return dates;
}

static bool has_date(GArray *dates, const Date *date)
{
    for (unsigned i = 0; i < dates->len; i++)
        if (memcmp(&g_array_index(dates, Date, i), date, sizeof *date) == 0)
            return true;
    return false;
}

static void check_object(const Rule *rule, const Date *object, int shift, const char *rule_text)
{
    const Parent *parent = &rule->parents[0];
    Period period = date_set_get_period(rule_get_date_set(rule), object);
    period = (Period){period.start + shift, period.end + shift};
    g_autoptr(GArray) expected = list_checked_members(parent->pattern, period, rule_text);
    const bool has_offset_minutes = pattern_get_date_set(parent->pattern)->step_offset &&
                                    pattern_get_date_set(parent->pattern)->step_unit >= FIELD_HOUR;
    if (has_offset_minutes && expected->len > 1 &&
        get_period(parent->pattern, expected, 0).start < period.start) {
        g_array_remove_index(expected, 0);
        period.start = get_period(parent->pattern, expected, 0).start;
    }
    g_autoptr(GArray) actual = date_array_new();
    parent_foreach_date(rule, parent, object, collect_date, actual);
    const Period first = get_period(parent->pattern, expected, 0);
    const Period last = get_period(parent->pattern, expected, expected->len - 1);
    if (actual->len != expected->len ||
        memcmp(actual->data, expected->data, actual->len * sizeof(Date)) != 0 ||
        first.start > period.start || first.end <= period.start || last.end < period.end ||
        last.start >= period.end)
        ck_abort_msg("the parents do not cover the object exactly in %s", rule_text);
    const Binding member = {g_array_index(actual, Date, 0), .end = first.end};
    g_autoptr(GArray) children = date_array_new();
    parent_foreach_child_date(rule, parent, &member, collect_date, children);
    if (!has_date(children, object))
        ck_abort_msg("a parent does not map back to its child in %s", rule_text);
}

SCENARIO(random_rules_cover_their_periods_in_every_calendar)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(15);
    for (int iteration = 0; iteration < 200; iteration++) {
        const Calendar calendar = iteration % 3
                                      ? (Calendar)g_rand_int_range(random, 0, CALENDAR_COUNT)
                                      : CALENDAR_GREGORIAN;
        const int first_type = calendar == CALENDAR_GREGORIAN ? 0 : GREGORIAN_TYPE_COUNT;
        const char *object = TYPES[g_rand_int_range(random, first_type, G_N_ELEMENTS(TYPES))];
        const char *parent = TYPES[g_rand_int_range(random, first_type, G_N_ELEMENTS(TYPES))];
        const int week_count = g_rand_int_range(random, 0, 3);
        const char *rule_text =
            format_string("Option;calendar;%s\no%s *];p%s MINUS%dWEEK *];true",
                          calendar_get_name(calendar), object, parent, week_count);
        const Rule *rule = load_rule(rule_text);
        const EpochMinutes month =
            day_to_epoch_minutes(g_rand_int_range(random, 1999, 2011), iteration % 2 * 2 + 1, 1);
        g_autoptr(GArray) objects = list_checked_members(
            rule->objects[0], (Period){month - 4 * MINUTES_PER_DAY, month + 16 * MINUTES_PER_DAY},
            rule_text);
        for (unsigned i = 0; i < objects->len; i++)
            check_object(rule, &g_array_index(objects, Date, i),
                         -week_count * DAYS_PER_WEEK * MINUTES_PER_DAY, rule_text);
    }
}

SCENARIO(no_break_spaces_around_fields_are_blanks)
{
#define NBSP "\u00A0"
    write_file("problem_files.dat", NBSP "in/2020" NBSP ";" NBSP "# why\nin/2021" NBSP "# why\n");
    const RuleSet *rules =
        load_rules(NBSP "\n" NBSP "# comment\nDefine;" NBSP "d" NBSP ";in" NBSP ";" NBSP "\n"
                        "o" NBSP "p/YEAR" NBSP ";" NBSP "$d$/YEAR" NBSP "[*" NBSP "MIN=0" NBSP
                        "*]" NBSP ",\u202Fb;" NBSP "true" NBSP ";" NBSP "\n");
    ck_assert_str_eq(format_parents(rules, "o" NBSP "p/2024"), "in/2024 + b");
    ck_assert_str_eq(format_command(rules->rules[0]), "true");
    ck_assert(ruleset_find_problem(rules, "in/2020") && ruleset_find_problem(rules, "in/2021"));
}
