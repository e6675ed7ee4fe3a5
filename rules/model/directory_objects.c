#include "rules/model/directory_objects.h"

#include "rules/pattern/error.h"

#include <string.h>

static bool has_directory_producer(const Parent *parent)
{
    for (const Producer *producer = parent->producers;
         producer < parent->producers + parent->producer_count; producer++)
        if (pattern_is_directory(producer->rule->objects[producer->object_index]))
            return true;
    return false;
}

bool rule_spells_directory_object(const Rule *rule)
{
    for (size_t i = 0; i < rule->command.part_count; i++) {
        const CommandPart *part = &rule->command.parts[i];
        if (part->kind == PART_PARENT && !rule->parents[part->index].may_be_member &&
            has_directory_producer(&rule->parents[part->index]))
            return true;
        if (part->kind == PART_OBJECTS && rule->has_directory_object &&
            !g_str_has_prefix(part->text, "OBJECT"))
            return true;
    }
    return false;
}

void propagate_eager_option(const RuleSet *rules)
{
    if (rules->member_parent_count == 0)
        return;
    g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    for (size_t id = 0; id < rules->rule_count; id++)
        if (rules->rules[id]->options.eager)
            g_ptr_array_add(pending, rules->rules[id]);
    while (pending->len > 0) {
        const Rule *rule = g_ptr_array_steal_index(pending, pending->len - 1);
        for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
             parent++) {
            for (size_t i = 0; i < parent->producer_count; i++) {
                Rule *producer = rules->rules[parent->producers[i].rule->id];
                producer->options.eager |= parent->may_be_member && producer->has_directory_object;
                if (g_hash_table_add(visited, producer))
                    g_ptr_array_add(pending, producer);
            }
        }
    }
}

static bool check_pattern(const Rule *rule, const Pattern *pattern, GHashTable *directories,
                          GError **error)
{
    const char *text = pattern_get_text(pattern);
    for (const char *slash = text; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *ancestor = g_strndup(text, (size_t)(slash - text));
        if (g_hash_table_contains(directories, ancestor))
            return rules_set_error(
                error, "%s:%u:1: the object \"%s\" lies inside the directory object %s/",
                rule->location.file, rule->location.line, text, ancestor);
    }
    return true;
}

bool check_directory_nesting(const RuleSet *rules, GError **error)
{
    g_autoptr(GHashTable) directories = g_hash_table_new(g_str_hash, g_str_equal);
    Rule *const *end = rules->rules + rules->rule_count;
    for (Rule *const *rule = rules->rules; rule < end; rule++)
        for (size_t i = 0; i < (*rule)->object_count; i++)
            if (pattern_is_directory((*rule)->objects[i]))
                g_hash_table_add(directories, (char *)pattern_get_text((*rule)->objects[i]));
    for (Rule *const *rule = rules->rules; rules->has_directory_objects && rule < end; rule++) {
        for (size_t i = 0; i < (*rule)->object_count; i++)
            if (!check_pattern(*rule, (*rule)->objects[i], directories, error))
                return false;
    }
    return true;
}
