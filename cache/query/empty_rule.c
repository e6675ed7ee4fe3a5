#include "cache/query/empty_rule.h"

#include "cache/base/file_io.h"
#include "cache/query/object_state.h"

#include <errno.h>
#include <string.h>

typedef struct {
    Resolver *resolver;
    const Pattern *pattern;
    bool is_found;
} ParentSearch;

static void match_file(SourceFile *file, void *data)
{
    ParentSearch *search = data;
    char path[PATH_MAX];
    Binding binding;
    search->is_found =
        search->is_found ||
        (file_get_path(file, path) > 0 && pattern_match(search->pattern, path, &binding) &&
         node_exists(resolve_node(search->resolver, node_from_file(file))));
}

static char *describe_missing_sources(const Pattern *pattern)
{
    const DateSet *dates = pattern_get_date_set(pattern);
    g_autofree char *text =
        g_strconcat(pattern_get_text(pattern),
                    dates->filtered_fields || dates->step ? " and its [* *]" : "", nullptr);
    g_autofree char *directory = get_fixed_directory(pattern);
    if (pattern_is_url(pattern))
        return g_strdup_printf("nothing that the server has listed matches %s", text);
    g_autoptr(DIR) entries = opendir(*directory ? directory : ".");
    if (!entries && errno == ENOENT)
        return g_strdup_printf("the directory %s does not exist", directory);
    if (!entries)
        return g_strdup_printf("cannot list %s: %s", directory, g_strerror(errno));
    if (pattern_is_literal(pattern))
        return g_strdup_printf("%s does not exist", pattern_get_text(pattern));
    const char *name = *directory ? read_entry_name(entries) : nullptr;
    return name ? g_strdup_printf("no file matches %s; %s has names like %s", text, directory, name)
                : g_strdup_printf("no file matches %s", text);
}

/* Returns nullptr if `parent` has a member. */
static char *describe_empty_parent(Resolver *resolver, const Rule *rule, const Parent *parent)
{
    Graph *graph = resolver_get_graph(resolver);
    candidate_index_subscribe(resolver_get_candidates(resolver), rule, parent);
    ParentSearch search = {resolver, parent->pattern, false};
    if (pattern_is_literal(parent->pattern))
        match_file(&graph_get_node(graph, pattern_get_prefix(parent->pattern))->file, &search);
    else
        tree_for_each_file(graph->tree, match_file, &search);
    if (search.is_found)
        return nullptr;
    return parent->producer_count > 0
               ? g_strdup_printf("its parent %s has no members", pattern_get_text(parent->pattern))
               : describe_missing_sources(parent->pattern);
}

static bool is_required(const Parent *parent)
{
    const bool is_optional = parent->has_min && parent->min_count == 0 && parent->min_percent == 0;
    return !parent->is_script && !parent->is_recursive && !is_optional;
}

static char *describe_empty_rule(const Runtime *runtime, const Rule *rule)
{
    Resolver *resolver = runtime_get_resolver(runtime);
    for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
         parent++) {
        char *reason =
            is_required(parent) ? describe_empty_parent(resolver, rule, parent) : nullptr;
        if (reason)
            return reason;
    }
    if (rule->parameter_mask != 0)
        return g_strdup("its objects take a value from their names, and are listed once read");
    const GPtrArray *candidates =
        candidate_index_list_sorted(runtime_get_candidates(runtime), rule);
    if (candidates->len == 0)
        return g_strdup("no date passes its filters and has all of its parents");
    Node *first = resolve_node(resolver, candidates->pdata[0]);
    if (node_exists(first))
        return g_strdup("an earlier rule makes all of its objects");
    char path[PATH_MAX];
    g_autofree char *reason =
        describe_object_state(runtime, first, get_object_state(runtime, first, 0));
    return g_strdup_printf("%s, for one, is not offered: %s",
                           format_node_path(runtime, first, path), reason);
}

char *query_empty_rule(Runtime *runtime, const Rule *rule)
{
    runtime_enter(runtime);
    char *reason = describe_empty_rule(runtime, rule);
    runtime_leave(runtime);
    return reason;
}

typedef enum {
    PROBE_NO_DIRECTORY,
    PROBE_EMPTY,
    PROBE_NO_MATCH,
    PROBE_MATCH
} ProbeResult;

static ProbeResult probe_directory(const Pattern *pattern, bool reads_names)
{
    g_autofree char *directory = get_fixed_directory(pattern);
    g_autoptr(DIR) entries = opendir(*directory ? directory : ".");
    ProbeResult result = entries ? PROBE_EMPTY : PROBE_NO_DIRECTORY;
    for (const char *name = nullptr; reads_names && (name = read_entry_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        if (g_str_has_suffix(path, ".gz") && !g_str_has_suffix(pattern_get_suffix(pattern), ".gz"))
            path[strlen(path) - strlen(".gz")] = '\0';
        Binding binding;
        if (pattern_match(pattern, path, &binding) ||
            pattern_match_directory(pattern, path, nullptr))
            return PROBE_MATCH;
        result = PROBE_NO_MATCH;
    }
    return result;
}

static void log_warning(const Rule *rule, const Pattern *pattern)
{
    g_autofree char *reason = describe_missing_sources(pattern);
    g_warning("%s:%u: warning: %s", rule->location.file, rule->location.line, reason);
}

/* Reads names only until one matches, so that a large archive mounts at once. */
void warn_of_absent_sources(const RuleSet *rules)
{
    const Rule *unmatched_rule = nullptr;
    const Pattern *unmatched_pattern = nullptr;
    bool has_match = false;
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
             parent++) {
            if (!is_required(parent) || parent->producer_count > 0 ||
                pattern_is_url(parent->pattern))
                continue;
            const ProbeResult result = probe_directory(parent->pattern, !has_match);
            has_match |= result == PROBE_MATCH;
            if (result == PROBE_NO_DIRECTORY)
                log_warning(rule, parent->pattern);
            if (result == PROBE_NO_MATCH && !unmatched_rule) {
                unmatched_rule = rule;
                unmatched_pattern = parent->pattern;
            }
        }
    }
    if (unmatched_rule && !has_match)
        log_warning(unmatched_rule, unmatched_pattern);
}
