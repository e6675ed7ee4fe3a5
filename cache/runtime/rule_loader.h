/* Loads the rule files, and detects edits to them. */
#pragma once

#include "cache/graph/graph.h"
#include "rules/syntax/load.h"

typedef struct RuleLoader RuleLoader;

/* Copies `request`. Files under `mount_point`, which is borrowed or nullptr, count as absent. */
RuleLoader *rule_loader_new(const RuleRequest *request, const char *mount_point);
void rule_loader_free(RuleLoader *loader);

/* See rules_load_valid. */
RuleSet *rule_loader_load(RuleLoader *loader, GError **error);

/* Sets NODE_IS_RULE_FILE in `graph` for the files that the last load tried to read. */
void rule_loader_watch(RuleLoader *loader, Graph *graph);

/* One of those files may have changed. This holds until rule_loader_has_changed can tell. */
void rule_loader_invalidate(RuleLoader *loader);
bool rule_loader_is_invalidated(const RuleLoader *loader);

/* Returns whether their content differs from the last load, once no writer has them open. */
bool rule_loader_has_changed(RuleLoader *loader, Graph *graph, RequestEpoch since);
