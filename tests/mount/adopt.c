/* `derivefs adopt`: outputs of other tools, and results whose command had a cosmetic edit. */
#include "tests/mount/mount_fixture.h"

#define ARCHIVE_RULES                                                                              \
    "month/YEAR-MONTH;day/YEAR-MONTH-MDAY;record_run MONTH && cat DEPEND > OBJECT;\n"              \
    "day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;record_run MONTH-MDAY && sort DEPEND > OBJECT;\n"      \
    "top.txt;month/*;record_run total && cat DEPEND | wc -l > OBJECT;\n"
#define SCRIPT_RULES                                                                               \
    "out/{name};in/{name};./work.sh DEPEND OBJECT;\n"                                              \
    "up/{name};out/{name};record_run up-{name} && tr a-z A-Z < DEPEND > OBJECT;\n"
#define EDIT_COMMENT "echo '# comment' >> work.sh"

static void build_with_make(void)
{
    write_days("in/%F", "2023-02-01", "2023-03-31", "%m%d");
    write_file("Makefile", "DAYS = $(patsubst in/%,day/%,$(wildcard in/*))\n"
                           "top.txt: month/2023-02 month/2023-03\n\tcat $^ | wc -l > $@\n"
                           "month/2023-02: $(sort $(filter day/2023-02%,$(DAYS)))\n\tcat $^ > $@\n"
                           "month/2023-03: $(sort $(filter day/2023-03%,$(DAYS)))\n\tcat $^ > $@\n"
                           "day/%: in/%\n\tsort $< > $@\n");
    run_checked("mkdir day month; make");
    write_rules(ARCHIVE_RULES);
}

static void build_with_script(void)
{
    write_script("work.sh", "record_run work; cat \"$1\" > \"$2\"");
    write_file("in/a", "one");
    write_file("in/b", "two");
    write_rules(SCRIPT_RULES);
    run_checked("derivefs build");
    take_recorded_runs();
}

SCENARIO_EACH(make_outputs_are_adopted_without_running_commands, IS_MOUNTED)
{
    build_with_make();
    if (IS_MOUNTED[row])
        mount_project();
    expect_output("derivefs adopt", "adopted 62 real files and 0 stored results");
    expect_output("derivefs adopt", "adopted 0 real files and 0 stored results");
    expect_output("rm -r day month top.txt; derivefs ls | cut -f 1 | uniq -c | xargs", "62 fresh");
    expect_output("derivefs export --into plain; cat plain/top.txt; head -n 1 plain/month/*03",
                  "59\n0301");
    expect_runs("");
    run_checked("echo late >> in/2023-03-05; derivefs build");
    expect_runs("03 03-05 total");
}

SCENARIO(outdated_make_outputs_are_not_adopted)
{
    build_with_make();
    run_checked(
        "echo corrected > in/2023-02-07; touch -d '1 second' in/2023-02-07; rm day/2023-03-09");
    const char *output = run_checked("derivefs adopt");
    ck_assert_ptr_nonnull(
        strstr(output, "day/2023-02-07: not adopted: it is older than in/2023-02-07"));
    ck_assert_ptr_nonnull(strstr(output, "adopted 57 real files"));
    expect_output("ls .derivefs/blobs/*/* | wc -l", "57");
    expect_exit("derivefs adopt month/2023-02", 1, "its parent day/2023-02-07 is not up to date");
    run_checked("derivefs build");
    expect_runs("02 02-07 03 03-09 total");
}

SCENARIO(file_older_than_derived_parent_is_not_adopted)
{
    build_with_make();
    run_checked("touch -d '1 second' day/2023-02-07; derivefs adopt; derivefs build");
    expect_runs("02 total");
}

SCENARIO(named_object_is_adopted_with_only_its_ancestors)
{
    build_with_make();
    expect_output("derivefs adopt month/2023-02", "adopted 29 real files and 0 stored results");
    expect_output("derivefs ls month", "fresh\tmonth/2023-02\nunbuilt\tmonth/2023-03");
}

SCENARIO(already_built_parents_do_not_prevent_adoption)
{
    build_with_make();
    run_checked("derivefs build day");
    expect_output("derivefs adopt", "adopted 3 real files and 0 stored results");
}

SCENARIO(export_updates_adopted_files)
{
    build_with_make();
    run_checked("derivefs adopt; derivefs gc --max-size 1; derivefs export");
    expect_runs("");
    expect_output("echo late >> in/2023-03-05; derivefs export; cat top.txt", "60");
    expect_absent(".derivefs/salvage");
}

SCENARIO(files_without_sources_are_adopted_as_only_copies)
{
    write_rules(COPY_RULE "month/YEAR-MONTH;^days/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    write_file("days/2023-04-30", "last day");
    write_file("month/2023-04", "all days");
    write_file("out/old", "archived");
    run_checked("derivefs adopt; rm -r out month; derivefs gc --max-size 1");
    mount_project();
    expect_output("cat mnt/out/old mnt/month/2023-04", "archivedall days");
    expect_state("out/old", "kept");
}

SCENARIO(file_open_for_writing_is_not_adopted)
{
    write_sample(COPY_RULE);
    expect_exit("mkdir out; exec 3> out/a; printf o >&3; derivefs adopt", 1, "being written");
    expect_state("out/a", "unbuilt");
}

SCENARIO(export_is_not_adopted_after_backdated_source_change)
{
    write_sample(COPY_RULE);
    run_checked("derivefs export; printf two > in/a; touch -d 2001-01-01 in/a; derivefs adopt");
    expect_state("out/a", "stale");
}

SCENARIO(drake_outputs_are_adopted)
{
    write_drakefile("raw <- [-timecheck]\n  record_run fetch; echo b > $OUTPUT\n"
                    "sorted <- raw, tables\n  record_run order; sort $INPUT > $OUTPUT\n");
    run_checked("mkdir tables; echo 1 > tables/1; echo b > raw; sort raw > sorted");
    run_checked("derivefs adopt; derivefs build");
    expect_runs("");
    run_checked("derivefs forget sorted; touch -d '1 second' tables/1");
    expect_exit("derivefs adopt sorted", 1, "older than tables");
}

static const char *const COSMETIC_EDITS[] = {
    EDIT_COMMENT,
    EDIT_COMMENT "; derivefs gc --max-size 1",
    "sed -i 's/work.sh DEPEND OBJECT/& \\&\\& true/' dependencies.dat",
    "mv work.sh job.sh; sed -i s/work.sh/job.sh/ dependencies.dat",
};

SCENARIO_EACH(adopting_cosmetic_edit_rebuilds_nothing, COSMETIC_EDITS)
{
    build_with_script();
    run_checked(COSMETIC_EDITS[row]);
    expect_state("up/a", "stale");
    expect_output("derivefs adopt", "adopted 0 real files and 2 stored results");
    run_checked("derivefs build");
    expect_runs("");
    mount_project();
    expect_output("cat mnt/up/*", "ONETWO");
}

SCENARIO(adopting_script_edit_excludes_changed_sources)
{
    build_with_script();
    mount_project();
    run_checked(EDIT_COMMENT "; printf three > in/b; derivefs adopt");
    expect_exit("derivefs adopt out/b", 1, "not adopted");
    expect_output("cat mnt/up/*", "ONETHREE");
    expect_runs("up-b work");
}

SCENARIO(script_edit_is_adopted_only_for_named_objects)
{
    build_with_script();
    run_checked(EDIT_COMMENT "; derivefs adopt up; derivefs adopt out/a");
    expect_output("derivefs ls out", "fresh\tout/a\nstale\tout/b");
}

SCENARIO(script_edit_is_adopted_after_sources_are_purged)
{
    write_days("days/%F", "2023-04-01", "2023-05-31", "%d");
    write_rules("month/YEAR-MONTH;^days/YEAR-MONTH-MDAY;./work.sh DEPEND > OBJECT;\n");
    write_script("work.sh", "cat \"$@\"");
    run_checked("derivefs build; rm days/2023-04-* days/2023-05-0?; " EDIT_COMMENT);
    expect_message("derivefs why month/2023-04", "work.sh has changed");
    expect_output("derivefs adopt", "adopted 0 real files and 2 stored results");
    run_checked("! derivefs why month/2023-04 | grep 'has changed'");
    run_checked("derivefs gc --max-size 1");
    expect_output("derivefs export; cat month/* | wc -l", "61");
}
