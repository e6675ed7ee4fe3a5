#include "tests/run/run_fixture.h"

#include <sys/resource.h>

static const char *const names[] = {
    "plain",         "two  words",  "it's",          "\"quoted\"", "$(touch owned)",
    "`touch owned`", "line\nbreak", "back\\slash\\", "*",          "a;b|c&d>e#f",
    "$HOME",         "é ü",         "{a,b}",         "E",          "x\nE\ntouch owned",
};

/* Each prints its output's name between angle brackets. */
static const char *const quoting_cases[] = {
    "printf '<%s>' $[OUTPUT]",
    "printf '<%s>' '$[OUTPUT]'",
    "printf '<%s>' \"$[OUTPUT]\"",
    "printf '<%s>' $'$[OUTPUT]'",
    "printf %s '<'$[OUTPUT]\">\"",
    "printf %s \"$(printf '<%s>' $[OUTPUT])\"",
    "printf %s \"$(printf '<%s>' \"$[OUTPUT]\")\"",
    "printf %s \"`printf '<%s>' '$[OUTPUT]'`\"",
    "printf %s \"$(case a in a) printf '<%s>' $[OUTPUT];; esac)\"",
    "printf %s \"<${unset:-$[OUTPUT]}>\"",
    "printf '<%s>' ${unset:-'$[OUTPUT]'}",
    "printf '<%s>' \"$x\"",
    "v=$[OUTPUT]; printf '<%s>' \"$v\"",
    "v='<'; printf %s \"$v$[OUTPUT]>\"",
    "cat <(printf '<%s>' $[OUTPUT])",
    "head -c -1 <<< '<'$[OUTPUT]'>'",
    "# it's $[OUTPUT]\n  : $((1 << 2)) \\' a#b; printf '<%s>' $[OUTPUT]",
    "head -c -1 <<E\n  <$[OUTPUT]>\n  E",
    "head -c -1 <<E\n  $(printf '<%s>' $[OUTPUT])\n  E",
    "head -c -1 <<'E'\n  <$[OUTPUT]>\n  E",
    "printf '<%s>' \"$(cat <<-\\E\n  $[OUTPUT]\n  \tE\n  )\"",
    ": <<A <<\"B\"\n  it's\n  A\n  \"\n  B\n  printf '<%s>' $[OUTPUT]",
    "env printf '<%s>' $[OUTPUT]",
    "env printf '<%s>' \"$[OUTPUT]\"",
};

SCENARIO_EACH(values_are_never_evaluated, quoting_cases)
{
    const char *rules = format_string("{x} <- in/{x}\n  %s\n", quoting_cases[row]);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        expect_log(rules, names[i], PATHS(format_string("in/%s", names[i])),
                   format_string("<%s>", names[i]));
    expect_output("ls", "Drakefile");
}

SCENARIO(formatted_command_is_equivalent_in_a_shell)
{
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(RunFixture) fixture = run_fixture_new(
            "out/{x};in/{x};printf '<%s>' DEPEND 'DEPEND' \"OBJECT\";",
            format_string("out/%s", names[i]), PATHS(format_string("in/%s", names[i])));
        g_autofree char *line = invocation_format_command(&fixture->run.invocation);
        expect_output(line, format_string("<in/%s><in/%s><out/%s>", names[i], names[i], names[i]));
    }
}

SCENARIO(formatted_command_has_minimal_quoting)
{
    g_autoptr(RunFixture) fixture =
        run_fixture_new("out;in/*;cat DEPEND > OBJECT;", "out", PATHS("in/a", "in/b c"));
    g_autofree char *line = invocation_format_command(&fixture->run.invocation);
    ck_assert_str_eq(line, "cat in/a 'in/b c' > out");
}

static const char *const path_list_cases[][2] = {
    {"DEPEND", "<./-a><b c.x><d.x>"},
    {"'DEPEND'", "<./-a><b c.x><d.x>"},
    {"\"DEPEND\"", "<./-a><b c.x><d.x>"},
    {"\"from DEPEND2\"", "<from b c.x d.x>"},
    {"DEPEND1 DEPEND3", "<./-a>"},
    {"\"DEPEND3\"", "<>"},
    {"OBJECT", "<one><t o>"},
    {"OBJECT2.tmp --to=OBJECT1", "<t o.tmp><--to=one>"},
    {"\"$(cat DEPENDLIST)\"", "<./-a\nb c.x\nd.x>"},
};

SCENARIO_EACH(paths_are_one_argument_each, path_list_cases)
{
    const char *const programs[] = {"printf", "env printf"};
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        expect_log(format_string("one,t o;^-a,*.x,absent;%s '<%%s>' %s;", programs[i],
                                 path_list_cases[row][0]),
                   "one", PATHS("-a", "b c.x", "d.x"), path_list_cases[row][1]);
    expect_output("ls", "dependencies.dat");
}

SCENARIO(a_parent_can_be_the_program)
{
    write_script("tool", "echo \"$@\"");
    expect_log("out;tool;DEPEND DEPEND;", "out", PATHS("tool"), "tool\n");
    expect_log("out;tool;if true; then \"DEPEND\" a; fi;", "out", PATHS("tool"), "a\n");
    expect_log("out;tool;nice ./tool a;", "out", PATHS("tool"), "a\n");
}

SCENARIO(dependlist_rejects_a_newline)
{
    g_autoptr(RunFixture) fixture =
        run_fixture_execute("out;in/*;cat DEPENDLIST;", "out", PATHS("in/a\nb"));
    expect_failure(fixture, RUN_NOT_STARTED, "in/a\\nb");
}

static const char *const arithmetic_commands[] = {
    "echo $(({x} + 1))",         "((v = {x} + 1)); echo $v",  "let v={x}+1; echo $v",
    "[[ {x} -eq 2 ]] && echo 3", "v=(1 2 3); echo ${v[{x}]}", "v=123; echo ${v:{x}}"};

SCENARIO_EACH(arithmetic_accepts_only_integers, arithmetic_commands)
{
    const char *rules = format_string("out/{x};in/{x};%s;", arithmetic_commands[row]);
    expect_log(rules, "out/2", PATHS("in/2"), "3\n");
    g_autoptr(RunFixture) fixture = run_fixture_execute(rules, "out/a[$(touch owned)]", NO_PATHS);
    expect_failure(fixture, RUN_NOT_STARTED, "not a number");
}

SCENARIO(dates_are_in_the_command_and_its_environment)
{
    const char *rule = "out/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;";
    expect_log(format_string("%secho YEAR YeaR MONTH MDAY {2008..YEAR};", rule), "out/2009-05-04",
               NO_PATHS, "2009 09 05 04 2008 2009\n");
    expect_log(format_string("%secho $YEAR $YeaR $MONTH $MDAY;", rule), "out/2009-05-04", NO_PATHS,
               "2009 09 05 04\n");
    expect_log(format_string("%secho YEAR>OBJECT; cat OBJECT;", "YEAR;in/YEAR;"), "2009", NO_PATHS,
               "2009\n");
}

SCENARIO(captures_do_not_set_reserved_variables)
{
    g_setenv("station", "inherited", true);
    expect_log("{PATH}.{LD_PRELOAD}.{station};in/{PATH}.{LD_PRELOAD}.{station};"
               "echo {PATH} $station; env | grep -cx -e PATH=a -e LD_PRELOAD=b || true;",
               "a.b.c", NO_PATHS, "a c\n0\n");
}

SCENARIO(a_drake_step_has_its_paths_and_variables)
{
    expect_log("V=some\n"
               "x, y <- a, ?b, 'c d'\n"
               "  printenv V INPUT INPUT0 INPUT1 INPUT2 INPUTN INPUTS OUTPUT OUTPUT1 OUTPUTN\n"
               "  printf '<%s>' $[INPUTS] \"$[INPUT1]\" $[INPUT2] $[OUTPUTN]\n",
               "x", PATHS("a", "c d"), "some\na\na\n\nc d\n3\na c d\nx\ny\n2\n<a><c d><><c d><2>");
}

static const char *const languages[][3] = {
    {"python", "python3", "import os; print(\"$[INPUT]\", os.environ['OUTPUT'])"},
    {"node", "node", "console.log('$[INPUT]', process.env.OUTPUT)"},
    {"ruby", "ruby", "puts \"$[INPUT] \" + ENV['OUTPUT']"},
    {"R", "Rscript", "writeLines(paste('$[INPUT]', Sys.getenv('OUTPUT')))"},
};

SCENARIO_EACH(interpreter_gets_escaped_values_or_is_reported_missing, languages)
{
    const char *const *language = languages[row];
    const char *path = "in/it's \"#{x}\\";
    g_autoptr(RunFixture) fixture = run_fixture_execute(
        format_string("out <- in/* [%s]\n  %s\n", language[0], language[2]), "out", PATHS(path));
    if (run_shell(format_string("command -v %s", language[1])).status == 0) {
        expect_success(fixture);
        ck_assert_str_eq(run_fixture_get_log(fixture), format_string("%s out\n", path));
    } else {
        expect_failure(fixture, RUN_FAILED, "not found");
        ck_assert_ptr_nonnull(strstr(run_fixture_get_log(fixture), language[1]));
    }
    expect_output("ls", "Drakefile");
}

SCENARIO(a_step_runs_in_its_context)
{
    write_file("sub/steps.d", "out <- in\n  cp $INPUT $OUTPUT\nother <- in\n  basename $PWD; ls\n");
    write_file("sub/in", "rain");
    const char *rules = "%context sub/steps.d\nunused <- x\n  true\n";
    expect_log(rules, "sub/out", PATHS("sub/in"), "");
    expect_output("cat sub/out", "rain");
    expect_log(rules, "sub/other", PATHS("sub/in"), "sub\nin\nout\nsteps.d\n");
}

static const char *const aggregating_rules[] = {
    "out;in/*;env printf '%s\\n' DEPEND > OBJECT;",
    "out;in/*;cp DEPENDLIST OBJECT;",
    "out <- in/*\n  test -n \"$INPUT14999\"\n  env printf '%s\\n' $INPUTS > $OUTPUT\n",
};

SCENARIO_EACH(large_argument_lists_are_supported, aggregating_rules)
{
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = 8 << 20;
    ck_assert_int_eq(setrlimit(RLIMIT_STACK, &stack), 0);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < 15000; i++)
        g_ptr_array_add(paths, g_strdup_printf("in/%0160d", i));
    g_ptr_array_add(paths, nullptr);
    expect_log(aggregating_rules[row], "out", (const char *const *)paths->pdata, "");
    run_checked("seq -f in/%0160g 0 14999 | cmp - out");
}
