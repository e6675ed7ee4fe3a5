/* Drake's targets and command line, and the steps that it runs although something in them fails. */
#include "tests/mount/mount_fixture.h"

static const char WORKFLOW[] = "BASE=data\n"
                               "copy()\n  record_run $NAME; cat $INPUT > $OUTPUT\n"
                               "NAME=a\na <- in [method:copy]\n"
                               "NAME=b\nb, %middle <- a\n  record_run b; cat $INPUT > $OUTPUT\n"
                               "NAME=c\nc <- b [method:copy]\n"
                               "raw <- in\n  record_run raw; cat $INPUT > $OUTPUT\n"
                               "%notify <- c\n  record_run notify\n";

static const struct {
    bool is_built;
    const char *targets, *runs;
} TARGETS[] = {
    {false, "", "a b c raw"},
    {false, "...", "a b c notify raw"},
    {false, "b", "a b"},
    {false, "'@^r.*w$'", "raw"},
    {false, "'copy()'", "a b c"},
    {false, "%@midd", "a b"},
    {false, "... -raw -=%notify", "a b c"},
    {false, "-j1 c -=c -j1", "a b"},
    {false, "... -^b", "a raw"},
    {true, "b", ""},
    {true, "+b", "a b"},
    {true, "+=./data/b", "b"},
    {true, "+^b", "b c notify"},
    {true, "+c -a", "b c"},
    {true, "+=a +=c +=b", "a b c"},
    {true, "--force '=copy()' -=a", "c"},
};

SCENARIO_EACH(target_selects_steps, TARGETS)
{
    write_drakefile(WORKFLOW);
    write_file("data/in", "one");
    if (TARGETS[row].is_built)
        run_checked("derivefs build");
    take_recorded_runs();
    g_auto(GStrv) runs = g_strsplit(TARGETS[row].runs, " ", -1);
    expect_output(
        format_string("derivefs build -n %s | grep -c record_run || true", TARGETS[row].targets),
        format_string("%u", g_strv_length(runs)));
    run_checked(format_string("derivefs build %s", TARGETS[row].targets));
    expect_runs(TARGETS[row].runs);
}

SCENARIO(excluded_step_is_never_run)
{
    write_drakefile(WORKFLOW);
    write_file("data/in", "one");
    expect_exit("derivefs build =b", 1, "it needs data/a");
    expect_exit("derivefs build c raw -a", 1, "the targets exclude it");
    expect_runs("raw");
    expect_exit("derivefs build +nothing", 1, "+nothing: no rule makes this");
    expect_exit("derivefs build '@('", 1, "is not a regular expression");
}

SCENARIO(steps_without_files_are_mentioned)
{
    write_file("w.d", "A:=0\nB:=0\n<-\n  record_run $[A]$[B]\n");
    expect_message("derivefs check -w w.d", "`derivefs build ...`");
    expect_message("derivefs build -n -w w.d", "w.d:3");
    run_checked("derivefs build -w w.d --vars A=1,B=2 ...");
    expect_runs("12");
}

/* A body, and the output; nullptr if the step must fail. */
static const char *const CLEANUPS[][2] = {
    {"rm $OUTPUT\n  mkdir /\n  echo 1 > $OUTPUT", "1"},
    {"echo 1 | cat > $OUTPUT; cd . && rm absent", "1"},
    {"if mkdir /; then echo 1; else echo 2; fi > $OUTPUT", "2"},
    {"rm absent || echo $? > $OUTPUT", "1"},
    {"rm absent; false; echo 1 > $OUTPUT", nullptr},
    {"test -d \"$BASE\"; test $BASE -ef $[BASE]; echo 1 > $OUTPUT", "1"},
};

SCENARIO_EACH(only_rm_and_mkdir_may_fail, CLEANUPS)
{
    write_drakefile(format_string("out <-\n  %s\n", CLEANUPS[row][0]));
    if (CLEANUPS[row][1])
        expect_output("derivefs export; cat out", CLEANUPS[row][1]);
    else
        expect_exit("derivefs build", 1, "out: ");
}

static const char *const UNSUPPORTED[][2] = {
    {"bad <- hdfs://host/a\n  true\n", "hdfs"},
    {"bad, s3://bucket/out <- in\n  true\n", "s3"},
    {"bad <- in [eval]\n  $[CODE]\n", "eval"},
    {"m() [c4row]\n  (row)\nbad <- in [method:m]\n", "c4row"},
};

SCENARIO_EACH(unsupported_step_fails_only_what_needs_it, UNSUPPORTED)
{
    write_drakefile(format_string("%schild <- bad\n  cp $INPUT $OUTPUT\n"
                                  "good <- in\n  record_run good; cp $INPUT $OUTPUT\n",
                                  UNSUPPORTED[row][0]));
    write_file("in", "one");
    expect_exit("derivefs check 2>&1 | grep 'Drakefile:.*warning'", 0, UNSUPPORTED[row][1]);
    expect_exit("derivefs build child", 1, UNSUPPORTED[row][1]);
    run_checked("derivefs build good");
    expect_runs("good");
}
