/* Rules that parse but cannot be served. */
#include "tests/mount/mount_fixture.h"

SCENARIO(objects_with_same_mount_path_are_rejected)
{
    const char *outside_path = sandbox_get_path("elsewhere");
    write_rules(format_string("%s/a;;echo out > OBJECT;\n.%s/a;;echo in > OBJECT;\n", outside_path,
                              outside_path));
    expect_exit("derivefs check", 2, "give a --root that holds both");
    expect_output("derivefs ls --root $SANDBOX | grep -c elsewhere/a$", "2");
}

SCENARIO(year_range_requires_start_year)
{
    write_rules("out/YEAR;;echo YEAR > OBJECT;\n");
    expect_exit("derivefs ls", 2, "dependencies.dat:1:1: nothing says in which year");
    expect_output("derivefs ls --years 2001-2001", "unbuilt\tout/2001");
}

SCENARIO(too_many_objects_are_rejected_within_cpu_limit)
{
    write_rules("out/YEAR-{DOY}-{HOUR}{MINUTE};;echo > OBJECT;\n");
    expect_exit("ulimit -t 20; derivefs ls --years 1900-2020", 1, "more than 5,000,000 objects");
    mount_with_options("--years 1900-2020");
    expect_exit("ls mnt/out", 2, "list too long");
    expect_output("ls mnt", "out");
    expect_output("wc -c < mnt/out/1999-365-2359", "1");
}

SCENARIO(commands_reading_each_other_fail_with_deadlock)
{
    mount_sample("one;;wait_barrier both; cat mnt/two > OBJECT;\ntwo;;cat mnt/one > OBJECT;\n");
    release_barrier("both");
    expect_exit("cat mnt/one", 1, EIO_MESSAGE);
    expect_message("derivefs log two", "deadlock");
}

SCENARIO(rule_file_open_for_writing_is_not_reloaded)
{
    mount_and_read_copy();
    expect_output("exec 3> dependencies.dat; cat mnt/out/a; echo 'new;;echo two > OBJECT;' >&3; "
                  "exec 3>&-; cat mnt/new",
                  "onetwo");
}

SCENARIO(libfuse_session_failure_is_reported)
{
    require_fuse();
    write_rules("a;;echo > OBJECT;");
    expect_exit("mkdir mnt; derivefs mount -o max_read=65536 dependencies.dat mnt", 1,
                "check the options");
}
