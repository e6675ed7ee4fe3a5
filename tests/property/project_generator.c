#include "tests/property/project_generator.h"

#include "tests/property/random.h"

const int VERSION_NUMBERS[VERSION_COUNT] = {1, 10, 2};

static int get_month_length(const GeneratedProject *project, int year, int month)
{
    if (project->calendar == DAYS_360)
        return 30;
    if (month == 2 && project->calendar != STANDARD)
        return project->calendar == ALL_LEAP ? 29 : 28;
    return g_date_get_days_in_month(month, year);
}

static ProjectDate project_get_date(const GeneratedProject *project, int day)
{
    ProjectDate date = project->start_date;
    for (date.mday += day - MARGIN_DAYS; date.mday < 1;) {
        date = (ProjectDate){date.year - (date.month == 1), (date.month + 10) % 12 + 1, date.mday};
        date.mday += get_month_length(project, date.year, date.month);
    }
    for (int length; date.mday > (length = get_month_length(project, date.year, date.month));)
        date = (ProjectDate){date.year + date.month / 12, date.month % 12 + 1, date.mday - length};
    return date;
}

int project_shift_month(const GeneratedProject *project, int day, bool is_forward)
{
    const DayRange month = project_get_period(project, MONTHLY, day);
    const DayRange target =
        project_get_period(project, MONTHLY, is_forward ? month.last + 1 : month.first - 1);
    return MIN(target.first + day - month.first, target.last);
}

DayRange project_get_period(const GeneratedProject *project, Granularity granularity, int day)
{
    if (granularity == DAILY || granularity == UNDATED)
        return granularity == DAILY ? (DayRange){day, day} : (DayRange){0, DAY_COUNT - 1};
    const ProjectDate date = project_get_date(project, day);
    const int mday = date.mday;
    const int first = day - mday + 1;
    const int last = first + get_month_length(project, date.year, date.month) - 1;
    if (granularity == MONTHLY)
        return (DayRange){first, last};
    return mday <= 10   ? (DayRange){first, first + 9}
           : mday <= 20 ? (DayRange){first + 10, first + 19}
                        : (DayRange){first + 20, last};
}

int project_get_producer(const GeneratedProject *project, int type)
{
    return type - project->types[type].is_sibling;
}

static void choose_window(ParentSpec *spec, Granularity child)
{
    spec->unit = random_one_in(2) ? child : random_one_in(3) ? MONTHLY : DAILY;
    const int kind = random_below(6);
    if (kind == 0)
        spec->first_shift = spec->last_shift = random_one_in(3) ? 1 : -1;
    if (kind == 1) {
        spec->first_shift = spec->unit == DAILY ? -1 - random_below(4) : -1;
        spec->last_shift = random_one_in(4);
    }
    spec->since_month = kind == 2;
}

static void choose_quorum(ParentSpec *spec, bool aggregates, bool may_be_optional)
{
    spec->has_min = random_one_in(2);
    if (!spec->has_min || (may_be_optional && random_one_in(2)))
        return;
    if (aggregates)
        spec->min_files = 1 + random_below(3);
    else if (random_one_in(2))
        spec->min_files = 1;
    else
        spec->min_percent = random_one_in(2) ? 50 : 80;
}

static ParentSpec choose_parent_spec(const GeneratedProject *project, const GeneratedType *child,
                                     const GeneratedRule *rule, int type, bool is_first)
{
    const GeneratedType *parent = &project->types[type];
    const bool both_dated = child->granularity != UNDATED && parent->granularity != UNDATED;
    const bool aggregates = parent->versioned || (parent->by_station && !child->by_station) ||
                            (child->granularity == UNDATED && parent->granularity != UNDATED);
    ParentSpec spec = {.type = type, .latest = parent->versioned && random_one_in(2)};
    if (both_dated)
        choose_window(&spec, child->granularity);
    if (!rule->optional_parents)
        choose_quorum(&spec, aggregates, !is_first);
    return spec;
}

/* Without a parent that determines its date and station, an object would span the year range. */
static bool determines_members(const GeneratedType *parent, const GeneratedType *child)
{
    return (child->granularity == UNDATED || parent->granularity != UNDATED) &&
           (!child->by_station || parent->by_station);
}

static GeneratedRule generate_rule(const GeneratedProject *project, const GeneratedType *child)
{
    GeneratedRule rule = {.optional_parents = !project->is_drakefile && random_one_in(4),
                          .outputs_size = random_one_in(4)};
    const int spec_count = 1 + random_below(2) + random_one_in(4);
    while (rule.spec_count < spec_count) {
        const int type = random_below(project->type_count);
        const bool is_first = rule.spec_count == 0;
        if ((!is_first && !rule.optional_parents) ||
            determines_members(&project->types[type], child))
            rule.specs[rule.spec_count++] =
                choose_parent_spec(project, child, &rule, type, is_first);
    }
    return rule;
}

/* The total resets at each dekad, or else after each gap. */
static void generate_running_total(const GeneratedProject *project, GeneratedType *child)
{
    const GeneratedRule base = {.specs = {{.type = 0, .latest = project->types[0].versioned}},
                                .spec_count = 1};
    child->granularity = DAILY;
    child->rule_count = 1 + random_below(2);
    child->rules[0] = child->rules[1] = base;
    child->rules[0].only_dekad_starts = child->rule_count == 2;
    GeneratedRule *step = &child->rules[child->rule_count - 1];
    step->specs[step->spec_count++] = (ParentSpec){.type = project->type_count,
                                                   .unit = DAILY,
                                                   .first_shift = -1,
                                                   .last_shift = -1,
                                                   .has_min = child->rule_count == 1};
}

static void generate_object_type(GeneratedProject *project)
{
    GeneratedType child = {.granularity = random_below(UNDATED + 1),
                           .by_station = project->types[0].by_station && random_one_in(2),
                           .nested = random_one_in(3),
                           .has_sibling = random_one_in(5),
                           .rule_count = 1 + random_one_in(3)};
    /* Two steps may not have the same literal output. */
    if (project->is_drakefile && child.granularity == UNDATED && !child.by_station)
        child.rule_count = 1;
    for (int i = 0; i < child.rule_count; i++)
        child.rules[i] = generate_rule(project, &child);
    if (random_one_in(6))
        generate_running_total(project, &child);
    project->types[project->type_count++] = child;
    if (child.has_sibling)
        project->types[project->type_count++] = (GeneratedType){.granularity = child.granularity,
                                                                .by_station = child.by_station,
                                                                .nested = random_one_in(3),
                                                                .is_sibling = true};
}

void project_generate(GeneratedProject *project)
{
    /* The sources span a new year, a leap day or a 28-day February. */
    static const ProjectDate START_DATES[] = {{2023, 12, 21}, {2024, 1, 29}, {2023, 2, 1}};
    *project =
        (GeneratedProject){.start_date = START_DATES[random_below(G_N_ELEMENTS(START_DATES))],
                           .source_count = 2 + random_below(2),
                           .is_drakefile = random_one_in(3),
                           .unique_outputs = random_one_in(2)};
    while (project->type_count < project->source_count) {
        const bool is_first = project->type_count == 0;
        project->types[project->type_count++] =
            (GeneratedType){.granularity = is_first ? DAILY : random_below(UNDATED + 1),
                            .by_station = random_one_in(2),
                            .versioned = random_one_in(3),
                            .nested = random_one_in(3)};
    }
    for (int count = 2 + random_below(4); count > 0; count--)
        generate_object_type(project);
    project->calendar = random_one_in(2) ? STANDARD : DAYS_360 + random_below(3);
    for (GeneratedType *type = project->types; type < project->types + project->type_count; type++)
        type->name_style = random_below(type->granularity != DAILY      ? DAY_OF_YEAR
                                        : project->calendar != STANDARD ? ISO_WEEK
                                                                        : ISO_WEEK + 1);
}

void project_edit_rule(GeneratedProject *project)
{
    const int type = project_get_producer(
        project, project->source_count + random_below(project->type_count - project->source_count));
    GeneratedType *child = &project->types[type];
    GeneratedRule *rule = &child->rules[random_below(child->rule_count)];
    const int entry = random_below(rule->spec_count);
    if (random_one_in(2) || rule->specs[entry].type == type)
        rule->revision = random_below(3);
    else
        rule->specs[entry] =
            choose_parent_spec(project, child, rule, rule->specs[entry].type, entry == 0);
}

typedef struct {
    const char *station, *year, *month, *mday, *dekad, *version;
} NameTokens;

static void append_path(GString *buffer, const GeneratedProject *project, int type_index,
                        const NameTokens *tokens)
{
    const GeneratedType *type = &project->types[type_index];
    const char separator = type->nested ? '/' : '_';
    g_string_append_printf(buffer, "%s/%c/", type_index < project->source_count ? "input" : "built",
                           'a' + type_index);
    if (type->by_station)
        g_string_append_printf(buffer, "%s%c", tokens->station, separator);
    if (type->granularity == UNDATED)
        g_string_append(buffer, "all");
    else
        g_string_append_printf(buffer, "%s%c%s", tokens->year, separator, tokens->month);
    if (type->granularity < MONTHLY && type->name_style != DAY_OF_YEAR)
        g_string_append_printf(buffer, "-%s",
                               type->granularity == DAILY ? tokens->mday : tokens->dekad);
    if (type->versioned)
        g_string_append_printf(buffer, ".v%s", tokens->version);
}

/* Returns the three parts of the name of `day`, with spaces between. */
static char *format_date(const GeneratedProject *project, int day, NameStyle style)
{
    static const char MONTH_NAMES[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    const ProjectDate date = project_get_date(project, day);
    if (style == PADDED_NUMBERS)
        return g_strdup_printf("%d %02d %02d", date.year, date.month, date.mday);
    if (style == MONTH_NAME)
        return g_strdup_printf("%d %.3s %d", date.year, &MONTH_NAMES[(size_t)(date.month - 1) * 3],
                               date.mday);
    if (style == ISO_WEEK) {
        g_autoptr(GDateTime) time = g_date_time_new_utc(date.year, date.month, date.mday, 0, 0, 0);
        return g_date_time_format(time, "%G %V %u");
    }
    int doy = date.mday;
    for (int month = 1; month < date.month; month++)
        doy += get_month_length(project, date.year, month);
    return g_strdup_printf("%d %03d -", date.year, doy);
}

char *project_format_path(const GeneratedProject *project, MemberId member)
{
    const int mday = project_get_date(project, member.day).mday;
    g_autofree char *date =
        format_date(project, member.day, project->types[member.type].name_style);
    g_autofree char *numbers = g_strdup_printf("%s %d %d", date, 1 + (mday > 10) + (mday > 20),
                                               VERSION_NUMBERS[member.version]);
    g_auto(GStrv) fields = g_strsplit(numbers, " ", -1);
    GString *path = g_string_new(nullptr);
    append_path(path, project, member.type,
                &(NameTokens){member.station ? "west" : "east", fields[0], fields[1], fields[2],
                              fields[3], fields[4]});
    return g_string_free(path, false);
}

static void append_pattern(GString *buffer, const GeneratedProject *project, int type)
{
    static const NameTokens BARE = {"{station}", "YEAR", "MONTH", "MDAY", "DEKAD", "*"};
    static const NameTokens BRACED = {"{station}", "{YEAR}", "{MONTH}", "{MDAY}", "{DEKAD}", "*"};
    static const NameTokens FORMATS[] = {
        [MONTH_NAME] = {"{station}", "{%Y}", "{%b}", "{%-d}", "{DEKAD}", "*"},
        [DAY_OF_YEAR] = {"{station}", "{%Y}", "{%j}", .version = "*"},
        [ISO_WEEK] = {"{station}", "{%G}", "{%V}", "{%u}", .version = "*"},
    };
    const NameStyle style = project->types[type].name_style;
    const NameTokens *plain = project->is_drakefile ? &BRACED : &BARE;
    append_path(buffer, project, type, style == PADDED_NUMBERS ? plain : &FORMATS[style]);
}

static void append_shift(GString *buffer, Granularity unit, int count)
{
    static const char *const UNITS[] = {"DAY", "DEKAD", "MONTH"};
    if (count == 0)
        g_string_append(buffer, "0");
    else
        g_string_append_printf(buffer, "%s%d%s", count < 0 ? "MINUS" : "PLUS", ABS(count),
                               UNITS[unit]);
}

static void append_parent_spec(GString *buffer, const GeneratedProject *project,
                               const ParentSpec *spec)
{
    g_autoptr(GString) items = g_string_new(nullptr);
    if (spec->first_shift != 0)
        append_shift(g_string_append(items, ","), spec->unit, spec->first_shift);
    if (spec->last_shift != spec->first_shift)
        append_shift(g_string_append(items, ".."), spec->unit, spec->last_shift);
    if (spec->since_month)
        g_string_append(items, ",SINCE=MONTH");
    if (spec->has_min)
        g_string_append_printf(items, ",MIN=%d%s", spec->min_files + spec->min_percent,
                               spec->min_percent ? "%" : "");
    if (spec->latest)
        g_string_append(items, ",LATEST");
    append_pattern(buffer, project, spec->type);
    if (items->len > 0)
        g_string_append_printf(buffer, "[*%s*]", items->str + 1);
}

static void append_command(GString *buffer, const GeneratedProject *project,
                           const GeneratedType *type, int rule_index)
{
    const GeneratedRule *rule = &type->rules[rule_index];
    const char *const outputs[] = {project->is_drakefile ? "$OUTPUT0" : "OBJECT1",
                                   project->is_drakefile ? "$OUTPUT1" : "OBJECT2"};
    g_string_append_printf(buffer, "name=%s; name=${name##*built/}; echo $name >> ../log/runs; ",
                           outputs[0]);
    g_string_append_printf(buffer, "sum=$(cat %s | %s)",
                           project->is_drakefile ? "$INPUTS" : "DEPEND",
                           rule->outputs_size ? "wc -c" : "md5sum");
    for (int output = 0; output <= type->has_sibling; output++)
        g_string_append_printf(buffer, "; echo %d %d %d %s $sum > %s", output, rule_index,
                               rule->revision, project->unique_outputs ? "$name" : "-",
                               outputs[output]);
}

static void append_rule(GString *buffer, const GeneratedProject *project, int type_index,
                        int rule_index)
{
    const GeneratedType *type = &project->types[type_index];
    const GeneratedRule *rule = &type->rules[rule_index];
    static const char *const CALENDARS[] = {"standard", "360_day", "noleap", "all_leap"};
    if (project->calendar != STANDARD && !project->is_drakefile)
        g_string_append_printf(buffer, "Option;calendar;%s;\n", CALENDARS[project->calendar]);
    for (int output = 0; output <= type->has_sibling; output++) {
        append_pattern(g_string_append(buffer, output ? ", " : ""), project, type_index + output);
        g_string_append(buffer, rule->only_dekad_starts ? "[*MDAY=01/11/21*]" : "");
    }
    g_string_append(buffer, project->is_drakefile ? " <- " : rule->optional_parents ? ";^" : ";");
    for (int i = 0; i < rule->spec_count; i++)
        append_parent_spec(g_string_append(buffer, i > 0 ? ", " : ""), project, &rule->specs[i]);
    if (project->calendar != STANDARD && project->is_drakefile)
        g_string_append_printf(buffer, " [calendar:%s]", CALENDARS[project->calendar]);
    append_command(g_string_append(buffer, project->is_drakefile ? "\n    " : ";"), project, type,
                   rule_index);
    g_string_append(buffer, "\n");
}

char *project_format_rules(const GeneratedProject *project)
{
    GString *buffer = g_string_new(nullptr);
    for (int type = project->source_count; type < project->type_count; type++)
        for (int rule_index = 0; rule_index < project->types[type].rule_count; rule_index++)
            append_rule(buffer, project, type, rule_index);
    return g_string_free(buffer, false);
}
