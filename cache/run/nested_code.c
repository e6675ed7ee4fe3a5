#include "cache/run/nested_code.h"

#include "cache/run/program_text.h"
#include "cache/run/quoting.h"

#include <fnmatch.h>
#include <string.h>

static constexpr unsigned MAX_NESTING_DEPTH = 16;

typedef enum {
    CODE_IN_OPTION,         /* else on standard input, unless an operand names a script */
    CODE_IN_FIRST_OPERAND,  /* unless an option gives the code or its file */
    CODE_IN_LATER_OPERANDS, /* all operands but the first, and standard input */
    CODE_IN_PHRASES,        /* each argument that has whitespace outside its placeholders */
    CODE_IN_ARGUMENTS       /* all arguments, joined with spaces */
} CodeLocation;

/* The patterns are for fnmatch with FNM_EXTMATCH. */
typedef struct {
    const char *name_pattern;
    const Language *language; /* nullptr for a shell */
    CodeLocation location;
    const char *code_options;  /* options whose argument is code */
    const char *value_options; /* other options that have an argument */
} InterpreterSyntax;

static const InterpreterSyntax INTERPRETERS[] = {
    {"?(ba|da|a|k|mk|z)sh", nullptr, CODE_IN_OPTION, "-*([a-zA-Z])c*([a-z])", "[-+]*([a-z])[oO]"},
    {"@(su|runuser|flock|script)", nullptr, CODE_IN_PHRASES, "@(-c|--command)", ""},
    {"@(ssh|parallel)", nullptr, CODE_IN_PHRASES, "", "-[oiF]"},
    {"trap", nullptr, CODE_IN_FIRST_OPERAND, "", ""},
    {"eval", nullptr, CODE_IN_ARGUMENTS, "", ""},
    {"@(python|pypy)*([0-9.])", &LANGUAGE_PYTHON, CODE_IN_OPTION, "-*([BEIOSbqsu])c", "-[WX]"},
    {"R?(script)", &LANGUAGE_R, CODE_IN_OPTION, "-e", ""},
    {"ruby", &LANGUAGE_RUBY, CODE_IN_OPTION, "-*([alnpw])e", "-[Ir]"},
    {"node?(js)", &LANGUAGE_NODE, CODE_IN_OPTION, "-@(e|p|pe|-eval|-print)", "-r"},
    {"perl", &LANGUAGE_PERL, CODE_IN_OPTION, "-*([0-9ailnpsw])[eE]", "-I"},
    {"php", &LANGUAGE_PHP, CODE_IN_OPTION, "-r", "-d"},
    {"julia", &LANGUAGE_JULIA, CODE_IN_OPTION, "-[eE]", "-[pt]"},
    {"lua*([0-9.])", &LANGUAGE_LUA, CODE_IN_OPTION, "-e", "-l"},
    {"gnuplot", &LANGUAGE_GNUPLOT, CODE_IN_OPTION, "-e", ""},
    {"?([gmn])awk", &LANGUAGE_AWK, CODE_IN_FIRST_OPERAND, "@(-e|--source)", "-[Ffiv]"},
    {"sed", &LANGUAGE_SED, CODE_IN_FIRST_OPERAND, "@(-*([Enrsz])e|--expression)", "-f"},
    {"jq", &LANGUAGE_JQ, CODE_IN_FIRST_OPERAND, "", "@(-f|--arg?(json)|--@(raw|slurp)file)"},
    {"@(sqlite3|duckdb)", &LANGUAGE_SQL, CODE_IN_LATER_OPERANDS, "-@(c|cmd)", "-@(init|separator)"},
    {"@(psql|mysql)", &LANGUAGE_SQL, CODE_IN_PHRASES, "-[ce]", ""},
};

/* Programs whose arguments include another command. */
static const char WRAPPERS[] =
    "@(apptainer|builtin|busybox|command|conda|docker|env|exec|find|flock|"
    "ionice|micromamba|mpirun|nice|nohup|pixi|podman|setsid|singularity|"
    "srun|stdbuf|sudo|taskset|time|timeout|uv|xargs|xvfb-run)";

static void quote_script(Expansion *expansion, const GString *text, const GPtrArray *values,
                         unsigned depth);

static bool matches_pattern(const char *pattern, const char *text)
{
    return *pattern && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool needs_quoting(const GPtrArray *words)
{
    return words->len > 1 || (words->len == 1 && !is_shell_safe(words->pdata[0]));
}

static bool has_value_to_quote(const GPtrArray *values)
{
    for (guint i = 0; i < values->len; i++)
        if (needs_quoting(values->pdata[i]))
            return true;
    return false;
}

static void quote_value(Expansion *expansion, const ShellToken *token, bool follows_metacharacter,
                        GPtrArray *words)
{
    g_autofree char *value = join_shell_words(words);
    g_autoptr(GString) quoted = g_string_new(nullptr);
    script_append_quoted(quoted, token, words);
    const bool is_unsafe = follows_metacharacter || (token->is_arithmetic && !is_integer(value)) ||
                           (token->kind >= TOKEN_HEREDOC && strchr(value, '\n')) ||
                           (token->is_in_backticks && strpbrk(quoted->str, "`\\"));
    if (is_unsafe && !expansion->error)
        fail_with_unsafe_value(&expansion->error, value, "nested shell");
    g_ptr_array_set_size(words, 0);
    g_ptr_array_add(words, g_string_chunk_insert(expansion->strings, quoted->str));
}

static void protect_code(Expansion *expansion, const InterpreterSyntax *syntax,
                         const Fragment *code, unsigned depth)
{
    if (expansion->error || !has_value_to_quote(code->values))
        return;
    if (syntax->language) {
        program_text_check_values(syntax->language, code, &expansion->error);
        return;
    }
    quote_script(expansion, code->text, code->values, depth + 1);
    g_autoptr(GArray) tokens = shell_scan_tokens(code->text);
    guint index = 0;
    for (guint i = 0; i < tokens->len; i++) {
        const ShellToken *token = &g_array_index(tokens, ShellToken, i);
        GPtrArray *words = token->kind <= TOKEN_COMMENT ? code->values->pdata[index++] : nullptr;
        if (words && needs_quoting(words))
            quote_value(expansion, token, i > 0 && token[-1].kind == TOKEN_METACHARACTER, words);
    }
}

static Fragment *join_arguments(const SimpleCommand *command, guint first)
{
    Fragment *joined = fragment_new();
    for (guint i = first; i < command->words->len; i++) {
        const Fragment *word = command->words->pdata[i];
        g_string_append_len(joined->text, word->text->str, (gssize)word->text->len);
        g_string_append_c(joined->text, ' ');
        g_ptr_array_extend(joined->values, word->values, nullptr, nullptr);
    }
    return joined;
}

static bool is_code_operand(const InterpreterSyntax *syntax, const Fragment *word,
                            guint operand_index, bool has_code)
{
    switch (syntax->location) {
    case CODE_IN_FIRST_OPERAND:
        return operand_index == 0 && !has_code;
    case CODE_IN_LATER_OPERANDS:
        return operand_index > 0;
    case CODE_IN_PHRASES:
        return memchr(word->text->str, ' ', word->text->len) != nullptr;
    default:
        return false;
    }
}

/* `first` is the index of the interpreter's first argument. */
static void protect_arguments(Expansion *expansion, const InterpreterSyntax *syntax,
                              const SimpleCommand *command, guint first, unsigned depth)
{
    bool has_code = false, expects_code = false;
    guint operand_count = 0;
    for (guint i = first; i < command->words->len; i++) {
        const Fragment *word = command->words->pdata[i];
        const char *text = word->text->str;
        const bool is_whole = word->values->len == 0;
        if (is_whole && matches_pattern(syntax->code_options, text)) {
            expects_code = true;
        } else if (is_whole && matches_pattern(syntax->value_options, text)) {
            has_code |= g_str_equal(text, "-f");
            i += g_str_has_prefix(text, "--") ? 2 : 1;
        } else if (g_str_equal(text, "-") || (!syntax->language && g_str_equal(text, "-s"))) {
            break; /* the code is on standard input, and the rest are its arguments */
        } else if (*text == '-') {
            continue;
        } else if (expects_code || is_code_operand(syntax, word, operand_count++, has_code)) {
            protect_code(expansion, syntax, word, depth);
            has_code = true;
            expects_code = false;
            if (syntax->location == CODE_IN_OPTION && !syntax->language)
                return;
        } else if (syntax->location == CODE_IN_OPTION) {
            return; /* a script, or an argument of the code */
        }
    }
    if (command->input && !has_code && syntax->location != CODE_IN_FIRST_OPERAND)
        protect_code(expansion, syntax, command->input, depth);
}

static const InterpreterSyntax *find_interpreter(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(INTERPRETERS); i++)
        if (matches_pattern(INTERPRETERS[i].name_pattern, name))
            return &INTERPRETERS[i];
    return nullptr;
}

/* Returns the innermost interpreter that `command` starts, and sets `index` to that of its name. */
static const InterpreterSyntax *find_started_interpreter(const SimpleCommand *command, guint *index)
{
    const char *program = simple_command_get_name(command, 0);
    const bool is_wrapper = matches_pattern(WRAPPERS, program);
    for (*index = 1; is_wrapper && *index < command->words->len; ++*index) {
        const InterpreterSyntax *syntax =
            find_interpreter(simple_command_get_name(command, *index));
        if (syntax)
            return syntax;
    }
    *index = 0;
    return find_interpreter(program);
}

static bool command_has_value_to_quote(const SimpleCommand *command)
{
    for (guint i = 1; i < command->words->len; i++)
        if (has_value_to_quote(((const Fragment *)command->words->pdata[i])->values))
            return true;
    return command->input && has_value_to_quote(command->input->values);
}

static void quote_script(Expansion *expansion, const GString *text, const GPtrArray *values,
                         unsigned depth)
{
    if (depth > MAX_NESTING_DEPTH || !has_value_to_quote(values))
        return;
    g_autoptr(GPtrArray) commands = list_simple_commands(text, values);
    for (guint i = 0; i < commands->len; i++) {
        const SimpleCommand *command = commands->pdata[i];
        guint index = 0;
        const InterpreterSyntax *syntax = command_has_value_to_quote(command)
                                              ? find_started_interpreter(command, &index)
                                              : nullptr;
        if (syntax && syntax->location == CODE_IN_ARGUMENTS) {
            g_autoptr(Fragment) code = join_arguments(command, index + 1);
            protect_code(expansion, syntax, code, depth);
        } else if (syntax) {
            protect_arguments(expansion, syntax, command, index + 1, depth);
        }
    }
}

void nested_code_quote_values(Expansion *expansion)
{
    quote_script(expansion, expansion->text, expansion->values, 0);
}
