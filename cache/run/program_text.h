/* Keeps values inside the string literals of languages other than the shell's. */
#pragma once

#include "cache/run/simple_command.h"

typedef struct {
    const char *name;
    const char *quotes;       /* the characters that delimit string literals */
    const char *comment;      /* starts a comment that ends with its line */
    const char *interpolated; /* the characters that start code between double quotes */
} Language;

extern const Language LANGUAGE_PYTHON, LANGUAGE_R, LANGUAGE_RUBY, LANGUAGE_NODE, LANGUAGE_PERL,
    LANGUAGE_PHP, LANGUAGE_JULIA, LANGUAGE_LUA, LANGUAGE_AWK, LANGUAGE_SED, LANGUAGE_JQ,
    LANGUAGE_SQL, LANGUAGE_GNUPLOT;

/* Fails if `language` would not read each value of `program`, unescaped, as text. */
bool program_text_check_values(const Language *language, const Fragment *program, GError **error);

/* Returns the body of a step that is not a shell's, with its values escaped. The caller frees it.
 * Fails if a string literal that has no escapes cannot hold its value. */
char *program_text_expand(const Expansion *expansion, GError **error);

/* Likewise, but never fails; for display. */
char *program_text_format(const Expansion *expansion);

/* Sets the error for a `value` that would be read as code of `language_name`. Returns false. */
bool fail_with_unsafe_value(GError **error, const char *value, const char *language_name);
