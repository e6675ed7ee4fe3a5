#include "rules/model/rule.h"

#include <string.h>

void rule_free(Rule *rule)
{
    if (!rule)
        return;
    for (size_t i = 0; i < rule->object_count; i++)
        pattern_free(rule->objects[i]);
    for (size_t i = 0; i < rule->parent_count; i++) {
        pattern_free(rule->parents[i].pattern);
        g_free(rule->parents[i].producers);
    }
    for (size_t i = 0; i < rule->command.part_count; i++)
        g_free(rule->command.parts[i].text);
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        g_free(rule->capture_names[i]);
    g_free(rule->objects);
    g_free(rule->parents);
    g_free(rule->command.text);
    g_free(rule->command.parts);
    g_strfreev(rule->command.environment);
    options_clear(&rule->options);
    g_free(rule->directory);
    g_strfreev(rule->tags);
    g_free(rule->base);
    g_free(rule->method_name);
    g_free(rule->conflict_message);
    g_free(rule);
}

int rule_match(const Rule *rule, const char *path, Binding *binding)
{
    for (size_t i = 0; i < rule->object_count; i++)
        if (pattern_match(rule->objects[i], path, binding))
            return (int)i;
    return -1;
}

const DateSet *rule_get_date_set(const Rule *rule)
{
    static const DateSet undated;
    return rule->object_count > 0 ? pattern_get_date_set(rule->objects[0]) : &undated;
}

unsigned rule_get_capture_mask(const Rule *rule)
{
    return rule->object_count > 0 ? pattern_get_capture_mask(rule->objects[0]) : 0;
}

void rule_foreach_date(const Rule *rule, Period range, DateVisitor *visit, void *data)
{
    const DateSet *date_set = rule_get_date_set(rule);
    int first = ANY_LEAP_YEAR, last = ANY_LEAP_YEAR;
    if (date_set_get_years(date_set, &first, &last) || !date_set_has_year(date_set))
        range = years_to_period(first, last);
    /* With OFFSET, the member that starts the year is the previous year's last. */
    if (!date_set_has_year(date_set) && date_set->step_offset && date_set->step_unit <= FIELD_DOY)
        range.start = shift_epoch_minutes(
            range.start, date_set->step_unit == FIELD_MONTH ? FIELD_MONTH : FIELD_MINUTE,
            date_set->step_offset);
    date_set_foreach(date_set, range, visit, data);
}

/* Applies the window of `parent` to each period of an object and passes the results to `visit`. */
typedef struct {
    const Parent *parent;
    PeriodVisitor *visit;
    void *data;
} WindowVisitor;

/* With an OFFSET on a STEP of minutes or hours, a member counts only in the period in which it
 * starts, or consecutive hours would share a scan. A period in which none starts is unchanged. */
static bool visit_from_first_start(Period period, void *data)
{
    const WindowVisitor *visitor = data;
    const DateSet *date_set = pattern_get_date_set(visitor->parent->pattern);
    if (date_set->step_offset && date_set->step_unit >= FIELD_HOUR) {
        const Period first = date_set_get_enclosing_member(date_set, period.start);
        if (first.start < period.start && first.end < period.end)
            period.start = first.end;
    }
    return visitor->visit(period, visitor->data);
}

static bool apply_window(Period period, void *data)
{
    WindowVisitor *visitor = data;
    return window_foreach(&visitor->parent->window, period, visit_from_first_start, visitor);
}

static bool extend_bounds(Period period, void *data)
{
    Period *bounds = data;
    *bounds = (Period){MIN(bounds->start, period.start), MAX(bounds->end, period.end)};
    return true;
}

/* An `object` without a year denotes its date in each year whose window can overlap `target`. */
static void apply_window_in_all_years(const Rule *rule, const Date *object, Period target,
                                      WindowVisitor *visitor)
{
    Period origins = {INT64_MAX, INT64_MIN};
    window_foreach_origin(&visitor->parent->window, target, extend_bounds, &origins);
    /* With OFFSET, the last member of a year extends into the next. */
    const int first = epoch_minutes_to_date(origins.start).field[FIELD_YEAR] -
                      (rule_get_date_set(rule)->step_offset != 0);
    const int last = epoch_minutes_to_date(origins.end - 1).field[FIELD_YEAR];
    for (int year = MAX(first, FIRST_YEAR); year <= MIN(last, LAST_YEAR); year++)
        if (!date_set_foreach_period(rule_get_date_set(rule), object, year, apply_window, visitor))
            return;
}

/* Returns whether each object requires exactly the member of `parent` with the same date. */
static bool has_identity_mapping(const Rule *rule, const Parent *parent)
{
    const DateSet *object_set = rule_get_date_set(rule);
    const DateSet *date_set = pattern_get_date_set(parent->pattern);
    return date_set->fields == object_set->fields && !date_set->step && !object_set->step &&
           window_is_identity(&parent->window);
}

void parent_foreach_date(const Rule *rule, const Parent *parent, const Date *object,
                         DateVisitor *visit, void *data)
{
    const DateSet *object_set = rule_get_date_set(rule);
    const DateSet *date_set = pattern_get_date_set(parent->pattern);
    if (!(date_set->filtered_fields & ~date_set->fields) &&
        (has_identity_mapping(rule, parent) || !date_set->fields)) {
        const Date date = date_set->fields ? *object : DATE_UNSET;
        if (date_set_passes_filters(date_set, &date))
            visit(&date, data);
        return;
    }
    DateIterator iterator = {.date_set = date_set, .visit = visit, .data = data};
    iterator.is_sorted = date_set_is_contiguous(object_set) || !object_set->fields;
    WindowVisitor visitor = {parent, date_iterator_add, &iterator};
    int first, last;
    if (date_set_has_year(object_set))
        date_set_foreach_period(object_set, object, object->field[FIELD_YEAR], apply_window,
                                &visitor);
    else if (date_set_get_years(date_set, &first, &last))
        apply_window_in_all_years(rule, object, calendar_get_years(date_set->calendar, first, last),
                                  &visitor);
    else
        date_set_foreach_period(object_set, object, ANY_LEAP_YEAR, apply_window, &visitor);
    date_iterator_finish(&iterator);
}

typedef struct {
    DateIterator iterator;
    const Date *member; /* nullptr for any */
    Period period;
    bool found;
} MemberSearch;

static bool check_member(const Date *date, void *data)
{
    MemberSearch *search = data;
    search->found |= !search->member || memcmp(date, search->member, sizeof *date) == 0;
    return !search->found;
}

static bool search_period(Period period, void *data)
{
    MemberSearch *search = data;
    const Period intersection = {MAX(period.start, search->period.start),
                                 MIN(period.end, search->period.end)};
    return intersection.start >= intersection.end ||
           date_iterator_add(intersection, &search->iterator);
}

static bool has_member_in(const Rule *rule, const Parent *parent, const Date *object,
                          const Date *member, Period period)
{
    const DateSet *date_set = pattern_get_date_set(parent->pattern);
    MemberSearch search = {.member = member, .period = period};
    search.iterator = (DateIterator){.date_set = date_set, .visit = check_member, .data = &search};
    parent_foreach_period(rule, parent, object, period, search_period, &search);
    date_iterator_finish(&search.iterator);
    return search.found;
}

bool parent_covers_member(const Rule *rule, const Parent *parent, const Date *object,
                          const Date *member)
{
    return has_member_in(rule, parent, object, member,
                         date_set_get_period(pattern_get_date_set(parent->pattern), member));
}

static bool check_overlap(const Date *date, void *data)
{
    MemberSearch *search = data;
    search->found |=
        period_overlaps(date_set_get_period(search->iterator.date_set, date), search->period);
    return !search->found;
}

bool parent_overlaps_range(const Rule *rule, const Parent *parent, const Date *object, Period range)
{
    if (parent->has_unbounded_year)
        return has_member_in(rule, parent, object, nullptr, range);
    MemberSearch search = {.iterator.date_set = pattern_get_date_set(parent->pattern),
                           .period = range};
    parent_foreach_date(rule, parent, object, check_overlap, &search);
    return search.found;
}

void parent_foreach_period(const Rule *rule, const Parent *parent, const Date *object, Period span,
                           PeriodVisitor *visit, void *data)
{
    apply_window_in_all_years(rule, object, span, &(WindowVisitor){parent, visit, data});
}

void parent_foreach_child_date(const Rule *rule, const Parent *parent, const Binding *member,
                               DateVisitor *visit, void *data)
{
    if (has_identity_mapping(rule, parent) && !rule_get_date_set(rule)->filtered_fields &&
        !pattern_is_ranged(parent->pattern)) {
        visit(&member->date, data);
        return;
    }
    DateIterator iterator = {
        .date_set = rule_get_date_set(rule), .visit = visit, .data = data, .is_sorted = true};
    const DateSet *date_set = pattern_get_date_set(parent->pattern);
    Period period = pattern_get_member_period(parent->pattern, member);
    /* A range stands for every step that it overlaps. */
    if (pattern_is_ranged(parent->pattern) && date_set->step)
        period = (Period){date_set_get_enclosing_member(date_set, period.start).start,
                          date_set_get_enclosing_member(date_set, period.end - 1).end};
    window_foreach_origin(&parent->window, period, date_iterator_add, &iterator);
    date_iterator_finish(&iterator);
}

EpochMinutes parent_get_frontier(const Rule *rule, const Parent *parent, const Date *object)
{
    const Period period = date_set_get_period(rule_get_date_set(rule), object);
    const Period last = window_get_last(&parent->window, period);
    return MIN(period.start, last.start);
}

bool parent_provides_dates(const Parent *parent)
{
    return parent->shares_year && !parent->is_script &&
           (!parent->is_recursive || window_is_identity(&parent->window));
}

static bool add_length(Period period, void *data)
{
    *(double *)data += (double)(period.end - period.start);
    return true;
}

double parent_estimate_date_count(const Rule *rule, const Parent *parent)
{
    const DateSet *object_set = rule_get_date_set(rule);
    const DateSet *date_set = pattern_get_date_set(parent->pattern);
    const DateWindow *window = &parent->window;
    const double size = window_get_size(window);
    Date sample = epoch_minutes_to_date(day_to_epoch_minutes(ANY_LEAP_YEAR, 1, 1));
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (!(object_set->fields & FIELD_BIT(field)))
            sample.field[field] = FIELD_UNSET;
    double length = 0;
    date_set_foreach_period(object_set, &sample, ANY_LEAP_YEAR, add_length, &length);
    int first, last;
    if (!date_set_has_year(object_set) && date_set_get_years(date_set, &first, &last))
        length *= last - first + 1;
    const double period_count = size * length / (double)date_set_get_member_length(object_set);
    double minutes = size * length;
    /* Overlapping shifts only extend a contiguous period. */
    for (size_t i = 0; i < window->shift_count && date_set_is_contiguous(object_set); i++)
        if (window->shifts[i].first != window->shifts[i].last)
            minutes = MIN(minutes, length + size * shift_get_unit_length(&window->shifts[i]));
    if (window->has_since)
        minutes += period_count * DATE_FIELDS[window->since_unit].minutes *
                   (window->is_since_week ? DAYS_PER_WEEK : 1);
    return MAX(period_count, minutes / (double)date_set_get_member_length(date_set));
}

size_t parent_get_quorum(const Rule *rule, const Parent *parent, size_t expected)
{
    if (parent->is_script)
        return 0;
    if (!parent->has_min)
        return rule->any_parent ? 0 : MAX(parent->has_unbounded_year ? 1 : expected, 1);
    if (parent->min_percent)
        return MAX((expected * parent->min_percent + 99) / 100, 1);
    /* A complete short month satisfies any MIN. */
    const unsigned captures = rule_get_capture_mask(rule);
    const bool has_one_file_per_date =
        !parent->gathers || (parent->latest && !pattern_is_ranged(parent->pattern) &&
                             !(pattern_get_capture_mask(parent->pattern) & ~captures));
    const bool is_complete_list =
        has_one_file_per_date && !parent->has_unbounded_year && expected > 0;
    return is_complete_list ? MIN(parent->min_count, expected) : parent->min_count;
}
