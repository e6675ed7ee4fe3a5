/* The rules of docs/purges.md, and the invariant that they must keep. */
#include "tests/property/oracle_private.h"

/* Returns the first bounded entry of the rule of `object` that requests `parent`, or -1. */
static int find_entry(const Oracle *oracle, MemberId object, MemberId parent)
{
    const GeneratedRule *rule = get_rule(oracle, object);
    for (int entry = 0; entry < rule->spec_count && is_bounded(oracle, object, parent.type);
         entry++) {
        const DayRange days = get_requested_days(oracle, object, &rule->specs[entry]);
        if (rule->specs[entry].type == parent.type && days.first <= parent.day &&
            parent.day <= days.last)
            return entry;
    }
    return -1;
}

static bool has_later_version(const GArray *inputs, MemberId member, int entry)
{
    FOR_EACH_INPUT (input, inputs)
        if (input->entry == entry && input->member.type == member.type &&
            input->member.day == member.day && input->member.station == member.station &&
            VERSION_NUMBERS[input->member.version] > VERSION_NUMBERS[member.version])
            return true;
    return false;
}

/* Returns whether untouched sources remain that are older than `missing` by date and by mtime. */
static bool is_removed(Oracle *oracle, MemberId object, const OracleInput *missing, int entry)
{
    const OracleFile *file = GET_FILE(oracle, object);
    bool has_earlier_date = false, has_earlier_mtime = false;
    FOR_EACH_INPUT (input, file->current->inputs) {
        const OracleSource source = GET_FILE(oracle, input->member)->source;
        if (!source.content || find_entry(oracle, object, input->member) != entry ||
            source.change_tick > MAX(file->current->build_tick, file->current_tick))
            continue;
        has_earlier_date |=
            input->member.day < missing->member.day ||
            (input->member.day == missing->member.day && source.mtime < missing->mtime);
        has_earlier_mtime |= source.mtime <= missing->mtime;
    }
    return missing->mtime != 0 && has_earlier_date && has_earlier_mtime;
}

static bool is_purged(Oracle *oracle, MemberId object, const OracleInput *input)
{
    if (member_exists(oracle, input->member))
        return false;
    const int entry = find_entry(oracle, object, input->member);
    if (entry < 0 || (get_rule(oracle, object)->specs[entry].latest &&
                      has_later_version(GET_FILE(oracle, object)->parents, input->member, entry)))
        return false;
    if (is_source(oracle, input->member))
        return !is_removed(oracle, object, input, entry);
    /* An object that is no longer offered only because its rule was edited is not purged. */
    const OracleResult *last = GET_FILE(oracle, input->member)->current;
    return !last || has_missing_parent(oracle, last);
}

static bool has_excluded_input(const Oracle *oracle, MemberId object, const OracleResult *result)
{
    const GeneratedRule *rule = get_rule(oracle, object);
    FOR_EACH_INPUT (input, result->inputs)
        for (int entry = 0; entry < rule->spec_count; entry++)
            if (rule->specs[entry].type == input->member.type &&
                is_bounded(oracle, object, input->member.type) &&
                find_entry(oracle, object, input->member) < 0)
                return true;
    return false;
}

void set_current(Oracle *oracle, MemberId object, OracleResult *result, bool by_rule)
{
    OracleFile *file = GET_FILE(oracle, object);
    for (guint i = 0; by_rule && i < file->results->len; i++) {
        OracleResult *other = file->results->pdata[i];
        if (other == file->current)
            other->displaced_tick = has_excluded_input(oracle, object, other) ? ++oracle->tick : 0;
        else if (other->rule_index == file->rule_index &&
                 !has_excluded_input(oracle, object, other))
            other->displaced_tick = 0;
    }
    if (!file->current || file->current->content != result->content)
        file->current_tick = ++oracle->tick;
    file->current = result;
}

static unsigned count_missing_inputs(Oracle *oracle, MemberId object, const OracleResult *result)
{
    unsigned count = 0;
    FOR_EACH_INPUT (input, result->inputs)
        count += is_dated(oracle, input->member.type) && !member_exists(oracle, input->member) &&
                 (!is_bounded(oracle, object, input->member.type) ||
                  find_entry(oracle, object, input->member) >= 0);
    return count;
}

/* Of those with the most missing inputs, the current result goes first, then the last displaced. */
static void restore_displaced_result(Oracle *oracle, MemberId object)
{
    const OracleFile *file = GET_FILE(oracle, object);
    OracleResult *fullest = file->current;
    for (guint i = 0; i < file->results->len; i++) {
        OracleResult *result = file->results->pdata[i];
        if (result->displaced_tick == 0 || !is_stored(oracle, result) ||
            result->rule_index != file->rule_index || has_excluded_input(oracle, object, result))
            continue;
        const unsigned count = count_missing_inputs(oracle, object, result);
        const unsigned max_count = count_missing_inputs(oracle, object, fullest);
        if (count > max_count || (count == max_count && fullest != file->current &&
                                  result->displaced_tick > fullest->displaced_tick))
            fullest = result;
    }
    if (fullest != file->current)
        set_current(oracle, object, fullest, true);
}

OracleKind resolve_stored_result(Oracle *oracle, MemberId object, bool has_parents)
{
    restore_displaced_result(oracle, object);
    const OracleFile *file = GET_FILE(oracle, object);
    g_autoptr(GArray) copies = input_array_new();
    guint purged_count = 0;
    FOR_EACH_INPUT (input, file->current->inputs) {
        if (!is_purged(oracle, object, input))
            continue;
        const OracleInput *copy = find_input(file->retained, input->member);
        if (copy && copy->content == input->content)
            g_array_append_val(copies, *input);
        purged_count++;
    }
    if (copies->len > 0 && (copies->len == purged_count || file->is_forced) &&
        collect_parents(oracle, object, copies, false))
        return KIND_BUILDABLE;
    if (has_parents)
        return purged_count == 0 || file->is_forced ? KIND_BUILDABLE : KIND_KEPT;
    if (!is_stored(oracle, file->current) || !has_missing_parent(oracle, file->current))
        return KIND_ABSENT;
    collect_parents(oracle, object, nullptr, true);
    return KIND_KEPT;
}

/* Returns the parent of the resolved `object` that is evaluated for `member`, or nullptr. A kept
 * object evaluates no derived parent that could not outdate it. */
static const OracleInput *find_evaluated_parent(const Oracle *oracle, MemberId object,
                                                MemberId member)
{
    const OracleInput *parent = find_input(GET_FILE(oracle, object)->parents, member);
    return parent && parent->content ? parent : nullptr;
}

static bool matches_present_rule(const Oracle *oracle, MemberId object, const OracleResult *result)
{
    const OracleFile *file = GET_FILE(oracle, object);
    FOR_EACH_INPUT (parent, file->parents) {
        const OracleInput *input = find_input(result->inputs, parent->member);
        if (parent->content && (input ? input->content != parent->content
                                      : !is_bounded(oracle, object, parent->member.type)))
            return false;
    }
    return is_stored(oracle, result) && result->rule_index == file->rule_index &&
           result->revision == get_rule(oracle, object)->revision;
}

static bool has_missing_inputs_of(Oracle *oracle, const OracleResult *result,
                                  const OracleResult *current)
{
    FOR_EACH_INPUT (missing, current->inputs) {
        const OracleInput *input = find_input(result->inputs, missing->member);
        if (!member_exists(oracle, missing->member) &&
            (!input || (is_source(oracle, input->member) && input->content != missing->content)))
            return false;
    }
    return true;
}

OracleResult *find_result_of_present_rule(Oracle *oracle, MemberId object)
{
    const OracleFile *file = GET_FILE(oracle, object);
    if (matches_present_rule(oracle, object, file->current))
        return file->current;
    for (guint i = file->results->len; i > 0; i--) {
        OracleResult *result = file->results->pdata[i - 1];
        if (matches_present_rule(oracle, object, result) &&
            has_missing_inputs_of(oracle, result, file->current))
            return result;
    }
    return file->current;
}

static const OracleResult *find_result_with_content(const OracleFile *file, const char *content)
{
    if (file->current->content == content)
        return file->current;
    for (guint i = file->results->len; i > 0; i--)
        if (((OracleResult *)file->results->pdata[i - 1])->content == content)
            return file->results->pdata[i - 1];
    return nullptr;
}

static bool has_changed_source(Oracle *oracle, const OracleInput *input);

/* Returns whether a dated source of `object` has changed or arrived since `result` was built. */
static bool has_source_changed_since(Oracle *oracle, MemberId object, const OracleResult *result)
{
    FOR_EACH_INPUT (parent, GET_FILE(oracle, object)->parents) {
        const OracleInput *input = find_input(result->inputs, parent->member);
        if (is_bounded(oracle, object, parent->member.type) &&
            (!input || (input->content != parent->content && has_changed_source(oracle, input))))
            return true;
    }
    return false;
}

/* For an `input` whose content differs now: returns whether a dated source is the cause. */
static bool has_changed_source(Oracle *oracle, const OracleInput *input)
{
    if (is_source(oracle, input->member))
        return true;
    const OracleFile *file = GET_FILE(oracle, input->member);
    update_object(oracle, input->member, nullptr);
    const OracleResult *result = find_result_with_content(file, input->content);
    FOR_EACH_INPUT (former, result->inputs)
        if (file->kind != KIND_KEPT && is_dated(oracle, former->member.type) &&
            !find_evaluated_parent(oracle, input->member, former->member))
            return true;
    return has_source_changed_since(oracle, input->member, result);
}

bool has_unapplied_source(Oracle *oracle, MemberId object)
{
    return has_source_changed_since(oracle, object, GET_FILE(oracle, object)->current);
}

static bool can_retain(const Oracle *oracle, MemberId object, const ParentSpec *spec)
{
    return (get_rule(oracle, object)->optional_parents || spec->has_min) &&
           is_bounded(oracle, object, spec->type);
}

static bool is_filling(Oracle *oracle, MemberId object, const ParentSpec *spec)
{
    const GeneratedProject *project = oracle->project;
    const GeneratedType *parent = &project->types[spec->type];
    const bool gathers =
        parent->versioned || (parent->by_station && !project->types[object.type].by_station);
    if (!can_retain(oracle, object, spec) || (!gathers && !GET_FILE(oracle, object)->is_partial))
        return false;
    const int last_day = get_requested_days(oracle, object, spec).last;
    return spec->type >= project->source_count ||
           !has_parent_from(oracle, object, spec,
                            project_get_period(project, parent->granularity, last_day).last + 1);
}

GArray *list_sources_to_retain(Oracle *oracle, MemberId object)
{
    const GeneratedRule *rule = get_rule(oracle, object);
    GArray *sources = nullptr;
    for (int entry = 0; entry < rule->spec_count; entry++) {
        if (!sources && can_retain(oracle, object, &rule->specs[entry]))
            sources = input_array_new();
        if (!is_filling(oracle, object, &rule->specs[entry]))
            continue;
        FOR_EACH_INPUT (parent, GET_FILE(oracle, object)->parents)
            if (parent->entry == entry && is_source(oracle, parent->member))
                g_array_append_val(sources, *parent);
    }
    return sources;
}

void oracle_release_sources(Oracle *oracle)
{
    for (int type = oracle->project->source_count; type < oracle->project->type_count; type++) {
        g_autoptr(GArray) members = oracle_list_members(oracle, type);
        for (guint i = 0; i < members->len; i++) {
            const MemberId object = g_array_index(members, MemberId, i);
            OracleFile *file = GET_FILE(oracle, object);
            if (!file->retained || file->retained->len == 0)
                continue;
            oracle_get_state(oracle, object);
            const GeneratedRule *rule = get_rule(oracle, object);
            bool is_needed = file->outcome != OUTCOME_FRESH;
            for (int entry = 0; entry < rule->spec_count; entry++)
                is_needed |= is_filling(oracle, object, &rule->specs[entry]);
            if (!is_needed) {
                g_clear_pointer(&file->retained, g_array_unref);
                oracle->generation++;
            }
        }
    }
}

/* Relies on what the test did, not on is_purged: the very file that went into `input`, or one that
 * went into an object that has gone since, was deleted by a purge. */
static bool was_deleted_by_purge(Oracle *oracle, const OracleInput *input)
{
    const OracleFile *file = GET_FILE(oracle, input->member);
    if (is_source(oracle, input->member))
        return file->source.is_purged && file->source.change_tick == input->change_tick;
    if (member_exists(oracle, input->member))
        return false;
    FOR_EACH_INPUT (ancestor, file->current->inputs)
        if (was_deleted_by_purge(oracle, ancestor))
            return true;
    return false;
}

const MemberId *oracle_find_dropped_parent(Oracle *oracle, MemberId object)
{
    const OracleFile *file = GET_FILE(oracle, object);
    const OracleResult *served = file->current;
    for (guint i = 0; i < file->results->len; i++) {
        const OracleResult *result = file->results->pdata[i];
        if (!is_stored(oracle, result) || result->predates_force ||
            result->rule_index != served->rule_index)
            continue;
        FOR_EACH_INPUT (input, result->inputs) {
            if (find_input(served->inputs, input->member) || !was_deleted_by_purge(oracle, input))
                continue;
            const int entry = find_entry(oracle, object, input->member);
            if (entry >= 0 && !(get_rule(oracle, object)->specs[entry].latest &&
                                has_later_version(served->inputs, input->member, entry)))
                return &input->member;
        }
    }
    return nullptr;
}
