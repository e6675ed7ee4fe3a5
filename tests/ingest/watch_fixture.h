/* Runs `derivefs watch` in the background, logging to $SANDBOX/log/daemon. */
#pragma once

#include "tests/support/scenario.h"

#define HIDE_AND_DELETE "Option;claim;hide;\nOption;after;delete;\n"
#define HIDE_AND_MOVE "Option;claim;hide;\nOption;after;move:done;\n"

/* Builds out/N.pdf from in/TN.DTA after the barrier `work`. Fails if the source is "bad". */
#define HOT_RULE                                                                                   \
    "out/{job}.pdf;in/T{job}.DTA;record_run {job} && wait_barrier work && grep -v bad DEPEND > "   \
    "OBJECT;\n"

/* These return once the control socket exists. A daemon that is still running when the scenario
 * ends must exit cleanly on SIGTERM. */
void start_watch(const char *options);
void watch_rules(const char *rules);
pid_t get_watch_pid(void);
void stop_watch(void);
void crash_watch(void);

void wait_for_jobs(const char *state, int job_count);

/* `names` is the complete listing of `directory`, sorted and separated by spaces. */
void wait_for_entries(const char *directory, const char *names);
void expect_entries(const char *directory, const char *names);

/* Replaces `path` atomically with a file that contains `line` and a newline. */
void upload_file(const char *path, const char *line);
