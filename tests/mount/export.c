/* `derivefs export`: writes plain files, and never overwrites a file that it did not write. */
#include "tests/mount/mount_fixture.h"

static void export_copy(const char *rules)
{
    write_sample(rules);
    expect_output("derivefs export 2>&1; cat out/a", "one");
    take_recorded_runs();
}

SCENARIO(export_rewrites_only_changed_files)
{
    write_file("in/b", "other");
    export_copy(COPY_RULE UPPER_RULE);
    const char *original_stat = run_checked("stat -c '%i %y %z' out/b up/b");
    expect_output("printf two > in/a; derivefs export 2>&1; cat up/a", "TWO");
    expect_output("stat -c '%i %y %z' out/b up/b", original_stat);
    expect_runs("copy-a up-a");
    expect_output("derivefs ls | cut -f 1 | uniq; ls -A out; stat -c %h out/a", "fresh\na\nb\n1");
}

SCENARIO(export_has_same_mode_and_mtime_as_mount)
{
    mount_command("cat DEPEND > OBJECT && chmod 750 OBJECT");
    run_checked("derivefs export");
    expect_output("stat -c '%a %y' out/a", run_checked("stat -c '%a %y' mnt/out/a"));
    run_checked("sed -i s/750/640/ dependencies.dat; derivefs export");
    expect_output("stat -c %a out/a", "640");
}

static const struct {
    const char *command, *message;
} EXTERNAL_EDITS[] = {
    {"printf mine > out/a", "changed since it was exported"},
    {"cp -p out/a was; printf eno 1<> out/a; touch -r was out/a", "changed since it was exported"},
    {"rm out/a; printf mine > mine; ln -s ../mine out/a", "so it stays"},
    {"rm -r .derivefs; printf mine > out/a", "not written by derivefs"},
};

SCENARIO_EACH(externally_modified_export_is_not_overwritten, EXTERNAL_EDITS)
{
    export_copy(COPY_RULE UPPER_RULE);
    const char *content =
        run_checked(format_string("%s; rm up/a; cat out/a", EXTERNAL_EDITS[row].command));
    expect_exit("printf two > in/a; derivefs export", 1, EXTERNAL_EDITS[row].message);
    expect_output("cat out/a", content);
    expect_output("cat up/a", "TWO");
}

SCENARIO(export_is_replaced_after_project_move_and_forget)
{
    export_copy(COPY_RULE);
    run_checked("derivefs forget out/a; mkdir new; mv .derivefs dependencies.dat in out new");
    expect_output("cd new; printf two > in/a; derivefs export; cat out/a", "two");
}

SCENARIO(export_resumes_after_crash)
{
    export_copy(COPY_RULE);
    run_checked(
        "printf two > in/a; derivefs build; ! DERIVEFS_CRASH_AT=exported:1 derivefs export");
    expect_output("cat out/a; printf three > in/a; derivefs export; cat out/a", "twothree");
}

static const char *const BLOB_REMOVALS[] = {"derivefs gc --max-size 1",
                                            "rm -f .derivefs/blobs/*/*"};

SCENARIO_EACH(evicted_result_is_rebuilt_only_if_export_is_missing, BLOB_REMOVALS)
{
    write_file("in/b", "other");
    export_copy(COPY_RULE);
    run_checked(BLOB_REMOVALS[row]);
    expect_output("rm out/b; derivefs export; cat out/*", "oneother");
    expect_runs("copy-b");
}

SCENARIO(export_works_with_minimal_max_size)
{
    run_checked("mkdir in; for n in {1..300}; do echo $n > in/$n; done");
    write_rules("out/{name};in/{name};cat DEPEND > OBJECT;\n");
    run_checked("derivefs build --max-size 1; derivefs export --max-size 1; diff -r in out");
    expect_output("find .derivefs/blobs -type f", "");
}

SCENARIO(failure_runs_once_and_does_not_block_other_exports)
{
    write_rules("out/{name};in/{name};record_run {name} && grep -v bad DEPEND > OBJECT;\n");
    write_file("in/a", "good");
    write_file("in/b", "bad");
    expect_exit("derivefs export", 1, "out/b");
    expect_output("ls out", "a");
    expect_runs("a b");
}

SCENARIO(stand_ins_and_kept_results_are_exported)
{
    write_file("out/old", "archived");
    export_copy(COPY_RULE);
    expect_output("rm in/a; derivefs export --into plain; cat plain/out/*", "onearchived");
}

SCENARIO(export_that_became_only_copy_is_salvaged)
{
    write_days("days/%F", "2023-04-01", "2023-04-30", "%d");
    write_rules("month/YEAR-MONTH;^days/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n");
    run_checked("derivefs export; derivefs gc --max-size 1; rm days/2023-04-1?; derivefs export");
    expect_output("wc -l < month/2023-04; cat .derivefs/salvage/*/month/2023-04 | wc -l", "20\n30");
}

SCENARIO(exports_and_in_place_jobs_share_real_paths)
{
    export_copy(COPY_RULE "Option;in-place;yes;\n" UPPER_RULE);
    run_checked("printf two > in/a; derivefs build; printf three > in/a; derivefs build out");
    expect_output("derivefs export out; derivefs export; cat out/a up/a", "threeTHREE");
    expect_absent(".derivefs/salvage");
}

SCENARIO(export_into_mount_or_store_is_rejected)
{
    mount_and_read_copy();
    expect_exit("derivefs export --into mnt/plain", 1, "under the mount");
    expect_exit("derivefs export --into .derivefs/work", 1, "in the store");
}

SCENARIO(pending_export_completes_after_unmount)
{
    mount_command("[ ! -e slow ] || wait_barrier slow; cat DEPEND > OBJECT");
    run_checked("derivefs build; derivefs gc --max-size 1; touch slow");
    const ShellProcess export = start_until_barrier("derivefs export", "slow");
    run_checked("rm slow");
    unmount_project();
    expect_process_output(export, "");
    expect_output("cat out/a", "one");
}
