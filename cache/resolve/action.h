/* One run of a rule: the rule, the values of its variables, its parents and its outputs. An Action
 * is computed from a node when needed, and lives on the stack. */
#pragma once

#include "cache/graph/graph.h"

typedef struct {
    const Rule *rule;
    Binding binding;  /* points into `path`, so an Action must not be copied */
    int object_index; /* of `path` among the rule's objects; -1 for a step */
    const Dependency *dependencies;
    size_t dependency_count;
    char path[PATH_MAX];
} Action;

/* The action by which `rule` would build `node` from the node's current dependencies. */
void action_init(Action *action, const Node *node, const Rule *rule);

/* Writes the path of the rule's object `index` to `buffer`, and returns `buffer`. */
const char *action_get_output(const Action *action, size_t index, char buffer[PATH_MAX]);

/* Returns whether the rule of `node` builds it as a directory. */
bool node_needs_directory(const Graph *graph, const Node *node);

/* Returns false if the object has no date. */
bool action_get_period(const Action *action, Period *period);

/* Both ends are included. */
typedef struct {
    Date first, last;
} DateRange;

/* Returns the dates that `object` requires of `parent`, which must not have an unbounded year. */
DateRange parent_get_date_range(const Rule *rule, const Parent *parent, const Binding *object);

/* Returns whether `range` has a date of the file that matches `pattern` as `member`. */
bool date_range_overlaps(const DateRange *range, const Pattern *pattern, const Binding *member);

/* Returns whether the purge rules cover the sources of `parent`: it is dated and bounded. */
bool parent_can_be_purged(const Parent *parent);

/* Returns whether a change to a file of `parent` outdates a kept object. Beside a parent with a
 * year, one without counts as part of the rule instead. */
bool parent_outdates(const Rule *rule, const Parent *parent);

/* Returns whether `parent` is optional, and the command can be given stored copies of its files. */
bool parent_can_retain(const Rule *rule, const Parent *parent);

/* Returns the command with objects and parents at their own paths. The caller frees it. */
char *action_format_command(const Action *action);
