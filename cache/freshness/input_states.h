/* Loads the arguments of diff_inputs from the index and the graph. */
#pragma once

#include "cache/freshness/input_diff.h"
#include "cache/resolve/resolver.h"

typedef struct {
    VersionInput *recorded; /* nullptr if the index does not know the version */
    InputState *states;     /* the recorded inputs in order, then the new parents */
    size_t count;
} InputStates;

/* For a `version` of the resolved `node`. For a kept node, this adds no node to the graph. */
InputStates input_states_load(Resolver *resolver, const Node *node, const Version *version);
void input_states_clear(InputStates *inputs);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(InputStates, input_states_clear)

InputDiff node_diff_inputs(Resolver *resolver, const Node *node, const Version *version);
