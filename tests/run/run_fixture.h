/* Runs one rule's command in the scenario's directory, as a job would. */
#pragma once

#include "cache/run/run.h"
#include "rules/model/ruleset.h"
#include "tests/support/scenario.h"

#include <pthread.h>
#include <semaphore.h>

#define PATHS(...) ((const char *const[]){__VA_ARGS__, nullptr})
#define NO_PATHS ((const char *const[]){nullptr})

typedef struct {
    CommandRun run;
    RuleSet *rules;
    Executor *executor;
    pthread_t thread;
    sem_t finished;
} RunFixture;

/* Prepares the run for `object`. `rules` is parsed as a Drakefile if it contains " <-". */
RunFixture *run_fixture_new(const char *rules, const char *object, const char *const *parents);
void run_fixture_free(RunFixture *fixture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RunFixture, run_fixture_free)

/* Starts the run on a new thread. A nullptr `executor` selects a local one. */
void run_fixture_start(RunFixture *fixture, Executor *executor);
void run_fixture_wait(RunFixture *fixture);

/* Creates a fixture, runs it locally and waits for it. */
RunFixture *run_fixture_execute(const char *rules, const char *object, const char *const *parents);

const char *run_fixture_get_log(const RunFixture *fixture);
void expect_success(const RunFixture *fixture);
void expect_failure(const RunFixture *fixture, RunStatus status, const char *expected_fragment);

/* Asserts that the command succeeds and prints exactly `expected_log`. */
void expect_log(const char *rules, const char *object, const char *const *parents,
                const char *expected_log);
