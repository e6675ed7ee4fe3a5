/* Warns about valid but suspicious constructs that only the complete rule set reveals. */
#include "rules/syntax/private.h"

G_GNUC_PRINTF(3, 4)
static void add_warning(ParseContext *context, RuleLocation location, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (context->warnings->len < MAX_MESSAGES)
        g_ptr_array_add(context->warnings, g_strdup_printf("%s:%u:1: warning: %s", location.file,
                                                           location.line, text));
}

static GHashTable *collect_output_directories(const RuleSet *rules)
{
    GHashTable *directories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (size_t i = 0; i < rules->rule_count; i++) {
        for (size_t j = 0; j < rules->rules[i]->object_count; j++) {
            const char *prefix = pattern_get_prefix(rules->rules[i]->objects[j]);
            for (const char *slash = prefix; (slash = strchr(slash, '/')); slash++)
                g_hash_table_add(directories, g_strndup(prefix, (size_t)(slash - prefix)));
        }
    }
    return directories;
}

static void check_directory_parents(ParseContext *context, const Rule *rule,
                                    GHashTable *directories)
{
    for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
         parent++) {
        const char *name = pattern_get_prefix(parent->pattern);
        if (pattern_is_literal(parent->pattern) && g_hash_table_contains(directories, name))
            add_warning(context, rule->location,
                        "the parent \"%s\" is only the real files there; for what rules make in "
                        "it, write %s/*",
                        name, name);
    }
}

static bool is_local_source(const Parent *parent)
{
    for (const Producer *producer = parent->producers;
         producer < parent->producers + parent->producer_count; producer++)
        if (g_str_equal(pattern_get_text(producer->rule->objects[producer->object_index]),
                        pattern_get_text(parent->pattern)))
            return false;
    return !parent->is_script && !pattern_is_url(parent->pattern);
}

static void check_after_option(ParseContext *context, const Rule *rule)
{
    const RuleOptions *options = &rule->options;
    bool has_source = false;
    for (size_t i = 0; options->after != AFTER_NONE && i < rule->parent_count; i++)
        has_source |= is_local_source(&rule->parents[i]);
    if (options->after != AFTER_NONE && !has_source)
        add_warning(context, rule->location,
                    "after has no effect, since no parent is a local source");
    if (options->after == AFTER_MOVE &&
        (strstr(options->after_argument, "YEAR") || strchr(options->after_argument, '{')))
        add_warning(context, rule->location,
                    "\"%s\" is plain text: after does not fill in variables",
                    options->after_argument);
}

static bool command_uses_fields(const Command *command, unsigned fields)
{
    for (size_t i = 0; i < command->part_count; i++)
        if (command->parts[i].kind == PART_DATE_FORMAT)
            return true;
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (fields & FIELD_BIT(field) && strstr(command->text, DATE_FIELDS[field].name))
            return true;
    return false;
}

/* Without a month or day in a parent or in the command, all of a year's objects are the same. */
static void check_date_origin(ParseContext *context, const Rule *rule)
{
    static const struct {
        const char *name;
        unsigned fields;
    } units[] = {{"month", FIELD_BIT(FIELD_MONTH) | FIELD_BIT(FIELD_DOY)},
                 {"day", FIELD_BIT(FIELD_MDAY) | FIELD_BIT(FIELD_DOY)}};
    const DateSet *object_dates = rule_get_date_set(rule);
    const Parent *dated = nullptr;
    unsigned parent_fields = 0;
    for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
         parent++) {
        if (pattern_is_ranged(parent->pattern) || object_dates->step)
            return;
        parent_fields |= pattern_get_date_set(parent->pattern)->fields;
        dated = !dated && parent->shares_year && !parent->is_script ? parent : dated;
    }
    for (size_t i = 0; dated && i < G_N_ELEMENTS(units); i++) {
        if (!(object_dates->fields & units[i].fields) || parent_fields & units[i].fields ||
            command_uses_fields(&rule->command, units[i].fields))
            continue;
        add_warning(context, rule->location,
                    "the %s of \"%s\" comes from no parent, so every %s is made from the same "
                    "files; does %s lack a time variable?",
                    units[i].name, pattern_get_text(rule->objects[0]), units[i].name,
                    pattern_get_text(dated->pattern));
        return;
    }
}

/* Finds a word of three or more consecutive month initials, such as DJF. Sets `first` from 0. */
static char *find_season(const char *name, int *first)
{
    static const char initials[] = "JFMAMJJASONDJFMAMJJASON";
    for (const char *cursor = name; *cursor;) {
        cursor += g_str_has_prefix(cursor, "YEAR") ? strlen("YEAR") : 0;
        size_t length = 0;
        while (g_ascii_isalpha(cursor[length]) && !g_str_has_prefix(cursor + length, "YEAR"))
            length++;
        g_autofree char *word = g_strndup(cursor, length);
        const char *found = length >= 3 && length < 12 ? strstr(initials, word) : nullptr;
        if (found) {
            *first = (int)(found - initials);
            return g_steal_pointer(&word);
        }
        cursor += length > 0 ? length : *cursor && !g_str_has_prefix(cursor, "YEAR");
    }
    return nullptr;
}

static void check_season(ParseContext *context, const Rule *rule)
{
    if (rule_get_date_set(rule)->fields != FIELD_BIT(FIELD_YEAR))
        return;
    int first = 0;
    g_autofree char *season = find_season(pattern_get_text(rule->objects[0]), &first);
    for (size_t i = 0; season && i < rule->parent_count; i++) {
        const Parent *parent = &rule->parents[i];
        const DateSet *dates = pattern_get_date_set(parent->pattern);
        const int last = first + (int)strlen(season);
        const bool is_filtered = dates->filtered_fields & ~FIELD_BIT(FIELD_YEAR);
        /* A filter alone takes December from the end of the same year. */
        if (!(dates->fields & FIELD_BIT(FIELD_MONTH)) || !window_is_identity(&parent->window) ||
            (is_filtered && last <= 12))
            continue;
        g_autofree char *items =
            last <= 12 ? g_strdup_printf("MONTH=%02d-%02d", first + 1, last)
                       : g_strdup_printf("MINUS%dMONTH, MONTH=%02d%s/01-%02d", 12 - first,
                                         first + 1, first < 11 ? "-12" : "", last - 12);
        add_warning(context, rule->location,
                    "\"%s\" is plain text, so the object takes its months from one calendar year; "
                    "for the season, write %s[* %s *]",
                    season, pattern_get_text(parent->pattern), items);
        return;
    }
}

static void check_single_day_range(ParseContext *context, const Rule *rule)
{
    const DateSet *dates = rule_get_date_set(rule);
    if (rule->object_count > 0 && pattern_has_end(rule->objects[0]) && !dates->step &&
        date_set_get_member_length(dates) == MINUTES_PER_DAY)
        add_warning(
            context, rule->location,
            "\"%s\" is one object a day; for a month or a year, start it with {%%Y%%m}01 or "
            "{%%Y}0101",
            pattern_get_text(rule->objects[0]));
}

void lint_rules(ParseContext *context, const RuleSet *rules)
{
    for (size_t i = 0; i < rules->problem_count && context->warnings->len < MAX_MESSAGES; i++)
        if (ruleset_is_problem_unused(rules, &rules->problems[i]))
            add_warning(context, rules->problems[i].location,
                        "\"%s\" fits no rule's object or parent",
                        pattern_get_text(rules->problems[i].pattern));
    g_autoptr(GHashTable) directories = collect_output_directories(rules);
    for (size_t i = 0; i < rules->rule_count; i++) {
        check_directory_parents(context, rules->rules[i], directories);
        check_after_option(context, rules->rules[i]);
        check_date_origin(context, rules->rules[i]);
        check_season(context, rules->rules[i]);
        check_single_day_range(context, rules->rules[i]);
    }
}
