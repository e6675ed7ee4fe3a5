#include "cache/gc/gc_scheduler.h"

#include "cache/gc/collector.h"

#include <errno.h>

/* Stored in the index since format 1, so it cannot be renamed. */
static const char STATE_TOPIC[] = "janitor";

static constexpr Time MINUTE = 60 * SECOND;
static constexpr Time GRACE_PERIOD = 2 * SECOND; /* from a reader's stat to its open */
static constexpr Time CHECK_DELAY = SECOND / 10;
static constexpr Time IDLE_CHECK_INTERVAL = 10 * MINUTE;
static constexpr Time FULL_SCAN_INTERVAL = 60 * MINUTE;
static constexpr Time DROP_INTERVAL = 24 * FULL_SCAN_INTERVAL;
static constexpr Time PAUSE_FACTOR = 10; /* the pause after a pass, as a multiple of its duration */

/* Stored as is, so that each `build` need not rediscover that nothing is evictable. */
typedef struct {
    Time drop_time;      /* of the last pass that dropped superseded versions */
    Time full_scan_time; /* of the last pass that started from the oldest blob */
    Time horizon;
    uint64_t unreclaimable_bytes; /* the store's size when nothing was evictable; otherwise 0 */
    uint64_t max_size;            /* that `horizon` and `unreclaimable_bytes` are valid for */
} GcState;

struct GcScheduler {
    Runtime *runtime;
    const EngineOptions *options;
    Loop *loop;
    Store *store;
    Timer timer;
    GcPass *pass; /* nullptr between passes */
    GcState state;
    Time pass_duration, next_pass_time, retry_delay;
    unsigned pause_count;
    bool has_store_grown;
    bool was_last_pass_idle; /* it removed nothing */
};

static void schedule_check(GcScheduler *scheduler, Time delay)
{
    timer_set_earliest(scheduler->loop, &scheduler->timer, loop_get_time(scheduler->loop) + delay);
}

static void save_state(const GcScheduler *scheduler)
{
    index_set_metadata(store_get_index(scheduler->store), STATE_TOPIC, "", &scheduler->state,
                       sizeof scheduler->state);
}

static void load_state(GcScheduler *scheduler)
{
    if (index_get_metadata_record(store_get_index(scheduler->store), STATE_TOPIC, "",
                                  &scheduler->state, sizeof scheduler->state)) {
        return;
    }
    scheduler->state = (GcState){.drop_time = loop_get_time(scheduler->loop)};
    save_state(scheduler);
}

/* Also true if the clock has been set back. */
static bool has_elapsed(Time now, Time start, Time interval)
{
    return now < start || now >= start + interval;
}

static void start_pass_if_due(GcScheduler *scheduler, Time grace_period)
{
    load_state(scheduler);
    GcState *state = &scheduler->state;
    const Time now = loop_get_time(scheduler->loop);
    const uint64_t max_size = scheduler->options->max_size;
    const StoreUsage usage = store_get_usage(scheduler->store);
    const bool is_drop_due = (scheduler->options->resident || scheduler->has_store_grown) &&
                             has_elapsed(now, state->drop_time, DROP_INTERVAL);
    const bool is_full_scan_due =
        state->max_size != max_size || has_elapsed(now, state->full_scan_time, FULL_SCAN_INTERVAL);
    if (!is_drop_due && (!usage_exceeds_limits(usage, max_size) ||
                         (!is_full_scan_due && usage.blob_bytes == state->unreclaimable_bytes)))
        return;
    if (is_drop_due)
        state->drop_time = now;
    if (is_full_scan_due)
        *state =
            (GcState){.drop_time = state->drop_time, .full_scan_time = now, .max_size = max_size};
    scheduler->pass_duration = 0;
    scheduler->pass = gc_pass_new(scheduler->runtime, &(GcOptions){.drops_superseded = is_drop_due,
                                                                   .max_size = max_size,
                                                                   .with_headroom = true,
                                                                   .horizon = state->horizon,
                                                                   .grace_period = grace_period});
}

/* While a limit cannot be met, each new result starts a pass; only the first of those is logged. */
static void log_pass(GcScheduler *scheduler, const GcResult *result)
{
    const bool is_idle = result->dropped_count + result->evicted_count == 0;
    g_autofree char *summary = gc_result_describe(result);
    if (!is_idle || !scheduler->was_last_pass_idle)
        g_message("gc: %s", summary);
    scheduler->was_last_pass_idle = is_idle;
}

static void end_pass(GcScheduler *scheduler, const GcResult *result)
{
    const bool exceeds_limits = result->exceeds_max_size || result->is_disk_low;
    log_pass(scheduler, result);
    scheduler->state.horizon = result->horizon;
    scheduler->state.unreclaimable_bytes =
        exceeds_limits && !result->has_deferred ? result->blob_bytes : 0;
    save_state(scheduler);
    scheduler->next_pass_time =
        loop_get_time(scheduler->loop) + scheduler->pass_duration * PAUSE_FACTOR;
    /* Exponential backoff, because a file may stay open for weeks. */
    if (exceeds_limits && result->has_deferred) {
        schedule_check(scheduler, scheduler->retry_delay);
        scheduler->retry_delay = MIN(2 * scheduler->retry_delay, IDLE_CHECK_INTERVAL);
    }
    g_clear_pointer(&scheduler->pass, gc_pass_free);
}

static void run_step(GcScheduler *scheduler)
{
    const Time start_time = loop_get_monotonic_time(scheduler->loop);
    runtime_enter(scheduler->runtime);
    const GcResult *result = gc_pass_step(scheduler->pass);
    scheduler->pass_duration += loop_get_monotonic_time(scheduler->loop) - start_time;
    if (result)
        end_pass(scheduler, result);
    runtime_leave(scheduler->runtime);
}

static void on_timer(void *data)
{
    GcScheduler *scheduler = data;
    if (runtime_is_stopping(scheduler->runtime) || scheduler->pause_count > 0)
        return;
    const bool is_started = runtime_is_started(scheduler->runtime);
    const Time delay = scheduler->next_pass_time - loop_get_time(scheduler->loop);
    if (!is_started || delay > 0) {
        schedule_check(scheduler, is_started ? MIN(delay, MINUTE) : SECOND);
        return;
    }
    if (!scheduler->pass)
        start_pass_if_due(scheduler, GRACE_PERIOD);
    if (scheduler->pass)
        run_step(scheduler);
    if (scheduler->pass || scheduler->options->resident)
        schedule_check(scheduler, scheduler->pass ? 1 : IDLE_CHECK_INTERVAL);
}

static void on_store_grown(void *data)
{
    GcScheduler *scheduler = data;
    scheduler->has_store_grown = true;
    scheduler->retry_delay = GRACE_PERIOD;
    schedule_check(scheduler, CHECK_DELAY);
}

/* A job that found the disk full has added nothing, but shows that a pass is due. */
static void on_job_ended(ActiveJob *active, void *scheduler)
{
    if (g_error_matches(active->job.error, CACHE_ERROR, ENOSPC))
        on_store_grown(scheduler);
}

static void list_errors(GPtrArray *messages, void *data)
{
    const GcScheduler *scheduler = data;
    const uint64_t free_bytes = store_get_usage(scheduler->store).free_bytes;
    if (free_bytes >= MIN_FREE_BYTES)
        return;
    g_autofree char *size = g_format_size_full(free_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_ptr_array_add(
        messages,
        g_strdup_printf("the store's disk is low on space: %s free, less than 2 GiB", size));
}

GcScheduler *gc_scheduler_new(Runtime *runtime)
{
    GcScheduler *scheduler = g_new(GcScheduler, 1);
    *scheduler = (GcScheduler){runtime,
                               runtime_get_options(runtime),
                               runtime_get_loop(runtime),
                               runtime_get_store(runtime),
                               {.callback = on_timer, .data = scheduler},
                               .retry_delay = GRACE_PERIOD};
    runtime_add_observer(runtime, &(RuntimeObserver){.job_ended = on_job_ended,
                                                     .list_errors = list_errors,
                                                     .data = scheduler});
    store_set_growth_callback(scheduler->store, on_store_grown, scheduler);
    if (scheduler->options->resident)
        schedule_check(scheduler, CHECK_DELAY);
    return scheduler;
}

void gc_scheduler_free(GcScheduler *scheduler)
{
    g_clear_pointer(&scheduler->pass, gc_pass_free);
    if (runtime_is_started(scheduler->runtime) && !scheduler->options->resident &&
        (scheduler->has_store_grown || scheduler->options->max_size != 0))
        start_pass_if_due(scheduler, 0);
    while (scheduler->pass)
        run_step(scheduler);
    store_set_growth_callback(scheduler->store, nullptr, nullptr);
    timer_cancel(&scheduler->timer);
    g_free(scheduler);
}

void gc_scheduler_pause(GcScheduler *scheduler)
{
    scheduler->pause_count++;
}

void gc_scheduler_resume(GcScheduler *scheduler)
{
    if (--scheduler->pause_count == 0)
        schedule_check(scheduler, 0);
}
