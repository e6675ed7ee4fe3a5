/* Converts Drakefile steps to rules. */
#include "rules/syntax/drake_private.h"

#include "rules/model/analysis.h"

#include <sys/stat.h>

typedef struct {
    ParseContext *context;
    GHashTable *tagged;         /* tag to a GPtrArray of DrakeStep */
    GHashTable *all_references; /* names that any step references */
} DrakeWorkflow;

static const DrakeFileEntry *get_file(GArray *files, unsigned index)
{
    return &g_array_index(files, DrakeFileEntry, index);
}

static void index_step(const DrakeWorkflow *workflow, DrakeStep *step)
{
    drake_collect_references(step);
    GHashTableIter cursor;
    g_hash_table_iter_init(&cursor, step->references);
    for (void *name; g_hash_table_iter_next(&cursor, &name, nullptr);)
        g_hash_table_add(workflow->all_references, name);
    for (unsigned i = 0; i < step->outputs->len; i++) {
        const DrakeFileEntry *output = get_file(step->outputs, i);
        if (!output->is_tag)
            continue;
        if (!g_hash_table_contains(workflow->tagged, output->text))
            g_hash_table_insert(workflow->tagged, output->text, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(workflow->tagged, output->text), step);
    }
}

static void add_output(RuleBuilder *builder, const DrakeFileEntry *output)
{
    const unsigned index = builder->objects->len;
    if (output->is_optional)
        parse_add_error(builder->context, output->span, "\"?\" is for inputs only");
    builder_add_object(builder, output->text, output->span);
    const Pattern *object =
        builder->objects->len > index ? builder->objects->pdata[index] : nullptr;
    if (object && pattern_is_literal(object) && !pattern_is_directory(object) &&
        S_ISDIR(parse_get_file_mode(builder->context, pattern_get_prefix(object))))
        parse_add_error(builder->context, output->span,
                        "%s is a directory; as an output, it needs a trailing slash", output->text);
}

static void add_outputs(RuleBuilder *builder, const DrakeStep *step)
{
    g_autoptr(GStrvBuilder) tags = g_strv_builder_new();
    for (unsigned i = 0; i < step->outputs->len; i++) {
        const DrakeFileEntry *output = get_file(step->outputs, i);
        if (output->is_tag)
            g_strv_builder_add(tags, output->text);
        else
            add_output(builder, output);
    }
    g_strfreev(builder->rule->tags);
    builder->rule->tags = g_strv_builder_end(tags);
}

static void add_tagged_outputs(RuleBuilder *builder, const DrakeStep *tagged,
                               const DrakeFileEntry *input)
{
    for (unsigned i = 0; i < tagged->outputs->len; i++) {
        const DrakeFileEntry *output = get_file(tagged->outputs, i);
        if (!parse_add_cost(builder->context, input->span, WORD_COST))
            return;
        Parent *parent =
            output->is_tag ? nullptr
                           : builder_add_parent(builder, output->text, input->span, NO_ENTRY_INDEX);
        if (parent) {
            parent->is_unlisted = true;
            parent->has_min = input->is_optional;
        }
    }
}

static void add_tag_input(const DrakeWorkflow *workflow, RuleBuilder *builder,
                          const DrakeStep *step, const DrakeFileEntry *input)
{
    GPtrArray *steps = g_hash_table_lookup(workflow->tagged, input->text);
    for (unsigned i = 0; steps && i < steps->len && !builder->context->is_aborted; i++)
        if (steps->pdata[i] != step)
            add_tagged_outputs(builder, steps->pdata[i], input);
    if (steps || input->is_optional)
        return;
    g_autofree char *hint = suggest_table_key(input->text, workflow->tagged);
    parse_add_error(builder->context, input->span, "\"%%%s\" is among no step's outputs%s",
                    input->text, hint);
}

static void add_inputs(const DrakeWorkflow *workflow, RuleBuilder *builder, const DrakeStep *step)
{
    for (unsigned i = 0; i < step->inputs->len; i++) {
        const DrakeFileEntry *input = get_file(step->inputs, i);
        Parent *parent = input->is_tag ? nullptr
                                       : builder_add_parent(builder, input->text, input->span,
                                                            builder->parents->len);
        if (parent)
            parent->has_min |= input->is_optional;
    }
    for (unsigned i = 0; i < step->inputs->len; i++)
        if (get_file(step->inputs, i)->is_tag)
            add_tag_input(workflow, builder, step, get_file(step->inputs, i));
}

/* A child process may read any variable, so each is hashed unless only other steps use it. */
static void set_environment(const DrakeWorkflow *workflow, Rule *rule, const DrakeStep *step)
{
    g_strfreev(rule->command.environment);
    rule->command.environment = string_table_to_environment(step->variables);
    for (char **cursor = rule->command.environment; *cursor; cursor++) {
        g_autofree char *name = g_strndup(*cursor, strcspn(*cursor, "="));
        parse_add_cost(workflow->context, step->span, WORD_COST / 2 + strlen(*cursor));
        if (g_hash_table_contains(step->references, name) ||
            !g_hash_table_contains(workflow->all_references, name))
            rule->command_hash =
                hash_add_text(rule->command_hash, *cursor, workflow->context->directory);
    }
    if (g_hash_table_contains(step->references, "BASE") && !g_getenv("BASE"))
        rule->command.environment = g_environ_setenv(rule->command.environment, "BASE",
                                                     workflow->context->directory, FALSE);
}

static void set_unsupported_command(RuleBuilder *builder, const DrakeStep *step)
{
    const SourceSpan span = step->unsupported_span;
    parse_add_warning(builder->context, span, "%s, so whatever needs this step fails",
                      step->unsupported_message);
    builder->rule->conflict_message =
        g_strdup_printf("%s:%u: %s", span.file, span.line, step->unsupported_message);
    builder->rule->command.text = g_strchomp(g_strdup(step->body->str));
    builder->rule->is_staged = true;
}

static void add_rule(const DrakeWorkflow *workflow, const DrakeStep *step)
{
    g_auto(RuleBuilder) builder = rule_builder_new(workflow->context, step->span, false);
    Rule *rule = builder.rule;
    g_free(rule->directory);
    rule->directory = g_strdup(step->directory);
    add_outputs(&builder, step);
    add_inputs(workflow, &builder, step);
    rule->options.only_when_missing = step->timecheck < 0;
    rule->once_per_session = builder.parents->len == 0 && step->timecheck >= 0;
    rule->empty_is_marker = true;
    rule->base = g_strdup(step->base);
    rule->method_name = g_strdup(step->method_name);
    set_environment(workflow, rule, step);
    if (step->unsupported_message) {
        set_unsupported_command(&builder, step);
        builder_finish(&builder);
        return;
    }
    if (builder.objects->len > 0 && step->body->len == 0)
        parse_add_error(builder.context, step->span,
                        "the step has no commands; indent them below it");
    if (builder_is_valid(&builder))
        builder_set_drake_body(&builder, step);
    for (unsigned i = 0; i < step->options->len; i++)
        builder_set_option(&builder, &g_array_index(step->options, ParsedOption, i));
    builder_finish(&builder);
}

static void set_conflict(Rule *rule, const char *path, RuleLocation first, RuleLocation second)
{
    if (!rule->conflict_message)
        rule->conflict_message = g_strdup_printf("two steps make %s: %s:%u and %s:%u", path,
                                                 first.file, first.line, second.file, second.line);
}

static void find_conflicts(GPtrArray *rules)
{
    g_autoptr(GHashTable) producers = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned id = 0; id < rules->len; id++) {
        Rule *rule = rules->pdata[id];
        for (size_t i = 0; i < rule->object_count; i++) {
            const char *path = pattern_get_prefix(rule->objects[i]);
            if (!pattern_is_literal(rule->objects[i]))
                continue;
            Rule *previous = g_hash_table_lookup(producers, path);
            g_hash_table_insert(producers, (char *)path, rule);
            if (previous) {
                set_conflict(previous, path, previous->location, rule->location);
                set_conflict(rule, path, previous->location, rule->location);
            }
        }
    }
}

void drake_add_rules(ParseContext *context, GPtrArray *steps)
{
    g_autoptr(GHashTable) tagged =
        g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) all_references = g_hash_table_new(g_str_hash, g_str_equal);
    const DrakeWorkflow workflow = {context, tagged, all_references};
    /* Extending the year range must not change any command hash. */
    g_hash_table_add(all_references, (char *)"startYear");
    g_hash_table_add(all_references, (char *)"endYear");
    for (unsigned i = 0; i < steps->len; i++)
        index_step(&workflow, steps->pdata[i]);
    for (unsigned i = 0; i < steps->len && !context->is_aborted; i++)
        add_rule(&workflow, steps->pdata[i]);
    find_conflicts(context->rules);
}
