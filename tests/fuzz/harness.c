#include "tests/fuzz/harness.h"

#include "rules/model/problem_tree.h"
#include "rules/syntax/load.h"

#include <string.h>
#include <sys/stat.h>

static constexpr int MAX_CHECKED_RULES = 6;
static constexpr int MAX_CHECKED_DATES = 3;
static constexpr int MAX_PARENT_DATES = 5000;

static const char DEFAULT_RULES[] =
    "Define;data;in;\nDefine;kind;a,b;\n"
    "out/%kind%YEAR-MONTH-MDAY.png;$data$/{site}/YEAR{DOY}.dat;cat DEPEND > OBJECT;\n";

static struct {
    const char *name, *bytes;
    size_t size;
} input;

static GString *mock_read_file(const char *path, GError **error)
{
    const char *name = strrchr(path, '/') + 1;
    if (strcmp(name, input.name) == 0)
        return g_string_new_len(input.bytes, (gssize)input.size);
    if (strcmp(name, "dependencies.dat") == 0)
        return g_string_new(DEFAULT_RULES);
    if (strcmp(name, "part.d") == 0)
        return g_string_new(
            "PART=1\ncopy()\n  cp $INPUT $OUTPUT\npart, %part <- a [method:copy]\n");
    g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_NOENT, "no such file");
    return nullptr;
}

/* Every command prints its own text. */
static GString *mock_run_command(const char *command, const char *, char **, GError **)
{
    return g_string_new(command);
}

static char *mock_read_link(const char *)
{
    return nullptr;
}

static mode_t mock_get_mode(const char *path)
{
    return g_str_has_suffix(path, ".sh")   ? S_IFREG | 0644
           : g_str_has_suffix(path, "dir") ? S_IFDIR
                                           : 0;
}

typedef struct {
    const RuleSet *rules;
    const Rule *rule;
    const Parent *parent;
    Binding binding;
    int remaining_dates;
} FuzzContext;

static bool find_object(const Date *date, void *data)
{
    const Date **expected = data;
    if (memcmp(date, *expected, sizeof *date) == 0)
        *expected = nullptr;
    return *expected != nullptr;
}

static bool check_member(const Date *date, void *data)
{
    const FuzzContext *context = data;
    const Parent *parent = context->parent;
    Binding binding = context->binding;
    char path[PATH_MAX];
    binding.date = *date;
    if (!pattern_get_capture_mask(parent->pattern) &&
        pattern_format(parent->pattern, &binding, path) &&
        (!pattern_match(parent->pattern, path, &binding) ||
         memcmp(&binding.date, date, sizeof *date) != 0))
        g_error("the parent %s does not match its own pattern", path);
    if (parent->shares_year && !pattern_is_ranged(parent->pattern) &&
        date_set_get_member_length(rule_get_date_set(context->rule)) >= MINUTES_PER_DAY) {
        const Date *expected = &context->binding.date;
        parent_foreach_child_date(context->rule, parent, &(Binding){.date = *date}, find_object,
                                  &expected);
        if (expected)
            g_error("a member of %s does not map back to its child",
                    pattern_get_text(parent->pattern));
    }
    return false;
}

static bool check_object(const Date *date, void *data)
{
    FuzzContext *context = data;
    const Rule *rule = context->rule;
    char path[PATH_MAX];
    Binding found;
    context->binding.date = *date;
    if (rule->object_count > 0 && pattern_format(rule->objects[0], &context->binding, path) &&
        ruleset_find(context->rules, path, rule->id, &found, nullptr) != rule &&
        rule_match(rule, path, &found) >= 0)
        g_error("the index does not find %s", path);
    for (size_t i = 0; i < MIN(rule->parent_count, MAX_CHECKED_RULES); i++) {
        context->parent = &rule->parents[i];
        if (!context->parent->has_unbounded_year &&
            parent_estimate_date_count(rule, context->parent) < MAX_PARENT_DATES)
            parent_foreach_date(rule, context->parent, date, check_member, context);
    }
    return --context->remaining_dates > 0;
}

static void check_rules(const RuleSet *rules)
{
    for (size_t id = 0; id < MIN(rules->rule_count, MAX_CHECKED_RULES); id++) {
        FuzzContext context = {
            .rules = rules, .rule = rules->rules[id], .remaining_dates = MAX_CHECKED_DATES};
        for (size_t i = 0; i < MAX_CAPTURES; i++)
            context.binding.capture[i] = (Slice){"12", 2};
        const DateSet *date_set = rule_get_date_set(context.rule);
        if (date_set_is_contiguous(date_set) ||
            date_set_get_member_length(date_set) >= MINUTES_PER_DAY)
            rule_foreach_date(context.rule, years_to_period(2024, 2024), check_object, &context);
    }
    const ProblemTree tree = {rules, 2023, 2024, rules->directory};
    ruleset_find_problem(rules, "out/a2024-02-29.png");
    for (size_t i = 0; i < rules->problem_count; i++)
        if (i > MAX_CHECKED_RULES ||
            pattern_get_field_mask(rules->problems[i].pattern) >= FIELD_BIT(FIELD_HOUR))
            return;
    problem_tree_list(&tree, "undated", nullptr, nullptr);
    g_free(problem_tree_read(&tree, "2024/02/out/a2024-02-29.png"));
}

bool fuzz_rule_file(const char *name, const char *bytes, size_t size)
{
    static const SystemInterface mock_system = {mock_read_file, mock_run_command, mock_get_mode,
                                                mock_read_link};
    input.name = name;
    input.bytes = bytes;
    input.size = size;
    const RuleRequest request = {.file = is_drakefile_name(name) ? "Drakefile" : "dependencies.dat",
                                 .system = &mock_system};
    g_autoptr(GError) error = nullptr;
    g_autoptr(RuleSet) rules = rules_load(&request, &error);
    if (rules)
        check_rules(rules);
    else if (!error || !*error->message)
        g_error("a file was rejected without an error message");
    return rules != nullptr;
}
