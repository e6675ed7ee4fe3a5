/* Subcommands behave the same with and without a mount. */
#include "tests/mount/mount_fixture.h"

#define CHAIN_RULES                                                                                \
    COPY_RULE "top/{name};out/{name};record_run top-{name} && cat DEPEND > OBJECT;\n"

static void set_up_chain(bool with_mount)
{
    write_sample(CHAIN_RULES);
    write_file("in/b", "two");
    if (with_mount)
        mount_project();
}

SCENARIO_EACH(build_updates_named_objects_and_ls_shows_states, IS_MOUNTED)
{
    set_up_chain(IS_MOUNTED[row]);
    expect_message("derivefs build -n top/a", "record_run copy-a");
    expect_message("derivefs why top/a", "out/a");
    expect_message("derivefs check | grep top/", "2");
    expect_runs("");

    run_checked("derivefs build top/a");
    expect_runs("copy-a top-a");
    expect_output("derivefs ls", "fresh\tout/a\nunbuilt\tout/b\nfresh\ttop/a\nunbuilt\ttop/b");
    run_checked("derivefs build out");
    expect_runs("copy-b");
    run_checked("derivefs build --force top/a");
    expect_runs("top-a");

    write_file("in/a", "changed");
    expect_state("top/a", "stale");
    expect_message("derivefs why out/a", "in/a");
    expect_exit("derivefs build top/c", 1, "top/c");
}

SCENARIO_EACH(build_continues_after_failure, IS_MOUNTED)
{
    set_up_chain(IS_MOUNTED[row]);
    write_rules("bad;in/a;echo the cause >&2; false OBJECT;\n" CHAIN_RULES);
    expect_exit("derivefs build -j 1", 1, "bad");
    expect_runs("copy-a copy-b top-a top-b");
    expect_message("derivefs log bad", "the cause");
}

SCENARIO(path_under_mount_locates_rules)
{
    set_up_chain(true);
    run_checked("cd /; derivefs build $SANDBOX/project/mnt/out/a");
    run_checked("cd mnt/top; derivefs build b");
    expect_runs("copy-a copy-b top-b");
}

SCENARIO(variables_that_differ_from_mount_are_rejected)
{
    write_rules("Define;word;default;\nout;;echo $word$ > OBJECT;\n");
    mount_with_options("-D word=mounted");
    expect_exit("derivefs build -D word=other", ANY_FAILURE, "word");
    expect_output("derivefs build > /dev/null; cat mnt/out", "mounted");
}

SCENARIO(progress_is_shown_only_on_a_terminal)
{
    write_sample("out/{n};in/{n};sleep 0.3; cat DEPEND > OBJECT;\n");
    expect_output("derivefs build 2>&1 | tr -cd '\\r\\033'", "");
    write_file("in/a", "two");
    run_checked("TERM=xterm script -qec 'derivefs build' /dev/null | grep -P '\\r[^\\n]'");
}

SCENARIO(usage_and_argument_errors_are_printed)
{
    expect_message("derivefs --help", "unmount");
    expect_message("derivefs --version", DERIVEFS_VERSION);
    expect_exit("derivefs biuld", 2, "biuld");
    expect_exit("derivefs build --fast", 2, "--fast");
    expect_exit("derivefs build", 2, "dependencies.dat");
}

SCENARIO_EACH(build_accepts_dpc_options, IS_MOUNTED)
{
    set_up_chain(IS_MOUNTED[row]);
    expect_output("derivefs build --passive", run_checked("derivefs build -n"));
    run_checked("derivefs build --level=1");
    expect_runs("");
    run_checked("derivefs build --level=2");
    expect_runs("copy-a copy-b");

    write_file("in/a", "changed");
    write_file("in/c", "new");
    run_checked("derivefs build --update=new out");
    expect_runs("copy-c");
    run_checked("cd in; derivefs build --update=all --depend=../dependencies.dat");
    expect_runs("copy-a top-a top-b top-c");
}

SCENARIO(tmax_starts_no_job_after_deadline)
{
    write_rules("first;;record_run early; sleep 1.2; touch OBJECT;\nnext;first;record_run next; "
                "touch OBJECT;\n");
    run_shell("derivefs build --tmax=0.0003");
    expect_runs("early");
    expect_state("first", "fresh");
}

SCENARIO(w_option_selects_drake_workflow)
{
    write_file("steps.drake", "out <-\n  record_run step; touch $OUTPUT\n");
    run_checked("derivefs build -w steps.drake");
    expect_runs("step");
}
