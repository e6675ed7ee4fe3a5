/* A separate executable, to run in parallel: Slurm checks time limits only every 30 seconds. */
#include "tests/slurm/cluster.h"

SCENARIO(exceeding_the_time_limit_is_reported)
{
    start_cluster("");
    g_autoptr(RunFixture) fixture =
        submit_run("out;;echo begun; scontrol update JobId=$SLURM_JOB_ID EndTime=now+1; sleep 600;",
                   "out", NO_PATHS);
    run_fixture_wait(fixture);
    expect_failure(fixture, RUN_TIMED_OUT, "--time=");
    ck_assert(g_str_has_prefix(run_fixture_get_log(fixture), "begun\n"));
    ck_assert_ptr_nonnull(strstr(run_fixture_get_log(fixture), "DUE TO TIME LIMIT"));
    close_executor();
}
