/* A path template with time variables, captures and stars, which matches and formats paths.
 *
 * Paths are canonical: relative to the rule file's directory when beneath it, else absolute or a
 * URL, and without ".", ".." or doubled slashes. Patterns are not thread-safe. */
#pragma once

#include "rules/pattern/date_set.h"

#include <limits.h>
#include <stddef.h>

constexpr int MAX_CAPTURES = 8;

/* A substring of the matched path, not NUL-terminated. `text` is nullptr when unset. */
typedef struct {
    const char *text;
    size_t length;
} Slice;

/* Capture indices are per rule, so one binding serves all patterns of a rule. */
typedef struct {
    Date date;
    Slice capture[MAX_CAPTURES];
    EpochMinutes end; /* of a file that matches a ranged pattern; `date` is its start */
} Binding;

/* Returns whether a field, or with `compares_captures` a capture, has different values in both. */
bool bindings_conflict(const Binding *left, const Binding *right, bool compares_captures);

/* Hashes the captures. Paths that differ only in their dates have the same hash. */
uint64_t binding_hash_captures(const Binding *binding);

typedef struct Pattern Pattern;

/* The copy shares no state with `pattern`, so another thread may use it. */
Pattern *pattern_copy(const Pattern *pattern);

/* Returns a pattern for the first `depth` components of `pattern`, or nullptr if it has no more
 * than those. It has only tokens, for pattern_index_find_overlaps. */
Pattern *pattern_copy_ancestor(const Pattern *pattern, unsigned depth);
void pattern_free(Pattern *pattern);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pattern, pattern_free)

/* Returns the source text, with definitions expanded and without auxiliary information. */
const char *pattern_get_text(const Pattern *pattern);

/* Return masks with FIELD_BIT per time variable, and `1 << index` per capture. */
unsigned pattern_get_field_mask(const Pattern *pattern);
unsigned pattern_get_capture_mask(const Pattern *pattern);
bool pattern_has_star(const Pattern *pattern);
bool pattern_has_wildcard(const Pattern *pattern); /* a star or a capture */
bool pattern_is_url(const Pattern *pattern);
bool pattern_is_directory(const Pattern *pattern); /* it was written with a trailing slash */

/* Returns whether the pattern has a {%...} or an {end:%...}. */
bool pattern_has_date_format(const Pattern *pattern);
bool pattern_has_end(const Pattern *pattern);
bool pattern_has_week(const Pattern *pattern); /* a week number or a weekday */

/* The files of a ranged pattern each cover the period from their start to their {end:}. Its date
 * set consists of the days, or other units, that files may cover. */
bool pattern_is_ranged(const Pattern *pattern);

/* A literal has no variable, capture or star, so its prefix is the whole path. */
bool pattern_is_literal(const Pattern *pattern);

const DateSet *pattern_get_date_set(const Pattern *pattern);

/* Return the text before the first variable, capture or star, and after the last. */
const char *pattern_get_prefix(const Pattern *pattern);
const char *pattern_get_suffix(const Pattern *pattern);

/* On a match, sets all of `binding`. The date must satisfy the filters and STEP. */
bool pattern_match(const Pattern *pattern, const char *path, Binding *binding);

/* Returns whether a path under `directory` can match. "" is the rule file's directory; only "/" has
 * a trailing slash. `binding` may be nullptr, and receives the values in `directory`. */
bool pattern_match_directory(const Pattern *pattern, const char *directory, Binding *binding);

/* Returns the length of `path`, or 0 if a variable is unset, `pattern` has a star or is ranged, the
 * path is too long, or it would not match back to `binding` (a year that YeaR cannot represent). */
size_t pattern_format(const Pattern *pattern, const Binding *binding, char path[PATH_MAX]);

/* As above, for display: captures and stars remain as {name} and *, and a range ends in *. */
size_t pattern_format_date(const Pattern *pattern, const Date *date, char path[PATH_MAX]);

/* For display: substitutes only the values set in `binding`. The caller frees the result. */
char *pattern_format_partial(const Pattern *pattern, const Binding *binding);

/* Gets the period of the member at `date`, including STEP. Returns false without a year. */
bool pattern_get_period(const Pattern *pattern, const Date *date, Period *period);

/* Returns the period of the file that `member` was matched from. `pattern` must have a year. */
Period pattern_get_member_period(const Pattern *pattern, const Binding *member);

/* Returns whether the non-digit literal text of `pattern` is a subsequence of `container`'s. */
bool pattern_is_subsequence(const Pattern *pattern, const Pattern *container);
