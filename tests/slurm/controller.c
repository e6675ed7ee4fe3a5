/* A controller that responds late, and jobs that it accepts but never starts. */
#include "tests/slurm/cluster.h"

#define CONTROLLER_PID "$(cat $SANDBOX/slurm/slurmctld.pid)"

SCENARIO(a_submission_is_retried_after_a_controller_pause)
{
    start_cluster("MessageTimeout=2");
    write_rules("out;;echo run >> runs; touch OBJECT;");
    run_checked("kill -STOP " CONTROLLER_PID);
    const ShellProcess build = start_process("exec derivefs build --executor slurm 2> errors");
    wait_until("grep 'waiting for Slurm' errors");
    run_checked("kill -CONT " CONTROLLER_PID);
    ck_assert_int_eq(wait_for_process(build).status, 0);
    expect_output("cat runs", "run");
}

SCENARIO(a_submission_whose_reply_is_lost_is_not_repeated)
{
    start_cluster("");
    write_script(sandbox_get_path("bin/sbatch"),
                 "/usr/bin/sbatch --hold \"$@\" > job\n"
                 "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1");
    write_script(sandbox_get_path("bin/squeue"), "/usr/bin/squeue \"$@\"; echo >> polls");
    write_rules("out;;touch OBJECT;");
    const ShellProcess build = start_process("exec derivefs build --executor slurm");
    wait_until("[ $(wc -l < polls) -ge 2 ]");
    ck_assert_int_eq(count_submissions(), 1);
    run_checked("scontrol release $(cat job)");
    ck_assert_int_eq(wait_for_process(build).status, 0);
}

/* Real limits need slurmdbd and a database, so this rewrites the reason of a held job. */
static void set_pending_reason(const char *account, const char *reason)
{
    write_script(sandbox_get_path("bin/squeue"),
                 format_string("/usr/bin/squeue \"$@\" | sed 's/[^|]*|JobHeldUser$/%s|%s/'\n"
                               "echo >> polls",
                               account, reason));
}

SCENARIO(a_job_fails_only_for_a_permanent_reason)
{
    start_cluster("");
    write_rules("Option;slurm;--hold;\nout;;touch OBJECT;");
    set_pending_reason("(null)", "InvalidAccount");
    const ShellProcess build = start_process("exec derivefs build --executor slurm");
    wait_until("[ -s polls ]");
    set_pending_reason("rain", "QOSMaxJobsPerUserLimit");
    wait_until("[ $(wc -l < polls) -ge 2 ]");
    set_pending_reason("rain", "QOSMaxWallDurationPerJobLimit");
    const ShellResult result = wait_for_process(build);
    ck_assert_int_eq(result.status, 1);
    ck_assert_msg(strstr(result.err, "QOSMaxWallDurationPerJobLimit"), "%s", result.err);
    set_pending_reason("rain", "InvalidAccount");
    expect_exit("derivefs build --executor slurm", 1, "InvalidAccount");
}
