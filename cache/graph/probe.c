#include "cache/graph/probe.h"

#include "cache/tracer/path_class.h"

typedef bool PatternPredicate(const Pattern *pattern, const char *path);

static bool has_prefix(const Pattern *pattern, const char *path)
{
    return g_str_has_prefix(path, pattern_get_prefix(pattern));
}

static bool matches_directory(const Pattern *pattern, const char *path)
{
    return (has_prefix(pattern, path) || g_str_has_prefix(pattern_get_prefix(pattern), path)) &&
           pattern_match_directory(pattern, path, nullptr);
}

static bool matches_entry(const Pattern *pattern, const char *path)
{
    return (has_prefix(pattern, path) && pattern_match(pattern, path, &(Binding){})) ||
           matches_directory(pattern, path);
}

static bool has_matching_pattern(const RuleSet *rules, const char *path, PatternPredicate *matches)
{
    for (Rule *const *rule = rules->rules; rule < rules->rules + rules->rule_count; rule++) {
        for (size_t i = 0; i < (*rule)->object_count; i++)
            if (matches((*rule)->objects[i], path))
                return true;
        for (size_t i = 0; i < (*rule)->parent_count; i++)
            if (!(*rule)->parents[i].is_script && matches((*rule)->parents[i].pattern, path))
                return true;
    }
    return false;
}

bool is_pattern_directory(const RuleSet *rules, const char *path)
{
    return has_matching_pattern(rules, path, matches_directory);
}

bool match_dated_source(const RuleSet *rules, const char *path, Date *date)
{
    for (Rule *const *rule = rules->rules; rule < rules->rules + rules->rule_count; rule++) {
        for (size_t i = 0; i < (*rule)->parent_count; i++) {
            const Parent *parent = &(*rule)->parents[i];
            Binding binding;
            if (!parent->is_script && pattern_get_field_mask(parent->pattern) != 0 &&
                has_prefix(parent->pattern, path) &&
                pattern_match(parent->pattern, path, &binding)) {
                *date = binding.date;
                return true;
            }
        }
    }
    return false;
}

/* The sum does not depend on the order of `names`. */
Digest digest_listing(const RuleSet *rules, const char *directory, const GPtrArray *names)
{
    Digest sum = {};
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        if (is_ignored_name(name) || g_str_equal(name, "lost+found") ||
            has_matching_pattern(rules, path, matches_entry))
            continue;
        const Digest digest = digest_bytes(name, strlen(name));
        sum = (Digest){sum.high + digest.high, sum.low + digest.low};
    }
    return sum;
}

static void append_name(SourceFile *file, void *names)
{
    g_ptr_array_add(names, file->name);
}

static Digest observe_file(const Graph *graph, SourceFile *file, const char *path,
                           ObservationKind kind)
{
    /* The tree reports a path in the mount as absent, so it is never accessed here. */
    tree_stat_file(graph->tree, file);
    if (kind != OBSERVED_LISTING)
        return file->present ? observe_path(path, kind) : (Digest){};
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    if (file->is_directory)
        tree_list_directory(graph->tree, file, append_name, names);
    return digest_listing(graph->rules, path, names);
}

Node *graph_get_probe(Graph *graph, const char *path, ObservationKind kind, RequestEpoch since)
{
    /* The tree has no file for the rule file's directory, but can watch it under this name. */
    Node *node = graph_get_node(graph, *path ? path : graph->rules->directory);
    Node *probe = graph_get_probe_node(graph, node, kind);
    if (probe->is_resolved && probe->is_unwatched)
        tree_revalidate_file(graph->tree, &node->file, since);
    if (probe->is_resolved)
        return probe;
    if (kind != OBSERVED_VARIABLE)
        tree_revalidate_file(graph->tree, &node->file, since);
    probe->file.digest = kind == OBSERVED_VARIABLE ? observe_variable(path)
                                                   : observe_file(graph, &node->file, path, kind);
    probe->is_resolved = true;
    probe->recheck_epoch = 0;
    if (node->file.unwatched && kind != OBSERVED_VARIABLE)
        graph_mark_unwatched(graph, probe);
    return probe;
}
