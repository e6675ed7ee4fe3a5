/* Finds the code that a shell command passes to another interpreter, as in `sh -c "..."`, `eval`,
 * `python3 -c "..."` or a here-document. */
#pragma once

#include "cache/run/expansion.h"

/* Quotes the values in nested shell code, once for each level. Sets `expansion->error` if a value
 * would be read as code, whatever its language. */
void nested_code_quote_values(Expansion *expansion);
