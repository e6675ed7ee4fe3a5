/* Explains why a rule offers nothing; see also query_empty_rule. */
#pragma once

#include "rules/model/ruleset.h"

/* Logs a warning for source directories that are missing, or in which no name matches. */
void warn_of_absent_sources(const RuleSet *rules);
