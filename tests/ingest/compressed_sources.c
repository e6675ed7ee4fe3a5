/* A source that exists only in compressed form is the same parent. */
#include "tests/mount/mount_fixture.h"

#define LOG_RULE "out/{n};in/{n}.log;record_run count-{n} && wc -l < DEPEND > OBJECT;\n"

static const struct {
    const char *suffix, *tool;
} FORMATS[] = {{"gz", "gzip"}, {"bz2", "bzip2"}, {"xz", "xz"}, {"zst", "zstd -q --rm"}};

SCENARIO_EACH(rotated_log_is_the_same_parent, FORMATS)
{
    run_checked("mkdir in; seq 5 > in/same.log; seq 5 > in/grown.log");
    mount_rules(LOG_RULE);
    expect_output("cat mnt/out/*", "5\n5");
    take_recorded_runs();
    run_checked(format_string("seq 95 >> in/grown.log; seq 99999 > in/new.log; : > in/empty.log; "
                              "%s in/*.log",
                              FORMATS[row].tool));
    expect_output("cat mnt/out/* | xargs", "0 100 99999 5");
    expect_runs("count-empty count-grown count-new");
    run_checked(
        format_string("seq 2 | %s >> in/same.log.%s", FORMATS[row].tool, FORMATS[row].suffix));
    expect_output("cat mnt/out/same", "7");
}

SCENARIO_EACH(damaged_file_is_an_error, FORMATS)
{
    write_rules(LOG_RULE);
    run_checked(format_string(
        "mkdir in; s=%s; seq 99999 | %s > whole; head -c -3 whole > in/end.log.$s\n"
        "head -c 40 whole > in/start.log.$s; seq 99 > in/plain.log.$s; : > in/empty.log.$s",
        FORMATS[row].suffix, FORMATS[row].tool));
    expect_output("derivefs build 2>&1 | grep -c 'is not a whole' || true", "4");
    expect_runs("");
}

SCENARIO(gzip_checksum_is_verified)
{
    write_rules(LOG_RULE);
    run_checked("mkdir in; seq 9 | gzip > whole\n"
                "{ head -c -8 whole; printf 1234; tail -c 4 whole; } > in/a.log.gz");
    expect_exit("derivefs build", 1, "not a whole gzip file");
}

SCENARIO_EACH(compress_writes_the_requested_format, FORMATS)
{
    write_file("compress.dat", "in/{name};\n");
    write_file("in/empty", "");
    build_sample(COPY_RULE);
    expect_output(format_string("derivefs compress --format %s", FORMATS[row].suffix),
                  "compressed 2 sources");
    expect_output("derivefs build; derivefs ls", "fresh\tout/a\nfresh\tout/empty");
    expect_runs("");
    expect_output(
        format_string("%s -d in/*.%s; cat in/a in/empty", FORMATS[row].tool, FORMATS[row].suffix),
        "one");
    expect_exit("derivefs compress --format zip", 2, "gz, bz2, xz or zst");
}

SCENARIO(rule_that_names_compressed_files_reads_their_bytes)
{
    write_rules("named/{n};in/{n}.gz;zcat DEPEND > OBJECT;\n"
                "any/{n};in/{n};zcat < DEPEND > OBJECT;\n");
    run_checked("mkdir in; echo rain | gzip > in/a.gz");
    expect_output("derivefs export; grep -r . any named", "any/a.gz:rain\nnamed/a:rain");
    expect_output("derivefs ls", "fresh\tany/a.gz\nfresh\tnamed/a");
}

SCENARIO_EACH(wildcard_follows_a_source_that_is_compressed_later, IS_MOUNTED)
{
    write_file("in/b", "two");
    build_sample("all;in/*;record_run all && cat DEPEND > OBJECT;\n");
    if (IS_MOUNTED[row])
        mount_project();
    expect_output("derivefs build; xz in/a; gzip -k in/b; derivefs export; cat all", "onetwo");
    expect_runs("");
}

SCENARIO(product_of_a_rule_does_not_stand_for_its_source)
{
    write_rules("Option;after;delete;\n"
                "in/{n}.log.gz;in/{n}.log;record_run pack && gzip < DEPEND > OBJECT;\n");
    write_file("in/a.log", "one");
    expect_output("derivefs build; derivefs build; ls in; derivefs ls",
                  "a.log.gz\nkept\tin/a.log.gz");
    expect_runs("pack");
}

SCENARIO(command_that_compresses_its_own_source_runs_once)
{
    write_rules("out/{n};in/{n}.log;record_run pack && cat DEPEND > OBJECT && gzip DEPEND;\n");
    write_file("in/a.log", "one");
    expect_output("derivefs build; derivefs export; cat out/a; ls in", "onea.log.gz");
    expect_runs("pack");
}

SCENARIO(command_may_read_a_compressed_source_by_name)
{
    write_rules("out;table.csv;cat table.csv > OBJECT;\n");
    expect_output("echo rain | xz > table.csv.xz; derivefs export; cat out", "rain");
}

SCENARIO(libarchive_is_loaded_only_when_needed)
{
    write_rules(LOG_RULE);
    run_checked("mkdir in lib; : > lib/libarchive.so.13; seq 3 > in/a.log");
    run_checked("LD_LIBRARY_PATH=$PWD/lib derivefs build; xz in/a.log");
    expect_exit("LD_LIBRARY_PATH=$PWD/lib derivefs build", 1, "install the package libarchive13");
}
