#include "cache/runtime/path_map.h"

#include "cache/base/collections.h"
#include "rules/pattern/error.h"
#include "rules/pattern/path.h"

struct PathMap {
    const RuleSet *rules;
    const char *root;
    bool is_default_root; /* `root` is the rule file's directory */
    bool has_external_objects;
    GHashTable *fixed;     /* mount path -> GPtrArray of names */
    GHashTable *producers; /* canonical fixed directory -> GArray of Maker */
};

static void join_paths(const char *directory, const char *rest, char path[PATH_MAX])
{
    const bool needs_slash = *rest && !g_str_has_suffix(directory, "/");
    if (g_snprintf(path, PATH_MAX, "%s%s%s", directory, needs_slash ? "/" : "", rest) >= PATH_MAX)
        path[0] = '\0';
}

/* Returns whether `canonical` lies beneath the root. */
static bool convert_to_mount_path(const PathMap *map, const char *canonical,
                                  char mount_path[PATH_MAX])
{
    char joined[PATH_MAX];
    const char *path = canonical;
    bool is_inside = map->is_default_root && canonical[0] != '/';
    if (!is_inside && !path_get_scheme_length(canonical)) {
        if (canonical[0] != '/') {
            join_paths(map->rules->directory, canonical, joined);
            path = joined;
        }
        const char *rest = path_strip_directory(path, map->root);
        is_inside = rest != nullptr;
        path = rest ? rest : path + (path[0] == '/');
    }
    g_strlcpy(mount_path, path, PATH_MAX);
    return is_inside;
}

const char *path_map_to_mount(const PathMap *map, const char *canonical, char mount_path[PATH_MAX])
{
    convert_to_mount_path(map, canonical, mount_path);
    return mount_path;
}

const char *path_map_format_node(const PathMap *map, const Node *node, char mount_path[PATH_MAX])
{
    char path[PATH_MAX];
    const bool is_identical =
        node->is_step || (map->is_default_root && node->file.dir->path[0] != '/');
    file_get_path(&node->file, is_identical ? mount_path : path);
    return is_identical ? mount_path : path_map_to_mount(map, path, mount_path);
}

static void add_canonical_path(const PathMap *map, const char *absolute, CanonicalPaths *candidates)
{
    const char *rest = path_strip_directory(absolute, map->rules->directory);
    if (absolute[0])
        g_strlcpy(candidates->paths[candidates->count++], rest ? rest : absolute, PATH_MAX);
}

void path_map_to_canonical(const PathMap *map, const char *mount_path, CanonicalPaths *candidates)
{
    char absolute[PATH_MAX];
    candidates->count = 0;
    if (path_get_scheme_length(mount_path)) {
        const size_t length = g_strlcpy(candidates->paths[0], mount_path, PATH_MAX);
        candidates->count = length < PATH_MAX;
        if (length < PATH_MAX && mount_path[length - 1] == '/')
            candidates->paths[0][length - 1] = '\0';
        return;
    }
    if (map->is_default_root) {
        candidates->count = g_strlcpy(candidates->paths[0], mount_path, PATH_MAX) < PATH_MAX;
    } else {
        join_paths(map->root, mount_path, absolute);
        add_canonical_path(map, absolute, candidates);
    }
    if (!map->has_external_objects)
        return;
    join_paths("/", mount_path, absolute);
    if (!path_strip_directory(absolute, map->root))
        add_canonical_path(map, absolute, candidates);
}

Node *path_map_find_object(const PathMap *map, Graph *graph, const char *mount_path)
{
    CanonicalPaths candidates;
    path_map_to_canonical(map, mount_path, &candidates);
    for (unsigned i = 0; i < candidates.count; i++) {
        Node *node = graph_find_node(graph, candidates.paths[i]);
        Binding binding;
        if (node && node->is_object)
            return node;
        if (ruleset_find(map->rules, candidates.paths[i], 0, &binding, nullptr))
            return graph_get_node(graph, candidates.paths[i]);
    }
    return nullptr;
}

const GPtrArray *path_map_list_fixed(const PathMap *map, const char *mount_path)
{
    return g_hash_table_lookup(map->fixed, mount_path);
}

char *get_fixed_directory(const Pattern *pattern)
{
    const char *prefix = pattern_get_prefix(pattern);
    return g_strndup(prefix, get_dirname_length(prefix, strlen(prefix)));
}

GPtrArray *path_map_list_rules(const PathMap *map, const char *directory)
{
    GPtrArray *rules = g_ptr_array_new();
    char ancestor[PATH_MAX];
    size_t length = g_strlcpy(ancestor, directory, sizeof ancestor);
    for (bool has_ancestor = true; has_ancestor;) {
        const GArray *producers = g_hash_table_lookup(map->producers, ancestor);
        for (guint i = 0; producers && i < producers->len; i++) {
            const Producer *producer = &g_array_index(producers, Producer, i);
            if (pattern_match_directory(producer->rule->objects[producer->object_index], directory,
                                        nullptr))
                g_ptr_array_add(rules, (Rule *)producer->rule);
        }
        const size_t parent_length = get_dirname_length(ancestor, length);
        has_ancestor = parent_length < length;
        ancestor[length = parent_length] = '\0';
    }
    return rules;
}

bool path_map_may_contain(const PathMap *map, const char *mount_path, const Rule *rule)
{
    CanonicalPaths candidates;
    path_map_to_canonical(map, mount_path, &candidates);
    for (size_t i = 0; i < rule->object_count; i++) {
        char fixed[PATH_MAX];
        g_autofree char *directory = get_fixed_directory(rule->objects[i]);
        convert_to_mount_path(map, directory, fixed);
        if (!*mount_path || path_strip_directory(fixed, mount_path))
            return true;
        for (unsigned j = 0; j < candidates.count; j++)
            if (pattern_match_directory(rule->objects[i], candidates.paths[j], nullptr))
                return true;
    }
    return false;
}

static GPtrArray *add_fixed_directory(PathMap *map, const char *mount_path)
{
    GPtrArray *names = g_hash_table_lookup(map->fixed, mount_path);
    if (names)
        return names;
    names = g_ptr_array_new();
    char *key = g_strdup(mount_path);
    g_hash_table_insert(map->fixed, key, names);
    if (*key) {
        const size_t length = get_dirname_length(key, strlen(key));
        g_autofree char *ancestor = g_strndup(key, length);
        g_ptr_array_add(add_fixed_directory(map, ancestor), key + length + (length > 0));
    }
    return names;
}

static void add_producer(PathMap *map, const char *directory, Producer producer)
{
    GArray *producers = g_hash_table_lookup(map->producers, directory);
    if (!producers) {
        producers = g_array_new(false, false, sizeof(Producer));
        g_hash_table_insert(map->producers, g_strdup(directory), producers);
    }
    g_array_append_val(producers, producer);
}

static bool check_external_objects(const PathMap *map, GError **error)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, map->producers);
    for (void *directory = nullptr, *producers = nullptr;
         g_hash_table_iter_next(&iterator, &directory, &producers);) {
        char mount_path[PATH_MAX];
        CanonicalPaths candidates;
        if (convert_to_mount_path(map, directory, mount_path))
            continue;
        path_map_to_canonical(map, mount_path, &candidates);
        const Rule *external_rule = g_array_index((GArray *)producers, Producer, 0).rule;
        g_autoptr(GPtrArray) internal_rules =
            path_map_list_rules(map, candidates.count ? candidates.paths[0] : "");
        const Rule *internal_rule =
            internal_rules->len > 0 ? internal_rules->pdata[0] : external_rule;
        if (internal_rule != external_rule)
            return rules_set_error(
                error,
                "%s:%u:1: its objects lie outside the root, and would share /%s in the mount "
                "with those of line %u: give a --root that holds both",
                external_rule->location.file, external_rule->location.line, mount_path,
                internal_rule->location.line);
    }
    return true;
}

PathMap *path_map_new(const RuleSet *rules, const char *root, GError **error)
{
    PathMap *map = g_new0(PathMap, 1);
    map->rules = rules;
    map->root = root;
    map->is_default_root = strcmp(root, rules->directory) == 0;
    map->fixed = string_map_new((GDestroyNotify)g_ptr_array_unref);
    map->producers = string_map_new((GDestroyNotify)g_array_unref);
    add_fixed_directory(map, "");
    for (size_t i = 0; i < rules->rule_count; i++) {
        for (unsigned j = 0; j < rules->rules[i]->object_count; j++) {
            char mount_path[PATH_MAX];
            g_autofree char *directory = get_fixed_directory(rules->rules[i]->objects[j]);
            map->has_external_objects |= !convert_to_mount_path(map, directory, mount_path);
            add_fixed_directory(map, mount_path);
            add_producer(map, directory, (Producer){rules->rules[i], j});
        }
    }
    if (!check_external_objects(map, error))
        g_clear_pointer(&map, path_map_free);
    return map;
}

void path_map_free(PathMap *map)
{
    g_hash_table_unref(map->fixed);
    g_hash_table_unref(map->producers);
    g_free(map);
}
