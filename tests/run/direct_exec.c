#include "cache/run/direct_exec.h"
#include "tests/run/run_fixture.h"

static bool is_direct(const RunFixture *fixture)
{
    g_autoptr(Expansion) expansion = expansion_new(&fixture->run.invocation, "scratch");
    g_autoptr(GArray) programs = direct_exec_parse(expansion);
    return programs != nullptr;
}

static const char *const direct_commands[] = {
    "sort DEPEND > OBJECT",
    "sort -t, -k2,2nr <DEPEND1 >OBJECT",
    "> OBJECT cat DEPEND",
    "cat DEPEND1 >> OBJECT && cat DEPEND2 >> OBJECT",
    "cat DEPEND | sort | uniq -c > OBJECT.tmp && mv OBJECT.tmp OBJECT",
    "awk -v 'name=OBJECT' '{ print name, $1 }' \"DEPEND2\"",
    "env printf '<%s>' '' a\"b c\"'d' x=y",
    "cat absent DEPEND > OBJECT 2>&1",
    "cat absent DEPEND 2>&1 > OBJECT",
    "cat absent 2> /dev/null && touch OBJECT",
    "cat absent 2>> OBJECT",
    "cat absent | wc -l > OBJECT",
    "grep z DEPEND | wc -l",
    "grep z DEPEND1 | grep z",
    "yes | head -2 && touch OBJECT",
    "cat",
    "sh -c 'exit 3' | sh -c 'exit 4'",
    "./without-hashbang 'a b' | cat",
    "printenv PWD",
    "grep -e SigBlk -e SigIgn /proc/self/status",
    "ls /proc/self/fd",
};

/* The logs differ for these: bash prefixes its name and a line number. */
static const char *const failing_commands[] = {
    "cat DEPEND > OBJECT/below",
    "cat < DEPEND1.absent | wc -l",
    "./in/a",
    "./absent",
    "absent",
    "/tmp",
};

static const char *run_and_describe(const char *command, bool expects_direct, bool includes_log)
{
    write_file("in/a", "b,1\na,2\n");
    write_file("in/b c", "a,2\n");
    run_checked("rm -f o*; echo 'echo $1' > without-hashbang; chmod +x without-hashbang");
    g_autoptr(RunFixture) fixture = run_fixture_execute(
        format_string("o t;in/a,in/b*;%s%s;", expects_direct ? "" : ": && ", command), "o t",
        PATHS("in/a", "in/b c"));
    ck_assert_msg(is_direct(fixture) == expects_direct, "%s", command);
    ck_assert(includes_log || fixture->run.log);
    return format_string("%s\n%s\n%s", fixture->run.error_message ? fixture->run.error_message : "",
                         includes_log ? run_fixture_get_log(fixture) : "",
                         run_checked("grep -s '' o* || true; ls"));
}

SCENARIO_EACH(direct_execution_matches_bash, direct_commands)
{
    ck_assert_str_eq(run_and_describe(direct_commands[row], true, true),
                     run_and_describe(direct_commands[row], false, true));
}

SCENARIO_EACH(direct_execution_failures_match_bash, failing_commands)
{
    ck_assert_str_eq(run_and_describe(failing_commands[row], true, false),
                     run_and_describe(failing_commands[row], false, false));
}

static const char *const shell_commands[] = {
    "echo a",        "cat *",         "cat ~/a",      "cat $HOME",     "cat \"$HOME\"",
    "cat a\\ b",     "cat {a,b}",     "A=b cat",      "cat a; cat",    "cat a || cat",
    "cat a &",       "cat a |& cat",  "cat a?",       "cat a > b",     "cat 1>&2",
    "cat 3>OBJECT",  "cat <<< a",     "cat <(cat)",   "cat a |",       "! cat",
    "time cat",      "cat 'a",        "cat > DEPEND", "cat >| OBJECT", "cat &> OBJECT",
    "cat <> OBJECT", "timeout 1 cat",
};

SCENARIO_EACH(unsupported_syntax_falls_back_to_bash, shell_commands)
{
    g_autoptr(RunFixture) fixture = run_fixture_new(
        format_string("out;in/*;%s;", shell_commands[row]), "out", PATHS("in/a", "in/b"));
    ck_assert_msg(!is_direct(fixture), "%s", shell_commands[row]);
}

SCENARIO(drake_variables_need_bash_only_for_word_splitting)
{
    const char *rules = "out <- in/*\n  env printf '<%s>' $INPUT \"${OUTPUT}\"\n";
    g_autoptr(RunFixture) plain = run_fixture_execute(rules, "out", PATHS("in/a"));
    ck_assert(is_direct(plain));
    ck_assert_str_eq(run_fixture_get_log(plain), "<in/a><out>");
    expect_log(rules, "out", PATHS("in/a b"), "<in/a><b><out>");
}

SCENARIO(program_lookup_uses_rule_path_and_exported_functions)
{
    write_script("tools/sort", "echo mine");
    expect_log("PATH=tools:/usr/bin:/bin\nout <- in\n  sort\n", "out", PATHS("in"), "mine\n");
    g_setenv("BASH_FUNC_sort%%", "() { echo function; }", true);
    expect_log("out;in;sort;", "out", PATHS("in"), "function\n");
}

static const struct {
    const char *command;
    bool is_read_only;
} read_only_cases[] = {
    {"cat DEPEND > OBJECT", true},
    {"sort -k2,2nr DEPEND | uniq -c > OBJECT", true},
    {"cp DEPEND OBJECT", false},
    {"gzip < DEPEND > OBJECT", true},
    {"sort -o DEPEND DEPEND", false},
    {"sort -uo DEPEND DEPEND", false},
    {"sort --out=DEPEND DEPEND", false},
    {"sort {x} DEPEND", false},
    {"cat OBJECT >> DEPEND", false},
    {"cat OBJECT 2> DEPEND", false},
    {"uniq DEPEND", false},
    {"gzip DEPEND", false},
    {"cat DEPEND > OBJECT && rm DEPEND", false},
    {"./cat DEPEND > OBJECT", false},
    {"cat $(rm DEPEND)", false},
};

SCENARIO_EACH(read_only_commands_are_detected_conservatively, read_only_cases)
{
    g_autoptr(RunFixture) fixture = run_fixture_new(
        format_string("out/{x};in/{x};%s;", read_only_cases[row].command), "out/a", NO_PATHS);
    ck_assert_msg(is_read_only_command(fixture->run.invocation.rule) ==
                      read_only_cases[row].is_read_only,
                  "%s", read_only_cases[row].command);
}
