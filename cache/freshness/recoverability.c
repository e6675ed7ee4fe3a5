#include "cache/freshness/recoverability.h"

static Recoverability classify_imported_copy(const RecoverabilityFacts *facts)
{
    if (facts->inputs == RECOVERABLE)
        return RECOVERABLE;
    if (!facts->is_remote)
        return ONLY_COPY_REAL_FILE_CHANGED;
    return facts->inputs == ONLY_COPY_PARENT_GONE ? ONLY_COPY_LEFT_SERVER
                                                  : ONLY_COPY_SERVER_UNREACHABLE;
}

Recoverability classify_recoverability(const RecoverabilityFacts *facts)
{
    const Node *node = facts->node;
    if (facts->flags & VERSION_CONSUMED)
        return facts->flags & VERSION_ADOPTED ? ONLY_COPY_ADOPTED : ONLY_COPY_CONSUMED;
    if (facts->flags & VERSION_RETAINED)
        return ONLY_COPY_RETAINED;
    if (facts->flags & VERSION_COPY)
        return classify_imported_copy(facts);
    if (!node->is_object)
        return ONLY_COPY_NO_RULE;
    if (!facts->has_input_record)
        return ONLY_COPY_INPUTS_UNKNOWN;
    if (facts->inputs != RECOVERABLE || !facts->is_current)
        return facts->inputs;
    if (facts->has_untraceable_parent)
        return ONLY_COPY_ANCESTOR_LOST;
    if (!facts->has_parents)
        return ONLY_COPY_NO_PARENTS;
    if (node->has_error)
        return ONLY_COPY_RULE_ERROR;
    return node_is_buildable(node) || node->is_withdrawn ? RECOVERABLE : ONLY_COPY_NOT_OFFERED;
}

const char *describe_recoverability(Recoverability recoverability)
{
    static const char *const PHRASES[] = {
        [ONLY_COPY_CONSUMED] = "its source was consumed",
        [ONLY_COPY_ADOPTED] = "it was adopted without all of its parents",
        [ONLY_COPY_RETAINED] = "it is retained for a period that is still filling",
        [ONLY_COPY_SERVER_UNREACHABLE] = "a server cannot be reached just now",
        [ONLY_COPY_LEFT_SERVER] = "it has left the server",
        [ONLY_COPY_REAL_FILE_CHANGED] = "the real file that it was copied from has changed or gone",
        [ONLY_COPY_NO_RULE] = "no rule makes it any more",
        [ONLY_COPY_INPUTS_UNKNOWN] = "the index does not say what it was built from",
        [ONLY_COPY_PARENT_GONE] = "a parent has disappeared",
        [ONLY_COPY_PARENT_UNREADABLE] = "a parent cannot be read just now",
        [ONLY_COPY_ANCESTOR_LOST] = "a parent is no longer stored, and cannot be made again",
        [ONLY_COPY_NO_PARENTS] = "it has no parents",
        [ONLY_COPY_RULE_ERROR] = "its rule cannot run just now",
        [ONLY_COPY_NOT_OFFERED] = "its rule no longer offers it",
    };
    return PHRASES[recoverability];
}
