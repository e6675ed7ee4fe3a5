/* Parses an object, parent or problem entry: a pattern and optional [* auxiliary information *]. */
#pragma once

#include "rules/model/rule.h"
#include "rules/pattern/parse.h"

/* Sets the pattern of `parent` and the fields that the auxiliary information specifies. */
bool pattern_entry_parse_parent(const char *text, const PatternContext *context, Parent *parent,
                                GError **error);

/* Parses an object or a problem, which accept only filters, STEP and OFFSET. */
Pattern *pattern_entry_parse(const char *text, const PatternContext *context, GError **error);

/* Returns the start of the auxiliary information, or the end of `text`. */
const char *entry_find_auxiliary(const char *text);

/* Splits `list` at commas outside braces and auxiliary information, omitting empty entries. */
GPtrArray *entry_split_list(const char *list);
