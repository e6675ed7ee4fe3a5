#include "tests/rules/rule_fixture.h"

static const char *const STEPS[][3] = {
    {"a,\n  b <- c, ; why\nd [\n  shell\n]\n x", "b", "c + d"},
    {"BASE=data\na <- b, !c, /d, http://h/e, file:f\n x", "data/a",
     "data/b + c + /d + http://h/e + f"},
    {"N=1\nQ=\"q $[N]\"\n'a *'$[N] <- $[Q], b\\,c, $(echo d$N)\n x", "a *1", "q 1 + b,c + d1"},
    {"N=1\nN:=2\nM=\nM:=3\na <- $[N]$[M]\n x\nN=4", "a", "13"},
    {"N=1\nN:=$(false)$[NONE]\na<-$[N]\n x", "a", "1"},
    {"YEAR <- MONTH\n x", "YEAR", "MONTH"},
    {"year=2020/a <- b\n x", "year=2020/a", "b"},
    {"K=2\n{s}/{YEAR} <- {s:[a-z]{1,3}}/{YEAR}{MONTH} [* MONTH=1-$[K] *] [+keep]\n x", "ab/2024",
     "ab/202401 ab/202402"},
    {"a <- dir/\n x", "a", "dir"},
    {"a <- %t, e\n x\nb, c, %t <-\n x\n%t <- d\n x", "a", "e + b + c"},
    {"$(printf 'a <- %s\\n x\\n' b)", "a", "b"},
    {"\xEF\xBB\xBF; Windows.\r\nN=1 \r\na <- b$[N]\r\n\tx\r\n", "a", "b1"},
};

SCENARIO_EACH(step_header_defines_objects_and_parents, STEPS)
{
    ck_assert_str_eq(format_parents(load_drakefile(STEPS[row][0]), STEPS[row][1]), STEPS[row][2]);
}

static const char *const BODIES[][2] = {
    {"\tcat <<E\n\t  $[N] $N \\$[N]\n\n; A comment.\n\tE\n\n", "cat <<E\n  5 $N $[N]\n\nE\n"},
    {"\n  f $[INPUT] $[OUTPUTS] $[YEAR] $[s] {s} {YEAR} OBJECT $(date) $[1+2]",
     "f <$INPUT> <$OUTPUTS> <YEAR> <s> {s} {YEAR} OBJECT $(date) $[1+2]\n"},
};

SCENARIO_EACH(only_bracketed_variables_are_replaced_in_a_body, BODIES)
{
    const RuleSet *rules =
        load_drakefile(format_string("N=5\no/{s}{YEAR} <- i/{s}\n%s", BODIES[row][0]));
    ck_assert_str_eq(format_command(rules->rules[0]), BODIES[row][1]);
}

SCENARIO(step_inherits_method_body_and_options)
{
    const RuleSet *rules =
        load_drakefile("m() [python timeout:1m -timecheck]\n  one($[N])\nN=1\n"
                       "a <- [method:m]\nN=2\n"
                       "b <- [method:m method-mode:append, timeout:2m]\n  two\n"
                       "c <- [method:m method-mode:replace R +timecheck]\n  three\n");
    Rule *const *rule = rules->rules;
    ck_assert_str_eq(format_command(rule[0]), "one(1)\n");
    ck_assert_str_eq(format_command(rule[1]), "one(2)\ntwo\n");
    ck_assert_str_eq(format_command(rule[2]), "three\n");
    ck_assert(rule[0]->command.interpreter == INTERPRETER_PYTHON &&
              rule[2]->command.interpreter == INTERPRETER_R);
    ck_assert(rule[0]->options.timeout == 60 && rule[1]->options.timeout == 120);
    ck_assert(rule[0]->options.only_when_missing && !rule[0]->once_per_session);
    ck_assert(!rule[2]->options.only_when_missing && rule[2]->once_per_session);
}

SCENARIO(include_call_and_context_differ_in_scope)
{
    write_file("sub/part.d", "N=inner\npart <- in\n  ./run.sh\n");
    const char *suffix = "sub/part.d\nlast <- $[N]\n  x\n";
    const RuleSet *rules = load_drakefile(format_string("N=outer\n%%include %s", suffix));
    ck_assert_str_eq(
        format_string("%s %s", format_parents(rules, "part"), format_parents(rules, "last")),
        "in inner");
    ck_assert_str_eq(join_strings(" ", rules->files),
                     "Drakefile sub/part.d problem_files.dat compress.dat");

    rules = load_drakefile(format_string("N=outer\n%%call %s", suffix));
    ck_assert_str_eq(
        format_string("%s %s", format_parents(rules, "part"), format_parents(rules, "last")),
        "in outer");

    rules = load_drakefile(format_string("N=outer\n%%context %s", suffix));
    ck_assert_str_eq(
        format_string("%s %s", format_parents(rules, "sub/part"), format_parents(rules, "last")),
        "sub/in inner");
    ck_assert_str_eq(rules->rules[0]->directory, "sub");
    ck_assert_str_eq(format_scripts(rules->rules[0]), "sub/run.sh");
    ck_assert_str_eq(rules->rules[0]->location.file, "sub/part.d");
}

SCENARIO(commands_run_in_the_rule_files_directory)
{
    write_file("p/name", "found\n");
    write_file("p/flow.drake", "a <- $(cat name)\n x");
    ck_assert_str_eq(format_parents(load_request((RuleRequest){.file = "p/flow.drake"}), "a"),
                     "found");
}

SCENARIO(a_step_depends_on_every_variable_but_those_of_other_steps)
{
    const char *steps = "NUM:=5\nTZ:=UTC\na <-\n  fetch\nb <- a\n  head -n $NUM\n";
    g_unsetenv("TZ");
    const RuleSet *rules = load_drakefile(steps);
    const uint64_t fetch_hash = rules->rules[0]->command_hash,
                   head_hash = rules->rules[1]->command_hash;

    g_setenv("NUM", "10", TRUE);
    rules = load_drakefile(steps);
    ck_assert(rules->rules[0]->command_hash == fetch_hash &&
              rules->rules[1]->command_hash != head_hash);
    ck_assert_str_eq(join_strings(" ", rules->rules[0]->command.environment), "NUM=10 TZ=UTC");
    ck_assert_str_eq(join_strings(" ", rules->variables), "NUM=10 TZ=UTC");

    rules = load_request(
        (RuleRequest){.file = "Drakefile", .overrides = (char *[]){(char *)"TZ=CET", nullptr}});
    ck_assert_uint_ne(rules->rules[0]->command_hash, fetch_hash);
}

SCENARIO(override_shadowed_by_assignment_produces_warning)
{
    write_drakefile("N=1\na <- $[N]\n x");
    const RuleSet *rules = load_request(
        (RuleRequest){.file = "Drakefile", .overrides = (char *[]){(char *)"N=2", nullptr}});
    ck_assert_str_eq(format_parents(rules, "a"), "1");
    assert_contains(format_warnings(rules), "write := to let -D decide");
}

static const RuleFlagCase STAGING[] = {
    {"d/out <- source, made\n  f $INPUT1 > \"${OUTPUT}\"", true},
    {"d/out, two <- source, made\n  f $[INPUTS] $OUTPUT0 $OUTPUT1", true},
    {"d/out <- made [python]\n  f(environ['INPUT'], environ['OUTPUT'])", true},
    {"d/out <- made\n  f INPUT OUTPUT", false},
    {"d/out <- source, made\n  f $INPUT > $OUTPUT", false},
    {"d/out, two <- source\n  f > $OUTPUT", false},
    {"d/out <- source\n  f > $OUTPUT; cd d; wc out", false},
    {"d/out <- made\n  f $INPUT ./made > $OUTPUT", false},
    {"d/out <- *.csv, made\n  f $INPUT1 > $OUTPUT", false},
    {"d/out <- %tag\n  f $INPUTS > $OUTPUT", false},
};

SCENARIO_EACH(step_is_staged_if_it_uses_only_path_variables, STAGING)
{
    const RuleSet *rules =
        load_drakefile(format_string("made, %%tag <-\n  x\n%s", STAGING[row].rules));
    ck_assert_int_eq(rules->rules[1]->is_staged, STAGING[row].expected);
}

SCENARIO(tags_optional_inputs_and_duplicate_outputs_are_recorded)
{
    const RuleSet *rules =
        load_drakefile("a, %one <- ?b\n  x\n%all <- %one\nc <-\n  x\nc <-\n  y\n");
    Rule *const *rule = rules->rules;
    ck_assert_str_eq(join_strings(" ", rule[0]->tags), "one");
    ck_assert_uint_eq(parent_get_quorum(rule[0], &rule[0]->parents[0], 1), 0);
    ck_assert(rule[1]->object_count == 0 && rule[1]->parents[0].is_unlisted);
    ck_assert_ptr_null(rule[0]->conflict_message);
    ck_assert_str_eq(rule[2]->conflict_message, "two steps make c: Drakefile:4 and Drakefile:6");
}
