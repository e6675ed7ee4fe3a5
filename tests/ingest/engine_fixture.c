#include "tests/ingest/engine_fixture.h"

#include "cache/query/status.h"
#include "cache/runtime/runtime.h"
#include "cache/vfs/vfs.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static constexpr unsigned POLL_INTERVAL_MICROSECONDS = 200;

static _Atomic Time current_time;
static Loop *loop;
static Engine *engine;
static EngineOptions engine_options;
static uint64_t reported_run_count, earlier_run_count;

static Time get_current_time(const Clock *)
{
    return current_time;
}

static Time parse_time(const char *timestamp)
{
    struct tm fields = {};
    ck_assert_ptr_nonnull(strptime(timestamp, "%F %R", &fields));
    return timegm(&fields) * SECOND;
}

static void wait_until_idle(void)
{
    begin_step("waiting for the engine to become idle");
    loop_iterate(loop, false);
    while (!runtime_is_idle(engine_get_runtime(engine))) {
        g_usleep(POLL_INTERVAL_MICROSECONDS);
        loop_iterate(loop, false);
    }
}

static void log_as_daemon(const char *, GLogLevelFlags, const char *message, void *)
{
    g_autofree char *path = g_build_filename(g_getenv("SANDBOX"), "log", "daemon", nullptr);
    FILE *log = fopen(path, "ae");
    ck_assert_ptr_nonnull(log);
    fprintf(log, "%s\n", message);
    fclose(log);
}

static void on_started(const GError *error, void *)
{
    ck_assert_msg(!error, "%s", error ? error->message : "");
}

static void open_engine(void)
{
    g_autoptr(GError) error = nullptr;
    engine_options.resident = true;
    engine_options.rules.file = access("Drakefile", F_OK) == 0 ? "Drakefile" : "dependencies.dat";
    engine = engine_open(loop, &engine_options, &error);
    ck_assert_msg(engine, "%s", error ? error->message : "");
    engine_start(engine, on_started, nullptr);
    wait_until_idle();
}

Engine *get_engine(void)
{
    return engine;
}

void start_engine_at(const char *timestamp)
{
    start_engine_with(timestamp, &(EngineOptions){});
}

void start_engine_with(const char *timestamp, const EngineOptions *options)
{
    static const Clock CLOCK = {.get_wall_time = get_current_time};
    g_setenv("TZ", "GMT0BST,M3.5.0/1,M10.5.0", true);
    tzset();
    signal(SIGIO, SIG_IGN);
    g_log_set_default_handler(log_as_daemon, nullptr);
    current_time = parse_time(timestamp);
    engine_options = *options;
    loop = loop_new(&CLOCK);
    open_engine();
}

void advance_clock(Time duration)
{
    current_time += duration;
    wait_until_idle();
}

void set_clock(const char *timestamp)
{
    advance_clock(parse_time(timestamp) - current_time);
}

void restart_engine(void)
{
    earlier_run_count += job_table_get_start_count(runtime_get_jobs(engine_get_runtime(engine)));
    engine_close(engine);
    open_engine();
}

void stop_engine(void)
{
    g_clear_pointer(&engine, engine_close);
    g_clear_pointer(&loop, loop_free);
}

static void on_read_done(const Content *content, int error, void *data)
{
    char path[PATH_MAX];
    if (content)
        blob_get_path(store_get_blobs(runtime_get_store(engine_get_runtime(engine))),
                      content->blob.digest, path);
    *(const char **)data = content ? read_file(path) : g_strerror(error);
}

const char *read_from_engine(const char *path)
{
    const char *result = nullptr;
    vfs_request_content(engine_get_vfs(engine), path, &(Caller){.program = "test"}, on_read_done,
                        (void *)&result);
    wait_until_idle();
    ck_assert_ptr_nonnull(result);
    return result;
}

typedef struct {
    const char *path, *reason;
} RetrySearch;

static void find_retry_reason(const QueueEntry *entry, void *data)
{
    RetrySearch *search = data;
    if (entry->state == QUEUE_RETRY_LATER && g_str_equal(entry->path, search->path))
        search->reason = format_string("%s", entry->reason);
}

const char *get_retry_reason(const char *path)
{
    RetrySearch search = {path, ""};
    query_jobs(engine_get_runtime(engine), find_retry_reason, &search);
    return search.reason;
}

unsigned take_run_count(void)
{
    const uint64_t previous_count = reported_run_count;
    reported_run_count =
        earlier_run_count + job_table_get_start_count(runtime_get_jobs(engine_get_runtime(engine)));
    return (unsigned)(reported_run_count - previous_count);
}
