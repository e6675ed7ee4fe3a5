/* Eager rules and limits, through `watch`, `build` and a mount. */
#include "tests/ingest/watch_fixture.h"

#define EAGER_OPTION "Option;eager;yes;\n"
#define COPY_RULE "out/{name};in/{name};record_run {name} && cat DEPEND > OBJECT;\n"

static void wait_for_fresh(const char *path)
{
    wait_until(format_string("derivefs ls %s | grep ^fresh", path));
}

SCENARIO(new_sources_are_built_live_and_at_startup)
{
    watch_rules(EAGER_OPTION COPY_RULE
                "lazy/{name};in/{name};record_run lazy && cat DEPEND > OBJECT;");
    upload_file("in/a", "one");
    wait_for_fresh("out/a");
    expect_output("derivefs jobs | cut -f 1-3", "done\tout/a\teager");
    upload_file("in/a", "two");
    wait_for_fresh("out/a");
    run_checked("touch in/a");
    wait_for_fresh("out/a");
    stop_watch();
    expect_runs("a a");

    upload_file("in/b", "new");
    mount_project();
    wait_for_fresh("out/b");
    expect_output("cat mnt/out/*", "two\nnew");
    expect_runs("b");
}

SCENARIO(eager_object_builds_ancestors_once_all_sources_exist)
{
    write_days("in/%F", "2024-01-01", "2024-01-09", "%d");
    watch_rules(
        "days/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n" EAGER_OPTION
        "dekads/YEAR-MONTH-DEKAD;days/YEAR-MONTH-MDAY;record_run sum && cat DEPEND > OBJECT;");
    expect_output("derivefs jobs", "");
    upload_file("in/2024-01-10", "10");
    wait_for_jobs("done", 11);
    expect_runs("sum");
}

SCENARIO(enabling_eager_takes_effect_immediately)
{
    upload_file("in/a", "one");
    watch_rules(COPY_RULE);
    write_rules(EAGER_OPTION COPY_RULE);
    wait_until("grep a $SANDBOX/log/runs");
}

SCENARIO(idle_daemon_reloads_every_rule_edit)
{
    watch_rules(COPY_RULE);
    for (int edit = 0; edit < 20; edit++) {
        write_rules(format_string(EAGER_OPTION "out;;record_run edit-%d && touch OBJECT;", edit));
        wait_until(format_string("grep -x edit-%d $SANDBOX/log/runs", edit));
    }
}

SCENARIO(query_commands_run_nothing_and_move_nothing)
{
    write_rules(HIDE_AND_DELETE COPY_RULE);
    upload_file("in/a", "one");
    run_checked("derivefs ls; derivefs status; derivefs jobs; derivefs build -n; derivefs check");
    expect_runs("");
    expect_entries("in", "a");
}

SCENARIO(failure_is_logged_once_and_blocks_no_other_job)
{
    watch_rules(EAGER_OPTION
                "out/{name};in/{name};record_run {name} && grep -v bad DEPEND > OBJECT;");
    upload_file("in/a", "bad");
    wait_for_jobs("failed", 1);
    upload_file("in/b", "good");
    wait_for_fresh("out/b");
    stop_watch();
    expect_runs("a b");
    expect_output("grep -c out/a $SANDBOX/log/daemon", "1");
}

SCENARIO(unreadable_source_is_logged_and_built_once_readable)
{
    upload_file("in/a", "one");
    run_checked("chmod 0 in/a");
    watch_rules(EAGER_OPTION COPY_RULE);
    wait_until("grep 'in/a.*Permission denied' $SANDBOX/log/daemon");
    run_checked("chmod 644 in/a");
    wait_until("grep a $SANDBOX/log/runs");
}

SCENARIO(parent_fixed_during_sibling_build_is_retried)
{
    write_rules("quick;in/a;grep -v bad DEPEND > OBJECT;\n"
                "slow;in/b;wait_barrier b && cat DEPEND > OBJECT;\n" EAGER_OPTION
                "both;quick,slow;cat DEPEND > OBJECT;");
    upload_file("in/a", "bad");
    upload_file("in/b", "two");
    start_watch("-j 2");
    wait_for_jobs("failed", 1);
    upload_file("in/a", "good");
    release_barrier("b");
    wait_for_fresh("both");
}

SCENARIO(evicted_result_is_not_rebuilt_eagerly)
{
    upload_file("in/a", "one");
    watch_rules(EAGER_OPTION COPY_RULE);
    wait_for_fresh("out/a");
    run_checked("derivefs gc --max-size 1");
    upload_file("in/b", "two");
    wait_for_jobs("done", 2);
    expect_runs("a b");
}

SCENARIO(claim_does_not_restart_settle_delay)
{
    watch_rules("Option;settle;1s;\n" HIDE_AND_DELETE COPY_RULE);
    upload_file("in/a", "part");
    run_checked("echo rest >> in/a");
    wait_for_entries("in", "");
    expect_output("cat out/a", "part\nrest");
    expect_runs("a");
}

SCENARIO(idle_watch_has_no_wakeups)
{
    upload_file("in/a", "one");
    /* record_run would be an input, whose watches would report other programs' files in /tmp. */
    watch_rules(EAGER_OPTION "out/{name};in/{name};cat DEPEND > OBJECT;\n");
    wait_for_fresh("out/a");
    /* Polling would wake the daemon every two seconds. The assertion is that no event occurs, so
     * the last sleep is the measurement interval; the first detects the end of startup activity. */
    const char *wakeup_count =
        format_string("$(grep ^voluntary /proc/%d/status | cut -f 2)", get_watch_pid());
    wait_until(format_string("before=%s; sleep 0.3; [ %s = $before ]", wakeup_count, wakeup_count));
    run_checked(
        format_string("before=%s; sleep 2.1; [ %s = $before ]", wakeup_count, wakeup_count));
}

SCENARIO(deferred_object_is_retry_later_in_all_commands)
{
    upload_file("in/a", "one");
    upload_file("in/b", "two");
    mount_rules("Option;Limit_MinTimeToLastExec;1d;\n" COPY_RULE);
    expect_output("cat mnt/out/a", "one");
    expect_exit("cat mnt/out/b", 1, "Resource temporarily unavailable");
    expect_exit("derivefs build", 75, "Limit_MinTimeToLastExec is closed");
    expect_output("derivefs ls", "fresh\tout/a\nretry-later\tout/b");
    run_checked("derivefs why out/b | grep -E 'Limit_MinTimeToLastExec is closed; it opens on ... "
                "2[0-9-]{9} '");
    expect_output("derivefs jobs | grep ^retry-later | cut -f 2", "out/b");
    expect_output("cat mnt/out/a", "one");
    run_checked("derivefs build --force out/b");
    expect_output("cat mnt/out/b", "two");
}

SCENARIO(stale_version_is_served_only_while_limit_is_closed)
{
    run_checked("touch go");
    upload_file("in/a", "one");
    mount_rules("Option;serve-stale;yes;\nOption;Limit_FilePattern;^go$;\n"
                "Option;Limit_FileWorkDir;.;\nOption;Limit_FileCount;1;\n" COPY_RULE);
    expect_output("cat mnt/out/a", "one");
    run_checked("rm go");
    upload_file("in/a", "longer");
    expect_output("cat mnt/out/a; stat -c %s mnt/out/a", "one\n4");
    expect_output("derivefs ls", "retry-later\tout/a");
    run_checked("touch go");
    expect_output("cat mnt/out/a", "longer");
}

SCENARIO(failed_rule_is_retried_after_max_age)
{
    watch_rules("Option;eager;yes;\nOption;max-age;1s;\nout;;if mkdir tried; then exit 1; fi; "
                "touch second OBJECT;");
    wait_until("test -e second");
}

SCENARIO(why_reports_incomplete_source)
{
    run_checked("mkdir in; touch far");
    watch_rules("Option;eager;yes;\nout/{n};in/{n};cat DEPEND > OBJECT;\n"
                "Option;settle;1h;\nlate;far;cat DEPEND > OBJECT;");
    start_process("exec sleep 60 > in/a");
    wait_until("derivefs why out/a | grep 'in/a is still being written'");
    expect_output("derivefs ls", "retry-later\tlate\nretry-later\tout/a");
    expect_message("derivefs why late", "far has not settled yet");
}

SCENARIO(upload_is_consistently_retry_later)
{
    run_checked("mkdir in");
    watch_rules("Option;eager;yes;\nout/{n};in/{n};cat DEPEND > OBJECT;");
    start_process("while echo more; do sleep 0.001; done > in/a");
    wait_until("derivefs why out/a | grep 'in/a is still being written'");
    expect_output("for i in $(seq 50); do derivefs ls; done | sort -u", "retry-later\tout/a");
}
