/* No operation may destroy an only copy. */
#include "tests/mount/mount_fixture.h"

#define MOVE_RULE "moved/{name};drop/{name};mv DEPEND OBJECT;\n"
#define PARTIAL_MONTH_RULE                                                                         \
    "month/YEAR-MONTH;^days/YEAR-MONTH-MDAY;record_run month; cat DEPEND > OBJECT;\n"

static const char *const MOVE_COMMANDS[] = {"mv DEPEND OBJECT", "mv in/a out/a"};

SCENARIO_EACH(moved_source_is_kept_at_real_object_path, MOVE_COMMANDS)
{
    mount_command(MOVE_COMMANDS[row]);
    expect_output("cat mnt/out/a", "one");
    expect_absent("in/a");
    expect_output("cat out/a", "one");
    expect_state("out/a", "kept");
    remount_project();
    expect_output("cat mnt/out/a", "one");
}

SCENARIO(moved_source_is_salvaged_after_failure)
{
    mount_command("mv DEPEND OBJECT; false");
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    run_checked("grep -rx one .derivefs/salvage");
    expect_message("derivefs status", "salvage");
}

SCENARIO(moved_source_is_salvaged_after_crash)
{
    mount_command("mv DEPEND OBJECT; wait_barrier moved");
    const ShellProcess reader = start_until_barrier("cat mnt/out/a", "moved");
    crash_daemon();
    ck_assert_int_eq(wait_for_process(reader).status, 1);
    mount_project();
    run_checked("grep -rx one .derivefs/salvage");
}

SCENARIO(second_moved_source_preserves_first)
{
    mount_sample(MOVE_RULE);
    write_file("drop/a", "first delivery");
    expect_output("cat mnt/moved/a", "first delivery");
    write_file("drop/a", "second delivery");
    expect_output("cat mnt/moved/a moved/a", "second deliverysecond delivery");
    run_checked("derivefs gc --max-size 1; grep -rx 'first delivery' .derivefs");
}

SCENARIO(identical_source_is_moved_again)
{
    mount_sample(MOVE_RULE);
    for (int i = 0; i < 2; i++) {
        write_file("drop/a", "the same");
        expect_output("cat mnt/moved/a", "the same");
    }
    expect_output("cat moved/a", "the same");
}

SCENARIO(month_is_unchanged_when_days_are_purged)
{
    write_days("days/%F", "2023-04-01", "2023-04-30", "%d");
    mount_sample(PARTIAL_MONTH_RULE);
    expect_output("wc -l < mnt/month/2023-04", "30");
    expect_output("rm days/2023-04-0?; wc -l < mnt/month/2023-04", "30");
    remount_project();
    expect_output("wc -l < mnt/month/2023-04", "30");
    expect_output("rm -r days; ls mnt/month; wc -l < mnt/month/2023-04", "2023-04\n30");
    expect_state("month/2023-04", "kept");
    expect_runs("month");
}

SCENARIO(kept_object_is_usable_as_parent)
{
    mount_sample(COPY_RULE UPPER_RULE);
    expect_output("cat mnt/out/a; rm in/a", "one");
    expect_state("out/a", "kept");
    expect_output("ls mnt/up; cat mnt/up/a", "a\nONE");
}

SCENARIO(full_gc_evicts_only_rebuildable_results)
{
    write_days("days/%F", "2023-04-01", "2023-04-30", "%d");
    write_file("in/purged", "purged source");
    write_file("drop/a", "first delivery");
    write_file("failing", "moved then failed");
    write_file("crashing", "moved then crashed");
    mount_sample(COPY_RULE MOVE_RULE PARTIAL_MONTH_RULE
                 "failed;failing;mv DEPEND OBJECT; false;\n"
                 "crashed;crashing;mv DEPEND OBJECT; wait_barrier moved;\n"
                 "orphan;;record_run lone; echo no parents > OBJECT;\n"
                 "Option;keep;yes;\npinned;in/a;record_run pin; echo held > OBJECT;\n");
    start_process("cat mnt/crashed");
    wait_for_barrier("moved");
    crash_daemon();
    mount_project();
    run_checked("cat mnt/{out/a,out/purged,moved/a,month/2023-04,orphan,pinned}; ! cat mnt/failed");
    write_file("drop/a", "second delivery");
    run_checked("cat mnt/moved/a; rm in/purged days/2023-04-0? moved/a");
    take_recorded_runs();

    run_checked("derivefs gc --max-size 1");
    expect_output("cat mnt/out/purged", "purged source");
    expect_output("cat mnt/moved/a", "second delivery");
    expect_output("wc -l < mnt/month/2023-04; cat mnt/orphan mnt/pinned", "30\nno parents\nheld");
    run_checked("for t in 'first delivery' 'moved then '{failed,crashed};"
                "do grep -rx \"$t\" .derivefs; done");
    expect_runs("");
    expect_output("cat mnt/out/a", "one");
    expect_runs("copy-a");
}

SCENARIO(forgetting_only_copy_requires_force)
{
    mount_and_read_copy();
    expect_output("derivefs forget out/a > /dev/null; cat mnt/out/a; rm in/a", "one");
    expect_runs("copy-a");
    expect_exit("derivefs forget out/a", 1, "--force");
    expect_output("cat mnt/out/a", "one");
    run_checked("derivefs forget --force out/a");
    expect_absent("mnt/out/a");
}

static const char *const OVERWRITING_RULES[] = {
    "a/{n};in/{n};mv DEPEND OBJECT;", "Option;in-place;yes;\na/{n};in/{n};cat DEPEND > OBJECT;",
    "Option;after;delete;\na/{n};in/{n};cat DEPEND > OBJECT;"};

SCENARIO_EACH(user_file_is_salvaged_despite_duplicate_content, OVERWRITING_RULES)
{
    write_rules(format_string("%s\ncopy/{n};a/{n};cp DEPEND OBJECT;", OVERWRITING_RULES[row]));
    run_checked("mkdir a in; echo original > a/x; derivefs build copy/x");
    run_checked("echo new > in/x; derivefs build copy/x; derivefs gc --max-size 1");
    expect_output("cat a/x .derivefs/salvage/*/a/x", "new\noriginal");
}

SCENARIO(source_equal_to_earlier_version_is_moved)
{
    write_rules("out/{n};in/{n};mv DEPEND OBJECT;");
    expect_output(
        "mkdir in; for v in A B A A; do echo $v > in/x; derivefs build; done; ls in; cat out/x",
        "A");
}

SCENARIO(purged_month_ignores_max_age_and_rule_edit)
{
    write_days("in/%F", "2020-01-01", "2020-01-31", "%d");
    mount_rules("Option;retain;0;\nOption;max-age;1s;\nm/YEAR-MONTH;^in/YEAR-MONTH-MDAY;cat DEPEND "
                "| wc -l > OBJECT;\n"
                "Option;max-age;1s;\nexpiry;;echo > OBJECT;");
    expect_output("cat mnt/m/2020-01; rm in/2020-01-0*; derivefs build expiry", "31");
    wait_until("derivefs ls expiry | grep ^stale"); /* built later, with the same max-age */
    expect_output("cat mnt/m/2020-01", "31");
    expect_output("sed -i 's/wc -l/grep -c ./' dependencies.dat; cat mnt/m/2020-01", "31");
    expect_message("derivefs why m/2020-01", "the stored version cannot be made again");
}

SCENARIO(kept_result_survives_edit_of_rule_patterns)
{
    write_rules("r/{n};final/{n};cat DEPEND > OBJECT;\nr/{n};early/{n};cat DEPEND > OBJECT;");
    run_checked("mkdir early final; echo early > early/x; echo final > final/x; derivefs build; rm "
                "final/x");
    expect_output("sed -i s,final/,done/, dependencies.dat; derivefs export; cat r/x", "final");
    expect_exit("derivefs build --force r/x", 1, "cannot be made again");
}

SCENARIO(only_copy_is_reported_after_its_rule_is_removed)
{
    write_rules("a/{n};in/{n};cat DEPEND > OBJECT;");
    run_checked(
        "mkdir in; echo x > in/x; derivefs build; rm in/x; sed -i s,^a,z, dependencies.dat");
    expect_output("derivefs status --json | jq -r .only_copies[]", "a/x");
    expect_message("derivefs why a/x", "its only copy is");
}

SCENARIO(result_is_not_attributed_to_new_rule_at_same_index)
{
    write_rules("r/{n};in/{n};cat DEPEND > OBJECT;");
    run_checked("mkdir in; echo old > in/x; derivefs build; mv in raw; echo new > raw/x");
    write_rules("r/{n};fixed/{n};cat DEPEND > OBJECT;\nr/{n};raw/{n};cat DEPEND > OBJECT;");
    expect_output("derivefs export; cat r/x", "new");
}

SCENARIO(swapping_objects_takes_effect_with_retained_sources)
{
    write_rules(
        "a/YEAR,b/YEAR;^in/YEAR-MONTH;echo first | cat - DEPEND > OBJECT1; echo second > OBJECT2;");
    run_checked("mkdir in; touch in/2020-0{1,2}; derivefs build; rm in/2020-01");
    expect_output("sed -i 's|^a/YEAR,b|b/YEAR,a|' dependencies.dat; derivefs export; cat a/2020",
                  "second");
}

SCENARIO(rebuilding_object_preserves_sibling_with_more_inputs)
{
    write_rules("a/YEAR,b/YEAR;^in/YEAR-MONTH;cat DEPEND > OBJECT1; echo > OBJECT2;");
    run_checked("mkdir in; for n in 1 2; do echo $n > in/2020-0$n; done");
    run_checked("derivefs build; derivefs forget b/2020");
    expect_output("rm in/2020-01; derivefs build b/2020; derivefs export; cat a/2020", "1\n2");
}

SCENARIO(year_is_kept_when_forgotten_month_loses_a_day)
{
    write_rules("m/YEAR-MONTH;^in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"
                "y/YEAR;^m/YEAR-MONTH;tac DEPEND > OBJECT;");
    write_days("in/%F", "2020-01-01", "2020-01-02", "day %d");
    run_checked(
        "derivefs build; derivefs forget m/2020-01; rm in/2020-01-01; derivefs gc --max-size 1");
    expect_output("grep -rh 'day 01' .derivefs/blobs", "day 01");
}

SCENARIO(adopted_file_is_salvaged_after_its_blob_is_evicted)
{
    write_rules("Option;in-place;yes;\na/{n};in/{n};cat DEPEND > OBJECT;");
    run_checked("mkdir in a; echo new > in/x; echo by hand > a/x; derivefs adopt; derivefs gc "
                "--max-size 1");
    expect_output("derivefs build a/x; cat a/x .derivefs/salvage/*/a/x", "new\nby hand");
}

static const int OTHER_OBJECT_COUNTS[] = {1, 150};

SCENARIO_EACH(status_reports_superseded_only_copy, OTHER_OBJECT_COUNTS)
{
    write_rules("r/{n};final/{n};cat DEPEND > OBJECT;\nr/{n};early/{n};cat DEPEND > OBJECT;");
    run_checked(format_string(
        "mkdir early final; echo a > early/x; (cd final; seq %d | xargs touch); derivefs build",
        OTHER_OBJECT_COUNTS[row]));
    run_checked("rm early/x; echo b > final/x; derivefs build");
    expect_output("derivefs status --json | jq -r .only_copies[]", "r/x");
}
