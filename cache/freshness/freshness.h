/* Decides whether a stored version is what the rule would build now, and if not, why. Pure: the
 * evaluator loads the inputs and applies the result. */
#pragma once

#include "cache/freshness/input_diff.h"

typedef enum {
    STALE_NEVER_BUILT,
    STALE_IS_STEP,
    STALE_FORCED,
    STALE_MAX_AGE,
    STALE_NEW_SESSION,
    STALE_COMMAND_CHANGED,
    STALE_PARENT_NOT_READY,

    STALE_INPUT_REMOVED,
    STALE_INPUT_CHANGED,
    STALE_INPUT_ADDED,
    STALE_PARENT_REBUILT,
    STALE_EVICTED,
    OUTDATED_INPUT_CHANGED,
    OUTDATED_INPUT_ADDED,
    OUTDATED_INPUT_WITHDRAWN
} StaleReason;

typedef struct {
    const Rule *rule;
    const Version *current;  /* nullptr if it was never built */
    const Version *matching; /* the latest version with `key`, if `current` has another key */
    const Digest *key;       /* nullptr if it could not be computed */
    const Node *unready_parent;
    InputDiff current_diff, matching_diff; /* for a kept object, see find_unapplied_source */
    Time now;
    Time session_start; /* of the mount, or of the latest build */
    bool is_step, is_kept, is_forced, is_launched;
    bool has_compressed_source; /* its command compressed a source, which has not reappeared */
} FreshnessInputs;

typedef struct {
    const Version *version; /* the one to serve; nullptr if the object is stale */
    StaleReason reason;
    const Node *input; /* that `reason` refers to, if any */
    bool is_outdated;  /* then `version` is set only for `serve-stale` */
} FreshnessResult;

FreshnessResult evaluate_freshness(const FreshnessInputs *inputs);

/* Returns when `version` exceeds the rule's max-age, or 0 for never. */
Time get_expiry_time(const Rule *rule, const Version *version);

/* `input_path` is the path of FreshnessResult.input. The caller frees the sentence. */
char *format_stale_reason(StaleReason reason, const char *input_path);
