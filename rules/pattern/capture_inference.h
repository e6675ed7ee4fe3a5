/* Infers the captures of one pattern from the text of another that overlaps it. */
#pragma once

#include "rules/pattern/pattern.h"

/* Sets `inferred` to the captures that `pattern` has in every path formatted from `source` and
 * `known`: n is 5 for top-{n}/YEAR in top-5/YEAR. They point into the returned buffer, which the
 * caller frees. */
char *pattern_infer_captures(const Pattern *pattern, const Pattern *source, const Binding *known,
                             Binding *inferred);

/* Returns false if `capture` is unset or partial. A partial one is valid only in `known`. */
bool capture_is_complete(Slice capture);
