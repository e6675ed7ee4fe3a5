/* Rule files with loops and errors, and edits while mounted. */
#include "tests/mount/mount_fixture.h"

static const char *const RULE_LOADING_COMMANDS[] = {
    "derivefs check",
    "derivefs build",
    "derivefs mount dependencies.dat mnt",
};

SCENARIO_EACH(every_error_reports_file_line_and_cause, RULE_LOADING_COMMANDS)
{
    write_rules("out/a;$nowhere$/a;cat DEPEND > OBJECT;\n"
                "# Fine.\n"
                "out/YEAR;in/YEAR[* YEAR=2011-2009 *];cat DEPEND > OBJECT;\n"
                "Option;timeuot;10m;\n"
                "out/b;in/b;cat DEPEND > OBJECT;\n"
                "a line with no fields\n");
    run_checked("mkdir mnt");
    expect_exit(RULE_LOADING_COMMANDS[row], 2, "out/a;$nowhere$/a;cat");
    run_checked(format_string("%s > errors 2>&1 || true", RULE_LOADING_COMMANDS[row]));
    expect_message("grep 'dependencies.dat:1:[0-9]*: ' errors", "nowhere");
    expect_message("grep 'dependencies.dat:3:[0-9]*: ' errors", "2011");
    expect_message("grep 'dependencies.dat:4:[0-9]*: ' errors", "timeuot");
    expect_output("grep -o 'dependencies.dat:[0-9]*' errors | cut -d : -f 2 | uniq | xargs",
                  "1 3 4 6");
}

SCENARIO(bom_and_crlf_do_not_change_rules)
{
    write_file("in/b", "two");
    mount_sample("Define;from;in;\n\n# Upper case.\n"
                 "d\u00e9j\u00e0/{name};$from$/{name};\\\n  record_run up && tr a-z A-Z < DEPEND > "
                 "OBJECT\n");
    write_file("problem_files.dat", "in/b\n");
    expect_output("cat mnt/d\u00e9j\u00e0/*", "ONE");
    unmount_project();

    run_checked(
        "sed -i '1s/^/\\xef\\xbb\\xbf/; s/[^\\\\]$/& /; s/$/\\r/' *.dat; truncate -s -2 *.dat");
    mount_project();
    expect_output("cat mnt/d\u00e9j\u00e0/*", "ONE");
    expect_runs("up");
}

SCENARIO(loop_expands_rules_in_objects_and_lists_in_parents)
{
    write_file("in/b", "two");
    mount_sample("Define;x;b,a;\n"
                 "each/%x%;in/%x%;echo %x% $(cat DEPEND) $(date -ud @0 +%Y%m%d) > OBJECT;\n"
                 "all;each/%x%;cat DEPEND > OBJECT;\n");
    expect_output("cat mnt/all", "b two 19700101\na one 19700101");
}

SCENARIO(one_run_builds_several_objects)
{
    mount_sample(
        "up,size;in/a;record_run both; tr a-z A-Z < DEPEND > OBJECT1; wc -c < DEPEND > OBJECT2;");
    expect_output("cat mnt/size mnt/up", "3\nONE");
    expect_runs("both");
}

SCENARIO(variable_can_be_overridden)
{
    write_rules("Define;word;default;\nout;;echo $word$ > OBJECT;\n");
    mount_with_options("-D word=other");
    expect_output("cat mnt/out", "other");
}

SCENARIO(cycle_is_reported)
{
    write_rules("hen;egg;cat DEPEND > OBJECT;\negg;hen;cat DEPEND > OBJECT;\n");
    expect_exit("derivefs build hen", ANY_FAILURE, "cycle");
    expect_message("derivefs build hen", "egg");
}

SCENARIO(rule_edit_takes_effect_at_next_access)
{
    mount_and_read_copy();
    write_rules(COPY_RULE "more/{name};out/{name};tr a-z A-Z < DEPEND > OBJECT;\n");
    expect_output("cat mnt/more/a", "ONE");
    expect_runs("");
    expect_output("sed -i 's/a-z A-Z/o 0/' dependencies.dat; cat mnt/more/a", "0ne");
    write_rules(COPY_RULE);
    expect_output("ls mnt", "out");
    expect_absent("mnt/more/a");
}

#define BROKEN_RULE "other;$nowhere$/a;cat DEPEND > OBJECT;\n"
#define UNRELATED_RULE "plain;in/a;cat DEPEND > OBJECT;\n"

/* Each replaces COPY_RULE. */
static const char *const EDITED_RULES[] = {
    "",
    "out/{name};$nowhere$/{name};cat DEPEND > OBJECT;\n",
    "out/{name};in/{name};echo new > OBJECT;\n",
    "Option;timeuot;1m;\n" COPY_RULE,
    "Option;max-age;1m;\n" COPY_RULE,
    "out/a;in/a;echo overrides > OBJECT;\n" COPY_RULE,
};

SCENARIO_EACH(only_unchanged_rules_are_served_after_invalid_edit, EDITED_RULES)
{
    mount_sample(COPY_RULE UPPER_RULE UNRELATED_RULE);
    expect_output("cat mnt/up/a mnt/plain", "ONEone");
    write_rules(format_string(BROKEN_RULE "%s" UPPER_RULE UNRELATED_RULE, EDITED_RULES[row]));
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    expect_exit("cat mnt/up/a", 1, EIO_MESSAGE);
    expect_output("printf two > in/a; cat mnt/plain; printf one > in/a", "two");
    expect_message("derivefs why out/a", "the rule files have errors");
    expect_message("derivefs status", "dependencies.dat:1:");
    expect_message("cat $SANDBOX/log/daemon", "dependencies.dat:1:");
    expect_exit("derivefs build plain", 2, "dependencies.dat:1:");
    expect_exit("derivefs export --into www", 2, "dependencies.dat:1:");
    write_rules(COPY_RULE UPPER_RULE);
    expect_output("derivefs build; cat mnt/up/a", "ONE");
    expect_runs("copy-a up-a");
}

SCENARIO(unchanged_drake_step_is_served_after_invalid_edit)
{
    write_file("in", "one");
    write_drakefile("same <- in\n  cat $INPUT > $OUTPUT\nedited <- in\n  echo old > $OUTPUT\n");
    mount_project();
    write_drakefile("same <- in\n  cat $INPUT > $OUTPUT\nedited <- in\n  echo $[NONE] > $OUTPUT\n");
    expect_output("cat mnt/same", "one");
    expect_exit("cat mnt/edited", 1, EIO_MESSAGE);
}

SCENARIO(missing_rule_file_is_an_error_after_a_grace_period)
{
    mount_and_read_copy();
    expect_output("mv dependencies.dat backup; cat mnt/out/a", "one");
    wait_until("! cat mnt/out/a");
    expect_output("mv backup dependencies.dat; cat mnt/out/a", "one");
}

static const char *const PATHS_INTO_MOUNT[] = {"mnt/out/a", "link/out/a"};

SCENARIO_EACH(reload_of_command_that_names_mount_does_not_deadlock, PATHS_INTO_MOUNT)
{
    mount_and_read_copy();
    expect_output("ln -s mnt link", "");
    write_rules(
        format_string(COPY_RULE "top;in/a;cat %s DEPEND > OBJECT;\n", PATHS_INTO_MOUNT[row]));
    expect_output("cat mnt/top", "oneone");
}

SCENARIO(rule_edit_during_build_gives_new_result)
{
    mount_sample(SLOW_RULE);
    const ShellProcess reader = start_until_barrier("cat mnt/slow/a", "slow");
    write_rules("slow/{name};in/{name};echo edited > OBJECT;\n");
    const ShellProcess later_reader = start_process("cat mnt/slow/a");
    release_barrier("slow");
    expect_process_output(later_reader, "edited");
    ck_assert_int_eq(wait_for_process(reader).status, 0);
    expect_output("cat mnt/slow/a", "edited");
}

/* Each row is {rules, subcommand, expected message}, for sources in/2024-01-01 to in/2024-01-30. */
static const char *const DIAGNOSTICS[][3] = {
    {"o/YEAR-MOTNH;in/YEAR-MOTNH;cp DEPEND OBJECT", "check",
     "did you mean the time variable MONTH?"},
    {"o/YEAR;inn/YEAR;cp DEPEND OBJECT", "check", "the directory inn does not exist"},
    {"o/YEAR;in/YEARMONTHMDAY;cp DEPEND OBJECT", "check", "in has names like 2024-01-"},
    {"o/YEAR;in/YEAR-MONTH-MDAY[* MONTH=06 *];cp DEPEND OBJECT", "check", "and its [* *]"},
    {"o;in/2024-01-01;./plain.sh OBJECT", "build", "chmod +x"},
    {"o/YEAR;;echo YEAR > OBJECT", "ls", "give --years A-B, or define startYear"},
    {"o;in/2024-01-01;sort DEPEND |\n  uniq > OBJECT", "ls", "end that one with \\"},
    {"o;m;cp DEPEND OBJECT\nm;^n;cp DEPEND OBJECT\nn;raw;cp DEPEND OBJECT", "why o",
     "its parent m is missing, for want of raw\n"},
    {"o;extra[* MIN=0 *],needed;cat DEPEND > OBJECT", "why o", "the first is needed\n"},
    {"o;a;cp DEPEND OBJECT\no;b;cp DEPEND OBJECT", "why o", "on line 2, its parent b is missing"},
    {"o/{s}YEAR;{s}/YEAR.*;cat DEPEND > OBJECT", "why o/in2023", "its parent in/2023.* is missing"},
    {"o/MONTH;in/YEAR-MONTH-MDAY[* MIN=40 *];cat DEPEND > OBJECT", "why o/01", "30 of the 40"},
    {"o/YEAR;in/YEAR-MONTH-MDAY[* YEAR=2020 *];cat DEPEND > OBJECT", "why o/2024",
     "filters leave it none"},
    {"o/YEAR{DOY};in/YEAR-MONTH-MDAY[* MINUS3DAY..0, MIN=2 *];cat DEPEND > OBJECT", "why o/2024031",
     "past the latest member"},
};

SCENARIO_EACH(diagnostic_reports_cause, DIAGNOSTICS)
{
    write_days("in/%F", "2024-01-01", "2024-01-30", "%d");
    write_file("plain.sh", "true\n");
    write_rules(DIAGNOSTICS[row][0]);
    expect_message(format_string("derivefs %s", DIAGNOSTICS[row][1]), DIAGNOSTICS[row][2]);
}
