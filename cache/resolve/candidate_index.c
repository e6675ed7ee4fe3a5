#include "cache/resolve/candidate_index.h"

#include "cache/base/collections.h"
#include "cache/resolve/action.h"
#include "cache/resolve/binding_key.h"
#include "cache/resolve/candidate_generator.h"
#include "cache/resolve/parameters.h"
#include "cache/resolve/source_age.h"
#include "cache/resolve/year_range.h"
#include "cache/store/manifest_cache.h"

static constexpr size_t MAX_CANDIDATES = 5'000'000;
/* No key from binding_format_key equals it. */
static constexpr char OWNERS_KEY[] = "\1owners";

/* The names that match one parent of one rule. */
typedef struct {
    CandidateIndex *index; /* nullptr until subscribed */
    const Rule *rule;
    const Parent *parent;
    DirectoryScan *scan;
    GHashTable *groups;             /* by binding_format_key */
    GHashTable *published_versions; /* owner -> Digest; nullptr unless the parent may_be_member */
} ParentSubscription;

typedef struct {
    GPtrArray *members;
    guint sorted_count;
    guint published_count;  /* members that have been passed to `subscribers` */
    GPtrArray *subscribers; /* ParentSubscription that this rule's objects may match */
    CandidateGenerator *generator;
    bool is_requested, is_active, is_queued, has_year_range_grown;
} CandidateList;

struct CandidateIndex {
    Graph *graph;
    CandidateCallback *on_listed;
    void *data;
    CandidateList *lists;              /* by rule id */
    ParentSubscription *subscriptions; /* by parent id */
    GQueue queue;                      /* ids of rules with work; a chain of rules may be long */
    ParameterTracer *tracer;           /* nullptr if no rule has a parameter */
    YearRange years;
    Node *year_range_node;
    bool is_propagating, has_overflowed;
    size_t candidate_count;
};

static void group_free(void *data)
{
    CandidateGroup *group = data;
    g_array_unref(group->members);
    g_free(group);
}

static ParameterVisitor add_parameter_values;
static Callback on_year_range_grown;
static void propagate(CandidateIndex *index);

CandidateIndex *candidate_index_new(Graph *graph, CandidateCallback *on_listed, void *data)
{
    CandidateIndex *index = g_new(CandidateIndex, 1);
    *index = (CandidateIndex){
        .graph = graph,
        .on_listed = on_listed,
        .data = data,
        .lists = g_new0(CandidateList, graph->rules->rule_count),
        .subscriptions = g_new0(ParentSubscription, graph->rules->parent_count),
        .tracer = parameter_tracer_new(graph->rules, add_parameter_values, index),
        .years = {graph->loop, graph->rules, on_year_range_grown, .data = index},
        .year_range_node = graph_add_group(graph),
    };
    for (size_t i = 0; i < graph->rules->rule_count; i++)
        index->lists[i] =
            (CandidateList){.members = g_ptr_array_new(), .subscribers = g_ptr_array_new()};
    return index;
}

void candidate_index_free(CandidateIndex *index)
{
    for (size_t i = 0; i < index->graph->rules->rule_count; i++) {
        g_ptr_array_unref(index->lists[i].members);
        g_ptr_array_unref(index->lists[i].subscribers);
        g_clear_pointer(&index->lists[i].generator, candidate_generator_free);
    }
    for (size_t i = 0; i < index->graph->rules->parent_count; i++) {
        g_clear_pointer(&index->subscriptions[i].groups, g_hash_table_unref);
        g_clear_pointer(&index->subscriptions[i].published_versions, g_hash_table_unref);
    }
    timer_cancel(&index->years.midnight);
    g_free(index->lists);
    g_free(index->subscriptions);
    g_clear_pointer(&index->tracer, parameter_tracer_free);
    g_free(index);
}

static void enqueue_rule(CandidateIndex *index, unsigned id)
{
    if (!index->lists[id].is_queued)
        g_queue_push_tail(&index->queue, GUINT_TO_POINTER(id));
    index->lists[id].is_queued = true;
}

static bool add_candidate(const char *path, void *data)
{
    CandidateIndex *index = data;
    const RuleSet *rules = index->graph->rules;
    Node *node = graph_get_node(index->graph, path);
    if (node->is_listed)
        return true;
    index->has_overflowed |= index->candidate_count == MAX_CANDIDATES;
    if (index->has_overflowed)
        return false;
    Binding binding;
    for (const Rule *rule = ruleset_find(rules, path, 0, &binding, nullptr); rule;
         rule = ruleset_find(rules, path, rule->id + 1, &binding, nullptr)) {
        node->is_listed = true;
        g_ptr_array_add(index->lists[rule->id].members, node);
        enqueue_rule(index, rule->id);
        index->on_listed(node, rule, index->data);
    }
    index->candidate_count += node->is_listed;
    for (SourceDirectory *directory = node->file.dir;
         node->is_listed && directory && !directory->has_members; directory = directory->parent)
        directory->has_members = true;
    return true;
}

static int compare_members(const void *left_member, const void *right_member)
{
    const GroupMember *left = left_member;
    const GroupMember *right = right_member;
    const int order = compare_dates(&left->date, &right->date);
    return order != 0 ? order : file_compare_paths(&left->node->file, &right->node->file);
}

static CandidateGroup *intern_group(ParentSubscription *subscription, const char *key)
{
    CandidateGroup *group = g_hash_table_lookup(subscription->groups, key);
    if (!group) {
        group = g_new0(CandidateGroup, 1);
        group->node = graph_add_group(subscription->index->graph);
        group->members = g_array_new(false, false, sizeof(GroupMember));
        g_hash_table_insert(subscription->groups, g_strdup(key), group);
    }
    return group;
}

static CandidateGroup *get_group(ParentSubscription *subscription, const Binding *binding,
                                 bool with_date)
{
    const Rule *rule = subscription->rule;
    const unsigned shared_captures =
        pattern_get_capture_mask(subscription->parent->pattern) &
        (rule->object_count ? pattern_get_capture_mask(rule->objects[0]) : 0);
    g_autofree char *key = binding_format_key(binding, with_date, shared_captures);
    return intern_group(subscription, key);
}

/* Also removes duplicates. */
static void sort_group(CandidateGroup *group)
{
    if (group->sorted_count == group->members->len)
        return;
    g_array_sort(group->members, compare_members);
    GroupMember *members = (GroupMember *)group->members->data;
    group->sorted_count = 1;
    for (guint i = 1; i < group->members->len; i++)
        if (members[i].node != members[group->sorted_count - 1].node)
            members[group->sorted_count++] = members[i];
    g_array_set_size(group->members, group->sorted_count);
}

static void add_to_group(ParentSubscription *subscription, Node *node, const Binding *binding,
                         bool with_date)
{
    CandidateGroup *group = get_group(subscription, binding, with_date);
    GArray *members = group->members;
    const GroupMember member = {node, binding->date, binding->end};
    const bool is_in_order =
        group->sorted_count == members->len &&
        (members->len == 0 ||
         compare_members(&g_array_index(members, GroupMember, members->len - 1), &member) < 0);
    if (!is_in_order &&
        bsearch(&member, members->data, group->sorted_count, sizeof member, compare_members))
        return;
    g_array_append_val(members, member);
    group->sorted_count += is_in_order;
    graph_invalidate(subscription->index->graph, group->node);
}

/* Returns whether the real files that match `parent` are dated sources. A pattern that starts with
 * a capture may overlap its own rule's objects by accident. */
static bool has_dated_sources(const Parent *parent)
{
    return (parent->producer_count == 0 || parent->may_recurse) &&
           (pattern_get_field_mask(parent->pattern) & FIELD_BIT(FIELD_YEAR));
}

static void publish_node(ParentSubscription *subscription, Node *node, bool is_real_file)
{
    CandidateIndex *index = subscription->index;
    const Rule *rule = subscription->rule;
    const Parent *parent = subscription->parent;
    char path[PATH_MAX];
    Binding binding;
    node_get_path(node, path);
    if ((!is_real_file && parent_may_match_own_output(parent) &&
         rule_match(rule, path, &binding) >= 0) ||
        !pattern_match(parent->pattern, path, &binding))
        return;
    if (is_real_file && has_dated_sources(parent) &&
        !ruleset_find_problem(index->graph->rules, path))
        year_range_add_source(&index->years, binding.date.field[FIELD_YEAR]);
    const bool is_ranged = pattern_is_ranged(parent->pattern);
    if (parent->gathers && !parent->has_unbounded_year && !is_ranged)
        add_to_group(subscription, node, &binding, true);
    if (is_ranged || parent->has_unbounded_year || parent->bounded_by_latest ||
        (is_real_file && parent_can_retain(rule, parent)) ||
        (parent_get_quorum(rule, parent, 1) == 0 && pattern_get_capture_mask(parent->pattern)))
        add_to_group(subscription, node, &binding, false);
    CandidateGenerator *generator = index->lists[rule->id].generator;
    if (generator && candidate_generator_uses(generator, parent))
        candidate_generator_add_member(generator, parent, &binding);
}

/* Publishes the files of the current version of `owner`, if the parent may lie inside it. */
static void publish_members(ParentSubscription *subscription, Node *owner)
{
    Graph *graph = subscription->index->graph;
    const Pattern *pattern = subscription->parent->pattern;
    char path[PATH_MAX];
    Binding binding;
    if (!pattern_match_directory(pattern, node_get_path(owner, path), &binding))
        return;
    Digest *published = g_hash_table_lookup(subscription->published_versions, owner);
    if (!published) {
        CandidateGroup *owners = intern_group(subscription, OWNERS_KEY);
        g_array_append_vals(owners->members, &(GroupMember){owner, .date = binding.date}, 1);
        g_hash_table_insert(subscription->published_versions, owner, published = g_new0(Digest, 1));
        graph_invalidate(graph, owners->node);
    }
    Version version;
    if (!node_get_current_version(graph, owner, &version) || !version.blob.is_directory ||
        !version.is_stored || digest_equal(*published, version.blob.digest))
        return;
    g_autoptr(GArray) entries = (GArray *)index_list_members(graph->index, version.blob.digest);
    if (!entries)
        return;
    g_array_ref(entries);
    *published = version.blob.digest;
    FOR_EACH_ENTRY (entry, entries) {
        g_autofree char *member_path = manifest_entry_get_path(entry, path);
        if ((entry->role == ENTRY_FILE || entry->role == ENTRY_LINK) &&
            pattern_match(pattern, member_path, &binding))
            publish_node(subscription, graph_get_node(graph, member_path), false);
    }
}

static void publish_object(ParentSubscription *subscription, Node *node)
{
    publish_node(subscription, node, false);
    if (subscription->parent->may_be_member)
        publish_members(subscription, node);
}

static void on_parent_found(SourceFile *file, void *data)
{
    ParentSubscription *subscription = data;
    CandidateIndex *index = subscription->index;
    const bool was_propagating = index->is_propagating;
    index->is_propagating = true;
    if (subscription->parent->producer_count == 0)
        tree_prefetch_stat(index->graph->tree, file);
    publish_node(subscription, node_from_file(file), true);
    index->is_propagating = was_propagating;
    propagate(index);
}

static void on_object_found(SourceFile *file, void *index)
{
    candidate_index_add(index, node_from_file(file));
}

static CandidateGenerator *get_generator(CandidateIndex *index, const Rule *rule)
{
    CandidateList *list = &index->lists[rule->id];
    if (!list->generator && rule->object_count > 0)
        list->generator = candidate_generator_new(rule, add_candidate, index);
    return list->generator;
}

static void add_parameter_values(const Rule *rule, const Binding *values, void *index)
{
    candidate_generator_add_parameters(get_generator(index, rule), values);
}

static void request_rule(CandidateIndex *index, const Rule *rule)
{
    CandidateList *list = &index->lists[rule->id];
    if (list->is_requested || rule->object_count == 0)
        return;
    list->is_requested = true;
    enqueue_rule(index, rule->id);
}

static void subscribe(CandidateIndex *index, const Rule *rule, const Parent *parent)
{
    ParentSubscription *subscription = &index->subscriptions[parent->id];
    if (subscription->index)
        return;
    *subscription = (ParentSubscription){index, rule, parent, .groups = string_map_new(group_free)};
    if (parent->may_be_member)
        subscription->published_versions = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    get_generator(index, rule);
    if (index->tracer)
        parameter_tracer_trace(index->tracer, parent, &(Binding){});
    subscription->scan =
        tree_scan_pattern(index->graph->tree, parent->pattern, on_parent_found, subscription);
    for (size_t i = 0; i < parent->producer_count; i++) {
        CandidateList *producer = &index->lists[parent->producers[i].rule->id];
        GPtrArray *subscribers = producer->subscribers;
        if (subscribers->len > 0 && subscribers->pdata[subscribers->len - 1] == subscription)
            continue;
        g_ptr_array_add(subscribers, subscription);
        for (guint j = 0; j < producer->published_count; j++)
            publish_object(subscription, producer->members->pdata[j]);
        request_rule(index, parent->producers[i].rule);
    }
}

static void add_calendar_dates(CandidateIndex *index, const Rule *rule)
{
    const Period range =
        rule->needs_year_range ? candidate_index_get_year_range(index) : (Period){};
    if (!candidate_generator_add_dates(get_generator(index, rule), range, MAX_CANDIDATES))
        index->has_overflowed = true;
}

typedef struct {
    CandidateIndex *index;
    const Pattern *pattern;
} StoredObjectSearch;

static bool add_stored_candidate(const char *path, void *data)
{
    const StoredObjectSearch *search = data;
    const Node *node = graph_find_node(search->index->graph, path);
    Binding binding;
    return (node && node->is_listed) || !pattern_match(search->pattern, path, &binding) ||
           add_candidate(path, search->index);
}

static void activate_rule(CandidateIndex *index, const Rule *rule)
{
    add_calendar_dates(index, rule);
    for (size_t i = 0; i < rule->parent_count; i++)
        if (candidate_generator_uses(get_generator(index, rule), &rule->parents[i]))
            subscribe(index, rule, &rule->parents[i]);
    for (size_t i = 0; i < rule->object_count; i++) {
        StoredObjectSearch search = {index, rule->objects[i]};
        index_foreach_path(index->graph->index, pattern_get_prefix(search.pattern),
                           add_stored_candidate, &search);
        tree_scan_pattern(index->graph->tree, search.pattern, on_object_found, index);
    }
}

static void propagate(CandidateIndex *index)
{
    if (index->is_propagating)
        return;
    index->is_propagating = true;
    while (!g_queue_is_empty(&index->queue)) {
        const unsigned id = GPOINTER_TO_UINT(g_queue_pop_head(&index->queue));
        const Rule *rule = index->graph->rules->rules[id];
        CandidateList *list = &index->lists[id];
        list->is_queued = false;
        if (list->is_requested && !list->is_active) {
            list->is_active = true;
            activate_rule(index, rule);
        } else if (list->has_year_range_grown) {
            list->has_year_range_grown = false;
            add_calendar_dates(index, rule);
        }
        while (list->published_count < list->members->len) {
            Node *member = list->members->pdata[list->published_count++];
            for (guint i = 0; i < list->subscribers->len; i++)
                publish_object(list->subscribers->pdata[i], member);
        }
    }
    index->is_propagating = false;
}

void candidate_index_add(CandidateIndex *index, Node *node)
{
    char path[PATH_MAX];
    add_candidate(node_get_path(node, path), index);
    propagate(index);
}

void candidate_index_subscribe(CandidateIndex *index, const Rule *rule, const Parent *parent)
{
    const bool was_propagating = index->is_propagating;
    index->is_propagating = true;
    subscribe(index, rule, parent);
    index->is_propagating = was_propagating;
    propagate(index);
}

void candidate_index_add_member(CandidateIndex *index, const Parent *parent, const char *path)
{
    ParentSubscription *subscription = &index->subscriptions[parent->id];
    Binding binding;
    if (subscription->index && pattern_match(parent->pattern, path, &binding))
        add_to_group(subscription, graph_get_node(index->graph, path), &binding,
                     !pattern_is_ranged(parent->pattern));
}

static void on_year_range_grown(void *data)
{
    CandidateIndex *index = data;
    graph_invalidate(index->graph, index->year_range_node);
    for (unsigned id = 0; id < index->graph->rules->rule_count; id++) {
        if (index->lists[id].is_active && index->graph->rules->rules[id]->needs_year_range) {
            index->lists[id].has_year_range_grown = true;
            enqueue_rule(index, id);
        }
    }
    propagate(index);
}

Period candidate_index_get_year_range(CandidateIndex *index)
{
    const RuleSet *rules = index->graph->rules;
    for (size_t i = 0; !index->years.is_in_use && rules->first_year == 0 && i < rules->rule_count;
         i++)
        for (size_t j = 0; j < rules->rules[i]->parent_count; j++)
            if (has_dated_sources(&rules->rules[i]->parents[j]))
                candidate_index_subscribe(index, rules->rules[i], &rules->rules[i]->parents[j]);
    return year_range_get_period(&index->years);
}

Node *candidate_index_get_year_range_node(const CandidateIndex *index)
{
    return index->year_range_node;
}

GPtrArray *candidate_index_list(CandidateIndex *index, const Rule *rule)
{
    request_rule(index, rule);
    propagate(index);
    return index->lists[rule->id].members;
}

int compare_node_paths(const void *left, const void *right)
{
    return file_compare_paths(&(*(Node *const *)left)->file, &(*(Node *const *)right)->file);
}

GPtrArray *candidate_index_list_sorted(CandidateIndex *index, const Rule *rule)
{
    GPtrArray *members = candidate_index_list(index, rule);
    for (guint i = MAX(index->lists[rule->id].sorted_count, 1); i < members->len; i++) {
        if (compare_node_paths(&members->pdata[i - 1], &members->pdata[i]) > 0) {
            g_ptr_array_sort(members, compare_node_paths);
            break;
        }
    }
    index->lists[rule->id].sorted_count = members->len;
    return members;
}

bool candidate_index_has_overflowed(const CandidateIndex *index)
{
    return index->has_overflowed;
}

const CandidateGroup *candidate_index_get_group(CandidateIndex *index, const Rule *rule,
                                                const Parent *parent, const Binding *object,
                                                const Date *date)
{
    if (index->tracer)
        parameter_tracer_trace(index->tracer, parent, object);
    candidate_index_subscribe(index, rule, parent);
    Binding binding = *object;
    if (date)
        binding.date = *date;
    CandidateGroup *group = get_group(&index->subscriptions[parent->id], &binding, date != nullptr);
    sort_group(group);
    return group;
}

const CandidateGroup *candidate_index_get_owners(CandidateIndex *index, const Rule *rule,
                                                 const Parent *parent)
{
    candidate_index_subscribe(index, rule, parent);
    return intern_group(&index->subscriptions[parent->id], OWNERS_KEY);
}

void candidate_index_add_members(CandidateIndex *index, Node *owner)
{
    const RuleSet *rules = index->graph->rules;
    const bool was_propagating = index->is_propagating;
    index->is_propagating = true;
    for (size_t i = 0; i < rules->member_parent_count; i++)
        if (index->subscriptions[rules->member_parents[i]->id].index)
            publish_members(&index->subscriptions[rules->member_parents[i]->id], owner);
    index->is_propagating = was_propagating;
    propagate(index);
}

const char *candidate_index_get_error(const CandidateIndex *index, const Parent *parent)
{
    if (index->has_overflowed)
        return TOO_MANY_OBJECTS;
    const DirectoryScan *scan = index->subscriptions[parent->id].scan;
    return scan ? scan_get_error(scan) : nullptr;
}
