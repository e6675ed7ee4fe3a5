#include "tests/slurm/cluster.h"

#include <signal.h>

SCENARIO(build_and_the_mount_run_commands_on_the_cluster)
{
    start_cluster("");
    write_days("in/%F", "2024-01-01", "2024-02-29", "%d");
    write_rules("day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;"
                "echo $SLURM_JOB_PARTITION $(cat DEPEND) > OBJECT;\n"
                "month/YEAR-MONTH;day/YEAR-MONTH-MDAY;echo gathering; cat DEPEND > OBJECT;\n");
    run_checked("derivefs build --executor slurm month/2024-01");
    expect_output("derivefs log month/2024-01", "gathering");
    wait_until_no_jobs();
    mount_with_options("--executor slurm");
    run_checked(
        "cat mnt/month/2024-01 mnt/month/2024-02 | cmp - <(seq -f 'all %02g' 31; seq -f 'all %02g' "
        "29)");
    ck_assert_int_le(count_submissions(), 8);
}

SCENARIO(a_rule_chooses_its_executor_and_stopping_cancels_its_job)
{
    start_cluster("");
    write_rules("Option;slurm;--clusters=other;\nfar;;touch OBJECT;");
    expect_exit("derivefs build --executor slurm", 1, "are not supported");
    write_rules("here;;echo ${SLURM_JOB_ID-here} > OBJECT;\n"
                "Option;executor;slurm;\n"
                "there;here;cp DEPEND seen; wait_barrier end; touch OBJECT;\n");
    const ShellProcess build = start_process("exec derivefs build");
    wait_for_barrier("end");
    expect_output("cat seen; squeue -ho %T", "here\nRUNNING");
    kill(build.pid, SIGTERM);
    ck_assert_int_ne(wait_for_process(build).status, 0);
    expect_output("squeue -h --states=all -o %T", "CANCELLED");
}

SCENARIO(recovery_cancels_orphaned_jobs_before_new_ones_start)
{
    start_cluster("");
    write_rules("out;;if mkdir first; then echo old > OBJECT; wait_barrier end; fi; "
                "squeue -ho %T >> OBJECT;");
    const ShellProcess build = start_process("exec derivefs build --executor slurm");
    wait_for_barrier("end");
    kill(build.pid, SIGKILL);
    wait_for_process(build);
    expect_output("squeue -ho %T", "RUNNING");
    run_checked("derivefs export");
    expect_output("cat out; ls .derivefs/slurm", "");
}

SCENARIO(a_directory_object_is_written_and_read_on_the_cluster)
{
    start_cluster("");
    write_rules("tree/;;mkdir -p OBJECT/sub && echo $SLURM_JOB_PARTITION > OBJECT/sub/a;\n"
                "whole;tree/;cat DEPEND/sub/a > OBJECT;\n"
                "part/{name};tree/sub/{name};cat DEPEND > OBJECT;\n");
    expect_output("derivefs build --executor slurm; derivefs export; cat whole part/a", "all\nall");
}
