#include "tests/slurm/cluster.h"

#define BLOCKING_RULE "out;;echo begun; echo $SLURM_JOB_ID > job; echo $$ > pid; wait_barrier end;"

static void expect_outcome(RunFixture *fixture, RunStatus status, const char *reason,
                           const char *log_fragment)
{
    run_fixture_wait(fixture);
    if (status == RUN_SUCCEEDED)
        expect_success(fixture);
    else
        expect_failure(fixture, status, reason);
    ck_assert_msg(strstr(run_fixture_get_log(fixture), log_fragment), "%s",
                  run_fixture_get_log(fixture));
    run_fixture_free(fixture);
}

SCENARIO(a_command_behaves_identically_on_a_node)
{
    start_cluster("");
    g_setenv("directory", "mine", true);
    expect_outcome(submit_run("out;;echo $directory;", "out", NO_PATHS), RUN_SUCCEEDED, nullptr,
                   "mine\n");
    write_file("in/it's $(a)\nb", "rain\n");
    expect_outcome(
        submit_run("{x}.out;in/{x};cat DEPEND > OBJECT; echo \"<$x>\" $SLURM_JOB_PARTITION;",
                   "it's $(a)\nb.out", PATHS("in/it's $(a)\nb")),
        RUN_SUCCEEDED, nullptr, "<it's $(a)\nb> all\n");
    expect_output("cat *.out", "rain");
    expect_outcome(submit_run("out;;echo why >&2; exit 3;", "out", NO_PATHS), RUN_FAILED,
                   "status 3", "why");
    expect_outcome(submit_run("out;;seq 3 | tee >(sleep 0.2; cat > OBJECT);", "out", NO_PATHS),
                   RUN_SUCCEEDED, nullptr, "1\n2\n3\n");
    expect_output("cat out", "1\n2\n3");
    expect_outcome(submit_run("A-B=c\nout <- [python]\n  import os; print(os.environ['A-B'] * 2)\n",
                              "out", NO_PATHS),
                   RUN_SUCCEEDED, nullptr, "cc\n");
    expect_outcome(submit_run("out;;sleep 600 & echo $! > pid;", "out", NO_PATHS), RUN_SUCCEEDED,
                   nullptr, "");
    wait_until("! grep -s '^State:.[^Z]' /proc/$(cat pid)/status");
    expect_outcome(submit_run("out;;false | cat;", "out", NO_PATHS), RUN_FAILED, "lenient",
                   "stage 1");
    close_executor();
}

SCENARIO(short_tasks_share_jobs_and_each_runs_once)
{
    constexpr int TASK_COUNT = 300;
    start_cluster("MaxArraySize=6");
    RunFixture *fixtures[TASK_COUNT];
    for (int i = 0; i < TASK_COUNT; i++)
        fixtures[i] = submit_run("{n:[0-9]+};;echo {n} $SLURM_JOB_ID >> runs;",
                                 format_string("%d", i), NO_PATHS);
    for (int i = 0; i < TASK_COUNT; i++)
        expect_outcome(fixtures[i], RUN_SUCCEEDED, nullptr, "");
    run_checked(format_string("cut -d' ' -f1 runs | sort -n | cmp - <(seq 0 %d)", TASK_COUNT - 1));
    run_checked("test $(cut -d' ' -f2 runs | sort -u | wc -l) -le 20");
    ck_assert_int_le(count_submissions(), 10);
    close_executor();
}

SCENARIO(long_tasks_spread_over_the_nodes)
{
    start_cluster("");
    RunFixture *fixtures[4];
    for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++)
        fixtures[i] = submit_run("{n:[0-9]};;echo $SLURMD_NODENAME > OBJECT; wait_barrier end;",
                                 format_string("%zu", i), NO_PATHS);
    wait_until("test \"$(sort 0 1 2 3 | xargs)\" = 'node1 node1 node2 node2'");
    release_barrier("end");
    for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++)
        expect_outcome(fixtures[i], RUN_SUCCEEDED, nullptr, "");
    close_executor();
}

static const char *const job_failures[][2] = {
    {"scancel $(cat job)", "was cancelled"},
    {"scontrol update NodeName=$(squeue -ho %N -j $(cat job)) State=down Reason=test",
     "node failed"},
};

SCENARIO_EACH(a_lost_job_fails_and_is_not_run_again, job_failures)
{
    start_cluster("");
    RunFixture *fixture = submit_run(BLOCKING_RULE, "out", NO_PATHS);
    wait_for_barrier("end");
    run_checked(job_failures[row][0]);
    expect_outcome(fixture, RUN_FAILED, job_failures[row][1], "begun\n");
    close_executor();
    ck_assert_int_eq(count_submissions(), 1);
}

SCENARIO(exceeding_the_memory_limit_is_reported)
{
    start_cluster("JobAcctGatherType=jobacct_gather/linux JobAcctGatherFrequency=task=1 "
                  "JobAcctGatherParams=OverMemoryKill");
    expect_outcome(submit_run("out <- [python slurm:\"--mem=50M\"]\n"
                              "  import time; big = b'x' * 100_000_000; time.sleep(600)\n",
                              "out", NO_PATHS),
                   RUN_FAILED, "ran out of memory", "memory limit");
    close_executor();
}

SCENARIO(timeout_and_cancellation_wait_for_job_termination)
{
    start_cluster("");
    expect_outcome(submit_run("Option;timeout;1s;\nout;;echo begun; echo $$ > pid; sleep 600;",
                              "out", NO_PATHS),
                   RUN_TIMED_OUT, "timeout of 1 s", "begun\n");
    run_checked("! grep -s '^State:.[^Z]' /proc/$(cat pid)/status");

    RunFixture *running = submit_run(BLOCKING_RULE, "out", NO_PATHS);
    RunFixture *waiting = submit_run("Option;slurm;--hold;\nheld;;touch OBJECT;", "held", NO_PATHS);
    wait_for_barrier("end");
    wait_until("squeue -ho %r | grep JobHeldUser");
    running->executor->cancel(running->executor, &running->run);
    waiting->executor->cancel(waiting->executor, &waiting->run);
    expect_outcome(running, RUN_CANCELLED, "cancelled", "begun\n");
    expect_outcome(waiting, RUN_CANCELLED, "cancelled", "");
    run_checked("test ! -e held; ! grep -s '^State:.[^Z]' /proc/$(cat pid)/status");
    close_executor();
}

SCENARIO(an_unschedulable_job_reports_the_reason)
{
    start_cluster("");
    expect_outcome(submit_run("Option;slurm;--partition=none;\nout;;true;", "out", NO_PATHS),
                   RUN_NOT_STARTED, "nvalid partition", "");
    RunFixture *too_long = submit_run("Option;slurm;--time=2:00:00;\nout;;true;", "out", NO_PATHS);
    RunFixture *held_run = submit_run("Option;slurm;--hold;\nout;;true;", "out", NO_PATHS);
    wait_until(
        "scancel $(squeue -ho '%F %r' | awk '/JobHeldUser/ { print $1; n++ } END { exit !n }')");
    expect_outcome(held_run, RUN_NOT_STARTED, "was cancelled", "");
    expect_outcome(too_long, RUN_NOT_STARTED, "cannot start job", "");
    close_executor();
}

SCENARIO(delayed_file_visibility_is_tolerated)
{
    start_cluster("");
    write_file("late/in", "rain\n");
    RunFixture *fixture =
        submit_run("late/out;late/in;cat DEPEND > OBJECT;", "late/out", PATHS("late/in"));
    wait_until("ls */slurm/*/news/*.taken");
    run_checked("cp late/in $SANDBOX/unseen/draft; cd $SANDBOX/unseen; mv draft in");
    wait_until("test -s */slurm/*/news/*.done");
    write_file("late/out", "ra");
    /* Completing a second run guarantees that the first has been polled. */
    expect_outcome(submit_run("out;;true;", "out", NO_PATHS), RUN_SUCCEEDED, nullptr, "");
    ck_assert_int_ne(sem_trywait(&fixture->finished), 0);
    run_checked("cp $SANDBOX/unseen/out late/");
    expect_outcome(fixture, RUN_SUCCEEDED, nullptr, "");
    close_executor();
}

SCENARIO(runs_and_recovery_fail_without_slurm)
{
    g_setenv("PATH", sandbox_get_path("bin"), true);
    expect_outcome(submit_run("out;;true;", "out", NO_PATHS), RUN_NOT_STARTED,
                   "sbatch is not on PATH", "");
    ck_assert(slurm_cancel_orphaned_jobs("absent", nullptr));
    write_file("left/derivefs-a/worker.sh", "");
    g_autoptr(GError) error = nullptr;
    ck_assert(!slurm_cancel_orphaned_jobs("left", &error));
    ck_assert_ptr_nonnull(strstr(error->message, "remove left/derivefs-a"));
}
