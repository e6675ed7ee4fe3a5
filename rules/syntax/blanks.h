/* Blanks around a field: spaces, tabs, and the no-break spaces that word processors insert. */
#pragma once

/* Returns the first character of `text` that is not a blank. */
const char *skip_blanks(const char *text);

/* Also skips semicolons. */
const char *skip_empty_fields(const char *text);

/* Returns the end of [start, end) without its trailing blanks and ASCII whitespace. */
const char *trim_blanks(const char *start, const char *end);

/* Removes leading and trailing blanks and ASCII whitespace in place, and returns `text`. */
char *strip_blanks(char *text);
