#include "tests/slurm/cluster.h"

SCENARIO(commands_on_the_cluster_are_traced)
{
    start_cluster("");
    write_days("in/%F", "2024-01-01", "2024-01-06", "%d");
    write_file("config", "a");
    write_rules("Option;executor;slurm;\n"
                "out/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;"
                "cat $(echo con)fig DEPEND > tmp; sleep 0.3; cat tmp > OBJECT;");
    mount_project();
    expect_output("derivefs build >&2; cat mnt/out/* | paste -sd ''", "a01a02a03a04a05a06");
    write_file("config", "b");
    expect_message("derivefs why out/2024-01-01", "config has changed");
    expect_output("cat mnt/out/2024-01-01", "b01");
}
