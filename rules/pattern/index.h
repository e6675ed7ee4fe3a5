/* A trie of patterns, so that a lookup tests only those that can match. */
#pragma once

#include "rules/pattern/pattern.h"

typedef struct PatternIndex PatternIndex;

/* A pattern's id is its position in `patterns`. The patterns must outlive the index. */
PatternIndex *pattern_index_new(const Pattern *const *patterns, size_t count);
void pattern_index_free(PatternIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PatternIndex, pattern_index_free)

/* Returns the lowest id >= `first_id` whose pattern matches `path`, or -1. */
int pattern_index_find(PatternIndex *index, const char *path, unsigned first_id, Binding *binding);

/* Returns a new array of the ascending ids (unsigned) of patterns that may overlap `pattern`. */
GArray *pattern_index_find_overlaps(PatternIndex *index, const Pattern *pattern);

const Pattern *pattern_index_get(const PatternIndex *index, unsigned id);

/* Returns the total number of steps of all searches. */
uint64_t pattern_index_get_step_count(const PatternIndex *index);
