/* A resident engine in the scenario's own process, under a clock that the test sets. The time zone
 * is London's, where in 2024 the clocks went forward on 31 March and back on 27 October. */
#pragma once

#include "cache/engine/engine.h"
#include "tests/support/scenario.h"

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* These return once the engine has nothing left to do. Times are "YYYY-MM-DD HH:MM", in UTC. */
void start_engine_at(const char *timestamp);
/* `options` replaces the defaults; the rule file and `resident` are set in any case. */
void start_engine_with(const char *timestamp, const EngineOptions *options);
void set_clock(const char *timestamp);
void advance_clock(Time duration);
void restart_engine(void);

void stop_engine(void);
Engine *get_engine(void);

/* Returns what a reader would get: the content, or the text of the error. */
const char *read_from_engine(const char *path);

/* Returns the reason that `jobs` gives for a retry-later `path`, or "". */
const char *get_retry_reason(const char *path);

/* Returns the number of commands that have started since the last call. */
unsigned take_run_count(void);
