#include "cache/runtime/selection_scope.h"

#include "cache/base/collections.h"

static bool is_type_pattern(const PathMap *map, const char *operand, const Rule *rule)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < rule->object_count; i++)
        if (!pattern_is_literal(rule->objects[i]) &&
            g_str_has_prefix(operand,
                             path_map_to_mount(map, pattern_get_text(rule->objects[i]), path)))
            return true;
    return false;
}

bool selection_may_include_rule(const PathMap *map, const Selection *selection, const Rule *rule)
{
    if (!selection_has_paths(selection))
        return rule->object_count > 0;
    for (char *const *path = selection->paths; *path; path++)
        if (path_map_may_contain(map, *path, rule) || is_type_pattern(map, *path, rule) ||
            (selection->has_targets && g_str_equal(*path, "...")))
            return true;
    return false;
}

/* Returns whether `selection` may have an object of `rule` with the values of `binding`. */
static bool may_select_binding(const Runtime *runtime, const Selection *selection, const Rule *rule,
                               const Binding *binding, bool has_captures)
{
    const PathMap *map = runtime_get_path_map(runtime);
    for (char *const *path = selection->paths; path && *path; path++) {
        CanonicalPaths candidates;
        Binding selected;
        path_map_to_canonical(map, *path, &candidates);
        if (selection_may_include_rule(
                map,
                &(Selection){(char *[]){*path, nullptr}, .has_targets = selection->has_targets},
                rule) &&
            (candidates.count == 0 ||
             !pattern_match_directory(rule->objects[0], candidates.paths[0], &selected) ||
             !bindings_conflict(&selected, binding, has_captures)))
            return true;
    }
    return !selection_has_paths(selection);
}

typedef struct {
    Runtime *runtime;
    const Selection *selection;
    const Rule *selected_rule;
    GHashTable *visited_rules;
    GHashTable *found;
    GPtrArray *owners;
} OwnerSearch;

static bool is_in_selected_period(const OwnerSearch *search, const Node *node)
{
    Action action;
    Period period;
    action_init(&action, node, node_get_rule(runtime_get_graph(search->runtime), node));
    return !search->selection->has_period || !action_get_period(&action, &period) ||
           date_bounds_overlap(&search->selection->dates, period);
}

static void add_owners(const OwnerSearch *search, const Rule *rule, const Parent *parent)
{
    const GArray *members =
        candidate_index_get_owners(runtime_get_candidates(search->runtime), rule, parent)->members;
    for (guint i = 0; i < members->len; i++) {
        Node *owner = g_array_index(members, GroupMember, i).node;
        char path[PATH_MAX];
        Binding binding;
        if (!pattern_match_directory(parent->pattern, node_get_path(owner, path), &binding) ||
            !may_select_binding(search->runtime, search->selection, search->selected_rule, &binding,
                                rule == search->selected_rule))
            continue;
        runtime_recheck_node(search->runtime, owner);
        if (node_is_buildable(owner) && !node_has_content(owner) &&
            is_in_selected_period(search, owner) && g_hash_table_add(search->found, owner))
            g_ptr_array_add(search->owners, owner);
    }
}

static void find_owners(const OwnerSearch *search, const Rule *rule)
{
    if (!g_hash_table_add(search->visited_rules, (Rule *)rule))
        return;
    for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
         parent++) {
        if (parent->may_be_member)
            add_owners(search, rule, parent);
        for (size_t i = 0; i < parent->producer_count; i++)
            find_owners(search, parent->producers[i].rule);
    }
}

GPtrArray *list_unbuilt_owners(Runtime *runtime, const Selection *selection)
{
    const RuleSet *rules = runtime_get_rules(runtime);
    g_autoptr(GHashTable) visited_rules = pointer_set_new();
    g_autoptr(GHashTable) found = pointer_set_new();
    OwnerSearch search = {runtime, selection, nullptr, visited_rules, found, g_ptr_array_new()};
    if (rules->member_parent_count == 0 || selection_may_exclude(selection))
        return search.owners;
    for (size_t i = 0; i < rules->rule_count; i++) {
        search.selected_rule = rules->rules[i];
        g_hash_table_remove_all(visited_rules);
        if (selection_may_include_rule(runtime_get_path_map(runtime), selection,
                                       search.selected_rule) &&
            (selection->max_level == 0 || search.selected_rule->level <= selection->max_level))
            find_owners(&search, search.selected_rule);
    }
    return search.owners;
}
