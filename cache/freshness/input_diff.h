/* Compares the inputs that a version was built from with the current ones. Pure. */
#pragma once

#include "cache/graph/node.h"
#include "cache/store/index.h"
#include "rules/model/rule.h"

/* One path that is a recorded input of the version, a current parent, or both. */
typedef struct {
    Node *node;
    const VersionInput *recorded; /* nullptr if the version does not have it */
    const Parent *entry;          /* that it is a current parent of; or nullptr */
    Digest digest;                /* the current one, if `freshness` is FRESHNESS_FRESH */
    Freshness freshness;
    bool exists, is_withdrawn;
    bool is_container; /* a directory whose files are compared individually */
} InputState;

typedef enum {
    INPUT_UNCHANGED,
    INPUT_REMOVED, /* no longer a parent */
    INPUT_CHANGED,
    INPUT_ADDED
} InputChange;

typedef struct {
    InputChange change;
    const Node *node; /* nullptr for INPUT_UNCHANGED */
} InputDiff;

bool input_has_recorded_content(const InputState *input);
InputChange classify_input(const InputState *input);

/* Returns the first change. */
InputDiff diff_inputs(const InputState *inputs, size_t count);
