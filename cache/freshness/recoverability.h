/* Decides whether a stored version could be built again, or is an only copy. Pure: only_copy.h
 * loads the facts. */
#pragma once

#include "cache/graph/node.h"
#include "cache/store/index.h"

typedef enum {
    RECOVERABLE, /* or merely out of date */
    ONLY_COPY_CONSUMED,
    ONLY_COPY_ADOPTED,
    ONLY_COPY_RETAINED,
    ONLY_COPY_SERVER_UNREACHABLE,
    ONLY_COPY_LEFT_SERVER,
    ONLY_COPY_REAL_FILE_CHANGED,
    ONLY_COPY_NO_RULE,
    ONLY_COPY_INPUTS_UNKNOWN,
    ONLY_COPY_PARENT_GONE,
    ONLY_COPY_PARENT_UNREADABLE,
    ONLY_COPY_ANCESTOR_LOST,
    ONLY_COPY_NO_PARENTS,
    ONLY_COPY_RULE_ERROR,
    ONLY_COPY_NOT_OFFERED
} Recoverability;

typedef struct {
    const Node *node;
    uint8_t flags; /* VersionFlags */
    bool is_current, is_remote;
    bool has_input_record, has_parents;
    bool has_untraceable_parent; /* a partial parent whose version is no longer in the index */
    /* The worst of its inputs; for an imported copy, of the file that it was copied from. */
    Recoverability inputs;
} RecoverabilityFacts;

Recoverability classify_recoverability(const RecoverabilityFacts *facts);

/* Returns a phrase such as "a parent has disappeared", or nullptr for RECOVERABLE. */
const char *describe_recoverability(Recoverability recoverability);
