/* The objects that each rule may have, and the names that each gathering parent may match.
 *
 * Names propagate forward: a source yields candidate objects, which yield their children. The lists
 * only grow, so each candidate must be resolved before use. A rule is listed on first request, and
 * from then on a new source costs only the candidates that it adds. */
#pragma once

#include "cache/graph/graph.h"

constexpr char TOO_MANY_OBJECTS[] =
    "the rules have more than 5,000,000 objects: narrow the years or the filters";

typedef struct CandidateIndex CandidateIndex;

/* Called when `node` is first listed, once for each `rule` that matches it. */
typedef void CandidateCallback(Node *node, const Rule *rule, void *data);

CandidateIndex *candidate_index_new(Graph *graph, CandidateCallback *on_listed, void *data);
void candidate_index_free(CandidateIndex *index);

/* Returns a borrowed array of Node. Each `is_listed`, and its directories `has_members`. */
GPtrArray *candidate_index_list(CandidateIndex *index, const Rule *rule);
GPtrArray *candidate_index_list_sorted(CandidateIndex *index, const Rule *rule);

/* Compares two pointers to Node pointers by path. */
int compare_node_paths(const void *left, const void *right);

/* Adds an object that was reached by name, such as one with a parameter. */
void candidate_index_add(CandidateIndex *index, Node *node);

/* Returns whether the lists are incomplete; see TOO_MANY_OBJECTS. */
bool candidate_index_has_overflowed(const CandidateIndex *index);

/* Starts to track the names that match `parent`. */
void candidate_index_subscribe(CandidateIndex *index, const Rule *rule, const Parent *parent);

/* Adds `path` to the groups of a subscribed `parent`, if it matches, although it does not exist. */
void candidate_index_add_member(CandidateIndex *index, const Parent *parent, const char *path);

/* Returns why the candidates for `parent` may be incomplete, or nullptr. */
const char *candidate_index_get_error(const CandidateIndex *index, const Parent *parent);

typedef struct {
    Node *node;
    Date date;
    EpochMinutes end; /* see Binding */
} GroupMember;

typedef struct {
    Node *node;      /* invalidated when a member is added */
    GArray *members; /* GroupMember, by date and then by path */
    guint sorted_count;
} CandidateGroup;

static inline Period group_member_get_period(const GroupMember *member, const Pattern *pattern)
{
    return pattern_get_member_period(pattern, &(Binding){member->date, .end = member->end});
}

/* Returns the candidates for `parent` with the captures of `object`, and `date` unless nullptr. It
 * must be nullptr for a ranged parent. */
const CandidateGroup *candidate_index_get_group(CandidateIndex *index, const Rule *rule,
                                                const Parent *parent, const Binding *object,
                                                const Date *date);

/* Returns the directory objects that `parent` may lie inside, unsorted. */
const CandidateGroup *candidate_index_get_owners(CandidateIndex *index, const Rule *rule,
                                                 const Parent *parent);

/* Adds the files of the current version of `owner`, a directory object, to the subscribed parents.
 */
void candidate_index_add_members(CandidateIndex *index, Node *owner);

/* See year_range.h. The node is invalidated when the range grows. */
Period candidate_index_get_year_range(CandidateIndex *index);
Node *candidate_index_get_year_range_node(const CandidateIndex *index);

static inline bool parent_may_match_own_output(const Parent *parent)
{
    return parent->may_recurse && (!parent->shares_year || parent_provides_dates(parent)) &&
           (parent->gathers || pattern_get_capture_mask(parent->pattern) != 0);
}
