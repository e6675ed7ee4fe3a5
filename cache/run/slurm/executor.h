/* The executor that runs commands on a Slurm cluster. */
#pragma once

#include "cache/run/run.h"

/* `directory` is exclusive to the executor, and must be on a filesystem that the nodes share. */
Executor *slurm_executor_new(Loop *loop, const char *directory);

/* Cancels the jobs that a crash left on the cluster, and waits for them. Call it before anything is
 * staged or salvaged. Fails unless Slurm confirms that they have terminated. */
[[nodiscard]] bool slurm_cancel_orphaned_jobs(const char *directory, GError **error);
