/* Common configuration errors. One command must report the cause of each. */
#include "tests/mount/mount_fixture.h"

#define SUM_RULES                                                                                  \
    "day/{n};in/{n};./sum.sh DEPEND > OBJECT;\n"                                                   \
    "week/{n};day/{n};cat DEPEND > OBJECT;\n"                                                      \
    "top/{n};week/{n};cat DEPEND > OBJECT;\n"

SCENARIO(failed_script_runs_after_chmod)
{
    write_file("sum.sh", "#!/bin/sh\ncat \"$1\"\n");
    mount_sample(SUM_RULES);
    expect_exit("cat mnt/day/a", 1, EIO_MESSAGE);
    expect_message("derivefs why day/a", "chmod +x");
    expect_output("chmod +x sum.sh; cat mnt/day/a", "one");
}

SCENARIO(why_reports_failed_ancestor)
{
    write_script("sum.sh", "exit 3");
    write_sample(SUM_RULES);
    expect_exit("derivefs build top/a", 1, "day/a");
    expect_message("derivefs why top/a",
                   "its ancestor day/a failed: the command exited with status 3");
}

static const char *const QUERIES[] = {"status", "report", "why day/a", "why top/a"};

SCENARIO_EACH(unreadable_source_is_reported_before_and_after_read, QUERIES)
{
    const char *count_command =
        format_string("derivefs %s | grep -c 'in/a.*Permission denied' || :", QUERIES[row]);
    write_script("sum.sh", "cat \"$1\"");
    write_sample(SUM_RULES);
    run_checked("chmod 0 in/a");
    expect_output(count_command, "1");
    mount_project();
    expect_exit("cat mnt/top/a", 1, EIO_MESSAGE);
    expect_output(count_command, "1");
    run_checked("chmod 644 in/a");
    expect_output(count_command, "0");
    expect_output("cat mnt/top/a", "one");
    run_checked("chmod 0 in/a");
    expect_output(count_command, "1");
}

static const struct {
    const char *parent, *warning;
} EMPTY_MOUNTS[] = {
    {"log/YEAR.log", "dependencies.dat:1: warning: the directory log does not exist"},
    {"logs/YEAR.txt", "no file matches logs/YEAR.txt; logs has names like 2024.log"},
};

SCENARIO_EACH(empty_mount_reports_cause, EMPTY_MOUNTS)
{
    require_fuse();
    write_rules(format_string("out/YEAR;%s;cat DEPEND > OBJECT;\n", EMPTY_MOUNTS[row].parent));
    write_file("logs/2024.log", "one");
    expect_message("mkdir mnt; derivefs mount dependencies.dat mnt; derivefs unmount mnt",
                   EMPTY_MOUNTS[row].warning);
}

SCENARIO(object_directory_as_parent_warns)
{
    write_rules("day/{n};in/{n};cat DEPEND > OBJECT;\nall;day;cat DEPEND/* > OBJECT;");
    expect_message("derivefs check", "write day/*");
}

SCENARIO(root_symlink_is_not_resolved)
{
    run_checked(
        "mkdir -p disk/in rules; ln -s disk data; touch data/in/x\n"
        "echo \"$PWD/data/out/{n};$PWD/data/in/{n};cat DEPEND > OBJECT\" > rules/dependencies.dat");
    expect_output("derivefs ls -r rules/dependencies.dat --root data", "unbuilt\tout/x");
}

SCENARIO(ineffective_after_option_warns)
{
    write_rules("Option;after;move:done/YEAR;\nday/YEAR;in/YEAR;cat DEPEND > OBJECT;\n"
                "Option;after;delete;\ncopy/YEAR;day/YEAR;cat DEPEND > OBJECT;");
    expect_message("derivefs check", "dependencies.dat:2:1: warning: \"done/YEAR\" is plain text");
    expect_message("derivefs check", "dependencies.dat:4:1: warning: after has no effect");
}
