/* The problems file arranged by date, as the mount shows it under `.problems/`. Paths are relative
 * to that directory, which is "". */
#pragma once

#include "rules/model/ruleset.h"

typedef struct {
    const RuleSet *rules;
    int first_year, last_year; /* both 0 when there is no year range */
    const char *root;          /* absolute; files under it are shown relative to it */
} ProblemTree;

typedef void ProblemTreeVisitor(const char *name, bool is_directory, void *data);

/* Visits each name in order. Returns false unless `path` is a directory. `visit` is optional. */
bool problem_tree_list(const ProblemTree *tree, const char *path, ProblemTreeVisitor *visit,
                       void *data);

/* Returns the entry's reason, file and line, or nullptr if there is none. The caller frees it. */
char *problem_tree_read(const ProblemTree *tree, const char *path);
