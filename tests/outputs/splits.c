/* One run that writes many objects of its rule. */
#include "tests/support/scenario.h"

#define SPLIT_RULE                                                                                 \
    "daily/YEAR-MONTH-MDAY;in/YEAR-MONTH;record_run YEAR-MONTH && ./split DEPEND "                 \
    "daily/YEAR-MONTH-;"
/* Appends, so a file from an earlier run would show in the result. */
#define WRITE_DAYS "for day in {01..28}; do echo $(cat $1) $day >> $2$day; done\n"

static void write_project(const char *script)
{
    write_rules(SPLIT_RULE);
    write_script("split", script);
    write_file("in/2021-02", "rain");
}

static void expect_no_leftovers(void)
{
    expect_output("find . -name mnt -prune -o \\( -path '*/salvage/*' -o -name '*.derivefs-old' "
                  "-o -path '*/in-place/*' \\) -print",
                  "");
}

SCENARIO(cdo_splitday_runs_once_for_concurrent_readers)
{
    run_checked("mkdir monthly; cdo -s -f nc settaxis,2021-01-01,00:00:00,1day -for,1,31 "
                "monthly/2021-01.nc");
    mount_rules("daily/YEAR-MONTH-MDAY.nc;monthly/YEAR-MONTH.nc;"
                "record_run split && cdo -s splitday DEPEND daily/YEAR-MONTH-;");
    run_checked("ls mnt/daily | xargs -P 8 -I @ cmp mnt/daily/@ mnt/daily/@");
    expect_output("echo $(cdo -s output mnt/daily/2021-01-17.nc)", "17");
    expect_runs("split");
    expect_no_leftovers();
}

SCENARIO(cdo_splitname_builds_the_objects_of_a_parameter)
{
    run_checked(
        "cdo -s -f nc merge -setname,rain -const,1,r2x2 -setname,snow -const,2,r2x2 all.nc");
    mount_rules("vars/{name:[a-z]+}.nc;all.nc;record_run split && cdo -s splitname DEPEND vars/;");
    run_checked("cat mnt/vars/rain.nc > rain.nc & cat mnt/vars/snow.nc > snow.nc; wait $!");
    expect_output("echo $(ls mnt/vars; cdo -s showname snow.nc)", "rain.nc snow.nc snow");
    expect_runs("split");
    run_checked("derivefs build --force vars/rain.nc; cat mnt/vars/snow.nc > snow.nc");
    expect_runs("split");
    expect_no_leftovers();
}

static const char *const TRACE_OPTIONS[] = {"", "Option;trace;no;\n"};

SCENARIO_EACH(each_month_runs_once_and_again_after_a_change, TRACE_OPTIONS)
{
    write_project(WRITE_DAYS);
    write_rules(format_string("%s" SPLIT_RULE, TRACE_OPTIONS[row]));
    write_file("in/2022-02", "snow");
    run_checked("derivefs build -j 4; derivefs build");
    expect_runs("2021-02 2022-02");
    write_file("in/2021-02", "hail");
    expect_output("derivefs build -n | grep -c './split'", "1");
    mount_project();
    expect_output("cat mnt/daily/2021-02-{09,28} mnt/daily/2022-02-01",
                  "hail 09\nhail 28\nsnow 01");
    expect_runs("2021-02");
    expect_no_leftovers();
}

SCENARIO(a_script_that_reads_the_day_runs_for_each_and_replaces_no_other_file)
{
    write_project("echo $MDAY > $2$MDAY");
    write_file("daily/2021-02-05", "by hand");
    run_checked("derivefs build daily/2021-02-01");
    expect_output("cat daily/2021-02-05; rm daily/2021-02-05", "by hand");
    write_script("split", "[ $MDAY != 02 ] || wait_barrier second; echo $MDAY > $2$MDAY");
    mount_with_options("-j 2");
    expect_output("cat mnt/daily/2021-02-01", "01");
    const ShellProcess reader = start_until_barrier("cat mnt/daily/2021-02-02", "second");
    expect_output("cat mnt/daily/2021-02-03", "03");
    release_barrier("second");
    ck_assert_str_eq(wait_for_process(reader).out, "02");
    expect_runs("2021-02 2021-02 2021-02 2021-02");
    expect_no_leftovers();
}

SCENARIO(evicted_and_forced_days_take_one_run)
{
    write_project(WRITE_DAYS);
    run_checked("derivefs build; derivefs build --force daily; derivefs gc --max-size 1");
    expect_runs("2021-02 2021-02");
    expect_output("derivefs export --into copy; cat copy/daily/2021-02-11", "rain 11");
    expect_runs("2021-02");
    expect_no_leftovers();
}

SCENARIO(a_derived_parent_is_split_and_its_source_is_deleted_afterwards)
{
    write_project(WRITE_DAYS);
    write_rules(SPLIT_RULE
                "\nOption;after;delete;\nin/YEAR-MONTH;raw/YEAR-MONTH;cp DEPEND OBJECT;");
    run_checked("mv in raw; derivefs build; [ ! -e raw/2021-02 ]");
    mount_project();
    expect_output("cat mnt/daily/2021-02-11", "rain 11");
    expect_runs("2021-02");
    expect_no_leftovers();
}

SCENARIO(a_missing_day_fails_and_the_others_are_stored)
{
    write_project(WRITE_DAYS "rm ${2}13");
    expect_exit("derivefs build daily/2021-02-13", ANY_FAILURE, "did not write daily/2021-02-13");
    mount_project();
    expect_output("cat mnt/daily/2021-02-14", "rain 14");
    expect_runs("2021-02");
    expect_no_leftovers();
}

SCENARIO(a_failed_run_publishes_no_day_and_is_not_repeated)
{
    write_project(WRITE_DAYS "exit 3");
    expect_exit("derivefs build", ANY_FAILURE, "status 3");
    expect_runs("2021-02");
    expect_output("derivefs ls daily | cut -f1 | sort -u; ls -A daily", "failed");
}

SCENARIO(a_file_of_the_user_is_salvaged_when_it_is_replaced)
{
    write_project(WRITE_DAYS);
    write_file("daily/2021-02-20", "by hand");
    run_checked("derivefs build daily/2021-02-01");
    expect_output("cat daily/2021-02-20; find .derivefs/salvage -type f -exec cat {} +",
                  "rain 20\nby hand");
}

SCENARIO(a_command_that_starts_to_split_does_not_append_to_earlier_results)
{
    write_project("echo old > $2$MDAY");
    run_checked("derivefs build daily/2021-02-0{1,2}");
    write_script("split", WRITE_DAYS);
    mount_project();
    expect_output("cat mnt/daily/2021-02-0{1,2}", "rain 01\nrain 02");
}

SCENARIO(a_split_that_deletes_its_source_keeps_every_day)
{
    write_project(WRITE_DAYS "rm $1");
    run_checked("derivefs build daily/2021-02-01; rm -r daily; derivefs gc --max-size 1");
    mount_project();
    expect_output("cat mnt/daily/* | wc -l; cat mnt/daily/2021-02-28", "28\nrain 28");
    expect_runs("2021-02");
}

SCENARIO(each_day_has_its_own_sidecar)
{
    write_project("for day in {01..28}; do echo $day | tee $2$day.idx > $2$day; done");
    mount_project();
    expect_output("cat mnt/daily/2021-02-{01,07.idx}; ls mnt/daily | wc -l", "01\n07\n56");
    expect_runs("2021-02");
}

SCENARIO(a_crash_leaves_no_partial_day_and_loses_no_file)
{
    write_project(WRITE_DAYS);
    write_file("daily/2021-02-20", "by hand");
    expect_exit("DERIVEFS_CRASH_AT=command-ended:1 derivefs build", ANY_FAILURE, "");
    run_checked("derivefs build; grep -rqx 'by hand' .derivefs/salvage");
    expect_output("cat daily/2021-02-{03,20}; ls -A daily | wc -l", "rain 03\nrain 20\n28");
}

SCENARIO(a_helper_file_that_starts_to_split_runs_once_for_concurrent_readers)
{
    write_project(". ./helper");
    write_file("helper", "echo old > $2$MDAY");
    mount_with_options("-j 4");
    expect_output("cat mnt/daily/2021-02-01", "old");
    expect_runs("2021-02");
    write_file("helper", "sleep 0.3; " WRITE_DAYS);
    expect_output("derivefs build daily/2021-02-0{2,3,4}; cat mnt/daily/2021-02-0{1,2,3,4}",
                  "rain 01\nrain 02\nrain 03\nrain 04");
}
