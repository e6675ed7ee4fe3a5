/* The analysis of objects that are directories. */
#pragma once

#include "rules/model/ruleset.h"

/* Returns whether the command of `rule` spells out the path of a directory object. It may then name
 * files inside it too, so it must run in place. Requires the producers of the parents. */
bool rule_spells_directory_object(const Rule *rule);

/* Makes the directory objects eager whose files give objects that an eager rule may need, because
 * nothing else would show their names. */
void propagate_eager_option(const RuleSet *rules);

/* Fails if an object lies inside a directory object. */
bool check_directory_nesting(const RuleSet *rules, GError **error);
