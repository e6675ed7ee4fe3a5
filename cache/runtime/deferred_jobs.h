/* The objects that were requested and ended as retry-later, for `derivefs jobs`. */
#pragma once

#include "cache/schedule/scheduler.h"

typedef struct {
    const char *started_by; /* interned */
    char reason[];
} DeferredJob;

/* Canonical path -> DeferredJob; owns both. */
typedef GHashTable DeferredJobs;

/* Adds the cause of `error`, if that is an object and the code is EAGAIN. */
void deferred_jobs_add(DeferredJobs *jobs, const BuildError *error, const char *started_by);

/* Removes the objects of `job`. */
void deferred_jobs_remove(DeferredJobs *jobs, const Job *job);
