/* Finds the objects that the rules would build directly from a source. */
#pragma once

#include "cache/graph/graph.h"

typedef struct {
    Node *node; /* perhaps not resolved */
    const Rule *rule;
    const Parent *parent; /* the entry that the source matches */
} Dependent;

/* Returns a new array of Dependent, offered or not; or nullptr if their number is unbounded, as for
 * a template that every job uses. */
GArray *list_dependents(Graph *graph, const char *path);

/* Returns whether `parent` is specific to one job. `claim` and `after` act on no other. */
bool parent_is_own_input(const Rule *rule, const Parent *parent);

/* Returns the rule with `after` that has `path` as a job's own input, or nullptr. */
const Rule *find_consuming_rule(const RuleSet *rules, const char *path);

/* Returns whether the resolved `node` is a local, uncompressed file that no rule builds. */
bool node_is_plain_source(const Node *node);
