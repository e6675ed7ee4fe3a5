#include "cache/resolve/candidate_generator.h"

#include "rules/pattern/capture_inference.h"

#include <string.h>

/* Usually one parent binds all of an object's variables. Where none does, the dates and each
 * capture's values are collected, and their cross product gives the candidates. */
struct CandidateGenerator {
    const Rule *rule;
    CandidateVisitor *visit;
    void *data;
    unsigned captures; /* of the objects */
    bool has_year;
    const Parent *primary; /* a required parent that binds all variables */
    bool uses_cross_product;
    GHashTable *dates;                /* GBytes of Date */
    GHashTable *values[MAX_CAPTURES]; /* strings */
    Date last_date;
    Binding binding;         /* being combined */
    unsigned fixed_captures; /* bit set, of `binding` */
};

static bool binds_all_variables(const CandidateGenerator *generator, const Parent *parent)
{
    return (generator->captures & ~pattern_get_capture_mask(parent->pattern)) == 0 &&
           (!generator->has_year ||
            (parent_provides_dates(parent) && !generator->rule->uses_year_range));
}

static bool binds_any_variable(const CandidateGenerator *generator, const Parent *parent)
{
    return !parent->is_script &&
           ((parent_provides_dates(parent) && !generator->rule->uses_year_range) ||
            (pattern_get_capture_mask(parent->pattern) & generator->captures) != 0);
}

CandidateGenerator *candidate_generator_new(const Rule *rule, CandidateVisitor *visit, void *data)
{
    CandidateGenerator *generator = g_new(CandidateGenerator, 1);
    *generator = (CandidateGenerator){
        .rule = rule,
        .visit = visit,
        .data = data,
        .captures = pattern_get_capture_mask(rule->objects[0]),
        .has_year = (pattern_get_field_mask(rule->objects[0]) & (1U << FIELD_YEAR)) != 0,
    };
    bool has_binding_parent = false;
    for (size_t i = 0; i < rule->parent_count && !generator->primary; i++) {
        const Parent *parent = &rule->parents[i];
        if (!binds_any_variable(generator, parent))
            continue;
        has_binding_parent = true;
        if (!binds_all_variables(generator, parent))
            generator->uses_cross_product = true;
        else if (parent_get_quorum(rule, parent, 1) > 0 && !parent->may_recurse)
            generator->primary = parent;
    }
    generator->uses_cross_product =
        !generator->primary && (generator->uses_cross_product || !has_binding_parent);
    generator->dates =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, nullptr);
    for (unsigned i = 0; i < MAX_CAPTURES; i++)
        if (generator->captures & (1U << i))
            generator->values[i] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    return generator;
}

void candidate_generator_free(CandidateGenerator *generator)
{
    g_hash_table_unref(generator->dates);
    for (unsigned i = 0; i < MAX_CAPTURES; i++)
        g_clear_pointer(&generator->values[i], g_hash_table_unref);
    g_free(generator);
}

bool candidate_generator_uses(const CandidateGenerator *generator, const Parent *parent)
{
    return generator->primary ? parent == generator->primary
                              : binds_any_variable(generator, parent);
}

/* Emits a path for each combination of values of the captures in the bit set `unset`. */
static bool emit_combinations(CandidateGenerator *generator, unsigned unset)
{
    if (unset == 0) {
        char path[PATH_MAX];
        for (size_t i = 0; i < generator->rule->object_count; i++)
            if (pattern_format(generator->rule->objects[i], &generator->binding, path) > 0 &&
                !generator->visit(path, generator->data))
                return false;
        return true;
    }
    const int capture_index = g_bit_nth_lsf(unset, -1);
    GHashTableIter values;
    g_hash_table_iter_init(&values, generator->values[capture_index]);
    for (void *value = nullptr; g_hash_table_iter_next(&values, &value, nullptr);) {
        generator->binding.capture[capture_index] = (Slice){value, strlen(value)};
        if (!emit_combinations(generator, unset & (unset - 1)))
            return false;
    }
    return true;
}

static bool emit_date(const Date *date, void *data)
{
    CandidateGenerator *generator = data;
    generator->binding.date = *date;
    return emit_combinations(generator, generator->captures & ~generator->fixed_captures);
}

static bool add_date(const Date *date, void *data)
{
    CandidateGenerator *generator = data;
    generator->fixed_captures = 0;
    return !g_hash_table_add(generator->dates, g_bytes_new(date, sizeof *date)) ||
           emit_date(date, generator);
}

static void add_value(CandidateGenerator *generator, unsigned capture_index, Slice value)
{
    g_autofree char *text = g_strndup(value.text, value.length);
    if (g_hash_table_contains(generator->values[capture_index], text))
        return;
    g_hash_table_add(generator->values[capture_index], g_steal_pointer(&text));
    generator->binding.capture[capture_index] = value;
    generator->fixed_captures = 1U << capture_index;
    GHashTableIter dates;
    g_hash_table_iter_init(&dates, generator->dates);
    for (void *date = nullptr; g_hash_table_iter_next(&dates, &date, nullptr);)
        if (!emit_date(g_bytes_get_data(date, nullptr), generator))
            return;
}

/* The days of a month arrive consecutively, and each yields the same month. */
static bool emit_child(const Date *date, void *data)
{
    CandidateGenerator *generator = data;
    if (generator->captures == 0 && memcmp(date, &generator->last_date, sizeof *date) == 0)
        return true;
    generator->last_date = *date;
    return emit_date(date, generator);
}

void candidate_generator_add_member(CandidateGenerator *generator, const Parent *parent,
                                    const Binding *member)
{
    const Rule *rule = generator->rule;
    if (!generator->uses_cross_product) {
        generator->binding = *member;
        generator->fixed_captures = generator->captures;
        if (parent->shares_year)
            parent_foreach_child_date(rule, parent, member, emit_child, generator);
        else
            rule_foreach_date(rule, (Period){}, emit_date, generator);
        return;
    }
    if (parent_provides_dates(parent) && !rule->uses_year_range)
        parent_foreach_child_date(rule, parent, member, add_date, generator);
    for (unsigned i = 0; i < MAX_CAPTURES; i++)
        if (generator->captures & pattern_get_capture_mask(parent->pattern) & (1U << i))
            add_value(generator, i, member->capture[i]);
}

void candidate_generator_add_parameters(CandidateGenerator *generator, const Binding *values)
{
    for (unsigned i = 0; i < MAX_CAPTURES; i++)
        if (generator->rule->parameter_mask & (1U << i) && capture_is_complete(values->capture[i]))
            add_value(generator, i, values->capture[i]);
}

static bool decrement_count(const Date *, void *data)
{
    size_t *remaining_count = data;
    return --*remaining_count > 0;
}

bool candidate_generator_add_dates(CandidateGenerator *generator, Period range, size_t limit)
{
    if (!generator->uses_cross_product ||
        (generator->has_year && !generator->rule->uses_year_range))
        return true;
    size_t remaining_count = limit + 1;
    rule_foreach_date(generator->rule, range, decrement_count, &remaining_count);
    if (remaining_count == 0)
        return false;
    generator->fixed_captures = 0;
    rule_foreach_date(generator->rule, range, generator->captures ? add_date : emit_date,
                      generator);
    return true;
}
