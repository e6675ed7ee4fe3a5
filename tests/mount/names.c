/* Archives with month names, weeks, ranged files and model calendars. */
#include "tests/mount/mount_fixture.h"

#define RANGE "in/pr_{%Y%m%d}-{end:%Y%m%d}.nc"
#define LIST_PARENTS "echo DEPEND > OBJECT;\n"

SCENARIO(month_names_and_unpadded_days_feed_weeks)
{
    run_checked("for n in {0..15}; do day=\"2024-12-23 +$n days\"; date -d \"$day\" +%d | "
                "install -D -m 644 /dev/stdin $(LC_ALL=C date -d \"$day\" +in/%Y/%-m/rain_%-d%^b); "
                "done");
    mount_rules("w/{%G}-W{%V};in/{%Y}/{%-m}/rain_{%-d%^b};"
                "echo {%a %-d} {end:%B %-d} $(cat DEPEND) > OBJECT;\n");
    expect_output("ls mnt/w | xargs", "2024-W52 2025-W01");
    expect_output("cat mnt/w/2025-W01", "Mon 30 January 5 30 31 01 02 03 04 05");
}

SCENARIO(object_needs_its_period_covered_by_ranges)
{
    run_checked("mkdir in; touch in/pr_{20000101-20010630,20010701-20020630,20020702-20031231}.nc");
    mount_rules("y/YEAR;" RANGE ";" LIST_PARENTS "all;" RANGE ";echo DEPEND | wc -w > OBJECT;\n"
                "c/MONTH;" RANGE "[* YEAR=2002 *];" LIST_PARENTS);
    expect_output("ls mnt/y | xargs", "2000 2001 2003");
    expect_output("grep -o 'pr_[0-9]*' mnt/y/2001 | xargs", "pr_20000101 pr_20010701");
    expect_output("cat mnt/all", "3");
    expect_output("ls mnt/c | wc -l", "11");
    expect_message("derivefs why y/2002", "in/pr_20020701-*.nc is missing");
    write_file("in/pr_20020701-20020701.nc", "");
    expect_output("wc -w < mnt/y/2002", "3");
    expect_output("cat mnt/all", "4");
}

SCENARIO(latest_selects_the_longest_range_of_a_start)
{
    run_checked("mkdir in; touch in/pr_20000101-2000{0131,0229}.nc");
    write_rules("m/YEARMONTH;" RANGE "[* LATEST *];" LIST_PARENTS);
    run_checked("derivefs export");
    expect_output("grep -oh 'pr_[0-9-]*' m/* | xargs", "pr_20000101-20000229 pr_20000101-20000229");
}

SCENARIO(derived_ranges_are_parents)
{
    write_days("in/%F", "2024-01-01", "2024-03-31", "x");
    mount_rules("m/YEARMONTH01-{end:%Y%m%d};in/{%F};cat DEPEND > OBJECT;\n"
                "q/YEAR-MONTH[* STEP=3MONTH *];m/YEARMONTH01-{end:%Y%m%d};cat DEPEND > OBJECT;\n");
    expect_output("wc -l < mnt/q/2024-01", "91");
    expect_output("ls mnt/m | xargs", "20240101-20240131 20240201-20240229 20240301-20240331");
}

SCENARIO(purged_range_or_week_keeps_its_product)
{
    run_checked("mkdir in w; echo 1 | tee in/pr_{19990101-20000630,20000701-20001231}.nc "
                "w/{2024-W52,2025-W01}");
    write_rules("y/YEAR[* YEAR=2000 *];^" RANGE ";cat DEPEND > OBJECT;\n"
                "m/YEAR-MONTH[* MONTH=12 *];^w/{%G}-W{%V};cat DEPEND > OBJECT;\n");
    run_checked("derivefs build; rm in/pr_1999* w/2024-W52; derivefs export");
    expect_state("y/2000", "kept");
    expect_state("m/2024-12", "kept");
    expect_output("cat y/2000 m/2024-12 | wc -l", "4");
}

SCENARIO(model_calendar_applies_to_months_problems_and_reports)
{
    run_checked("mkdir in; echo 1 | tee in/2023-0{1,2,3}-{01..30} > /dev/null");
    write_file("problem_files.dat", "in/YEAR-MONTH-MDAY[* MONTH=02, MDAY=30 *];\n");
    mount_rules("Option;calendar;360_day\nd/{%F};in/{%F};echo {%j} > OBJECT;\n"
                "Option;calendar;360_day\nm/YEAR-MONTH;^d/{%F};cat DEPEND | wc -l > OBJECT;\n"
                "y/YEAR;^m/YEAR-MONTH;cat DEPEND | xargs > OBJECT;\n");
    expect_output("cat mnt/y/2023 mnt/d/2023-03-01", "30 29 30\n061");
    expect_output("ls mnt/.problems/2023/02/in", "2023-02-30");
    expect_message("derivefs status", "gaps: 2023-02-30\n");
    expect_message("derivefs status --calendar d", "2023-02  #############################?\n");
    expect_output("derivefs ls d --from 2023-02 --to 2023-02 | wc -l", "29");
    expect_message("derivefs ls --json d/2023-02-29", "2023-02-30T00:00");
    expect_message("derivefs report", "2023-02-30");
}

SCENARIO_EACH(date_options_follow_each_rules_calendar, IS_MOUNTED)
{
    run_checked("mkdir in; touch in/m2023-02-{27..30} in/m2023-03-{01,30} in/m2023-04-01 "
                "in/g2023-02-{27,28} in/g2023-03-{01,31}");
    write_rules("Option;calendar;360_day\nm/{%m%d%y};in/m{%F};touch OBJECT;\n"
                "g/{%m%d%y};in/g{%F};touch OBJECT;\n");
    if (IS_MOUNTED[row])
        mount_project();
    static const char *const cases[][2] = {
        {"--from 2023-02-30 --to 2023-02-30", "m/023023"},
        {"--from 2023-02-29 --to 2023-03-01", "g/030123 m/022923 m/023023 m/030123"},
        {"--from 2023-02-28 --to 2023-02-28", "g/022823 m/022823"},
        {"--from 2023-02-28 --to 2023-02-29T06:30", "g/022823 m/022823 m/022923"},
        {"--from 2023-03-31", "g/033123 m/040123"},
        {"--from 2023-03-30 --to 2023-03-31", "g/033123 m/033023"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_output(format_string("derivefs ls %s | cut -f2 | sort | xargs", cases[i][0]),
                      cases[i][1]);
    expect_exit("derivefs ls --from 2023-02-30 --to 2023-02-29", 2, "--from is later than --to");
    write_rules("g/{%m%d%y};in/g{%F};touch OBJECT;\n");
    expect_exit("derivefs ls --to 2023-02-29", 2,
                "--to: no rule's calendar has the date 2023-02-29");
}

SCENARIO(random_ranges_offer_exactly_the_covered_objects)
{
    constexpr int day_count = 90;
    constexpr int step = 5;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    write_file("in/.keep", "");
    mount_rules("o/{%Y%j}[* STEP=5DAY *];in/{%Y%j}-{end:%Y%j};echo DEPEND | wc -w > OBJECT;\n");
    bool exists[day_count][day_count] = {};
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 5; i++) {
            const int first = g_rand_int_range(random, 0, day_count - 15);
            const int last = first + g_rand_int_range(random, 0, 15);
            exists[first][last] = true;
            write_file(format_string("in/2024%03d-2024%03d", first + 1, last + 1), "");
        }
        const char *expected = "";
        for (int start = 0; start < day_count; start += step) {
            unsigned covered_days = 0, file_count = 0;
            for (int first = 0; first < start + step; first++) {
                for (int last = MAX(first, start); last < day_count; last++) {
                    file_count += exists[first][last];
                    for (int day = MAX(first, start); exists[first][last] && day <= last; day++)
                        covered_days |= day < start + step ? 1U << (day - start) : 0;
                }
            }
            if (covered_days == (1U << step) - 1)
                expected = format_string("%s%s2024%03d:%u", expected, *expected ? " " : "",
                                         start + 1, file_count);
        }
        expect_output("cd mnt/o; for name in $(ls); do echo $name:$(cat $name); done | xargs",
                      expected);
    }
}

SCENARIO_EACH(near_misses_are_named_by_check_status_and_why, IS_MOUNTED)
{
    run_checked("mkdir -p in/2024/10/{1..12}; touch in/2024/10/{1..12}/a.csv "
                "in/2024/10/10/a.{csv.md5,txt} in/2024/10/12/a.hdr");
    write_rules("d/YEAR-MONTH-MDAY;in/YEAR/MONTH/MDAY/a.csv;cat DEPEND > OBJECT;\n"
                "m/YEAR-MONTH;d/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"
                "other;;touch OBJECT;\n");
    if (IS_MOUNTED[row])
        mount_project();
    expect_output("derivefs check 2>&1 | grep -o 'in/.*almost.*'",
                  "in/2024/10/1/a.csv and 8 more almost match in/YEAR/MONTH/MDAY/a.csv "
                  "(dependencies.dat:1), but a leading zero is missing; write {%-d} for MDAY");
    expect_message("derivefs status", "{%-d}");
    expect_message("derivefs why d/2024-10-05", "in/2024/10/5/a.csv and 8 more");
    expect_message("derivefs why m/2024-10", "{%-d}");
    expect_output("derivefs status --json 2> /dev/null | python3 -c "
                  "'import json, sys; print(json.load(sys.stdin)[\"troubles\"][0][:29])'",
                  "in/2024/10/1/a.csv and 8 more");
    expect_output("derivefs why --json d/2024-10-05 2> /dev/null | python3 -c "
                  "'import json, sys; print(json.load(sys.stdin)[\"notes\"][-1][:29])'",
                  "in/2024/10/5/a.csv and 8 more");
    expect_output("derivefs status 2>&1 | grep -c almost", "1");
    expect_message("derivefs why in/2024/10/7/a.csv", "in/2024/10/7/a.csv almost matches");
    expect_output("derivefs why other 2>&1 | grep -c almost || true", "0");
}

SCENARIO(sidecar_files_of_a_wildcard_are_not_near_misses)
{
    run_checked("mkdir in; touch in/A2024009.061.123.{hdf,hdf.xml,jpg}");
    write_rules("o/{%Y%j};in/A{%Y%j}.*.hdf;cat DEPEND > OBJECT;\n");
    expect_output("derivefs check 2>&1", "o/{%Y%j}: 1 member, staged");
}

SCENARIO(ranges_of_interval_midpoints_cover_their_own_year)
{
    run_checked("mkdir in; touch in/{200001010130-200012312230,200101010130-200112312230}");
    mount_rules("y/YEAR;in/{%Y%m%d%H%M}-{end:%Y%m%d%H%M}[* STEP=3HOUR, OFFSET=90MINUTE *];"
                "echo DEPEND | wc -w > OBJECT;\n");
    expect_output("cd mnt/y; grep . * | xargs", "2000:1 2001:1");
}

SCENARIO(type_pattern_may_be_relative_to_base)
{
    write_days("data/in/%F", "2024-01-30", "2024-01-31", "x");
    write_file("Drakefile", "BASE=data\no/{%F} <- in/{%F}\n  cat $INPUT > $OUTPUT\n");
    run_checked("derivefs build -w Drakefile 'o/{%F}[* MDAY=31 *]'");
    expect_output("derivefs ls -w Drakefile 'o/{%F}' | xargs",
                  "unbuilt data/o/2024-01-30 fresh data/o/2024-01-31");
}

SCENARIO(typographic_quotes_are_named_when_the_command_fails)
{
    write_sample("out;in/a;awk \u2018{ print }\u2019 DEPEND > OBJECT;\n");
    mount_project();
    expect_exit("derivefs build", 1, "typographic quotes");
    expect_message("derivefs why out", "typographic quotes");
}

SCENARIO(type_pattern_is_a_path)
{
    write_days("in/%F", "2024-01-30", "2024-02-01", "x");
    write_rules("home/rawYEAR-MONTH-MDAY.dat;in/{%F};record_run MDAY; cat DEPEND > OBJECT;\n"
                "home/{name}.txt;in/{name};record_run text; cat DEPEND > OBJECT;\n"
                "home/noneYEAR;none/YEAR;cat DEPEND > OBJECT;\n");
    run_checked("derivefs build 'home/rawYEAR-MONTH-MDAY.dat[* MONTH=02 *]' home/noneYEAR");
    expect_runs("01");
    run_checked("derivefs build 'home/rawYEAR-MONTH-MDAY.dat'");
    expect_runs("30 31");
    expect_output("derivefs ls 'home/{name}.txt' --from 2024 | wc -l", "0");
    expect_output("derivefs ls 'home/{name}.txt' | wc -l", "3");
    expect_exit("derivefs build home/rowYEAR.dat", 1, "no rule makes this");
}
