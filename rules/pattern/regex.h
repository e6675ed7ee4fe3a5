/* PCRE2 for file names, with a limit on the cost of one match. Not thread-safe. */
#pragma once

#include <glib.h>

typedef struct Regex Regex;

typedef enum {
    REGEX_ANYWHERE,
    REGEX_WHOLE
} RegexExtent;

Regex *regex_new(const char *text, RegexExtent extent, GError **error);
void regex_free(Regex *regex);
const char *regex_get_text(const Regex *regex);

/* Returns false if the match exceeds the step or memory limit. */
bool regex_matches(const Regex *regex, const char *subject, size_t length);
