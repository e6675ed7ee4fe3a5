/* classify_recoverability. */
#include "cache/freshness/recoverability.h"
#include "tests/support/scenario.h"

static const Node SOURCE = {.kind = NODE_SOURCE};
static const Node BUILDABLE = {.kind = NODE_BUILDABLE, .is_object = true};
static const Node IN_CYCLE = {.kind = NODE_BUILDABLE, .is_object = true, .has_error = true};
static const Node ABSENT = {.is_object = true};
static const Node WITHDRAWN = {.is_object = true, .is_withdrawn = true};

#define SUPERSEDED .has_input_record = true, .has_parents = true
#define CURRENT SUPERSEDED, .is_current = true

static const struct {
    RecoverabilityFacts facts;
    Recoverability expected;
} CASES[] = {
    {{&BUILDABLE, CURRENT}, RECOVERABLE},
    {{&BUILDABLE, SUPERSEDED}, RECOVERABLE},
    {{&BUILDABLE, VERSION_ADOPTED, CURRENT}, RECOVERABLE},
    {{&BUILDABLE, VERSION_CONSUMED, SUPERSEDED}, ONLY_COPY_CONSUMED},
    {{&BUILDABLE, VERSION_CONSUMED | VERSION_ADOPTED, CURRENT}, ONLY_COPY_ADOPTED},
    {{&BUILDABLE, CURRENT, .inputs = ONLY_COPY_PARENT_UNREADABLE}, ONLY_COPY_PARENT_UNREADABLE},
    {{&BUILDABLE, SUPERSEDED, .inputs = ONLY_COPY_PARENT_GONE}, ONLY_COPY_PARENT_GONE},
    {{&BUILDABLE, CURRENT, .has_untraceable_parent = true}, ONLY_COPY_ANCESTOR_LOST},
    {{&BUILDABLE, .is_current = true}, ONLY_COPY_INPUTS_UNKNOWN},
    {{&BUILDABLE, .is_current = true, .has_input_record = true}, ONLY_COPY_NO_PARENTS},
    {{&BUILDABLE, .has_input_record = true}, RECOVERABLE},
    {{&IN_CYCLE, CURRENT}, ONLY_COPY_RULE_ERROR},
    {{&ABSENT, CURRENT}, ONLY_COPY_NOT_OFFERED},
    {{&ABSENT, SUPERSEDED}, RECOVERABLE},
    {{&WITHDRAWN, CURRENT}, RECOVERABLE},
    {{&SOURCE, VERSION_RETAINED, SUPERSEDED}, ONLY_COPY_RETAINED},
    {{&SOURCE, SUPERSEDED}, ONLY_COPY_NO_RULE},
    {{&SOURCE, VERSION_COPY, .is_remote = true}, RECOVERABLE},
    {{&SOURCE, VERSION_COPY, .is_remote = true, .inputs = ONLY_COPY_PARENT_GONE},
     ONLY_COPY_LEFT_SERVER},
    {{&SOURCE, VERSION_COPY, .is_remote = true, .inputs = ONLY_COPY_PARENT_UNREADABLE},
     ONLY_COPY_SERVER_UNREACHABLE},
    {{&ABSENT, VERSION_COPY, .inputs = ONLY_COPY_PARENT_GONE}, ONLY_COPY_REAL_FILE_CHANGED},
};

TEST_EACH(recoverability_is_classified, CASES)
{
    const Recoverability actual = classify_recoverability(&CASES[row].facts);
    ck_assert_int_eq(actual, CASES[row].expected);
    ck_assert((describe_recoverability(actual) == nullptr) == (actual == RECOVERABLE));
}
