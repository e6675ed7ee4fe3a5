#include "tests/run/run_fixture.h"

#include "rules/syntax/load.h"

#include <signal.h>
#include <string.h>

static RuleSet *load_rules(const char *rules)
{
    const RuleRequest request = {.file = strstr(rules, " <-") ? "Drakefile" : "dependencies.dat",
                                 .first_year = 2000};
    write_file(request.file, rules);
    g_autoptr(GError) error = nullptr;
    RuleSet *loaded = rules_load(&request, &error);
    ck_assert_msg(loaded, "%s", error ? error->message : "");
    return loaded;
}

static unsigned find_parent_entry(const Rule *rule, const char *path)
{
    Binding binding;
    for (unsigned entry = 0; entry < rule->parent_count; entry++)
        if (pattern_match(rule->parents[entry].pattern, path, &binding))
            return entry;
    ck_abort_msg("%s is no parent of the rule", path);
    return 0;
}

static void on_finished(void *data)
{
    sem_post(&((RunFixture *)data)->finished);
}

RunFixture *run_fixture_new(const char *rules, const char *object, const char *const *parents)
{
    RunFixture *fixture = g_new0(RunFixture, 1);
    fixture->rules = load_rules(rules);
    sem_init(&fixture->finished, 0, 0);
    fixture->run =
        (CommandRun){.scratch_directory = "scratch", .on_finished = on_finished, .data = fixture};
    Invocation *invocation = &fixture->run.invocation;
    const Rule *rule = ruleset_find(fixture->rules, object, 0, &invocation->binding, nullptr);
    ck_assert_msg(rule, "no rule makes %s", object);
    invocation->rule = rule;

    PathArgument *objects = g_new(PathArgument, rule->object_count);
    for (unsigned i = 0; i < rule->object_count; i++) {
        char path[PATH_MAX];
        ck_assert(pattern_format(rule->objects[i], &invocation->binding, path));
        objects[i] = (PathArgument){format_string("%s", path), i};
    }
    invocation->objects = objects;
    invocation->object_count = rule->object_count;

    invocation->parent_count = g_strv_length((char **)parents);
    PathArgument *arguments = g_new(PathArgument, invocation->parent_count);
    for (size_t i = 0; parents[i]; i++)
        arguments[i] = (PathArgument){parents[i], find_parent_entry(rule, parents[i])};
    invocation->parents = arguments;
    return fixture;
}

void run_fixture_free(RunFixture *fixture)
{
    g_free((PathArgument *)fixture->run.invocation.objects);
    g_free((PathArgument *)fixture->run.invocation.parents);
    g_free(fixture->run.error_message);
    g_clear_pointer(&fixture->run.log, g_bytes_unref);
    ruleset_unref(fixture->rules);
    sem_destroy(&fixture->finished);
    g_free(fixture);
}

static void *run_thread(void *data)
{
    RunFixture *fixture = data;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    fixture->executor->start(fixture->executor, &fixture->run);
    return nullptr;
}

void run_fixture_start(RunFixture *fixture, Executor *executor)
{
    static Executor *local;
    if (!executor && !local)
        local = local_executor_new();
    fixture->executor = executor ? executor : local;
    ck_assert_int_eq(pthread_create(&fixture->thread, nullptr, run_thread, fixture), 0);
}

void run_fixture_wait(RunFixture *fixture)
{
    begin_step(fixture->run.invocation.rule->command.text);
    pthread_join(fixture->thread, nullptr);
    while (sem_wait(&fixture->finished) != 0)
        continue;
}

RunFixture *run_fixture_execute(const char *rules, const char *object, const char *const *parents)
{
    RunFixture *fixture = run_fixture_new(rules, object, parents);
    run_fixture_start(fixture, nullptr);
    run_fixture_wait(fixture);
    return fixture;
}

const char *run_fixture_get_log(const RunFixture *fixture)
{
    size_t size = 0;
    const char *bytes = fixture->run.log ? g_bytes_get_data(fixture->run.log, &size) : "";
    return format_string("%.*s", (int)size, bytes);
}

void expect_success(const RunFixture *fixture)
{
    ck_assert_msg(fixture->run.status == RUN_SUCCEEDED, "%s: %s\n%.1000s",
                  fixture->run.invocation.rule->command.text, fixture->run.error_message,
                  run_fixture_get_log(fixture));
}

void expect_failure(const RunFixture *fixture, RunStatus status, const char *expected_fragment)
{
    const CommandRun *run = &fixture->run;
    ck_assert_msg(run->status == status && strstr(run->error_message, expected_fragment),
                  "%s: %s\n%.1000s", run->invocation.rule->command.text,
                  run->error_message ? run->error_message : "it succeeded",
                  run_fixture_get_log(fixture));
}

void expect_log(const char *rules, const char *object, const char *const *parents,
                const char *expected_log)
{
    g_autoptr(RunFixture) fixture = run_fixture_execute(rules, object, parents);
    expect_success(fixture);
    ck_assert_msg(g_str_equal(run_fixture_get_log(fixture), expected_log),
                  "%s\nprinted: %.1000s\nand not: %.1000s", rules, run_fixture_get_log(fixture),
                  expected_log);
}
