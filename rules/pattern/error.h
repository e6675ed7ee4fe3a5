/* Errors in rules. A message quotes the offending text first, which determines its column. */
#pragma once

#include <glib.h>

#define RULES_ERROR (rules_error_quark())
GQuark rules_error_quark(void);

/* Sets `error` and returns false. */
bool rules_set_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Returns the entry of `names` that `word` most likely misspells, or nullptr. */
const char *find_nearest_name(const char *word, const char *const *names);

/* Returns "; did you mean NAME?" or "". The caller frees it. */
char *suggest_name(const char *word, const char *const *names);
