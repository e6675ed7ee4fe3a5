#include "tests/slurm/cluster.h"

static char *script;
static Loop *loop;
static Executor *executor;

/* Runs before privileges are dropped: the test user may be unable to read the checkout. */
__attribute__((constructor)) static void read_script(void)
{
    g_file_get_contents(CLUSTER_SCRIPT, &script, nullptr, nullptr);
}

void start_cluster(const char *settings)
{
    if (run_shell("command -v slurmctld && command -v slurmd && command -v munged").status != 0)
        skip_test_unless_ci("Slurm is not installed");
    if (run_shell("unshare --map-current-user --mount true").status != 0)
        skip_test_unless_ci("user namespaces are not allowed");
    write_file(sandbox_get_path("cluster"), script);
    g_setenv("SLURM_CONF", sandbox_get_path("slurm/slurm.conf"), true);
    run_checked("mkdir late $SANDBOX/unseen");
    const ShellProcess cluster = start_process(format_string(
        "NODE_VIEW=\"$SANDBOX/unseen $PWD/late\" exec bash $SANDBOX/cluster $SANDBOX/slurm "
        "SchedulerParameters=batch_sched_delay=0 KillWait=2 %s",
        settings));
    while (!g_file_test(sandbox_get_path("slurm/ready"), G_FILE_TEST_EXISTS)) {
        if (!is_process_running(cluster))
            ck_abort_msg("Slurm did not start: %s", wait_for_process(cluster).err);
        g_usleep(SECOND / 20);
    }
}

RunFixture *submit_run(const char *rules, const char *object, const char *const *parents)
{
    if (!executor) {
        loop = loop_new(nullptr);
        executor = slurm_executor_new(loop, "the 100%j store/slurm");
    }
    RunFixture *fixture = run_fixture_new(rules, object, parents);
    run_fixture_start(fixture, executor);
    return fixture;
}

void close_executor(void)
{
    executor->free(executor);
    executor = nullptr;
    g_clear_pointer(&loop, loop_free);
    expect_output("ls */slurm", "");
    wait_until_no_jobs();
}

int count_submissions(void)
{
    return (int)g_ascii_strtoll(
        run_checked("grep -c _submit_batch_job $SANDBOX/slurm/slurmctld.log"), nullptr, 10);
}

void wait_until_no_jobs(void)
{
    wait_until("jobs=$(squeue --noheader); test -z \"$jobs\"");
}
