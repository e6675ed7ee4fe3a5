#include "rules/model/analysis.h"

#include "rules/model/directory_objects.h"

#include <string.h>
#include <xxhash.h>

void rule_analyze(Rule *rule)
{
    const DateSet *object_dates = rule_get_date_set(rule);
    const unsigned captures = rule_get_capture_mask(rule);
    rule->has_date_filter = object_dates->filtered_fields != 0;
    rule->parameter_mask = captures;
    for (size_t i = 0; i < rule->parent_count; i++) {
        Parent *parent = &rule->parents[i];
        const DateSet *date_set = pattern_get_date_set(parent->pattern);
        if (!parent->is_script)
            rule->parameter_mask &= ~pattern_get_capture_mask(parent->pattern);
        parent->gathers = pattern_has_star(parent->pattern) || pattern_is_ranged(parent->pattern) ||
                          (pattern_get_capture_mask(parent->pattern) & ~captures);
        parent->shares_year = date_set_has_year(date_set) && date_set_has_year(object_dates);
        parent->has_unbounded_year = date_set_has_year(date_set) &&
                                     !date_set_has_year(object_dates) &&
                                     !(date_set->filtered_fields & FIELD_BIT(FIELD_YEAR));
        parent->bounded_by_latest = parent->shares_year && parent->has_min && !parent->is_script &&
                                    (parent->min_count || parent->min_percent) &&
                                    window_get_size(&parent->window) > 1;
    }
}

/* Tarjan's algorithm for the strongly connected components of the rule graph. */
typedef struct {
    unsigned preorder, low_link; /* 0 until visited */
    unsigned component;          /* 0 until assigned */
} SccVertex;

typedef struct {
    RuleSet *rules;
    bool skip_incidental;
    SccVertex *vertices;
    unsigned *stack;
    unsigned depth, visited_count;
} SccState;

/* Returns whether `producer` overlaps `parent` only through a wildcard. {s}/raw/YEAR overlaps
 * sum/{s}/YEAR only for stations "sum" and "raw"; sum/YEAR is not meant to match its own parent
 * {s}/YEAR. */
static bool is_incidental_overlap(const Rule *rule, const Parent *parent, Producer producer)
{
    const Pattern *object = producer.rule->objects[producer.object_index], *input = parent->pattern;
    return pattern_has_wildcard(input) && !pattern_is_subsequence(object, input) &&
           (producer.rule == rule || !pattern_is_subsequence(input, object));
}

/* Returns the vertex of `producer`, or nullptr if this pass ignores the edge. */
static const SccVertex *follow_edge(const SccState *scc, const Rule *rule, const Parent *parent,
                                    Producer producer)
{
    if (scc->skip_incidental && parent->may_recurse &&
        is_incidental_overlap(rule, parent, producer))
        return nullptr;
    return &scc->vertices[producer.rule->id];
}

/* Flags parents within the component as recursive. Returns the highest level outside it. */
static unsigned analyze_edges(const SccState *scc, Rule *rule)
{
    unsigned level = 1;
    for (size_t i = 0; i < rule->parent_count; i++) {
        Parent *parent = &rule->parents[i];
        for (size_t j = 0; j < parent->producer_count; j++) {
            const SccVertex *vertex = follow_edge(scc, rule, parent, parent->producers[j]);
            if (vertex && vertex->component == scc->vertices[rule->id].component)
                *(scc->skip_incidental ? &parent->is_recursive : &parent->may_recurse) = true;
            else if (vertex)
                level = MAX(level, parent->producers[j].rule->level);
        }
    }
    return level;
}

static void pop_component(SccState *scc, unsigned base)
{
    Rule **rules = scc->rules->rules;
    unsigned level = 1;
    for (unsigned i = base; i < scc->depth; i++)
        scc->vertices[scc->stack[i]].component = scc->stack[base] + 1;
    for (unsigned i = base; i < scc->depth; i++) {
        const unsigned parent_level = analyze_edges(scc, rules[scc->stack[i]]);
        level = MAX(level, parent_level);
    }
    while (scc->depth > base)
        rules[scc->stack[--scc->depth]]->level = level + 1;
}

static void find_components(SccState *scc, const Rule *rule)
{
    SccVertex *vertex = &scc->vertices[rule->id];
    const unsigned base = scc->depth;
    vertex->preorder = vertex->low_link = ++scc->visited_count;
    scc->stack[scc->depth++] = rule->id;
    for (size_t parent_index = 0; parent_index < rule->parent_count; parent_index++) {
        const Parent *parent = &rule->parents[parent_index];
        for (size_t i = 0; i < parent->producer_count; i++) {
            const SccVertex *next = follow_edge(scc, rule, parent, parent->producers[i]);
            if (!next)
                continue;
            if (!next->preorder)
                find_components(scc, parent->producers[i].rule);
            if (!next->component)
                vertex->low_link = MIN(vertex->low_link, next->low_link);
        }
    }
    if (vertex->low_link == vertex->preorder)
        pop_component(scc, base);
}

/* Returns whether every object of `rule` can be enumerated from the paths of its parents. */
static bool is_dated_by_parents(const Rule *rule)
{
    size_t listed_count = 0, dating_count = 0;
    for (size_t i = 0; i < rule->parent_count; i++) {
        const Parent *parent = &rule->parents[i];
        const bool gives_dates = parent_provides_dates(parent);
        if (gives_dates && parent_get_quorum(rule, parent, 1) > 0)
            return true;
        listed_count += !parent->is_script;
        dating_count += gives_dates;
    }
    return rule->any_parent && dating_count > 0 && dating_count == listed_count;
}

/* A source such as "./plot.sh" must keep its slash, or the shell would search PATH. */
static void restore_relative_programs(Rule *rule)
{
    for (size_t i = 0; i < rule->command.part_count; i++) {
        CommandPart *part = &rule->command.parts[i];
        if (part->kind != PART_PARENT || !g_str_has_prefix(part->text, "./"))
            continue;
        const Parent *parent = &rule->parents[part->index];
        if (parent->producer_count == 0 &&
            strcmp(part->text + 2, pattern_get_prefix(parent->pattern)) == 0)
            *part = (CommandPart){PART_TEXT, 0, part->text};
    }
}

uint64_t hash_add_text(uint64_t hash, const char *text, const char *directory)
{
    const size_t length = strlen(directory);
    for (const char *found; length > 1 && (found = strstr(text, directory)); text = found + length)
        hash = XXH3_64bits_withSeed(text, (size_t)(found - text), hash + 1);
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

static uint64_t hash_add_integer(uint64_t hash, int64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

/* The step determines the end of a period. */
static uint64_t hash_add_step(uint64_t hash, const DateSet *set)
{
    const int values[] = {set->step, (int)set->step_unit, set->step_offset, set->is_weekly};
    return XXH3_64bits_withSeed(values, sizeof values, hash);
}

static uint64_t compute_command_hash(const Rule *rule, const char *directory)
{
    const Command *command = &rule->command;
    uint64_t hash = hash_add_text(rule->command_hash, rule->directory, directory);
    hash = hash_add_integer(hash_add_integer(hash, command->interpreter), rule->options.lenient);
    for (size_t i = 0; i < command->part_count; i++) {
        const CommandPart *part = &command->parts[i];
        hash = hash_add_integer(hash_add_integer(hash, part->kind), part->index);
        if (part->kind == PART_TEXT || part->kind == PART_VARIABLE)
            hash = hash_add_text(hash, part->text, directory);
        if (part->kind == PART_DATE_FORMAT)
            hash = hash_add_step(hash_add_text(hash, part->text, ""), rule_get_date_set(rule));
    }
    if (rule->options.calendar != CALENDAR_GREGORIAN)
        hash = hash_add_integer(hash, rule->options.calendar);
    /* The command can read captures from its environment, by name. */
    for (size_t i = 0; i < MAX_CAPTURES && rule->capture_names[i]; i++)
        hash = hash_add_text(hash, rule->capture_names[i], "");
    /* A result that was built without these options has not recorded the inputs that they add. */
    for (char **name = rule->options.env; name && *name; name++)
        hash = hash_add_text(hash + 1, *name, "");
    if (rule->options.tracks_software)
        hash = hash_add_text(hash, "software", "");
    for (size_t i = 0; i < rule->object_count; i++)
        if (pattern_is_directory(rule->objects[i]))
            hash = hash_add_integer(hash_add_text(hash, "directory", ""), (int64_t)i);
    return hash;
}

/* Rules with identical patterns are distinguished by their order. */
static void set_pattern_hash(Rule *rule, GHashTable *last_rule_by_hash)
{
    uint64_t *hash = g_new0(uint64_t, 1);
    for (size_t i = 0; i < rule->object_count; i++)
        *hash = hash_add_text(*hash, pattern_get_text(rule->objects[i]), "");
    *hash = hash_add_integer(*hash, (int64_t)rule->object_count);
    for (size_t i = 0; i < rule->parent_count && !rule->parents[i].is_script; i++)
        *hash = hash_add_text(*hash, pattern_get_text(rule->parents[i].pattern), "");
    const Rule *duplicate = g_hash_table_lookup(last_rule_by_hash, hash);
    rule->pattern_hash = duplicate ? hash_add_integer(duplicate->pattern_hash, 1) : *hash;
    g_hash_table_insert(last_rule_by_hash, hash, rule);
}

static void finalize_rule(Rule *rule, const char *directory)
{
    const DateSet *object_dates = rule_get_date_set(rule);
    rule->uses_year_range = date_set_has_year(object_dates) && !is_dated_by_parents(rule);
    rule->needs_year_range =
        rule->uses_year_range && !(object_dates->filtered_fields & FIELD_BIT(FIELD_YEAR));
    rule->is_staged &= !rule->options.in_place && !rule_spells_directory_object(rule);
    for (size_t i = 0; i < rule->parent_count; i++)
        rule->is_staged &= rule->parents[i].has_placeholder || rule->parents[i].producer_count == 0;
    restore_relative_programs(rule);
    rule->command_hash = compute_command_hash(rule, directory);
}

static void find_recursion(RuleSet *rules, bool skip_incidental)
{
    g_autofree SccVertex *vertices = g_new0(SccVertex, rules->rule_count);
    g_autofree unsigned *stack = g_new0(unsigned, rules->rule_count);
    SccState scc = {rules, skip_incidental, vertices, stack, 0, 0};
    for (size_t i = 0; i < rules->rule_count; i++)
        if (!vertices[i].preorder)
            find_components(&scc, rules->rules[i]);
}

void ruleset_analyze(RuleSet *rules)
{
    find_recursion(rules, false);
    find_recursion(rules, true);
    g_autoptr(GHashTable) last_rule_by_hash =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nullptr);
    for (size_t i = 0; i < rules->rule_count; i++) {
        finalize_rule(rules->rules[i], rules->directory);
        set_pattern_hash(rules->rules[i], last_rule_by_hash);
    }
}
