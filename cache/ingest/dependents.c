#include "cache/ingest/dependents.h"

#include <string.h>

typedef struct {
    Graph *graph;
    const Rule *rule;
    const Parent *parent;
    Binding member;
    GArray *dependents;
} DependentSearch;

/* Returns whether a name of `parent` binds every capture of the objects, and their year. */
static bool has_bounded_dependents(const Rule *rule, const Parent *parent)
{
    const Pattern *object = rule->objects[0];
    return (pattern_get_capture_mask(object) & ~pattern_get_capture_mask(parent->pattern)) == 0 &&
           (parent->shares_year || !(pattern_get_field_mask(object) & FIELD_BIT(FIELD_YEAR)));
}

bool parent_is_own_input(const Rule *rule, const Parent *parent)
{
    if (rule->object_count == 0 || parent->is_unlisted || !has_bounded_dependents(rule, parent))
        return false;
    for (size_t i = 0; pattern_is_literal(parent->pattern) && i < rule->parent_count; i++)
        if (!pattern_is_literal(rule->parents[i].pattern))
            return false;
    return true;
}

const Rule *find_consuming_rule(const RuleSet *rules, const char *path)
{
    Binding binding;
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        for (size_t j = 0; rule->options.after != AFTER_NONE && j < rule->parent_count; j++)
            if (parent_is_own_input(rule, &rule->parents[j]) &&
                pattern_match(rule->parents[j].pattern, path, &binding))
                return rule;
    }
    return nullptr;
}

bool node_is_plain_source(const Node *node)
{
    return node->kind == NODE_SOURCE && !node_is_remote(node) && !node->file.is_directory &&
           !node->file.compression;
}

typedef struct {
    const Date *expected;
    bool is_found;
} MemberDateSearch;

static bool compare_date(const Date *date, void *data)
{
    MemberDateSearch *search = data;
    search->is_found |= memcmp(date, search->expected, sizeof *date) == 0;
    return !search->is_found;
}

static bool needs_member(const DependentSearch *search, const Date *object)
{
    const Pattern *pattern = search->parent->pattern;
    if (pattern_is_ranged(pattern))
        return parent_overlaps_range(search->rule, search->parent, object,
                                     pattern_get_member_period(pattern, &search->member));
    if (search->parent->has_unbounded_year)
        return parent_covers_member(search->rule, search->parent, object, &search->member.date);
    MemberDateSearch dates = {.expected = &search->member.date};
    parent_foreach_date(search->rule, search->parent, object, compare_date, &dates);
    return dates.is_found;
}

static bool add_objects(const Date *date, void *data)
{
    const DependentSearch *search = data;
    const Rule *rule = search->rule;
    if (!needs_member(search, date))
        return true;
    Binding binding = search->member;
    binding.date = *date;
    for (size_t i = 0; i < rule->object_count; i++) {
        char path[PATH_MAX];
        Binding parsed;
        if (pattern_format(rule->objects[i], &binding, path) == 0 ||
            rule_match(rule, path, &parsed) < 0)
            continue;
        const Dependent dependent = {graph_get_node(search->graph, path), rule, search->parent};
        g_array_append_val(search->dependents, dependent);
    }
    return true;
}

static bool is_in_directory_parent(const char *path, const Parent *parent)
{
    const char *directory = pattern_get_prefix(parent->pattern);
    return pattern_is_literal(parent->pattern) && g_str_has_prefix(path, directory) &&
           path[strlen(directory)] == '/';
}

GArray *list_dependents(Graph *graph, const char *path)
{
    g_autoptr(GArray) dependents = g_array_new(false, false, sizeof(Dependent));
    for (size_t i = 0; i < graph->rules->rule_count; i++) {
        const Rule *rule = graph->rules->rules[i];
        for (size_t j = 0; rule->object_count > 0 && j < rule->parent_count; j++) {
            DependentSearch search = {graph, rule, &rule->parents[j], .dependents = dependents};
            if (is_in_directory_parent(path, search.parent))
                search.member = (Binding){.date = DATE_UNSET};
            else if (!pattern_match(search.parent->pattern, path, &search.member))
                continue;
            if (!has_bounded_dependents(rule, search.parent))
                return nullptr;
            if (search.parent->shares_year)
                parent_foreach_child_date(rule, search.parent, &search.member, add_objects,
                                          &search);
            else
                rule_foreach_date(rule, (Period){}, add_objects, &search);
        }
    }
    return g_steal_pointer(&dependents);
}
