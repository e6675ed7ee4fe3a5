/* classify_input and diff_inputs. */
#include "cache/freshness/input_diff.h"
#include "tests/support/scenario.h"

static const Parent ENTRY;

/* The recorded digest is 1. */
#define FRESH_WITH(value) .exists = true, .freshness = FRESHNESS_FRESH, .digest = {.low = (value)}

static const struct {
    uint8_t flags;
    InputState state;
    InputChange expected;
} INPUTS[] = {
    {0, {FRESH_WITH(1), .entry = &ENTRY}, INPUT_UNCHANGED},
    {0, {FRESH_WITH(2), .entry = &ENTRY}, INPUT_CHANGED},
    {0, {.exists = true, .digest = {.low = 1}, .entry = &ENTRY}, INPUT_CHANGED},
    {0, {FRESH_WITH(1)}, INPUT_REMOVED},
    {INPUT_DATED, {}, INPUT_REMOVED},
    {INPUT_DATED, {FRESH_WITH(2), .entry = &ENTRY, .is_container = true}, INPUT_UNCHANGED},
    {INPUT_OPENED, {FRESH_WITH(1)}, INPUT_UNCHANGED},
    {INPUT_OPENED, {FRESH_WITH(2)}, INPUT_CHANGED},
    {INPUT_OPENED, {}, INPUT_CHANGED},
};

TEST_EACH(input_is_classified, INPUTS)
{
    InputState state = INPUTS[row].state;
    state.recorded = &(VersionInput){"path", {.low = 1}, .flags = INPUTS[row].flags};
    ck_assert_int_eq(classify_input(&state), INPUTS[row].expected);
}

/* One letter for each input: unchanged, removed, changed or added. */
static const struct {
    const char *inputs;
    InputChange expected;
    int expected_index;
} DIFFS[] = {
    {"", INPUT_UNCHANGED, -1}, {"uu", INPUT_UNCHANGED, -1}, {"urc", INPUT_REMOVED, 1},
    {"cr", INPUT_CHANGED, 0},  {"uua", INPUT_ADDED, 2},     {"uca", INPUT_CHANGED, 1},
};

TEST_EACH(diff_reports_first_change, DIFFS)
{
    static const VersionInput RECORDED = {"path", {.low = 1}, .flags = INPUT_DATED};
    InputState states[3] = {};
    const size_t count = strlen(DIFFS[row].inputs);
    for (size_t i = 0; i < count; i++) {
        const char kind = DIFFS[row].inputs[i];
        if (kind != 'r')
            states[i] = (InputState){FRESH_WITH(kind == 'u' ? 1 : 2), .entry = &ENTRY};
        states[i].recorded = kind == 'a' ? nullptr : &RECORDED;
        states[i].node = g_new0(Node, 1);
    }
    const InputDiff diff = diff_inputs(states, count);
    const int index = DIFFS[row].expected_index;
    ck_assert_int_eq(diff.change, DIFFS[row].expected);
    ck_assert_ptr_eq(diff.node, index < 0 ? nullptr : states[index].node);
    for (size_t i = 0; i < count; i++)
        g_free(states[i].node);
}
