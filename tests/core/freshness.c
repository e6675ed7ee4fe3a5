/* evaluate_freshness. Versions are built at time 0 by a rule whose hashes are 0; the key is 0. */
#include "cache/freshness/freshness.h"
#include "tests/support/scenario.h"

#define STORED(...) (&(const Version){.is_stored = true, __VA_ARGS__})
#define OLD_KEY .key = {.low = 1}

static const Node PARENT;

static const struct {
    Rule rule;
    FreshnessInputs inputs;
    const char *expected; /* which version is served, or the reason */
} CASES[] = {
    {{}, {}, "it has never been built"},
    {{}, {.is_step = true}, "it is named by its tag"},
    {{}, {.current = STORED()}, "current"},
    {{}, {.current = &(const Version){}}, "current"},
    {{}, {.current = STORED(), .is_forced = true}, "it is forced"},
    {{}, {.current = STORED(OLD_KEY), .matching = STORED()}, "matching"},
    {{}, {.current = STORED(OLD_KEY), .matching = STORED(), .is_forced = true}, "it is forced"},
    {{}, {.current = STORED(OLD_KEY, .command_hash = 1)}, "its command has changed"},
    {{}, {.current = STORED(OLD_KEY), .current_diff.change = INPUT_CHANGED}, "in has changed"},
    {{}, {.current = STORED(OLD_KEY), .current_diff.change = INPUT_ADDED}, "in is a new parent"},
    {{},
     {.current = STORED(OLD_KEY), .current_diff.change = INPUT_REMOVED},
     "in is no longer a parent"},
    {{}, {.current = STORED(OLD_KEY)}, "a parent has been made again, or their order has changed"},
    {{}, {.current = &(const Version){OLD_KEY}}, "it is no longer in the store"},
    {{}, {.current = STORED(), .unready_parent = &PARENT}, "its parent in must be built first"},

    {{.options.max_age = 60}, {.current = STORED(), .now = 60 * SECOND - 1}, "current"},
    {{.options.max_age = 60},
     {.current = STORED(), .now = 60 * SECOND},
     "it is older than its max-age"},
    {{.once_per_session = true}, {.current = STORED()}, "current"},
    {{.once_per_session = true},
     {.current = STORED(), .session_start = 1},
     "it has no inputs, so it is made once for each mount or build"},
    {{.options.only_when_missing = true}, {.current = STORED(OLD_KEY)}, "current"},
    {{.options.only_when_missing = true},
     {.current = STORED(OLD_KEY), .is_forced = true},
     "it is forced"},
    {{}, {.current = STORED(OLD_KEY, .command_hash = 1), .is_kept = true}, "current"},

    {{.options.max_age = 1},
     {.current = STORED(OLD_KEY), .is_kept = true, .now = 9 * SECOND},
     "current"},
    {{},
     {.current = STORED(), .is_kept = true, .current_diff.change = INPUT_CHANGED},
     "in has changed"},
    {{},
     {.current = STORED(), .is_kept = true, .current_diff.change = INPUT_ADDED},
     "in has arrived"},
    {{.options.serve_stale = true},
     {.current = STORED(), .is_kept = true, .current_diff.change = INPUT_ADDED},
     "current"},
    {{},
     {.current = STORED(), .is_kept = true, .unready_parent = &PARENT},
     "its parent in must be built first"},

    {{}, {.current = STORED(.flags = VERSION_INPUT_GREW), .is_launched = true}, "current"},
    {{},
     {.current = STORED(.flags = VERSION_INPUT_GREW)},
     "a parent has been made again, or their order has changed"},
    {{}, {.current = STORED(.flags = VERSION_OPENED)}, "current"},
    {{},
     {.current = STORED(.flags = VERSION_OPENED), .current_diff.change = INPUT_CHANGED},
     "in has changed"},
};

TEST_EACH(freshness_is_evaluated, CASES)
{
    FreshnessInputs inputs = CASES[row].inputs;
    inputs.rule = &CASES[row].rule;
    inputs.key = inputs.unready_parent ? nullptr : &(const Digest){};
    const FreshnessResult result = evaluate_freshness(&inputs);
    g_autofree char *actual = !result.version ? format_stale_reason(result.reason, "in")
                              : result.version == inputs.current ? g_strdup("current")
                                                                 : g_strdup("matching");
    ck_assert_str_eq(actual, CASES[row].expected);
}
