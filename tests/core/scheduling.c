/* The order and number of runs, with one slot, an injected clock and an executor that starts no
 * process. */
#include "cache/runtime/runtime.h"
#include "tests/ingest/engine_fixture.h"

static const char RULES[] = "day/{n};in/{n};cat DEPEND > OBJECT;\n"
                            "all;day/{n};cat DEPEND > OBJECT;\n"
                            "left,right;in/1;tee OBJECT1 < DEPEND > OBJECT2;\n"
                            "bad;in/1;exit 1 > OBJECT;\n"
                            "top;bad;cat DEPEND > OBJECT;\n"
                            "Option;max-age;1m;\n"
                            "aging;in/1;cat DEPEND > OBJECT;\n"
                            "Option;Limit_MinTimeToLastExec;1m;\n"
                            "rare;in/1;cat DEPEND > OBJECT;\n";

static GString *runs;

/* Logs the base name of the first object, and writes the same content to each. */
static void start_run(Executor *, CommandRun *run)
{
    const Invocation *invocation = &run->invocation;
    g_autofree char *name = g_path_get_basename(invocation->objects[0].path);
    g_string_append_printf(runs, "%s%s", runs->len > 0 ? " " : "", name);
    run->status = g_str_equal(name, "bad") ? RUN_FAILED : RUN_SUCCEEDED;
    run->error_message = run->status == RUN_FAILED ? g_strdup("injected failure") : nullptr;
    for (size_t i = 0; run->status == RUN_SUCCEEDED && i < invocation->object_count; i++)
        g_file_set_contents(invocation->objects[i].path, "result", -1, nullptr);
    run->on_finished(run->data);
}

static void cancel_run(Executor *, CommandRun *)
{
}

static void free_executor(Executor *)
{
}

static void ignore_content(const Content *, int, void *)
{
}

static void ignore_progress(const BuildProgress *, void *)
{
}

static void ignore_error(const char *, ObjectState, const char *, void *)
{
}

static void ignore_result(const BuildProgress *, const GError *, void *)
{
}

/* "read:PATH" and "build:PATH" start a request, "edit:PATH" changes a source, and "wait:N" lets the
 * requests finish and then advances the clock by N seconds. */
static void run_action(const char *action)
{
    static const BuildObserver OBSERVER = {ignore_progress, ignore_error, ignore_result};
    static unsigned edit_count;
    char *operand = strchr(action, ':') + 1;
    if (g_str_has_prefix(action, "read")) {
        vfs_request_content(engine_get_vfs(get_engine()), operand, &(Caller){}, ignore_content,
                            nullptr);
    } else if (g_str_has_prefix(action, "build")) {
        build_start(engine_get_runtime(get_engine()),
                    &(BuildRequest){.selection.paths = (char *[]){operand, nullptr}}, &OBSERVER,
                    nullptr);
    } else if (g_str_has_prefix(action, "edit")) {
        write_file(operand, format_string("edit %u", ++edit_count));
    } else {
        advance_clock(0);
        advance_clock(g_ascii_strtoll(operand, nullptr, 10) * SECOND);
    }
}

static const struct {
    const char *actions, *expected_runs;
} CASES[] = {
    {"read:all", "1 2 3 all"},
    {"read:day/2 read:day/2 wait:0 read:day/2", "2"},
    {"read:left read:right", "left"},
    /* A result that comes out the same does not rebuild its children. */
    {"read:all wait:0 edit:in/2 read:all", "1 2 3 all 2"},
    /* Once the sources are hashed, `build` takes the free slot, and the reader the next. */
    {"read:all wait:0 edit:in/1 edit:in/2 edit:in/3 read:bad wait:0 build:day read:bad read:left",
     "1 2 3 all bad 1 left 2 3"},
    {"read:top wait:9 read:top", "bad"},
    {"read:top wait:10 read:top", "bad bad"},
    {"read:top wait:1 build:top", "bad bad"},
    {"read:aging wait:59 read:aging", "aging"},
    {"read:aging wait:60 read:aging", "aging aging"},
    {"read:rare wait:59 edit:in/1 read:rare", "rare"},
    {"read:rare wait:60 edit:in/1 read:rare", "rare rare"},
};

SCENARIO_EACH(scheduler_runs_expected_jobs, CASES)
{
    static Executor executor = {start_run, cancel_run, free_executor};
    runs = g_string_new(nullptr);
    write_rules(RULES);
    run_checked("mkdir in; touch in/1 in/2 in/3");
    start_engine_with("2024-01-01 12:00", &(EngineOptions){.jobs = 1, .local_executor = &executor});
    g_auto(GStrv) actions = g_strsplit(CASES[row].actions, " ", 0);
    for (char **action = actions; *action; action++)
        run_action(*action);
    advance_clock(0);
    stop_engine();
    ck_assert_str_eq(runs->str, CASES[row].expected_runs);
}
