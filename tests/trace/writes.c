/* Scratch files that jobs share, and sources that commands delete. */
#include "tests/support/scenario.h"

static const char *const SHARED_SCRATCH_COMMANDS[] = {
    "cat DEPEND > tmp; sleep 0.05; cat tmp > OBJECT",
    "cp DEPEND tmp; sleep 0.05; mv tmp OBJECT",
    "rm -f tmp; cat DEPEND >> tmp; sleep 0.05; cat tmp > OBJECT",
    "cat DEPEND >> tmp; sleep 0.05; cat tmp > OBJECT; rm tmp",
    "cat DEPEND 1<> leftover; sleep 0.05; cat leftover > OBJECT",
    "sort -o tmp DEPEND; sleep 0.05; cat tmp > OBJECT",
    "cp DEPEND tmp.MDAY.a; sleep 0.05; cat tmp.MDAY.* > OBJECT; rm tmp.MDAY.*",
    "cp DEPEND tmp.MDAY; sleep 0.05; cat left* > /dev/null; mv tmp.MDAY OBJECT",
    "mkdir -p work; cat DEPEND > work/tmp; sleep 0.05; cat work/../work/tmp > OBJECT",
};

SCENARIO_EACH(jobs_that_share_a_scratch_path_do_not_mix, SHARED_SCRATCH_COMMANDS)
{
    write_days("in/%F", "2024-01-01", "2024-01-08", "%d");
    write_file("leftover", "00");
    write_rules(
        format_string("out/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;%s;", SHARED_SCRATCH_COMMANDS[row]));
    expect_output(
        "derivefs build -j 4 >&2; derivefs export --into copy >&2; cat copy/out/* | paste -sd ''",
        "0102030405060708");
}

SCENARIO(logs_lookup_tables_and_dated_scratch_files_stay_parallel)
{
    write_days("in/%F", "2024-01-01", "2024-01-02", "%d");
    write_file("table", "");
    write_rules(
        "out/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;record_run MDAY; echo MDAY >> log; cat <> table;"
        " cat DEPEND > tmp.MDAY; wait_barrier MDAY; cat tmp.MDAY > OBJECT;");
    const ShellProcess build = start_until_barrier("derivefs build -j 2", "01");
    wait_for_barrier("02");
    release_barrier("01");
    release_barrier("02");
    ck_assert_int_eq(wait_for_process(build).status, 0);
    expect_runs("01 02");
    expect_output("derivefs ls | cut -f 1", "fresh\nfresh");
}

SCENARIO(jobs_that_take_two_scratch_paths_in_opposite_order_finish)
{
    write_rules("out/a;;printf a > x; wait_barrier a; printf a > y; cat x y > OBJECT;\n"
                "out/b;;printf b > y; wait_barrier b; printf b > x; cat x y > OBJECT;");
    const ShellProcess build = start_until_barrier("derivefs build -j 2", "a");
    wait_for_barrier("b");
    release_barrier("a");
    release_barrier("b");
    ck_assert_int_eq(wait_for_process(build).status, 0);
    expect_output("derivefs export --into copy >&2; cat copy/out/{a,b}", "aabb");
}

SCENARIO(a_command_may_read_an_object_whose_command_has_the_same_scratch_path)
{
    mount_rules("out/inner;;printf inner > tmp; cat tmp > OBJECT;\n"
                "out/outer;;printf outer > tmp; cat mnt/out/inn* tmp > OBJECT;");
    expect_output("cat mnt/out/outer", "innerouter");
}

SCENARIO(a_job_that_waits_for_a_scratch_path_can_be_cancelled)
{
    write_rules("out/a;;echo a > tmp; wait_barrier a; cat tmp > OBJECT;\n"
                "Option;timeout;1s;\nout/b;;wait_barrier b; echo b > tmp; cat tmp > OBJECT;");
    mount_with_options("-j 2");
    const ShellProcess reader = start_until_barrier("cat mnt/out/a", "a");
    release_barrier("b");
    expect_exit("cat mnt/out/b", 1, "Input/output error");
    release_barrier("a");
    ck_assert_str_eq(wait_for_process(reader).out, "a");
}

SCENARIO(a_command_that_consumed_its_source_is_not_run_again_for_a_changed_input)
{
    write_file("in/a", "data");
    write_file("config", "1");
    mount_rules(
        "out/a;in/a;record_run a; cat config DEPEND > OBJECT; rm DEPEND; wait_barrier end;");
    const ShellProcess reader = start_until_barrier("cat mnt/out/a", "end");
    write_file("config", "2");
    release_barrier("end");
    ck_assert_str_eq(wait_for_process(reader).out, "1data");
    expect_runs("a");
}

SCENARIO(the_output_is_synced_before_a_command_deletes_its_source)
{
    write_file("sync.c",
               "#include <stdio.h>\n#include <unistd.h>\n"
               "int fsync(int fd) {\n"
               "    char link[32], path[4096] = {0};\n"
               "    sprintf(link, \"/proc/self/fd/%d\", fd);\n"
               "    FILE *log = fopen(PROJECT \"/synced\", \"a\");\n"
               "    if (readlink(link, path, 4095) > 0 && !access(PROJECT \"/in/a\", F_OK))\n"
               "        fprintf(log, \"%s\\n\", path);\n"
               "    return fclose(log);\n}\n");
    write_file("in/a", "data");
    write_rules("out/a.gz;in/a;gzip < DEPEND > OBJECT && rm DEPEND;");
    run_checked("cc -shared -fPIC -DPROJECT=\\\"$PWD\\\" sync.c -o sync.so\n"
                "LD_PRELOAD=$PWD/sync.so derivefs build");
    run_checked("grep '/a.gz$' synced; grep -x \"$(dirname $(grep -m 1 '/a.gz$' synced))\" synced");
}
