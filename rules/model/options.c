#include "rules/model/options.h"

#include "rules/model/limits.h"
#include "rules/model/private.h"
#include "rules/pattern/error.h"
#include "rules/pattern/path.h"

#include <string.h>

static constexpr int64_t MINUTE = 60;
static constexpr int64_t HOUR = 60 * MINUTE;
static constexpr int64_t DAY = 24 * HOUR;
static constexpr int64_t MAX_DURATION = 36525 * DAY; /* a century: fits int64_t in nanoseconds */

bool boolean_parse(const char *text, bool *value)
{
    static const char *const true_words[] = {"yes", "true", "on", "1", nullptr};
    static const char *const false_words[] = {"no", "false", "off", "0", nullptr};
    g_autofree char *word = g_ascii_strdown(text, -1);
    *value = g_strv_contains(true_words, word);
    return *value || g_strv_contains(false_words, word);
}

static bool parse_boolean(const OptionSetting *setting)
{
    return boolean_parse(setting->value, setting->target);
}

static bool parse_count(const OptionSetting *setting)
{
    unsigned *count = setting->target;
    return number_parse(setting->value, INT_MAX, count) && *count > 0;
}

static bool parse_duration(const OptionSetting *setting)
{
    static const char units[] = "smhd";
    static const int64_t seconds[] = {1, MINUTE, HOUR, DAY};
    const size_t length = strlen(setting->value);
    const char *unit = length > 0 ? strchr(units, setting->value[length - 1]) : nullptr;
    g_autofree char *digits = unit ? g_strndup(setting->value, length - 1) : nullptr;
    unsigned count;
    if (!digits || !number_parse(digits, INT_MAX, &count))
        return false;
    *(int64_t *)setting->target = count * seconds[unit - units];
    return count > 0 && *(int64_t *)setting->target <= MAX_DURATION;
}

static bool parse_settle(const OptionSetting *setting)
{
    setting->options->has_settle = true;
    setting->options->settle = 0;
    return g_str_equal(setting->value, "0") || g_str_equal(setting->value, "0s") ||
           parse_duration(setting);
}

static bool parse_minutes(const OptionSetting *setting)
{
    unsigned minutes;
    if (!number_parse(setting->value, MAX_DURATION / MINUTE, &minutes))
        return parse_duration(setting);
    *(int64_t *)setting->target = minutes * MINUTE;
    return true;
}

static bool parse_size(const OptionSetting *setting)
{
    return size_parse(setting->value, setting->target);
}

static bool is_suffix(const char *text)
{
    return text[0] == '.' && text[1] && !strchr(text, '/');
}

static bool parse_claim(const OptionSetting *setting)
{
    g_free(setting->options->claim);
    setting->options->claim = g_strdup(setting->value);
    return strcmp(setting->value, "hide") == 0 || is_suffix(setting->value);
}

static bool parse_after(const OptionSetting *setting)
{
    RuleOptions *options = setting->options;
    const char *value = setting->value, *colon = strchr(value, ':');
    g_clear_pointer(&options->after_argument, g_free);
    options->after = strcmp(value, "delete") == 0 ? AFTER_DELETE : AFTER_NONE;
    g_autofree char *argument = g_strstrip(g_strdup(colon ? colon + 1 : ""));
    if (g_str_has_prefix(value, "move:") && *argument && !path_get_scheme_length(argument)) {
        options->after = AFTER_MOVE;
        options->after_argument = path_canonicalize(argument, setting->directory);
    } else if (g_str_has_prefix(value, "rename:") && is_suffix(argument)) {
        options->after = AFTER_RENAME;
        options->after_argument = g_steal_pointer(&argument);
    }
    return options->after != AFTER_NONE;
}

static bool parse_executor(const OptionSetting *setting)
{
    const bool is_slurm = g_ascii_strcasecmp(setting->value, "slurm") == 0;
    setting->options->executor = is_slurm ? EXECUTOR_SLURM : EXECUTOR_LOCAL;
    return is_slurm || g_ascii_strcasecmp(setting->value, "local") == 0;
}

static bool parse_calendar(const OptionSetting *setting)
{
    return calendar_parse(setting->value, &setting->options->calendar);
}

static bool parse_slurm(const OptionSetting *setting)
{
    g_clear_pointer(&setting->options->slurm, g_strfreev);
    return g_shell_parse_argv(setting->value, nullptr, &setting->options->slurm, nullptr);
}

static bool parse_software(const OptionSetting *setting)
{
    setting->options->tracks_software = g_ascii_strcasecmp(setting->value, "track") == 0;
    return setting->options->tracks_software || g_ascii_strcasecmp(setting->value, "ignore") == 0;
}

static bool parse_env(const OptionSetting *setting)
{
    g_auto(GStrv) words = g_strsplit_set(setting->value, ", \t", -1);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (char **word = words; *word; word++) {
        if (g_ascii_isdigit(**word) ||
            (*word)[strspn(*word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")])
            return false;
        if (**word)
            g_strv_builder_add(names, *word);
    }
    g_strfreev(setting->options->env);
    setting->options->env = g_strv_builder_end(names);
    return true;
}

#define BOOLEAN(member) parse_boolean, "yes or no", offsetof(RuleOptions, member)
#define COUNT(member) parse_count, "a whole number above 0", offsetof(RuleOptions, member)
#define DURATION(member)                                                                           \
    parse_duration, "a duration such as 90s, 10m, 2h or 7d", offsetof(RuleOptions, member)

static const struct {
    const char *name;
    OptionValueParser *parse;
    const char *expected;
    size_t offset;
} OPTIONS[] = {
    {"timeout", DURATION(timeout)},
    {"jobs", COUNT(jobs)},
    {"max-age", DURATION(max_age)},
    {"keep", BOOLEAN(keep)},
    {"in-place", BOOLEAN(in_place)},
    {"lenient", BOOLEAN(lenient)},
    {"growing", BOOLEAN(growing)},
    {"settle", parse_settle, "0, or a duration such as 90s, 10m, 2h or 7d",
     offsetof(RuleOptions, settle)},
    {"retain", parse_size, "a size such as 500M or 4G", offsetof(RuleOptions, retain)},
    {"eager", BOOLEAN(eager)},
    {"serve-stale", BOOLEAN(serve_stale)},
    {"trace", BOOLEAN(trace)},
    {"software", parse_software, "track or ignore", 0},
    {"env", parse_env, "names of environment variables, such as SCALE,REGION", 0},
    {"poll", DURATION(poll)},
    {"max-login-errors", COUNT(max_login_errors)},
    {"claim", parse_claim, "hide, or a suffix such as .busy", 0},
    {"after", parse_after, "delete, move:DIR or rename:.EXT", 0},
    {"calendar", parse_calendar, "standard, 360_day, noleap or all_leap", 0},
    {"executor", parse_executor, "local or slurm", 0},
    {"slurm", parse_slurm, "arguments for Slurm, such as --mem=8G", 0},
    {"Limit_DayOfWeek", parse_weekdays, "days from 1 (Monday) to 7, such as 1,3,5 or 1-5", 0},
    {"Limit_Hour", parse_hours, "hours from 0 to 24, the end excluded, such as 18-24,0-8", 0},
    {"Limit_MinTimeToLastExec", parse_minutes, "minutes, or a duration such as 2h",
     offsetof(RuleOptions, limits.min_interval)},
    {"Limit_FilePattern", parse_file_pattern, "a regular expression", 0},
    {"Limit_FileWorkDir", parse_file_directory, "a directory", 0},
    {"Limit_FileCount", parse_file_count, "a count such as 5, >5, >=5, =5, <5 or <=5", 0},
};

RuleOptions options_get_defaults(void)
{
    return (RuleOptions){.timeout = 12 * HOUR,
                         .poll = 10 * MINUTE,
                         .retain = 1 << 30,
                         .max_login_errors = 3,
                         .trace = true};
}

void options_clear(RuleOptions *options)
{
    g_clear_pointer(&options->claim, g_free);
    g_clear_pointer(&options->after_argument, g_free);
    g_clear_pointer(&options->slurm, g_strfreev);
    g_clear_pointer(&options->env, g_strfreev);
    limits_clear(&options->limits);
}

bool options_set(RuleOptions *options, const char *name, const char *value, const char *directory,
                 GError **error)
{
    const char *names[G_N_ELEMENTS(OPTIONS) + 1] = {};
    g_autofree char *normalized_name = g_strdelimit(g_strdup(name), "-", '_');
    for (size_t i = 0; i < G_N_ELEMENTS(OPTIONS); i++) {
        names[i] = OPTIONS[i].name;
        g_autofree char *candidate = g_strdelimit(g_strdup(names[i]), "-", '_');
        if (g_ascii_strcasecmp(normalized_name, candidate) != 0)
            continue;
        GError *parse_error = nullptr;
        const OptionSetting setting = {options, (char *)options + OPTIONS[i].offset, value,
                                       directory, &parse_error};
        const bool valid = OPTIONS[i].parse(&setting);
        options->eager |= options->claim || options->after != AFTER_NONE;
        if (parse_error)
            g_propagate_error(error, parse_error);
        else if (!valid)
            rules_set_error(error, "\"%s\" is no value for %s, which takes %s", value, names[i],
                            OPTIONS[i].expected);
        return valid;
    }
    g_autofree char *hint = suggest_name(name, names);
    return rules_set_error(error, "\"%s\" is not an option%s", name, hint);
}
