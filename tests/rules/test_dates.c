/* The mapping from object dates to parent dates, and its inverse. */
#include "tests/rules/rule_fixture.h"

#define DAY "YEAR-MONTH-MDAY"

static const char *const REQUIRED_PARENTS[][3] = {
    {"YEAR-MONTH-DEKAD;d/" DAY, "2023-02-3", "d/2023-02-21 ... d/2023-02-28 (8)"},
    {"YEAR-MONTH-DEKAD;d/" DAY, "2024-02-3", "d/2024-02-21 ... d/2024-02-29 (9)"},
    {"YEAR-MONTH-DEKAD;d/" DAY, "2000-02-3", "d/2000-02-21 ... d/2000-02-29 (9)"},
    {"YEAR-MONTH-DEKAD;d/" DAY, "2100-02-3", "d/2100-02-21 ... d/2100-02-28 (8)"},
    {"YEAR-MONTH-DEKAD;d/YEAR-MONTH-{PENTAD}", "2024-01-3", "d/2024-01-5 d/2024-01-6"},
    {DAY ";m/YEAR-MONTH,k/MONTH-DEKAD,j/{DOY},mask", "2024-12-31",
     "m/2024-12 + k/12-3 + j/366 + mask"},
    {DAY ";d/" DAY "[* MINUS1DAY *]", "2024-01-01", "d/2023-12-31"},
    {DAY ";d/" DAY "[* MINUS1MONTH *]", "2024-03-31", "d/2024-02-29"},
    {DAY ";d/" DAY "[* PLUS1YEAR *]", "2024-02-29", "d/2025-02-28"},
    {DAY ";d/" DAY "[* PLUS1DEKAD *]", "2024-01-31", "d/2024-02-10"},
    {DAY ";d/" DAY "[* MINUS29DAY..0 *]", "2024-03-01", "d/2024-02-01 ... d/2024-03-01 (30)"},
    {DAY ";d/" DAY "[* MINUS3YEAR..MINUS1YEAR *]", "2024-05-04",
     "d/2021-05-04 ... d/2023-05-04 (3)"},
    {DAY ";m/YEAR-MONTH[* MINUS29DAY..0 *]", "2024-03-01", "m/2024-02 m/2024-03"},
    {DAY ";d/" DAY "[* SINCE=MONTH *]", "2024-03-03", "d/2024-03-01 ... d/2024-03-03 (3)"},
    {DAY ";d/" DAY "[* SINCE=10-01 *]", "2024-09-30", "d/2023-10-01 ... d/2024-09-30 (366)"},
    {DAY ";d/" DAY "[* SINCE=10-01 *]", "2024-10-01", "d/2024-10-01"},
    {DAY ";d/" DAY "[* MINUS1DAY, YEAR=2024 *]", "2024-01-01", "none"},
    {DAY ";summer[* MONTH=06-08 *]", "2024-06-01", "summer"},
    {DAY ";summer[* MONTH=06-08 *]", "2024-05-31", "none"},
    {DAY ";s/YEAR{DOY}[* STEP=16DAY *]", "2023-06-25", "s/2023161"},
    {DAY ";h/YEAR{DOY}-{HOUR}{MINUTE}[* STEP=30MINUTE, PLUS6HOUR *]", "2024-01-15",
     "h/2024015-0600 ... h/2024016-0530 (48)"},
    {DAY ";c/{DOY}[* MINUS1DAY..PLUS1DAY *]", "2024-01-01", "c/001 ... c/365 (3)"},
    {"YEAR-MONTH;d/" DAY "[* PLUS1MONTH *]", "2023-02", "d/2023-03-01 ... d/2023-03-31 (31)"},
    {"YEAR-MONTH;d/" DAY "[* MDAY=09-21 *]", "2023-02", "d/2023-02-09 ... d/2023-02-21 (13)"},
    {"YEAR-MONTH;m/YEAR-MONTH[* MINUS2MONTH..0 *]", "2024-02", "m/2023-12 ... m/2024-02 (3)"},
    {"YEAR-MONTH-{HOUR};h/" DAY "-{HOUR}", "2024-02-06",
     "h/2024-02-01-06 ... h/2024-02-29-06 (29)"},
    {"MONTH;m/YEAR-MONTH[* YEAR=1991-2020 *]", "02", "m/1991-02 ... m/2020-02 (30)"},
    {"MONTH;m/YEAR-MONTH[* YEAR=1991-1993, MINUS1MONTH *]", "01", "m/1991-12 ... m/1993-12 (3)"},
    {"MONTH-MDAY;d/" DAY "[* YEAR=2019-2024 *]", "02-29", "d/2020-02-29 d/2024-02-29"},
    {"MONTH;m/YEAR-MONTH", "02", "every m/YEAR-MONTH"},
    {"all;c/MONTH,m/YEAR-MONTH[* YEAR=2001/2003 *]", "all",
     "c/01 ... c/12 (12) + m/2001-01 ... m/2003-12 (24)"},
    {"YEAR;y/YeaR", "1950", "unrepresentable"},
    {"Define;startYear;1940\nYEAR;y/YeaR", "1950", "y/50"},
    {"YeaR[* YEAR=1900-1950 *];y/YEAR", "20", "y/1920"},
    {"Define;startYear;1900\nDefine;endYear;2050\nYeaR;y/YEAR", "20", "y/2020"},
};

SCENARIO_EACH(object_requires_overlapping_parents, REQUIRED_PARENTS)
{
    ck_assert_str_eq(format_parents(load_rules(format_string("%s;true", REQUIRED_PARENTS[row][0])),
                                    REQUIRED_PARENTS[row][1]),
                     REQUIRED_PARENTS[row][2]);
}

SCENARIO(unbounded_year_covers_same_period_of_every_year)
{
    const Rule *rule = load_rule("c/MONTH;d/" DAY "[* MINUS1MONTH..0 *];true");
    const Parent *parent = &rule->parents[0];
    const Date january = match_date(rule->objects[0], "c/01");
    const Date december = match_date(parent->pattern, "d/1950-12-01");
    const Date february = match_date(parent->pattern, "d/1951-02-01");
    ck_assert(parent_covers_member(rule, parent, &january, &december));
    ck_assert(!parent_covers_member(rule, parent, &january, &february));

    rule = load_rule("all;d/" DAY ";true");
    ck_assert(parent_covers_member(rule, &rule->parents[0], &DATE_UNSET, &february));
}

static const struct {
    const char *parents;
    size_t expected, quorum;
} QUORUMS[] = {
    {"d/" DAY, 31, 31},
    {"d/" DAY, 0, 1},
    {"^d/" DAY, 31, 0},
    {"^d/" DAY "[* MIN=24 *]", 31, 24},
    {"d/" DAY "[* MIN=30 *]", 28, 28},
    {"d/" DAY "[* MIN=80% *]", 31, 25},
    {"d/" DAY "[* MIN=0 *]", 31, 0},
    {"d/*[* MIN=3 *]", 1, 3},
};

SCENARIO_EACH(quorum_follows_min_and_any_parent, QUORUMS)
{
    const Rule *rule = load_rule(format_string("YEAR-MONTH;%s;true", QUORUMS[row].parents));
    ck_assert_uint_eq(parent_get_quorum(rule, &rule->parents[0], QUORUMS[row].expected),
                      QUORUMS[row].quorum);
}

SCENARIO(min_is_not_clamped_for_unbounded_year)
{
    const Rule *rule = load_rule("c/MONTH;m/YEAR-MONTH[* MIN=24 *];true");
    ck_assert_uint_eq(parent_get_quorum(rule, &rule->parents[0], 4), 24);
}

SCENARIO(window_with_min_is_bounded_by_latest_parent)
{
    const Rule *rule = load_rule(DAY ";d/" DAY "[* MINUS2DAY..PLUS2DAY, MIN=2 *],"
                                     "d/" DAY "[* MINUS9DAY..MINUS1DAY, MIN=2 *],"
                                     "d/" DAY "[* MINUS9DAY..0, MIN=0 *];true");
    const Date date = match_date(rule->objects[0], "2024-03-01");
    ck_assert(rule->parents[0].bounded_by_latest && !rule->parents[2].bounded_by_latest);
    ck_assert_int_eq(parent_get_frontier(rule, &rule->parents[0], &date),
                     day_to_epoch_minutes(2024, 3, 1));
    ck_assert_int_eq(parent_get_frontier(rule, &rule->parents[1], &date),
                     day_to_epoch_minutes(2024, 2, 29));
}

static const struct {
    const char *object;
    unsigned count;
} DATE_COUNTS[] = {
    {"one", 1},
    {DAY, 731},
    {"MONTH-MDAY", 366},
    {"YEAR-{HOUR}", 48},
    {"YEAR{DOY}[* STEP=16DAY *]", 46},
    {"YEAR-MONTH[* YEAR=1990-1999, MONTH=02/05 *]", 20},
    {"YEAR[* STEP=10YEAR *]", 1},
};

SCENARIO_EACH(rule_enumerates_year_range_or_filter, DATE_COUNTS)
{
    g_autoptr(GArray) dates = date_array_new();
    rule_foreach_date(load_rule(format_string("%s;;true", DATE_COUNTS[row].object)),
                      years_to_period(2023, 2024), collect_date, dates);
    ck_assert_uint_eq(dates->len, DATE_COUNTS[row].count);
}

static const char *const TYPES[] = {
    "YEAR[*",
    "YeaR-MONTH[*",
    "YEAR-MONTH-DEKAD[*",
    "YEAR-MONTH-{PENTAD}[*",
    "YEARMONTHMDAY[*",
    "YEAR{DOY}[* STEP=16DAY,",
    "YEAR{DOY}[* STEP=2DAY,",
    "YEAR-MONTH[* STEP=3MONTH,",
    "YEAR{DOY}{HOUR}[* STEP=6HOUR,",
    "YEAR{DOY}{HOUR}{MINUTE}[* STEP=500MINUTE,",
    "YEAR-MDAY[*",
    "YEAR-MONTH-{HOUR}[* HOUR=03/20,",
    "YEAR-MONTH-MDAY[* MDAY=1/28-31,",
};

static const char *generate_shift(GRand *random, bool is_range)
{
    static const char *const units[] = {"MINUTE", "HOUR",  "DAY", "PENTAD",
                                        "DEKAD",  "MONTH", "YEAR"};
    const char *unit = units[g_rand_int_range(random, 0, G_N_ELEMENTS(units))];
    const int count = g_rand_int_range(random, 1, 4);
    if (is_range)
        return format_string("MINUS%d%s..PLUS1%s", count, unit, unit);
    return format_string("%s%d%s", g_rand_boolean(random) ? "PLUS" : "MINUS", count, unit);
}

static const char *generate_rule(GRand *random)
{
    static const char *const since_items[] = {"", "", "", "SINCE=MONTH", "SINCE=10-15"};
    const char *object = TYPES[g_rand_int_range(random, 0, G_N_ELEMENTS(TYPES))];
    const char *parent = TYPES[g_rand_int_range(random, 0, G_N_ELEMENTS(TYPES))];
    const char *shift = g_rand_boolean(random) ? generate_shift(random, false) : "";
    const char *second =
        g_rand_boolean(random) ? generate_shift(random, g_rand_boolean(random)) : "";
    return format_string("o%s *];p%s %s,%s,%s *];true\n", object, parent, shift, second,
                         since_items[g_rand_int_range(random, 0, G_N_ELEMENTS(since_items))]);
}

static void check_round_trip(const Pattern *pattern, const Date *date)
{
    char path[PATH_MAX];
    Binding binding = {.date = *date};
    if (!pattern_format(pattern, &binding, path) || !pattern_match(pattern, path, &binding) ||
        memcmp(&binding.date, date, sizeof *date) != 0)
        ck_abort_msg("%s does not match the path that it formats", pattern_get_text(pattern));
}

static bool has_date(GArray *dates, const Date *date)
{
    for (unsigned i = 0; i < dates->len; i++)
        if (memcmp(&g_array_index(dates, Date, i), date, sizeof *date) == 0)
            return true;
    return false;
}

static void check_object(const Rule *rule, const Date *object, const char *rule_text)
{
    const Parent *parent = &rule->parents[0];
    check_round_trip(rule->objects[0], object);
    g_autoptr(GArray) members = date_array_new();
    parent_foreach_date(rule, parent, object, collect_date, members);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (unsigned i = 0; i < members->len; i++) {
        const Date *member = &g_array_index(members, Date, i);
        char path[PATH_MAX];
        check_round_trip(parent->pattern, member);
        pattern_format_date(parent->pattern, member, path);
        if (!g_hash_table_add(names, g_strdup(path)) ||
            (i > 0 && date_get_period(member, rule->options.calendar).start <
                          date_get_period(member - 1, rule->options.calendar).start))
            ck_abort_msg("%s is repeated or out of order in %s", path, rule_text);
        /* Check only the first and last two members, where boundary errors occur. */
        if (i > 1 && i + 2 < members->len)
            continue;
        g_autoptr(GArray) children = date_array_new();
        parent_foreach_child_date(rule, parent, &(Binding){.date = *member}, collect_date,
                                  children);
        if (!has_date(children, object))
            ck_abort_msg("%s does not map back to its child in %s", path, rule_text);
    }
}

SCENARIO(random_rules_round_trip_paths_and_dates)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2024);
    for (int iteration = 0; iteration < 600; iteration++) {
        const char *rule_text = generate_rule(random);
        const Rule *rule = load_rule(rule_text);
        const EpochMinutes month =
            day_to_epoch_minutes(g_rand_int_range(random, 1999, 2002), iteration % 4 + 1, 1);
        g_autoptr(GArray) objects = date_array_new();
        rule_foreach_date(rule, (Period){month - 3 * MINUTES_PER_DAY, month + MINUTES_PER_DAY},
                          collect_date, objects);
        ck_assert_uint_gt(objects->len, 0);
        for (unsigned i = 0; i < objects->len; i += (unsigned)g_rand_int_range(random, 1, 4))
            check_object(rule, &g_array_index(objects, Date, i), rule_text);
    }
}
