#include "cache/freshness/input_diff.h"

bool input_has_recorded_content(const InputState *input)
{
    return input->freshness == FRESHNESS_FRESH &&
           digest_equal(input->digest, input->recorded->digest);
}

InputChange classify_input(const InputState *input)
{
    if (!input->recorded)
        return INPUT_ADDED;
    if (!input->entry && !(input->recorded->flags & INPUT_OPENED))
        return INPUT_REMOVED;
    return input->is_container || input_has_recorded_content(input) ? INPUT_UNCHANGED
                                                                    : INPUT_CHANGED;
}

InputDiff diff_inputs(const InputState *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (classify_input(&inputs[i]) != INPUT_UNCHANGED)
            return (InputDiff){classify_input(&inputs[i]), inputs[i].node};
    return (InputDiff){};
}
