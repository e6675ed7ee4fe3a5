#include "cache/freshness/freshness.h"

Time get_expiry_time(const Rule *rule, const Version *version)
{
    return rule->options.max_age != 0 ? version->build_time + rule->options.max_age * SECOND : 0;
}

/* Returns whether `version` is stale whatever its inputs are, and then sets `reason`. */
static bool is_expired(const FreshnessInputs *inputs, const Version *version, StaleReason *reason)
{
    const Time expiry_time = get_expiry_time(inputs->rule, version);
    if (inputs->is_forced)
        *reason = STALE_FORCED;
    else if (expiry_time != 0 && inputs->now >= expiry_time)
        *reason = STALE_MAX_AGE;
    else if (inputs->rule->once_per_session && version->build_time < inputs->session_start)
        *reason = STALE_NEW_SESSION;
    else
        return false;
    return true;
}

static bool can_serve(const FreshnessInputs *inputs, const Version *version, InputDiff diff)
{
    /* If an input grew during the run, only the readers who waited for that run get its result. */
    if (((version->flags & VERSION_INPUT_GREW) && !inputs->is_launched) ||
        ((version->flags & VERSION_OPENED) && diff.change != INPUT_UNCHANGED))
        return false;

    StaleReason reason;
    return (!(version->flags & VERSION_CONSUMED_BY_COMMAND) || inputs->has_compressed_source) &&
           !is_expired(inputs, version, &reason);
}

static const Version *find_fresh_version(const FreshnessInputs *inputs)
{
    const Version *current = inputs->current;
    StaleReason reason;
    if (current && current->is_stored && inputs->rule->options.only_when_missing &&
        !is_expired(inputs, current, &reason))
        return current;
    if (!inputs->key)
        return nullptr;
    if (current && digest_equal(current->key, *inputs->key))
        return can_serve(inputs, current, inputs->current_diff) ? current : nullptr;
    return inputs->matching && can_serve(inputs, inputs->matching, inputs->matching_diff)
               ? inputs->matching
               : nullptr;
}

static FreshnessResult evaluate_kept(const FreshnessInputs *inputs)
{
    static const StaleReason REASONS[] = {[INPUT_REMOVED] = OUTDATED_INPUT_WITHDRAWN,
                                          [INPUT_CHANGED] = OUTDATED_INPUT_CHANGED,
                                          [INPUT_ADDED] = OUTDATED_INPUT_ADDED};
    const InputDiff diff = inputs->current_diff;
    if (inputs->unready_parent)
        return (FreshnessResult){nullptr, STALE_PARENT_NOT_READY, .input = inputs->unready_parent};
    if (diff.change == INPUT_UNCHANGED || inputs->rule->options.only_when_missing)
        return (FreshnessResult){.version = inputs->current};
    return (FreshnessResult){inputs->rule->options.serve_stale ? inputs->current : nullptr,
                             REASONS[diff.change], diff.node, .is_outdated = true};
}

FreshnessResult evaluate_freshness(const FreshnessInputs *inputs)
{
    static const StaleReason INPUT_REASONS[] = {

        [INPUT_REMOVED] = STALE_INPUT_REMOVED,
        [INPUT_CHANGED] = STALE_INPUT_CHANGED,
        [INPUT_ADDED] = STALE_INPUT_ADDED,
    };
    if (inputs->is_kept)
        return evaluate_kept(inputs);
    const Version *current = inputs->current;
    FreshnessResult result = {.version = find_fresh_version(inputs)};
    if (inputs->is_step || !current)
        result.reason = inputs->is_step ? STALE_IS_STEP : STALE_NEVER_BUILT;
    else if (result.version || is_expired(inputs, current, &result.reason))
        return result;
    else if (current->command_hash != inputs->rule->command_hash)
        result.reason = STALE_COMMAND_CHANGED;
    else if (inputs->unready_parent)
        result =
            (FreshnessResult){nullptr, STALE_PARENT_NOT_READY, .input = inputs->unready_parent};
    else if (inputs->current_diff.change != INPUT_UNCHANGED)
        result = (FreshnessResult){nullptr, INPUT_REASONS[inputs->current_diff.change],
                                   .input = inputs->current_diff.node};
    else
        result.reason = current->is_stored ? STALE_PARENT_REBUILT : STALE_EVICTED;
    return result;
}

char *format_stale_reason(StaleReason reason, const char *input_path)
{
    static const struct {
        const char *before_path, *after_path; /* no path is printed without `after_path` */
    } SENTENCES[] = {
        [STALE_NEVER_BUILT] = {"it has never been built", nullptr},
        [STALE_IS_STEP] = {"it is named by its tag", nullptr},
        [STALE_FORCED] = {"it is forced", nullptr},
        [STALE_MAX_AGE] = {"it is older than its max-age", nullptr},
        [STALE_NEW_SESSION] = {"it has no inputs, so it is made once for each mount or build",
                               nullptr},
        [STALE_COMMAND_CHANGED] = {"its command has changed", nullptr},
        [STALE_PARENT_NOT_READY] = {"its parent ", " must be built first"},

        [STALE_INPUT_REMOVED] = {"", " is no longer a parent"},
        [STALE_INPUT_CHANGED] = {"", " has changed"},
        [STALE_INPUT_ADDED] = {"", " is a new parent"},
        [STALE_PARENT_REBUILT] = {"a parent has been made again, or their order has changed",
                                  nullptr},
        [STALE_EVICTED] = {"it is no longer in the store", nullptr},
        [OUTDATED_INPUT_CHANGED] = {"", " has changed"},
        [OUTDATED_INPUT_ADDED] = {"", " has arrived"},
        [OUTDATED_INPUT_WITHDRAWN] = {"", " is withheld by the problems file"},
    };
    const char *after_path = SENTENCES[reason].after_path;
    return g_strconcat(SENTENCES[reason].before_path, after_path ? input_path : nullptr, after_path,
                       nullptr);
}
