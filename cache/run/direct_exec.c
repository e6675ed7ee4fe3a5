#include "cache/run/direct_exec.h"

#include <fcntl.h>
#include <string.h>

typedef struct {
    const Expansion *expansion;
    const char *cursor, *end;
    guint placeholder_index;
    GString *word;
    bool has_word;         /* `word` is an argument, even if empty */
    bool has_substitution; /* a placeholder was expanded into `words` */
    GPtrArray *words;
} DirectExecParser;

/* Matches bash's reserved words and builtins, and programs whose behaviour depends on being a
 * process group leader. */
static bool needs_shell(const char *name)
{
    static const char names[] =
        " . : alias bg bind break builtin caller case cd command compgen complete compopt continue"
        " coproc declare dirs disown do done echo elif else enable esac eval exec exit export"
        " false fc fg fi for function getopts hash help history if in jobs kill let local logout"
        " mapfile popd printf pushd pwd read readarray readonly return select set shift shopt"
        " source suspend test then time times trap true type typeset ulimit umask unalias unset"
        " until wait while setsid timeout ";
    g_autofree char *base = g_path_get_basename(name);
    g_autofree char *padded = g_strconcat(" ", base, " ", nullptr);
    return !is_shell_safe(name) || *name == '%' || strstr(names, padded);
}

static bool accept_text(DirectExecParser *parser, const char *text)
{
    if (!g_str_has_prefix(parser->cursor, text))
        return false;
    parser->cursor += strlen(text);
    return true;
}

static bool is_at_separator(const DirectExecParser *parser)
{
    return parser->cursor == parser->end ||
           (*parser->cursor && strchr(" \t\n|&<>", *parser->cursor));
}

static void skip_characters(DirectExecParser *parser, const char *characters)
{
    parser->cursor += strspn(parser->cursor, characters);
}

static void end_word(DirectExecParser *parser)
{
    if (parser->has_word)
        g_ptr_array_add(parser->words,
                        g_string_chunk_insert(parser->expansion->strings, parser->word->str));
    g_string_truncate(parser->word, 0);
    parser->has_word = false;
}

static void append_values(DirectExecParser *parser, const GPtrArray *values)
{
    for (guint i = 0; i < values->len; i++) {
        if (i > 0)
            end_word(parser);
        g_string_append(parser->word, values->pdata[i]);
        parser->has_word = true;
    }
    parser->has_substitution = true;
}

static bool parse_placeholder(DirectExecParser *parser, bool is_quoted)
{
    const GPtrArray *values = parser->expansion->values->pdata[parser->placeholder_index++];
    parser->cursor++;
    append_values(parser, values);
    return !is_quoted || values->len == 1;
}

/* Accepts a Drakefile's path variables, such as $INPUT, if bash would not split or glob them. */
static bool parse_variable(DirectExecParser *parser, bool is_quoted)
{
    const bool is_braced = accept_text(parser, "{");
    const size_t length = strspn(parser->cursor, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
    g_autofree char *name = g_strndup(parser->cursor, length);
    parser->cursor += length;
    g_autoptr(GPtrArray) values = expansion_get_path_variable(parser->expansion, name);
    if (!values || values->len == 0 || (is_braced && !accept_text(parser, "}")))
        return false;
    for (guint i = 0; !is_quoted && i < values->len; i++)
        if (!is_shell_safe(values->pdata[i]))
            return false;
    append_values(parser, values);
    return !is_quoted || values->len == 1;
}

static bool parse_string(DirectExecParser *parser, char quote)
{
    parser->has_word = true;
    while (parser->cursor < parser->end && *parser->cursor != quote) {
        bool is_supported = true;
        if (!*parser->cursor)
            is_supported = parse_placeholder(parser, true);
        else if (quote == '"' && accept_text(parser, "$"))
            is_supported = parse_variable(parser, true);
        else if (quote == '"' && strchr("\\`", *parser->cursor))
            is_supported = false;
        else
            g_string_append_c(parser->word, *parser->cursor++);
        if (!is_supported)
            return false;
    }
    return accept_text(parser, (char[]){quote, '\0'});
}

static bool parse_word_part(DirectExecParser *parser)
{
    const char c = *parser->cursor;
    if (!c)
        return parse_placeholder(parser, false);
    parser->cursor++;
    if (c == '$')
        return parse_variable(parser, false);
    if (c == '\'' || c == '"')
        return parse_string(parser, c);
    g_string_append_c(parser->word, c);
    parser->has_word = true;
    return c == ',' || c == '=' || is_shell_safe((char[]){c, '\0'});
}

/* Parses one source word, which may expand to any number of arguments. */
static bool parse_word(DirectExecParser *parser)
{
    if (is_at_separator(parser))
        return false;
    while (!is_at_separator(parser))
        if (!parse_word_part(parser))
            return false;
    /* The digit may be a file descriptor number. */
    if (g_ascii_isdigit(parser->cursor[-1]) && (*parser->cursor == '<' || *parser->cursor == '>'))
        return false;
    end_word(parser);
    return true;
}

static bool parse_target(DirectExecParser *parser, Redirection *redirection)
{
    const guint word_count = parser->words->len;
    parser->has_substitution = false;
    skip_characters(parser, " \t");
    if (!parse_word(parser) || parser->words->len != word_count + 1)
        return false;
    redirection->path = g_ptr_array_steal_index(parser->words, word_count);
    /* Bash interprets several paths under /dev itself. */
    return g_str_equal(redirection->path, "/dev/null") ||
           (parser->has_substitution && !g_str_has_prefix(redirection->path, "/dev/"));
}

static bool parse_redirection(DirectExecParser *parser, ProgramSpec *program)
{
    if (program->redirection_count == G_N_ELEMENTS(program->redirections))
        return false;
    Redirection *redirection = &program->redirections[program->redirection_count++];
    if (accept_text(parser, "2>&1")) {
        *redirection = (Redirection){.fd = 2};
        return is_at_separator(parser);
    }
    if (accept_text(parser, "<")) {
        *redirection = (Redirection){.fd = 0, .flags = O_RDONLY};
    } else {
        redirection->fd = accept_text(parser, "2") ? 2 : 1;
        accept_text(parser, ">");
        redirection->flags = O_WRONLY | O_CREAT | (accept_text(parser, ">") ? O_APPEND : O_TRUNC);
    }
    return parse_target(parser, redirection);
}

static bool parse_program(DirectExecParser *parser, ProgramSpec *program)
{
    parser->words = program->arguments = g_ptr_array_new();
    for (skip_characters(parser, " \t\n"); parser->cursor < parser->end;
         skip_characters(parser, " \t")) {
        const char c = *parser->cursor;
        if (c == '|' || c == '&' || c == '\n')
            break;
        const bool is_redirection = c == '<' || c == '>' || g_str_has_prefix(parser->cursor, "2>");
        if (!(is_redirection ? parse_redirection(parser, program) : parse_word(parser)))
            return false;
    }
    return program->arguments->len > 0 && !needs_shell(program->arguments->pdata[0]);
}

static void clear_program(void *program)
{
    g_ptr_array_unref(((ProgramSpec *)program)->arguments);
}

GArray *program_array_new(void)
{
    GArray *programs = g_array_new(false, true, sizeof(ProgramSpec));
    g_array_set_clear_func(programs, clear_program);
    return programs;
}

GArray *direct_exec_parse(const Expansion *expansion)
{
    if (expansion->invocation->rule->command.tolerates_cleanup_failure)
        return nullptr;
    if (expansion->invocation->rule->command.interpreter != INTERPRETER_SHELL)
        return nullptr;
    g_autoptr(GArray) programs = program_array_new();
    g_autoptr(GString) word = g_string_new(nullptr);
    const GString *text = expansion->text;
    DirectExecParser parser = {expansion, text->str, text->str + text->len, .word = word};
    for (bool has_next = true; has_next;) {
        g_array_set_size(programs, programs->len + 1);
        ProgramSpec *program = &g_array_index(programs, ProgramSpec, programs->len - 1);
        if (!parse_program(&parser, program))
            return nullptr;
        program->is_piped = accept_text(&parser, "|");
        has_next = program->is_piped || accept_text(&parser, "&&");
    }
    skip_characters(&parser, " \t\n");
    return parser.cursor == parser.end ? g_steal_pointer(&programs) : nullptr;
}
