#include "cache/resolve/action.h"

#include "cache/resolve/source_age.h"
#include "cache/run/run.h"

void action_init(Action *action, const Node *node, const Rule *rule)
{
    action->rule = rule;
    action->dependencies = node->dependencies;
    action->dependency_count = node->dependency_count;
    action->object_index = -1;
    node_get_path(node, action->path);
    if (node->is_step)
        action->binding = (Binding){.date = DATE_UNSET};
    else
        action->object_index = rule_match(rule, action->path, &action->binding);
}

const char *action_get_output(const Action *action, size_t index, char buffer[PATH_MAX])
{
    buffer[pattern_format(action->rule->objects[index], &action->binding, buffer)] = '\0';
    return buffer;
}

bool action_get_period(const Action *action, Period *period)
{
    return action->object_index >= 0 &&
           pattern_get_period(action->rule->objects[action->object_index], &action->binding.date,
                              period);
}

static bool extend_range(const Date *date, void *data)
{
    DateRange *range = data;
    if (compare_dates(&range->last, &DATE_UNSET) == 0 || compare_dates(date, &range->first) < 0)
        range->first = *date;
    if (compare_dates(date, &range->last) > 0)
        range->last = *date;
    return true;
}

DateRange parent_get_date_range(const Rule *rule, const Parent *parent, const Binding *object)
{
    DateRange range = {DATE_UNSET, DATE_UNSET};
    parent_foreach_date(rule, parent, &object->date, extend_range, &range);
    return range;
}

bool date_range_overlaps(const DateRange *range, const Pattern *pattern, const Binding *member)
{
    if (!pattern_is_ranged(pattern) || compare_dates(&range->last, &DATE_UNSET) == 0)
        return compare_dates(&range->first, &member->date) <= 0 &&
               compare_dates(&member->date, &range->last) <= 0;
    const DateSet *date_set = pattern_get_date_set(pattern);
    return period_overlaps(pattern_get_member_period(pattern, member),
                           (Period){date_set_get_period(date_set, &range->first).start,
                                    date_set_get_period(date_set, &range->last).end});
}

bool parent_can_be_purged(const Parent *parent)
{
    return !parent->is_script && !parent->has_unbounded_year &&
           pattern_get_field_mask(parent->pattern) != 0;
}

bool parent_outdates(const Rule *rule, const Parent *parent)
{
    bool has_year = false;
    for (size_t i = 0; i < rule->parent_count; i++)
        has_year |= pattern_get_field_mask(rule->parents[i].pattern) & FIELD_BIT(FIELD_YEAR);
    return parent_can_be_purged(parent) &&
           (!has_year || (pattern_get_field_mask(parent->pattern) & FIELD_BIT(FIELD_YEAR)));
}

bool parent_can_retain(const Rule *rule, const Parent *parent)
{
    return (rule->any_parent || parent->has_min) &&
           (pattern_get_field_mask(parent->pattern) & FIELD_BIT(FIELD_YEAR)) &&
           parent_can_be_purged(parent) && parent->has_placeholder && rule->is_staged &&
           !rule->options.in_place && rule->options.retain > 0;
}

char *action_format_command(const Action *action)
{
    const Rule *rule = action->rule;
    char path[PATH_MAX];
    g_autoptr(GStringChunk) strings = g_string_chunk_new(PATH_MAX);
    g_autofree PathArgument *objects =
        g_new(PathArgument, rule->object_count + action->dependency_count + 1);
    PathArgument *parents = objects + rule->object_count;
    Invocation invocation = {rule, action->binding, objects, rule->object_count, parents, 0};
    for (unsigned i = 0; i < rule->object_count; i++)
        objects[i] =
            (PathArgument){g_string_chunk_insert(strings, action_get_output(action, i, path)), i};
    FOR_EACH_PARENT (edge, action)
        if (!rule->parents[edge->entry].is_unlisted)
            parents[invocation.parent_count++] = (PathArgument){
                g_string_chunk_insert(strings, node_get_path(edge->node, path)), edge->entry};
    return invocation_format_command(&invocation);
}

bool node_needs_directory(const Graph *graph, const Node *node)
{
    if (!node->is_object || node_is_real_file(node))
        return false;
    const Rule *rule = node_get_rule(graph, node);
    char path[PATH_MAX];
    Binding binding;
    const int index =
        rule->has_directory_object ? rule_match(rule, node_get_path(node, path), &binding) : -1;
    return index >= 0 && pattern_is_directory(rule->objects[index]);
}
