/* Sizes that exceed filesystem limits or would overflow a recursive traversal. */
#include "tests/mount/mount_fixture.h"

/* 100 objects for each of 700 days, all used as parents, exceed ext4's hard link limit. */
SCENARIO(seventy_thousand_identical_outputs_are_stored_once)
{
    set_step_timeout(300);
    write_days("in/%F", "2001-01-01", "2002-12-01", "same");
    mount_rules(format_string(
        "Define;n;%s;\n"
        "%s;in/YEAR-MONTH-MDAY;tee OBJECT < DEPEND > /dev/null;\n"
        "all;out/%%n%%/YEAR-MONTH-MDAY;xargs cat < DEPENDLIST | uniq -c > OBJECT;\n",
        run_checked("seq -s , 100"), run_checked("seq -s , -f out/%g/YEAR-MONTH-MDAY 100")));
    expect_output("xargs < mnt/all", "70000 same");
    expect_output("cat mnt/out/100/2002-12-01", "same");
    expect_output("grep -rlx same .derivefs/blobs | wc -l", "1");
}

SCENARIO(running_total_supports_depth_of_fifteen_thousand)
{
    set_step_timeout(300);
    write_days("in/%F", "1980-01-01", "2021-01-24", "1");
    mount_rules("total/YEAR-MONTH-MDAY[* YEAR=1980, MONTH=01, MDAY=01 *];in/YEAR-MONTH-MDAY;"
                "cat DEPEND > OBJECT;\n"
                "total/YEAR-MONTH-MDAY;total/YEAR-MONTH-MDAY[* MINUS1DAY *],in/YEAR-MONTH-MDAY;"
                "awk '{ n += $1 } END { print n }' DEPEND > OBJECT;\n");
    expect_output("cat mnt/total/2021-01-24", "15000");
    unmount_project();

    write_file("in/2021-01-20", "2\n");
    mount_project();
    expect_output("cat mnt/total/2021-01-24; ls mnt/total | wc -l", "15001\n15000");
    expect_message("derivefs why total/2021-01-24", "fresh");
}
