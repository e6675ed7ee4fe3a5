/* The oracle's state, shared by its parts. */
#pragma once

#include "tests/property/oracle.h"

typedef struct {
    MemberId member;
    int entry;
    const char *content;
    gint64 mtime; /* 0 unless it is known for a source */
    unsigned change_tick;
    bool is_retained;
} OracleInput;

typedef struct {
    int rule_index, revision;
    GArray *inputs;
    const char *content;
    unsigned build_tick;
    bool predates_force;
    unsigned displaced_tick; /* when it was replaced for having inputs outside the windows; or 0 */
} OracleResult;

typedef enum {
    KIND_ABSENT,
    KIND_BUILDABLE,
    KIND_KEPT
} OracleKind;

typedef enum {
    OUTCOME_FRESH,    /* perhaps evicted */
    OUTCOME_OUTDATED, /* by one of its own parents */
    OUTCOME_STALE     /* it needs a command, or a parent is not fresh */
} OracleOutcome;

typedef struct {
    OracleSource source;
    GPtrArray *results; /* in the order of their last builds */
    OracleResult *current;
    unsigned current_tick; /* when the content of `current` last changed */
    GArray *retained;      /* OracleInput */
    bool is_forced;
    /* These are valid while `resolved_generation` is the oracle's. */
    unsigned resolved_generation;
    OracleKind kind;
    int rule_index;
    GArray *parents;
    bool is_partial;
    /* These are valid during one request. */
    unsigned evaluated_request, failed_request;
    OracleOutcome outcome;
} OracleFile;

constexpr int FILE_COUNT = MAX_TYPES * DAY_COUNT * STATION_COUNT * VERSION_COUNT;

struct Oracle {
    const GeneratedProject *project;
    unsigned generation, request, tick;
    GHashTable *stored; /* contents */
    bool is_type_purged[MAX_TYPES], has_type_lost_file[MAX_TYPES];
    OracleFile files[FILE_COUNT];
};

#define FOR_EACH_INPUT(input, inputs)                                                              \
    for (OracleInput *input = get_input(inputs, 0); input;                                         \
         input = get_input(inputs, input - get_input(inputs, 0) + 1))

static inline OracleInput *get_input(const GArray *inputs, ptrdiff_t index)
{
    return inputs && index < inputs->len ? &g_array_index(inputs, OracleInput, index) : nullptr;
}

static inline GArray *input_array_new(void)
{
    return g_array_new(false, false, sizeof(OracleInput));
}

static inline int get_file_index(MemberId member)
{
    const int day_index = member.type * DAY_COUNT + member.day;
    return (day_index * STATION_COUNT + member.station) * VERSION_COUNT + member.version;
}

#define GET_FILE(oracle, member) (&(oracle)->files[get_file_index(member)])

static inline const OracleInput *find_input(const GArray *inputs, MemberId member)
{
    FOR_EACH_INPUT (input, inputs)
        if (get_file_index(input->member) == get_file_index(member))
            return input;
    return nullptr;
}

static inline bool is_source(const Oracle *oracle, MemberId member)
{
    return member.type < oracle->project->source_count;
}

static inline bool is_dated(const Oracle *oracle, int type)
{
    return oracle->project->types[type].granularity != UNDATED;
}

/* Returns whether the dates of `object` bound those of its parents of `type`. */
static inline bool is_bounded(const Oracle *oracle, MemberId object, int type)
{
    return is_dated(oracle, object.type) && is_dated(oracle, type);
}

static inline bool is_stored(const Oracle *oracle, const OracleResult *result)
{
    return result && g_hash_table_contains(oracle->stored, result->content);
}

static inline const GeneratedRule *get_rule(const Oracle *oracle, MemberId object)
{
    const int producer = project_get_producer(oracle->project, object.type);
    return &oracle->project->types[producer].rules[GET_FILE(oracle, object)->rule_index];
}

/* Runs no command if `runs` is nullptr, and none for an evicted result that is up to date. */
OracleOutcome update_object(Oracle *oracle, MemberId object, GPtrArray *runs);

/* oracle_parents.c */

/* Resolves `member`. */
bool member_exists(Oracle *oracle, MemberId member);
bool has_missing_parent(Oracle *oracle, const OracleResult *result);

/* Sets the parents of `object` under its rule, with `retained` in place of missing sources. Returns
 * whether they suffice. Stops at an entry without its quorum, unless `with_all_entries`. */
bool collect_parents(Oracle *oracle, MemberId object, const GArray *retained,
                     bool with_all_entries);

/* Returns the first days of the first and the last period that `spec` requests. */
DayRange get_requested_days(const Oracle *oracle, MemberId object, const ParentSpec *spec);
bool has_parent_from(Oracle *oracle, MemberId object, const ParentSpec *spec, int day);

/* oracle_purges.c */

/* With `by_rule`, `result` belongs to the present windows, and may displace the current one. */
void set_current(Oracle *oracle, MemberId object, OracleResult *result, bool by_rule);

/* For an `object` whose current result was built by its rule. */
OracleKind resolve_stored_result(Oracle *oracle, MemberId object, bool has_parents);

/* For a kept `object` whose parents have their contents. */
OracleResult *find_result_of_present_rule(Oracle *oracle, MemberId object);
bool has_unapplied_source(Oracle *oracle, MemberId object);

/* Returns a new array of the parents of `object` that a build retains, or nullptr if its rule has
 * no optional dated entry. */
GArray *list_sources_to_retain(Oracle *oracle, MemberId object);
