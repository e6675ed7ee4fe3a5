#include "cache/runtime/selection.h"

#include "cache/base/collections.h"
#include "cache/runtime/target.h"
#include "rules/pattern/path.h"
#include "rules/syntax/pattern_entry.h"

#include <errno.h>

Selection selection_copy(const Selection *selection)
{
    Selection copy = *selection;
    copy.paths = g_strdupv((char **)selection->paths);
    return copy;
}

void selection_clear(Selection *selection)
{
    g_strfreev((char **)g_steal_pointer(&selection->paths));
}

static void add_members(const Runtime *runtime, const Rule *rule, const char *directory,
                        GPtrArray *nodes)
{
    const GPtrArray *members = candidate_index_list_sorted(runtime_get_candidates(runtime), rule);
    const PathMap *map = runtime_get_path_map(runtime);
    char path[PATH_MAX];
    for (guint i = 0; i < members->len; i++)
        if (!*directory ||
            path_strip_directory(path_map_format_node(map, members->pdata[i], path), directory))
            g_ptr_array_add(nodes, members->pdata[i]);
}

/* Returns whether `directory` exists. */
static bool add_directory(const Runtime *runtime, const char *directory, GPtrArray *nodes)
{
    const RuleSet *rules = runtime_get_rules(runtime);
    const guint previous_count = nodes->len;
    for (size_t i = 0; i < rules->rule_count; i++)
        if (path_map_may_contain(runtime_get_path_map(runtime), directory, rules->rules[i]))
            add_members(runtime, rules->rules[i], directory, nodes);
    return nodes->len > previous_count ||
           path_map_list_fixed(runtime_get_path_map(runtime), directory);
}

static void add_named(SelectedNodes *selected, Node *node)
{
    g_ptr_array_add(selected->nodes, node);
    g_hash_table_add(selected->named, node);
}

void selected_nodes_add_rule(SelectedNodes *selected, const Runtime *runtime, const Rule *rule)
{
    Graph *graph = runtime_get_graph(runtime);
    if (rule->object_count == 0)
        add_named(selected, graph_get_step(graph, rule));
    for (size_t i = 0; i < rule->object_count && pattern_is_literal(rule->objects[i]); i++)
        add_named(selected, graph_get_node(graph, pattern_get_prefix(rule->objects[i])));
    add_members(runtime, rule, "", selected->nodes);
}

/* Returns whether `text` is a pattern that matches some object, or that spells a type. */
static bool add_pattern(const Runtime *runtime, const char *text, bool has_bare_variables,
                        GPtrArray *nodes)
{
    const RuleSet *rules = runtime_get_rules(runtime);
    const PathMap *map = runtime_get_path_map(runtime);
    g_autoptr(CaptureTable) captures = capture_table_new();
    g_autoptr(Pattern) pattern = pattern_entry_parse(
        text, &(PatternContext){"/", captures, has_bare_variables, .has_free_end = true}, nullptr);
    if (!pattern || pattern_is_literal(pattern))
        return false;
    pattern_set_years(pattern, rules->first_year, rules->last_year);
    g_autofree char *directory = get_fixed_directory(pattern);
    const guint previous_count = nodes->len;
    bool is_type = false;
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        if (!path_map_may_contain(map, directory, rule))
            continue;
        char path[PATH_MAX];
        for (size_t j = 0; j < rule->object_count; j++)
            is_type |= g_str_equal(path_map_to_mount(map, pattern_get_text(rule->objects[j]), path),
                                   pattern_get_text(pattern));
        pattern_get_mutable_date_set(pattern)->calendar = rule->options.calendar;
        const GPtrArray *members =
            candidate_index_list_sorted(runtime_get_candidates(runtime), rule);
        for (guint j = 0; j < members->len; j++)
            if (pattern_match(pattern, path_map_format_node(map, members->pdata[j], path),
                              &(Binding){}))
                g_ptr_array_add(nodes, members->pdata[j]);
    }
    return is_type || nodes->len > previous_count;
}

static Node *find_object(const Runtime *runtime, const char *path)
{
    const PathMap *map = runtime_get_path_map(runtime);
    Node *node = path_map_list_fixed(map, path)
                     ? nullptr
                     : path_map_find_object(map, runtime_get_graph(runtime), path);
    if (node)
        runtime_recheck_node(runtime, node);
    return node;
}

/* Adds an offered object, or the objects beneath a directory. Returns false if it is neither. */
static bool add_existing(const Runtime *runtime, const char *path, SelectedNodes *selected)
{
    Node *node = find_object(runtime, path);
    if (!node || !node_exists(node))
        return add_directory(runtime, path, selected->nodes);
    add_named(selected, node);
    return true;
}

static bool add_relative_to_base(const Runtime *runtime, const char *name, SelectedNodes *selected)
{
    const RuleSet *rules = runtime_get_rules(runtime);
    g_autoptr(GHashTable) bases = g_hash_table_new(g_str_hash, g_str_equal);
    bool is_found = false;
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        if (!rule->base)
            continue;
        g_autofree char *path = g_build_filename(rule->base, name, nullptr);
        char mount_path[PATH_MAX];
        if (strpbrk(name, "{*") && strlen(path) < PATH_MAX &&
            g_hash_table_add(bases, (char *)rule->base) &&
            add_pattern(runtime, path_map_to_mount(runtime_get_path_map(runtime), path, mount_path),
                        false, selected->nodes))
            return true;
        if (rule_match(rule, path, &(Binding){}) >= 0) {
            add_named(selected, graph_get_node(runtime_get_graph(runtime), path));
            is_found = true;
        }
    }
    return is_found;
}

static bool add_name(const Runtime *runtime, const char *name, bool is_target,
                     SelectedNodes *selected)
{
    if ((*name == '%' && target_add_query(runtime, name, selected)) ||
        add_existing(runtime, name, selected) ||
        (is_target && target_is_query(name) && target_add_query(runtime, name, selected)) ||
        add_pattern(runtime, name, true, selected->nodes) ||
        (strstr(name, "{") && add_pattern(runtime, name, false, selected->nodes)))
        return true;
    Node *node = find_object(runtime, name);
    if (node)
        add_named(selected, node);
    return node || add_relative_to_base(runtime, name, selected);
}

/* An object whose name starts with a qualifier is taken as that object. */
static bool add_target(const Runtime *runtime, const char *operand, bool lists_ancestors,
                       SelectedNodes *selected)
{
    const size_t length = target_get_qualifier_length(operand);
    if (length == 0 && !lists_ancestors)
        return add_name(runtime, operand, true, selected);
    if (length > 0 && add_existing(runtime, operand, selected))
        return true;
    g_autoptr(SelectedNodes) matches = selected_nodes_new();
    if (!operand[length] || !add_name(runtime, operand + length, true, matches))
        return false;
    target_apply(runtime, operand, matches, lists_ancestors, selected);
    return true;
}

static void remove_duplicates(GPtrArray *nodes)
{
    guint count = 0;
    for (guint i = 0; i < nodes->len; i++) {
        Node *node = nodes->pdata[i];
        if (!node->is_marked)
            nodes->pdata[count++] = node;
        node->is_marked = true;
    }
    g_ptr_array_set_size(nodes, (gint)count);
    for (guint i = 0; i < count; i++)
        ((Node *)nodes->pdata[i])->is_marked = false;
}

static bool passes_filters(const Graph *graph, const Node *node, const Selection *selection)
{
    if (selection->max_level != 0 && node_get_rule(graph, node)->level > selection->max_level)
        return false;
    if (!selection->has_period)
        return true;
    Action action;
    Period period;
    action_init(&action, node, node_get_rule(graph, node));
    return action_get_period(&action, &period) && date_bounds_overlap(&selection->dates, period);
}

SelectedNodes *select_nodes(Runtime *runtime, const Selection *selection, GError **error)
{
    const Graph *graph = runtime_get_graph(runtime);
    g_autoptr(SelectedNodes) selected = selected_nodes_new();
    GPtrArray *nodes = selected->nodes;
    tree_revalidate_listings(graph->tree, runtime_get_epoch(runtime));
    const bool may_exclude = selection_may_exclude(selection);
    if (!selection_has_paths(selection))
        add_directory(runtime, "", nodes);
    for (char *const *path = selection->paths; path && *path; path++)
        if (!(selection->has_targets ? add_target(runtime, *path, may_exclude, selected)
                                     : add_name(runtime, *path, false, selected)))
            g_ptr_array_add(selected->unknown, g_strdup(*path));
    if (candidate_index_has_overflowed(runtime_get_candidates(runtime))) {
        fail_with_code(error, E2BIG, "%s", TOO_MANY_OBJECTS);
        return nullptr;
    }
    remove_duplicates(nodes);
    guint count = 0;
    for (guint i = 0; i < nodes->len; i++) {
        runtime_recheck_node(runtime, nodes->pdata[i]);
        if (passes_filters(graph, nodes->pdata[i], selection))
            nodes->pdata[count++] = nodes->pdata[i];
    }
    g_ptr_array_set_size(nodes, (gint)count);
    return g_steal_pointer(&selected);
}

SelectedNodes *selected_nodes_new(void)
{
    SelectedNodes *selected = g_new(SelectedNodes, 1);
    *selected = (SelectedNodes){g_ptr_array_new(), pointer_set_new(), pointer_set_new(),
                                pointer_set_new(), string_array_new()};
    return selected;
}

void selected_nodes_free(SelectedNodes *selected)
{
    g_ptr_array_unref(selected->nodes);
    g_hash_table_unref(selected->named);
    g_hash_table_unref(selected->forced);
    g_hash_table_unref(selected->excluded);
    g_ptr_array_unref(selected->unknown);
    g_free(selected);
}
