/* Recovery of a hot folder after SIGKILL at each crash point. */
#include "tests/ingest/watch_fixture.h"

#define COPY_RULE "out/{job}.pdf;in/T{job}.DTA;record_run {job} && cat DEPEND > OBJECT;\n"

static const struct {
    const char *rules, *done_entries;
} CONFIGURATIONS[] = {
    {HIDE_AND_DELETE COPY_RULE, ""},
    {"Option;after;move:done;\n" COPY_RULE, "T1.DTA"},
};

static int build_with_crash_at(const char *crash_point)
{
    run_checked("rm -rf in out done .derivefs; mkdir done");
    upload_file("in/T1.DTA", "one");
    take_recorded_runs();
    return run_shell(format_string("DERIVEFS_CRASH_AT=%s derivefs build", crash_point)).status;
}

static void expect_recovery(const char *done_entries)
{
    start_watch("");
    wait_for_entries("in", "");
    expect_output("cat out/1.pdf; derivefs ls", "one\nkept\tout/1.pdf");
    stop_watch();
    expect_entries("done", done_entries);
    expect_entries(".derivefs/claims", "");
}

SCENARIO_EACH(every_crash_point_recovers_without_loss_or_leftovers, CONFIGURATIONS)
{
    write_rules(CONFIGURATIONS[row].rules);
    int check_crash_point = 1;
    for (; build_with_crash_at(format_string("%d", check_crash_point)) == SIGKILL_STATUS;
         check_crash_point++) {
        run_checked("grep -rqx one in out");
        expect_recovery(CONFIGURATIONS[row].done_entries);
    }
    ck_assert_int_gt(check_crash_point, 10);
}

static const char *const POINTS_AFTER_SYNC[] = {"after-synced:1", "after-disposed:1",
                                                "claimed-path-left:1"};

SCENARIO_EACH(job_with_durable_result_is_not_rerun, POINTS_AFTER_SYNC)
{
    write_rules(CONFIGURATIONS[0].rules);
    ck_assert_int_eq(build_with_crash_at(POINTS_AFTER_SYNC[row]), SIGKILL_STATUS);
    expect_recovery("");
    expect_runs("1");
}

SCENARIO(source_exists_until_sync_completes)
{
    write_rules(CONFIGURATIONS[0].rules);
    ck_assert_int_eq(build_with_crash_at("after-synced:1"), SIGKILL_STATUS);
    expect_output("cat in/.T1.DTA out/1.pdf", "one\none");
}

SCENARIO(read_of_moved_source_returns_only_after_sync)
{
    write_rules("out/a;in/a;mv DEPEND OBJECT;");
    upload_file("in/a", "one");
    mount_with_command("DERIVEFS_CRASH_AT=synced:1 exec derivefs mount -f dependencies.dat mnt");
    expect_exit("cat mnt/out/a", 1, "mnt/out/a");
    crash_daemon();
    mount_project();
    expect_output("cat mnt/out/a", "one");
}

static void crash_with_queued_jobs(void)
{
    write_rules(HIDE_AND_DELETE HOT_RULE);
    run_checked("mkdir in; for n in 1 2 3; do echo $n > in/T$n.DTA; done");
    start_watch("-j 1");
    wait_for_barrier("work");
    wait_for_entries("in", ".T1.DTA .T2.DTA .T3.DTA");
    crash_watch();
}

SCENARIO(claims_are_resumed_without_index)
{
    crash_with_queued_jobs();
    run_checked("rm .derivefs/index*");
    start_watch("-j 1");
    wait_for_jobs("waiting", 2);
    expect_entries("in", ".T1.DTA .T2.DTA .T3.DTA");
    release_barrier("work");
    wait_for_entries("in", "");
    expect_output("cat out/* | xargs", "1 2 3");
}

static const struct {
    const char *options, *crash_point;
} BATCH_CRASHES[] = {
    {HIDE_AND_MOVE, "after-disposed:2"},
    {"Option;after;move:done;\n", "claimed-path-entered:2"},
    {"Option;after;move:done;\n", "after-disposed:2"},
};

SCENARIO_EACH(batch_is_not_rebuilt_from_partly_removed_sources, BATCH_CRASHES)
{
    write_rules(format_string("%sbatch;in/*;record_run all && cat DEPEND > OBJECT;",
                              BATCH_CRASHES[row].options));
    run_checked("mkdir in; for n in {1..5}; do echo $n > in/$n; done");
    expect_exit(
        format_string("DERIVEFS_CRASH_AT=%s derivefs build", BATCH_CRASHES[row].crash_point),
        SIGKILL_STATUS, "");
    run_checked("derivefs build");
    expect_output("xargs < batch; cat done/* | xargs; ls -A in", "1 2 3 4 5\n1 2 3 4 5");
    expect_runs("all");
}

SCENARIO(cross_filesystem_copy_completes_before_source_removal)
{
    enter_user_namespace();
    run_checked("mkdir done; mount -t tmpfs done done");
    write_rules(CONFIGURATIONS[1].rules);
    upload_file("in/T1.DTA", "one");
    expect_exit("DERIVEFS_CRASH_AT=moved-across:1 derivefs build", SIGKILL_STATUS, "");
    expect_output("cat done/T1.DTA in/.derivefs-spent-*", "one\none");
    expect_recovery("T1.DTA T1.DTA.1");
}

SCENARIO(any_subcommand_releases_claims_after_crash)
{
    crash_with_queued_jobs();
    expect_output("derivefs ls | wc -l", "3");
    expect_entries("in", "T1.DTA T2.DTA T3.DTA");
}

SCENARIO(claims_survive_startup_with_missing_directory)
{
    crash_with_queued_jobs();
    run_checked("mv in away; derivefs ls; mv away in; derivefs ls");
    expect_entries("in", "T1.DTA T2.DTA T3.DTA");
}
