#include "cache/run/quoting.h"

#include "cache/run/expansion.h"

#include <string.h>

void script_append_word(GString *script, const char *word)
{
    g_autofree char *quoted = is_shell_safe(word) ? nullptr : g_shell_quote(word);
    g_string_append(script, quoted ? quoted : word);
}

void script_append_words(GString *script, const GPtrArray *words)
{
    for (guint i = 0; i < words->len; i++)
        script_append_word(i ? g_string_append_c(script, ' ') : script, words->pdata[i]);
}

bool is_one_word_token(const ShellToken *token)
{
    return token->kind == TOKEN_HEREDOC || (token->kind != TOKEN_UNQUOTED && token->is_in_phrase);
}

void script_append_quoted(GString *script, const ShellToken *token, const GPtrArray *words)
{
    static const char *const special[TOKEN_COMMENT + 1] = {[TOKEN_SINGLE_QUOTED] = "'",
                                                           [TOKEN_DOUBLE_QUOTED] = "\"$`\\",
                                                           [TOKEN_ANSI_QUOTED] = "'\\",
                                                           [TOKEN_HEREDOC] = "$`\\"};
    if (token->kind == TOKEN_UNQUOTED) {
        script_append_words(script, words);
        return;
    }
    const char *separator = token->kind == TOKEN_DOUBLE_QUOTED ? "\" \"" : "' '";
    if (is_one_word_token(token) || token->kind > TOKEN_ANSI_QUOTED)
        separator = " ";
    for (guint i = 0; i < words->len; i++) {
        g_string_append(script, i ? separator : "");
        for (const char *c = words->pdata[i]; *c; c++) {
            if (special[token->kind] && strchr(special[token->kind], *c))
                g_string_append(script, token->kind == TOKEN_SINGLE_QUOTED ? "'\\'" : "\\");
            g_string_append_c(script, *c);
        }
    }
}

bool is_integer(const char *text)
{
    text += *text == '-';
    return text[strspn(text, G_CSET_DIGITS)] == '\0';
}
