/* A result that depends on file names equals that of the same command in a plain directory. */
#include "tests/support/scenario.h"

#define DAILY_RULE "daily/{name};raw/{name};cat DEPEND > OBJECT;\n"
#define LIST_PROJECT "find . -path ./.derivefs -prune -o -path ./mnt -prune -o -print | sort"

static void write_sources(void)
{
    write_file("raw/a", "errors 1\nok\n");
    write_file("raw/b c", "errors 2\n");
    write_script("list", "printf '%s\\n' \"$@\"");
    write_script("pack", "tar c\"$1\"f \"${@:2}\"");
}

/* Runs the commands that `why` shows for `object` and its parents in a copy of the sources.
 * Returns the output of `reader` for the result. */
static const char *read_reference(const char *object, const char *reader)
{
    return run_checked(format_string(
        "reference=$(mktemp -d); cp -r raw list pack $reference; mkdir $reference/{daily,out}\n"
        "for path in $(ls raw | tr ' ' '?' | sed 's,^,daily/,') %s; do\n"
        "  derivefs why \"${path//'?'/ }\" | sed -n 's/^command: *//p'\n"
        "done > $reference/script\n"
        "cd $reference; bash -e script > /dev/null; %s %s",
        object, reader, object));
}

/* The object, its command, and the program that reads it without timestamps. */
static const char *const COMMANDS[][3] = {
    {"SUMS", "md5sum DEPEND > OBJECT", "cat"},
    {"out/sum", "sha256sum DEPEND | md5sum > OBJECT", "cat"},
    {"out/hits", "grep errors DEPEND | cut -d/ -f1 > OBJECT", "cat"},
    {"out/lines", "wc -l DEPEND > OBJECT", "cat"},
    {"out/heads", "head -1 DEPEND > OBJECT", "cat"},
    {"out/names", "awk '{ print FILENAME }' DEPEND > OBJECT", "cat"},
    {"out/names", "./list DEPEND | tr '\\n' '\\0' > OBJECT", "od -c"},
    {"out/names", "{ seq 30000; ./list DEPEND; } > OBJECT", "tail -n 3"},
    {"out/self", "cat DEPEND > OBJECT && echo OBJECT >> OBJECT", "cat"},
    {"out/names.gz", "./list DEPEND | gzip > OBJECT", "zcat"},
    {"all.tgz", "tar czf OBJECT DEPEND", "tar tf"},
    {"out/all.tar", "./pack '' OBJECT DEPEND", "tar tf"},
    {"out/all.tgz", "./pack z OBJECT DEPEND", "tar tf"},
    {"out/all.txz", "./pack J OBJECT DEPEND", "tar tf"},
    {"out/all.zip", "zip -q OBJECT DEPEND", "unzip -Z1"},
    {"out/all.zip", "nice zip -q OBJECT DEPEND", "unzip -Z1"},
    {"errors", "cat DEPEND | grep errors | wc -l > OBJECT", "cat"},
    {"errors", "cat DEPEND | grep -c errors > errors", "cat"},
    {"sorted", "sort DEPEND > OBJECT && sed -i 1d sorted", "cat"},
    {"sort", "sort DEPEND > OBJECT", "cat"},
};

SCENARIO_EACH(result_equals_that_of_a_plain_directory, COMMANDS)
{
    const char *object = COMMANDS[row][0], *reader = COMMANDS[row][2];
    write_sources();
    mount_rules(format_string(DAILY_RULE "%s;daily/{name};%s;\n", object, COMMANDS[row][1]));
    const char *listing = run_checked(LIST_PROJECT);
    for (int iteration = 0; iteration < 2; iteration++) {
        const char *actual = run_checked(format_string("%s mnt/%s", reader, object));
        ck_assert_str_eq(actual, read_reference(object, reader));
        expect_output(LIST_PROJECT, listing);
        expect_message(format_string("derivefs why %s", object),
                       format_string("%s: fresh", object));
        write_file("raw/a", "errors 3\nerrors 4\n");
    }
}

static const char *const RASTER_PARENTS[] = {"daily", "raw"};

SCENARIO_EACH(vrt_equals_that_of_a_plain_directory, RASTER_PARENTS)
{
    if (run_shell("command -v gdalbuildvrt").status != 0)
        skip_test_unless_ci("gdalbuildvrt is not installed");
    write_sources();
    run_checked("rm raw/*; gdal_create -outsize 2 2 -a_ullr 0 2 2 0 raw/a.tif");
    mount_rules(format_string(DAILY_RULE "all.vrt;%s/{name};nice gdalbuildvrt OBJECT DEPEND;\n",
                              RASTER_PARENTS[row]));
    const char *actual = run_checked("cat mnt/all.vrt");
    ck_assert_str_eq(actual, read_reference("all.vrt", "cat"));
}

SCENARIO(only_the_first_job_of_a_command_runs_twice)
{
    write_sources();
    write_rules(DAILY_RULE "out/{name};daily/{name};record_run list && ./list DEPEND > OBJECT;\n");
    run_checked("derivefs build out/a");
    expect_runs("list list");
    run_checked("derivefs build");
    expect_runs("list");
}

SCENARIO(a_history_attribute_causes_no_second_run)
{
    write_sources();
    mount_rules(DAILY_RULE "out.nc;daily/a;record_run nc && "
                           "{ printf 'CDF\\1\\0\\0'; echo DEPEND OBJECT; } > OBJECT;\n");
    run_checked("cat mnt/out.nc");
    expect_runs("nc");
}

SCENARIO(a_consuming_command_runs_once)
{
    write_sources();
    write_file("in/x", "only copy");
    mount_rules(DAILY_RULE "out/x;in/x,daily/a;record_run x && ./list DEPEND OBJECT > OBJECT && "
                           "rm DEPEND1;\n");
    expect_output("cat mnt/out/x", "in/x\ndaily/a\nout/x");
    expect_runs("x");
    expect_output("cat out/x", "in/x\ndaily/a\nout/x");
}

SCENARIO(parallel_jobs_share_a_temporary_parent)
{
    write_sources();
    run_checked("mkdir in; touch in/{1..24}");
    write_rules(DAILY_RULE "deep/out/{n};in/{n},daily/a;md5sum DEPEND > OBJECT;\n");
    const char *listing = run_checked(LIST_PROJECT);
    run_checked("derivefs build -j 6");
    expect_output(LIST_PROJECT, listing);
}

SCENARIO(exported_files_are_updated_and_not_salvaged)
{
    write_sources();
    write_rules(DAILY_RULE "SUMS;daily/{name};md5sum DEPEND > OBJECT;\n");
    run_checked("derivefs export; echo new > raw/a; derivefs export; md5sum -c SUMS");
    expect_output("cat daily/a; find .derivefs -path '*/salvage/*'", "new");
}

SCENARIO(without_writable_real_paths_text_is_rewritten_and_archives_fail)
{
    write_sources();
    run_checked("mkdir -m 555 daily");
    mount_rules(DAILY_RULE "SUMS;daily/a;md5sum DEPEND > OBJECT;\n"
                           "all.tar;daily/a;tar cf OBJECT DEPEND;\n");
    expect_output("cut -c35- mnt/SUMS", "daily/a");
    expect_exit("derivefs build all.tar", 1, "would hold paths in the store");
}
