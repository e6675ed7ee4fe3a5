/* `derivefs compress`: gzips sources whose descendants are built. */
#include "tests/mount/mount_fixture.h"

static void build_sources(const char *rules)
{
    write_file("compress.dat", "in/{name};\n");
    build_sample(rules);
}

SCENARIO_EACH(compressing_a_source_rebuilds_nothing, IS_MOUNTED)
{
    build_sources(COPY_RULE UPPER_RULE);
    run_checked("chmod 640 in/a; touch -d 2001-02-03 in/a");
    if (IS_MOUNTED[row])
        mount_project();
    expect_output("derivefs compress", "compressed 1 source");
    expect_output("ls -A in; zcat in/a.gz; date -r in/a.gz +%F; stat -c %a in/a.gz",
                  "a.gz\none2001-02-03\n640");
    expect_output("derivefs build; derivefs ls", "fresh\tout/a\nfresh\tup/a");
    expect_output("derivefs compress", "compressed 0 sources");
    expect_runs("");
    expect_output("derivefs gc --max-size 1 > /dev/null; derivefs export up; cat up/a", "ONE");
    expect_runs("copy-a up-a");
}

SCENARIO(wildcard_matching_gz_name_includes_each_source_once)
{
    write_file("in/b", "two");
    build_sources("all;in/*;record_run gather && cat DEPEND > OBJECT;\n");
    expect_output("derivefs compress; derivefs export; cat all", "compressed 2 sources\nonetwo");
    expect_runs("");
}

SCENARIO(source_is_skipped_until_descendants_are_fresh)
{
    build_sources(COPY_RULE UPPER_RULE);
    run_checked("printf two > in/b; printf three > in/c; derivefs build out/b");
    expect_message("derivefs compress", "left 2 ");
    expect_output("ls in | xargs", "a.gz b c");
}

SCENARIO(only_listed_types_are_compressed)
{
    write_file("other/a", "other");
    build_sources(COPY_RULE "more/{name};other/{name};cat DEPEND > OBJECT;\n");
    expect_output("derivefs compress > /dev/null; echo in/* other/*", "in/a.gz other/a");
    expect_exit("rm compress.dat; derivefs compress", 1, "compress.dat");
}

static const char *const CRASH_POINTS[] = {"compress-written", "compress-named",
                                           "compress-finished"};

SCENARIO_EACH(crash_during_compression_loses_no_data, CRASH_POINTS)
{
    run_checked("mkdir in; for n in {1..9}; do seq $n 9999 > in/$n; done; : > in/empty");
    build_sources(COPY_RULE);
    run_checked("cp -r in before");
    expect_exit(format_string("DERIVEFS_CRASH_AT=%s:4 derivefs compress", CRASH_POINTS[row]),
                SIGKILL_STATUS, "");
    run_checked("cd before; for n in *; do cmp $n ../in/$n || zcmp $n ../in/$n.gz; done");
    run_checked("find in -name '*.gz' -exec gzip -t {} +");
    expect_output("derivefs build; derivefs ls | cut -f 1 | uniq -c | xargs", "11 fresh");
    run_checked("derivefs compress; ! ls -A in | grep -v '[.]gz$'");
    run_checked("gunzip in/*.gz; diff -r before in");
    expect_runs("");
}

SCENARIO(differing_gz_is_ignored_and_both_files_are_preserved)
{
    run_checked("mkdir in; printf older | gzip > in/a.gz");
    build_sources(COPY_RULE);
    expect_exit("derivefs compress", 1, "both stay");
    expect_output("derivefs export; cat out/* in/a; zcat in/a.gz", "oneoneolder");
}

SCENARIO(plain_file_is_removed_if_gz_is_identical)
{
    build_sources(COPY_RULE);
    expect_output("gzip -k in/a; derivefs compress; ls in", "compressed 1 source\na.gz");
}

SCENARIO(source_open_for_writing_is_skipped)
{
    build_sources(COPY_RULE);
    wait_until("derivefs build; [ -z \"$(find in/a -newermt '0.1 seconds ago')\" ]");
    run_checked("derivefs build; exec 3>> in/a; derivefs compress; printf more >&3");
    expect_output("cat in/*", "onemore");
}

SCENARIO(source_of_running_job_is_skipped)
{
    build_sources(
        "out/{name};in/{name};[ ! -e ~/.slow ] || wait_barrier slow; cat DEPEND > OBJECT;\n");
    mount_project();
    run_checked("derivefs gc --max-size 1; touch ~/.slow");
    const ShellProcess reader = start_until_barrier("cat mnt/out/a", "slow");
    expect_message("derivefs compress", "in use");
    release_barrier("slow");
    expect_process_output(reader, "one");
    expect_output("ls in", "a");
}

SCENARIO(files_of_directory_parent_are_skipped)
{
    build_sources(COPY_RULE "all;in;cat DEPEND/* > OBJECT;\n");
    expect_output("derivefs compress; ls in", "compressed 0 sources\na");
}

SCENARIO(unwritable_directory_is_reported)
{
    build_sources(COPY_RULE);
    expect_exit("chmod 555 in; derivefs compress", 1, "Permission denied");
    expect_output("chmod 755 in; ls in", "a");
}
