/* Values stay text in code that the command passes to another interpreter. */
#include "tests/run/run_fixture.h"

static const char *const names[] = {
    "plain",         "St  Ives",      "it's", "\"quoted\"", "$(touch owned)",
    "`touch owned`", "back\\slash\\", "*",    "a;b|c&d",    "a=1,b",
};

/* Each prints its output's name between angle brackets. */
static const char *const shell_cases[] = {
    "sh -c \"printf '<%s>' $[OUTPUT]\"",
    "sh -c \"printf '<%s>' '$[OUTPUT]'\"",
    "bash -ec 'printf \"<%s>\" \"$[OUTPUT]\"'",
    "bash -o pipefail -c \"printf '<%s>' \\\"$[OUTPUT]\\\"\"; true",
    "env A=1 /bin/sh -c 'printf \"<%s>\" '$[OUTPUT]",
    "echo a | xargs sh -c \"printf '<%s>' $[OUTPUT]\"",
    "sh -c 'printf \"<%s>\" \"$1\"' sh $[OUTPUT]",
    "sh -c \"sh -c 'printf \\\"<%s>\\\" $[OUTPUT]'\"",
    "eval \"printf '<%s>' $[OUTPUT]\"",
    "eval printf \"'<%s>'\" $[OUTPUT]",
    "printf %s \"$(eval 'printf \"<%s>\" $[OUTPUT]')\"",
    "trap 'printf \"<%s>\" $[OUTPUT]' EXIT",
    "flock Drakefile -c \"printf '<%s>' $[OUTPUT]\"",
    "sh <<E\n  printf '<%s>' $[OUTPUT]\n  E",
    "bash -s <<'E'\n  printf '<%s>' \"$[OUTPUT]\"\n  E",
    "bash <<< \"printf '<%s>' $[OUTPUT]\"",
    "python3 -Sc 'import sys; print(end=f\"<{sys.argv[1]}>\")' $[OUTPUT]",
    "printf '<%s>' \"$(echo sh -c >/dev/null $[OUTPUT])$[OUTPUT]\"",
};

SCENARIO_EACH(values_stay_text_in_nested_shells, shell_cases)
{
    const char *rules = format_string("{x} <- in/{x}\n  %s\n", shell_cases[row]);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(RunFixture) fixture =
            run_fixture_execute(rules, names[i], PATHS(format_string("in/%s", names[i])));
        const char *expected = format_string("<%s>", names[i]);
        expect_success(fixture);
        ck_assert_str_eq(run_fixture_get_log(fixture), expected);
        g_autofree char *displayed = invocation_format_command(&fixture->run.invocation);
        expect_output(displayed, expected);
    }
    expect_output("ls", "Drakefile");
}

SCENARIO(several_paths_are_separate_arguments_of_a_nested_shell)
{
    expect_log("out;in/*;sh -c \"printf '<%s>' DEPEND 'DEPEND'\";", "out", PATHS("in/a", "in/b c"),
               "<in/a><in/b c><in/a><in/b c>");
}

/* A step that prints its capture, a name that stays text, and a name that would not. */
static const char *const program_cases[][3] = {
    {"\n  python3 -c \"print('$[x]')\"", "a \"b\"=1,$c", "it's"},
    {"\n  python3 -c 'print(\"$[x]\")'", "it's", "a\\tb"},
    {"\n  python3 -c 'print(f\"$[x]\")'", "a b", "{1}"},
    {"\n  python3 - <<E\n  # it's\n  print(\"$[x]\")\n  E", "it's", "\"); print(\""},
    {"\n  sh -c \"python3 -c 'print(\\\"$[x]\\\")'\"", "it's $a", "a\"b"},
    {"\n  perl -le 'print \"$[x]\"'", "it's", "a$b"},
    {"\n  awk -v n=1 'BEGIN { print \"$[x]\" }'", "it's $1", "a\"b"},
    {"\n  echo a | sed 's|a|$[x]|'", "it's", "a|b"},
    {" [python]\n  print(r'$[x]')", "a=1,\"b\" \\t", "it's"},
    {" [python]\n  print('''it's'''[:0] + R\"$[x]\")", "a=1,it's", "a\\"},
};

SCENARIO_EACH(a_value_that_would_leave_its_literal_fails_the_job, program_cases)
{
    const char *rules = format_string("{x} <- in/{x}%s\n", program_cases[row][0]);
    const char *safe_name = program_cases[row][1];
    expect_log(rules, safe_name, NO_PATHS, format_string("%s\n", safe_name));
    g_autoptr(RunFixture) fixture = run_fixture_execute(rules, program_cases[row][2], NO_PATHS);
    expect_failure(fixture, RUN_NOT_STARTED, "cannot stay text");
}
