#include "tests/rules/rule_fixture.h"

const RuleSet *load_request(RuleRequest request)
{
    static RuleSet *loaded_rules;
    g_autoptr(GError) error = nullptr;
    ruleset_unref(loaded_rules);
    loaded_rules = rules_load(&request, &error);
    ck_assert_msg(loaded_rules, "%.2000s", error ? error->message : "");
    return loaded_rules;
}

const RuleSet *load_rules(const char *dependency_file)
{
    write_rules(dependency_file);
    return load_request((RuleRequest){.file = "dependencies.dat"});
}

const RuleSet *load_drakefile(const char *drakefile)
{
    write_drakefile(drakefile);
    return load_request((RuleRequest){.file = "Drakefile"});
}

const Rule *load_rule(const char *dependency_file)
{
    const RuleSet *rules = load_rules(dependency_file);
    return rules->rules[rules->rule_count - 1];
}

const char *get_load_errors(const char *file)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(RuleSet) rules = rules_load(&(RuleRequest){.file = file}, &error);
    ck_assert_msg(!rules, "%s was accepted", file);
    return format_string("%s", error->message);
}

const char *join_strings(const char *separator, char **strings)
{
    g_autofree char *joined = g_strjoinv(separator, strings);
    return format_string("%s", joined);
}

const char *format_warnings(const RuleSet *rules)
{
    return join_strings("\n", rules->warnings);
}

bool collect_date(const Date *date, void *data)
{
    g_array_append_vals(data, date, 1);
    return true;
}

GArray *date_array_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Date));
}

Date match_date(const Pattern *pattern, const char *path)
{
    Binding binding;
    ck_assert_msg(pattern_match(pattern, path, &binding), "%s does not match %s", path,
                  pattern_get_text(pattern));
    return binding.date;
}

static const char *format_member(const Parent *parent, Binding binding, GArray *dates,
                                 unsigned index)
{
    char path[PATH_MAX];
    binding.date = g_array_index(dates, Date, index);
    const size_t length = parent->gathers
                              ? pattern_format_date(parent->pattern, &binding.date, path)
                              : pattern_format(parent->pattern, &binding, path);
    return length > 0 ? format_string("%s", path) : "unrepresentable";
}

static const char *format_members(const Rule *rule, const Parent *parent, Binding binding)
{
    if (parent->has_unbounded_year)
        return format_string("every %s", pattern_get_text(parent->pattern));
    g_autoptr(GArray) dates = date_array_new();
    parent_foreach_date(rule, parent, &binding.date, collect_date, dates);
    if (dates->len == 0)
        return "none";
    const char *first = format_member(parent, binding, dates, 0);
    const char *last = format_member(parent, binding, dates, dates->len - 1);
    if (dates->len <= 2)
        return dates->len == 1 ? first : format_string("%s %s", first, last);
    return format_string("%s ... %s (%u)", first, last, dates->len);
}

const char *format_parents(const RuleSet *rules, const char *path)
{
    Binding binding;
    const Rule *rule = ruleset_find(rules, path, 0, &binding, nullptr);
    const char *result = rule ? "" : "no rule";
    for (size_t i = 0; rule && i < rule->parent_count && !rule->parents[i].is_script; i++)
        result = format_string("%s%s%s", result, i > 0 ? " + " : "",
                               format_members(rule, &rule->parents[i], binding));
    return result;
}

static const char *format_part(const Rule *rule, const CommandPart *part)
{
    static const char *const names[] = {
        [PART_OBJECTS] = "objects", [PART_PARENTS] = "parents", [PART_PARENT] = "parent"};
    switch (part->kind) {
    case PART_TEXT:
        return part->text;
    case PART_PARENT_LIST:
        return "<list>";
    case PART_FIELD:
        return format_string("<%s>", DATE_FIELDS[part->index].name);
    case PART_SHORT_YEAR:
        return "<YeaR>";
    case PART_CAPTURE:
        return format_string("<%s>", rule->capture_names[part->index]);
    case PART_DATE_FORMAT:
        return format_string("<%s>", part->text);
    case PART_VARIABLE:
        return format_string("<$%s>", part->text);
    default:
        return format_string(part->index == PART_ALL ? "<%s>" : "<%s %d>", names[part->kind],
                             part->index);
    }
}

const char *format_command(const Rule *rule)
{
    const char *result = "";
    for (size_t i = 0; i < rule->command.part_count; i++)
        result = format_string("%s%s", result, format_part(rule, &rule->command.parts[i]));
    return result;
}

const char *format_scripts(const Rule *rule)
{
    const char *result = "";
    for (size_t i = 0; i < rule->parent_count; i++)
        if (rule->parents[i].is_script)
            result = format_string("%s%s%s", result, *result ? " " : "",
                                   pattern_get_text(rule->parents[i].pattern));
    return result;
}
