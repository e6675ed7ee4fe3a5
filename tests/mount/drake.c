/* Drakefiles, through the mount and the command line. */
#include "tests/mount/mount_fixture.h"

static void mount_drakefile(const char *steps)
{
    write_drakefile(steps);
    write_file("in/a", "one\n");
    mount_project();
}

static void write_download_and_top(void)
{
    write_drakefile("NUM:=5\n"
                    "; Simulates a download.\n"
                    "table <- [-timecheck]\n"
                    "    record_run download; seq 100 > $OUTPUT\n"
                    "top-$[NUM] <- table\n"
                    "    record_run top-$[NUM]\n"
                    "    < $INPUT sort -nr |\n"
                    "    head -n $[NUM] > $OUTPUT\n");
}

SCENARIO(changed_variable_reruns_only_dependent_step)
{
    write_download_and_top();
    expect_message("derivefs build -n | grep -E '^ *1\\b'", "table");
    expect_message("derivefs build -n | grep -E '^ *2\\b'", "top-5");
    expect_message("derivefs build -n", "seq 100");
    expect_output("derivefs build -n | grep -c 'never been built'", "2");
    expect_runs("");

    run_checked("derivefs build");
    expect_runs("download top-5");
    run_checked("NUM=10 derivefs build");
    expect_runs("top-10");
    mount_project();
    expect_output("xargs < mnt/top-5", "100 99 98 97 96");
    expect_runs("");
}

SCENARIO(confirm_prints_plan_and_prompts)
{
    write_download_and_top();
    expect_message("echo n | derivefs build --confirm", "top-5");
    expect_runs("");
    run_checked("echo y | derivefs build --confirm");
    expect_runs("download top-5");
}

SCENARIO(real_file_counts_as_built_without_timecheck)
{
    write_download_and_top();
    write_file("table", "7\n");
    mount_project();
    expect_output("cat mnt/top-5", "7");
    expect_runs("top-5");
    run_checked("derivefs build --force table");
    expect_output("head -n 1 mnt/top-5", "100");
}

SCENARIO(step_without_inputs_runs_once_per_mount)
{
    mount_drakefile("out <-\n  record_run step; echo x > $OUTPUT\n");
    run_checked("cat mnt/out mnt/out");
    expect_runs("step");
    remount_project();
    run_checked("cat mnt/out");
    expect_runs("step");
}

/* Each builds `out`. */
static const struct {
    const char *steps, *output;
} WORKFLOWS[] = {
    {"mid <- in/a\n  tr a-z A-Z < in/a > mid\nout <- mid\n  cat mid mid > out\n", "ONE\nONE"},
    {"out <- in/a [python]\n"
     "  with open('$[OUTPUT]', 'w') as out:\n"
     "      for line in open('$[INPUT]'):\n"
     "\n"
     "          out.write(line.title())\n",
     "One"},
    {"out <- in/a\n\tif true; then\n\t\tcat $INPUT\n\tfi > $OUTPUT\n", "one"},
    {"WHO=you\nout <- in/a\n  cat > $OUTPUT << END\n  to $[WHO]\n    ; $(cat $INPUT)\n  END\n",
     "to you\n  ; one"},
    {"up()\n  tr a-z A-Z < $INPUT > $OUTPUT\nout <- in/a [method:up]\n", "ONE"},
    {"up()\n  tr a-z A-Z < $INPUT > $OUTPUT\n"
     "out <- in/a [method:up method-mode:append]\n  echo more >> $OUTPUT\n",
     "ONE\nmore"},
    {"up()\n  false\nout <- in/a [method:up method-mode:replace]\n  cp $INPUT $OUTPUT\n", "one"},
    {"BASE=in/\n!out <- a, ?absent\n  echo $INPUTN \"[$INPUT1]\" $(cat $INPUT0) > $OUTPUT\n",
     "2 [] one"},
    {"side, out <- in/a,\n  in/a\n  echo x > $OUTPUT0; cat $INPUTS > $OUTPUT1\n", "one\none"},
    {"WORD=$(echo made)\nout <- in/a\n  echo $WORD > $OUTPUT\nWORD=later\n", "made"},
    {"\xef\xbb\xbfout <- in/a\r\n  cat $INPUT > $OUTPUT\r\n", "one"},
};

SCENARIO_EACH(valid_workflow_builds, WORKFLOWS)
{
    mount_drakefile(WORKFLOWS[row].steps);
    expect_output("cat mnt/out", WORKFLOWS[row].output);
}

SCENARIO(patterns_work_in_braces)
{
    write_days("in/%F", "2024-02-01", "2024-02-29", "%d");
    mount_drakefile("YEAR/{YEAR}-{MONTH} <- in/{YEAR}-{MONTH}-{MDAY}\n"
                    "  echo $MONTH $(cat $INPUTS | wc -l) > $OUTPUT\n");
    expect_output("cat mnt/YEAR/2024-02", "02 29");
}

SCENARIO(tags_select_steps)
{
    mount_drakefile("first, %early <- in/a\n  record_run first; cat $INPUT > $OUTPUT\n"
                    "second <- %early\n  record_run second; echo done > $OUTPUT\n"
                    "%publish <- second\n  record_run publish\n");
    run_checked("derivefs build %early");
    expect_runs("first");
    expect_output("ls mnt | xargs; cat mnt/second; derivefs build > /dev/null",
                  "first second\ndone");
    expect_runs("second");
    run_checked("derivefs build %publish");
    expect_runs("publish");
}

SCENARIO(empty_output_propagates_changes)
{
    mount_drakefile("loaded <- in/a\n  cp $INPUT database; touch $OUTPUT\n"
                    "report <- loaded\n  cat database > $OUTPUT\n");
    expect_output("cat mnt/report", "one");
    write_file("in/a", "two");
    expect_output("cat mnt/report", "two");
}

SCENARIO(included_files_are_loaded_and_reloaded)
{
    write_file("shared.d", "WORD=included\n");
    write_file("called.d", "WORD=private\ncalled <- in/a\n  echo $[WORD] > $OUTPUT\n");
    write_file("sub/steps.d", "here <- local\n  cat local > $OUTPUT\n");
    write_file("sub/local", "in context\n");
    mount_drakefile("%include shared.d\n%call called.d\n%context sub/steps.d\n"
                    "out <- in/a\n  echo $[WORD] > $OUTPUT\n");
    expect_output("cat mnt/out mnt/called mnt/sub/here", "included\nprivate\nin context");
    write_file("shared.d", "WORD=edited\n");
    expect_output("cat mnt/out", "edited");
}

SCENARIO(directory_input_tracks_files_recursively)
{
    mount_drakefile(
        "out <- in\n  record_run all; find $INPUT -type f | sort | xargs cat > $OUTPUT\n");
    expect_output("cat mnt/out; touch in in/a; cat mnt/out", "one\none");
    expect_runs("all");
    write_file("in/deep/er/b", "two\n");
    expect_output("cat mnt/out", "one\ntwo");
    write_file("in/deep/er/b", "six\n");
    expect_output("cat mnt/out", "one\nsix");
    expect_output("rm in/a; cat mnt/out", "six");
}

static const struct {
    const char *step, *construct;
} UNSUPPORTED_STEPS[] = {
    {"/usr <- in\n  true\n", "trailing slash"},
    {"out <- $[UNSET]\n  true\n", "UNSET"},
    {"out <- in [method:unknown]\n", "unknown"},
};

SCENARIO_EACH(unsupported_step_reports_construct_and_location, UNSUPPORTED_STEPS)
{
    write_drakefile(format_string("; Line one.\n%s", UNSUPPORTED_STEPS[row].step));
    expect_exit("derivefs check 2>&1 | grep 'Drakefile:2:[0-9]*: '", 2,
                UNSUPPORTED_STEPS[row].construct);
}
