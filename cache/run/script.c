/* A value that is not shell-safe is assigned to a variable in a prelude, and the command expands
 * that variable. A lexer error can therefore corrupt an argument, but cannot execute it. */
#include "cache/run/script.h"

#include "cache/base/error.h"
#include "cache/run/pipeline_check.h"
#include "cache/run/program_text.h"

#include <errno.h>
#include <string.h>

/* The kernel allows arguments a quarter of the stack limit, up to 6 MiB. */
static const char RAISE_STACK_LIMIT[] =
    "[[ $(ulimit -Ss) == unlimited ]] || (($(ulimit -Ss) >= 24576)) || "
    "ulimit -Ss 24576 2>/dev/null || ulimit -Ss hard; ";

/* Makes rm and mkdir succeed exactly where their failure would end the script. The subshell fails
 * only there, because bash ignores -e throughout a condition or the left side of && and ||. */
static const char TOLERATE_CLEANUP[] =
    "derivefs_tolerate() { command \"$@\" && return; local - derivefs_status=$?; "
    "[[ $- == *e* ]] || return $derivefs_status; set +e; (set -e; false; :); "
    "return $(($? ? 0 : derivefs_status)); }; "
    "rm() { derivefs_tolerate rm \"$@\"; }; mkdir() { derivefs_tolerate mkdir \"$@\"; }; ";

typedef struct {
    const Expansion *expansion;
    GString *prelude; /* nullptr when formatting for display */
    GString *body;
    guint placeholder_index;
    const GArray *insertions; /* Insertion; or nullptr */
    guint insertion_index;
    char *heredoc_delimiter; /* for here-documents; occurs in no value */
} ScriptWriter;

static void write_variable(ScriptWriter *writer, const ShellToken *token, const GPtrArray *words)
{
    static const char *const quotes[][2] = {
        [TOKEN_UNQUOTED] = {"\"", "\""},
        [TOKEN_SINGLE_QUOTED] = {"'\"", "\"'"},
        [TOKEN_ANSI_QUOTED] = {"'\"", "\"$'"},
        [TOKEN_DOUBLE_QUOTED] = {"", ""},
        [TOKEN_HEREDOC] = {"", ""},
    };
    g_string_append_printf(writer->prelude, "derivefs_%u=(", writer->placeholder_index);
    if (is_one_word_token(token)) {
        g_autofree char *joined = join_shell_words(words);
        script_append_word(writer->prelude, joined);
    } else {
        script_append_words(writer->prelude, words);
    }
    g_string_append(writer->prelude, "); ");
    g_string_append_printf(writer->body, "%s${derivefs_%u[@]}%s", quotes[token->kind][0],
                           writer->placeholder_index, quotes[token->kind][1]);
}

/* Even a shell-safe value could become part of a variable name, a file descriptor number or a
 * here-document delimiter. */
static bool may_merge_with_syntax(const GString *text, const ShellToken *token)
{
    size_t start = token->start;
    while (start > 0 && (g_ascii_isalnum(text->str[start - 1]) || text->str[start - 1] == '_'))
        start--;
    return (start > 0 && text->str[start - 1] == '$') || text->str[token->end] == '<' ||
           text->str[token->end] == '>' || token->kind == TOKEN_HEREDOC;
}

static bool write_placeholder(ScriptWriter *writer, const ShellToken *token, GError **error)
{
    const GPtrArray *words = writer->expansion->values->pdata[writer->placeholder_index++];
    if (!writer->prelude) {
        script_append_quoted(writer->body, token, words);
        return true;
    }
    if (token->kind == TOKEN_COMMENT || words->len == 0)
        return true;
    g_autofree char *joined = join_shell_words(words);
    g_autofree char *escaped = g_strescape(words->pdata[0], nullptr);
    if (token->is_arithmetic && !is_integer(joined))
        return fail_with_code(
            error, EINVAL, "the command does arithmetic on \"%s\", which is not a number", escaped);
    if (token->kind == TOKEN_QUOTED_HEREDOC && token->is_in_backticks && strpbrk(joined, "`\\"))
        return fail_with_code(error, EINVAL, "\"%s\" cannot stay text within backticks: use $(...)",
                              escaped);
    const bool is_safe =
        is_shell_safe(joined) && !may_merge_with_syntax(writer->expansion->text, token);
    if (is_safe || token->is_arithmetic || token->kind == TOKEN_QUOTED_HEREDOC)
        g_string_append(writer->body, joined);
    else
        write_variable(writer, token, words);
    return true;
}

static const char *get_delimiter(ScriptWriter *writer)
{
    if (!writer->heredoc_delimiter) {
        g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
        for (guint i = 0; i < writer->expansion->values->len; i++) {
            g_autofree char *joined = join_shell_words(writer->expansion->values->pdata[i]);
            g_checksum_update(checksum, (const guchar *)joined, -1);
        }
        writer->heredoc_delimiter =
            expansion_printf(writer->expansion, "%s", g_checksum_get_string(checksum));
    }
    return writer->heredoc_delimiter;
}

static void write_edit(ScriptWriter *writer, const ShellToken *token)
{
    const char *original = writer->expansion->text->str + token->start;
    if (!writer->prelude)
        g_string_append_len(writer->body, original, (gssize)(token->end - token->start));
    else if (token->kind == TOKEN_METACHARACTER)
        g_string_append_printf(writer->body, token->is_in_backticks ? "\\\\\\%c" : "\\%c",
                               *original);
    else if (token->kind == TOKEN_HEREDOC_START)
        g_string_append_printf(writer->body, "'%s'", get_delimiter(writer));
    else
        g_string_append(writer->body, get_delimiter(writer));
}

/* Copies the command's text from `start` to `end`, with the insertions up to `end`. */
static void write_text(ScriptWriter *writer, size_t start, size_t end)
{
    const char *text = writer->expansion->text->str;
    for (; writer->insertions && writer->insertion_index < writer->insertions->len;
         writer->insertion_index++) {
        const Insertion *next =
            &g_array_index(writer->insertions, Insertion, writer->insertion_index);
        if (next->offset > end)
            break;
        const size_t offset = MAX(start, next->offset);
        g_string_append_len(writer->body, text + start, (gssize)(offset - start));
        g_string_append(writer->body, next->text);
        start = offset;
    }
    g_string_append_len(writer->body, text + start, (gssize)(end - start));
}

static bool write_body(ScriptWriter *writer, GError **error)
{
    const GString *text = writer->expansion->text;
    g_autoptr(GArray) tokens = shell_scan_tokens(text);
    size_t offset = 0;
    for (guint i = 0; i < tokens->len; i++) {
        const ShellToken *token = &g_array_index(tokens, ShellToken, i);
        write_text(writer, offset, token->start);
        offset = token->end;
        if (token->kind > TOKEN_COMMENT)
            write_edit(writer, token);
        else if (!write_placeholder(writer, token, error))
            return false;
    }
    write_text(writer, offset, text->len);
    return true;
}

static char *write_shell(const Expansion *expansion, const GPtrArray *unexported, GError **error)
{
    const bool is_strict = !expansion->invocation->rule->options.lenient;
    const bool checks_pipelines = is_strict && expansion_contains(expansion, "|");
    g_autoptr(GString) prelude = g_string_new(nullptr);
    g_autoptr(GString) body = g_string_new(nullptr);
    g_autoptr(GArray) insertions =
        checks_pipelines ? pipeline_check_list_insertions(expansion) : nullptr;
    ScriptWriter writer = {expansion, prelude, body, .insertions = insertions};
    if (!write_body(&writer, error))
        return nullptr;
    if (expansion->invocation->rule->command.tolerates_cleanup_failure)
        g_string_append(prelude, TOLERATE_CLEANUP);
    if (expansion->size > LARGE_ARGUMENT_BYTES)
        g_string_append(prelude, RAISE_STACK_LIMIT);
    for (guint i = 0; i < unexported->len; i++) {
        const char *variable = unexported->pdata[i];
        const char *value = strchr(variable, '=') + 1;
        script_append_word(g_string_append_len(prelude, variable, value - variable), value);
        g_string_append(prelude, "; ");
    }
    if (checks_pipelines)
        pipeline_check_append_prelude(expansion, prelude);
    return g_strconcat(prelude->str, prelude->len ? "\n" : "", body->str, nullptr);
}

char *script_generate(const Expansion *expansion, const GPtrArray *unexported, GError **error)
{
    if (expansion->invocation->rule->command.interpreter == INTERPRETER_SHELL)
        return write_shell(expansion, unexported, error);
    return program_text_expand(expansion, error);
}

char *invocation_format_command(const Invocation *invocation)
{
    g_autoptr(Expansion) expansion = expansion_new(invocation, nullptr);
    if (invocation->rule->command.interpreter != INTERPRETER_SHELL)
        return g_strchomp(program_text_format(expansion));
    ScriptWriter writer = {expansion, .body = g_string_new(nullptr)};
    write_body(&writer, nullptr);
    return g_strchomp(g_string_free(writer.body, false));
}
