/* Sets the freshness of nodes, and keeps the reason that `why`, `status` and `build -n` print. */
#pragma once

#include "cache/freshness/failures.h"
#include "cache/freshness/freshness.h"
#include "cache/freshness/kept_result.h"

typedef struct Evaluator Evaluator;

/* Borrows its arguments. `*session_start` is read at each evaluation; see FreshnessInputs. */
Evaluator *evaluator_new(Resolver *resolver, FailureTable *failures, const Time *session_start);
void evaluator_free(Evaluator *evaluator);

/* Returns false, and does nothing, unless `node` is fresh whatever its parents contain. */
bool evaluate_without_parents(Evaluator *evaluator, Node *node);

/* For a `node` whose inputs are all fresh; also sets `key`. Returns false instead if it has added
 * discovered inputs of the stored version as dependencies: resolve `node` if need be, make those
 * fresh, and call it again. */
bool evaluate_object(Evaluator *evaluator, Node *node, RequestEpoch since, Digest *key);

/* For a kept `node` whose parents are all fresh. Returns false instead if it has made another
 * version current: resolve `node` again. */
bool evaluate_kept_object(Evaluator *evaluator, Node *node, RequestEpoch since);

/* For a `node` that cannot be evaluated, as when a parent is stale or unreadable. */
void evaluator_mark_stale(Evaluator *evaluator, Node *node);

/* For a buildable `node` that is not fresh. The caller frees the sentence. */
char *evaluator_describe_stale(Evaluator *evaluator, const Node *node);

/* For a `node` that is outdated, or kept and no longer stored. The caller frees the sentence. */
char *evaluator_describe_outdated(Evaluator *evaluator, const Node *node);
