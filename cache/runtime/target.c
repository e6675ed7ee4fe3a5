#include "cache/runtime/target.h"

#include "cache/base/collections.h"
#include "rules/pattern/path.h"
#include "rules/pattern/regex.h"

static const char ALL_STEPS[] = "...";
static const char METHOD_SUFFIX[] = "()";

size_t target_get_qualifier_length(const char *operand)
{
    const size_t length = *operand == '+' || *operand == '-';
    return length + (operand[length] == '=' || operand[length] == '^');
}

bool target_is_query(const char *name)
{
    return *name == '%' || *name == '@' || g_str_equal(name, ALL_STEPS) ||
           g_str_has_suffix(name, METHOD_SUFFIX);
}

char *describe_unknown_target(const char *operand)
{
    const char *name = operand + target_get_qualifier_length(operand);
    name += *name == '%';
    g_autoptr(GError) error = nullptr;
    if (*name == '@')
        regex_free(regex_new(name + 1, REGEX_ANYWHERE, &error));
    return g_strdup(error ? error->message : "no rule makes this");
}

bool selection_may_exclude(const Selection *selection)
{
    for (char *const *path = selection->paths; selection->has_targets && path && *path; path++)
        if (**path == '-' || memchr(*path, '=', target_get_qualifier_length(*path)))
            return true;
    return false;
}

typedef struct {
    const char *text;
    Regex *regex; /* nullptr unless `text` starts with @ */
} NameQuery;

static bool query_matches(const NameQuery *query, const char *name)
{
    if (!name)
        return false;
    return query->regex ? regex_matches(query->regex, name, strlen(name))
                        : g_str_equal(query->text, ALL_STEPS) || g_str_equal(query->text, name);
}

static bool has_matching_tag(const NameQuery *query, const Rule *rule)
{
    for (char **tag = rule->tags; *tag; tag++)
        if (query_matches(query, *tag))
            return true;
    return false;
}

/* An output matches by its mount path, or by its name relative to BASE. */
static bool add_matching_outputs(const Runtime *runtime, const Rule *rule, const NameQuery *query,
                                 SelectedNodes *matches)
{
    g_autoptr(SelectedNodes) outputs = selected_nodes_new();
    selected_nodes_add_rule(outputs, runtime, rule);
    const guint previous_count = matches->nodes->len;
    for (guint i = 0; rule->object_count > 0 && i < outputs->nodes->len; i++) {
        Node *node = outputs->nodes->pdata[i];
        char path[PATH_MAX];
        if (!query_matches(query,
                           path_map_format_node(runtime_get_path_map(runtime), node, path)) &&
            !(rule->base &&
              query_matches(query, path_strip_directory(node_get_path(node, path), rule->base))))
            continue;
        g_ptr_array_add(matches->nodes, node);
        if (g_hash_table_contains(outputs->named, node))
            g_hash_table_add(matches->named, node);
    }
    return matches->nodes->len > previous_count;
}

bool target_add_query(const Runtime *runtime, const char *name, SelectedNodes *matches)
{
    const bool is_tag = *name == '%';
    const bool is_method = !is_tag && g_str_has_suffix(name, METHOD_SUFFIX);
    g_autofree char *text =
        g_strndup(name + is_tag, strlen(name) - is_tag - (is_method ? strlen(METHOD_SUFFIX) : 0));
    const NameQuery query = {text,
                             *text == '@' ? regex_new(text + 1, REGEX_ANYWHERE, nullptr) : nullptr};
    const RuleSet *rules = runtime_get_rules(runtime);
    bool is_found = false;
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        if (!is_tag && !is_method && query.regex) {
            is_found |= add_matching_outputs(runtime, rule, &query, matches);
        } else if (is_tag      ? has_matching_tag(&query, rule)
                   : is_method ? query_matches(&query, rule->method_name)
                               : g_str_equal(text, ALL_STEPS)) {
            selected_nodes_add_rule(matches, runtime, rule);
            is_found = true;
        }
    }
    regex_free(query.regex);
    return is_found;
}

static GPtrArray *list_with_ancestors(const Runtime *runtime, const GPtrArray *nodes)
{
    return resolver_sort_topologically(runtime_get_resolver(runtime), (Node **)nodes->pdata,
                                       nodes->len);
}

static void add_descendants(const Runtime *runtime, GPtrArray *nodes)
{
    g_autoptr(SelectedNodes) everything = selected_nodes_new();
    target_add_query(runtime, ALL_STEPS, everything);
    g_autoptr(GPtrArray) order = list_with_ancestors(runtime, everything->nodes);
    g_autoptr(GHashTable) covered = pointer_set_new();
    for (guint i = 0; i < nodes->len; i++)
        g_hash_table_add(covered, nodes->pdata[i]);
    for (guint i = 0; i < order->len; i++) {
        Node *node = order->pdata[i];
        FOR_EACH_INPUT (edge, node)
            if (g_hash_table_contains(covered, edge->node) && g_hash_table_add(covered, node))
                g_ptr_array_add(nodes, node);
    }
}

/* One command builds all the outputs of a step, so excluding one of them excludes them all. */
static void exclude_node(const Runtime *runtime, Node *node, SelectedNodes *selected)
{
    Graph *graph = runtime_get_graph(runtime);
    g_hash_table_add(selected->excluded, node);
    if (!node->is_object)
        return;
    Action action;
    char path[PATH_MAX];
    action_init(&action, node, node_get_rule(graph, node));
    for (size_t i = 0; i < action.rule->object_count; i++)
        if (*action_get_output(&action, i, path))
            g_hash_table_add(selected->excluded, graph_get_node(graph, path));
}

static void remove_nodes(const Runtime *runtime, const GPtrArray *covered, SelectedNodes *selected)
{
    for (guint i = 0; i < covered->len; i++)
        exclude_node(runtime, covered->pdata[i], selected);
    guint count = 0;
    for (guint i = 0; i < selected->nodes->len; i++) {
        Node *node = selected->nodes->pdata[i];
        if (g_hash_table_contains(selected->excluded, node))
            g_hash_table_remove(selected->forced, node);
        else
            selected->nodes->pdata[count++] = node;
    }
    g_ptr_array_set_size(selected->nodes, (gint)count);
}

void target_apply(const Runtime *runtime, const char *operand, const SelectedNodes *matches,
                  bool lists_ancestors, SelectedNodes *selected)
{
    const size_t length = target_get_qualifier_length(operand);
    const bool is_only = memchr(operand, '=', length), is_downward = memchr(operand, '^', length);
    g_autoptr(GPtrArray) covered = g_ptr_array_copy(matches->nodes, nullptr, nullptr);
    for (guint i = 0; i < covered->len; i++)
        runtime_recheck_node(runtime, covered->pdata[i]);
    g_autoptr(GPtrArray) ancestors = list_with_ancestors(runtime, covered);
    if (is_downward)
        add_descendants(runtime, covered);
    else if (!is_only && (length > 0 || lists_ancestors))
        g_ptr_array_extend(covered, ancestors, nullptr, nullptr);
    if (*operand == '-') {
        remove_nodes(runtime, covered, selected);
        return;
    }
    for (guint i = 0; is_only && i < ancestors->len; i++)
        g_hash_table_add(selected->excluded, ancestors->pdata[i]);
    for (guint i = 0; i < covered->len; i++) {
        Node *node = covered->pdata[i];
        g_ptr_array_add(selected->nodes, node);
        if (g_hash_table_contains(matches->named, node))
            g_hash_table_add(selected->named, node);
        if (*operand == '+')
            g_hash_table_add(selected->forced, node);
    }
    for (guint i = 0; i < selected->nodes->len; i++)
        g_hash_table_remove(selected->excluded, selected->nodes->pdata[i]);
}
