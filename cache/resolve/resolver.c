#include "cache/base/collections.h"
#include "cache/resolve/directory_alias.h"
#include "cache/resolve/resolver_private.h"
#include "cache/tracer/path_class.h"

static constexpr unsigned MAX_RECURSION_DEPTH = 24;
static constexpr unsigned MAX_CHAIN_LENGTH = 1'000'000;
static constexpr unsigned MAX_CYCLE_NAMES = 12;

/* Recursion stops at MAX_RECURSION_DEPTH. The unfinished nodes stay in `chain` and are retried from
 * its end, so a type may depend on itself to any depth. */
struct Resolver {
    Graph *graph;
    const JobTable *jobs;
    CandidateIndex *candidates;
    GHashTable *errors; /* Node -> message */
    bool is_restricted; /* see resolver_restrict_rules */
    const RuleSet *valid_rules;
    GPtrArray *chain;
    GArray *dependencies[MAX_RECURSION_DEPTH];
};

Resolver *resolver_new(Graph *graph, const JobTable *jobs, CandidateCallback *on_listed, void *data)
{
    Resolver *resolver = g_new(Resolver, 1);
    *resolver = (Resolver){.graph = graph,
                           .jobs = jobs,
                           .candidates = candidate_index_new(graph, on_listed, data),
                           .errors = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                           .chain = g_ptr_array_new()};
    for (unsigned i = 0; i < MAX_RECURSION_DEPTH; i++)
        resolver->dependencies[i] = g_array_new(false, false, sizeof(Dependency));
    return resolver;
}

void resolver_free(Resolver *resolver)
{
    for (unsigned i = 0; i < MAX_RECURSION_DEPTH; i++)
        g_array_unref(resolver->dependencies[i]);
    candidate_index_free(resolver->candidates);
    g_hash_table_unref(resolver->errors);
    g_ptr_array_unref(resolver->chain);
    g_free(resolver);
}

void resolver_restrict_rules(Resolver *resolver, const RuleSet *valid_rules)
{
    resolver->is_restricted = true;
    resolver->valid_rules = valid_rules;
}

Graph *resolver_get_graph(const Resolver *resolver)
{
    return resolver->graph;
}

CandidateIndex *resolver_get_candidates(const Resolver *resolver)
{
    return resolver->candidates;
}

const char *resolver_get_error(const Resolver *resolver, const Node *node)
{
    return node->has_error ? g_hash_table_lookup(resolver->errors, node) : nullptr;
}

static char *format_cycle(GPtrArray *chain, const Node *repeated)
{
    guint first = 0;
    g_ptr_array_find(chain, repeated, &first);
    GString *text = g_string_new("a cycle: ");
    char path[PATH_MAX];
    for (guint i = first; i < MIN(chain->len, first + MAX_CYCLE_NAMES); i++)
        g_string_append_printf(text, "%s <- ", node_get_path(chain->pdata[i], path));
    g_string_append_printf(text, "%s%s", chain->len > first + MAX_CYCLE_NAMES ? "... <- " : "",
                           node_get_path(repeated, path));
    return g_string_free(text, false);
}

static bool resolve_chain_end(Resolver *resolver, unsigned depth);

static void push_onto_chain(Resolver *resolver, Node *node)
{
    node->is_resolving = true;
    g_ptr_array_add(resolver->chain, node);
}

bool resolve_dependency(ResolveContext *context, Node *dependency)
{
    Resolver *resolver = context->resolver;
    if (context->is_postponed)
        return false;
    g_array_append_vals(context->dependencies, &(Dependency){.node = dependency}, 1);
    if (dependency->kind == NODE_GROUP) {
        dependency->is_resolved = true;
        dependency->is_unwatched = tree_is_polling(context->graph->tree);
    }
    if (dependency->is_resolved)
        return node_exists(dependency);
    if (dependency->is_resolving || resolver->chain->len >= MAX_CHAIN_LENGTH) {
        if (!context->error_message)
            context->error_message =
                dependency->is_resolving
                    ? format_cycle(resolver->chain, dependency)
                    : g_strdup_printf("its ancestors are more than %u deep", MAX_CHAIN_LENGTH);
        return true;
    }
    push_onto_chain(resolver, dependency);
    context->is_postponed = context->depth + 1 == MAX_RECURSION_DEPTH ||
                            !resolve_chain_end(resolver, context->depth + 1);
    return !context->is_postponed && node_exists(dependency);
}

void discard_parents(ResolveContext *context)
{
    for (guint i = 0; i < context->dependencies->len; i++)
        g_array_index(context->dependencies, Dependency, i).role = DEPENDENCY_EXISTENCE;
    context->is_partial = false;
    g_clear_pointer(&context->error_message, g_free);
}

InputAvailability resolve_inputs(ResolveContext *context, const char *path, const Version *version)
{
    size_t count = 0;
    g_autofree VersionInput *inputs =
        index_get_inputs(context->graph->index, path, version, &count);
    InputAvailability result = version->flags & VERSION_CONSUMED ? INPUTS_LOST : INPUTS_PRESENT;
    for (size_t i = 0; i < count; i++) {
        /* The command may well do without a helper file that it once found. */
        if ((inputs[i].flags & (INPUT_OPENED | INPUT_DERIVED | INPUT_DATED)) == INPUT_OPENED)
            continue;
        Node *input = graph_get_node(context->graph, inputs[i].path);
        if (resolve_dependency(context, input))
            continue;
        /* What a directory object no longer has was not purged. */
        context->is_dropped |= input->is_dropped;
        if (input->is_dropped)
            continue;
        if (input->is_withdrawn)
            return INPUTS_WITHDRAWN;
        result = INPUTS_LOST;
    }
    return result;
}

bool has_lost_inputs(ResolveContext *context, const Version *current)
{
    const ActiveJob *active = job_table_find(context->resolver->jobs, context->path);
    if (!current->is_stored || (active && active->is_syncing))
        return false;
    const InputAvailability inputs = resolve_inputs(context, context->path, current);
    discard_parents(context);
    context->is_withdrawn = inputs == INPUTS_WITHDRAWN;
    return inputs == INPUTS_LOST;
}

static bool has_real_file(const ResolveContext *context)
{
    SourceFile *file = &context->node->file;
    tree_stat_file(context->graph->tree, file);
    return file->present && !file->is_directory && !file->unreadable;
}

/* A rule that builds only missing objects accepts a real file at the object's path. */
static bool accepts_real_file(const ResolveContext *context, const Rule *rule)
{
    return rule->options.only_when_missing && !context->node->is_forced &&
           !node_get_current_version(context->graph, context->node, nullptr) &&
           !job_table_find(context->resolver->jobs, context->path) && has_real_file(context);
}

static bool has_rule_with_patterns(const ResolveContext *context, uint64_t pattern_hash)
{
    const RuleSet *rules = context->graph->rules;
    Binding binding;
    const Rule *rule = ruleset_find(rules, context->path, 0, &binding, nullptr);
    while (rule && rule->pattern_hash != pattern_hash)
        rule = ruleset_find(rules, context->path, rule->id + 1, &binding, nullptr);
    return rule != nullptr;
}

RulePosition node_get_rule_position(const Graph *graph, const Node *node, const Rule *rule)
{
    if (!ruleset_has_overlapping_rule(graph->rules, rule))
        return (RulePosition){.count = 1};
    char path[PATH_MAX];
    Binding binding;
    RulePosition position = {};
    node_get_path(node, path);
    for (const Rule *match = ruleset_find(graph->rules, path, 0, &binding, nullptr); match;
         match = ruleset_find(graph->rules, path, match->id + 1, &binding, nullptr)) {
        position.index += match->id < rule->id;
        position.count++;
    }
    return position;
}

/* A rule is identified by its patterns or, once those have been edited, by its position. If that
 * has changed too, a rule that `has_parents` is taken for it, so that it cannot shrink the result.
 */
static bool was_built_by(const ResolveContext *context, const Version *version, const Rule *rule,
                         bool has_parents)
{
    return version->pattern_hash == rule->pattern_hash ||
           (!has_rule_with_patterns(context, version->pattern_hash) &&
            (has_parents ||
             rule_position_equal(version->rule_position,
                                 node_get_rule_position(context->graph, context->node, rule))));
}

static NodeKind resolve_object(ResolveContext *context, const Rule *first, Binding *binding)
{
    const Graph *graph = context->graph;
    Version current;
    bool is_loaded = false, has_current = false;
    bool is_date_owned = false;
    for (const Rule *rule = first; rule;
         rule = ruleset_find(graph->rules, context->path, rule->id + 1, binding, nullptr)) {
        if (is_date_owned && !rule->has_date_filter)
            continue;
        context->node->rule_id = rule->id;
        const bool has_parents = match_parents(context, rule, binding);
        if (has_parents && accepts_real_file(context, rule)) {
            discard_parents(context);
            return NODE_STAND_IN;
        }
        if (has_parents && !may_have_purged_parents(context, rule))
            return NODE_BUILDABLE;
        if (!is_loaded)
            has_current = index_get_current_version(graph->index, context->path, &current);
        is_loaded = true;
        NodeKind kind = has_parents ? NODE_BUILDABLE : NODE_ABSENT;
        if (has_current && was_built_by(context, &current, rule, has_parents)) {
            has_current = false;
            restore_displaced_version(context, rule, binding, &current);
            kind = resolve_stored_result(context, rule, binding, &current, has_parents);
        }
        if (kind != NODE_ABSENT)
            return kind;
        discard_parents(context);
        context->has_removed_inputs = false;
        is_date_owned |= rule->has_date_filter;
    }
    context->node->rule_id = first->id;
    if (job_table_find(context->resolver->jobs, context->path))
        return NODE_IN_FLIGHT;
    if (has_current && has_lost_inputs(context, &current))
        return NODE_KEPT;
    return !context->is_withdrawn && !context->is_dropped && has_real_file(context) ? NODE_STAND_IN
                                                                                    : NODE_ABSENT;
}

static void add_directory_entry(SourceFile *file, void *data)
{
    ResolveContext *context = data;
    Node *entry = node_from_file(file);
    if (is_ignored_name(file->name) && !is_directory_alias_pending(context->graph, context->node))
        return;
    tree_stat_file(context->graph->tree, file);
    /* As in find, links to directories are not followed, since they may form a loop. */
    if (file->is_directory && file->is_symlink)
        return;
    if (entry != context->node && !entry->is_resolving && resolve_dependency(context, entry))
        get_last_dependency(context)->role = DEPENDENCY_PARENT;
}

static NodeKind resolve_source(ResolveContext *context)
{
    SourceFile *file = &context->node->file;
    tree_stat_file(context->graph->tree, file);
    if (file->is_directory)
        tree_list_directory(context->graph->tree, file, add_directory_entry, context);
    return file->present ? NODE_SOURCE : NODE_ABSENT;
}

static NodeKind compute_kind(ResolveContext *context)
{
    const RuleSet *rules = context->graph->rules;
    Node *node = context->node;
    if (node->is_step)
        return match_parents(context, rules->rules[node->rule_id], &(Binding){.date = DATE_UNSET})
                   ? NODE_BUILDABLE
                   : NODE_ABSENT;
    Binding binding;
    const Rule *first = ruleset_find(rules, context->path, 0, &binding, nullptr);
    node->is_object = first != nullptr;
    node->rule_id = first ? first->id : 0;
    node->is_problem = context->is_withdrawn =
        ruleset_find_problem(rules, context->path) != nullptr;
    if (node->is_problem)
        return NODE_ABSENT;
    if (first)
        return resolve_object(context, first, &binding);
    Node *owner = find_owner(context->graph, context->path);
    node->is_member = owner != nullptr;
    if (owner && resolve_dependency(context, owner) && !node_is_real_file(owner))
        return resolve_member(context, owner);
    context->is_withdrawn = owner && owner->is_withdrawn;
    context->is_dropped = owner && owner->is_dropped;
    return context->is_withdrawn || context->is_dropped ? NODE_ABSENT : resolve_source(context);
}

static bool has_changed_rules(const ResolveContext *context)
{
    const Resolver *resolver = context->resolver;
    return resolver->is_restricted &&
           (!resolver->valid_rules ||
            !rulesets_agree_on_path(context->graph->rules, resolver->valid_rules, context->path));
}

static void store_resolution(ResolveContext *context, NodeKind kind)
{
    Node *node = context->node;
    char *error_message = g_steal_pointer(&context->error_message);
    if (!error_message && kind == NODE_BUILDABLE)
        error_message = g_strdup(node_get_rule(context->graph, node)->conflict_message);
    if (!error_message && kind != NODE_ABSENT && has_changed_rules(context))
        error_message = g_strdup("the rule files have errors, and its rules there are broken or "
                                 "edited; see `derivefs status`");
    /* Without parents, no task can wait on a cycle. */
    if (error_message || kind == NODE_ABSENT)
        discard_parents(context);
    if (error_message)
        g_hash_table_insert(context->resolver->errors, node, error_message);
    node->has_error = error_message != nullptr;
    node->kind = kind;
    node->is_withdrawn = kind == NODE_ABSENT && context->is_withdrawn;
    node->is_partial = context->is_partial;
    node->has_removed_inputs = context->has_removed_inputs;
    node->is_tentative = context->is_tentative;
    node->is_speculative = context->is_speculative;
    node->is_dropped = kind == NODE_ABSENT && context->is_dropped;
    for (guint i = 0; context->graph->rules->member_parent_count > 0 && kind != NODE_MEMBER &&
                      i < context->dependencies->len;
         i++)
        node->is_tentative |=
            g_array_index(context->dependencies, Dependency, i).node->is_tentative;
    node_set_dependencies(node, (const Dependency *)context->dependencies->data,
                          context->dependencies->len);
    node->is_resolving = false;
    node->is_resolved = true;
}

static ResolveContext create_context(Resolver *resolver, Node *node, char path[PATH_MAX],
                                     GArray *dependencies)
{
    return (ResolveContext){
        resolver, resolver->graph,           resolver->candidates,
        node,     node_get_path(node, path), .dependencies = g_array_set_size(dependencies, 0)};
}

/* Resolves and pops the last node of the chain. Returns false if it is postponed instead. */
static bool resolve_chain_end(Resolver *resolver, unsigned depth)
{
    GPtrArray *chain = resolver->chain;
    char path[PATH_MAX];
    ResolveContext context =
        create_context(resolver, chain->pdata[chain->len - 1], path, resolver->dependencies[depth]);
    context.depth = depth;
    const NodeKind kind = compute_kind(&context);
    if (context.is_postponed) {
        g_free(context.error_message);
        return false;
    }
    store_resolution(&context, kind);
    g_ptr_array_steal_index(chain, chain->len - 1);
    return true;
}

static void resolve_chain(Resolver *resolver)
{
    while (resolver->chain->len > 0)
        resolve_chain_end(resolver, 0);
}

Node *resolve_node(Resolver *resolver, Node *node)
{
    if (!node->is_resolved) {
        push_onto_chain(resolver, node);
        resolve_chain(resolver);
    }
    return node;
}

Node *resolve_path(Resolver *resolver, const char *path)
{
    return resolve_node(resolver, graph_get_node(resolver->graph, path));
}

void recheck_node(Resolver *resolver, Node *node, RequestEpoch since)
{
    do {
        resolve_node(resolver, node);
        if (node->is_unwatched && node->recheck_epoch < since)
            graph_recheck_ancestors(resolver->graph, node, since);
    } while (!node->is_resolved);
}

ParentListing resolver_list_parents(Resolver *resolver, Node *node, const Rule *rule)
{
    Action action;
    action_init(&action, node, rule);
    ParentListing listing = {g_array_new(false, false, sizeof(Dependency)), string_array_new(),
                             .has_quorum = false};
    g_autoptr(GArray) dependencies = g_array_new(false, false, sizeof(Dependency));
    g_autoptr(GHashTable) retained = string_set_new();
    char path[PATH_MAX];
    FOR_EACH_PARENT (edge, node)
        if (edge->node->kind == NODE_RETAINED)
            g_hash_table_insert(retained, g_strdup(node_get_path(edge->node, path)), edge->node);
    ResolveContext context;
    do {
        g_ptr_array_set_size(listing.missing, 0);
        listing.unmet = (UnmetQuorum){};
        context = create_context(resolver, node, action.path, dependencies);
        context.listing = &listing;
        context.retained = retained;
        context.matches_all_entries = true;
        listing.has_quorum = match_parents(&context, rule, &action.binding);
        g_free(context.error_message);
        resolve_chain(resolver);
    } while (context.is_postponed);
    for (guint i = 0; i < dependencies->len; i++)
        if (g_array_index(dependencies, Dependency, i).role == DEPENDENCY_PARENT)
            g_array_append_val(listing.present, g_array_index(dependencies, Dependency, i));
    return listing;
}

void parent_listing_clear(ParentListing *listing)
{
    g_array_unref(listing->present);
    g_ptr_array_unref(listing->missing);
}

char *format_listed_command(const Node *node, const Rule *rule, const ParentListing *parents)
{
    Action action;
    action_init(&action, node, rule);
    action.dependencies = (const Dependency *)parents->present->data;
    action.dependency_count = parents->present->len;
    return action_format_command(&action);
}

static bool is_derived_input(const Node *node, const Dependency *dependency)
{
    return is_input_dependency(node, dependency) &&
           (node_is_buildable(dependency->node) || dependency->node->kind == NODE_KEPT ||
            dependency->node->kind == NODE_MEMBER);
}

static bool append_node(Node *node, void *nodes)
{
    if (node->kind != NODE_MEMBER)
        g_ptr_array_add(nodes, node);
    return true;
}

GPtrArray *resolver_sort_topologically(Resolver *resolver, Node *const *goals, size_t goal_count)
{
    GPtrArray *order = g_ptr_array_new();
    g_autoptr(GHashTable) visited = pointer_set_new();
    const TraversalOptions options = {is_derived_input, TRAVERSAL_POSTORDER, .visited = visited};
    for (size_t i = 0; i < goal_count; i++)
        graph_traverse(resolve_node(resolver, goals[i]), &options, append_node, order);
    return order;
}
