/* Computes the derived fields of rules, from their patterns and their dependencies. */
#pragma once

#include "rules/model/ruleset.h"

/* Sets the fields that depend only on the patterns of `rule`: parameters and parent flags. */
void rule_analyze(Rule *rule);

/* Sets recursion flags, levels and the fields that depend on them. Requires Parent.producers. */
void ruleset_analyze(RuleSet *rules);

/* Adds `text` to `hash`, skipping occurrences of `directory` so that a project can be moved. */
uint64_t hash_add_text(uint64_t hash, const char *text, const char *directory);
