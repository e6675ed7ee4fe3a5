#include "rules/syntax/load.h"

#include "rules/model/limits.h"
#include "rules/syntax/private.h"

#include <errno.h>
#include <stdlib.h>

static GHashTable *parse_overrides(const RuleRequest *request)
{
    GHashTable *values = string_table_new();
    for (char *const *entry = request->overrides; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals && equals > *entry)
            g_hash_table_insert(values, g_strndup(*entry, (size_t)(equals - *entry)),
                                g_strdup(equals + 1));
    }
    return values;
}

static int get_year(const MacroTable *macros, const char *name, int override, SourceSpan file_span)
{
    const char *value = g_hash_table_lookup(macros->values, name);
    unsigned year = 0;
    if (value &&
        (!number_parse(value, LAST_YEAR, &year) || strlen(value) != 4 || year < FIRST_YEAR))
        parse_add_error(macros->context, file_span, "\"%s\" must be a year of four digits, not %s",
                        name, *value ? value : "empty");
    return override ? override : (int)year;
}

static void set_year_range(const MacroTable *macros, RuleSet *rules, SourceSpan file_span)
{
    const RuleRequest *request = macros->context->request;
    rules->first_year = get_year(macros, "startYear", request->first_year, file_span);
    rules->last_year = get_year(macros, "endYear", request->last_year, file_span);
    if (rules->last_year && rules->first_year > rules->last_year)
        parse_add_error(macros->context, file_span,
                        "\"startYear\" is %d, which is after endYear, %d", rules->first_year,
                        rules->last_year);
}

static char **steal_strings(GPtrArray *strings)
{
    g_ptr_array_add(strings, nullptr);
    return (char **)g_ptr_array_steal(strings, nullptr);
}

static void parse_files(ParseContext *context, RuleSet *rules, SourceSpan file_span,
                        bool is_drakefile)
{
    context->overrides = parse_overrides(context->request);
    g_autoptr(GHashTable) values = parse_overrides(context->request);
    if (is_drakefile)
        values = parse_drakefile(context, values, file_span);
    const MacroTable macros = {context, values};
    if (!is_drakefile)
        parse_dependency_file(&macros, file_span);
    if (context->rules->len == 0 && context->error_count == 0)
        parse_add_error(context, file_span, "the file holds no rules");
    set_year_range(&macros, rules, file_span);
    rules->has_problems_file = parse_pattern_list(&macros, "problem_files.dat", true);
    parse_pattern_list(&macros, "compress.dat", false);
}

static RuleSet *load(const RuleRequest *request, bool skips_invalid, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(request->file);
    g_autofree char *name = g_path_get_basename(request->file);
    char *directory = realpath(parent, nullptr);
    if (!directory) {
        rules_set_error(error, "cannot read %s: %s", request->file, g_strerror(errno));
        return nullptr;
    }
    g_auto(ParseContext) context = parse_context_new(request, directory);
    g_autoptr(GError) load_error = nullptr;
    SourceSpan file_span;
    if (!parse_load_file(&context, name, &file_span, &load_error)) {
        rules_set_error(error, "%s", load_error->message);
        return nullptr;
    }
    g_autoptr(RuleSet) rules = ruleset_new();
    parse_files(&context, rules, file_span, is_drakefile_name(name));
    rules->directory = g_strdup(context.directory);
    rules->rules = (Rule **)g_ptr_array_steal(context.rules, &rules->rule_count);
    rules->problems = g_array_steal(context.problems, &rules->problem_count);
    rules->compressed = (Pattern **)g_ptr_array_steal(context.compressed, &rules->compressed_count);
    rules->files = steal_strings(context.files);
    rules->variables = string_table_to_environment(context.overridable);
    if (context.errors->len > 0) {
        g_auto(GStrv) errors = steal_strings(context.errors);
        g_autofree char *message = g_strjoinv("\n", errors);
        rules_set_error(error, "%s", message);
        return skips_invalid && !context.is_aborted &&
                       ruleset_finish(rules, context.system->read_link, nullptr)
                   ? g_steal_pointer(&rules)
                   : nullptr;
    }
    if (!ruleset_finish(rules, context.system->read_link, error))
        return nullptr;
    lint_rules(&context, rules);
    rules->warnings = steal_strings(context.warnings);
    return g_steal_pointer(&rules);
}

RuleSet *rules_load(const RuleRequest *request, GError **error)
{
    return load(request, false, error);
}

RuleSet *rules_load_valid(const RuleRequest *request, GError **error)
{
    return load(request, true, error);
}
