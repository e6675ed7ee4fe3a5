/* Decides when the source of a rule with `after` may be deleted, moved or renamed. */
#pragma once

#include "cache/ingest/claims.h"

typedef struct AfterPolicy AfterPolicy;

AfterPolicy *after_policy_new(Runtime *runtime, Claims *claims);

/* Accepts no more sources, and runs the loop until the pending ones have been handled. */
void after_policy_drain(AfterPolicy *policy);
void after_policy_free(AfterPolicy *policy);

/* If `node` is fresh, queues its sources for review. */
void after_policy_add_sources(AfterPolicy *policy, const Node *node);
