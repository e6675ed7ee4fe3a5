/* What `why`, `status` and `check` say about traces. */
#pragma once

#include "cache/query/object_state.h"

/* Sets `explanation->discovered`, and notes each program that has changed since `node` was built.
 */
void explain_discovered_inputs(const Runtime *runtime, const Node *node, Explanation *explanation);
