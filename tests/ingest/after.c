/* The actions of the `after` option, and their preconditions. */
#include "tests/ingest/watch_fixture.h"

#define DELETE_OPTION "Option;after;delete;\n"
#define COPY_RULE "out/{name};in/{name}.dat;record_run {name} && cat DEPEND > OBJECT;\n"

static const struct {
    const char *after, *remaining_files;
} AFTER_ACTIONS[] = {
    {"delete", "in/other"},
    {"move:old/inputs", "in/other old/inputs/a.dat"},
    {"rename:.done", "in/a.dat.done in/other"},
};

SCENARIO_EACH(build_applies_after_action_before_exit, AFTER_ACTIONS)
{
    write_rules(format_string("Option;claim;hide;\nOption;after;%s;\n" COPY_RULE,
                              AFTER_ACTIONS[row].after));
    upload_file("in/a.dat", "one");
    upload_file("in/other", "");
    run_checked("mkdir old; derivefs build");
    expect_output("find in old -type f | sort | xargs", AFTER_ACTIONS[row].remaining_files);
    expect_output("cat out/a; derivefs ls", "one\nkept\tout/a");
    run_checked("rm out/a; derivefs gc --max-size 1; derivefs export");
    expect_output("cat out/a", "one");
    expect_runs("a");
}

SCENARIO(result_under_mount_is_kept_in_store)
{
    write_rules(DELETE_OPTION "mnt/{name};in/{name}.dat;cat DEPEND > OBJECT;");
    upload_file("in/a.dat", "one");
    mount_with_options("--root mnt");
    wait_for_entries("in", "");
    expect_output("cat mnt/a", "one");
    unmount_project();
    expect_entries("mnt", "");
}

SCENARIO(every_version_with_deleted_source_is_kept)
{
    write_rules(DELETE_OPTION COPY_RULE);
    run_checked(
        "mkdir in; for word in first second; do echo $word > in/a.dat; derivefs build; done");
    run_checked("derivefs gc --max-size 1; grep -rlx first .derivefs");
    expect_output("cat out/a", "second");
}

SCENARIO(after_waits_for_unbuilt_child)
{
    upload_file("in/a.dat", "one");
    mount_rules("Option;claim;hide;\n" DELETE_OPTION COPY_RULE
                "size/{name};in/{name}.dat;wc -c < DEPEND > OBJECT;");
    wait_for_jobs("done", 1);
    wait_for_entries("in", "a.dat");
    expect_output("cat mnt/size/a", "4");
    wait_for_entries("in", "");
    expect_output("derivefs ls", "kept\tout/a\nkept\tsize/a");
}

SCENARIO(after_waits_for_child_not_yet_offered)
{
    upload_file("in/a.dat", "one");
    write_rules(DELETE_OPTION COPY_RULE
                "both/{name};other/{name},in/{name}.dat;cat DEPEND > OBJECT;");
    run_checked("derivefs build");
    expect_entries("in", "a.dat");
    upload_file("other/a", "two");
    run_checked("derivefs build");
    expect_output("ls in other", "in:\n\nother:\na");
}

SCENARIO(after_waits_for_failed_child)
{
    write_rules(DELETE_OPTION COPY_RULE "checked/{name};in/{name}.dat;grep good DEPEND > OBJECT;");
    upload_file("in/a.dat", "bad");
    expect_exit("derivefs build", 1, "checked/a");
    expect_entries("in", "a.dat");
}

static const char *const PARENT_PREFIXES[] = {"", "^"};

SCENARIO_EACH(days_are_retained_until_dekad_is_complete, PARENT_PREFIXES)
{
    write_days("in/%F", "2024-01-01", "2024-01-09", "%d");
    write_rules(format_string(DELETE_OPTION
                              "days/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"
                              "dekads/YEAR-MONTH-DEKAD;%sin/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;",
                              PARENT_PREFIXES[row]));
    run_checked("derivefs build");
    expect_output("ls in | wc -l", "9");
    write_days("in/%F", "2024-01-10", "2024-01-11", "%d");
    run_checked("derivefs build");
    expect_entries("in", "2024-01-11");
    expect_output("derivefs export dekads/2024-01-1; wc -l < dekads/2024-01-1", "10");
}

SCENARIO(rolling_window_deletes_each_day_after_last_use)
{
    write_file("problem_files.dat", "sums/2024-01-01;\nsums/2024-01-02;\n");
    write_days("in/%F", "2024-01-01", "2024-01-05", "%d");
    write_rules(DELETE_OPTION "sums/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY[*MINUS2DAY..0*];"
                              "cat DEPEND > OBJECT;\n");
    run_checked("derivefs build");
    expect_entries("in", "2024-01-04 2024-01-05");
    write_days("in/%F", "2024-01-06", "2024-01-06", "%d");
    run_checked("derivefs build");
    expect_entries("in", "2024-01-05 2024-01-06");
    expect_output("xargs < sums/2024-01-06", "04 05 06");
}

SCENARIO(wildcard_sources_are_deleted_together)
{
    run_checked("mkdir in; for n in {1..50}; do echo $n > in/$n; done");
    watch_rules(HIDE_AND_DELETE "batch;in/*;record_run all && cat DEPEND > OBJECT;");
    wait_for_entries("in", "");
    wait_for_empty_queue();
    expect_output("wc -l < batch", "50");
    expect_runs("all");
}

SCENARIO(shared_parents_are_neither_claimed_nor_deleted)
{
    write_rules(HIDE_AND_DELETE "out/{name};in/{name}.dat,header;"
                                "test -e header && ./join.sh DEPEND > OBJECT;\n" DELETE_OPTION
                                "all;set/*,footer;cat DEPEND > OBJECT;");
    write_script("join.sh", "cat \"$@\"");
    run_checked("mkdir in set; touch in/a.dat set/a header footer; derivefs build");
    expect_output("find header footer join.sh in set -type f | xargs", "header footer join.sh");
}

SCENARIO(source_of_parameterized_rule_is_retained)
{
    write_rules(DELETE_OPTION COPY_RULE
                "top-{n:[0-9]+}/{name};in/{name}.dat;head -n {n} DEPEND > OBJECT;");
    upload_file("in/a.dat", "one");
    expect_message("derivefs build", "in/a.dat stays");
    expect_entries("in", "a.dat");
}

SCENARIO(latest_source_is_retained_while_earlier_version_exists)
{
    write_rules(DELETE_OPTION "out/{name};in/{name}.v*[*LATEST*];cat DEPEND > OBJECT;");
    run_checked("mkdir in; for file in a.v1 a.v2 b.v1; do echo $file > in/$file; done");
    run_checked("derivefs build; derivefs build; derivefs export");
    expect_entries("in", "a.v1 a.v2");
    expect_output("cat out/*", "a.v2\nb.v1");
}

SCENARIO(source_replaced_during_job_is_not_deleted_unprocessed)
{
    upload_file("in/a.dat", "one");
    watch_rules(DELETE_OPTION "out/{name};in/{name}.dat;cat DEPEND > OBJECT && wait_barrier work;");
    wait_for_barrier("work");
    upload_file("in/a.dat", "two");
    release_barrier("work");
    wait_for_entries("in", "");
    expect_output("cat out/a", "two");
}

SCENARIO(last_of_racing_uploads_is_never_lost)
{
    watch_rules("Option;after;move:done;\nout/a;in/a;cp DEPEND OBJECT;");
    for (int i = 0; i < 200; i++) {
        upload_file("in/a", format_string("%d", i));
        g_usleep((gulong)(i % 20) * 1000);
    }
    wait_for_entries("in", "");
    expect_output("cat out/a", "199");
    stop_watch();
    /* Every moved source must have a stored result. */
    run_checked("for file in done/*; do grep -rqxF -f $file .derivefs/blobs; done");
}

SCENARIO(source_is_retained_if_result_cannot_be_written)
{
    write_rules(HIDE_AND_DELETE COPY_RULE);
    upload_file("in/a.dat", "one");
    run_checked("mkdir -m 555 out");
    expect_message("derivefs build", "in/a.dat stays: out/a is not safe");
    expect_entries("in", "a.dat");
    run_checked("chmod 755 out; derivefs build");
    expect_entries("in", "");
    expect_runs("a");
}

SCENARIO(source_is_restored_if_move_fails)
{
    upload_file("in/a.dat", "one");
    run_checked("mkdir -m 555 done");
    watch_rules(HIDE_AND_MOVE COPY_RULE);
    wait_until("derivefs status | grep 'in/a.dat stays: cannot move it to done/a.dat'");
    wait_for_entries("in", "a.dat");
    stop_watch();
    expect_output("grep -c stays $SANDBOX/log/daemon", "1");
    expect_runs("a");
}

SCENARIO(rename_to_name_matching_pattern_is_rejected)
{
    write_rules("Option;after;rename:.done;\nout/{name};in/{name};cat DEPEND > OBJECT;");
    upload_file("in/a", "one");
    expect_message("derivefs build", "as in/a.done it would be processed again");
    expect_entries("in", "a");
}

SCENARIO(source_is_moved_across_filesystems)
{
    enter_user_namespace();
    run_checked("mkdir done out; mount -t tmpfs done done; mount -t tmpfs out out; echo older > "
                "done/a.dat");
    write_rules("Option;after;move:done;\n" COPY_RULE);
    upload_file("in/a.dat", "one");
    run_checked("touch -d 2020-01-02 in/a.dat; derivefs build");
    expect_entries("in", "");
    expect_entries("done", "a.dat a.dat.1");
    expect_output("cat done/* out/a; date -r done/a.dat.1 +%F", "older\none\none\n2020-01-02");
}
