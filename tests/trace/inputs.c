/* The inputs that a trace discovers, and the accesses that are none. */
#include "tests/support/scenario.h"

static void expect_state(const char *path, const char *state)
{
    expect_output(format_string("derivefs ls %s | cut -f 1", path), state);
}

static const struct {
    const char *setup, *command, *change;
} READS[] = {
    {"echo 1 > config", "cat config", "echo 2 > config"},
    {"echo 1 > config", "cat < config", "echo 2 > new; mv new config"},
    {"echo 1 > ../config", "cat ../config", "echo 2 > ../config"},
    {"echo 1 > a; echo 2 > b; ln -s a config", "cat config", "ln -sfn b config"},
    {"echo 1 > config", "(ln -s config tmp; cat tmp; rm tmp)", "echo 2 > config"},
    {"echo 1 > config", "(ln -sf $PWD/config tmp; cat tmp)", "echo 2 > config"},
    {"touch a; echo 1 > b", "(for f in a b; do ln -sf $f tmp; cat tmp; done)", "echo 2 > b"},
    {"mkdir a; echo 1 > a/config", "(ln -s a tmp; cat tmp/config; rm tmp)", "echo 2 > a/config"},
    {"echo 1 > config", "(mkdir w; cd w; ln -s ../config .; cat config; rm -r ../w)",
     "echo 2 > config"},
    {"echo 1 > a; echo 2 > b; ln -s a config", "(ln -s config tmp; cat tmp; rm tmp)",
     "ln -sfn b config"},
    {"mkdir a b; echo 1 > a/config; echo 2 > b/config; ln -s a current",
     "cat $(realpath current)/config", "ln -sfn b current"},
    {"touch 1 2; ln -s 1 current", "readlink current", "ln -sfn 2 current"},
    {"echo 1 > config", "(cat config || echo 2)", "rm config"},
    {":", "(cat config || echo 1)", "echo 2 > config"},
    {":", "(test -d extra && echo 2 || echo 1)", "mkdir extra"},
    {"mkdir extra; echo 1 > extra/a.csv", "cat extra/*.csv | tail -n 1", "echo 2 > extra/b.csv"},
    {"touch a.csv", "ls *.csv | wc -l", "touch b.csv"},
    {"mkdir extra; touch extra/a.py",
     "python3 -c 'import glob; print(len(glob.glob(\"extra/*.py\")))'", "touch extra/b.py"},
    {"truncate -s 1M large", "expr $(stat -c %s large) / 1048576", "truncate -s 2M large"},
    {"echo 'N = 1' > helper.py; python3 -c 'import helper'",
     "python3 -c 'import helper; print(helper.N)'", "echo 'N = 2 ' > helper.py"},
    {"echo 1 > table", "python3 -c 'print(open(\"table\", \"r+\").read(), end=\"\")'",
     "echo 2 > table"},
    {"mkdir tools; echo 'echo 1' > tools/run; chmod +x tools/run", "(cd tools && ./run)",
     "echo 'echo 2' > tools/run"},
    {"printf '#!/bin/sh\\necho 1' > $SANDBOX/bin/tool; chmod +x $SANDBOX/bin/tool", "tool",
     "sed -i s/1/2/ $SANDBOX/bin/tool"},
    {"echo 'echo 1' > run", "(chmod +x ru[n]; ./ru[n])", "echo 'echo 2' > run"},
    {":", "expr 1", "printf '#!/bin/sh\\necho 2' > $SANDBOX/bin/expr; chmod +x $SANDBOX/bin/expr"},
    {"echo 1 > config; echo '#include <stdio.h>\n"
     "int main(void) { printf(\"%c\\n\", fgetc(fopen(\"config\", \"r\"))); }' |"
     " cc -static -x c - -o model",
     "./model", "echo 2 > config"},
    {"mkdir out; echo 1 > out/other", "cat $(echo out/oth)er", "echo 2 > out/other"},
};

static void set_up_read(int row)
{
    write_file("in/a", "");
    run_checked(READS[row].setup);
    write_rules(format_string("out/a;in/a;%s > OBJECT;\nout/other;in/a;cat DEPEND > OBJECT;",
                              READS[row].command));
}

SCENARIO_EACH(a_change_to_what_a_command_used_rebuilds_its_object, READS)
{
    set_up_read(row);
    mount_project();
    expect_output("cat mnt/out/a", "1");
    expect_state("out/a", "fresh");
    run_checked(READS[row].change);
    expect_output("cat mnt/out/a", "2");
}

SCENARIO_EACH(the_change_is_also_seen_without_a_mount, READS)
{
    set_up_read(row);
    run_checked("derivefs build out/a");
    expect_state("out/a", "fresh");
    run_checked(READS[row].change);
    expect_state("out/a", "stale");
}

SCENARIO(unrelated_changes_run_nothing)
{
    write_file("in/a", "a\n");
    write_file("tree/a", "a\n");
    write_file("extra/a.csv", "a\n");
    write_file("code/helper.py", "N = 1\n");
    write_file("code/main.py", "import helper\nprint(helper.N)\n");
    run_checked("echo 1 > ~/.toolrc; truncate -s 1M large");
    write_rules("out/a;in/a,tree;record_run a && python3 code/main.py > scratch && ls in extra &&"
                " test -s large && cat scratch ~/.toolrc /proc/uptime > OBJECT;\n"
                "out/YEAR;extra/YEAR.csv;cat DEPEND > OBJECT;");
    mount_project();
    run_checked("cat mnt/out/a");
    expect_runs("a");
    run_checked(
        "touch README.md code/unrelated.py code/helper.py in/b extra/{2024.csv,.a.csv.swp}\n"
        "mkdir tree/.git extra/__pycache__; touch tree/.git/HEAD tree/a~\n"
        "echo 2 | tee ~/.toolrc scratch; printf x | dd of=large conv=notrunc; cat mnt/out/a");
    expect_runs("");
}

SCENARIO(the_previous_directory_of_the_shell_is_no_input)
{
    write_rules("out/a;;true; echo 1 > OBJECT;");
    run_checked("mkdir previous; OLDPWD=$PWD/previous derivefs build; rmdir previous");
    expect_state("out/a", "fresh");
}

SCENARIO(a_link_to_the_sources_may_follow_them)
{
    write_file("old/a", "1");
    write_rules("out/a;in/a;cat $(realpath DEPEND) > OBJECT;");
    run_checked("ln -s old in; derivefs build; mv old new; ln -sfn new in");
    expect_state("out/a", "fresh");
}

SCENARIO(the_directory_that_an_export_creates_changes_no_listing)
{
    write_file("in/a", "1");
    write_file("a.cfg", "");
    write_rules("out/daily/{name};in/{name};cat *.cfg DEPEND > OBJECT;");
    run_checked("derivefs export");
    expect_state("out/daily/a", "fresh");
}

SCENARIO(undoing_an_edit_to_a_helper_runs_nothing)
{
    write_file("config", "1");
    mount_rules("out/a;;record_run a && cat config > OBJECT;");
    expect_output("cat mnt/out/a; printf 2 > config; cat mnt/out/a", "12");
    expect_runs("a a");
    expect_output("printf 1 > config; cat mnt/out/a", "1");
    expect_runs("");
}

SCENARIO(a_change_during_the_run_drops_the_result)
{
    write_file("config", "1");
    mount_rules("out/a;;cat config > OBJECT && wait_barrier read;");
    const ShellProcess reader = start_until_barrier("cat mnt/out/a", "read");
    write_file("config", "2");
    release_barrier("read");
    ck_assert_str_eq(wait_for_process(reader).out, "2");
}

SCENARIO(fixing_a_helper_ends_a_failure_at_once)
{
    write_file("settings", "false");
    mount_rules("out/a;;. ./settings && echo good > OBJECT;");
    expect_exit("cat mnt/out/a", 1, "Input/output error");
    expect_state("out/a", "failed");
    write_file("settings", "true");
    expect_output("cat mnt/out/a", "good");
}

SCENARIO(variables_are_inputs_and_are_stored_as_digests)
{
    write_rules("out/text;;echo ${SCALE} $API_TOKEN $TMPDIR | cksum > OBJECT;\n"
                "Option;env;REGION;\nout/option;;printenv REGION | cksum > OBJECT;");
    run_checked(
        "SCALE=first-value REGION=north API_TOKEN=1 derivefs build; ! grep -r first-value .");
    expect_output("SCALE=first-value REGION=north API_TOKEN=2 TMPDIR=/tmp derivefs ls | cut -f 1",
                  "fresh\nfresh");
    expect_message("SCALE=2 REGION=north derivefs why out/text", "$SCALE has changed");
    expect_message("SCALE=first-value derivefs why out/option", "$REGION has changed");
}

SCENARIO(why_lists_discovered_inputs_and_adopt_excuses_them)
{
    write_file("config", "1");
    write_file("optional", "");
    write_file("extra/a", "");
    write_rules("out/a;;record_run a && cat config extra/* optional > OBJECT;");
    run_checked("derivefs build; echo 2 > config");
    expect_runs("a");
    expect_message("derivefs why out/a", "reason:  config has changed");
    expect_output("derivefs why --json out/a | jq -r '.discovered[] | select(.changed).path'",
                  "config");
    expect_message("derivefs why out/a", "listing\textra\n");
    run_checked("rm optional; touch extra/b; derivefs adopt out/a; derivefs build");
    expect_runs("");
    write_file("config", "3");
    expect_state("out/a", "stale");
}

SCENARIO(installed_software_is_an_input_only_if_tracked)
{
    write_file("env/pyvenv.cfg", "");
    write_script("env/bin/tool", "echo 1");
    write_rules("out/a;;$(echo env/bin/to)ol > OBJECT;\n"
                "Option;software;track;\nout/b;;$(echo env/bin/to)ol > OBJECT;");
    run_checked("derivefs build");
    write_script("env/bin/tool", "echo 22");
    expect_output("derivefs ls | cut -f 1", "fresh\nstale");
    expect_message("derivefs why out/a", "the program env/bin/tool has changed");
}

SCENARIO(a_discovered_dated_source_follows_the_purge_rules)
{
    write_days("raw/%F", "2024-01-01", "2024-01-04", "%d");
    write_file("title", "");
    mount_rules("daily/YEAR-MONTH-MDAY;raw/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"
                "total;title;record_run total && cat raw/* > OBJECT;");
    expect_output("paste -sd '' mnt/total", "01020304");
    expect_output("rm raw/2024-01-01; paste -sd '' mnt/total", "01020304");
    expect_state("total", "kept");
    unmount_project();
    expect_state("total", "kept");
    write_file("raw/2024-01-03", "corrected");
    expect_state("total", "outdated");
    expect_runs("total");
    run_checked("derivefs adopt total");
    expect_state("total", "kept");
    run_checked("derivefs build --force total");
    mount_project();
    expect_output("paste -sd '' mnt/total", "02corrected04");
}

SCENARIO(removing_a_discovered_source_while_an_older_one_stays_rebuilds)
{
    write_days("raw/%F", "2024-01-01", "2024-01-03", "%d");
    write_file("title", "");
    mount_rules("daily/YEAR-MONTH-MDAY;raw/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"
                "total;title;cat raw/* > OBJECT;");
    expect_output("(cat mnt/total; rm raw/2024-01-02; cat mnt/total) | paste -sd ''", "0102030103");
}

SCENARIO(a_filter_with_another_operand_is_traced)
{
    write_file("in/a", "a\nb\n");
    write_file("patterns", "a\n");
    mount_rules("out/a;in/a;grep -fpatterns DEPEND > OBJECT;\n"
                "out/b;in/a;sort DEPEND | cat - patterns > OBJECT;");
    expect_output("cat mnt/out/{a,b} | paste -s", "a\ta\tb\ta");
    expect_output("echo b > patterns; cat mnt/out/{a,b} | paste -s", "b\ta\tb\tb");
}

SCENARIO(the_target_of_an_output_that_is_a_link_is_an_input)
{
    write_file("static/table", "1");
    mount_rules("out/a;;ln -s ../static/table OBJECT;");
    expect_output("cat mnt/out/a; printf 2 > static/table; cat mnt/out/a", "12");
}
