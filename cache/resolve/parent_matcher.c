/* Finds the parents that one rule has for one object, and decides whether they are enough. */
#include "cache/base/collections.h"
#include "cache/resolve/binding_key.h"
#include "cache/resolve/recurring_window.h"
#include "cache/resolve/resolver_private.h"
#include "cache/resolve/source_age.h"

/* The state of matching one parent entry. */
typedef struct {
    ResolveContext *context;
    const Rule *rule;
    const Parent *parent;
    const Binding *object;
    size_t date_count, present_date_count, file_count;
    bool is_withdrawn;
    bool has_unknown_members; /* a directory object that may have more files is not built */
    Date last_present_date;

    /* For a ranged parent, whose members are swept in step with the dates. */
    const CandidateGroup *group;
    guint next_member;
    EpochMinutes covered_until;
    bool is_in_gap;
} ParentMatch;

/* Returns whether `node` exists, and so has become a parent. */
static bool add_parent(ParentMatch *match, Node *node)
{
    ResolveContext *context = match->context;
    const Parent *parent = match->parent;
    if (!resolve_dependency(context, node)) {
        char path[PATH_MAX];
        match->is_withdrawn |= node->is_withdrawn;
        context->is_dropped |= node->is_dropped && !parent->gathers;
        node = context->retained ? g_hash_table_lookup(context->retained, node_get_path(node, path))
                                 : nullptr;
        if (!node || !resolve_dependency(context, node))
            return false;
    }
    char path[PATH_MAX];
    /* Any word of a command may be a script, so a compressed file counts only by compress.dat. */
    if (parent->is_script &&
        (node->file.is_directory ||
         (node->file.compression &&
          !ruleset_is_compressed(context->graph->rules, node_get_path(node, path)))))
        return false;
    if (match->rule->options.growing && !parent->is_script && node->kind == NODE_SOURCE) {
        file_mark_growing(&node->file);
        graph_mark_unwatched(context->graph, node);
    }
    *get_last_dependency(context) =
        (Dependency){node, (uint32_t)(parent - match->rule->parents), DEPENDENCY_PARENT};
    context->node->file.has_unavailable_source |=
        node->kind == NODE_SOURCE ? node->file.unreadable && node->file.stamp == STAMP_NONE
                                  : node->file.has_unavailable_source;
    context->is_speculative |=
        node->is_speculative && !parent->gathers && !parent->has_unbounded_year;
    match->file_count++;
    return true;
}

/* `all.txt` is not one of `*.txt`, and `{x}.gz` from `{x}` must not recurse without end. */
static bool is_own_output(const ParentMatch *match, Node *node)
{
    if (!parent_may_match_own_output(match->parent))
        return false;
    if (node == match->context->node)
        return true;
    char path[PATH_MAX];
    Binding binding;
    if (rule_match(match->rule, node_get_path(node, path), &binding) < 0)
        return false;
    tree_stat_file(match->context->graph->tree, &node->file);
    return !node->file.present;
}

static void record_missing(const ParentMatch *match, const Date *date)
{
    if (!match->context->listing || match->parent->is_script)
        return;
    Binding binding = *match->object;
    if (date || !window_is_identity(&match->parent->window))
        binding.date = date ? *date : DATE_UNSET;
    g_ptr_array_add(match->context->listing->missing,
                    pattern_format_partial(match->parent->pattern, &binding));
}

static bool add_exact_parent(ParentMatch *match, const Date *date)
{
    Binding binding = *match->object;
    binding.date = *date;
    char path[PATH_MAX];
    const bool has_path = pattern_format(match->parent->pattern, &binding, path) > 0;
    Node *node = has_path ? graph_get_node(match->context->graph, path) : nullptr;
    if (node && !is_own_output(match, node) && add_parent(match, node))
        return true;
    record_missing(match, date);
    return false;
}

/* Of the parents from index `first` on, keeps the last version for each date and captures. */
static void select_latest_versions(ParentMatch *match, guint first)
{
    GArray *dependencies = match->context->dependencies;
    const Pattern *pattern = match->parent->pattern;
    g_autoptr(GHashTable) latest = string_set_new();
    for (guint i = first; i < dependencies->len; i++) {
        Dependency *edge = &g_array_index(dependencies, Dependency, i);
        char path[PATH_MAX];
        char previous_path[PATH_MAX];
        Binding binding;
        if (edge->role != DEPENDENCY_PARENT ||
            !pattern_match(pattern, node_get_path(edge->node, path), &binding))
            continue;
        char *key = binding_format_key(&binding, true, pattern_get_capture_mask(pattern));
        Dependency *previous = g_hash_table_lookup(latest, key);
        const bool is_later =
            !previous || strverscmp(path, node_get_path(previous->node, previous_path)) > 0;
        g_hash_table_insert(latest, key, is_later ? edge : previous);
        if (previous) {
            (is_later ? previous : edge)->role = DEPENDENCY_EXISTENCE;
            match->file_count--;
        }
    }
}

static const CandidateGroup *add_group_dependency(const ParentMatch *match, const Date *date)
{
    ResolveContext *context = match->context;
    const CandidateGroup *group = candidate_index_get_group(context->candidates, match->rule,
                                                            match->parent, match->object, date);
    resolve_dependency(context, group->node);
    if (!context->error_message)
        context->error_message =
            g_strdup(candidate_index_get_error(context->candidates, match->parent));
    return group;
}

/* A `date` of nullptr stands for every year. */
static bool add_gathered_parents(ParentMatch *match, const Date *date)
{
    const size_t previous_file_count = match->file_count;
    const guint first = match->context->dependencies->len;
    const CandidateGroup *group = add_group_dependency(match, date);
    g_autoptr(GArray) members =
        date ? g_array_ref(group->members)
             : select_recurring_members(group, match->rule, match->parent, &match->object->date);
    for (guint i = 0; i < members->len && !match->context->is_postponed; i++) {
        Node *member = g_array_index(members, GroupMember, i).node;
        if (!is_own_output(match, member))
            add_parent(match, member);
    }
    if (match->parent->latest)
        select_latest_versions(match, first);
    if (match->file_count == previous_file_count)
        record_missing(match, date);
    return match->file_count > previous_file_count;
}

/* Returns whether a later version exists of the range at `index`: one with the same start. */
static bool has_later_version(const ParentMatch *match, guint index)
{
    const GArray *members = match->group->members;
    const GroupMember own = g_array_index(members, GroupMember, index);
    const Pattern *pattern = match->parent->pattern;
    const unsigned captures = pattern_get_capture_mask(pattern);
    char own_path[PATH_MAX];
    char path[PATH_MAX];
    Binding binding;
    pattern_match(pattern, node_get_path(own.node, own_path), &binding);
    g_autofree char *own_key = binding_format_key(&binding, true, captures);
    while (index > 0 &&
           compare_dates(&g_array_index(members, GroupMember, index - 1).date, &own.date) == 0)
        index--;
    for (; index < members->len; index++) {
        const GroupMember other = g_array_index(members, GroupMember, index);
        if (compare_dates(&other.date, &own.date) != 0)
            break;
        pattern_match(pattern, node_get_path(other.node, path), &binding);
        g_autofree char *key = binding_format_key(&binding, true, captures);
        if (strverscmp(path, own_path) > 0 && g_str_equal(key, own_key) &&
            resolve_dependency(match->context, other.node))
            return true;
    }
    return false;
}

/* Adds the ranges that overlap `date` and no earlier one. Returns whether any range overlaps it. */
static bool add_ranged_parents(ParentMatch *match, const Date *date)
{
    const Pattern *pattern = match->parent->pattern;
    const Period period = date_set_get_period(pattern_get_date_set(pattern), date);
    if (!match->group) {
        match->group = add_group_dependency(match, nullptr);
        match->covered_until = period.start;
    }
    const GArray *members = match->group->members;
    for (; match->next_member < members->len && !match->context->is_postponed;
         match->next_member++) {
        const GroupMember member = g_array_index(members, GroupMember, match->next_member);
        if (member.end <= period.start)
            continue;
        if (group_member_get_period(&member, pattern).start >= period.end)
            break;
        if (!(match->parent->latest && has_later_version(match, match->next_member)) &&
            !is_own_output(match, member.node) && add_parent(match, member.node))
            match->covered_until = MAX(match->covered_until, member.end);
    }
    const bool is_covered = match->covered_until > period.start;
    if (!is_covered && !match->is_in_gap)
        record_missing(match, date);
    match->is_in_gap = !is_covered;
    return is_covered;
}

/* Returns whether a directory object, whose files are not known yet, may add some for `date`. */
static bool add_unknown_members(ParentMatch *match, const Date *date)
{
    ResolveContext *context = match->context;
    Binding expected = *match->object;
    expected.date = date && !pattern_is_ranged(match->parent->pattern) ? *date : DATE_UNSET;
    g_autoptr(GPtrArray) placeholders =
        list_placeholder_members(context, match->rule, match->parent, &expected);
    bool is_found = false;
    for (guint i = 0; i < placeholders->len; i++)
        is_found |= add_parent(match, placeholders->pdata[i]);
    match->has_unknown_members |= is_found;
    return is_found;
}

static bool add_parents(ParentMatch *match, const Date *date)
{
    const Parent *parent = match->parent;
    const bool is_ranged = date && pattern_is_ranged(parent->pattern);
    if (date && !is_ranged && !parent->gathers)
        return add_exact_parent(match, date);
    const bool has_unknown = match->context->graph->rules->member_parent_count > 0 &&
                             !match->group && add_unknown_members(match, date);
    return (is_ranged ? add_ranged_parents : add_gathered_parents)(match, date) || has_unknown;
}

static bool match_date(const Date *date, void *data)
{
    ParentMatch *match = data;
    match->date_count++;
    if (add_parents(match, date)) {
        match->present_date_count++;
        match->last_present_date = date ? *date : DATE_UNSET;
    }
    return !match->context->is_postponed;
}

static bool ends_after(const Pattern *pattern, const Date *date, EpochMinutes time)
{
    Period period;
    return !pattern_get_period(pattern, date, &period) || period.end > time;
}

/* Returns whether some member of the parent is at least as late as the object's window. */
static bool has_late_enough_member(const ParentMatch *match)
{
    const Pattern *pattern = match->parent->pattern;
    const EpochMinutes bound =
        parent_get_frontier(match->rule, match->parent, &match->object->date);
    if (match->present_date_count > 0 && ends_after(pattern, &match->last_present_date, bound))
        return true;
    const CandidateGroup *group = add_group_dependency(match, nullptr);
    for (guint i = group->members->len; i > 0; i--) {
        const GroupMember member = g_array_index(group->members, GroupMember, i - 1);
        const bool is_late = group_member_get_period(&member, pattern).end > bound;
        if (!is_late && !pattern_is_ranged(pattern))
            break;
        if (is_late && resolve_dependency(match->context, member.node))
            return true;
    }
    return false;
}

/* Returns whether the entry has its quorum. */
static bool match_entry(ParentMatch *match)
{
    const Parent *parent = match->parent;
    ParentListing *listing = match->context->listing;
    const guint first_missing = listing ? listing->missing->len : 0;
    if (parent->has_unbounded_year)
        match_date(nullptr, match);
    else
        parent_foreach_date(match->rule, parent, &match->object->date, match_date, match);
    if (parent->is_script)
        return true;
    match->context->is_partial |= match->present_date_count < match->date_count;
    const size_t present = parent->min_count > 0 ? match->file_count : match->present_date_count;
    const size_t required = parent_get_quorum(match->rule, parent, MAX(match->date_count, 1));
    if (match->has_unknown_members)
        return true;
    if (present >= required &&
        (!parent->bounded_by_latest || parent->is_recursive || has_late_enough_member(match)))
        return true;
    if (listing && !listing->unmet.parent)
        listing->unmet = (UnmetQuorum){.parent = parent,
                                       .present_count = present,
                                       .required_count = required,
                                       .first_missing = first_missing,
                                       .missing_count = listing->missing->len - first_missing,
                                       .is_past_latest = present >= required};
    return false;
}

static bool is_in_year_range(ResolveContext *context, const Rule *rule, const Binding *binding)
{
    Period period;
    if (!rule->needs_year_range || !pattern_get_period(rule->objects[0], &binding->date, &period))
        return true;
    const Period range = candidate_index_get_year_range(context->candidates);
    resolve_dependency(context, candidate_index_get_year_range_node(context->candidates));
    return period_overlaps(period, range);
}

typedef struct {
    bool has_quorum, has_any_parent, needs_dating_parent, has_dating_parent;
    unsigned found_captures;
} RuleMatch;

static void match_entries(ResolveContext *context, const Rule *rule, const Binding *binding,
                          bool is_recursive, RuleMatch *result)
{
    for (size_t i = 0;
         i < rule->parent_count && (result->has_quorum || context->matches_all_entries); i++) {
        const Parent *parent = &rule->parents[i];
        if (parent->may_recurse != is_recursive)
            continue;
        ParentMatch match = {context, rule, parent, .object = binding};
        const bool has_quorum = match_entry(&match);
        result->has_quorum &= has_quorum && !context->is_postponed;
        if (match.file_count > 0 && !parent->is_script) {
            result->has_any_parent = true;
            result->found_captures |= pattern_get_capture_mask(parent->pattern);
        }
        result->needs_dating_parent |= parent->shares_year;
        result->has_dating_parent |= parent->shares_year && match.file_count > 0;
        context->is_withdrawn |= match.is_withdrawn && (!has_quorum || match.file_count == 0);
    }
}

static bool exists_at_any_date(const ParentMatch *match)
{
    const GArray *members = add_group_dependency(match, nullptr)->members;
    for (guint i = 0; i < members->len && !match->context->is_postponed; i++)
        if (resolve_dependency(match->context, g_array_index(members, GroupMember, i).node))
            return true;
    return false;
}

/* Without this check, any text would match a capture that only optional parents have. */
static bool has_all_captures(ResolveContext *context, const Rule *rule, const Binding *binding,
                             unsigned found)
{
    const unsigned own = rule->object_count > 0 ? pattern_get_capture_mask(rule->objects[0]) : 0;
    unsigned required = 0;
    for (size_t i = 0; i < rule->parent_count && (own & ~found); i++) {
        const Parent *parent = &rule->parents[i];
        const unsigned captures = pattern_get_capture_mask(parent->pattern) & own;
        if (parent->is_script || parent->is_recursive || !(captures & ~found))
            continue;
        required |= captures;
        if (exists_at_any_date(&(ParentMatch){context, rule, parent, .object = binding}))
            found |= captures;
    }
    return !(required & ~found);
}

static int compare_entries(const void *left, const void *right)
{
    return (int)((const Dependency *)left)->entry - (int)((const Dependency *)right)->entry;
}

/* An unavailable source is assumed to exist at every date, so it would never end a recursion. */
static bool check_recursion(ResolveContext *context, const Rule *rule)
{
    for (size_t i = 0; context->node->file.has_unavailable_source && i < rule->parent_count; i++) {
        if (!rule->parents[i].is_recursive)
            continue;
        if (!context->error_message)
            context->error_message =
                g_strdup("one of its source directories is unavailable; see `derivefs status`");
        return false;
    }
    return true;
}

bool match_parents(ResolveContext *context, const Rule *rule, const Binding *binding)
{
    context->node->file.has_unavailable_source = false;
    if (!is_in_year_range(context, rule, binding))
        return false;
    /* Recursive entries come last, because only the others can end the recursion. */
    RuleMatch result = {.has_quorum = true};
    match_entries(context, rule, binding, false, &result);
    if (!rule->uses_year_range && result.needs_dating_parent && !result.has_dating_parent)
        result.has_quorum = false;
    const guint previous_count = context->dependencies->len;
    /* A kept object has them too, so that a change to one outdates it. Such objects are finite. */
    const bool is_kept = context->matches_all_entries && !context->listing;
    if ((result.has_quorum || is_kept) && check_recursion(context, rule))
        match_entries(context, rule, binding, true, &result);
    if (context->dependencies->len > previous_count)
        g_array_sort(context->dependencies, compare_entries);
    return result.has_quorum && (result.has_any_parent || !rule->any_parent) &&
           has_all_captures(context, rule, binding, result.found_captures);
}
