/* A command reruns if and only if the content of its inputs has changed. */
#include "tests/mount/mount_fixture.h"

#define SUM_COMMAND "awk '{ n += $1 } END { print n }' DEPEND > OBJECT;\n"

static void mount_two_built_months(void)
{
    write_days("in/%F", "2024-01-01", "2024-02-29", "1");
    mount_rules(
        "day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;"
        "record_run day-MONTH-MDAY; cut -d ' ' -f 1 DEPEND > OBJECT;\n"
        "dekad/YEAR-MONTH-DEKAD;day/YEAR-MONTH-MDAY;record_run dekad-MONTH-DEKAD;" SUM_COMMAND
        "month/YEAR-MONTH;dekad/YEAR-MONTH-DEKAD;record_run month-MONTH;" SUM_COMMAND);
    expect_output("cat mnt/month/* | xargs", "31 29");
    expect_output("sort -u $SANDBOX/log/runs | wc -l; wc -l < $SANDBOX/log/runs", "68\n68");
    take_recorded_runs();
}

SCENARIO(changed_day_rebuilds_only_its_descendants)
{
    mount_two_built_months();
    write_file("in/2024-02-15", "101\n");
    expect_state("month/2024-02", "stale");
    expect_state("month/2024-01", "fresh");
    expect_output("cat mnt/month/* | xargs", "31 129");
    run_checked("cat mnt/*/*");
    expect_runs("day-02-15 dekad-02-2 month-02");
}

static const char *const CONTENT_PRESERVING_EDITS[] = {
    "touch in/*",
    "chmod 600 in/*",
    "cp -r in copy; rm -r in; mv copy in",
    "echo '# A new comment.' >> dependencies.dat",
};

SCENARIO_EACH(unchanged_content_reruns_nothing, CONTENT_PRESERVING_EDITS)
{
    mount_two_built_months();
    run_checked(CONTENT_PRESERVING_EDITS[row]);
    expect_output("cat mnt/month/* | xargs", "31 29");
    run_checked("cat mnt/*/*");
    expect_runs("");
}

SCENARIO(remount_reruns_nothing)
{
    mount_two_built_months();
    unmount_project();
    run_checked("derivefs build");
    mount_project();
    run_checked("cat mnt/*/*");
    expect_runs("");
}

SCENARIO(change_while_unmounted_is_detected)
{
    mount_two_built_months();
    unmount_project();
    write_file("in/2024-01-31", "2\n");
    mount_project();
    expect_output("cat mnt/month/* | xargs", "32 29");
    expect_runs("day-01-31 dekad-01-3 month-01");
}

SCENARIO(moving_the_project_reruns_nothing)
{
    mount_two_built_months();
    unmount_project();
    run_checked("mkdir moved; mv dependencies.dat in .derivefs moved; cd moved; derivefs build");
    expect_runs("");
}

SCENARIO(unchanged_output_stops_rebuild)
{
    mount_two_built_months();
    write_file("in/2024-02-15", "1 checked\n");
    expect_output("cat mnt/month/2024-02", "29");
    expect_runs("day-02-15");
}

SCENARIO(reverted_source_reuses_earlier_result)
{
    mount_two_built_months();
    write_file("in/2024-02-15", "2\n");
    expect_output("cat mnt/month/2024-02", "30");
    take_recorded_runs();
    write_file("in/2024-02-15", "1\n");
    expect_output("cat mnt/month/2024-02", "29");
    expect_runs("");
}

SCENARIO(edited_script_is_a_changed_parent)
{
    write_script("convert", "tr a-z A-Z");
    write_file("frame.sed", "s/.*/(&)/");
    mount_command("./convert < DEPEND | sed -f frame.sed > OBJECT");
    expect_output("cat mnt/out/a", "(ONE)");
    write_script("convert", "tr o 0");
    expect_output("cat mnt/out/a", "(0ne)");
    write_file("frame.sed", "s/.*/[&]/");
    expect_output("cat mnt/out/a", "[0ne]");
}

SCENARIO(wildcard_parent_tracks_added_and_removed_files)
{
    mount_sample("all;in/*;cat DEPEND > OBJECT;\n");
    expect_output("cat mnt/all", "one");
    write_file("in/b", "two");
    write_file("in/.hidden", "no");
    expect_output("cat mnt/all", "onetwo");
    expect_output("rm in/a; cat mnt/all", "two");
}

SCENARIO(real_file_is_stand_in_for_unbuildable_object)
{
    write_file("out/old", "from another tool");
    write_file("out/a", "outdated");
    mount_sample(COPY_RULE "twice/{name};out/{name};cat DEPEND DEPEND > OBJECT;\n");
    expect_output("cat mnt/out/old", "from another tool");
    expect_output("cat mnt/twice/old", "from another toolfrom another tool");
    expect_output("cat mnt/out/a", "one");
}

SCENARIO(max_age_makes_result_stale)
{
    mount_sample("Option;max-age;2s;\nnow;;date +%s%N > OBJECT;\n");
    const char *first = run_checked("cat mnt/now");
    expect_output("cat mnt/now", first);
    wait_until(format_string("test $(cat mnt/now) -gt %s", first));
}

static const struct {
    const char *rules, *edit;
} NARROWING_EDITS[] = {
    {"Define;y;2020,2021;\nday/%y%/MONTH;in/%y%-MONTH;cat DEPEND > OBJECT;\n"
     "all/MONTH;day/%y%/MONTH;cat DEPEND > OBJECT;",
     "sed -i s/2020,// dependencies.dat"},
    {"day/YEAR-MONTH;in/YEAR-MONTH;cat DEPEND > OBJECT;\n"
     "all/MONTH;day/YEAR-MONTH;cat DEPEND > OBJECT;",
     "sed -i '1s/;/[* YEAR=2021 *];/' dependencies.dat"},
    {"Define;startYear;2020;\nDefine;endYear;2021;\nday/YEAR-MONTH;;echo YEAR > OBJECT;\n"
     "all/MONTH;day/YEAR-MONTH;cat DEPEND > OBJECT;",
     "sed -i s/2020/2021/ dependencies.dat"},
    {"day/YEAR-MONTH;in/YEAR-MONTH;cat DEPEND > OBJECT;\n"
     "all/MONTH;day/YEAR-MONTH;cat DEPEND > OBJECT;",
     "sed -i '1s/;cat/[* YEAR=2021 *];cat/' dependencies.dat"},
    {"all/MONTH;in/YEAR-MONTH[* YEAR=2020-2021, MIN=1 *];cat DEPEND > OBJECT;",
     "rm in/2020-01; sed -i s/2020-// dependencies.dat"},
};

SCENARIO_EACH(parent_excluded_by_rule_edit_is_not_purged, NARROWING_EDITS)
{
    run_checked("mkdir in; echo 2020 > in/2020-01; echo 2021 > in/2021-01");
    mount_rules(NARROWING_EDITS[row].rules);
    expect_output("cat mnt/all/01", "2020\n2021");
    run_checked(NARROWING_EDITS[row].edit);
    expect_output("cat mnt/all/01", "2021");
}

static const char *const SCRIPT_CALLS[] = {"V=\"$(./s.sh)\"; echo $V > OBJECT",
                                           "$PWD/s.sh > OBJECT",
                                           "\"${PWD}\"/s.sh > OBJECT",
                                           "sh -c './s.sh' > OBJECT",
                                           "S=./s.sh; $S > OBJECT",
                                           "echo \"# $(./s.sh)\" | cut -c 3- > OBJECT"};

SCENARIO_EACH(script_is_detected_under_any_quoting, SCRIPT_CALLS)
{
    run_checked("echo echo old > s.sh; chmod +x s.sh");
    mount_rules(format_string("out;;%s;", SCRIPT_CALLS[row]));
    expect_output("cat mnt/out; echo echo new > s.sh; cat mnt/out", "old\nnew");
}

SCENARIO(increased_timeout_retries_failed_command)
{
    mount_rules("Option;timeout;1s;\nout;;if mkdir tried; then sleep 30; fi; echo made > OBJECT;");
    expect_exit("cat mnt/out", 1, "Input/output error");
    expect_output("sed -i s/1s/1m/ dependencies.dat; cat mnt/out", "made");
}
