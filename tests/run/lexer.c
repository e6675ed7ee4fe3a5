#include "rules/shell/pipelines.h"
#include "tests/run/run_fixture.h"

/* An empty string represents a placeholder. */
static const char *const fragments[] = {
    "",    "",     "",    " ",     " ",     "\n", "\n",  "E",  "grep a", "'",         "\"",
    "\\",  "`",    "$",   "$(",    "${",    "$'", "(",   ")",  "((",     "[",         "]",
    "}",   "<<",   "<<E", "<<'E'", "<<-",   "|",  ";",   "#",  ">",      ":",         "case ",
    "in ", "esac", "{ ",  "if ",   "then ", "fi", "[[ ", "||", "&",      "function ",
};

static void expect_one_token_per_placeholder(const GString *command)
{
    g_autoptr(GArray) tokens = shell_scan_tokens(command);
    size_t offset = 0;
    bool is_valid = true;
    for (guint i = 0; is_valid && i < tokens->len; i++) {
        const ShellToken *token = &g_array_index(tokens, ShellToken, i);
        const size_t text_end = token->kind <= TOKEN_COMMENT ? token->start : token->end;
        is_valid = token->start >= offset && token->end <= command->len &&
                   !memchr(command->str + offset, '\0', text_end - offset) &&
                   (token->kind > TOKEN_COMMENT || command->str[token->start] == '\0');
        offset = token->end;
    }
    g_autoptr(GArray) pipelines = shell_list_pipelines(command);
    for (guint i = 0; i < pipelines->len; i++) {
        const ShellPipeline *pipeline = &g_array_index(pipelines, ShellPipeline, i);
        is_valid &= pipeline->start < pipeline->end && pipeline->end <= command->len;
    }
    if (!is_valid || memchr(command->str + offset, '\0', command->len - offset)) {
        for (size_t i = 0; i < command->len; i++)
            command->str[i] = command->str[i] ? command->str[i] : '@';
        ck_abort_msg("%s", command->str);
    }
}

TEST(random_input_yields_one_token_per_placeholder)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int iteration = 0; iteration < 100000; iteration++) {
        g_autoptr(GString) command = g_string_new(nullptr);
        for (int i = g_rand_int_range(random, 0, 24); i > 0; i--) {
            const char *fragment = fragments[g_rand_int_range(random, 0, G_N_ELEMENTS(fragments))];
            g_string_append_len(command, fragment, (gssize)MAX(strlen(fragment), 1));
        }
        expect_one_token_per_placeholder(command);
    }
}

static const char *const nesting_prefixes[] = {"(", "$(", "\"$(", "${a:-", "<(", "$(("};

TEST_EACH(deep_nesting_does_not_exhaust_the_stack, nesting_prefixes)
{
    g_autoptr(GString) command = g_string_new(nullptr);
    for (int i = 0; i < 200000; i++)
        g_string_append_c(g_string_append(command, nesting_prefixes[row]), ' ');
    expect_one_token_per_placeholder(g_string_append_c(command, '\0'));
}

/* Command, and its words as role[text]: Program, Argument, Output or Comment. */
static const char *const word_cases[][2] = {
    {"a 'b c' d\\ e \"f\\\" g\" 'h\\' i", "P[a]A['b c']A[d\\ e]A[\"f\\\" g\"]A['h\\']A[i]"},
    {"a <b >c 2>&1 -o d | e", "P[a]A[b]O[c]A[2]O[1]A[-o]O[d]P[e]"},
    {"if V=1 env nice a b; then 1V=1 c", "P[if]P[V=1]P[env]P[nice]P[a]A[b]P[then]P[1V=1]A[c]"},
    {"a $(b c) `d` e", "P[a]A[$]P[b]A[c]P[d]P[e]"},
    {"a \"$(b \"c d\")\" ${e:-f g}", "P[a]A[\"$(b \"c]A[d\")\"]A[${e:-f]A[g}]"},
    {"a $'b\\' c", "P[a]A[$'b\\']A[c]"},
    {"a#b \\\n c # it's\nd\\", "P[a#b]A[c]C[# it's]P[d\\]"},
    {"a <<E\nit's\nE\nb", "P[a]A[E]P[it's\nE\nb]"},
    {"a -o; b", "P[a]A[-o]O[b]"},
};

TEST_EACH(word_boundaries_and_roles_are_stable, word_cases)
{
    g_autoptr(GArray) words = shell_split_words(word_cases[row][0]);
    g_autoptr(GString) actual = g_string_new(nullptr);
    for (guint i = 0; i < words->len; i++) {
        const ShellWord word = g_array_index(words, ShellWord, i);
        g_string_append_printf(actual, "%c[%.*s]", "PAOC"[word.role], (int)(word.end - word.start),
                               word.start);
    }
    ck_assert_str_eq(actual->str, word_cases[row][1]);
}

/* Input, and the text after its command substitution; nullptr if that is unterminated. */
static const char *const substitution_cases[][2] = {
    {"$(a (b) $(c))d)", "d)"}, {"$(a ')' \")\" \\))b", "b"}, {"$(a '\\')b", "b"},
    {"$(a # `b)`)", "`)"},     {"$(a \"$(b \")\")", "\")"},  {"$(a \\\n\"\\\n\")b", "b"},
    {"$(a\n)b", "b"},          {"$('\\\n')b", "b"},          {"$(a\n')", nullptr},
    {"$(a\\", nullptr},
};

TEST_EACH(command_substitution_boundaries_are_stable, substitution_cases)
{
    const char *input = substitution_cases[row][0];
    ck_assert_pstr_eq(shell_skip_substitution(input, strchr(input, 0)), substitution_cases[row][1]);
}

/* Command, and its detected scripts. These enter the keys, so a change rebuilds users' results. */
static const char *const script_cases[][2] = {
    {"./run a.py missing.py data", "run a.py missing.py"},
    {"run; env V=1 bin/missing", "bin/missing"},
    {"cat <a.py >b.py -o c.py # d.py", "a.py"},
    {"echo \"$(./run)\" 'x a.py' 'x missing.py'", "x a.py x missing.py run a.py"},
    {"sh -c './run x'; V=a.py", "run a.py"},
    {"$PWD/run `pwd`/a.py $V/b.py", "/a.py run a.py"},
    {"echo `bin/x` bin/y $(bin/z) bin/w", "bin/x bin/y bin/z"},
    {"cat *.py 'b c.py' d\\ e.py --f=g.py", "b c.py d e.py"},
};

SCENARIO_EACH(detected_scripts_are_stable, script_cases)
{
    run_checked("touch run a.py data; chmod +x run");
    g_autoptr(RunFixture) fixture =
        run_fixture_new(format_string("out;;%s;", script_cases[row][0]), "out", NO_PATHS);
    const Rule *rule = fixture->run.invocation.rule;
    g_autoptr(GString) actual = g_string_new(nullptr);
    for (size_t i = 0; i < rule->parent_count; i++)
        g_string_append_printf(actual, i ? " %s" : "%s",
                               pattern_get_prefix(rule->parents[i].pattern));
    ck_assert_str_eq(actual->str, script_cases[row][1]);
}
