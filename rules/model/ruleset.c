
#include "rules/model/analysis.h"
#include "rules/model/directory_objects.h"
#include "rules/model/private.h"
#include "rules/model/symlinks.h"
#include "rules/pattern/error.h"
#include "rules/pattern/parse.h"

static constexpr size_t MAX_LINKS = 4000000;           /* between parents and their producers */
static constexpr uint64_t MAX_INDEX_STEPS = 200000000; /* one or two seconds of searching */

RuleSet *ruleset_new(void)
{
    RuleSet *rules = g_atomic_rc_box_new0(RuleSet);
    rules->index = g_new0(struct RuleIndex, 1);
    return rules;
}

RuleSet *ruleset_ref(RuleSet *rules)
{
    return g_atomic_rc_box_acquire(rules);
}

static void ruleset_clear(void *data)
{
    RuleSet *rules = data;
    pattern_index_free(rules->index->objects);
    pattern_index_free(rules->index->problems);
    pattern_index_free(rules->index->compressed);
    pattern_index_free(rules->index->types);
    g_clear_pointer(&rules->index->problem_cache, g_array_unref);
    g_free(rules->index->problem_cache_key);
    g_free(rules->index->producers);
    g_free(rules->index->first_object);
    g_free(rules->index->overlap_states);
    g_free(rules->index);
    for (size_t i = 0; i < rules->rule_count; i++)
        rule_free(rules->rules[i]);
    for (size_t i = 0; i < rules->problem_count; i++) {
        pattern_free(rules->problems[i].pattern);
        g_ref_string_release(rules->problems[i].reason);
    }
    for (size_t i = 0; i < rules->compressed_count; i++)
        pattern_free(rules->compressed[i]);
    g_free(rules->member_parents);
    g_free(rules->directory);
    g_free(rules->rules);
    g_free(rules->problems);
    g_free(rules->compressed);
    g_strfreev(rules->files);
    g_strfreev(rules->links);
    g_strfreev(rules->variables);
    g_strfreev(rules->warnings);
}

void ruleset_unref(RuleSet *rules)
{
    if (rules)
        g_atomic_rc_box_release_full(rules, ruleset_clear);
}

static PatternIndex *index_patterns(const RuleSet *rules, Pattern **patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pattern_set_years(patterns[i], rules->first_year, rules->last_year);
    return pattern_index_new((const Pattern *const *)patterns, count);
}

/* A problem or a compressed type matches the dates of every calendar in use, and is listed in that
 * of the first object or parent that it overlaps. */
static void inherit_calendars(const RuleSet *rules, Pattern *pattern)
{
    const struct RuleIndex *index = rules->index;
    if (index->calendars == 1U << CALENDAR_GREGORIAN)
        return;
    for (Calendar calendar = 0; calendar < CALENDAR_COUNT; calendar++)
        if (index->calendars & 1U << calendar)
            pattern_add_calendar(pattern, calendar);
    if (!index->types || pattern_index_get_step_count(index->types) > MAX_INDEX_STEPS)
        return;
    g_autoptr(GArray) ids = pattern_index_find_overlaps(index->types, pattern);
    if (ids->len == 0)
        return;
    const Pattern *type = pattern_index_get(index->types, g_array_index(ids, unsigned, 0));
    pattern_get_mutable_date_set(pattern)->calendar = pattern_get_date_set(type)->calendar;
}

static void build_indexes(RuleSet *rules)
{
    struct RuleIndex *index = rules->index;
    g_autoptr(GPtrArray) objects = g_ptr_array_new();
    GArray *producers = g_array_new(FALSE, FALSE, sizeof(Producer));
    index->first_object = g_new(unsigned, rules->rule_count);
    index->overlap_states = g_new0(int8_t, rules->rule_count);
    for (unsigned id = 0; id < rules->rule_count; id++) {
        Rule *rule = rules->rules[id];
        rule->id = id;
        index->first_object[id] = objects->len;
        for (Producer producer = {rule, 0}; producer.object_index < rule->object_count;
             producer.object_index++) {
            g_ptr_array_add(objects, rule->objects[producer.object_index]);
            g_array_append_val(producers, producer);
        }
    }
    index->producers = (Producer *)g_array_free(producers, FALSE);
    g_autofree Pattern **problems = g_new(Pattern *, rules->problem_count);
    for (size_t i = 0; i < rules->problem_count; i++)
        problems[i] = rules->problems[i].pattern;
    index->objects = index_patterns(rules, (Pattern **)objects->pdata, objects->len);
    index->problems = index_patterns(rules, problems, rules->problem_count);
    index->compressed = index_patterns(rules, rules->compressed, rules->compressed_count);
    for (size_t id = 0; id < rules->rule_count; id++)
        index->calendars |= 1U << rules->rules[id]->options.calendar;
    for (size_t i = 0; i < rules->compressed_count; i++)
        inherit_calendars(rules, rules->compressed[i]);
}

static bool reject_calendars(const Rule *rule, const Pattern *pattern, const Rule *other,
                             GError **error)
{
    return rules_set_error(error,
                           "%s:%u:1: \"%s\" has days of the calendar %s here, but of %s at %s:%u; "
                           "give both rules the same calendar option",
                           rule->location.file, rule->location.line, pattern_get_text(pattern),
                           calendar_get_name(rule->options.calendar),
                           calendar_get_name(other->options.calendar), other->location.file,
                           other->location.line);
}

/* Months and dekads have the same names in all calendars, but days do not. */
static bool check_calendars(const Rule *rule, GHashTable *first_users, GError **error)
{
    for (size_t i = 0; i < rule->object_count + rule->parent_count; i++) {
        const Parent *parent =
            i < rule->object_count ? nullptr : &rule->parents[i - rule->object_count];
        const Pattern *pattern = parent ? parent->pattern : rule->objects[i];
        if (!date_set_has_day(pattern_get_date_set(pattern)) || (parent && parent->is_script))
            continue;
        const Rule *other = g_hash_table_lookup(first_users, pattern);
        if (!other)
            g_hash_table_insert(first_users, (Pattern *)pattern, (Rule *)rule);
        else if (other->options.calendar != rule->options.calendar)
            return reject_calendars(rule, pattern, other, error);
        for (size_t j = 0; parent && j < parent->producer_count; j++) {
            other = parent->producers[j].rule;
            const Pattern *object = other->objects[parent->producers[j].object_index];
            if (other->options.calendar != rule->options.calendar &&
                date_set_has_day(rule_get_date_set(other)) &&
                (!pattern_has_wildcard(pattern) || pattern_is_subsequence(object, pattern)))
                return reject_calendars(rule, pattern, other, error);
        }
    }
    return true;
}

/* Gives `pattern` the first other spelling that overlaps an object. Returns false if none does. */
static bool respell_parent(const RuleSet *rules, SymlinkTable *symlinks, Pattern *pattern)
{
    g_autoptr(GPtrArray) prefixes = symlink_table_list_prefixes(symlinks, pattern);
    g_autofree char *written_prefix = g_strdup(pattern_get_prefix(pattern));
    for (guint i = 0; i < prefixes->len; i++) {
        pattern_set_prefix(pattern, prefixes->pdata[i]);
        g_autoptr(GArray) ids = pattern_index_find_overlaps(rules->index->objects, pattern);
        if (ids->len > 0)
            return true;
        pattern_set_prefix(pattern, written_prefix);
    }
    return false;
}

/* Appends to `ids` the directory objects that `parent` may lie inside. */
static void link_member_parent(RuleSet *rules, Parent *parent, GArray *ids)
{
    for (unsigned depth = 1; rules->has_directory_objects && !parent->is_script; depth++) {
        g_autoptr(Pattern) ancestor = pattern_copy_ancestor(parent->pattern, depth);
        if (!ancestor)
            break;
        g_autoptr(GArray) overlaps = pattern_index_find_overlaps(rules->index->objects, ancestor);
        for (unsigned i = 0; i < overlaps->len; i++) {
            const Producer producer = rules->index->producers[g_array_index(overlaps, unsigned, i)];
            if (!pattern_is_directory(producer.rule->objects[producer.object_index]))
                continue;
            g_array_append_val(ids, g_array_index(overlaps, unsigned, i));
            parent->may_be_member = true;
        }
    }
    if (!parent->may_be_member)
        return;
    rules->member_parents =
        g_renew(const Parent *, rules->member_parents, rules->member_parent_count + 1);
    rules->member_parents[rules->member_parent_count++] = parent;
}

/* Returns whether `parent` was respelled. */
static bool link_parent(RuleSet *rules, SymlinkTable *symlinks, Parent *parent)
{
    parent->id = (unsigned)rules->parent_count++;
    pattern_set_years(parent->pattern, rules->first_year, rules->last_year);
    g_autoptr(GArray) ids = pattern_index_find_overlaps(rules->index->objects, parent->pattern);
    const bool is_respelled = ids->len == 0 && respell_parent(rules, symlinks, parent->pattern);
    if (is_respelled) {
        g_array_unref(ids);
        ids = pattern_index_find_overlaps(rules->index->objects, parent->pattern);
    }
    link_member_parent(rules, parent, ids);
    parent->producers = g_new(Producer, ids->len);
    parent->producer_count = ids->len;
    for (unsigned i = 0; i < ids->len; i++)
        parent->producers[i] = rules->index->producers[g_array_index(ids, unsigned, i)];
    return is_respelled;
}

static void index_types(RuleSet *rules)
{
    g_autoptr(GPtrArray) types = g_ptr_array_new();
    for (size_t id = 0; id < rules->rule_count; id++) {
        for (size_t i = 0; i < rules->rules[id]->object_count; i++)
            g_ptr_array_add(types, rules->rules[id]->objects[i]);
        for (size_t i = 0; i < rules->rules[id]->parent_count; i++)
            g_ptr_array_add(types, rules->rules[id]->parents[i].pattern);
    }
    rules->index->types = index_patterns(rules, (Pattern **)types->pdata, types->len);
    for (size_t i = 0; i < rules->problem_count; i++)
        inherit_calendars(rules, rules->problems[i].pattern);
}

bool ruleset_finish(RuleSet *rules, LinkReader *read_link, GError **error)
{
    build_indexes(rules);
    for (size_t id = 0; id < rules->rule_count; id++)
        rules->has_directory_objects |= rules->rules[id]->has_directory_object;
    g_autoptr(SymlinkTable) symlinks = symlink_table_new(rules, read_link);
    bool has_respelled = false;
    size_t link_count = 0;
    g_autoptr(GHashTable) first_users = pattern_table_new();
    for (size_t id = 0; id < rules->rule_count; id++) {
        Rule *rule = rules->rules[id];

        rules->has_after |= rule->options.after != AFTER_NONE;
        for (size_t i = 0; i < rule->parent_count; i++) {
            has_respelled |= link_parent(rules, symlinks, &rule->parents[i]);
            link_count += rule->parents[i].producer_count;
            if (link_count > MAX_LINKS ||
                pattern_index_get_step_count(rules->index->objects) > MAX_INDEX_STEPS)
                return rules_set_error(error,
                                       "%s:%u:1: so many rules have overlapping patterns that they "
                                       "are past the limit; a {capture} can replace a long loop",
                                       rule->location.file, rule->location.line);
        }
        if (!check_calendars(rule, first_users, error))
            return false;
    }
    if (has_respelled)
        rules->links = symlink_table_list_links(symlinks);
    if (rules->problem_count > 0)
        index_types(rules);
    ruleset_analyze(rules);
    propagate_eager_option(rules);
    return check_directory_nesting(rules, error);
}

static bool find_overlapping_rule(const RuleSet *rules, const Rule *rule)
{
    for (size_t i = 0; i < rule->object_count; i++) {
        g_autoptr(GArray) ids =
            pattern_index_find_overlaps(rules->index->objects, rule->objects[i]);
        for (guint j = 0; j < ids->len; j++)
            if (rules->index->producers[g_array_index(ids, unsigned, j)].rule != rule)
                return true;
    }
    return false;
}

bool ruleset_has_overlapping_rule(const RuleSet *rules, const Rule *rule)
{
    int8_t *state = &rules->index->overlap_states[rule->id];
    if (*state == 0)
        *state = find_overlapping_rule(rules, rule) ? 1 : -1;
    return *state > 0;
}

const Rule *ruleset_find(const RuleSet *rules, const char *path, unsigned first_id,
                         Binding *binding, unsigned *object)
{
    const struct RuleIndex *index = rules->index;
    if (first_id >= rules->rule_count)
        return nullptr;
    const int id = pattern_index_find(index->objects, path, index->first_object[first_id], binding);
    if (id < 0)
        return nullptr;
    if (object)
        *object = index->producers[id].object_index;
    return index->producers[id].rule;
}

const Problem *ruleset_find_problem(const RuleSet *rules, const char *path)
{
    Binding binding;
    const int id = pattern_index_find(rules->index->problems, path, 0, &binding);
    return id < 0 ? nullptr : &rules->problems[id];
}

bool ruleset_is_problem_unused(const RuleSet *rules, const Problem *problem)
{
    if (pattern_index_get_step_count(rules->index->types) > MAX_INDEX_STEPS)
        return false;
    g_autoptr(GArray) types = pattern_index_find_overlaps(rules->index->types, problem->pattern);
    return types->len == 0;
}

bool ruleset_is_compressed(const RuleSet *rules, const char *path)
{
    Binding binding;
    return pattern_index_find(rules->index->compressed, path, 0, &binding) >= 0;
}

static bool rules_are_equal(const Rule *left, const Rule *right)
{
    return left->header_hash == right->header_hash && left->command_hash == right->command_hash &&
           left->object_count == right->object_count && left->any_parent == right->any_parent &&
           left->options.only_when_missing == right->options.only_when_missing;
}

bool rulesets_agree_on_path(const RuleSet *left, const RuleSet *right, const char *path)
{
    Binding binding;
    const Rule *left_rule = ruleset_find(left, path, 0, &binding, nullptr);
    const Rule *right_rule = ruleset_find(right, path, 0, &binding, nullptr);
    while (left_rule && right_rule && rules_are_equal(left_rule, right_rule)) {
        left_rule = ruleset_find(left, path, left_rule->id + 1, &binding, nullptr);
        right_rule = ruleset_find(right, path, right_rule->id + 1, &binding, nullptr);
    }
    return !left_rule && !right_rule &&
           !ruleset_find_problem(left, path) == !ruleset_find_problem(right, path);
}
