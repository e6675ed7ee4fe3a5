/* A project on XFS, which has reflinks. */
#include "tests/support/scenario.h"

ROOT_SCENARIO(reflinked_sources_are_retained_past_retain_size)
{
    run_checked("mkdir xfs; truncate -s 320M image; mkfs.xfs -q image");
    if (run_shell_as(ROOT_USER, "mount -o loop image xfs && chmod 777 xfs").status != 0)
        skip_test("XFS cannot be mounted from a loop device");
    write_file("xfs/dependencies.dat",
               "Option;retain;1;\n"
               "month/YEAR-MONTH;^raw/YEAR-MONTH-MDAY;cat DEPEND | wc -c > OBJECT;\n");
    const ShellResult result = run_shell("cd xfs; mkdir raw\n"
                                         "for day in {1..6}; do\n"
                                         "    head -c 1M /dev/urandom > raw/2024-01-0$day\n"
                                         "    ls -d raw/* | head -n -2 | xargs rm -f\n"
                                         "    derivefs build\n"
                                         "done\n"
                                         "derivefs export; cat month/2024-01");
    ck_assert_int_eq(run_shell_as(ROOT_USER, "umount xfs").status, 0);
    ck_assert_str_eq(result.out, "6291456");
}
