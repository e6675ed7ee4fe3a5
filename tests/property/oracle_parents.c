/* Which objects are offered, by which rule, and from which parents. */
#include "tests/property/oracle_private.h"

static DayRange shift_period(const GeneratedProject *project, Granularity child_granularity,
                             DayRange period, Granularity unit, int count)
{
    if (unit == DAILY || count == 0)
        return (DayRange){period.first + count, period.last + count};
    if (unit == child_granularity)
        return project_get_period(project, child_granularity,
                                  count < 0 ? period.first - 1 : period.last + 1);
    return project_get_period(project, child_granularity,
                              project_shift_month(project, period.first, count > 0));
}

/* Appends the parents that match `spec` on `day` to `found`. Returns whether there are any. */
static bool collect_date(Oracle *oracle, MemberId object, const ParentSpec *spec, int day,
                         const GArray *retained, GArray *found)
{
    const GeneratedType *parent = &oracle->project->types[spec->type];
    const bool same_station = parent->by_station && oracle->project->types[object.type].by_station;
    const guint initial_count = found->len;
    for (int station = 0; station < (parent->by_station ? STATION_COUNT : 1); station++) {
        int latest = 0;
        for (int version = 0; version < (parent->versioned ? VERSION_COUNT : 1); version++) {
            OracleInput input = {.member = {spec->type, day, station, version}};
            const OracleInput *copy = find_input(retained, input.member);
            if ((same_station && station != object.station) || VERSION_NUMBERS[version] < latest ||
                (!copy && !member_exists(oracle, input.member)))
                continue;
            if (copy)
                input = (OracleInput){input.member, .content = copy->content,
                                      .change_tick = copy->change_tick, .is_retained = true};
            if (latest > 0)
                g_array_set_size(found, found->len - 1);
            g_array_append_val(found, input);
            latest = spec->latest ? VERSION_NUMBERS[version] : 0;
        }
    }
    return found->len > initial_count;
}

bool has_parent_from(Oracle *oracle, MemberId object, const ParentSpec *spec, int day)
{
    g_autoptr(GArray) found = input_array_new();
    for (DayRange period; day < DAY_COUNT; day = period.last + 1) {
        period = project_get_period(oracle->project, oracle->project->types[spec->type].granularity,
                                    day);
        if (collect_date(oracle, object, spec, period.first, nullptr, found))
            return true;
    }
    return false;
}

static DayRange get_window(const Oracle *oracle, MemberId object, const ParentSpec *spec, int shift)
{
    const Granularity granularity = oracle->project->types[object.type].granularity;
    return shift_period(oracle->project, granularity,
                        project_get_period(oracle->project, granularity, object.day), spec->unit,
                        shift);
}

/* Returns a new array of the first day of each period that `spec` requests. */
static GArray *list_requested_days(const Oracle *oracle, MemberId object, const ParentSpec *spec)
{
    const GeneratedProject *project = oracle->project;
    GArray *days = g_array_new(false, false, sizeof(int));
    int next_day = 0;
    for (int shift = spec->first_shift; shift <= spec->last_shift; shift++) {
        const DayRange window = get_window(oracle, object, spec, shift);
        int day = spec->since_month ? project_get_period(project, MONTHLY, window.first).first
                                    : window.first;
        for (day = MAX(day, next_day); day <= MIN(window.last, DAY_COUNT - 1); day = next_day) {
            const DayRange date =
                project_get_period(project, project->types[spec->type].granularity, day);
            g_array_append_val(days, date.first);
            next_day = date.last + 1;
        }
    }
    return days;
}

DayRange get_requested_days(const Oracle *oracle, MemberId object, const ParentSpec *spec)
{
    g_autoptr(GArray) days = list_requested_days(oracle, object, spec);
    return (DayRange){g_array_index(days, int, 0), g_array_index(days, int, days->len - 1)};
}

/* Appends the parents that match `spec` to `found`. Returns whether they satisfy its quorum. */
static bool collect_spec(Oracle *oracle, MemberId object, const ParentSpec *spec,
                         const GArray *retained, GArray *found)
{
    const GeneratedType *child = &oracle->project->types[object.type];
    const GeneratedType *parent = &oracle->project->types[spec->type];
    g_autoptr(GArray) days = list_requested_days(oracle, object, spec);
    const int date_count = (int)days->len;
    int present_count = 0, last_present_day = 0;
    for (int i = 0; i < date_count; i++) {
        const int day = g_array_index(days, int, i);
        if (day >= 0 && collect_date(oracle, object, spec, day, retained, found)) {
            present_count++;
            last_present_day = day;
        }
    }
    const bool is_complete =
        present_count > 0 && (present_count == date_count || child->granularity == UNDATED);
    GET_FILE(oracle, object)->is_partial |= !is_complete;
    if (!spec->has_min)
        return is_complete;
    if (spec->min_files + spec->min_percent == 0)
        return true;
    const bool one_per_date = (child->granularity != UNDATED || parent->granularity == UNDATED) &&
                              (spec->latest || !parent->versioned) &&
                              (!parent->by_station || child->by_station);
    const int frontier = MIN(object.day, get_window(oracle, object, spec, spec->last_shift).first);
    return present_count > 0 &&
           (int)found->len >= (one_per_date ? MIN(spec->min_files, date_count) : spec->min_files) &&
           100 * present_count >= spec->min_percent * date_count &&
           (spec->first_shift == spec->last_shift ||
            project_get_period(oracle->project, parent->granularity, last_present_day).last >=
                frontier ||
            has_parent_from(oracle, object, spec, frontier));
}

bool collect_parents(Oracle *oracle, MemberId object, const GArray *retained, bool with_all_entries)
{
    OracleFile *file = GET_FILE(oracle, object);
    const GeneratedRule *rule = get_rule(oracle, object);
    g_array_set_size(file->parents, 0);
    file->is_partial = false;
    bool has_quorum = true;
    for (int entry = 0; entry < rule->spec_count; entry++) {
        const ParentSpec *spec = &rule->specs[entry];
        if (!has_quorum && !with_all_entries)
            break;
        g_autoptr(GArray) found = input_array_new();
        has_quorum &= collect_spec(oracle, object, spec, retained, found) || rule->optional_parents;
        FOR_EACH_INPUT (input, found) {
            input->entry = entry;
            g_array_append_val(file->parents, *input);
        }
    }
    return has_quorum && file->parents->len > 0;
}

bool has_missing_parent(Oracle *oracle, const OracleResult *result)
{
    FOR_EACH_INPUT (input, result->inputs)
        if (!member_exists(oracle, input->member))
            return true;
    return false;
}

static OracleKind choose_rule(Oracle *oracle, MemberId object, OracleFile *file)
{
    const GeneratedProject *project = oracle->project;
    const GeneratedType *producer = &project->types[project_get_producer(project, object.type)];
    for (file->rule_index = 0; file->rule_index < producer->rule_count; file->rule_index++) {
        const GeneratedRule *rule = get_rule(oracle, object);
        if (rule->only_dekad_starts &&
            project_get_period(project, DEKADAL, object.day).first != object.day)
            continue;
        const bool has_parents = collect_parents(oracle, object, nullptr, false);
        OracleKind kind = has_parents ? KIND_BUILDABLE : KIND_ABSENT;
        if (file->current && file->current->rule_index == file->rule_index)
            kind = resolve_stored_result(oracle, object, has_parents);
        if (kind != KIND_ABSENT)
            return kind;
        if (rule->only_dekad_starts)
            break;
    }
    file->rule_index = 0;
    return KIND_ABSENT;
}

bool member_exists(Oracle *oracle, MemberId member)
{
    OracleFile *file = GET_FILE(oracle, member);
    if (is_source(oracle, member))
        return file->source.content != nullptr;
    if (!file->parents)
        file->parents = input_array_new();
    if (file->resolved_generation != oracle->generation)
        file->kind = choose_rule(oracle, member, file);
    file->resolved_generation = oracle->generation;
    return file->kind != KIND_ABSENT;
}

GArray *oracle_list_members(Oracle *oracle, int type)
{
    g_autoptr(GArray) found = input_array_new();
    for (int day = 0; day < DAY_COUNT;) {
        const DayRange period =
            project_get_period(oracle->project, oracle->project->types[type].granularity, day++);
        for (int station = 0; period.first == day - 1 && station < STATION_COUNT; station++)
            if (station == 0 || oracle->project->types[type].by_station)
                collect_date(oracle, (MemberId){.type = type, .station = station},
                             &(ParentSpec){.type = type}, period.first, nullptr, found);
    }
    GArray *members = g_array_new(false, false, sizeof(MemberId));
    FOR_EACH_INPUT (input, found)
        g_array_append_val(members, input->member);
    return members;
}
