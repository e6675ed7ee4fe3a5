#include "rules/model/limits.h"

#include "rules/model/private.h"
#include "rules/pattern/error.h"
#include "rules/pattern/path.h"
#include "rules/pattern/regex.h"

#include <string.h>

typedef struct {
    const char *symbol, *description;
    bool less, equal, greater; /* whether a count in that relation satisfies the limit */
} CountComparison;

struct FileLimit {
    char *directory;
    Regex *pattern; /* nullptr counts every name */
    const CountComparison *comparison;
    unsigned count;
    char *text;
};

bool number_parse(const char *text, unsigned max, unsigned *number)
{
    g_autofree char *digits = g_strstrip(g_strdup(text));
    guint64 value;
    if (!g_ascii_string_to_unsigned(digits, 10, 0, max, &value, nullptr))
        return false;
    *number = (unsigned)value;
    return true;
}

typedef uint32_t RangeToMask(unsigned first, unsigned last, bool is_range);

/* Parses a list such as "1,3-5" into a bit mask. Returns 0 if `value` is invalid. */
static uint32_t parse_ranges(const char *value, unsigned max, RangeToMask *to_mask)
{
    g_auto(GStrv) items = g_strsplit(value, ",", -1);
    uint32_t mask = 0;
    for (char **item = items; *item; item++) {
        g_auto(GStrv) bounds = g_strsplit(*item, "-", 2);
        unsigned first, last;
        if (!bounds[0] || !number_parse(bounds[0], max, &first) ||
            !number_parse(bounds[1] ? bounds[1] : bounds[0], max, &last))
            return 0;
        const uint32_t bits = to_mask(first, last, bounds[1] != nullptr);
        if (!bits)
            return 0;
        mask |= bits;
    }
    return mask;
}

static uint32_t weekdays_to_mask(unsigned first, unsigned last, bool)
{
    uint32_t bits = 0;
    for (unsigned day = first; day <= (last < first ? last + 7 : last); day++)
        bits |= 1U << (day + 6) % 7;
    return bits;
}

static uint32_t hours_to_mask(unsigned first, unsigned last, bool is_range)
{
    if (!is_range)
        return first < 24 ? 1U << first : 0;
    uint32_t bits = 0;
    for (unsigned hour = first; hour < (last < first ? last + 24 : last); hour++)
        bits |= 1U << hour % 24;
    return bits;
}

bool limits_are_set(const Limits *limits)
{
    return limits->weekdays || limits->hours || limits->min_interval || limits->files;
}

bool parse_weekdays(const OptionSetting *setting)
{
    setting->options->limits.weekdays = (uint8_t)parse_ranges(setting->value, 7, weekdays_to_mask);
    return setting->options->limits.weekdays != 0;
}

bool parse_hours(const OptionSetting *setting)
{
    setting->options->limits.hours = parse_ranges(setting->value, 24, hours_to_mask);
    return setting->options->limits.hours != 0;
}

static FileLimit *ensure_file_limit(Limits *limits)
{
    if (!limits->files)
        limits->files = g_new0(FileLimit, 1);
    return limits->files;
}

static void update_description(FileLimit *limit)
{
    if (!limit->comparison)
        return;
    g_free(limit->text);
    limit->text = g_strdup_printf("%s %u names%s%s", limit->comparison->description, limit->count,
                                  limit->pattern ? " that match " : "",
                                  limit->pattern ? regex_get_text(limit->pattern) : "");
}

bool parse_file_count(const OptionSetting *setting)
{
    static const CountComparison comparisons[] = {
        {">=", "at least", false, true, true},  {"<=", "at most", true, true, false},
        {">", "more than", false, false, true}, {"<", "fewer than", true, false, false},
        {"=", "exactly", false, true, false},   {"", "at least", false, true, true},
    };
    FileLimit *limit = ensure_file_limit(&setting->options->limits);
    limit->comparison = comparisons;
    while (!g_str_has_prefix(setting->value, limit->comparison->symbol))
        limit->comparison++;
    const bool valid =
        number_parse(setting->value + strlen(limit->comparison->symbol), INT_MAX, &limit->count);
    update_description(limit);
    return valid;
}

bool parse_file_pattern(const OptionSetting *setting)
{
    FileLimit *limit = ensure_file_limit(&setting->options->limits);
    regex_free(limit->pattern);
    limit->pattern = regex_new(setting->value, REGEX_ANYWHERE, setting->error);
    update_description(limit);
    return limit->pattern != nullptr;
}

bool parse_file_directory(const OptionSetting *setting)
{
    FileLimit *limit = ensure_file_limit(&setting->options->limits);
    g_free(limit->directory);
    limit->directory = path_canonicalize(setting->value, setting->directory);
    return *setting->value && !path_get_scheme_length(setting->value);
}

bool options_validate(const RuleOptions *options, GError **error)
{
    return !options->limits.files || options->limits.files->comparison ||
           rules_set_error(error, "Limit_FilePattern and Limit_FileWorkDir need a Limit_FileCount");
}

void limits_clear(Limits *limits)
{
    g_autofree FileLimit *limit = g_steal_pointer(&limits->files);
    if (!limit)
        return;
    g_free(limit->directory);
    regex_free(limit->pattern);
    g_free(limit->text);
}

const char *file_limit_get_directory(const FileLimit *limit)
{
    return limit->directory ? limit->directory : "";
}

bool file_limit_matches_name(const FileLimit *limit, const char *name)
{
    return !limit->pattern || regex_matches(limit->pattern, name, strlen(name));
}

bool file_limit_is_met(const FileLimit *limit, size_t count)
{
    if (count == limit->count)
        return limit->comparison->equal;
    return count < limit->count ? limit->comparison->less : limit->comparison->greater;
}

const char *file_limit_get_description(const FileLimit *limit)
{
    return limit->text;
}

bool size_parse(const char *text, uint64_t *size)
{
    static const char units[] = "KMGTP";
    char *suffix = nullptr;
    double value = g_ascii_strtod(text, &suffix);
    const bool has_number = suffix != text;
    const char *unit = *suffix ? strchr(units, g_ascii_toupper(*suffix)) : nullptr;
    if (unit) {
        value *= (double)(UINT64_C(1) << 10 * (unit - units + 1));
        suffix += suffix[1] == 'i' ? 2 : 1;
    }
    if (!has_number || !(value >= 0 && value < (double)INT64_MAX) ||
        (*suffix && g_ascii_strcasecmp(suffix, "B") != 0))
        return false;
    *size = (uint64_t)value;
    return true;
}
