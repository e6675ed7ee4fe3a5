/* Writes values as literals of a POSIX shell. */
#pragma once

#include "rules/shell/lexer.h"

/* Append each word as one shell word, quoted only if necessary. */
void script_append_word(GString *script, const char *word);
void script_append_words(GString *script, const GPtrArray *words);

/* Appends `words`, escaped for the quoting context of the placeholder `token`. */
void script_append_quoted(GString *script, const ShellToken *token, const GPtrArray *words);

/* Returns whether several values of the placeholder `token` are joined into one word. */
bool is_one_word_token(const ShellToken *token);

/* Returns whether `text` is safe in shell arithmetic. */
bool is_integer(const char *text);
