/* A source directory that is unmounted or unreadable is neither a purge nor an empty set. */
#include "tests/mount/mount_fixture.h"

#define MOUNT_DISK "mkdir -p disk; bindfs --no-allow-other real disk"
#define RULES                                                                                      \
    "Option;settle;0;\n"                                                                           \
    "all;raw/*/*;record_run all && cat DEPEND > OBJECT;\n"                                         \
    "Option;settle;0;\nsum/YEAR;^raw/{site}/YEAR;record_run sum && cat DEPEND > OBJECT;\n"         \
    "Option;settle;0;\ntree;raw;record_run tree && cat DEPEND/*/* > OBJECT;\n"

static const struct {
    const char *setup, *remove, *restore, *message;
} OUTAGES[] = {
    {"mkdir raw/far; bindfs --no-allow-other real/far raw/far", "fusermount3 -uz raw/far",
     "bindfs --no-allow-other real/far raw/far", "raw/far is not mounted"},
    {MOUNT_DISK "; ln -s ../disk/far raw/far", "fusermount3 -uz disk; rmdir disk", MOUNT_DISK,
     "disk is not mounted"},
    {MOUNT_DISK "; mkdir raw/far; ln -s ../../disk/far/2020 raw/far", "fusermount3 -uz disk",
     MOUNT_DISK, "disk is not mounted"},
    {"ln -s ../real/far raw/far", "mv real gone", "mv gone real", "raw/far is a link to"},
    {"mv real/far raw", "chmod 0 raw/far", "chmod 755 raw/far", "Permission denied"},
};

static void build_archive(const char *setup)
{
    require_fuse();
    write_file("raw/near/2020", "near");
    write_file("real/far/2020", "far");
    write_rules(RULES);
    run_checked(setup);
    run_checked("derivefs build");
    take_recorded_runs();
}

SCENARIO_EACH(outage_between_runs_shrinks_and_evicts_nothing, OUTAGES)
{
    build_archive(OUTAGES[row].setup);
    run_checked(OUTAGES[row].remove);
    expect_exit("derivefs build all", 1, OUTAGES[row].message);
    expect_exit("derivefs build sum/2020", 1, OUTAGES[row].message);
    expect_exit("derivefs build", 1, OUTAGES[row].message);
    expect_message("derivefs status", OUTAGES[row].message);
    run_checked("derivefs gc --max-size 1");
    run_checked(OUTAGES[row].restore);
    expect_output("derivefs export all sum; cat all sum/2020", "farnearfarnear");
    ck_assert_ptr_null(strstr(take_recorded_runs(), "all"));
}

SCENARIO_EACH(outage_under_a_mount_never_yields_a_partial_result, OUTAGES)
{
    build_archive(OUTAGES[row].setup);
    mount_project();
    expect_output("cat mnt/all", "farnear");
    run_checked(OUTAGES[row].remove);
    write_file("raw/near/2020", "NEAR");
    expect_exit("cat mnt/all", 1, EIO_MESSAGE);
    expect_message("derivefs status", OUTAGES[row].message);
    run_checked(OUTAGES[row].restore);
    expect_output("cat mnt/all mnt/sum/2020", "farNEARfarNEAR");
}

SCENARIO(mount_point_may_be_removed_or_written_to)
{
    build_archive(OUTAGES[0].setup);
    run_checked("fusermount3 -u raw/far; echo stray > raw/far/2021");
    expect_exit("derivefs build all", 1, "raw/far is not mounted");
    expect_exit("derivefs build tree", 1, "raw/far is not mounted");
    expect_exit("rm -r raw/far; derivefs build all", 1, "raw/far is not mounted");
    expect_exit("derivefs build tree", 1, "raw/far is not mounted");
    expect_runs("");
}

SCENARIO(build_fails_if_the_only_source_directory_is_unmounted)
{
    require_fuse();
    write_rules("Option;settle;0;\n" COPY_RULE);
    write_file("real/a", "one");
    run_checked("mkdir in; bindfs --no-allow-other real in; derivefs build; fusermount3 -u in");
    expect_exit("derivefs build", 1, "in is not mounted");
}

SCENARIO(unavailable_source_ends_a_recursion)
{
    write_rules("day/YEARMONTHMDAY;in/YEARMONTHMDAY;cat DEPEND > OBJECT;\n"
                "sum/YEARMONTHMDAY;day/YEARMONTHMDAY,sum/YEARMONTHMDAY[* MINUS1DAY, MIN=0 *];"
                "cat DEPEND > OBJECT;\n");
    write_days("real/%Y%m%d", "2024-01-01", "2024-01-03", "%d");
    run_checked("ln -s real in; derivefs build; mv real gone");
    expect_exit("timeout -s KILL 10 derivefs build sum/20240103", 1, "unavailable");
    expect_output("mv gone real; derivefs export sum; cat sum/20240103", "03\n02\n01");
}

SCENARIO(retired_mount_point_is_an_ordinary_directory)
{
    build_archive(OUTAGES[0].setup);
    run_checked("fusermount3 -u raw/far; touch raw/far/.derivefs-no-mount");
    expect_output("derivefs export all; cat all", "near");
}

SCENARIO(archive_may_move_to_the_plain_directory)
{
    build_archive(OUTAGES[0].setup);
    run_checked("fusermount3 -u raw/far; cp -a real/far raw; derivefs build");
    expect_runs("");
}

SCENARIO(unrelated_dangling_link_is_ignored)
{
    build_archive("ln -s nowhere raw/lock");
    expect_output("derivefs export all; cat all", "near");
}

/* An unreadable file cannot be hashed, so only its cached digest can make the object fresh. */
SCENARIO(new_device_number_causes_no_hashing)
{
    require_fuse();
    write_rules("Option;settle;0;\n" COPY_RULE);
    write_file("real/a", "one");
    wait_until("[ -z \"$(find real/a -newerct '0.2 seconds ago')\" ]");
    run_checked("mkdir first; bindfs --no-allow-other real first; ln -s first in; derivefs build");
    const char *device = run_checked("stat -c %d in/a");
    /* The first mount keeps its device number in use until the second has another. */
    run_checked("mkdir second; bindfs --no-allow-other -p af-r real second; ln -sfn second in");
    ck_assert_str_ne(run_checked("stat -c %d in/a"), device);
    expect_exit("cat in/a", 1, "Permission denied");
    expect_output("derivefs build; derivefs ls", "fresh\tout/a");
}
