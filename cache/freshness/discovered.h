/* Discovered inputs: from a job's trace to a version's inputs, and from those to dependencies. */
#pragma once

#include "cache/freshness/failures.h"
#include "cache/resolve/resolver.h"

/* Appends the inputs that the trace of `active` shows, and its variables, to `active->inputs`. */
void record_traced_inputs(Graph *graph, ActiveJob *active);

/* Stores what the failed `job` of the object `path` had discovered. */
void record_failed_inputs(Graph *graph, const char *path, const Job *job);

/* Makes `node` depend on those inputs, and returns whether any has changed. */
bool have_failed_inputs_changed(Graph *graph, Node *node, RequestEpoch since);

/* Adds the discovered inputs of `version` to the dependencies of `node`. Returns true if the node
 * cannot be evaluated yet: some have to be made fresh, or it has to be resolved again. */
bool add_discovered_inputs(Resolver *resolver, Node *node, const Version *version,
                           RequestEpoch since);
