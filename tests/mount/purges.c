/* What becomes of an object when its dated sources disappear; see docs/purges.md. */
#include "tests/support/scenario.h"

#define MONTH "month/YEAR-MONTH"
#define SUM ";record_run month && ./sum.sh DEPEND > OBJECT;\n"
#define OPTIONAL_RULE MONTH ";^raw/YEAR-MONTH-MDAY" SUM

static const char *const RULES[] = {
    MONTH ";raw/YEAR-MONTH-MDAY" SUM,
    OPTIONAL_RULE,
    MONTH ";raw/YEAR-MONTH-MDAY[* MIN=3 *]" SUM,
    MONTH ";^raw/YEAR-MONTH-MDAY*" SUM,
};

static void write_sum_script(void)
{
    write_script("sum.sh",
                 "find \"$@\" -type f -exec cat {} + | awk '{ n += $1 } END { print n }'");
}

static void expect_month(const char *state, const char *content)
{
    if (content)
        expect_output("cat mnt/month/2023-02", content);
    else
        expect_exit("cat mnt/month/2023-02", 1, "Input/output error");
    expect_output("derivefs ls month/2023-02 | cut -f1", state);
}

/* Each of the 28 days holds 1, and March has begun. */
static void build_february(const char *rules)
{
    write_sum_script();
    write_days("raw/%F", "2023-02-01", "2023-03-01", "1");
    run_checked("for day in raw/*; do touch -d ${day#raw/} $day; done");
    mount_rules(rules);
    expect_month("fresh", "28");
    take_recorded_runs();
}

static void purge_february(const char *rules)
{
    build_february(rules);
    run_checked("mkdir tape; mv raw/2023-02-[01]* tape");
    expect_month("kept", "28");
}

SCENARIO_EACH(edits_do_not_rebuild_purged_month, RULES)
{
    purge_february(RULES[row]);
    run_checked("echo '# comment' >> sum.sh");
    expect_month("kept", "28");
    expect_message("derivefs status", "month/2023-02 is kept, but sum.sh has changed");
    run_checked("sed -i 's/DEPEND >/DEPEND  >/' dependencies.dat");
    expect_month("kept", "28");
    expect_message("derivefs status", "month/2023-02 is kept, but its command has changed");
    run_checked("derivefs build month/2023-02");
    expect_runs("");
}

SCENARIO_EACH(correction_after_purge_is_outdated_until_parents_return, RULES)
{
    purge_february(format_string("%syear;month/2023-02;cat DEPEND > OBJECT;", RULES[row]));
    expect_output("cat mnt/year", "28");
    write_file("raw/2023-02-28", "3\n");
    expect_month("outdated", nullptr);
    expect_exit("cat mnt/year", 1, "Input/output error");
    expect_message("derivefs why month/2023-02", "raw/2023-02-28 has changed, but other parents");
    expect_message("derivefs why year", "its ancestor month/2023-02 is outdated");
    expect_message("derivefs status", "month/2023-02 is outdated");
    expect_exit("derivefs build year", 1, "derivefs adopt");
    /* A partial restore, with the old mtimes, must not look like a removal of the rest. */
    run_checked("cp -p tape/2023-02-0* raw");
    expect_month("outdated", nullptr);
    run_checked("cp -p tape/2023-02-1* raw");
    expect_month("fresh", "30");
    expect_output("cat mnt/year", "30");
}

SCENARIO(correction_before_purge_is_outdated)
{
    build_february(OPTIONAL_RULE);
    unmount_project();
    write_file("raw/2023-02-01", "3\n");
    run_checked("find raw -type f ! -newermt 2023-02-20 -delete");
    mount_project();
    expect_month("outdated", nullptr);
}

SCENARIO_EACH(adopt_accepts_outdated_result, RULES)
{
    purge_february(RULES[row]);
    write_file("raw/2023-02-28", "3\n");
    expect_output("derivefs adopt month/2023-02", "adopted 0 real files and 1 stored result");
    expect_month("kept", "28");
    write_file("raw/2023-02-27", "3\n");
    expect_month("outdated", nullptr);
    expect_runs("");
}

SCENARIO(force_builds_from_what_is_left)
{
    purge_february(OPTIONAL_RULE);
    write_file("raw/2023-02-28", "3\n");
    expect_message("derivefs build -n --force month/2023-02", "it is forced");
    run_checked("derivefs build --force month/2023-02");
    expect_month("fresh", "11");
    expect_message("derivefs why month/2023-02", "an earlier version cannot be made again");
}

SCENARIO(serve_stale_serves_outdated_result_and_descendants)
{
    purge_february("Option;serve-stale;yes;\n" OPTIONAL_RULE
                   "year;month/2023-02;cat DEPEND > OBJECT;");
    write_file("raw/2023-02-28", "3\n");
    expect_month("outdated", "28");
    expect_output("cat mnt/year", "28");
}

SCENARIO(late_arrival_and_problem_outdate_purged_month)
{
    build_february(OPTIONAL_RULE);
    run_checked("rm raw/2023-02-01; derivefs build --force month/2023-02; rm raw/2023-02-0*");
    expect_month("kept", "27");
    write_file("raw/2023-02-01", "1\n");
    run_checked("touch -d 2023-02-01 raw/2023-02-01");
    expect_month("outdated", nullptr);
    expect_message("derivefs why month/2023-02", "raw/2023-02-01 has arrived");
    run_checked("rm raw/2023-02-01");
    expect_month("kept", "27");
    write_file("problem_files.dat", "raw/2023-02-20;\n");
    expect_month("outdated", nullptr);
}

SCENARIO(purge_by_mtime_is_not_a_removal)
{
    write_sum_script();
    write_days("raw/%F", "2023-02-01", "2023-03-01", "1");
    run_checked("touch -d 2020-01-01 raw/2023-02-1*");
    mount_rules(OPTIONAL_RULE);
    expect_month("fresh", "28");
    run_checked("find raw -type f -mtime +30 -delete");
    expect_month("kept", "28");
}

SCENARIO(undoing_an_edit_revives_the_matching_version)
{
    build_february("Define;unit;mm;\n" MONTH ";^raw/YEAR-MONTH-MDAY;"
                   "./sum.sh DEPEND | sed s/$/$unit$/ | tr -d m > OBJECT;");
    run_checked("sed -i s/mm/in/ dependencies.dat");
    expect_month("fresh", "28in");
    run_checked("cp sum.sh original.sh; echo 'echo -n 0' >> sum.sh; cat mnt/month/2023-02\n"
                "rm raw/2023-02-0*; cp original.sh sum.sh");
    expect_month("kept", "28in");
    run_checked("sed -i 's/;in;/;mm;/' dependencies.dat");
    expect_month("kept", "28");
}

SCENARIO(undoing_an_edit_does_not_revive_a_smaller_version)
{
    write_sum_script();
    write_days("raw/%F", "2023-02-20", "2023-03-01", "1");
    mount_rules(OPTIONAL_RULE);
    expect_month("fresh", "9");
    write_days("raw/%F", "2023-02-01", "2023-02-19", "1");
    run_checked("cp sum.sh original.sh; echo '# comment' >> sum.sh");
    expect_month("fresh", "28");
    run_checked("rm raw/2023-02-[01]*; cp original.sh sum.sh");
    expect_month("kept", "28");
}

SCENARIO(renaming_a_purged_directory_keeps_the_month)
{
    purge_february(OPTIONAL_RULE);
    run_checked("mv raw data; sed -i s/raw/data/ dependencies.dat");
    expect_month("kept", "28");
    expect_message("derivefs status", "month/2023-02 is kept, but its rule has changed");
}

SCENARIO(undated_parent_does_not_outdate)
{
    write_file("offset", "0\n");
    purge_february(MONTH ";^raw/YEAR-MONTH-MDAY,offset" SUM);
    write_file("offset", "5\n");
    expect_month("kept", "28");
    expect_message("derivefs status", "month/2023-02 is kept, but offset has changed");
}

SCENARIO(derived_parent_outdates_only_through_its_source)
{
    build_february("day/YEAR-MONTH-MDAY;raw/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n" MONTH
                   ";^day/YEAR-MONTH-MDAY" SUM);
    run_checked("rm raw/2023-02-0*; derivefs forget --force day/2023-02-05");
    expect_month("kept", "28");
    run_checked("sed -i 's/;cat DEPEND/;sed s,1,2, DEPEND/' dependencies.dat");
    expect_month("kept", "28");
    write_file("raw/2023-02-28", "3\n");
    expect_month("outdated", nullptr);
}

SCENARIO(files_in_dated_directory_follow_purge_rules)
{
    write_sum_script();
    write_days("raw/%Y-%m/%d", "2023-02-01", "2023-02-28", "1");
    run_checked("for day in {01..28}; do touch -d 2023-02-$day raw/2023-02/$day; done");
    mount_rules(MONTH ";raw/YEAR-MONTH" SUM);
    expect_month("fresh", "28");
    run_checked("rm raw/2023-02/15");
    expect_month("fresh", "27");
    run_checked("rm raw/2023-02/0*");
    expect_month("kept", "27");
    write_file("raw/2023-02/late", "1\n");
    expect_month("outdated", nullptr);
    run_checked("rm raw/2023-02/*");
    expect_month("kept", "27");
}

SCENARIO(unbounded_object_follows_existing_sources)
{
    build_february(OPTIONAL_RULE "latest;raw/YEAR-MONTH-MDAY;./sum.sh DEPEND > OBJECT;");
    expect_output("cat mnt/latest", "29");
    run_checked("rm raw/2023-02-[01]*");
    expect_output("cat mnt/latest; derivefs ls latest", "10\nfresh\tlatest");
}

SCENARIO(removal_is_an_ordinary_change_and_fuller_version_stays)
{
    build_february(OPTIONAL_RULE);
    run_checked("rm raw/2023-02-10");
    expect_month("fresh", "27");
    run_checked("derivefs gc --max-size 1");
    expect_message("derivefs why month/2023-02", "an earlier version cannot be made again");
}

SCENARIO(removal_of_required_source_is_kept_and_listed)
{
    build_february(RULES[0]);
    run_checked("rm raw/2023-02-10");
    expect_month("kept", "28");
    expect_message("derivefs status", "month/2023-02 is kept, but raw/2023-02-10 has been removed");
}

static const char *const READERS[] = {"cat mnt/month/2023-02",
                                      "derivefs export --into out month/2023-02; cat out/month/*"};

SCENARIO_EACH(purge_in_progress_is_not_a_removal, READERS)
{
    build_february(OPTIONAL_RULE);
    if (row == 1)
        unmount_project();
    run_checked("rm raw/2023-02-10");
    const ShellProcess reader = start_process(READERS[row]);
    run_checked("for day in {09..01}; do rm raw/2023-02-$day; sleep 0.1; done");
    ck_assert_str_eq(wait_for_process(reader).out, "28");
    expect_runs("");
}

SCENARIO(later_version_replaces_deleted_one)
{
    write_sum_script();
    write_file("raw/2023-02.v1", "1\n");
    mount_rules(MONTH ";raw/YEAR-MONTH.v*[* LATEST *]" SUM);
    expect_month("fresh", "1");
    run_checked("rm raw/2023-02.v1; echo 2 > raw/2023-02.v2");
    expect_month("fresh", "2");
}

/* Delivers the days from `first` to `last`, keeps three, and builds after each. */
static void deliver_days(int first, int last)
{
    run_checked(format_string("mkdir -p raw; for day in $(seq %d %d); do\n"
                              "    echo $day > raw/2023-02-$(printf %%02d $day)\n"
                              "    ls -d raw/* | head -n -3 | xargs rm -f\n"
                              "    derivefs build\n"
                              "done",
                              first, last));
}

static const char *const RETAINING_RULES[] = {OPTIONAL_RULE, MONTH ";^raw/YEAR-MONTH-MDAY*" SUM,
                                              MONTH ";raw/YEAR-MONTH-MDAY[* MIN=3 *]" SUM};

SCENARIO_EACH(rolling_retention_gives_whole_month, RETAINING_RULES)
{
    write_sum_script();
    write_rules(RETAINING_RULES[row]);
    deliver_days(1, 14);
    run_checked("derivefs gc --max-size 1");
    mount_project();
    expect_month("kept", "105");
    expect_output("derivefs why --json month/2023-02 | jq '.parents | length'", "15");
    deliver_days(15, 28);
    expect_month("kept", "406");
    run_checked("echo 1 > raw/2023-03-01; derivefs gc");
    expect_output("grep -rlx 5 .derivefs/blobs | wc -l || true", "0");
    write_file("raw/2023-02-28", "0\n");
    expect_month("outdated", nullptr);
}

SCENARIO(object_bounded_by_year_filter_retains_sources)
{
    write_sum_script();
    write_rules("normal/MONTH;^raw/YEAR-MONTH-MDAY[* YEAR=2022-2023 *]" SUM);
    deliver_days(1, 6);
    expect_output("derivefs export; cat normal/02", "21");
}

SCENARIO(retention_outlasts_next_period_until_last_source_is_applied)
{
    write_sum_script();
    write_rules(OPTIONAL_RULE);
    deliver_days(1, 10);
    run_checked("echo 1 | tee raw/2023-02-11 > raw/2023-03-01; derivefs gc");
    mount_project();
    expect_month("kept", "56");
}

SCENARIO(retained_sources_outlast_their_rule_until_the_result_is_forgotten)
{
    write_sum_script();
    write_rules(OPTIONAL_RULE);
    deliver_days(1, 6);
    run_checked("sed -i s/^month/other/ dependencies.dat; derivefs gc");
    write_rules(OPTIONAL_RULE);
    deliver_days(7, 7);
    expect_output("derivefs export; cat month/2023-02", "28");
    run_checked("sed -i s/^month/other/ dependencies.dat\n"
                "derivefs forget --force month/2023-02; derivefs gc");
    expect_output("find .derivefs/blobs -type f", "");
}

SCENARIO(adopt_is_not_suggested_for_an_evicted_result)
{
    build_february(OPTIONAL_RULE);
    run_checked("derivefs gc --max-size 1; rm raw/2023-02-0*; echo 2 > raw/2023-02-28");
    expect_month("outdated", nullptr);
    expect_message("derivefs why month/2023-02", "it is no longer in the store");
}

static const struct {
    const char *command, *cause;
} OUTAGES[] = {{"chmod 0 tape", "Permission denied"}, {"mv tape offline", "which does not exist"}};

SCENARIO_EACH(status_names_the_cause_of_an_outage_once, OUTAGES)
{
    write_sum_script();
    write_rules(OPTIONAL_RULE);
    write_days("tape/%F", "2023-02-01", "2023-02-28", "1");
    run_checked("ln -s tape raw; derivefs build");
    run_checked(OUTAGES[row].command);
    const ShellResult result = run_shell(
        format_string("derivefs status | grep -c -e '%s' -e 'more like'", OUTAGES[row].cause));
    run_shell("chmod 755 tape");
    ck_assert_str_eq(result.out, "1");
}

SCENARIO(sources_past_retain_size_make_result_outdated)
{
    write_sum_script();
    write_file("probe", "1");
    if (run_shell("cp --reflink=always probe clone").status == 0)
        skip_test("reflinks are exempt from the size");
    write_rules("Option;retain;5;\n" OPTIONAL_RULE);
    deliver_days(1, 5);
    run_checked("rm raw/2023-02-03; echo 6 > raw/2023-02-06");
    mount_project();
    expect_month("outdated", nullptr);
}

#define WIDE_RULE "week/YEAR-MONTH-MDAY;^raw/YEAR-MONTH-MDAY[*MINUS6DAY..0*]" SUM
#define NARROW_RULE "week/YEAR-MONTH-MDAY;^raw/YEAR-MONTH-MDAY[*MINUS1DAY..0*]" SUM

static const bool PURGES_BEFORE_EDIT[] = {false, true};

SCENARIO_EACH(undoing_narrower_window_restores_fuller_result, PURGES_BEFORE_EDIT)
{
    write_sum_script();
    write_days("raw/%F", "2023-02-01", "2023-02-09", "1");
    mount_rules(WIDE_RULE);
    expect_output("cat mnt/week/2023-02-07", "7");
    if (PURGES_BEFORE_EDIT[row])
        run_checked("rm raw/2023-02-0[1-4]");
    for (int round = 0; round < 2; round++) {
        write_rules(NARROW_RULE);
        expect_output("cat mnt/week/2023-02-07; rm -f raw/2023-02-0[1-4]", "2");
        write_rules(WIDE_RULE);
        expect_output("cat mnt/week/2023-02-07", "7");
    }
    expect_runs("month month");
    run_checked("derivefs build --force week/2023-02-07");
    write_rules(WIDE_RULE "\n");
    expect_output("cat mnt/week/2023-02-07", "3");
}

SCENARIO(correction_outdates_later_kept_running_total)
{
    write_sum_script();
    write_days("raw/%F", "2023-02-01", "2023-02-02", "1");
    mount_rules(
        "total/YEAR-MONTH-MDAY;raw/YEAR-MONTH-MDAY,total/YEAR-MONTH-MDAY[*MINUS1DAY,MIN=0*]" SUM);
    expect_output("cat mnt/total/2023-02-02; rm raw/2023-02-02; cat mnt/total/2023-02-02", "2\n2");
    expect_exit("echo 5 > raw/2023-02-01; cat mnt/total/2023-02-02", 1, "Input/output error");
    expect_output("derivefs ls total/2023-02-02 | cut -f1", "outdated");
}
