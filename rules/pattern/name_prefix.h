/* The leading text of the names in one directory that can match a pattern, for servers that list
 * by prefix or not at all. A name may be that of a file or of a subdirectory. */
#pragma once

#include "rules/pattern/pattern.h"

/* Returns the allocated text that all such names start with, or nullptr if nothing under
 * `directory` can match. With `start_date`, extends it by that date's year, month and day as far as
 * names sort by them, so that no name of that date or a later one sorts before the result. */
char *pattern_format_name_prefix(const Pattern *pattern, const char *directory,
                                 const Date *start_date);

typedef enum {
    PREFIX_WHOLE_NAME,
    PREFIX_BEFORE_FIELD,
    PREFIX_BEFORE_WILDCARD
} NamePrefixKind;

/* For PREFIX_BEFORE_FIELD, returns whether to visit the prefixes for each value of that field. */
typedef bool NamePrefixVisitor(const char *prefix, NamePrefixKind kind, void *data);

/* A whole name may still fail to match, as its date is not validated. */
void pattern_visit_name_prefixes(const Pattern *pattern, const char *directory,
                                 NamePrefixVisitor *visit, void *data);
