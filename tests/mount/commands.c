/* Command execution, failures, and commands that modify their inputs. */
#include "tests/mount/mount_fixture.h"

SCENARIO(failure_returns_eio_and_never_previous_version)
{
    mount_command("record_run try; echo to stdout; echo to stderr >&2; grep one DEPEND > OBJECT");
    expect_output("cat mnt/out/a", "one");
    write_file("in/a", "two");
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    expect_exit("stat mnt/out/a", 1, EIO_MESSAGE);
    expect_state("out/a", "failed");
    expect_message("derivefs log out/a", "to stdout\nto stderr");
    expect_runs("try try");

    expect_exit("derivefs build", 1, "out/a");
    expect_runs("try");
    write_file("in/a", "one more");
    expect_output("cat mnt/out/a", "one more");
}

static const struct {
    const char *command, *message;
} FAILURES[] = {
    {"echo half > OBJECT; exit 3", "3"},
    {"echo half > OBJECT; kill -KILL $$", "Killed"},
    {"false; echo half > OBJECT", "status"},
    {"true DEPEND OBJECT", "out/a"},
    {"mkdir OBJECT", "out/a"},
    {"zcat DEPEND | sed s/^/half/ > OBJECT", "lenient"},
    {"no-such-program DEPEND > OBJECT", "not found"},
};

SCENARIO_EACH(failed_command_caches_nothing, FAILURES)
{
    mount_sample(format_string("out/a;in/a;%s;\ntop;out/a;record_run top; cat DEPEND > OBJECT;\n",
                               FAILURES[row].command));
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    expect_exit("cat mnt/top", 1, EIO_MESSAGE);
    expect_message("derivefs why out/a || true; derivefs log out/a", FAILURES[row].message);
    remount_project();
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    expect_runs("");
}

static const struct {
    const char *rules, *output;
} SUCCESSES[] = {
    {"out/a;in/a;yes | head -n 1 > OBJECT && cat DEPEND >> OBJECT;", "y\none"},
    {"out/a;in/a;grep absent DEPEND | wc -l > OBJECT;", "0"},
    {"Option;lenient;yes;\nout/a;in/a;false; zcat DEPEND | wc -c > OBJECT;", "0"},
    {"out/a;in/a;cat DEPEND > OBJECT.tmp && mv OBJECT.tmp OBJECT;", "one"},
    {"out/a;in/a;cat - DEPEND > OBJECT;", "one"},
    {"out/a;in/a;ls /proc/self/fd > OBJECT;", "0\n1\n2\n3"},
    {"out/{name};in/{name};printenv name > OBJECT;", "a"},
    {"out/a;in/a;test ! -e OBJECT; echo OBJECT | grep -o out/a$ > OBJECT;", "out/a"},
};

SCENARIO_EACH(valid_command_succeeds, SUCCESSES)
{
    mount_sample(SUCCESSES[row].rules);
    expect_output("cat mnt/out/a", SUCCESSES[row].output);
}

SCENARIO(timeout_kills_grandchildren)
{
    write_script("spawn", "trap '' TERM; sleep 1000 & echo $! > grandchild.pid; wait");
    mount_sample("Option;timeout;1s;\nout/a;in/a;echo half > OBJECT; ./spawn;\n");
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    expect_message("derivefs why out/a", "time");
    wait_until("test -s grandchild.pid && ! kill -0 $(cat grandchild.pid)");
}

static const char *const LINK_COMMANDS[] = {"ln -s $PWD/outside OBJECT", "ln outside OBJECT"};

SCENARIO_EACH(linked_output_is_copied, LINK_COMMANDS)
{
    write_file("outside", "as built");
    mount_command(LINK_COMMANDS[row]);
    expect_output("stat -c '%F %h' mnt/out/a", "regular file 1");
    expect_output("stat -c '%a %h' outside", "644 1");
    write_file("outside", "tampered");
    expect_output("derivefs verify >&2; grep -rh -e built -e tampered .derivefs/blobs", "as built");
}

static const char *const INPUT_MUTATORS[] = {
    "chmod u+w DEPEND; printf ' more' >> DEPEND; cat DEPEND > OBJECT",
    "mv DEPEND OBJECT; chmod u+w OBJECT; printf ' more' >> OBJECT",
    "ln DEPEND OBJECT; chmod u+w OBJECT; printf ' more' >> OBJECT",
    "sed -i 's/$/ more/' DEPEND; cp DEPEND OBJECT; rm -f DEPEND",
};

SCENARIO_EACH(command_cannot_modify_derived_parent, INPUT_MUTATORS)
{
    mount_sample(format_string(COPY_RULE "top;out/a;%s;\n", INPUT_MUTATORS[row]));
    expect_output("cat mnt/top", "one more");
    expect_output("cat mnt/out/a", "one");
    run_checked("derivefs verify");
    expect_runs("copy-a");
}

SCENARIO(eleven_thousand_parents_are_passed_in_order)
{
    write_days("archive/%F.txt", "1990-01-01", "2020-02-12", "%F");
    mount_rules("direct;archive/YEAR-MONTH-MDAY.txt;cat DEPEND > OBJECT;\n"
                "shell;archive/YEAR-MONTH-MDAY.txt;if true; then cat DEPEND; fi > OBJECT;\n"
                "listed;archive/YEAR-MONTH-MDAY.txt;xargs cat < DEPENDLIST > OBJECT;\n");
    expect_output("sort -cu mnt/direct; wc -l < mnt/direct", "11000");
    run_checked("cmp mnt/direct mnt/shell; cmp mnt/direct mnt/listed");
}

static const char *const SPECIAL_NAMES[] = {"two  words",
                                            "it's",
                                            "say \"hi\"",
                                            "$(record_run injected)",
                                            "`record_run injected`",
                                            "line\nbreak",
                                            "-n",
                                            "a;record_run injected",
                                            "back\\slash",
                                            "*",
                                            "$HOME",
                                            "OBJECT YEAR",
                                            "{name}",
                                            "caf\xe9",
                                            "'$(record_run injected)'"};

static const char *const QUOTING_STYLES[] = {
    "cat DEPEND > OBJECT; printf %s {name} >> OBJECT",
    "cat \"DEPEND\" > \"OBJECT\"; printf %s \"{name}\" >> OBJECT",
    "cat 'DEPEND' > 'OBJECT'; printf %s '{name}' >> OBJECT",
    "printf %s \"$(cat DEPEND)\" {name} | cat > OBJECT",
};

SCENARIO_EACH(special_names_are_passed_literally, QUOTING_STYLES)
{
    write_rules(
        format_string("{name}.out;{name}.mid;%s;\n{name}.mid;{name}.in;cat DEPEND > OBJECT;\n",
                      QUOTING_STYLES[row]));
    for (size_t i = 0; i < G_N_ELEMENTS(SPECIAL_NAMES); i++)
        write_file(format_string("%s.in", SPECIAL_NAMES[i]), format_string("%zu:", i));
    mount_project();
    for (size_t i = 0; i < G_N_ELEMENTS(SPECIAL_NAMES); i++)
        ck_assert_str_eq(read_file(format_string("mnt/%s.out", SPECIAL_NAMES[i])),
                         format_string("%zu:%s", i, SPECIAL_NAMES[i]));
    expect_runs("");
}

SCENARIO(command_may_read_mount_with_one_job_slot)
{
    write_sample(COPY_RULE "top;;cat mnt/out/a > OBJECT;\n");
    mount_with_options("-j 1");
    expect_output("cat mnt/top", "one");
    write_file("in/a", "two");
    expect_output("cat mnt/top", "two");
}

SCENARIO(command_reading_its_own_object_fails)
{
    mount_command("cat mnt/out/a > OBJECT");
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
}

SCENARIO(parents_are_built_in_parallel)
{
    write_rules(
        "out/{n};in/{n};wait_barrier {n}; cat DEPEND > OBJECT;\ntop;out/{n};cat DEPEND > OBJECT;");
    run_checked("mkdir in; for n in 1 2 3; do echo $n > in/$n; done");
    mount_with_options("-j 3");
    const ShellProcess reader = start_process("xargs < mnt/top");
    wait_until("cd $SANDBOX/log; ls {1,2,3}.reached && touch {1,2,3}.open");
    expect_process_output(reader, "1 2 3");
}

SCENARIO(jobs_option_limits_one_rule)
{
    write_rules("Option;jobs;1;\n"
                "out/{n};in/{n};mkdir lock; sleep 0.05; cat DEPEND > OBJECT; rmdir lock;\n"
                "top;out/{n};cat DEPEND > OBJECT;\n");
    run_checked("mkdir in; for n in 1 2 3 4; do echo $n > in/$n; done");
    mount_with_options("-j 4");
    expect_output("xargs < mnt/top", "1 2 3 4");
}

SCENARIO(script_with_hard_coded_paths_runs_in_place)
{
    write_script("legacy", "tr a-z A-Z < out/a > up/a");
    write_file("up/a", "edited by hand");
    mount_sample(COPY_RULE "up/a;out/a;./legacy;\n");
    expect_message("derivefs check | grep up/a", "in place");
    expect_output("cat mnt/up/a", "ONE");
    run_checked("grep -r 'edited by hand' .derivefs/salvage");
    write_file("in/a", "two");
    expect_output("cat mnt/up/a", "TWO");

    write_script("legacy", "echo half > up/a; false");
    expect_exit("cat mnt/up/a", 1, EIO_MESSAGE);
    expect_absent("up/a");
}

SCENARIO(in_place_option_passes_real_paths)
{
    mount_sample("Option;in-place;yes;\nout/a;in/a;realpath --relative-to=. OBJECT > OBJECT;\n");
    expect_output("cat mnt/out/a", "out/a");
}

SCENARIO(cached_input_links_are_reused_only_while_valid)
{
    run_checked("mkdir in; for n in 1 2 3; do echo $n > in/$n; done");
    mount_rules("day/{n};in/{n};cat DEPEND > OBJECT;\n"
                "all;day/*;cat DEPEND > OBJECT;\n"
                "mutator;day/1;echo x >> DEPEND; cat DEPEND > OBJECT;\n");
    expect_output("xargs < mnt/all", "1 2 3");
    expect_output("find .derivefs/blobs -type f -links 2 | wc -l", "3");
    expect_output("echo two > in/2; xargs < mnt/all", "1 two 3");
    expect_output("cat mnt/mutator mnt/day/1 | xargs", "1 x 1");
    expect_output("echo one > in/1; xargs < mnt/all", "one two 3");
    run_checked("blob=$(grep -rlx two .derivefs/blobs | xargs ls -S | tail -n 1);"
                "chmod u+w $blob; echo bad > $blob");
    expect_output("echo three > in/3; xargs < mnt/all", "one two three");
    expect_output("derivefs gc > /dev/null; find .derivefs/work -type f | wc -l", "0");
}

SCENARIO(shell_variable_name_may_contain_time_variable)
{
    write_rules("out/YEAR-MONTH;in/YEAR-MONTH;BASE_YEAR=1990; echo $BASE_YEAR ${REF_YEAR} "
                "${#MONTH} day_YEAR $YEAR YEAR > OBJECT;");
    expect_output("mkdir in; touch in/2024-01; REF_YEAR=1991 derivefs export; cat out/2024-01",
                  "1990 1991 2 day_2024 2024 2024");
}
