/* Date patterns: the members that are offered, and their parents. */
#include "tests/mount/mount_fixture.h"

#define MONTHLY_RULE "month/YEAR-MONTH;in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"

static const struct {
    int year;
    const char *day_count;
} FEBRUARIES[] = {{2023, "8"}, {2024, "9"}, {2000, "9"}, {2100, "8"}};

SCENARIO_EACH(last_dekad_of_february_follows_leap_years, FEBRUARIES)
{
    const int year = FEBRUARIES[row].year;
    write_days("in/%F", format_string("%d-02-15", year), format_string("%d-03-05", year), "%d");
    mount_rules("dekad/YEAR-MONTH-DEKAD;in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/dekad", format_string("%d-02-3", year));
    expect_output("cat mnt/dekad/* | wc -l", FEBRUARIES[row].day_count);
}

SCENARIO(month_is_offered_once_all_days_exist)
{
    write_days("in/%F", "2023-04-01", "2023-05-31", "%d");
    run_checked("mv in/2023-04-17 late");
    mount_rules(MONTHLY_RULE "top/YEAR-MONTH;month/YEAR-MONTH;wc -l < DEPEND > OBJECT;\n");
    expect_output("ls mnt/top", "2023-05");
    expect_absent("mnt/month/2023-04");
    expect_message("derivefs why month/2023-04", "missing-parents");
    expect_message("derivefs why month/2023-04", "2023-04-17");
    expect_exit("derivefs build month/2023-04", 1, "2023-04");

    run_checked("mv late in/2023-04-17");
    expect_output("ls mnt/top | xargs", "2023-04 2023-05");
    expect_output("cat mnt/top/2023-04", "30");
    run_checked("seq -w 30 | cmp - mnt/month/2023-04");
}

SCENARIO(invalid_date_is_neither_offered_nor_missing)
{
    write_days("in/%F", "2023-02-01", "2023-02-28", "%d");
    run_checked("echo x | tee in/2023-02-29 in/2023-2-1 in/2023-13-01");
    mount_rules(MONTHLY_RULE "day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/day | wc -l; wc -l < mnt/month/2023-02", "28\n28");
    expect_absent("mnt/day/2023-02-29");
}

SCENARIO(day_resolves_enclosing_dekad_and_month)
{
    write_file("in/2009-05-2", "dekad ");
    write_file("in/05", "May");
    mount_rules("YEAR/dYeaRMONTHMDAY;in/YEAR-MONTH-DEKAD,in/MONTH;cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/2009 | sed -n '1p;$p' | xargs", "d090511 d090520");
    expect_output("cat mnt/2009/d090515", "dekad May");
}

SCENARIO(optional_parents_require_one_and_include_later_files)
{
    write_days("in/%F", "2024-03-20", "2024-03-21", "%d");
    mount_rules("month/YEAR-MONTH;^in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/month; xargs < mnt/month/2024-03", "2024-03\n20 21");
    write_file("in/2024-03-02", "02\n");
    expect_output("xargs < mnt/month/2024-03", "02 20 21");
}

SCENARIO(min_sets_required_parent_count)
{
    run_checked("mkdir in; for y in 2000 2001 2002 2004 2006; do echo $y > in/$y-01; done");
    mount_rules("clim/MONTH;in/YEAR-MONTH[* YEAR=2001-2005, MIN=80% *];cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/clim", "");
    write_file("in/2005-01", "2005\n");
    expect_output("xargs < mnt/clim/01", "2001 2002 2004 2005");
}

SCENARIO(shifts_and_filters_select_parents)
{
    write_days("in/%F", "2024-02-01", "2024-02-29", "%m-%d");
    mount_rules("ago/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY[* MINUS1MONTH *];cat DEPEND > OBJECT;\n"
                "mid/YEAR-MONTH;in/YEAR-MONTH-MDAY[* MDAY=14-16 *];cat DEPEND > OBJECT;\n"
                "pentad/YEAR-MONTH-{PENTAD};in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    expect_output("cat mnt/ago/2024-03-05 mnt/ago/2024-03-31 | xargs", "02-05 02-29");
    expect_output("xargs < mnt/mid/2024-02", "02-14 02-15 02-16");
    expect_output("xargs < mnt/pentad/2024-02-6", "02-26 02-27 02-28 02-29");
}

SCENARIO(rule_without_parents_covers_year_range)
{
    mount_rules("Define;startYear;2001;\nDefine;endYear;2003;\nout/YEAR;;echo YEAR > OBJECT;\n");
    expect_output("cat mnt/out/* | xargs", "2001 2002 2003");
    expect_absent("mnt/out/2004");
    unmount_project();
    mount_with_options("--years 1990-1991");
    expect_output("ls mnt/out | xargs", "1990 1991");
}

SCENARIO(problems_are_not_offered_but_listed_separately)
{
    write_file("problem_files.dat", "# The probe was dry.\nplots/sal2007-06-MDAY;\n"
                                    "# A holiday.\nplots/%quantity%YEAR-12-25;\nin/notes;\n");
    run_checked("mkdir in; touch in/{2007-06-01,2007-07-01,2007-12-25,2015-12-25}");
    mount_rules("Define;startYear;2007;\nDefine;endYear;2008;\nDefine;quantity;sal,temp;\n"
                "plots/%quantity%YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/plots | xargs", "sal2007-07-01 temp2007-06-01 temp2007-07-01");
    expect_absent("mnt/plots/sal2007-06-01");
    expect_state("plots/sal2007-06-01", "problem");
    expect_message("derivefs why plots/sal2007-06-01", "The probe was dry.");

    expect_output("ls mnt/.problems | xargs", "2007 2008 undated");
    expect_output("ls mnt/.problems/2007/06/plots | wc -l", "30");
    expect_output("ls mnt/.problems/2008/12/plots | xargs", "sal2008-12-25 temp2008-12-25");
    expect_message("cat mnt/.problems/2007/06/plots/sal2007-06-01", "The probe was dry.");
    expect_message("cat mnt/.problems/2007/06/plots/sal2007-06-01", "problem_files.dat:2");
    expect_message("cat mnt/.problems/undated/in/notes", "A holiday.");
}

SCENARIO(children_update_when_parent_becomes_a_problem)
{
    write_days("in/%F", "2023-04-01", "2023-04-30", "%d");
    mount_rules(MONTHLY_RULE "some/YEAR-MONTH;^in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    expect_output("cat mnt/month/2023-04 mnt/some/2023-04 | wc -l", "60");
    write_file("problem_files.dat", "in/2023-04-17;\n");
    expect_absent("mnt/month/2023-04");
    expect_output("wc -l < mnt/some/2023-04", "29");
    expect_output("rm problem_files.dat; cat mnt/month/2023-04 mnt/some/2023-04 | wc -l", "60");
}

SCENARIO(climatology_window_covers_all_years)
{
    write_days("in/%F", "2022-12-31", "2024-01-01", "%y%m%d");
    run_checked("for name in {2001,2002}.{05,06}; do echo $name > in/$name; done");
    mount_rules("clim/MONTH-MDAY;in/YEAR-MONTH-MDAY[* MINUS1DAY..PLUS1DAY *];cat DEPEND > OBJECT;\n"
                "hour/{HOUR};in/YEAR.{HOUR};cat DEPEND > OBJECT;\n");
    expect_output("xargs < mnt/clim/01-01", "221231 230101 230102 231231 240101");
    expect_output("xargs < mnt/clim/03-01", "230228 230301 230302");
    expect_output("xargs < mnt/hour/06", "2001.06 2002.06");
    write_file("in/1950-01-02", "500102\n");
    expect_output("head -n 1 mnt/clim/01-01", "500102");
}

SCENARIO(source_pattern_may_overlap_object_pattern)
{
    run_checked("mkdir -p east/raw; for y in 2001 2002 2003; do echo $y > east/raw/$y; done");
    mount_rules("pair/{s}/YEAR;{s}/raw/YEAR[* MINUS1YEAR..0 *];cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/pair/east | xargs; xargs < mnt/pair/east/2003", "2002 2003\n2002 2003");
}

SCENARIO(literal_month_has_only_valid_days)
{
    write_days("in/%F", "2024-06-01", "2024-06-30", "%d");
    run_checked("mkdir base; touch base/{2023,2024}");
    mount_rules("june/YEAR;in/YEAR-06-MDAY;cat DEPEND | wc -l > OBJECT;\n"
                "feb/YEAR02MDAY;base/YEAR;cat DEPEND > OBJECT;");
    expect_output("cat mnt/june/2024; ls mnt/feb | grep -c 2023; ls mnt/feb | tail -n 1",
                  "30\n28\n20240229");
    expect_exit("cat mnt/feb/20230229", 1, "No such file");
}

SCENARIO(complete_february_satisfies_min_30_with_latest)
{
    write_rules(
        "m/YEAR-MONTH;in/YEAR-MONTH-MDAY.v*[* MIN=30, LATEST *];cat DEPEND | wc -l > OBJECT;");
    write_days("in/%F.v1", "2023-02-01", "2023-02-28", "%d");
    expect_output("derivefs export; cat m/2023-02", "28");
}

SCENARIO(problem_source_does_not_extend_year_range)
{
    write_rules("Define;endYear;2021;\ny/YEAR;;echo > OBJECT;\n"
                "m/YEAR-MONTH;in/YEAR-MONTH;cat DEPEND > OBJECT;");
    run_checked("mkdir in; touch in/{1970,2020}-01; echo in/1970-01 > problem_files.dat");
    expect_output("derivefs ls y | cut -f 2", "y/2020\ny/2021");
}
