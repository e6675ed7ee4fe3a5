/* Converts between canonical paths and mount paths, which are relative to the top of the mount. */
#pragma once

#include "cache/graph/graph.h"

typedef struct PathMap PathMap;

/* Borrows its arguments. Fails if two objects could have the same mount path. */
PathMap *path_map_new(const RuleSet *rules, const char *root, GError **error);
void path_map_free(PathMap *map);

/* These write the mount path to `mount_path`, and return it. */
const char *path_map_to_mount(const PathMap *map, const char *canonical, char mount_path[PATH_MAX]);
const char *path_map_format_node(const PathMap *map, const Node *node, char mount_path[PATH_MAX]);

/* The paths that a mount path may stand for: first beneath the root, then perhaps outside it. */
typedef struct {
    unsigned count;
    char paths[2][PATH_MAX];
} CanonicalPaths;

void path_map_to_canonical(const PathMap *map, const char *mount_path, CanonicalPaths *candidates);

/* Returns nullptr unless some rule's object matches `mount_path`. It need not be offered. */
Node *path_map_find_object(const PathMap *map, Graph *graph, const char *mount_path);

/* Returns the canonical directory before the first variable of `pattern`. The caller frees it. */
char *get_fixed_directory(const Pattern *pattern);

/* Returns the names of the fixed subdirectories, or nullptr unless `mount_path` is fixed itself. */
const GPtrArray *path_map_list_fixed(const PathMap *map, const char *mount_path);

/* Returns a new array of the rules that may have objects in the canonical `directory`. */
GPtrArray *path_map_list_rules(const PathMap *map, const char *directory);

/* Returns whether an object of `rule` may lie beneath the directory `mount_path`. */
bool path_map_may_contain(const PathMap *map, const char *mount_path, const Rule *rule);
