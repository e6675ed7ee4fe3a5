/* Explains why a path that resembles a pattern does not match it. */
#pragma once

#include "rules/pattern/pattern.h"

typedef struct {
    char *cause;         /* with the likely cure; the same for all paths with the same mistake */
    char *expected_path; /* if only the extension differs, the path with the right one */
    Date date;           /* DATE_UNSET if it is impossible */
} NearMiss;

void near_miss_clear(NearMiss *miss);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NearMiss, near_miss_clear)

/* Returns false if `path` matches, fails only a filter, or does not resemble `pattern`. */
bool pattern_find_near_miss(const Pattern *pattern, const char *path, NearMiss *miss);

/* Returns whether a near miss may lie beneath `directory`, which ends in a slash. */
bool pattern_may_miss_under(const Pattern *pattern, const char *directory);
