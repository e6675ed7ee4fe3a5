#include "cache/schedule/execution_limits.h"

#include "rules/model/limits.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

/* Every time zone changes its hour on a multiple of this. */
static constexpr int QUARTER_HOUR = 15 * 60;
static constexpr int SEARCH_SPAN = 15 * 24 * 60 * 60;
static constexpr size_t NAME_SIZE = 17;
static constexpr Time FILE_COUNT_RETRY_DELAY = SECOND;

static const char TOPIC[] = "last run";

typedef struct {
    uint64_t pattern_hash;
    Time last_run_time;
    TriggerId run_trigger, count_trigger;
    size_t file_count;
} LimitState;

struct LimitTable {
    Loop *loop;
    Store *store;
    GHashTable *states; /* by pattern hash, which is stable across reloads and restarts */
    TriggerId trigger;
    GString *message;
};

LimitTable *limit_table_new(Loop *loop, Store *store)
{
    LimitTable *table = g_new0(LimitTable, 1);
    table->loop = loop;
    table->store = store;
    table->states = g_hash_table_new_full(g_int64_hash, g_int64_equal, nullptr, g_free);
    table->message = g_string_new(nullptr);
    return table;
}

void limit_table_free(LimitTable *table)
{
    g_hash_table_unref(table->states);
    g_string_free(table->message, true);
    g_free(table);
}

TriggerId limit_table_new_trigger(LimitTable *table)
{
    return ++table->trigger;
}

static const char *format_note_name(const Rule *rule, char name[NAME_SIZE])
{
    g_snprintf(name, NAME_SIZE, "%016" PRIx64, rule->pattern_hash);
    return name;
}

static LimitState *get_state(LimitTable *table, const Rule *rule)
{
    LimitState *state = g_hash_table_lookup(table->states, &rule->pattern_hash);
    if (state)
        return state;
    state = g_new0(LimitState, 1);
    state->pattern_hash = rule->pattern_hash;
    g_hash_table_insert(table->states, &state->pattern_hash, state);
    char name[NAME_SIZE];
    index_get_metadata_record(store_get_index(table->store), TOPIC, format_note_name(rule, name),
                              &state->last_run_time, sizeof state->last_run_time);
    return state;
}

/* Returns the name of the option, or nullptr. */
static const char *find_closed_calendar_limit(const Limits *limits, time_t time)
{
    struct tm local;
    localtime_r(&time, &local);
    if (limits->weekdays != 0 && !(limits->weekdays & (1U << ((local.tm_wday + 6) % 7))))
        return "Limit_DayOfWeek";
    if (limits->hours != 0 && !(limits->hours & (1U << local.tm_hour)))
        return "Limit_Hour";
    return nullptr;
}

static Time find_next_open_time(const Limits *limits, Time earliest)
{
    const time_t start = earliest / SECOND;
    time_t time = start;
    while (time < start + SEARCH_SPAN && find_closed_calendar_limit(limits, time))
        time += QUARTER_HOUR - time % QUARTER_HOUR;
    return MAX(earliest, time * SECOND);
}

static size_t count_files(const FileLimit *limit)
{
    const char *directory = file_limit_get_directory(limit);
    g_autoptr(GDir) entries = g_dir_open(directory[0] ? directory : ".", 0, nullptr);
    size_t count = 0;
    for (const char *name = nullptr; entries && (name = g_dir_read_name(entries));)
        count += file_limit_matches_name(limit, name);
    return count;
}

const char *limit_table_check(LimitTable *table, const Rule *rule, TriggerId trigger,
                              Time *retry_time)
{
    const Limits *limits = &rule->options.limits;
    if (!limits_are_set(limits))
        return nullptr;
    LimitState *state = get_state(table, rule);
    const bool has_started = state->run_trigger == trigger;
    const Time now = loop_get_time(table->loop);
    const Time interval_end = has_started || state->last_run_time == 0
                                  ? now
                                  : MIN(state->last_run_time, now) + limits->min_interval * SECOND;
    const char *name = interval_end > now ? "Limit_MinTimeToLastExec"
                                          : find_closed_calendar_limit(limits, now / SECOND);
    if (name) {
        *retry_time = find_next_open_time(limits, MAX(now, interval_end));
        const time_t time = (*retry_time + SECOND - 1) / SECOND;
        struct tm local;
        char text[64];
        const size_t length =
            strftime(text, sizeof text, "%a %Y-%m-%d %H:%M", localtime_r(&time, &local));
        g_string_printf(table->message, "%s is closed; it opens on %.*s", name, (int)length, text);
        return table->message->str;
    }
    if (!limits->files || has_started)
        return nullptr;
    if (state->count_trigger != trigger)
        state->file_count = count_files(limits->files);
    state->count_trigger = trigger;
    if (file_limit_is_met(limits->files, state->file_count))
        return nullptr;
    *retry_time = now + FILE_COUNT_RETRY_DELAY;
    const char *directory = file_limit_get_directory(limits->files);
    g_string_printf(table->message, "Limit_FileCount is closed; it opens when %s has %s (now %zu)",
                    directory[0] ? directory : ".", file_limit_get_description(limits->files),
                    state->file_count);
    return table->message->str;
}

void limit_table_record_run(LimitTable *table, const Rule *rule, TriggerId trigger)
{
    if (!limits_are_set(&rule->options.limits))
        return;
    LimitState *state = get_state(table, rule);
    if (state->run_trigger == trigger)
        return;
    state->run_trigger = trigger;
    state->last_run_time = loop_get_time(table->loop);
    char name[NAME_SIZE];
    index_set_metadata(store_get_index(table->store), TOPIC, format_note_name(rule, name),
                       &state->last_run_time, sizeof state->last_run_time);
    /* Committed now, so that a crash cannot allow a second run. The store retries on failure. */
    if (rule->options.limits.min_interval != 0)
        store_commit(table->store, false, nullptr);
}
