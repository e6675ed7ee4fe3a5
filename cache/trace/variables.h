/* The environment variables that are inputs of a rule. */
#pragma once

#include "rules/model/rule.h"

/* Returns a new array of "$NAME" strings: the inherited variables that the command's text expands,
 * and those that the option `env` lists. */
GPtrArray *list_input_variables(const Rule *rule);
