#include "cache/query/missing_parents.h"

static constexpr unsigned MAX_LATER_RULES = 3;
static constexpr unsigned MAX_SEARCH_DEPTH = 20'000;

static bool is_outside_year_range(Resolver *resolver, const Node *node, const Rule *rule)
{
    Action action;
    Period period;
    action_init(&action, node, rule);
    if (!rule->needs_year_range || !action_get_period(&action, &period))
        return false;
    const Period range = candidate_index_get_year_range(resolver_get_candidates(resolver));
    return !period_overlaps(period, range);
}

/* Sets `first_missing` to a copy of the missing parent that the result names, if any. */
static char *describe_rule(Resolver *resolver, Node *node, const Rule *rule, char **first_missing)
{
    if (is_outside_year_range(resolver, node, rule))
        return g_strdup("its date lies outside the year range");
    g_auto(ParentListing) parents = resolver_list_parents(resolver, node, rule);
    const UnmetQuorum *unmet = &parents.unmet;
    const char *pattern = unmet->parent ? pattern_get_text(unmet->parent->pattern) : nullptr;
    if (unmet->is_past_latest)
        return g_strdup_printf("it lies past the latest member of its parent %s", pattern);
    if (pattern && unmet->parent->has_min && unmet->present_count > 0)
        return g_strdup_printf("its parent %s has %zu of the %zu members that MIN asks for",
                               pattern, unmet->present_count, unmet->required_count);
    if (unmet->missing_count == 0 && (pattern || parents.missing->len == 0))
        return g_strdup("its parents' filters leave it none");
    *first_missing = g_strdup(parents.missing->pdata[unmet->first_missing]);
    const char *cause = node->is_withdrawn ? ", by way of the problems file" : "";
    if (parents.missing->len == 1)
        return g_strdup_printf("its parent %s is missing%s", *first_missing, cause);
    return g_strdup_printf("%u of its parents are missing%s; the first is %s", parents.missing->len,
                           cause, *first_missing);
}

/* Returns the furthest missing ancestor of the missing parent `path`, or nullptr if it has none. */
static char *find_root_cause(Resolver *resolver, const char *path)
{
    Graph *graph = resolver_get_graph(resolver);
    char *root = nullptr;
    for (unsigned depth = 0; depth < MAX_SEARCH_DEPTH; depth++) {
        Node *node = graph_find_node(graph, root ? root : path);
        char *parent = nullptr;
        if (node && node->is_resolved && node->is_object && !node->is_problem && !node_exists(node))
            g_free(describe_rule(resolver, node, node_get_rule(graph, node), &parent));
        if (!parent)
            break;
        g_free(root);
        root = parent;
    }
    return root;
}

static void append_rule(GString *text, Resolver *resolver, Node *node, const Rule *rule)
{
    g_autofree char *first_missing = nullptr;
    g_autofree char *reason = describe_rule(resolver, node, rule, &first_missing);
    g_autofree char *root = first_missing ? find_root_cause(resolver, first_missing) : nullptr;
    g_string_append(text, reason);
    if (root)
        g_string_append_printf(text, ", for want of %s", root);
}

char *describe_missing_parents(Resolver *resolver, Node *node)
{
    if (!node->is_object && !node->is_step)
        return g_strdup("no rule makes this");
    const Graph *graph = resolver_get_graph(resolver);
    const Rule *rule = node_get_rule(graph, node);
    GString *text = g_string_new(nullptr);
    append_rule(text, resolver, node, rule);
    char path[PATH_MAX];
    Binding binding;
    node_get_path(node, path);
    bool is_date_owned = rule->has_date_filter;
    for (unsigned count = 0;
         node->is_object && count < MAX_LATER_RULES &&
         (rule = ruleset_find(graph->rules, path, rule->id + 1, &binding, nullptr));) {
        if (is_date_owned && !rule->has_date_filter)
            continue;
        g_string_append_printf(text, "; by the rule on line %u, ", rule->location.line);
        append_rule(text, resolver, node, rule);
        is_date_owned |= rule->has_date_filter;
        count++;
    }
    return g_string_free(text, false);
}
