/* Builds and validates a rule for either syntax. */
#include "rules/syntax/private.h"

#include "rules/model/analysis.h"

static constexpr int MAX_RULES = 20000;
static constexpr int MAX_PARENT_DATES = 10000000;

RuleBuilder rule_builder_new(ParseContext *context, SourceSpan span, bool bare_variables)
{
    Rule *rule = g_new0(Rule, 1);
    rule->location = (RuleLocation){span.file, span.line};
    rule->options = options_get_defaults();
    rule->directory = g_strdup("");
    rule->tags = g_new0(char *, 1);
    rule->command.environment = g_new0(char *, 1);
    return (RuleBuilder){
        .context = context,
        .span = span,
        .rule = rule,
        .pattern_context = {context->directory, capture_table_new(),
                            .bare_variables = bare_variables},
        .objects = g_ptr_array_new(),
        .parents = g_array_new(FALSE, FALSE, sizeof(Parent)),
        .parts = g_array_new(FALSE, FALSE, sizeof(CommandPart)),
        .text = g_string_new(nullptr),
        .entries = pattern_table_new(),
        .initial_error_count = context->error_count,
    };
}

static void move_into_rule(RuleBuilder *builder)
{
    Rule *rule = builder->rule;
    rule->objects = (Pattern **)g_ptr_array_steal(builder->objects, &rule->object_count);
    rule->parents = g_array_steal(builder->parents, &rule->parent_count);
    rule->command.parts = g_array_steal(builder->parts, &rule->command.part_count);
    for (unsigned i = 0; i < builder->pattern_context.captures->count; i++)
        rule->capture_names[i] = g_strdup(builder->pattern_context.captures->name[i]);
}

void rule_builder_clear(RuleBuilder *builder)
{
    if (builder->rule)
        move_into_rule(builder);
    rule_free(builder->rule);
    capture_table_unref(builder->pattern_context.captures);
    g_ptr_array_unref(builder->objects);
    g_array_unref(builder->parents);
    g_array_unref(builder->parts);
    g_string_free(builder->text, TRUE);
    g_hash_table_unref(builder->entries);
    g_free(builder->auxiliary);
}

bool builder_is_valid(const RuleBuilder *builder)
{
    return builder->context->error_count == builder->initial_error_count &&
           !builder->context->is_aborted;
}

unsigned builder_get_fields(const RuleBuilder *builder)
{
    return builder->objects->len > 0 ? pattern_get_date_set(builder->objects->pdata[0])->fields : 0;
}

unsigned builder_get_captures(const RuleBuilder *builder)
{
    return builder->objects->len > 0 ? pattern_get_capture_mask(builder->objects->pdata[0]) : 0;
}

static bool has_conditions(const DateSet *date_set)
{
    return date_set->filter_count > 0 || (date_set->step && !date_set->is_iso_week);
}

static bool check_object(RuleBuilder *builder, const Pattern *object, const char *text,
                         SourceSpan span)
{
    ParseContext *context = builder->context;
    if (pattern_has_star(object))
        return parse_add_error(context, span,
                               "\"*\" cannot be in an object; name that part, as {name}");
    if (pattern_is_url(object))
        return parse_add_error(context, span, "\"%s\" is a URL, which only a parent can be", text);
    if (g_hash_table_contains(builder->entries, object))
        return parse_add_error(context, span, "\"%s\" is among the objects twice", text);
    if (builder->objects->len > 0 &&
        (pattern_get_date_set(object)->fields != builder_get_fields(builder) ||
         pattern_get_date_set(object)->is_iso_week !=
             pattern_get_date_set(builder->objects->pdata[0])->is_iso_week ||
         pattern_get_capture_mask(object) != builder_get_captures(builder)))
        return parse_add_error(context, span,
                               "\"%s\" must have the same time variables and captures as %s, since "
                               "one command makes both",
                               text, pattern_get_text(builder->objects->pdata[0]));
    if (!has_conditions(pattern_get_date_set(object)))
        return true;
    if (!builder->auxiliary)
        builder->auxiliary = g_strdup(entry_find_auxiliary(text));
    return strcmp(builder->auxiliary, entry_find_auxiliary(text)) == 0 ||
           parse_add_error(context, span, "\"%s\" differs from %s, which holds for all the objects",
                           entry_find_auxiliary(text), builder->auxiliary);
}

static void add_to_header_hash(RuleBuilder *builder, const char *text)
{
    builder->rule->header_hash = hash_add_text(builder->rule->header_hash + 1, text, "");
}

void builder_add_object(RuleBuilder *builder, const char *text, SourceSpan span)
{
    add_to_header_hash(builder, text);
    if (!parse_add_cost(builder->context, span, PATTERN_COST + strlen(text) * INDEXED_BYTE_COST))
        return;
    g_autoptr(GError) error = nullptr;
    g_autoptr(Pattern) object = pattern_entry_parse(text, &builder->pattern_context, &error);
    if (object ? !check_object(builder, object, text, span)
               : !parse_add_error(builder->context, span, "%s", error->message))
        return;
    spell_check_entry(builder->context, span, text, builder->pattern_context.bare_variables);
    builder->has_date_format |= pattern_has_date_format(object);
    builder->rule->has_directory_object |= pattern_is_directory(object);
    g_hash_table_insert(builder->entries, object, GINT_TO_POINTER(-1 - (int)builder->objects->len));
    g_ptr_array_add(builder->objects, g_steal_pointer(&object));
}

static void check_parent(RuleBuilder *builder, const Parent *parent, const char *text,
                         SourceSpan span)
{
    const DateSet *date_set = pattern_get_date_set(parent->pattern);
    const bool is_shifted = !window_is_identity(&parent->window);
    if (is_shifted && !(date_set->fields | date_set->filtered_fields))
        parse_add_error(builder->context, span, "\"%s\" has no time variable to shift", text);
    else if (is_shifted && !builder_get_fields(builder) && builder_is_valid(builder))
        parse_add_error(builder->context, span,
                        "\"%s\" starts from the object's date, but it has none",
                        entry_find_auxiliary(text));
    if (parent->latest && !pattern_has_star(parent->pattern) && !pattern_is_ranged(parent->pattern))
        parse_add_error(builder->context, span,
                        "\"LATEST\" chooses among what a * matches, and there is no *");
    spell_check_entry(builder->context, span, text, builder->pattern_context.bare_variables);

    const unsigned time_fields =
        date_set->fields & (FIELD_BIT(FIELD_HOUR) | FIELD_BIT(FIELD_MINUTE));
    const bool has_many_dates = window_get_size(&parent->window) > 1 || parent->window.has_since;
    const unsigned iterated_fields = time_fields & ~date_set->filtered_fields &
                                     (has_many_dates ? ~0U : ~builder_get_fields(builder));
    if (iterated_fields && !date_set->step)
        parse_add_warning(builder->context, span,
                          "\"%s\" has no STEP, so a file is expected every %s; say how often they "
                          "come, as in [* STEP=%s *]",
                          text, iterated_fields & FIELD_BIT(FIELD_MINUTE) ? "minute" : "hour",
                          iterated_fields & FIELD_BIT(FIELD_MINUTE) ? "30MINUTE" : "6HOUR");
}

Parent *builder_add_parent(RuleBuilder *builder, const char *text, SourceSpan span,
                           unsigned entry_index)
{
    if (!parse_add_cost(builder->context, span, PATTERN_COST + sizeof(Parent) + strlen(text) * 4))
        return nullptr;
    g_autoptr(GError) error = nullptr;
    Parent parent = {.entry_index = entry_index};
    if (!pattern_entry_parse_parent(text, &builder->pattern_context, &parent, &error)) {
        parse_add_error(builder->context, span, "%s", error->message);
        return nullptr;
    }
    check_parent(builder, &parent, text, span);
    add_to_header_hash(builder, text);
    builder->has_date_format |= pattern_has_date_format(parent.pattern);
    /* A path in the command resolves to an object first, then to an unshifted parent. */
    const int previous = GPOINTER_TO_INT(g_hash_table_lookup(builder->entries, parent.pattern));
    if (previous == 0 ||
        (previous > 0 && window_is_identity(&parent.window) &&
         !window_is_identity(&g_array_index(builder->parents, Parent, previous - 1).window)))
        g_hash_table_insert(builder->entries, parent.pattern,
                            GINT_TO_POINTER(builder->parents->len + 1));
    g_array_append_val(builder->parents, parent);
    return &g_array_index(builder->parents, Parent, builder->parents->len - 1);
}

static void clear_option(void *data)
{
    ParsedOption *option = data;
    g_free(option->name);
    g_free(option->value);
}

GArray *parsed_options_new(void)
{
    GArray *options = g_array_new(FALSE, FALSE, sizeof(ParsedOption));
    g_array_set_clear_func(options, clear_option);
    return options;
}

void builder_set_option(RuleBuilder *builder, const ParsedOption *option)
{
    add_to_header_hash(builder, option->name);
    add_to_header_hash(builder, option->value);
    g_autoptr(GError) error = nullptr;
    if (parse_add_cost(builder->context, option->span, WORD_COST + strlen(option->value)) &&
        !options_set(&builder->rule->options, option->name, option->value,
                     builder->context->directory, &error))
        parse_add_error(builder->context, option->span, "%s", error->message);
}

static void flush_text(RuleBuilder *builder)
{
    if (builder->text->len == 0)
        return;
    const CommandPart part = {PART_TEXT, 0, g_strdup(builder->text->str)};
    g_array_append_val(builder->parts, part);
    g_string_truncate(builder->text, 0);
}

void builder_add_part(RuleBuilder *builder, CommandPartKind kind, int index, const char *text,
                      size_t length)
{
    if (!parse_add_cost(builder->context, builder->span, WORD_COST))
        return;
    flush_text(builder);
    const CommandPart part = {kind, index, g_strndup(text, length)};
    g_array_append_val(builder->parts, part);
}

bool builder_add_time_variable(RuleBuilder *builder, TimeVariable variable, const char *text)
{
    if (!(builder_get_fields(builder) & FIELD_BIT(variable.field)))
        return false;
    builder_add_part(builder, variable.short_year ? PART_SHORT_YEAR : PART_FIELD,
                     (int)variable.field, text, variable.length);
    return true;
}

void builder_add_date_format(RuleBuilder *builder, const char *format, size_t length,
                             SourceSpan span)
{
    if (builder->objects->len > 0 &&
        date_format_is_determined(format, length, pattern_get_date_set(builder->objects->pdata[0])))
        builder_add_part(builder, PART_DATE_FORMAT, 0, format, length);
    else
        parse_add_error(builder->context, span,
                        "\"%.*s\" has no one value, since the object's name does not fix it; for "
                        "the plain text, put \\ before it",
                        (int)length, format);
}

static void apply_calendar(RuleBuilder *builder, const Rule *rule)
{
    bool uses_weeks = false;
    for (size_t i = 0; i < rule->object_count + rule->parent_count; i++) {
        const Parent *parent =
            i < rule->object_count ? nullptr : &rule->parents[i - rule->object_count];
        Pattern *pattern = parent ? parent->pattern : rule->objects[i];
        DateSet *date_set = pattern_get_mutable_date_set(pattern);
        date_set->calendar = rule->options.calendar;
        uses_weeks |= pattern_has_week(pattern) || date_set->is_weekly ||
                      (parent && parent->window.is_since_week);
    }
    for (size_t i = 0; i < rule->command.part_count; i++)
        uses_weeks |=
            rule->command.parts[i].kind == PART_DATE_FORMAT &&
            g_regex_match_simple("%[-^,]?[GVuaA]", rule->command.parts[i].text, G_REGEX_RAW, 0);
    if (uses_weeks && rule->options.calendar != CALENDAR_GREGORIAN)
        parse_add_error(builder->context, builder->span,
                        "the calendar %s has no weekdays or week numbers",
                        calendar_get_name(rule->options.calendar));
}

static void propagate_conditions(RuleBuilder *builder, const Rule *rule)
{
    const DateSet *source = nullptr;
    for (size_t i = 0; i < rule->object_count && !source; i++)
        if (has_conditions(pattern_get_date_set(rule->objects[i])))
            source = pattern_get_date_set(rule->objects[i]);
    for (size_t i = 0; i < rule->object_count && source; i++) {
        DateSet *date_set = pattern_get_mutable_date_set(rule->objects[i]);
        const size_t size = source->filter_count * sizeof(DateFilter);
        if (!has_conditions(date_set) && parse_add_cost(builder->context, builder->span, size)) {
            *date_set = *source;
            date_set->filters = g_memdup2(source->filters, size);
        }
    }
}

static void check_rule(RuleBuilder *builder, const Rule *rule)
{
    ParseContext *context = builder->context;
    g_autoptr(GError) error = nullptr;
    if (!options_validate(&rule->options, &error))
        parse_add_error(context, builder->span, "%s", error->message);
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        if (rule->parameter_mask & 1U << i && !builder->pattern_context.captures->regex[i])
            parse_add_error(context, builder->span,
                            "\"{%s}\" is in no parent, so nothing gives its values; to read it "
                            "from the path, say what it may be, as in {%s:[0-9]+}",
                            rule->capture_names[i], rule->capture_names[i]);
    for (size_t i = 0; i < rule->parent_count; i++)
        if (!rule->parents[i].has_unbounded_year &&
            parent_estimate_date_count(rule, &rule->parents[i]) > MAX_PARENT_DATES)
            parse_add_error(context, builder->span,
                            "\"%s\" gives one object more than the limit of %d dates",
                            pattern_get_text(rule->parents[i].pattern), MAX_PARENT_DATES);
    if (context->rules->len == MAX_RULES) {
        parse_add_error(context, builder->span,
                        "with loops expanded there are more than the limit of %d rules; a "
                        "{capture} can replace a long loop",
                        MAX_RULES);
        context->is_aborted = true;
    }
}

void builder_finish(RuleBuilder *builder)
{
    if (!builder_is_valid(builder))
        return;
    flush_text(builder);
    move_into_rule(builder);
    g_autoptr(Rule) rule = g_steal_pointer(&builder->rule);
    propagate_conditions(builder, rule);
    apply_calendar(builder, rule);
    rule_analyze(rule);
    check_rule(builder, rule);
    if (builder_is_valid(builder))
        g_ptr_array_add(builder->context->rules, g_steal_pointer(&rule));
}
