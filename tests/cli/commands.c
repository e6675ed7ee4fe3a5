/* Tests each subcommand, both standalone and through a mount's control socket. */
#include "tests/support/scenario.h"

static const bool MOUNTED[] = {false, true};

/* Creates sources for January and two days of February. */
static void set_up_project(bool mounted)
{
    write_rules(
        "day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;record_run MONTH-MDAY && grep -v bad DEPEND > "
        "OBJECT || { echo no good; exit 3; };\n"
        "month/YEAR-MONTH;day/YEAR-MONTH-MDAY;record_run MONTH && cat DEPEND > OBJECT;\n");
    write_days("in/%F", "2024-01-01", "2024-02-02", "%d");
    if (mounted)
        mount_project();
}

SCENARIO_EACH(query_commands_run_no_jobs, MOUNTED)
{
    set_up_project(MOUNTED[row]);
    expect_output("derivefs ls month", "unbuilt\tmonth/2024-01");
    expect_output("derivefs ls --from 2024-01-31 --to 2024-02-01 ./day/",
                  "unbuilt\tday/2024-01-31\nunbuilt\tday/2024-02-01");
    expect_output("derivefs ls $PWD/month/2024-02", "missing-parents\tmonth/2024-02");
    expect_output("derivefs check",
                  "day/YEAR-MONTH-MDAY: 33 members, staged\nmonth/YEAR-MONTH: 1 member, staged");
    expect_message("derivefs why month/2024-02", "day/2024-02-29");
    expect_message("derivefs why month/2024-01", "rule:    dependencies.dat:2");
    expect_message("derivefs why day --from 2024-02-02", "day/2024-02-02: unbuilt");
    expect_message("derivefs status", "gaps: 2024-02\n");
    expect_message("derivefs status --calendar day", "2024-02  oo\n");
    expect_message("derivefs graph", "t1 -> t2");
    expect_message("derivefs report", "2024-01-01..2024-02-02: unbuilt");
    expect_message("derivefs build -n month", "32. month/2024-01: ");
    expect_runs("");
}

SCENARIO_EACH(unknown_path_exits_with_status_1, MOUNTED)
{
    set_up_project(MOUNTED[row]);
    const char *const commands[] = {"ls",    "why",    "log",    "status",  "build",
                                    "adopt", "export", "forget", "build -n"};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        expect_exit(format_string("derivefs %s dya/2024-01-01", commands[i]), 1, "dya/2024-01-01");
    expect_exit("derivefs build month/2024-02", 1, "month/2024-02");
    expect_exit("derivefs log day/2024-01-01", 1, "no command has run");
    expect_exit("derivefs why day", 2, "holds 33 objects");
}

SCENARIO_EACH(build_continues_after_failure_and_prints_log, MOUNTED)
{
    set_up_project(MOUNTED[row]);
    write_file("in/2024-01-31", "bad\n");
    expect_exit("derivefs build --from 2024-01-31 day", 1, "  | no good");
    expect_runs("01-31 02-01 02-02");
    expect_output("derivefs log day/2024-01-31", "no good");
    write_file("in/2024-01-31", "31\n");
    expect_output("derivefs build --from 2024-01-31 day 2>&1", "");
    expect_runs("01-31");
    run_checked("derivefs build --force day/2024-02-01");
    expect_runs("02-01");
}

SCENARIO_EACH(blocking_limit_exits_with_status_75, MOUNTED)
{
    write_rules("Option;Limit_FilePattern;^go$;\nOption;Limit_FileWorkDir;in;\n"
                "Option;Limit_FileCount;1;\nout/a;in/a;cp DEPEND OBJECT;");
    write_file("in/a", "rain");
    if (MOUNTED[row])
        mount_project();
    expect_exit("derivefs build", 75, "1 to retry later");
    run_checked("derivefs build --force out/a");
}

SCENARIO_EACH(json_matches_documented_schemas, MOUNTED)
{
    set_up_project(MOUNTED[row]);
    run_checked("derivefs build day/2024-01-01");
    expect_output(
        "derivefs ls --json month | jq -c .",
        "[{\"path\":\"month/2024-01\",\"state\":\"unbuilt\",\"type\":\"month/YEAR-MONTH\","
        "\"period\":{\"start\":\"2024-01-01T00:00\",\"end\":\"2024-02-01T00:00\"},"
        "\"only_copy\":false}]");
    expect_output("derivefs why --json day/2024-01-01 | jq -c '[keys_unsorted, .parents]'",
                  "[[\"path\",\"state\",\"reason\",\"rule\",\"command\",\"parents\",\"missing\","
                  "\"discovered\",\"notes\"],"
                  "[{\"path\":\"in/2024-01-01\",\"state\":\"fresh\",\"source\":true}]]");
    expect_output(
        "derivefs status --json | jq -c '[.types[0].states.fresh, .types[1].gaps, .store.bytes]'",
        "[1,[{\"start\":\"2024-02-01T00:00\",\"end\":\"2024-03-01T00:00\"}],3]");
    expect_output(
        "derivefs jobs --json | jq -c 'map([.path, .state, .started_by, .ended >= .started])'",
        MOUNTED[row] ? "[[\"day/2024-01-01\",\"done\",\"build\",true]]" : "[]");
}

SCENARIO_EACH(confirm_prints_plan_and_prompts, MOUNTED)
{
    set_up_project(MOUNTED[row]);
    expect_exit("echo n | derivefs build --confirm day/2024-01-01", 1, "1. day/2024-01-01");
    expect_exit("derivefs build --confirm day/2024-01-01", 1, "nothing was run");
    expect_runs("");
    run_checked("echo y | derivefs build --confirm day/2024-01-01");
    expect_runs("01-01");
    expect_output("derivefs build --confirm day/2024-01-01 2>&1", "Nothing to do.");
}

SCENARIO(compatibility_options_are_accepted)
{
    set_up_project(false);
    run_checked("mv dependencies.dat rain.dat");
    expect_message("derivefs build --passive --depend=rain.dat", "34. ");
    run_shell("derivefs build -w rain.dat --tmax=0");
    expect_runs("");
    run_checked("derivefs build -w rain.dat --level=2");
    expect_output("derivefs -r rain.dat ls | grep -v fresh", "unbuilt\tmonth/2024-01");
    take_recorded_runs();
    write_file("in/2024-02-02", "corrected\n");
    run_checked("derivefs build -w rain.dat --update=new");
    expect_runs("01");
    run_checked("derivefs build -w rain.dat --update=all");
    expect_runs("02-02");
}

SCENARIO_EACH(exported_results_can_be_adopted, MOUNTED)
{
    set_up_project(MOUNTED[row]);
    run_checked(
        "mkdir elsewhere; cd elsewhere; derivefs export -r ../dependencies.dat --into out month");
    expect_output("wc -l < elsewhere/out/month/2024-01", "31");
    run_checked("derivefs export day/2024-02-01; derivefs forget day/2024-02-01");
    take_recorded_runs();
    run_checked("derivefs adopt day/2024-02-01; derivefs build day/2024-02-01; derivefs verify");
    expect_runs("");
    run_checked("derivefs gc --max-size 1");
    expect_output("derivefs status --json | jq '.store.files < 2'", "true");
}

SCENARIO_EACH(terminal_output_has_progress_and_colour_and_is_escaped, MOUNTED)
{
    write_rules("out/YEAR{n};in/YEAR{n};printf '\\033[2J' && sleep 0.3 && cp DEPEND OBJECT;");
    write_file("in/2024\033[2J", "rain");
    if (MOUNTED[row])
        mount_project();
    g_setenv("TERM", "xterm", true);
    g_unsetenv("NO_COLOR");
    const char *output = run_checked("script -qec 'derivefs build; derivefs ls; derivefs why out; "
                                     "derivefs log out; derivefs status --calendar' /dev/null");
    ck_assert_ptr_nonnull(strstr(output, "\r[0/1] out/2024\\x1b[2J\033[K"));
    ck_assert_ptr_nonnull(strstr(output, "1 command ran; 1 of 1 object done"));
    ck_assert_ptr_nonnull(strstr(output, "\033[32m#"));
    ck_assert_ptr_null(strstr(output, "\033[2J"));
    ck_assert_ptr_null(strchr(
        run_checked("NO_COLOR=1 script -qec 'derivefs status --calendar' /dev/null"), '\033'));
}

SCENARIO(empty_project_reports_its_cause)
{
    write_rules("out/YEAR;inn/YEAR;cp DEPEND OBJECT;");
    write_file("in/2024", "rain");
    expect_message("derivefs ls", "`derivefs check` says why");
    expect_message("derivefs build", "`derivefs check` says why");
    expect_message("derivefs check", "0 members, staged\n  dependencies.dat:1: ");
    expect_message("derivefs check", "inn");
}
