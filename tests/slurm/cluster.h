/* A real Slurm for one scenario, and an executor that uses it. */
#pragma once

#include "cache/run/slurm/executor.h"
#include "tests/run/run_fixture.h"

/* `settings` are extra lines for slurm.conf, as shell words. The nodes have $SANDBOX/unseen/
 * mounted at the project's late/. */
void start_cluster(const char *settings);

/* The first call creates the executor. */
RunFixture *submit_run(const char *rules, const char *object, const char *const *parents);
void close_executor(void);

/* Returns the number of job arrays submitted. */
int count_submissions(void);
void wait_until_no_jobs(void);
